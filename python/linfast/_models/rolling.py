"""Least squares for the window that ends at each row."""

from functools import partial
from typing import Any

import numpy as np

from linfast import _core
from linfast._data.chunk import Array, Chunk, Codes
from linfast._data.keys import GroupNumbering, key_arguments, key_columns
from linfast._data.tables import is_instance
from linfast._design.base import Piece
from linfast._errors import check_count, check_flag
from linfast._models.many import read_rows
from linfast._models.spans import Span, copy_of_times, joined_times
from linfast._passes.inputs import Inputs, rows_of
from linfast._results.many import Fits, RollingFit
from linfast._settings import check_threads


def rolling(
    X: Any,
    y: Any = None,
    *,
    data: Any = None,
    window: Any = None,
    on: Any = None,
    by: Any = None,
    min_rows: int | None = None,
    halflife: Any = None,
    weights: Any = None,
    intercept: bool = True,
    missing: str | None = None,
    threads: int | None = None,
    progress: bool | None = None,
) -> RollingFit:
    """Fit least squares to the window that ends at each row.

    Call it as `rolling(X, y, window=250)`, `rolling(chunks, ...)` or
    `rolling("y ~ a + b", data, window="7d", on="time")`. A window that does not determine its fit
    is NaN, with the reason in `status`.

    Args:
        window: A number of rows; or, with `on`, a span such as "7d". None takes all rows so far.
        on: Each row's time, or any number, in ascending order within each group.
        by: Keys, as in `grouped`. A window then holds only rows of its own group.
        min_rows: The fewest usable rows for a fit. By default as many as there are coefficients,
            and a window of a number of rows must also have reached its full length.
        halflife: In place of a window: the age, in rows or along `on`, that halves a row's weight.
        weights, intercept, missing, threads, progress: As in `ols`.

    With a formula, `on`, `by` and `weights` may be column names.
    """
    y = rows_of(X, y, data)
    count, intercept = check_threads(threads), check_flag("intercept", intercept)
    least = 0 if min_rows is None else min(check_count("min_rows", min_rows, 1), 2**62)
    span, decay = _check_spans(window, halflife, on is not None, least)
    columns = {} if by is None else key_columns(by, isinstance(X, str))
    keys = dict(zip(key_arguments(list(columns)), columns.values(), strict=True))
    inputs = Inputs(X, y, weights, missing, count, progress, {**keys, "on": on})
    inputs.source.require_one_place("rolling")
    start = partial(_Rows, list(keys), list(filter(None, (span, decay))), count)
    model, placing = read_rows(inputs, intercept, start)
    rows = placing.values
    times = joined_times(placing.times)
    if on is not None and times is None:  # no row has a time, and so none has a window
        span = decay = None
    reals = times is not None and times.dtype.kind == "f"
    solved = (rows.solve_by_reals if reals else rows.solve_by_ticks)(
        *placing.codes(),
        times if times is None or reals else _as_ticks(times),
        span.bound_for(times) if span else 0,
        float(decay.in_units_of(times)) if decay else 0.0,
        least,
        model.intercept,
        count,
    )
    if len(solved) == 2 and times is not None:
        row, previous = solved
        raise ValueError(
            f"on is out of order: row {row} has {times[row]}, but row {previous}"
            f"{' of the same group' * bool(keys)} has {times[previous]}. Sort the rows by it first."
        )
    return RollingFit(model, Fits(*solved), rows.dropped, _index_of(X, y))


def _check_spans(
    window: Any, halflife: Any, timed: bool, least: int
) -> tuple[Span | None, Span | None]:
    if window is not None and halflife is not None:
        raise ValueError(
            "Pass window or halflife, not both: a halflife weighs all the rows so far."
        )
    span = None if window is None else Span("window", window)
    decay = None if halflife is None else Span("halflife", halflife)
    if not timed:
        for length in filter(None, (span, decay)):
            length.in_units_of(None)
        if span and least > check_count("window", window, 1):
            raise ValueError(f"min_rows is {least:,}, but a window has only {window:,} rows.")
    return span, decay


class _Rows:
    """Collects the values, the group and the time of each row."""

    def __init__(
        self, keys: list[str], spans: list[Span], threads: int, predictors: int, targets: int
    ) -> None:
        self._keys, self._numbering = keys, GroupNumbering(len(keys))
        self._spans, self._threads = spans, threads
        self._codes: list[Codes] = []
        self.values = _core.Rolling(predictors, targets)
        self.times: list[tuple[int, Array | None]] = []

    def add(self, chunk: Chunk, piece: Piece) -> None:
        if piece.keys:
            self._place(piece)
        self.values.add(chunk, self._threads)

    def _place(self, piece: Piece) -> None:
        codes = (
            self._numbering.number([piece.keys[argument] for argument in self._keys])
            if self._keys
            else np.zeros(piece.rows, np.int32)
        )
        self._codes.append(codes)
        if (on := piece.keys.get("on")) is None:
            return
        if (missing := on.missing()) is not None:
            codes[missing] = -1
        times = copy_of_times(on, piece.start, piece.origin)
        self.times.append((piece.rows, times))
        if times is not None:  # a span of the wrong kind is refused before the long read
            for span in self._spans:
                span.in_units_of(times)

    def codes(self) -> tuple[Codes | None, int]:
        """And the number of groups."""
        groups = len(self._numbering) if self._keys else 1
        return np.concatenate(self._codes) if self._codes else None, groups


def _as_ticks(times: Array) -> Array:
    """Signed numbers in the same order, and as far apart."""
    return (times ^ np.uint64(1 << 63) if times.dtype.kind == "u" else times).view(np.int64)


def _index_of(*arguments: Any) -> Any:
    indexed = (data for data in arguments if is_instance(data, "pandas", "DataFrame", "Series"))
    return next((data.index for data in indexed), None)
