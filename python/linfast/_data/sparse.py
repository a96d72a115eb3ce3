"""SciPy sparse matrices as predictors."""

import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from linfast import _core
from linfast._data.chunk import Array, Chunk, Column, Doubles

_BLOCK_VALUES = 1 << 20

Compressed = tuple[Array, Array, Array, int]  # values, columns, the rows' starts, and the width


class Sparse(Column):
    """Its values are a CSR matrix of floats with sorted columns and no duplicates."""

    @property
    def rows(self) -> int:
        return int(self.values.shape[0])

    def slice(self, start: int, stop: int) -> Sparse:
        return Sparse(self.values[start:stop])

    def blocks(self) -> Iterator[Column]:
        """A few rows at a time, written out, for a pass that has no sparse kernel."""
        matrix: Any = self.values
        step = max(1, _BLOCK_VALUES // max(1, self.width))
        for start in range(0, max(1, self.rows), step):
            yield Column(matrix[start : start + step].toarray())


def _compressed(matrix: Any) -> Compressed:
    values, columns, starts = map(
        np.ascontiguousarray, (matrix.data, matrix.indices, matrix.indptr)
    )
    return values, columns, starts.astype(columns.dtype, copy=False), matrix.shape[1]


def as_sparse(data: Any, what: str) -> Sparse | None:
    """None if the data is not sparse. The user's matrix is never changed."""
    scipy = sys.modules.get("scipy.sparse")
    if scipy is None or not scipy.issparse(data):
        return None
    if data.dtype.kind not in "fiub" or data.ndim > 2:
        raise TypeError(
            f"{what} holds {data.dtype} values in {data.ndim} dimensions, but must be a matrix of"
            " real numbers."
        )
    matrix = (data.reshape(-1, 1) if data.ndim == 1 else data).tocsr()
    if matrix.dtype not in (np.float32, np.float64):
        parts = matrix.data.astype(np.float64), matrix.indices, matrix.indptr
        matrix = scipy.csr_array(parts, matrix.shape)
    if not _core.sparse_is_canonical(
        _compressed(matrix), Chunk(matrix.shape[0], (), (), None, True)
    ):
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return Sparse(matrix)


def split_sparse(chunk: Chunk) -> tuple[Compressed, Chunk] | None:
    """The predictors, and a chunk of the rest. None if the predictors are not sparse."""
    if chunk.x and isinstance(chunk.x[0], Sparse):
        return _compressed(chunk.x[0].values), chunk._replace(x=())
    return None


def accumulate(so_far: _core.Moments | None, chunk: Chunk, threads: int) -> _core.Moments:
    """`_core.accumulate` for any chunk."""
    if (sparse := split_sparse(chunk)) is None:
        return _core.accumulate(so_far, chunk, threads)
    sums = _core.sparse_moments(*sparse, threads)
    return so_far.merged(sums) if so_far else sums


def evaluate(model: _core.LinearModel, chunk: Chunk, flat: bool, threads: int) -> Doubles:
    """`model.evaluate` for any chunk."""
    if (sparse := split_sparse(chunk)) is None:
        return model.evaluate(chunk, flat, threads)
    values = _core.sparse_evaluate(model, *sparse, threads)
    return values.reshape(-1) if flat else values
