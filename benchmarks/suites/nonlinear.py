"""Non-linear least squares, against SciPy's curve_fit."""

import numpy as np
from scipy.optimize import curve_fit

import linfast as lf
from harness import Report

TARGETS = {1_000_000: 2, 100_000: None, 1_000: None, 100: None}  # for each number of rows


def decay(x, A, k, c):
    return A * np.exp(-k * x) + c


def run(report: Report) -> None:
    rng, start = np.random.default_rng(0), [1, 1, 0]
    report.comparisons("Non-linear least squares")
    for n, target in TARGETS.items():
        x = rng.uniform(0, 5, n)
        y = decay(x, 3, 0.7, 1) + rng.normal(0, 0.1, n)
        report.compare(
            f"three-parameter exponential, {n:,} points",
            lambda x=x, y=y: lf.nls(decay, x, y, start).coef,
            {"curve_fit": lambda x=x, y=y: curve_fit(decay, x, y, start)[0]},
            tolerance=1e-6,
            target=target,
        )
