"""Decides from a CSV column's first cells what it holds. Where they do not tell, it refuses."""

import collections
import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

from linfast._data.values import Level, read_time
from linfast._formula.levels import looks_numeric

# These patterns mean the same to Python and to DuckDB.
_WHOLE = r"[-+]?[0-9]+"
_PLAIN = r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?|[-+]?(?i:inf|infinity|nan)"
_ISO_TIME = r"\d{4}[-/]\d\d[-/]\d\d([ T]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[-+]\d\d(:?\d\d)?)?)?"
_ANY_DATE = (
    r"(\d{1,4}[-/.]\d\d?[-/.]\d{1,4}|\d\d?[- ][A-Z][a-z]{2,8}[- ]\d{2,4}|[A-Z][a-z]{2,8} \d\d?,"
    r" \d{4})([ T].*)?"
)
_SPACES = " \u00a0\u202f'"
_OTHER_MARK = {".": ",", ",": "."}

STRAY_ADVICE = (
    "Correct it or, if it marks a missing value, pass lf.CSV(path, missing=[...]), "
    "or --missing on the command line."
)


def _number_pattern(decimal: str) -> str:
    grouped = f"[1-9][0-9]{{0,2}}([{_OTHER_MARK[decimal]}{_SPACES}][0-9]{{3}})+"
    return (
        f"[-+\u2212]?(({grouped}|[0-9]+)([{decimal}][0-9]*)?|[{decimal}][0-9]+)([eE][-+]?[0-9]+)?"
    )


_NUMBERS = {decimal: re.compile(_number_pattern(decimal)) for decimal in _OTHER_MARK}


class Reading(NamedTuple):
    stored: str  # the type that the parser gives the cells
    sql: str  # what to make of them
    decimal: str | None = None  # of labels that are numbers
    is_time: bool = False  # of labels that are dates
    is_whole: bool = False  # of numbers whose first cells are integers


def quote_text(text: str) -> str:
    """As an SQL string."""
    return "'" + text.replace("'", "''") + "'"


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark that the cells prove, if they prove just one. "1,234" proves none."""
    marks = (
        [mark for mark, pattern in _NUMBERS.items() if pattern.fullmatch(cell)] for cell in cells
    )
    proven = {found[0] for found in marks if len(found) == 1}
    return proven.pop() if len(proven) == 1 else None


def _label_number(text: str, decimal: str) -> int | float | None:
    """The number, if this is its one plain spelling. So 1.1 and 1.10 never become one label."""
    plain = text.replace(decimal, ".")
    if not re.fullmatch(r"-?[0-9]{1,18}(\.[0-9]+)?", plain) or _OTHER_MARK[decimal] in text:
        return None
    number = float(plain) if "." in plain else int(plain)
    return number if repr(number) == plain else None


def to_label(cell: str, decimal: str | None, missing: set[str]) -> Level | None:
    """Numbers become numbers if `decimal` is given, so that they sort as such."""
    text = cell.rstrip("\0").strip().replace("\u00a0", " ")
    if text in missing:
        return None
    number = _label_number(text, decimal) if decimal else None
    return text if number is None else number


def _mostly(test: Callable[[str], object], counts: collections.Counter[str]) -> bool:
    """Whether half of the cells pass, or half of the distinct values."""
    passed = [count for value, count in counts.items() if test(value)]
    return bool(passed) and (2 * len(passed) >= len(counts) or 2 * sum(passed) >= counts.total())


def _all_match(pattern: str, cells: Iterable[str]) -> bool:
    return all(map(re.compile(pattern).fullmatch, cells))


class Conventions(NamedTuple):
    """What holds for the whole file."""

    missing: set[str]
    chosen_mark: str | None  # by the user
    proven_mark: str | None  # by the first rows of the columns in use
    separator: str


def choose_reading(
    column: str, name: str, cells: list[str], file: Conventions, as_label: bool
) -> Reading:
    """`column` is the SQL name of the column that the user knows as `name`."""
    counts = collections.Counter(
        text for cell in cells if (text := cell.strip()) not in file.missing
    )
    values = list(counts)
    is_numeric = _mostly(lambda v: looks_numeric(v) or re.fullmatch(_PLAIN, v), counts)
    is_whole = _all_match(_WHOLE, values)
    mark = file.chosen_mark or decimal_mark(values) or file.proven_mark

    def checked(pattern: str, kind: str, conversion: str) -> Reading:
        cell = f"trim({column}, ' ' || chr(9) || chr(160))"
        complaint = quote_text(f"column {name!r} holds {kind}, but a later row has '")
        return Reading(
            "VARCHAR",
            f"CASE WHEN {column} IS NULL OR {cell} IN ({', '.join(map(quote_text, file.missing))})"
            f" THEN NULL WHEN regexp_full_match({cell}, {quote_text(pattern)}) THEN"
            f" {conversion.format(cell)} ELSE error({complaint} || {cell} || ''' in another form."
            " Correct that cell, or name the decimal mark.') END",
            is_whole=is_whole,
        )

    if values and _all_match("(?i)true|false", values):
        return checked("(?i)true|false", "truth values", "CAST({} AS BOOLEAN)")
    if as_label:
        plain = all(_label_number(value, mark or ".") is not None for value in values)
        is_time = bool(values) and _all_match(_ISO_TIME, values) and all(map(read_time, values))
        return Reading("VARCHAR", column, (mark or ".") if plain else None, is_time)
    if values and _all_match(_ISO_TIME, values):
        return checked(_ISO_TIME, "dates", "CAST({} AS TIMESTAMPTZ)")
    if _mostly(re.compile(_ANY_DATE).fullmatch, counts):
        odd = next(v for v in values if not re.fullmatch(_ISO_TIME, v))
        raise ValueError(
            f"column {name!r} holds dates, but {odd!r} is not written as year-month-day, the one "
            f"order that is certain. Save it so, or write C({name}) for a category."
        )
    if values and not is_numeric:
        return Reading("VARCHAR", column)

    is_doubtful = not mark and file.separator == ";"
    mark = mark or _assume_mark(name, values, file.separator)
    if is_whole and any(2**53 < abs(int(v)) < 2**63 for v in values):
        return checked(_WHOLE, "whole numbers", "CAST({} AS BIGINT)")
    if is_doubtful and is_whole:  # a later 1.200 could be read either way
        return checked(_WHOLE + r"(\.[0-9]{1,2}|\.[0-9]{4,})?", "numbers", "CAST({} AS DOUBLE)")
    if mark == "." and _all_match(
        _PLAIN, (cell for cell in set(cells) if cell not in file.missing)
    ):
        return Reading("DOUBLE", column, is_whole=is_whole)
    if odd := next((v for v in values if not _NUMBERS[mark].fullmatch(v)), ""):
        raise ValueError(
            f"column {name!r} holds numbers, but also {odd!r}. {STRAY_ADVICE} For a category, write"
            f" C({name})."
        )
    characters = quote_text(mark + "\u2212" + _OTHER_MARK[mark] + _SPACES)
    return checked(
        _NUMBERS[mark].pattern, "numbers", f"CAST(translate({{}}, {characters}, '.-') AS DOUBLE)"
    )


def _assume_mark(name: str, values: list[str], separator: str) -> str:
    """A point, unless a value could be read either way. Semicolons come with either mark."""
    for value in values:
        if all(p.fullmatch(value) for p in _NUMBERS.values()) and (
            "," in value or ("." in value and separator == ";")
        ):
            raise ValueError(
                f"in column {name!r}, {value!r} may have a decimal mark or a thousands separator."
                " Say which mark is the decimal one: lf.CSV(path, decimal=','), or --decimal on"
                " the command line."
            )
    return "."
