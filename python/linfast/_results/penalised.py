"""The result of `lf.ridge` and `lf.lasso`."""

from typing import Any, ClassVar, NamedTuple

import numpy as np

from linfast._data.chunk import Doubles
from linfast._data.saved import as_array, expect
from linfast._errors import require
from linfast._results.estimates import Estimate, EstimatedFit
from linfast._results.linear import frozen
from linfast._results.summary import printable

_NAMED_LINES, _MOST_LINES = 8, 300


class Penalty(NamedTuple):
    """`cpp/bindings/penalised.cpp` reads this by position."""

    intercept: bool
    standardize: bool
    l1_ratio: float = 0.0
    tol: float = 0.0
    max_iter: int = 0


class PenaltyPath(NamedTuple):
    """A row for each alpha, from the largest down."""

    alphas: Doubles
    slopes: Doubles  # fitted on all the rows
    fold_errors: Doubles  # the mean squared error on each fold; no columns without validation

    @property
    def cv_error(self) -> Doubles:
        """The mean over the folds. NaN without validation."""
        if not self.fold_errors.size:
            return np.full(len(self.alphas), np.nan)
        return np.asarray(self.fold_errors.mean(axis=1))

    @property
    def cv_stderr(self) -> Doubles:
        """The standard error of that mean."""
        return standard_error(self.fold_errors) if self.fold_errors.size else self.cv_error


def standard_error(fold_errors: Doubles) -> Doubles:
    return np.asarray(fold_errors.std(axis=1, ddof=1) / np.sqrt(fold_errors.shape[1]))


class PenalisedFit(EstimatedFit, kind="penalised"):
    """A fit by `lf.ridge` or `lf.lasso`. It is immutable and holds no rows."""

    alpha: float
    l1_ratio: float  # zero for ridge
    standardize: bool
    solver: str
    converged: bool
    n_iter: int
    gap: float  # the lasso's duality gap, as a share of y's mean square
    _path: PenaltyPath  # always with an axis for the targets
    _FACTS: ClassVar[dict[str, type]] = {
        "alpha": float,
        "l1_ratio": float,
        "standardize": bool,
        "solver": str,
        "converged": bool,
        "n_iter": int,
        "gap": float,
    }
    _NO_ERRORS = "A penalty biases the slopes, so the usual ones would be invalid."

    def __init__(
        self, estimate: Estimate, path: PenaltyPath, alpha: float, penalty: Penalty, **facts: Any
    ) -> None:
        super().__init__(
            estimate,
            _path=path,
            alpha=float(alpha),
            l1_ratio=penalty.l1_ratio,
            standardize=penalty.standardize,
            **{"gap": 0.0, **facts},
        )

    @property
    def path(self) -> PenaltyPath:
        alphas, slopes, errors = self._path
        slopes = slopes[..., 0] if self._design.outcome.flat else slopes
        return PenaltyPath(*map(frozen, (alphas, slopes, errors)))

    def _title(self) -> str:
        return {0.0: "Ridge", 1.0: "Lasso"}.get(self.l1_ratio, "Elastic net")

    def _brief(self) -> str:
        stopped = "" if self.converged else ", not converged"
        return f"{self._title().lower()} at alpha {self.alpha:.4g}{stopped}"

    def _notes(self) -> list[str]:
        mix = f", l1_ratio {self.l1_ratio:g}" if 0 < self.l1_ratio < 1 else ""
        notes = [f"alpha {self.alpha:.6g}{mix}{', on standardised columns' * self.standardize}."]
        count, folds = self._path.fold_errors.shape
        if folds:
            notes.append(
                f"The best of {count:,} in {folds}-fold cross-validation, with a mean squared error"
                f" of {self._path.cv_error.min():.6g}."
            )
        if not self.converged:
            notes.append("The solver did NOT converge.")
        return notes

    def plot(self, *, target: int | str = 0, ax: Any = None) -> Any:
        """Draw the path and the validation curve on a pair of axes, and return them.

        With only one alpha, it draws the largest slopes on one axes.
        """
        t, path = self._target_number(target), self._path
        if len(path.alphas) == 1:
            return self._plot_slopes(t, ax)
        if ax is None:
            pyplot = require("matplotlib.pyplot", "plot", "plot")
            ax = pyplot.subplots(2, figsize=(7, 6.5), sharex=True, layout="constrained")[1]
        if np.shape(ax) != (2,):
            raise TypeError(
                "ax must be a pair of axes: for the path, and for the validation curve."
            )
        upper, lower = ax
        slopes, names = path.slopes[..., t], self.names[self._has_intercept :]
        order = np.lexsort((-abs(slopes).max(axis=0), -abs(self._table[1:, t])))
        for j in order[_NAMED_LINES:_MOST_LINES]:
            upper.plot(path.alphas, slopes[:, j], color="0.8", linewidth=0.7)
        lines = [upper.plot(path.alphas, slopes[:, j])[0] for j in order[:_NAMED_LINES]]
        labels = [printable(names[j]) for j in order[:_NAMED_LINES]]
        legend = upper.legend(
            lines, labels, fontsize="small", loc="upper left", bbox_to_anchor=(1, 1)
        )
        for text in legend.get_texts():
            text.set_parse_math(False)
        upper.set_ylabel("Slope")
        error, margin = path.cv_error, path.cv_stderr
        lower.fill_between(path.alphas, error - margin, error + margin, alpha=0.25, linewidth=0)
        lower.plot(path.alphas, error, ".-", markersize=3)
        lower.set_ylabel("Validation mean squared error")
        lower.set_xlabel(f"alpha (chosen: {self.alpha:.3g})")
        for axes in ax:
            axes.set_xscale("log")
            axes.axvline(self.alpha, color="0.3", linestyle="--", linewidth=0.9)
        return ax

    def _state(self) -> dict[str, Any]:
        return super()._state() | {"path": self._path._asdict()}

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        path = PenaltyPath(**state["path"])
        count = len(as_array(path.alphas, "f", None))
        expect(count, "the path is empty")
        as_array(path.slopes, "f", count, *self._table[1:].shape)
        as_array(path.fold_errors, "f", count, None)
        vars(self)["_path"] = path
