"""Generalised linear models, `nls` and the smoothers."""

from functools import partial
from typing import Any

import numpy as np
import statsmodels.api as sm
from scipy.interpolate import make_smoothing_spline
from scipy.ndimage import gaussian_filter1d
from scipy.optimize import curve_fit
from sklearn import linear_model, neighbors

import linfast as lf
from harness import optional
from libraries import intel, logistic_solvers
from survey_cases.data import CURVE_RANGE, Rows, decay
from survey_cases.interfaces import Data, present
from survey_cases.model import Fitted, Model, Peers, by_hand, estimator, exact_rows, with_ones


class Glm(Model):
    tolerance = 1e-3  # a peer may stop at its default tolerance if that is near enough

    def __init__(self, family: str, theirs: Any, regressor: Any = None) -> None:
        self.name, self.target, self.variant = f"glm, {family}", family, family == "gamma"
        self.family, self.regressor = theirs, regressor

    def fit(self, data: Data) -> Any:
        return data.call(lf.glm, family=self.target)

    def _statsmodels(self, rows: Rows, **options: Any) -> Any:
        model = sm.GLM(rows.y, with_ones(rows.X), self.family, var_weights=rows.w)
        return model.fit(**options).params

    def oracle(self, data: Data, fit: Any) -> Any:
        return self._statsmodels(exact_rows(data), tol=1e-12)

    def solvers(self) -> dict[str, Any]:
        makers = {
            f"scikit-learn ({solver})": lambda tol, solver=solver: self.regressor(
                alpha=0, solver=solver, tol=tol
            )
            for solver in ("lbfgs", "newton-cholesky")
        }
        if glum := optional("glum"):
            makers["glum"] = lambda tol: glum.GeneralizedLinearRegressor(
                family=self.target, alpha=0, gradient_tol=tol
            )
        return makers

    def peers(self, data: Data, fit: Any) -> Peers:
        peers = {
            f"{name} at {tol:g}": estimator(partial(make, tol))
            for name, make in self.solvers().items()
            for tol in (1e-4, 1e-6)
        }
        return peers | {"statsmodels": lambda data: Fitted(self._statsmodels(data.complete()))}

    def mean(self, eta: Any) -> Any:
        return np.exp(eta) if isinstance(eta, np.ndarray) else eta.exp()

    def predictors(self, fit: Any, data: Data) -> Peers:
        return by_hand(fit.intercept, fit.slopes, data.names, self.mean)


class Logistic(Glm):
    def __init__(self) -> None:
        super().__init__("binomial", sm.families.Binomial())
        self.name = "logistic"

    def fit(self, data: Data) -> Any:
        return data.call(lf.logistic)

    def solvers(self) -> dict[str, Any]:
        return logistic_solvers()

    def mean(self, eta: Any) -> Any:
        return 1 / (1 + super().mean(-eta))


class Nls(Model):
    name = "nls"
    target, columns, tolerance = "curve", (1, 1), 1e-4
    start = (1.0, 1.0, 0.0)

    def fit(self, data: Data) -> Any:
        def curve(x: Any, A: float, k: float, c: float) -> Any:
            return decay(x["x0"] if isinstance(x, dict) else x.ravel(), A, k, c)

        return data.call(partial(lf.nls, curve), start=self.start)

    def _curve_fit(self, rows: Rows, **options: Any) -> Any:
        sigma = None if rows.w is None else rows.w**-0.5
        return curve_fit(decay, rows.X[:, 0], rows.y, self.start, sigma, **options)[0]

    def oracle(self, data: Data, fit: Any) -> Any:
        return self._curve_fit(exact_rows(data), xtol=1e-14, ftol=1e-14)

    def peers(self, data: Data, fit: Any) -> Peers:
        return {"SciPy curve_fit": lambda data: Fitted(self._curve_fit(data.complete()))}

    def predictors(self, fit: Any, data: Data) -> Peers:
        params = fit.coef.tolist()
        return {"NumPy": lambda data: Fitted(decay(data.matrix()[:, 0], *params))}


class Smoother(Model):
    """Some peers do all their work in `predict`, so a fit here includes the fitted values."""

    target, columns, tolerance = "curve", (1, 1), 2e-3

    def answer(self, fit: Any, data: Data) -> Any:
        return fit.predict(data.new)

    def smoothers(self, fit: Any) -> dict[str, Any]:
        """Each turns rows into a function of X. The first is the oracle."""
        raise NotImplementedError

    def oracle(self, data: Data, fit: Any) -> Any:
        smooth = next(iter(self.smoothers(fit).values()))
        return _at_each_row(smooth(exact_rows(data)), data.matrix().astype(float), True).answer

    def peers(self, data: Data, fit: Any) -> Peers:
        def peer(smooth: Any, data: Data) -> Fitted:
            rows, missing = data.arrays(), data.draw.missing
            curve = smooth(rows.take(present(rows.X)) if missing else rows)
            return _at_each_row(curve, rows.X, missing)._replace(
                predict=lambda data: _at_each_row(curve, data.matrix(), missing)
            )

        return {name: partial(peer, smooth) for name, smooth in self.smoothers(fit).items()}

    def predictors(self, fit: Any, data: Data) -> Peers:
        return {}


def _at_each_row(curve: Any, X: np.ndarray, missing: bool) -> Fitted:
    if not missing:
        return Fitted(curve(X))
    values, rows = np.full(len(X), np.nan), present(X)
    values[rows] = curve(X[rows])
    return Fitted(values)


class Spline(Smoother):
    name = "spline"

    def fit(self, data: Data) -> Any:
        return data.call(lf.spline, df=8)

    def smoothers(self, fit: Any) -> dict[str, Any]:
        def binned(rows: Rows) -> Any:
            """SciPy needs x sorted and well apart. It is told the penalty that linfast found."""
            x, w = rows.X[:, 0], np.ones(len(rows.y)) if rows.w is None else rows.w
            bins = (x * (500 / CURVE_RANGE)).astype(int)
            weight, xs, ys = (np.bincount(bins, part) for part in (w, w * x, w * rows.y))
            weight, xs, ys = (part[weight > 0] for part in (weight, xs, ys))
            curve = make_smoothing_spline(xs / weight, ys / weight, weight, fit.alpha)
            return lambda X: curve(X[:, 0])

        return {"SciPy make_smoothing_spline on 500 bins": binned}


class Kernel(Smoother):
    name = "kernel_regression"
    streams = takes_weights = False
    bandwidth = 0.2

    def fit(self, data: Data) -> Any:
        return data.call(lf.kernel_regression, bandwidth=self.bandwidth)

    def smoothers(self, fit: Any) -> dict[str, Any]:
        def statsmodels(rows: Rows) -> Any:
            model = sm.nonparametric.KernelReg(rows.y, rows.X, "c", "lc", [self.bandwidth])
            return lambda X: model.fit(X)[0]

        def binned(rows: Rows) -> Any:
            grid = (np.arange(1000) + 0.5) * (step := CURVE_RANGE / 1000)
            bins = np.minimum((rows.X[:, 0] / step).astype(int), 999)
            sums = (np.bincount(bins, part, 1000) for part in (rows.y, None))
            top, bottom = (
                gaussian_filter1d(1.0 * s, self.bandwidth / step, mode="constant") for s in sums
            )
            return lambda X: np.interp(X[:, 0], grid, top / bottom)

        return {"statsmodels": statsmodels, "SciPy gaussian_filter1d on 1,000 bins": binned}


class Neighbors(Smoother):
    name = "kernel_regression, neighbors"
    columns, variant = (2, 3), True
    streams = takes_weights = False
    most_rows = 100_000

    def fit(self, data: Data) -> Any:
        return data.call(lf.kernel_regression, neighbors=10, standardize=False)

    def smoothers(self, fit: Any) -> dict[str, Any]:
        def nearest(module: Any, rows: Rows) -> Any:
            jobs = -1 if len(rows.y) > 10_000 else None
            return module.KNeighborsRegressor(10, n_jobs=jobs).fit(rows.X, rows.y).predict

        modules = {"scikit-learn": neighbors, "scikit-learn-intelex": intel("neighbors")}
        return {name: partial(nearest, module) for name, module in modules.items() if module}


class Lowess(Smoother):
    name = "local_linear"
    streams = takes_weights = False

    def fit(self, data: Data) -> Any:
        return data.call(lf.local_linear, span=0.25)

    def smoothers(self, fit: Any) -> dict[str, Any]:
        def lowess(delta: float, rows: Rows) -> Any:
            x, y = sm.nonparametric.lowess(rows.y, rows.X[:, 0], 0.25, 0, delta).T
            stride = max(1, len(x) // 1000)  # a short table is quicker to search
            x, y = (np.r_[part[:-1:stride], part[-1]] for part in (x, y))
            return lambda X: np.interp(X[:, 0], x, y)

        return {f"statsmodels (delta {d:g})": partial(lowess, d) for d in (0.002, 0.02, 0.1)}


MODELS = [
    Logistic(),
    Glm("poisson", sm.families.Poisson(), linear_model.PoissonRegressor),
    Glm("gamma", sm.families.Gamma(sm.families.links.Log()), linear_model.GammaRegressor),
    *(Nls(), Spline(), Kernel(), Neighbors(), Lowess()),
]
