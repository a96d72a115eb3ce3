"""Fits on basis functions, against scikit-learn's transformers."""

import numpy as np
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, SplineTransformer

import linfast as lf
from harness import Report

SPLINE_ROWS, POLYNOMIAL_ROWS = 5_000_000, 1_000_000


def run(report: Report) -> None:
    rng = np.random.default_rng(0)
    report.comparisons("Basis functions")

    def compare(case, X, basis, transformer, target=None):
        y = np.sin(3 * X).sum(axis=1) + rng.normal(size=len(X))
        peer = make_pipeline(transformer, Ridge(alpha=1e-9))
        report.compare(
            case,
            lambda: lf.ols(X, y, basis=basis).predict(X[:100]),
            {f"{type(transformer).__name__} + Ridge": lambda: peer.fit(X, y).predict(X[:100])},
            tolerance=1e-7,
            target=target,
        )

    x = rng.uniform(-1, 1, (SPLINE_ROWS, 1))
    compare(
        f"cubic spline, 20 columns, knots at quantiles, {SPLINE_ROWS:,} rows",
        x,
        lf.BSpline(20),
        SplineTransformer(n_knots=19, knots="quantile", include_bias=False),
        target=10,
    )
    even = np.linspace(-1, 1, 19)
    compare(
        f"cubic spline, 20 columns, knots given, {SPLINE_ROWS:,} rows",
        x,
        lf.BSpline(knots=even[1:-1], bounds=(-1, 1)),
        SplineTransformer(knots=even[:, None], include_bias=False),
        target=10,
    )
    compare(
        f"cubic polynomial in 4 columns, {POLYNOMIAL_ROWS:,} rows",
        rng.uniform(-1, 1, (POLYNOMIAL_ROWS, 4)),
        lf.Polynomial(3),
        PolynomialFeatures(3, include_bias=False),
    )
