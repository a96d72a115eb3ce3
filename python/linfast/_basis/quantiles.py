"""Exact quantiles of columns that come in pieces, in bounded memory.

Each pass samples the values in a window around each wanted rank, and counts those below it. The
sample points to a far narrower window for the next pass, until a window is small enough to keep
whole. The samples only steer the search, so the result does not depend on the pieces.
"""

import math
from collections.abc import Callable, Iterable

import numpy as np

from linfast._data.chunk import Doubles

_FIRST_SAMPLE = 1 << 19
_LATER_SAMPLES = 1 << 21  # shared by all the windows of a column
_LEAST_SAMPLE = 1 << 13

_Range = tuple[float, float]
_EVERYTHING = (-math.inf, math.inf)


class _Window:
    """Every `stride`-th value strictly between two ends, and how many values precede each end."""

    def __init__(self, ends: _Range, capacity: int) -> None:
        self.ends, self.capacity, self.stride = np.array(ends), capacity, 1
        self.below, self.up_to = np.zeros(2, np.int64), np.zeros(2, np.int64)
        self.parts: list[Doubles] = []

    def add(self, ascending: Doubles) -> None:
        below, up_to = ascending.searchsorted(self.ends), ascending.searchsorted(self.ends, "right")
        skipped = (self.up_to[0] - self.below[1]) % self.stride
        self.parts.append(ascending[up_to[0] + skipped : below[1] : self.stride].copy())
        self.below += below
        self.up_to += up_to
        while self.below[1] - self.up_to[0] > self.capacity * self.stride:
            self.parts, self.stride = [np.concatenate(self.parts)[::2].copy()], 2 * self.stride

    def close(self) -> None:
        self.sample = np.sort(np.concatenate([np.zeros(0), *self.parts]))
        self.parts = []

    def locate(self, rank: int, known: _Range) -> tuple[_Range, _Range]:
        """The range that must hold the value of this rank, and the one that likely does."""
        low, high = self.ends.tolist()
        for end, below, up_to in zip((low, high), self.below, self.up_to, strict=True):
            if below <= rank < up_to:
                return (end, end), (end, end)
        if rank < self.below[0]:
            return (known[0], low), (known[0], low)
        if rank >= self.up_to[1]:
            return (high, known[1]), (high, known[1])
        at = int(rank - self.up_to[0]) // self.stride
        if self.stride == 1:
            return ((float(self.sample[at]),) * 2,) * 2
        step = math.isqrt(len(self.sample))  # adjacent ranks mostly get one window
        first, last = (at // step - 2) * step, (at // step + 3) * step
        return (low, high), (
            float(self.sample[first]) if first >= 0 else low,
            float(self.sample[last]) if last < len(self.sample) else high,
        )


class _Column:
    def __init__(self, probabilities: Doubles) -> None:
        self._probabilities = probabilities
        self.windows = {_EVERYTHING: _Window(_EVERYTHING, _FIRST_SAMPLE)}
        self._open: dict[int, tuple[_Range, _Range]] = {}
        self._found: dict[int, float] = {}
        self._least, self._most = math.inf, -math.inf
        self.count = self._seen = 0

    def add(self, values: Doubles) -> None:
        if not (self.windows and len(values)):
            return
        ascending = np.sort(values)
        ascending = ascending[
            ascending.searchsorted(-math.inf, "right") : ascending.searchsorted(math.inf)
        ]
        if len(ascending):
            self._seen += len(ascending)
            self._least, self._most = min(self._least, ascending[0]), max(self._most, ascending[-1])
            for window in self.windows.values():
                window.add(ascending)

    def end_pass(self) -> None:
        if not self.windows:
            return
        if not self._seen and not self.count:
            raise ValueError("There are no rows to fit: no complete row has a positive weight.")
        if not self.count:
            self.count = self._seen
            self._found = {0: self._least, self.count - 1: self._most}
            ranks = set(np.concatenate(self._ranks()).tolist()) - set(self._found)
            self._open = dict.fromkeys(ranks, (_EVERYTHING, _EVERYTHING))
        if self._seen != self.count:
            raise ValueError(
                f"The data gave {self.count:,} rows when it was first read, and {self._seen:,}"
                " later. Placing knots needs the same rows each time."
            )
        for window in self.windows.values():
            window.close()
        located = {r: self.windows[w].locate(r, known) for r, (known, w) in self._open.items()}
        self._found |= {r: low for r, ((low, high), _) in located.items() if low == high}
        self._open = {r: ranges for r, ranges in located.items() if r not in self._found}
        wanted = {window for _, window in self._open.values()}
        capacity = max(_LATER_SAMPLES // max(len(wanted), 1), _LEAST_SAMPLE)
        self.windows, self._seen = {ends: _Window(ends, capacity) for ends in wanted}, 0

    def _ranks(self) -> list[Doubles]:
        positions = self._probabilities * (self.count - 1)
        return [np.floor(positions).astype(np.int64), np.ceil(positions).astype(np.int64)]

    def quantiles(self) -> Doubles:
        low, high = (np.array([self._found[r] for r in ranks.tolist()]) for ranks in self._ranks())
        return np.asarray(low + (high - low) * (self._probabilities * (self.count - 1) % 1) + 0.0)


def quantiles(read: Callable[[], Iterable[list[Doubles]]], probabilities: Doubles) -> Doubles:
    """A row for each column, interpolated as in NumPy. Values that are not finite do not count.

    Each call of `read` starts a pass, which gives the columns of one piece after another.
    """
    columns: list[_Column] = []
    while not columns or any(column.windows for column in columns):
        for piece in read():
            columns = columns or [_Column(probabilities) for _ in piece]
            for column, values in zip(columns, piece, strict=True):
                column.add(values)
        if not columns:
            raise ValueError("There are no rows to fit: the data is empty.")
        for column in columns:
            column.end_pass()
    return np.array([column.quantiles() for column in columns])
