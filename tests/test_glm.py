"""Generalised linear models against statsmodels, scikit-learn and closed forms."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import linfast as lf
from support.glm import FAMILIES, peer, simulate

pytestmark = pytest.mark.filterwarnings(
    "error::linfast.ConvergenceWarning", "error::linfast.SeparationWarning"
)


def assert_same_fit(fit, other, rtol=1e-7):
    for ours, theirs in [
        ("coef", "params"),
        ("stderr", "bse"),
        ("deviance", "deviance"),
        ("pearson_chi2", "pearson_chi2"),
        ("dispersion", "scale"),
        ("loglik", "llf"),
        ("aic", "aic"),
        ("bic", "bic_llf"),
        ("df_resid", "df_resid"),
    ]:
        assert_allclose(getattr(fit, ours), getattr(other, theirs), rtol=rtol, err_msg=ours)
    assert fit.converged


def real_data(name):
    data = getattr(sm.datasets, name).load_pandas()
    X, y = data.exog.to_numpy(float), data.endog.to_numpy(float)
    return X, y > 0 if name == "fair" else y


@pytest.mark.parametrize(
    ("name", "family"),
    [
        ("spector", "binomial"),
        ("fair", "binomial"),
        ("cpunish", "poisson"),
        ("randhie", "poisson"),
        ("scotland", "gamma"),
        ("longley", "gamma"),
    ],
)
def test_real_data_matches_statsmodels_to_seven_digits(name, family):
    X, y = real_data(name)
    fit, other = lf.glm(X, y, family=family), peer(X, y, family)
    assert_same_fit(fit, other)
    assert_allclose(fit.null_deviance, other.null_deviance, rtol=1e-7)
    assert_allclose(fit.pvalues, other.pvalues, rtol=1e-7, atol=1e-9)
    assert_allclose(fit.conf_int(), other.conf_int(), rtol=1e-6)
    assert_allclose(fit.predict(X), other.fittedvalues, rtol=1e-7)


def test_successes_out_of_trials_match_statsmodels():
    X, counts = real_data("star98")
    trials = counts.sum(axis=1)
    fit = lf.logistic(X, counts[:, 0] / trials, weights=trials)
    assert_same_fit(fit, peer(X, counts, "binomial"))


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("rows", [203, 20_011])
def test_weights_and_offset_match_statsmodels(rng, family, intercept, rows):
    offset, weights = rng.normal(size=rows) / 2, rng.uniform(0.2, 3, rows)
    X, y = simulate(rng, family, rows, 4, offset)
    fit = lf.glm(X, y, family=family, weights=weights, offset=offset, intercept=intercept)
    other = peer(X, y, family, intercept, var_weights=weights, offset=offset)
    assert_same_fit(fit, other)
    assert_allclose(fit.predict(X, offset=offset), other.fittedvalues, rtol=1e-7)
    if intercept:
        null = peer(X[:, :0], y, family, var_weights=weights, offset=offset)
        assert_allclose(fit.null_deviance, null.deviance, rtol=1e-9)


@pytest.mark.parametrize("family", FAMILIES)
def test_residuals_intervals_and_tests_match_statsmodels(rng, family):
    X, y = simulate(rng, family, 301, 3)
    fit, other = lf.glm(X, y, family=family), peer(X, y, family)
    for kind in ("response", "pearson", "deviance"):
        right = getattr(other, f"resid_{kind}")
        assert_allclose(fit.residuals(X, y, kind=kind), right, rtol=1e-7, atol=1e-9)
    interval = other.get_prediction().conf_int(alpha=0.1)
    assert_allclose(np.transpose(fit.predict_interval(X, 0.9)), interval, rtol=1e-7)
    assert_allclose(fit.predict(X, scale="link"), fit.intercept + X @ fit.slopes, atol=1e-13)
    test, right = fit.wald_test(["x0 = x1", "x2"]), other.wald_test("x1 = x2, x3", scalar=True)
    assert test.distribution == "chi2"
    assert_allclose([test.statistic, test.pvalue], [right.statistic, right.pvalue], rtol=1e-6)


@pytest.mark.parametrize("family", FAMILIES)
def test_robust_errors_match_statsmodels(rng, family):
    offset, groups = rng.normal(size=3000) / 3, rng.integers(40, size=(3000, 2))
    X, y = simulate(rng, family, 3000, 3, offset)
    for ours, kind, keywords in [
        ({"vcov": "HC0"}, "HC0", None),
        ({"cluster": groups[:, 0]}, "cluster", {"groups": groups[:, 0]}),
        ({"cluster": groups}, "cluster", {"groups": groups}),
        ({"vcov": "HAC", "lags": 3}, "HAC", {"maxlags": 3}),
    ]:
        other = peer(X, y, family, offset=offset, errors={"cov_type": kind, "cov_kwds": keywords})
        fit = lf.glm(X, y, family=family, offset=offset, **ours)
        assert_allclose(fit.stderr, other.bse, rtol=1e-7, err_msg=kind)


@pytest.mark.parametrize(("vcov", "power"), [("HC1", 0), ("HC2", 1), ("HC3", 2)])
def test_leverage_uses_the_working_weights(rng, vcov, power):
    X, y = simulate(rng, "poisson", 60, 2)
    group, w = rng.integers(3, size=60), rng.uniform(0.5, 2, 60)
    data = {"y": y, "a": X[:, 0], "b": X[:, 1], "g": group}
    fit = lf.glm("y ~ a + b + C(g)", data, weights=w, vcov=vcov)
    A, mean = np.c_[np.ones(60), X, group == 1, group == 2], fit.predict(data)
    bread = np.linalg.inv(A.T * (w * mean) @ A)
    leverage = w * mean * ((A @ bread) * A).sum(axis=1)
    meat = A.T * ((w * (y - mean)) ** 2 / (1 - leverage) ** power) @ A
    assert_allclose(fit.vcov, bread @ meat @ bread * (1 if power else 60 / 55), rtol=1e-6)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("shape", [(400, 5), (10, 30)])
def test_ridge_is_scaled_as_in_scikit_learn(rng, intercept, shape):
    from sklearn.linear_model import LogisticRegression

    X, y = simulate(rng, "binomial", *shape)
    fit = lf.logistic(X, y, alpha=2.5, intercept=intercept)
    other = LogisticRegression(
        alpha=2.5, fit_intercept=intercept, solver="newton-cholesky", tol=1e-12
    )
    assert_allclose(fit.slopes, other.fit(X, y).coef_[0], rtol=1e-7)
    assert_allclose(fit.intercept, other.intercept_[0], rtol=1e-7)
    assert np.isnan(fit.pvalues).all()
    assert "std err" not in fit.summary()
    with pytest.raises(ValueError, match="penalised"):
        fit.wald_test("x0")


def test_loglik_of_large_counts_is_the_sum_of_log_probabilities(rng):
    x = rng.uniform(-1, 12, 500)
    y = rng.poisson(np.exp(x))
    fit = lf.glm(x, y)
    assert_allclose(fit.loglik, stats.poisson.logpmf(y, fit.predict(x)).sum(), rtol=1e-10)


def test_the_intercept_alone_is_the_link_of_the_mean():
    fit = lf.logistic("y ~ 1", {"y": np.arange(1000) % 4 == 0})
    assert_allclose([fit.intercept, fit.stderr[0]], [special.logit(0.25), 187.5**-0.5], rtol=1e-13)
    assert_allclose(fit.deviance, fit.null_deviance, rtol=1e-13)


@pytest.fixture
def table(rng):
    X, y = simulate(rng, "poisson", 900, 2)
    frame = pd.DataFrame({"y": y, "a": X[:, 0], "b": X[:, 1], "g": rng.choice(list("uvw"), 900)})
    frame["o"], frame["w"] = rng.normal(size=900) / 4, rng.integers(3, size=900)
    frame.loc[[3, 4], "w"] = 1
    frame.loc[3, "a"] = frame.loc[4, "o"] = np.nan
    return frame


def test_frames_chunks_and_files_give_one_fit(table, tmp_path):
    table.to_csv(tmp_path / "rows.csv", index=False)
    table.to_parquet(tmp_path / "rows.parquet", row_group_size=200)
    rows = table.dropna().query("w > 0")
    v, w = rows.g == "v", rows.g == "w"
    X = np.c_[rows.a, v, w, rows.a * v, rows.a * w]
    other = peer(X, rows.y.to_numpy(), "poisson", offset=rows.o, var_weights=rows.w)
    chunks = [table[:0], table[:1], table[1:500], table[500:]]
    for data in (table, chunks, tmp_path / "rows.csv", tmp_path / "rows.parquet"):
        fit = lf.glm("y ~ a * g", data, offset="o", weights="w")
        assert_same_fit(fit, other)
        assert fit.n_dropped == 2
        assert_allclose(fit.predict(data)[rows.index], other.fittedvalues, rtol=1e-7)
    assert np.isnan(fit.predict(table)[[3, 4]]).all()


def test_chunks_of_arrays_and_other_dtypes_give_one_fit(rng):
    X, y = simulate(rng, "binomial", 5000, 3)
    X = X.astype(np.float32)
    right = lf.logistic(X.astype(float), y).coef
    assert_allclose(lf.logistic(np.asfortranarray(X), y > 0).coef, right, rtol=1e-11)
    assert_allclose(lf.logistic([(X[:7], y[:7]), (X[7:], y[7:])]).coef, right, rtol=1e-11)
    assert_allclose(lf.logistic(X, y[:, None]).coef, right[:, None], rtol=1e-11)
    assert lf.logistic(X, y[:, None]).predict(X).shape == (5000, 1)


def test_any_thread_count_gives_the_same_bits(rng):
    X, y = simulate(rng, "binomial", 100_000, 6)
    first, *others = (lf.logistic(X, y, vcov="HC3", threads=count) for count in (1, 2, 5))
    for other in others:
        assert pickle.dumps(other) == pickle.dumps(first)


def test_no_array_of_rows_is_made(rng):
    X, y = simulate(rng, "binomial", 300_000, 2)
    lf.logistic(X[:99], y[:99], vcov="HC1")
    tracemalloc.start()
    lf.logistic(X, y, vcov="HC1")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < len(y)


def test_a_saved_fit_is_the_same(table, tmp_path):
    fit = lf.glm("I(y + 1) ~ a + g", table, family="gamma", offset="o", cluster="w")
    fit.save(tmp_path / "fit.lf")
    loaded = lf.load(tmp_path / "fit.lf")
    assert (loaded.summary(), repr(loaded)) == (fit.summary(), repr(fit))
    assert_array_equal(loaded.predict_interval(table), fit.predict_interval(table))
    with pytest.raises(AttributeError, match="immutable"):
        loaded.deviance = 0


def test_tables_and_plots_show_the_fit(table):
    fit = lf.glm("y ~ a + g", table)
    assert "Poisson (log link) regression of y: 899 rows, 1 dropped" in fit.summary()
    assert list(fit.to_frame().index) == fit.names
    assert "log of the mean of y" in fit.plot().get_xlabel()
    means, residuals = fit.plot(table).lines[0].get_data()
    assert_allclose(means + residuals, table.y.drop(3), atol=1e-12)


def test_too_few_iterations_warn(rng):
    X, y = simulate(rng, "poisson", 500, 3)
    with pytest.warns(lf.ConvergenceWarning, match="1 iterations") as caught:
        fit = lf.glm(X, y, max_iter=1)
    assert not fit.converged
    assert caught[0].filename == __file__


X4, Y4 = np.array([1.0, 2, 3, 4]), np.array([0.0, 1, 0, 1])


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: lf.logistic(X4, Y4 + 1), ValueError, "y is 2 in row 1.*from 0 to 1"),
        (lambda: lf.glm([(X4, Y4), (X4, -Y4)]), ValueError, "y is -1 in row 1 of chunk 1"),
        (lambda: lf.glm(X4, Y4, family="gamma"), ValueError, "y is 0 in row 0.*positive"),
        (lambda: lf.logistic(X4, Y4 * 0 + 1), ValueError, "y is 1 in every row"),
        (lambda: lf.glm(X4, Y4 * 0), ValueError, "y is 0 in every row"),
        (lambda: lf.glm(X4, Y4, family="normal"), ValueError, "family must be one of"),
        (lambda: lf.glm(X4, np.c_[Y4, Y4]), ValueError, "takes one"),
        (lambda: lf.glm(X4, Y4, alpha=-1), ValueError, "alpha"),
        (lambda: lf.glm(X4, Y4, alpha=None), TypeError, "alpha"),
        (lambda: lf.glm(X4, Y4, alpha=1, vcov="HC0"), ValueError, "penalised"),
        (lambda: lf.glm(X4, Y4, offset=[0, 0, np.inf, 0]), ValueError, "offset.*infinite.*row 2"),
        (lambda: lf.glm(X4, Y4, offset=[0, np.nan, 0, 0]), ValueError, "offset.*missing.*row 1"),
        (lambda: lf.glm(X4, Y4, offset=[0, 0]), ValueError, "offset has 2 rows"),
        (lambda: lf.glm(X4, Y4, offset=Y4 / 9).predict(X4), TypeError, "has an offset"),
        (lambda: lf.glm(iter([(X4, Y4)])), TypeError, "only once"),
        (lambda: lf.glm(lf.moments(X4, Y4)), TypeError, "needs the rows"),
    ],
)
def test_bad_input_is_explained(call, error, words):
    with pytest.raises(error, match=words):
        call()


def test_data_that_changes_between_passes_is_refused():
    class Growing:
        passes = 0

        def __iter__(self):
            self.passes += 1
            return iter([(X4, Y4)] * self.passes)

    with pytest.raises(ValueError, match="same rows"):
        lf.logistic(Growing())
