"""Standard errors, tests and intervals, against statsmodels."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from statsmodels.stats.outliers_influence import variance_inflation_factor

import linfast as lf

DATASETS = {
    "stackloss": ("STACKLOSS", ["AIRFLOW", "WATERTEMP", "ACIDCONC"]),
    "statecrime": ("murder", ["hs_grad", "poverty", "single", "urban"]),
    "grunfeld": ("invest", ["value", "capital"]),
    "randhie": ("mdvis", ["lncoins", "idp", "lpi", "fmde", "physlm", "disea", "hlthg", "hlthp"]),
}
ERRORS = ["classical", "HC0", "HC1", "HC2", "HC3", "HAC", "one-way", "two-way"]
FIGURES = {
    "coef": "params",
    "stderr": "bse",
    "tvalues": "tvalues",
    "n": "nobs",
    "df_resid": "df_resid",
    "rss": "ssr",
    "r2": "rsquared",
    "adj_r2": "rsquared_adj",
    "f_statistic": "fvalue",
    "loglik": "llf",
    "aic": "aic",
    "bic": "bic",
}


def options_for(errors, rng, n):
    """For linfast and for statsmodels."""
    first, second = rng.integers(max(10, n // 8), size=n), np.arange(n) // 2
    if errors == "HAC":
        return {"vcov": "HAC", "lags": 3}, {"cov_type": "HAC", "cov_kwds": {"maxlags": 3}}
    if errors.endswith("way"):
        groups = first if errors == "one-way" else np.c_[first, second]
        return {"cluster": groups}, {"cov_type": "cluster", "cov_kwds": {"groups": groups}}
    return {"vcov": errors}, {"cov_type": errors.replace("classical", "nonrobust")}


@pytest.mark.parametrize("name", DATASETS)
@pytest.mark.parametrize("errors", ERRORS)
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("intercept", [True, False])
def test_every_figure_agrees_with_statsmodels(rng, name, errors, weighted, intercept):
    target, columns = DATASETS[name]
    data = getattr(sm.datasets, name).load_pandas().data
    X, y = data[columns].to_numpy(float), data[target].to_numpy(float)
    w = rng.uniform(0.2, 5, len(y)) if weighted else None
    ours, theirs = options_for(errors, rng, len(y))
    design = sm.add_constant(X) if intercept else X
    fit = lf.ols(X, y, weights=w, intercept=intercept, **ours)
    right = sm.WLS(y, design, weights=w if weighted else 1.0).fit(**theirs)

    assert_allclose(fit.vcov, right.cov_params(), rtol=1e-8)
    if np.linalg.eigvalsh(fit.vcov)[0] < 0:  # two-way errors can be indefinite; nothing follows
        assert errors == "two-way"
        return
    for figure, their_name in FIGURES.items():
        assert_allclose(getattr(fit, figure), getattr(right, their_name), rtol=1e-8, err_msg=figure)
    assert fit.sigma**2 == pytest.approx(right.scale, rel=1e-8)
    assert_allclose(
        [*fit.pvalues, fit.f_pvalue], [*right.pvalues, right.f_pvalue], rtol=1e-8, atol=1e-300
    )
    assert_allclose(fit.conf_int(0.9), right.conf_int(0.1), rtol=1e-8)

    restrictions, values = rng.normal(size=(2, design.shape[1])), rng.normal(size=2)
    test, their_test = (
        fit.wald_test(restrictions, values),
        right.wald_test((restrictions, values), scalar=True),
    )
    assert_allclose(test[:2], [their_test.statistic, their_test.pvalue], rtol=1e-8, atol=1e-300)

    new_weights = w[:7] if weighted else None
    prediction = right.get_prediction(design[:7], weights=new_weights if weighted else np.ones(7))
    for kind in ("confidence", "prediction"):
        interval = fit.predict_interval(X[:7], 0.8, kind, weights=new_weights)
        assert_allclose(
            np.transpose(interval), prediction.conf_int(kind == "prediction", 0.2), rtol=1e-8
        )


def test_variance_inflation():
    X = sm.datasets.longley.load_pandas().exog.to_numpy()
    design = sm.add_constant((X - X.mean(axis=0)) / X.std(axis=0))
    right = [variance_inflation_factor(design, j + 1) for j in range(X.shape[1])]
    assert_allclose(lf.ols(X, np.arange(16.0) % 3).vif, right, rtol=1e-8)


def test_hypotheses_by_name(rng):
    data = {"a": rng.normal(size=50), "a-b": rng.normal(size=50), "g": rng.choice(["u", "v w"], 50)}
    fit = lf.ols(data, rng.normal(size=50))
    for text, rows, values in [
        ("a-b", [[0, 0, 1, 0]], 0),
        (["a", "g[T.v w]"], [[0, 1, 0, 0], [0, 0, 0, 1]], 0),
        ("a + 2*a-b = 1 - Intercept, g[T.v w] = -.5e0", [[1, 1, 2, 0], [0, 0, 0, 1]], [1, -0.5]),
    ]:
        assert fit.wald_test(text) == fit.wald_test(rows, values)
    assert fit.wald_test("a").pvalue == pytest.approx(fit.pvalues[1])
    for text, message in [
        ("aa = 1", "Did you mean 'a'"),
        ("a, 2*a", "independent"),
        ("a = 1 = 2", "cannot be read"),
    ]:
        with pytest.raises(ValueError, match=message):
            fit.wald_test(text)


@pytest.mark.parametrize("errors", ERRORS)
@pytest.mark.parametrize("n", [400, 30_000])
def test_errors_keep_their_digits_on_ill_conditioned_columns(rng, errors, n):
    t, a, b = np.arange(n) * 1.0, rng.integers(-99, 99, n) / 4, rng.integers(-99, 99, n) / 4
    y = t / 64 + a + rng.normal(size=n) * (1 + abs(a))
    ours, theirs = options_for(errors, rng, n)
    right = sm.OLS(y, np.c_[np.ones(n), t - n / 2, a, b]).fit(**theirs)
    X = np.c_[1.7e12 + t, a, a + b * 2.0**-26]
    fit = lf.ols(X, y, **ours)
    assert_allclose(fit.stderr[[1, 3]], right.bse[[1, 3]] * [1, 2.0**26], rtol=1e-10)
    assert fit.f_statistic == pytest.approx(right.fvalue, rel=1e-7)
    low, high = fit.predict_interval(X)
    assert_allclose(high - low, np.diff(right.get_prediction().conf_int())[:, 0], rtol=1e-7)


@pytest.mark.parametrize("errors", ERRORS[1:])
def test_robust_errors_do_not_depend_on_chunks_or_absent_rows(rng, errors):
    n = 5000
    X, y, w = rng.normal(size=(n, 3)), rng.normal(size=n), rng.integers(0, 4, n)
    X[::17, 1] = np.nan
    options, _ = options_for(errors, rng, n)
    chunks = [(X[i : i + 777], y[i : i + 777], w[i : i + 777]) for i in range(0, n, 777)]
    fit = lf.ols(chunks, missing="drop", **options)
    keep = (w > 0) & ~np.isnan(X[:, 1])
    kept = {name: value[keep] if name == "cluster" else value for name, value in options.items()}
    assert_allclose(fit.vcov, lf.ols(X[keep], y[keep], weights=w[keep], **kept).vcov, rtol=1e-9)


def test_clusters_may_be_of_any_type_and_as_many_as_the_rows(rng):
    n = 1_200_000
    X, y = rng.normal(size=(n, 1)), rng.normal(size=n)
    alone = lf.ols(X, y, cluster=rng.permutation(n) * 7_000_003)
    assert_allclose(alone.stderr, lf.ols(X, y, vcov="HC1").stderr, rtol=1e-10)
    X, y, groups = X[:900], y[:900], rng.integers(-20, 20, 900)
    right = lf.ols(X, y, cluster=groups).stderr
    for labels in (groups.astype(str), groups / 3, groups.astype("M8[D]"), groups.tolist()):
        assert_allclose(lf.ols(X, y, cluster=labels).stderr, right, rtol=1e-12)


def test_a_row_without_a_cluster_is_dropped_from_the_fit_too(rng):
    data = {"x": rng.normal(size=60), "y": rng.normal(size=60), "g": [None, *"abcde"] * 10}
    fit = lf.ols("y ~ x", data, cluster="g")
    keep = np.arange(60) % 6 > 0
    right = lf.ols(data["x"][keep], data["y"][keep], cluster=list("abcde") * 10)
    assert fit.n_dropped == 10
    assert_allclose([fit.coef, fit.stderr], [right.coef, right.stderr], rtol=1e-12)


def test_a_one_shot_iterator_is_refused_unread(rng):
    chunks = iter([(rng.normal(size=(9, 1)), rng.normal(size=9))])
    with pytest.raises(TypeError, match="read only once"):
        lf.ols(chunks, vcov="HC1")
    assert len(list(chunks)) == 1


def test_an_iterable_that_changes_between_passes_is_an_error(rng):
    class Draining:
        chunks = iter([(rng.normal(size=(9, 1)), rng.normal(size=9))])

        def __iter__(self):
            return self.chunks

    with pytest.raises(ValueError, match="9 rows when it was first read, and 0"):
        lf.ols(Draining(), vcov="HC1")
