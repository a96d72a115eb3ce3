import numpy as np
import pytest
from scipy import stats

import linfast as lf
from support.smoothing import KERNELS, LAYOUTS, local_weights, noisy_curve

MODELS = {False: lf.kernel_regression, True: lf.local_linear}


def fit_local(X, y, linear, neighbors=None, **options):
    if neighbors:
        options |= {"span": neighbors / len(y)} if linear else {"neighbors": neighbors}
    return MODELS[linear](X, y, **options)


@pytest.mark.parametrize("columns", [1, 2, 3, 5])
@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("linear", [False, True])
@pytest.mark.parametrize("nearest", [False, True])
def test_exact_fits_match_brute_force(rng, columns, kernel, linear, nearest):
    X, y = noisy_curve(rng, "uniform", 900, columns)
    places, _ = noisy_curve(rng, "uniform", 25, columns)
    options = (
        {"neighbors": 150} if nearest else {"bandwidth": columns * np.linspace(1, 1.2, columns)}
    )
    options |= {"kernel": kernel, "linear": linear, "weights": rng.uniform(0.2, 3, len(y))}
    found = fit_local(X, y, exact=True, **options).predict(places)
    np.testing.assert_allclose(found, local_weights(X, places, **options) @ y, atol=1e-7)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("columns", [1, 2, 3])
@pytest.mark.parametrize("linear", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        {"kernel": "gaussian", "bandwidth": 0.4},
        {"kernel": "epanechnikov", "bandwidth": 1.0},
        {"kernel": "tricube", "neighbors": 2000},
    ],
    ids=lambda options: options["kernel"],
)
def test_default_fits_are_within_a_thousandth_of_a_deviation(rng, layout, columns, linear, options):
    X, y = noisy_curve(rng, layout, 20_000, columns)
    places = np.concatenate([X[:300], (X[:50] + X[50:100]) / 2])
    found = fit_local(X, y, linear, **options).predict(places)
    exact = fit_local(X, y, linear, exact=True, **options).predict(places)
    np.testing.assert_allclose(found, exact, atol=1e-3 * y.std(), rtol=0)
    right = local_weights(X, places[::25], linear=linear, **options) @ y
    settled = ~np.isnan(right)
    np.testing.assert_allclose(found[::25][settled], right[settled], atol=1e-3 * y.std(), rtol=0)


def test_a_span_that_jumps_from_tie_to_tie_is_not_smoothed_over(rng):
    x, y = noisy_curve(rng, "tied", 30_000)
    y, places = y + (x > 0.5), np.linspace(-2, 2, 4001)
    found, exact = (lf.local_linear(x, y, span=0.1, exact=e).predict(places) for e in (False, True))
    np.testing.assert_allclose(found, exact, atol=1e-3 * y.std(), rtol=0)


def test_ctrl_c_stops_a_long_search(run_python):
    program = """
        import _thread, threading
        X = np.random.default_rng(0).normal(size=(200_000, 12))
        threading.Timer(0.5, _thread.interrupt_main).start()
        try:
            lf.local_linear(X, X[:, 0] ** 2)
        except KeyboardInterrupt:
            print("stopped")
    """
    assert run_python(program) == "stopped"


@pytest.mark.parametrize("linear", [False, True])
def test_freedom_and_bands_match_the_smoother_matrix(rng, linear):
    x, y = noisy_curve(rng, "uniform", 400)
    weights = rng.uniform(0.5, 2, 400)
    fit = fit_local(x, y, linear, bandwidth=0.2, weights=weights, exact=True)
    smoother = local_weights(x, x, "gaussian", linear, 0.2, weights=weights)
    variance = smoother**2 @ (1 / weights)
    df_resid = 400 - 2 * np.trace(smoother) + weights @ variance
    sigma = np.sqrt(weights @ (y - smoother @ y) ** 2 / df_resid)
    assert (fit.df, fit.df_resid, fit.sigma) == pytest.approx((np.trace(smoother), df_resid, sigma))
    low, high = fit.predict_interval(x, 0.9, "prediction", weights=weights)
    margin = stats.t.ppf(0.95, df_resid) * sigma * np.sqrt(variance + 1 / weights)
    np.testing.assert_allclose((high - low) / 2, margin, rtol=1e-6)


@pytest.mark.parametrize("robust", [False, True])
def test_a_span_gives_statsmodels_lowess(rng, robust):
    lowess = pytest.importorskip("statsmodels.nonparametric.smoothers_lowess").lowess
    x, y = noisy_curve(rng, "uniform", 1500)
    y[::40] += 8
    right = lowess(y, x, frac=0.15, it=3 * robust, return_sorted=False)
    for exact, tolerance in ((True, 1e-9), (False, 1e-3 * y.std())):
        found = lf.local_linear(x, y, span=0.15, robust=robust, exact=exact).predict(x)
        np.testing.assert_allclose(found, right, atol=tolerance, rtol=0)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("linear", [False, True])
@pytest.mark.parametrize("bandwidth", [[0.3], [0.5, 0.8]])
def test_a_bandwidth_gives_statsmodels_kernelreg(rng, linear, bandwidth):
    peer = pytest.importorskip("statsmodels.nonparametric.kernel_regression").KernelReg
    X, y = noisy_curve(rng, "uniform", 300, len(bandwidth))
    right, _ = peer(y, X, "c" * len(bandwidth), "ll" if linear else "lc", bandwidth).fit()
    found = MODELS[linear](X, y, bandwidth=bandwidth, exact=True).predict(X)
    np.testing.assert_allclose(found, right, atol=1e-7)


@pytest.mark.parametrize("neighbors", [1, 7, 500])
def test_unscaled_neighbors_give_scikit_learns_mean(rng, neighbors):
    peer = pytest.importorskip("sklearn.neighbors").KNeighborsRegressor(neighbors)
    X, y = noisy_curve(rng, "skewed", 3000, 3)
    found = lf.kernel_regression(X, y, neighbors=neighbors, standardize=False).predict(X[:99] + 0.1)
    np.testing.assert_allclose(found, peer.fit(X, y).predict(X[:99] + 0.1), atol=1e-9)


@pytest.mark.parametrize("linear", [False, True])
@pytest.mark.parametrize("columns", [1, 2])
def test_the_chosen_bandwidth_has_the_least_leave_one_out_error(rng, linear, columns):
    X, y = noisy_curve(rng, "uniform", 300, columns)

    def error(bandwidth):
        smoother = local_weights(X, X, "gaussian", linear, bandwidth)
        guess = y - (y - smoother @ y) / (1 - np.diag(smoother))
        return np.mean((y - guess.clip(y.min(), y.max())) ** 2)

    chosen = MODELS[linear](X, y).bandwidth
    assert error(chosen) <= 1.002 * min(error(chosen * f) for f in (0.7, 0.85, 1.2, 1.5, 3))


def test_the_search_finds_a_wave_that_wide_bandwidths_average_away(rng):
    x = rng.uniform(0, 1, 20_000)
    fit = lf.local_linear(x, np.sin(400 * x) + 0.2 * rng.normal(size=len(x)))
    assert fit.sigma == pytest.approx(0.2, rel=0.05)


@pytest.mark.parametrize("robust", [False, True])
def test_ties_that_fill_the_span_give_their_mean(robust):
    x = np.repeat([0.0, 1, 2, 3], 10)
    fit = lf.local_linear(x, x + np.tile([-1.0, 1], 20), span=0.2, robust=robust)
    np.testing.assert_allclose(fit.predict([0, 1, 2, 3]), [0, 1, 2, 3], atol=1e-12)
    assert np.isnan(fit.predict([0.3])).all()


def test_rows_tied_with_the_last_neighbor_all_count():
    fit = lf.kernel_regression([0, 1, 1, 1, 5], [0, 1, 2, 5, 100], neighbors=2)
    assert fit.predict([0])[0] == pytest.approx(2)


def test_undefined_places_are_nan(rng):
    x = np.r_[rng.uniform(0, 1, 500), np.full(500, 10.0)]
    mean = lf.kernel_regression(x, x, bandwidth=0.5, kernel="tricube")
    line = lf.local_linear(x, x, bandwidth=0.5, kernel="tricube")
    np.testing.assert_allclose(mean.predict([5, 10, 10.2, np.nan]), [np.nan, 10, 10, np.nan])
    np.testing.assert_allclose(line.predict([5, 10, 10.2, 0.5]), [np.nan, 10, np.nan, 0.5])
    assert np.isnan(line.predict_interval([5])).all()
    gaussian = lf.kernel_regression(x, x, bandwidth=0.1)
    np.testing.assert_allclose(gaussian.predict([12, 20, 1e300]), [10, np.nan, np.nan])


def test_collinear_columns_define_the_fit_only_on_their_line(rng):
    x = rng.uniform(0, 1, 2000)
    fit = lf.local_linear(np.c_[x, 3 * x + 1], 2 * x, bandwidth=0.3)
    np.testing.assert_allclose(fit.predict([[0.5, 2.5], [0.5, 2.6]]), [1, np.nan])


def test_a_plane_is_reproduced_under_very_uneven_weights(rng):
    for _ in range(150):
        X, weights = rng.uniform(0, 1000, (65, 2)), 10 ** rng.uniform(-3, 3, 65)
        y = X @ [1, 2]
        fit = lf.local_linear(X, y, span=0.3, kernel="gaussian", weights=weights)
        np.testing.assert_allclose(fit.predict(X), y, atol=1e-3 * y.std(), rtol=0)


def test_reweighting_ignores_an_outlier_on_an_exact_line():
    x = np.arange(200.0)
    fit = lf.local_linear(x, np.where(x == 90, 150, x), span=0.6, robust=True)
    np.testing.assert_allclose(fit.predict(x), x, atol=1e-5)


@pytest.mark.parametrize(
    ("model", "options", "error", "message"),
    [
        (lf.local_linear, {"span": 0.5, "bandwidth": 1}, ValueError, "not both"),
        (lf.local_linear, {"span": 2}, ValueError, "at most 1"),
        (lf.local_linear, {"bandwidth": 0}, ValueError, "positive"),
        (lf.local_linear, {"bandwidth": "wide"}, TypeError, "must be a number"),
        (lf.local_linear, {"bandwidth": [1, 2]}, ValueError, "2 values, but X has 1 column"),
        (lf.kernel_regression, {"neighbors": 11}, ValueError, "only 10 rows"),
        (lf.kernel_regression, {"neighbors": 1.5}, TypeError, "whole number"),
        (lf.kernel_regression, {"kernel": "box"}, ValueError, "kernel must be one of"),
    ],
)
def test_bad_settings_are_explained(model, options, error, message):
    with pytest.raises(error, match=message):
        model(np.arange(10.0), np.arange(10.0), **options)


@pytest.mark.parametrize("linear", [False, True])
def test_quadratic_work_on_many_predictors_is_refused_with_advice(rng, linear):
    X, y = rng.normal(size=(600_000, 4)), rng.normal(size=600_000)
    fit = MODELS[linear](X, y, bandwidth=2)
    assert np.isfinite(fit.predict(X[:3])).all()
    with pytest.raises(ValueError, match=r"3.6e\+11 pairs.*fewer places"):
        fit.predict(X)
    with pytest.raises(ValueError, match="every training row"):
        fit.predict_interval(X[:3])
    for bandwidth in [None, 2] * linear:
        with pytest.raises(ValueError, match="robust=False"):
            lf.local_linear(X, y, bandwidth=bandwidth, robust=True)


def test_narrow_windows_on_many_rows_are_within_the_limit_of_work(rng):
    X, y = rng.normal(size=(510_000, 4)), rng.normal(size=510_000)
    fit = lf.kernel_regression(X, y, bandwidth=1e-4, kernel="uniform")
    np.testing.assert_allclose(fit.predict(X), y, atol=1e-12)
