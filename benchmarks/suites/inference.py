"""Summaries, robust errors and plots."""

import io

import matplotlib.pyplot as plt
import numpy as np
import statsmodels.api as sm

import linfast as lf
import machine
from harness import Report, require_close


def run(report: Report) -> None:
    rng = np.random.default_rng()
    n = 2_000_000
    X = rng.standard_normal((n, 32))
    y, groups = X.sum(axis=1) + rng.standard_normal(n), rng.integers(50_000, size=n)
    design = sm.add_constant(X)

    def ours() -> np.ndarray:
        fit = lf.ols(X, y)
        fit.summary()
        return fit.stderr

    def theirs() -> np.ndarray:
        fit = sm.OLS(y, design).fit()
        fit.summary()
        return fit.bse

    report.comparisons("Inference at 2,000,000 x 32")
    report.compare("fit and summary", ours, {"statsmodels": theirs}, tolerance=1e-10, target=100)

    def robust(case: str, times: float | None, **options: object) -> None:
        def side() -> np.ndarray:
            return lf.ols(X, y, **options).stderr

        memory = machine.extra_megabytes(side)
        plain = {"our plain fit": lambda: lf.ols(X, y).stderr}
        # The noise is independent and of one size, so robust errors are near the classical ones.
        report.compare(
            f"{case} ({memory:.0f} MB extra)",
            side,
            plain,
            tolerance=0.03,
            target=times and 1 / times,
        )

    robust("HC1", 3, vcov="HC1")
    robust("HC3", 5, vcov="HC3")
    robust("50,000 clusters", 3, cluster=groups)
    robust("Newey-West, 20 lags", None, vcov="HAC", lags=20)

    tall, noise = X.reshape(-1, 4)[:10_000_000], rng.standard_normal(10_000_000)
    fit = lf.ols(tall, noise)

    def draw() -> float:
        ax = fit.plot(tall, noise)
        ax.figure.savefig(io.BytesIO())
        plt.close(ax.figure)
        return float(ax.collections[0].get_array().sum())

    drawn = report.compare("residual plot of 10,000,000 rows", draw, {}, tolerance=None, rounds=1)
    require_close(drawn["linfast"].answer, len(tall), 0, "the rows in the plot")
