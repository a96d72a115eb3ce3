"""Fitting a smoother and predicting at every row."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import linfast as lf
from harness import Report, duration, optional, race


def _data(rows: int, columns: int = 1) -> tuple[Any, Any]:
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 10, (rows, columns))
    y = np.sin(X).sum(axis=1) + 0.3 * rng.normal(size=rows)
    return (X[:, 0] if columns == 1 else X), y


def _smooth(model: Callable[..., Any], X: Any, y: Any, **options: Any) -> Callable[[], Any]:
    return lambda: model(X, y, **options).predict(X)


def _against_statsmodels(report: Report, shrink: int) -> None:
    if (peer := optional("statsmodels.nonparametric.api")) is None:
        return
    # Its interpolation is coarser than ours, so it sets the tolerance in the second case.
    for rows, delta, tolerance, target in ((20_000, 0.0, 1e-3, 20), (1_000_000, 0.1, 1e-2, 2)):
        x, y = _data(rows // shrink)
        lowess = partial(peer.lowess, y, x, frac=0.1, it=0, delta=delta, return_sorted=False)
        report.compare(
            f"local linear, span 0.1, {len(x):,} rows",
            _smooth(lf.local_linear, x, y, span=0.1),
            {f"statsmodels lowess, delta {delta:g}": lowess},
            tolerance=tolerance,
            target=target,
        )
    x, y = _data(2000 // shrink)
    for name, model, kind in (
        ("local linear", lf.local_linear, "ll"),
        ("kernel regression", lf.kernel_regression, "lc"),
    ):
        report.compare(
            f"{name} with bandwidth search, {len(x):,} rows",
            _smooth(model, x, y),
            {"statsmodels KernelReg": lambda kind=kind: peer.KernelReg(y, x, "c", kind).fit()[0]},
            tolerance=3e-2,  # each side chooses its own bandwidth
            target=100,
        )


def _against_scipy(report: Report, shrink: int) -> None:
    from scipy.interpolate import make_smoothing_spline

    # SciPy needs x sorted and well apart. It searches only up to a penalty of the number of rows,
    # so the two choices can differ: the answers are compared with the true curve.
    rows = 100_000 // shrink
    x = np.arange(rows, dtype=float)
    truth = np.sin(x / 20)
    y = truth + 0.3 * np.random.default_rng(0).normal(size=rows)
    results = report.compare(
        f"spline by GCV, {rows:,} rows",
        _smooth(lf.spline, x, y),
        {"SciPy make_smoothing_spline": lambda: make_smoothing_spline(x, y)(x)},
        tolerance=None,
        target=20,
    )
    ours, theirs = (np.std(result.answer - truth) for result in results.values())
    if not ours <= 1.05 * theirs:
        raise AssertionError(f"The spline is off by {ours:.2g}, and SciPy's by {theirs:.2g}")


def _growth(report: Report, shrink: int) -> None:
    small, large = _data(1_000_000 // shrink), _data(10_000_000 // shrink)
    sizes = (f"{len(y):,} rows" for _, y in (small, large))
    report.table("Smoothers: ten times the rows", "case", *sizes, "ratio", "target")
    for case, model in (
        ("spline by GCV", lf.spline),
        ("local linear, span 0.1", partial(lf.local_linear, span=0.1)),
        ("local linear with bandwidth search", lf.local_linear),
        ("kernel regression with bandwidth search", lf.kernel_regression),
    ):
        results = race({"small": _smooth(model, *small), "large": _smooth(model, *large)})
        short, long = (result.seconds for result in results.values())
        verdict = f"at most 12: {'met' if long <= 12 * short else '**missed**'}"
        report.row(case, duration(short), duration(long), f"{long / short:.1f}", verdict)


def _dimensions(report: Report, shrink: int) -> None:
    report.table("Smoothers: several predictors", "case", "rows", "2 columns", "3 columns")
    for case, rows, model in (
        ("kernel regression, bandwidth 0.5", 100_000, partial(lf.kernel_regression, bandwidth=0.5)),
        ("kernel regression, 20 neighbors", 100_000, partial(lf.kernel_regression, neighbors=20)),
        ("local linear, bandwidth 0.5", 100_000, partial(lf.local_linear, bandwidth=0.5)),
        ("local linear, span 0.1", 100_000, partial(lf.local_linear, span=0.1)),
        ("local linear with bandwidth search", 100_000, lf.local_linear),
    ):
        sides = {
            str(columns): _smooth(model, *_data(rows // shrink, columns)) for columns in (2, 3)
        }
        times = (duration(result.seconds) for result in race(sides, 1).values())
        report.row(case, f"{rows // shrink:,}", *times)


def run(report: Report, shrink: int = 1) -> None:
    """`shrink` divides every size, for a quick check."""
    report.comparisons("Smoothers: fit, and predict at every row")
    _against_statsmodels(report, shrink)
    _against_scipy(report, shrink)
    _growth(report, shrink)
    _dimensions(report, shrink)
