"""Least squares and ridge without the matrix of cross-products: one pass over the rows a step."""

import itertools
import numbers
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from linfast import _core
from linfast._data.chunk import Array, Chunk, Doubles, width_of
from linfast._data.sparse import split_sparse
from linfast._design.base import Coding, Design, Piece, explain
from linfast._errors import ConvergenceWarning, RankWarning, check_count, listed
from linfast._models.inputs import Inputs
from linfast._models.moments import Moments
from linfast._results.estimates import Estimate, IterativeFit

ITERATIVE_SOLVERS = ("cg", "gradient")

# Beyond this, the direct solvers' matrices take gigabytes, and their factorisation many seconds.
_MOST_DIRECT_COLUMNS = 8000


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

    def project(self, direction: tuple[Doubles, Doubles, float, bool]) -> _Sums:
        total: _Sums | None = None
        for chunk, piece in self._chunks():
            sums: Any = self._project_chunk(chunk, piece, direction)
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


class _Result(NamedTuple):
    """What `IterativeSolver.result` returns."""

    model: _core.LinearModel
    residual_squares: list[float]
    total_squares: list[float]
    constant: list[int]  # columns
    underdetermined: bool
    steps: int
    ending: str
    shortfall: float  # the scaled gradient's length, as a share of its first


def _choose_columns(rows: _Rows, totals: Doubles, intercept: bool) -> tuple[Coding, Array]:
    """The model's columns, and where a pass has each."""
    ends = itertools.pairwise(itertools.accumulate([rows.dense, *rows.levels]))
    levels: Any = _LevelTotals([totals[a:b] for a, b in ends])
    coding = rows.design.code(levels, intercept)[0]
    columns = np.r_[: rows.dense - rows.design.outcome.width, rows.dense : len(totals)]
    if (layout := coding.layout) is not None:
        columns = columns[layout >= 0][np.argsort(layout[layout >= 0])]
    if not intercept and not len(columns):
        raise ValueError("There is nothing to fit: X has no columns, and there is no intercept.")
    return coding, columns


def _why_unconverged(result: _Result, solver: str, stopping: Stopping) -> str:
    if result.ending == "ill_conditioned":
        return (
            "The columns are so nearly dependent that rounding keeps the slopes from the accuracy"
            f" that tol={stopping.tol:g} asks for. Use solver='cholesky', or a larger penalty with"
            " lf.ridge."
        )
    remedy = "use solver='cg'" if solver == "gradient" else "add a penalty with lf.ridge"
    return (
        f"The solver stopped after {stopping.max_iter:,} steps with a relative gradient of"
        f" {result.shortfall:.1e}, which does not bound the slopes' error as tol={stopping.tol:g}"
        f" asks. Raise max_iter, or {remedy}."
    )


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
    design, zeros = rows.design, np.zeros(rows.dense + sum(rows.levels))
    first = rows.project((zeros, zeros, 1.0, False))
    if not first.rows:
        raise _no_rows(first.dropped)
    intercept = intercept and design.intercept
    coding, columns = _choose_columns(rows, first.products, intercept)
    try:
        descent = _core.IterativeSolver(
            first,
            rows.dense,
            design.outcome.width,
            columns,
            np.flatnonzero(rows.partly_stored),
            intercept,
            alpha,
            standardize,
            solver != "gradient",
            *stopping,
        )
        while descent.needs_pass:
            descent.advance(rows.project(descent.direction()))
    except _core.DataFault as fault:
        raise explain(fault, design.describe) from None
    result = _Result(*descent.result())

    if result.underdetermined:
        message = "There are fewer rows than coefficients, so the fit has the shortest slopes."
        warnings.warn(message, RankWarning, stacklevel=stacklevel)
    if alpha == 0 and first.rows > len(columns) and result.constant:
        names = coding.predictor_names(len(columns))
        constant = listed(names[j] for j in result.constant)
        message = f"These columns are constant, and get a slope of zero: {constant}."
        warnings.warn(message, RankWarning, stacklevel=stacklevel)
    if not (converged := result.ending == "converged"):
        message = _why_unconverged(result, solver, stopping)
        warnings.warn(message, ConvergenceWarning, stacklevel=stacklevel)
    squares = np.array([result.residual_squares, result.total_squares])
    estimate = Estimate(
        design, coding, intercept, inputs.threads, result.model, first.rows, first.dropped, squares
    )
    used = "gradient" if solver == "gradient" else "cg"
    return estimate, {"solver": used, "converged": converged, "n_iter": result.steps}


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
