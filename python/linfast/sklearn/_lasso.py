"""`ElasticNet`, `Lasso` and `LassoCV`."""

from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from sklearn import linear_model

from linfast import _core
from linfast._data.chunk import Array, Doubles
from linfast._results.penalised import Penalty
from linfast.sklearn._base import Regressor, check_alphas, warn_unconverged
from linfast.sklearn._folds import Folds, null_mean_squares, read_folds, splitter_params
from linfast.sklearn._rows import Rows, naming_faults, read_rows, sums_of

_TOL = 1e-12  # that of `lf.lasso`, which costs a sweep or two more than a loose one


class _Path(NamedTuple):
    """A row for each alpha."""

    slopes: Doubles
    errors: Doubles  # a column a fold
    gaps: Doubles  # as shares of y's mean square
    sweeps: Array


class _Descent(Regressor):
    _CHOICES: ClassVar = {"precompute": (True, False, "auto")}

    def _path(self, folds: Folds, alphas: Doubles, l1_ratio: float) -> _Path:
        """The alphas decrease. With an `l1_ratio` of zero they are those of `lf.ridge`."""
        max_iter = self.max_iter or 1000

        def descend(tol: float) -> Any:
            penalty = Penalty(bool(self.fit_intercept), False, l1_ratio, tol, max_iter)
            return _core.penalised_paths(
                folds.total, folds.splits, penalty, alphas.tolist(), self._threads or 0
            )

        slopes, errors, gaps, sweeps, converged = descend(min(self.tol, _TOL))
        if not converged and (self.tol <= _TOL or not descend(self.tol)[-1]):
            warn_unconverged(self, max_iter)
        count = len(alphas)
        return _Path(slopes.reshape(count, -1), errors.reshape(-1, count).T, gaps, np.array(sweeps))

    def _adopt_step(self, path: _Path, step: int, sums: _core.Moments, rows: Rows) -> None:
        intercept = bool(self.fit_intercept)
        model = _core.model_with_slopes(sums, intercept, path.slopes[step])
        self._adopt(model.coefficients(), rows)
        gaps = (path.gaps[step] * null_mean_squares(sums, intercept)).astype(rows.dtype)
        sweeps = max(int(path.sweeps[step]), 1)
        self.dual_gap_ = gaps if sums.targets > 1 else gaps[0]
        self.n_iter_ = [sweeps] * sums.targets if sums.targets > 1 else sweeps


class ElasticNet(_Descent, linear_model.ElasticNet):
    """scikit-learn's `ElasticNet`, fitted as `lf.lasso` does."""

    _HONOURED = ("alpha", "l1_ratio")

    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        """The checks cost no pass over the rows, so `check_input=False` has nothing to save."""
        self._check_options()
        alphas = check_alphas("alpha", self.alpha)
        rows = read_rows(self, X, y, sample_weight)
        with naming_faults(*rows):
            sums = sums_of(rows.moments(None))
            l1_ratio = float(self.l1_ratio) if self.alpha else 0.0
            if not l1_ratio:  # ridge's penalty is on the sum of the squares, not on their mean
                alphas = alphas * sums.state()["weights"][0, 0]
            self._adopt_step(self._path(Folds(sums, [], []), alphas, l1_ratio), 0, sums, rows)
        return self


class Lasso(ElasticNet, linear_model.Lasso):
    """scikit-learn's `Lasso`, fitted as `lf.lasso` does."""


class LassoCV(_Descent, linear_model.LassoCV):
    """scikit-learn's `LassoCV`, with its folds and its grid, from one pass over the rows."""

    _HONOURED = ("eps", "alphas", "cv")

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Choose alpha, and fit to all the rows. `params` are routed to the splitter."""
        self._check_options()
        params = splitter_params(self, params)
        rows = read_rows(self, X, y, sample_weight, targets="one")
        with naming_faults(*rows):
            folds = read_folds(rows, X, self.cv, params, self._threads)
            alphas = self._grid(folds.total)
            # An alpha of zero is least squares, which has no duality gap to descend on.
            parts = (alphas[alphas > 0], 1.0), (alphas[alphas == 0], 0.0)
            paths = [self._path(folds, *part) for part in parts if len(part[0])]
        path = _Path(*map(np.concatenate, zip(*paths, strict=True)))
        best = int(path.errors.mean(axis=1).argmin())
        self.alphas_, self.alpha_, self.mse_path_ = alphas, alphas[best], path.errors.squeeze()
        self._adopt_step(path, best, folds.total, rows)
        return self

    def _grid(self, sums: _core.Moments) -> Doubles:
        if np.ndim(self.alphas):
            return np.sort(check_alphas("alphas", self.alphas))[::-1]
        count = int(self.alphas)
        own = _core.default_strengths(sums, Penalty(bool(self.fit_intercept), False, 1.0))
        least = np.finfo(np.float64).resolution
        if len(own) == 1 or own[0] <= least:  # no column is correlated with y
            return np.full(count, least)
        return np.sort(np.geomspace(own[0], own[0] * self.eps, count))[::-1]
