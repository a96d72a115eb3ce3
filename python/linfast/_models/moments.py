"""The summary of rows that least squares needs."""

import threading
from typing import Any, Self

import numpy as np

from linfast._data.chunk import Doubles
from linfast._design.tally import Tally
from linfast._passes.inputs import Inputs, rows_of, tally_of_arrays
from linfast._results.storage import Storable
from linfast._settings import check_threads


class Moments(Storable, kind="moments"):
    """The count, means and cross-products of [X, y]. Its size does not depend on the rows.

    Add rows with `update`, merge with `+`, and fit with `lf.ols(moments)`.
    """

    def __init__(self) -> None:
        self._tally: Tally | None = None
        self._updating = threading.Lock()

    def update(
        self,
        X: Any,
        y: Any = None,
        weights: Any = None,
        *,
        missing: str | None = None,
        threads: int | None = None,
        progress: bool | None = None,
    ) -> Self:
        """Add rows, given in any of the ways that `lf.ols` takes. If it fails, nothing changes."""
        count = check_threads(threads)
        with self._updating:
            tally = (
                None if progress else tally_of_arrays(X, y, weights, missing, count, self._tally)
            )
            self._tally = tally or Inputs(X, y, weights, missing, count, progress).tally(
                self._tally
            )
        return self

    def __add__(self, other: Moments) -> Moments:
        if not isinstance(other, Moments):
            return NotImplemented
        total, ours, theirs = Moments(), self._tally, other._tally
        total._tally = ours.merged(theirs) if ours and theirs else ours or theirs
        return total

    def __radd__(self, other: int) -> Moments:
        """`sum` starts from zero."""
        return self + Moments() if isinstance(other, int) and other == 0 else NotImplemented

    @property
    def n(self) -> int:
        """The number of rows that have a positive weight and no missing value."""
        return self._tally.sums.rows if self._tally else 0

    @property
    def n_dropped(self) -> int:
        return self._tally.dropped if self._tally else 0

    @property
    def names(self) -> list[str]:
        """The predictors, without the intercept."""
        if not self._tally:
            return []
        design, sums, _ = self._tally
        coding, sums = design.code(sums, design.intercept)
        return coding.predictor_names(sums.predictors)

    @property
    def xtx(self) -> Doubles:
        """X'WX about zero, for the columns in `names`, rounded to float64."""
        return self._products()[0]

    @property
    def xty(self) -> Doubles:
        """X'Wy about zero, with one column a target if y has two dimensions."""
        return self._products()[1]

    def _products(self) -> tuple[Doubles, Doubles]:
        if not self._tally:
            return np.zeros((0, 0)), np.zeros(0)
        design, sums, _ = self._tally
        _, sums = design.code(sums, design.intercept)
        products, p = sums.uncentred(), sums.predictors
        return products[:p, :p], products[:p, p] if design.outcome.flat else products[:p, p:]

    def __repr__(self) -> str:
        dropped = f", {self.n_dropped:,} dropped" if self.n_dropped else ""
        return f"<Moments of {self.n:,} rows{dropped}, {len(self.names)} predictors>"

    def __copy__(self) -> Moments:
        return self + Moments()

    def _state(self) -> dict[str, Any]:
        tally = self._tally
        return {"tally": tally and tally.state()}

    def _restore(self, state: dict[str, Any]) -> None:
        self._updating = threading.Lock()
        self._tally = None if state["tally"] is None else Tally.restore(state["tally"])


def moments(
    X: Any,
    y: Any = None,
    *,
    data: Any = None,
    weights: Any = None,
    missing: str | None = None,
    threads: int | None = None,
    progress: bool | None = None,
) -> Moments:
    """The `Moments` of any data that `lf.ols` takes, in one pass."""
    y = rows_of(X, y, data)
    return Moments().update(X, y, weights, missing=missing, threads=threads, progress=progress)
