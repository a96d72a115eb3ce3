"""What every linear fit has: coefficients, and predictions from them."""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any, NoReturn

import numpy as np

from linfast import _core
from linfast._data.chunk import Array, Chunk, Doubles
from linfast._data.saved import as_count, expect
from linfast._data.sparse import evaluate
from linfast._design.base import Coding, Design, Piece, explain
from linfast._design.numeric import NumericDesign
from linfast._design.tally import restore_design
from linfast._results.lazy import lazy_on_partitions
from linfast._results.new_rows import map_rows
from linfast._results.storage import Storable
from linfast._settings import check_threads


def frozen(array: Array) -> Doubles:
    array.setflags(write=False)
    return array


class LinearFit(Storable):
    """Immutable, and holds no rows. With several targets, arrays have one column a target."""

    _design: Design
    _coding: Coding
    _has_intercept: bool
    _threads: int
    _model: _core.LinearModel
    n: int
    n_dropped: int

    def __setattr__(self, name: str, value: object = None) -> NoReturn:
        raise AttributeError(f"A fit is immutable: {name} cannot be changed.")

    __delattr__ = __setattr__

    def _per_target(self, values: Array) -> Any:
        """A number for each target, or just the number if y had one dimension."""
        return float(values[0]) if self._design.outcome.flat else frozen(values)

    def _columns_of(self, table: Array) -> Doubles:
        """A column for each target, or just the column if y had one dimension."""
        return frozen(table[:, 0] if self._design.outcome.flat else table)

    @cached_property
    def _table(self) -> Doubles:
        return self._model.coefficients()

    @cached_property
    def _coef(self) -> Doubles:
        return self._table[1 - self._has_intercept :]

    @property
    def names(self) -> list[str]:
        """Of the coefficients."""
        return ["Intercept"] * self._has_intercept + self._coding.predictor_names(
            len(self._table) - 1
        )

    @property
    def coef(self) -> Doubles:
        """The intercept, if there is one, and then the slopes."""
        return self._columns_of(self._coef)

    @property
    def intercept(self) -> Any:
        """Zero if none was fitted."""
        return self._per_target(self._table[0])

    @property
    def slopes(self) -> Doubles:
        return self._columns_of(self._table[1:])

    @property
    def basis(self) -> Any:
        """The basis with its knots in place, those of a formula by name, or None."""
        design = self._design
        return design.basis or (design.formula and design.formula.bases) or None

    @lazy_on_partitions("prediction")
    def predict(self, X: Any, *, unseen: str = "raise", threads: int | None = None) -> Doubles:
        """The fitted value of each row, or NaN if the row has a missing value.

        A category's level that the fit never saw is an error, or NaN with `unseen="nan"`.
        """
        count, design = self._thread_count(threads), self._design
        flat = design.outcome.flat
        if (
            type(X) is np.ndarray
            and type(design) is NumericDesign
            and X.shape[1:] == (design.width,)
            and X.dtype.kind in "fiub"
        ):
            try:  # skips the cost of a source, which exceeds that of a few rows
                return self._model.evaluate(Chunk(len(X), (X,), (), None, True), flat, count)
            except _core.DataFault as fault:
                raise explain(fault, design.describe) from None
        return self._collect(
            self._map(
                lambda chunk, _: evaluate(self._model, chunk, flat, count),
                X,
                unseen=unseen,
                sparse=True,
            )
        )

    @lazy_on_partitions("residual")
    def residuals(
        self, X: Any, y: Any = None, *, unseen: str = "raise", threads: int | None = None
    ) -> Doubles:
        """y less the fitted value, unweighted. A formula's fit finds y in the data."""
        count, flat = self._thread_count(threads), self._design.outcome.flat
        return self._collect(
            self._map(
                lambda chunk, _: evaluate(self._model, chunk, flat, count),
                X,
                y,
                with_targets=True,
                unseen=unseen,
                sparse=True,
            )
        )

    def _thread_count(self, threads: int | None) -> int:
        return self._threads if threads is None else check_threads(threads)

    def _map(
        self, compute: Callable[[Chunk, Piece], Any], x: Any, y: Any = None, **options: Any
    ) -> list[Any]:
        return map_rows(self._design, self._coding, compute, x, y, threads=self._threads, **options)

    def _collect(self, results: Iterable[Doubles]) -> Doubles:
        outcome = self._design.outcome
        parts = list(results) or [np.zeros(0 if outcome.flat else (0, outcome.width))]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def _state(self) -> dict[str, Any]:
        return {
            "design": self._design.state(),
            "coding": self._coding.state(),
            "intercept": self._has_intercept,
            "model": self._model.state(),
            "n": self.n,
            "n_dropped": self.n_dropped,
        }

    def _restore(self, state: dict[str, Any]) -> None:
        design, model = restore_design(state["design"]), _core.LinearModel.restore(state["model"])
        rows, targets = model.coefficients().shape
        expect(targets == design.outcome.width, "the coefficients do not match the targets")
        vars(self).update(
            _design=design,
            _coding=Coding.restore(state["coding"], design, rows - 1),
            _has_intercept=bool(state["intercept"]),
            _threads=0,
            _model=model,
            n=as_count(state["n"], 1),
            n_dropped=as_count(state["n_dropped"]),
        )
