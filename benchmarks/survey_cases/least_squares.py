"""`ols` with its kinds of errors and bases, `moments`, `grouped` and `rolling`."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import scipy.linalg
import statsmodels.api as sm
from scipy.interpolate import BSpline, make_lsq_spline
from sklearn.linear_model import LinearRegression, Ridge
from statsmodels.regression.rolling import RollingWLS

import linfast as lf
from harness import optional
from libraries import (
    coefficients,
    intel,
    polars_coefficients,
    polars_fits,
    polars_windows,
    with_weights,
)
from survey_cases.data import CURVE_RANGE, Rows
from survey_cases.interfaces import Chunks, Data, Formula, present
from survey_cases.model import Fitted, Model, Peer, Peers, estimator, exact_rows, lstsq, with_ones

_pivoted_qr = partial(scipy.linalg.lstsq, lapack_driver="gelsy", overwrite_a=True)


def array_solvers(rows: Callable[[Data], Rows] = Data.complete) -> Peers:
    peers = {
        "NumPy lstsq": lambda data: Fitted(lstsq(rows(data))),
        "SciPy lstsq": lambda data: Fitted(lstsq(rows(data), _pivoted_qr)),
        "scikit-learn": estimator(LinearRegression, rows),
        "scikit-learn (cholesky)": estimator(lambda: Ridge(0, solver="cholesky"), rows),
    }
    if intel():
        peers["scikit-learn-intelex"] = estimator(intel().LinearRegression, rows)
    return peers


def plugin(fit: pl.Expr) -> Peer:
    def peer(data: Data) -> Fitted:
        column = data.complete_table().select(b=fit).collect()["b"]
        return Fitted(polars_coefficients(column, len(data.names))[0])

    return peer


class Ols(Model):
    name = "ols"
    interfaces = (*Model.interfaces, "Moments")

    def fit(self, data: Data) -> Any:
        return data.call(lf.ols)

    def oracle(self, data: Data, fit: Any) -> Any:
        return lstsq(exact_rows(data))

    def peers(self, data: Data, fit: Any) -> Peers:
        fits = polars_fits(data.names, data.weights)
        peers = array_solvers() | {name: plugin(fit) for name, fit in fits.items()}
        if isinstance(data, Chunks) and intel() and not data.weights:
            peers["scikit-learn-intelex (partial_fit)"] = self._incremental
        return peers

    def _incremental(self, data: Any) -> Fitted:
        model = intel().IncrementalLinearRegression()
        for chunk in data.chunks:
            model.partial_fit(*(chunk.take(present(chunk.X)) if data.draw.missing else chunk)[:2])
        return Fitted(coefficients(model))


class Robust(Model):
    name = "ols, HC1"
    variant, predicts = True, False

    def fit(self, data: Data) -> Any:
        return data.call(lf.ols, vcov="HC1")

    def answer(self, fit: Any, data: Data) -> Any:
        return fit.stderr

    def _errors(self, rows: Rows) -> Any:
        model = sm.WLS(rows.y, with_ones(rows.X), 1.0 if rows.w is None else rows.w)
        if rows.g is None:
            return model.fit(cov_type="HC1").bse
        return model.fit(cov_type="cluster", cov_kwds={"groups": rows.g}).bse

    def oracle(self, data: Data, fit: Any) -> Any:
        return self._errors(exact_rows(data))

    def peers(self, data: Data, fit: Any) -> Peers:
        peers: Peers = {"statsmodels": lambda data: Fitted(self._errors(data.complete()))}
        if (ds := optional("polars_ds")) and not self.groups:
            report = with_weights(ds.lin_reg_report, data.names, data.weights, std_err="hc1")

            def errors(data: Data) -> Fitted:
                found = data.complete_table().select(report).collect().to_series()
                return Fitted(np.roll(found.struct.unnest().to_series(2).to_numpy(), 1))

            peers["polars-ds"] = errors
        return peers


class Clustered(Robust):
    name = "ols, clustered"
    groups = 1000

    def fit(self, data: Data) -> Any:
        return data.call(lf.ols, cluster=data.key)


class Category(Model):
    name = "ols, a category"
    interfaces = ("formula", "file")
    groups, variant = 12, True

    def fit(self, data: Data) -> Any:
        return data.call(lf.ols, " + ".join([*data.names, "C(g)"]))

    def _dummies(self, rows: Rows) -> Rows:
        flags = rows.g[:, None] == np.arange(1, rows.g.max() + 1)
        return rows._replace(X=np.hstack([rows.X, flags]))

    def oracle(self, data: Data, fit: Any) -> Any:
        return lstsq(self._dummies(exact_rows(data)))

    def peers(self, data: Data, fit: Any) -> Peers:
        def categorical(data: Data) -> Rows:
            rows = exact_rows(data)  # glum fails on a category beside float32
            frame = pd.DataFrame(rows.X, columns=data.names, copy=False)
            return rows._replace(X=frame.assign(g=pd.Categorical(rows.g)))

        peers = array_solvers(lambda data: self._dummies(data.complete()))
        if glum := optional("glum"):
            make = partial(glum.GeneralizedLinearRegressor, alpha=0, drop_first=True)
            peers["glum"] = estimator(make, categorical)
        return peers

    def predictors(self, fit: Any, data: Data) -> Peers:
        slopes, effects = np.split(fit.slopes, [len(data.names)])
        levels = fit.intercept + np.r_[0, effects]

        def numpy(data: Data) -> Fitted:
            rows = data.arrays()
            return Fitted(rows.X @ slopes + levels[rows.g])

        return {"NumPy": numpy}


class Basis(Model):
    """A fit on functions of one column. Peers expand it first."""

    target, columns = "curve", (1, 1)
    basis: Any
    terms = ""

    def expand(self, x: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def curve(self, fit: Any, x: np.ndarray) -> np.ndarray:
        return self.expand(x) @ fit.slopes + fit.intercept

    def _expanded(self, rows: Rows) -> Rows:
        return rows._replace(X=self.expand(rows.X[:, 0]))

    def fit(self, data: Data) -> Any:
        return data.call(
            lf.ols, self.terms, basis=None if isinstance(data, Formula) else self.basis
        )

    def oracle(self, data: Data, fit: Any) -> Any:
        return lstsq(self._expanded(exact_rows(data)))

    def peers(self, data: Data, fit: Any) -> Peers:
        return array_solvers(lambda data: self._expanded(data.complete()))

    def predictors(self, fit: Any, data: Data) -> Peers:
        return {"NumPy or SciPy": lambda data: Fitted(self.curve(fit, data.matrix()[:, 0]))}


class Cubic(Basis):
    name, basis, terms = "Polynomial", lf.Polynomial(3), "poly(x0, 3)"

    def expand(self, x: np.ndarray) -> np.ndarray:
        square = x * x
        return np.array([x, square, square * x]).T

    def curve(self, fit: Any, x: np.ndarray) -> np.ndarray:
        return np.polynomial.polynomial.polyval(x, fit.coef)


class Splines(Basis):
    name, basis, terms = "BSpline", lf.BSpline(8), "bs(x0, df=8)"

    def _knots(self, x: np.ndarray) -> np.ndarray:
        return np.pad(np.quantile(x, np.linspace(0, 1, 7)), 3, "edge")

    def expand(self, x: np.ndarray) -> np.ndarray:
        return BSpline.design_matrix(x, self._knots(x), 3).toarray()[:, 1:]

    def peers(self, data: Data, fit: Any) -> Peers:
        def banded(data: Data) -> Fitted:
            rows = data.complete()
            X, y, w, _ = rows.take(np.argsort(rows.X[:, 0]))
            root = None if w is None else np.sqrt(w)
            heights = make_lsq_spline(X[:, 0], y, self._knots(X[:, 0]), w=root).c
            return Fitted(np.r_[heights[0], heights[1:] - heights[0]])

        return super().peers(data, fit) | {"SciPy make_lsq_spline": banded}

    def predictors(self, fit: Any, data: Data) -> Peers:
        knots = self._knots(exact_rows(data).X[:, 0])
        curve = BSpline(knots, fit.intercept + np.r_[0, fit.slopes], 3)
        return {"SciPy": lambda data: Fitted(curve(data.matrix()[:, 0]))}


class Radial(Basis):
    centers = np.linspace(0, CURVE_RANGE, 5)
    name, basis = "RadialBasis", lf.RadialBasis(centers, 1.0)
    interfaces = ("arrays", "frame")

    def expand(self, x: np.ndarray) -> np.ndarray:
        return np.exp(-0.5 * (x - self.centers[:, None].astype(x.dtype)) ** 2).T


class Moments(Model):
    name = "moments"
    predicts = False

    def fit(self, data: Data) -> Any:
        return data.call(lf.moments)

    def answer(self, fit: Any, data: Data) -> Any:
        return np.column_stack([fit.xtx, fit.xty])

    def oracle(self, data: Data, fit: Any) -> Any:
        X, y, w, _ = exact_rows(data)
        return (X.T * w) @ np.column_stack([X, y])

    def peers(self, data: Data, fit: Any) -> Peers:
        def about_zero(covariance: Any, means: Any, weight: float) -> Fitted:
            return Fitted(weight * (covariance + np.outer(means, means))[:-1])

        def numpy(data: Data) -> Fitted:
            X, y, w, _ = data.complete()
            means = np.r_[np.average(X, 0, w), np.average(y, 0, w)]
            covariance = np.cov(X.T, y, aweights=w, bias=True)
            return about_zero(covariance, means, len(y) if w is None else w.sum(dtype=float))

        def onedal(data: Data) -> Fitted:
            both = np.column_stack(data.complete()[:2])
            found = intel("covariance").IncrementalEmpiricalCovariance(store_precision=False)
            found.partial_fit(both)
            return about_zero(found.covariance_, found.location_, len(both))

        unweighted = {"scikit-learn-intelex": onedal} if intel() and not data.weights else {}
        return {"np.cov": numpy} | unweighted


class Grouped(Model):
    name = "grouped"
    columns, groups, tolerance = (1, 10), 3000, 1e-4

    def fit(self, data: Data) -> Any:
        return data.call(lf.grouped, by=data.key)

    def _loop(self, rows: Rows) -> Any:
        order = np.argsort(rows.g)
        members = np.split(order, np.flatnonzero(np.diff(rows.g[order])) + 1)
        return np.array([lstsq(rows.take(group)) for group in members])

    def oracle(self, data: Data, fit: Any) -> Any:
        return self._loop(exact_rows(data))

    def peers(self, data: Data, fit: Any) -> Peers:
        def per_group(fit: pl.Expr, data: Data) -> Fitted:
            column = data.complete_table().group_by("g").agg(b=fit).sort("g").collect()["b"]
            return Fitted(polars_coefficients(column, len(data.names)))

        fits = polars_fits(data.names, data.weights)
        peers: Peers = {name: partial(per_group, fit) for name, fit in fits.items()}
        return peers | {"NumPy lstsq": lambda data: Fitted(self._loop(data.complete()))}

    def predict(self, fit: Any, data: Data) -> Any:
        return fit.predict(data.new, by=data.key)

    def predictors(self, fit: Any, data: Data) -> Peers:
        intercepts, slopes = fit.intercept.copy(), fit.slopes.copy()

        def numpy(data: Data) -> Fitted:
            X, _, _, g = data.arrays()
            return Fitted(intercepts[g] + np.einsum("ij,ij->i", X, slopes.take(g, axis=0)))

        return {"NumPy": numpy}


class Rolling(Model):
    name = "rolling"
    columns, tolerance = (1, 10), 1e-4
    streams = predicts = False
    window = 60

    def _checked(self, data: Data) -> np.ndarray:
        return np.linspace(self.window, data.draw.rows - 1, 20).astype(int)

    def fit(self, data: Data) -> Any:
        return data.call(lf.rolling, window=self.window)

    def answer(self, fit: Any, data: Data) -> Any:
        return fit.coef[self._checked(data)]

    def oracle(self, data: Data, fit: Any) -> Any:
        rows = Rows(*(None if part is None else part.astype(float) for part in data.arrays()))
        windows = (rows.take(slice(end + 1 - self.window, end + 1)) for end in self._checked(data))
        return np.array([lstsq(window.take(present(window.X))) for window in windows])

    def peers(self, data: Data, fit: Any) -> Peers:
        def per_row(fit: pl.Expr, data: Data) -> Fitted:
            column = data.table().select(b=fit).collect()["b"]
            return Fitted(polars_coefficients(column[self._checked(data)], len(data.names)))

        def statsmodels(data: Data) -> Fitted:
            X, y, w, _ = data.arrays()
            model = RollingWLS(y, with_ones(X), self.window, weights=w)
            return Fitted(model.fit(params_only=True).params[self._checked(data)])

        fits = polars_windows(data.names, self.window, data.weights, data.draw.missing)
        peers: Peers = {name: partial(per_row, fit) for name, fit in fits.items()}
        return peers | {"statsmodels": statsmodels}


MODELS = [
    *(Ols(), Robust(), Clustered(), Category(), Cubic(), Splines(), Radial()),
    *(Moments(), Grouped(), Rolling()),
]
