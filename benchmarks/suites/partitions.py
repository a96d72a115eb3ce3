"""Dask and Spark, each against its own least squares."""

import os
import sys
import tempfile

import numpy as np
import pyarrow
import pyarrow.parquet

import linfast as lf
from harness import Report, optional


def _dask(report: Report, rows: int, columns: int) -> None:
    import dask
    import dask.array
    from distributed import Client, wait

    rng, step = dask.array.random.default_rng(0), rows // 20
    X = rng.standard_normal((rows, columns), chunks=(step, columns))
    y = X.sum(axis=1) + rng.standard_normal(rows, chunks=step)
    with Client(host="127.0.0.1", threads_per_worker=1, dashboard_address=None) as client:
        for name, scheduler in (("threads", "threads"), ("worker processes", client)):
            with dask.config.set({"scheduler": scheduler}):
                held = dask.persist(X, y)
                if scheduler is client:
                    wait(held)
                report.compare(
                    f"Dask array on {name}, {rows:,} x {columns}",
                    lambda held=held: lf.ols(*held, intercept=False).coef,
                    {"dask.array.linalg.lstsq": lambda held=held: _lstsq(*held)},
                    tolerance=1e-10,
                    target=5,
                )


def _lstsq(X: object, y: object) -> np.ndarray:
    import dask.array

    return dask.array.linalg.lstsq(X, y)[0].compute()


def _spark(report: Report, rows: int, columns: int) -> None:
    from pyspark.ml.feature import VectorAssembler
    from pyspark.ml.regression import LinearRegression
    from pyspark.sql import SparkSession

    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, columns))
    y = X.sum(axis=1) + rng.normal(size=rows)
    names = [f"x{j}" for j in range(columns)]
    os.environ.update(PYSPARK_PYTHON=sys.executable, SPARK_LOCAL_IP="127.0.0.1")
    quiet = {"spark.ui.enabled": "false", "spark.ui.showConsoleProgress": "false"}
    builder = SparkSession.builder.master(f"local[{lf.info()['threads']}]").config(map=quiet)
    with tempfile.TemporaryDirectory() as folder, builder.getOrCreate() as spark:
        spark.sparkContext.setLogLevel("ERROR")
        table = pyarrow.table([*X.T, y], [*names, "y"])
        pyarrow.parquet.write_table(table, f"{folder}/rows.parquet", row_group_size=rows // 10)
        frame = spark.read.parquet(folder)

        def theirs() -> np.ndarray:
            rows = VectorAssembler(inputCols=names, outputCol="features").transform(frame)
            model = LinearRegression(labelCol="y", solver="normal").fit(rows)
            return np.r_[model.intercept, model.coefficients]

        def ours() -> np.ndarray:
            return lf.ols("y ~ .", frame).coef

        for side in (ours, theirs) * 2:  # starts the workers, and lets the JVM compile
            side()
        report.compare(
            f"Spark frame from Parquet, {rows:,} x {columns}",
            ours,
            {"Spark ML, normal equations": theirs},
            tolerance=1e-10,
            target=2,
        )


def run(report: Report) -> None:
    report.comparisons("Dask and Spark")
    _dask(report, 5_000_000, 10)
    _dask(report, 1_000_000, 100)
    if optional("pyspark"):
        _spark(report, 5_000_000, 4)
