"""CSV files. DuckDB parses them, and is told the layout and the types.

Left to guess, it would round a late 1.5 in a column of whole numbers, miss quotes that start late,
and take a title or a ragged row for the header.
"""

import collections
import csv
import dataclasses
import functools
import glob
import gzip
import io
import os
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from linfast import _core
from linfast._data.tables import ArrowTable, Table
from linfast._data.values import Labels, Values, as_times, read_time
from linfast._errors import check_choice, listed, require
from linfast._sources.csv_types import (
    STRAY_ADVICE,
    Conventions,
    Reading,
    choose_reading,
    decimal_mark,
    quote_text,
    to_label,
)
from linfast._sources.readers import Request

_HEAD_CHARACTERS = 1 << 16
_HEAD_LINES = 50
_BUFFER_BYTES = 1 << 22  # what DuckDB gives one thread at a time
_SETTINGS = {"autoinstall_known_extensions": False, "temp_directory": ""}
_CODECS = {"utf-8": "utf-8-sig", "utf-16": "utf-16", "latin-1": "latin-1"}


@dataclasses.dataclass(frozen=True)
class CSV:
    """A CSV file, or a glob of them, with what the file itself cannot tell.

    `decimal` is "." or ","; the other is then the thousands separator. `encoding` is "utf-8",
    "utf-16" or "latin-1". `missing` lists what stands for a missing value, beside an empty cell.
    """

    path: str | os.PathLike[str]
    _: dataclasses.KW_ONLY
    decimal: str | None = None
    encoding: str = "utf-8"
    missing: Sequence[str] = ("NA", "N/A", "n/a", "#N/A", "NULL", "null", "NaN")

    def __post_init__(self) -> None:
        check_choice("decimal", self.decimal or ".", (".", ","))
        check_choice("encoding", self.encoding, tuple(_CODECS))
        if isinstance(self.missing, str):
            object.__setattr__(self, "missing", (self.missing,))


class _Layout:
    """Where the table lies in the first lines of a file, supposing one separator."""

    def __init__(self, lines: list[str], separator: str) -> None:
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        numbered = [(reader.line_num, row) for row in reader]
        widths = collections.Counter(len(row) for _, row in numbered if any(row))
        width = max(widths, key=lambda w: (w > 1, widths[w]), default=0)
        full = [k for k, (_, row) in enumerate(numbered) if len(row) == width]
        columns_in_use = sum(any(numbered[k][1][j] for k in full) for j in range(width))

        def is_header(
            row: list[str],
        ) -> bool:  # a title fills few cells; an index column has no name
            filled = sum(map(bool, row))
            return 2 * filled > columns_in_use or (filled == 1 and all(row[1:]) and width > 1)

        header = next((k for k in full if is_header(numbered[k][1])), None)
        self.separator = separator
        self.names = [] if header is None else [name.strip() for name in numbered[header][1]]
        self.skipped_rows = header or 0
        self.line_end = (
            "\\r\\n" if header and lines[numbered[header][0] - 1].endswith("\r\n") else None
        )
        self.rows = [numbered[k][1] for k in full if header is not None and k > header]
        self.merit = (len(self.names) > 1, len(self.rows))


@functools.cache
def _shared_database(duckdb: Any, process: int) -> Any:
    """For small files, which take less time to read than a database takes to start.

    It has no threads of its own, because a forked child would crash in closing it.
    """
    return duckdb.connect(config=_SETTINGS | {"threads": 1, "async_threads": 0})


class CsvFile:
    def __init__(self, path: str, options: CSV | None = None) -> None:
        self._duckdb = require("duckdb", "frames", "Reading CSV")
        require("pyarrow", "frames", "Reading CSV")
        self._path, self._options = path, options or CSV(path)
        self._missing = {"", *self._options.missing}
        self._compressed = path.lower().endswith(".gz")
        try:
            with (
                self._open() as raw,
                io.TextIOWrapper(raw, _CODECS[self._options.encoding], newline="") as text,
            ):
                lines = text.readlines(_HEAD_CHARACTERS)
                lines += (text.readline() for _ in range(_HEAD_LINES - len(lines)))
        except UnicodeError:
            raise self._wrong_encoding() from None
        layouts = (_Layout(lines[:_HEAD_LINES], separator) for separator in "\t;|,")
        self._layout = _Layout(lines, max(layouts, key=lambda layout: layout.merit).separator)
        if any(f"{self._layout.separator} " in line for line in lines):
            self._missing |= {f" {marker}" for marker in self._missing}
        if not self._layout.names:
            raise ValueError("it has no header row.")

    def _open(self) -> Any:
        return (gzip.open if self._compressed else open)(self._path, "rb")

    def _wrong_encoding(self) -> ValueError:
        return ValueError(
            f"it is not {self._options.encoding} text. Save it as UTF-8, or name its encoding: "
            "lf.CSV(path, encoding='latin-1'), or --encoding on the command line."
        )

    def names(self) -> list[str]:
        return [name for name in self._layout.names if name]

    def tables(self, request: Request, batch_rows: int) -> Iterator[Table]:
        if self._compressed:  # DuckDB does not check the checksum
            with self._open() as file:
                while file.read(1 << 22):
                    pass
        try:
            with self._connect(request.threads) as database:
                database.execute("SET enable_progress_bar = false")
                readings = self._readings(database, request)
                if any("TIMESTAMPTZ" in reading.sql for reading in readings.values()):
                    database.execute("SET TimeZone = 'UTC'")  # which is slow to load
                for batch in database.sql(self._query(readings, request.every_row)).to_arrow_reader(
                    batch_rows
                ):
                    table = _CsvTable(batch.rename_columns(request.columns))
                    table.readings = {self._layout.names[j]: r for j, r in readings.items()}
                    table.missing, table.path = self._missing, self._path
                    yield table
        except (self._duckdb.Error, OSError) as error:
            raise self._explain(str(error)) from error

    def _connect(self, threads: int | None) -> Any:
        if os.path.getsize(self._path) <= _BUFFER_BYTES:
            return _shared_database(self._duckdb, os.getpid()).cursor()
        threads = threads or _core.default_threads()
        settings = _SETTINGS | {"threads": threads}
        if not self._compressed and self._options.encoding == "utf-8":
            # Where it can seek, DuckDB keeps about a tenth of the buffers that it has parsed, until
            # it meets its limit. This one is about twice what the costliest columns need.
            megabytes = 64 + threads * (24 + len(self._layout.names) // 4)
            settings["memory_limit"] = f"{megabytes}MiB"
        return self._duckdb.connect(config=settings)

    def _readings(self, database: Any, request: Request) -> dict[int, Reading]:
        """How to read each of the requested columns, by its position."""
        names, layout = self._layout.names, self._layout
        if repeated := [name for name in request.columns or () if names.count(name) > 1]:
            raise ValueError(f"it has more than one column named {listed(repeated)}.")
        # Other columns may hold anything, such as version numbers.
        numbers = [
            names.index(name) for name in request.columns or () if name not in request.labels
        ]
        proven = decimal_mark({row[j].strip() for row in layout.rows[:200] for j in numbers})
        conventions = Conventions(self._missing, self._options.decimal, proven, layout.separator)
        readings = {}
        for name in request.columns or ():
            j = names.index(name)
            cells = [row[j] for row in layout.rows]
            if all(cell.strip() in self._missing for cell in cells):
                first_values = (
                    f"SELECT c{j} FROM {self._source({})} WHERE trim(c{j}) <> '' LIMIT 1000"
                )
                cells += (cell for (cell,) in database.sql(first_values).fetchall())
            readings[j] = choose_reading(f"c{j}", name, cells, conventions, name in request.labels)
        return readings

    def _source(self, readings: dict[int, Reading]) -> str:
        layout = self._layout
        types = {j: reading.stored for j, reading in readings.items()}
        columns = ", ".join(f"c{j}: '{types.get(j, 'VARCHAR')}'" for j in range(len(layout.names)))
        options = {
            "columns": f"{{{columns}}}",
            "auto_detect": "false",
            "hive_partitioning": "false",
            "header": "true",
            "skip": layout.skipped_rows,
            "delim": quote_text(layout.separator),
            "quote": quote_text('"'),
            "escape": quote_text('"'),
            "nullstr": f"[{', '.join(map(quote_text, sorted(self._missing)))}]",
            "encoding": quote_text(self._options.encoding),
            "compression": quote_text("gzip" if self._compressed else "none"),
            "buffer_size": _BUFFER_BYTES,
        }
        if layout.line_end:  # a title may hold a line break of another kind
            options["new_line"] = quote_text(layout.line_end)
        path = quote_text(glob.escape(os.path.abspath(self._path)))
        return (
            f"read_csv({path}, {', '.join(f'{name} = {value}' for name, value in options.items())})"
        )

    def _query(self, readings: dict[int, Reading], every_row: bool) -> str:
        query = (
            f"SELECT {', '.join(reading.sql for reading in readings.values())} FROM"
            f" {self._source(readings)}"
        )
        if every_row or all(map(any, self._layout.rows)):
            return query
        cells = ", ".join(f"c{j}" for j in range(len(self._layout.names)))
        return (  # a spreadsheet saves a blank row as separators
            f"{query} WHERE concat({cells}) <> ''"
        )

    def _explain(self, message: str) -> ValueError:
        if "Invalid unicode" in message:
            return self._wrong_encoding()
        line = re.search(r"Line: (\d+)", message)
        where = f"line {line[1]}" if line else "a line"
        if re.search(r"Original Line: [ \t]+$", message, re.MULTILINE):
            return ValueError(f"{where} holds only spaces. Remove them, or the line.")
        if "invalid state" in message:
            return ValueError("its line endings are mixed (CRLF and LF), or a quote is misplaced.")
        if cell := re.search(r'column "c(\d+)"\. Could not convert string "(.*)" to', message):
            name = self._layout.names[int(cell[1])]
            return ValueError(
                f"column {name!r} holds numbers, but {where} has {cell[2]!r}. {STRAY_ADVICE}"
            )
        if cells := re.search(r"Expected Number of Columns: (\d+) Found: (\d+)", message):
            relation = "fewer" if int(cells[2]) < int(cells[1]) else "more"
            return ValueError(
                f"{where} has {relation} than the header's {cells[1]} cells. The file may be cut"
                " off or damaged."
            )
        return ValueError(
            " ".join(message.partition("Possible")[0].split()).removeprefix("Invalid Input Error: ")
        )


class _CsvTable(ArrowTable):
    """Tidies each distinct label once, and not each cell."""

    readings: dict[str, Reading]
    missing: set[str]
    path: str

    def pieces(self, names: Sequence[str], most_rows: int) -> Iterator[Table]:
        yield self

    def holds_integers(self, name: str) -> bool:
        return self.readings[name].is_whole

    def column(self, name: str) -> Values:
        """A key that holds dates is dates. A category keeps them as they are written."""
        values = self.factor_column(name)
        if self.readings[name].is_time and isinstance(values := as_times(values), Labels):
            odd = next(text for text in values.values if text and not read_time(text))
            raise ValueError(
                f"Cannot read {self.path!r}: column {name!r} holds dates, but a later row has"
                f" {odd!r}. {STRAY_ADVICE}"
            )
        return values

    def factor_column(self, name: str) -> Values:
        values = super().column(name)
        if not isinstance(values, Labels):
            return values
        decimal = self.readings[name].decimal
        labels = [to_label(text, decimal, self.missing) for text in values.values]
        if None not in labels:
            return values._replace(values=labels)
        codes = values.look_up(
            [-1 if label is None else k for k, label in enumerate(labels)], -1, np.int32
        )
        return Labels(codes, ["" if label is None else label for label in labels])
