"""Linear fits that have coefficients but no standard errors."""

from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np

from linfast import _core
from linfast._data.chunk import Array, Doubles
from linfast._design.base import Coding, Design
from linfast._errors import listed, require
from linfast._results.linear import LinearFit
from linfast._results.summary import Section, Summary

_INFERENCE = frozenset(
    {"stderr", "tvalues", "pvalues", "vcov", "conf_int", "wald_test", "predict_interval"}
)
_MOST_ROWS = 200


class Estimate(NamedTuple):
    design: Design
    coding: Coding
    intercept: bool
    threads: int
    model: _core.LinearModel
    n: int
    dropped: int
    squares: Doubles  # rows: the residual and the total sum of squares


class EstimatedFit(LinearFit):
    _squares: Doubles
    _FACTS: ClassVar[dict[str, type]]  # the plain attributes that are saved, and their types
    _NO_ERRORS: ClassVar[str]

    def __init__(self, estimate: Estimate, **facts: Any) -> None:
        vars(self).update(
            facts,
            _design=estimate.design,
            _coding=estimate.coding,
            _has_intercept=estimate.intercept,
            _threads=estimate.threads,
            _model=estimate.model,
            _squares=estimate.squares,
            n=estimate.n,
            n_dropped=estimate.dropped,
        )

    if not TYPE_CHECKING:  # or it would hide misspelt attributes from the checker

        def __getattr__(self, name: str) -> Any:
            reason = f" {self._NO_ERRORS}" if name in _INFERENCE else ""
            raise AttributeError(f"A {type(self).__name__} has no {name}.{reason}")

    @property
    def rss(self) -> Any:
        """The weighted sum of squared residuals, without any penalty."""
        return self._per_target(self._squares[0])

    @property
    def r2(self) -> Any:
        """Centred if there is an intercept, and otherwise uncentred. NaN for a constant target."""
        residual, total = self._squares
        return self._per_target(1 - residual / np.where(total > 0, total, np.nan))

    def _title(self) -> str:
        raise NotImplementedError

    def _notes(self) -> list[str]:
        raise NotImplementedError

    def _largest(self, target: int, most: int) -> Array:
        """The places in `coef` of the intercept and of the largest slopes that are not zero."""
        sizes = abs(self._coef[:, target])
        sizes[: self._has_intercept] = np.inf
        order = np.argsort(-sizes, kind="stable")[:most]
        return np.sort(order[sizes[order] > 0])

    def summary(self) -> Summary:
        """A table of the coefficients that are not zero: text, which a notebook shows as HTML."""
        names, design, sections = self.names, self._design, []
        dropped = f", {self.n_dropped:,} dropped for missing values" if self.n_dropped else ""
        for t, r2 in enumerate(np.atleast_1d(self.r2)):
            shown = self._largest(t, _MOST_ROWS)
            notes = [f"R2{'' if self._has_intercept else ' (uncentred)'} {r2:.4f}.", *self._notes()]
            if hidden := len(names) - len(shown):
                kind = "smaller" if len(shown) == _MOST_ROWS else "zero"
                notes.append(f"Not shown: {hidden:,} {kind} slope{'s' * (hidden > 1)}.")
            if design.seconds:
                notes.append(f"Counted in seconds: {listed(design.seconds)}.")
            sections.append(
                Section(
                    f"{self._title()} of {design.outcome.labels[t]}: {self.n:,} rows{dropped}",
                    [["", "coef"], *([names[j], f"{self._coef[j, t]:.6g}"] for j in shown)],
                    [*notes, f"No standard errors. {self._NO_ERRORS}"],
                )
            )
        return Summary.of(sections)

    def to_frame(self) -> Any:
        """A pandas frame with a row for each coefficient of each target."""
        pandas, outcome = require("pandas", "frames", "to_frame"), self._design.outcome
        levels = {"target": outcome.labels, "term": self.names}
        index = pandas.MultiIndex.from_product(levels.values(), names=list(levels))
        frame = pandas.DataFrame({"coef": self._coef.T.ravel()}, index)
        return frame.droplevel("target") if outcome.flat else frame

    def _target_number(self, target: int | str) -> int:
        labels = self._design.outcome.labels
        numbers: dict[int | str, int] = {
            key: t for t, name in enumerate(labels) for key in (t, name)
        }
        if target not in numbers:
            raise ValueError(
                f"target must be one of {listed(labels)} or its position, not {target!r}."
            )
        return numbers[target]

    def _plot_slopes(self, target: int, ax: Any) -> Any:
        from linfast._results.plots import plot_coefficients

        shown, names = self._largest(target, 41), self.names
        shown = shown[self._has_intercept and len(shown) > 1 :]
        coef, label = self._coef[shown, target], f"Effect on {self._design.outcome.labels[target]}"
        if len(shown) < len(self._table) - 1:
            label += f" (the {len(shown)} largest of {len(self._table) - 1:,})"
        return plot_coefficients(ax, [names[j] for j in shown], coef, 0 * coef, coef, label)

    def __repr__(self) -> str:
        dropped = f", {self.n_dropped:,} dropped" if self.n_dropped else ""
        outcome = self._design.outcome
        quality = f"R² {self.r2:.4f}" if outcome.flat else f"{outcome.width} targets"
        return f"<{type(self).__name__} of {self.n:,} rows{dropped}, {self._brief()}, {quality}>"

    def _brief(self) -> str:
        raise NotImplementedError

    def _state(self) -> dict[str, Any]:
        facts = {name: getattr(self, name) for name in self._FACTS}
        return super()._state() | facts | {"squares": self._squares}

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        vars(self).update(
            {name: kind(state[name]) for name, kind in self._FACTS.items()},
            _squares=state["squares"].reshape(2, self._design.outcome.width),
        )


class IterativeFit(EstimatedFit, kind="iterative least squares"):
    """A fit by `lf.ols` with a matrix-free solver."""

    solver: str
    converged: bool
    n_iter: int
    _FACTS: ClassVar[dict[str, type]] = {"solver": str, "converged": bool, "n_iter": int}
    _NO_ERRORS = "A matrix-free solver never forms the matrix for them; solver='cholesky' does."

    def _title(self) -> str:
        return "Least squares"

    def _notes(self) -> list[str]:
        outcome = "converged in" if self.converged else "did NOT converge in"
        return [f"Solver {self.solver!r} {outcome} {self.n_iter:,} steps."]

    def _brief(self) -> str:
        return f"{len(self._coef):,} coefficients{'' if self.converged else ', not converged'}"

    def plot(self, *, target: int | str = 0, ax: Any = None) -> Any:
        """Draw the largest slopes. Returns the axes."""
        return self._plot_slopes(self._target_number(target), ax)
