"""Linear hypotheses about coefficients."""

import re
from typing import Any, NamedTuple

import numpy as np

from linfast._data.chunk import Doubles
from linfast._errors import suggestion

_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"


class WaldTest(NamedTuple):
    statistic: Any
    pvalue: Any
    distribution: str  # "F", or "chi2" with robust errors
    df: tuple[int, ...]


def to_restrictions(hypothesis: Any, value: Any, names: list[str]) -> tuple[Doubles, Doubles]:
    """R and v of R @ coef = v."""
    texts = [hypothesis] if isinstance(hypothesis, str) else hypothesis
    if len(texts) and all(isinstance(text, str) for text in texts):
        table = np.array([row for text in texts for row in _read_equations(text, names)])
        rows, values = table[:, :-1], -table[:, -1]
    else:
        rows = np.atleast_2d(np.asarray(hypothesis, float))
        values = np.zeros(len(rows))
    if rows.ndim != 2 or rows.shape[1] != len(names) or np.shape(value) not in ((), (len(rows),)):
        raise ValueError(
            f"The hypothesis needs a column for each of the {len(names)} coefficients, and one"
            " value a row."
        )
    values = values + value
    if not (np.isfinite(rows).all() and np.isfinite(values).all()):
        raise ValueError("The hypothesis must hold finite numbers.")
    if len(rows) == 0 or np.linalg.matrix_rank(
        rows / np.maximum(abs(rows).max(axis=0), 1e-300)
    ) < len(rows):
        raise ValueError("The restrictions of the hypothesis must be independent, and not empty.")
    return rows, values


def _read_equations(text: str, names: list[str]) -> list[Doubles]:
    """For each equation, its left side less its right: a weight for each name, then a constant."""
    place = {name: j for j, name in enumerate(names)}
    if text in place:
        return [np.eye(1, len(names) + 1, place[text])[0]]
    factors = (re.escape(factor) + r"(\[((?!\]:).)*\])?" for factor in text.split(":"))
    if columns := list(filter(re.compile(":".join(factors)).fullmatch, names)):  # of a whole term
        return [np.eye(1, len(names) + 1, place[name])[0] for name in columns]
    known = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    term = re.compile(
        rf"\s*([-+]?)\s*(?:(?:({_NUMBER})\s*\*\s*)?({known})|({_NUMBER}))\s*(?=[-+=,]|$)"
    )
    equations, side, position = [np.zeros(len(names) + 1)], 1, 0
    while True:
        if (match := term.match(text, position)) is None:
            word = re.split(r"[+=,]| - ", text[position:].lstrip("+- "))[0].strip()
            raise ValueError(
                f"The hypothesis {text!r} cannot be read at {word!r}."
                f" {suggestion(word, names, 'coefficients')}"
            )
        sign, weight, name, constant = match.groups()
        equations[-1][place[name] if name else -1] += side * float(
            sign + (weight or constant or "1")
        )
        position = match.end()
        if position == len(text):
            return equations
        if text[position] == "=" and side == 1:
            side, position = -1, position + 1
        elif text[position] == ",":
            equations.append(np.zeros(len(names) + 1))
            side, position = 1, position + 1
