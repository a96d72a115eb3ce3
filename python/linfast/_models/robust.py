"""Robust standard errors, from a second pass over the data."""

import math
from typing import Any, NamedTuple

import numpy as np

from linfast import _core
from linfast._data.keys import KeyNumbering, pair_codes
from linfast._data.tables import as_table
from linfast._design.base import explain
from linfast._design.tally import without_unkeyed_rows
from linfast._errors import check_choice, check_count
from linfast._models.inputs import Inputs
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
    if as_table(cluster):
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


def estimate_errors(choice: RobustChoice, fit: InferentialFit, inputs: Inputs) -> Errors:
    if choice.lags >= fit.n:
        raise ValueError(f"lags must be less than the {fit.n:,} rows, not {choice.lags:,}.")
    scales = np.where(fit._sigma > 0, fit._sigma, 1.0)
    bread = fit._inverse.covariance
    targets = [_core.SandwichFit(fit._model, t, bread, scale) for t, scale in enumerate(scales)]
    # Two-way errors are those of each way, less those of their intersection.
    signs = (1, 1, -1) if len(choice.keys) == 2 else (1,)
    numberings = [KeyNumbering() for _ in signs] if choice.keys else []
    estimators = [[_estimator(choice, target) for _ in signs] for target in targets]

    for piece in inputs.again(fit._design):
        chunk = without_unkeyed_rows(
            fit._design.encode(piece, fit._coding, with_targets=True, unseen="nan"), piece
        )
        codes = [
            numbering.number(piece.keys[way])
            for numbering, way in zip(numberings, choice.keys, strict=False)
        ]
        if len(codes) == 2:
            codes.append(numberings[2].number(pair_codes(*codes)))
        for of_target in estimators:
            for way, estimator in enumerate(of_target):
                try:
                    estimator.add(
                        chunk,
                        codes[way] if codes else None,
                        len(numberings[way]) if codes else 0,
                        inputs.threads,
                    )
                except _core.DataFault as fault:
                    raise explain(fault, fit._design.describe, piece.start, piece.origin) from None
    if (rows := estimators[0][0].rows) != fit.n:
        raise ValueError(
            f"The data gave {fit.n:,} rows when it was first read, and {rows:,} the second time."
            " Robust errors need the same rows twice."
        )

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
        for sign, count in zip(signs, counts or [0], strict=True)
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
