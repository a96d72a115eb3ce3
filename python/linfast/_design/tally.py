"""Moments together with the design that they were summed under."""

from typing import Any, NamedTuple

from linfast import _core
from linfast._basis.base import Basis
from linfast._data.chunk import Chunk, Column
from linfast._data.saved import as_count, expect
from linfast._data.values import Labels
from linfast._design.base import Design, Outcome, Piece, explain
from linfast._design.numeric import NumericDesign
from linfast._design.terms import TermDesign
from linfast._design.with_basis import BasisDesign
from linfast._errors import fault_error
from linfast._formula.formula import Formula, of_columns
from linfast._formula.levels import Levels


class Tally(NamedTuple):
    design: Design
    sums: _core.Moments
    skipped: int = 0  # rows that were dropped before any row showed the columns' types

    @property
    def dropped(self) -> int:
        return self.sums.dropped + self.skipped

    def merged(self, other: Tally) -> Tally:
        for empty, full in ((other, self), (self, other)):
            if empty.sums.rows == 0:
                return full._replace(skipped=full.skipped + empty.dropped)
        design = self.design.joined(other.design)
        if len(self.design.seconds) != len(other.design.seconds):
            raise ValueError(
                "These Moments cannot be merged: a column holds times in only one of them."
            )
        try:
            sums = design.adopt(self.sums, self.design).merged(
                design.adopt(other.sums, other.design)
            )
        except _core.DataFault as fault:
            raise explain(fault, design.describe) from None
        return Tally(design, sums, self.skipped + other.skipped)

    def state(self) -> dict[str, Any]:
        return {"design": self.design.state(), "sums": self.sums.state(), "skipped": self.skipped}

    @staticmethod
    def restore(state: dict[str, Any]) -> Tally:
        design, sums = restore_design(state["design"]), _core.Moments.restore(state["sums"])
        found = [sums.targets, sums.predictors, *map(len, sums.level_totals())]
        wanted = [design.outcome.width, *design.sizes()]
        expect(found == (wanted if sums.rows else wanted[:2]), "the sums do not match the design")
        return Tally(design, sums, as_count(state["skipped"]))


def restore_design(state: dict[str, Any]) -> Design:
    if "basis" in state:
        return BasisDesign.restore(state)
    return TermDesign.restore(state) if "formula" in state else NumericDesign.restore(state)


def first_chunk(
    piece: Piece, formula: Formula | None, drop_missing: bool, basis: Basis | None = None
) -> tuple[Design, Chunk]:
    """The design that the columns of the first rows call for, and those rows."""
    if basis:
        return BasisDesign.over(*first_chunk(piece, formula, drop_missing), piece, basis)
    x, y = piece.x, piece.y
    if y is not None:
        outcome = Outcome(y.width, y.names, y.flat)
    else:
        assert formula is not None
        outcome = Outcome(len(formula.targets), formula.targets, len(formula.targets) == 1)
    if isinstance(x, Column):
        seconds = tuple(f"x{j}" for j in range(x.width)) if x.is_time else ()
        return NumericDesign(x.width, outcome, None, seconds).learn(piece, drop_missing)

    factors = formula.factors if formula else {}
    values = {name: factor.evaluate(x, piece.start) for name, factor in factors.items()} or {
        name: x.column(name) for name in x.names
    }
    seconds = tuple(
        name for name, column in values.items() if isinstance(column, Column) and column.is_time
    )
    predictors = formula.predictors if formula else x.names
    levels = {name: Levels() for name in predictors if isinstance(values[name], Labels)}
    if formula or levels:
        return TermDesign(formula or of_columns(x.names), outcome, levels, seconds).learn_from(
            piece, values, drop_missing
        )
    columns: Any = tuple(values.values())
    chunk = Chunk(piece.rows, columns, outcome.take(y, piece.origin), piece.weights, drop_missing)
    return NumericDesign(len(columns), outcome, x.names, seconds), chunk


def without_unkeyed_rows(chunk: Chunk, piece: Piece) -> Chunk:
    """A row that lacks a key, such as its cluster, counts as one with a missing value."""
    for argument, key in piece.keys.items():
        if (missing := key.missing()) is None:
            continue
        counted = missing if piece.weights is None else missing & (piece.weights.as_doubles() != 0)
        if not chunk.drop_missing and counted.any():
            raise fault_error(
                "missing", (argument, ""), piece.start + int(counted.argmax()), piece.origin
            )
        first, *others = chunk.y
        assert isinstance(first, Column)
        chunk = chunk._replace(y=(first.hiding(missing), *others))
    return chunk
