"""What the estimators share: the refusal of options, the fitted attributes, and prediction."""

import contextlib
import functools
import inspect
import warnings
from collections.abc import Iterator
from typing import Any, ClassVar

import joblib
import numpy as np
from sklearn import exceptions
from sklearn.base import BaseEstimator
from sklearn.utils._param_validation import validate_parameter_constraints
from sklearn.utils.validation import check_is_fitted

from linfast._data.chunk import Array, Doubles
from linfast._errors import ConvergenceWarning, RankWarning, SeparationWarning
from linfast.sklearn._rows import Rows, linear_values, read_predictors

# scikit-learn reads `random_state` only in solvers that are refused here, and `copy_X=False` is a
# permission.
_ALWAYS_HONOURED = ("fit_intercept", "copy_X", "random_state", "n_jobs", "tol", "max_iter")


@functools.cache
def _defaults(estimator: type) -> dict[str, Any]:
    """Those of scikit-learn's class: a user's subclass may add parameters of its own."""
    namesake = next(each for each in estimator.__mro__ if each.__module__.startswith("sklearn.lin"))
    return {name: each.default for name, each in inspect.signature(namesake).parameters.items()}


class Estimator(BaseEstimator):
    """Comes before scikit-learn's class among the bases.

    A parameter that is not listed must keep its default, so one that a later scikit-learn adds is
    refused too.
    """

    _HONOURED: ClassVar[tuple[str, ...]] = ()  # with any valid value
    _CHOICES: ClassVar[dict[str, tuple[Any, ...]]] = {}  # the values beside the default

    coef_: Array
    intercept_: Any

    def _check_options(self) -> None:
        estimator: type = type(self)
        defaults = _defaults(estimator)
        changed = {
            name: value
            for name, default in defaults.items()
            if (value := getattr(self, name)) is not default
        }
        # Checking the defaults too would cost as much as a small fit.
        validate_parameter_constraints(self._parameter_constraints, changed, estimator.__name__)
        for name, value in changed.items():
            if name in _ALWAYS_HONOURED or name in self._HONOURED:
                continue
            allowed = dict.fromkeys([defaults[name], *self._CHOICES.get(name, ())])
            if np.ndim(value) or value not in list(allowed):
                offered = [repr(each) for each in allowed if each != "deprecated"]
                raise self._refusal(name, f"Use {' or '.join(offered) or 'the default'}")

    def _refusal(self, name: str, remedy: str) -> ValueError:
        value = getattr(self, name)
        shown = "<array>" if np.ndim(value) else repr(value)
        return ValueError(
            f"linfast's {type(self).__name__} does not support {name}={shown}. {remedy}, or"
            " scikit-learn's estimator."
        )

    @property
    def _threads(self) -> int | None:
        jobs = getattr(self, "n_jobs", None)
        return None if jobs is None else int(joblib.effective_n_jobs(jobs))

    def _adopt(self, table: Doubles, rows: Rows, *, squeeze: bool = True) -> None:
        """`table` has the intercepts and then the slopes, with a column a target.

        With `squeeze`, a y of one column gives `coef_` one dimension.
        """
        table = table.reshape(len(table), -1).astype(rows.dtype)
        flat = rows.y.ndim == 1
        slopes = np.ascontiguousarray(table[1:].T)
        self.coef_ = slopes[0] if flat or (squeeze and len(slopes) == 1) else slopes
        self.intercept_ = (table[0, 0] if flat else table[0].copy()) if self.fit_intercept else 0.0

    def _linear_values(self, X: Any) -> tuple[Doubles, np.dtype[Any]]:
        """And the type that scikit-learn would give them."""
        if not hasattr(self, "coef_"):
            check_is_fitted(self, "coef_")
        X = read_predictors(self, X, reset=False)
        values = linear_values(X, self.coef_, self.intercept_, self._threads)
        single = np.result_type(X.dtype, getattr(self.coef_, "dtype", float)) == np.float32
        return values, np.dtype(np.float32 if single else np.float64)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.array_api_support = False
        tags.input_tags.sparse = True
        return tags


class Regressor(Estimator):
    def predict(self, X: Any) -> Array:
        """X times `coef_`, plus `intercept_`."""
        values, dtype = self._linear_values(X)
        return values.astype(dtype, copy=False)


@contextlib.contextmanager
def without_own_warnings() -> Iterator[None]:
    """Theirs name arguments that estimators lack. scikit-learn is silent on dependent columns."""
    with warnings.catch_warnings():
        for category in (RankWarning, ConvergenceWarning, SeparationWarning):
            warnings.simplefilter("ignore", category)
        yield


def warn_unconverged(estimator: Estimator, max_iter: int) -> None:
    warnings.warn(
        f"{type(estimator).__name__} did not converge in {max_iter:,} iterations.",
        exceptions.ConvergenceWarning,
        stacklevel=3,
    )


def check_alphas(name: str, given: Any) -> Doubles:
    alphas = np.atleast_1d(np.asarray(given, np.float64))
    if alphas.ndim > 1 or not alphas.size or not ((alphas >= 0) & (alphas < 1e200)).all():
        raise ValueError(f"{name} must hold numbers from zero to below 1e200, but is {given!r}.")
    return alphas
