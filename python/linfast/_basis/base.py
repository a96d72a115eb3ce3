"""What every basis can do."""

import abc
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from linfast._basis.expanded import Expanded
from linfast._data.chunk import Column, Doubles

MOST_COLUMNS = 10_000

# Given probabilities, reads the data and returns those quantiles, with a row for each input.
Quantiles = Callable[[Doubles], Doubles]


class Place(NamedTuple):
    """Where some rows lie, for messages."""

    start: int = 0
    origin: str = ""


class Basis(abc.ABC):
    """Immutable. What it learns from the data goes into a new basis."""

    _kinds: ClassVar[dict[str, type[Basis]]] = {}
    _needs_quantiles = False
    _computes = False  # it needs memory for each row at hand

    def __init_subclass__(cls) -> None:
        Basis._kinds[cls.__name__] = cls

    def _settled(self, quantiles: Quantiles) -> Basis:
        """The basis with its knots in place."""
        return self

    def _sized(self, x: Sequence[Column]) -> Basis:
        """The basis that knows how many columns it makes, given the first rows."""
        return self

    @abc.abstractmethod
    def _names(self, inputs: Sequence[str]) -> list[str]:
        """Of its columns. Refuses inputs that it cannot take."""

    @abc.abstractmethod
    def _sources(self, inputs: int) -> list[int | None]:
        """For each column, the input that a fault reported there lies in, if that is known."""

    @abc.abstractmethod
    def _expand(self, x: Sequence[Column], place: Place) -> list[Column | Expanded]: ...

    @abc.abstractmethod
    def _arguments(self) -> dict[str, Any]:
        """Plain values from which the constructor makes an equal basis."""

    def _state(self) -> dict[str, Any]:
        return {"kind": type(self).__name__, **self._arguments()}

    @staticmethod
    def _restore(state: dict[str, Any]) -> Basis:
        arguments = dict(state)
        return Basis._kinds[arguments.pop("kind")](**arguments)

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and self._arguments() == other._arguments()

    def __hash__(self) -> int:
        return hash(type(self))

    def __repr__(self) -> str:
        given = (f"{k}={v!r}" for k, v in self._arguments().items() if v is not None)
        return f"{type(self).__name__}({', '.join(given)})"


def check_size(columns: int, what: str) -> None:
    if columns > MOST_COLUMNS:
        raise ValueError(
            f"{what} would have {columns:,} columns, but a basis can have at most {MOST_COLUMNS:,}."
        )


def finite_numbers(argument: str, value: Any) -> Doubles:
    """A copy as doubles. Dates and durations count in seconds, as they do in the data."""
    try:
        array = np.asarray(value)
        if array.dtype.kind == "M":
            array = array - np.datetime64(0, "s")
        if array.dtype.kind == "m":
            array = array / np.timedelta64(1, "s")
        if array.dtype.kind not in "fiuO":
            raise TypeError
        array = np.array(array, np.float64)
    except TypeError, ValueError:
        raise TypeError(f"{argument} must be numbers, not {value!r:.200}.") from None
    if not np.isfinite(array).all():
        raise ValueError(f"{argument} must be finite numbers, not {value!r:.200}.")
    return array
