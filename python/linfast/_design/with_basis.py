"""The design whose predictors are basis functions of the columns of X."""

from typing import Any

from linfast import _core
from linfast._basis.base import MOST_COLUMNS, Basis, Place
from linfast._data.chunk import Chunk
from linfast._data.saved import expect
from linfast._design.base import Coding, Design, Piece
from linfast._design.numeric import NumericDesign


def require_numeric(design: Design) -> NumericDesign:
    if not isinstance(design, NumericDesign):
        raise TypeError(
            "A basis needs numbers, but X has categories. Use a formula, as in 'y ~ bs(x, df=8) +"
            " g'."
        )
    if design.width == 0:
        raise ValueError("A basis needs at least one column, but X has none.")
    return design


class BasisDesign(Design):
    basis: Basis

    def __init__(self, inputs: Design, basis: Basis) -> None:
        self._inputs, self.basis = require_numeric(inputs), basis
        self.outcome, self.seconds, self.computes = inputs.outcome, inputs.seconds, basis._computes
        self._names = basis._names(Coding(self._inputs.names).predictor_names(self._inputs.width))

    @staticmethod
    def over(inputs: Design, chunk: Chunk, piece: Piece, basis: Basis) -> tuple[Design, Chunk]:
        """The design and the first rows, given those without the basis."""
        x: Any = chunk.x
        design = BasisDesign(require_numeric(inputs), basis._sized(x))
        return design, design._expand(chunk, piece)

    def _expand(self, chunk: Chunk, piece: Piece) -> Chunk:
        x: Any = chunk.x
        return chunk._replace(x=tuple(self.basis._expand(x, Place(piece.start, piece.origin))))

    def sizes(self) -> list[int]:
        return [len(self._names)]

    def columns(self, with_targets: bool) -> list[str] | None:
        return self._inputs.columns(with_targets)

    def learn(self, piece: Piece, drop_missing: bool) -> tuple[Design, Chunk]:
        inputs, chunk = self._inputs.learn(piece, drop_missing)
        design = self if inputs is self._inputs else BasisDesign(inputs, self.basis)
        return design, self._expand(chunk, piece)

    def encode(self, piece: Piece, coding: Coding, *, with_targets: bool, unseen: str) -> Chunk:
        chunk = self._inputs.encode(piece, coding, with_targets=with_targets, unseen=unseen)
        return self._expand(chunk, piece)

    def joined(self, other: Design) -> Design:
        if not isinstance(other, BasisDesign) or (self.basis, self._names) != (
            other.basis,
            other._names,
        ):
            raise ValueError("These Moments cannot be merged: their bases or their columns differ.")
        return self

    def adopt(self, sums: _core.Moments, theirs: Design) -> _core.Moments:
        self.outcome.check_order(theirs.outcome)
        return sums

    def code(self, sums: _core.Moments, intercept: bool) -> tuple[Coding, _core.Moments]:
        return Coding(self._names), sums

    def describe(self, column: int) -> tuple[str, str]:
        if column >= len(self._names):
            return self.describe_target(column - len(self._names))
        source = self.basis._sources(self._inputs.width)[column]
        return ("X", "") if source is None else self._inputs.describe(source)

    def state(self) -> dict[str, Any]:
        return {"inputs": self._inputs.state(), "basis": self.basis._state()}

    @staticmethod
    def restore(state: dict[str, Any]) -> BasisDesign:
        inputs, basis = NumericDesign.restore(state["inputs"]), Basis._restore(state["basis"])
        # Only a basis that lists a number for each input can take more of them.
        widest = max(MOST_COLUMNS, len(repr(basis._state())))
        expect(inputs.width <= widest and not basis._needs_quantiles, "the basis is not valid")
        return BasisDesign(inputs, basis)
