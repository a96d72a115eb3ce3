"""The tables of sums that a formula's terms call for."""

import functools
from collections.abc import Container, Mapping, Sized
from typing import NamedTuple

import numpy as np

from linfast._data.chunk import Codes
from linfast._formula.coding import Product, code_terms


class Grid(NamedTuple):
    """What the core sums for a product: each combination of levels, times the numbers."""

    categories: tuple[str, ...]
    numbers: tuple[str, ...]
    part: int = 0  # which column of the numbers' product, where a basis makes several


def grid_of(product: Product, categories: Container[str]) -> Grid:
    names = sorted(name for name, _ in product)
    return Grid(
        tuple(n for n in names if n in categories), tuple(n for n in names if n not in categories)
    )


@functools.lru_cache(64)
def grids_of(terms: tuple[tuple[str, ...], ...], categories: tuple[str, ...]) -> tuple[Grid, ...]:
    """They serve a model with or without an intercept.

    Each category also has a grid of its own, which tells what levels occur.
    """
    products = [p for intercept in (True, False) for p in code_terms(terms, categories, intercept)]
    own = [((name, False),) for name in categories]
    return tuple(dict.fromkeys(grid_of(product, categories) for product in products + own))


def cells_of(
    categories: tuple[str, ...], codes: Mapping[str, Codes], levels: Mapping[str, Sized]
) -> Codes:
    """Each row's combination of levels, or -1 if one of them is missing."""
    cell = codes[categories[0]]
    for name in categories[1:]:
        combined = cell * np.int32(len(levels[name])) + codes[name]
        cell = np.where((cell | codes[name]) < 0, np.int32(-1), combined)
    return cell
