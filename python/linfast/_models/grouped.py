"""Least squares for each group of rows."""

from functools import partial
from typing import Any

from linfast import _core
from linfast._data.chunk import Chunk
from linfast._data.keys import GroupNumbering, key_arguments, key_columns
from linfast._design.base import Piece
from linfast._errors import check_flag
from linfast._models.many import read_rows
from linfast._passes.inputs import Inputs, rows_of
from linfast._results.grouped import GroupedFit
from linfast._results.many import Fits
from linfast._settings import check_threads


def grouped(
    X: Any,
    y: Any = None,
    *,
    data: Any = None,
    by: Any,
    weights: Any = None,
    intercept: bool = True,
    missing: str | None = None,
    threads: int | None = None,
    progress: bool | None = None,
) -> GroupedFit:
    """Fit least squares to each group, in one pass over rows that may come in any order.

    Call it as `grouped(X, y, by=keys)`, `grouped(chunks, by=keys)` or
    `grouped("y ~ a + b", data, by="name")`. A group that does not determine its fit is NaN, with
    the reason in `status`.

    Args:
        by: A label of any type for each row; or several keys, as a list, a dict or a frame.
        weights, intercept, missing, threads, progress: As in `ols`.

    With a formula, `by` and `weights` may be column names.
    """
    y = rows_of(X, y, data)
    count, intercept = check_threads(threads), check_flag("intercept", intercept)
    if by is None:
        raise TypeError("by must give each row's group. For one fit to all the rows, call ols.")
    columns = key_columns(by, isinstance(X, str))
    keys = dict(zip(key_arguments(list(columns)), columns.values(), strict=True))
    inputs = Inputs(X, y, weights, missing, count, progress, keys)
    model, summed = read_rows(inputs, intercept, partial(_GroupSums, list(keys), count))
    numbering, groups = summed.numbering, summed.groups
    order, values = numbering.sorted()
    return GroupedFit(
        model,
        Fits(*groups.solve(order, model.intercept, count)),
        groups.dropped,
        dict(zip(columns, values, strict=True)),
        all(isinstance(column, str) for column in columns.values()),
        count,
    )


class _GroupSums:
    def __init__(self, keys: list[str], threads: int, predictors: int, targets: int) -> None:
        self._keys, self._threads = keys, threads
        self.numbering, self.groups = GroupNumbering(len(keys)), _core.Groups(predictors, targets)

    def add(self, chunk: Chunk, piece: Piece) -> None:
        codes = self.numbering.number([piece.keys[argument] for argument in self._keys])
        self.groups.add(chunk, codes, len(self.numbering), self._threads)

    def sums(self) -> tuple[GroupNumbering, Any]:
        return self.numbering, self.groups.sums()

    def absorb(self, sums: tuple[GroupNumbering, Any]) -> None:
        codes = self.numbering.absorb(sums[0])[-1]
        self.groups.absorb(sums[1], codes, len(self.numbering), self._threads)
