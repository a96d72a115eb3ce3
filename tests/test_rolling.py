import datetime
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from statsmodels.regression.rolling import RollingOLS

import linfast as lf
from support.datasets import base
from support.many import assert_is_ols, assert_same_bits, awkward


@pytest.fixture
def frame(rng):
    n = 300
    hours = pd.to_timedelta(np.cumsum(rng.integers(0, 5, n)), "h")
    data = pd.DataFrame({"t": pd.Timestamp("2024-01-01") + hours, "x": rng.normal(size=n)})
    data["g"], data["y"] = rng.choice(["u", "v"], n), data.x + rng.normal(size=n)
    return data.set_axis(pd.Index(rng.permutation(n), name="id"))


@pytest.mark.parametrize("kind", ["rows", "span", "expanding", "halflife", "halflife on"])
@pytest.mark.parametrize("seed", range(24))
def test_each_window_equals_ols(kind, seed):
    n, rng = 200, np.random.default_rng([seed, len(kind)])
    X, y, weights = awkward(rng, n)
    by = rng.integers(3, size=n) if seed % 2 else None
    times = np.cumsum(rng.geometric(0.4, n) - 1) * (0.5 if seed % 3 else 1)
    length, intercept = int(rng.integers(8, 45)), seed % 5 > 0
    options = {
        "rows": {"window": length},
        "span": {"window": length, "on": times},
        "expanding": {},
        "halflife": {"halflife": length / 5},
        "halflife on": {"halflife": length / 3, "on": times},
    }[kind]
    fits = lf.rolling(
        X, y, by=by, weights=weights, intercept=intercept, missing="drop", min_rows=1, **options
    )
    for i in range(seed % 2, n, 2):
        rows = np.arange(i + 1) if by is None else np.flatnonzero(by[: i + 1] == by[i])
        ages = times[i] - times[rows] if "on" in options else np.arange(len(rows))[::-1]
        decayed = np.ones(n) if weights is None else weights.copy()
        decayed[rows] *= 0.5 ** (ages / options.get("halflife", np.inf))
        rows = rows[ages < options.get("window", np.inf)]
        assert_is_ols(fits, i, X, y, decayed, rows, intercept)


@pytest.mark.parametrize("outlier", [1e9, 1e200])
def test_a_window_forgets_an_outlier(outlier):
    _, a, _, _ = base(200)
    x = a / 10
    y = 1 + 2 * x
    clean = lf.rolling(x, y, window=20)
    x[30] = outlier
    fits = lf.rolling(x, y, window=20)
    assert_allclose(fits.slopes[50:], 2, rtol=1e-14)
    assert_array_equal(fits.coef[50:], clean.coef[50:])
    assert set(fits.status[30:50]) == {"ok" if outlier < 1e100 else "out_of_range"}


def test_timestamps_as_regressors():
    i = np.arange(200)
    assert_allclose(lf.rolling(1.7e9 + i, 2.0 * i, window=20).coef[19:], [[-3.4e9, 2]] * 181, 1e-14)


def test_data_shorter_than_the_window():
    fits = lf.rolling(np.arange(5.0), np.arange(5.0), window=20)
    assert np.isnan(fits.coef).all()
    assert fits.status.tolist() == ["too_short"] * 5
    assert lf.rolling(np.ones((0, 2)), np.ones(0), window=3).coef.shape == (0, 3)


def test_defaults_agree_with_statsmodels(rng):
    X, y = rng.normal(size=(100, 2)), rng.normal(size=100)
    y[[3, 40, 41]] = np.nan
    fits = lf.rolling(X, y, window=12, missing="drop")
    peer = RollingOLS(y, np.c_[np.ones(100), X], 12).fit()
    assert_allclose([fits.coef, fits.stderr], [peer.params, peer.bse], rtol=1e-8)
    strict = lf.rolling(X, y, window=12, min_rows=12, missing="drop")
    assert_array_equal(strict.status == "ok", pd.Series(y).rolling(12).mean().notna())


@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize(
    "options",
    [{"window": 10}, {"window": 1000}, {"window": 30_000}, {}, {"halflife": 300}],
    ids=str,
)
def test_long_series_on_any_threads(options, grouped, rng):
    n = 70_000
    X, y = rng.normal(size=(n, 3)) + np.array([0, 1e6, 0]), rng.normal(size=n)
    by = rng.random(n) < 0.3 if grouped else None
    fits = lf.rolling(X, y, by=by, threads=1, min_rows=1, **options)
    chunks = zip(np.array_split(X, 7), np.array_split(y, 7), strict=True)
    assert_same_bits(fits, lf.rolling(chunks, by=by, threads=3, min_rows=1, **options))
    for i in rng.integers(n, size=12):
        rows = np.flatnonzero(by[: i + 1] == by[i]) if grouped else np.arange(i + 1)
        rows, weights = rows[-options.get("window", n) :], np.ones(n)
        weights[rows] = 0.5 ** (np.arange(len(rows))[::-1] / options.get("halflife", np.inf))
        assert_is_ols(fits, i, X, y, weights, rows)


def test_a_halflife_outlasts_outliers_and_long_gaps(rng):
    x, times = rng.normal(size=3000), np.arange(3000.0)
    y = 1 + 2 * x
    x[0], times[2000:] = 1e30, times[2000:] + 1e15
    fits = lf.rolling(x, y, halflife=3, on=times)
    assert_allclose(np.delete(fits.coef, 2000, axis=0)[1000:], [[1, 2]] * 1999, rtol=1e-9)
    assert fits.status[2000] == "collinear"


@pytest.mark.parametrize(
    "span",
    [
        "36h",
        "1d12h",
        "1.5 days",
        datetime.timedelta(1.5),
        pd.Timedelta("36h"),
        np.timedelta64(36, "h"),
    ],
    ids=repr,
)
def test_time_windows_hold_the_rows_that_pandas_gives_them(frame, span):
    fits = lf.rolling("y ~ 1", frame, window=span, on="t")
    window = frame[["t", "y"]].rolling("36h", on="t")
    assert_array_equal(fits.n, window.count().y)
    assert_allclose(fits.intercept, window.mean().y)


def test_every_source_gives_the_same_fits(frame, tmp_path):
    frame.to_parquet(tmp_path / "d.parquet", row_group_size=50)
    frame.to_csv(tmp_path / "d.csv", index=False)
    options = {"window": "3d", "on": "t", "by": "g"}
    right = lf.rolling("y ~ x", frame, **options)
    for data in (
        pl.from_pandas(frame).lazy(),
        frame.assign(t=frame.t.dt.tz_localize("Asia/Tokyo")),
        [frame[:0], frame[:99].astype({"t": "M8[s]"}), frame[99:].astype({"t": "M8[ns]"})],
        tmp_path / "d.parquet",
        tmp_path / "d.csv",
    ):
        assert_same_bits(lf.rolling("y ~ x", data, **options), right)


def test_a_stream_may_reuse_its_buffer(rng):
    x, y, t = rng.normal(size=100), rng.normal(size=100), np.arange(100)

    def stream():
        chunk = {"x": np.empty(10), "y": np.empty(10), "t": np.empty(10, int)}
        for i in range(0, 100, 10):
            for name, values in zip("xyt", (x, y, t), strict=True):
                chunk[name][:] = values[i : i + 10]
            yield chunk

    right = lf.rolling(x, y, window=15, min_rows=1)
    assert_same_bits(lf.rolling("y ~ x", stream(), window=15, on="t"), right)


def test_categories_and_several_targets(frame):
    fits = lf.rolling("y ~ x + g", frame, window=50)
    assert_allclose(fits.coef[-1], lf.ols("y ~ x + g", frame[-50:]).coef, rtol=1e-9)
    X, Y = frame[["x"]].to_numpy(), np.c_[frame.y, frame.x**2]
    assert_is_ols(lf.rolling(X, Y, window=50), 99, X, Y, None, slice(50, 100))


def test_the_index_is_kept_and_stored(frame):
    zoned = frame.assign(t=frame.t.dt.tz_localize("Europe/Paris"))
    for data in (frame, zoned.set_index("t"), zoned.set_index(["g", "t"])):
        fits = lf.rolling("y ~ x", data, window=9)
        pd.testing.assert_index_equal(fits.to_frame().index, data.index)
        pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(fits)).to_frame(), fits.to_frame())
    table = lf.rolling("y ~ n", frame.rename(columns={"x": "n"})).to_frame()
    assert list(table) == ["Intercept", "coef(n)", "se(Intercept)", "se(n)", "r2", "n", "status"]


def test_a_row_without_a_time_or_a_group_has_no_window(frame):
    frame = frame.reset_index(drop=True)
    frame.loc[50, "t"], frame.loc[60, "g"] = pd.NaT, None
    options = {"window": "3d", "on": "t", "by": "g"}
    fits = lf.rolling("y ~ x", frame, **options)
    assert (fits.status[[50, 60]].tolist(), fits.n_dropped) == (["no_key"] * 2, 2)
    rest = lf.rolling("y ~ x", frame.dropna(), **options)
    assert_array_equal(np.delete(fits.coef, [50, 60], axis=0), rest.coef)
    with pytest.raises(ValueError, match="on has a missing value in row 50"):
        lf.rolling("y ~ x", frame, window="3d", on="t", missing="raise")


def test_times_must_be_in_order_within_each_group():
    x, times = np.arange(6.0), [1, 2, 3, 1, 2, 3]
    with pytest.raises(ValueError, match="out of order: row 3 has 1, but row 2 has 3"):
        lf.rolling(x, x, window=2, on=times)
    assert lf.rolling(x, x, window=2, on=times, by=x > 2).n.tolist() == [1, 2, 2] * 2


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"window": 0}, ValueError, "positive"),
        ({"window": 2.5}, TypeError, "whole number"),
        ({"window": True}, TypeError, "a number or a length of time"),
        ({"window": "7d"}, TypeError, "on must give"),
        ({"window": "7d", "on": "x"}, TypeError, "holds numbers"),
        ({"window": 7, "on": "t"}, TypeError, "needs a unit"),
        ({"window": "1mo", "on": "t"}, ValueError, "no fixed length"),
        ({"window": "1d", "on": "g"}, TypeError, "must hold dates"),
        ({"window": 5, "min_rows": 6}, ValueError, "only 5 rows"),
        ({"window": 5, "halflife": 2}, ValueError, "not both"),
        ({"halflife": np.nan}, ValueError, "positive and finite"),
    ],
)
def test_bad_arguments_are_explained(frame, options, error, words):
    with pytest.raises(error, match=words):
        lf.rolling("y ~ x", frame, **options)


def test_seven_days_at_each_airport(flights):
    data = flights.assign(t=pd.to_datetime(flights.time_hour)).sort_values("t", kind="stable")
    fits = lf.rolling("arr_delay ~ dep_delay + distance", data, window="7d", on="t", by="origin")
    X, y = data[["dep_delay", "distance"]].to_numpy(float), data.arr_delay.to_numpy()
    for i in range(500, len(data), 40_000):
        inside = (data.t > data.t.iloc[i] - pd.Timedelta("7D")) & (
            data.origin == data.origin.iloc[i]
        )
        assert_is_ols(fits, i, X, y, None, np.flatnonzero(inside[: i + 1]))


@pytest.mark.parametrize("window", [None, 20_000])
def test_ctrl_c_stops_the_work(run_python, window):
    outcome = run_python(f"""
        import signal
        X = np.random.default_rng(0).random((30_000, 200))
        signal.signal(signal.SIGVTALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.3)
        try:
            lf.rolling(X[:, 1:], X[:, 0], window={window}, min_rows=1)
        except KeyboardInterrupt:
            print("stopped")
    """)
    assert outcome == "stopped"
