"""The moments of the training and test rows of any splitter."""

import itertools
from typing import Any, NamedTuple

import numpy as np
import sklearn
from sklearn.model_selection import KFold, check_cv
from sklearn.utils.metadata_routing import process_routing

from linfast import _core
from linfast._data.chunk import Array, Doubles
from linfast._errors import listed
from linfast._models.folds import splits_of
from linfast._models.moments import Moments
from linfast.sklearn._rows import Rows, sums_of

_GATHERED_VALUES = 1 << 19


class Folds(NamedTuple):
    total: _core.Moments
    splits: list[tuple[_core.Moments, _core.Moments]]  # training, test
    tests: list[slice | Array]


def splitter_params(estimator: Any, params: dict[str, Any]) -> dict[str, Any]:
    """The extra arguments of `fit`, such as `groups`. All must be routed to the splitter."""
    routed = {}
    if params and sklearn.get_config()["enable_metadata_routing"]:
        routed = dict(process_routing(estimator, "fit", **params)["splitter"]["split"])
    if len(routed) < len(params):
        raise ValueError(
            f"fit was given {listed(params)}, but takes only metadata that the cv splitter"
            " requests, and only with enable_metadata_routing=True."
        )
    return routed


def read_folds(rows: Rows, X: Any, cv: Any, params: dict[str, Any], threads: int | None) -> Folds:
    """Reads each row once if the folds are a partition. X is the user's, for the splitter."""
    splitter, count = check_cv(cv), len(rows.y)
    tests: list[slice | Array]
    if type(splitter) is KFold and not splitter.shuffle and splitter.n_splits <= count:
        size, longer = divmod(count, splitter.n_splits)
        edges = [k * size + min(k, longer) for k in range(splitter.n_splits + 1)]
        pairs, tests = None, list(itertools.starmap(slice, itertools.pairwise(edges)))
    else:
        pairs = [tuple(map(_positions, pair)) for pair in splitter.split(X, rows.y, **params)]
        tests = [test for _, test in pairs]
        if not pairs:
            raise ValueError("cv gave no splits. If it is an iterator, it may be used up.")

    held_out = [sums_of(_moments(rows, test, threads), "a test fold") for test in tests]
    if pairs is None or _is_partition(pairs, count):
        splits = splits_of(held_out)
        return Folds(_core.Moments.merged(*splits[-1]), splits, tests)
    training = [sums_of(_moments(rows, each, threads), "a training fold") for each, _ in pairs]
    return Folds(sums_of(rows.moments(threads)), list(zip(training, held_out, strict=True)), tests)


def _positions(index: Any) -> Array:
    index = np.asarray(index)
    return np.flatnonzero(index) if index.dtype == bool else index.astype(np.intp, copy=False)


def _is_partition(pairs: list[tuple[Array, ...]], count: int) -> bool:
    def cover_once(*parts: Array) -> bool:
        seen = np.zeros(count, bool)
        for part in parts:
            seen[part] = True
        return sum(map(len, parts)) == count and bool(seen.all())

    tests = [test for _, test in pairs]
    return len(pairs) > 1 and cover_once(*tests) and all(cover_once(*pair) for pair in pairs)


def _moments(rows: Rows, index: slice | Array, threads: int | None) -> Moments:
    """A run of rows is read where it lies. Others are copied a few at a time."""
    if isinstance(index, slice):
        return rows.take(index).moments(threads)
    if len(index) and 0 <= index[0] <= index[-1] < len(rows.y) and (np.diff(index) == 1).all():
        return _moments(rows, slice(index[0], index[-1] + 1), threads)
    width, moments = rows.X.shape[1], Moments()
    step = max(_GATHERED_VALUES // width, 4 * width)
    for start in range(0, len(index), step):
        moments = rows.take(index[start : start + step]).moments(threads, moments)
    return moments


def mean_squares(model: _core.LinearModel, sums: _core.Moments) -> Doubles:
    """The weighted mean squared residual of each target."""
    squares, weight = _core.squared_errors(model, sums)
    return squares / weight


def null_mean_squares(sums: _core.Moments, intercept: bool) -> Doubles:
    slopes = np.zeros(sums.predictors * sums.targets)
    return mean_squares(_core.model_with_slopes(sums, intercept, slopes), sums)
