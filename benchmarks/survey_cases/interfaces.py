"""The ways to hold a problem. Each calls linfast, and gets the data out for a peer.

A peer calls these methods while it is timed, so reading and converting count against it.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

import linfast as lf
from survey_cases.data import Draw, Rows, generate


class Data:
    forms: ClassVar[tuple[str, ...]]

    def __init__(self, draw: Draw, folder: Path) -> None:
        self.draw, self.folder = draw, folder
        self.names = [f"x{j}" for j in range(draw.columns)]
        self.weights = "w" if draw.weighted else None
        self.hold(generate(draw))

    def hold(self, rows: Rows) -> None:
        """Sets `new` and `key`: what linfast takes in `predict`, and as `by` or `cluster`."""
        self.rows, self.new, self.key = rows, rows.X, rows.g

    def call(self, function: Callable[..., Any], terms: str = "", **options: Any) -> Any:
        """Runs a linfast model. `terms` replaces the plain sum in a formula."""
        missing = "drop" if self.draw.missing else None
        return function(self.new, self.rows.y, weights=self.rows.w, missing=missing, **options)

    def matrix(self) -> np.ndarray:
        """X alone."""
        return self.rows.X

    def arrays(self) -> Rows:
        return self.rows._replace(X=self.matrix())

    def table(self) -> pl.LazyFrame:
        """The columns x0, x1, ..., y, w and g, with nulls for missing values."""
        return pl.DataFrame(self._columns(self.arrays()), nan_to_null=self.draw.missing).lazy()

    def complete(self) -> Rows:
        rows = self.arrays()
        return rows.take(present(rows.X)) if self.draw.missing else rows

    def complete_table(self) -> pl.LazyFrame:
        return self.table().drop_nulls() if self.draw.missing else self.table()

    def _columns(self, rows: Rows) -> dict[str, Any]:
        return dict(zip(self.names, rows.X.T, strict=True)) | _others(rows)

    def _frame(self, columns: dict[str, Any]) -> Any:
        if self.draw.form == "pandas":
            return pd.DataFrame(columns)
        frame = pl.DataFrame(columns, nan_to_null=True)
        return frame.to_arrow() if self.draw.form == "Arrow" else frame


def present(X: np.ndarray) -> np.ndarray:
    """Flags the rows without a NaN. A product is quicker than `isnan(X).any(axis=1)`."""
    return ~np.isnan(X @ np.ones(X.shape[1], X.dtype))


def _others(rows: Rows) -> dict[str, Any]:
    return {name: part for name, part in zip("ywg", rows[1:], strict=True) if part is not None}


def _polars(frame: Any) -> pl.DataFrame:
    if isinstance(frame, pa.Table):
        return pl.from_arrow(frame, rechunk=False)
    return frame if isinstance(frame, pl.DataFrame) else pl.from_pandas(frame)


def _numpy_ready(frame: Any) -> Any:
    return _polars(frame) if isinstance(frame, pa.Table) else frame


class Arrays(Data):
    forms = ("row-major", "column-major", "strided")

    def hold(self, rows: Rows) -> None:
        X = rows.X if self.draw.form == "column-major" else np.ascontiguousarray(rows.X)
        if self.draw.form == "strided":
            X = np.pad(X, [(0, 0), (0, 1)])[:, :-1]
        super().hold(rows._replace(X=X))


class Chunks(Arrays):
    """Ten chunks, which linfast adds to a `Moments` and most peers must join."""

    def hold(self, rows: Rows) -> None:
        super().hold(rows)
        step = -(-self.draw.rows // 10)
        self.chunks = [self.rows.take(slice(i, i + step)) for i in range(0, self.draw.rows, step)]

    def call(self, function: Callable[..., Any], terms: str = "", **options: Any) -> Any:
        moments, missing = lf.Moments(), "drop" if self.draw.missing else None
        for chunk in self.chunks:
            moments.update(chunk.X, chunk.y, weights=chunk.w, missing=missing)
        return function(moments, **options)

    def arrays(self) -> Rows:
        parts = zip(*self.chunks, strict=True)
        return Rows(*(None if part[0] is None else np.concatenate(part) for part in parts))


class Frame(Data):
    forms = ("pandas", "Polars", "Arrow")

    def hold(self, rows: Rows) -> None:
        super().hold(rows)
        self.new = self._frame(dict(zip(self.names, rows.X.T, strict=True)))

    def matrix(self) -> np.ndarray:
        return _numpy_ready(self.new).to_numpy()

    def table(self) -> pl.LazyFrame:
        others = (pl.Series(*column) for column in _others(self.rows).items())
        return _polars(self.new).lazy().with_columns(others)


class Formula(Data):
    """Peers pick the columns by hand, which is quicker than any other library's formulas."""

    forms = Frame.forms

    def hold(self, rows: Rows) -> None:
        self.new, self.key = self._frame(self._columns(rows)), "g"
        self.formula = f"y ~ {' + '.join(self.names)}"

    def call(self, function: Callable[..., Any], terms: str = "", **options: Any) -> Any:
        formula = f"y ~ {terms}" if terms else self.formula
        return function(formula, self.new, weights=self.weights, **options)

    def _read(self, columns: list[str] | None = None) -> Any:
        return _numpy_ready(self.new)

    def matrix(self) -> np.ndarray:
        return self._read(self.names)[self.names].to_numpy()

    def arrays(self) -> Rows:
        frame = self._read()
        others = (frame[name].to_numpy() if name in frame.columns else None for name in "ywg")
        return Rows(frame[self.names].to_numpy(), *others)

    def table(self) -> pl.LazyFrame:
        return _polars(self.new).lazy()


class File(Formula):
    """Peers read with Polars."""

    forms = ("parquet", "csv", "ipc")

    def hold(self, rows: Rows) -> None:
        super().hold(rows)
        frame, self.new = self.new, str(self.folder / f"{self.draw.rows}.{self.draw.form}")
        getattr(frame, f"write_{self.draw.form}")(self.new)

    def _read(self, columns: list[str] | None = None) -> Any:
        return self.table().select(columns or pl.all()).collect()

    def table(self) -> pl.LazyFrame:
        return getattr(pl, f"scan_{self.draw.form}")(self.new)


INTERFACES: dict[str, type[Data]] = {
    "arrays": Arrays,
    "frame": Frame,
    "formula": Formula,
    "file": File,
    "Moments": Chunks,
    "command line": File,
}
