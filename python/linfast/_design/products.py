"""The product of the numbers in an interaction."""

import functools

import numpy as np

from linfast._data.chunk import Column
from linfast._design.base import Piece
from linfast._errors import fault_error


def multiply(names: tuple[str, ...], columns: list[Column], piece: Piece) -> Column:
    arrays = [column.as_doubles() for column in columns]
    with np.errstate(all="ignore"):
        product = functools.reduce(np.multiply, arrays)
        if np.isfinite(product.sum()):
            return Column(product)
    # Times zero, an infinity would pass as missing.
    for name, array in zip(names, arrays, strict=True):
        if (infinite := np.isinf(array)).any():
            raise fault_error(
                "infinite",
                ("The data", f"column {name!r}"),
                piece.start + int(infinite.argmax()),
                piece.origin,
            )
    return Column(product)
