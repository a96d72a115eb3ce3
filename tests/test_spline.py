import numpy as np
import pytest
from scipy.interpolate import make_smoothing_spline

import linfast as lf
from support.smoothing import LAYOUTS, noisy_curve, precise_spline, spline_weights


@pytest.fixture
def small(rng):
    x = np.cumsum(rng.uniform(0.02, 0.1, 120))
    weights = rng.uniform(0.5, 2, 120)
    return x, np.sin(x) + 0.3 * rng.normal(size=120) / np.sqrt(weights), weights


@pytest.mark.parametrize("df", [None, 3.5, 12, 60])
def test_values_freedom_and_bands_match_dense_algebra(small, df):
    from scipy import stats

    x, y, weights = small
    fit = lf.spline(x, y, df=df, weights=weights)
    smoother = spline_weights(x, weights, fit.alpha)
    np.testing.assert_allclose(fit.predict(x), smoother @ y, atol=1e-7)
    assert fit.df == pytest.approx(df or np.trace(smoother), abs=1e-5)
    assert fit.df == pytest.approx(np.trace(smoother), abs=1e-5)
    df_resid = len(x) - 2 * fit.df + np.trace(smoother @ smoother)
    sigma = np.sqrt(weights @ (y - smoother @ y) ** 2 / df_resid)
    margin = stats.t.ppf(0.975, df_resid) * sigma * np.sqrt(smoother**2 @ (1 / weights))
    low, high = fit.predict_interval(x)
    np.testing.assert_allclose((high - low) / 2, margin, rtol=1e-5)


def test_it_is_scipys_spline_between_the_rows_and_a_line_beyond(small):
    x, y, weights = small
    fit = lf.spline(x, y, weights=weights)
    peer = make_smoothing_spline(x, y, weights, lam=fit.alpha)
    grid = np.linspace(x[0], x[-1], 777)
    np.testing.assert_allclose(fit.predict(grid), peer(grid), atol=1e-8)
    for end, step in ((x[0], -5), (x[-1], 5)):
        assert fit.predict([end + step])[0] == pytest.approx(peer(end) + step * peer(end, 1))


def test_no_penalty_has_a_better_gcv_score(small):
    x, y, weights = small

    def score(alpha):
        smoother = spline_weights(x, weights, alpha)
        return weights @ (y - smoother @ y) ** 2 / (len(x) - np.trace(smoother)) ** 2

    chosen = score(lf.spline(x, y, weights=weights).alpha)
    assert chosen <= min(map(score, np.logspace(-4, 3, 40))) * (1 + 1e-6)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("df", [None, 100])
def test_few_knots_stay_close_to_a_knot_at_every_row(rng, layout, df):
    x, y = noisy_curve(rng, layout, 40_000)
    fit = lf.spline(x, y, df=df)
    assert np.abs(fit.predict(x) - precise_spline(x, y, fit.alpha)).max() < 1e-3 * y.std()


def test_a_far_outlier_in_x_leaves_the_rest_resolved(rng):
    x, y = noisy_curve(rng, "uniform", 3000)
    x[0] = 1e9
    fit = lf.spline(x, y)
    assert np.abs(fit.predict(x) - precise_spline(x, y, fit.alpha)).max() < 1e-3 * y.std()
    assert fit.sigma == pytest.approx(0.3, rel=0.1)


def test_a_fast_wave_gets_more_knots(rng):
    x = rng.uniform(0, 1, 30_000)
    fit = lf.spline(x, np.sin(600 * x) + 0.1 * rng.normal(size=len(x)))
    assert len(fit.knots) > 2000
    assert fit.sigma == pytest.approx(0.1, rel=0.03)


def test_two_degrees_of_freedom_give_the_least_squares_line(small):
    x, y, _ = small
    np.testing.assert_allclose(lf.spline(x, y, df=2).predict(x), lf.ols(x, y).predict(x), atol=1e-6)


def test_tied_rows_at_full_freedom_give_their_means():
    x = np.repeat([0.0, 1, 2, 3], 10)
    fit = lf.spline(x, x**2 + np.tile([-1.0, 1], 20), df=4)
    np.testing.assert_allclose(fit.predict([0, 1, 2, 3]), [0, 1, 4, 9], atol=1e-5)


def test_two_rows_give_a_line_without_a_band():
    fit = lf.spline([0, 1], [1, 3])
    assert fit.predict([0.5])[0] == pytest.approx(2)
    assert np.isnan(fit.predict_interval([0.5])).all()


def test_what_cannot_be_fitted_is_refused(small):
    x, y, _ = small
    for df in (1, 121, 1e9, np.nan):
        with pytest.raises(ValueError, match="df"):
            lf.spline(x, y, df=df)
    with pytest.raises(ValueError, match="two distinct"):
        lf.spline(np.ones(120), y)
    with pytest.raises(ValueError, match="one predictor, but has 2"):
        lf.spline(np.c_[x, x], y)
    with pytest.raises(TypeError, match="more than once"):
        lf.spline(iter([(x, y)]))
