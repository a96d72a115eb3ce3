"""SciPy's optimisers, on the losses that the core computes."""

import math
import warnings

import numpy as np

from linfast import _core
from linfast._data.chunk import Doubles
from linfast._nonlinear.model import Model

_SCREENED_POINTS_LOG2 = 12
_STARTS_PER_PARAMETER = 12


def line_search(method: str, loss: _core.ScaledLoss, most: int) -> tuple[Doubles, int]:
    """The point that "newton" or "cg" reaches from zero, and the iterations that it took."""
    from scipy import optimize

    newton = {"method": "Newton-CG", "hessp": loss.curvature}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module=r"scipy\.optimize")
        result = optimize.minimize(
            loss.value,
            np.zeros(loss.size),
            jac=loss.gradient,
            options={"maxiter": most},
            **(newton if method == "newton" else {"method": "CG"}),
        )
    return result.x, result.nit


def search(kind: str, problem: _core.NonlinearProblem, model: Model, seed: int) -> list[Doubles]:
    """Starts within the bounds, from which to look for the lowest of several minima."""
    from scipy import optimize

    rng, count = np.random.default_rng(seed), len(model.names)
    lower, span = np.array(model.lower), np.subtract(model.upper, model.lower)

    def objective(unit: Doubles) -> float:
        """A logarithm, so that temperatures and tolerances hold whatever the units of y."""
        loss = problem.sample_loss(lower + span * unit)
        return problem.sample_rows / 2 * math.log(min(max(loss, 1e-300), 1e300))

    cube = [(0.0, 1.0)] * count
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

        points = qmc.Sobol(count, seed=rng).random_base2(_SCREENED_POINTS_LOG2)
        order = np.argsort([objective(point) for point in points], kind="stable")
        starts = _STARTS_PER_PARAMETER * count
        # The lowest points may all lie in one broad basin, so some are taken regardless.
        found = list(points[np.union1d(order[:starts], np.arange(starts // 2))])
    return [lower + span * unit for unit in found]
