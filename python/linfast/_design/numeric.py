"""The design whose predictors are the columns of X as they stand."""

from typing import Any

from linfast import _core
from linfast._data.chunk import Chunk, Column
from linfast._data.saved import as_count, as_list, expect
from linfast._data.values import as_numbers
from linfast._design.base import Coding, Design, Outcome, Piece
from linfast._errors import listed

_UNNAMED = Coding(None)


class NumericDesign(Design):
    def __init__(
        self,
        width: int,
        outcome: Outcome,
        names: list[str] | None = None,
        seconds: tuple[str, ...] = (),
    ) -> None:
        self.width, self.outcome, self.names, self.seconds = width, outcome, names, seconds

    def sizes(self) -> list[int]:
        return [self.width]

    def columns(self, with_targets: bool) -> list[str] | None:
        return self.names

    def learn(self, piece: Piece, drop_missing: bool) -> tuple[Design, Chunk]:
        design = self
        if not isinstance(piece.x, Column):
            if len(piece.x.names) != self.width:
                piece.x.check(self.names or ())
                raise self._wrong_width(len(piece.x.names), piece)
            if self.names is None:
                design = NumericDesign(self.width, self.outcome, piece.x.names, self.seconds)
        y = self.outcome.take(piece.y, piece.origin)
        return design, Chunk(piece.rows, self._predictors(piece), y, piece.weights, drop_missing)

    def encode(self, piece: Piece, coding: Coding, *, with_targets: bool, unseen: str) -> Chunk:
        y = self.outcome.take(piece.y, piece.origin) if with_targets else ()
        return Chunk(piece.rows, self._predictors(piece), y, piece.weights, True)

    def _predictors(self, piece: Piece) -> tuple[Column, ...]:
        x = piece.x
        if isinstance(x, Column):
            if x.width != self.width:
                raise self._wrong_width(x.width, piece)
            return (x,)
        names = self.names or x.names
        if len(names) != self.width:
            raise self._wrong_width(len(names), piece)
        columns = {
            name: as_numbers(x.column(name), f"Column {name!r}{piece.origin}", piece.start)
            for name in names
        }
        if self.names:
            self.check_times(columns.items(), piece)
        return tuple(columns.values())

    def _wrong_width(self, width: int, piece: Piece) -> ValueError:
        one_row = isinstance(piece.x, Column) and piece.x.values.shape == (self.width,)
        hint = " A one-dimensional X is one column; for one row, pass [x]." if one_row else ""
        return ValueError(
            f"X{piece.origin} has {width} column{'s' * (width != 1)}, but must have"
            f" {self.width}.{hint}"
        )

    def joined(self, other: Design) -> Design:
        if not isinstance(other, NumericDesign):
            raise ValueError(
                "These Moments cannot be merged: only one has a formula or categories."
            )
        if (self.width, self.outcome.width) != (other.width, other.outcome.width):
            raise ValueError(
                f"These Moments cannot be merged: one has {self.width} predictors and"
                f" {self.outcome.width} targets, and the other {other.width} and"
                f" {other.outcome.width}."
            )
        if self.names and other.names and (odd := set(self.names) ^ set(other.names)):
            raise ValueError(
                f"These Moments cannot be merged: only one has the columns {listed(sorted(odd))}."
            )
        return (
            self
            if self.names
            else NumericDesign(self.width, self.outcome, other.names, other.seconds)
        )

    def adopt(self, sums: _core.Moments, theirs: Design) -> _core.Moments:
        self.outcome.check_order(theirs.outcome)
        their_names = theirs.columns(False)
        if not self.names or not their_names or their_names == self.names:
            return sums
        place = {name: j for j, name in enumerate(self.names)}
        return sums.arranged([place[name] for name in their_names], self.width)

    def code(self, sums: _core.Moments, intercept: bool) -> tuple[Coding, _core.Moments]:
        return (Coding(self.names) if self.names else _UNNAMED), sums

    def describe(self, column: int) -> tuple[str, str]:
        if column >= self.width:
            return self.describe_target(column - self.width)
        return "X", f"column {self.names[column] if self.names else column!r}"

    def state(self) -> dict[str, Any]:
        return {
            "width": self.width,
            "outcome": self.outcome,
            "names": self.names,
            "seconds": self.seconds,
        }

    @staticmethod
    def restore(state: dict[str, Any]) -> NumericDesign:
        width, seconds = as_count(state["width"]), tuple(as_list(state["seconds"], str))
        names = None if state["names"] is None else as_list(state["names"], str)
        expect(names is None or len(names) == width, "the columns do not match their names")
        return NumericDesign(width, Outcome.restore(state["outcome"]), names, seconds)
