"""Ridge's exact leave-one-out residuals: each residual over one less its row's leverage."""

from collections.abc import Callable

import numpy as np
import scipy.linalg
import scipy.sparse
from sklearn.utils import assert_all_finite

from linfast import _core
from linfast._data.chunk import Doubles
from linfast._data.sparse import Sparse, evaluate
from linfast._results.penalised import Penalty
from linfast.sklearn._rows import Rows, chunk_of, sums_of

# For an alpha: the intercepts above the slopes, and the residuals. Both have a column a target.
Solver = Callable[[float], tuple[Doubles, Doubles]]


def leave_one_out(rows: Rows, intercept: bool) -> Solver:
    present = len(rows.y) if rows.weights is None else np.count_nonzero(rows.weights)
    if present < 2:
        raise ValueError(
            "Leaving one out needs two rows whose sample_weight is not zero, but there"
            f" {'is 1 sample' if present else 'are none'}."
        )
    return (_by_columns if present > rows.X.shape[1] + 1 else by_rows)(rows, intercept)


def _by_columns(rows: Rows, intercept: bool) -> Solver:
    sums = sums_of(rows.moments(None))
    with_targets = chunk_of(rows.X, rows.y)
    predictors = with_targets._replace(y=())

    def solve(alpha: float) -> tuple[Doubles, Doubles]:
        solved = _core.ridge(sums, Penalty(intercept, False), alpha, 0)
        variance = solved.inverse(0)[0].fitted_variance
        if isinstance(first := predictors.x[0], Sparse):
            blocks = (chunk_of(block.values) for block in first.blocks())
            leverage = np.concatenate([variance(block, 0) for block in blocks])
        else:
            leverage = variance(predictors, 0)
        if rows.weights is not None:
            leverage *= rows.weights
        residuals = evaluate(solved.model, with_targets, False, 0)
        residuals /= np.subtract(1, leverage, out=leverage)[:, None]
        return solved.coefficients(), residuals

    return solve


def by_rows(rows: Rows, intercept: bool) -> Solver:
    """From the n x n products of the rows, for an X that is wider than it is long.

    Its leverages are so near one that subtracting them would cancel.
    """
    X = rows.matrix().astype(np.float64, copy=False)
    y = rows.y.reshape(len(rows.y), -1).astype(np.float64)
    weights = np.ones(len(y)) if rows.weights is None else rows.weights.astype(np.float64)
    for values in (X, y, weights):
        assert_all_finite(values)
    if weights.min() < 0 or not weights.any():
        raise ValueError("sample_weight must be zero or positive, and not all zero.")
    present, shares = np.flatnonzero(weights), weights * intercept / weights.sum()
    x_mean, y_mean, roots = X.T @ shares, shares @ y, np.sqrt(weights[present, None])
    # The basis below takes out the means. Doing so first, where it is cheap, keeps more digits.
    kept = X[present]
    if not scipy.sparse.issparse(X):
        kept -= x_mean
    products = kept @ kept.T
    products = roots * (products.toarray() if scipy.sparse.issparse(X) else products) * roots.T
    basis = scipy.linalg.null_space(roots.T) if intercept else np.eye(len(present))
    values, vectors = np.linalg.eigh(basis.T @ products @ basis)
    vectors = basis @ vectors
    rotated = vectors.T @ (roots * (y[present] - y_mean))

    def solve(alpha: float) -> tuple[Doubles, Doubles]:
        shrinkage = 1 / (values.clip(0)[:, None] + alpha)
        dual = vectors @ (shrinkage * rotated)
        slopes = kept.T @ (roots * dual)
        intercepts = y_mean - x_mean @ slopes
        residuals = y - X @ slopes - intercepts
        if len(present) > 1:
            residuals[present] = dual / (vectors**2 @ shrinkage) / roots
        return np.vstack([intercepts, slopes]), residuals

    return solve
