"""The pass over the data that grouped and rolling fits share."""

import itertools
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np

from linfast import _core
from linfast._data.chunk import Chunk, Column
from linfast._design.base import Piece, explain
from linfast._passes.inputs import Inputs, model_columns, no_rows, require_rows
from linfast._passes.replay import LaterSink, Replay
from linfast._results.many import Model


def read_rows[Sink: LaterSink](
    inputs: Inputs, intercept: bool, start: Callable[[int, int], Sink]
) -> tuple[Model, Sink]:
    """Adds each chunk to the sink that `start(predictors, targets)` makes."""
    if inputs.source.is_partitioned:
        return _read_after_survey(inputs, intercept, start)
    first = None
    learned = inputs.learn(lambda: bool(first and first[2].rows))
    for first in learned:
        if first[2].rows:
            break
    if first is None:
        raise no_rows(0, inputs)
    design, chunk, piece = first
    if chunk.terms or (inputs.source.reader.replayable and _hides_types(piece, chunk)):
        inputs.source.require_replayable("With a category among its predictors, this fit")
        return _read_after_survey(inputs, intercept, start)

    sums = _core.accumulate(None, Chunk(0, _no_rows(chunk.x), _no_rows(chunk.y), None, True), 1)
    intercept, coding, sums = model_columns(design, sums, intercept)
    sink = start(sums.predictors, sums.targets)
    for design, chunk, piece in itertools.chain([first], learned):
        try:
            sink.add(chunk._replace(layout=coding.layout), piece)
        except _core.DataFault as fault:
            raise explain(fault, design.describe, piece.start, piece.origin) from None
    return Model(design, coding, intercept), sink


def _read_after_survey[Sink: LaterSink](
    inputs: Inputs, intercept: bool, start: Callable[[int, int], Sink]
) -> tuple[Model, Sink]:
    """Every fit has the same columns, so a first pass must find all the levels of any category."""
    design, sums, _ = require_rows(inputs.tally(), inputs)
    intercept, coding, sums = model_columns(design, sums, intercept)
    sink = Replay(inputs, design, coding).fold(partial(start, sums.predictors, sums.targets))
    return Model(design, coding, intercept), sink


def _hides_types(piece: Piece, chunk: Chunk) -> bool:
    """Whether a table has a column of only missing values, which may turn out to be a category."""
    return not isinstance(piece.x, Column) and any(
        column.slice(0, 1).missing() is not None and bool(np.all(column.missing()))
        for column in chunk.x
        if isinstance(column, Column)
    )


def _no_rows(columns: Iterable[Any]) -> tuple[Column, ...]:
    return tuple(column.slice(0, 0) for column in columns)
