"""Readers of data that is in memory or comes as a stream."""

import abc
import itertools
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from linfast._data.tables import (
    PIECE_ROWS,
    ArrowTable,
    as_table,
    check_columns,
    coalesce,
    data_columns,
    is_instance,
)
from linfast._errors import require


class Request(NamedTuple):
    """What a pass needs of a table."""

    columns: list[str] | None = None  # None for all
    computes: bool = False  # it needs memory for each row at hand
    labels: frozenset[str] = frozenset()  # columns that are only ever categories or keys
    threads: int = 0
    every_row: bool = False  # its output must line up with the rows, blank ones included
    sparse: bool = False  # it takes a sparse X as it is, not written out a few rows at a time
    numbered: bool = False  # it needs each piece's position


class Part(NamedTuple):
    """Rows as the user, or a file, gives them."""

    x: Any
    y: Any = None
    weights: Any = None
    origin: str = ""
    start: int = 0


class Reader(abc.ABC):
    rows: int | None = None  # if known beforehand
    replayable = True
    fresh_buffers = False  # a part stays as it is when the next one is read

    @abc.abstractmethod
    def names(self) -> list[str]:
        """The columns of a table."""

    @abc.abstractmethod
    def parts(self, request: Request) -> Iterable[Part]: ...


class PartsReader(Reader):
    """`behind` is the user's iterable, if the parts come from one."""

    def __init__(self, parts: Iterable[Part], rows: int | None, behind: object = None) -> None:
        self._parts, self.rows = parts, rows
        self.replayable = not isinstance(behind, Iterator)
        self._begun: Iterable[Part] | None = None

    def names(self) -> list[str]:
        rest = iter(self.parts(Request()))
        if (first := next(rest, None)) is None:
            raise ValueError("The data has no rows: the iterable is empty.")
        self._begun = itertools.chain([first], rest)
        if (table := as_table(first.x)) is None:
            raise TypeError("A formula needs named columns, but chunk 0 is an array.")
        return table.names

    def parts(self, request: Request) -> Iterable[Part]:
        begun, self._begun = self._begun, None
        return begun or self._parts


def numbered(tables: Iterable[Any], origin: str = "") -> Iterator[Part]:
    start = 0
    for table in tables:
        yield Part(table, origin=origin, start=start)
        start += table.rows


class PolarsLazyReader(Reader):
    def __init__(self, query: Any) -> None:
        self._query = query

    def names(self) -> list[str]:
        return list(self._query.collect_schema().names())

    def parts(self, request: Request) -> Iterable[Part]:
        import polars

        columns = request.columns or self.names()
        check_columns(columns, self.names())
        query = self._query.select(polars.nth([self.names().index(name) for name in columns]))
        return numbered(map(as_table, query.collect_batches(chunk_size=PIECE_ROWS)))


class ArrowStreamReader(Reader):
    """Anything that offers Arrow's C stream interface."""

    def __init__(self, stream: Any) -> None:
        self._arrow = require("pyarrow", "frames", "An Arrow stream")
        self._stream = stream
        self._is_query = is_instance(stream, "duckdb", "DuckDBPyRelation")
        self.replayable = not isinstance(stream, Iterator | self._arrow.RecordBatchReader)
        self._begun: Any = None

    def names(self) -> list[str]:
        if self._is_query:
            return list(self._stream.columns)
        self._begun = self._begun or self._arrow.RecordBatchReader.from_stream(self._stream)
        return data_columns(self._begun.schema)

    def parts(self, request: Request) -> Iterable[Part]:
        columns = request.columns or self.names()
        check_columns(columns, self.names())
        if self._is_query:
            batches = self._stream.project(", ".join(map(quote_name, columns))).to_arrow_reader(
                PIECE_ROWS
            )
        else:
            batches, self._begun = self._begun, None
        return numbered(map(ArrowTable, coalesce(batch.select(columns) for batch in batches)))


def quote_name(name: str) -> str:
    """As an SQL identifier."""
    return '"' + name.replace('"', '""') + '"'
