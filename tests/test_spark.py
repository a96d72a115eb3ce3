"""Spark frames, on a local Spark. Skipped without PySpark, which needs Java."""

import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose

import linfast as lf
from support.partitioned import FITS, assert_same_fit, table

sql = pytest.importorskip("pyspark.sql")

TABLE = table()


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.session.timeZone": "America/New_York",
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        with (
            sql.SparkSession.builder.master("local[2]").config(map=settings).getOrCreate() as spark
        ):
            yield spark


@pytest.fixture(scope="module")
def frame(spark, tmp_path_factory):
    """In order, with an empty partition, and one whose only row is dropped."""
    path = str(tmp_path_factory.mktemp("table") / "rows.parquet")
    TABLE.to_parquet(path)
    rows = spark.read.parquet(path)
    first, *others = (rows.where(f"row >= {a} and row < {b}") for a, b in CUTS)
    for other in others:
        first = first.union(other)
    return first.cache()


CUTS = [(0, 5), (5, 6), (-9, -1), (6, 11_000), (11_000, 12_000)]


@pytest.mark.parametrize("name", FITS)
def test_a_fit_equals_that_in_memory(frame, name):
    assert_same_fit(name, frame, TABLE)


def test_many_partitions_merge_in_a_tree(frame, monkeypatch):
    monkeypatch.setattr("linfast._sources.spark._FAN_IN", 2)
    assert_same_fit("ols", frame, TABLE)
    assert_same_fit("ridge", frame, TABLE)
    with pytest.raises(ValueError, match="missing value in row 0 of partition 1"):
        lf.ols("y ~ b", frame, missing="raise")


def test_odd_names_and_spark_types(spark):
    frame = spark.range(0, 500, numPartitions=2).selectExpr(
        "cast(id % 7 / 4 as decimal(9, 2)) as `a.b`",
        "timestamp_seconds(1700000000 + id * id) as `when`",
        "id % 3 = 0 as `Flag set`",
        "array(id) as unused",
        "id % 7 / 2 + id * id * 3 + int(id % 3 = 0) as y",
    )
    fit = lf.ols("y ~ `a.b` + when + `Flag set`", frame)
    assert_allclose(fit.coef, [-5.1e9, 2, 3, 1], rtol=1e-10)
    assert fit.residuals(frame).selectExpr("max(abs(residual))").first()[0] < 1e-6


def test_predictions_are_a_new_column_and_null_where_a_value_is_missing(frame):
    fit = lf.ols("y ~ a + b + g", TABLE)
    predicted = fit.predict(frame)
    assert predicted.columns == [*frame.columns, "prediction"]
    column = predicted.toArrow()["prediction"]
    assert column.null_count == TABLE.b.isna().sum()
    assert_allclose(column, fit.predict(TABLE), atol=1e-13)

    fit = lf.ols("y + z ~ a", TABLE)
    ends = fit.predict_interval(frame).toArrow()
    assert_allclose(np.c_[ends["high_y"], ends["high_z"]], fit.predict_interval(TABLE)[1])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda d: lf.rolling("y ~ a", d, window=9), "rolling needs the rows in order .* Spark"),
        (lambda d: lf.ols(d, d.y), "needs a formula"),
        (lambda d: lf.ols(d), "y is missing"),
        (lambda d: lf.ols("y ~ a", d, weights=d.w), "weights must be the name"),
        (lambda d: lf.ols("y ~ a", d, cluster=d.firm), "cluster must be the name"),
        (lambda d: lf.ols("y ~ a + tim", d), "Did you mean 'time'"),
        (lambda d: lf.ols("y ~ a", d, weights="a"), "weights has a negative value in row"),
        (lambda d: lf.ols("y ~ a", d.limit(0)), "no rows to fit"),
        (lambda d: lf.ols("y ~ a", TABLE).predict(d.drop("a")), "no column 'a'"),
        (lambda d: (fit := lf.ols("y ~ a", TABLE)).predict(fit.predict(d)), "already has"),
    ],
)
def test_a_mistake_is_named(frame, call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call(frame)
