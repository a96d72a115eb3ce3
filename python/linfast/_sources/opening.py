"""The one way in for data: recognises a container, and gives its source."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from linfast._data.tables import as_table, check_indexes, is_instance
from linfast._design.base import Piece
from linfast._errors import require
from linfast._sources.csv import CSV
from linfast._sources.files import FileReader
from linfast._sources.partitions import PartitionedSource, Partitions
from linfast._sources.readers import (
    ArrowStreamReader,
    Part,
    PartsReader,
    PolarsLazyReader,
    Reader,
    Request,
)
from linfast._sources.source import Source


def is_partitioned(data: Any) -> bool:
    return type(data) is not np.ndarray and (
        is_instance(data, "dask.array", "Array")
        or is_instance(data, "dask.dataframe", "DataFrame", "Series")
        or is_instance(data, "pyspark.sql", "DataFrame")
    )


def open_partitions(x: Any, y: Any, per_row: Mapping[str, Any]) -> Partitions | None:
    """None if X is not spread over workers."""
    if not is_partitioned(x):
        return None
    if is_instance(x, "pyspark.sql", "DataFrame"):
        require("pyarrow", "spark", "A Spark frame")
        from linfast._sources.spark import SparkPartitions

        return SparkPartitions(x, y, per_row)
    from linfast._sources.dask import open_dask

    return open_dask(x, y, per_row)


def _is_path(data: Any) -> bool:
    return isinstance(data, str | os.PathLike | CSV)


def open_tables(data: Any) -> Reader | None:
    """A reader of named columns, or None if the data is not of such a kind."""
    if (table := as_table(data)) is not None:
        return PartsReader([Part(table)], table.rows)
    if _is_path(data):
        return FileReader([data])
    if isinstance(data, list | tuple) and data and all(map(_is_path, data)):
        return FileReader(data)
    if is_instance(data, "polars", "LazyFrame"):
        return PolarsLazyReader(data)
    if hasattr(data, "__arrow_c_stream__") and not hasattr(data, "__array__"):
        return ArrowStreamReader(data)
    if isinstance(data, Iterable) and not hasattr(data, "__array__") and not hasattr(data, "shape"):
        return (
            None
            if isinstance(data, Sequence) and not (data and as_table(data[0]))
            else PartsReader(_Frames(data), None, data)
        )
    return None


class _Frames:
    def __init__(self, frames: Iterable[Any]) -> None:
        self._frames = frames

    def __iter__(self) -> Iterator[Part]:
        for number, frame in enumerate(self._frames):
            table = as_table(frame)
            if table is None and not isinstance(frame, np.ndarray):
                raise TypeError(
                    f"Chunk {number} is a {type(frame).__name__}, but must be a frame or a dict of"
                    " arrays."
                )
            yield Part(table or frame, origin=f" of chunk {number}")


class _Chunks:
    def __init__(self, chunks: Iterable[Any]) -> None:
        self._chunks = chunks

    def __iter__(self) -> Iterator[Part]:
        for number, chunk in enumerate(self._chunks):
            if not isinstance(chunk, tuple | list) or len(chunk) not in (2, 3) or chunk[1] is None:
                raise TypeError(
                    "Without y, each item must be a chunk (X, y) or (X, y, weights), but item"
                    f" {number} is not."
                )
            yield Part(*chunk)._replace(origin=f" of chunk {number}")


def open_formula_data(data: Any, per_row: Mapping[str, Any], progress: bool | None) -> Source:
    partitions = open_partitions(data, None, per_row)
    if partitions and partitions.has_names:
        return PartitionedSource(partitions)
    if (reader := open_tables(data)) is None:
        raise TypeError(
            "A formula needs named columns: a frame, a dict of arrays, an Arrow stream, an"
            " iterable of frames, or the path of a Parquet, Arrow or CSV file. The data is"
            f" {'missing' if data is None else f'a {type(data).__name__}'}."
        )
    check_indexes({"the data": data, **per_row})
    return Source(reader, per_row, progress)


def open_pair(x: Any, y: Any, per_row: Mapping[str, Any], progress: bool | None) -> Source:
    """X and y, or chunks of them if there is no y."""
    if y is not None:
        if _is_path(y):
            raise TypeError(
                "y is text. To name columns or read a file, pass a formula first: ('y ~ a + b',"
                " data)."
            )
        if partitions := open_partitions(x, y, per_row):
            return PartitionedSource(partitions)
        check_indexes({"X": x, "y": y, **per_row})
        return Source(
            PartsReader(
                [Part(x, y)],
                x.shape[0]
                if hasattr(x, "shape") and len(x.shape) and hasattr(x, "__len__")
                else None,
            ),
            per_row,
            progress,
        )
    if hasattr(x, "shape") or hasattr(x, "columns") or as_table(x) or not isinstance(x, Iterable):
        raise TypeError(
            "y is missing. Pass (X, y), an iterable of (X, y) chunks, or a formula and its data."
        )
    return Source(PartsReader(_Chunks(x), None, x), per_row, progress)


class _NewData(Source):
    def pieces(self, request: Request) -> Iterator[Piece]:
        return super().pieces(request._replace(every_row=True))


def open_new_data(x: Any, y: Any, per_row: Mapping[str, Any]) -> Source:
    """Rows to predict for. Files and streams serve as X."""
    if partitions := open_partitions(x, y, per_row):
        return PartitionedSource(partitions)
    check_indexes({"X": x, "y": y, **per_row})
    reader = open_tables(x) if y is None else None
    return _NewData(reader or PartsReader([Part(x, y)], None), per_row, None)
