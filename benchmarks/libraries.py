"""Calls of other libraries that several suites make. Those that are not installed are left out."""

import functools
import logging
from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl
from sklearn.linear_model import LogisticRegression

from harness import optional


@functools.cache
def intel(module: str = "linear_model") -> Any:
    """A module of scikit-learn-intelex, or None."""
    found = optional(f"sklearnex.{module}")
    logging.getLogger("sklearnex").setLevel(logging.ERROR)
    return found


def coefficients(estimator: Any) -> np.ndarray:
    """The intercept and then the slopes."""
    return np.concatenate([np.ravel(estimator.intercept_), np.ravel(estimator.coef_)])


def _intel_has_logistic() -> bool:
    """Its version 2026.2 passes on a `penalty`, which scikit-learn 1.10 no longer takes."""
    try:
        return intel() is not None and intel().LogisticRegression() is not None
    except TypeError:
        return False


def logistic_solvers() -> dict[str, Callable[[float], Any]]:
    """Each makes an unpenalised estimator with the given tolerance."""
    makers: dict[str, Callable[[float], Any]] = {
        f"scikit-learn ({solver})": lambda tol, solver=solver: LogisticRegression(
            alpha=0, solver=solver, tol=tol
        )
        for solver in ("lbfgs", "newton-cholesky")
    }
    for solver in ("lbfgs", "newton-cg") if _intel_has_logistic() else ():
        # Its own solvers need a finite C.
        makers[f"scikit-learn-intelex ({solver})"] = lambda tol, solver=solver: (
            intel().LogisticRegression(C=1e12, solver=solver, tol=tol)
        )
    if glum := optional("glum"):
        makers["glum"] = lambda tol: glum.GeneralizedLinearRegressor(
            family="binomial", alpha=0, gradient_tol=tol
        )
    return makers


def with_weights(function: Any, names: list[str], weights: str | None, **options: Any) -> pl.Expr:
    """Calls polars-ds on scaled rows: its own `weights` fail on Polars 2."""
    if weights is None:
        return function(*names, target="y", add_bias=True, **options)
    root = pl.col(weights).sqrt()
    scaled = (pl.col(name) * root for name in names)
    return function(*scaled, root, target=pl.col("y") * root, **options)


def _doubles(names: list[str]) -> list[pl.Expr]:
    """The target and the predictors for polars-ols, which fails on groups of float32."""
    return [pl.col(name).cast(pl.Float64) for name in ["y", *names]]


def polars_fits(names: list[str], weights: str | None = None) -> dict[str, pl.Expr]:
    """Least squares of the column y, by each Polars plugin."""
    fits = {}
    if ds := optional("polars_ds"):
        fits["polars-ds"] = with_weights(ds.lin_reg, names, weights)
        fits["polars-ds (cholesky)"] = with_weights(
            ds.lin_reg, names, weights, solver="cholesky", singular_x_tol=0.0
        )
    if ols := optional("polars_ols"):
        fits["polars-ols"] = ols.compute_least_squares(
            *_doubles(names), sample_weights=weights, add_intercept=True, mode="coefficients"
        )
    return fits


def polars_windows(
    names: list[str], window: int, weights: str | None = None, nulls: bool = False
) -> dict[str, pl.Expr]:
    """The same for the window that ends at each row."""
    fits = {}
    if ds := optional("polars_ds"):
        skipping = {"null_policy": "skip", "min_valid_rows": len(names) + 1} if nulls else {}
        fit = with_weights(ds.rolling_lin_reg, names, weights, window_size=window, **skipping)
        fits["polars-ds"] = fit.struct.field("coeffs")
    if ols := optional("polars_ols"):
        fits["polars-ols"] = ols.compute_rolling_least_squares(
            *_doubles(names),
            sample_weights=weights,
            add_intercept=True,
            mode="coefficients",
            rolling_kwargs=ols.RollingKwargs(window_size=window),
        )
    return fits


def polars_coefficients(column: pl.Series, predictors: int) -> np.ndarray:
    """A row for each of a plugin's fits, with the intercept moved to the front."""
    table = (
        column.struct.unnest()
        if column.dtype == pl.Struct
        else column.list.to_array(predictors + 1)
    )
    return table.to_numpy()[:, np.arange(-1, predictors)]
