"""`Ridge` and `RidgeCV`."""

from collections.abc import Callable, Iterator
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse
from sklearn import linear_model
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import get_scorer

from linfast import _core
from linfast._data.chunk import Array, Doubles
from linfast._models.iterative import is_too_wide
from linfast._models.penalised import ridge
from linfast._results.penalised import Penalty
from linfast.sklearn._base import Regressor, check_alphas, warn_unconverged, without_own_warnings
from linfast.sklearn._folds import (
    Folds,
    mean_squares,
    null_mean_squares,
    read_folds,
    splitter_params,
)
from linfast.sklearn._least_squares import matrix_free_stopping, needs_matrix_free
from linfast.sklearn._leave_one_out import by_rows, leave_one_out
from linfast.sklearn._rows import Rows, naming_faults, read_rows, sums_of

_QUICK_COLUMNS = 500  # so many are solved in a few milliseconds, however few the rows


class Ridge(Regressor, linear_model.Ridge):
    """scikit-learn's `Ridge`, fitted as `lf.ridge` does."""

    _HONOURED = ("alpha",)
    _CHOICES: ClassVar = {"solver": ("cholesky", "sparse_cg")}

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Minimise the weighted squared residuals plus alpha times the squared slopes."""
        self._check_options()
        rows = read_rows(self, X, y, sample_weight)
        alphas, targets = check_alphas("alpha", self.alpha), rows.y[0].size
        if len(alphas) not in (1, targets):
            raise ValueError(f"alpha has {len(alphas)} values, but y has {targets} targets.")
        alphas, self.n_iter_ = np.resize(alphas, targets), np.ones(targets, np.int32)
        with naming_faults(*rows):
            if solve := self._direct_solver(rows, alphas):
                tables = {alpha: solve(alpha) for alpha in set(alphas)}
                table = np.column_stack([tables[alpha][:, t] for t, alpha in enumerate(alphas)])
            else:
                table = self._iterate(rows, alphas)
        self.solver_ = "cholesky" if solve else "sparse_cg"
        self._adopt(table, rows)
        return self

    def _direct_solver(self, rows: Rows, alphas: Doubles) -> Callable[[float], Doubles] | None:
        """Like scikit-learn, "auto" solves a dense X directly, on its shorter side."""
        if self.solver == "sparse_cg":
            return None
        (count, width), intercept = rows.X.shape, bool(self.fit_intercept)
        few_rows = count < width if is_too_wide(rows.X) else max(4 * count, _QUICK_COLUMNS) < width
        if few_rows and alphas.all() and not scipy.sparse.issparse(rows.X):
            solve = by_rows(rows, intercept)
            return lambda alpha: solve(alpha)[0]
        if self.solver == "auto" and needs_matrix_free(rows):
            return None
        sums, penalty = sums_of(rows.moments(None)), Penalty(intercept, False)
        return lambda alpha: _core.ridge(sums, penalty, alpha, 0).coefficients()

    def _iterate(self, rows: Rows, alphas: Doubles) -> Doubles:
        stopping, columns = matrix_free_stopping(rows, self.tol, self.max_iter), []
        for t, y in enumerate(rows.y.reshape(-1, len(alphas)).T):
            with without_own_warnings():
                fit = ridge(
                    rows.X,
                    y,
                    alphas[t],
                    weights=rows.weights,
                    intercept=self.fit_intercept,
                    solver="cg",
                    progress=False,
                    **stopping,
                )
            if not fit.converged:
                warn_unconverged(self, stopping["max_iter"])
            self.n_iter_[t] = fit.n_iter
            columns.append(np.r_[fit.intercept, fit.slopes])
        return np.column_stack(columns)


class _Echo(RegressorMixin, BaseEstimator):
    """Lets a scorer judge predictions that are already made."""

    def predict(self, predictions: Array) -> Array:
        return predictions


class RidgeCV(Regressor, linear_model.RidgeCV):
    """scikit-learn's `RidgeCV`: exact leave-one-out by default, and with `cv` the best mean R²."""

    _HONOURED = ("alphas", "scoring", "cv", "store_cv_results", "alpha_per_target")
    _CHOICES: ClassVar = {"gcv_mode": ("auto",)}

    alpha_: Any
    best_score_: Any

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Choose among `alphas`, and fit to all the rows. `params` are routed to the splitter."""
        self._check_options()
        alphas, params = check_alphas("alphas", self.alphas), splitter_params(self, params)
        if self.cv is None and not alphas.all():
            raise ValueError("To leave one out, alphas must be above zero.")
        for name in ("store_cv_results", "alpha_per_target"):
            if self.cv is not None and getattr(self, name):
                raise ValueError(f"{name}=True needs cv=None.")
        rows = read_rows(self, X, y, sample_weight)
        self.__dict__.pop("cv_results_", None)
        with naming_faults(*rows):
            if self.cv is None:
                table = self._leave_one_out(rows, alphas)
            else:
                table = self._validate(rows, read_folds(rows, X, self.cv, params, None), alphas)
        self._adopt(table, rows)
        return self

    @property
    def _penalty(self) -> Penalty:
        return Penalty(bool(self.fit_intercept), False)

    def _scored(self, model: Any, X: Any, y: Array, weights: Array | None) -> float:
        extra = {} if weights is None else {"sample_weight": weights}
        try:
            return float(get_scorer(self.scoring)(model, X, y, **extra))
        except TypeError as error:
            if extra and "sample_weight" in str(error):
                raise ValueError(f"scoring={self.scoring!r} takes no sample_weight.") from error
            raise

    def _leave_one_out(self, rows: Rows, alphas: Doubles) -> Doubles:
        solve, (_, y, weights) = leave_one_out(rows, bool(self.fit_intercept)), rows
        apart = self.alpha_per_target and y[0].size > 1
        stored = np.empty((*y.shape, len(alphas)), rows.dtype) if self.store_cv_results else None
        tables, scores = [], []
        for k, alpha in enumerate(alphas):
            table, results = solve(alpha)
            if self.scoring is None:
                np.square(results, out=results)
                if weights is not None:
                    results *= weights[:, None]
                score = -results.mean(axis=0 if apart else None)
            else:
                results = y - results.reshape(y.shape)
                pairs = zip(results.T, y.T, strict=True) if apart else [(results, y)]
                score = np.array([self._scored(_Echo(), a, b, weights) for a, b in pairs])
            if stored is not None:
                stored[..., k] = results.reshape(y.shape)
            tables.append(table)
            scores.append(np.atleast_1d(score))
        if stored is not None:
            self.cv_results_ = stored
        best = self._choose(alphas, np.array(scores))
        return np.column_stack([tables[k][:, t] for t, k in enumerate(np.resize(best, y[0].size))])

    def _choose(self, alphas: Doubles, scores: Doubles) -> Array:
        """The first best row of each column of scores."""
        if np.isnan(scores).all(axis=0).any():
            raise ValueError(
                "The score is NaN at every alpha. R² needs two rows in each test fold: to leave"
                " one out, use cv=None."
            )
        best, top = np.nanargmax(scores, axis=0), np.nanmax(scores, axis=0)
        self.alpha_, self.best_score_ = (
            (alphas[best], top) if len(best) > 1 else (float(alphas[best[0]]), top[0])
        )
        return np.asarray(best)

    def _validate(self, rows: Rows, folds: Folds, alphas: Doubles) -> Doubles:
        rising, places = np.unique(alphas, return_inverse=True)
        falling = rising[::-1].tolist()
        if self.scoring in (None, "r2"):
            scores = _r2(self._fold_errors(folds, falling), folds)
        elif self.scoring == "neg_mean_squared_error":
            scores = -self._fold_errors(folds, falling).mean(axis=2)
        else:
            scores = np.array(list(self._fold_scores(rows, folds, falling)))
        self._choose(alphas, scores.mean(axis=0)[::-1][places, None])
        return _core.ridge(folds.total, self._penalty, self.alpha_, 0).coefficients()

    def _models(self, training: _core.Moments, alphas: list[float]) -> list[_core.LinearModel]:
        slopes = _core.penalised_paths(training, [], self._penalty, alphas, 0)[0]
        return [
            _core.model_with_slopes(training, self._penalty.intercept, each)
            for each in slopes.reshape(len(alphas), -1)
        ]

    def _fold_errors(self, folds: Folds, alphas: list[float]) -> Doubles:
        """Mean squared errors by fold, alpha and target."""
        if folds.total.targets == 1:  # the core gives only the mean over the targets
            errors = _core.penalised_paths(folds.total, folds.splits, self._penalty, alphas, 0)[1]
            return errors.reshape(-1, len(alphas), 1)
        return np.array(
            [
                [mean_squares(model, test) for model in self._models(training, alphas)]
                for training, test in folds.splits
            ]
        )

    def _fold_scores(self, rows: Rows, folds: Folds, alphas: list[float]) -> Iterator[list[float]]:
        for (training, _), index in zip(folds.splits, folds.tests, strict=True):
            test, scores = rows.take(index), []
            X = test.matrix()
            for alpha, model in zip(alphas, self._models(training, alphas), strict=True):
                candidate = Ridge(alpha, fit_intercept=self.fit_intercept)
                candidate._adopt(model.coefficients(), rows)
                scores.append(self._scored(candidate, X, test.y, test.weights))
            yield scores


def _r2(errors: Doubles, folds: Folds) -> Doubles:
    """By fold and alpha. As in `r2_score`, a constant target scores one if it is met, else zero."""
    spreads = np.array([null_mean_squares(test, True) for _, test in folds.splits])[:, None]
    unexplained = np.divide(errors, spreads, out=1.0 * (errors > 0), where=spreads > 0)
    unexplained[[test.rows < 2 for _, test in folds.splits]] = np.nan
    return np.asarray(1 - unexplained.mean(axis=2))
