"""The estimators against scikit-learn's, which are run to convergence."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
import sklearn
from numpy.testing import assert_allclose
from sklearn import linear_model, model_selection

from linfast import sklearn as ours

TIGHT = {
    "Ridge": {"tol": 1e-14},
    "Lasso": {"tol": 1e-14, "max_iter": 100_000},
    "ElasticNet": {"tol": 1e-14, "max_iter": 100_000},
    "LassoCV": {"tol": 1e-14, "max_iter": 100_000},
    "LogisticRegression": {"tol": 1e-13, "solver": "newton-cholesky"},
}
OWN_TO_THE_SOLVER = {"n_iter_", "dual_gap_", "solver_"}
CASES = [
    ("LinearRegression", {}),
    ("Ridge", {"alpha": 30}),
    ("RidgeCV", {"alphas": [100, 0.1, 3, 10]}),
    ("Lasso", {"alpha": 0.2}),
    ("ElasticNet", {"alpha": 0.2, "l1_ratio": 0.3}),
    ("LassoCV", {}),
    ("LogisticRegression", {"alpha": 3}),
]
each_case = pytest.mark.parametrize(("name", "options"), CASES, ids=[name for name, _ in CASES])


def problem(rng, name="", n=103, p=6, targets=()):
    X = (rng.normal(size=(n, p)) + 0.5) * (rng.random((n, p)) < 0.7)
    y = X[:, :3] @ rng.normal(size=(3, *targets)) + rng.normal(size=(n, *targets)) + 1
    if name == "LogisticRegression":
        y = np.where(y > np.median(y), "yes", "no")
    return X, y, rng.uniform(0.2, 3, n)


def compare(name, options, X, y, weights=None, *, their_X=None, tolerance=1e-8, **params):
    their_X = X if their_X is None else their_X
    mine = getattr(ours, name)(**options).fit(X, y, weights, **params)
    theirs = getattr(linear_model, name)(**options | TIGHT.get(name, {}))
    theirs.fit(their_X, y, weights, **params)
    pairs = {
        key: (getattr(mine, key), value)
        for key, value in vars(theirs).items()
        if key.endswith("_") and key not in OWN_TO_THE_SOLVER
    }
    for method in ("predict", "predict_proba", "predict_log_proba", "decision_function"):
        if hasattr(theirs, method):
            pairs[method] = getattr(mine, method)(X), getattr(theirs, method)(their_X)
    for key, (found, right) in pairs.items():
        assert np.shape(found) == np.shape(right), key
        if np.asarray(right).dtype.kind == "f":
            assert np.asarray(found).dtype == np.asarray(right).dtype, key
            assert_allclose(found, right, rtol=tolerance, atol=tolerance, err_msg=key)
        else:
            assert np.array_equal(found, right), key
    return mine, theirs


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("intercept", [True, False])
@each_case
def test_attributes_and_predictions_agree(rng, name, options, intercept, weighted, sparse):
    X, y, weights = problem(rng, name)
    data = scipy.sparse.csc_matrix(X) if sparse else X
    options = options | {"fit_intercept": intercept}
    compare(name, options, data, y, weights if weighted else None, their_X=X)


@pytest.mark.parametrize("targets", [1, 3])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(("name", "options"), CASES[:5])
def test_several_targets(rng, name, options, intercept, targets):
    options = options | {"fit_intercept": intercept}
    mine, theirs = compare(name, options, *problem(rng, targets=(targets,)))
    if hasattr(theirs, "dual_gap_"):
        assert np.shape(mine.dual_gap_) == np.shape(mine.n_iter_) == np.shape(theirs.n_iter_)


@each_case
def test_float32_gives_float32(rng, name, options):
    X, y, _ = problem(rng, name)
    X = X.astype(np.float32)
    mine = getattr(ours, name)(**options).fit(X, y)
    exact = getattr(linear_model, name)(**options | TIGHT.get(name, {})).fit(np.float64(X), y)
    assert mine.coef_.dtype == mine.intercept_.dtype == np.float32
    assert_allclose(mine.coef_, exact.coef_, rtol=1e-6, atol=1e-8)
    assert getattr(mine, "predict_proba", mine.predict)(X).dtype == np.float32


@pytest.mark.parametrize("n", [103, 10_000])
@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
@each_case
def test_frames_of_mixed_types(rng, name, options, frame, n):
    X, y, weights = problem(rng, name, n)
    data = frame({"a": X[:, 0], "b": X[:, 1] > 0, "c": (3 * X[:, 2]).astype(int)})
    mine, theirs = compare(name, options, data, pd.Series(y), pd.Series(weights))
    if not hasattr(theirs, "feature_names_in_"):
        pytest.skip("this scikit-learn does not read this Polars' names")
    assert list(mine.feature_names_in_) == ["a", "b", "c"]
    with pytest.raises(ValueError, match="same order"):
        mine.predict(data[["b", "a", "c"]])


@each_case
def test_a_scalar_weight_and_lists(rng, name, options):
    X, y, _ = problem(rng, name)
    compare(name, options, X.tolist(), y.tolist(), 2.5)


@pytest.mark.filterwarnings("ignore:.*(alpha=0|l1_reg|L1|regularization)")
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("Ridge", {"alpha": 0}),
        ("Ridge", {"solver": "sparse_cg"}),
        ("Lasso", {"alpha": 0}),
        ("Lasso", {"alpha": 100}),
        ("ElasticNet", {"l1_ratio": 0}),
        ("LassoCV", {"alphas": [0.01, 0, 1, 0.1], "n_jobs": 1}),
        ("LassoCV", {"alphas": [0.1]}),
        ("LassoCV", {"eps": 0.1, "alphas": 7}),
        ("LogisticRegression", {"alpha": 0}),
        ("LogisticRegression", {"class_weight": {"no": 3}}),
        ("LogisticRegression", {"class_weight": "balanced"}),
    ],
)
def test_options(rng, name, options):
    compare(name, options, *problem(rng, name))


@pytest.mark.parametrize("labels", [(False, True), (7, -1), (2.0, 1.0), ("b", "a")])
def test_any_two_labels(rng, labels):
    X, y, _ = problem(rng)
    compare("LogisticRegression", {"class_weight": "balanced"}, X, np.where(y > y.mean(), *labels))


@pytest.mark.parametrize("solver", ["auto", "sparse_cg"])
def test_ridge_takes_an_alpha_a_target(rng, solver):
    options = {"alpha": np.array([1.0, 50, 1]), "solver": solver}
    compare("Ridge", options, *problem(rng, targets=(3,)))


def test_dependent_columns_give_the_shortest_slopes_without_a_warning(rng):
    X, y, _ = problem(rng)
    X = np.c_[X, np.eye(3)[np.arange(len(y)) % 3]]
    assert compare("LinearRegression", {}, X, y)[0].rank_ == 8


@pytest.mark.parametrize("name", ["LinearRegression", "Ridge", "RidgeCV"])
def test_very_wide_data_needs_no_matrix_of_the_columns(rng, name):
    X, y, _ = problem(rng, n=20, p=50_000)
    mine, theirs = (getattr(each, name)().fit(X, y) for each in (ours, linear_model))
    assert_allclose(mine.coef_, theirs.coef_, atol=1e-10)


SPLITTERS = [
    4,
    model_selection.KFold(3, shuffle=True, random_state=0),
    model_selection.RepeatedKFold(n_splits=3, n_repeats=2, random_state=0),
    model_selection.ShuffleSplit(3, test_size=0.3, random_state=0),
    model_selection.TimeSeriesSplit(3, gap=2),
    model_selection.PredefinedSplit(np.arange(103) % 4 - 1),
    [(np.arange(103) < 70, np.arange(103) >= 70), (np.arange(80) // 2, np.arange(50, 103))],
]


@pytest.mark.parametrize("cv", SPLITTERS, ids=lambda cv: type(cv).__name__)
@pytest.mark.parametrize("name", ["LassoCV", "RidgeCV"])
def test_any_splitter(rng, name, cv):
    compare(name, {"cv": cv, "alphas": [0.01, 30, 0.1, 3]}, *problem(rng))


@pytest.mark.parametrize("name", ["LassoCV", "RidgeCV"])
def test_groups_are_routed_to_the_splitter(rng, name):
    X, y, _ = problem(rng)
    with sklearn.config_context(enable_metadata_routing=True):
        compare(name, {"cv": model_selection.GroupKFold(3)}, X, y, groups=np.arange(103) % 7)


@pytest.mark.parametrize("targets", [(), (1,), (3,)])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("scoring", [None, "neg_mean_squared_error", "neg_mean_absolute_error"])
def test_ridge_scores_folds_as_a_grid_search_does(rng, scoring, weighted, targets):
    X, y, weights = problem(rng, targets=targets)
    options = {"cv": 3, "scoring": scoring, "alphas": [10, 0, 1, 100]}
    compare("RidgeCV", options, X, y, weights if weighted else None)


@pytest.mark.parametrize("shape", [(60, 6), (20, 30)])
@pytest.mark.parametrize("apart", [False, True])
@pytest.mark.parametrize("scoring", [None, "r2"])
def test_leave_one_out_results(rng, scoring, apart, shape):
    options = {"scoring": scoring, "alpha_per_target": apart, "store_cv_results": True}
    options["alphas"] = np.geomspace(0.01, 100, 9)
    compare("RidgeCV", options, *problem(rng, "", *shape, targets=(3,)))


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(("n", "p", "alpha"), [(30, 4, 2.0), (12, 20, 2.0), (12, 20, 1e-14)])
def test_leave_one_out_equals_refitting(rng, n, p, alpha, intercept, sparse):
    X, y, weights = problem(rng, n=n, p=p)
    weights[3] = 0
    options = {"fit_intercept": intercept, "store_cv_results": True, "scoring": "r2"}
    mine = ours.RidgeCV([alpha], **options)
    mine.fit(scipy.sparse.csr_array(X) if sparse else X, y, weights)
    for row in range(n):
        rest = (np.arange(n) != row) & (weights > 0)
        refit = linear_model.Ridge(alpha, fit_intercept=intercept, solver="svd")
        refit.fit(X[rest], y[rest], weights[rest])
        assert_allclose(mine.cv_results_[row], refit.predict(X[[row]]), atol=1e-9)


def test_a_constant_target_has_scikit_learns_grid(rng):
    compare("LassoCV", {}, problem(rng)[0], np.full(103, 2.0))


@pytest.mark.parametrize("name", ["Lasso", "ElasticNet"])
def test_defaults_converge_further_than_scikit_learns(rng, name):
    X, y, _ = problem(rng, p=30)
    X += 10 * rng.normal(size=(len(y), 1))
    mine, theirs = (getattr(each, name)(0.01) for each in (ours, linear_model))
    theirs.set_params(max_iter=100_000)
    assert mine.fit(X, y).dual_gap_ <= 1e-12 * y.var() < theirs.fit(X, y).dual_gap_


@pytest.mark.parametrize("targets", [(), (2,)])
def test_partial_fit_equals_one_fit(rng, targets):
    X, y, weights = problem(rng, targets=targets)
    mine = ours.LinearRegression().fit(X[::-1], y).fit(X[:2], y[:2], weights[:2])
    for part in np.array_split(np.arange(2, len(y)), 4):
        mine = pickle.loads(pickle.dumps(mine)).partial_fit(X[part], y[part], weights[part])
        with pytest.raises(ValueError, match="NaN"):  # and changes nothing
            mine.partial_fit(X[part] * np.nan, y[part])
    theirs = linear_model.LinearRegression().fit(X, y, weights)
    for key in ("coef_", "intercept_", "rank_", "singular_"):
        assert_allclose(getattr(mine, key), getattr(theirs, key), rtol=1e-11)


def test_predictions_follow_the_attributes(rng):
    X, y, _ = problem(rng, "LogisticRegression")
    mine = ours.LogisticRegression().fit(X, y)
    mine.coef_, mine.intercept_ = np.ones((1, 6)), np.array([2.0])
    assert_allclose(mine.sparsify().decision_function(X), X.sum(axis=1) + 2)
    mine.coef_ = np.ones((1, 5))
    with pytest.raises(ValueError, match="coef_ has 5"):
        mine.predict(X)


@pytest.mark.parametrize("n", [1, 20])
@pytest.mark.parametrize("intercept", [True, False])
def test_ridge_on_few_rows(rng, intercept, n):
    options = {"alpha": np.array([1.0, 50]), "fit_intercept": intercept}
    compare("Ridge", options, *problem(rng, n=n, p=600, targets=(2,)))


@pytest.mark.parametrize("name", ["LinearRegression", "Ridge"])
def test_wide_sparse_data_converges_further_than_by_scikit_learns_defaults(rng, name):
    X = scipy.sparse.random(300, 9000, density=0.01, format="csr", random_state=rng)
    y = rng.normal(size=(300, 2))
    mine, theirs = (getattr(each, name)().fit(X, y) for each in (ours, linear_model))
    exact = getattr(linear_model, name)().fit(X.toarray(), y)
    assert abs(mine.coef_ - exact.coef_).max() < abs(theirs.coef_ - exact.coef_).max()
