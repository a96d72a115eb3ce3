"""Each estimator against the function that it stands on, and against scikit-learn's."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn import linear_model

import linfast as lf
from harness import Report
from linfast import sklearn as estimators

_OPTIONS: list[tuple[str, dict[str, Any]]] = [
    ("LinearRegression", {}),
    ("Ridge", {}),
    ("RidgeCV", {}),
    ("RidgeCV", {"cv": 5}),
    ("Lasso", {"alpha": 0.01}),
    ("LassoCV", {}),
    ("ElasticNet", {"alpha": 0.01}),
    ("LogisticRegression", {}),
]

# No function leaves one out, as RidgeCV does by default.
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "LinearRegression()": lf.ols,
    "Ridge()": partial(lf.ridge, alpha=1),
    "RidgeCV(cv=5)": partial(lf.ridge, alpha=[0.1, 1, 10]),
    "Lasso(alpha=0.01)": partial(lf.lasso, alpha=0.01),
    "LassoCV()": lf.lasso,
    "ElasticNet(alpha=0.01)": partial(lf.lasso, alpha=0.01, l1_ratio=0.5),
    "LogisticRegression()": partial(lf.logistic, alpha=1),
}


def _data(name: str, rows: int, columns: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, columns))
    y = X @ rng.normal(size=columns) / np.sqrt(columns) + rng.normal(size=rows)
    return X, 1.0 * (y > 0) if name == "LogisticRegression" else y


def _coefficients(estimator: Any, X: np.ndarray, y: np.ndarray) -> np.ndarray:
    return np.ravel(estimator.fit(X, y).coef_)


def _slopes(function: Callable[..., Any], X: np.ndarray, y: np.ndarray) -> np.ndarray:
    return function(X, y).slopes


def run(report: Report, rows: int = 1_000_000, columns: int = 32) -> None:
    for shape, against_functions in (
        ((rows, columns), True),
        ((rows, columns), False),
        ((100, 5), False),
    ):
        peer = "linfast's functions" if against_functions else "scikit-learn's"
        report.comparisons(f"Estimators against {peer}, {shape[0]:,} x {shape[1]}")
        for name, options in _OPTIONS:
            mine, data = getattr(estimators, name)(**options), _data(name, *shape)
            case = repr(mine)
            if not against_functions:
                theirs = getattr(linear_model, name)(**options)
                peers = {"scikit-learn": partial(_coefficients, theirs, *data)}
            elif function := _FUNCTIONS.get(case):
                label = f"lf.{getattr(function, 'func', function).__name__}"
                peers = {label: partial(_slopes, function, *data)}
            else:
                continue
            report.compare(
                case,
                partial(_coefficients, mine, *data),
                peers,
                tolerance=1e-2,  # scikit-learn stops early, and the functions deal other folds
                target=1 / 1.1 if against_functions else 1,
            )
