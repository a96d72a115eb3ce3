"""The levels of a category, discovered as the rows go by."""

import collections
import itertools
import math
import re
import unicodedata
from collections.abc import Iterable
from typing import Any

import numpy as np

from linfast._data.chunk import Codes, Flags
from linfast._data.saved import as_list, expect
from linfast._data.values import Labels, Level, Values, as_level

MAX_LEVELS = 10_000

_NUMBER = re.compile(
    r"\s*[-+\u2212(]?([$€£¥₹]|R\$)?\s?[.,]?\d[\d.,'\s]*([eE][-+]?\d+)?\s?[%$€£)-]?\s*"
)
_QUANTITY = re.compile(
    r"\s*[-+\u2212]?\d+(?P<fraction>[.,]\d+)*\s?(?!(st|nd|rd|th)\b)"
    r"(?P<unit>°?[^\W\d_]{1,10}(/[^\W\d_]+)?[23.]?|°)\s*"
)
_FEW_QUANTITIES = 12  # so "36 months" and "60 months" are a category


def looks_numeric(value: Any) -> bool:
    """Whether this is a number, or text that spells one in some convention."""
    return (
        bool(_NUMBER.fullmatch(value)) if isinstance(value, str) else isinstance(value, int | float)
    )


def _sort_key(level: Level) -> tuple[bool, Any]:
    return isinstance(level, str), level


def _identity(level: Level) -> str:
    """12, 12.0 and "12" are one level: the type often depends on the chunk or the file."""
    if isinstance(level, str):
        return unicodedata.normalize("NFC", level)  # an accent can be encoded in two ways
    return str(int(level) if level % 1 == 0 else level)


class Levels:
    """Immutable. A level's number is its position in `values`, and never changes."""

    def __init__(self, values: Iterable[Level] = (), declared: Iterable[Level] = ()) -> None:
        self.values = list(values)
        self.declared = list(declared)  # the user's order, if it is not the sorted one
        self._numbers = {_identity(value): number for number, value in enumerate(self.values)}
        self._last_seen: tuple[list[Any], Codes] = [], np.zeros(0, np.int32)

    @staticmethod
    def restore(values: Any, declared: Any) -> Levels:
        levels = Levels(*(as_list(saved, str, int, float, bool) for saved in (values, declared)))
        expect(len(levels._numbers) == len(levels) <= MAX_LEVELS, "the levels are not valid")
        return levels

    def __len__(self) -> int:
        return len(self.values)

    def numbers(self, values: Iterable[Level]) -> list[int]:
        """-1 for a value that is no level."""
        return [self._numbers.get(_identity(value), -1) for value in values]

    def including(self, values: Iterable[Level], declared: list[Level], name: str) -> Levels:
        new = [
            value
            for key, value in {_identity(v): v for v in values}.items()
            if key not in self._numbers
        ]
        if not new and (self.declared or not declared):
            return self
        check_level_count(len(self) + len(new), name)
        return Levels(self.values + new, self.declared or declared)

    def learn(self, labels: Labels, name: str) -> tuple[Levels, Codes]:
        """These levels and the new ones among the labels, and each row's number."""
        seen, numbers = self._last_seen
        if labels.values == seen:  # as for each piece of a categorical column
            return self, labels.look_up(numbers, -1, np.int32)
        if len(labels.values) > MAX_LEVELS:
            check_level_count(int(labels.used().sum()), name)
        values, known = list(map(as_level, labels.values)), self
        if -1 in self.numbers(values):
            if any(infinite := [value in (math.inf, -math.inf) for value in values]):
                row = labels.look_up(infinite, False, bool).argmax()
                raise ValueError(f"{name} has an infinite value in row {row}.")
            ordered = labels.ordered and values != sorted(values, key=_sort_key)
            known = self.including(
                itertools.compress(values, labels.used()), values if ordered else [], name
            )
        numbers = np.array(known.numbers(values), np.int32)
        if -1 not in numbers:
            known._last_seen = labels.values, numbers
        return known, labels.look_up(numbers, -1, np.int32)

    def in_order(self, present: Flags) -> list[int]:
        """The numbers of the levels that are present: declared ones first, then the rest sorted."""
        place = {number: position for position, number in enumerate(self.numbers(self.declared))}
        return sorted(
            np.flatnonzero(present).tolist(),
            key=lambda n: (place.get(n, len(self.declared)), _sort_key(self.values[n])),
        )


def check_level_count(count: int, name: str) -> None:
    if count > MAX_LEVELS:
        raise ValueError(
            f"{name!r} has more than {MAX_LEVELS:,} levels, the most that a category or an "
            "interaction can have. If it is an identifier, leave it out, or pass it as cluster."
        )


def _check_no_units(values: list[Any], name: str) -> None:
    """Refuses measurements: most values have a unit, and they have fractions or are many."""
    found = [match for v in values if isinstance(v, str) and (match := _QUANTITY.fullmatch(v))]
    if 2 * len(found) <= len(values):
        return
    alike = max(collections.Counter(match["unit"] for match in found).values())
    if any(m["fraction"] for m in found) or alike > max(_FEW_QUANTITIES, len(values) / 2):
        raise ValueError(
            f"Column {name!r} looks like numbers with a unit, such as {found[0].string!r}. Remove"
            f" the unit or, if it is a category, give it a categorical type or write C({name}) in"
            " a formula."
        )


def check_target(values: Values, name: str) -> None:
    """Says how to fit a target of two words, such as yes and no."""
    if isinstance(values, Labels) and len(values.values) == 2 and values.used().any():
        first, second = values.values
        if not (looks_numeric(first) or looks_numeric(second)):
            raise TypeError(
                f"The target {name!r} holds {first!r} and {second!r}, but must hold numbers. For"
                f" 0 and 1, write I({name} == {second!r})."
            )


def check_not_numbers(labels: Labels, name: str, first_row: int) -> None:
    """Refuses text that is mostly numbers, unless it is all plain codes such as "02134"."""
    sample = labels.values[:1000]
    if labels.declared or all(isinstance(v, str) and v.isdecimal() for v in sample):
        return
    _check_no_units(sample, name)
    numeric = list(map(looks_numeric, sample))
    if 2 * sum(numeric) <= len(sample):
        codes = labels.codes[:10_000]
        rows = np.bincount(codes[(codes >= 0) & (codes < len(sample))], minlength=len(sample))
        if 10 * (rows @ numeric) <= 9 * rows.sum():  # few values, such as 0 and 1, in most rows
            return
    strays = [not looks_numeric(value) for value in labels.values]
    if not any(strays):
        strays = [isinstance(value, str) and not value.isdecimal() for value in labels.values]
    row = int(labels.look_up(strays, False, bool).argmax())
    raise ValueError(
        f"Column {name!r} looks like numbers, but row {first_row + row} holds the text "
        f"{labels.values[labels.codes[row]]!r}. Convert it to numbers or, if it is a category, "
        f"give it a categorical type or write C({name}) in a formula."
    )
