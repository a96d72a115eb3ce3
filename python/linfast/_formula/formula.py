"""A formula as lists of factors. formulaic parses the text, and does nothing else."""

import copy
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from linfast._basis.base import Basis
from linfast._data.tables import check_columns
from linfast._errors import require
from linfast._formula.expression import Factor

_MAX_LENGTH = 100_000
_MAX_INTERACTION = 12
_ONE = "the column named one"  # formulaic would take a column named 1 for the intercept


class Formula(NamedTuple):
    targets: tuple[str, ...]  # none where y is passed on its own
    terms: tuple[tuple[str, ...], ...]  # each is the product of some factors
    intercept: bool
    factors: dict[str, Factor]

    @property
    def predictors(self) -> list[str]:
        return list(dict.fromkeys(name for term in self.terms for name in term))

    def columns(self, with_targets: bool) -> list[str]:
        """The columns of the data that it reads."""
        names = [*self.predictors, *(self.targets if with_targets else ())]
        return list(dict.fromkeys(c for name in names for c in self.factors[name].columns))

    @property
    def computes(self) -> bool:
        """Whether it makes new columns, and so needs memory for each row at hand."""
        return any(len(term) > 1 for term in self.terms) or not all(
            f.is_column for f in self.factors.values()
        )

    @property
    def label_columns(self) -> frozenset[str]:
        """The columns that are read only by C(column)."""
        direct = [f for f in self.factors.values() if f.categorical and f.is_direct]
        others = [f for f in self.factors.values() if f not in direct]
        return frozenset(f.columns[0] for f in direct).difference(*(f.columns for f in others))

    @property
    def bases(self) -> dict[str, Basis]:
        """Of the factors that are poly(...) or bs(...)."""
        return {name: factor.basis for name, factor in self.factors.items() if factor.basis}

    @property
    def needs_knots(self) -> bool:
        """Whether it has a spline whose knots are still to be found in the data."""
        return any(basis._needs_quantiles for basis in self.bases.values())

    def with_bases(self, bases: Mapping[str, Basis]) -> "Formula":
        factors = dict(self.factors)
        for name, basis in bases.items():
            factors[name] = copy.copy(factors[name])
            factors[name].basis = basis
        return self._replace(factors=factors)

    @property
    def signature(self) -> tuple[Any, ...]:
        """Equal for formulas that differ at most in order."""
        return self.targets, self.intercept, frozenset(map(frozenset, self.terms))

    def state(self) -> dict[str, Any]:
        expressions = [name for name, factor in self.factors.items() if not factor.is_column]
        return {
            "targets": self.targets,
            "terms": self.terms,
            "intercept": self.intercept,
            "expressions": expressions,
            "bases": [[name, basis._state()] for name, basis in self.bases.items()],
        }

    @staticmethod
    def restore(state: dict[str, Any]) -> "Formula":
        return _assemble(
            state["targets"], state["terms"], bool(state["intercept"]), state["expressions"]
        ).with_bases({name: Basis._restore(basis) for name, basis in state["bases"]})


def _assemble(
    targets: Iterable[str],
    terms: Iterable[Iterable[str]],
    intercept: bool,
    expressions: Iterable[str],
) -> Formula:
    targets, products, computed = tuple(targets), tuple(map(tuple, terms)), set(expressions)
    if not all(0 < len(product) <= _MAX_INTERACTION for product in products):
        raise ValueError(f"An interaction can have at most {_MAX_INTERACTION} factors.")
    names = dict.fromkeys(name for product in (*products, targets) for name in product)
    return Formula(
        targets,
        products,
        intercept,
        {name: Factor(name, is_column=name not in computed) for name in names},
    )


def of_columns(names: Iterable[str]) -> Formula:
    """Each column of a frame as a term of its own."""
    return _assemble((), [(name,) for name in names], True, ())


def parse(text: str, columns: Sequence[str], reserved: Iterable[str]) -> Formula:
    """`reserved` names the columns, such as the weights, that "." leaves out."""
    formulaic = require("formulaic", "frames", "A formula")
    if len(text) > _MAX_LENGTH:
        raise ValueError(
            f"A formula can have at most {_MAX_LENGTH:,} characters. Use '.' for all columns."
        )
    available = [_ONE if name == "1" else name for name in columns if name not in set(reserved)]
    try:
        parsed = formulaic.Formula(
            text.replace("`1`", f"`{_ONE}`"),
            _context={"__formulaic_variables_available__": available},
        )
    except (formulaic.errors.FormulaicError, SyntaxError, ValueError, RecursionError) as error:
        reason = re.sub(r"\x1b\[[\d;]*m", "", str(error)).partition("\n")[0]
        raise ValueError(f"The formula {text[:200]!r} cannot be read: {reason}") from None
    sides = [getattr(parsed, side, None) for side in ("lhs", "rhs")]
    if not all(isinstance(side, formulaic.SimpleFormula) for side in sides) or not sides[0]:
        raise ValueError(f"The formula {text[:200]!r} must have the form 'y ~ a + b'.")

    expressions = set()
    products: list[list[tuple[str, ...]]] = [[], []]
    for side, found in zip(sides, products, strict=True):
        for term in side or ():
            found.append(tuple(factor.expr.replace(_ONE, "1") for factor in term.factors))
            for factor in term.factors:
                if factor.eval_method.value == "python":
                    expressions.add(factor.expr.replace(_ONE, "1"))
                elif factor.eval_method.value == "literal":
                    if found[-1] != ("1",) or side is sides[0]:
                        raise ValueError(
                            f"The formula cannot use {term}. Write arithmetic inside I(), as in I(2"
                            " * x)."
                        )
                    found[-1] = ()
    left, right = products
    if any(len(product) > 1 for product in left):
        raise ValueError("The left side of a formula cannot hold an interaction. Write I(y * z).")
    formula = _assemble((name for (name,) in left), filter(None, right), () in right, expressions)
    if set(formula.targets) & set(formula.bases):
        raise ValueError("The left side of a formula cannot hold poly() or bs().")
    check_columns(formula.columns(with_targets=True), dict.fromkeys(columns))
    return formula
