"""Warnings, errors, and the checks of simple arguments."""

import importlib
import operator
from collections.abc import Collection, Iterable
from typing import Any


class RankWarning(UserWarning):
    """Some columns depend on each other, so the data do not determine their coefficients."""


class ConvergenceWarning(UserWarning):
    """An iterative fit stopped short of an optimum that determines its coefficients."""


class SeparationWarning(UserWarning):
    """Some terms predict rows perfectly, so their coefficients have no finite estimate."""


class FormatError(ValueError):
    """A file is not a whole linfast file that this version can read."""


def require(module: str, extra: str, purpose: str) -> Any:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ImportError(
            f"{purpose} needs {module.partition('.')[0]}. Install it with linfast's {extra!r} "
            f'extra: pip install ".[{extra}]" in the linfast source folder.'
        ) from error


def listed(names: Iterable[object], most: int = 8) -> str:
    shown = [repr(name) for name in names]
    rest = f" and {len(shown) - most:,} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + rest


def suggestion(name: str, known: Collection[str], what: str) -> str:
    """A sentence that offers the nearest known name, or else lists them."""
    import difflib

    folded = {candidate.casefold().strip(): candidate for candidate in known}
    close = difflib.get_close_matches(name.casefold(), folded, n=1)
    return (
        f"Did you mean {folded[close[0]]!r}?" if close else f"The {what} are {listed(known, 20)}."
    )


def check_choice(argument: str, value: object, choices: tuple[str, ...]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{argument} must be one of {listed(choices)}, not {value!r}.")


def check_flag(argument: str, value: Any) -> bool:
    if value is True or value is False or (isinstance(value, int) and value in (0, 1)):
        return bool(value)
    if getattr(value, "dtype", None) == "bool" and value.ndim == 0:
        return bool(value)
    raise TypeError(f"{argument} must be True or False, not {value!r}.")


def check_count(argument: str, value: Any, least: int) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{argument} must be a whole number, not {value!r}.")
    if value < least:
        raise ValueError(f"{argument} must be at least {least}, not {value}.")
    return operator.index(value)


_FAULTS = {
    "missing": ("has a missing value", "Pass missing='drop' to leave such rows out."),
    "infinite": ("has an infinite value", "Remove the row, or replace the value."),
    "negative_weight": ("has a negative value", "Weights must be zero or positive."),
    "too_large": ("has values too large to square", "Rescale it, or the weights, to below 1e100."),
    "too_small": ("has values too small to square", "Rescale it, or the weights, to above 1e-100."),
}


def fault_error(kind: str, where: tuple[str, str], row: int | None, origin: str) -> ValueError:
    (problem, remedy), (argument, column) = _FAULTS[kind], where
    place = ", ".join(filter(None, ["" if row is None else f"row {row}{origin}", column]))
    return ValueError(f"{argument} {problem}{' in ' if place else ''}{place}. {remedy}")
