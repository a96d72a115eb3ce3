"""Separation, extreme values and dependent columns in generalised linear models."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special

import linfast as lf
from support.glm import FAMILIES, draw, peer, simulate

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def test_separation_names_the_term_and_gives_it_no_error():
    x, y = np.repeat([0.0, 1], 4), [0, 1, 0, 1, 1, 1, 1, 1]
    with pytest.warns(lf.SeparationWarning, match="estimate for 'x'\\.") as caught:
        fit = lf.logistic({"x": x}, y)
    assert caught[0].filename == __file__
    assert fit.separated == ["x"]
    assert np.isnan([fit.stderr[1], fit.pvalues[1], *fit.conf_int()[1]]).all()
    assert_allclose([fit.intercept, fit.stderr[0]], [0, 1], atol=1e-9)
    assert_allclose(fit.predict({"x": [0, 1]}), [0.5, 1], atol=1e-9)
    assert "Separation" in fit.summary()


@pytest.mark.parametrize("rows", [6, 20_000])
def test_complete_separation_leaves_nothing_determined(rng, rows):
    X = rng.normal(size=(rows, 2))
    y = np.median(X @ [1, 2]) < X @ [1, 2]
    with pytest.warns(lf.SeparationWarning):
        fit = lf.logistic(X, y)
    assert fit.separated == fit.names
    assert_allclose(fit.predict(X), y, atol=1e-8)
    assert lf.logistic(X, y, alpha=1).separated == []


@pytest.mark.parametrize("family", ["binomial", "poisson"])
@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int64])
@pytest.mark.parametrize("flipped", [False, True])
@pytest.mark.parametrize("vcov", ["classical", "HC0"])
def test_one_separated_row_leaves_the_others_right(rng, family, dtype, flipped, vcov):
    X, y = simulate(rng, family, 30_000, 2)
    X, y[0] = np.c_[np.round(4 * X), (np.arange(30_000) == 0) ^ flipped].astype(dtype), 0
    with pytest.warns(lf.SeparationWarning):
        fit = lf.glm(X, y, family=family, vcov=vcov)
    other = peer(X[1:, :2], y[1:], family, errors={"cov_type": "HC0"} if vcov == "HC0" else None)
    assert fit.separated == ["Intercept"] * flipped + ["x2"]
    assert_allclose(fit.coef[flipped:3], other.params[flipped:], rtol=1e-8)
    assert_allclose(fit.stderr[flipped:3], other.bse[flipped:], rtol=1e-7)


def test_the_flights_table_converges_and_names_lex(flights):
    formula = "I(arr_delay > 15) ~ dep_delay + distance + carrier + origin + dest"
    with pytest.warns(lf.SeparationWarning, match="LEX"):
        fit = lf.logistic(formula, flights)
    assert fit.converged
    assert fit.separated == ["dest[T.LEX]"]
    assert fit.n == flights.arr_delay.count()

    rest = flights[flights.dest != "LEX"].dropna(subset="arr_delay")
    other, kept = lf.logistic(formula, rest), np.array(fit.names) != "dest[T.LEX]"
    assert_allclose(fit.coef[kept], other.coef, rtol=1e-7)
    assert_allclose(fit.stderr[kept], other.stderr, rtol=1e-7)
    score = (rest.arr_delay > 15) - fit.predict(rest)
    assert all(score.groupby(rest[key]).sum().abs().max() < 1e-7 for key in ("dest", "carrier"))
    assert abs(score @ rest.dep_delay) < 1e-5


def is_separated(A, y):
    """By linear programming: whether some direction harms no row and helps one."""
    signed = A * (2 * y - 1)[:, None]
    best = optimize.linprog(-signed.sum(axis=0), -signed, np.zeros(len(y)), bounds=(-1, 1))
    return best.fun < -1e-7


def test_separation_is_reported_just_when_linear_programming_finds_it(rng):
    found = []
    for _ in range(250):
        rows, columns = rng.integers(8, 40), rng.integers(1, 5)
        X = np.round(rng.normal(size=(rows, columns)) * rng.choice([0.6, 2, 100], columns))
        y = draw(rng, "binomial", X / (X.std(axis=0) + 0.1) @ rng.normal(size=columns) * 2)
        A = np.c_[np.ones(rows), X]
        if y.std() == 0 or np.linalg.matrix_rank(A) <= columns:
            continue
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", lf.SeparationWarning)
            fit = lf.logistic(X, y)
        found.append(is_separated(A, y))
        assert bool(fit.separated) == found[-1]
        assert_allclose(A.T @ (y - fit.predict(X)), 0, atol=1e-6)
    assert 30 < sum(found) < len(found) - 30


@pytest.mark.parametrize("size", [1e3, 1e8, 1e15, 1e25])
@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_an_extreme_row_that_agrees_changes_nothing(rng, family, size):
    X, y = simulate(rng, family, 2000, 2)
    X[0, 0], y[0] = -size, 0
    fit, other = lf.glm(X, y, family=family), peer(X[1:], y[1:], family)
    assert_allclose(fit.coef, other.params, rtol=1e-8)
    assert_allclose(fit.stderr, other.bse, rtol=1e-7)


@pytest.mark.parametrize("size", [1e2, 1e4, 1e9, 1e18])
@pytest.mark.parametrize("family", FAMILIES)
def test_an_extreme_row_that_disagrees_is_fitted(rng, family, size):
    X, y = simulate(rng, family, 2000, 2)
    X[0, 0], y[0] = size, family == "gamma"
    fit = lf.glm(X, y, family=family)
    mean, A = fit.predict(X), np.c_[np.ones(2000), X]
    score = (y - mean) / (mean if family == "gamma" else 1)
    assert_allclose(
        score @ A / (abs(score) @ abs(A) + abs(A[0]) * 1e-3 * (family == "gamma")), 0, atol=1e-9
    )


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_rare_levels_with_far_higher_rates_are_not_thrown_out(rng, family):
    group = np.r_[np.zeros(100_000, int), np.repeat(np.arange(1, 40), np.arange(2, 41))]
    y = 1.0 * (rng.random(len(group)) < np.where(group, 0.6, 1e-3))
    starts = np.searchsorted(group, np.arange(40))
    y[starts], y[starts + 1] = 0, 1
    fit = lf.glm("y ~ C(g)", {"y": y, "g": group}, family=family)
    counts = np.bincount(group)
    means = np.bincount(group, y) / counts
    link = special.logit(means) if family == "binomial" else np.log(means)
    variances = 1 / (counts * means * (1 - means if family == "binomial" else 1))
    assert_allclose(fit.slopes, link[1:] - link[0], rtol=1e-10)
    assert_allclose(fit.stderr[1:] ** 2, variances[1:] + variances[0], rtol=1e-7)


@pytest.mark.parametrize("family", FAMILIES)
def test_units_and_origins_do_not_matter(rng, family):
    X, y = simulate(rng, family, 5000, 2)
    X = np.round(X * 64)
    right, units = lf.glm(X, y, family=family), np.array([1, 2.0**-90])
    for scale in (2.0**-70, 2.0**70):
        moved = X * units + [1.7e12, 0]
        fit = lf.glm(moved, y, family=family, weights=np.full(5000, scale))
        assert_allclose(fit.slopes * units, right.slopes, rtol=1e-10)
        assert_allclose(fit.predict(moved), right.predict(X), rtol=1e-10)


@pytest.mark.parametrize("family", ["poisson", "gamma"])
@pytest.mark.parametrize("factor", [1e-30, 1e30])
def test_the_scale_of_y_moves_only_the_intercept(rng, family, factor):
    X, y = simulate(rng, family, 1000, 2)
    right = lf.glm(X, y, family=family).coef + np.array([np.log(factor), 0, 0])
    assert_allclose(lf.glm(X, y * factor, family=family).coef, right, rtol=1e-10)
    ones = np.c_[np.ones(1000), X]
    assert_allclose(
        lf.glm(ones, y * factor, family=family, intercept=False).coef, right, rtol=1e-10
    )


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("offset", [-900.0, 35.0, 900.0])
def test_a_large_offset_moves_only_the_intercept(rng, family, offset):
    X, y = simulate(rng, family, 1000, 2)
    fit = lf.glm(X, y, family=family, offset=np.full(1000, offset))
    assert_allclose(
        fit.coef + np.array([offset, 0, 0]), lf.glm(X, y, family=family).coef, rtol=1e-9
    )


@pytest.mark.parametrize("family", FAMILIES)
def test_steep_slopes_converge(rng, family):
    X = rng.normal(size=(5000, 2))
    y = draw(rng, family, X @ [5, -1] * (20 if family == "binomial" else 1))
    fit = lf.glm(X, y, family=family)
    assert_allclose(fit.slopes[0] / fit.slopes[1], -5, rtol=0.05)
    assert fit.n_iter < 40


def test_nearly_collinear_columns_keep_their_digits(rng):
    X, y = simulate(rng, "binomial", 5000, 2)
    a, b = np.round(X * 16).T
    fit, right = lf.logistic(np.c_[a, a + b * 2.0**-27], y), lf.logistic(np.c_[a, b], y)
    assert_allclose(fit.coef[2] * 2.0**-27, right.coef[2], rtol=1e-9)
    assert_allclose(fit.stderr[2] * 2.0**-27, right.stderr[2], rtol=1e-7)


def test_dependent_columns_are_not_taken_for_separation(rng):
    X, y = simulate(rng, "binomial", 3000, 2)
    right, doubled = lf.logistic(X, y), np.c_[X, X[:, 1]]
    with pytest.warns(lf.RankWarning, match="'x1', 'x2'") as caught:
        shortest, dropped = lf.logistic(doubled, y), lf.logistic(doubled, y, collinear="drop")
    assert caught[0].filename == __file__
    assert_allclose(shortest.coef, right.coef[[0, 1, 2, 2]] / [1, 1, 2, 2], rtol=1e-10)
    assert_allclose(shortest.stderr, [*right.stderr[:2], np.nan, np.nan], rtol=1e-7)
    assert_allclose(dropped.coef, [*right.coef, 0], rtol=1e-10)
    with pytest.raises(ValueError, match="depend on each other"):
        lf.logistic(doubled, y, collinear="raise")


def test_separation_is_named_inside_a_dummy_trap(rng):
    group = np.arange(300) % 3
    y = (rng.random(300) < 0.5) | (group == 2)
    with pytest.warns(lf.RankWarning), pytest.warns(lf.SeparationWarning):
        assert lf.logistic(np.eye(3)[group], y).separated == ["x2"]


def test_a_separated_row_of_tiny_weight_is_found(rng):
    X, y = simulate(rng, "binomial", 200, 1)
    first = np.arange(200) == 0
    with pytest.warns(lf.SeparationWarning):
        fit = lf.logistic(np.c_[X, first], y, weights=np.where(first, 1e-7, 1))
    assert fit.separated == ["x1"]


def test_a_constant_y_without_an_intercept_is_separation():
    with pytest.warns(lf.SeparationWarning):
        assert lf.logistic([1.0, 2, 3], [1, 1, 1], intercept=False).separated == ["x0"]


def test_gamma_values_across_many_powers_of_ten_converge(rng):
    x = rng.normal(size=500)
    y = rng.gamma(0.1, np.exp(x))
    ratios = y / lf.glm(x, y, family="gamma").predict(x)
    assert_allclose([np.mean(ratios - 1), np.mean((ratios - 1) * x)], 0, atol=1e-12)
