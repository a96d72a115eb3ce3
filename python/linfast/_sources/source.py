"""Any container as a stream of pieces, and a pass over them."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Protocol

from linfast._data.chunk import Column
from linfast._data.sparse import Sparse, as_sparse
from linfast._data.tables import (
    PIECE_ROWS,
    Table,
    as_table,
    check_indexes,
    series_name,
    to_values,
)
from linfast._data.values import Values, as_numbers
from linfast._design.base import Piece, Targets
from linfast._formula.formula import Formula
from linfast._sources.progress import with_progress
from linfast._sources.readers import (
    Part,
    Reader,
    Request,
)

# An array is cut only so that a long pass can show progress.
_ARRAY_PIECE_VALUES = 1 << 29

# Labels are numbered a piece at a time, which takes memory for each row of it.
_LABELLED_ROWS = 1 << 20

_NUMERIC = ("weights", "offset", "on")  # other arguments with a value a row are labels


class Mergeable(Protocol):
    """What a pass over partitions adds its rows to. One that absorbs sums gets no rows itself."""

    def sums(self) -> Any:
        """All that must travel from a worker. It can be pickled."""

    def absorb(self, sums: Any, /) -> None:
        """Takes in the sums of the rows that follow."""


class Source:
    """A reader's rows, joined with the arguments that have a value for each row."""

    is_partitioned = False
    first_row = 0  # the number of rows before these, if they are one partition of the data

    def __init__(self, reader: Reader, per_row: Mapping[str, Any], progress: bool | None) -> None:
        self.reader, self._progress = reader, progress
        self.named = {argument: data for argument, data in per_row.items() if isinstance(data, str)}
        self._arrays = {
            argument: _one_column(data, argument)
            for argument, data in per_row.items()
            if data is not None and argument not in self.named
        }
        if reader.rows is not None:
            self._check_lengths(reader.rows)

    def _check_lengths(self, rows: int, more: bool = False) -> None:
        for argument, values in self._arrays.items():
            if values.rows < rows or (values.rows > rows and not more):
                raise ValueError(
                    f"{argument} has {values.rows:,} rows, but the data has"
                    f" {'at least ' * more}{rows:,}."
                )

    def require_replayable(self, purpose: str) -> None:
        if not self.reader.replayable:
            raise TypeError(
                f"{purpose} reads the data more than once, but this is an iterator or stream that"
                " can be read only once. Pass a list, a file, or an object whose __iter__ starts"
                " afresh."
            )

    def require_one_place(self, purpose: str) -> None:
        """For work that needs `pieces`, because it cannot be done by `fold`."""

    def fold[Sink](
        self,
        request: Request,
        start: Callable[[], Sink],
        feed: Callable[[Sink, Iterator[Piece]], None],
        sink: Sink | None = None,
    ) -> Sink:
        """One pass, which adds all the rows to `sink`, or else to a new one from `start`.

        Both functions may be sent to workers, so they must not refer to the data, and the sink must
        be `Mergeable` unless `require_one_place` has been called.
        """
        sink = start() if sink is None else sink
        feed(sink, self.pieces(request))
        return sink

    def pieces(self, request: Request) -> Iterator[Piece]:
        return with_progress(self._pieces(self._widen(request)), self.reader.rows, self._progress)

    def _widen(self, request: Request) -> Request:
        """Asks also for the columns that arguments name."""
        if not self.named or request.columns is None:
            return request
        keys = [name for argument, name in self.named.items() if argument not in _NUMERIC]
        columns = list(dict.fromkeys([*request.columns, *self.named.values()]))
        return request._replace(
            columns=columns, labels=request.labels | (set(keys) - set(request.columns))
        )

    def _pieces(self, request: Request) -> Iterator[Piece]:
        done = 0
        labelled = any(argument not in _NUMERIC for argument in (*self._arrays, *self.named))
        for part in self.reader.parts(request):
            whole = _adapt(part)
            start = 0
            for x in _cut(whole.x, request, labelled):
                stop = start + x.rows
                piece = (
                    whole._replace(x=x) if x.rows == whole.rows else _slice(whole, x, start, stop)
                )
                if self._arrays or self.named:
                    self._check_lengths(done + x.rows, more=True)
                    piece = self._attach(piece, done)
                yield piece._replace(position=self.first_row + done) if request.numbered else piece
                start, done = stop, done + x.rows
        self._check_lengths(done)

    def _attach(self, piece: Piece, done: int) -> Piece:
        keys = {
            argument: values.slice(done, done + piece.rows)
            for argument, values in self._arrays.items()
        }
        for argument, name in self.named.items():
            if not isinstance(piece.x, Table) or piece.y is not None:
                raise TypeError(
                    f"{argument} can be a column name only with a formula. Pass the column itself."
                )
            keys[argument] = piece.x.column(name)
        if "weights" not in keys:
            return piece._replace(keys=keys)
        if piece.weights is not None:
            raise ValueError("The chunks have their own weights, so weights= cannot be given too.")
        return piece._replace(
            weights=as_numbers(keys.pop("weights"), "weights", piece.start), keys=keys
        )


def _one_column(data: Any, what: str) -> Values:
    values = to_values(data, what)
    if isinstance(values, Column) and values.values.ndim != 1:
        raise ValueError(f"{what} must have one dimension, but has shape {values.values.shape}.")
    return values


def _adapt(part: Part) -> Piece:
    origin = part.origin
    table = as_table(part.x)
    if table is None and (name := series_name(part.x)):
        table = as_table({name: part.x})
    x = (
        table
        or as_sparse(part.x, f"X{origin}")
        or as_numbers(to_values(part.x, f"X{origin}"), f"X{origin}")
    )
    y = None if part.y is None else _targets(part.y, f"y{origin}")
    weights = (
        None
        if part.weights is None
        else as_numbers(_one_column(part.weights, f"weights{origin}"), f"weights{origin}")
    )
    for what, column in (("y", y and y.columns[0]), ("weights", weights)):
        if column is not None and column.rows != x.rows:
            raise ValueError(f"X{origin} has {x.rows:,} rows, but {what} has {column.rows:,}.")
    if origin:
        check_indexes({f"X{origin}": part.x, "y": part.y, "weights": part.weights})
    return Piece(x.rows, x, y, weights, {}, part.start, origin)


def _targets(y: Any, what: str) -> Targets:
    if table := as_table(y):
        columns = tuple(
            as_numbers(table.column(name), f"Column {name!r} of {what}") for name in table.names
        )
        targets = Targets(columns, tuple(table.names), False)
    else:
        column, name = as_numbers(to_values(y, what), what), series_name(y)
        targets = Targets((column,), (name,) if name else None, column.values.ndim == 1)
    if targets.width == 0:
        raise ValueError(f"{what} has no columns.")
    return targets


def _cut(x: Column | Table, request: Request, labelled: bool) -> Iterable[Column | Table]:
    if isinstance(x, Sparse):
        return (x,) if request.sparse else x.blocks()
    most = _LABELLED_ROWS if labelled else max(1, x.rows)
    if isinstance(x, Table):
        names = x.names if request.columns is None else request.columns
        x.check(names)
        return x.pieces(names, PIECE_ROWS if request.computes else most)
    step = (
        min(most, PIECE_ROWS if request.computes else _ARRAY_PIECE_VALUES // max(1, x.width)) or 1
    )
    return (
        (x,)
        if x.rows <= step
        else (x.slice(start, start + step) for start in range(0, x.rows, step))
    )


def _slice(whole: Piece, x: Column | Table, start: int, stop: int) -> Piece:
    y = whole.y and whole.y._replace(
        columns=tuple(column.slice(start, stop) for column in whole.y.columns)
    )
    weights = whole.weights and whole.weights.slice(start, stop)
    return Piece(x.rows, x, y, weights, {}, whole.start + start, whole.origin)


def request_for(formula: Formula | None, with_targets: bool, threads: int) -> Request:
    if formula is None:
        return Request(threads=threads)
    return Request(formula.columns(with_targets), formula.computes, formula.label_columns, threads)
