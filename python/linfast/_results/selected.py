"""The result of `lf.select`."""

import itertools
from typing import Any, ClassVar, NamedTuple

import numpy as np

from linfast._data.chunk import Array, Doubles, Flags
from linfast._data.saved import as_array, as_list, expect
from linfast._errors import listed
from linfast._results.estimates import Estimate, EstimatedFit
from linfast._results.linear import frozen
from linfast._results.penalised import standard_error
from linfast._results.plots import _axes

_CRITERIA = {"aic": "AIC", "bic": "BIC", "ebic": "extended BIC", "cv": "cross-validation"}


class SelectionPath(NamedTuple):
    """A row for each subset that was scored."""

    terms: list[str]  # all the candidates
    included: Flags  # a column for each of them
    columns: Array  # how many, without the intercept
    rss: Doubles
    score: Doubles  # the least wins
    fold_errors: Doubles  # the mean squared error on each fold; no columns without validation

    @property
    def subsets(self) -> list[list[str]]:
        return [list(itertools.compress(self.terms, row)) for row in self.included]


class SelectedFit(EstimatedFit, kind="selected"):
    """A fit by `lf.select`. Columns that were left out have a slope of zero."""

    method: str
    criterion: str
    _path: SelectionPath
    _support: Flags
    _FACTS: ClassVar[dict[str, type]] = {"method": str, "criterion": str}
    _NO_ERRORS = "The same rows chose the terms, so the usual ones would be too small."

    def __init__(
        self, estimate: Estimate, path: SelectionPath, support: Flags, method: str, criterion: str
    ) -> None:
        super().__init__(estimate, _path=path, _support=support, method=method, criterion=criterion)

    @property
    def path(self) -> SelectionPath:
        arrays: Any = map(frozen, self._path[1:])
        return SelectionPath(list(self._path.terms), *arrays)

    @property
    def selected(self) -> list[str]:
        """The names of the chosen terms, in the data's order."""
        path = self._path
        return list(itertools.compress(path.terms, path.included[path.score.argmin()]))

    @property
    def support(self) -> Flags:
        """For each slope, whether its term was chosen."""
        return self._support.copy()

    def _title(self) -> str:
        return f"{self.method.capitalize()}{'-subset' * (self.method == 'best')} selection"

    def _brief(self) -> str:
        return f"{len(self.selected)} of {len(self._path.terms):,} terms"

    def _notes(self) -> list[str]:
        return [
            f"Chose {self._brief()} by {_CRITERIA[self.criterion]}:"
            f" {listed(self.selected, 20) or 'none'}."
        ]

    def plot(self, *, ax: Any = None) -> Any:
        """Draw each subset's score against its number of columns. Returns the axes."""
        path, ax = self._path, _axes(ax)
        best, order = path.score.argmin(), np.argsort(path.columns, kind="stable")
        margin = standard_error(path.fold_errors)[order] if path.fold_errors.size else None
        ax.errorbar(path.columns[order], path.score[order], margin, fmt=".-")
        ax.plot(
            path.columns[best], path.score[best], "o", color="C3", label=self._brief(), zorder=3
        )
        ax.xaxis.get_major_locator().set_params(integer=True)
        ax.set_xlabel("Columns")
        ax.set_ylabel(
            "Validation mean squared error" if margin is not None else _CRITERIA[self.criterion]
        )
        ax.legend()
        return ax

    def _state(self) -> dict[str, Any]:
        return super()._state() | {"path": self._path._asdict(), "support": self._support}

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        path = SelectionPath(**state["path"])
        count = len(as_array(path.score, "f", None))
        expect(count and self.criterion in _CRITERIA, "the path is empty, or its criterion unknown")
        as_array(path.included, "b", count, len(as_list(path.terms, str)))
        as_array(path.columns, "i", count)
        as_array(path.rss, "f", count)
        as_array(path.fold_errors, "f", count, None)
        vars(self).update(
            _path=path, _support=as_array(state["support"], "b", len(self._table) - 1)
        )
