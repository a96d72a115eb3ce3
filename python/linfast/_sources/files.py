"""Parquet, Arrow IPC and CSV files, read on another thread while the rows at hand are summed."""

import contextlib
import glob
import os
from collections.abc import Generator, Iterator, Sequence
from typing import Any, Protocol

from linfast._data.tables import (
    PIECE_ROWS,
    ArrowTable,
    Table,
    check_columns,
    coalesce,
    data_columns,
)
from linfast._errors import require
from linfast._sources.csv import CSV, CsvFile
from linfast._sources.readers import Part, Reader, Request, numbered

_PIECE_VALUES = 1 << 21


class _File(Protocol):
    def names(self) -> list[str]: ...
    def tables(self, request: Request, batch_rows: int) -> Iterator[Table]: ...


class _PlainTextTable(ArrowTable):
    """Text that was read as a dictionary only for speed."""

    text_columns: frozenset[str] = frozenset()

    def column(self, name: str) -> Any:
        values: Any = super().column(name)
        return values._replace(declared=False) if name in self.text_columns else values


class _ParquetFile:
    def __init__(self, path: str) -> None:
        self._parquet = require("pyarrow.parquet", "frames", "Reading Parquet")
        self._path = path
        self._schema = self._parquet.read_schema(path)

    def names(self) -> list[str]:
        return data_columns(self._schema)

    def tables(self, request: Request, batch_rows: int) -> Iterator[Table]:
        text = [
            field.name
            for field in self._schema
            if str(field.type) in ("string", "large_string", "string_view")
        ]
        with self._parquet.ParquetFile(
            self._path,
            read_dictionary=text,
            pre_buffer=False,
            buffer_size=1 << 20,
            page_checksum_verification=True,
        ) as file:
            for batch in coalesce(
                file.iter_batches(
                    batch_rows, columns=request.columns, use_threads=request.threads != 1
                )
            ):
                table = _PlainTextTable(batch)
                table.text_columns = frozenset(text)
                yield table


class _IpcFile:
    def __init__(self, path: str) -> None:
        self._arrow = require("pyarrow", "frames", "Reading Arrow files")
        self._path = path
        with self._open(None) as reader:
            self._schema = reader.schema

    @contextlib.contextmanager
    def _open(self, fields: list[int] | None) -> Iterator[Any]:
        ipc = self._arrow.ipc
        with self._arrow.OSFile(self._path) as file:
            opener = ipc.open_file if file.read_at(6, 0) == b"ARROW1" else ipc.open_stream
            file.seek(0)
            yield opener(file, options=ipc.IpcReadOptions(included_fields=fields))

    def names(self) -> list[str]:
        return data_columns(self._schema)

    def tables(self, request: Request, batch_rows: int) -> Iterator[Table]:
        with self._open(sorted(map(self._schema.names.index, request.columns or ()))) as reader:
            batches = (
                map(reader.get_batch, range(reader.num_record_batches))
                if hasattr(reader, "get_batch")
                else reader
            )
            for batch in coalesce(batches):
                batch.validate(full=True)  # the core trusts the buffers' lengths
                yield ArrowTable(batch)


_KINDS: dict[str, Any] = {
    **dict.fromkeys([".parquet", ".pq"], _ParquetFile),
    **dict.fromkeys([".arrow", ".arrows", ".feather", ".ipc"], _IpcFile),
    **dict.fromkeys(
        [base + packed for base in (".csv", ".tsv", ".txt") for packed in ("", ".gz")], CsvFile
    ),
}


def _kind_of(path: str) -> Any:
    return next((kind for suffix, kind in _KINDS.items() if path.lower().endswith(suffix)), None)


def is_binary_table(path: str) -> bool:
    return _kind_of(path) not in (None, CsvFile)


def expand(pattern: str | os.PathLike[str]) -> list[str]:
    """The file itself, the data files under a folder, or the files that a glob matches, sorted."""
    path = os.path.expanduser(os.fspath(pattern))
    if os.path.isfile(path):
        return [path]
    if os.path.isdir(path):
        found = list(
            filter(_kind_of, glob.glob(os.path.join(glob.escape(path), "**"), recursive=True))
        )
    else:
        found = glob.glob(path, recursive=True)
    if not (found := sorted(filter(os.path.isfile, found))):
        raise FileNotFoundError(f"There is no data file at {path!r}.")
    return found


class FileReader(Reader):
    fresh_buffers = True

    def __init__(self, patterns: Sequence[Any]) -> None:
        self._files = [
            (path, pattern if isinstance(pattern, CSV) else None)
            for pattern in patterns
            for path in expand(pattern.path if isinstance(pattern, CSV) else pattern)
        ]
        for path, options in self._files:
            if options is None and _kind_of(path) is None:
                raise ValueError(
                    f"The kind of {path!r} is unknown. Its name must end in one of"
                    f" {', '.join(_KINDS)}. Unpack an archive first; for a CSV file by another"
                    " name, pass lf.CSV(path)."
                )
        self._first: _File | None = None

    def _open(self, number: int) -> _File:
        path, options = self._files[number]
        if number == 0 and self._first:
            return self._first
        with _naming(path):
            file: _File = CsvFile(path, options) if options else _kind_of(path)(path)
        self._first = self._first or file
        return file

    def names(self) -> list[str]:
        return self._open(0).names()

    def parts(self, request: Request) -> Iterator[Part]:
        return _read_ahead(self._read(request._replace(columns=request.columns or self.names())))

    def _read(self, request: Request) -> Generator[Part]:
        columns = request.columns or []
        batch_rows = max(1024, min(PIECE_ROWS, _PIECE_VALUES // len(columns)))
        for number, (path, _) in enumerate(self._files):
            file = self._open(number)
            with _naming(path):
                check_columns(columns, file.names())
                yield from numbered(file.tables(request, batch_rows), f" of {path!r}")


@contextlib.contextmanager
def _naming(path: str) -> Iterator[None]:
    """Each library has errors of its own, and few of them name the file."""
    try:
        yield
    except ImportError, MemoryError, PermissionError:
        raise
    except Exception as error:
        raise ValueError(f"Cannot read {path!r}: {error}") from error


def _read_ahead(parts: Generator[Part]) -> Iterator[Part]:
    from concurrent.futures import ThreadPoolExecutor

    with contextlib.closing(parts), ThreadPoolExecutor(1, "linfast-reader") as reader:
        coming = reader.submit(next, parts, None)
        while (part := coming.result()) is not None:
            coming = reader.submit(next, parts, None)
            yield part
