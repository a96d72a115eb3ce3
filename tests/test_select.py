"""Forward, backward and best-subset selection."""

import itertools
import pickle

import numpy as np
import pandas as pd
import pytest

import linfast as lf
from support import datasets

METHODS = ["forward", "backward", "best"]


def tangled(rng, n, p):
    X = rng.normal(size=(n, p)) @ (np.eye(p) + rng.normal(size=(p, p)) / 2)
    return X, X @ (rng.normal(size=p) * (rng.random(p) < 0.5)) + 2 * rng.normal(size=n)


def solve(X, y, columns, w=1.0):
    A = np.c_[np.ones(len(y)), X[:, list(columns)]] * np.sqrt(np.reshape(w, (-1, 1)))
    coef = np.linalg.lstsq(A, y * np.sqrt(w), rcond=None)[0]
    return coef, np.sum((y * np.sqrt(w) - A @ coef) ** 2)


def greedy(X, y, method):
    p = X.shape[1]
    path = [set() if method == "forward" else set(range(p))]
    for _ in range(p):
        moves = set(range(p)) - path[-1] if method == "forward" else path[-1]
        path.append(min((path[-1] ^ {j} for j in moves), key=lambda s: solve(X, y, s)[1]))
    return [sorted(subset) for subset in sorted(path, key=len)]


@pytest.mark.parametrize("seed", range(12))
def test_best_subset_matches_brute_force(seed):
    rng = np.random.default_rng(seed)
    n, p = 40, 9
    X, y = tangled(rng, n, p)
    if seed % 4 == 3:
        X[:, 8], X[:, 7] = X[:, 0] + X[:, 1], 0.1
    w = rng.uniform(0.2, 2, n)
    subsets = [s for k in range(p + 1) for s in itertools.combinations(range(p), k)]
    rss = np.array([solve(X, y, s, w)[1] for s in subsets])
    sizes = np.array(list(map(len, subsets)))
    charges = {"aic": 2, "bic": np.log(n), "ebic": np.log(n) + 2 * np.log(p)}
    for (criterion, charge), most in itertools.product(charges.items(), (9, 2)):
        fit = lf.select(X, y, method="best", criterion=criterion, weights=w, max_terms=most)
        scores = np.where(sizes <= most, n * np.log(rss / n) + charge * (sizes + 1), np.inf)
        assert fit.path.score.min() == pytest.approx(scores.min(), rel=1e-9)
        assert fit.rss == pytest.approx(rss[scores.argmin()], rel=1e-9)
        assert fit.path.rss == pytest.approx([rss[sizes == k].min() for k in fit.path.columns])


@pytest.mark.parametrize("method", ["forward", "backward"])
@pytest.mark.parametrize("seed", range(4))
def test_stepwise_paths_and_their_validation_match_refitting(method, seed):
    X, y = tangled(np.random.default_rng(seed), 60, 7)
    fit = lf.select(X, y, method=method, criterion="cv", cv=3)
    assert [np.flatnonzero(row).tolist() for row in fit.path.included] == greedy(X, y, method)
    for fold in range(3):
        out = lf.fold_labels(60, 3) == fold
        for row, subset in enumerate(greedy(X[~out], y[~out], method)):
            coef, _ = solve(X[~out], y[~out], subset)
            error = np.mean((y[out] - coef[0] - X[out][:, subset] @ coef[1:]) ** 2)
            assert fit.path.fold_errors[row, fold] == pytest.approx(error, rel=1e-9)
    coef, _ = solve(X, y, np.flatnonzero(fit.support))
    np.testing.assert_allclose(fit.predict(X), coef[0] + X[:, fit.support] @ coef[1:])


@pytest.mark.parametrize("n", [300, 2000])
def test_three_of_a_thousand_correlated_columns_are_found(n):
    found = 0
    for seed in range(20):
        rng = np.random.default_rng(seed)
        X = rng.standard_normal((n, 1000), np.float32) + rng.standard_normal((n, 1), np.float32)
        true = np.sort(rng.choice(1000, 3, replace=False))
        y = X[:, true].sum(axis=1) + rng.normal(size=n)
        found += lf.select(X, y).selected == [f"x{j}" for j in true]
    assert found >= 18


def test_a_stand_in_that_entered_first_is_dropped(rng):
    a, b, noise, e = rng.normal(size=(4, 500))
    fit = lf.select(np.c_[a + b + noise / 2, a, b], a + b + e / 10)
    assert fit.path.subsets[1] == ["x0"] and fit.selected == ["x1", "x2"]


@pytest.mark.parametrize("criterion", ["bic", "cv"])
@pytest.mark.parametrize("method", METHODS)
def test_levels_enter_and_leave_together(rng, method, criterion):
    frame = pd.DataFrame({name: rng.choice(list("abcde"), 600) for name in ("g", "h")})
    frame["x"], frame["z"], frame["one"] = *rng.normal(size=(2, 600)), "same"
    frame["y"] = frame.x + 2.0 * (frame.g == "c") + rng.normal(size=600)
    fit = lf.select(
        "y ~ z + h + one + g + x", frame, method=method, criterion=criterion, max_terms=2
    )
    assert fit.selected == ["g", "x"] and fit.support.sum() == 5
    np.testing.assert_allclose(fit.predict(frame), lf.ols("y ~ g + x", frame).predict(frame))


@pytest.mark.parametrize("method", METHODS)
def test_exact_fits_and_odd_columns_do_not_mislead(rng, method):
    i, a, b, e = datasets.base(200)
    noise = rng.normal(size=(200, 3))
    X = np.c_[1.7e12 + i, a, noise, b]
    assert lf.select(X, 1 + 2 * a - b, method=method).selected == ["x1", "x5"]
    assert lf.select(X, 1e8 * i + b + e, method=method).selected == ["x0", "x5"]
    assert lf.select(X, np.full(200, 0.1), method=method).selected == []
    twins = np.c_[a / 10, a / 10 + 273.15, np.full(200, 0.1), np.zeros(200), noise]
    assert lf.select(twins, a + e, method=method).selected in (["x0"], ["x1"])
    assert lf.select(np.c_[a, np.ones(200)], 5 + e, method=method, intercept=False).selected == [
        "x1"
    ]


def test_a_selection_is_saved_and_shown(rng):
    from matplotlib import pyplot

    X, y = tangled(rng, 200, 6)
    fit = lf.select(lf.moments(X, y))
    copy = pickle.loads(pickle.dumps(fit))
    assert (copy.selected, copy.summary()) == (fit.selected, fit.summary())
    assert (copy.predict(X) == lf.select(X, y, threads=1).predict(X)).all()
    assert copy.plot().get_ylabel() == "extended BIC"
    pyplot.close("all")
    with pytest.raises(AttributeError, match="chose the terms"):
        _ = fit.pvalues


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "best"}, "at most 40 terms"),
        ({"method": "backward"}, "needs more rows"),
        ({"criterion": "r2"}, "criterion must be"),
        ({"max_terms": -1}, "at least 0"),
        ({"folds": np.arange(30) % 2}, "criterion='cv'"),
        ({"y": np.ones((30, 2))}, "one target"),
    ],
)
def test_bad_arguments_are_refused(rng, options, message):
    X, y = tangled(rng, 30, 41)
    with pytest.raises(ValueError, match=message):
        lf.select(X, **{"y": y, **options})
