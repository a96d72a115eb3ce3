"""Numbers the distinct values of a key, such as a cluster or a group, alike in every chunk."""

import datetime
import itertools
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from linfast import _core
from linfast._data.chunk import Array, Codes, Column
from linfast._data.tables import as_table, is_instance, series_name
from linfast._data.values import Labels, Values, as_labels

# Whole numbers are their own keys in the core. Other labels get keys from here on, which no real
# identifier reaches.
_FIRST_LABEL_KEY = -(2**63)
_WHOLE = re.compile("0|-?[1-9][0-9]{0,17}")


class _LabelKeys(dict[Any, int]):
    def __init__(self) -> None:
        self.labels: list[Any] = []  # those that are not whole numbers
        self.spelled = False  # whether a whole number came as text

    def __missing__(self, label: Any) -> int:
        # A chunk with a missing value often brings whole numbers as floats.
        if isinstance(label, int | float) and abs(label) < 2**63 and label == int(label):
            key = int(label)
        elif isinstance(label, str) and _WHOLE.fullmatch(label):  # as another file may type it
            key, self.spelled = int(label), True
        else:
            key = _FIRST_LABEL_KEY + len(self.labels)
            self.labels.append(label)
        self[label] = key
        return key


class KeyNumbering:
    """Gives 0, 1, 2, ... to values in order of appearance, and -1 to missing ones."""

    def __init__(self) -> None:
        self._index = _core.KeyIndex()
        self._label_keys = _LabelKeys()
        self._dtypes: set[np.dtype[Any]] = set()  # that the values have come in

    def __len__(self) -> int:
        return len(self._index)

    def number(self, values: Values) -> Codes:
        if isinstance(values, Column):
            self._dtypes.add(values.values.dtype)
            if values.values.dtype.kind in "iub":
                return self._index.number(values.values, values.missing())
        labels = _labels_of(values)
        used = labels.used()
        keys = np.zeros(len(used), np.int64)
        keys[used] = list(
            map(self._label_keys.__getitem__, itertools.compress(labels.values, used))
        )
        return labels.look_up(self._index.number(keys, ~used), -1, np.int32)

    def absorb(self, other: KeyNumbering) -> Codes:
        """Numbers the other's values too. Gives the number here of each of its numbers."""
        keys, labels = other._index.keys(), other._label_keys.labels
        labelled = keys < _FIRST_LABEL_KEY + len(labels)
        ours = np.fromiter(map(self._label_keys.__getitem__, labels), np.int64, len(labels))
        keys[labelled] = ours[keys[labelled] - _FIRST_LABEL_KEY]
        self._label_keys.spelled |= other._label_keys.spelled
        self._dtypes |= other._dtypes
        return self._index.number(keys, None)

    def __getstate__(self) -> tuple[Any, ...]:
        return self._index.keys(), self._label_keys.labels, self._label_keys.spelled, self._dtypes

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        keys, labels, spelled, self._dtypes = state
        self._index, self._label_keys = _core.KeyIndex(), _LabelKeys()
        self._index.number(keys, None)
        self._label_keys.update(zip(labels, itertools.count(_FIRST_LABEL_KEY)))
        self._label_keys.labels, self._label_keys.spelled = labels, spelled

    def values(self) -> Array:
        """The value that has each number: numbers, times, or else Python objects."""
        keys, labels = self._index.keys(), self._label_keys.labels
        kinds = {dtype.kind for dtype in self._dtypes}
        spelled = self._label_keys.spelled
        if not (labels or spelled):
            return keys.astype({"b": bool, "u": np.uint64}.get("".join(kinds), np.int64))
        found = (keys.astype(str) if spelled else keys).astype(object)
        labelled = keys < _FIRST_LABEL_KEY + len(labels)
        found[labelled] = np.fromiter(labels, object)[keys[labelled] - _FIRST_LABEL_KEY]
        if kinds in ({"M"}, {"m"}):
            return found.astype(np.result_type(*self._dtypes))
        return (
            found.astype(np.float64)
            if not spelled and all(type(v) is float for v in labels)
            else found
        )


def _labels_of(values: Values) -> Labels:
    """A time gets one label, whatever its unit and whatever other times share its chunk."""
    labels = as_labels(values)
    if not (isinstance(values, Column) and values.is_time and int in map(type, labels.values)):
        return labels
    times = np.array([*labels.values], values.values.dtype)
    coarse = times.astype(f"{times.dtype.kind}8[us]")
    whole = (datetime.datetime, datetime.timedelta)
    return labels._replace(
        values=[
            short if same and isinstance(short, whole) else time
            for time, short, same in zip(times, coarse.tolist(), coarse == times, strict=True)
        ]
    )


def _pair_codes(first: Codes, second: Codes) -> Column:
    """One key for each pair of numbers."""
    return Column(first.astype(np.int64) << 32 | second, (first < 0) | (second < 0))


class GroupNumbering:
    """Numbers the combinations of the values of one or more keys."""

    def __init__(self, width: int) -> None:
        self._keys = [KeyNumbering() for _ in range(width)]
        self._pairs = [KeyNumbering() for _ in range(width - 1)]

    def __len__(self) -> int:
        return len((self._pairs or self._keys)[-1])

    @property
    def counts(self) -> list[int]:
        """Of the values of each key, and then of the combinations of the first two, three, ..."""
        return list(map(len, self._keys + self._pairs))

    def number(self, columns: Sequence[Values]) -> Codes:
        return self.number_each(columns)[-1]

    def number_each(self, columns: Sequence[Values]) -> list[Codes]:
        """In the order of `counts`."""
        codes = [key.number(column) for key, column in zip(self._keys, columns, strict=True)]
        for k, pairs in enumerate(self._pairs):
            codes.append(pairs.number(_pair_codes(codes[-1 if k else 0], codes[k + 1])))
        return codes

    def absorb(self, other: GroupNumbering) -> list[Codes]:
        """As `KeyNumbering.absorb`, in the order of `counts`."""
        codes = list(map(KeyNumbering.absorb, self._keys, other._keys, strict=True))
        for k, pairs in enumerate(self._pairs):
            both = other._pairs[k].values()
            earlier, later = codes[-1 if k else 0][both >> 32], codes[k + 1][both & 0xFFFFFFFF]
            codes.append(pairs.number(_pair_codes(earlier, later)))
        return codes

    def sorted(self) -> tuple[Array, list[Array]]:
        """The groups' numbers in the order of their keys, and each key's values in that order."""
        numbers, codes = np.arange(len(self)), []
        for pairs in reversed(self._pairs):
            both = pairs.values()[numbers]
            numbers = both >> 32
            codes.append(both & 0xFFFFFFFF)
        codes = [numbers, *reversed(codes)]
        values = [key.values() for key in self._keys]
        orders = list(map(_sorting, values))
        order = orders[0]
        if self._pairs:
            ranks = [np.argsort(o)[c] for o, c in zip(orders, codes, strict=True)]
            order = np.lexsort(ranks[::-1])
        return order, [v[c[order]] for v, c in zip(values, codes, strict=True)]


def _sorting(values: Array) -> Array:
    if values.dtype != object:
        return np.argsort(values)
    labels = values.tolist()
    try:
        order = sorted(range(len(labels)), key=labels.__getitem__)
    except TypeError:  # of mixed types: numbers first, then the rest as text
        mixed = [(0, v) if isinstance(v, int | float) else (1, str(v)) for v in labels]
        order = sorted(range(len(labels)), key=mixed.__getitem__)
    return np.array(order, np.intp)


def key_columns(by: Any, by_name: bool) -> dict[str, Any]:
    """The one or more keys in `by`, under their names. With `by_name`, text names a column."""
    several = isinstance(by, list | tuple) and len(by) > 0
    if as_table(by) or is_instance(by, "dask.dataframe", "DataFrame"):
        names = getattr(getattr(by, "dtype", None), "names", None)
        names = names or getattr(by, "column_names", getattr(by, "columns", by))
        columns = {str(name): by[name] for name in names}
    else:
        if isinstance(by, np.ndarray) and by.ndim == 2:
            parts = list(by.T)
        elif several and isinstance(by[0], tuple):  # a tuple for each row
            if any(not isinstance(row, tuple) or len(row) != len(by[0]) for row in by):
                raise ValueError("by holds tuples, so every row needs one of the same length.")
            parts = [np.fromiter(part, object) for part in zip(*by, strict=True)]
        elif several and all(_is_key(part, by_name) for part in by):
            parts = list(by)
        else:
            parts = [by]
        columns = {}
        for k, part in enumerate(parts):
            name = part if isinstance(part, str) else series_name(part)
            name = name or ("key" if len(parts) == 1 else f"key{k}")
            columns[f"{name}{k}" if name in columns else name] = part
    if not columns:
        raise ValueError("by has no columns. Pass the labels of the groups, or a column's name.")
    return columns


def _is_key(part: Any, by_name: bool) -> bool:
    return (
        by_name if isinstance(part, str) else hasattr(part, "__len__") and type(part) is not bytes
    )


def key_arguments(columns: Sequence[str]) -> list[str]:
    """What error messages call each key."""
    return ["by"] if len(columns) == 1 else [f"by[{name!r}]" for name in columns]
