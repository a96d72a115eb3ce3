"""`ols` beside other libraries, in time and memory. Draws the README's chart."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import polars as pl
from sklearn.linear_model import LinearRegression

import linfast as lf
import machine
from harness import Report, Side, duration, race, require_close
from libraries import intel, polars_fits
from suites.arrays import problem, shortcut

SHAPES = [(10_000_000, 4), (2_000_000, 32), (500_000, 100)]


def sides(X: np.ndarray, y: np.ndarray) -> dict[str, Side]:
    found: dict[str, Side] = {
        "linfast": lambda: lf.ols(X, y).slopes,
        "NumPy shortcut": lambda: shortcut(X, y),
        "np.linalg.lstsq": lambda: np.linalg.lstsq(X, y, rcond=None)[0],
        "scikit-learn": lambda: LinearRegression().fit(X, y).coef_,
    }
    if intel():
        found["scikit-learn-intelex"] = lambda: intel().LinearRegression().fit(X, y).coef_
    frame = pl.from_numpy(X)
    if (expression := polars_fits(frame.columns).get("polars-ds")) is not None:
        frame = frame.with_columns(y=y)
        found["polars-ds"] = lambda: frame.select(expression).item().to_numpy()[:-1]
    return found


def draw(times: dict[str, dict[str, float]]) -> None:
    figure, panels = plt.subplots(
        1, len(times), figsize=(10, 2.6), sharey=True, layout="constrained"
    )
    order = sorted(
        next(iter(times.values())), key=lambda name: sum(t[name] for t in times.values())
    )
    panel: Any
    for panel, (shape, seconds) in zip(panels, times.items(), strict=True):
        bars = panel.barh(
            order,
            [seconds[name] for name in order],
            color=["C0" if name == "linfast" else "0.75" for name in order],
        )
        panel.bar_label(bars, [duration(seconds[name]) for name in order], padding=3)
        panel.set(
            title=shape,
            xlim=(0, 1.35 * max(seconds.values())),
            xticks=[],
            ylim=(len(order) - 0.4, -0.6),
        )
        panel.spines[["top", "right", "bottom"]].set_visible(False)
        panel.tick_params(left=False)
    figure.savefig(machine.ROOT / "docs" / "speed.png", dpi=110)


def run(report: Report) -> None:
    pool = np.random.default_rng().standard_normal(max(n * (p + 1) for n, p in SHAPES))
    report.table(
        "Beside other libraries", "n x p", "library", "time", "linfast's speed-up", "extra memory"
    )
    times = {}
    for n, p in SHAPES:
        contestants = sides(*problem(pool, n, p))
        results = race(contestants, rounds=2)
        times[shape := f"{n:,} x {p}"] = {name: result.seconds for name, result in results.items()}
        for name, (seconds, answer) in results.items():
            require_close(answer, results["linfast"].answer, 1e-4, name)
            memory = machine.extra_megabytes(contestants[name])
            report.row(
                shape,
                name,
                duration(seconds),
                f"{seconds / results['linfast'].seconds:.1f}x",
                f"{memory:,.1f} MB",
            )
    draw(times)
