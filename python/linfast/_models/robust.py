"""Robust standard errors, from one more pass over the data."""

import math
from functools import partial
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np

from linfast import _core
from linfast._data.chunk import Chunk
from linfast._data.keys import GroupNumbering
from linfast._data.tables import as_table, is_instance
from linfast._design.base import Piece
from linfast._errors import check_choice, check_count
from linfast._passes.inputs import Inputs
from linfast._passes.replay import Replay, require_same_rows
from linfast._results.inference import Errors, InferentialFit

_LEVERAGE_POWERS = {"HC0": 0, "HC1": 0, "HC2": 1, "HC3": 2}
_KINDS = ("classical", *_LEVERAGE_POWERS, "HAC")


class RobustChoice(NamedTuple):
    vcov: str
    lags: int
    keys: dict[str, Any]  # the clusters


def choose_errors(vcov: str, cluster: Any, lags: int | None) -> RobustChoice | None:
    """None for classical errors."""
    if vcov == "classical" and cluster is None and lags is None:
        return None
    check_choice("vcov", vcov, _KINDS)
    if (vcov == "HAC") != (lags is not None):
        raise ValueError("vcov='HAC' and lags go together, as in vcov='HAC', lags=5.")
    if cluster is None:
        return RobustChoice(vcov, check_count("lags", lags or 0, 0), {})
    if vcov not in ("classical", "HC0", "HC1"):
        raise ValueError(f"vcov={vcov!r} cannot be combined with cluster. Leave vcov out.")
    ways = _cluster_ways(cluster)
    if not 1 <= len(ways) <= 2:
        raise ValueError(f"cluster must be one or two sets of labels, not {len(ways)}.")
    return RobustChoice(vcov, 0, dict(zip(("cluster", "The second cluster"), ways, strict=False)))


def _cluster_ways(cluster: Any) -> list[Any]:
    if as_table(cluster) or is_instance(cluster, "dask.dataframe", "DataFrame"):
        return [
            cluster[name]
            for name in getattr(cluster, "column_names", getattr(cluster, "columns", cluster))
        ]
    if isinstance(cluster, np.ndarray) and cluster.ndim == 2:
        return list(cluster.T)
    several = (
        isinstance(cluster, list | tuple)
        and len(cluster) <= 2
        and all(hasattr(way, "__len__") for way in cluster)
    )
    return list(cluster) if several else [cluster]


def estimate_errors(
    choice: RobustChoice,
    fit: InferentialFit,
    inputs: Inputs,
    rows: Replay | None = None,
    family: _core.Family | None = None,
) -> Errors:
    """A generalised linear model also gives the rows that it was fitted to, and its family."""
    if choice.lags >= fit.n:
        raise ValueError(f"lags must be less than the {fit.n:,} rows, not {choice.lags:,}.")
    if choice.vcov == "HAC":
        inputs.source.require_one_place("vcov='HAC'")
    scales = np.where(fit._sigma > 0, fit._sigma, 1.0)
    start = partial(
        _Scores,
        choice._replace(keys=dict.fromkeys(choice.keys)),
        [(fit._model, t, fit._inverse.covariance, s, family) for t, s in enumerate(scales)],
        inputs.threads,
    )
    estimators = (rows or Replay(inputs, fit._design, fit._coding)).fold(start).estimators
    require_same_rows(fit.n, estimators[0][0].rows, "Robust errors need")

    parts = [
        [estimator.finish(inputs.threads) for estimator in of_target] for of_target in estimators
    ]
    counts = [estimator.clusters for estimator in estimators[0]] if choice.keys else []
    if counts and min(counts) < 2:
        raise ValueError(
            "Clustered errors need at least two clusters, but all the rows are in one."
        )
    factors = [
        sign * _correction(choice, fit, count)
        for sign, count in zip(_signs(choice), counts or [0], strict=True)
    ]
    covariances = [_core.Covariance.combine(of_target, factors) for of_target in parts]
    if counts:
        sizes = " and ".join(f"{count:,}" for count in counts[:2])
        by = " and ".join(
            inputs.source.named[way] for way in choice.keys if way in inputs.source.named
        )
        return Errors(
            f"clustered{' by ' * bool(by)}{by} ({sizes} clusters)", covariances, min(counts) - 1
        )
    label = (
        f"Newey-West (HAC), {choice.lags} lags"
        if choice.vcov == "HAC"
        else f"robust ({choice.vcov})"
    )
    return Errors(label, covariances, fit.df_resid)


def _signs(choice: RobustChoice) -> tuple[int, ...]:
    """Two-way errors are those of each way, less those of their intersection."""
    return (1, 1, -1) if len(choice.keys) == 2 else (1,)


class _Scores:
    """An estimator for each target and each way of clustering."""

    def __init__(self, choice: RobustChoice, targets: list[Any], threads: int) -> None:
        self._ways, self._threads = list(choice.keys), threads
        self._numbering = GroupNumbering(len(self._ways))
        self.estimators = [
            [_estimator(choice, _core.SandwichFit(*target)) for _ in _signs(choice)]
            for target in targets
        ]

    def add(self, chunk: Chunk, piece: Piece) -> None:
        codes = self._numbering.number_each([piece.keys[way] for way in self._ways])
        for of_target in self.estimators:
            for estimator, own, count in zip_longest(of_target, codes, self._numbering.counts):
                estimator.add(chunk, own, count or 0, self._threads)

    def sums(self) -> tuple[GroupNumbering, list[list[Any]]]:
        return self._numbering, [[e.sums() for e in of_target] for of_target in self.estimators]

    def absorb(self, sums: tuple[GroupNumbering, list[list[Any]]]) -> None:
        codes = self._numbering.absorb(sums[0]) or [np.zeros(0, np.int32)]
        counts = self._numbering.counts or [0]
        for ours, theirs in zip(self.estimators, sums[1], strict=True):
            for estimator, part, own, count in zip(ours, theirs, codes, counts, strict=True):
                estimator.absorb(part, own, count)


def _estimator(choice: RobustChoice, fit: _core.SandwichFit) -> _core.Sandwich:
    if choice.keys:
        return _core.Sandwich.by_clusters(fit)
    if choice.vcov == "HAC":
        return _core.Sandwich.by_lags(fit, choice.lags)
    return _core.Sandwich.by_rows(fit, _LEVERAGE_POWERS[choice.vcov])


def _correction(choice: RobustChoice, fit: InferentialFit, clusters: int) -> float:
    """The small-sample factor."""
    if fit.df_resid == 0:
        return math.nan
    if choice.keys and choice.vcov != "HC0":
        return clusters / (clusters - 1) * (fit.n - 1) / fit.df_resid
    return fit.n / fit.df_resid if choice.vcov == "HC1" else 1.0
