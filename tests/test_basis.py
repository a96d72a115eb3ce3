import pickle
import re
import tracemalloc
from fractions import Fraction

import formulaic
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.interpolate import BSpline as ScipySpline
from sklearn.preprocessing import PolynomialFeatures

import linfast as lf
from linfast._basis import quantiles
from support import datasets, exact

CENTERS = np.array([[0.0, 0], [1, -1], [-1, 0.5], [0.3, 1]])
BASES = [
    lf.Polynomial(3),
    lf.BSpline(6),
    lf.RadialBasis(CENTERS, 0.8),
    [lf.Polynomial(1), lf.RadialBasis(CENTERS, [0.8, 2])],
    [np.sin, lambda X: X[:, 0] * X[:, 1]],
]


def sample(rng, n=3000):
    X = rng.normal(size=(n, 2))
    return X, np.sin(X[:, 0]) + X[:, 0] * X[:, 1] + rng.normal(size=n)


def frame(rng, n=900):
    X, y = sample(rng, n)
    return pd.DataFrame({"x": X[:, 0], "z": X[:, 1], "g": rng.choice(list("abc"), n), "y": y})


def spline_columns(x, inner, low, high, degree=3):
    knots = np.r_[[low] * (degree + 1), inner, [high] * (degree + 1)]
    return ScipySpline.design_matrix(x, knots, degree, extrapolate=True).toarray()[:, 1:]


def test_filip_has_twelve_digits(nist):
    filip = datasets.nist_linear("Filip")
    x = filip.X[:, 0]
    chunks = [(x[i : i + 5], filip.y[i : i + 5]) for i in range(0, len(x), 5)]
    for fit in (
        lf.ols(x, filip.y, basis=lf.Polynomial(10)),
        lf.ols(chunks, basis=lf.Polynomial(10)),
        lf.ols("y ~ poly(x, 10)", {"x": x, "y": filip.y}),
    ):
        assert exact.digits(fit.coef, filip.coef) >= 12
        assert exact.digits(fit.stderr, filip.stderr) >= 12


def test_filip_keeps_its_digits_in_any_order_of_rows(nist, rng):
    filip = datasets.nist_linear("Filip")
    for _ in range(30):
        rows = rng.permutation(len(filip.y))
        fit = lf.ols(filip.X[rows, 0], filip.y[rows], basis=lf.Polynomial(10))
        assert exact.digits(fit.coef, filip.coef) >= 12


def test_powers_of_years_fit_and_predict_as_in_exact_arithmetic(rng):
    x, y = rng.uniform(1990, 2025, 700), rng.normal(size=700)
    powers = [np.array([Fraction(v) ** k for v in x]) for k in range(1, 6)]
    right = exact.solve(powers, y)
    fit = lf.ols(x, y, basis=lf.Polynomial(5))
    assert exact.digits(fit.coef, right.coef) >= 7
    centred = np.polynomial.Polynomial.fit(x, y, 5)
    np.testing.assert_allclose(fit.predict(x), centred(x), atol=1e-9)


@pytest.mark.parametrize(("n", "columns", "degree"), [(37, 2, 3), (20_001, 3, 2), (1500, 8, 3)])
def test_polynomial_has_the_columns_of_scikit_learn(rng, n, columns, degree):
    X, y = rng.normal(size=(n, columns)), rng.normal(size=n)
    design = PolynomialFeatures(degree).fit_transform(X)
    fit = lf.ols(X, y, basis=lf.Polynomial(degree))
    np.testing.assert_allclose(fit.coef, np.linalg.lstsq(design, y)[0], atol=1e-11)
    np.testing.assert_allclose(fit.predict(X), design @ fit.coef, atol=1e-11)


def test_columns_are_named_and_matched_by_name(rng):
    data = frame(rng)
    fit = lf.ols(data[["x", "z"]], data.y, basis=lf.Polynomial(2))
    assert fit.names == ["Intercept", "x", "z", "x^2", "x:z", "z^2"]
    assert (fit.predict(data[["z", "x"]]) == fit.predict(data[["x", "z"]].to_numpy())).all()
    apart = lf.ols(data[["x", "z"]], data.y, basis=lf.Polynomial(2, interactions=False))
    assert apart.names == ["Intercept", "x", "z", "x^2", "z^2"]


@pytest.mark.parametrize(
    ("degree", "df"), [(0, 5), (1, 4), (2, 7), (3, 3), (3, 9), (5, 9), (3, 200)]
)
def test_spline_has_the_columns_of_scipy(rng, degree, df):
    x, y = rng.gamma(2, size=5003), rng.normal(size=5003)
    inner = np.quantile(x, np.linspace(0, 1, df - degree + 2)[1:-1])
    design = spline_columns(x, inner, x.min(), x.max(), degree)
    fit = lf.ols(x, y, basis=lf.BSpline(df, degree=degree))
    np.testing.assert_allclose(fit.basis.knots[0], inner, rtol=1e-14)
    np.testing.assert_allclose(fit.coef, lf.ols(design, y).coef, atol=1e-9)


def test_outside_its_bounds_a_spline_goes_on_as_asked():
    x, new = np.linspace(0, 2, 50), np.array([-1.0, 3])
    expected = {"linear": [0, 20], "constant": [0, 8], "polynomial": [-1, 27]}
    for extrapolation, values in expected.items():
        fit = lf.ols(x, x**3, basis=lf.BSpline(5, extrapolation=extrapolation))
        np.testing.assert_allclose(fit.predict(new), values, atol=1e-10)


def test_knots_ignore_chunking_dropped_rows_and_rows_of_weight_zero(rng):
    X, y = sample(rng)
    w = rng.integers(0, 3, len(y)) * 1.0
    y[::7] = np.nan
    kept = (w > 0) & ~np.isnan(y)
    whole = lf.ols(X[kept], y[kept], weights=w[kept], basis=lf.BSpline(7))
    parts = np.split(np.argsort(X[:, 0]), [0, 1, 40, 2000])
    fit = lf.ols([(X[i], y[i], w[i]) for i in parts], missing="drop", basis=lf.BSpline(7))
    assert fit.basis == whole.basis
    np.testing.assert_allclose(fit.coef, whole.coef, atol=1e-10)


@pytest.mark.parametrize("kind", ["normal", "sorted", "tied", "periodic", "timestamps"])
def test_quantiles_are_exact_when_the_values_do_not_fit_in_the_sample(rng, monkeypatch, kind):
    for limit in ("_FIRST_SAMPLE", "_LATER_SAMPLES", "_LEAST_SAMPLE"):
        monkeypatch.setattr(quantiles, limit, 256)
    x = rng.normal(size=40_000)
    x = {
        "normal": x,
        "sorted": np.sort(x),
        "tied": x.round(1),
        "periodic": np.arange(len(x)) % 64 + x / 10,
        "timestamps": 1.7e9 + x,
    }[kind]
    probabilities = np.linspace(0, 1, 8)
    for size in (64, 9000):
        pieces = [[x[i : i + size]] for i in range(0, len(x), size)]
        found = quantiles.quantiles(pieces.__iter__, probabilities)
        np.testing.assert_allclose(found[0], np.quantile(x, probabilities), rtol=1e-14, atol=1e-16)


def test_tied_quantiles_make_one_knot(rng):
    x = np.r_[np.zeros(600), rng.uniform(size=400)]
    fit = lf.ols(x, rng.normal(size=1000), basis=lf.BSpline(8))
    assert fit.rank == len(fit.names) == 6


def test_an_iterator_needs_its_knots_given_and_is_refused_unread(rng):
    X, y = sample(rng)
    chunks = iter([(X, y)])
    with pytest.raises(TypeError, match="knots"):
        lf.ols(chunks, basis=lf.BSpline(6))
    assert lf.ols(chunks, basis=lf.BSpline(knots=[-1, 1], bounds=(-4, 4))).n == len(y)


def test_radial_basis_is_gaussian_bumps(rng):
    X, y = sample(rng)
    design = np.exp(-(((X[:, None] - CENTERS) / [0.8, 2]) ** 2).sum(axis=2) / 2)
    fit = lf.ols(X, y, basis=lf.RadialBasis(CENTERS, [0.8, 2]))
    np.testing.assert_allclose(fit.coef, lf.ols(design, y).coef, rtol=1e-11)
    assert fit.predict([[1e200, 0]]) == pytest.approx(fit.intercept)


def test_own_functions_are_fitted_but_not_saved(rng, tmp_path):
    X, y = sample(rng)
    fit = lf.ols(X, y, basis=BASES[-1])
    assert fit.names == ["Intercept", "sin[0]", "sin[1]", "h1"]
    np.testing.assert_allclose(fit.coef, lf.ols(np.c_[np.sin(X), X.prod(axis=1)], y).coef)
    with pytest.raises(TypeError, match=r"cannot be saved.*sin"):
        fit.save(tmp_path / "fit")
    assert not list(tmp_path.iterdir())
    with pytest.raises(ValueError, match="log is not finite in row 2"):
        lf.ols([1.0, 2, -1, 3], [1.0, 2, 3, 4], basis=[np.log])


@pytest.mark.parametrize("vcov", ["classical", "HC3"])
def test_errors_and_intervals_match_statsmodels(rng, vcov):
    X, y = sample(rng)
    w, design = rng.uniform(0.5, 2, len(y)), PolynomialFeatures(3).fit_transform(X)
    fit = lf.ols(X, y, weights=w, vcov=vcov, basis=lf.Polynomial(3))
    peer = sm.OLS(y * w**0.5, design * w[:, None] ** 0.5).fit(
        cov_type=vcov.replace("classical", "nonrobust")
    )
    np.testing.assert_allclose(fit.stderr, peer.bse, rtol=1e-9)
    np.testing.assert_allclose(
        np.transpose(fit.predict_interval(X[:9])), peer.get_prediction(design[:9]).conf_int()
    )


@pytest.mark.parametrize("basis", BASES)
@pytest.mark.parametrize("n", [200, 30_000])
def test_missing_and_infinite_values_are_found_behind_a_basis(rng, basis, n):
    X, y = sample(rng, n)
    X[77, 1] = np.nan
    with pytest.raises(ValueError, match="X has a missing value in row 77"):
        lf.ols(X, y, basis=basis)
    fit = lf.ols(X, y, basis=basis, missing="drop")
    clean = lf.ols(np.delete(X, 77, 0), np.delete(y, 77), basis=basis)
    np.testing.assert_allclose(fit.coef, clean.coef, atol=1e-9)
    assert np.flatnonzero(np.isnan(fit.predict(X))).tolist() == [77]
    X[99, 0] = np.inf
    with pytest.raises(ValueError, match="infinite value in row 99"):
        lf.ols(X, y, basis=basis, missing="drop")
    with pytest.raises(ValueError, match="infinite value in row 99"):
        fit.predict(X)
    assert fit.predict(X[:0]).shape == (0,)


@pytest.mark.parametrize("basis", BASES[:-1])
def test_threads_layout_and_saving_change_no_bit(rng, basis):
    X, y = sample(rng, 40_000)
    X = X.astype(np.float32)
    fit = lf.ols(X, y, basis=basis, threads=1)
    assert (lf.ols(np.asfortranarray(X, ">f8"), y, basis=basis, threads=3).coef == fit.coef).all()
    assert (pickle.loads(pickle.dumps(fit)).predict(X * 2) == fit.predict(X * 2)).all()


def test_the_design_is_never_held_whole(rng):
    x = rng.normal(size=2_000_000)
    for basis in (lf.BSpline(12), [np.tanh, np.square, np.abs]):
        tracemalloc.start()
        lf.ols(x, x, basis=basis)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 1.5 * x.nbytes


@pytest.mark.parametrize(
    "terms",
    [
        "bs(x, df=12) + z + g",
        "bs(x, df=4) * g",
        "g + g:poly(x, 2, raw=True) + z:bs(x, knots=[-0.5, 1], degree=2)",
        "bs(z, df=3) * bs(np.tanh(x), df=4)",
        "poly(z, 2, raw=True):g:bs(x, df=3)",
        "0 + bs(x, df=5, include_intercept=True, lower_bound=-5, upper_bound=5)",
    ],
)
def test_formulas_have_the_columns_of_formulaic(rng, terms):
    data = frame(rng)
    design = formulaic.model_matrix(terms, data)
    names = [
        re.sub(r"(raw=True\))\[(\d)\]", lambda m: f"{m[1]}[{int(m[2]) + 1}]", name)
        for name in design.columns
    ]
    peer = sm.OLS(data.y, design).fit(cov_type="HC1")
    fit = lf.ols(f"y ~ {terms}", [data[:5], data[5:]], vcov="HC1")
    assert fit.names == names
    np.testing.assert_allclose(fit.coef, peer.params, rtol=1e-7, atol=1e-9)
    np.testing.assert_allclose(fit.stderr, peer.bse, rtol=1e-7)
    loaded = pickle.loads(pickle.dumps(fit))
    np.testing.assert_allclose(loaded.predict(data[:9]), peer.fittedvalues[:9], atol=1e-9)


def test_moments_merge_only_under_the_same_knots(rng):
    data = frame(rng)
    fixed = "bs(x, knots=[0], lower_bound=-4, upper_bound=4)"
    merged = lf.moments(f"y ~ {fixed} + z", data[:400]) + lf.moments(f"y ~ z + {fixed}", data[400:])
    np.testing.assert_allclose(lf.ols(merged).coef, lf.ols(f"y ~ {fixed} + z", data).coef)
    first, second = (lf.moments("y ~ bs(x, df=5)", part) for part in (data[:400], data[400:]))
    with pytest.raises(ValueError, match="different knots"):
        first + second
    with pytest.raises(ValueError, match="earlier rows"):
        first.update("y ~ bs(x, df=5)", data)


def test_dependent_functions_are_reported(rng):
    data = frame(rng).assign(flag=lambda d: d.z > 0)
    for terms in ("bs(x, df=6) + x", "poly(flag, 2)"):
        with pytest.warns(lf.RankWarning):
            fit = lf.ols(f"y ~ {terms}", data)
        assert fit.rank == len(fit.names) - 1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda d: lf.Polynomial(0), "at least 1"),
        (lambda d: lf.Polynomial(33), "at most 32"),
        (lambda d: lf.BSpline(), "df or knots"),
        (lambda d: lf.BSpline(2), "at least 3"),
        (lambda d: lf.BSpline(knots=[np.nan]), "finite"),
        (lambda d: lf.RadialBasis([1, 2], 0), "positive"),
        (lambda d: lf.ols(d.x, d.y, basis=lf.BSpline([0, 50])), "strictly between"),
        (lambda d: lf.ols(d.x * 0, d.y, basis=lf.BSpline(5)), "constant"),
        (lambda d: lf.ols(d.x, d.y, basis=BASES[2]), "centers have 2"),
        (lambda d: lf.ols(d.x, d.y, basis=lf.Polynomial), "basis must be"),
        (lambda d: lf.ols(d.x, d.y, basis=[np.diff]), "a row for each"),
        (lambda d: lf.ols(d.x * 1e200, d.y, basis=BASES[0]), "too large"),
        (lambda d: lf.ols(np.ones((3, 99)), d.y[:3], basis=lf.Polynomial(9)), "at most 10,000"),
        (lambda d: lf.ols(d[["x", "g"]], d.y, basis=BASES[0]), "categories"),
        (lambda d: lf.ols("y ~ x", d, basis=BASES[0]), "with a formula"),
        (lambda d: lf.ols("y ~ bs(g, df=4)", d), "real numbers"),
        (lambda d: lf.ols("y ~ bs(x, df=len(x))", d), "not a plain value"),
        (lambda d: lf.ols("y ~ poly(x, power=2)", d), "takes one column"),
        (lambda d: lf.ols("poly(y, 2) ~ x", d), "left side"),
    ],
)
def test_bad_input_is_refused(rng, call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call(frame(rng, 50))
