"""The user's function and its bounds. `cpp/bindings/nonlinear.cpp` calls it through these names."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from linfast import _core
from linfast._data.chunk import Doubles
from linfast._nonlinear.rows import Batch, Form


class Model(NamedTuple):
    function: Callable[..., Any]
    jac: Callable[..., Any] | None
    names: list[str]
    form: Form
    lower: list[float]
    upper: list[float]

    def values(self, batch: Batch, params: Doubles) -> Doubles:
        """NaN where the model's arithmetic fails."""
        return _core.curve_values(self, batch, params)

    def checked_values(self, given: Any, rows: int) -> tuple[Doubles, float]:
        """What the function returned as a contiguous vector, and the precision that it came in."""
        values = np.asarray(given)
        if values.dtype.kind not in "fiub" or values.shape not in ((rows,), (), (rows, 1)):
            raise ValueError(
                f"The model must return a real number for each of the {rows:,} rows that it is"
                f" given, but returned {values.dtype} of shape {values.shape}."
            )
        epsilon = float(np.finfo(values.dtype).eps) if values.dtype.kind == "f" else 0.0
        return np.full(rows, values.reshape(-1), np.float64), epsilon

    def checked_columns(self, given: Any, rows: int) -> Any:
        """What `jac` returned, with a row for each parameter."""
        matrix, shape = np.asarray(given), (rows, len(self.names))
        if matrix.dtype.kind not in "fiub" or matrix.shape != shape:
            raise ValueError(
                f"jac must return real numbers of shape {shape}, with a column for each parameter,"
                f" but returned {matrix.dtype} of shape {matrix.shape}."
            )
        return matrix.T

    def is_rowwise(self, batch: Batch, params: Doubles) -> bool:
        """Whether a row's value is the same whichever other rows are given with it."""
        half = len(batch.y) // 2
        try:
            whole = self.values(batch, params)
            parts = [self.values(batch.take(s), params) for s in (np.s_[:half], np.s_[half:])]
        except ValueError, IndexError:  # as from arrays of the data's length in its closure
            return False
        # Rows where the model is not finite must not hide a difference in the others.
        finite = np.isfinite(whole)
        gaps = abs(np.concatenate(parts)[finite] - whole[finite])
        return not (gaps > 1e-12 * abs(whole[finite]).max(initial=0)).any()
