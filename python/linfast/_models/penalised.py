"""Ridge, lasso and elastic net."""

import numbers
import warnings
from typing import Any

import numpy as np

from linfast import _core
from linfast._data.chunk import Doubles
from linfast._errors import ConvergenceWarning, RankWarning, check_choice, check_flag
from linfast._models.folds import Problem, check_fold_count, read_problem
from linfast._models.iterative import (
    ITERATIVE_SOLVERS,
    check_stopping,
    is_too_wide,
    iterate,
    open_rows,
)
from linfast._passes.inputs import rows_of
from linfast._results.estimates import Estimate
from linfast._results.penalised import PenalisedFit, Penalty, PenaltyPath
from linfast._settings import check_threads

_MAX_ALPHAS = 10_000


def ridge(
    X: Any,
    y: Any = None,
    alpha: Any = None,
    *,
    data: Any = None,
    cv: int = 5,
    folds: Any = None,
    standardize: bool = False,
    weights: Any = None,
    intercept: bool = True,
    solver: str = "auto",
    tol: float = 1e-10,
    max_iter: int = 1000,
    missing: str | None = None,
    threads: int | None = None,
    progress: bool | None = None,
) -> PenalisedFit:
    """Minimise the weighted squared residuals plus alpha times the squared slopes.

    It takes data as `lf.ols` does, or a list of `Moments` that serve as the folds.

    Args:
        alpha: A number; or several, or None for a wide range, to choose by cross-validation.
        cv: The number of folds. `lf.fold_labels` tells which rows they hold.
        folds: Your own label for each row, or with a formula a column name. Each label is a fold.
        standardize: Whether to penalise each slope times its column's standard deviation.
        solver: "auto", "cholesky", or the matrix-free "cg" or "gradient", which need one alpha.
        tol, max_iter: When a matrix-free solver stops.
    """
    y = rows_of(X, y, data)
    check_choice("solver", solver, ("auto", "cholesky", *ITERATIVE_SOLVERS))
    count, stopping, alphas = check_threads(threads), check_stopping(tol, max_iter), _alphas(alpha)
    penalty = Penalty(check_flag("intercept", intercept), check_flag("standardize", standardize))
    splits = _fold_count(alphas, cv, folds)
    if solver in ITERATIVE_SOLVERS or (solver == "auto" and is_too_wide(X)):
        if splits or alphas is None:
            raise ValueError(
                "The matrix-free solvers, which 'auto' picks for very wide X, do not"
                " cross-validate. Give one alpha, or pass solver='cholesky'."
            )
        inputs = open_rows(X, y, weights, missing, count, progress)
        estimate, facts = iterate(
            inputs, penalty.intercept, solver, stopping, alphas[0], penalty.standardize
        )
        return PenalisedFit(estimate, _lone_path(estimate, alphas), alphas[0], penalty, **facts)
    problem = read_problem(
        X, y, weights, penalty.intercept, missing, count, progress, splits, folds
    )
    return _fit(problem, penalty, alphas, count)


def lasso(
    X: Any,
    y: Any = None,
    alpha: Any = None,
    *,
    data: Any = None,
    l1_ratio: float = 1.0,
    cv: int = 5,
    folds: Any = None,
    standardize: bool = False,
    weights: Any = None,
    intercept: bool = True,
    tol: float = 1e-12,
    max_iter: int = 1000,
    missing: str | None = None,
    threads: int | None = None,
    progress: bool | None = None,
) -> PenalisedFit:
    """Minimise half the mean squared residual plus alpha times the slopes' absolute values.

    The data, `alpha`, `cv`, `folds` and `standardize` are as in `lf.ridge`.

    Args:
        l1_ratio: Below one, the elastic net: the rest of alpha goes on half the squared slopes.
        tol: The duality gap at which to stop, as a share of y's mean square.
        max_iter: The most sweeps over the columns at each alpha.
    """
    y = rows_of(X, y, data)
    if isinstance(l1_ratio, bool) or not isinstance(l1_ratio, numbers.Real):
        raise TypeError(f"l1_ratio must be a number, not {l1_ratio!r}.")
    if not 0 < float(l1_ratio) <= 1:
        raise ValueError(
            f"l1_ratio must be above 0 and at most 1, but is {l1_ratio}. For 0, use lf.ridge."
        )
    count, alphas = check_threads(threads), _alphas(alpha)
    penalty = Penalty(
        check_flag("intercept", intercept),
        check_flag("standardize", standardize),
        float(l1_ratio),
        *check_stopping(tol, max_iter),
    )
    splits = _fold_count(alphas, cv, folds)
    if splits and alphas is not None and alphas[-1] == 0:
        raise ValueError("To cross-validate a lasso, each alpha must be above zero.")
    problem = read_problem(
        X, y, weights, penalty.intercept, missing, count, progress, splits, folds
    )
    return _fit(problem, penalty, alphas, count)


def _alphas(alpha: Any) -> Doubles | None:
    """In decreasing order."""
    if alpha is None:
        return None
    given = np.asarray(alpha)
    if given.dtype.kind not in "fiu" or given.ndim > 1:
        raise TypeError(f"alpha must be a number, a list of numbers or None, not {alpha!r}.")
    if not 0 < given.size <= _MAX_ALPHAS:
        raise ValueError(f"alpha must have from 1 to {_MAX_ALPHAS:,} values, not {given.size:,}.")
    alphas = np.unique(given.astype(np.float64))[::-1]
    if (odd := ~((alphas >= 0) & (alphas < 1e200))).any():
        raise ValueError(
            f"alpha must be zero or positive, and below 1e200, but is {alphas[odd][0]}."
        )
    return alphas


def _fold_count(alphas: Doubles | None, cv: Any, folds: Any) -> int | None:
    """None if there is nothing to validate."""
    count = check_fold_count(cv)
    return count if alphas is None or len(alphas) > 1 or folds is not None else None


def _lone_path(estimate: Estimate, alphas: Doubles) -> PenaltyPath:
    return PenaltyPath(alphas, estimate.model.coefficients()[None, 1:], np.zeros((1, 0)))


def estimate_of(problem: Problem, model: _core.LinearModel, threads: int) -> Estimate:
    sums = problem.sums
    null = _core.model_with_slopes(
        sums, problem.intercept, np.zeros(sums.predictors * sums.targets)
    )
    return Estimate(
        problem.design,
        problem.coding,
        problem.intercept,
        threads,
        model,
        sums.rows,
        problem.dropped,
        np.array([_core.squared_errors(each, sums)[0] for each in (model, null)]),
    )


def _fit(problem: Problem, penalty: Penalty, alphas: Doubles | None, threads: int) -> PenalisedFit:
    sums, penalty = problem.sums, penalty._replace(intercept=problem.intercept)
    path, best, facts = None, 0, dict[str, Any](solver="cholesky", converged=True, n_iter=0)
    try:
        if alphas is None:
            alphas = _core.default_strengths(sums, penalty)
        has_l1 = penalty.l1_ratio > 0 and alphas[0] > 0
        if problem.splits or has_l1:
            flat, errors, gaps, sweeps, converged = _core.penalised_paths(
                sums, problem.splits, penalty, alphas.tolist(), threads
            )
            slopes = flat.reshape(len(alphas), sums.targets, sums.predictors)
            errors = errors.reshape(len(problem.splits), len(alphas)).T
            path = PenaltyPath(alphas, slopes.transpose(0, 2, 1), errors)
            best = int(path.cv_error.argmin()) if problem.splits else 0
        if has_l1:
            model = _core.model_with_slopes(sums, problem.intercept, slopes[best])
            facts.update(
                solver="coordinate", converged=converged, n_iter=sweeps[best], gap=float(gaps[best])
            )
        else:
            solved = _core.ridge(sums, penalty, alphas[best], threads)
            model = solved.model
    except _core.DataFault as fault:
        raise problem.explain(fault) from None
    if not facts["converged"]:
        warnings.warn(
            f"The duality gap was still above tol={penalty.tol:g} after {penalty.max_iter:,}"
            " sweeps. Raise max_iter or alpha.",
            ConvergenceWarning,
            stacklevel=3,
        )
    if alphas[best] == 0 and not solved.has_full_rank:
        warnings.warn(
            "Some columns depend on each other, and alpha is zero. The fit has the shortest slopes;"
            " lf.ols names the columns.",
            RankWarning,
            stacklevel=3,
        )
    estimate = estimate_of(problem, model, threads)
    return PenalisedFit(
        estimate, path or _lone_path(estimate, alphas), alphas[best], penalty, **facts
    )
