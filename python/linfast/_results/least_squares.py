"""The result of `lf.ols`: a linear fit with its uncertainty. Figures are computed on first use."""

import math
from functools import cached_property
from typing import Any

import numpy as np

from linfast import _core
from linfast._data.chunk import Chunk, Doubles
from linfast._data.saved import as_array
from linfast._design.base import Coding, Design, Piece
from linfast._errors import check_choice
from linfast._results import distributions
from linfast._results.inference import InferentialFit, Inverse, ratio
from linfast._results.lazy import lazy_on_partitions
from linfast._results.summary import Summary, summarise


class LeastSquaresFit(InferentialFit, kind="least squares"):
    """A fit by `lf.ols`. It is immutable and holds no rows.

    With several targets, each figure has one more axis, the last, that runs over them. In `vcov` it
    is the first.
    """

    _solved: _core.LeastSquares

    def __init__(
        self,
        design: Design,
        coding: Coding,
        intercept: bool,
        threads: int,
        solved: _core.LeastSquares,
        sums: _core.Moments,
        dropped: int,
    ) -> None:
        vars(self).update(
            _design=design,
            _coding=coding,
            _has_intercept=intercept,
            _threads=threads,
            _solved=solved,
            n=sums.rows,
            n_dropped=dropped,
        )

    @cached_property
    def _model(self) -> _core.LinearModel:  # type: ignore[override]
        return self._solved.model

    @cached_property
    def _table(self) -> Doubles:
        # Copying the model out of a small fit would cost a tenth of the fit.
        return (self._model if "_model" in vars(self) else self._solved).coefficients()

    @cached_property
    def _squares(self) -> Doubles:
        """Rows: the residual and explained squares, and the sum of the weights' logarithms."""
        return self._solved.squares

    @cached_property
    def _inverse(self) -> Inverse:  # type: ignore[override]
        return Inverse.of(*self._solved.inverse(self._threads))

    @cached_property
    def rank(self) -> int:  # type: ignore[override]
        """The number of independent columns, the intercept included."""
        return self._solved.rank

    # The quality of the fit.

    @property
    def rss(self) -> Any:
        """The weighted sum of squared residuals."""
        return self._per_target(self._squares[0])

    @cached_property
    def _sigma(self) -> Doubles:  # type: ignore[override]
        return np.sqrt(ratio(self._squares[0], self.df_resid or math.nan))

    @property
    def sigma(self) -> Any:
        """The residual standard deviation, at weight one."""
        return self._per_target(self._sigma)

    @property
    def r2(self) -> Any:
        """Centred if there is an intercept, and otherwise uncentred. NaN for a constant target."""
        residual, explained, _ = self._squares
        return self._per_target(ratio(explained, residual + explained))

    @property
    def adj_r2(self) -> Any:
        residual, explained, _ = self._squares
        total_variance = ratio(residual + explained, self.n - self._has_intercept)
        return self._per_target(1 - ratio(self._sigma**2, total_variance))

    @cached_property
    def _f_statistic(self) -> Doubles:
        slopes = self.rank - self._has_intercept
        if not self._errors or slopes == 0:
            return ratio(ratio(self._squares[1], slopes or math.nan), self._sigma**2)
        tested = np.eye(len(self._table))[1:][~self._inverse.undetermined[:-1]]
        if len(tested) != slopes:
            return np.full_like(self._sigma, math.nan)
        return self._wald(tested, np.zeros(slopes)) / slopes

    @property
    def f_statistic(self) -> Any:
        """Of the hypothesis that all slopes are zero. With robust errors, it uses them."""
        return self._per_target(self._f_statistic)

    @property
    def f_pvalue(self) -> Any:
        df = self._errors.df if self._errors else self.df_resid
        return self._per_target(
            distributions.f_tail(self._f_statistic, self.rank - self._has_intercept, df)
        )

    @cached_property
    def _loglik(self) -> Doubles:  # type: ignore[override]
        residual, _, log_weights = self._squares
        with np.errstate(divide="ignore"):
            twice: Doubles = log_weights - self.n * (np.log(2 * np.pi * residual / self.n) + 1)
        return twice / 2

    # Using it.

    @lazy_on_partitions("low", "high")
    def predict_interval(
        self,
        X: Any,
        level: float = 0.95,
        kind: str = "confidence",
        *,
        weights: Any = None,
        unseen: str = "raise",
        threads: int | None = None,
    ) -> tuple[Doubles, Doubles]:
        """(low, high) for each row's mean or, with `kind="prediction"`, for a new observation.

        `weights` are those of the new observations, and are one by default.
        """
        check_choice("kind", kind, ("confidence", "prediction"))
        margin = distributions.critical_value(level, self._df) * self._sigma
        count, outcome = self._thread_count(threads), self._design.outcome

        def bounds(chunk: Chunk, piece: Piece) -> Doubles:
            targets = range(outcome.width if self._errors else 1)
            variance = np.column_stack(
                [self._covariance(t).fitted_variance(chunk, count) for t in targets]
            )
            if kind == "prediction":
                variance += (
                    1 if piece.weights is None else ratio(1, piece.weights.as_doubles())[:, None]
                )
            fitted = self._model.evaluate(chunk._replace(weights=None), False, count)
            with np.errstate(invalid="ignore"):
                spread = np.sqrt(variance, out=variance) * margin
            return np.stack([fitted - spread, fitted + spread])

        parts = self._map(bounds, X, unseen=unseen, per_row={"weights": weights})
        low, high = (
            self._collect(part[side, :, 0] if outcome.flat else part[side] for part in parts)
            for side in (0, 1)
        )
        return low, high

    def summary(self, level: float = 0.95) -> Summary:
        """A table of the coefficients and the fit: text, which a notebook shows as HTML."""
        return summarise(self, level)

    def __repr__(self) -> str:
        dropped = f", {self.n_dropped:,} dropped" if self.n_dropped else ""
        r2 = (
            f", R² {self.r2:.4f}"
            if self._design.outcome.flat
            else f", {self._design.outcome.width} targets"
        )
        return f"<LeastSquaresFit of {self.n:,} rows{dropped}, {len(self._coef)} coefficients{r2}>"

    def _state(self) -> dict[str, Any]:
        return super()._state() | {"squares": self._squares}

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        vars(self)["_squares"] = as_array(state["squares"], "f", 3, self._table.shape[1])
