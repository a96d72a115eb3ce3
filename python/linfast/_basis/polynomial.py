"""Powers and their products."""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from linfast._basis.base import Basis, Place, check_size
from linfast._basis.expanded import Expanded
from linfast._data.chunk import Array, Column
from linfast._errors import check_count, check_flag

_MOST_DEGREE = 32


class Polynomial(Basis):
    """The plain powers of the columns of X, from 1 up to `degree`.

    Args:
        interactions: Whether to include the products of different columns, up to that total degree.
    """

    def __init__(self, degree: int, *, interactions: bool = True) -> None:
        self._degree = check_count("degree", degree, 1)
        self._interactions = check_flag("interactions", interactions)
        if degree > _MOST_DEGREE:
            raise ValueError(
                f"degree can be at most {_MOST_DEGREE}, not {degree}. A spline bends more safely."
            )

    @property
    def degree(self) -> int:
        return self._degree

    def _factors(self, inputs: int) -> Array:
        return _factor_table(inputs, self._degree, self._interactions)

    def _names(self, inputs: Sequence[str]) -> list[str]:
        names = []
        for row in self._factors(len(inputs)).tolist():
            powers = [(inputs[j], len(list(run))) for j, run in itertools.groupby(row) if j >= 0]
            names.append(":".join(f"{name}^{k}" if k > 1 else name for name, k in powers))
        return names

    def _sources(self, inputs: int) -> list[int | None]:
        return [row[0] if row[0] == max(row) else None for row in self._factors(inputs).tolist()]

    def _expand(self, x: Sequence[Column], place: Place) -> list[Column | Expanded]:
        table = self._factors(sum(block.width for block in x))
        return [Expanded(tuple(x), "products", (table,), len(table))]

    def _arguments(self) -> dict[str, Any]:
        return {"degree": self._degree, "interactions": self._interactions}


@functools.lru_cache(16)
def _factor_table(inputs: int, degree: int, interactions: bool) -> Array:
    """For each column the inputs that it multiplies, in ascending order and padded with -1."""
    columns = math.comb(inputs + degree, degree) - 1 if interactions else inputs * degree
    check_size(columns, f"A polynomial of degree {degree} in {inputs:,} columns")
    rows: list[tuple[int, ...]] = []
    for k in range(1, degree + 1):
        if interactions:
            rows += itertools.combinations_with_replacement(range(inputs), k)
        else:
            rows += ((j,) * k for j in range(inputs))
    return np.array([row + (-1,) * (degree - len(row)) for row in rows], np.intp)
