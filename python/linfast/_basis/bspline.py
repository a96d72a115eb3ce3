"""B-splines, as a table of polynomial pieces."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from linfast._basis.base import Basis, Place, Quantiles, check_size, finite_numbers
from linfast._basis.expanded import Expanded, single_columns
from linfast._data.chunk import Column, Doubles
from linfast._errors import check_choice, check_count, check_flag

_MOST_DEGREE = 7


class BSpline(Basis):
    """A spline of each column of X. Give `df` or `knots`.

    Args:
        df: The number of basis functions for each column. The knots lie at evenly spaced quantiles.
        knots: The inner knots: one list for all columns, or a list for each.
        degree: Of the pieces.
        bounds: (low, high), the outer knots, or such a pair for each column. By default, and in
            the place of None, the least and the greatest value in the data.
        extrapolation: Outside the bounds the curve is "linear", "constant", or the last piece's
            "polynomial".
        include_intercept: Whether to keep the first function, so that the basis spans a constant.
    """

    def __init__(
        self,
        df: Any = None,
        *,
        knots: Any = None,
        degree: int = 3,
        bounds: Any = None,
        extrapolation: str = "linear",
        include_intercept: bool = False,
    ) -> None:
        if knots is None and np.ndim(df):
            df, knots = None, df
        if (df is None) == (knots is None):
            raise ValueError("A spline needs either df or knots, as in df=8 or knots=[1, 2, 5].")
        check_choice("extrapolation", extrapolation, ("linear", "constant", "polynomial"))
        self._degree, self._extrapolation = check_count("degree", degree, 0), extrapolation
        if degree > _MOST_DEGREE:
            raise ValueError(f"A spline's degree can be at most {_MOST_DEGREE}, not {degree}.")
        self._first = 0 if check_flag("include_intercept", include_intercept) else 1
        self._df = None if df is None else check_count("df", df, max(1, degree + 1 - self._first))
        check_size(self._df or 0, "The spline")

        self._knots = [np.sort(_flat("knots", row)).tolist() for row in _rows(knots)]
        self._bounds = [_pair(row) for row in _rows((None, None) if bounds is None else bounds)]
        self._needs_quantiles = df is not None or any(None in pair for pair in self._bounds)
        for row in self._knots:
            check_size(len(row), "The spline")
            if len(row) + degree < self._first:
                raise ValueError("A spline of degree 0 needs at least one knot.")
        if not self._needs_quantiles:
            self._inputs = max(len(self._knots), len(self._bounds))
            for inner, (low, high) in self._columns(self._inputs):
                _check_knots(inner, low, high, degree)

    @property
    def knots(self) -> list[list[float]]:
        """The inner knots: a list for each column, or one for all. Empty until they are placed."""
        return [list(row) for row in self._knots]

    @property
    def bounds(self) -> list[tuple[Any, ...]]:
        """The outer knots: a pair for each column, or one for all."""
        return [tuple(pair) for pair in self._bounds]

    def _columns(self, inputs: int) -> list[tuple[list[float], list[Any]]]:
        """The knots and the bounds of each input."""
        lists: list[Any] = []
        for argument, rows in (("knots", self._knots or [[]]), ("bounds", self._bounds)):
            if len(rows) not in (1, inputs):
                raise ValueError(
                    f"The spline has {argument} for {len(rows)} columns, not {inputs}."
                )
            lists.append(rows * (inputs // len(rows)))
        return list(zip(*lists, strict=True))

    def _settled(self, quantiles: Quantiles) -> Basis:
        if not self._needs_quantiles:
            return self
        inner = 0 if self._df is None else self._df - self._degree - 1 + self._first
        found = quantiles(np.linspace(0, 1, inner + 2)).tolist()
        knots, bounds = [], []
        for (given, (low, high)), (least, *middle, most) in zip(
            self._columns(len(found)), found, strict=True
        ):
            low, high = least if low is None else low, most if high is None else high
            # Tied quantiles would make functions that are zero everywhere, or a curve with jumps.
            knots.append(given or sorted({knot for knot in middle if low < knot < high}))
            bounds.append((low, high))
        return self._restore(self._state() | {"df": None, "knots": knots, "bounds": bounds})

    def _numbers(self, inputs: int) -> list[range]:
        """Of the functions of each input."""
        numbers = [range(self._first, len(k) + self._degree + 1) for k, _ in self._columns(inputs)]
        check_size(sum(map(len, numbers)), "The spline")
        return numbers

    def _names(self, inputs: Sequence[str]) -> list[str]:
        numbers = zip(inputs, self._numbers(len(inputs)), strict=True)
        return [f"bs({name})[{k}]" for name, of_input in numbers for k in of_input]

    def _sources(self, inputs: int) -> list[int | None]:
        return [j for j, of_input in enumerate(self._numbers(inputs)) for _ in of_input]

    @functools.cached_property
    def _tables(self) -> list[tuple[int, Doubles, Doubles]]:
        return [
            _pieces(inner, low, high, self._degree, self._extrapolation)
            for inner, (low, high) in self._columns(self._inputs)
        ]

    def _expand(self, x: Sequence[Column], place: Place) -> list[Column | Expanded]:
        columns = single_columns(x)
        return [
            Expanded((column,), "piecewise", self._tables[j % self._inputs], len(kept), kept.start)
            for j, (column, kept) in enumerate(
                zip(columns, self._numbers(len(columns)), strict=True)
            )
        ]

    def _arguments(self) -> dict[str, Any]:
        return {
            "df": self._df,
            "knots": self._knots or None,
            "degree": self._degree,
            "bounds": self._bounds,
            "extrapolation": self._extrapolation,
            "include_intercept": not self._first,
        }


def _rows(value: Any) -> list[Any]:
    """A list of lists as it is, and anything else as the only row."""
    if value is None:
        return []
    first: Any = next(iter(value), None) if np.iterable(value) else None
    return list(value) if np.ndim(first) else [value]


def _flat(argument: str, row: Any) -> Doubles:
    numbers = finite_numbers(argument, row)
    if numbers.ndim != 1:
        raise ValueError(f"{argument} must be a list of positions, not {row!r:.200}.")
    return numbers


def _pair(row: Any) -> list[float | None]:
    if np.shape(row) != (2,):
        raise ValueError(f"bounds must be a pair (low, high), not {row!r:.200}.")
    return [None if end is None else float(finite_numbers("bounds", end)) for end in row]


def _check_knots(inner: list[float], low: float, high: float, degree: int) -> None:
    if not low < high:
        raise ValueError(
            f"A spline needs a range of values, but its bounds are {low:g} and {high:g}. Leave out"
            " a column that is constant."
        )
    if inner and not low < inner[0] <= inner[-1] < high:
        raise ValueError(
            f"The knots must lie strictly between the bounds {low:g} and {high:g}, but run from"
            f" {inner[0]:g} to {inner[-1]:g}. List only the inner knots, or give wider bounds."
        )
    if any(a == b for a, b in zip(inner, inner[degree + 1 :], strict=False)):
        raise ValueError(f"A knot can be repeated at most {degree + 1} times.")


def _pieces(
    inner: list[float], low: float, high: float, degree: int, extrapolation: str
) -> tuple[int, Doubles, Doubles]:
    """The tables of a `Piecewise`, from the Cox-de Boor recurrence applied to polynomials."""
    order = degree + 1
    knots = np.array([low] * order + inner + [high] * order)
    spans = np.flatnonzero(np.diff(knots))
    breaks = np.append(knots[spans], high)
    spans, anchors = np.r_[spans[0], spans, spans[-1]], np.r_[low, breaks]
    widths = knots[spans + 1] - knots[spans]

    # [piece, function, power of (x - anchor) / width]
    table = np.zeros((len(spans), order, order))
    table[:, 0, 0] = 1
    for k in range(1, order):
        lower, table = table, np.zeros_like(table)
        for f in range(k):
            left, right = knots[spans + f + 1 - k], knots[spans + f + 1]
            function, length = lower[:, f], right - left
            slope = np.roll(function, 1, axis=1) * (widths / length)[:, None]
            table[:, f] += function * ((right - anchors) / length)[:, None] - slope
            table[:, f + 1] += function * ((anchors - left) / length)[:, None] + slope
    table[[0, -1], :, {"constant": 1, "linear": 2}.get(extrapolation, order) :] = 0
    powers = table[:, :, ::-1].reshape(len(spans), -1)
    return order, breaks, np.column_stack([anchors, 1 / widths, spans - degree, powers]).ravel()
