"""The pass over the data that grouped and rolling fits share."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from linfast import _core
from linfast._data.chunk import Array, Chunk, Column
from linfast._design.base import Piece, explain
from linfast._design.tally import first_chunk, without_unkeyed_rows
from linfast._models.inputs import Inputs, require_rows
from linfast._results.many import Model
from linfast._sources.source import request_for

Sink = TypeVar("Sink")


def read_rows(
    inputs: Inputs,
    intercept: bool,
    start: Callable[[int, int], Sink],
    add: Callable[[Sink, Chunk, Piece], None],
) -> tuple[Model, Sink]:
    """Adds each chunk to the sink that `start(predictors, targets)` makes."""
    formula = inputs._formula(None)
    pieces = inputs.source.pieces(request_for(formula, with_targets=True, threads=inputs.threads))
    first = _first_with_rows(pieces)
    design, chunk = first_chunk(first, formula, inputs.drop_missing)
    if chunk.terms:  # every fit has the same columns, so a first pass must find all the levels
        inputs.source.require_replayable("With a category among its predictors, this fit")
        design, sums, _ = require_rows(inputs.tally())
        pieces = inputs.again(design)
    else:
        sums = _core.accumulate(None, Chunk(0, _no_rows(chunk.x), _no_rows(chunk.y), None, True), 1)
        pieces = itertools.chain([first], pieces)

    intercept = intercept and design.intercept
    coding, sums = design.code(sums, intercept)
    if not intercept and sums.predictors == 0:
        raise ValueError("There is nothing to fit: X has no columns, and there is no intercept.")
    sink = start(sums.predictors, sums.targets)
    for piece in pieces:
        if chunk.terms:
            chunk = design.encode(piece, coding, with_targets=True, unseen="nan")
        elif piece is not first:
            _, chunk = design.learn(piece, inputs.drop_missing)
        try:
            add(sink, without_unkeyed_rows(chunk._replace(layout=coding.layout), piece), piece)
        except _core.DataFault as fault:
            raise explain(fault, design.describe, piece.start, piece.origin) from None
    return Model(design, coding, intercept), sink


def _first_with_rows(pieces: Iterator[Piece]) -> Piece:
    """Or else the last one. An empty piece may not show the types of its columns."""
    piece = None
    for piece in pieces:
        if piece.rows:
            break
    if piece is None:
        raise ValueError("There are no rows to fit: the data is empty.")
    return piece


def _no_rows(columns: Iterable[Column | Array]) -> tuple[Array, ...]:
    return tuple(
        (column.values if isinstance(column, Column) else column)[:0] for column in columns
    )
