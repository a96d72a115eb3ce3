"""Every dtype and memory layout is read where it lies."""

import mmap
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose

import linfast as lf
from support.datasets import base


def packed_record_field(X):
    records = np.zeros(len(X), [("tag", "u1"), ("x", X.dtype, X.shape[1:])])
    records["x"] = X
    return records["x"]


def read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


def beside_missing_values(X):
    wide = np.full((len(X), X.shape[1] + 3), np.nan)
    wide[:, 1:-2] = X
    return wide[:, 1:-2]


LAYOUTS = {
    "by rows": np.ascontiguousarray,
    "by columns": np.asfortranarray,
    "reversed": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "every other": lambda X: X.repeat(2, axis=0).repeat(2, axis=1)[::2, ::2],
    "big-endian": lambda X: X.astype(X.dtype.newbyteorder(">")),
    "read-only": read_only,
    "packed record": packed_record_field,
    "beside NaN": beside_missing_values,
    "lists": np.ndarray.tolist,
    "objects": lambda X: X.astype(object),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("n", [200, 20_003])
def test_layouts_give_one_fit_and_are_left_unchanged(layout, n):
    _, a, b, e = base(n)
    X = LAYOUTS[layout](np.c_[a, b])
    y, before = 1 + 2 * a + 3 * b, np.array(X)
    assert_allclose(lf.ols(X, y).coef, [1, 2, 3], rtol=1e-15)
    noisy = lf.ols(X, y + e)
    assert_allclose(noisy.coef, lf.ols(np.c_[a, b], y + e).coef, rtol=1e-13)
    assert_allclose(noisy.predict(X), noisy.intercept + np.c_[a, b] @ noisy.slopes, atol=1e-13)
    assert np.array_equal(X, before)


@pytest.mark.parametrize(
    "dtype", [*np.typecodes["AllInteger"], *np.typecodes["Float"], "?", ">f4", ">i2", ">f2"]
)
@pytest.mark.parametrize("order", "CF")
def test_every_real_dtype(rng, dtype, order):
    for n in (50, 9001):
        values = rng.uniform(0, 100, (n, 11)) - (50 if np.dtype(dtype).kind in "if" else 0)
        data = np.asarray(values > 50 if dtype == "?" else values).astype(dtype, order=order)
        doubles, w = data.astype(float), abs(data[:, 10])
        fit = lf.ols(data[:, :9], data[:, 9], weights=w)
        right = lf.ols(doubles[:, :9], doubles[:, 9], weights=w.astype(float))
        assert_allclose(fit.coef, right.coef, atol=1e-11)
        assert_allclose(fit.predict(data[:, :9]), right.predict(doubles[:, :9]), atol=1e-10)


def test_every_half_precision_value_is_read_exactly():
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    halves = halves[~np.isinf(halves)]
    identity = lf.ols([1.0, 2], [1.0, 2], intercept=False)
    np.testing.assert_array_equal(identity.predict(halves), halves.astype(float))


@pytest.mark.parametrize("n", [200, 40_000])
@pytest.mark.parametrize("dtype", ["i8", "u8"])
def test_integers_keep_the_digits_that_a_double_lacks(n, dtype):
    i, _, _, e = base(n)
    stamps = (1_700_000_000_000_000_001 + i).astype(dtype)
    assert lf.ols(stamps, i / 4 + e).slopes[0] == pytest.approx(
        lf.ols(i, i / 4 + e).slopes[0], rel=1e-13
    )


@pytest.mark.parametrize("unit", ["D", "h", "s", "ms", "ns", "10s"])
def test_dates_and_durations_count_in_seconds(unit):
    days = np.arange(40)
    for start in (np.datetime64("2024-01-01"), np.timedelta64(3, "D")):
        times = (start + days.astype("m8[D]")).astype(f"{start.dtype.kind}8[{unit}]")
        times[5] = "NaT"
        fit = lf.ols(times, 86400.0 * days, missing="drop")
        assert (fit.slopes[0], fit.n_dropped) == (1, 1)
        assert "seconds" in fit.summary()


def test_one_row_a_chunk():
    _, a, b, _ = base(200)
    X = np.c_[a, b]
    assert_allclose(lf.ols((x[None], [1 + x @ [2, 3]]) for x in X).coef, [1, 2, 3], rtol=1e-15)


def test_memory_map(tmp_path, rng):
    X, y = rng.normal(size=(30_000, 5)), rng.normal(size=30_000)
    np.save(tmp_path / "x.npy", X)
    mapped = np.load(tmp_path / "x.npy", mmap_mode="r")
    assert np.array_equal(lf.ols(mapped, y).coef, lf.ols(X, y).coef)


@pytest.mark.skipif(sys.platform != "linux", reason="needs mprotect")
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("p", [2, 3, 7, 9, 131])
def test_nothing_is_read_past_the_last_row(rng, dtype, p):
    import ctypes

    n, length = 4096, 1 << 23
    memory = np.frombuffer(mmap.mmap(-1, length + mmap.PAGESIZE), np.uint8)
    assert (
        ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + length), mmap.PAGESIZE, 0)
        == 0
    )
    X = memory[:length].view(dtype)[-n * p :].reshape(n, p)
    X[:] = rng.normal(size=(n, p))
    y = rng.normal(size=n)
    assert np.array_equal(lf.ols(X, y).predict(X), lf.ols(X.copy(), y).predict(X.copy()))
