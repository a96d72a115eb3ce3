"""Frames, formulas, categories and files."""

import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import statsmodels.formula.api as smf

import linfast as lf
from harness import Report, Side, optional, require_close
from support.datasets import FLIGHTS_FORMULA, flights

USED = ["y", "a", "b", "c", "d"]


def frames(report: Report, rng: np.random.Generator) -> None:
    data = flights()

    def ours() -> float:
        return float(lf.ols(FLIGHTS_FORMULA, data).coef[1])

    def statsmodels() -> float:
        return float(smf.ols(FLIGHTS_FORMULA, data).fit().params["dep_delay"])

    report.compare(
        "flights formula", ours, {"statsmodels": statsmodels}, tolerance=1e-9, target=100
    )
    if glum := optional("glum"):
        complete = data.dropna(subset=["arr_delay"])
        model = glum.GeneralizedLinearRegressor(formula=FLIGHTS_FORMULA, drop_first=True, alpha=0)
        report.compare(
            "flights formula",
            ours,
            {"glum": lambda: model.fit(complete).coef_[0]},
            tolerance=1e-6,
            target=3,
        )

    def numeric(n: int, p: int, library: str, make: Any) -> None:
        X, y = rng.standard_normal((p, n)).T, rng.standard_normal(n)
        frame = make({f"x{j}": X[:, j] for j in range(p)})
        report.compare(
            f"{library} frame, {n:,} x {p}",
            lambda: lf.ols(frame, y).coef,
            {"our array": lambda: lf.ols(X, y).coef},
            tolerance=1e-9,
            target=1 / 1.2,
        )

    numeric(10_000_000, 4, "pandas", pd.DataFrame)
    numeric(500_000, 100, "pandas", pd.DataFrame)
    numeric(2_000_000, 32, "Polars", pl.DataFrame)
    numeric(2_000_000, 32, "Arrow", pa.table)

    few, many = (
        {
            "y": rng.random(10**7),
            "x": rng.random(10**7),
            "g": pd.Categorical(rng.integers(levels, size=10**7)),
        }
        for levels in (10, 1000)
    )
    report.compare(
        "10,000,000 rows, 1,000 levels",
        lambda: lf.ols("y ~ x + g", many),
        {"our 10 levels": lambda: lf.ols("y ~ x + g", few)},
        tolerance=None,
    )


def table(rng: np.random.Generator, n: int) -> pl.DataFrame:
    columns = {name: rng.standard_normal(n).round(6) for name in ["a", "b", "c", "d", "e", "f"]}
    labels = pl.Series([f"level {k}" for k in range(50)]).gather(rng.integers(50, size=n))
    return pl.DataFrame(
        {"y": (2 * columns["a"] + rng.standard_normal(n)).round(6), **columns, "g": labels}
    )


def readers(path: Path, columns: list[str]) -> dict[str, Side]:
    query = f"SELECT {', '.join(columns)} FROM '{path}'"
    sides: dict[str, Side] = {"DuckDB reading": lambda: duckdb.sql(query).to_arrow_table().num_rows}
    if path.suffix == ".parquet":
        sides["pyarrow reading"] = lambda: pq.read_table(path, columns=columns).num_rows
        sides["Polars reading"] = lambda: pl.read_parquet(path, columns=columns).height
    else:
        options = pyarrow.csv.ConvertOptions(include_columns=columns)
        sides["pyarrow reading"] = lambda: (
            pyarrow.csv.read_csv(path, convert_options=options).num_rows
        )
        sides["Polars reading"] = lambda: pl.read_csv(path, columns=columns).height
    return sides


def file_speed(report: Report, path: Path, columns: list[str]) -> None:
    formula = f"y ~ {' + '.join(columns[1:])}"
    case = f"{path.suffix[1:]}, {path.stat().st_size / 1e6:.0f} MB, {formula}"
    results = report.compare(
        case,
        lambda: lf.ols(formula, path).coef[1],
        readers(path, columns),
        tolerance=None,
        target=1 / 1.3,
        rounds=2,
    )
    require_close(results["linfast"].answer, 2, 0.01, case)


def peak_megabytes(path: Path) -> float:
    program = (
        "import linfast, re, sys; linfast.ols('y ~ .', sys.argv[1]);"
        "print(re.findall(r'VmHWM:\\s*(\\d+)', open('/proc/self/status').read())[0])"
    )
    return int(subprocess.check_output([sys.executable, "-c", program, path])) / 1024


def write_repeated(data: pl.DataFrame, path: Path, times: int) -> Path:
    if path.suffix == ".parquet":
        with pq.ParquetWriter(path, (rows := data.to_arrow()).schema) as writer:
            for _ in range(times):
                writer.write_table(rows)
    else:
        header, _, body = data.write_csv().encode().partition(b"\n")
        with path.open("wb") as file:
            file.writelines([header, b"\n", *[body] * times])
    return path


def run(report: Report) -> None:
    rng = np.random.default_rng()
    report.comparisons("Frames and files")
    frames(report, rng)
    data = table(rng, 1_000_000)
    with tempfile.TemporaryDirectory() as folder:
        for name in ("data.parquet", "data.csv"):
            path = write_repeated(data, Path(folder, name), 4)
            file_speed(report, path, USED)
            file_speed(report, path, [*USED, "g"])
        if sys.platform != "linux":
            return
        report.table(
            "Peak memory of a process that fits every column. Target: 500 MB",
            "format",
            "file",
            "peak",
        )
        for name in ("data.parquet", "data.csv"):
            for times in (4, 40):
                path = write_repeated(data, Path(folder, name), times)
                report.row(
                    path.suffix[1:],
                    f"{path.stat().st_size / 1e6:,.0f} MB",
                    f"{peak_megabytes(path):.0f} MB",
                )
