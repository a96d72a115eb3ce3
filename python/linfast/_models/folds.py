"""The moments of each fold of a cross-validation, from one pass."""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from linfast import _core
from linfast._basis.expanded import Expanded
from linfast._data.chunk import Array, Chunk, Codes, Column, width_of
from linfast._data.keys import KeyNumbering
from linfast._data.sparse import Sparse, accumulate, split_sparse
from linfast._design.base import Coding, Design, Piece, explain
from linfast._design.tally import Tally
from linfast._errors import check_count
from linfast._models.moments import Moments
from linfast._passes.inputs import Inputs, model_columns, require_rows

_MAX_FOLDS = 1000

# So many rows are dealt out singly. The rest go in runs, which are read where they lie.
_SINGLE_ROWS = 64 * _core.RUN_ROWS

_GATHERED_VALUES = 1 << 19


def _deal(units: Array, count: int) -> Codes:
    """Each `count` units in a row go one to a fold, starting at a fold that a hash picks."""
    rounds = units // count
    mixed = rounds.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ mixed >> np.uint64(32)) * np.uint64(0xD6E8FEB86659FD93)
    return np.asarray((units + (mixed >> np.uint64(33)).astype(np.int64)) % count, np.int32)


def _folds_of(rows: Array, count: int) -> Codes:
    runs = _SINGLE_ROWS + (rows - _SINGLE_ROWS) // _core.RUN_ROWS
    return _deal(np.minimum(rows, np.maximum(runs, _SINGLE_ROWS)), count)


def check_fold_count(cv: Any) -> int:
    if not hasattr(cv, "__index__"):
        raise TypeError(
            f"cv must be a number of folds, not {cv!r}. For your own, pass a label a row as folds=."
        )
    if (count := check_count("cv", cv, 2)) > _MAX_FOLDS:
        raise ValueError(f"cv can be at most {_MAX_FOLDS:,}, not {count:,}.")
    return count


def fold_labels(n: int, cv: int = 5) -> Codes:
    """The fold, from 0 to cv - 1, that cross-validation gives each of the first n rows."""
    return _folds_of(np.arange(check_count("n", n, 0)), check_fold_count(cv))


def _take(chunk: Chunk, rows: Array) -> Chunk:
    """A copy of some rows, given in increasing order."""
    first, end = int(rows[0]), int(rows[-1]) + 1
    within = rows - first

    def take(column: Any) -> Any:
        if column is None:
            return None
        if isinstance(column, Expanded):
            return column.mapped(take)
        if isinstance(column, Sparse):
            return Sparse(column.values[rows])
        span = column.slice(first, end)
        hidden = span.hidden if span.valid is None else span.missing()
        values = span.values
        return Column(
            values.take(within, axis=0) if values.flags.c_contiguous else values[within],
            None if hidden is None else hidden[within],
            tick=span.tick,
        )

    return chunk._replace(
        rows=len(rows),
        x=tuple(map(take, chunk.x)),
        y=tuple(map(take, chunk.y)),
        weights=take(chunk.weights),
        terms=tuple(t._replace(codes=t.codes[rows], values=take(t.values)) for t in chunk.terms),
    )


class _FoldSums:
    """Without a `count`, the folds are the piece's labels."""

    def __init__(self, count: int | None, threads: int) -> None:
        self._count, self._threads = count, threads
        self._numbering = KeyNumbering()
        self.design: Design | None = None
        self._sums: dict[int, _core.Moments] = {}
        self._skipped = 0
        self._absorbed: dict[int, Tally] = {}

    def has_rows(self) -> bool:
        return any(sums.rows for sums in self._sums.values())

    def tallies(self) -> dict[int, Tally]:
        """By fold, in order."""
        if self.design is None:
            return dict(sorted(self._absorbed.items()))
        return {
            fold: Tally(self.design, self._sums[fold], 0 if place else self._skipped)
            for place, fold in enumerate(sorted(self._sums))
        }

    def sums(self) -> tuple[KeyNumbering, dict[int, Tally]]:
        return self._numbering, self.tallies()

    def absorb(self, sums: tuple[KeyNumbering, dict[int, Tally]]) -> None:
        numbers = dict(enumerate(self._numbering.absorb(sums[0]).tolist()))
        self._check_label_count()
        for theirs, tally in sums[1].items():
            fold = numbers.get(theirs, theirs)
            earlier = self._absorbed.get(fold)
            self._absorbed[fold] = earlier.merged(tally) if earlier else tally

    def add(self, design: Design, chunk: Chunk, piece: Piece) -> None:
        if not self.has_rows():
            self._skipped += sum(sums.dropped for sums in self._sums.values())
            self._sums = {}
        elif self.design and design is not self.design:
            self._sums = {k: design.adopt(sums, self.design) for k, sums in self._sums.items()}
        self.design = design
        try:
            if self._count:
                self._add_dealt(chunk, piece.position, self._count)
            else:
                self._add_labelled(chunk, self._numbering.number(piece.keys["folds"]))
        except _core.DataFault:
            try:  # names the first faulty row, which the folds' order need not
                accumulate(None, chunk, self._threads)
            except _core.DataFault as first:
                fault = first
            raise explain(fault, design.describe, piece.start, piece.origin) from None

    def _check_label_count(self) -> None:
        if len(self._numbering) > _MAX_FOLDS:
            raise ValueError(
                f"folds has over {_MAX_FOLDS:,} different labels. Each label is one fold: give"
                " several groups the same label."
            )

    def _add_labelled(self, chunk: Chunk, codes: Codes) -> None:
        self._check_label_count()
        count = max(len(self._numbering), 1)
        # A row without a label is already marked as missing.
        self._gather(chunk, chunk.rows, count, lambda a, b: np.maximum(codes[a:b], 0))

    def _add_dealt(self, chunk: Chunk, done: int, count: int) -> None:
        first_run = max(_SINGLE_ROWS - done, -done % _core.RUN_ROWS)
        loose = chunk.rows if split_sparse(chunk) else min(first_run, chunk.rows)
        self._gather(chunk, loose, count, lambda a, b: _folds_of(done + np.arange(a, b), count))
        starts = np.arange(loose, chunk.rows, _core.RUN_ROWS)
        for fold, runs in _places(_folds_of(done + starts, count)):
            self._sums[fold] = _core.accumulate_runs(
                self._sums.get(fold), chunk, starts[runs], self._threads
            )

    def _gather(
        self, chunk: Chunk, end: int, count: int, folds: Callable[[int, int], Codes]
    ) -> None:
        """Adds the rows before `end`, by copying a few of each fold at a time."""
        width = width_of((*chunk.x, *chunk.y))
        _core.require_room_for_folds(count, width + sum(term.levels for term in chunk.terms))
        step = min(count * max(_GATHERED_VALUES // width, 4 * width), 1 << 20)
        for start in range(0, end, step):
            for fold, rows in _places(folds(start, min(start + step, end))):
                self._sums[fold] = accumulate(
                    self._sums.get(fold), _take(chunk, start + rows), self._threads
                )


def _places(folds: Codes) -> Iterator[tuple[int, Array]]:
    """Each fold that occurs, and where."""
    order, sizes = np.argsort(folds.astype(np.int16), kind="stable"), np.bincount(folds)
    for fold, (size, end) in enumerate(zip(sizes.tolist(), sizes.cumsum().tolist(), strict=True)):
        if size:
            yield fold, order[end - size : end]


class Problem(NamedTuple):
    """The moments of a model's columns."""

    design: Design
    coding: Coding
    intercept: bool
    sums: _core.Moments
    dropped: int
    splits: list[tuple[_core.Moments, _core.Moments]]  # for each fold: the other folds, and it

    def explain(self, fault: _core.DataFault) -> ValueError:
        names = [*self.coding.predictor_names(self.sums.predictors), *self.design.outcome.labels]
        return explain(fault, lambda j: (f"Column {names[j]!r}", ""))


def _given_tallies(x: Any) -> list[Tally] | None:
    given = x if isinstance(x, list | tuple) and x else [x]
    if all(isinstance(part, Moments) for part in given):
        return [part._tally for part in given if part._tally]
    return None


def read_problem(
    x: Any,
    y: Any,
    weights: Any,
    intercept: bool,
    missing: str | None,
    threads: int,
    progress: bool | None,
    cv: int | None,
    folds: Any,
) -> Problem:
    """One pass. There are splits if there is a `cv`, whose place the labels `folds` may take."""
    inputs = None
    if (tallies := _given_tallies(x)) is not None:
        if y is not None or weights is not None or folds is not None:
            raise TypeError(
                "Moments hold no rows, so y, weights and folds cannot be given with them."
            )
        if cv and isinstance(x, Moments):
            raise ValueError(
                "One Moments cannot be cross-validated. Give alpha or another criterion, or pass a"
                " list of Moments, one for each fold."
            )
    elif cv:
        inputs = Inputs(x, y, weights, missing, threads, progress, {"folds": folds})
        start = functools.partial(_FoldSums, cv if folds is None else None, threads)
        tallies = list(inputs.fold(start, numbered=folds is None).tallies().values())
    else:
        inputs = Inputs(x, y, weights, missing, threads, progress)
        tallies = [require_rows(inputs.tally(), inputs)]

    total = require_rows(functools.reduce(Tally.merged, tallies) if tallies else None, inputs)
    design = total.design
    intercept, coding, coded = model_columns(design, total.sums, intercept)
    parts = [design.adopt(part.sums, part.design) for part in tallies if cv and part.sums.rows]
    if coding.layout is not None:
        parts = [part.arranged(coding.layout, coded.predictors) for part in parts]
    if cv and len(parts) < 2:
        raise ValueError("Cross-validation needs rows in at least two folds, but all are in one.")
    return Problem(design, coding, intercept, coded, total.dropped, splits_of(parts) if cv else [])


def splits_of(parts: list[_core.Moments]) -> list[tuple[_core.Moments, _core.Moments]]:
    """For each fold, the others and it. Subtracting it from the total would cancel."""
    merged = _core.Moments.merged
    before = list(itertools.accumulate(parts[:-1], merged))
    after = list(itertools.accumulate(parts[:0:-1], merged))[::-1]
    training = [after[0], *map(merged, before[:-1], after[1:], strict=True), before[-1]]
    return list(zip(training, parts, strict=True))
