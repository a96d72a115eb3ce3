"""`ols` on arrays, against NumPy's shortcut and the machine's floor."""

import math
import subprocess
import sys
import warnings
from typing import Any

import numpy as np

import linfast as lf
import machine
from harness import Report, Result, duration, race, require_close

VALUES = 50_000_000  # 400 MB of float64
WIDTHS = [1, 2, 3, 4, 7, 10, 16, 24, 32, 48, 64, 81, 100]


def shortcut(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    return np.linalg.solve(X.T @ X, X.T @ y)


def problem(
    pool: np.ndarray, n: int, p: int, order: Any = "C", noise: float = 1
) -> tuple[np.ndarray, np.ndarray]:
    """X is a view of the pool. Its columns have mean zero, so the shortcut is right too."""
    X, y = pool[: n * p].reshape((n, p), order=order), pool[n * p : n * p + n]
    return X, X @ np.linspace(1, 2, p, dtype=pool.dtype) + noise * y


def against_the_floor(
    pool: np.ndarray, X: np.ndarray, y: np.ndarray, **more: Any
) -> tuple[dict[str, Result], float]:
    """The timings, and the floor's time over ours."""
    n, p = X.shape
    sides = {"linfast": lambda: lf.ols(X, y).slopes, "numpy": lambda: shortcut(X, y)}
    results = race(sides | machine.reading(pool[: n * (p + 1)]) | more)
    require_close(
        results["linfast"].answer,
        results["numpy"].answer,
        1e-4 if X.dtype == float else 0.05,
        "ols",
    )
    read = min(results["read"].seconds, results["read ahead"].seconds)
    return (
        results,
        max(read, n * (p + 1) * (p + 2) / machine.peak_flops()) / results["linfast"].seconds,
    )


def verdict(met: bool) -> str:
    return "met" if met else "**missed**"


def widths(report: Report, pool: np.ndarray) -> None:
    report.table(
        "400 MB of float64. Target: 4x the shortcut, or 75% of the floor",
        "n x p",
        "order",
        "linfast",
        "shortcut",
        "speed-up",
        "of the floor",
        "target",
    )
    ratios = []
    for p in WIDTHS:
        for order in "CF":
            results, share = against_the_floor(
                pool, *problem(pool, n := VALUES // (p + 1), p, order)
            )
            ours, numpy = results["linfast"].seconds, results["numpy"].seconds
            ratios.append(numpy / ours)
            report.row(
                f"{n:,} x {p}",
                order,
                duration(ours),
                duration(numpy),
                f"{numpy / ours:.1f}x",
                f"{share:.0%}",
                verdict(numpy / ours >= 4 or share >= 0.75),
            )
    report.say(f"\nGeometric mean: {math.prod(ratios) ** (1 / len(ratios)):.1f}x.")


def variations(report: Report, pool: np.ndarray) -> None:
    report.table(
        "The same shapes in float32 and with weights. Targets: 2x the float32 shortcut or 75% of"
        " the floor, and no slower than float64; weights at most 1.3x the time",
        *(
            "p",
            "order",
            "float32",
            "speed-up",
            "of the floor",
            "of float64's time",
            "target",
            "time with weights",
            "target",
        ),
    )
    singles, weights = pool.astype("f4"), abs(pool[: VALUES // 2]) + 0.5
    for p, order in zip([1, 2, 4, 10, 32, 100], "CFCFCF", strict=True):
        X, y = problem(pool, n := VALUES // (p + 1), p, order)
        doubles = {
            "float64": lambda X=X, y=y: lf.ols(X, y),
            "weights": lambda X=X, y=y, n=n: lf.ols(X, y, weights=weights[:n]),
        }
        results, share = against_the_floor(singles, *problem(singles, n, p, order), **doubles)
        ours, numpy, double, weighted = (results[s].seconds for s in ("linfast", "numpy", *doubles))
        met = (numpy / ours >= 2 or share >= 0.75) and ours <= double
        report.row(
            p,
            order,
            duration(ours),
            f"{numpy / ours:.1f}x",
            f"{share:.0%}",
            f"{ours / double:.2f}",
            verdict(met),
            f"{weighted / double:.2f}x",
            verdict(weighted <= 1.3 * double),
        )


def other_shapes(report: Report, pool: np.ndarray) -> None:
    report.comparisons("Other shapes and calls")

    def fit(n: int, p: int, target: float, peer: str = "shortcut", noise: float = 1) -> None:
        X, y = problem(pool, n, p, noise=noise)
        solve = (
            shortcut if peer == "shortcut" else lambda X, y: np.linalg.lstsq(X, y, rcond=None)[0]
        )
        case = f"{n:,} x {p}" + ", noise-free" * (noise == 0)
        report.compare(
            case,
            lambda: lf.ols(X, y).slopes,
            {peer: lambda: solve(X, y)},
            tolerance=0.1 if n == 100 else 1e-3,
            target=target,
        )

    def predict(p: int, order: str) -> None:
        X, y = problem(pool, VALUES // (p + 1), p, order)
        fit = lf.ols(X, y)
        b, c = fit.slopes.copy(), fit.intercept
        report.compare(
            f"predict, p = {p}, {order}",
            lambda: fit.predict(X),
            {"X @ b + c": lambda: X @ b + c},
            tolerance=1e-12,
            target=1,
        )

    fit(100_000, 500, 1.7)
    fit(20_000, 2000, 1.2)
    fit(10_000, 10, 1.5)
    fit(100, 3, 1, "lstsq")
    X, y = problem(pool, 1_500_000, 32)
    chunks = list(zip(np.split(X, 150), np.split(y, 150), strict=True))

    def stream() -> np.ndarray:
        moments = lf.Moments()
        for chunk in chunks:
            moments.update(*chunk)
        return lf.ols(moments).coef

    report.compare(
        "updates of 10,000 x 32",
        stream,
        {"one call": lambda: lf.ols(X, y).coef},
        tolerance=1e-12,
        target=1 / 1.5,
    )
    for p, order in zip([1, 4, 10, 32, 32, 100, 100], "CFCCFCF", strict=True):
        predict(p, order)

    report.comparisons("Data that needs extended sums")
    for p in (4, 10, 32, 64, 100):
        fit(VALUES // (p + 1), p, 1.5, noise=0)
    fit(100_000, 500, 3, "lstsq", noise=0)


def ill_conditioned(report: Report, pool: np.ndarray, p: int, order: str, gap: float) -> None:
    """The shortcut is wrong here, so the answer is checked on columns that are well conditioned."""
    X, y = problem(pool, VALUES // (p + 1), p, order)
    right = lf.ols(X[:, 1:] if gap == 0 else X, y).rss
    X = X.copy(order="K")
    X[:, 0] = X[:, 1] + gap * X[:, 0]
    X[:, 2] += 1.7e4

    def unsafe() -> None:
        np.linalg.lstsq(X.T @ X, X.T @ y, rcond=None) if gap == 0 else shortcut(X, y)

    case = f"{len(X):,} x {p}, {order}, {'collinear' if gap == 0 else 'condition 1e6'}"
    results = report.compare(
        case, lambda: lf.ols(X, y).rss, {"shortcut": unsafe}, tolerance=None, target=1.5
    )
    require_close(results["linfast"].answer, right, 1e-8, case)


def import_time(statement: str) -> str:
    program = (
        f"import time, numpy; t = time.perf_counter(); {statement}; print(time.perf_counter() - t)"
    )
    return duration(
        min(float(subprocess.check_output([sys.executable, "-c", program])) for _ in range(5))
    )


def run(report: Report) -> None:
    pool = np.random.default_rng().standard_normal(VALUES + 200_000)
    report.say(machine.describe(pool))
    report.say(
        f"`import linfast` adds {import_time('import linfast')} to NumPy's import (target: 30 ms),"
        f" and `from linfast import ols` {import_time('from linfast import ols')}."
    )
    widths(report, pool)
    variations(report, pool)
    other_shapes(report, pool)
    with warnings.catch_warnings(action="ignore", category=lf.RankWarning):
        for p, order, gap in [(4, "F", 1e-6), (16, "C", 0), (48, "F", 0), (100, "C", 1e-6)]:
            ill_conditioned(report, pool, p, order, gap)
