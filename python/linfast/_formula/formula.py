"""A formula as lists of factors. formulaic parses the text, and does nothing else."""

import copy
import functools
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from linfast._basis.base import Basis
from linfast._data.saved import as_list, expect
from linfast._data.tables import check_columns
from linfast._errors import require
from linfast._formula.expression import MAX_INTERACTION, Factor

_MAX_LENGTH = 100_000
_NAME = "[A-Za-z_][A-Za-z0-9_]*"
_PLAIN_SUM = re.compile(rf" *{_NAME} *~ *(\.|{_NAME}( *\+ *{_NAME})*) *")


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

    def with_bases(self, bases: Mapping[str, Basis]) -> Formula:
        factors = dict(self.factors)
        for name, basis in bases.items():
            factors[name] = copy.copy(factors[name])
            factors[name].basis = basis
        return self._replace(factors=factors)

    @property
    def signature(self) -> tuple[Any, ...]:
        """Equal for formulas that differ at most in order."""
        terms = frozenset(map(frozenset, self.terms))
        return self.targets, self.intercept, terms, frozenset(self.columns(with_targets=True))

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
    def restore(state: dict[str, Any]) -> Formula:
        terms = [as_list(term, str) for term in state["terms"]]
        expect(all(0 < len(set(t)) == len(t) for t in terms), "a term has no factor, or one twice")
        formula = _assemble(
            as_list(state["targets"], str), terms, bool(state["intercept"]), state["expressions"]
        )
        bases = {name: Basis._restore(basis) for name, basis in state["bases"]}
        expect(
            {name: type(basis) for name, basis in bases.items()}
            == {name: type(basis) for name, basis in formula.bases.items()},
            "the bases do not match the formula",
        )
        return formula.with_bases(bases)


def _assemble(
    targets: Iterable[str],
    terms: Iterable[Iterable[str]],
    intercept: bool,
    expressions: Iterable[str],
) -> Formula:
    targets, products, computed = tuple(targets), tuple(map(tuple, terms)), set(expressions)
    if any(len(product) > MAX_INTERACTION for product in products):
        raise ValueError(f"An interaction can have at most {MAX_INTERACTION} factors.")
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
    left_out = set(reserved)
    formula = _parse(
        text, tuple(name for name in columns if name not in left_out) if "." in text else ()
    )
    check_columns(formula.columns(with_targets=True), dict.fromkeys(columns))
    return formula


@functools.lru_cache(64)  # parsing takes longer than a small fit
def _parse(text: str, columns: tuple[str, ...]) -> Formula:
    if len(text) > _MAX_LENGTH:
        raise ValueError(
            f"A formula can have at most {_MAX_LENGTH:,} characters. Use '.' for all columns."
        )
    if _PLAIN_SUM.fullmatch(text):  # importing formulaic would take half a second
        target, *terms = re.findall(_NAME, text)
        if "." in text:
            terms = [name for name in columns if name != target]
        return _assemble([target], [(name,) for name in dict.fromkeys(terms)], True, ())
    require("formulaic", "frames", "A formula")
    from linfast._formula.parser import COLUMN, read_sides

    sides = read_sides(text, columns)
    factors = [factor for side in sides for term in side for factor in term.factors]
    expressions = {f.expr for f in factors if f.eval_method.value == "python"}
    names = {expression: expression for expression in expressions}
    for key in sorted({f.expr for f in factors if f.eval_method.value == "lookup"}, key=len):
        names[key] = key.removeprefix(COLUMN)
        if names[key] in expressions:  # a column named log(w), beside the logarithm of w
            names[key] = f"Q({names[key]!r})"
            expressions.add(names[key])

    def product(term: Any, is_target: bool) -> tuple[str, ...]:
        keys = [factor.expr for factor in term.factors]
        if keys == ["1"] and not is_target:
            return ()
        if not all(key in names for key in keys):
            raise ValueError(
                f"The formula cannot use {':'.join(keys).replace(COLUMN, '')}. Write arithmetic"
                " inside I(), as in I(2 * x)."
            )
        return tuple(dict.fromkeys(names[key] for key in keys))

    left, right = ([product(term, side is sides[0]) for term in side] for side in sides)
    if any(len(product) > 1 for product in left):
        raise ValueError("The left side of a formula cannot hold an interaction. Write I(y * z).")
    formula = _assemble((name for (name,) in left), filter(None, right), () in right, expressions)
    if set(formula.targets) & set(formula.bases):
        raise ValueError("The left side of a formula cannot hold poly() or bs().")
    return formula
