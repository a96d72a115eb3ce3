"""The passes that place knots, before the pass that fits."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any

from linfast._basis.base import Basis
from linfast._basis.expanded import any_missing, single_columns
from linfast._basis.quantiles import quantiles
from linfast._data.chunk import Column, Doubles
from linfast._data.tables import Table
from linfast._data.values import as_numbers
from linfast._design.base import Piece
from linfast._design.tally import first_chunk
from linfast._design.with_basis import require_numeric
from linfast._formula.formula import Formula
from linfast._sources.source import Source, request_for

_PURPOSE = "Placing a spline's knots, unless you give both the knots and the bounds,"


def settle_basis(basis: Basis, source: Source, threads: int) -> Basis:
    if not basis._needs_quantiles:
        return basis
    source.require_one_place(_PURPOSE)
    source.require_replayable(_PURPOSE)

    def read() -> Iterator[list[Doubles]]:
        design = None
        for piece in source.pieces(request_for(None, True, threads)._replace(computes=True)):
            design, chunk = design.learn(piece, True) if design else first_chunk(piece, None, True)
            require_numeric(design)
            x: Any = chunk.x
            yield _counted(single_columns(x), [*x, *chunk.y], piece)

    return basis._settled(functools.partial(quantiles, read))


def settle_formula(formula: Formula, source: Source, threads: int) -> Formula:
    if not formula.needs_knots:
        return formula
    source.require_one_place(_PURPOSE)
    source.require_replayable(_PURPOSE)

    def read(name: str) -> Iterator[list[Doubles]]:
        for piece in source.pieces(request_for(formula, True, threads)):
            assert isinstance(piece.x, Table)
            values = {n: f.evaluate(piece.x, piece.start) for n, f in formula.factors.items()}
            x = as_numbers(values[name], f"The column in {name}{piece.origin}", piece.start)
            yield _counted([x], list(values.values()), piece)

    return formula.with_bases(
        {
            name: basis._settled(functools.partial(quantiles, functools.partial(read, name)))
            for name, basis in formula.bases.items()
        }
    )


def _counted(columns: list[Column], used: Sequence[Any], piece: Piece) -> list[Doubles]:
    """The values in the rows that the fit will count."""
    absent = any_missing([*used, *piece.keys.values()])
    if piece.weights is not None:
        weightless = ~(abs(piece.weights.as_doubles()) > 0)
        absent = weightless if absent is None else absent | weightless
    return [x.as_doubles() if absent is None else x.as_doubles()[~absent] for x in columns]
