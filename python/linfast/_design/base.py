"""What a source hands to a design, and what every design does with it."""

import abc
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from linfast import _core
from linfast._basis.base import Basis
from linfast._data.chunk import Chunk, Column, Flags
from linfast._data.saved import as_array, as_count, as_list, expect
from linfast._data.tables import Table
from linfast._data.values import Values
from linfast._errors import fault_error
from linfast._formula.formula import Formula
from linfast._formula.levels import Levels


class Targets(NamedTuple):
    """y, where it is passed on its own."""

    columns: tuple[Column, ...]
    names: tuple[str, ...] | None
    flat: bool  # one target, in one dimension

    @property
    def width(self) -> int:
        return sum(column.width for column in self.columns)


class Piece(NamedTuple):
    """Some rows of a source, not yet checked against a design."""

    rows: int
    x: Column | Table
    y: Targets | None
    weights: Column | None = None
    keys: Mapping[str, Values] = {}  # other arguments that have a value a row
    start: int = 0  # the number of its first row in `origin`
    origin: str = ""  # such as " of chunk 3"
    position: int = 0  # the number of its first row in all the data, if the pass asked for that


class Outcome(NamedTuple):
    """The shape of y."""

    width: int
    names: tuple[str, ...] | None
    flat: bool

    @property
    def labels(self) -> tuple[str, ...]:
        return self.names or (("y",) if self.flat else tuple(f"y{t}" for t in range(self.width)))

    def take(self, y: Targets | None, origin: str) -> tuple[Column, ...]:
        """The columns of y, in this order."""
        if y is None:
            raise TypeError("y is needed here: this model was not fitted by a formula.")
        if y.width != self.width:
            raise ValueError(f"y{origin} has {y.width} columns, but must have {self.width}.")
        if self.width == 1 or self.names is None or y.names is None or y.names == self.names:
            return y.columns
        if set(y.names) != set(self.names):
            raise ValueError(f"y{origin} has the columns {y.names}, but must have {self.names}.")
        return tuple(y.columns[y.names.index(name)] for name in self.names)

    def check_order(self, other: Outcome) -> None:
        if self.width > 1 and self.names and other.names and self.names != other.names:
            raise ValueError(
                f"These Moments cannot be merged: one has the targets {self.names}, and the other"
                f" {other.names}."
            )

    @staticmethod
    def restore(state: list[Any]) -> Outcome:
        width, names, flat = state
        names = None if names is None else tuple(as_list(names, str))
        expect(names is None or len(names) == width, "the targets do not match their names")
        expect(width == 1 or not flat, "a flat y has several targets")
        return Outcome(as_count(width, 1), names, bool(flat))


class Coding(NamedTuple):
    """The columns of a fitted model."""

    names: list[str] | None  # None for x0, x1, ...
    layout: NDArray[np.intp] | None = None  # as in Chunk
    present: Mapping[str, Flags] = {}  # the levels of each category that had rows

    def predictor_names(self, count: int) -> list[str]:
        return [f"x{j}" for j in range(count)] if self.names is None else list(self.names)

    def state(self) -> dict[str, Any]:
        return {"names": self.names, "layout": self.layout, "present": list(self.present.items())}

    @staticmethod
    def restore(state: dict[str, Any], design: Design, predictors: int) -> Coding:
        names = None if state["names"] is None else as_list(state["names"], str)
        layout, sizes = state["layout"], design.sizes()
        expect(names is None or len(names) == predictors, "the names do not match the coefficients")
        if layout is None:
            expect(sizes == [predictors], "the design does not match the coefficients")
        else:
            places = np.sort(as_array(layout, "i", sum(sizes)))
            expect(
                np.array_equal(places[places != -1], np.arange(predictors)),
                "the layout does not match the coefficients",
            )
        flags = dict(state["present"])
        present = {n: as_array(flags[n], "b", len(known)) for n, known in design.levels.items()}
        return Coding(names, layout, present)


class Design(abc.ABC):
    """Immutable: learning a new level gives a new design."""

    outcome: Outcome
    formula: Formula | None = None
    basis: Basis | None = None
    levels: Mapping[str, Levels] = {}  # of each category
    computes = False  # beyond its formula, it needs memory for each row at hand
    intercept = True  # False if the design itself rules one out
    seconds: tuple[str, ...] = ()  # the columns that are dates or durations

    @abc.abstractmethod
    def sizes(self) -> list[int]:
        """The number of dense predictors in its chunks, and then the levels of each term."""

    @abc.abstractmethod
    def columns(self, with_targets: bool) -> list[str] | None:
        """The columns that it reads from a table; None for all of them."""

    @abc.abstractmethod
    def learn(self, piece: Piece, drop_missing: bool) -> tuple[Design, Chunk]:
        """The design that covers these rows too, and the rows as it encodes them."""

    @abc.abstractmethod
    def encode(self, piece: Piece, coding: Coding, *, with_targets: bool, unseen: str) -> Chunk:
        """Rows for a fitted model. Missing values are let through."""

    @abc.abstractmethod
    def joined(self, other: Design) -> Design:
        """The design that covers the rows of both."""

    @abc.abstractmethod
    def adopt(self, sums: _core.Moments, theirs: Design) -> _core.Moments:
        """Moments made under a design that this one covers, laid out as this one has them."""

    @abc.abstractmethod
    def code(self, sums: _core.Moments, intercept: bool) -> tuple[Coding, _core.Moments]:
        """The model's columns, and the moments of just those."""

    @abc.abstractmethod
    def describe(self, column: int) -> tuple[str, str]:
        """The argument, and the place in it, of a column that the core has numbered."""

    @abc.abstractmethod
    def state(self) -> dict[str, Any]: ...

    def check_times(self, columns: Iterable[tuple[str, Any]], piece: Piece) -> None:
        """Whole numbers in place of times are mostly ticks, in a unit that cannot be known."""
        for name, column in columns:
            if not isinstance(column, Column) or column.is_time == (name in self.seconds):
                continue
            if column.values.dtype.kind != "f" and piece.rows:
                now, before = ("times", "numbers") if column.is_time else ("whole numbers", "times")
                raise TypeError(
                    f"Column {name!r}{piece.origin} holds {now}, but it held {before} before."
                )

    def describe_without_targets(self, column: int) -> tuple[str, str]:
        return self.describe(column)

    def describe_target(self, target: int) -> tuple[str, str]:
        names = self.outcome.names
        return "y", "" if self.outcome.flat else f"column {names[target] if names else target!r}"


def explain(
    fault: _core.DataFault,
    describe: Callable[[int], tuple[str, str]],
    start: int = 0,
    origin: str = "",
) -> ValueError:
    """The error for a fault that the core found, in the user's terms."""
    kind, row, column = fault.args
    return fault_error(
        kind,
        ("weights", "") if column < 0 else describe(column),
        start + row if row >= 0 else None,
        origin,
    )
