"""Logistic regression against the peers' solvers, each held to the same accuracy."""

import warnings
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression

import linfast as lf
from harness import Report, Side, optional

_ACCURACY = 1e-6  # of the coefficients, relative to the largest


def _loosest(make: Any, X: np.ndarray, y: np.ndarray, right: np.ndarray) -> Side:
    """A fit by make(tolerance), at the loosest tolerance that reaches the accuracy."""
    for tolerance in 10.0 ** -np.arange(4, 11):

        def side(tolerance: float = tolerance) -> np.ndarray:
            model = make(tolerance).fit(X, y)
            return np.r_[model.intercept_, np.ravel(model.coef_)]

        if abs(side() - right).max() <= _ACCURACY * abs(right).max():
            break
    return side


def run(report: Report, rows: int = 1_000_000, columns: int = 32) -> None:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, columns))
    eta = X @ rng.normal(size=columns) / np.sqrt(columns) - 0.5
    y = 1.0 * (rng.random(rows) < 1 / (1 + np.exp(-eta)))

    makers: dict[str, Any] = {
        f"scikit-learn ({solver})": lambda tol, solver=solver: LogisticRegression(
            C=np.inf, solver=solver, tol=tol
        )
        for solver in ("lbfgs", "newton-cholesky")
    }
    if intel := optional("sklearnex.linear_model"):
        for solver in ("lbfgs", "newton-cg"):
            # Its own solvers need a finite C.
            makers[f"scikit-learn-intelex ({solver})"] = lambda tol, solver=solver: (
                intel.LogisticRegression(C=1e12, solver=solver, tol=tol)
            )
    if glum := optional("glum"):
        makers["glum"] = lambda tol: glum.GeneralizedLinearRegressor(
            family="binomial", alpha=0, gradient_tol=tol
        )

    def ours() -> np.ndarray:
        return lf.logistic(X, y).coef

    report.comparisons("Generalised linear models")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        right = ours()
        peers = {name: _loosest(make, X, y, right) for name, make in makers.items()}
        report.compare(
            f"logistic, {rows:,} x {columns}", ours, peers, tolerance=_ACCURACY, target=3
        )
