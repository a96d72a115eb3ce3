"""Non-linear least squares."""

import inspect
import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from types import FunctionType
from typing import Any

import numpy as np

from linfast._basis.base import finite_numbers
from linfast._data.chunk import Doubles
from linfast._errors import ConvergenceWarning, check_choice, check_count, listed
from linfast._nonlinear.model import Model
from linfast._nonlinear.rows import form_of, orient, read_rows
from linfast._nonlinear.solve import Plan, solve
from linfast._passes.inputs import rows_of
from linfast._results.nonlinear import NonlinearFit
from linfast._settings import check_threads

_MOST_PARAMETERS = 200


def nls(
    model: Callable[..., Any],
    x: Any,
    y: Any = None,
    start: Any = None,
    *,
    data: Any = None,
    method: str = "lm",
    jac: Callable[..., Any] | None = None,
    bounds: Any = None,
    search: str | None = None,
    seed: int = 0,
    weights: Any = None,
    max_iter: int = 10_000,
    missing: str | None = None,
    threads: int | None = None,
    progress: bool | None = None,
) -> NonlinearFit:
    """Fit y = model(x, *params) by least squares. The model is as in SciPy's `curve_fit`.

    Call it as `nls(model, x, y, start)`, `nls(model, chunks, start=start)` or
    `nls(model, "y ~ x", data, start)`.

    Args:
        start: A value for each parameter, in order or by name. By default the model's own default
            values, or else one, or else the middle of the bounds.
        method: "lm" (Levenberg-Marquardt), or "newton", "cg" or "gradient" with a line search.
        jac: `jac(x, *params)`, with a column for each parameter. By default it is numerical.
        bounds: (lower, upper), each a number or one for each parameter; or {name: (low, high)}.
        search: "multistart", "annealing" or "genetic" looks for the lowest minimum within finite
            bounds, before `method` polishes it.
        seed: Of the search.
        weights: Precision weights: 1 / sigma**2. A row of weight zero is absent.
        max_iter: The most iterations.
        missing: "raise" or "drop". By default a formula drops rows, and all else raises.
        threads: For the first pass and the covariance. The model is only called from this thread.
        progress: Whether to show a bar. By default, on long passes in a terminal or a notebook.

    A fit that does not end at a minimum that determines its parameters gives a
    `ConvergenceWarning`, and has `converged` false.
    """
    y = rows_of(x, y, data)
    check_choice("method", method, ("lm", "newton", "cg", "gradient"))
    if search is not None:
        check_choice("search", search, ("multistart", "annealing", "genetic"))
    seed, most = check_count("seed", seed, 0), check_count("max_iter", max_iter, 1)
    if jac is not None and not callable(jac):
        raise TypeError(f"jac must be a function, or None for numerical derivatives, not {jac!r}.")
    defaults = _parameters(model, start)
    names = list(defaults)
    lower, upper = _bounds(bounds, names)
    if search and not np.isfinite(np.subtract(upper, lower)).all():
        raise ValueError(f"search={search!r} needs finite bounds for every parameter.")
    first = _start(start, defaults, lower, upper)

    count = check_threads(threads)
    data, by_columns = orient(x, y)
    rows = read_rows(data, y, weights, missing, count, progress)
    design, sums, _ = rows.tally
    if not design.outcome.flat:
        raise ValueError("nls fits one target, so y must have one dimension.")
    if sums.predictors == 0 or sums.level_totals() or (design.formula and design.formula.bases):
        raise TypeError("x must be one or more columns of numbers, without categories or a basis.")
    if sums.rows < len(names):
        raise ValueError(f"{len(names)} parameters cannot be fitted to {sums.rows} rows.")
    rows.keep_if_few()
    form = form_of(x, by_columns, design, next(iter(rows.chunks())))
    function = Model(model, jac, names, form, lower, upper)
    with np.errstate(all="ignore"):
        solution, mixes_rows = solve(function, rows, Plan(first, method, search, seed, most, count))
    fit = NonlinearFit(function, solution, rows.tally, mixes_rows, count)
    if not fit.converged:
        warnings.warn(f"nls did not converge. {fit.message}", ConvergenceWarning, stacklevel=2)
    return fit


def _signature(model: Any) -> tuple[Sequence[str], dict[str, Any], str | None]:
    """The positional arguments after x, the default values of any, and the name of *args."""
    if type(model) is FunctionType and not (vars(model) or model.__defaults__):
        code = model.__code__  # `inspect` would take a tenth of a small fit's time
        if not code.co_flags & inspect.CO_VARARGS:
            return code.co_varnames[1 : code.co_argcount], {}, None
    try:
        signature = inspect.signature(model).parameters.values()
    except ValueError:
        return [], {}, "p"
    named = [p for p in signature if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)][1:]
    defaults = {p.name: p.default for p in named if p.default is not p.empty}
    rest = next((p.name for p in signature if p.kind is p.VAR_POSITIONAL), None)
    return [p.name for p in named], defaults, rest


def _parameters(model: Any, start: Any) -> dict[str, Any]:
    """The names of the parameters to fit, and their default values or None."""
    if not callable(model):
        raise TypeError(
            f"model must be a function model(x, *params), not a {type(model).__name__}."
        )
    named, given, rest = _signature(model)
    if start is None and rest:
        raise ValueError(f"The model takes *{rest}, so start must show how many those are.")
    count = len(named) if start is None else len(start) if hasattr(start, "__len__") else 1
    if count < len(named) - len(given) or (count > len(named) and not rest):
        raise ValueError(
            f"start has {count} values, but the model takes x and then"
            f" {listed(named, 20) or 'nothing'}."
        )
    if not 0 < count <= _MOST_PARAMETERS:
        raise ValueError(f"The model must have 1 to {_MOST_PARAMETERS} parameters, not {count}.")
    defaults = {name: given.get(name) for name in named[:count]}
    return defaults | {f"{rest}[{k}]": None for k in range(count - len(named))}


def _check_names(argument: str, given: Mapping[str, Any], names: list[str]) -> None:
    if unknown := [name for name in given if name not in names]:
        raise ValueError(f"{argument} names {listed(unknown)}, but the model has {listed(names)}.")


def _bounds(bounds: Any, names: list[str]) -> tuple[list[float], list[float]]:
    if bounds is None:
        return [-math.inf] * len(names), [math.inf] * len(names)
    if isinstance(bounds, Mapping):
        _check_names("bounds", bounds, names)
    try:
        if isinstance(bounds, Mapping):
            pairs = [bounds.get(name, (None, None)) for name in names]
            bounds = zip(*pairs, strict=True)
        low, high = (bounds.lb, bounds.ub) if hasattr(bounds, "lb") else bounds
        lower, upper = (
            np.array(
                [open_end if v is None else v for v in np.broadcast_to(ends, len(names))], float
            )
            for ends, open_end in ((low, -np.inf), (high, np.inf))
        )
    except TypeError, ValueError:
        raise ValueError(
            f"bounds must be (lower, upper), each a number or {len(names)} of them, or a dict such"
            f" as {{{names[0]!r}: (0, 10)}}."
        ) from None
    for name, low, high in zip(names, lower, upper, strict=True):
        if not low < high:
            raise ValueError(
                f"The lower bound of {name}, {low:g}, must be below the upper, {high:g}."
            )
    return lower.tolist(), upper.tolist()


def _start(start: Any, defaults: dict[str, Any], lower: list[float], upper: list[float]) -> Doubles:
    names = list(defaults)
    if start is None:
        start = [
            value if value is not None else _inside(low, high)
            for value, low, high in zip(defaults.values(), lower, upper, strict=True)
        ]
    elif isinstance(start, Mapping):
        _check_names("start", start, names)
        start = [start[name] for name in names]
    values = np.atleast_1d(finite_numbers("start", start))
    if values.ndim != 1:
        raise ValueError(f"start must have one number a parameter, but has shape {values.shape}.")
    for name, value, low, high in zip(names, values.tolist(), lower, upper, strict=True):
        if not low <= value <= high:
            raise ValueError(
                f"The start of {name}, {value:g}, is outside its bounds, {low:g} to {high:g}."
            )
    return values


def _inside(low: float, high: float) -> float:
    if low < 1 < high:
        return 1.0
    return low + 1 if high == np.inf else high - 1 if low == -np.inf else (low + high) / 2
