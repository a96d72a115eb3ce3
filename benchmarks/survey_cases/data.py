"""Random problems. The same `Draw` gives the same problem at any number of rows."""

from typing import Any, NamedTuple

import numpy as np

CURVE_RANGE = 5.0  # a curve's predictors lie between zero and this


class Draw(NamedTuple):
    seed: int
    rows: int
    columns: int
    target: str  # "normal", "sparse", a GLM's family, or "curve"
    dtype: str
    form: str  # a layout, a library of frames, or a file's suffix
    correlation: float
    weighted: bool
    missing: bool
    groups: int  # 0 for no key. There are fewer if a group would have under 30 rows.

    def __str__(self) -> str:
        details = {
            f"correlation {self.correlation}": self.correlation,
            "weights": self.weighted,
            "missing": self.missing,
        }
        shape = f"{self.rows:,} x {self.columns} {self.dtype}"
        return ", ".join([self.form, shape, *(name for name, has in details.items() if has)])


class Rows(NamedTuple):
    X: Any
    y: Any
    w: Any = None
    g: Any = None

    def take(self, rows: Any) -> Rows:
        return Rows(*(None if part is None else part[rows] for part in self))


def decay(x: Any, A: float, k: float, c: float) -> Any:
    return A * np.exp(-k * x) + c


def generate(draw: Draw) -> Rows:
    """X is in column-major order. About one row in 50 has a NaN if `draw.missing`."""
    rng, n = np.random.default_rng(draw.seed), draw.rows
    X, y = (_curve if draw.target == "curve" else _linear)(draw, rng)
    if draw.missing:
        X[rng.integers(n, size=n // 50), rng.integers(draw.columns, size=n // 50)] = np.nan
    real = np.float32 if draw.dtype == "float32" else np.float64
    return Rows(
        X,
        y.astype(real, copy=False),
        rng.random(n, real) + 0.5 if draw.weighted else None,
        rng.permutation(n) % min(draw.groups, n // 30) if draw.groups else None,
    )


def _curve(draw: Draw, rng: np.random.Generator) -> tuple[Any, Any]:
    X = rng.uniform(0, CURVE_RANGE, (draw.columns, draw.rows)).T.astype(draw.dtype, copy=False)
    return X, decay(X[:, 0], 3, 0.7, 1) + rng.normal(0, 0.2, draw.rows)


def _linear(draw: Draw, rng: np.random.Generator) -> tuple[Any, Any]:
    n, p = draw.rows, draw.columns
    slopes = rng.uniform(0.5, 1.5, p) * rng.choice([-1, 1], p)
    if draw.target == "sparse":
        slopes[rng.permutation(p)[3:]] = 0
    means = rng.uniform(-2, 2, p)

    X = rng.standard_normal((p, n)).T
    if draw.correlation:
        X *= np.sqrt(1 - draw.correlation)
        X += rng.normal(0, np.sqrt(draw.correlation), (n, 1))
    signal = X @ slopes
    signal /= signal.std()
    X += means
    if draw.dtype.startswith("int"):
        X *= 10
    X = X.astype(draw.dtype, copy=False)

    if draw.target == "binomial":
        return X, rng.logistic(size=n) < signal
    if draw.target == "poisson":
        return X, rng.poisson(np.exp(0.5 + signal / 2))
    if draw.target == "gamma":
        return X, rng.exponential(np.exp(0.5 + signal / 2))
    return X, 1 + 2 * signal + rng.standard_normal(n)
