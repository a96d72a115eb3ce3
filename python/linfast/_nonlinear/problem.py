"""The sum of squares, and the linear problem that is tangent to it at a point."""

import functools
import math
from collections.abc import Iterable, Iterator
from functools import cached_property

import numpy as np

from linfast import _core
from linfast._data.chunk import Chunk, Doubles, Flags
from linfast._nonlinear.model import EPSILON, Difference, Model
from linfast._nonlinear.rows import Batch

_FIRST_STEP = 2.0**-17  # of the parameter
_LEAST_LOSS = 1e-170  # anything less is a perfect fit, whose squares would underflow
_COARSEST_ERROR = 1e-4  # a derivative that is known less well does not determine its parameter


class Problem:
    """`rows` can be iterated many times. `sample` is some or all of them."""

    def __init__(self, model: Model, rows: Iterable[Batch], sample: Batch, threads: int) -> None:
        self.model, self.rows, self.sample, self.threads = model, rows, sample, threads

    @cached_property
    def _totals(self) -> tuple[int, float]:
        count, squares = 0, 0.0
        for batch in self.rows:
            count, squares = count + len(batch.y), squares + batch.dot(batch.y, batch.y)
        return count, math.sqrt(squares)

    @property
    def n(self) -> int:
        return self._totals[0]

    @property
    def y_norm(self) -> float:
        return self._totals[1]

    @cached_property
    def sampled(self) -> "Problem":
        """The same problem on the sample alone."""
        if len(self.sample.y) == self.n:
            return self
        return Problem(self.model, [self.sample], self.sample, self.threads)

    def _evaluated(self, params: Doubles) -> Iterator[tuple[Batch, Doubles]]:
        return ((batch, self.model.values(batch.x, params)) for batch in self.rows)

    def loss(self, params: Doubles) -> float:
        """The weighted sum of squared residuals. Infinite where the model is not finite."""
        total = 0.0
        for batch, values in self._evaluated(params):
            residuals = batch.y - values
            total += batch.dot(residuals, residuals)
        return total if math.isfinite(total) else math.inf

    def loss_noise(self, loss: float) -> float:
        """The change in the loss that rounding may cause."""
        rounding = 16 * self.model.epsilon * self.y_norm
        return rounding * (math.sqrt(loss) + rounding) + 16 * EPSILON * loss

    def tangent(self, params: Doubles, near: "Tangent | None" = None) -> "Tangent | None":
        """One pass. None if the model or its derivatives are not finite here."""
        differences = self._calibrate(params, near)
        tangent = self._sum(params, differences, exact=False)
        if tangent and tangent.loss < _LEAST_LOSS:
            return self._sum(params, differences, exact=True)
        return tangent

    def _sum(self, params: Doubles, differences: list[Difference], exact: bool) -> "Tangent | None":
        sums = None
        for batch, values in self._evaluated(params):
            columns = tuple(self.model.columns(batch.x, params, differences, values))
            residuals = np.zeros(len(values)) if exact else batch.y - values
            chunk = Chunk(len(values), columns, (residuals,), batch.weights, False)
            try:
                sums = _core.accumulate(sums, chunk, 1)
            except _core.DataFault:
                return None
        assert sums is not None
        return Tangent(self, params, differences, sums)

    def _calibrate(self, params: Doubles, near: "Tangent | None") -> list[Difference]:
        model, differences = self.model, []
        sampled = [(self.sample, model.values(self.sample.x, params))]
        for j, value in enumerate(params.tolist()):
            step = near.differences[j].step if near else _FIRST_STEP * (abs(value) or 1.0)
            found = model.calibrate(sampled.__iter__, params, j, step)
            if found.error >= 1 and self.sampled is not self:  # it may act on a few rows only
                found = model.calibrate(functools.partial(self._evaluated, params), params, j, step)
            differences.append(found)
        return differences


class Tangent:
    """The moments of [J, residuals] at a point, with column j of J multiplied by units[j]."""

    def __init__(
        self, problem: Problem, params: Doubles, differences: list[Difference], sums: _core.Moments
    ) -> None:
        self.problem, self.params, self.differences, self._sums = problem, params, differences, sums
        steps, self.errors = np.array(differences).T
        self.units = 2 * steps
        products = sums.uncentred()
        self._gram, self._descent = products[:-1, :-1], products[:-1, -1]
        self.loss = float(products[-1, -1])
        self.gradient: Doubles = -2 * self._descent / self.units
        self.norms: Doubles = np.sqrt(self._gram.diagonal()) / self.units  # of the columns of J
        self.held = self._pushed_out(self._descent)  # by a bound
        self.free: Flags = ~self.held & (self._gram.diagonal() > 1e-180)

    def _pushed_out(self, direction: Doubles) -> Flags:
        model = self.problem.model
        return np.asarray(
            ((self.params <= model.lower) & (direction < 0))
            | ((self.params >= model.upper) & (direction > 0))
        )

    def _solve(self, sums: _core.Moments, free: Flags) -> tuple[Doubles, _core.LeastSquares]:
        if not free.all():
            sums = sums.arranged(np.where(free, np.cumsum(free) - 1, -1), int(free.sum()))
        solved = _core.least_squares(sums, False, False, False, self.problem.threads)
        step = np.zeros(len(free))
        step[free] = solved.model.coefficients()[1:, 0]
        return step * self.units, solved

    def damped_step(self, damping: Doubles) -> Doubles:
        """Minimises |residuals - J step|^2 + |damping * step|^2, without pushing at a bound."""
        count = len(damping)
        rows = np.diag(np.clip(damping * self.units, 1e-100, 1e100))
        sums = _core.accumulate(
            self._sums, Chunk(count, (rows,), (np.zeros(count),), None, False), 1
        )
        free = self.free
        while True:
            step = self._solve(sums, free)[0]
            if not (blocked := self._pushed_out(step)).any() or not (free := free & ~blocked).any():
                return step

    def predicted_gain(self, step: Doubles) -> float:
        scaled = step / self.units
        return float(np.sum(scaled * (2 * self._descent - np.sum(self._gram * scaled, axis=1))))

    @cached_property
    def _blurred(self) -> _core.Moments:
        """The moments, marked with the errors of the derivatives, so that the rank heeds those."""
        state = self._sums.state()
        errors = np.where(self.errors < _COARSEST_ERROR, np.maximum(10 * self.errors, 1e-9), 2.0)
        return _core.Moments.restore(state | {"roundoff": np.append(errors, EPSILON)})

    @cached_property
    def _gauss_newton(self) -> tuple[Doubles, _core.LeastSquares | None]:
        if not self.free.any():
            return np.zeros(len(self.free)), None
        return self._solve(self._blurred, self.free)

    @property
    def step(self) -> Doubles:
        """To the minimum of the linear problem."""
        return self._gauss_newton[0]

    @property
    def gain(self) -> float:
        """By how much `step` would lower the loss."""
        solved = self._gauss_newton[1]
        return float(solved.squares[1, 0]) if solved else 0.0

    def is_within(self, standard_errors: float) -> bool:
        """Whether `step` is no longer than this, or is lost in rounding."""
        problem = self.problem
        rounding = 8 * EPSILON * problem.y_norm
        if standard_errors > 1e-6:  # a model may lose digits inside, or depend on a rounded offset
            rounding = 100 * rounding + EPSILON * float(np.sum(self.norms * abs(self.params)))
            rounding += problem.model.epsilon * problem.y_norm
        return self.gain <= standard_errors**2 * self.loss / problem.n + rounding**2

    def undetermined(self) -> Flags:
        """The parameters that neither the data nor a bound pin down."""
        flags, solved = ~self.held & ~self.free, self._gauss_newton[1]
        if solved and not solved.has_full_rank:
            flags[self.free] = solved.inverse(self.problem.threads)[2][:-1]
        return flags

    def directions(self) -> Doubles:
        """Rows along which the linear problem's loss grows alike, and independently, by one."""
        roots = np.sqrt(self._gram.diagonal()[self.free])
        values, vectors = np.linalg.eigh(
            self._gram[np.ix_(self.free, self.free)] / roots / roots[:, None]
        )
        rows = np.zeros((len(roots), len(self.free)))
        rows[:, self.free] = (vectors / np.sqrt(np.maximum(values, 1e-14))).T / roots
        return np.asarray(rows * self.units)

    def solved(self) -> _core.LeastSquares:
        """The linear problem in all the parameters, whatever the bounds."""
        alive = self._gram.diagonal() > 1e-180
        sums = self._blurred.arranged(np.where(alive, np.arange(len(alive)), -1), len(alive))
        return _core.least_squares(sums, False, False, False, self.problem.threads)
