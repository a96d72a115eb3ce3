"""pandas, Polars and Arrow data, in memory and as streams."""

import datetime
import tracemalloc

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose

import linfast as lf
from support.datasets import FLIGHTS_FORMULA, base


def written(write, path):
    write(path)
    return path


def as_parts(frame, folder):
    for k in range(3):
        frame[k::3].to_parquet(folder / f"part-{k}.parquet")
    return folder


SOURCES = {
    "pandas": lambda f, _: f,
    "pandas objects": lambda f, _: f.astype(dict.fromkeys(["carrier", "dest", "tailnum"], object)),
    "pandas categories": lambda f, _: f.astype(
        dict.fromkeys(["carrier", "dest", "tailnum"], "category")
    ),
    "pandas nullable": lambda f, _: f.convert_dtypes(),
    "pandas on Arrow": lambda f, _: f.convert_dtypes(dtype_backend="pyarrow"),
    "Polars": lambda f, _: pl.from_pandas(f),
    "lazy Polars": lambda f, _: (
        pl.from_pandas(f).lazy().with_columns(pl.col("dest").cast(pl.Categorical))
    ),
    "Arrow": lambda f, _: pa.Table.from_batches(pa.table(f).to_batches(5000)),
    "DuckDB": lambda f, _: duckdb.from_arrow(pa.table(f)),
    "dict": lambda f, _: {name: f[name].to_numpy() for name in f},
    "frames": lambda f, _: [f[i : i + 50_000] for i in range(0, len(f), 50_000)],
    "Parquet": lambda f, d: written(f.to_parquet, d / "f.parquet"),
    "glob": lambda f, d: f"{as_parts(f, d)}/part-*.parquet",
    "folder": as_parts,
    "Arrow IPC": lambda f, d: [written(f.to_feather, d / "f.arrow")],
    "CSV": lambda f, d: str(written(pl.from_pandas(f).write_csv, d / "f.csv")),
    "gzipped CSV": lambda f, d: written(
        lambda p: duckdb.from_arrow(pa.table(f)).write_csv(str(p)), d / "f.csv.gz"
    ),
}


@pytest.mark.parametrize("source", SOURCES)
def test_every_source_gives_the_flights_fit(flights, tmp_path, source):
    columns = ["arr_delay", "dep_delay", "distance", "hour", "carrier", "origin", "dest", "tailnum"]
    data = SOURCES[source](flights[columns], tmp_path)
    fit = lf.ols(FLIGHTS_FORMULA, data, vcov="HC1")
    assert (fit.n, fit.n_dropped, len(fit.coef)) == (327_346, 9_430, 124)
    assert fit.names[:5] == ["Intercept", "dep_delay", "distance", "hour", "carrier[T.AA]"]
    assert fit.coef[1] == pytest.approx(1.020580876, abs=5e-10)
    assert fit.stderr[1] == pytest.approx(0.00104755, abs=5e-9)
    assert lf.ols(FLIGHTS_FORMULA, data, cluster="tailnum").stderr[1] == pytest.approx(
        0.0010739, abs=5e-8
    )
    assert np.nansum(fit.residuals(data, unseen="nan") ** 2) == pytest.approx(fit.rss, rel=1e-12)


def test_a_saved_model_predicts_the_same_in_a_new_process(flights, tmp_path, run_python):
    fit, new = lf.ols(FLIGHTS_FORMULA, flights), flights[:2000]
    fit.save(tmp_path / "fit")
    new.to_parquet(tmp_path / "new.parquet")
    run_python(
        "import os; os.chdir(sys.argv[1]); np.save('out', lf.load('fit').predict('new.parquet'))",
        tmp_path,
    )
    np.testing.assert_array_equal(np.load(tmp_path / "out.npy"), fit.predict(new))


def test_one_shot_streams_fit_but_refuse_a_second_pass(flights):
    table = pa.table(flights[:5000])
    for stream in (table.to_reader(700), iter(table.to_batches(700))):
        with pytest.raises(TypeError, match="read only once"):
            lf.ols("arr_delay ~ origin", stream, vcov="HC0")
        assert_allclose(
            lf.ols("arr_delay ~ origin", stream).coef, lf.ols("arr_delay ~ origin", table).coef
        )


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame, pa.table, dict])
@pytest.mark.parametrize("extra", [{}, {"g": ["u", "v"] * 100}])
def test_columns_are_matched_by_name(library, extra):
    _, a, b, _ = base(200)
    y, one = 3 * a + 30 * b, {name: values[:1] for name, values in extra.items()}
    forward, backward = library({"a": a, "b": b} | extra), library(extra | {"b": b, "a": a})
    for moments in (
        lf.moments(forward, y).update(backward, y),
        lf.moments(forward, y) + lf.moments(backward, y),
    ):
        fit = lf.ols(moments)
        assert fit.names[:3] == ["Intercept", "a", "b"]
        assert fit.predict(
            library({"b": [1], "unused": ["text"], "a": [2]} | one)
        ) == pytest.approx([36])
    with pytest.raises(ValueError, match="no column 'b'"):
        fit.predict(library({"a": [2], "c": [1]} | one))
    with pytest.raises(ValueError, match="columns"):
        moments.update(library({"a": a, "b": b, "c": b} | extra), y)


def test_targets_are_matched_by_name(rng):
    X, Y = rng.normal(size=(20, 1)), pd.DataFrame(rng.normal(size=(20, 2)), columns=["u", "v"])
    assert_allclose(lf.ols([(X, Y), (X, Y[["v", "u"]])]).coef, lf.ols(X, Y).coef)


def test_indexes_that_differ_are_an_error(rng):
    data = pd.DataFrame(rng.normal(size=(9, 2)), columns=["x", "y"])
    backward = data.y[::-1]
    for attempt in (
        lambda: lf.ols(data[["x"]], backward),
        lambda: lf.ols([(data.x, backward)]),
        lambda: lf.ols("y ~ x", data, weights=abs(backward)),
        lambda: lf.ols("y ~ x", {"x": data.x, "y": backward}),
        lambda: lf.ols(data.x, data.y, cluster=backward > 0),
        lambda: lf.ols(data.x, data.y).residuals(data.x, backward),
    ):
        with pytest.raises(ValueError, match=r"index of .* differs"):
            attempt()


def hidden_under_a_null():
    values = pa.py_buffer(np.array([9, 9, 9, 0, 1e300, 1, 1, 0]))
    return pa.Array.from_buffers(pa.float64(), 8, [pa.py_buffer(bytes([0b11101111])), values])[3:]


NULLABLE = [0, None, 1, 1, 0]


@pytest.mark.parametrize(
    "column",
    [
        *(
            pd.Series(NULLABLE, dtype=t)
            for t in ("Int64", "UInt8", "Float32", "boolean", "int64[pyarrow]", object)
        ),
        *(
            pl.Series("x", NULLABLE).cast(t)
            for t in (pl.Int64, pl.Float32, pl.Boolean, pl.Decimal(5, 1))
        ),
        *(
            pa.array(NULLABLE).cast(t)
            for t in ("int8", "bool", "duration[s]", "timestamp[s]", pa.decimal128(22, 2))
        ),
        pd.Series([0, pd.NA, 1, 1, 0], dtype=object),
        pa.chunked_array([NULLABLE[:2], NULLABLE[2:]]),
        hidden_under_a_null(),
    ],
)
def test_a_null_is_a_missing_value(column):
    y = [1.0, 50, 3, 3, 1]
    for fit in (
        lf.ols("y ~ x", {"x": column, "y": y}),
        lf.ols(column, y, missing="drop"),
        lf.ols("y ~ I(x + 0)", {"x": column, "y": y}),
    ):
        assert (fit.coef.tolist(), fit.n_dropped) == ([1, 2], 1)
    with pytest.raises(ValueError, match="missing value in row 1"):
        lf.ols(column, y)


def test_dates_count_in_seconds_in_every_library():
    stamps = pd.date_range("2024-03-01", periods=40, freq="D", tz="UTC")
    y = 86400.0 * np.arange(40)
    naive = stamps.tz_localize(None)
    for column in (
        *(pd.Series(naive.as_unit(unit)) for unit in ("s", "ns")),
        pd.Series(stamps.tz_convert("America/New_York")),
        pd.Series(naive.date),
        pl.Series(naive.date.tolist()),
        pl.Series(stamps.to_pydatetime().tolist()).dt.convert_time_zone("Asia/Tokyo"),
        pa.array(naive.date),
        pa.array(stamps),
    ):
        fit = lf.ols("y ~ t", {"t": column, "y": y})
        assert (fit.coef[1], fit.predict({"t": [datetime.date(2024, 3, 2)]})[0]) == (1, 86400)
        assert "Counted in seconds: 't'" in fit.summary()


@pytest.mark.parametrize("order", [1, -1])
def test_dictionary_codes_that_differ_by_row_group(tmp_path, order):
    groups = [(list("aabb"), [1, 1, 2, 2]), (list("ccaa"), [6, 6, 1, 1])][::order]
    tables = [pa.table({"g": pa.array(g).dictionary_encode(), "y": y}) for g, y in groups]
    pq.write_table(pa.concat_tables(tables), tmp_path / "t.parquet", 4)
    for data in (tmp_path / "t.parquet", tables, pa.concat_tables(tables)):
        assert_allclose(lf.ols("y ~ g", data).coef, [1, 1, 5])


def test_a_declared_order_gives_the_base_level():
    g, order = ["mid", "low", "high", "low"], ["unused", "low", "mid", "high"]
    ordered = pa.array(pd.Categorical(g, order, ordered=True))
    for column in (pd.Categorical(g, order), pl.Series(g, dtype=pl.Enum(order)), ordered):
        assert lf.ols({"g": column}, [1, 2, 3, 4]).names[1:] == ["g[T.mid]", "g[T.high]"]
    assert lf.ols({"g": g}, [1, 2, 3, 4]).names[1:] == ["g[T.low]", "g[T.mid]"]


@pytest.mark.parametrize(
    "column", [[1.5, 2, "oops", 4], ["1", "2", "oops", "4"], ["1", "2", "3,5", "4"]]
)
def test_numbers_with_a_stray_word_do_not_become_a_category(column):
    data = pd.DataFrame({"x": column, "y": [1, 2, 3, 5]})
    with pytest.raises(ValueError, match="'x' looks like numbers, but row 2"):
        lf.ols("y ~ x", data)
    assert lf.ols("y ~ C(x)", data).rank == 4


def test_a_repeated_name_is_refused_only_if_it_is_used(rng):
    data = pd.DataFrame(rng.normal(size=(9, 4)), columns=["y", "a", "b", "b"])
    assert lf.ols("y ~ a", data).n == 9
    for arguments in (("y ~ b", data), (data.iloc[:, 1:], data.y)):
        with pytest.raises(ValueError, match="more than one column named 'b'"):
            lf.ols(*arguments)


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame, pa.table])
def test_numeric_columns_are_not_copied(rng, library):
    data = library({name: rng.normal(size=500_000) for name in "yab"})
    lf.ols("y ~ a + b", data)
    tracemalloc.start()
    lf.ols("y ~ a + b", data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 300_000


def test_frames_need_no_extra(run_python):
    program = """
        sys.modules.update(dict.fromkeys(["pyarrow", "formulaic", "duckdb", "tqdm", "matplotlib"]))
        import pandas as pd, polars as pl
        for frame in (pd.DataFrame, pl.DataFrame):
            data = frame({"x": [1, 2, 4, 3], "g": list("uvuv"), "y": [1, 3, 4, 4]})
            print(lf.ols(data[["x", "g"]], data["y"]).names)
            assert lf.ols("y ~ x + g", data).rank == 3
        try:
            lf.ols("y ~ x * g", data)
        except ImportError as error:
            print(error)
    """
    *names, message = run_python(program).splitlines()
    assert names == ["['Intercept', 'x', 'g[T.v]']"] * 2
    assert 'pip install ".[frames]"' in message


def test_progress_shows_only_when_asked_or_watched(capsys):
    lf.ols([1, 2, 4], [1, 3, 4])
    assert capsys.readouterr().err == ""
    lf.ols([1, 2, 4], [1, 3, 4], progress=True)
    assert "rows" in capsys.readouterr().err


def test_times_and_their_ticks_are_not_mixed():
    times = pd.DataFrame({"t": pd.date_range("2024", periods=3), "y": [1, 2, 4]})
    ticks = times.astype({"t": "int64"})
    for attempt in (
        lambda: lf.ols("y ~ t", times).predict(ticks),
        lambda: lf.ols(ticks[["t"]], ticks.y).predict(times),
        lambda: lf.moments("y ~ t", times) + lf.moments("y ~ t", ticks),
    ):
        with pytest.raises((TypeError, ValueError), match="times"):
            attempt()


def test_a_flag_with_a_few_kinds_of_stray_word_is_no_category():
    with pytest.raises(ValueError, match="looks like numbers, but row 58"):
        lf.ols({"x": pd.Series([0, 1] * 29 + ["?", "n.a."])}, np.arange(60))


def test_a_list_of_masked_rows_keeps_its_masks(rng):
    X, y = np.ma.masked_greater(rng.normal(size=(40, 2)), 1), rng.normal(size=40)
    for masked in (X, X[:, 0]):
        kept = ~masked.mask.reshape(40, -1).any(axis=1)
        fit = lf.ols(list(masked), y, missing="drop")
        assert_allclose(fit.coef, lf.ols(masked.data[kept], y[kept]).coef)


@pytest.mark.parametrize("dtype", [pl.Int128, pl.UInt128])
def test_integers_of_128_bits(dtype):
    for start, step in ((2**62, 1), (0, 2**100)):
        x = pl.Series([None, *(start + k * step for k in range(3))], dtype=dtype)
        fit = lf.ols("y ~ x", pl.DataFrame({"x": x, "y": [9, 0, 2, 4]}))
        assert (fit.n_dropped, fit.slopes[0]) == (1, pytest.approx(2 / step))
