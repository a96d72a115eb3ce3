"""`LinearRegression`."""

from typing import Any, Self

import numpy as np
import scipy.linalg
import scipy.sparse
from sklearn import linear_model

from linfast import _core
from linfast._data.chunk import Array
from linfast._models.iterative import is_too_wide
from linfast._models.moments import Moments
from linfast._models.ols import ols
from linfast.sklearn._base import Regressor, warn_unconverged, without_own_warnings
from linfast.sklearn._rows import Rows, naming_faults, read_rows, sums_of

_DEFAULT_TOL = 1e-6  # scikit-learn drops singular values below this share of the largest


def needs_matrix_free(rows: Rows) -> bool:
    """Whether the p x p matrix would be both huge and larger than X."""
    count, width = rows.X.shape
    return is_too_wide(rows.X) and (scipy.sparse.issparse(rows.X) or count < width)


def matrix_free_stopping(rows: Rows, tol: float, max_iter: int | None) -> dict[str, Any]:
    """No looser than linfast's defaults, nor than scikit-learn's."""
    steps = max_iter or max(1000, 10 * rows.X.shape[1])
    return {"tol": min(max(tol, 1e-15), 1e-10), "max_iter": steps}


class LinearRegression(Regressor, linear_model.LinearRegression):
    """scikit-learn's `LinearRegression`, fitted as `lf.ols` does, and with `partial_fit`."""

    _moments: Moments | None  # None after a matrix-free fit

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to these rows alone."""
        self._check_options()
        rows = read_rows(self, X, y, sample_weight)
        if not needs_matrix_free(rows):
            return self._add(rows, None)
        stopping = matrix_free_stopping(rows, getattr(self, "tol", _DEFAULT_TOL), None)
        with naming_faults(*rows), without_own_warnings():
            fit: Any = ols(
                rows.X,
                rows.y,
                weights=rows.weights,
                intercept=self.fit_intercept,
                threads=self._threads,
                progress=False,
                **stopping,
            )
        if not fit.converged:
            warn_unconverged(self, stopping["max_iter"])
        self._moments = None
        self.__dict__.pop("rank_", None)
        self._adopt(np.concatenate([[fit.intercept], fit.slopes]), rows, squeeze=False)
        return self

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Add rows to those seen so far. The result is that of one `fit` to them all."""
        self._check_options()
        first = not hasattr(self, "_moments")
        if not first and self._moments is None:
            raise ValueError(
                "partial_fit cannot go on from a fit of so many columns, which keeps no moments."
            )
        rows = read_rows(self, X, y, sample_weight, reset=first)
        return self._add(rows, None if first else self._moments)

    def _check_options(self) -> None:
        super()._check_options()
        if getattr(self, "tol", 0) > _DEFAULT_TOL:
            raise self._refusal("tol", "It never cuts off singular values. Use the default")

    def _add(self, rows: Rows, so_far: Moments | None) -> Self:
        intercept, threads = bool(self.fit_intercept), self._threads
        with naming_faults(*rows):
            moments = rows.moments(threads, so_far)
            solved = _core.least_squares(sums_of(moments), intercept, False, False, threads or 0)
        self._moments, self._centred = moments, intercept
        self.rank_ = solved.rank - intercept
        self._adopt(solved.coefficients(), rows, squeeze=False)
        return self

    @property
    def singular_(self) -> Array:
        """Of the weighted X, centred if there is an intercept. Computed when asked for."""
        if self._moments is None:
            raise AttributeError("A matrix-free fit has no singular_.")
        sums = sums_of(self._moments)
        width, products = sums.predictors, sums.uncentred()
        if self._centred:
            products[np.triu_indices(len(products))] = sums.state()["centred"][:, 0]
        # Taking the root of the scaled matrix keeps the digits of columns in small units.
        norms = np.sqrt(products.diagonal()[:width].clip(0))
        scales = np.where(norms > 0, norms, 1)
        values, vectors = np.linalg.eigh(products[:width, :width] / scales / scales[:, None], "U")
        values[: width - self.rank_] = 0
        root = norms[:, None] * vectors * np.sqrt(values.clip(0))
        return np.asarray(scipy.linalg.svdvals(root)[: sums.rows], self.coef_.dtype)
