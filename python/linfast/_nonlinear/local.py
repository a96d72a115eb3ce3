"""Methods that descend to a nearby minimum, and the judgement of where they stopped."""

import itertools
import math
import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from linfast._data.chunk import Doubles
from linfast._errors import listed
from linfast._nonlinear.problem import Problem, Tangent

# Distances to the minimum, in standard errors: the one to aim for, and the one that is accepted
# where rounding stops all progress.
_AIM, _ENOUGH = 1e-8, 1e-3
_SAME_DIGITS = 1e-9  # a relative step that is not worth another pass

# How each attempt of Levenberg-Marquardt is damped at first, and how many iterations it may take.
_ATTEMPTS = ((1e-3, False), (1.0, True), (1e3, False))
_TURN = 1000


class Descent(NamedTuple):
    tangent: Tangent
    iterations: int
    failure: str = ""  # why this is no determined minimum


def _has_arrived(tangent: Tangent) -> bool:
    settled = (abs(tangent.step) <= _SAME_DIGITS * abs(tangent.params)).all()
    return tangent.is_within(_AIM) or bool(settled and tangent.is_within(_ENOUGH / 100))


def levenberg_marquardt(
    tangent: Tangent, most: int, damping: float = 1e-3, relative: bool = False
) -> Descent:
    """Steps are damped by the longest that each column of J has been or, if `relative`, by how
    much they change each parameter in proportion."""
    problem, scale, growth = tangent.problem, tangent.norms, 2.0
    for iteration in range(most):
        if _has_arrived(tangent):
            return Descent(tangent, iteration)
        scale = np.maximum(scale, tangent.norms)
        if relative:
            size = abs(tangent.params) + tangent.units
            scale = np.max(tangent.norms * size) / size
        noise = problem.loss_noise(tangent.loss)
        while True:
            params = problem.model.clip(
                tangent.params + tangent.damped_step(math.sqrt(damping) * scale)
            )
            if damping > 1e30 or (params == tangent.params).all():
                return Descent(tangent, iteration)
            # Near the minimum a step is all but sure to be taken, so its loss needs no pass.
            hopeful = tangent.is_within(30) or problem.loss(params) <= tangent.loss + noise
            trial = problem.tangent(params, tangent) if hopeful else None
            if trial and trial.loss < tangent.loss - noise:
                predicted = tangent.predicted_gain(params - tangent.params)
                ratio = min((tangent.loss - trial.loss) / predicted, 1) if predicted > 0 else 0.5
                break
            # The loss no longer tells the points apart, but the gradient still does.
            if trial and trial.loss <= tangent.loss + noise:
                if trial.gain < 0.98 * tangent.gain:
                    ratio = 1
                    break
                if growth == 2 and damping > 1e-20 and not tangent.is_within(_ENOUGH):
                    damping *= 1e-4
                    continue
                if growth > 8 and tangent.is_within(_ENOUGH):
                    return Descent(tangent, iteration)
            damping, growth = damping * growth, growth * 2
        damping = max(
            damping * max(1 - (2 * ratio - 1) ** 3, 0.1 if ratio > 0.98 else 1 / 3), 1e-30
        )
        tangent, growth = trial, 2.0
    return Descent(tangent, most)


_Objective = Callable[[Doubles], float]
_Gradient = Callable[[Doubles], Doubles]


def _steepest_descent(
    loss: _Objective, gradient: _Gradient, z: Doubles, most: int
) -> tuple[Doubles, int]:
    """SciPy has none. Backtracks from the Barzilai-Borwein length until the loss falls enough."""
    recent, slope, length = [loss(z)], gradient(z), 0.25
    for iteration in range(most):
        while (value := loss(z - length * slope)) > max(recent) - 1e-4 * length * (slope @ slope):
            if (length := length / 4) < 1e-20:
                return z, iteration + 1
        step = -length * slope
        change = gradient(z + step) - slope
        z, slope, recent = z + step, slope + change, [*recent[-9:], value]
        if slope @ slope < 1e-16:
            return z, iteration + 1
        length = float(step @ step / (step @ change)) if step @ change > 0 else 4 * length
    return z, most


def _line_search_round(method: str, tangent: Tangent, most: int) -> tuple[Doubles, int]:
    """Moves the free parameters, in units in which the loss has the same curvature in each."""
    from scipy import optimize

    problem, free = tangent.problem, tangent.free
    scale = math.sqrt(tangent.gain) / tangent.norms[free]

    def unclipped(z: Doubles) -> Doubles:
        params = tangent.params.copy()
        params[free] += z * scale
        return params

    def loss(z: Doubles) -> float:
        change = problem.loss(problem.model.clip(unclipped(z))) - tangent.loss
        return min(change / tangent.gain, 1e100)

    def gradient(z: Doubles) -> Doubles:
        params = problem.model.clip(wanted := unclipped(z))
        if (there := problem.tangent(params, tangent)) is None:
            return np.zeros(len(z))
        return np.asarray(
            np.where(params == wanted, there.gradient, 0)[free] * scale / tangent.gain
        )

    def curvature(z: Doubles, direction: Doubles) -> Doubles:
        length = np.min(tangent.units[free] / abs(direction * scale))
        change = gradient(z + length * direction) - gradient(z - length * direction)
        return change / (2 * float(length))

    z = np.zeros(len(scale))
    if method == "gradient":
        z, iterations = _steepest_descent(loss, gradient, z, most)
    else:
        newton = {"method": "Newton-CG", "hessp": curvature}
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module=r"scipy\.optimize")
            result = optimize.minimize(
                loss,
                z,
                jac=gradient,
                options={"maxiter": most},
                **(newton if method == "newton" else {"method": "CG"}),
            )
        z, iterations = result.x, max(result.nit, 1)
        if not loss(z) < 0:  # as where a bound puts a kink in the line
            z = _steepest_descent(loss, gradient, np.zeros(len(z)), 1)[0]
    return problem.model.clip(unclipped(z)), iterations


def _line_search(method: str, tangent: Tangent, most: int) -> Descent:
    """Starts afresh now and then, with new units and the bounds that hold at that point."""
    done = 0
    while done < most and not _has_arrived(tangent):
        params, iterations = _line_search_round(method, tangent, min(most - done, 100))
        done += iterations
        there = tangent.problem.tangent(params, tangent)
        if there is None or not there.loss < tangent.loss:
            break
        tangent = there
    return Descent(tangent, done)


def _way_down(tangent: Tangent) -> Doubles | None:
    """A lower point near a stationary one, if that is a saddle or a maximum. J'J cannot tell."""
    problem, sample = tangent.problem, tangent.problem.sampled
    noise = problem.loss_noise(tangent.loss)
    if tangent.loss < 1e6 * noise or not tangent.free.any():
        return None
    directions = tangent.directions() * math.sqrt(max(1e-8 * tangent.loss, 1e4 * noise))
    here = sample.loss(tangent.params)

    def bend(step: Doubles) -> float:
        ends = (problem.model.clip(tangent.params + side * step) for side in (1, -1))
        return sum(sample.loss(params) - here for params in ends)

    hessian = np.diag([bend(direction) for direction in directions])
    for i, j in itertools.combinations(range(len(directions)), 2):
        both = bend(directions[i] + directions[j])
        hessian[i, j] = hessian[j, i] = (both - hessian[i, i] - hessian[j, j]) / 2
    values, vectors = np.linalg.eigh(np.nan_to_num(hessian, posinf=0, neginf=0))
    if values[0] > 0.01 * values[-1]:
        return None
    step = vectors[:, 0] @ directions
    for length in (1000, -1000, 100, -100, 10, -10, 1, -1):
        params = problem.model.clip(tangent.params + length * step)
        if problem.loss(params) < tangent.loss - 10 * noise - 2 * tangent.gain:
            return params
    return None


def _jac_is_wrong(tangent: Tangent) -> bool:
    """A wrong Jacobian has its own stationary points, and gives wrong errors."""
    problem = tangent.problem
    model = problem.model._replace(jac=None)
    check = Problem(model, problem.rows, problem.sample, problem.threads).tangent(
        tangent.params, tangent
    )
    if check is None:
        return False
    slack = (1e-5 + 10 * check.errors) * check.norms
    gaps = abs(check.norms - tangent.norms), abs(check.gradient - tangent.gradient)
    if ((gaps[0] > 10 * slack) | (gaps[1] > 10 * slack * math.sqrt(check.loss))).any():
        return True
    return tangent.is_within(_ENOUGH) and not check.is_within(10 * _ENOUGH)


def _failure(tangent: Tangent, exhausted: bool) -> str:
    model = tangent.problem.model
    if model.jac and _jac_is_wrong(tangent):
        return (
            "jac does not agree with the model's numerical derivatives. Check it, or leave it out."
        )
    if exhausted and not tangent.is_within(_ENOUGH):
        return "It reached max_iter. Raise that, or try another start."
    if (flags := tangent.undetermined()).any():
        return (
            f"The data do not determine {listed(itertools.compress(model.names, flags))} at this"
            " point: the loss is flat, or the model is not smooth. Try another start, or remove a"
            " redundant parameter."
        )
    if not tangent.is_within(_ENOUGH):
        return (
            "No step lowers the loss, yet its gradient is not zero. The model may not be smooth"
            " here, or the minimum may lie at infinity. Try another start, or bounds."
        )
    return ""


def _descend(
    method: str, tangent: Tangent, most: int, damping: float = 1e-3, relative: bool = False
) -> Descent:
    done = 0
    while True:
        if method == "lm":
            tangent, iterations, _ = levenberg_marquardt(tangent, most - done, damping, relative)
        else:
            tangent, iterations, _ = _line_search(method, tangent, most - done)
        done += iterations
        if failure := _failure(tangent, done >= most):
            return Descent(tangent, done, failure)
        if (lower := _way_down(tangent)) is None:
            return Descent(tangent, done)
        if done >= most or (there := tangent.problem.tangent(lower, tangent)) is None:
            return Descent(tangent, done, "It stopped on a saddle point. Try another start.")
        tangent, done = there, done + 1


def _off_zero(start: Tangent) -> Tangent:
    """Zero is a common start, and a point where a**2, sqrt(a) or 0**a gives no slope to follow."""
    stuck, problem = (start.params == 0) & (start.errors >= 1), start.problem
    if not stuck.any():
        return start
    return problem.tangent(problem.model.clip(start.params + 0.1 * stuck)) or start


def _first_to_converge(method: str, start: Tangent, most: int) -> Descent:
    """One bold step may lead to a plateau or a long valley, so other dampings get a turn."""
    if method != "lm":
        return _descend(method, start, most)
    best, done = Descent(start, 0, "It did not begin."), 0
    for damping, relative in _ATTEMPTS:
        other = _descend(method, start, min(most - done, _TURN), damping, relative)
        if not done or other.tangent.loss < best.tangent.loss * (1 if other.failure else 1 + 1e-9):
            best = other
        done += other.iterations
        if not best.failure or done >= most:
            return best._replace(iterations=done)
        start = _off_zero(start)
    if best.iterations >= _TURN:
        best = _descend(method, best.tangent, most - done)
        done += best.iterations
    return best._replace(iterations=done)


def minimise(problem: Problem, start: Doubles, method: str, most: int) -> Descent | None:
    """None if the model is not finite at the start. On many rows, a sample's fit leads the way."""
    if problem.n > 4 * problem.sampled.n and (first := problem.sampled.tangent(start)):
        rough = _first_to_converge(method, first, most)
        if not rough.failure and (near := problem.tangent(rough.tangent.params, rough.tangent)):
            descent = _descend(method, near, most, 1e-10)
            if not descent.failure:
                return descent
    tangent = problem.tangent(start)
    return _first_to_converge(method, tangent, most) if tangent else None
