"""formulaic's parser, made to keep any column name whole and to bound its work."""

import functools
import re
from collections.abc import Callable, Iterable, MutableMapping
from typing import Any

import formulaic
from formulaic.errors import FormulaicError
from formulaic.parser import DefaultFormulaParser, DefaultOperatorResolver
from formulaic.parser.types import Token

from linfast._formula.expression import MAX_INTERACTION, QUOTED, Factor

# Starts the name of a factor that is a column. formulaic tells factors apart by their text alone,
# and would take a column named 1 or log(w) for the intercept or the expression.
COLUMN = "\0"

_MAX_PRODUCTS = 250_000


class _Operators(DefaultOperatorResolver):  # type: ignore[misc]
    @property
    def operators(self) -> list[Any]:
        operators: list[Any] = super().operators
        for operator in operators:
            if operator.symbol in (":", "*"):
                operator.to_terms = functools.partial(_multiply, operator.to_terms)
        interact = next(operator.to_terms for operator in operators if operator.symbol == ":")
        for operator in operators:
            if operator.symbol in ("**", "^"):
                operator.to_terms = functools.partial(_power, interact)
        return operators


def _multiply(operation: Callable[..., Any], left: Any, right: Any, **_: Any) -> Any:
    if len(left) * len(right) > _MAX_PRODUCTS:
        raise ValueError(f"it multiplies out to more than {_MAX_PRODUCTS:,} terms.")
    terms = operation(left, right)
    if any(len(term.factors) > MAX_INTERACTION for term in terms):
        raise ValueError(f"an interaction can have at most {MAX_INTERACTION} factors.")
    return terms


def _power(interact: Callable[..., Any], base: Any, exponent: Any, **_: Any) -> Any:
    """One product at a time: formulaic would list all len(base) ** exponent of them."""
    text = "+".join(map(str, exponent))
    if not re.fullmatch("[1-9][0-9]*", text):
        raise ValueError("** needs a whole number above zero. Write arithmetic inside I().")
    if len(base) == 1 and text != "1":
        (term,) = base
        name = "*".join(factor.expr.removeprefix(COLUMN) for factor in term.factors)
        raise ValueError(
            f"outside I(), a power makes interactions of several terms. Write I({name}**{text})."
        )
    terms = base
    for _step in range(min(int(text) - 1, MAX_INTERACTION)):
        terms = interact(terms, base)
    return terms


class _Parser(DefaultFormulaParser):  # type: ignore[misc]
    def get_tokens_from_formula(
        self, formula: str, *, context: MutableMapping[str, Any]
    ) -> Iterable[Token]:
        """Backticked names pass through as aliases: formulaic garbles some inside expressions."""
        names: list[str] = []
        stem = "_column_"
        while stem in formula:
            stem += f"{len(stem)}_"

        def hide(match: re.Match[str]) -> str:
            if match[1]:
                return match[1]
            names.append(match[2])
            return f" {stem}{len(names) - 1} "

        tokens = list(super().get_tokens_from_formula(QUOTED.sub(hide, formula), context=context))
        alias = re.compile(rf"{stem}(\d+)")
        for token in tokens:
            if token.kind is Token.Kind.NAME:
                token.token = COLUMN + alias.sub(lambda m: names[int(m[1])], token.token)
            elif token.kind is Token.Kind.PYTHON:
                token.token = alias.sub(lambda m: f"`{names[int(m[1])]}`", token.token)
        context["__formulaic_variables_used_lhs__"] = _left_columns(tokens)
        return tokens


_PARSER = _Parser(_Operators())


def _left_columns(tokens: list[Token]) -> list[str]:
    """Those that the targets read, which "." leaves out."""
    columns = []
    for token in tokens:
        if token.kind is Token.Kind.NAME:
            columns.append(token.token)
        elif token.kind is Token.Kind.PYTHON:
            columns += (COLUMN + name for name in Factor(token.token, is_column=False).columns)
        elif token.kind is Token.Kind.OPERATOR and "~" in token.token:
            break
    return columns


def read_sides(text: str, columns: Iterable[str]) -> tuple[Any, Any]:
    """formulaic's terms for the left and the right side. "." stands for the `columns`."""
    try:
        parsed = formulaic.Formula(
            text,
            _parser=_PARSER,
            _context={"__formulaic_variables_available__": [COLUMN + name for name in columns]},
        )
    except Exception as error:  # broken text also trips formulaic's own code
        reason = "it is not well formed."
        if isinstance(error, FormulaicError | SyntaxError | ValueError):
            reason = re.sub(r"\x1b\[[\d;]*m|\0", "", str(error)).partition("\n")[0]
        raise ValueError(f"The formula {text[:200]!r} cannot be read: {reason}") from None
    left, right = (getattr(parsed, side, None) for side in ("lhs", "rhs"))
    if not all(isinstance(side, formulaic.SimpleFormula) for side in (left, right)) or not left:
        raise ValueError(f"The formula {text[:200]!r} must have the form 'y ~ a + b'.")
    return left, right
