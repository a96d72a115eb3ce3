"""Gaussian bumps."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from linfast._basis.base import Basis, Place, check_size, finite_numbers
from linfast._basis.expanded import Expanded
from linfast._data.chunk import Column, Doubles


class RadialBasis(Basis):
    """exp(-|x - center|^2 / (2 width^2)) for each center.

    Args:
        centers: A row for each center and a column for each column of X; or a flat list, if X has
            one column.
        width: A number, or one for each column of X.
    """

    def __init__(self, centers: Any, width: Any) -> None:
        points, widths = finite_numbers("centers", centers), finite_numbers("width", width)
        if points.ndim not in (1, 2) or points.size == 0:
            raise ValueError(
                "centers must be a list of positions, or a matrix with a row for each, but has"
                f" shape {points.shape}."
            )
        check_size(len(points), "The radial basis")
        self._centers = points.reshape(len(points), -1)
        if widths.shape not in ((), self._centers.shape[1:]):
            raise ValueError(
                f"width must be a number, or one for each of the {self._centers.shape[1]} columns"
                f" of the centers, but has shape {widths.shape}."
            )
        if not (widths > 1e-300).all():
            raise ValueError(f"width must be positive, not {width!r}.")
        self._widths = np.broadcast_to(widths, self._centers.shape[1:])

    @property
    def centers(self) -> Doubles:
        return self._centers.copy()

    def _names(self, inputs: Sequence[str]) -> list[str]:
        if len(inputs) != len(self._widths):
            raise ValueError(
                f"X has {len(inputs)} columns, but the centers have {len(self._widths)}. Give a"
                " row for each center, with a value for each column of X."
            )
        return [f"rbf[{k}]" for k in range(len(self._centers))]

    def _sources(self, inputs: int) -> list[int | None]:
        count = len(self._centers)
        return [k if k < inputs <= count else None for k in range(count)]

    def _expand(self, x: Sequence[Column], place: Place) -> list[Column | Expanded]:
        tables = np.sqrt(0.5) / self._widths, self._centers.ravel()
        return [Expanded(tuple(x), "radial", tables, len(self._centers))]

    def _arguments(self) -> dict[str, Any]:
        return {"centers": self._centers.tolist(), "width": self._widths.tolist()}
