"""Data for generalised linear models, and statsmodels' fit of it."""

import numpy as np
import statsmodels.api as sm
from scipy import special

FAMILIES = {
    "binomial": sm.families.Binomial,
    "poisson": sm.families.Poisson,
    "gamma": lambda: sm.families.Gamma(sm.families.links.Log()),
}


def draw(rng, family, eta):
    if family == "binomial":
        return 1.0 * (rng.random(len(eta)) < special.expit(eta))
    return 1.0 * rng.poisson(np.exp(eta)) if family == "poisson" else rng.gamma(3, np.exp(eta) / 3)


def simulate(rng, family, rows, columns, offset=0.0):
    X = rng.normal(size=(rows, columns))
    slopes = np.resize([1.0, -0.6, 0.8], columns) / np.sqrt(columns)
    return X, draw(rng, family, 0.3 + X @ slopes + offset)


def peer(X, y, family, intercept=True, errors=None, **keywords):
    """Iterated until the coefficients stand still, which is further than by default."""
    A = np.c_[np.ones(len(X)), X] if intercept else X
    model = sm.GLM(np.asarray(y, float), A, FAMILIES[family](), **keywords)
    return model.fit(tol_criterion="params", atol=1e-12, rtol=1e-11, maxiter=60, **(errors or {}))
