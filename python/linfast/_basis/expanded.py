"""Columns that the core computes from others. `cpp/bindings/basis.cpp` reads them."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from linfast._data.chunk import Column, Flags


@dataclasses.dataclass(frozen=True)
class Expanded:
    """`width` functions of the inputs, from number `first` on."""

    inputs: tuple[Column | Expanded, ...]
    kind: str  # "products", "piecewise" or "radial"
    tables: tuple[Any, ...]  # as in cpp/kernels/expansion.hpp
    width: int
    first: int = 0

    @property
    def rows(self) -> int:
        return self.inputs[0].rows

    def column(self, j: int) -> Expanded:
        return dataclasses.replace(self, width=1, first=self.first + j)

    def mapped(self, take: Callable[[Any], Any]) -> Expanded:
        """The same functions of take(input), which picks some rows."""
        return dataclasses.replace(self, inputs=tuple(map(take, self.inputs)))

    def slice(self, start: int, stop: int) -> Expanded:
        return self.mapped(lambda x: x.slice(start, stop))

    def missing(self) -> Flags | None:
        """The rows in which an input is missing, or None if there are none."""
        return any_missing(self.inputs)


def any_missing(columns: Sequence[Any]) -> Flags | None:
    """The rows in which any of the columns is missing, or None if there are none."""
    found = [
        flags if flags.ndim == 1 else flags.any(axis=1)
        for column in columns
        if (flags := column.missing()) is not None
    ]
    return functools.reduce(np.logical_or, found) if found else None


def single_columns(columns: Sequence[Column]) -> list[Column]:
    """Views of each column of some blocks."""
    singles = []
    for block in columns:
        if block.values.ndim == 1:
            singles.append(block)
            continue
        for j in range(block.width):
            hidden = None if block.hidden is None else block.hidden[:, j]
            singles.append(block._replace(values=block.values[:, j], hidden=hidden))
    return singles


def outer_product(factors: Sequence[Column | Expanded]) -> Expanded:
    """Each way to multiply one column of each factor. The last factor varies fastest."""
    widths = [factor.width for factor in factors]
    table = np.indices(widths).reshape(len(widths), -1).T + np.cumsum([0, *widths[:-1]])
    return Expanded(tuple(factors), "products", (table,), len(table))
