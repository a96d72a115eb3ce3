"""The arguments that every model shares, and the first pass over the data."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from linfast import _core
from linfast._basis.functions import as_basis
from linfast._basis.knots import settle_basis, settle_formula
from linfast._data.chunk import Chunk
from linfast._design.base import Design, Outcome, Piece
from linfast._design.numeric import NumericDesign
from linfast._design.tally import Tally, add_pieces
from linfast._errors import check_choice
from linfast._formula.formula import Formula, parse
from linfast._sources.source import Source, open_formula_data, open_pair, request_for


class Inputs:
    """X and y, chunks, or a formula and its data. `keys` are more arguments with a value a row."""

    def __init__(
        self,
        x: Any,
        y: Any,
        weights: Any,
        missing: str | None,
        threads: int,
        progress: bool | None,
        keys: Mapping[str, Any] | None = None,
        basis: Any = None,
    ) -> None:
        self._text = x if isinstance(x, str) else None
        self._basis = None if basis is None else as_basis(basis)
        if self._basis and self._text is not None:
            raise TypeError(
                "basis cannot be given with a formula. Write poly(x, 3) or bs(x, df=8)."
            )
        if missing is not None:
            check_choice("missing", missing, ("raise", "drop"))
        self.drop_missing = missing == "drop" or (missing is None and self._text is not None)
        self.threads = threads
        per_row = {"weights": weights, **(keys or {})}
        self.source: Source = (
            open_pair(x, y, per_row, progress)
            if self._text is None
            else open_formula_data(y, per_row, progress)
        )

    def tally(self, so_far: Tally | None = None) -> Tally | None:
        """None if there was no chunk at all."""
        formula = self._formula(so_far)
        basis = self._basis and settle_basis(self._basis, self.source, self.threads)
        pieces = self._pieces(formula, bool(basis and basis._computes), sparse=not basis)
        return add_pieces(so_far, pieces, formula, self.drop_missing, self.threads, basis)

    def _pieces(
        self, formula: Formula | None, computes: bool, sparse: bool = False
    ) -> Iterator[Piece]:
        request = request_for(formula, with_targets=True, threads=self.threads)
        return self.source.pieces(
            request._replace(computes=request.computes or computes, sparse=sparse)
        )

    def _formula(self, so_far: Tally | None) -> Formula | None:
        formula = (
            None
            if self._text is None
            else parse(self._text, self.source.reader.names(), self.source.named.values())
        )
        if so_far is not None and (known := so_far.design.formula) is not formula:
            wanted = known if known and known.targets else None
            if (formula and formula.signature) != (wanted and wanted.signature):
                raise ValueError(
                    "These Moments were begun with "
                    + ("another formula" if wanted else "X and y")
                    + ", and must go on in the same way."
                )
            if formula and formula.needs_knots:
                raise ValueError(
                    "Rows cannot be added to Moments whose knots came from the earlier rows. Give"
                    " bs() its knots, lower_bound and upper_bound."
                )
        return formula and settle_formula(formula, self.source, self.threads)

    def again(self, design: Design) -> Iterator[Piece]:
        formula = design.formula if self._text is not None else None
        return self._pieces(formula, design.computes)


_ONE_TARGET = Outcome(1, None, True)


def tally_of_arrays(x: Any, y: Any, threads: int, so_far: Tally | None = None) -> Tally | None:
    """A shortcut for a plain matrix and vector, where `Inputs` would cost more than a small fit.

    None if they are anything else, or at fault. `Inputs` then reads them, or says what is wrong.
    """
    if not (
        type(x) is type(y) is np.ndarray
        and x.ndim == 2
        and y.shape == x.shape[:1]
        and x.size < 1 << 29
    ):
        return None
    design = so_far.design if so_far else NumericDesign(x.shape[1], _ONE_TARGET)
    if x.dtype.kind != "f" or y.dtype.kind != "f" or not isinstance(design, NumericDesign):
        return None
    try:
        sums = _core.accumulate(
            so_far and so_far.sums, Chunk(len(y), (x,), (y,), None, False), threads
        )
    except (_core.DataFault, ValueError):
        return None
    return Tally(design, sums, so_far.skipped if so_far else 0)


def require_rows(tally: Tally | None) -> Tally:
    if tally is not None and tally.sums.rows:
        return tally
    if tally is not None and tally.dropped:
        raise ValueError(f"There are no rows to fit: all {tally.dropped:,} have a missing value.")
    raise ValueError("There are no rows to fit: the data is empty, or every weight is zero.")
