"""A table that is hard on partitioned fits, and the fits that must not notice the partitions."""

import numpy as np
import pandas as pd

import linfast as lf


def table(rows=12_000):
    """Sorted by `part`, whose last value alone has the level "late". The time is far from zero."""
    rng = np.random.default_rng(7)
    a, b, noise = rng.normal(size=(3, rows))
    frame = pd.DataFrame(
        {
            "row": np.arange(rows),
            "a": a,
            "b": b,
            "near_a": a + 2.0**-24 * rng.normal(size=rows),
            "time": 1.7e9 + np.arange(rows) / 8,
            "g": rng.choice(["p", "q", "r"], rows),
            "firm": rng.integers(0, 60, rows) * 10**10,
            "desk": rng.choice(list("uvwxyz"), rows),
            "w": rng.integers(0, 4, rows) / 2,
            "exposure": rng.normal(size=rows) / 4,
        }
    )
    frame.loc[rows - 200 :, "g"] = "late"
    frame["y"] = 1 + 2 * a - b + (frame.g == "q") + frame.row / 5000 + noise * (1 + abs(a))
    frame["z"] = b + noise
    frame["won"] = (frame.y > 2) * 1.0
    frame["count"] = rng.poisson(np.exp(a / 2 + frame.exposure))
    frame["size"] = rng.gamma(2, np.exp(b / 3))
    frame.loc[5::97, "b"] = np.nan
    frame.loc[11::501, "desk"] = None
    return frame


LINEAR = ("names", "coef", "stderr", "rss", "n", "n_dropped")
PENALISED = ("names", "coef", "alpha", "path.cv_error", "n", "n_dropped")
GENERALISED = ("names", "coef", "stderr", "deviance", "loglik", "n", "n_dropped")
GROUPED = ("names", "keys", "coef", "stderr", "r2", "n", "status", "n_dropped")

# The function, its formula and options, and what to compare.
FITS = {
    "ols": (lf.ols, "y ~ a + b * g + time", {"weights": "w"}, LINEAR),
    "ill-conditioned": (lf.ols, "y + z ~ a + near_a + time", {}, LINEAR),
    "HC3": (lf.ols, "y + z ~ a + b + g + time", {"vcov": "HC3"}, LINEAR),
    "clusters": (lf.ols, "y ~ a + g + time", {"cluster": "firm", "weights": "w"}, LINEAR),
    "two-way": (lf.ols, "y ~ a + poly(b, 2)", {"cluster": ["desk", "firm"]}, LINEAR),
    "ridge": (lf.ridge, "y ~ a + b + g", {}, PENALISED),
    "cg": (lf.ridge, "y ~ a + b + g", {"alpha": 9, "solver": "cg", "tol": 1e-14}, ("coef", "n")),
    "lasso": (lf.lasso, "y ~ a + b + g + exposure", {"folds": "desk"}, PENALISED),
    "select": (lf.select, "y ~ a + b + g + exposure", {}, ("selected", "coef", "n")),
    "grouped": (lf.grouped, "y ~ a + near_a + time", {"by": ["desk", "g"]}, GROUPED),
    "grouped levels": (lf.grouped, "y ~ a + desk", {"by": "firm", "weights": "w"}, GROUPED),
    "logistic": (lf.logistic, "won ~ a + b + g + time", {"cluster": "desk"}, GENERALISED),
    "poisson": (lf.glm, "count ~ a + g", {"offset": "exposure"}, GENERALISED),
    "gamma": (lf.glm, "size ~ b", {"family": "gamma", "vcov": "HC1"}, GENERALISED),
}


def assert_same_fit(name, data, in_memory):
    """To ten digits."""
    function, formula, options, compared = FITS[name]
    fits = [function(formula, rows, **options) for rows in (data, in_memory)]
    for path in compared:
        found, right = fits
        for attribute in path.split("."):
            found, right = getattr(found, attribute), getattr(right, attribute)
        if np.asarray(right).dtype.kind == "f":
            np.testing.assert_allclose(found, right, rtol=1e-10, err_msg=path)
        else:
            assert np.asarray(found).tolist() == np.asarray(right).tolist(), path
