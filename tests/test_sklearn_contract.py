"""The estimators keep scikit-learn's contract, and refuse what they lack."""

import inspect
import pickle
import tracemalloc
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
import sklearn
from numpy.testing import assert_allclose
from sklearn import linear_model
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV, LeaveOneOut
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks, get_tags

import linfast as lf
from linfast import sklearn as ours

each_estimator = pytest.mark.parametrize("name", ours.__all__)


def problem(rng, name, n=200, p=4):
    X = rng.normal(size=(n, p))
    y = X @ np.arange(1.0, p + 1) + 3 * rng.normal(size=n)
    return X, 1 * (y > 0) if name == "LogisticRegression" else y


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@each_estimator
def test_check_estimator_passes_with_no_expected_failure(name):
    estimator = getattr(ours, name)()
    results = estimator_checks.check_estimator(estimator, on_fail=None)
    failed = {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}
    assert failed == {}
    estimator_checks.check_dataframe_column_names_consistency(name, estimator)


@each_estimator
def test_parameters_and_defaults_are_scikit_learns(name):
    mine, theirs = getattr(ours, name), getattr(linear_model, name)
    assert mine().get_params() == theirs().get_params()
    assert list(inspect.signature(mine.fit).parameters) == list(
        inspect.signature(theirs.fit).parameters
    )


@each_estimator
def test_a_parallel_search_of_a_pipeline_agrees_and_pickles(rng, name):
    X, y = problem(rng, name)
    grid = {f"{name.lower()}__fit_intercept": [True, False]}
    mine, theirs = (
        GridSearchCV(make_pipeline(StandardScaler(), getattr(module, name)()), grid, n_jobs=jobs)
        for module, jobs in ((ours, 2), (linear_model, 1))
    )
    mine = pickle.loads(pickle.dumps(clone(mine).fit(X, y)))
    theirs.fit(X, y)
    scores = [each.cv_results_["mean_test_score"] for each in (mine, theirs)]
    np.testing.assert_allclose(*scores, atol=1e-4)  # scikit-learn's default tol
    np.testing.assert_allclose(mine.predict(X), theirs.predict(X), atol=1e-2)


@pytest.mark.parametrize(
    ("name", "option", "value"),
    [
        ("LinearRegression", "positive", True),
        ("Ridge", "positive", True),
        ("Ridge", "solver", "sag"),
        ("RidgeCV", "gcv_mode", "svd"),
        ("Lasso", "positive", True),
        ("Lasso", "warm_start", True),
        ("ElasticNet", "selection", "random"),
        ("ElasticNet", "precompute", np.eye(4)),
        ("LassoCV", "verbose", 1),
        ("LogisticRegression", "solver", "saga"),
        ("LogisticRegression", "l1_ratio", 0.5),
        ("LogisticRegression", "solver", "liblinear"),
        ("LogisticRegression", "dual", True),
        ("LogisticRegression", "intercept_scaling", 2),
    ],
)
def test_an_option_that_we_lack_is_refused_by_name(rng, name, option, value):
    with pytest.raises(ValueError, match=f"{name} does not support {option}="):
        getattr(ours, name)(**{option: value}).fit(*problem(rng, name))


@pytest.mark.parametrize(
    ("estimator", "extra", "message"),
    [
        (ours.Ridge(alpha=-1), {}, "'alpha' parameter"),
        (ours.Ridge(alpha=np.ones(2)), {}, "2 values, but y has 1"),
        (ours.RidgeCV(alphas=[0, 1]), {}, "above zero"),
        (ours.RidgeCV(alphas=[]), {}, "alphas must hold"),
        (ours.RidgeCV(cv=3, store_cv_results=True), {}, "store_cv_results"),
        (ours.RidgeCV(cv=LeaveOneOut()), {}, "two rows in each test fold"),
        (ours.RidgeCV(scoring=lambda model, X, y: 0), {"sample_weight": 2}, "takes no sample_w"),
        (ours.LassoCV(alphas=[1, -1]), {}, "alphas must hold"),
        (ours.LassoCV(cv=[]), {}, "no splits"),
        (ours.LassoCV(), {"groups": np.arange(200)}, "'groups'"),
        (ours.LassoCV(), {"sample_weight": np.arange(200) // 100}, "a test fold"),
    ],
)
def test_bad_arguments_are_named(rng, estimator, extra, message):
    with pytest.raises(ValueError, match=message):
        estimator.fit(*problem(rng, ""), **extra)


@pytest.mark.parametrize("container", [np.asarray, scipy.sparse.csr_array, pd.DataFrame])
@each_estimator
def test_bad_values_are_named_in_scikit_learns_terms(rng, name, container):
    X, y = problem(rng, name, n=10_000)
    bad, estimator = X.copy(), getattr(ours, name)()
    for value, word in ((np.nan, "NaN"), (np.inf, "infinity")):
        bad[-1, 2] = value
        with pytest.raises(ValueError, match=f"X contains {word}"):
            estimator.fit(container(bad), y)
        with pytest.raises(ValueError, match=f"y contains {word}"):
            estimator.fit(container(X), np.r_[value, y[1:]])
        with pytest.raises(ValueError, match=f"X contains {word}"):
            estimator.fit(container(X), y).predict(container(bad))
    with pytest.raises(ValueError, match=r"Negative.*sample_weight"):
        estimator.fit(container(X), y, np.r_[-1, np.ones(len(y) - 1)])


def test_logistic_regression_is_binary(rng):
    assert not get_tags(ours.LogisticRegression()).classifier_tags.multi_class
    with pytest.raises(ValueError, match=r"Only binary.*3 classes"):
        ours.LogisticRegression().fit(rng.normal(size=(30, 2)), np.arange(30) % 3)


def test_stopping_early_gives_scikit_learns_warning(rng):
    X, y = problem(rng, "LogisticRegression", n=50, p=40)
    X += 5 * X[:, :1]
    for estimator in (
        ours.LogisticRegression(max_iter=1),
        ours.Ridge(solver="sparse_cg", max_iter=1),
        ours.ElasticNet(alpha=1e-3, max_iter=1, tol=1e-10),
    ):
        with pytest.warns(ConvergenceWarning, match="did not converge"):
            estimator.fit(X, y)


@pytest.mark.parametrize("container", [np.asarray, np.float32, pd.DataFrame, pl.DataFrame])
@each_estimator
def test_big_inputs_are_not_copied(rng, name, container):
    X, y = problem(rng, name, n=40_000, p=50)
    data, estimator = container(X), getattr(ours, name)()
    estimator.fit(data, y)  # imports
    tracemalloc.start()
    estimator.fit(data, y).predict(data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.size  # a byte a value


def test_without_scikit_learn_the_error_names_the_extra(run_python):
    program = """
        sys.modules["sklearn"] = None
        try:
            import linfast.sklearn
        except ImportError as error:
            print(error)
    """
    assert "'sklearn' extra" in run_python(program)


@pytest.mark.parametrize("C", [0.25, np.inf])
def test_the_deprecated_c_is_the_inverse_of_alpha(rng, C):
    X, y = problem(rng, "LogisticRegression")
    with pytest.warns(FutureWarning, match="deprecated C"):
        fit = ours.LogisticRegression(C=C).fit(X, y)
    right = linear_model.LogisticRegression(alpha=1 / C, solver="newton-cholesky", tol=1e-12)
    assert_allclose(fit.coef_, right.fit(X, y).coef_, rtol=1e-7)
    with pytest.raises(ValueError, match="not both"):
        ours.LogisticRegression(C=C, alpha=2).fit(X, y)


def test_logistic_regression_takes_routed_weights_and_no_other_metadata(rng):
    X, y = problem(rng, "LogisticRegression")
    weights = rng.uniform(size=len(y))
    with sklearn.config_context(enable_metadata_routing=True):
        model = ours.LogisticRegression().set_fit_request(sample_weight=True)
        make_pipeline(model).fit(X, y, sample_weight=weights)
    assert_allclose(model.coef_, ours.LogisticRegression().fit(X, y, weights).coef_)
    with pytest.raises(ValueError, match="no callbacks to take 'X_val'"):
        model.fit(X, y, X_val=X)


def test_separated_classes_warn_only_without_a_penalty():
    X, y = np.arange(8.0)[:, None], np.arange(8) > 3
    with pytest.warns(lf.SeparationWarning, match="alpha above zero"):
        assert ours.LogisticRegression(alpha=0).fit(X, y).score(X, y) == 1
    with warnings.catch_warnings(action="error"):
        ours.LogisticRegression().fit(X, y)
