"""Awkward data for grouped and rolling fits, and the comparison of one such fit with `ols`."""

import warnings

import numpy as np

import linfast as lf

TRAITS = ["timestamps", "outliers", "stretches", "close", "perfect", "weights", "missing"]


def awkward(seed, n):
    """X, y and weights, with a random choice of the traits."""
    rng = np.random.default_rng(seed)
    has = {trait for trait in TRAITS if rng.random() < 0.35}
    p = rng.choice([1, 2, 3, 4, 6, 7, 11])
    X = rng.normal(size=(n, p)) * 10.0 ** rng.integers(-3, 4, p)
    if "timestamps" in has:
        X[:, 0] = rng.choice([1.7e9, 1.7e12]) + np.cumsum(rng.integers(1, 60, n))
    if "stretches" in has:
        X[n // 4 : n // 2, -1] = 0.1
    if "close" in has and p > 2:
        X[:, 1] = X[:, 2] * (3 + rng.choice([0, 1e-5, 1e-8]) * rng.normal(size=n))
    signal = (X - X[0]) @ (rng.normal(size=p) / X.std(axis=0))
    y = 1 + signal + rng.normal(size=n) * (1e-7 if "perfect" in has else 1)
    if "outliers" in has:
        X[[0, n // 3], rng.integers(p)] = 1e9, -1e7
        y[2 * n // 3] = 1e8
    weights = 10.0 ** rng.uniform(-4, 4, n) * (rng.random(n) > 0.1) if "weights" in has else None
    if "missing" in has:
        X[rng.random(X.shape) < 0.02] = np.nan
        y[rng.random(n) < 0.05] = np.nan
    return X, y, weights


def assert_is_ols(fits, k, X, y, weights, rows, intercept=True):
    """Fit k has the rank of `ols` on these rows, and nine digits of each of its numbers."""
    X, y, weights = X[rows], y[rows], None if weights is None else weights[rows]
    usable = ~np.isnan(np.c_[X, y]).any(axis=1) & (True if weights is None else weights > 0)
    assert fits.n[k] == usable.sum()
    status = "too_short" if usable.any() else "no_rows"
    if usable.sum() >= len(fits.names):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", lf.RankWarning)
            right = lf.ols(X, y, weights=weights, intercept=intercept, missing="drop")
        status = "ok" if right.rank == len(fits.names) else "collinear"
    assert fits.status[k] == status
    if status != "ok":
        assert all(np.isnan(values[k]).all() for values in (fits.coef, fits.stderr, fits.r2))
        return
    # Sums of 100 bits leave ols itself short of nine digits past a condition number of 1e10, and
    # its standard errors once the residuals are below 3e-11 of the terms that cancel in them.
    lost = 2.0**-96 * right.condition**2
    X, weights = X[usable], np.ones(right.n) if weights is None else weights[usable]
    squares = weights @ (X - intercept * np.average(X, 0, weights)) ** 2
    terms = squares @ right.slopes**2
    cancelled = 2.0**-100 * np.max(terms / np.where(right.rss, right.rss, np.inf))
    if right.condition < 1e10:
        np.testing.assert_allclose(fits.coef[k], right.coef, rtol=1e-9)
    else:
        assert np.all(squares @ (fits.slopes[k] - right.slopes) ** 2 <= lost**2 * terms)
    np.testing.assert_allclose(fits.stderr[k], right.stderr, rtol=max(1e-9, lost, cancelled))
    np.testing.assert_allclose(fits.r2[k], right.r2, rtol=max(1e-9, lost))


def assert_same_bits(a, b):
    for name in ("coef", "stderr", "r2", "n", "status"):
        np.testing.assert_array_equal(getattr(a, name), getattr(b, name))
