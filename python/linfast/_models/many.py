"""The pass over the data that grouped and rolling fits share."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

import numpy as np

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
    # Every fit has the same columns, so a first pass must find all the levels of any category.
    surveyed = bool(chunk.terms) or (inputs.source.reader.replayable and _hides_types(first, chunk))
    if surveyed:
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
        if surveyed:
            chunk = design.encode(piece, coding, with_targets=True, unseen="nan")
        elif piece is not first:
            design, chunk = design.learn(piece, inputs.drop_missing)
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


def _hides_types(piece: Piece, chunk: Chunk) -> bool:
    """Whether a table has a column of only missing values, which may turn out to be a category."""
    return not isinstance(piece.x, Column) and any(
        column.slice(0, 1).missing() is not None and bool(np.all(column.missing()))
        for column in chunk.x
        if isinstance(column, Column)
    )


def _no_rows(columns: Iterable[Column | Array]) -> tuple[Array, ...]:
    return tuple(
        (column.values if isinstance(column, Column) else column)[:0] for column in columns
    )
