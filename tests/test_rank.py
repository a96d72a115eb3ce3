"""Dependent columns: finding them, naming them, and the three policies."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import linfast as lf
from support.datasets import base

SOLVERS = ["auto", "lu", "pinv"]


def fit_with_one_warning(*data, match, **options):
    with pytest.warns(lf.RankWarning, match=match) as caught:
        fit = lf.ols(*data, **options)
    assert [warning.filename for warning in caught] == [__file__]
    return fit


@pytest.mark.parametrize("solver", SOLVERS)
def test_kelvin_beside_celsius(solver):
    _, a, _, e = base(200)
    fit = fit_with_one_warning(
        np.c_[a / 10, a / 10 + 273.15],
        1 + 2 * a + e,
        solver=solver,
        match="'x0', 'x1' and the intercept",
    )
    assert_allclose(fit.slopes, 9.990963896652737, rtol=1e-12)
    assert fit.rss == pytest.approx(12.508360534456969, rel=1e-12)
    assert (fit.rank, fit.dependent, fit.condition) == (2, ["x0", "x1"], np.inf)
    assert np.isnan(fit.stderr).all()


@pytest.mark.parametrize("solver", SOLVERS)
def test_dummy_trap(solver):
    i, a, _, _ = base(210_000)
    X, y = np.c_[np.eye(3)[i % 3], a], np.array([1.0, 2, 6])[i % 3] + 2 * a
    fit = fit_with_one_warning(X, y, solver=solver, match="'x0', 'x1', 'x2' and the intercept")
    assert_allclose(fit.coef, [3, -2, -1, 3, 2], rtol=1e-14)


@pytest.mark.parametrize("n", [200, 30_000])
@pytest.mark.parametrize("solver", SOLVERS)
def test_constant_column(n, solver):
    _, a, _, e = base(n)
    y = 1 + 2 * a + e
    fit = fit_with_one_warning(
        np.c_[a, np.full(n, 0.1)], y, solver=solver, match="'x1' is constant"
    )
    alone = lf.ols(a, y)
    assert_allclose(
        fit.coef,
        [0.9980978916899582, 1.9981927793305474, 0] if n == 200 else [*alone.coef, 0],
        rtol=1e-14,
    )
    assert_allclose(fit.stderr, [np.nan, alone.stderr[1], np.nan], rtol=1e-12)


def test_coefficients_outside_a_dependence_keep_their_errors(rng):
    a, b, c, y = rng.normal(3, 1, (4, 500))
    fit = fit_with_one_warning(
        np.c_[a, 1e-12 * c, b, 0.1 * a + 0.7 * b, 0 * a], y, match="rank is 4 of 6"
    )
    reduced = lf.ols(np.c_[a, 1e-12 * c, b], y)
    assert fit.dependent == ["x0", "x2", "x3", "x4"]
    assert_allclose(fit.coef[[0, 2]], reduced.coef[[0, 2]], rtol=1e-12)
    assert_allclose(
        fit.stderr, [reduced.stderr[0], np.nan, reduced.stderr[2], *[np.nan] * 3], rtol=1e-12
    )
    assert "depend on each other" in fit.summary()
    with pytest.raises(ValueError, match="do not determine 'x0'"):
        fit.wald_test("x0")


def test_drop_zeroes_the_later_columns(rng):
    a, b, c, y = rng.normal(size=(4, 100))
    fit = fit_with_one_warning(
        np.c_[a, b, a - b, c], y, collinear="drop", vcov="HC1", match="dropped"
    )
    reduced = lf.ols(np.c_[a, b, c], y, vcov="HC1")
    assert_allclose(fit.coef, np.insert(reduced.coef, 3, 0), rtol=1e-13)
    assert_allclose(fit.stderr, np.insert(reduced.stderr, 3, np.nan), rtol=1e-12)
    assert fit.f_statistic == pytest.approx(reduced.f_statistic)


def test_raise_names_the_columns(rng):
    a, b, y = rng.normal(size=(3, 100))
    with pytest.raises(ValueError, match="'x0', 'x2' depend on each other"):
        lf.ols(np.c_[a, b, 2 * a], y, collinear="raise")


@pytest.mark.parametrize("shape", [(1, 3), (5, 5), (12, 15), (20, 90), (150, 400), (3000, 140)])
@pytest.mark.parametrize("intercept", [True, False])
def test_min_norm_is_the_pseudoinverse_solution(rng, shape, intercept):
    n, p = shape
    rank = min(n, p - 2)
    X = rng.integers(-4, 5, (n, rank)) @ rng.integers(-4, 5, (rank, p)) / 1.0
    y = rng.normal(size=n)
    fit = fit_with_one_warning(X, y, intercept=intercept, match="rank")
    centred = X - X.mean(axis=0) * intercept
    assert_allclose(
        fit.slopes, np.linalg.pinv(centred, 1e-11) @ (y - y.mean() * intercept), atol=1e-10
    )
    assert fit.rank == np.linalg.matrix_rank(np.c_[X, np.full(n, intercept)])


@pytest.mark.parametrize("seed", range(40))
def test_rank_is_blind_to_units_offsets_and_dtypes(seed):
    rng = np.random.default_rng(seed)
    n, p, dtype = rng.choice([50, 20_000]), rng.integers(3, 12), rng.choice(["f4", "f8"])
    X = rng.normal(size=(n, p)) + rng.choice([0, 5, 1000], p)
    y = X.sum(axis=1) + rng.normal(size=n)
    involved = sorted(rng.choice(p, rng.integers(1, p), replace=False))
    derived = X[:, involved] @ rng.uniform(0.5, 2, len(involved)) + rng.choice([0, 273.15])
    full = (np.c_[X, derived] * 10 ** rng.uniform(-8, 8, p + 1)).astype(dtype)
    w = rng.uniform(0.1, 10, n) if seed % 2 else None
    independent = lf.ols(full[:, :p], y, weights=w)
    fit = fit_with_one_warning(full, y, weights=w, match="depend")
    assert (independent.rank, fit.rank) == (p + 1, p + 1)
    assert fit.dependent == [f"x{j}" for j in (*involved, p)]
    assert_allclose(
        fit.predict(full), independent.predict(full[:, :p]), atol=1e-2 if dtype == "f4" else 1e-9
    )


@pytest.mark.parametrize("condition", [1, 1e3, 1e7])
def test_condition_is_that_of_the_centred_scaled_columns(rng, condition):
    rotation = np.linalg.qr(rng.normal(size=(30, 30)))[0]
    X = rng.normal(size=(2000, 30)) * np.geomspace(1, condition, 30) @ rotation + 7
    centred = X - X.mean(axis=0)
    right = np.linalg.cond(centred / np.linalg.norm(centred, axis=0))
    assert lf.ols(X, rng.normal(size=2000)).condition == pytest.approx(right, rel=1e-3)
