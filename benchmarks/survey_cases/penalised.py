"""`ridge`, `lasso` and `select`."""

from functools import partial
from typing import Any

import numpy as np
from sklearn import linear_model
from sklearn.model_selection import PredefinedSplit

import linfast as lf
from harness import optional
from libraries import coefficients, intel, with_weights
from survey_cases.data import Rows
from survey_cases.interfaces import Data, present
from survey_cases.least_squares import plugin
from survey_cases.model import Fitted, Model, Peers, estimator, exact_rows, lstsq

RIDGE_ALPHAS, LASSO_ALPHAS = np.geomspace(1e3, 1e-2, 20), np.geomspace(1, 1e-3, 20)
EXACT = {"tol": 1e-12, "max_iter": 100_000}  # for scikit-learn's coordinate descent


def _same_class(name: str, note: str = "", **parameters: Any) -> Peers:
    libraries = {"scikit-learn": linear_model, "scikit-learn-intelex": intel()}
    return {
        library + note: estimator(partial(getattr(module, name), **parameters))
        for library, module in libraries.items()
        if hasattr(module, name)
    }


class Ridge(Model):
    name = "ridge"
    interfaces = (*Model.interfaces, "Moments")
    alpha: Any = 2.0

    def fit(self, data: Data) -> Any:
        return data.call(lf.ridge, alpha=self.alpha)

    def exact(self, alpha: float) -> Any:
        return linear_model.Ridge(alpha, solver="svd")

    def oracle(self, data: Data, fit: Any) -> Any:
        return estimator(partial(self.exact, self.alpha), exact_rows)(data).answer

    def peers(self, data: Data, fit: Any) -> Peers:
        peers = _same_class("Ridge", alpha=self.alpha)
        if (ds := optional("polars_ds")) and not data.weights:
            options = {"l2_reg": self.alpha, "solver": "cholesky", "singular_x_tol": 0.0}
            peers["polars-ds"] = plugin(with_weights(ds.lin_reg, data.names, None, **options))
        return peers


class Lasso(Ridge):
    name = "lasso"
    target, alpha, tolerance = "sparse", 0.05, 1e-3

    def fit(self, data: Data) -> Any:
        return data.call(lf.lasso, alpha=self.alpha)

    def exact(self, alpha: float) -> Any:
        return linear_model.Lasso(alpha, precompute=True, **EXACT)

    def peers(self, data: Data, fit: Any) -> Peers:
        peers = _same_class("Lasso", alpha=self.alpha)
        peers |= _same_class("Lasso", " (Gram)", alpha=self.alpha, precompute=True, tol=1e-7)
        if (ds := optional("polars_ds")) and not data.weights:
            lasso = with_weights(ds.lin_reg, data.names, None, l1_reg=self.alpha)
            peers["polars-ds"] = plugin(lasso)
        return peers


class Validated(Ridge):
    """Every side gets linfast's folds and the same alphas."""

    interfaces = Model.interfaces
    variant, tolerance = True, 1e-2

    def _folds(self, data: Data) -> PredefinedSplit:
        labels = lf.fold_labels(data.draw.rows)
        return PredefinedSplit(labels[present(data.matrix())] if data.draw.missing else labels)

    def oracle(self, data: Data, fit: Any) -> Any:
        rows, folds = exact_rows(data), self._folds(data)

        def fitted(alpha: float, rows: Rows) -> Any:
            return self.exact(alpha).fit(rows.X, rows.y, sample_weight=rows.w)

        def error(alpha: float, train: Any, test: Any) -> float:
            X, y, w, _ = rows.take(test)
            return np.average((y - fitted(alpha, rows.take(train)).predict(X)) ** 2, weights=w)

        best = min(self.alpha, key=lambda alpha: sum(error(alpha, *s) for s in folds.split()))
        return coefficients(fitted(best, rows))

    def on_folds(self, make: Any, **options: Any) -> Any:
        def peer(data: Data) -> Fitted:
            return estimator(partial(make, alphas=self.alpha, cv=self._folds(data), **options))(
                data
            )

        return peer


class RidgeCV(Validated):
    name, alpha = "ridge, 5 folds", RIDGE_ALPHAS

    def peers(self, data: Data, fit: Any) -> Peers:
        make = linear_model.RidgeCV
        return {
            "RidgeCV": self.on_folds(make, scoring="neg_mean_squared_error"),
            "RidgeCV (leave one out)": estimator(partial(make, self.alpha)),
        }


class LassoCV(Validated, Lasso):
    name, alpha = "lasso, 5 folds", LASSO_ALPHAS

    def peers(self, data: Data, fit: Any) -> Peers:
        return {
            f"LassoCV (tol {tol:g})": self.on_folds(linear_model.LassoCV, tol=tol)
            for tol in (1e-4, 1e-7)
        }


class Select(Model):
    name = "select"
    interfaces = Ridge.interfaces
    target, columns, tolerance = "sparse", (4, 20), 1e-3

    def fit(self, data: Data) -> Any:
        return data.call(lf.select)

    def _stepwise(self, rows: Rows) -> np.ndarray:
        """Adds columns greedily, keeps the best subset on the way, and drops needless columns."""
        n, p = rows.X.shape

        def scored(subset: list[int]) -> tuple[float, list[int], Any]:
            coef = lstsq(rows._replace(X=rows.X[:, subset]))
            residuals = rows.y - coef[0] - rows.X[:, subset] @ coef[1:]
            fit = n * np.log(np.average(residuals**2, weights=rows.w))
            return fit + len(subset) * np.log(n * p * p), subset, coef

        path = [scored([])]
        while len(last := path[-1][1]) < p:
            path.append(min(scored([*last, j]) for j in range(p) if j not in last))
        best = min(path)
        while True:
            smaller = (scored([k for k in best[1] if k != j]) for j in best[1])
            if (found := min([best, *smaller])) is best:
                break
            best = found
        coef = np.zeros(p + 1)
        coef[[0, *(j + 1 for j in best[1])]] = best[2]
        return coef

    def oracle(self, data: Data, fit: Any) -> Any:
        return self._stepwise(exact_rows(data))

    def peers(self, data: Data, fit: Any) -> Peers:
        peers: Peers = {"NumPy lstsq": lambda data: Fitted(self._stepwise(data.complete()))}
        if abess := optional("abess"):
            sizes = range(len(data.names) + 1)
            peers["abess"] = estimator(lambda: abess.LinearRegression(support_size=sizes))
        return peers


MODELS = [Ridge(), RidgeCV(), Lasso(), LassoCV(), Select()]
