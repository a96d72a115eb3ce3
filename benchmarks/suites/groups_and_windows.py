"""Grouped and rolling fits against the Polars plugins."""

from typing import Any

import numpy as np
import polars as pl

import linfast as lf
from harness import Report, Side
from libraries import polars_coefficients, polars_fits, polars_windows

# Rows, predictors, groups or window, and the least speed-up.
GROUPED = [
    (5_000_000, 4, 50_000, 5),
    (5_000_000, 4, 10, None),
    (10_000_000, 4, 1_000_000, None),
    (5_000_000, 1, 50_000, None),
    (1_000_000, 20, 10_000, None),
]
ROLLING = [
    (1_000_000, 4, 250, 5),
    (1_000_000, 4, 10, None),
    (1_000_000, 4, 100_000, None),
    (1_000_000, 1, 250, None),
    (200_000, 20, 250, None),
]

# The peers subtract rows and solve plain normal equations, so they keep fewer digits.
TOLERANCE = 1e-4


def make_frame(rows: int, predictors: int) -> tuple[pl.DataFrame, list[str]]:
    rng = np.random.default_rng(0)
    columns = {f"x{j}": rng.standard_normal(rows) for j in range(predictors)}
    y = 1 + sum(columns.values()) + rng.standard_normal(rows)
    return pl.DataFrame({**columns, "y": y}), list(columns)


def compare_groups(report: Report, rows: int, p: int, groups: int, target: float | None) -> None:
    frame, names = make_frame(rows, p)
    frame = frame.with_columns(g=np.random.default_rng(1).permutation(rows) % groups)
    formula = f"y ~ {' + '.join(names)}"

    def per_group(fit: pl.Expr) -> Side:
        def side() -> Any:
            column = frame.group_by("g").agg(b=fit).sort("g")["b"]
            return polars_coefficients(column, p)

        return side

    peers = {name: per_group(fit) for name, fit in polars_fits(names).items()}
    report.compare(
        f"{rows:,} x {p}, {groups:,} groups",
        lambda: lf.grouped(formula, frame, by="g").coef,
        peers if groups < 1_000_000 else {},  # they take minutes
        tolerance=TOLERANCE,
        target=target,
        rounds=3 if target else 1,
    )


def compare_windows(report: Report, rows: int, p: int, window: int, target: float | None) -> None:
    frame, names = make_frame(rows, p)
    formula, checked = f"y ~ {' + '.join(names)}", slice(window, None, 997)

    def per_row(fit: pl.Expr) -> Side:
        return lambda: polars_coefficients(frame.select(b=fit)["b"][checked], p)

    peers = {name: per_row(fit) for name, fit in polars_windows(names, window).items()}
    report.compare(
        f"{rows:,} x {p}, window of {window:,}",
        lambda: lf.rolling(formula, frame, window=window).coef[checked],
        peers,
        tolerance=TOLERANCE,
        target=target,
        rounds=3 if target else 1,
    )


def run(report: Report) -> None:
    report.comparisons("A fit for each group, with the rows in random order")
    for case in GROUPED:
        compare_groups(report, *case)
    report.comparisons("A fit for each window")
    for case in ROLLING:
        compare_windows(report, *case)
