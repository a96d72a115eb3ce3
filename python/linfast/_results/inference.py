"""What fits with a covariance share: errors, intervals, tests, tables and plots."""

import math
from collections.abc import Iterable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from linfast import _core
from linfast._data.chunk import Array, Chunk, Doubles, Flags
from linfast._data.saved import as_array, as_count, expect
from linfast._design.base import Piece
from linfast._errors import listed, require
from linfast._results import distributions
from linfast._results.hypotheses import WaldTest, to_restrictions
from linfast._results.linear import LinearFit, frozen
from linfast._results.plots import plot_coefficients, plot_residuals


class Inverse(NamedTuple):
    covariance: _core.Covariance  # in units of the residual variance
    entangled: Flags  # for each predictor, and then the intercept
    undetermined: Flags
    inflation: Doubles
    condition: float

    @staticmethod
    def of(
        covariance: _core.Covariance, entangled: Any, undetermined: Any, *health: Any
    ) -> Inverse:
        """From the tuple that the core gives."""
        return Inverse(covariance, np.array(entangled), np.array(undetermined), *health)


class Errors(NamedTuple):
    """Robust errors."""

    label: str
    covariances: list[_core.Covariance]  # for each target, in units of its residual variance
    df: int  # of the F statistic's denominator


class InferentialFit(LinearFit):
    """A subclass supplies the attributes below, as values or on first use."""

    rank: int
    _inverse: Inverse
    _sigma: Doubles  # for each target, the root of the variance that covariances are in units of
    _loglik: Doubles  # for each target
    _errors: Errors | None = None

    def _adopt_errors(self, errors: Errors) -> None:
        vars(self)["_errors"] = errors

    @cached_property
    def _order(self) -> Array:
        """Where the core, which has the intercept last, keeps each coefficient."""
        return np.arange(-self._has_intercept, len(self._table) - 1)

    # The health of the design.

    @property
    def dependent(self) -> list[str]:
        """The predictors that take part in a linear dependence."""
        if self.rank == len(self._coef):
            return []
        return [
            name
            for name, entangled in zip(
                self.names[self._has_intercept :], self._inverse.entangled, strict=False
            )
            if entangled
        ]

    def _dependence(self) -> str:
        names = self.dependent
        if len(names) == 1:
            return (
                f"Column {names[0]!r} is {'constant' if self._inverse.entangled[-1] else 'zero'},"
                " to within rounding"
            )
        return (
            f"Columns {listed(names, 20)}{' and the intercept' * bool(self._inverse.entangled[-1])}"
            " depend on each other"
        )

    @property
    def condition(self) -> float:
        """Of X with its columns scaled to one norm, and centred if there is an intercept."""
        return self._inverse.condition

    @property
    def vif(self) -> Doubles:
        """The variance inflation factor of each slope."""
        return frozen(self._inverse.inflation)

    # The quality of the fit.

    @property
    def df_resid(self) -> int:
        return self.n - self.rank

    @property
    def loglik(self) -> Any:
        """The log-likelihood at its maximum."""
        return self._per_target(self._loglik)

    @property
    def aic(self) -> Any:
        return self._per_target(2 * self.rank - 2 * self._loglik)

    @property
    def bic(self) -> Any:
        return self._per_target(math.log(self.n) * self.rank - 2 * self._loglik)

    # The uncertainty of the coefficients.

    def _covariance(self, target: int) -> _core.Covariance:
        return self._errors.covariances[target] if self._errors else self._inverse.covariance

    @property
    def _df(self) -> float:
        """Of the t distribution. Robust errors are asymptotic, and go with the normal one."""
        return math.inf if self._errors else self.df_resid

    @cached_property
    def _unit_vcov(self) -> Any:
        """For each target, or one for all of them, in units of the residual variance."""
        unknown = np.where(self._inverse.undetermined[self._order], math.nan, 0.0)
        square = np.ix_(self._order, self._order)
        count = len(self._errors.covariances) if self._errors else 1
        return (
            np.array([self._covariance(t).about_zero()[square] for t in range(count)])
            + unknown
            + unknown[:, None]
        )

    @cached_property
    def vcov(self) -> Doubles:
        """The covariance matrix of the coefficients."""
        matrices = self._unit_vcov * self._sigma[:, None, None] ** 2
        return frozen(matrices[0] if self._design.outcome.flat else matrices)

    @cached_property
    def _stderr(self) -> Doubles:
        with np.errstate(invalid="ignore"):  # a two-way clustered variance can be negative
            unit: Doubles = np.sqrt(self._unit_vcov.diagonal(axis1=1, axis2=2))
        return unit.T * self._sigma

    @property
    def stderr(self) -> Doubles:
        """NaN for a coefficient that the data do not determine."""
        return self._columns_of(self._stderr)

    @property
    def tvalues(self) -> Doubles:
        return self._columns_of(ratio(self._coef, self._stderr))

    @property
    def pvalues(self) -> Doubles:
        """Two-sided."""
        return frozen(distributions.two_tails(self.tvalues, self._df))

    def conf_int(self, level: float = 0.95) -> Doubles:
        """A row for each coefficient, with the low and the high end."""
        margin = distributions.critical_value(level, self._df) * self.stderr
        return np.stack([self.coef - margin, self.coef + margin], axis=1)

    def wald_test(self, hypothesis: Any, value: Any = 0.0) -> WaldTest:
        """Test linear restrictions on the coefficients, all at once.

        `hypothesis` is a name, an equation such as "a + 2*b = 1", a list of those, or a matrix R
        with one column a coefficient, for R @ coef = value.
        """
        rows, values = to_restrictions(hypothesis, value, self.names)
        unknown = self._inverse.undetermined[self._order] & rows.any(axis=0)
        if unknown.any():
            raise ValueError(
                f"The data do not determine {listed(np.array(self.names, object)[unknown])}, so it"
                " cannot be tested."
            )
        count = len(rows)
        statistic = self._wald(
            rows if self._has_intercept else np.c_[np.zeros(count), rows], values
        )
        if math.isinf(self._df):
            return WaldTest(
                self._per_target(statistic),
                self._per_target(distributions.chi2_tail(statistic, count)),
                "chi2",
                (count,),
            )
        pvalue = distributions.f_tail(statistic / count, count, self.df_resid)
        return WaldTest(
            self._per_target(statistic / count),
            self._per_target(pvalue),
            "F",
            (count, self.df_resid),
        )

    def _wald(self, rows: Doubles, values: Doubles) -> Doubles:
        targets = range(len(self._sigma))
        statistics = [
            self._covariance(t).wald(self._model, t, rows, values, self._threads) for t in targets
        ]
        return ratio(np.array(statistics), self._sigma**2)

    # Showing it.

    def to_frame(self, level: float = 0.95) -> Any:
        """A pandas frame with a row for each coefficient of each target."""
        pandas, outcome = require("pandas", "frames", "to_frame"), self._design.outcome
        index = pandas.Index(self.names, name="term")
        if not outcome.flat:
            index = pandas.MultiIndex.from_product(
                [outcome.labels, index], names=["target", "term"]
            )
        return pandas.DataFrame(
            {name: values.T.ravel() for name, values in self._columns(level).items()}, index
        )

    def _columns(self, level: float) -> dict[str, Doubles]:
        interval = self.conf_int(level)
        columns = {
            "coef": self.coef,
            "stderr": self.stderr,
            "t": self.tvalues,
            "p": self.pvalues,
            "low": interval[:, 0],
            "high": interval[:, 1],
        }
        return {name: values.reshape(self._coef.shape) for name, values in columns.items()}

    def plot(
        self,
        X: Any = None,
        y: Any = None,
        *,
        level: float = 0.95,
        target: int | str = 0,
        ax: Any = None,
    ) -> Any:
        """Draw the coefficients with intervals or, given data, its residuals. Returns the axes."""
        labels = self._design.outcome.labels
        if target not in labels and target not in range(len(labels)):
            raise ValueError(
                f"target must be one of {listed(labels)} or its position, not {target!r}."
            )
        t = labels.index(target) if isinstance(target, str) else target
        if X is None:
            table = self._columns(level)
            shown = slice(self._has_intercept and len(self._coef) > 1, None)
            coef, low, high = (table[column][shown, t] for column in ("coef", "low", "high"))
            label = f"Effect on {self._effect_on(labels[t])}, with {100 * level:g}% interval"
            return plot_coefficients(ax, self.names[shown], coef, low, high, label)
        return self._plot_residuals(ax, self._fitted_and_residuals(X, y, t), t)

    def _fitted_and_residuals(self, x: Any, y: Any, t: int) -> Iterable[Doubles]:
        def evaluate(chunk: Chunk, _: Piece) -> Doubles:
            both = (chunk._replace(y=()), chunk)
            return np.stack(
                [self._model.evaluate(rows, False, self._threads)[:, t] for rows in both]
            )

        return self._map(evaluate, x, y, with_targets=True, unseen="nan")

    def _effect_on(self, target: str) -> str:
        return target

    def _plot_residuals(self, ax: Any, parts: Iterable[Doubles], target: int) -> Any:
        """Each part has a row of fitted values and a row of residuals."""
        fitted, residuals = np.hstack([np.zeros((2, 0)), *parts])
        return plot_residuals(ax, fitted, residuals, self._design.outcome.labels[target])

    def _state(self) -> dict[str, Any]:
        covariance, *flags, inflation, condition = self._inverse
        errors = self._errors and [
            self._errors.label,
            [c.state() for c in self._errors.covariances],
            self._errors.df,
        ]
        return super()._state() | {
            "rank": self.rank,
            "covariance": covariance.state(),
            "flags": np.array(flags),
            "inflation": inflation,
            "condition": np.array(condition),
            "errors": errors,
        }

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        rows, targets = self._table.shape

        def covariance(saved: dict[str, Any]) -> _core.Covariance:
            as_array(saved["centre"], "f", rows - 1)
            return _core.Covariance.restore(saved)

        entangled, undetermined = as_array(state["flags"], "b", 2, rows)
        inverse = Inverse(
            covariance(state["covariance"]),
            entangled,
            undetermined,
            as_array(state["inflation"], "f", rows - 1),
            float(state["condition"]),
        )
        vars(self).update(rank=as_count(state["rank"]), _inverse=inverse)
        expect(self.rank <= len(self._coef), "the rank exceeds the coefficients")
        if state["errors"]:
            label, saved, df = state["errors"]
            covariances = [covariance(saved[t]) for t in range(targets)]
            self._adopt_errors(Errors(str(label), covariances, as_count(df)))


def ratio(above: Any, below: Any) -> Doubles:
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.asarray(np.divide(above, below))
