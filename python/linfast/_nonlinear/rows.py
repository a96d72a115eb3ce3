"""The data as batches that a model function can take."""

import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from linfast._basis.expanded import any_missing
from linfast._data.chunk import Chunk, Column, Doubles
from linfast._data.tables import as_table, check_indexes
from linfast._design.base import Design
from linfast._design.tally import Tally
from linfast._passes.inputs import Inputs, require_rows, tally_of_arrays

# The model's temporaries stay in the cache, and below the size at which malloc maps fresh pages.
BATCH_ROWS = 15_360
_SAMPLE_ROWS = 12_000
_KEPT_VALUES = 1 << 19


class Batch(NamedTuple):
    x: Doubles  # a row for each predictor
    y: Doubles
    weights: Doubles | None

    def take(self, rows: Any) -> Batch:
        weights = None if self.weights is None else self.weights[rows]
        x = self.x[:, rows] if isinstance(rows, slice) else self.x.take(rows, axis=1)
        return Batch(x, self.y[rows], weights)


class Form(NamedTuple):
    """How the model takes its x."""

    kind: str  # "flat", "rows" (n by k), "columns" (k by n) or "named"
    names: tuple[str, ...] = ()

    def present(self, x: Doubles) -> Any:
        x = x.view()
        x.flags.writeable = False  # it may be the user's own array
        if self.kind == "named":
            return dict(zip(self.names, x, strict=True))
        return x[0] if self.kind == "flat" else x.T if self.kind == "rows" else x


def orient(x: Any, y: Any) -> tuple[Any, bool]:
    """x with a row for each value of y, and whether it came with a row for each predictor."""
    if y is None or isinstance(x, str) or as_table(x) or not hasattr(y, "__len__"):
        return x, False
    if isinstance(x, list | tuple) and x and np.ndim(x[0]) == 1 and len(x[0]) == len(y):
        return as_columns(x), True
    if isinstance(x, np.ndarray) and x.ndim == 2 and x.shape[1] == len(y):
        return x.T, True
    return x, False


def as_columns(x: Any) -> Any:
    """A sequence of predictors as data for a source."""
    if isinstance(x, np.ndarray):
        return x.T
    if not isinstance(x, list | tuple) or not (x and np.ndim(x[0])):
        return x
    check_indexes({f"x[{j}]": column for j, column in enumerate(x)})
    return {f"x{j}": column for j, column in enumerate(x)}


def form_of(x: Any, by_columns: bool, design: Design, chunk: Chunk) -> Form:
    first: Any = chunk.x[0]
    if by_columns:
        return Form("columns")
    if first.values.ndim == 2:
        return Form("rows")
    if design.formula:
        return Form("flat" if len(chunk.x) == 1 else "columns")
    if len(chunk.x) == 1 and not as_table(x):
        return Form("flat")
    return Form("named", tuple(design.columns(False) or ()))


def batches_of(
    chunk: Chunk, size: int, complete: bool, starts: Iterable[int] = ()
) -> Iterator[tuple[Batch, Any]]:
    """The rows that count, as doubles, and which those are. If `complete`, none is missing.

    `starts` picks a sample of the batches.
    """
    columns: Any = (*chunk.x, *chunk.y, *([] if chunk.weights is None else [chunk.weights]))
    for start in starts or range(0, chunk.rows, size):
        parts: list[Column] = [column.slice(start, start + size) for column in columns]
        rows = parts[0].rows
        doubles = [part.as_doubles().reshape(rows, -1).T for part in parts]
        x = doubles[0] if len(chunk.x) == 1 else np.concatenate(doubles[: len(chunk.x)])
        y = doubles[len(chunk.x)][0] if chunk.y else np.zeros(rows)
        batch = Batch(x, y, None if chunk.weights is None else doubles[-1][0])
        absent = None if complete else any_missing(parts)
        if batch.weights is not None and not batch.weights.all():
            absent = batch.weights == 0 if absent is None else absent | (batch.weights == 0)
        if absent is None:
            yield batch, slice(start, start + rows)
        elif not absent.all():
            kept = np.flatnonzero(~absent)
            yield batch.take(kept), start + kept


def joined(batches: list[Batch]) -> Batch:
    weights = None
    if any(batch.weights is not None for batch in batches):
        weights = np.concatenate(
            [np.ones(len(b.y)) if b.weights is None else b.weights for b in batches]
        )
    x = np.concatenate([batch.x for batch in batches], axis=1)
    return Batch(x, np.concatenate([batch.y for batch in batches]), weights)


class Rows:
    """Iterating is a pass over the rows that `tally` has validated. Few rows are kept in memory."""

    def __init__(
        self, tally: Tally, chunks: Callable[[], Iterable[Chunk]], kept: list[Batch] | None = None
    ) -> None:
        self.tally, self.chunks, self.sums = tally, chunks, tally.sums
        self.n = tally.sums.rows
        self._kept = kept

    def keep_if_few(self) -> None:
        if not self._kept and self.n * (self.sums.predictors + 1) <= _KEPT_VALUES:
            whole, starts = self.whole(), range(0, self.n, BATCH_ROWS)
            self._kept = [whole.take(slice(start, start + BATCH_ROWS)) for start in starts]

    def _read(self, size: int) -> Iterator[Batch]:
        seen = 0
        for chunk in self.chunks():
            complete = chunk.weights is None and not self.tally.dropped
            for batch, _ in batches_of(chunk, size, complete):
                seen += len(batch.y)
                yield batch
        if seen != self.n:
            raise ValueError(
                f"The data gave {self.n:,} rows when it was first read, and {seen:,} later. A"
                " non-linear fit needs the same rows each time."
            )

    def __iter__(self) -> Iterator[Batch]:
        return iter(self._kept) if self._kept else self._read(BATCH_ROWS)

    def whole(self) -> Batch:
        copies = [
            joined([batch]) for batch in self._read(sys.maxsize)
        ]  # a source may reuse buffers
        return copies[0] if len(copies) == 1 else joined(copies)

    def sample(self) -> Batch:
        """All the rows if they make one batch. Else the same random ones, however they come."""
        if self.n <= BATCH_ROWS:
            return self._kept[0] if self._kept else self.whole()
        chosen = np.unique(np.random.default_rng(0).integers(self.n, size=_SAMPLE_ROWS))
        parts, start = [], 0
        for batch in self:
            first, last = chosen.searchsorted([start, start + len(batch.y)])
            parts.append(batch.take(chosen[first:last] - start))
            start += len(batch.y)
        return joined(parts)


def read_rows(
    x: Any, y: Any, weights: Any, missing: str | None, threads: int, progress: bool | None
) -> Rows:
    """Makes the first pass, which validates them."""
    if not progress and (tally := tally_of_arrays(x, y, weights, missing, threads)):
        column = None if weights is None else Column(weights)
        chunk = Chunk(len(y), (Column(x),), (Column(y),), column, missing == "drop")
        kept = None
        if x.ndim == 1 and len(y) == tally.sums.rows <= BATCH_ROWS:  # all the rows count
            kept = [
                Batch(np.ascontiguousarray(x, float)[None], np.ascontiguousarray(y, float), weights)
            ]
        return Rows(require_rows(tally), lambda: [chunk], kept)

    inputs = Inputs(x, y, weights, missing, threads, progress)
    inputs.source.require_one_place("nls")
    inputs.source.require_replayable("A non-linear fit")
    design, sums, _ = tally = require_rows(inputs.tally(), inputs)

    def chunks() -> Iterator[Chunk]:
        coding = design.code(sums, True)[0]
        for piece in inputs.again(design):
            yield design.encode(piece, coding, with_targets=True, unseen="nan")

    return Rows(tally, chunks)
