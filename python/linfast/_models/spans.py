"""The time column of rolling fits, and lengths of time in its units."""

import datetime
import math
import numbers
import re
from fractions import Fraction
from typing import Any

import numpy as np

from linfast._data.chunk import Array, Column
from linfast._data.values import Values, from_numpy

_SECONDS = {
    name: Fraction(seconds)
    for names, seconds in {
        "ns": "1e-9",
        "us µs": "1e-6",
        "ms": "1e-3",
        "s sec second seconds": "1",
        "m min minute minutes": "60",
        "h H hr hour hours": "3600",
        "d D day days": "86400",
        "w W week weeks": "604800",
    }.items()
    for name in names.split()
}
_PART = re.compile(r"\s*(\d{1,20}(?:\.\d{1,20})?)\s*([^\W\d]+)\s*")


def seconds_in(argument: str, span: Any) -> Fraction | None:
    """None if it is not a duration."""
    if isinstance(span, str):
        parts = _PART.findall(span)
        if not parts or _PART.sub("", span) or any(unit not in _SECONDS for _, unit in parts):
            raise ValueError(
                f"{argument}={span!r} is not a length of time. Write it like '7d' or '1h30m', with"
                " the units w, d, h, m, s, ms, us and ns. Months and years have no fixed length."
            )
        return sum((Fraction(count) * _SECONDS[unit] for count, unit in parts), Fraction())
    if isinstance(span, datetime.timedelta):
        span = getattr(span, "asm8", None) or np.timedelta64(span)  # pandas' has nanoseconds
    if not isinstance(span, np.timedelta64):
        return None
    return int(span.astype(np.int64)) * _tick(np.array([span]), argument)


def _tick(times: Array, what: str) -> Fraction:
    column = from_numpy(times[:0], what)
    assert isinstance(column, Column)
    return Fraction(column.tick[0]) / Fraction(column.tick[1])


class Span:
    """A positive duration or number."""

    def __init__(self, argument: str, value: Any) -> None:
        self._argument, self._value = argument, value
        seconds = seconds_in(argument, value)
        self.is_duration = seconds is not None
        if seconds is None and (isinstance(value, bool) or not isinstance(value, numbers.Real)):
            raise TypeError(f"{argument} must be a number or a length of time, not {value!r}.")
        if not 0 < (value if seconds is None else seconds) < 1e300:
            raise ValueError(f"{argument} must be positive and finite, not {value!r}.")
        whole = isinstance(value, numbers.Integral)
        self._length = seconds or Fraction(int(value) if whole else float(value))

    def in_units_of(self, times: Array | None) -> Fraction:
        """In rows if there are no times."""
        given = f"{self._argument}={self._value!r}"
        if times is not None and times.dtype.kind in "mM":
            if not self.is_duration:
                raise TypeError(
                    f"on holds times, so {given} needs a unit, as in '7d'. To count rows, leave"
                    " out on."
                )
            return self._length / _tick(times, "on")
        if self.is_duration:
            raise TypeError(
                f"{given} is a length of time, so on must give each row's date or time"
                + (
                    "."
                    if times is None
                    else ", but it holds numbers. Convert it, or pass a number."
                )
            )
        return self._length

    def bound_for(self, times: Array | None) -> int | float:
        """A row is in the window while its age is less than this."""
        length = self.in_units_of(times)
        if times is not None and times.dtype.kind == "f":
            return float(length)
        return min(math.ceil(length), 2**62 if times is None else 2**64 - 1)


def copy_of_times(values: Values, first_row: int, origin: str) -> Array | None:
    """The stored values, whatever lies under missing ones. None if all of them are missing."""
    missing = values.missing()
    if values.rows == 0 or (missing is not None and missing.all()):
        return None
    if not isinstance(values, Column):
        raise TypeError(
            f"on holds {values.values[values.codes.max()]!r}, but must hold dates, times or"
            " numbers. Convert it first, for example with pandas.to_datetime."
        )
    data = values.values
    if data.dtype.kind == "f":
        infinite = np.isinf(data) if missing is None else np.isinf(data) & ~missing
        if infinite.any():
            raise ValueError(
                f"on has an infinite value in row {first_row + int(infinite.argmax())}{origin}."
                " Remove the row, or replace the value."
            )
    return data.astype(data.dtype.newbyteorder("="))


def joined_times(parts: list[tuple[int, Array | None]]) -> Array | None:
    """One array of times, whole numbers or doubles, from each piece's length and its times."""
    dtypes = {part.dtype for _, part in parts if part is not None}
    if not dtypes:
        return None
    if len({dtype.kind if dtype.kind in "mM" else "" for dtype in dtypes}) > 1:
        raise TypeError("on holds times in some chunks, and numbers or durations in others.")
    dtype = np.result_type(*dtypes)
    if dtype.kind not in "mM" and dtype != np.uint64:
        dtype = np.dtype(np.float64 if dtype.kind == "f" else np.int64)
    arrays = [np.zeros(n, dtype) if p is None else p.astype(dtype, copy=False) for n, p in parts]
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)
