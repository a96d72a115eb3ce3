"""`linfast.sklearn`, against the classes of the same name."""

import importlib
from functools import partial
from typing import Any

from sklearn import linear_model

from libraries import coefficients, intel
from survey_cases.interfaces import Data
from survey_cases.model import Fitted, Model, Peers, estimator, exact_rows
from survey_cases.penalised import EXACT, LASSO_ALPHAS, RIDGE_ALPHAS


class Estimator(Model):
    """`sure` are the parameters that make scikit-learn's answer exact."""

    interfaces = ("arrays", "frame")
    takes_missing = False
    target = "sparse"

    def __init__(self, kind: str, sure: dict[str, Any], **parameters: Any) -> None:
        self.name, self.kind, self.sure, self.parameters = f"sklearn.{kind}", kind, sure, parameters
        self.tolerance = 1e-2 if kind.endswith("CV") else 1e-3 if sure else 1e-6

    def _fitted(self, module: Any, data: Data, **more: Any) -> Any:
        model = getattr(module, self.kind)(**self.parameters, **more)
        return model.fit(data.new, data.rows.y, sample_weight=data.rows.w)

    def fit(self, data: Data) -> Any:
        return self._fitted(importlib.import_module("linfast.sklearn"), data)

    def answer(self, fit: Any, data: Data) -> Any:
        return coefficients(fit)

    def oracle(self, data: Data, fit: Any) -> Any:
        make = partial(getattr(linear_model, self.kind), **self.parameters, **self.sure)
        return estimator(make, exact_rows)(data).answer

    def peers(self, data: Data, fit: Any) -> Peers:
        def peer(module: Any, more: dict[str, Any], data: Data) -> Fitted:
            model = self._fitted(module, data, **more)
            return Fitted(coefficients(model), lambda data: Fitted(self.predict(model, data)))

        peers = {"scikit-learn": partial(peer, linear_model, {})}
        if self.sure:
            peers["scikit-learn (tuned)"] = partial(peer, linear_model, self.sure | {"tol": 1e-7})
        if hasattr(intel(), self.kind):
            peers["scikit-learn-intelex"] = partial(peer, intel(), {})
        return peers

    def predictors(self, fit: Any, data: Data) -> Peers:
        return {}


class Classifier(Estimator):
    target = "binomial"

    def predict(self, fit: Any, data: Data) -> Any:
        return fit.predict_proba(data.new)


_DESCENT = EXACT | {"precompute": True}
MODELS = [
    Estimator("LinearRegression", {}),
    Estimator("Ridge", {}),
    Estimator("RidgeCV", {}, alphas=RIDGE_ALPHAS),
    Estimator("Lasso", _DESCENT, alpha=0.05),
    Estimator("LassoCV", _DESCENT, alphas=LASSO_ALPHAS),
    Estimator("ElasticNet", _DESCENT, alpha=0.05),
    Classifier("LogisticRegression", {"solver": "newton-cholesky", "tol": 1e-12}),
]
