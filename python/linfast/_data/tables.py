"""One view of the columns of pandas, Polars and Arrow tables and of dicts.

No library is imported unless the user's object comes from it.
"""

import abc
import collections
import functools
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from linfast._data.chunk import Column
from linfast._data.values import Labels, Values, from_numpy, settle
from linfast._errors import listed, suggestion

# Converting a piece of this many rows needs little memory, and costs far more than cutting it.
PIECE_ROWS = 1 << 18

_SHORT_VALUES = 1 << 14
_WIDE_INTEGERS = ("Int128", "UInt128")  # of Polars; NumPy has none


def is_instance(data: Any, module: str, *classes: str) -> bool:
    kind: Any = type(data)
    return _is_subclass(kind, module, classes)


@functools.lru_cache(1024)
def _is_subclass(kind: Any, module: str, classes: tuple[str, ...]) -> bool:
    library = sys.modules.get(module)
    return library is not None and any(issubclass(kind, getattr(library, c)) for c in classes)


def to_values(data: Any, what: str) -> Values:
    """One array or series of any library."""
    if type(data) is np.ndarray:
        return from_numpy(data, what)
    if is_instance(data, "pandas", "Series", "Index", "Categorical"):
        return _from_pandas(data, what)
    if is_instance(data, "polars", "Series"):
        return _from_polars(data, what)
    if is_instance(data, "pyarrow", "Array", "ChunkedArray"):
        return _from_arrow(data, what)
    if is_instance(data, "pandas.api.extensions", "ExtensionArray"):
        return _from_pandas(data, what)
    return from_numpy(data, what)


def _from_pandas(series: Any, what: str) -> Values:
    dtype = series.dtype
    if isinstance(dtype, np.dtype) and dtype.kind != "O":
        return from_numpy(series.to_numpy(), what)
    pandas, array = sys.modules["pandas"], getattr(series, "array", series)
    if isinstance(dtype, pandas.CategoricalDtype):
        return Labels(array.codes, dtype.categories.tolist(), declared=True, ordered=True)
    if isinstance(dtype, pandas.ArrowDtype):
        return _from_arrow(sys.modules["pyarrow"].array(array), what)
    if dtype.kind == "M":
        return from_numpy(array.tz_convert(None).to_numpy(), what)
    if dtype.kind in "fiub":
        stored = getattr(dtype, "numpy_dtype", np.float64)
        if not (missing := np.asarray(array.isna())).any():
            return Column(array.to_numpy(stored))
        return Column(array.to_numpy(stored, na_value=0), missing)
    try:
        codes, distinct = pandas.factorize(array)
    except TypeError as error:
        raise TypeError(f"{what} must hold one value a row: {error}.") from None
    return settle(Labels(codes, distinct.tolist()))


def _from_polars(series: Any, what: str) -> Values:
    polars, dtype = sys.modules["polars"], series.dtype
    if dtype.is_float():
        return Column(series.to_numpy())
    if dtype in (polars.String, polars.Categorical, polars.Enum):
        ordered = dtype == polars.Enum
        distinct = (
            dtype.categories if ordered else series.unique().drop_nulls().cast(polars.String).sort()
        )
        codes = series.cast(polars.Enum(distinct)).to_physical().cast(polars.Int32).fill_null(-1)
        return Labels(codes.to_numpy(), distinct.to_list(), dtype != polars.String, ordered)
    if str(dtype) in _WIDE_INTEGERS:
        narrow = series.cast(polars.Int64, strict=False)
        fits = narrow.null_count() == series.null_count()
        return _from_polars(narrow if fits else series.cast(polars.Float64), what)
    if dtype.is_decimal() or dtype == polars.Null:
        series = series.cast(polars.Float64)
    elif dtype == polars.Time:
        series = series.cast(polars.Duration("ns"))
    elif series.null_count() and (dtype.is_integer() or dtype == polars.Boolean):
        return Column(series.fill_null(strategy="zero").to_numpy(), series.is_null().to_numpy())
    elif dtype.is_nested():
        raise TypeError(f"{what} holds {dtype} values, but must hold one value a row.")
    return from_numpy(series.to_numpy(), what)


def _from_arrow(array: Any, what: str) -> Values:
    arrow = sys.modules["pyarrow"]
    if isinstance(array, arrow.ChunkedArray):
        array = array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
    kind, types = array.type, arrow.types
    if types.is_floating(kind):
        return _arrow_numbers(array, f"f{kind.byte_width}", what)
    if types.is_nested(kind):
        raise TypeError(f"{what} holds {kind} values, but must hold one value a row.")
    if types.is_decimal(kind) or types.is_null(kind):
        array = array.cast(arrow.float64())
    elif types.is_boolean(kind):
        missing = array.is_null().to_numpy(zero_copy_only=False) if array.null_count else None
        return Column(array.fill_null(False).to_numpy(zero_copy_only=False), missing)
    elif types.is_date(kind):
        array = array.cast(arrow.timestamp("ms"))
    elif types.is_time(kind):
        array = array.cast(arrow.time64("ns")).view(arrow.duration("ns"))
    elif not types.is_primitive(kind):
        return _arrow_labels(array)

    kind = array.type
    stored = f"M8[{kind.unit}]" if types.is_timestamp(kind) else kind.to_pandas_dtype()
    if types.is_duration(kind):
        stored = f"m8[{kind.unit}]"
    return _arrow_numbers(array, stored, what)


def _arrow_numbers(array: Any, stored: Any, what: str) -> Values:
    valid, data = array.buffers()
    values = np.frombuffer(data or b"", stored, array.offset + len(array))[array.offset :]
    column = from_numpy(values, what)
    if array.null_count and isinstance(column, Column):
        return column._replace(valid=np.frombuffer(valid, np.uint8), offset=array.offset)
    return column


def _arrow_labels(array: Any) -> Labels:
    arrow = sys.modules["pyarrow"]
    declared = arrow.types.is_dictionary(array.type)
    if not declared:
        array = array.dictionary_encode()
    if array.dictionary.null_count:
        array = array.dictionary_decode().dictionary_encode()
    indices = array.indices.cast(arrow.int32())
    codes = (indices.fill_null(-1) if indices.null_count else indices).to_numpy()
    return Labels(codes, array.dictionary.to_pylist(), declared, array.type.ordered)


class Table(abc.ABC):
    """Named columns of one length."""

    def __init__(self, data: Any, keys: Iterable[Any], rows: int) -> None:
        self._data, self.rows = data, rows
        keys = list(keys)
        self._keys = {str(key): key for key in keys}
        counts = collections.Counter(map(str, keys)) if len(self._keys) < len(keys) else {}
        self._repeated = {name for name, count in counts.items() if count > 1}

    @property
    def names(self) -> list[str]:
        return list(self._keys)

    def check(self, names: Iterable[str]) -> None:
        check_columns(names, self._keys)
        if repeated := self._repeated.intersection(names):
            raise ValueError(f"The data has more than one column named {listed(repeated)}.")

    def column(self, name: str) -> Values:
        if name not in self._keys or self._repeated:
            self.check((name,))
        return self._read(self._keys[name], f"Column {name!r}")

    def factor_column(self, name: str) -> Values:
        """The column as a formula takes it, where that differs from its use as a key."""
        return self.column(name)

    def holds_integers(self, name: str) -> bool:
        values = self.column(name)
        return isinstance(values, Column) and values.values.dtype.kind in "iu"

    def _read(self, key: Any, what: str) -> Values:
        return to_values(self._data[key], what)

    def pieces(self, names: Sequence[str], most_rows: int) -> Iterator[Table]:
        """Cuts the table, and finer than `most_rows` if a column cannot be read in place."""
        if self.rows > PIECE_ROWS and not all(self._is_view(self._keys[n]) for n in names):
            most_rows = min(most_rows, PIECE_ROWS)
        if self.rows <= most_rows:
            yield self
            return
        for start in range(0, self.rows, most_rows):
            yield self._slice([self._keys[name] for name in names], start, start + most_rows)

    @abc.abstractmethod
    def _is_view(self, key: Any) -> bool: ...

    @abc.abstractmethod
    def _slice(self, keys: list[Any], start: int, stop: int) -> Table: ...


def check_columns(names: Iterable[str], known: Mapping[str, Any] | Sequence[str]) -> None:
    for name in names:
        if name not in known:
            raise ValueError(
                f"The data has no column {name!r}. {suggestion(name, known, 'columns')}"
            )


class _PandasTable(Table):
    def __init__(self, frame: Any) -> None:
        super().__init__(frame, frame.columns.tolist(), len(frame))
        self._dtypes: dict[Any, Any] = {}
        self._floats: dict[Any, Column] = {}
        if frame.size <= _SHORT_VALUES and len(self._keys) > 2 and not self._repeated:
            # Making a series of each column would cost more than copying them all.
            kinds = set(frame.dtypes.array.to_numpy())
            if len(kinds) == 1 and (kind := kinds.pop()) in (np.float64, np.float32):
                columns = map(Column, frame.to_numpy(kind).T)
                self._floats = dict(zip(self._keys.values(), columns, strict=False))

    def _read(self, key: Any, what: str) -> Values:
        return self._floats.get(key) or super()._read(key, what)

    def _is_view(self, key: Any) -> bool:
        self._dtypes = self._dtypes or self._data.dtypes.to_dict()
        return isinstance(self._dtypes[key], np.dtype) and self._dtypes[key].kind != "O"

    def _slice(self, keys: list[Any], start: int, stop: int) -> Table:
        return _PandasTable(self._data.iloc[start:stop])


class _PolarsTable(Table):
    def __init__(self, frame: Any) -> None:
        super().__init__(frame, frame.columns, frame.height)

    def _read(self, key: Any, what: str) -> Values:
        return _from_polars(self._data.get_column(key), what)

    def _is_view(self, key: Any) -> bool:
        series = self._data[key]
        plain = series.dtype.is_float() or series.dtype.is_integer()
        plain = plain and str(series.dtype) not in _WIDE_INTEGERS
        return bool(plain and series.n_chunks() == 1 and not series.null_count())

    def _slice(self, keys: list[Any], start: int, stop: int) -> Table:
        return _PolarsTable(self._data[start:stop])


def data_columns(schema: Any) -> list[str]:
    """Of an Arrow schema, without the unnamed index that pandas stores beside them."""
    return [name for name in schema.names if not name.startswith("__index_level_")]


class ArrowTable(Table):
    """A record batch, or a table of several."""

    def __init__(self, table: Any) -> None:
        super().__init__(table, data_columns(table.schema), table.num_rows)

    def _is_view(self, key: Any) -> bool:
        column, types = self._data[key], sys.modules["pyarrow"].types
        plain = types.is_floating(column.type) or types.is_integer(column.type)
        return bool(plain and getattr(column, "num_chunks", 1) == 1)

    def _slice(self, keys: list[Any], start: int, stop: int) -> Table:
        return type(self)(self._data.select(keys).slice(start, stop - start))

    def pieces(self, names: Sequence[str], most_rows: int) -> Iterator[Table]:
        if not names or not hasattr(self._data, "to_batches") or self.rows == 0:
            yield from super().pieces(names, most_rows)
            return
        for table in coalesce(self._data.select(list(names)).to_batches()):
            yield from Table.pieces(type(self)(table), names, most_rows)


def coalesce(batches: Iterable[Any]) -> Iterator[Any]:
    """Joins runs of small Arrow record batches, which cost more to handle than to copy."""
    waiting: list[Any] = []
    rows = 0
    for batch in batches:
        waiting.append(batch)
        rows += batch.num_rows
        if rows >= PIECE_ROWS // 8:
            yield batch if len(waiting) == 1 else sys.modules["pyarrow"].Table.from_batches(waiting)
            waiting, rows = [], 0
    if waiting:
        yield sys.modules["pyarrow"].Table.from_batches(waiting)


class _DictTable(Table):
    def __init__(self, columns: Mapping[Any, Any], rows: int | None = None) -> None:
        if columns and all(
            isinstance(value, str) or not isinstance(value, Iterable) for value in columns.values()
        ):
            columns, rows = {key: [value] for key, value in columns.items()}, 1  # a single row
        if rows is None:
            lengths = {
                key: len(column)
                for key, column in columns.items()
                if hasattr(column, "__len__") and not isinstance(column, str)
            }
            if len(set(lengths.values())) > 1 or len(lengths) < len(columns):
                sizes = ", ".join(
                    f"{key!r} has {lengths.get(key, 'no')} rows" for key in list(columns)[:20]
                )
                raise ValueError(f"The columns must be arrays of one length, but {sizes}.")
            rows = max(lengths.values(), default=0)
            check_indexes({f"column {key!r}": column for key, column in columns.items()})
        super().__init__(columns, columns, rows)

    def _read(self, key: Any, what: str) -> Values:
        values = super()._read(key, what)
        if isinstance(values, Column) and values.values.ndim != 1:
            raise ValueError(
                f"{what} must have one dimension, but has shape {values.values.shape}."
            )
        return values

    def _is_view(self, key: Any) -> bool:
        return isinstance(self._data[key], np.ndarray) and self._data[key].dtype.kind in "fiubmM"

    def _slice(self, keys: list[Any], start: int, stop: int) -> Table:
        columns = {
            key: getattr(self._data[key], "iloc", self._data[key])[start:stop] for key in keys
        }
        return _DictTable(columns, min(stop, self.rows) - start)


def as_table(data: Any) -> Table | None:
    """None if the data is not a table in memory."""
    if isinstance(data, np.ndarray):
        names = data.dtype.names
        return None if names is None else _DictTable({name: data[name] for name in names})
    if isinstance(data, Table):
        return data
    if is_instance(data, "pandas", "DataFrame"):
        return _PandasTable(data)
    if is_instance(data, "polars", "DataFrame"):
        return _PolarsTable(data)
    if is_instance(data, "pyarrow", "Table", "RecordBatch"):
        return ArrowTable(data)
    return _DictTable(data) if isinstance(data, Mapping) else None


def series_name(data: Any) -> str | None:
    if is_instance(data, "pandas", "Series") or is_instance(data, "polars", "Series"):
        return None if data.name in (None, "") else str(data.name)
    return None


def check_indexes(arguments: Mapping[str, Any]) -> None:
    """Rows are matched by position, so pandas objects must agree on which row is where."""
    if "pandas" not in sys.modules:
        return
    indexed: list[tuple[str, Any]] = []
    for what, data in arguments.items():
        data = next(iter(data.values()), ()) if isinstance(data, dict) else data
        if is_instance(data, "pandas", "Series", "DataFrame"):
            indexed.append((what, data.index))
    for what, index in indexed[1:]:
        if len(index) == len(indexed[0][1]) and not index.equals(indexed[0][1]):
            raise ValueError(
                f"The index of {what} differs from that of {indexed[0][0]}. Align them with "
                ".reindex, or pass .to_numpy() to match their rows by position."
            )
