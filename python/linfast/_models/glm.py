"""Logistic regression and other generalised linear models."""

import math
import numbers
import warnings
from functools import partial
from typing import Any

from linfast import _core
from linfast._data.chunk import Chunk, Column
from linfast._design.base import Piece, explain
from linfast._errors import (
    ConvergenceWarning,
    SeparationWarning,
    check_choice,
    check_count,
    check_flag,
)
from linfast._models.moments import Moments
from linfast._models.ols import report_dependence
from linfast._models.robust import choose_errors, estimate_errors
from linfast._passes.inputs import Inputs, model_columns, require_rows, rows_of
from linfast._passes.replay import Replay, require_same_rows
from linfast._results.generalized import FAMILIES, GeneralizedFit, Specification
from linfast._settings import check_threads

_RANGES = {
    "binomial": "from 0 to 1. For two classes, pass a comparison such as y == 'yes'",
    "poisson": "zero or positive",
    "gamma": "positive",
}


def logistic(
    X: Any,
    y: Any = None,
    *,
    data: Any = None,
    weights: Any = None,
    offset: Any = None,
    intercept: bool = True,
    alpha: float = 0.0,
    collinear: str = "min_norm",
    vcov: str = "classical",
    cluster: Any = None,
    lags: int | None = None,
    max_iter: int = 100,
    missing: str | None = None,
    threads: int | None = None,
    progress: bool | None = None,
) -> GeneralizedFit:
    """Fit a logistic regression: `glm` with `family="binomial"`, which describes the arguments.

    y is 0 or 1, or a share of successes with the number of trials as its weight.
    """
    return _fit(family="binomial", **locals())


def glm(
    X: Any,
    y: Any = None,
    *,
    data: Any = None,
    family: str = "poisson",
    weights: Any = None,
    offset: Any = None,
    intercept: bool = True,
    alpha: float = 0.0,
    collinear: str = "min_norm",
    vcov: str = "classical",
    cluster: Any = None,
    lags: int | None = None,
    max_iter: int = 100,
    missing: str | None = None,
    threads: int | None = None,
    progress: bool | None = None,
) -> GeneralizedFit:
    """Fit a generalised linear model by Newton's method, with one pass over the rows for each step.

    Call it as `glm(X, y)`, `glm(chunks)` or `glm("y ~ a + b", data)`, on data that can be read more
    than once.

    Args:
        family: "binomial", with the logit link, or "poisson" or "gamma", with the log link.
        weights: Precision weights. A row of weight zero is absent.
        offset: Added to each row's linear predictor, such as the logarithm of its exposure.
        intercept: Whether to fit one.
        alpha: The fit minimises the deviance plus alpha times the sum of the squared slopes.
        collinear: For dependent columns: "min_norm", "drop" or "raise", as in `ols`.
        vcov: "classical", "HC0" to "HC3", or "HAC" with `lags`.
        cluster: Labels for clustered errors; a list of two for two-way clustering.
        max_iter: The most Newton steps.
        missing: "raise" or "drop". By default a formula drops rows, and all else raises.
        threads: By default, as many as the process may use. The result does not depend on it.
        progress: Whether to show a bar. By default, on long work in a terminal or a notebook.

    With a formula, `weights`, `offset` and `cluster` may be column names.
    """
    return _fit(**locals())


def _fit(
    X: Any,
    y: Any,
    data: Any,
    family: str,
    weights: Any,
    offset: Any,
    intercept: bool,
    alpha: float,
    collinear: str,
    vcov: str,
    cluster: Any,
    lags: int | None,
    max_iter: int,
    missing: str | None,
    threads: int | None,
    progress: bool | None,
) -> GeneralizedFit:
    y = rows_of(X, y, data)
    check_choice("family", family, tuple(FAMILIES))
    check_choice("collinear", collinear, ("min_norm", "drop", "raise"))
    count, intercept = check_threads(threads), check_flag("intercept", intercept)
    max_iter, alpha = min(check_count("max_iter", max_iter, 1), 1 << 30), _check_alpha(alpha)
    errors = choose_errors(vcov, cluster, lags)
    if errors and alpha:
        raise ValueError(
            "A penalised fit has no standard errors. Leave out vcov and cluster, or alpha."
        )
    if isinstance(X, Moments):
        raise TypeError("A generalised linear model needs the rows, which Moments do not hold.")

    keys = {"offset": offset, **(errors.keys if errors else {})}
    inputs = Inputs(X, y, weights, missing, count, progress, keys)
    inputs.source.require_replayable("A generalised linear model")
    design, sums, _ = tally = require_rows(inputs.tally(), inputs)
    if design.outcome.width != 1:
        raise ValueError(
            f"y has {design.outcome.width} columns, but a generalised linear model takes one. For"
            " successes out of trials, pass their share as y and the trials as weights."
        )
    intercept, coding, sums = model_columns(design, sums, intercept)

    rows = Replay(inputs, design, coding, keep=True)
    has_offset, drop = offset is not None, collinear == "drop"
    try:
        solver = _core.Glm(
            sums,
            FAMILIES[family],
            intercept,
            has_offset,
            alpha,
            drop,
            bool(errors),
            max_iter,
            count,
        )
        while solver.needs_pass:
            summed = rows.fold(partial(_Pass, solver.plan(), family, count)).summed
            require_same_rows(sums.rows, summed.rows, "An iterative fit needs")
            solver.advance(summed)
    except _core.DataFault as fault:
        names = [*coding.predictor_names(sums.predictors), *design.outcome.labels]
        raise explain(fault, lambda j: (f"Column {names[j]!r}", "")) from None

    specification = Specification(
        family, alpha, has_offset and inputs.source.named.get("offset", True)
    )
    fit = GeneralizedFit(
        design, coding, intercept, count, specification, solver.result(), sums.rows, tally.dropped
    )
    _report_trouble(fit, collinear)
    if errors:
        fit._adopt_errors(estimate_errors(errors, fit, inputs, rows, FAMILIES[family]))
    return fit


def _check_alpha(alpha: Any) -> float:
    if isinstance(alpha, bool) or not isinstance(alpha, numbers.Real):
        raise TypeError(f"alpha must be a number, not {alpha!r}.")
    if not 0 <= float(alpha) < math.inf:
        raise ValueError(f"alpha must be zero or positive, and finite, not {alpha!r}.")
    return float(alpha)


class _Pass:
    def __init__(self, plan: tuple[Any, ...], family: str, threads: int) -> None:
        self.summed, self._family, self._threads = _core.GlmPass(plan), family, threads
        self.sums, self.absorb = self.summed.sums, self.summed.absorb

    def add(self, chunk: Chunk, piece: Piece) -> None:
        if (row := self.summed.add(chunk, self._threads)) is not None:
            y = chunk.y[0]
            assert isinstance(y, Column)
            raise ValueError(
                f"y is {y.slice(row, row + 1).as_doubles().item():g} in row"
                f" {piece.start + row}{piece.origin}, but the {self._family} family needs it to be"
                f" {_RANGES[self._family]}."
            )


def _report_trouble(fit: GeneralizedFit, collinear: str) -> None:
    if fit.rank < len(fit.names):
        report_dependence(fit, collinear, stacklevel=5)
    if fit.separated:
        warnings.warn(
            f"{fit._separation()} Their values are where the search stopped, and have no standard"
            " errors. The other coefficients are not affected. Remove or merge these terms, or pass"
            " alpha for a ridge penalty.",
            SeparationWarning,
            stacklevel=4,
        )
    if not fit.converged:
        warnings.warn(
            f"The fit did not converge in {fit.n_iter} iterations. Raise max_iter, or look for"
            " extreme values in the data.",
            ConvergenceWarning,
            stacklevel=4,
        )
