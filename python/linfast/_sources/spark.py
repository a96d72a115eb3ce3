"""Spark frames. Their rows reach Python as Arrow batches."""

import functools
import pickle
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import pyarrow
from pyspark import TaskContext, cloudpickle
from pyspark.sql import types

from linfast._data.tables import ArrowTable, check_columns, coalesce, is_instance
from linfast._errors import listed
from linfast._sources.partitions import Partition, Partitions, RowFunction
from linfast._sources.readers import Part

_FAN_IN = 64  # a level of the tree is a shuffle, so it is wide
_SUMS = "number long, sums binary"


class SparkPartitions(Partitions):
    library, to_memory = "Spark", ".toArrow()"

    def __init__(self, frame: Any, y: Any, per_row: Mapping[str, Any]) -> None:
        super().__init__(per_row)
        if y is not None:
            raise TypeError("A Spark frame needs a formula, as in ('y ~ a + b', frame).")
        for argument in self.arrays:
            raise TypeError(
                f"With a Spark frame, {argument} must be the name of one of its columns."
            )
        if frame.isStreaming:
            raise TypeError("A streaming frame has no end. Update Moments in foreachBatch.")
        self._names: list[str] = frame.columns
        # Spark reads dots and backticks in a name as syntax, so the columns go by number.
        self._frame = frame.toDF(*map(_numbered, range(len(self._names))))

    def names(self) -> list[str]:
        return self._names

    def reduce(
        self,
        columns: list[str] | None,
        summarise: Callable[[Partition], Any],
        merge: Callable[[list[Any]], Any],
    ) -> list[Any]:
        check_columns(columns or (), self._names)
        kept = [j for j, name in enumerate(self._names) if columns is None or name in columns]
        task = functools.partial(_summarise, summarise, [self._names[j] for j in kept], self.named)
        level = self._frame.select(*map(_numbered, kept)).mapInArrow(task, _SUMS)
        if is_instance(level, "pyspark.sql.connect.dataframe", "DataFrame"):
            return _unpickled(level.collect())  # Spark Connect has no RDDs to build a tree of
        # Going on from the RDD keeps any shuffle that counting the partitions had to run.
        level = level.rdd
        while (count := level.getNumPartitions()) > _FAN_IN:
            level = level.groupBy(
                functools.partial(_parent, _FAN_IN), -(-count // _FAN_IN), int
            ).mapValues(functools.partial(_merge, merge))
        return _unpickled(level.collect())

    def map(self, compute: RowFunction) -> Any:
        task = functools.partial(_with_results, compute, self._names, self.named)
        sample = next(task([self._frame.limit(0).toArrow()]))
        added = sample.schema.names[len(self._names) :]
        if taken := [name for name in self._names if name.lower() in map(str.lower, added)]:
            raise ValueError(
                f"The frame already has the column {listed(taken)}. Rename or drop it."
            )
        fields = [types.StructField(name, types.DoubleType()) for name in added]
        schema = types.StructType([*self._frame.schema.fields, *fields])
        return self._frame.mapInArrow(task, schema).toDF(*self._names, *added)


def _numbered(column: int) -> str:
    return f"_{column}"


def _cores() -> int:
    context = TaskContext.get()
    return max(1, int(context.cpus())) if context else 0


def _caught(work: Callable[[], Any]) -> bytes:
    """A fault in the data travels as a value: Spark would retry the task, and bury the message."""
    try:
        result = work()
    except (ValueError, TypeError) as fault:
        result = fault
    return bytes(cloudpickle.dumps(result))


def _unpickled(rows: Iterable[tuple[int, bytes]]) -> list[Any]:
    """What this job's own tasks sent, in the order of their partitions."""
    parts = [pickle.loads(sums) for _, sums in sorted(rows, key=lambda row: row[0])]
    for part in parts:
        if isinstance(part, Exception):
            raise part
    return parts


def _summarise(
    summarise: Callable[[Partition], Any],
    names: list[str],
    named: Mapping[str, str],
    batches: Iterator[Any],
) -> Iterator[Any]:
    def parts() -> Iterator[Part]:
        start = 0
        for table in coalesce(batches):
            yield Part(table.rename_columns(names), start=start)
            start += table.num_rows

    number = TaskContext.get().partitionId()
    sums = _caught(lambda: summarise(Partition(number, parts(), named, _cores())))
    yield pyarrow.record_batch({"number": [number], "sums": [sums]})


def _parent(fan_in: int, row: tuple[int, bytes]) -> int:
    return row[0] // fan_in


def _merge(merge: Callable[[list[Any]], Any], rows: Iterable[tuple[int, bytes]]) -> bytes:
    return _caught(lambda: merge(_unpickled(rows)))


def _with_results(
    compute: RowFunction, names: list[str], named: Mapping[str, str], batches: Iterable[Any]
) -> Iterator[Any]:
    for batch in batches:
        results = compute(ArrowTable(batch.rename_columns(names)), None, named, _cores())
        for output, values in zip(compute.outputs, results, strict=True):
            labels = [output] if values.ndim == 1 else [f"{output}_{t}" for t in compute.targets]
            for label, column in zip(labels, values.reshape(-1, len(labels)).T, strict=True):
                batch = batch.append_column(label, pyarrow.array(column, from_pandas=True))
        yield batch
