"""The user's own functions, and lists of bases."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from linfast._basis.base import Basis, Place, Quantiles, check_size
from linfast._basis.expanded import Expanded
from linfast._data.chunk import Column, Doubles
from linfast._errors import fault_error


def as_basis(basis: Any) -> Basis:
    """From the `basis` argument of a model."""
    if isinstance(basis, Basis):
        return basis
    parts = list(basis) if isinstance(basis, list | tuple) else [basis]
    if not parts or not all(
        isinstance(part, Basis) or (callable(part) and not isinstance(part, type)) for part in parts
    ):
        raise TypeError(
            "basis must be lf.Polynomial(...), lf.BSpline(...), lf.RadialBasis(...), a function of"
            f" X, or a list of these, not {basis!r:.200}."
        )
    return Joined(
        [part if isinstance(part, Basis) else Function(part, k) for k, part in enumerate(parts)]
    )


class Function(Basis):
    """Takes some rows of X as doubles, and returns one column or several."""

    _computes = True

    def __init__(self, function: Callable[[Doubles], Any], position: int, width: int = 0) -> None:
        self._function, self._position, self._width = function, position, width
        name = getattr(function, "__name__", "")
        self._name = name if name.isidentifier() else f"h{position}"

    def _sized(self, x: Sequence[Column]) -> Basis:
        return Function(self._function, self._position, self._call(_doubles(x)).shape[1])

    def _call(self, x: Doubles) -> Doubles:
        with np.errstate(all="ignore"):
            result = np.asarray(self._function(x))
        if result.ndim == 0:
            result = np.broadcast_to(result, len(x))
        if result.dtype.kind not in "fiub" or result.ndim > 2 or len(result) != len(x):
            raise ValueError(
                f"The basis function {self._name} must return real numbers with a row for each of"
                f" the {len(x):,} rows that it is given, but returned {result.dtype} of shape"
                f" {result.shape}."
            )
        table = result[:, None] if result.ndim == 1 else result
        if self._width not in (0, table.shape[1]) or table.shape[1] == 0:
            raise ValueError(
                f"The basis function {self._name} must always return the same number of columns,"
                f" at least one, but returned {table.shape[1]}."
            )
        return table

    def _names(self, inputs: Sequence[str]) -> list[str]:
        if self._width == 1:
            return [self._name]
        return [f"{self._name}[{k}]" for k in range(self._width)]

    def _sources(self, inputs: int) -> list[int | None]:
        return [0 if inputs == 1 else None] * self._width

    def _expand(self, x: Sequence[Column], place: Place) -> list[Column | Expanded]:
        values = _doubles(x)
        result = self._call(values)
        with np.errstate(all="ignore"):
            if np.isfinite(values.sum() + result.sum()):
                return [Column(result)]
        table = values.reshape(len(values), -1)
        if (infinite := np.isinf(table).any(axis=1)).any():
            raise fault_error(
                "infinite", ("X", ""), place.start + int(infinite.argmax()), place.origin
            )
        missing = np.asarray(np.isnan(table).any(axis=1))
        if (undefined := ~missing & ~np.isfinite(result).all(axis=1)).any():
            raise ValueError(
                f"The basis function {self._name} is not finite in row"
                f" {place.start + undefined.argmax()}{place.origin}. Remove such rows, or change"
                " the function."
            )
        return [Column(result).hiding(missing)]

    def _arguments(self) -> dict[str, Any]:
        return {"function": self._function}

    def _state(self) -> dict[str, Any]:
        raise TypeError(
            f"This fit cannot be saved or pickled: its basis has your function {self._name}, and a"
            " linfast file holds no code. Use lf.Polynomial, lf.BSpline, lf.RadialBasis or a"
            " formula, or keep fit.coef."
        )


def _doubles(x: Sequence[Column]) -> Doubles:
    """Read-only, because it may be the user's own array."""
    arrays = [block.as_doubles() for block in x]
    values = arrays[0].view() if len(arrays) == 1 else np.array(arrays).T
    values.flags.writeable = False
    return values


class Joined(Basis):
    """The columns of several bases, side by side."""

    def __init__(self, parts: Sequence[Any]) -> None:
        self._parts = [p if isinstance(p, Basis) else Basis._restore(p) for p in parts]
        self._needs_quantiles = any(part._needs_quantiles for part in self._parts)
        self._computes = any(part._computes for part in self._parts)

    def _settled(self, quantiles: Quantiles) -> Basis:
        return Joined([part._settled(quantiles) for part in self._parts])

    def _sized(self, x: Sequence[Column]) -> Basis:
        return Joined([part._sized(x) for part in self._parts])

    def _names(self, inputs: Sequence[str]) -> list[str]:
        names: dict[str, None] = {}
        for k, part in enumerate(self._parts):
            for name in part._names(inputs):
                names[f"{name}_{k}" if name in names else name] = None
        check_size(len(names), "The basis")
        return list(names)

    def _sources(self, inputs: int) -> list[int | None]:
        return [source for part in self._parts for source in part._sources(inputs)]

    def _expand(self, x: Sequence[Column], place: Place) -> list[Column | Expanded]:
        return [block for part in self._parts for block in part._expand(x, place)]

    def _arguments(self) -> dict[str, Any]:
        return {"parts": self._parts}

    def _state(self) -> dict[str, Any]:
        return super()._state() | {"parts": [part._state() for part in self._parts]}
