"""What the three smoothers have in common."""

import functools
import pickle

import numpy as np
import pytest

import linfast as lf
from support.smoothing import noisy_curve

SMOOTHERS = {
    "spline": lf.spline,
    "kernel": lf.kernel_regression,
    "neighbors": functools.partial(lf.kernel_regression, neighbors=30),
    "linear": lf.local_linear,
    "lowess": functools.partial(lf.local_linear, span=0.2, robust=True),
}


@pytest.fixture(params=SMOOTHERS)
def smoother(request):
    return SMOOTHERS[request.param]


@pytest.mark.parametrize(
    "model",
    [
        functools.partial(lf.spline, df=9),
        functools.partial(lf.kernel_regression, bandwidth=0.15),
        functools.partial(lf.kernel_regression, neighbors=20),
        functools.partial(lf.local_linear, span=0.2),
        functools.partial(lf.local_linear, span=0.2, robust=True),
    ],
)
def test_bands_cover_the_expected_curve_95_times_in_100(rng, model):
    x, grid = rng.uniform(-3, 3, 400), np.linspace(-2.9, 2.9, 30)
    weights = rng.uniform(0.5, 2, 400)
    bands = np.array(
        [
            model(x, np.sin(x) + noise / np.sqrt(weights), weights=weights).predict_interval(grid)
            for noise in rng.normal(0, 0.5, (150, 400))
        ]
    )
    expected = model(x, np.sin(x), weights=weights).predict(grid)
    assert 0.93 < np.mean((bands[:, 0] < expected) & (expected < bands[:, 1])) < 0.97


@pytest.mark.parametrize(("scale", "offset"), [(1e-200, 0), (1e200, 0), (1, 2.0**40), (-1, 0)])
def test_the_scale_and_offset_of_x_do_not_matter(rng, smoother, scale, offset):
    x, y = noisy_curve(rng, "uniform", 600)
    x = (x + offset) - offset
    moved = x * scale + offset
    np.testing.assert_allclose(
        smoother(moved, y).predict(moved), smoother(x, y).predict(x), atol=1e-3
    )


def test_nanosecond_timestamps_keep_their_digits(rng, smoother):
    ticks = rng.permutation(600)
    y = np.sin(ticks / 50) + 0.1 * rng.normal(size=600)
    x = 1_700_000_000_000_000_000 + ticks
    np.testing.assert_allclose(
        smoother(x, y).predict(x), smoother(ticks, y).predict(ticks), atol=1e-3
    )


def test_a_bandwidth_can_be_a_duration(rng):
    days, y = np.arange(300), rng.normal(size=300)
    dates = np.datetime64("2020-01-01") + days.astype("m8[D]")
    found = lf.local_linear(dates, y, bandwidth=np.timedelta64(7, "D")).predict(dates)
    np.testing.assert_allclose(
        found, lf.local_linear(days, y, bandwidth=7).predict(days), atol=1e-6
    )


def test_any_thread_count_gives_the_same_bits(rng, smoother):
    x, y = noisy_curve(rng, "skewed", 70_000)
    one, three = (smoother(x, y, threads=t).predict_interval(x[:5000]) for t in (1, 3))
    np.testing.assert_array_equal(one, three)


def test_formulas_files_and_chunks_give_the_fit_of_arrays(rng, smoother, tmp_path):
    pd = pytest.importorskip("pandas")
    x, y = noisy_curve(rng, "skewed", 5000)
    w = rng.uniform(0.5, 2, 5000)
    y[::50], w[1::50] = np.nan, 0
    kept = ~np.isnan(y) & (w > 0)
    right = smoother(np.log(x[kept]), y[kept], weights=w[kept]).predict(np.log(x))
    frame = pd.DataFrame({"x": x, "y": y, "w": w})
    frame.to_parquet(path := tmp_path / "rows.parquet")
    for data in (frame, path):
        fit = smoother("y ~ log(x)", data, weights="w")
        assert (fit.n, fit.n_dropped, fit.names) == (4800, 100, ["log(x)"])
        assert "4,800 rows, 100 dropped" in repr(fit)
        np.testing.assert_allclose(fit.predict(data), right, atol=1e-3)
    chunks = [
        (np.log(x[part]), y[part], w[part]) for part in np.split(np.arange(5000), [0, 1, 900])
    ]
    np.testing.assert_allclose(
        smoother(chunks, missing="drop").predict(np.log(x)), right, atol=1e-3
    )


def test_a_saved_fit_gives_the_same_bits(rng, smoother, tmp_path):
    x, y = noisy_curve(rng, "skewed", 2000)
    fit = smoother(x, y, weights=rng.uniform(1, 2, 2000))
    fit.save(tmp_path / "fit")
    for copy in (lf.load(tmp_path / "fit"), pickle.loads(pickle.dumps(fit))):
        np.testing.assert_array_equal(copy.predict_interval(x), fit.predict_interval(x))
        assert repr(copy) == repr(fit)


def test_a_constant_target_is_reproduced(rng, smoother):
    x = rng.normal(size=300)
    np.testing.assert_array_equal(smoother(x, np.full(300, 7.0)).predict(x), 7)


def test_faults_in_the_data_are_named(smoother):
    x = np.arange(50.0)
    with pytest.raises(ValueError, match="y has a missing value in row 3"):
        smoother(x, np.where(x == 3, np.nan, x))
    with pytest.raises(ValueError, match="infinite value in row 1"):
        smoother(x, x).predict([0, np.inf])
    with pytest.raises(ValueError, match="too large"):
        smoother(x, x * 1e200)
    with pytest.raises(ValueError, match="no rows"):
        smoother(x, x, weights=0 * x)
    with pytest.raises(ValueError, match="one target"):
        smoother(x, np.c_[x, x])
    with pytest.raises(TypeError, match="categories: 'g'"):
        smoother("y ~ g", {"y": x, "g": np.array(["a", "b"] * 25)})
    assert smoother(x, x).predict(x[:0]).shape == (0,)


def test_plots_show_a_curve_with_its_band_or_a_surface(rng):
    pyplot = pytest.importorskip("matplotlib.pyplot")
    X, y = noisy_curve(rng, "uniform", 500, 2)
    fit = lf.spline("y ~ a", {"a": X[:, 0], "y": y})
    ax = fit.plot()
    grid, curve = ax.lines[0].get_data()
    np.testing.assert_array_equal(curve, fit.predict({"a": grid}))
    assert (ax.get_xlabel(), ax.get_ylabel(), len(ax.collections)) == ("a", "y", 1)
    assert lf.local_linear(X, y, bandwidth=1).plot().get_ylabel() == "x1"
    pyplot.close("all")
