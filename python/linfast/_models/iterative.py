"""Least squares and ridge without the matrix of cross-products: one pass over the rows a step."""

import itertools
import numbers
import operator
import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from linfast import _core
from linfast._data.chunk import Array, Chunk, Doubles
from linfast._data.sparse import split_sparse
from linfast._design.base import Coding, Design, Piece, explain
from linfast._errors import ConvergenceWarning, RankWarning, check_count, listed
from linfast._models.moments import Moments
from linfast._passes.inputs import Inputs, no_rows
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

    def arranged(self, layout: Any, predictors: int) -> _LevelTotals:
        return self


def _project(design: Design, chunk: Chunk, piece: Piece, direction: Any, threads: int) -> _Sums:
    try:
        if sparse := split_sparse(chunk):
            return _Sums(*_core.sparse_project(*sparse, direction, threads))
        return _Sums(*_core.project(chunk, direction, threads))
    except _core.DataFault as fault:
        raise explain(fault, design.describe, piece.start, piece.origin) from None


def _zeros(design: Design) -> Doubles:
    """For each column of a pass: the predictors, the targets, and then the levels."""
    return np.zeros(sum(design.sizes()) + design.outcome.width)


class _Survey:
    """The first pass, which finds the columns."""

    def __init__(self, threads: int) -> None:
        self._threads = threads
        self.design: Design | None = None
        self.found, self.dropped = False, 0  # it counts only until it has found a row
        self.partly_stored: Any = False  # the sparse columns that must not be shifted
        self.only: tuple[Chunk, Piece] | None = None  # if there is just one piece

    def has_rows(self) -> bool:
        return self.found

    def add(self, design: Design, chunk: Chunk, piece: Piece) -> None:
        self.only, self.design = None if self.design else (chunk, piece), design
        if sparse := split_sparse(chunk):
            partly = np.full(sparse[0][3], chunk.rows > 0)
            partly[_core.sparse_full_columns(*sparse)] = False
            self.partly_stored, self.found = self.partly_stored | partly, True
        elif not self.found:
            zeros = _zeros(design)
            sums = _project(design, chunk, piece, (zeros, zeros, 0.0, False), self._threads)
            self.found, self.dropped = sums.rows > 0, self.dropped + sums.dropped

    def sums(self) -> tuple[Design | None, int, Any]:
        return self.design if self.found else None, self.dropped, self.partly_stored

    def absorb(self, sums: tuple[Design | None, int, Any]) -> None:
        design, dropped, partly_stored = sums
        if design:
            self.design, self.found = self.design.joined(design) if self.design else design, True
        self.dropped, self.partly_stored = (
            self.dropped + dropped,
            self.partly_stored | partly_stored,
        )


class _Projection:
    """A later pass."""

    def __init__(self, design: Design, drop_missing: bool, direction: Any, threads: int) -> None:
        self._design, self._drop_missing = design, drop_missing
        self._direction, self._threads = direction, threads
        self._total: _Sums | None = None

    def feed(self, pieces: Iterator[Piece]) -> None:
        for piece in pieces:
            design, chunk = self._design.learn(piece, self._drop_missing)
            if design is not self._design and design.sizes() != self._design.sizes():
                raise _changed()
            self.absorb(_project(design, chunk, piece, self._direction, self._threads))

    def sums(self) -> _Sums | None:
        return self._total

    def absorb(self, sums: _Sums | None) -> None:
        total = self._total
        self._total = (
            _Sums(*map(operator.add, total, sums, strict=True)) if total and sums else total or sums
        )


class _Rows:
    """The data as an operator."""

    def __init__(self, inputs: Inputs) -> None:
        survey = inputs.fold(partial(_Survey, inputs.threads))
        if not (survey.found and survey.design):
            raise no_rows(survey.dropped, inputs)
        self._inputs, self._only = inputs, survey.only
        self._rows: int | None = None
        self.design, self.partly_stored = survey.design, survey.partly_stored
        predictors, *self.levels = self.design.sizes()
        self.dense = predictors + self.design.outcome.width

    def project(self, direction: tuple[Doubles, Doubles, float, bool]) -> _Sums:
        inputs, design = self._inputs, self.design
        if self._only:
            return _project(design, *self._only, direction, inputs.threads)
        start = partial(_Projection, design, inputs.drop_missing, direction, inputs.threads)
        request = inputs.later_request(design, sparse=True)
        total = inputs.source.fold(request, start, _Projection.feed).sums()
        if total is None or self._rows not in (None, total.rows):
            raise _changed()
        self._rows = total.rows
        return total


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
    design, zeros = rows.design, _zeros(rows.design)
    first = rows.project((zeros, zeros, 1.0, False))
    if not first.rows:
        raise no_rows(first.dropped, inputs)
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
