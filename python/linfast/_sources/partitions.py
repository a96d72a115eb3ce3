"""Data that is spread over workers. Each reduces its partition, and only sums travel."""

import abc
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, NoReturn

from linfast import _core
from linfast._data.tables import check_indexes
from linfast._design.base import Piece
from linfast._sources.readers import Part, PartsReader, Reader, Request
from linfast._sources.source import Mergeable, Source


class Partition(NamedTuple):
    """The rows of one task, on its worker."""

    number: int
    parts: Iterable[Part]
    per_row: Mapping[str, Any]  # a column's name, or these rows' values
    cores: int  # that the task may use


class Partitions(Reader):
    """X, y and the arguments with a value a row, cut alike. A scheduler runs the work on them."""

    library: str
    to_memory: str  # the call that brings the rows to one place
    has_names = True
    sizes: Sequence[int] | None = None  # of the partitions, if they are known

    def __init__(self, per_row: Mapping[str, Any]) -> None:
        self.named = {argument: data for argument, data in per_row.items() if isinstance(data, str)}
        self.arrays = {
            argument: data
            for argument, data in per_row.items()
            if data is not None and argument not in self.named
        }

    @abc.abstractmethod
    def reduce(
        self,
        columns: list[str] | None,
        summarise: Callable[[Partition], Any],
        merge: Callable[[list[Any]], Any],
    ) -> list[Any]:
        """Summarises each partition, and merges neighbours, in order, until few are left."""

    @abc.abstractmethod
    def map(self, compute: RowFunction) -> Any:
        """The function's results as a lazy collection."""

    def refuse(self, purpose: str) -> NoReturn:
        raise TypeError(
            f"{purpose} needs the rows in order or in one place, so it cannot run on {self.library}"
            f" data. Pass the files themselves, or bring the rows here with {self.to_memory}."
        )

    def parts(self, request: Request) -> Iterable[Part]:
        self.refuse("This")


class RowFunction(NamedTuple):
    """A method of a fit that gives one array, or several, with a value for each row."""

    method: Callable[..., Any]  # takes X, y and the per-row arguments
    outputs: tuple[str, ...]
    targets: tuple[str, ...]

    def __call__(self, x: Any, y: Any, per_row: Mapping[str, Any], cores: int) -> tuple[Any, ...]:
        results = _on_cores(cores, functools.partial(self.method, x, y, per_row))
        return results if isinstance(results, tuple) else (results,)


def _on_cores(cores: int, work: Callable[[], Any]) -> Any:
    outer = _core.limit_this_thread(cores)
    try:
        return work()
    finally:
        _core.limit_this_thread(outer)


class PartitionedSource(Source):
    is_partitioned = True
    reader: Partitions

    def __init__(self, partitions: Partitions) -> None:
        super().__init__(partitions, partitions.named, False)

    def require_one_place(self, purpose: str) -> None:
        self.reader.refuse(purpose)

    def fold(
        self,
        request: Request,
        start: Callable[[], Any],
        feed: Callable[[Any, Iterator[Piece]], None],
        sink: Any = None,
    ) -> Any:
        columns = self._widen(request).columns
        firsts = self._first_rows(columns) if request.numbered else {}
        summarise = functools.partial(_summarise, request, start, feed, firsts)
        sink = start() if sink is None else sink
        for sums in self.reader.reduce(columns, summarise, functools.partial(_merge, start)):
            sink.absorb(sums)
        return sink

    def _first_rows(self, columns: list[str] | None) -> dict[int, int]:
        sizes = dict(enumerate(self.reader.sizes or ())) or _joined(
            self.reader.reduce(columns, _count, _joined)
        )
        return dict(zip(sizes, itertools.accumulate(sizes.values(), initial=0), strict=False))


def _summarise(
    request: Request,
    start: Callable[[], Mergeable],
    feed: Callable[[Any, Iterator[Piece]], None],
    first_rows: Mapping[int, int],
    partition: Partition,
) -> Any:
    origin = f" of partition {partition.number}"

    def parts() -> Iterator[Part]:
        for part in partition.parts:
            check_indexes({f"X{origin}": part.x, **partition.per_row})
            yield part._replace(origin=origin)

    source = Source(PartsReader(parts(), None), partition.per_row, False)
    source.first_row = first_rows.get(partition.number, 0)
    return _on_cores(partition.cores, lambda: source.fold(request, start, feed).sums())


def _merge(start: Callable[[], Mergeable], parts: list[Any]) -> Any:
    sink = start()
    for sums in parts:
        _on_cores(1, functools.partial(sink.absorb, sums))
    return sink.sums()


def _count(partition: Partition) -> dict[int, int]:
    return {partition.number: sum(part.x.shape[0] for part in partition.parts)}


def _joined(sizes: list[dict[int, int]]) -> dict[int, int]:
    return {number: rows for part in sizes for number, rows in part.items()}
