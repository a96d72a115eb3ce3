"""Checks of the values in a saved file. `lf.load` turns their errors into a `FormatError`."""

from typing import Any

import numpy as np

from linfast._data.chunk import Array


def expect(holds: object, problem: str) -> None:
    if not holds:
        raise ValueError(problem)


def as_count(value: Any, least: int = 0) -> int:
    expect(type(value) is int and least <= value < 2**63, f"{value!r:.50} is not a valid count")
    return int(value)


def as_list(values: Any, *types: type) -> list[Any]:
    expect(
        isinstance(values, list | tuple) and set(map(type, values)) <= set(types),
        "a list holds values of the wrong type",
    )
    return list(values)


def as_array(value: Any, kind: str, *shape: int | None) -> Array:
    """`kind` is NumPy's letter for the type. None stands for any length."""
    expect(
        isinstance(value, np.ndarray)
        and (value.dtype.kind, value.ndim) == (kind, len(shape))
        and all(wanted in (None, found) for wanted, found in zip(shape, value.shape, strict=True)),
        "an array has the wrong type or shape",
    )
    return np.asarray(value)
