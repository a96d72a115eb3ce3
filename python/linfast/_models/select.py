"""Choosing the terms of a least-squares fit."""

import itertools
import math
from typing import Any, NamedTuple

import numpy as np

from linfast import _core
from linfast._data.chunk import Array, Doubles
from linfast._design.terms import TermDesign
from linfast._errors import check_choice, check_count, check_flag
from linfast._models.folds import Problem, check_fold_count, read_problem
from linfast._models.penalised import estimate_of
from linfast._passes.inputs import rows_of
from linfast._results.selected import SelectedFit, SelectionPath
from linfast._settings import check_threads

_METHODS = ("forward", "backward", "best")  # in the order of the core's Search
_CRITERIA = ("aic", "bic", "ebic", "cv")

# Cross-validation looks at this many subsets beyond the one that AIC, the most lenient, prefers.
_BEYOND_AIC = 25


class _Subset(NamedTuple):
    terms: list[int]
    columns: int
    rss: float


def select(
    X: Any,
    y: Any = None,
    *,
    data: Any = None,
    method: str = "forward",
    criterion: str = "ebic",
    max_terms: int | None = None,
    cv: int = 5,
    folds: Any = None,
    weights: Any = None,
    intercept: bool = True,
    missing: str | None = None,
    threads: int | None = None,
    progress: bool | None = None,
) -> SelectedFit:
    """Find the terms that matter, and fit them by least squares, in one pass over the rows.

    It takes data as `lf.ols` does. A category's levels enter and leave together.

    Args:
        method: "forward", "backward", or "best", which is exact and takes at most 40 terms.
        criterion: "aic", "bic", "ebic" (extended BIC, which allows for the search) or "cv".
        max_terms: The most terms to choose, not counting the intercept.
        cv, folds: For `criterion="cv"`, as in `lf.ridge`.
    """
    y = rows_of(X, y, data)
    check_choice("method", method, _METHODS)
    check_choice("criterion", criterion, _CRITERIA)
    count, intercept = check_threads(threads), check_flag("intercept", intercept)
    most = math.inf if max_terms is None else check_count("max_terms", max_terms, 0)
    splits = check_fold_count(cv) if criterion == "cv" else None
    if folds is not None and not splits:
        raise ValueError("folds serve only criterion='cv'. Pass that too, or leave folds out.")
    if len(getattr(X, "shape", ())) == 2:
        _check_term_count(method, X.shape[1])
    problem = read_problem(X, y, weights, intercept, missing, count, progress, splits, folds)
    if problem.sums.targets != 1:
        raise ValueError(f"select takes one target, but y has {problem.sums.targets} columns.")
    names, sizes = _terms(problem)
    _check_term_count(method, len(names))
    search = _Search(problem, sizes, method, criterion, int(min(most, len(sizes))), count)
    try:
        subsets, scores, errors = search.cross_validated() if splits else search.scored()
        chosen = sorted(subsets[int(scores.argmin())].terms)
        model = search.full_model(chosen)
    except _core.DataFault as fault:
        raise problem.explain(fault) from None
    membership = np.zeros((len(subsets), len(names)), bool)
    for row, subset in zip(membership, subsets, strict=True):
        row[subset.terms] = True
    columns, rss = (np.array([subset[k] for subset in subsets]) for k in (1, 2))
    path = SelectionPath(names, membership, columns, rss, scores, errors)
    support = np.repeat(membership[scores.argmin()], sizes)
    return SelectedFit(estimate_of(problem, model, count), path, support, method, criterion)


def _check_term_count(method: str, count: int) -> None:
    if method == "best" and count > _core.MAX_BEST_TERMS:
        raise ValueError(
            f"method='best' takes at most {_core.MAX_BEST_TERMS} terms, but there are {count:,}."
            " Use method='forward'."
        )


def _terms(problem: Problem) -> tuple[list[str], list[int]]:
    """The name of each term that has columns, and their number."""
    design, coding = problem.design, problem.coding
    if not isinstance(design, TermDesign):
        return coding.predictor_names(problem.sums.predictors), [1] * problem.sums.predictors
    sizes = design.term_sizes(coding, problem.intercept)
    return list(sizes), list(sizes.values())


class _Search:
    def __init__(
        self,
        problem: Problem,
        sizes: list[int],
        method: str,
        criterion: str,
        max_terms: int,
        threads: int,
    ) -> None:
        self._problem, self._sizes, self._method = problem, np.array(sizes, np.intp), method
        self._max_terms, self._threads = max_terms, threads
        n, p = problem.sums.rows, problem.sums.predictors
        bic = math.log(n)
        self._charge = {"bic": bic, "ebic": bic + 2 * math.log(max(p, 1))}.get(criterion, 2.0)
        if method == "backward" and n <= p + problem.intercept:
            raise ValueError(
                f"method='backward' starts from all {p:,} columns, and needs more rows than that,"
                f" but there are {n:,}. Use method='forward'."
            )
        # As the columns approach the rows in number, the RSS vanishes and fools every criterion.
        room = p if 2 * p <= n else int(n / max(bic, 2))
        self._max_columns = max(0, min(room, n - 1 - problem.intercept))

    def _run(self, sums: _core.Moments, sizes: Array, method: str, charge: float) -> list[_Subset]:
        found = _core.search_subsets(
            sums,
            sizes.tolist(),
            _METHODS.index(method),
            self._problem.intercept,
            self._max_terms,
            self._max_columns,
            charge,
            self._threads,
        )
        return list(itertools.starmap(_Subset, found))

    def _scores(self, subsets: list[_Subset]) -> Doubles:
        n, intercept = self._problem.sums.rows, self._problem.intercept
        return np.array(
            [
                n * (math.log(s.rss) - math.log(n)) + self._charge * (s.columns + intercept)
                for s in subsets
            ]
        )

    def _columns(self, terms: list[int]) -> Array:
        chosen = np.zeros(len(self._sizes), bool)
        chosen[terms] = True
        return np.flatnonzero(np.repeat(chosen, self._sizes))

    def _part(self, sums: _core.Moments, terms: list[int]) -> _core.Moments:
        columns, layout = self._columns(terms), np.full(sums.predictors, -1)
        layout[columns] = np.arange(len(columns))
        return sums.arranged(layout.tolist(), len(columns))

    def _fit(self, sums: _core.Moments, terms: list[int]) -> _core.LinearModel:
        part = self._part(sums, terms)
        return _core.least_squares(part, self._problem.intercept, False, False, self._threads).model

    def scored(self) -> tuple[list[_Subset], Doubles, Doubles]:
        sums = self._problem.sums
        subsets = self._run(sums, self._sizes, self._method, self._charge)
        if self._method == "forward":
            # An early term may only have stood in for later ones, so the choice is thinned.
            chosen = sorted(subsets[int(self._scores(subsets).argmin())].terms)
            thinned = self._run(self._part(sums, chosen), self._sizes[chosen], "backward", 0)
            best = thinned[int(self._scores(thinned).argmin())]
            terms = [chosen[place] for place in best.terms]
            if all(set(terms) != set(subset.terms) for subset in subsets):
                subsets.append(best._replace(terms=terms))
        return subsets, self._scores(subsets), np.zeros((len(subsets), 0))

    def cross_validated(self) -> tuple[list[_Subset], Doubles, Doubles]:
        """Each fold searches anew, or the errors would flatter the larger subsets."""
        subsets = self._run(self._problem.sums, self._sizes, self._method, self._charge)
        subsets = subsets[: int(self._scores(subsets).argmin()) + 1 + _BEYOND_AIC]
        self._max_columns = subsets[-1].columns
        errors = np.empty((len(subsets), len(self._problem.splits)))
        for fold, (training, held_out) in enumerate(self._problem.splits):
            theirs = self._run(training, self._sizes, self._method, 0)
            sizes = [subset.columns for subset in theirs]
            for row, subset in enumerate(subsets):
                terms = theirs[int(np.searchsorted(sizes, subset.columns, "right")) - 1].terms
                squares, weight = _core.squared_errors(
                    self._fit(training, terms), self._part(held_out, terms)
                )
                errors[row, fold] = squares[0] / weight
        return subsets, errors.mean(axis=1), errors

    def full_model(self, terms: list[int]) -> _core.LinearModel:
        """The fit of these terms, with a slope of zero for every other column."""
        sums = self._problem.sums
        state = self._fit(sums, terms).state()
        centre, slopes = np.zeros(sums.predictors), np.zeros((sums.predictors, 2))
        columns = self._columns(terms)
        centre[columns], slopes[columns] = state["centre"], state["slopes"]
        return _core.LinearModel.restore(state | {"centre": centre, "slopes": slopes})
