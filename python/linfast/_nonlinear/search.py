"""Searches for the lowest of several minima within the bounds. They only propose starts."""

import math

import numpy as np

from linfast._data.chunk import Doubles
from linfast._nonlinear.local import levenberg_marquardt
from linfast._nonlinear.problem import Problem

_SCREENED_POINTS_LOG2 = 12
_STARTS_PER_PARAMETER = 12
_ITERATIONS_PER_START = 20


def search(kind: str, problem: Problem, start: Doubles, seed: int) -> Doubles:
    """The best point found, the descent from `start` included."""
    from scipy import optimize

    problem, rng = problem.sampled, np.random.default_rng(seed)
    lower, span = problem.model.lower, problem.model.upper - problem.model.lower

    def place(unit: Doubles) -> Doubles:
        return problem.model.clip(lower + span * unit)

    def objective(unit: Doubles) -> float:
        """A logarithm, so that temperatures and tolerances hold whatever the units of y."""
        return problem.n / 2 * math.log(min(max(problem.loss(place(unit)), 1e-300), 1e300))

    cube = [(0.0, 1.0)] * len(start)
    if kind == "annealing":
        found = [
            optimize.dual_annealing(objective, cube, maxiter=2000, no_local_search=True, seed=rng).x
        ]
    elif kind == "genetic":
        found = [
            optimize.differential_evolution(
                objective,
                cube,
                strategy="rand1bin",
                popsize=25,
                tol=0,
                atol=0.1,
                polish=False,
                seed=rng,
            ).x
        ]
    else:
        from scipy.stats import qmc

        points = qmc.Sobol(len(start), seed=rng).random_base2(_SCREENED_POINTS_LOG2)
        order = np.argsort([objective(point) for point in points], kind="stable")
        count = _STARTS_PER_PARAMETER * len(start)
        # The lowest points may all lie in one broad basin, so some are taken regardless.
        found = list(points[np.union1d(order[:count], np.arange(count // 2))])

    best, least = start, math.inf
    for params in (start, *map(place, found)):
        if tangent := problem.tangent(params):
            tangent = levenberg_marquardt(tangent, _ITERATIONS_PER_START).tangent
            if tangent.loss < least * (1 - 1e-9):
                best, least = tangent.params, tangent.loss
    return best
