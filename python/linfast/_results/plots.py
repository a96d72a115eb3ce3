"""Pictures of a fit, by Matplotlib."""

from typing import Any

import numpy as np

from linfast._data.chunk import Doubles
from linfast._errors import require
from linfast._results.summary import printable

_MOST_COEFFICIENTS = 150
_MOST_POINTS = 5000
_COLUMNS, _ROWS = 160, 110


def _axes(ax: Any, height: float = 4.5) -> Any:
    pyplot = require("matplotlib.pyplot", "plot", "plot")
    return ax or pyplot.subplots(figsize=(7, height), layout="constrained")[1]


def plot_coefficients(
    ax: Any, names: list[str], coef: Doubles, low: Doubles, high: Doubles, label: str
) -> Any:
    shown = np.arange(len(names))
    if len(names) > _MOST_COEFFICIENTS:
        with np.errstate(all="ignore"):
            shown = np.sort(np.argsort(-abs(coef) / (high - low))[:_MOST_COEFFICIENTS])
        label += f" (the {len(shown)} most significant of {len(names):,})"
    ax = _axes(ax, 1.2 + 0.22 * len(shown))
    places = np.arange(len(shown))
    ax.axvline(0, color="0.6", linewidth=0.8)
    ax.hlines(places, low[shown], high[shown], color="C0")
    ax.plot(coef[shown], places, "o", color="C0", markersize=4)
    ax.set_yticks(places, [printable(names[j]) for j in shown], parse_math=False)
    ax.set_ylim(len(shown) - 0.5, -0.5)
    ax.set_xlabel(printable(label), parse_math=False)
    ax.grid(axis="y", color="0.93")
    ax.set_axisbelow(True)
    return ax


def _bin(values: Doubles, count: int) -> tuple[Any, Doubles]:
    low, high = values.min(), values.max()
    if high - low <= 1e-12 * abs(low):
        low, high = low - max(0.5, 1e-6 * abs(low)), high + max(0.5, 1e-6 * abs(low))
    index = ((values - low) * (count / (high - low))).astype(np.int32)
    return np.minimum(index, count - 1, out=index), np.linspace(low, high, count + 1)


def _means(bins: Any, *columns: Doubles) -> list[Doubles]:
    """Of each column, over runs of bins that hold enough rows for a steady line."""
    rows, least = np.bincount(bins), max(5, 2 * len(bins) ** 0.5)
    starts, held = [0], 0
    for next_bin, count in enumerate(rows[:-1].tolist(), 1):
        held += count
        if held >= least and rows[next_bin:].sum() >= least:
            starts.append(next_bin)
            held = 0
    sizes = np.add.reduceat(rows, starts)
    return [np.add.reduceat(np.bincount(bins, column), starts) / sizes for column in columns]


def plot_residuals(ax: Any, fitted: Doubles, residuals: Doubles, target: str) -> Any:
    """A scatter of few rows, or the counts on a grid of many, under the mean residual."""
    if not (present := ~np.isnan(residuals)).any():
        raise ValueError("There are no rows to plot.")
    if not present.all():
        fitted, residuals = fitted[present], residuals[present]
    ax, many = _axes(ax), len(fitted) > _MOST_POINTS
    across, x_edges = _bin(fitted, _COLUMNS)
    if many:
        up, y_edges = _bin(residuals, _ROWS)
        counts = np.bincount(up * _COLUMNS + across, minlength=_ROWS * _COLUMNS).reshape(
            _ROWS, _COLUMNS
        )
        mesh = ax.pcolormesh(
            x_edges, y_edges, np.ma.masked_equal(counts, 0), norm="log", rasterized=True
        )
        ax.figure.colorbar(mesh, ax=ax, label="rows")
    else:
        ax.plot(fitted, residuals, ".", color="C0", alpha=0.6, markersize=4)
    ax.axhline(0, color="0.5", linewidth=0.8)
    ax.plot(*_means(across, fitted, residuals), color="C3", label="mean residual")
    ax.set_xlabel(f"Fitted {printable(target)}", parse_math=False)
    ax.set_ylabel("Residual")
    ax.legend(loc="upper right")
    return ax
