"""Hands a model and its rows to the core, and words the outcome."""

import functools
import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

from linfast import _core
from linfast._data.chunk import Doubles
from linfast._errors import listed
from linfast._nonlinear.model import Model
from linfast._nonlinear.optimisers import line_search, search
from linfast._nonlinear.rows import BATCH_ROWS, Batch, Rows

_MOST_VALUES_AT_ONCE = 1 << 27  # of the Jacobian of a model that needs all the rows

_FAILURES = {
    "wrong_jacobian": (
        "jac does not agree with the model's numerical derivatives. Check it, or leave it out."
    ),
    "exhausted": "It reached max_iter. Raise that, or try another start.",
    "undetermined": (
        "The data do not determine {} at this point: the loss is flat, or the model is not smooth."
        " Try another start, or remove a redundant parameter."
    ),
    "stuck": (
        "No step lowers the loss, yet its gradient is not zero. The model may not be smooth here,"
        " or the minimum may lie at infinity. Try another start, or bounds."
    ),
    "saddle": "It stopped on a saddle point. Try another start.",
}


class Plan(NamedTuple):
    start: Doubles
    method: str
    search: str | None
    seed: int
    max_iter: int
    threads: int


class Solution(NamedTuple):
    """What `NonlinearProblem.solve` returns."""

    params: Doubles
    differences: list[tuple[float, float]]  # each parameter's step, and its derivative's error
    iterations: int
    failure: str  # empty at a determined minimum
    undetermined: list[bool]
    linear: _core.LinearModel
    inverse: tuple[Any, ...]
    unit_covariance: _core.Covariance  # of the columns as `curve_columns` scales them
    rank: int
    rss: float
    sigma: float
    loglik: float
    r2: float

    def message(self, names: list[str]) -> str:
        if not self.failure:
            return f"Converged in {self.iterations} iterations."
        return _FAILURES[self.failure].format(listed(itertools.compress(names, self.undetermined)))


def solve(model: Model, rows: Rows, plan: Plan) -> tuple[Solution, bool]:
    """In batches, unless the model mixes rows as x - x.mean() does. Says if it was seen to."""
    sample = rows.sample()
    if rows.n <= BATCH_ROWS:
        return _solve(model, None, sample, rows.sums, plan), False
    if model.is_rowwise(sample, plan.start):
        solution = _solve(model, rows, sample, rows.sums, plan)
        if model.is_rowwise(sample, solution.params):  # the start may have hidden it
            return solution, False
    if rows.n * len(plan.start) > _MOST_VALUES_AT_ONCE:
        model.values(sample, plan.start)  # if it just fails, its own error says more
        raise ValueError(
            f"The model's value in a row depends on the other rows, and {rows.n:,} rows are too"
            " many to take at once. Compute means and the like beforehand."
        )
    return _solve(model, None, rows.whole(), rows.sums, plan), True


def _solve(
    model: Model, batches: Rows | None, sample: Batch, sums: _core.Moments, plan: Plan
) -> Solution:
    problem = _core.NonlinearProblem(model, batches, sample, sums)
    if not (problem.y_norm == 0 or 1e-70 < problem.y_norm < 1e70):
        raise ValueError("y, or the weights, must be rescaled to between 1e-70 and 1e70.")
    start = plan.start
    if plan.search:
        start = problem.best_start([start, *search(plan.search, problem, model, plan.seed)])
    method: str | Callable[..., Any] = plan.method
    if plan.method in ("newton", "cg"):
        method = functools.partial(line_search, plan.method)
    if found := problem.solve(start, method, min(plan.max_iter, 2**62), plan.threads):
        return Solution(*found)
    raise ValueError(
        f"The model{' or jac' * bool(model.jac)} is not finite, or too large to square, at the"
        f" start {dict(zip(model.names, start.tolist(), strict=True))}. Try another start."
    )
