import datetime
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import linfast as lf
from support import exact
from support.datasets import NIST_LINEAR, base, nist_linear
from support.many import assert_is_ols, assert_same_bits, awkward


@pytest.fixture
def frame(rng):
    n = 600
    data = pd.DataFrame({"a": rng.normal(size=n), "b": rng.normal(size=n)})
    data["g"], data["h"] = rng.choice(["u", "v", "w"], n), rng.integers(-1, 2, n)
    data["y"] = data.h * data.a + (data.g == "v") + rng.normal(size=n)
    return data


@pytest.mark.parametrize("seed", range(120))
def test_each_group_equals_ols(seed):
    X, y, weights = awkward(seed, 500)
    rng = np.random.default_rng(seed)
    by = rng.geometric(0.2, 500) if seed % 2 else np.sort(rng.integers(20, size=500))
    intercept = seed % 5 > 0
    fits = lf.grouped(X, y, by=by, weights=weights, intercept=intercept, missing="drop")
    assert_array_equal(fits.keys, np.unique(by))
    for k, key in enumerate(fits.keys):
        assert_is_ols(fits, k, X, y, weights, by == key, intercept)


def test_a_bad_group_spoils_no_other():
    data = {
        "g": list("AAAABCCCDD"),
        "x": [1, 2, 3, 4, 5, 2, 2, 2, 1, 2],
        "y": [3, 5, 7, 9, 1, 1, 2, 3, None, None],
    }
    fits = lf.grouped("y ~ x", pl.DataFrame(data), by="g")
    assert fits.keys.tolist() == list("ABCD")
    assert fits.status.tolist() == ["ok", "too_short", "collinear", "no_rows"]
    assert fits.coef[0].tolist() == [1, 2]
    assert np.isnan(fits.coef[1:]).all()
    assert (fits.n.tolist(), fits.n_dropped) == ([4, 1, 3, 0], 2)
    assert "2 rows dropped" in repr(fits)


@pytest.mark.parametrize("factor", [2.0**-560, 2.0**-380, 2.0**380, 2.0**520])
@pytest.mark.parametrize("scaled", ["x", "y"])
def test_a_group_of_extreme_size_is_right_or_out_of_range(factor, scaled):
    _, a, _, e = base(200)
    x, y = np.r_[a, a], np.r_[1 + 2 * a + e, 1 + 2 * a + e]
    (x if scaled == "x" else y)[200:] *= factor
    fits = lf.grouped(x, y, by=np.repeat([0, 1], 200))
    assert fits.slopes[0, 0] == pytest.approx(1.9981927793305474, rel=1e-12)
    if abs(np.log2(factor)) > 400:
        assert fits.status[1] == "out_of_range"
    else:
        one = lf.ols(x[200:], y[200:])
        assert_allclose([fits.coef[1], fits.stderr[1]], [one.coef, one.stderr], rtol=1e-9)


def test_rank_is_decided_as_in_ols_in_large_groups(rng):
    i, a, b, e = base(300_000)
    u, v = rng.normal(size=(2, len(i)))
    for X, status in [
        (np.c_[a / 10, a / 10 + 273.15], "collinear"),
        (np.c_[np.eye(3)[i % 3], a], "collinear"),
        (np.c_[u, v, u + v], "collinear"),
        (np.c_[a / 7, b / 3, a / 7 + b / 3], "collinear"),
        (np.c_[u, v, u + v].astype(np.float32), "collinear"),
        (np.c_[a, a + b * 2.0**-27], "ok"),
    ]:
        fits = lf.grouped(X, 1 + 2 * a + e, by=i >= 1000)
        assert fits.status.tolist() == [status] * 2
        assert_is_ols(fits, 1, X, 1 + 2 * a + e, None, i >= 1000)


@pytest.mark.parametrize("name", NIST_LINEAR)
def test_nist_sets_keep_their_digits_in_a_one_shot_stream(nist, name):
    case = nist_linear(name)
    X, y = np.repeat(case.X, 2, axis=0), np.repeat(case.y, 2)
    chunks = ((X[i : i + 5], y[i : i + 5]) for i in range(0, len(y), 5))
    fits = lf.grouped(chunks, by=np.arange(len(y)) % 2, intercept=case.intercept)
    right = exact.solve(case.X, case.y, intercept=case.intercept)
    assert exact.digits(fits.coef, right.coef) >= 10


def test_constant_target_and_no_residual_freedom():
    fits = lf.grouped([1.0, 2, 1, 2, 4], [3, 7, 0.1, 0.1, 0.1], by=[0, 0, 1, 1, 1])
    assert fits.coef.tolist() == [[-1, 4], [0.1, 0]]
    assert_array_equal(fits.stderr, [[np.nan, np.nan], [0, 0]])
    assert_array_equal(fits.r2, [1, np.nan])


def test_nanosecond_timestamps_keep_their_digits(rng):
    ticks = np.cumsum(rng.integers(1, 1000, 300))
    x, y = np.datetime64("2024-01-01", "ns") + ticks.astype("m8[ns]"), ticks + rng.normal(size=300)
    by = np.arange(300) % 3
    fits = lf.grouped(x, y, by=by)
    one = lf.ols(x[::3], y[::3])
    assert_allclose([fits.coef[0], fits.stderr[0]], [one.coef, one.stderr], rtol=1e-9)
    assert abs(fits.predict(x, by=by) - y).max() < 5


def test_threads_and_chunks_change_no_bit(rng):
    n = 150_000
    X, y, by = rng.normal(size=(n, 3)), rng.normal(size=n), rng.integers(30_000, size=n)
    whole = lf.grouped(X, y, by=by, threads=1)
    assert_same_bits(whole, lf.grouped(X, y, by=by, threads=5))
    cuts = [0, 0, 1, 777, 777, 90_000]
    assert_same_bits(
        whole, lf.grouped(zip(np.split(X, cuts), np.split(y, cuts), strict=True), by=by)
    )
    assert_is_ols(whole, -1, X, y, None, by == by.max())


@pytest.mark.parametrize(
    "labels",
    [
        np.array([-(2**62), 3, 2**62]),
        np.array([1, 2**63 + 5, 2**64 - 1], np.uint64),
        np.array([False, True]),
        np.array([-0.5, 2.0, np.inf]),
        np.array(["", "a", "é"]),
        np.array([b"a", b"b"]),
        np.array(["2020-01-01", "2021-05-05"], "M8[D]"),
        np.array(["2020-01-01", "2020-01-01T00:00:00.000000001"], "M8[ns]"),
        np.array([1, 90], "m8[s]"),
        np.array([7, "a"], object),
    ],
    ids=lambda labels: str(labels.dtype),
)
def test_keys_of_any_type_are_sorted_and_found_again(labels, rng):
    codes = np.r_[np.zeros(10, int), rng.integers(len(labels), size=50)]
    x = rng.normal(size=60)
    y, by = codes * x, labels[codes]
    fits = lf.grouped([(x[:10], y[:10]), (x[10:], y[10:])], by=by)
    assert fits.keys.tolist() == labels.tolist()
    assert_allclose(fits.slopes[:, 0], np.arange(len(labels)), atol=1e-12)
    for fit in (fits, pickle.loads(pickle.dumps(fits))):
        assert_allclose(fit.predict(x, by=by), y, atol=1e-12)


def test_several_keys_in_every_form(frame):
    frame["k"] = [datetime.date(2020, 1, 1 + i % 2) for i in range(len(frame))]
    names = ["g", "h", "k"]
    fits = lf.grouped("y ~ a + b", frame, by=names)
    table = fits.to_frame()
    assert table.index.names == list(fits.keys.dtype.names) == names
    for k, (key, rows) in enumerate(frame.groupby(names)):
        assert fits.keys[k].tolist()[:2] == key[:2]
        assert_allclose(table.iloc[k][fits.names].astype(float), lf.ols("y ~ a + b", rows).coef)
    columns = [frame[name] for name in names]
    for by in (frame[names], columns, dict(frame[names]), list(zip(*columns, strict=True))):
        assert_same_bits(fits, lf.grouped(frame[["a", "b"]], frame.y, by=by))


def test_every_source_gives_the_same_fits(frame, tmp_path):
    frame.to_parquet(tmp_path / "d.parquet", row_group_size=100)
    frame.to_csv(tmp_path / "d.csv", index=False)
    right = lf.grouped("y ~ a * b", frame, by=["g", "h"])
    for data in (
        pl.from_pandas(frame).lazy(),
        pa.table(frame).to_reader(64),
        (frame[i : i + 7] for i in range(0, 600, 7)),
        tmp_path / "d.parquet",
        tmp_path / "d.csv",
    ):
        fits = lf.grouped("y ~ a * b", data, by=["g", "h"])
        assert fits.keys.tolist() == right.keys.tolist()
        assert_same_bits(fits, right)


def test_categories_as_predictors(frame):
    fits = lf.grouped("y ~ a * g", frame, by="h")
    for k, (_, rows) in enumerate(frame.groupby("h")):
        one = lf.ols("y ~ a * g", rows)
        assert fits.names == one.names
        assert_allclose([fits.coef[k], fits.stderr[k]], [one.coef, one.stderr], rtol=1e-9)
        assert_allclose(fits.predict(rows), one.predict(rows), rtol=1e-9)
    with pytest.raises(TypeError, match="category among its predictors"):
        lf.grouped("y ~ a + g", iter([frame]), by="h")


def test_several_targets_and_no_predictors(frame):
    X, Y, by = frame[["a"]].to_numpy(), frame[["y", "b"]].to_numpy(), frame.h.to_numpy()
    fits = lf.grouped(X, Y, by=by)
    assert_is_ols(fits, 0, X, Y, None, by == -1)
    assert_allclose(
        fits.predict(X, by=by)[by == 1], lf.ols(X[by == 1], Y[by == 1]).predict(X[by == 1])
    )
    assert "y1:se(x0)" in fits.to_frame()
    assert_allclose(lf.grouped("y ~ 1", frame, by="g").intercept, frame.groupby("g").y.mean())


def test_predict_uses_each_rows_own_group(frame, tmp_path):
    lf.grouped("y ~ a + b", frame, by="g").save(tmp_path / "fit")
    fits = lf.load(tmp_path / "fit")
    new = pd.DataFrame({"b": [1.0, 2, 3, None], "a": 1.0, "g": ["w", None, "z", "u"]})
    with pytest.raises(ValueError, match="group 'z' in row 2"):
        fits.predict(new)
    assert_allclose(fits.predict(new, unseen="nan"), [fits.coef[2].sum(), *[np.nan] * 3])
    assert fits.predict(new[:0]).shape == (0,)


def test_rows_without_a_key_are_dropped_or_refused(frame):
    frame.loc[5, "g"] = None
    fits = lf.grouped("y ~ a", frame, by="g")
    assert (fits.n.sum(), fits.n_dropped) == (599, 1)
    with pytest.raises(ValueError, match="by has a missing value in row 5"):
        lf.grouped(frame.a, frame.y, by=frame.g)


def test_bad_input_is_named():
    x, by = np.ones(100_000), np.zeros(100_000, int)
    y = np.where(np.arange(100_000) == 77_777, np.inf, 1)
    with pytest.raises(ValueError, match="y has an infinite value in row 77777"):
        lf.grouped(x, y, by=by, missing="drop")
    with pytest.raises(ValueError, match="by has 3 rows"):
        lf.grouped(x, x, by=[1, 2, 3])
    with pytest.raises(ValueError, match="same length"):
        lf.grouped(x[:2], x[:2], by=[(1, 2), (1,)])
    with pytest.raises(TypeError, match="only with a formula"):
        lf.grouped(x, x, by="g")
    with pytest.raises(ValueError, match="at most 256"):
        lf.grouped(np.ones((3, 256)), x[:3], by=by[:3])
    with pytest.raises(AttributeError, match="immutable"):
        lf.grouped(x, x, by=by).n_dropped = 1
    assert lf.grouped(np.ones((0, 2)), x[:0], by=by[:0]).coef.shape == (0, 3)


def test_the_widest_model(rng):
    X, y = rng.normal(size=(600, 255)), rng.normal(size=600)
    assert_is_ols(lf.grouped(X, y, by=np.arange(600) % 2), 0, X, y, None, slice(0, None, 2))


def test_memory_follows_the_groups_and_not_the_rows(run_python):
    growth = run_python("""
        import resource
        rng = np.random.default_rng(0)
        chunk = dict(x=rng.random(100_000), y=rng.random(100_000), g=np.arange(100_000) % 1000)
        def peak(chunks):
            lf.grouped("y ~ x", (chunk for _ in range(chunks)), by="g")
            return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        print(1 / (peak(2) / peak(200)))
    """)
    assert float(growth) < 1.3


def test_a_fit_for_each_plane(flights):
    fits = lf.grouped("arr_delay ~ dep_delay + distance", flights, by="tailnum")
    assert len(fits) == flights.tailnum.nunique() == 4043
    X, y = flights[["dep_delay", "distance"]].to_numpy(float), flights.arr_delay.to_numpy()
    codes = pd.Categorical(flights.tailnum, fits.keys).codes
    for k in range(0, 4043, 20):
        assert_is_ols(fits, k, X, y, None, np.flatnonzero(codes == k))


def test_a_category_may_be_all_missing_in_the_first_chunk(frame):
    blank = frame[:5].assign(g=np.nan)
    fits = lf.grouped("y ~ a + g", [blank, frame], by="h")
    assert fits.n_dropped == 5
    assert_same_bits(fits, lf.grouped("y ~ a + g", frame, by="h"))


def test_masks_and_odd_layouts_beyond_the_first_rows(rng):
    n = 70_000
    x, y, by = rng.integers(99, size=n), rng.normal(size=n), np.arange(n) % 3
    hidden = rng.random(n) < 0.1
    right = lf.grouped(np.where(hidden, np.nan, x), y, by=by, missing="drop")
    masked = np.ma.array(x[::-1].astype(">i4"), mask=hidden[::-1])[::-1]
    assert_same_bits(lf.grouped(masked, y, by=by, missing="drop"), right)
    table = pa.table({"x": pa.array(x, mask=hidden), "y": y, "g": by})
    assert_same_bits(lf.grouped("y ~ x", table, by="g"), right)


def test_nanosecond_times_serve_as_clusters(frame):
    times = np.datetime64("2020-01-01", "ns") + (np.arange(600) % 7).astype("m8[ns]")
    by_time, by_number = (lf.ols("y ~ a", frame, cluster=c) for c in (times, np.arange(600) % 7))
    assert_array_equal(by_time.stderr, by_number.stderr)
