import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import linfast as lf
from support import exact, nist_nonlinear

pytestmark = pytest.mark.filterwarnings("error::linfast.ConvergenceWarning")
METHODS = ["lm", "newton", "cg", "gradient"]
START = [1, 1, 0]


def decay(x, A, k, c):
    return A * np.exp(-k * x) + c


def decay_jac(x, A, k, c):
    return np.c_[np.exp(-k * x), -A * x * np.exp(-k * x), np.ones(len(x))]


def sample(rng, n=300):
    x = rng.uniform(0, 5, n)
    return x, decay(x, 3, 0.7, 1) + rng.normal(0, 0.1, n)


def peer(x, y, **options):
    return optimize.curve_fit(
        decay, x, y, START, jac=decay_jac, xtol=1e-15, ftol=1e-15, gtol=1e-15, **options
    )


@pytest.mark.parametrize("start", [0, 1])
@pytest.mark.parametrize("name", nist_nonlinear.MODELS)
def test_nist_problems_reach_six_digits(nist, name, start):
    problem = nist_nonlinear.load(name)
    fit = lf.nls(nist_nonlinear.MODELS[name], problem.x, problem.y, problem.starts[start])
    assert fit.converged
    assert exact.digits(fit.coef, problem.coef) >= 6
    if name != "Lanczos1":  # whose residuals are the rounding of its data
        assert exact.digits(fit.stderr, problem.stderr) >= 6


def test_float32_data_does_not_leave_it_stuck_at_the_start():
    x = np.arange(20.0)
    y = 3 * np.exp(-x / 4)
    fit = lf.nls(lambda x, A, k: A * np.exp(-k * x), x.astype(np.float32), y, (1, 0.1))
    assert fit.params == pytest.approx({"A": 3, "k": 0.25}, rel=1e-12)


def test_a_parameter_at_zero_has_the_right_error():
    x = np.arange(-5.0, 6)
    for start in ([1, 1], [0, 0], [2.25, 1e-200]):
        fit = lf.nls(lambda x, c, s: c + s * x, x, 1 + x * x / 8, start)
        np.testing.assert_allclose(fit.coef, [2.25, 0], atol=1e-8)
        np.testing.assert_allclose(fit.stderr, [0.3679900361, 0.116368667], rtol=1e-8)


@pytest.mark.parametrize("scale", [1e-40, 1e-9, 1e12, 1e40])
def test_units_do_not_matter(rng, scale):
    x, y = sample(rng)
    plain, units = lf.nls(decay, x, y, START), np.array([scale, 1 / scale, scale])
    fit = lf.nls(decay, x * scale, y * scale, START * units)
    np.testing.assert_allclose(fit.coef / units, plain.coef, rtol=1e-8)
    np.testing.assert_allclose(fit.stderr / units, plain.stderr, rtol=1e-7)


def test_a_model_may_return_float32_or_reuse_its_buffer(rng):
    x, y = sample(rng)
    right, buffer = lf.nls(decay, x, y, START), np.empty(len(x))
    for model in (
        lambda x, *p: decay(x, *p).astype(np.float32),
        lambda x, *p: np.add(decay(x, *p), 0, out=buffer[: len(x)]),
    ):
        fit = lf.nls(model, x, y, START)
        np.testing.assert_allclose(fit.coef, right.coef, rtol=1e-5)
        np.testing.assert_allclose(fit.stderr, right.stderr, rtol=1e-3)


@pytest.mark.parametrize("slope", [np.square, np.sqrt])
def test_a_start_of_zero_without_a_slope_is_left(rng, slope):
    x = rng.normal(size=50)
    fit = lf.nls(lambda x, a, b: slope(a) * x + b, x, 4 * x + 1, [0, 0])
    assert slope(fit.coef[0]) == pytest.approx(4)


def test_a_target_of_zeros_is_fitted():
    fit = lf.nls(lambda x, a, b: a * x + b, [1.0, 2, 4], np.zeros(3))
    np.testing.assert_allclose(fit.coef, 0, atol=1e-60)


def test_a_narrow_peak_is_found_at_a_timestamp(rng):
    def peak(x, height, at, width):
        return height * np.exp(-(((x - at) / width) ** 2))

    x = np.arange(100.0)
    y = peak(x, 2, 47, 9) + rng.normal(0, 0.05, 100)
    near, far = lf.nls(peak, x, y, [1, 50, 5]), lf.nls(peak, x + 1.7e9, y, [1, 1.7e9 + 50, 5])
    np.testing.assert_allclose(far.coef - [0, 1.7e9, 0], near.coef, rtol=1e-7)
    np.testing.assert_allclose(far.stderr, near.stderr, rtol=1e-6)


@pytest.mark.parametrize("jac", [None, decay_jac])
@pytest.mark.parametrize("method", METHODS)
def test_each_method_matches_curve_fit_with_weights(rng, method, jac):
    x, y = sample(rng)
    w = rng.uniform(0.5, 2, len(y))
    coef, vcov = peer(x, y, sigma=w**-0.5)
    fit = lf.nls(decay, x, y, START, weights=w, method=method, jac=jac)
    np.testing.assert_allclose(fit.coef, coef, rtol=1e-7)
    np.testing.assert_allclose(fit.vcov, vcov, rtol=1e-5)


@pytest.mark.parametrize("method", METHODS)
def test_bounds_hold_and_the_model_is_never_called_outside_them(rng, method):
    def guarded(x, A, k, c):
        assert k >= 0.9
        assert 0 <= c <= 5
        return decay(x, A, k, c)

    x, y = sample(rng)
    fit = lf.nls(guarded, x, y, START, bounds={"k": (0.9, None), "c": (0, 5)}, method=method)
    c, A = lf.ols(np.exp(-0.9 * x), y).coef
    np.testing.assert_allclose(fit.coef, [A, 0.9, c], rtol=1e-7)
    assert fit.at_bounds == ["k"]


@pytest.mark.parametrize("search", ["multistart", "annealing", "genetic"])
def test_a_search_finds_the_frequency_that_the_local_method_misses(rng, search):
    def wave(x, A, w, phase):
        return A * np.sin(w * x + phase)

    x = rng.uniform(0, 20, 200)
    y = wave(x, 2, 7.3, 0.4) + rng.normal(0, 0.5, 200)
    bounds = ([0, 0.1, -np.pi], [5, 10, np.pi])
    assert abs(lf.nls(wave, x, y, [1, 1, 0], bounds=bounds).params["w"] - 7.3) > 1
    fit, again = (lf.nls(wave, x, y, [1, 1, 0], bounds=bounds, search=search) for _ in range(2))
    np.testing.assert_allclose(fit.coef, lf.nls(wave, x, y, [2, 7.3, 0.4]).coef, rtol=1e-7)
    assert (fit.coef == again.coef).all()


@pytest.mark.parametrize("method", METHODS)
def test_redundant_parameters_are_not_convergence(rng, method):
    x, y = sample(rng)
    with pytest.warns(lf.ConvergenceWarning, match="do not determine 'a', 'b' at"):
        fit = lf.nls(lambda x, a, b, c: a * b * x + c, x, y, [1, 2, 0], method=method)
    assert not fit.converged
    assert np.isnan(fit.stderr).tolist() == [True, True, False]
    assert "NOT CONVERGED" in fit.summary()


@pytest.mark.parametrize("jac", [None, decay_jac])
def test_a_plateau_is_not_convergence(rng, jac):
    x, y = sample(rng)
    with pytest.warns(lf.ConvergenceWarning, match="'k'"):
        assert not lf.nls(decay, x + 1, y, [1, 5000, 0], jac=jac).converged


def test_a_minimum_at_infinity_is_not_convergence():
    x = np.arange(10.0)
    for model, y in ((lambda x, k: np.exp(-k * x), 1.0 * (x == 0)), (decay, 5 - x)):
        with pytest.warns(lf.ConvergenceWarning):
            assert not lf.nls(model, x, y, max_iter=1500).converged


@pytest.mark.parametrize("method", METHODS)
def test_it_does_not_stop_on_a_maximum(method):
    def circle(x, angle):
        return np.where(x == 0, np.cos(angle), np.sin(angle))

    fit = lf.nls(circle, [0, 1], [-0.8, 0], [0], method=method)
    assert np.cos(fit.coef[0]) == pytest.approx(-1)


def test_a_wrong_jacobian_or_too_few_iterations_is_not_convergence(rng):
    x, y = sample(rng)
    for wrong in (lambda *a: decay_jac(*a) * [1, 2, 1], lambda *a: decay_jac(*a)[::-1]):
        with pytest.warns(lf.ConvergenceWarning, match="jac does not agree"):
            lf.nls(decay, x, y, START, jac=wrong)
    with pytest.warns(lf.ConvergenceWarning, match="max_iter"):
        assert lf.nls(decay, x, y, START, max_iter=2).n_iter == 2


def test_inference_on_a_line_is_that_of_ols(rng):
    x, y = sample(rng)
    w = rng.integers(0, 3, len(y))
    fit, line = lf.nls(lambda x, a, b: a + b * x, x, y, weights=w), lf.ols(x, y, weights=w)
    for figure in ("n", "df_resid", "rss", "sigma", "r2", "loglik", "aic", "stderr", "tvalues"):
        np.testing.assert_allclose(getattr(fit, figure), getattr(line, figure), rtol=1e-8)
    np.testing.assert_allclose(fit.to_frame(0.9), line.to_frame(0.9), rtol=1e-6)
    np.testing.assert_allclose(fit.residuals(x, y), line.residuals(x, y), atol=1e-8)
    assert fit.wald_test("b = -0.5").pvalue == pytest.approx(line.wald_test("x0 = -0.5").pvalue)
    for kind in ("confidence", "prediction"):
        np.testing.assert_allclose(
            *(f.predict_interval([1, np.nan, 9], 0.9, kind, weights=[2, 1, 1]) for f in (fit, line))
        )


def test_intervals_follow_the_delta_method(rng):
    x, y = sample(rng)
    (coef, vcov), new = peer(x, y), np.array([0.0, 2, 30])
    J = decay_jac(new, *coef)
    spread = stats.t.ppf(0.975, 297) * np.sqrt(np.diag(J @ vcov @ J.T))
    expected = decay(new, *coef) + np.outer([-1, 1], spread)
    np.testing.assert_allclose(lf.nls(decay, x, y, START).predict_interval(new), expected)


def test_every_way_to_pass_data_gives_one_fit(rng, tmp_path):
    x, y = sample(rng)
    right = lf.nls(decay, x, y, START).coef
    data = pd.DataFrame({"t": np.r_[x, 1.0], "one": 1, "y": np.r_[y, np.nan]})
    data.to_parquet(tmp_path / "data.parquet")
    X, frame = np.c_[x, np.ones(len(x))], data[["t", "one"]][:-1]

    def taking(pick):
        return lambda x, *p: decay(pick(x), *p)

    for model, arguments, new in [
        (decay, (list(x), list(y)), [2.0]),
        (decay, (data.t[:-1], data.y[:-1]), 2.0),
        (decay, ([(x[:0], y[:0]), (x[:7], y[:7]), (x[7:], y[7:])], None), [2.0]),
        (decay, ("y ~ t", tmp_path / "data.parquet"), {"t": [2.0]}),
        (taking(lambda x: x[1] * x[0]), ("y ~ t + one", data), {"one": [1], "t": [2.0]}),
        (taking(lambda x: x[:, 0]), (X, y), [[2.0, 1]]),
        (taking(lambda x: x[0]), (X.T, y), np.array([[2.0], [1]])),
        (taking(lambda x: x[0]), ((x, X[:, 1]), y), ([2.0], [1])),
        (taking(lambda x: x["t"]), (frame, y), {"one": [1], "t": [2.0]}),
    ]:
        fit = lf.nls(model, *arguments, START)
        np.testing.assert_allclose(fit.coef, right, rtol=1e-9)
        np.testing.assert_allclose(fit.predict(new), [decay(2, *right)])


def test_many_rows_are_fitted_in_batches_with_the_same_bits_on_any_threads(rng):
    x, y = sample(rng, 600_000)
    lf.nls(decay, x[:9], y[:9], START, threads=2)  # imports what it needs
    tracemalloc.start()
    fit = lf.nls(decay, x, y, START, threads=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes / 2
    coef, vcov = peer(x, y)
    np.testing.assert_allclose(fit.coef, coef, rtol=1e-8)
    np.testing.assert_allclose(fit.vcov, vcov, rtol=1e-6)
    assert (lf.nls(decay, x, y, START, threads=3).coef == fit.coef).all()


def test_a_parameter_that_acts_on_one_row_in_many_is_fitted(rng):
    x = np.arange(100_000.0)
    y = 1 + 50 * (x == 70_001) + rng.normal(size=len(x))
    fit = lf.nls(lambda x, a, b: a + b * (x == 70_001), x, y)
    np.testing.assert_allclose(fit.coef, lf.ols(x == 70_001, y).coef, rtol=1e-7)


def test_a_model_that_mixes_rows_is_given_them_all(rng):
    x, y = sample(rng, 40_000)
    x, y = np.sort(x), y[np.argsort(x)]
    right = lf.ols(x - x.mean(), y)
    for model in (lambda t, a, b: a + b * (t - t.mean()), lambda t, a, b: a + b * (x - x.mean())):
        fit = lf.nls(model, x, y, [0, 0])
        np.testing.assert_allclose(fit.coef, right.coef, rtol=1e-8)
        np.testing.assert_allclose(fit.predict(x), right.predict(x - x.mean()), rtol=1e-8)


def test_a_fit_shows_itself_and_says_why_it_is_not_saved(rng, tmp_path):
    x, y = sample(rng)
    fit = lf.nls(decay, x, y, {"c": 0, "A": 1, "k": 1})
    assert fit.names == ["A", "k", "c"]
    assert "Converged" in fit.summary()
    assert f"k={fit.coef[1]:.6g}" in repr(fit)
    assert fit.plot(x, y).get_ylabel() == "Residual"
    for attempt in (lambda: fit.save(tmp_path / "fit"), lambda: pickle.dumps(fit)):
        with pytest.raises(TypeError, match="holds no code"):
            attempt()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"start": [1, 1]}, "start has 2 values"),
        ({"start": [1, np.nan, 0]}, "finite"),
        ({"start": {"A": 1, "k": 1, "d": 0}}, "names 'd'"),
        ({"start": [1, -1e4, 0]}, "not finite"),
        ({"bounds": (2, 3)}, "outside its bounds"),
        ({"bounds": (1, 1)}, "must be below"),
        ({"bounds": [(0, 1)] * 3}, "bounds must be"),
        ({"search": "genetic"}, "finite bounds"),
        ({"method": "trf"}, "method must be"),
        ({"model": "A*x"}, "must be a function"),
        ({"model": lambda x, a, b, c: x[:2]}, "a real number for each"),
        ({"jac": lambda *a: decay_jac(*a).T}, "jac must return"),
        ({"x": [0, 1, np.nan, 3]}, "missing value in row 2"),
        ({"y": [0, np.inf, 2, 3]}, "infinite value in row 1"),
        ({"y": np.ones((4, 2))}, "one target"),
        ({"weights": [1, 0, 0, 1]}, "2 rows"),
        ({"weights": [1, -1, 1, 1]}, "negative"),
        ({"x": {"g": list("abab")}}, "categories"),
        ({"x": iter([]), "y": None}, "more than once"),
    ],
)
def test_bad_input_is_refused(change, message):
    arguments = {"model": decay, "x": [0, 1, 2, 3], "y": [4, 2.5, 1.7, 1.4], "start": START}
    with pytest.raises((ValueError, TypeError), match=message):
        lf.nls(**arguments | change)
