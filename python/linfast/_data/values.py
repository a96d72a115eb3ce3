"""A column is either numbers or labels. This turns NumPy data into one or the other."""

import collections
import datetime
import itertools
import numbers
import sys
from typing import Any, NamedTuple

import numpy as np

from linfast import _core
from linfast._data.chunk import Array, Column, Flags

Level = str | int | float | bool

_DAY = 86400.0
_TICKS = {
    "W": (7 * _DAY, 1.0),
    "D": (_DAY, 1.0),
    "h": (3600.0, 1.0),
    "m": (60.0, 1.0),
    **{unit: (1.0, 1000.0**k) for k, unit in enumerate(["s", "ms", "us", "ns", "ps", "fs", "as"])},
}


class Labels(NamedTuple):
    """Each row's position in a list of values, or -1 if it has none."""

    codes: Array
    values: list[Any]
    declared: bool = False  # the user made the column categorical
    ordered: bool = False  # and the order of the values is theirs

    @property
    def rows(self) -> int:
        return len(self.codes)

    def slice(self, start: int, stop: int) -> Labels:
        return self._replace(codes=self.codes[start:stop])

    def missing(self) -> Flags | None:
        return self.codes < 0 if self.rows and self.codes.min() < 0 else None

    def used(self) -> Flags:
        """Which values occur."""
        seen = np.zeros(len(self.values) + 1, bool)
        seen[self.codes] = True
        return seen[:-1]

    def look_up(self, table: Any, absent: Any, dtype: Any) -> Array:
        """table[code] for each row, and `absent` for a missing one."""
        entries = np.empty(len(self.values) + 1, dtype)
        entries[:-1], entries[-1] = table, absent
        return entries.take(self.codes)


Values = Column | Labels


def from_numpy(data: Any, what: str) -> Values:
    """Anything that NumPy can make an array of. Only a one-dimensional one can be labels."""
    hidden: Any = None
    if type(data) is not np.ndarray:
        if hasattr(data, "mask") and isinstance(data, np.ma.MaskedArray) and data.mask.ndim:
            hidden = data.mask
        elif _has_masked_rows(data):
            hidden = _as_array(list(map(np.ma.getmaskarray, data)), what)
            data = [row.data[()] if np.ma.isMaskedArray(row) else row for row in data]
        data = _as_array(data, what)
    kind = data.dtype.kind
    if data.ndim not in (1, 2):
        found = (
            f"has {data.ndim} dimensions" if kind != "O" else f"is a {type(data.flat[0]).__name__}"
        )
        raise (ValueError if kind != "O" else TypeError)(
            f"{what} must be an array of one or two dimensions, but {found}."
        )
    if kind in "fiub":
        return Column(data, hidden)
    if kind in "mM":
        return _times(data, hidden, what)
    if kind not in "OUST":
        raise TypeError(f"{what} holds {data.dtype} values, but must hold real numbers.")
    if data.ndim == 1:
        return settle(_factorise(data, hidden, what))
    flat = settle(_factorise(data.ravel(), None if hidden is None else hidden.ravel(), what))
    if isinstance(flat, Labels):
        position, value = _first_non_number(flat)
        row, column = divmod(position, data.shape[1])
        raise TypeError(
            f"{what} holds {value!r} in row {row}, column {column}, but must hold real numbers. "
            "For categories, pass a data frame."
        )
    mask = None if flat.hidden is None else flat.hidden.reshape(data.shape)
    return flat._replace(values=flat.values.reshape(data.shape), hidden=mask)


def _has_masked_rows(data: Any) -> bool:
    return (
        isinstance(data, list | tuple)
        and "numpy.ma" in sys.modules
        and any(issubclass(kind, np.ma.MaskedArray) for kind in set(map(type, data)))
    )


def _as_array(data: Any, what: str) -> Array:
    try:
        array = np.asarray(data)
    except ValueError as error:
        raise ValueError(
            f"{what} is not a rectangular array: its rows differ in length."
        ) from error
    # NumPy would turn the numbers beside a word into text too.
    return (
        np.asarray(data, object)
        if isinstance(data, list | tuple) and array.dtype.kind == "U"
        else array
    )


def _times(data: Array, hidden: Flags | None, what: str) -> Column:
    unit, count = np.datetime_data(data.dtype)
    if unit not in _TICKS:
        if data.dtype.kind == "m":
            raise TypeError(
                f"{what} holds {data.dtype} durations, which have no length in seconds."
            )
        data, unit, count = data.astype("datetime64[D]"), "D", 1
    seconds, ticks = _TICKS[unit]
    return Column(data, hidden, tick=(seconds * count, ticks))


def read_time(text: str) -> datetime.datetime | None:
    """A date written year first, in UTC unless it has an offset. None for other text."""
    try:
        time = datetime.datetime.fromisoformat(text.replace("/", "-"))
    except ValueError:
        return None
    return time if time.tzinfo else time.replace(tzinfo=datetime.UTC)


def is_missing(value: Any) -> bool:
    differs = value != value  # true of NaN and NaT; pandas' NA answers NA
    return value is None or not isinstance(differs, bool | np.bool_) or bool(differs)


def _factorise(data: Array, hidden: Flags | None, what: str) -> Labels:
    positions: dict[Any, int] = collections.defaultdict(itertools.count().__next__)
    try:
        codes = np.fromiter(map(positions.__getitem__, data.tolist()), np.int32, len(data))
    except TypeError as error:
        raise TypeError(f"{what} must hold one value a row: {error}.") from None
    labels = Labels(codes if hidden is None else np.where(hidden, -1, codes), list(positions))
    keep = labels.used() & ~np.array(list(map(is_missing, labels.values)), bool)
    if np.all(keep):
        return labels
    codes = labels.look_up(np.where(keep, np.cumsum(keep) - 1, -1), -1, np.int32)
    return Labels(codes, list(itertools.compress(labels.values, keep)))


def _is_number(value: Any) -> bool:
    return isinstance(value, numbers.Real | np.bool_) or type(value).__name__ == "Decimal"


def settle(labels: Labels) -> Values:
    """Python objects that are all numbers, all dates or all durations are a column of them."""
    values = labels.values
    if labels.declared or (values and isinstance(values[0], str)):
        return labels
    if all(map(_is_number, values)):
        whole = all(isinstance(v, numbers.Integral) and abs(int(v)) < 2**63 for v in values)
        return Column(
            labels.look_up(values, 0, np.int64 if whole else np.float64), labels.missing()
        )
    if all(isinstance(value, datetime.date) for value in values):
        utc = [
            v.astimezone(datetime.UTC).replace(tzinfo=None) if getattr(v, "tzinfo", None) else v
            for v in values
        ]
        return _times(labels.look_up(utc, "NaT", "datetime64[us]"), None, "")
    if all(isinstance(value, datetime.timedelta) for value in values):
        return _times(labels.look_up(values, "NaT", "timedelta64[us]"), None, "")
    return labels


def as_times(values: Values) -> Values:
    """Text that is all dates, written year first, as a column of them. Anything else as it is."""
    if not isinstance(values, Labels):
        return values
    times = [
        (read_time(text) if isinstance(text, str) else None) if used else datetime.date.min
        for text, used in zip(values.values, values.used(), strict=True)
    ]
    return values if None in times else settle(Labels(values.codes, times))


def _first_non_number(labels: Labels) -> tuple[int, Any]:
    odd = labels.look_up([not _is_number(value) for value in labels.values], False, bool)
    row = int((odd if odd.any() else labels.codes >= 0).argmax())
    return row, labels.values[labels.codes[row]]


def as_numbers(values: Values, what: str, first_row: int = 0) -> Column:
    """Refuses labels, unless there are none but missing ones."""
    if isinstance(values, Column):
        return values
    if not values.used().any():
        return Column(np.full(values.rows, np.nan))
    row, value = _first_non_number(values)
    kind = "the category " if values.declared else ""
    raise TypeError(
        f"{what} holds {kind}{value!r} in row {first_row + row}, but must hold real numbers."
    )


def as_labels(values: Values) -> Labels:
    """Numbers as the labels of their distinct values."""
    if isinstance(values, Labels):
        return values
    data, index = values.values, _core.KeyIndex()
    if data.dtype.kind == "f":
        codes = index.number((data.astype(np.float64) + 0.0).view(np.int64), values.missing())
        distinct = index.keys().view(np.float64)
    else:
        codes = index.number(data.astype(np.int64, copy=False), values.missing())
        distinct = index.keys().astype(data.dtype)
    if (
        values.is_time
        and (distinct == (coarse := distinct.astype(f"{data.dtype.kind}8[us]"))).all()
    ):
        distinct = coarse  # these become Python's dates and durations, whatever the unit was
    return Labels(codes, distinct.tolist(), declared=True)


def as_level(value: Any) -> Level:
    """A label in the form that names it, sorts it and can be saved."""
    if isinstance(value, np.generic):
        value = value.item()
    if type(value) in (str, int, float, bool):
        return value  # type: ignore[no-any-return]
    return str(value).removesuffix(" 00:00:00")  # a day is one level, as a date, a time or text
