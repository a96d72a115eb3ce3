"""The factors of a formula. Their text is parsed to a tree and interpreted, never executed."""

import ast
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from linfast._basis.base import Basis
from linfast._basis.bspline import BSpline
from linfast._basis.polynomial import Polynomial
from linfast._data.chunk import Column, Doubles
from linfast._data.tables import Table
from linfast._data.values import Labels, Level, Values, as_labels, as_numbers, read_time

_FUNCTIONS: dict[str, np.ufunc] = {
    name: getattr(np, name)
    for name in (
        *("log", "log2", "log10", "log1p", "exp", "exp2", "expm1", "sqrt", "cbrt", "square"),
        *("abs", "absolute", "sign", "floor", "ceil", "power", "minimum", "maximum"),
        *("sin", "cos", "tan", "arcsin", "arccos", "arctan", "sinh", "cosh", "tanh", "arcsinh"),
    )
}
_OPERATORS: dict[type, np.ufunc] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
    ast.Eq: np.equal,
    ast.NotEq: np.not_equal,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
    ast.BitAnd: np.logical_and,
    ast.BitOr: np.logical_or,
    ast.Invert: np.logical_not,
}
# These give integers for integers, in formulaic.
_WHOLE_FUNCTIONS = {
    *(np.add, np.subtract, np.multiply, np.floor_divide, np.mod, np.power, np.negative),
    *(np.positive, np.abs, np.sign, np.square, np.floor, np.ceil, np.minimum, np.maximum),
}
_HABITS = {r"\^": "Write ** for a power. ", r"\bfactor\(": "Write C() for a category. "}
_CONSTANTS = {"np.pi": np.pi, "np.e": np.e}
_ALLOWED = (
    "A formula may use column names, `backticked names`, numbers, + - * / // % **, comparisons, "
    "& | ~ between comparisons, I(...), Q('name'), C(x), C(x, levels=[...]), "
    "poly(x, degree), bs(x, df=...), bs(x, knots=[...]), "
    f"C(x, contr.treatment(base)) and, with or without 'np.': {', '.join(_FUNCTIONS)}."
)
_BASIS_OPTIONS = {
    "poly": ("degree", "raw"),
    "bs": (
        *("df", "knots", "degree", "include_intercept"),
        *("lower_bound", "upper_bound", "extrapolation"),
    ),
}
_EXTRAPOLATIONS = {"clip": "constant", "extend": "polynomial"}  # formulaic's names for them
_MAX_LENGTH = 1000
MAX_INTERACTION = 12
QUOTED = re.compile(r"""("[^"]*"|'[^']*')|`([^`]*)`""")

# Takes a table and the number of its first row.
_Evaluate = Callable[[Table, int], Any]


class Factor:
    """A column, or an expression of columns, that may be marked as a category or given a basis."""

    def __init__(self, name: str, *, is_column: bool) -> None:
        self.name, self.is_column = name, is_column
        self.columns: list[str] = []  # that it reads
        self.categorical = self._is_condition = False
        self._keeps_whole = True  # integer columns give integers
        self.is_direct = is_column  # it takes one column as it stands
        self.levels: list[Level] | None = None
        self.base: Level | None = None
        self.basis: Basis | None = None  # `evaluate` gives its input
        self._backticked: dict[str, str] = {}
        if is_column:
            self._evaluate = self._column(name)
            return
        if len(name) > _MAX_LENGTH:
            raise self._refusal(f"it is longer than {_MAX_LENGTH} characters")
        try:
            tree = ast.parse(QUOTED.sub(self._alias, name).strip(), mode="eval").body
            self._evaluate = self._compile(self._strip_category(self._strip_basis(tree)))
        except SyntaxError, RecursionError, MemoryError, OverflowError:
            raise self._refusal("it is not a valid expression") from None
        if self.basis and self.categorical:
            raise self._refusal("a basis needs numbers, not a category")
        if not self.columns:
            raise self._refusal("it uses no column")

    def __getstate__(self) -> tuple[str, bool, Basis | None]:
        return self.name, self.is_column, self.basis

    def __setstate__(self, state: tuple[str, bool, Basis | None]) -> None:
        Factor.__init__(self, state[0], is_column=state[1])
        self.basis = state[2]

    def evaluate(self, table: Table, first_row: int) -> Values:
        values = self._evaluate(table, first_row)
        values = Column(values) if isinstance(values, np.ndarray) else values
        if not self.categorical:
            return values
        labels = as_labels(values)
        if self._is_condition:
            return labels._replace(values=list(map(bool, labels.values)))
        if (
            self._keeps_whole
            and not self.is_direct
            and all(map(table.holds_integers, self.columns))
        ):
            return labels._replace(values=[int(v) if v % 1 == 0 else v for v in labels.values])
        return labels

    def _refusal(self, reason: str) -> ValueError:
        hint = "".join(hint for habit, hint in _HABITS.items() if re.search(habit, reason))
        return ValueError(f"The formula cannot use {self.name[:200]!r}: {reason}. {hint}{_ALLOWED}")

    def _alias(self, match: re.Match[str]) -> str:
        if match[1]:
            return match[1]
        alias = f"_backticked_{len(self._backticked)}_"
        self._backticked[alias] = match[2]
        return f" {alias} "

    def _strip_basis(self, node: ast.expr) -> ast.expr:
        if not (isinstance(node, ast.Call) and _name_of(node.func) in _BASIS_OPTIONS and node.args):
            return node
        kind = _name_of(node.func)
        known = _BASIS_OPTIONS[kind]
        given = dict(zip(known, node.args[1:], strict=False))
        given |= {str(keyword.arg): keyword.value for keyword in node.keywords}
        if len(given) != len(node.args) - 1 + len(node.keywords) or set(given) - set(known):
            raise self._refusal(f"{kind}() takes one column, and then {', '.join(known)}")
        options = {option: self._option(value) for option, value in given.items()}
        try:
            if kind == "poly":
                self.basis = Polynomial(options.get("degree", 1))
            else:
                bounds = options.pop("lower_bound", None), options.pop("upper_bound", None)
                outside = options.pop("extrapolation", "linear")
                outside = _EXTRAPOLATIONS.get(outside, outside)
                self.basis = BSpline(**options, bounds=bounds, extrapolation=outside)
        except (TypeError, ValueError) as error:
            raise ValueError(f"The formula cannot use {self.name[:200]!r}: {error}") from None
        return node.args[0]

    def _option(self, node: ast.expr) -> Any:
        match node:
            case ast.List(elements) | ast.Tuple(elements):
                return [self._literal(element) for element in elements]
            case ast.Constant(value=None):
                return None
        return self._literal(node)

    def _strip_category(self, node: ast.expr) -> ast.expr:
        if not (isinstance(node, ast.Call) and _name_of(node.func) == "C" and node.args):
            return node
        self.categorical = True
        options = [("contrasts", extra) for extra in node.args[1:]]
        for option, value in options + [(str(k.arg), k.value) for k in node.keywords]:
            if option == "levels" and isinstance(value, ast.List | ast.Tuple):
                self.levels = [self._literal(element) for element in value.elts]
            elif (
                option == "contrasts"
                and isinstance(value, ast.Call)
                and _name_of(value.func) in ("contr.treatment", "Treatment")
            ):
                bases = [*value.args, *(k.value for k in value.keywords)]
                if len(bases) > 1:
                    raise self._refusal("treatment coding takes one base level")
                self.base = self._literal(bases[0]) if bases else None
            else:
                raise self._refusal(f"C() does not take {ast.unparse(value)}")
        self._is_condition = _is_condition(node.args[0])
        inner = node.args[0]
        self.is_direct = isinstance(inner, ast.Name) or (
            isinstance(inner, ast.Call) and _name_of(inner.func) == "Q"
        )
        return node.args[0]

    def _literal(self, node: ast.expr) -> Level:
        match node:
            case ast.Constant(value=str() | int() | float() as value):
                return value
            case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() | float() as value)):
                return -value
        raise self._refusal(f"{ast.unparse(node)} is not a plain value")

    def _column(self, name: str) -> _Evaluate:
        self.columns.append(name)
        return lambda table, _: table.factor_column(name)

    def _compile(self, node: ast.expr) -> _Evaluate:
        match node:
            case ast.Name(id=name):
                return self._column(self._backticked.get(name, name))
            case ast.Constant(value=int() | float() as number):
                constant = np.float64(number)
                self._keeps_whole &= isinstance(number, int)
                return lambda *_: constant
            case ast.Attribute() if _name_of(node) in _CONSTANTS:
                return self._compile(ast.Constant(_CONSTANTS[_name_of(node)]))
            case ast.Compare(left, [op], [ast.Constant(value=str(text))]) if type(op) in _OPERATORS:
                return self._compare_text(self._compile(left), text, _OPERATORS[type(op)])
            case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]) if (
                type(op) in _OPERATORS
            ):
                return self._apply(node, _OPERATORS[type(op)], [left, right])
            case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
                return self._apply(node, _OPERATORS[type(op)], [operand])
            case ast.Call(ast.Name("I"), [inner], []):
                return self._compile(inner)
            case ast.Call(ast.Name("Q"), [ast.Constant(value=str(name))], []):
                return self._column(name)
            case ast.Call(called, arguments, []):
                function = _FUNCTIONS.get(re.sub(r"^(np|numpy)\.", "", _name_of(called)))
                if function is not None and function.nin == len(arguments):
                    return self._apply(node, function, arguments)
        raise self._refusal(f"{ast.unparse(node)[:200]} is not allowed")

    def _compare_text(self, operand: _Evaluate, text: str, compare: np.ufunc) -> _Evaluate:
        def evaluate(table: Table, first_row: int) -> Any:
            values = operand(table, first_row)
            if isinstance(values, Labels):
                if compare not in (np.equal, np.not_equal):
                    raise TypeError(f"In {self.name}, text can be compared only by == and !=.")
                matches = [(value == text) == (compare is np.equal) for value in values.values]
                return values.look_up(matches, np.nan, float)
            if np.isnan(numbers := self._numbers(values, first_row)).all():
                return numbers
            if not (isinstance(values, Column) and values.values.dtype.kind == "M"):
                raise TypeError(f"{self.name} compares numbers with the text {text!r}.")
            if (time := read_time(text)) is None:
                raise ValueError(f"In {self.name}, {text!r} is not a date such as '2024-01-31'.")
            return np.where(np.isnan(numbers), np.nan, compare(numbers, time.timestamp()))

        return evaluate

    def _numbers(self, operand: Any, first_row: int) -> Doubles:
        if isinstance(operand, Column | Labels):
            operand = as_numbers(operand, f"A column in {self.name}", first_row).as_doubles()
        return np.asarray(operand)

    def _apply(self, node: ast.expr, function: np.ufunc, arguments: list[ast.expr]) -> _Evaluate:
        logical = function.__name__.startswith("logical")
        if logical and not all(map(_is_condition, arguments)):
            raise self._refusal(f"in {ast.unparse(node)}, & | ~ need comparisons in brackets")
        self._keeps_whole &= function in _WHOLE_FUNCTIONS
        operands = [self._compile(argument) for argument in arguments]

        def evaluate(table: Table, first_row: int) -> Any:
            inputs = [self._numbers(operand(table, first_row), first_row) for operand in operands]
            with np.errstate(all="ignore"):
                result = np.asarray(function(*inputs), np.float64)
                if all(np.isfinite(np.sum(array)) for array in (result, *inputs)):
                    return result
            stacked = np.array([np.broadcast_to(array, table.rows) for array in inputs])
            missing = np.isnan(stacked).any(axis=0)
            undefined = np.isinf(stacked).any(axis=0) | ~(missing | np.isfinite(result))
            if undefined.any():
                row = int(undefined.argmax())
                shown = ", ".join(f"{value:g}" for value in stacked[:, row])
                raise ValueError(
                    f"{self.name} is undefined in row {first_row + row}:"
                    f" {function.__name__}({shown}) is not a finite number. Remove such rows, or"
                    " change the formula."
                )
            return np.where(missing, np.nan, result)

        return evaluate


def _name_of(node: ast.expr) -> str:
    match node:
        case ast.Name(name):
            return name
        case ast.Attribute(ast.Name(module), name):
            return f"{module}.{name}"
    return ""


def _is_condition(node: ast.expr) -> bool:
    if isinstance(node, ast.Call) and _name_of(node.func) == "I" and node.args:
        return _is_condition(node.args[0])
    operator = getattr(node, "op", None)
    return isinstance(node, ast.Compare) or isinstance(
        operator, ast.BitAnd | ast.BitOr | ast.Invert
    )
