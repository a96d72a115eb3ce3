"""Logistic regression against the peers' solvers, each held to the same accuracy."""

import warnings
from typing import Any

import numpy as np

import linfast as lf
from harness import Report, Side
from libraries import coefficients, logistic_solvers

_ACCURACY = 1e-6  # of the coefficients, relative to the largest


def _loosest(make: Any, X: np.ndarray, y: np.ndarray, right: np.ndarray) -> Side:
    """A fit by make(tolerance), at the loosest tolerance that reaches the accuracy."""
    for tolerance in 10.0 ** -np.arange(4, 11):

        def side(tolerance: float = tolerance) -> np.ndarray:
            return coefficients(make(tolerance).fit(X, y))

        if abs(side() - right).max() <= _ACCURACY * abs(right).max():
            break
    return side


def run(report: Report, rows: int = 1_000_000, columns: int = 32) -> None:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, columns))
    eta = X @ rng.normal(size=columns) / np.sqrt(columns) - 0.5
    y = 1.0 * (rng.random(rows) < 1 / (1 + np.exp(-eta)))

    def ours() -> np.ndarray:
        return lf.logistic(X, y).coef

    report.comparisons("Generalised linear models")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        right = ours()
        peers = {name: _loosest(make, X, y, right) for name, make in logistic_solvers().items()}
        report.compare(
            f"logistic, {rows:,} x {columns}", ours, peers, tolerance=_ACCURACY, target=3
        )
