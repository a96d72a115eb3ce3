"""Non-linear least squares."""

import inspect
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from linfast._basis.base import finite_numbers
from linfast._data.chunk import Doubles
from linfast._errors import ConvergenceWarning, check_choice, check_count, listed
from linfast._models.inputs import Inputs, require_rows
from linfast._nonlinear import search as searches
from linfast._nonlinear.local import Descent, minimise
from linfast._nonlinear.model import Model
from linfast._nonlinear.problem import Problem
from linfast._nonlinear.rows import BATCH_ROWS, Rows, form_of, orient
from linfast._results.nonlinear import NonlinearFit
from linfast._settings import check_threads

_MOST_PARAMETERS = 200
_MOST_VALUES_AT_ONCE = 1 << 27  # of the Jacobian of a model that needs all the rows


def nls(
    model: Callable[..., Any],
    x: Any,
    y: Any = None,
    start: Any = None,
    *,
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
        threads: For the linear algebra. The model is only ever called from this thread.
        progress: Whether to show a bar. By default, on long passes in a terminal or a notebook.

    A fit that does not end at a minimum that determines its parameters gives a
    `ConvergenceWarning`, and has `converged` false.
    """
    check_choice("method", method, ("lm", "newton", "cg", "gradient"))
    if search is not None:
        check_choice("search", search, ("multistart", "annealing", "genetic"))
    seed, most = check_count("seed", seed, 0), check_count("max_iter", max_iter, 1)
    if jac is not None and not callable(jac):
        raise TypeError(f"jac must be a function, or None for numerical derivatives, not {jac!r}.")
    defaults = _parameters(model, start)
    names = list(defaults)
    lower, upper = _bounds(bounds, names)
    if search and not np.isfinite(upper - lower).all():
        raise ValueError(f"search={search!r} needs finite bounds for every parameter.")
    first = _start(start, defaults, lower, upper)

    count = check_threads(threads)
    data, by_columns = orient(x, y)
    inputs = Inputs(data, y, weights, missing, count, progress)
    inputs.source.require_replayable("A non-linear fit")
    design, sums, _ = tally = require_rows(inputs.tally())
    if not design.outcome.flat:
        raise ValueError("nls fits one target, so y must have one dimension.")
    if sums.predictors == 0 or sums.level_totals() or (design.formula and design.formula.bases):
        raise TypeError("x must be one or more columns of numbers, without categories or a basis.")
    if sums.rows < len(names):
        raise ValueError(f"{len(names)} parameters cannot be fitted to {sums.rows} rows.")
    rows = Rows(inputs, tally, design.code(sums, True)[0])
    form = form_of(x, by_columns, design, next(rows.chunks()))
    function = Model(model, jac, names, form, lower, upper)

    def solve(problem: Problem) -> Descent:
        if not (problem.y_norm == 0 or 1e-70 < problem.y_norm < 1e70):
            raise ValueError("y, or the weights, must be rescaled to between 1e-70 and 1e70.")
        params = searches.search(search, problem, first, seed) if search else first
        if descent := minimise(problem, params, method, most):
            return descent
        raise ValueError(
            f"The model{' or jac' * bool(jac)} is not finite, or too large to square, at the start"
            f" {dict(zip(names, params.tolist(), strict=True))}. Try another start."
        )

    with np.errstate(all="ignore"):
        descent, rowwise = _solve_in_batches(function, rows, first, count, solve)
    if descent.failure:
        message = f"nls did not converge. {descent.failure}"
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    return NonlinearFit(descent, tally, rowwise)


def _solve_in_batches(
    model: Model, rows: Rows, start: Doubles, threads: int, solve: Callable[[Problem], Descent]
) -> tuple[Descent, bool]:
    """Unless the model mixes rows, as x - x.mean() does. Says whether it keeps them apart."""
    sample = rows.sample()
    if rows.n <= BATCH_ROWS or model.is_rowwise(sample, start):
        descent = solve(Problem(model.probed(sample.x, start), rows, sample, threads))
        rowwise = model.is_rowwise(sample, descent.tangent.params)  # the start may have hidden it
        if rowwise or rows.n <= BATCH_ROWS:
            return descent, rowwise
    if rows.n * len(start) > _MOST_VALUES_AT_ONCE:
        model.values(sample.x, start)  # if it just fails, its own error says more
        raise ValueError(
            f"The model's value in a row depends on the other rows, and {rows.n:,} rows are too"
            " many to take at once. Compute means and the like beforehand."
        )
    whole = rows.whole()
    return solve(Problem(model.probed(whole.x, start), [whole], whole, threads)), False


def _parameters(model: Any, start: Any) -> dict[str, Any]:
    """The names of the parameters to fit, and their default values or None."""
    if not callable(model):
        raise TypeError(
            f"model must be a function model(x, *params), not a {type(model).__name__}."
        )
    try:
        signature = list(inspect.signature(model).parameters.values())
    except ValueError:
        signature = [inspect.Parameter("p", inspect.Parameter.VAR_POSITIONAL)]
    named = [p for p in signature if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)][1:]
    rest = next((p.name for p in signature if p.kind is p.VAR_POSITIONAL), None)
    if start is None and rest:
        raise ValueError(f"The model takes *{rest}, so start must show how many those are.")
    count = len(named) if start is None else len(start) if hasattr(start, "__len__") else 1
    required = sum(p.default is p.empty for p in named)
    if count < required or (count > len(named) and not rest):
        raise ValueError(
            f"start has {count} values, but the model takes x and then"
            f" {listed((p.name for p in named), 20) or 'nothing'}."
        )
    if not 0 < count <= _MOST_PARAMETERS:
        raise ValueError(f"The model must have 1 to {_MOST_PARAMETERS} parameters, not {count}.")
    defaults = {p.name: None if p.default is p.empty else p.default for p in named[:count]}
    return defaults | {f"{rest}[{k}]": None for k in range(count - len(named))}


def _check_names(argument: str, given: Mapping[str, Any], names: list[str]) -> None:
    if unknown := [name for name in given if name not in names]:
        raise ValueError(f"{argument} names {listed(unknown)}, but the model has {listed(names)}.")


def _bounds(bounds: Any, names: list[str]) -> tuple[Doubles, Doubles]:
    if isinstance(bounds, Mapping):
        _check_names("bounds", bounds, names)
    try:
        if bounds is None or isinstance(bounds, Mapping):
            pairs = [(bounds or {}).get(name, (None, None)) for name in names]
            bounds = zip(*pairs, strict=True)
        low, high = (bounds.lb, bounds.ub) if hasattr(bounds, "lb") else bounds
        lower, upper = (
            np.array(
                [open_end if v is None else v for v in np.broadcast_to(ends, len(names))], float
            )
            for ends, open_end in ((low, -np.inf), (high, np.inf))
        )
    except (TypeError, ValueError):
        raise ValueError(
            f"bounds must be (lower, upper), each a number or {len(names)} of them, or a dict such"
            f" as {{{names[0]!r}: (0, 10)}}."
        ) from None
    for name, low, high in zip(names, lower, upper, strict=True):
        if not low < high:
            raise ValueError(
                f"The lower bound of {name}, {low:g}, must be below the upper, {high:g}."
            )
    return lower, upper


def _start(start: Any, defaults: dict[str, Any], lower: Doubles, upper: Doubles) -> Doubles:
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
    for name, value, low, high in zip(names, values, lower, upper, strict=True):
        if not low <= value <= high:
            raise ValueError(
                f"The start of {name}, {value:g}, is outside its bounds, {low:g} to {high:g}."
            )
    return values


def _inside(low: float, high: float) -> float:
    if low < 1 < high:
        return 1.0
    return low + 1 if high == np.inf else high - 1 if low == -np.inf else (low + high) / 2
