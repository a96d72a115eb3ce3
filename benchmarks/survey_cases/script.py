"""What a user would write in place of the `linfast` command. Each job imports only what it needs.

script.py numpy|polars_ds FILE, or script.py predict FILE COEFFICIENTS OUTPUT
"""

import json
import sys

import polars as pl


def by_numpy(frame: pl.DataFrame, names: list[str]) -> tuple[list[float], list[float]]:
    import numpy as np

    design = frame.select(pl.lit(1.0, pl.Float64).alias("1"), *names, "y").to_numpy()
    if "w" in frame.columns:
        design = design * np.sqrt(frame["w"].to_numpy().astype(float))[:, None]
    triangle = np.linalg.qr(design, mode="r")
    inverse = np.linalg.inv(triangle[:-1, :-1])
    sigma = abs(triangle[-1, -1]) / np.sqrt(len(design) - len(inverse))
    return list(inverse @ triangle[:-1, -1]), list(sigma * np.linalg.norm(inverse, axis=1))


def by_polars_ds(frame: pl.DataFrame, names: list[str]) -> tuple[list[float], list[float]]:
    import polars_ds

    root = pl.col("w").sqrt() if "w" in frame.columns else None
    if root is None:
        report = polars_ds.lin_reg_report(*names, target="y", add_bias=True)
    else:
        scaled = (pl.col(name) * root for name in names)
        report = polars_ds.lin_reg_report(*scaled, root, target=pl.col("y") * root)
    found = frame.select(report).to_series().struct.unnest()[list(range(-1, len(names)))]
    return found["beta"].to_list(), found["std_err"].to_list()


def main(job: str, path: str, coef: str = "", output: str = "") -> None:
    table = getattr(pl, f"scan_{path.rpartition('.')[2]}")(path)
    names = [name for name in table.collect_schema() if name.startswith("x")]
    if job == "predict":
        intercept, *slopes = json.loads(coef)
        total = sum((pl.col(n) * b for n, b in zip(names, slopes, strict=True)), intercept)
        table = table.select(prediction=total)
        if output.endswith(".csv"):
            table.sink_csv(output, null_value="NA")
        else:
            table.sink_parquet(output)
        return
    fit = by_numpy if job == "numpy" else by_polars_ds
    found, stderr = fit(table.drop_nulls().collect(), names)
    print(json.dumps({"coef": found, "stderr": stderr}))


if __name__ == "__main__":
    main(*sys.argv[1:])
