"""Dask arrays and frames."""

import abc
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import dask
import numpy as np

from linfast._data.tables import check_columns, is_instance
from linfast._sources.partitions import Partition, Partitions, RowFunction
from linfast._sources.readers import Part

_FAN_IN = 8
_CORES = 1  # a worker runs as many tasks at once as it has cores


def open_dask(x: Any, y: Any, per_row: Mapping[str, Any]) -> Partitions:
    kind = _Arrays if is_instance(x, "dask.array", "Array") else _Frames
    return kind(x, y, per_row)


class _Unpack:
    """Gives the blocks of one partition, which come in a row, the roles that they had."""

    def __init__(self, arguments: Sequence[str], named: Mapping[str, str]) -> None:
        self._arguments, self._named = arguments, named

    def __call__(self, x: Any, *others: Any) -> tuple[Any, Any, dict[str, Any]]:
        per_row = {**self._named, **dict(zip(self._arguments, others, strict=True))}
        return x, per_row.pop("y", None), per_row


class _DaskPartitions(Partitions):
    library, to_memory = "Dask", ".compute()"

    def __init__(self, x: Any, y: Any, per_row: Mapping[str, Any]) -> None:
        super().__init__(per_row)
        self._x = x
        given = self.arrays if y is None else {"y": y, **self.arrays}
        self._others = [self._cut_like_x(data, argument) for argument, data in given.items()]
        self._unpack = _Unpack(list(given), self.named)
        self._blocks: dict[tuple[str, ...] | None, list[Any]] = {}  # by their columns

    @abc.abstractmethod
    def _cut_like_x(self, data: Any, argument: str) -> Any: ...

    @abc.abstractmethod
    def _delayed_blocks(self, columns: list[str] | None) -> list[Any]:
        """For each partition, a delayed (X, y, per-row arguments)."""

    def _require_same_cuts(self, data: Any, argument: str, count: int, wanted: int) -> None:
        if not dask.is_dask_collection(data):
            raise TypeError(
                f"{argument} is in memory, but the sizes of the Dask partitions are not known."
                " Pass it as a Dask collection with the same partitions or, with a formula, as a"
                " column's name."
            )
        if count != wanted:
            raise ValueError(
                f"{argument} has {count:,} partitions, but the data has {wanted:,}. Take both from"
                " one Dask collection."
            )

    def reduce(
        self,
        columns: list[str] | None,
        summarise: Callable[[Partition], Any],
        merge: Callable[[list[Any]], Any],
    ) -> list[Any]:
        key = None if columns is None else tuple(columns)
        if key not in self._blocks:
            self._blocks[key] = self._delayed_blocks(columns)
        # As tasks of their own, the functions are sent once and not once for each partition.
        first, later = (dask.delayed(_Shipped(f), traverse=False) for f in (summarise, merge))
        level = [
            dask.delayed(_summarise_block)(first, number, block)
            for number, block in enumerate(self._blocks[key])
        ]
        while len(level) > _FAN_IN:
            level = [
                dask.delayed(_merge_sums)(later, *level[start : start + _FAN_IN])
                for start in range(0, len(level), _FAN_IN)
            ]
        return list(dask.compute(*level))


class _Shipped:
    """Dask looks inside a function, and would take tuples among its arguments for tasks."""

    def __init__(self, function: Callable[[Any], Any]) -> None:
        self.function = function


def _summarise_block(summarise: _Shipped, number: int, block: Any) -> Any:
    x, y, per_row = block
    return summarise.function(Partition(number, [Part(x, y)], per_row, _CORES))


def _merge_sums(merge: _Shipped, *parts: Any) -> Any:
    return merge.function(list(parts))


class _Compute:
    """One output of a row function, for one partition."""

    def __init__(self, function: RowFunction, unpack: _Unpack, output: int) -> None:
        self._function, self._unpack, self._output = function, unpack, output

    def array(self, *blocks: Any) -> Any:
        return self._function(*self._unpack(*blocks), _CORES)[self._output]

    def frame(self, *blocks: Any) -> Any:
        import pandas

        values, index = self.array(*blocks), blocks[0].index
        if values.ndim == 1:
            return pandas.Series(values, index, name=self._function.outputs[self._output])
        return pandas.DataFrame(values, index, list(self._function.targets))


def _one_or_tuple(results: list[Any]) -> Any:
    return results[0] if len(results) == 1 else tuple(results)


class _Arrays(_DaskPartitions):
    has_names = False

    def __init__(self, x: Any, y: Any, per_row: Mapping[str, Any]) -> None:
        x = _whole_rows(x, "X")
        self.sizes = None if math.isnan(x.shape[0]) else x.chunks[0]
        super().__init__(x, y, per_row)

    def names(self) -> list[str]:
        return []

    def _cut_like_x(self, data: Any, argument: str) -> Any:
        import dask.array

        if hasattr(data, "to_dask_array"):
            data = data.to_dask_array(lengths=True if self.sizes else None)
        elif self.sizes and not dask.is_dask_collection(data):
            data = dask.array.from_array(np.asanyarray(data), chunks=-1, name=False)
        if dask.is_dask_collection(data):
            data = _whole_rows(data, argument)
        if not self.sizes or math.isnan(data.shape[0]):
            count = getattr(data, "numblocks", [0])[0]
            self._require_same_cuts(data, argument, count, self._x.numblocks[0])
            return data
        if len(data) != len(self._x):
            raise ValueError(f"X has {len(self._x):,} rows, but {argument} has {len(data):,}.")
        return data.rechunk({0: self.sizes})

    def _delayed_blocks(self, columns: list[str] | None) -> list[Any]:
        # Optimised apart, arrays that share a task, such as X and y, would each compute it.
        arrays = dask.optimize(self._x, *self._others)
        blocks = (array.to_delayed(optimize_graph=False).ravel() for array in arrays)
        unpack = dask.delayed(self._unpack.__call__)
        return [unpack(*row) for row in zip(*blocks, strict=True)]

    def map(self, compute: RowFunction) -> Any:
        import dask.array

        arrays = [self._x, *self._others]
        empty = [np.zeros((0, *array.shape[1:]), array.dtype) for array in arrays]
        pairs = [p for k, array in enumerate(arrays) for p in (array, ("i", f"j{k}")[: array.ndim])]
        results = []
        for output in range(len(compute.outputs)):
            function = _Compute(compute, self._unpack, output).array
            sample = function(*empty)
            results.append(
                dask.array.blockwise(
                    function,
                    ("i", "target")[: sample.ndim],
                    *pairs,
                    new_axes=dict(zip(["target"], sample.shape[1:], strict=False)),
                    concatenate=True,
                    align_arrays=False,
                    meta=sample,
                )
            )
        return _one_or_tuple(results)


def _whole_rows(array: Any, argument: str) -> Any:
    if array.ndim not in (1, 2):
        raise ValueError(
            f"{argument} must be an array of one or two dimensions, but has {array.ndim}."
        )
    return array.rechunk({1: -1}) if array.ndim == 2 and array.numblocks[1] > 1 else array


class _Frames(_DaskPartitions):
    def __init__(self, x: Any, y: Any, per_row: Mapping[str, Any]) -> None:
        self.has_names = x.ndim == 2
        super().__init__(x, y, per_row)

    def names(self) -> list[str]:
        return list(map(str, self._x.columns))

    def _cut_like_x(self, data: Any, argument: str) -> Any:
        import dask.dataframe

        is_array = is_instance(data, "dask.array", "Array")
        count = data.numblocks[0] if is_array else getattr(data, "npartitions", 0)
        self._require_same_cuts(data, argument, count, self._x.npartitions)
        return dask.dataframe.from_dask_array(data, index=self._x.index) if is_array else data

    def _map_partitions(self, function: Callable[..., Any], x: Any, meta: Any) -> Any:
        import dask.dataframe

        return dask.dataframe.map_partitions(
            function, x, *self._others, meta=meta, enforce_metadata=False, transform_divisions=False
        )

    def _delayed_blocks(self, columns: list[str] | None) -> list[Any]:
        x = self._x
        if columns is not None:
            keys = {str(key): key for key in x.columns}
            check_columns(columns, keys)
            x = x[[keys[name] for name in columns]]
        return list(self._map_partitions(self._unpack.__call__, x, (None, object)).to_delayed())

    def map(self, compute: RowFunction) -> Any:
        from dask.dataframe.utils import make_meta

        empty = [make_meta(data) for data in (self._x, *self._others)]
        functions = (_Compute(compute, self._unpack, k).frame for k in range(len(compute.outputs)))
        return _one_or_tuple([self._map_partitions(f, self._x, f(*empty)) for f in functions])
