"""Dask collections, on a cluster of worker processes."""

import os
import pickle
import signal

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal

import linfast as lf
from linfast._passes.inputs import Inputs
from support import exact
from support.partitioned import FITS, assert_same_fit, table

TABLE = table()


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with (
        LocalCluster(host="127.0.0.1", silence_logs=100, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def on_cluster(client):
    with dask.config.set(scheduler=client):
        yield


def cut(frame, ends):
    pieces = [frame.iloc[a:b] for a, b in zip([0, *ends], [*ends, len(frame)], strict=True)]
    return dd.from_delayed(list(map(dask.delayed, pieces)), meta=frame.iloc[:0])


@pytest.fixture(scope="module")
def frame():
    """Enough partitions for a tree. Some are empty, and one has only a row that is dropped."""
    return cut(TABLE, [0, 5, 6, 11, 12, 700, 700, 3000, 5555, 9000, 11_900])


@pytest.mark.parametrize("name", FITS)
def test_a_fit_equals_that_in_memory(on_cluster, frame, name):
    assert_same_fit(name, frame, TABLE)


def test_columns_may_be_given_as_series(on_cluster, frame):
    options = {"missing": "drop"}
    fits = [
        lf.ols(data[["a", "g"]], data.y, weights=data.w, cluster=data[["firm", "desk"]], **options)
        for data in (frame, TABLE)
    ]
    assert fits[0].names == fits[1].names
    assert_allclose(fits[0].stderr, fits[1].stderr, rtol=1e-10)


def test_parquet_is_read_by_column(tmp_path):
    TABLE.assign(nested=[[1]] * len(TABLE)).pipe(cut, [100, 5000]).to_parquet(tmp_path, schema=None)
    assert_same_fit("ridge", dd.read_parquet(tmp_path), TABLE)


def test_arrays_are_cut_alike_whatever_their_chunks(on_cluster, rng):
    X = np.c_[1.7e12 + np.arange(3000), rng.normal(size=3000)]
    X = np.c_[X, X[:, 1] + 2.0**-27 * rng.normal(size=3000)]
    y = X @ [0.25, 2, 3] + rng.normal(size=3000)
    fit = lf.ols(da.from_array(X, (170, 2)), da.from_array(y, 1000))
    assert_allclose(fit.coef, exact.solve(X, y).coef, rtol=1e-10)

    weights, labels = rng.random(3000), rng.choice(list("abcdefg"), 3000)
    fits = [lf.ols(x, y, weights=weights, cluster=labels) for x in (da.from_array(X, 400), X)]
    assert_allclose(fits[0].coef, fits[1].coef, rtol=1e-10)
    assert_allclose(fits[0].stderr, fits[1].stderr, rtol=1e-10)


@pytest.mark.parametrize("known", [True, False])
def test_folds_do_not_depend_on_the_partitions(rng, known):
    X = rng.normal(size=(40_000, 3))
    y = X @ [1, 0, 2] + rng.normal(size=40_000)
    both = da.from_array(np.c_[X, y], (7001, 4))
    both = both if known else both[both[:, 0] < 100]
    found = lf.lasso(both[:, :3], both[:, 3])
    assert_allclose(found.path.cv_error, lf.lasso(X, y).path.cv_error, rtol=1e-10)


def test_a_killed_worker_changes_no_bit(on_cluster, client, tmp_path):
    def fatal_once(rows, marker):
        if len(rows) and rows.row.iloc[0] == 6000 and not os.path.exists(marker):
            with open(marker, "w") as file:
                file.write(str(os.getpid()))
            os.kill(os.getpid(), signal.SIGKILL)
        return rows

    marker = tmp_path / "killed"
    frame = cut(TABLE, list(range(500, 12_000, 500)))
    risky = frame.map_partitions(fatal_once, str(marker), meta=frame._meta)
    fit = lf.ols("y ~ a + near_a + time + g", risky, cluster="firm")
    assert int(marker.read_text()) != os.getpid()
    calm = lf.ols("y ~ a + near_a + time + g", frame, cluster="firm")
    assert_array_equal([fit.coef, fit.stderr], [calm.coef, calm.stderr])
    assert_allclose(fit.coef, lf.ols("y ~ a + near_a + time + g", TABLE).coef, rtol=1e-10)


def test_moments_go_on_from_where_they_were(frame):
    total = lf.moments("y ~ a + g", TABLE.iloc[:100]).update("y ~ a + g", frame)
    right = lf.ols("y ~ a + g", pd.concat([TABLE.iloc[:100], TABLE]))
    assert_allclose(lf.ols(total).coef, right.coef, rtol=1e-10)


def test_a_task_takes_one_core(rng, monkeypatch):
    monkeypatch.setenv("LINFAST_THREADS", "4")
    seen = set()

    def threads_column(x):
        seen.add(lf.info()["threads"])
        return x

    X, y = rng.normal(size=(2, 100))
    lf.ols(da.from_array(X, 25), y, basis=[threads_column])
    assert seen == {1}
    assert lf.info()["threads"] == 4


def test_what_travels_does_not_grow_with_the_rows_or_name_an_instruction_set():
    sent = [
        pickle.dumps(Inputs("y ~ a + log(size) + g", rows, None, None, 0, None).tally())
        for rows in (TABLE.iloc[-300:], TABLE)
    ]
    assert len(sent[1]) < len(sent[0]) + 20 < 4000
    assert b"_native" not in sent[1]


def test_predictions_are_lazy_and_keep_the_index(on_cluster, frame):
    fit = lf.glm("count ~ a + b + g", TABLE, offset="exposure")
    predicted = fit.predict(frame)
    assert isinstance(predicted, dd.Series)
    assert_allclose(frame.assign(mean=predicted).compute()["mean"], fit.predict(TABLE), rtol=1e-14)
    low, high = dask.compute(*fit.predict_interval(frame, 0.9, offset=frame.a))
    assert_allclose([low, high], fit.predict_interval(TABLE, 0.9, offset=TABLE.a), rtol=1e-12)
    assert_allclose(fit.residuals(frame).compute(), fit.residuals(TABLE), atol=1e-13)


@pytest.mark.parametrize(
    "fit",
    [
        lambda: lf.grouped("y ~ a", TABLE, by=["g", "desk"]),
        lambda: lf.lasso("y + z ~ a + g", TABLE, 0.1),
        lambda: lf.spline("y ~ a", TABLE),
        lambda: lf.local_linear("y ~ a", TABLE, bandwidth=0.5),
    ],
)
def test_every_kind_of_fit_predicts_on_partitions(frame, fit):
    fit = fit()
    assert_allclose(fit.predict(frame).compute(), fit.predict(TABLE), rtol=1e-9)


def test_arrays_give_arrays(rng):
    X, Y = rng.normal(size=(500, 3)), rng.normal(size=(500, 2))
    fit = lf.ols(X, Y)
    predicted = fit.predict(da.from_array(X, (64, 2)))
    assert isinstance(predicted, da.Array)
    assert predicted.shape == (500, 2)
    assert_allclose(predicted, fit.predict(X), rtol=1e-14)
    assert_allclose(fit.residuals(da.from_array(X, 64), Y), fit.residuals(X, Y), rtol=1e-14)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda d: lf.rolling("y ~ a", d, window=9), "rolling needs the rows in order"),
        (lambda d: lf.ols("y ~ a", d, vcov="HAC", lags=2), "vcov='HAC' needs the rows in order"),
        (lambda d: lf.local_linear("y ~ a", d), r"local_linear needs .* \.compute\(\)"),
        (lambda d: lf.spline("y ~ a", d), "needs the rows in order or in one place"),
        (lambda d: lf.nls(lambda x, k: k * x, d.a, d.y, [1]), "in one place"),
        (lambda d: lf.ols("y ~ bs(a, df=5)", d), "unless you give both the knots and the bounds"),
        (lambda d: lf.ols("y ~ a", d, weights=TABLE.w), "weights is in memory"),
        (lambda d: lf.ols(d.a, cut(TABLE, [5]).y), "y has 2 partitions, but the data has 12"),
        (lambda d: lf.ols(d[["a", "b"]], d.y), r"row \d+ of partition \d+, column 'b'"),
        (lambda d: lf.ols("y ~ a + tim", d), "Did you mean 'time'"),
        (lambda d: lf.ols("y ~ a", d, weights="ww"), "Did you mean 'w'"),
        (lambda d: lf.ols("y ~ a", d[d.row < 0]), "no rows to fit"),
        (lambda d: lf.ols(d), "y is missing"),
        (lambda d: lf.logistic("y ~ a", d), r"row \d+ of partition \d+, but the binomial family"),
        (lambda d: lf.ols("y ~ a", TABLE).predict(d[["b"]]), "no column 'a'"),
        (lambda d: lf.ols(da.ones((9, 2)), da.ones(8)), "X has 9 rows, but y has 8"),
    ],
)
def test_a_mistake_is_named(frame, call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call(frame)
