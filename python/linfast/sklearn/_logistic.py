"""`LogisticRegression`."""

import warnings
from typing import Any, ClassVar, NoReturn, Self

import numpy as np
from sklearn import linear_model
from sklearn.utils import assert_all_finite
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets

from linfast import _core
from linfast._data.chunk import Array, Flags
from linfast._errors import SeparationWarning, listed
from linfast._models.glm import logistic
from linfast._results.generalized import FAMILIES
from linfast.sklearn._base import Estimator, warn_unconverged, without_own_warnings
from linfast.sklearn._rows import naming_faults, read_rows


class LogisticRegression(Estimator, linear_model.LogisticRegression):
    """scikit-learn's `LogisticRegression` for two classes, fitted by `lf.logistic`."""

    _HONOURED = ("alpha", "C", "class_weight")
    _CHOICES: ClassVar = {"solver": ("newton-cholesky",)}

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Minimise the weighted log-loss plus alpha times half the squared slopes."""
        self._check_options()
        if params:
            raise ValueError(
                f"linfast's LogisticRegression has no callbacks to take {listed(params)}."
            )
        alpha = self._strength()
        rows = read_rows(self, X, y, sample_weight, targets="labels")
        classes, positive = _two_classes(rows.y)
        if rows.weights is not None and not rows.weights.all():
            present = positive[rows.weights != 0]
            if present.all() or not present.any():
                raise ValueError("sample_weight is zero in every row of one class, or of both.")
        with naming_faults(rows.X, None, rows.weights), without_own_warnings():
            fit = logistic(
                rows.X,
                positive,
                weights=self._row_weights(classes, positive, rows.weights),
                intercept=self.fit_intercept,
                alpha=alpha,
                max_iter=self.max_iter,
                threads=self._threads,
                progress=False,
            )
        if not fit.converged:
            warn_unconverged(self, self.max_iter)
        if fit.separated:
            warnings.warn(
                "Some rows are predicted perfectly, so some coefficients have no finite estimate."
                " Their values are where the search stopped. Use an alpha above zero.",
                SeparationWarning,
                stacklevel=2,
            )
        self.classes_, self.n_iter_ = classes, np.array([fit.n_iter], np.int32)
        self.solver_ = "newton-cholesky"
        self.coef_ = np.array([fit.slopes], rows.dtype)
        self.intercept_ = np.array([fit.intercept], rows.dtype)
        return self

    def _strength(self) -> float:
        if self.C == "deprecated":
            return float(self.alpha)
        if self.alpha != 1:
            raise ValueError("Give either alpha or C, which is 1 / alpha, but not both.")
        warnings.warn(
            "scikit-learn has deprecated C. Give alpha=1 / C.", FutureWarning, stacklevel=3
        )
        return float(1 / self.C)

    def _row_weights(self, classes: Array, positive: Flags, weights: Array | None) -> Array | None:
        if not self.class_weight:
            return weights
        if self.class_weight == "balanced":
            totals = np.bincount(positive, weights)
            factors = totals.mean() / totals
        else:
            factors = compute_class_weight(self.class_weight, classes=classes, y=classes)
            if not (np.isfinite(factors) & (factors > 0)).all():
                raise ValueError(f"class_weight must be positive, but is {self.class_weight}.")
        by_class: Array = factors.take(positive.view(np.uint8))
        return by_class if weights is None else np.multiply(by_class, weights, out=by_class)

    def decision_function(self, X: Any) -> Array:
        """The log-odds of `classes_[1]`."""
        values, dtype = self._linear_values(X)
        return values.ravel().astype(dtype, copy=False)

    def predict(self, X: Any) -> Array:
        """The likelier class."""
        positive = self.decision_function(X) > 0
        return self.classes_.take(positive.view(np.uint8))

    def predict_proba(self, X: Any) -> Array:
        """A column for each of `classes_`."""
        values, dtype = self._linear_values(X)
        shares, table = values.ravel(), np.empty((2, len(values)), dtype)
        _core.to_means(FAMILIES["binomial"], shares, self._threads or 0)
        np.subtract(1, shares, out=table[0])
        table[1] = shares
        return table.T

    def set_callbacks(self, *callbacks: Any) -> NoReturn:
        """Not supported."""
        raise ValueError("linfast's LogisticRegression does not support set_callbacks.")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags


def _two_classes(y: Array) -> tuple[Array, Flags]:
    """The sorted classes, and where y is the second. Two comparisons cost far less than a sort."""
    if y.dtype.kind == "O":
        assert_all_finite(y, input_name="y")
    is_first = y == y[0]
    other = is_first.argmin()
    is_other = y == y[other]
    if is_first.all():
        raise ValueError(f"y needs two classes, but has only one class: {y[:1].tolist()[0]!r}.")
    pair = y[[0, other]]
    binary = (is_first | is_other).all()
    if not binary or y.dtype.kind not in "biuU":
        assert_all_finite(pair if binary else y, input_name="y")
        check_classification_targets(pair if binary else y)
    if not binary:
        raise ValueError(
            f"Only binary classification is supported, but y has {len(np.unique(y))} classes. Wrap"
            " the estimator in OneVsRestClassifier, or use scikit-learn's."
        )
    return (pair, is_other) if pair[0] < pair[1] else (pair[::-1].copy(), is_first)
