"""Sparse input and the matrix-free solvers."""

import pickle
import tracemalloc
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.sparse.linalg import lsqr

import linfast as lf
from support import datasets, exact


def scattered(rng, n, p, per_row):
    places = np.repeat(np.arange(n), per_row), rng.integers(0, p, n * per_row)
    X = sparse.csr_array((rng.normal(1, 1, n * per_row), places), (n, p))
    return X, 3 + X @ rng.normal(size=p) + rng.normal(size=n)


@pytest.mark.parametrize(
    "form", ["csr_array", "csr_matrix", "csc_array", "coo_matrix", "lil_array"]
)
@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int8, bool])
def test_sparse_matrices_fit_as_their_dense_copies(rng, form, dtype):
    X, y = scattered(rng, 300, 10, 3)
    X, w = getattr(sparse, form)(X.astype(dtype)), rng.integers(0, 3, 300)
    fit, right = lf.ols(X, y, weights=w), lf.ols(X.toarray(), y, weights=w)
    for name in ("coef", "stderr", "loglik", "n"):
        np.testing.assert_allclose(getattr(fit, name), getattr(right, name), rtol=1e-11)
    np.testing.assert_allclose(fit.predict(X), right.predict(X.toarray()), atol=1e-12)
    np.testing.assert_allclose(fit.residuals(X, y), right.residuals(X.toarray(), y), atol=1e-12)


@pytest.mark.parametrize(
    "result",
    [
        lambda X, y: lf.ridge(X, y).path.fold_errors,
        lambda X, y: lf.lasso(X, y, folds=np.arange(len(y)) % 3).path.fold_errors,
        lambda X, y: lf.select(X, y).coef,
        lambda X, y: lf.ols(X, y, vcov="HC3").stderr,
        lambda X, y: lf.ols(X, y).predict_interval(X),
        lambda X, y: lf.ols(X, np.c_[y, y * y]).residuals(X, np.c_[y, y * y]),
        lambda X, y: lf.ols([(X[:0], y[:0]), (X[:70], y[:70]), (X[70:], y[70:])]).coef,
        lambda X, y: lf.moments(X, y).xtx,
    ],
)
def test_every_model_takes_sparse_rows(rng, result):
    X, y = scattered(rng, 20_000, 60, 4)
    np.testing.assert_allclose(result(X, y), result(X.toarray(), y), rtol=1e-8, atol=1e-10)


def test_unsorted_and_repeated_entries_add_up_and_stay_unchanged():
    X = sparse.csr_array(([1.0, 2, 3, 4, 5, 6], [1, 0, 1, 0, 1, 0], [0, 3, 4, 5, 6]), (4, 2))
    y = np.array([1.0, 2, 4, 8])
    np.testing.assert_allclose(lf.ols(X, y).coef, lf.ols(X.toarray(), y).coef, rtol=1e-13)
    assert X.indices.tolist() == [1, 0, 1, 0, 1, 0]
    X.indices[2] = 7
    with pytest.raises(ValueError, match="out of range"):
        lf.ols(X, y)


@pytest.mark.parametrize("solver", ["auto", "cg", "gradient"])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_offsets_and_mixed_units_keep_their_digits(solver, form):
    i, a, b, e = datasets.base(200)
    X, y = np.c_[1.7e12 + i, a * 2.0**20, b > 0], 1e9 + i / 4 + a + 3 * (b > 0) + e
    fit, right = lf.ols(form(X), y, solver=solver), exact.solve(X, y)
    assert exact.digits(fit.coef, right.coef) > (13 if solver == "auto" else 8)
    assert fit.rss == pytest.approx(right.rss, rel=1e-9)
    assert np.sum(fit.residuals(form(X), y) ** 2) == pytest.approx(right.rss, rel=1e-9)
    with pytest.warns(lf.RankWarning, match="constant"):
        assert lf.ols(form(np.c_[a, np.full(200, 0.1)]), y, solver=solver).slopes[1] == 0


@pytest.mark.parametrize("solver", ["auto", "cg"])
def test_faults_in_sparse_rows_are_named_or_dropped(rng, solver):
    X, y = scattered(rng, 3000, 8, 3)
    X.data[X.indptr[2500]], y[7] = np.nan, np.nan
    with pytest.raises(ValueError, match="y has a missing value in row 7"):
        lf.ols(X, y, solver=solver)
    with pytest.raises(ValueError, match=f"row 2500, column {X.indices[X.indptr[2500]]}"):
        lf.ols(X, np.nan_to_num(y), solver=solver)
    fit = lf.ols(X, y, missing="drop", solver=solver)
    np.testing.assert_allclose(fit.coef, lf.ols(X.toarray(), y, missing="drop").coef, rtol=1e-7)
    assert (fit.n, fit.n_dropped) == (2998, 2)
    assert np.flatnonzero(np.isnan(fit.predict(X))).tolist() == [2500]
    X.data[0] = np.inf
    with pytest.raises(ValueError, match="infinite value in row 0"):
        lf.ols(X, y, missing="drop", solver=solver)


@pytest.mark.parametrize("solver", ["cg", "gradient"])
@pytest.mark.parametrize("dense", [False, True])
@pytest.mark.parametrize("intercept", [True, False])
def test_iterative_solvers_reach_the_direct_fit(rng, solver, dense, intercept):
    X, y = scattered(rng, 1500, 30, 4)
    X, Y = X.toarray() if dense else X, np.c_[y, rng.normal(size=1500)]
    shared = {"weights": rng.integers(0, 4, 1500), "intercept": intercept}
    for model, own in [
        (lf.ols, {}),
        (lf.ridge, {"alpha": 50}),
        (lf.ridge, {"alpha": 50, "standardize": True}),
    ]:
        fit, right = model(X, Y, solver=solver, **shared, **own), model(X, Y, **shared, **own)
        np.testing.assert_allclose(fit.coef, right.coef, atol=1e-8)
        np.testing.assert_allclose([fit.rss, fit.r2], [right.rss, right.r2], rtol=1e-8)
        assert fit.converged and fit.n_iter > 1 and fit.n == right.n


def test_one_gradient_step_is_an_exact_line_search(rng):
    X, y = rng.normal(size=(100, 4)) + rng.normal(size=(100, 1)), rng.normal(size=100)
    with pytest.warns(lf.ConvergenceWarning, match="after 1 steps"):
        fit = lf.ols(X, y, solver="gradient", max_iter=1)
    X = X - X.mean(axis=0)
    direction = X.T @ y / (X * X).sum(axis=0)
    step = (X @ direction) @ y / np.sum((X @ direction) ** 2)
    np.testing.assert_allclose(fit.slopes, step * direction)
    assert (fit.converged, fit.n_iter) == (False, 1) and "NOT converge" in fit.summary()


def test_iterating_over_chunks_of_a_formula(rng):
    frame = pd.DataFrame({"x": rng.normal(size=900), "g": np.sort(rng.choice(list("abcd"), 900))})
    frame["y"] = frame.x * (frame.g == "b") + rng.normal(size=900)
    frame.loc[5, "g"] = None
    chunks = [frame[600:], frame[:0], frame[:600]]
    fit, right = lf.ols("y ~ x * g", chunks, solver="cg"), lf.ols("y ~ x * g", frame)
    assert (fit.names, fit.n_dropped) == (right.names, 1)
    np.testing.assert_allclose(fit.coef, right.coef, atol=1e-8)
    np.testing.assert_allclose(fit.predict(frame), right.predict(frame), atol=1e-8)
    with pytest.raises(TypeError, match="only once"):
        lf.ols("y ~ x", iter(chunks), solver="cg")


def test_more_columns_than_rows_give_the_shortest_slopes(rng):
    X, y = rng.normal(size=(20, 9000)) * rng.uniform(0.1, 9, 9000), rng.normal(size=20)
    with pytest.warns(lf.RankWarning, match="fewer rows"):
        fit = lf.ols(X, y)
    right = np.linalg.lstsq(X - X.mean(axis=0), y - y.mean(), rcond=1e-10)[0]
    np.testing.assert_allclose(fit.slopes, right, atol=1e-8 * abs(right).max())


@pytest.mark.parametrize("alpha", [1e-3, 1.0])
@pytest.mark.parametrize("standardize", [False, True])
def test_a_ridge_of_few_rows_and_many_columns_equals_its_dual(rng, alpha, standardize):
    X, y = rng.normal(size=(20, 9000)) * np.exp(rng.normal(size=9000)), rng.normal(size=20)
    units = X.std(axis=0) if standardize else 1
    Z = (X - X.mean(axis=0)) / units
    right = Z.T @ np.linalg.solve(Z @ Z.T + alpha * np.eye(20), y - y.mean()) / units
    fit = lf.ridge(X, y, alpha, standardize=standardize)
    assert (fit.solver, fit.converged) == ("cg", True)
    assert abs(fit.slopes - right).max() < 1e-9 * abs(right).max()


def test_very_wide_data_needs_little_memory_and_any_threads_agree(rng):
    X, y = scattered(rng, 60_000, 20_000, 20)
    tracemalloc.start()
    fit = lf.ridge(X, y, 20, intercept=False, threads=1)
    fitted = fit.predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert fit.solver == "cg" and peak < X.data.nbytes
    np.testing.assert_allclose(fit.slopes, lsqr(X, y, 20**0.5, 1e-13, 1e-13)[0], atol=1e-6)
    np.testing.assert_allclose(fitted, X @ fit.slopes, atol=1e-10)
    assert (lf.ridge(X, y, 20, intercept=False, threads=3).coef == fit.coef).all()
    narrow = X[:, :2000]
    assert (lf.moments(narrow, y, threads=1).xtx == lf.moments(narrow, y, threads=4).xtx).all()
    with pytest.raises(ValueError, match="Give one alpha"):
        lf.ridge(X, y)


@pytest.mark.parametrize("factor", [2.0**-560, 2.0**520])
def test_squares_out_of_range_are_refused(factor):
    _, a, _, e = datasets.base(200)
    with pytest.raises(ValueError, match="Rescale"):
        lf.ols(a * factor, a + e, solver="cg")


def test_an_iterative_fit_says_that_it_has_no_standard_errors(rng):
    X, y = scattered(rng, 200, 5, 2)
    fit = pickle.loads(pickle.dumps(lf.ols(X, y, solver="cg")))
    assert "No standard errors" in fit.summary() and fit.converged
    with pytest.raises(AttributeError, match="matrix-free"):
        _ = fit.stderr
    with pytest.raises(ValueError, match="no standard errors"):
        lf.ols(X, y, solver="cg", vcov="HC1")
    with pytest.raises(TypeError, match="no rows"):
        lf.ols(lf.moments(X, y), solver="cg")


def nearly_dependent(rng, kind):
    if kind < 1:
        a, b, c = rng.normal(size=(3, 2000))
        return np.c_[a, a + kind * b, c]
    return rng.uniform(1990, 2020, (2000, 1)) ** np.arange(1, kind + 1)


@pytest.mark.parametrize("noise", [0, 1e-6, 1])
@pytest.mark.parametrize("kind", [1e-4, 1e-6, 1e-8, 1e-10, 2, 3, 4, 5])
@pytest.mark.parametrize("solver", ["cg", "gradient"])
def test_convergence_on_nearly_dependent_columns_means_the_right_slopes(rng, solver, kind, noise):
    X = nearly_dependent(rng, kind)
    spread = X.std(axis=0)
    y = (X - X.mean(axis=0)) / spread @ np.arange(1, len(spread) + 1) + rng.normal(0, noise, 2000)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        fit = lf.ols(X, y, solver=solver, max_iter=200)
    assert [w.category for w in caught] == [lf.ConvergenceWarning] * (not fit.converged)
    if solver == "cg" and kind in (1e-4, 1e-6, 2, 3):
        assert fit.converged
    if fit.converged:
        right = lf.ols(X, y).slopes * spread
        assert np.linalg.norm(fit.slopes * spread - right) < 1e-5 * np.linalg.norm(right)


@pytest.mark.parametrize("noise", [0, 1])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_exactly_dependent_columns_converge_to_the_shortest_scaled_slopes(rng, form, noise):
    a = rng.normal(size=5000)
    X = np.c_[a, 2 * a, np.eye(30)[rng.integers(0, 30, 5000)], np.eye(3)[rng.integers(0, 3, 5000)]]
    y = X @ rng.normal(size=35) + rng.normal(0, noise, 5000)
    fit, spread = lf.ols(form(X), y, solver="cg"), X.std(axis=0)
    right = np.linalg.lstsq((X - X.mean(axis=0)) / spread, y - y.mean(), rcond=1e-10)[0]
    assert fit.converged
    np.testing.assert_allclose(fit.slopes * spread, right, atol=1e-9)


def test_a_penalty_spares_the_search_for_near_dependence(rng):
    X, y = scattered(rng, 5000, 500, 10)
    assert lf.ridge(X, y, 1, solver="cg").n_iter < 0.8 * lf.ols(X, y, solver="cg").n_iter
