"""Correct digits of the worst coefficient on NIST's certified problems."""

from typing import Any

import numpy as np
import statsmodels.api as sm
from sklearn.linear_model import LinearRegression

import linfast as lf
from harness import Report
from suites.arrays import shortcut
from support import datasets, exact


def solutions(X: np.ndarray, y: np.ndarray, intercept: bool) -> dict[str, Any]:
    design = np.c_[np.ones(len(y)), X] if intercept else X
    q, r = np.linalg.qr(design)
    estimator = LinearRegression(fit_intercept=intercept).fit(X, y)
    return {
        "exact, for the float64 data": exact.solve(X, y, intercept=intercept).coef,
        "linfast": lf.ols(X, y, intercept=intercept).coef,
        "Householder QR": np.linalg.solve(r, q.T @ y),
        "np.linalg.lstsq": np.linalg.lstsq(design, y, rcond=None)[0],
        "NumPy shortcut": shortcut(design, y),
        "scikit-learn": np.r_[[estimator.intercept_] * intercept, estimator.coef_],
        "statsmodels": sm.OLS(y, design).fit().params,
    }


def run(report: Report) -> None:
    if datasets.nist_folder() is None:
        report.say("Set LINFAST_NIST_DIR to measure accuracy.")
        return
    for name in datasets.NIST_LINEAR:
        X, y, intercept, certified, *_ = datasets.nist_linear(name)
        found = solutions(X, y, intercept)
        if not report.lines:
            report.table("Correct digits of the worst coefficient", "NIST set", *found)
        report.row(name, *(f"{exact.digits(coef, certified):.1f}" for coef in found.values()))
