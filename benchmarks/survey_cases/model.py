"""What the survey needs to know about a model."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from libraries import coefficients
from survey_cases.data import Rows
from survey_cases.interfaces import Data


class Fitted(NamedTuple):
    """The numbers that must agree, or a function that fetches them after the timing."""

    answer: Any
    predict: Peer | None = None


Peer = Callable[[Data], Fitted]
Peers = dict[str, Peer]


class Model:
    name: str
    interfaces: tuple[str, ...] = ("arrays", "frame", "formula", "file")
    target = "normal"
    columns = (1, 40)  # the fewest and the most
    groups = 0
    most_rows = 10_000_000
    takes_weights = takes_missing = True
    tolerance = 1e-6  # relative to the largest number of the answer
    variant = False  # another model runs the same function, so this need not meet 10M rows
    streams = True  # its memory must not grow with the rows
    predicts = True

    def fit(self, data: Data) -> Any:
        raise NotImplementedError

    def answer(self, fit: Any, data: Data) -> Any:
        """Timed with the fit, so that lazy figures count."""
        return fit.coef

    def oracle(self, data: Data, fit: Any) -> Any:
        """The answer by a slow and sure way, on a small problem."""
        raise NotImplementedError

    def peers(self, data: Data, fit: Any) -> Peers:
        raise NotImplementedError

    def predict(self, fit: Any, data: Data) -> Any:
        return fit.predict(data.new)

    def predictors(self, fit: Any, data: Data) -> Peers:
        """Predictions by hand from linfast's coefficients. The peers' own are added to them."""
        return by_hand(fit.intercept, fit.slopes, data.names)


def by_hand(
    intercept: float, slopes: Any, names: list[str], link: Callable[[Any], Any] = lambda eta: eta
) -> Peers:
    """`link` takes an array or a Polars expression."""
    total = sum((pl.col(n) * float(b) for n, b in zip(names, slopes, strict=True)), intercept)

    def numpy(data: Data) -> Fitted:
        X = data.matrix()
        eta = X @ (slopes.astype(X.dtype) if X.dtype.kind == "f" else slopes)
        eta += intercept
        return Fitted(link(eta))

    def polars(data: Data) -> Fitted:
        return Fitted(data.table().select(link(total)).collect().to_series().to_numpy())

    return {"NumPy": numpy, "Polars": polars}


def estimator(make: Callable[[], Any], rows: Callable[[Data], Rows] = Data.complete) -> Peer:
    """A peer with scikit-learn's `fit`."""

    def peer(data: Data) -> Fitted:
        X, y, w, _ = rows(data)
        return Fitted(coefficients(make().fit(X, y, sample_weight=w)))

    return peer


def exact_rows(data: Data) -> Rows:
    """In float64 and with weights, as an oracle takes them."""
    X, y, w, g = data.complete()
    return Rows(
        X.astype(float, copy=False),
        y.astype(float, copy=False),
        np.ones(len(y)) if w is None else w.astype(float),
        g,
    )


def with_ones(X: np.ndarray) -> np.ndarray:
    design = np.ones((len(X), X.shape[1] + 1), X.dtype if X.dtype.kind == "f" else float, "F")
    design[:, 1:] = X
    return design


def lstsq(rows: Rows, solve: Callable[..., Any] = np.linalg.lstsq) -> np.ndarray:
    """With an intercept, which comes first."""
    design, y = with_ones(rows.X), rows.y
    if rows.w is not None:
        root = np.sqrt(rows.w)
        design *= root[:, None]
        y = y * root
    return solve(design, y)[0]
