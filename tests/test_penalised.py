"""Ridge, lasso and their cross-validation."""

import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.linear_model import ElasticNet, ElasticNetCV, Ridge
from sklearn.model_selection import PredefinedSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import linfast as lf
from support import datasets, exact

TIGHT = {"tol": 1e-14, "max_iter": 1_000_000}


def correlated(rng, n, p, shared=1.0):
    X = rng.normal(size=(n, p)) + shared * rng.normal(size=(n, 1)) + rng.normal(size=p)
    return X, 2 + X[:, :3] @ [1.5, -2, 0.7] + rng.normal(size=n)


def assert_six_digits(found, right):
    np.testing.assert_allclose(found, right, rtol=1e-6, atol=1e-9 * np.abs(right).max())


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("l1_ratio", [0, 0.3, 1])
def test_coefficients_match_scikit_learn(rng, l1_ratio, weighted, intercept):
    X, y = correlated(rng, 300, 12)
    w = rng.integers(0, 4, 300) * 1.5 if weighted else None
    if l1_ratio:
        fit = lf.lasso(X, y, 0.05, l1_ratio=l1_ratio, weights=w, intercept=intercept)
        peer = ElasticNet(0.05, l1_ratio=l1_ratio, fit_intercept=intercept, **TIGHT)
    else:
        fit = lf.ridge(X, y, 30, weights=w, intercept=intercept)
        peer = Ridge(30, fit_intercept=intercept)
    peer.fit(X, y, sample_weight=w)
    assert_six_digits(np.r_[fit.intercept, fit.slopes], np.r_[peer.intercept_, peer.coef_])
    assert_six_digits(fit.predict(X), peer.predict(X))
    assert fit.rss == pytest.approx(np.sum((1 if w is None else w) * (y - peer.predict(X)) ** 2))
    assert fit.converged


@pytest.mark.parametrize(
    ("n", "weighted", "l1_ratio"), [(200, False, 1), (200, True, 0.5), (21_001, True, 1)]
)
def test_lasso_validation_matches_scikit_learn(rng, n, weighted, l1_ratio):
    X, y = correlated(rng, n, 8)
    w = rng.uniform(0.1, 3, n) if weighted else None
    fit = lf.lasso(X, y, l1_ratio=l1_ratio, weights=w)
    folds = PredefinedSplit(lf.fold_labels(n))
    peer = ElasticNetCV(l1_ratio=l1_ratio, alphas=fit.path.alphas, cv=folds, **TIGHT)
    peer.fit(X, y, sample_weight=w)
    assert_six_digits(fit.path.fold_errors, peer.mse_path_)
    assert fit.alpha == peer.alpha_
    assert_six_digits(fit.slopes, peer.coef_)
    assert not fit.path.slopes[0].any() and fit.path.slopes[1].any()


@pytest.mark.parametrize(("n", "p"), [(150, 9), (20, 40), (20_000, 4)])
@pytest.mark.parametrize("intercept", [True, False])
def test_ridge_validation_matches_scikit_learn(rng, n, p, intercept):
    X, y = correlated(rng, n, p)
    w, folds = rng.uniform(0.1, 3, n), lf.fold_labels(n, 3)
    fit = lf.ridge(X, y, cv=3, weights=w, intercept=intercept)
    for row in range(0, 50, 7):
        peer = Ridge(fit.path.alphas[row], fit_intercept=intercept, solver="svd")
        assert_six_digits(fit.path.slopes[row], peer.fit(X, y, w).coef_)
        for fold in range(3):
            out = folds == fold
            squares = (y[out] - peer.fit(X[~out], y[~out], w[~out]).predict(X[out])) ** 2
            assert_six_digits(fit.path.fold_errors[row, fold], np.average(squares, weights=w[out]))
    assert fit.alpha == fit.path.alphas[fit.path.cv_error.argmin()]


@pytest.mark.parametrize(
    ("ours", "peer"), [(lf.ridge, Ridge(0.1)), (lf.lasso, ElasticNet(0.1, l1_ratio=1, **TIGHT))]
)
def test_standardising_uses_only_the_training_rows(rng, ours, peer):
    X, y = correlated(rng, 90, 5)
    X *= [1e6, 1, 1e-5, 1, 30]
    folds = np.arange(90) // 30
    fit = ours(X, y, 0.1, standardize=True, folds=folds)
    pipeline = make_pipeline(StandardScaler(), peer)
    assert_six_digits(fit.predict(X), pipeline.fit(X, y).predict(X))
    error = np.mean((y[:30] - pipeline.fit(X[30:], y[30:]).predict(X[:30])) ** 2)
    assert_six_digits(fit.path.fold_errors[0, 0], error)


@pytest.mark.parametrize("seed", range(60))
def test_lasso_meets_its_optimality_conditions(seed):
    rng = np.random.default_rng(seed)
    n, p = rng.integers(5, 80), rng.integers(4, 60)
    X, y = correlated(rng, n, p, shared=rng.choice([0, 1, 30]))
    X *= 10.0 ** rng.integers(-2, 3, p) if seed % 2 else 1
    if seed % 3 == 0:
        X[:, -1], X[:, -2] = X[:, 0], X[:, 0] - X[:, 1]
    w, ratio = rng.uniform(0.1, 2, n), rng.choice([1, 1, 0.9, 0.2])
    fit = lf.lasso(X, y, l1_ratio=ratio, weights=w, cv=3)
    assert fit.converged and fit.gap <= 1e-12
    X, y = X - np.average(X, 0, w), y - np.average(y, 0, w)
    for alpha, slopes in zip(fit.path.alphas, fit.path.slopes, strict=True):
        pull = X.T @ (w * (y - X @ slopes)) / w.sum() - alpha * (1 - ratio) * slopes
        excess = np.where(
            slopes, abs(pull - alpha * ratio * np.sign(slopes)), abs(pull) - alpha * ratio
        )
        assert (excess <= 1e-6 * alpha + 1e-9 * X.std(0) * y.std()).all()


def test_the_intercept_is_not_penalised():
    x = np.tile([-1.0, 1], 10)
    assert lf.lasso(x, 1000 + 2 * x, 0.5).coef.tolist() == pytest.approx([1000, 1.5], rel=1e-14)
    assert lf.ridge(x, 1000 + 2 * x, 20).coef.tolist() == pytest.approx([1000, 1], rel=1e-14)


def test_ridge_keeps_its_digits_in_mixed_units():
    i, a, b, e = datasets.base(200)
    X, y = np.c_[1.7e12 + i * 2.0**30, b > 0, a, a + b * 2.0**-20], i + a + 3 * (b > 0) + e
    fit = lf.ridge(X, y, [1e-9, 1.0, 1e9])
    for alpha, slopes in zip(fit.path.alphas, fit.path.slopes, strict=True):
        gram = exact.sweep(exact.cross_products([np.ones(200), *X.T, y]), 1)
        gram = [row[1:] for row in gram[1:]]
        for j in range(4):
            gram[j][j] += exact.Fraction(alpha)
        assert exact.digits(slopes, [float(row[4]) for row in exact.sweep(gram, 4)[:4]]) > 7


@pytest.mark.parametrize("model", [lf.ridge, lf.lasso])
def test_validation_errors_of_a_near_perfect_fit_do_not_cancel(model):
    i, a, _, e = datasets.base(200)
    x = a * 2.0**10 + i
    y, out = 2.0**10 * x + e * 2.0**-6, i < 100
    fit = model(x, y, 1e-9, folds=out)
    error = np.mean(lf.ols(x[~out], y[~out]).residuals(x[out], y[out]) ** 2)
    assert fit.path.fold_errors[0, 0] == pytest.approx(error, rel=1e-5)


@pytest.mark.parametrize("model", [lf.ridge, lf.lasso])
def test_constant_columns_and_targets_get_no_slope(model):
    _, a, b, e = datasets.base(200)
    for standardize in (False, True):
        assert model(np.c_[a, np.full(200, 0.1)], a + e, standardize=standardize).slopes[1] == 0
    assert model(np.c_[a, b], np.full(200, 0.1)).coef.tolist() == [0.1, 0, 0]
    assert model(np.zeros((200, 0)), a).coef.tolist() == [pytest.approx(a.mean())]


def test_folds_are_balanced_on_sorted_and_periodic_rows():
    folds = lf.fold_labels(1_000_000)
    for rows in (folds[:10], folds[:20_000], folds[-100_000:], folds[::5], folds[::1280]):
        np.testing.assert_allclose(np.bincount(rows) / len(rows), 0.2, atol=0.04)
    assert (lf.fold_labels(777) == folds[:777]).all()


@pytest.mark.parametrize("model", [lf.ridge, lf.lasso])
def test_chunks_threads_labels_and_moments_give_the_same_folds(rng, model):
    n = 90_000
    X, y = correlated(rng, n, 6)
    fit, folds = model(X, y, threads=1), lf.fold_labels(n)
    assert (model(X, y, threads=3).path.fold_errors == fit.path.fold_errors).all()
    cuts = [0, 1, 9000, 16_500, 16_501, 16_640, 50_001, 50_001]
    others = [
        model(zip(np.split(X, cuts), np.split(y, cuts), strict=True)),
        model(np.asfortranarray(X), y, folds=np.array(list("edcba"))[folds]),
        model([lf.moments(X[folds == k], y[folds == k]) for k in range(5)]),
    ]
    for other in others:
        assert other.n == n
        np.testing.assert_allclose(other.path.cv_error, fit.path.cv_error, rtol=1e-11)


@pytest.mark.parametrize("own_folds", [False, True])
def test_formulas_with_late_levels_and_missing_values(rng, own_folds):
    n = 20_000
    frame = pd.DataFrame({"x": rng.normal(size=n), "g": np.sort(rng.choice(list("abcd"), n))[::-1]})
    frame["y"] = frame.x + (frame.g == "b") + rng.normal(size=n)
    frame["k"] = lf.fold_labels(n)
    frame.loc[[3, 19_000], "x"] = np.nan
    kept = frame.dropna()
    right = lf.ridge(np.c_[kept.x, pd.get_dummies(kept.g).iloc[:, 1:]], kept.y, folds=kept.k)
    chunks = [pa.Table.from_pandas(frame[start : start + 7000]) for start in range(0, n, 7000)]
    fit = lf.ridge("y ~ x + g", chunks, folds="k" if own_folds else None)
    assert (fit.n, fit.n_dropped) == (n - 2, 2)
    assert_six_digits(fit.path.cv_error, right.path.cv_error)
    assert_six_digits(fit.coef, right.coef)


@pytest.mark.parametrize("model", [lf.ridge, lf.lasso])
def test_several_targets_share_one_alpha(rng, model):
    X, y = correlated(rng, 100, 5)
    Y = np.c_[y, X[:, 4] + rng.normal(size=100)]
    fit = model(X, Y)
    singles = [model(X, column, fit.path.alphas).path for column in Y.T]
    assert_six_digits(fit.path.slopes, np.stack([path.slopes for path in singles], axis=2))
    assert_six_digits(fit.path.cv_error, np.mean([path.cv_error for path in singles], axis=0))
    assert fit.coef.shape == (6, 2) and len(fit.to_frame()) == 12


def test_stopping_short_warns(rng):
    X, y = correlated(rng, 200, 60, shared=5)
    with pytest.warns(lf.ConvergenceWarning, match="duality gap"):
        fit = lf.lasso(X, y, 1e-3, l1_ratio=0.5, max_iter=1)
    assert not fit.converged and fit.gap > 1e-12


def test_alpha_zero_is_least_squares(rng):
    X, y = correlated(rng, 50, 4)
    assert (lf.lasso(lf.moments(X, y), alpha=0).coef == lf.ols(X, y).coef).all()
    with pytest.warns(lf.RankWarning):
        lf.ridge(np.c_[X, X[:, 0]], y, 0)


@pytest.mark.parametrize("alpha", [None, 0.1])
def test_a_fit_is_saved_shown_and_has_no_p_values(rng, alpha):
    from matplotlib import pyplot

    X, y = correlated(rng, 100, 5)
    fit = lf.lasso(X, y, alpha)
    copy = pickle.loads(pickle.dumps(fit))
    assert (copy.predict(X) == fit.predict(X)).all() and (copy.path.slopes == fit.path.slopes).all()
    assert (copy.summary(), repr(copy)) == (fit.summary(), repr(fit))
    assert np.size(copy.plot()) == (1 if alpha else 2)
    pyplot.close("all")
    with pytest.raises(AttributeError, match="biases"):
        _ = fit.pvalues


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"alpha": -1}, ValueError, "zero or positive"),
        ({"alpha": np.nan}, ValueError, "zero or positive"),
        ({"alpha": "big"}, TypeError, "alpha must be a number"),
        ({"alpha": []}, ValueError, "from 1 to"),
        ({"l1_ratio": 0}, ValueError, "lf.ridge"),
        ({"cv": 1}, ValueError, "at least 2"),
        ({"cv": [0, 1]}, TypeError, "folds="),
        ({"tol": 0}, ValueError, "tol"),
        ({"folds": np.zeros(2000)}, ValueError, "two folds"),
        ({"folds": np.arange(2000)}, ValueError, "different labels"),
        ({"folds": np.arange(5)}, ValueError, "5 rows"),
        ({"folds": np.r_[np.arange(1999) % 2, np.nan]}, ValueError, "folds has a missing"),
        ({"weights": np.zeros(2000)}, ValueError, "no rows"),
    ],
)
def test_bad_arguments_are_refused(rng, options, error, message):
    with pytest.raises(error, match=message):
        lf.lasso(*correlated(rng, 2000, 3), **options)


def test_faults_name_the_first_row_whatever_its_fold(rng):
    X, y = correlated(rng, 30_000, 3)
    with pytest.raises(ValueError, match="list of Moments"):
        lf.ridge(lf.moments(X, y))
    X[17_001:19_000, 2] = np.nan
    with pytest.raises(ValueError, match="row 17001, column 2"):
        lf.ridge(X, y)
    assert lf.ridge(X, y, missing="drop").n_dropped == 1999


def test_a_signal_stops_the_paths_of_every_thread(run_python):
    program = """
        import signal
        rng = np.random.default_rng(0)
        parts = [lf.moments(rng.normal(size=(60, 900)), rng.normal(size=60)) for _ in range(3)]
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, 0.3)
        try:
            lf.lasso(parts, alpha=np.geomspace(1e-4, 1e-5, 10_000), l1_ratio=1e-3, threads=4)
        except KeyboardInterrupt:
            print("stopped")
    """
    assert run_python(program) == "stopped"
