"""The result of `grouped`."""

from functools import cached_property
from typing import Any

import numpy as np

from linfast import _core
from linfast._data.chunk import Array, Chunk, Codes, Column, Doubles
from linfast._data.keys import GroupNumbering, key_arguments, key_columns
from linfast._data.saved import as_array
from linfast._data.values import Labels, Values, as_labels, as_level, as_times
from linfast._design.base import Design, Piece
from linfast._errors import listed
from linfast._results.lazy import lazy_on_partitions
from linfast._results.linear import frozen
from linfast._results.many import Fits, ManyFits, Model, labels_state, restore_labels
from linfast._results.new_rows import map_rows
from linfast._settings import check_threads


class GroupedFit(ManyFits, kind="grouped"):
    """A fit for each group, in the order of the sorted keys."""

    _unit = "groups"
    _keys: dict[str, Array]
    _named: bool  # the keys are columns of the data
    _threads: int

    def __init__(
        self,
        model: Model,
        fits: Fits,
        n_dropped: int,
        keys: dict[str, Array],
        named: bool,
        threads: int,
    ) -> None:
        super().__init__(model, fits, n_dropped)
        vars(self).update(_keys=keys, _named=named, _threads=threads)

    @property
    def _design(self) -> Design:
        return self._model.design

    @cached_property
    def keys(self) -> Array:
        """Each group's label. With several keys, a structured array with a field for each."""
        if len(self._keys) == 1:
            return frozen(*self._keys.values())
        keys = np.empty(len(self), [(name, values.dtype) for name, values in self._keys.items()])
        for name, values in self._keys.items():
            keys[name] = values
        return frozen(keys)

    def _frame_index(self, pandas: Any) -> Any:
        levels = [pandas.Index(v, name=name, tupleize_cols=False) for name, v in self._keys.items()]
        return levels[0] if len(levels) == 1 else pandas.MultiIndex.from_arrays(levels)

    @lazy_on_partitions("prediction")
    def predict(
        self, X: Any, *, by: Any = None, unseen: str = "raise", threads: int | None = None
    ) -> Doubles:
        """Each row's fitted value, from the fit of its own group.

        NaN if the row has a missing value, or its group has no fit. A group or a level that the
        fit never saw is an error, or NaN with `unseen="nan"`. `by` may be left out if the keys
        were given as column names.
        """
        count = self._threads if threads is None else check_threads(threads)
        (design, coding, intercept), fits = self._model, self._fits
        keys = self._keys_to_read(by)
        numbering = GroupNumbering(len(keys))
        numbers = numbering.number([_as_values(values) for values in self._keys.values()])
        positions = np.full(len(numbering) + 1, -1, np.int32)  # of each number's fit
        positions[numbers] = np.arange(len(self))

        def evaluate(chunk: Chunk, piece: Piece) -> Doubles:
            numbers = self._numbers(numbering, [piece.keys[key] for key in keys], piece, unseen)
            if len(numbering) >= len(positions):  # there are new groups
                numbers = np.minimum(numbers, len(positions) - 1)
            codes = positions.take(numbers)
            return _core.predict_groups(chunk, codes, fits.coef, fits.anchors, intercept, count)

        parts = map_rows(design, coding, evaluate, X, threads=count, unseen=unseen, per_row=keys)
        parts = parts or [np.zeros((0, design.outcome.width))]
        return self._shaped(parts[0] if len(parts) == 1 else np.concatenate(parts))

    def _keys_to_read(self, by: Any) -> dict[str, Any]:
        names = list(self._keys)
        if by is None and not self._named:
            raise TypeError("predict needs each row's group. Pass by=, as for the fit.")
        columns = key_columns(names if by is None else by, self._model.design.formula is not None)
        if len(columns) != len(names):
            raise ValueError(f"by must give the keys {listed(names)}, but gives {len(columns)}.")
        given = [columns[n] for n in names] if set(columns) == set(names) else columns.values()
        return dict(zip(key_arguments(names), given, strict=True))

    def _numbers(
        self, numbering: GroupNumbering, keys: list[Values], piece: Piece, unseen: str
    ) -> Codes:
        known_groups = len(numbering)
        numbers = numbering.number(
            [_like(key, known) for key, known in zip(keys, self._keys.values(), strict=True)]
        )
        if unseen == "raise" and len(numbering) > known_groups:
            row = int((numbers >= known_groups).argmax())
            labels = [as_labels(key.slice(row, row + 1)) for key in keys]
            raise ValueError(
                f"by has the group {listed(one.values[one.codes[0]] for one in labels)} in row"
                f" {piece.start + row}{piece.origin}, which the fit never saw. Pass unseen='nan'"
                " to get NaN for such rows."
            )
        return numbers

    def _state(self) -> dict[str, Any]:
        keys = [[name, labels_state(values)] for name, values in self._keys.items()]
        return {**super()._state(), "keys": keys, "named": self._named}

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        _, width, targets = self._fits.coef.shape
        as_array(self._fits.anchors, "f", len(self), width - self._model.intercept + targets)
        keys = {str(name): restore_labels(values) for name, values in state["keys"]}
        if {values.shape for values in keys.values()} != {(len(self),)}:
            raise ValueError("the keys do not match the fits")
        vars(self).update(_keys=keys, _named=bool(state["named"]), _threads=0)


def _as_values(keys: Array) -> Values:
    if keys.dtype != object:
        return Column(keys)
    return _as_stored(Labels(np.arange(len(keys)), keys.tolist()))


def _like(key: Values, known: Array) -> Values:
    """A new key in the form of the fit's. Dates match whether they come as dates or as text."""
    if known.dtype != object:
        return as_times(key) if known.dtype.kind == "M" else key
    stored = _as_stored(key)
    if isinstance(key, Column) and isinstance(stored, Labels):
        times = as_times(_as_values(known))
        if isinstance(times, Column):
            spelled = dict(zip(map(as_level, times.values), known, strict=True))
            return stored._replace(values=[spelled.get(v, v) for v in stored.values])
    return stored


def _as_stored(key: Values) -> Values:
    """Objects are matched in the form that `save` gives them, so a loaded fit finds them too."""
    if isinstance(key, Column) and not key.is_time:
        return key
    labels = as_labels(key)
    return labels._replace(values=list(map(as_level, labels.values)))
