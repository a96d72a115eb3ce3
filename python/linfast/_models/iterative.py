"""Least squares and ridge without the matrix of cross-products: one pass over the rows a step."""

import itertools
import math
import numbers
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from linfast import _core
from linfast._data.chunk import Chunk, Doubles, width_of
from linfast._data.sparse import split_sparse
from linfast._design.base import Design, Piece, explain
from linfast._errors import ConvergenceWarning, RankWarning, check_count, fault_error, listed
from linfast._models.inputs import Inputs
from linfast._models.moments import Moments
from linfast._results.estimates import Estimate, IterativeFit

ITERATIVE_SOLVERS = ("cg", "gradient")

# Beyond this, the direct solvers' matrices take gigabytes, and their factorisation many seconds.
_MOST_DIRECT_COLUMNS = 8000

_SMALLEST_SQUARES, _LARGEST_SQUARES = 2.0**-800, 2.0**800


class Stopping(NamedTuple):
    tol: float
    max_iter: int


def check_stopping(tol: Any, max_iter: Any) -> Stopping:
    if isinstance(tol, bool) or not isinstance(tol, numbers.Real):
        raise TypeError(f"tol must be a number, not {tol!r}.")
    if not 0 < float(tol) < 1:
        raise ValueError(f"tol must lie between 0 and 1, but is {tol}.")
    return Stopping(float(tol), min(check_count("max_iter", max_iter, 1), 2**62))


def is_too_wide(x: Any) -> bool:
    """Whether X, or the first of a list of chunks, shows that "auto" should iterate."""
    if isinstance(x, list | tuple) and x and isinstance(x[0], list | tuple) and x[0]:
        x = x[0][0]
    shape: Any = getattr(x, "shape", ())
    return len(shape) == 2 and bool(shape[1] > _MOST_DIRECT_COLUMNS)


class _Sums(NamedTuple):
    """What `_core.project` returns."""

    rows: int
    dropped: int
    total: float
    squares: float
    products: Doubles
    column_squares: Doubles


class _LevelTotals(NamedTuple):
    """All that a design needs of the moments to choose the model's columns."""

    totals: list[Doubles]

    def level_totals(self) -> list[Doubles]:
        return self.totals

    def arranged(self, layout: Any, predictors: int) -> "_LevelTotals":
        return self


class _Rows:
    """The data as an operator. Its columns are the predictors, the targets, and then the levels."""

    def __init__(self, inputs: Inputs) -> None:
        self._inputs, self._only = inputs, None
        self.rows: int | None = None
        self.design: Design
        self.partly_stored: Any = False  # the sparse columns that must not be shifted
        found = dropped = 0
        for number, (self.design, chunk, piece) in enumerate(
            inputs.learn(lambda: found > 0, sparse=True)  # noqa: B023
        ):
            self._only = None if number else (chunk, piece)
            self.dense, self.levels = (
                width_of((*chunk.x, *chunk.y)),
                [term.levels for term in chunk.terms],
            )
            if sparse := split_sparse(chunk):
                partly = np.arange(self.dense) < sparse[0][3]
                partly[_core.sparse_full_columns(*sparse)] = False
                self.partly_stored = self.partly_stored | (partly & (chunk.rows > 0))
            elif not found:
                zeros = np.zeros(self.dense + sum(self.levels))
                sums = self._project_chunk(chunk, piece, (zeros, zeros, 0.0, False))
                found, dropped = sums.rows, dropped + sums.dropped
            found = found or bool(sparse)
        if not found:
            raise _no_rows(dropped)

    def _chunks(self) -> Iterator[tuple[Chunk, Piece]]:
        if self._only:
            yield self._only
            return
        inputs = self._inputs
        for piece in inputs.again(self.design, sparse=True):
            chunk = self.design.learn(piece, inputs.drop_missing)[1]
            if [term.levels for term in chunk.terms] != self.levels:
                raise _changed()
            yield chunk, piece

    def _project_chunk(self, chunk: Chunk, piece: Piece, direction: Any) -> _Sums:
        try:
            if sparse := split_sparse(chunk):
                return _Sums(*_core.sparse_project(*sparse, direction, self._inputs.threads))
            return _Sums(*_core.project(chunk, direction, self._inputs.threads))
        except _core.DataFault as fault:
            raise explain(fault, self.design.describe, piece.start, piece.origin) from None

    def project(self, shift: Doubles, form: Doubles, constant: float, squares: bool) -> _Sums:
        total: _Sums | None = None
        for chunk, piece in self._chunks():
            sums: Any = self._project_chunk(chunk, piece, (shift, form, constant, squares))
            total = _Sums(*(a + b for a, b in zip(total, sums, strict=True))) if total else sums
        if total is None or self.rows not in (None, total.rows):
            raise _changed()
        self.rows = total.rows
        return total


def _no_rows(dropped: int) -> ValueError:
    reason = (
        f"all {dropped:,} have a missing value"
        if dropped
        else "the data is empty, or every weight is zero"
    )
    return ValueError(f"There are no rows to fit: {reason}.")


def _changed() -> ValueError:
    return ValueError(
        "The data changed between two passes. An iterative solver needs the same rows each time."
    )


def _dot(a: Doubles, b: Doubles) -> float:
    return float((a * b).sum())  # BLAS would make the bits depend on its threads


class _Equations:
    """The normal equations of the model's columns, centred if there is an intercept."""

    def __init__(self, rows: _Rows, intercept: bool, alpha: float, standardize: bool) -> None:
        self._rows, design = rows, rows.design
        self.intercept = intercept and design.intercept
        zeros = np.zeros(rows.dense + sum(rows.levels))
        first = rows.project(zeros, zeros, 1.0, False)
        if not first.rows:
            raise _no_rows(first.dropped)
        self.n, self.dropped, weight = first.rows, first.dropped, first.total

        ends = itertools.pairwise(itertools.accumulate([rows.dense, *rows.levels]))
        totals: Any = _LevelTotals([first.products[a:b] for a, b in ends])
        self.coding = design.code(totals, self.intercept)[0]
        self._targets = np.arange(rows.dense - design.outcome.width, rows.dense)
        self._columns = np.delete(np.arange(len(zeros)), self._targets)
        if (layout := self.coding.layout) is not None:
            self._columns = self._columns[layout >= 0][np.argsort(layout[layout >= 0])]
        if not self.intercept and not len(self._columns):
            raise ValueError(
                "There is nothing to fit: X has no columns, and there is no intercept."
            )

        # The means are a shift, which the core subtracts, and the rest, which is allowed for here.
        self._shift = zeros.copy()
        with np.errstate(all="ignore"):
            if self.intercept:
                means = first.products[: rows.dense] / weight
                self._shift[: rows.dense] = np.where(rows.partly_stored, 0, np.nan_to_num(means))
            second = rows.project(self._shift, zeros, 1.0, True)
            self._rest = second.products / weight * self.intercept
            squares = second.column_squares - weight * self._rest * self._rest
            noise = 2.0**-102 * weight * self._shift**2 + 2.0**-40 * second.column_squares
        if not weight < _LARGEST_SQUARES or weight < _SMALLEST_SQUARES:
            raise fault_error("too_small" if weight < 1 else "too_large", ("weights", ""), None, "")
        self._refuse("too_large", ~(second.column_squares < _LARGEST_SQUARES))
        self._tiny = second.column_squares < _SMALLEST_SQUARES
        squares = np.where(squares > noise, squares, 0)
        self.totals, own = squares[self._targets], squares[self._columns]
        self.constant = own == 0
        self.penalty = alpha * (own / weight if standardize else np.ones(len(own)))
        self.inverse_diagonal = np.zeros(len(own))
        np.divide(
            1,
            own + self.penalty,
            self.inverse_diagonal,
            where=~self._tiny[self._columns] & (own > 0),
        )

    def _refuse(self, fault: str, columns: Any) -> None:
        if columns[: self._rows.dense].any():
            raise fault_error(fault, self._rows.design.describe(int(columns.argmax())), None, "")

    def apply(self, slopes: Doubles, target: int | None = None) -> tuple[Doubles, float]:
        """X'Wr and r'Wr, for r = X slopes less the target, if there is one."""
        form = np.zeros(len(self._shift))
        form[self._columns] = slopes
        if target is not None:
            form[self._targets[target]] = -1
        sums = self._rows.project(self._shift, form, -_dot(form, self._rest), False)
        products = sums.products - self._rest * sums.total
        if target is not None:
            self._refuse("too_small", self._tiny & (products != 0) & (abs(self._shift) < 1e-100))
        return products[self._columns], sums.squares

    def model(self, slopes: Doubles) -> _core.LinearModel:
        """From a row of slopes for each target."""
        rest = self._rest[self._targets] - (slopes * self._rest[self._columns]).sum(axis=1)
        levels = self._shift[self._targets] + rest
        return _core.LinearModel.restore(
            {
                "centre": self._shift[self._columns],
                "slopes": np.c_[slopes.ravel(), np.zeros(slopes.size)],
                "levels": np.c_[levels, np.zeros(len(levels))],
                "extended": False,
            }
        )


class _Solution(NamedTuple):
    slopes: Doubles
    rss: float
    steps: int
    shortfall: float  # the scaled gradient's length, as a share of its first


def _descend(
    equations: _Equations, target: int, conjugate: bool, scaling: Doubles, stopping: Stopping
) -> _Solution:
    """Each step goes to the minimum along its direction."""
    penalty, slopes, steps = equations.penalty, np.zeros(len(scaling)), 0

    def length(gradient: Doubles) -> float:
        return math.sqrt(_dot(gradient * equations.inverse_diagonal, gradient))

    gradient, rss = equations.apply(slopes, target)
    start = length(gradient)
    # A gradient this short is only the rounding of the sums.
    enough = max(stopping.tol * start, 2.0**-50 * math.sqrt(rss))
    if start <= enough or equations.totals[target] == 0:
        return _Solution(slopes, float(equations.totals[target]), 0, 0.0)
    while length(gradient) > enough and steps < stopping.max_iter:
        direction, before = np.zeros_like(slopes), math.inf
        while length(gradient) > enough and steps < stopping.max_iter:
            scaled = scaling * gradient
            size = _dot(scaled, gradient)
            direction = (size / before if conjugate else 0) * direction - scaled
            product, squares = equations.apply(direction)
            step = size / (squares + _dot(penalty * direction, direction))
            slopes += step * direction
            gradient += step * (product + penalty * direction)
            before, steps = size, steps + 1
        # The updated gradient drifts from the true one, so the rows have the last word.
        gradient, rss = equations.apply(slopes, target)
        gradient += penalty * slopes
    left = length(gradient)
    return _Solution(slopes, rss, steps, 0.0 if left <= enough else left / start)


def open_rows(x: Any, *arguments: Any) -> Inputs:
    """`Inputs` that can be read once for each step."""
    if isinstance(x, Moments):
        raise TypeError("Moments hold no rows to iterate over. Leave solver out.")
    inputs = Inputs(x, *arguments)
    inputs.source.require_replayable("An iterative solver")
    return inputs


def iterate(
    inputs: Inputs,
    intercept: bool,
    solver: str,
    stopping: Stopping,
    alpha: float = 0.0,
    standardize: bool = False,
    stacklevel: int = 3,
) -> tuple[Estimate, dict[str, Any]]:
    """The fit, and the attributes that say how it went."""
    rows = _Rows(inputs)
    equations = _Equations(rows, intercept, alpha, standardize)
    scaling, columns = equations.inverse_diagonal, len(equations.penalty)
    if alpha == 0 and equations.n < columns + equations.intercept:
        scaling = (scaling > 0) * scaling.max()  # scaling the columns would change what is shortest
        warnings.warn(
            "There are fewer rows than coefficients, so the fit has the shortest slopes.",
            RankWarning,
            stacklevel=stacklevel,
        )
    solutions = [
        _descend(equations, target, solver != "gradient", scaling, stopping)
        for target in range(rows.design.outcome.width)
    ]
    slopes, rss, steps, shortfalls = map(np.array, zip(*solutions, strict=True))
    if alpha == 0 and equations.n > columns and equations.constant.any():
        names = itertools.compress(equations.coding.predictor_names(columns), equations.constant)
        warnings.warn(
            f"These columns are constant, and get a slope of zero: {listed(names)}.",
            RankWarning,
            stacklevel=stacklevel,
        )
    converged = bool(shortfalls.max() == 0)
    if not converged:
        remedy = "use solver='cg'" if solver == "gradient" else "add a penalty with lf.ridge"
        warnings.warn(
            f"The solver stopped after {stopping.max_iter:,} steps with a relative gradient of"
            f" {shortfalls.max():.1e}, above tol={stopping.tol:g}. Raise max_iter, or {remedy}.",
            ConvergenceWarning,
            stacklevel=stacklevel,
        )
    estimate = Estimate(
        rows.design,
        equations.coding,
        equations.intercept,
        inputs.threads,
        equations.model(slopes),
        equations.n,
        equations.dropped,
        np.array([rss, equations.totals]),
    )
    used = "gradient" if solver == "gradient" else "cg"
    return estimate, {"solver": used, "converged": converged, "n_iter": int(steps.max())}


def iterative_ols(
    inputs: Inputs, intercept: bool, solver: str, stopping: Stopping, needs_matrix: bool
) -> IterativeFit:
    if needs_matrix:
        raise ValueError(
            f"solver={solver!r} gives no standard errors and does not find dependent columns, so"
            " vcov, cluster and collinear cannot be given with it."
        )
    estimate, facts = iterate(inputs, intercept, solver, stopping, stacklevel=4)
    return IterativeFit(estimate, **facts)
