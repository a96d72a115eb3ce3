"""The user's function, its bounds, and its derivatives."""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from linfast._data.chunk import Doubles
from linfast._nonlinear.rows import Batch, Form

EPSILON = 2.0**-52
_GOOD_ERROR = 3e-10  # a little above the best that central differences reach
_MOST_TRIES = 40
_LEAST_CHANGE = 1e-90  # the square of anything smaller is not summed safely


class Difference(NamedTuple):
    """A step for one parameter, and the relative error of the derivative that it gives."""

    step: float  # a power of two, so that scaling by it is exact
    error: float = math.inf


class Model(NamedTuple):
    function: Callable[..., Any]
    jac: Callable[..., Any] | None
    names: list[str]
    form: Form
    lower: Doubles
    upper: Doubles
    epsilon: float = EPSILON  # of the type that it returns
    reuses_buffer: bool = False

    def probed(self, x: Doubles, params: Doubles) -> "Model":
        """Knows how the function returns its values."""
        try:
            first, second = (
                np.asarray(self.function(self.form.present(x), *params)) for _ in range(2)
            )
        except ArithmeticError:
            return self
        epsilon = (
            max(float(np.finfo(first.dtype).eps), EPSILON) if first.dtype.kind == "f" else EPSILON
        )
        return self._replace(epsilon=epsilon, reuses_buffer=np.may_share_memory(first, second))

    def clip(self, params: Doubles) -> Doubles:
        return np.minimum(np.maximum(params, self.lower), self.upper)

    def values(self, x: Doubles, params: Doubles) -> Doubles:
        """NaN where the model's arithmetic fails."""
        rows = x.shape[1]
        try:
            values = np.asarray(self.function(self.form.present(x), *params))
        except ArithmeticError:
            return np.full(rows, np.nan)
        if values.dtype.kind not in "fiub" or values.shape not in ((rows,), (), (rows, 1)):
            raise ValueError(
                f"The model must return a real number for each of the {rows:,} rows that it is"
                f" given, but returned {values.dtype} of shape {values.shape}."
            )
        values = values.astype(np.float64, copy=self.reuses_buffer)
        return values.reshape(rows) if values.ndim else np.broadcast_to(values, rows)

    def is_rowwise(self, batch: Batch, params: Doubles) -> bool:
        """Whether a row's value is the same whichever other rows are given with it."""
        try:
            whole, half = self.values(batch.x, params).copy(), len(batch.y) // 2
            parts = [self.values(x, params).copy() for x in (batch.x[:, :half], batch.x[:, half:])]
        except (ValueError, IndexError):  # as from arrays of the data's length in its closure
            return False
        return not np.max(abs(np.concatenate(parts) - whole)) > max(
            1e-12, 8 * self.epsilon
        ) * np.max(abs(whole))

    def _stencil(
        self, x: Doubles, params: Doubles, j: int, step: float, centre: Doubles
    ) -> tuple[Doubles, tuple[Doubles, Doubles, Doubles]]:
        """Twice the step times the derivative, and three evenly spaced values that give it."""

        def at(steps: int) -> Doubles:
            moved = params.copy()
            moved[j] += steps * step
            return self.values(x, moved)

        above, below = self.upper[j] - params[j], params[j] - self.lower[j]
        if step <= min(above, below):
            low, high = at(-1), at(1)
            return high - low, (low, centre, high)
        side = 1 if above > below else -1
        near, far = at(side), at(2 * side)
        return side * (4 * (near - centre) - (far - centre)), (centre, near, far)

    def columns(
        self, x: Doubles, params: Doubles, differences: list[Difference], centre: Doubles
    ) -> Iterator[Doubles]:
        """Each derivative times twice its step, which puts them all in the units of y."""
        if self.jac is None:
            for j, (step, error) in enumerate(differences):
                yield self._stencil(x, params, j, step, centre)[0] if error < 1 else centre * 0
            return
        given, shape = (
            np.asarray(self.jac(self.form.present(x), *params)),
            (x.shape[1], len(params)),
        )
        if given.dtype.kind not in "fiub" or given.shape != shape:
            raise ValueError(
                f"jac must return real numbers of shape {shape}, with a column for each parameter,"
                f" but returned {given.dtype} of shape {given.shape}."
            )
        for column, (step, error) in zip(given.T, differences, strict=True):
            yield np.multiply(column, 2 * step if error < 1 else 0.0, dtype=np.float64)

    def calibrate(
        self,
        evaluated: Callable[[], Iterable[tuple[Batch, Doubles]]],
        params: Doubles,
        j: int,
        step: float,
    ) -> Difference:
        """The step that balances rounding against curvature, found from the model's values alone.

        A fixed share of the parameter fails where that is nearly zero, or is an offset such as a
        date. `evaluated` gives batches with their values at `params`.
        """
        room = max(self.upper[j] - params[j], params[j] - self.lower[j]) / 2
        least = 4 * math.ulp(params[j])
        best, small, large = Difference(step), 0.0, math.inf  # steps found too small and too large
        stride = 2.0**10
        for _ in range(_MOST_TRIES):
            step = power_of_two(min(max(step, least), room, 1e300))
            if not small < step < large:
                break
            change, bend, noise = self._measure(evaluated(), params, j, step)
            if not math.isfinite(change + bend + noise) or bend > max(change, 100 * noise):
                factor, stride = 1 / stride, min(stride * stride, 2.0**100)
            elif change <= max(noise, _LEAST_CHANGE):
                factor, stride = stride, min(stride * stride, 2.0**100)
            else:
                rounding, curving = noise / change, (max(bend, noise) / change) ** 2
                best = min(best, Difference(step, rounding + curving), key=lambda d: d.error)
                factor = max((rounding / curving) ** (1 / 3), rounding * 1e11 * (bend < 4 * noise))
                if best.error < _GOOD_ERROR or 0.4 < factor < 2.5:
                    break
            small, large = (step, large) if factor > 1 else (small, step)
            step *= factor
            if not 2 * small <= step < large:
                step = math.sqrt(small) * math.sqrt(large)
        return best

    def _measure(
        self, evaluated: Iterable[tuple[Batch, Doubles]], params: Doubles, j: int, step: float
    ) -> tuple[float, float, float]:
        """The norms of the first difference, of the second, and of the values' rounding."""
        change = bend = size = 0.0
        for batch, centre in evaluated:
            first, (a, b, c) = self._stencil(batch.x, params, j, step, centre)
            second = (a - b) + (c - b)
            change += batch.dot(first, first)
            bend += batch.dot(second, second)
            size += batch.dot(c, c)
        return math.sqrt(change), math.sqrt(bend), self.epsilon * math.sqrt(size)


def power_of_two(value: float) -> float:
    """The greatest that is not above the value."""
    return math.ldexp(0.5, math.frexp(value)[1])
