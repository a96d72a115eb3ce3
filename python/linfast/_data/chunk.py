"""What crosses to the core. `cpp/bindings/convert.cpp` reads these tuples by position."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from linfast._basis.expanded import Expanded

Array = NDArray[Any]
Doubles = NDArray[np.float64]
Codes = NDArray[np.int32]
Flags = NDArray[np.bool_]


class Column(NamedTuple):
    """Numbers as they are stored: one column, or several side by side."""

    values: Array
    hidden: Flags | None = None  # true where a value is missing
    valid: NDArray[np.uint8] | None = None  # or else Arrow's bitmap, from the bit `offset` on
    offset: int = 0
    tick: tuple[float, float] = (1.0, 1.0)  # for times: so many seconds in so many ticks

    @property
    def rows(self) -> int:
        return len(self.values)

    @property
    def width(self) -> int:
        return 1 if self.values.ndim == 1 else int(self.values.shape[1])

    @property
    def is_time(self) -> bool:
        return self.values.dtype.kind in "mM"

    def slice(self, start: int, stop: int) -> Column:
        hidden = None if self.hidden is None else self.hidden[start:stop]
        return Column(self.values[start:stop], hidden, self.valid, self.offset + start, self.tick)

    def missing(self) -> Flags | None:
        """Where values are missing for any reason, or None if none is."""
        kind, found = self.values.dtype.kind, self.hidden
        if self.valid is not None:
            byte, bit = divmod(self.offset, 8)
            bits = np.unpackbits(self.valid[byte:], count=bit + self.rows, bitorder="little")
            found = bits[bit:] == 0
        if kind in "fmM":
            stored = np.isnan(self.values)
            found = stored if found is None else found | stored
        return found if found is not None and found.any() else None

    def as_doubles(self) -> Doubles:
        """The values, times in seconds, with NaN for missing ones. May be a view."""
        doubles: Doubles = self.values.astype(np.float64, copy=False)
        if self.is_time:
            doubles = doubles * self.tick[0] / self.tick[1]
        elif self.hidden is None and self.valid is None:
            return doubles
        missing = self.missing()
        return doubles if missing is None else np.where(missing, np.nan, doubles)

    def hiding(self, rows: Flags) -> Column:
        """The same with some more rows missing."""
        hidden = np.broadcast_to(
            rows if self.values.ndim == 1 else rows[:, None], self.values.shape
        )
        already = self.missing()
        return Column(self.values, hidden if already is None else hidden | already, tick=self.tick)


def width_of(blocks: Iterable[Any]) -> int:
    return sum(block.width for block in blocks)


class Term(NamedTuple):
    """The indicators of some levels, perhaps times a number."""

    codes: Codes  # -1 for a missing level
    levels: int
    key: int  # terms with one key share their codes
    values: Column | None


class Chunk(NamedTuple):
    rows: int
    x: tuple[Column | Array | Expanded, ...]
    y: tuple[Column | Array, ...]
    weights: Column | Array | None
    drop_missing: bool
    terms: tuple[Term, ...] = ()
    layout: NDArray[np.intp] | None = None  # each predictor's and level's column in a fitted model
