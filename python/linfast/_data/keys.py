"""Numbers the distinct values of a key, such as a cluster, consistently across chunks."""

import collections
import itertools
from typing import Any

import numpy as np

from linfast import _core
from linfast._data.chunk import Codes, Column
from linfast._data.values import Values, as_labels

# Whole numbers are their own keys in the core. Other labels get keys from here on, which no real
# identifier reaches.
_FIRST_LABEL_KEY = -(2**63)


class KeyNumbering:
    """Gives 0, 1, 2, ... to values in order of appearance, and -1 to missing ones."""

    def __init__(self) -> None:
        self._index = _core.KeyIndex()
        self._label_keys: dict[Any, int] = collections.defaultdict(
            itertools.count(_FIRST_LABEL_KEY).__next__
        )

    def __len__(self) -> int:
        return len(self._index)

    def number(self, values: Values) -> Codes:
        if isinstance(values, Column) and values.values.dtype.kind in "iub":
            return self._index.number(values.values, values.missing())
        labels = as_labels(values)
        used = labels.used()
        keys = np.zeros(len(used), np.int64)
        keys[used] = [self._key(value) for value in itertools.compress(labels.values, used)]
        return labels.look_up(self._index.number(keys, ~used), -1, np.int32)

    def _key(self, value: Any) -> int:
        # A chunk with a missing value often brings whole numbers as floats.
        if isinstance(value, int | float) and abs(value) < 2**63 and value == int(value):
            return int(value)
        return self._label_keys[value]


def pair_codes(first: Codes, second: Codes) -> Column:
    """One key for each pair of numbers."""
    return Column(first.astype(np.int64) << 32 | second, (first < 0) | (second < 0))
