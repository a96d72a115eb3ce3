"""Ordinary and weighted least squares."""

import warnings
from typing import Any

from linfast import _core
from linfast._design.base import explain
from linfast._errors import RankWarning, check_choice, check_flag
from linfast._models.iterative import (
    ITERATIVE_SOLVERS,
    check_stopping,
    is_too_wide,
    iterative_ols,
    open_rows,
)
from linfast._models.moments import Moments
from linfast._models.robust import choose_errors, estimate_errors
from linfast._passes.inputs import Inputs, model_columns, require_rows, rows_of, tally_of_arrays
from linfast._results.inference import InferentialFit
from linfast._results.least_squares import LeastSquaresFit
from linfast._settings import check_threads

_SOLVERS = ("auto", "cholesky", "lu", "pinv", *ITERATIVE_SOLVERS)
_COLLINEAR = ("min_norm", "drop", "raise")


def ols(
    X: Any,
    y: Any = None,
    *,
    data: Any = None,
    weights: Any = None,
    intercept: bool = True,
    solver: str = "auto",
    collinear: str = "min_norm",
    vcov: str = "classical",
    cluster: Any = None,
    lags: int | None = None,
    tol: float = 1e-10,
    max_iter: int = 1000,
    basis: Any = None,
    missing: str | None = None,
    threads: int | None = None,
    progress: bool | None = None,
) -> LeastSquaresFit:
    """Fit by least squares, in one pass over the rows.

    Call it as `ols(X, y)`, `ols(chunks)`, `ols("y ~ a + b", data)` or `ols(moments)`.

    Args:
        weights: Precision weights. A row of weight zero is absent.
        intercept: Whether to fit one.
        solver: "auto", "cholesky", "lu" or "pinv". All reach the same accuracy. "cg" and
            "gradient" are matrix-free, and give an `IterativeFit`, which has no standard errors.
            "auto" picks "cg" for an X of over 8,000 columns.
        tol, max_iter: When a matrix-free solver stops.
        collinear: For dependent columns: "min_norm" gives the shortest slopes, "drop" zeroes the
            later columns, and "raise" refuses.
        vcov: "classical", "HC0" to "HC3", or "HAC" with `lags`. Robust errors take a second pass.
        cluster: Labels for clustered errors; a list of two for two-way clustering.
        basis: `lf.Polynomial`, `lf.BSpline`, `lf.RadialBasis`, or a list of them and of functions
            of X. The fit is on its columns, in place of those of X.
        missing: "raise" or "drop". By default a formula drops rows, and all else raises.
        threads: By default, as many as the process may use. The result does not depend on it.
        progress: Whether to show a bar. By default, on long work in a terminal or a notebook.

    With a formula, `weights` and `cluster` may be column names.
    """
    y = rows_of(X, y, data)
    check_choice("solver", solver, _SOLVERS)
    check_choice("collinear", collinear, _COLLINEAR)
    count, intercept = check_threads(threads), check_flag("intercept", intercept)
    errors = choose_errors(vcov, cluster, lags)
    needs_matrix = errors is not None or collinear != "min_norm"
    if solver in ITERATIVE_SOLVERS or (solver == "auto" and not needs_matrix and is_too_wide(X)):
        stopping = check_stopping(tol, max_iter)
        rows = open_rows(X, y, weights, missing, count, progress, None, basis)
        return iterative_ols(rows, intercept, solver, stopping, needs_matrix)  # type: ignore[return-value]

    inputs = tally = None
    if isinstance(X, Moments):
        if errors or y is not None or weights is not None or basis is not None:
            raise TypeError(
                "Moments hold no rows, so y, weights, a basis and robust errors cannot be given"
                " with them."
            )
        tally = X._tally
    else:
        if basis is None and not (errors or progress):
            tally = tally_of_arrays(X, y, weights, missing, count)
        if tally is None:
            inputs = Inputs(X, y, weights, missing, count, progress, errors and errors.keys, basis)
            if errors:
                inputs.source.require_replayable("A fit with robust errors")
            tally = inputs.tally()

    design, sums, _ = tally = require_rows(tally, inputs)
    intercept, coding, sums = model_columns(design, sums, intercept)
    try:
        solved = _core.least_squares(sums, intercept, solver == "lu", collinear == "drop", count)
    except _core.DataFault as fault:
        names = [*coding.predictor_names(sums.predictors), *design.outcome.labels]
        raise explain(fault, lambda j: (f"Column {names[j]!r}", "")) from None
    fit = LeastSquaresFit(design, coding, intercept, count, solved, sums, tally.dropped)
    if not solved.has_full_rank:
        report_dependence(fit, collinear)
    if errors and inputs:
        fit._adopt_errors(estimate_errors(errors, fit, inputs))
    return fit


def report_dependence(fit: InferentialFit, collinear: str, stacklevel: int = 3) -> None:
    problem = f"{fit._dependence()}, so the rank is {fit.rank} of {len(fit.names)}."
    if fit.n < len(fit.names):
        problem += f" There are only {fit.n} rows."
    if collinear == "raise":
        raise ValueError(f"{problem} Remove a column, or pass collinear='min_norm' or 'drop'.")
    outcome = (
        "The later of these columns are dropped."
        if collinear == "drop"
        else "The fit has the shortest slopes, and no standard errors for these columns."
    )
    warnings.warn(f"{problem} {outcome}", RankWarning, stacklevel=stacklevel)
