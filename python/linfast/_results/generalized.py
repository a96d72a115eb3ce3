"""The result of `lf.glm` and `lf.logistic`."""

import math
import numbers
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from linfast import _core
from linfast._data.chunk import Chunk, Column, Doubles, Flags
from linfast._data.saved import expect
from linfast._data.values import as_numbers
from linfast._design.base import Coding, Design, Piece
from linfast._errors import check_choice, fault_error, listed
from linfast._results import distributions
from linfast._results.hypotheses import WaldTest
from linfast._results.inference import InferentialFit, Inverse, ratio
from linfast._results.lazy import lazy_on_partitions
from linfast._results.summary import Summary, summarise_generalized

FAMILIES = _core.Family.__members__
_RESIDUALS = _core.Residual.__members__


class Specification(NamedTuple):
    family: str
    alpha: float
    offset: str | bool  # the name of its column, or else whether there is one


class GeneralizedFit(InferentialFit, kind="generalized linear"):
    """A fit by `lf.glm` or `lf.logistic`. It is immutable and holds no rows.

    Coefficients are on the scale of the link. Tests and intervals use the normal distribution.
    """

    family: str
    alpha: float
    converged: bool
    n_iter: int
    deviance: float
    null_deviance: float  # of the model with only the intercept and the offset, where it has them
    pearson_chi2: float
    dispersion: float  # one, except for the gamma family

    _offset: str | bool
    _separated: Flags  # for each predictor, and then the intercept

    def __init__(
        self,
        design: Design,
        coding: Coding,
        intercept: bool,
        threads: int,
        specification: Specification,
        result: dict[str, Any],
        rows: int,
        dropped: int,
    ) -> None:
        vars(self).update(
            _design=design,
            _coding=coding,
            _has_intercept=intercept,
            _threads=threads,
            _model=result["model"],
            _inverse=Inverse.of(*result["inverse"]),
            rank=result["rank"],
            n=rows,
            n_dropped=dropped,
        )
        self._adopt(specification, result)

    def _adopt(self, specification: Specification, result: dict[str, Any]) -> None:
        deviance, null_deviance, pearson, dispersion, loglik = map(float, result["figures"])
        vars(self).update(
            family=specification.family,
            alpha=specification.alpha,
            converged=bool(result["converged"]),
            n_iter=int(result["iterations"]),
            deviance=deviance,
            null_deviance=null_deviance,
            pearson_chi2=pearson,
            dispersion=dispersion,
            _offset=specification.offset,
            _separated=np.array(result["separated"], bool).reshape(len(self._table)),
            _sigma=np.sqrt([dispersion]),
            _loglik=np.array([loglik]),
        )

    @property
    def link(self) -> str:
        return "logit" if self.family == "binomial" else "log"

    @property
    def pseudo_r2(self) -> float:
        """The share of the null deviance that the fit explains. For y of 0 and 1, McFadden's."""
        return float(1 - ratio(self.deviance, self.null_deviance))

    @property
    def separated(self) -> list[str]:
        """The coefficients with no finite estimate, because some rows are predicted perfectly."""
        flags = self._separated[self._order]
        return [name for name, flag in zip(self.names, flags, strict=True) if flag]

    def _separation(self) -> str:
        return (
            "Separation: some rows are predicted perfectly, so there is no finite estimate for"
            f" {listed(self.separated, 20)}."
        )

    @property
    def _df(self) -> float:
        return math.inf

    def _require_no_penalty(self, what: str) -> None:
        if self.alpha:
            raise ValueError(f"A penalised fit has no valid {what}. Fit it with alpha=0.")

    def wald_test(self, hypothesis: Any, value: Any = 0.0) -> WaldTest:
        """Test linear restrictions on the coefficients, by chi-squared. See `LeastSquaresFit`."""
        self._require_no_penalty("tests")
        return super().wald_test(hypothesis, value)

    # Using it.

    @lazy_on_partitions("prediction")
    def predict(
        self,
        X: Any,
        *,
        offset: Any = None,
        scale: str = "response",
        unseen: str = "raise",
        threads: int | None = None,
    ) -> Doubles:
        """The mean of each row, such as its probability, or NaN if the row has a missing value.

        `scale="link"` gives the linear predictor. A fit with an offset needs one here too: values,
        one number, or a column's name, which by default is the name that the fit was given.
        """
        check_choice("scale", scale, ("response", "link"))
        count = self._thread_count(threads)

        def finish(eta: Doubles, _: Chunk) -> Doubles:
            return eta if scale == "link" else self._to_means(eta, count)

        return self._collect(self._map_predictors(finish, X, None, False, offset, unseen, count))

    @lazy_on_partitions("low", "high")
    def predict_interval(
        self,
        X: Any,
        level: float = 0.95,
        kind: str = "confidence",
        *,
        offset: Any = None,
        scale: str = "response",
        unseen: str = "raise",
        threads: int | None = None,
    ) -> tuple[Doubles, Doubles]:
        """(low, high) for each row's mean: the interval of its linear predictor, transformed."""
        check_choice("kind", kind, ("confidence",))
        check_choice("scale", scale, ("response", "link"))
        self._require_no_penalty("intervals")
        margin = distributions.critical_value(level, self._df) * self._sigma[0]
        count = self._thread_count(threads)

        def bounds(eta: Doubles, chunk: Chunk) -> Doubles:
            with np.errstate(invalid="ignore"):
                spread = margin * np.sqrt(self._covariance(0).fitted_variance(chunk, count))
            ends = np.stack([eta - spread, eta + spread])
            return ends if scale == "link" else self._to_means(ends, count)

        parts = self._map_predictors(bounds, X, None, False, offset, unseen, count)
        return self._collect(part[0] for part in parts), self._collect(part[1] for part in parts)

    @lazy_on_partitions("residual")
    def residuals(
        self,
        X: Any,
        y: Any = None,
        *,
        kind: str = "response",
        offset: Any = None,
        unseen: str = "raise",
        threads: int | None = None,
    ) -> Doubles:
        """y less its mean, or with `kind` the "pearson" or "deviance" residuals. All unweighted."""
        check_choice("kind", kind, tuple(_RESIDUALS))
        count = self._thread_count(threads)

        def finish(eta: Doubles, chunk: Chunk) -> Doubles:
            return self._to_residuals(eta, chunk, kind, count)

        return self._collect(self._map_predictors(finish, X, y, True, offset, unseen, count))

    def _to_means(self, eta: Doubles, threads: int) -> Doubles:
        _core.to_means(FAMILIES[self.family], eta, threads)
        return eta

    def _to_residuals(self, eta: Doubles, chunk: Chunk, kind: str, threads: int) -> Doubles:
        (y,) = chunk.y
        assert isinstance(y, Column)
        _core.to_residuals(FAMILIES[self.family], _RESIDUALS[kind], y.as_doubles(), eta, threads)
        return eta

    def _map_predictors(
        self,
        finish: Callable[[Doubles, Chunk], Doubles],
        x: Any,
        y: Any,
        with_targets: bool,
        offset: Any,
        unseen: str,
        threads: int,
    ) -> list[Doubles]:
        """finish(linear predictors, chunk) for each piece of new data."""
        if offset is None and self._offset is True:
            raise TypeError("This fit has an offset, so pass one for these rows too, or offset=0.")
        if offset is None:
            offset = self._offset or 0
        constant = isinstance(offset, numbers.Real)

        def compute(chunk: Chunk, piece: Piece) -> Doubles:
            eta = self._model.evaluate(chunk._replace(y=()), True, threads)
            if not constant or offset:
                eta += offset if constant else _offset_of(piece)
            return finish(eta, chunk)

        per_row = {} if constant else {"offset": offset}
        return self._map(compute, x, y, with_targets=with_targets, unseen=unseen, per_row=per_row)

    def _collect(self, results: Iterable[Doubles]) -> Doubles:
        values = super()._collect(part.ravel() for part in results)
        return values if self._design.outcome.flat else values.reshape(-1, 1)

    # Showing it.

    def summary(self, level: float = 0.95) -> Summary:
        """A table of the coefficients and the fit: text, which a notebook shows as HTML."""
        return summarise_generalized(self, level)

    def plot(
        self,
        X: Any = None,
        y: Any = None,
        *,
        level: float = 0.95,
        target: int | str = 0,
        ax: Any = None,
        offset: Any = None,
    ) -> Any:
        """Draw the coefficients or, given data, residuals against means. Returns the axes."""
        if X is None:
            return super().plot(level=level, target=target, ax=ax)

        def finish(eta: Doubles, chunk: Chunk) -> Doubles:
            residuals = self._to_residuals(eta.copy(), chunk, "response", self._threads)
            return np.stack([self._to_means(eta, self._threads), residuals])

        parts = self._map_predictors(finish, X, y, True, offset, "nan", self._threads)
        return self._plot_residuals(ax, parts, 0)

    def _effect_on(self, target: str) -> str:
        return f"the {'log-odds' if self.family == 'binomial' else 'log of the mean'} of {target}"

    def __repr__(self) -> str:
        dropped = f", {self.n_dropped:,} dropped" if self.n_dropped else ""
        return (
            f"<GeneralizedFit ({self.family}) of {self.n:,} rows{dropped}, {len(self._coef)}"
            " coefficients, deviance"
            f" {self.deviance:.6g}{'' if self.converged else ', not converged'}>"
        )

    def _state(self) -> dict[str, Any]:
        figures = [self.deviance, self.null_deviance, self.pearson_chi2, self.dispersion]
        return super()._state() | {
            "family": self.family,
            "alpha": self.alpha,
            "offset": self._offset,
            "figures": np.array([*figures, self._loglik[0]]),
            "separated": self._separated,
            "iterations": self.n_iter,
            "converged": self.converged,
        }

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        expect(self._design.outcome.width == 1, "it has several targets")
        check_choice("family", state["family"], tuple(FAMILIES))
        offset = state["offset"] if isinstance(state["offset"], str) else bool(state["offset"])
        self._adopt(Specification(state["family"], float(state["alpha"]), offset), state)


def _offset_of(piece: Piece) -> Doubles:
    values = as_numbers(piece.keys["offset"], "offset", piece.start).as_doubles()
    if (infinite := np.isinf(values)).any():
        row = piece.start + int(infinite.argmax())
        raise fault_error("infinite", ("offset", ""), row, piece.origin)
    return values
