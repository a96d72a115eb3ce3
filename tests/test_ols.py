"""The basic call: values, chunks, targets, weights, missing values and predictions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import linfast as lf
from support import exact
from support.datasets import base


def qr_solve(X, y):
    q, r = np.linalg.qr(np.c_[np.ones(len(X)), X])
    return np.linalg.solve(r, q.T @ y)


def test_textbook_line():
    x, y = [1, 3, 2, 1.5, 4], [1, 2.2, 2, 1.9, 3.1]
    assert lf.ols(x, y).slopes[0] == pytest.approx(3.39 / 5.8, rel=1e-15)
    through_origin = lf.ols(x, y, intercept=False)
    assert through_origin.coef == pytest.approx([26.85 / 32.25], rel=1e-15)
    assert (through_origin.names, through_origin.intercept) == (["x0"], 0)


@pytest.mark.parametrize("solver", ["auto", "cholesky", "lu", "pinv"])
def test_flights_agree_with_qr_whole_and_in_chunks(flights, solver):
    X = flights[["dep_delay", "distance", "air_time", "hour"]].to_numpy()
    y = flights["arr_delay"].to_numpy()
    complete = ~np.isnan(X).any(axis=1) & ~np.isnan(y)
    right = qr_solve(X[complete], y[complete])
    chunks = ((X[i : i + 10_000], y[i : i + 10_000]) for i in range(0, len(y), 10_000))
    for data in ((X, y), (chunks,)):
        fit = lf.ols(*data, missing="drop", solver=solver)
        assert_allclose(fit.coef, right, rtol=1e-10)
        assert (fit.n, fit.n_dropped) == (327_346, 9_430)


@pytest.mark.parametrize("p", [*range(1, 19), 31, 32, 33, 64, 127, 130, 200, 390, 800])
@pytest.mark.parametrize("order", "CF")
def test_every_width_agrees_with_qr(rng, p, order):
    n = 3 * p + 1501 if p > 100 else 20_011
    X = np.asarray(rng.normal(2, 1, (n, p)), order=order)
    y = X @ rng.normal(size=p) + rng.normal(size=n)
    fit, right = lf.ols(X, y), qr_solve(X, y)
    assert_allclose(fit.coef, right, atol=1e-10)
    assert_allclose(fit.predict(X), right[0] + X @ right[1:], atol=1e-9)
    assert_allclose(fit.residuals(X, y), y - right[0] - X @ right[1:], atol=1e-9)


@pytest.mark.parametrize("n", [50, 30_000])
def test_several_targets_equal_separate_fits(rng, n):
    X, Y = rng.normal(size=(n, 4)), rng.normal(size=(n, 3))
    fit = lf.ols(X, Y, vcov="HC1")
    assert fit.vcov.shape == (3, 5, 5)
    for t in range(3):
        alone = lf.ols(X, Y[:, t], vcov="HC1")
        for figure in ("coef", "intercept", "stderr", "pvalues", "r2", "f_statistic", "aic"):
            assert_allclose(getattr(fit, figure)[..., t], getattr(alone, figure), rtol=1e-9)
        assert_allclose(fit.residuals(X, Y)[:, t], alone.residuals(X, Y[:, t]), atol=1e-12)
        assert_allclose(fit.predict_interval(X)[1][:, t], alone.predict_interval(X)[1], atol=1e-12)
    assert lf.ols(X, Y[:, :1]).coef.shape == (5, 1)


@pytest.mark.parametrize("n", [60, 20_000])
@pytest.mark.parametrize("intercept", [True, False])
def test_weights_match_exact_arithmetic(rng, n, intercept):
    X, y, w = rng.normal(5, 1, (n, 3)), rng.normal(size=n), rng.exponential(size=n)
    right = exact.solve(X, y, w, intercept)
    for fit in (
        lf.ols(X, y, weights=w, intercept=intercept),
        lf.ols([(X[:25], y[:25], w[:25]), (X[25:], y[25:], w[25:])], intercept=intercept),
        lf.ols([(X[:25], y[:25]), (X[25:], y[25:])], weights=w, intercept=intercept),
    ):
        assert exact.slope_error(fit.slopes, right) < 1e-13
        assert fit.rss == pytest.approx(right.rss, rel=1e-13)


@pytest.mark.parametrize("n", [100, 50_000])
def test_a_row_of_weight_zero_is_absent_whatever_it_holds(rng, n):
    X, y, w = rng.normal(size=(n, 2)), rng.normal(size=n), np.ones(n)
    w[::2], X[0], X[2], y[4], X[6::2] = 0, np.nan, np.inf, np.nan, 1e200
    fit = lf.ols(X, y, weights=w)
    assert (fit.n, fit.n_dropped) == (n // 2, 0)
    assert_allclose(fit.coef, qr_solve(X[1::2], y[1::2]), atol=1e-13)


@pytest.mark.parametrize("n", [100, 50_000])
def test_missing_values_drop_their_rows(rng, n):
    X, y, w = rng.normal(9, 1, (n, 3)), rng.normal(size=n), rng.uniform(1, 2, n)
    X[rng.random(X.shape) < 0.2], y[::7], w[::11] = np.nan, np.nan, np.nan
    keep = ~np.isnan(np.c_[X, y, w]).any(axis=1)
    right = lf.ols(X[keep], y[keep], weights=w[keep])
    masked = np.ma.array(np.nan_to_num(X, nan=1e300), mask=np.isnan(X))
    for predictors in (X, masked):
        fit = lf.ols(predictors, y, weights=w, missing="drop")
        assert (fit.n, fit.n_dropped) == (keep.sum(), n - keep.sum())
        assert_allclose([*fit.coef, fit.loglik], [*right.coef, right.loglik], rtol=1e-11)
        assert_array_equal(np.isnan(fit.predict(predictors)), np.isnan(X).any(axis=1))


def test_empty_chunks_change_nothing():
    _, a, b, _ = base(200)
    X, cuts = np.c_[a, b], [0, 0, 1, 120, 120, 200]
    fit = lf.ols(zip(np.split(X, cuts), np.split(1 + X @ [2, 3], cuts), strict=True))
    assert_allclose(fit.coef, [1, 2, 3], rtol=1e-15)
    assert fit.predict(X[:0]).shape == fit.predict_interval(X[:0])[0].shape == (0,)
    assert (lf.Moments() + lf.Moments()).n == 0


def test_predict_takes_a_stream_of_arrays(rng):
    X = rng.normal(size=(40, 2))
    fit = lf.ols(X, rng.normal(size=40))
    assert_allclose(fit.predict(iter(np.split(X, 4))), fit.predict(X), atol=1e-15)


def test_over_two_billion_rows():
    n = 2**31 + 2
    fit = lf.ols(np.broadcast_to(2.0, (n, 1)), np.broadcast_to(6.0, n), intercept=False)
    assert (fit.coef[0], fit.n) == (3, 2_147_483_650)


def test_no_predictors_give_the_mean():
    fit = lf.ols(np.zeros((4, 0)), [1.0, 2, 3, 6])
    assert (fit.names, fit.coef[0]) == (["Intercept"], 3)
    assert_array_equal(fit.predict(np.zeros((2, 0))), [3, 3])


def test_a_fit_is_immutable_and_keeps_no_rows(rng):
    import weakref

    X = rng.normal(size=(30, 2))
    fit, watcher = lf.ols(X, rng.normal(size=30), vcov="HC3"), weakref.ref(X)
    del X
    assert watcher() is None
    with pytest.raises(AttributeError, match="immutable"):
        fit.n = 3
    with pytest.raises(ValueError, match="read-only"):
        fit.coef[0] = 1


class TestMoments:
    def test_products_and_merges(self, rng):
        X, y = rng.normal(3, 1, (9000, 4)), rng.normal(size=9000)
        parts = [lf.moments(X[i::3], y[i::3]) for i in range(3)]
        total = sum(parts)
        assert (total.n, total.names, parts[0].n) == (9000, ["x0", "x1", "x2", "x3"], 3000)
        assert_allclose(total.xtx, X.T @ X, rtol=1e-13)
        assert_allclose(total.xty, X.T @ y, rtol=1e-10)
        assert_allclose(lf.ols(total).coef, qr_solve(X, y), atol=1e-13)
        assert_allclose(
            lf.ols(total, intercept=False).coef, np.linalg.lstsq(X, y, rcond=None)[0], atol=1e-13
        )

    def test_a_failed_update_changes_nothing(self, rng):
        X, y = rng.normal(size=(5000, 2)), rng.normal(size=5000)
        moments = lf.moments(X, y)
        before, bad = moments.xtx, X.copy()
        bad[-1] = np.nan
        for data in ((bad, y), (X[:, :1], y), ([(X, y), (bad, y)],), (X * 1e200, y)):
            with pytest.raises(ValueError):
                moments.update(*data)
        assert moments.n == 5000
        assert_array_equal(moments.xtx, before)

    def test_a_fit_does_not_follow_later_updates(self, rng):
        X, y = rng.normal(size=(40, 2)), rng.normal(size=40)
        moments = lf.moments(X, y)
        fit = lf.ols(moments)
        moments.update(X * 3, y)
        assert_array_equal(fit.stderr, lf.ols(X, y).stderr)

    def test_other_shapes_do_not_merge(self):
        with pytest.raises(ValueError, match="cannot be merged"):
            lf.moments(np.eye(3), np.ones(3)) + lf.moments(np.eye(2), np.ones(2))
