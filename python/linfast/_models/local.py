"""Kernel regression and local linear regression."""

import datetime
from typing import Any

import numpy as np

from linfast import _core
from linfast._design.base import Design, explain
from linfast._errors import check_choice, check_count, check_flag
from linfast._models.smoothing import check_positive, read_rows
from linfast._passes.inputs import Inputs, rows_of
from linfast._results.smooth import KERNELS, LocalFit, predictor_names
from linfast._settings import check_threads

_MOST_COLUMNS = 16
_REWEIGHTINGS = 3


def kernel_regression(
    X: Any,
    y: Any = None,
    *,
    data: Any = None,
    bandwidth: Any = None,
    neighbors: int | None = None,
    kernel: str | None = None,
    standardize: bool = True,
    exact: bool = False,
    weights: Any = None,
    missing: str | None = None,
    threads: int | None = None,
    progress: bool | None = None,
) -> LocalFit:
    """Predict by a distance-weighted mean of the training targets.

    Args:
        bandwidth: In the units of X: one number, or one for each column. It is a Gaussian's
            standard deviation, or a compact kernel's radius. Without it or `neighbors`,
            leave-one-out cross-validation chooses it.
        neighbors: The bandwidth at each place reaches to this nearest row, and to any tied with it.
        kernel: "gaussian", "tricube", "epanechnikov" or "uniform". By default Gaussian, but
            uniform with `neighbors`.
        standardize: Whether neighbours are found in units of each column's standard deviation.
        exact: Whether to fit at every place, and never interpolate.

    The data, `weights`, `missing`, `threads` and `progress` are as in `ols`.
    """
    y = rows_of(X, y, data)
    if neighbors is not None:
        neighbors = check_count("neighbors", neighbors, 1)
    rule = _rule(bandwidth, "neighbors", neighbors, kernel, "uniform", standardize, exact)
    inputs = Inputs(X, y, weights, missing, check_threads(threads), progress)
    rows = _core.PointCollector()
    design = read_rows(inputs, rows, "kernel_regression", _MOST_COLUMNS)
    if neighbors and neighbors > rows.rows:
        raise ValueError(f"neighbors is {neighbors:,}, but there are only {rows.rows:,} rows.")
    rule.update(linear=False, neighbors=neighbors or 0)
    return _fit(design, rows, rule, False, inputs.threads)


def local_linear(
    X: Any,
    y: Any = None,
    *,
    data: Any = None,
    bandwidth: Any = None,
    span: float | None = None,
    robust: bool = False,
    kernel: str | None = None,
    standardize: bool = True,
    exact: bool = False,
    weights: Any = None,
    missing: str | None = None,
    threads: int | None = None,
    progress: bool | None = None,
) -> LocalFit:
    """Predict by a distance-weighted line or plane, fitted at each place.

    Args:
        span: The share of the rows that the bandwidth reaches at each place, as in lowess.
        robust: Whether to add lowess's three rounds of reweighting against outliers.
        kernel: By default "gaussian", but "tricube" with `span`.

    The other arguments are as in `kernel_regression`.
    """
    y = rows_of(X, y, data)
    if span is not None and (span := check_positive("span", span)) > 1:
        raise ValueError(f"span is a share of the rows, so it must be at most 1, not {span:g}.")
    rule = _rule(bandwidth, "span", span, kernel, "tricube", standardize, exact)
    robust = check_flag("robust", robust)
    inputs = Inputs(X, y, weights, missing, check_threads(threads), progress)
    rows = _core.PointCollector()
    design = read_rows(inputs, rows, "local_linear", _MOST_COLUMNS)
    neighbors = min(max(int(span * rows.rows + 1e-10), 2), rows.rows) if span else 0
    rule.update(linear=True, neighbors=neighbors)
    return _fit(design, rows, rule, robust, inputs.threads)


def _rule(
    bandwidth: Any,
    argument: str,
    nearest: float | None,
    kernel: str | None,
    nearest_kernel: str,
    standardize: bool,
    exact: bool,
) -> dict[str, Any]:
    """What can be checked before any data is read. No units leaves them to the core."""
    if bandwidth is not None and nearest is not None:
        raise ValueError(f"Pass bandwidth or {argument}, not both.")
    if kernel is None:
        kernel = nearest_kernel if nearest else "gaussian"
    check_choice("kernel", kernel, KERNELS)
    units = [] if check_flag("standardize", standardize) or not nearest else [1.0]
    if bandwidth is not None:
        units = list(map(_as_width, bandwidth if np.ndim(bandwidth) else [bandwidth]))
        if not units:
            raise ValueError("bandwidth is empty. Pass one number, or one for each column.")
    return {"kernel": KERNELS.index(kernel), "units": units, "exact": check_flag("exact", exact)}


def _as_width(width: Any) -> float:
    if isinstance(width, datetime.timedelta):
        width = width.total_seconds()
    elif isinstance(width, np.timedelta64):
        width = width / np.timedelta64(1, "s")
    return check_positive("bandwidth", width)


def _fit(
    design: Design, rows: _core.PointCollector, rule: dict[str, Any], robust: bool, threads: int
) -> LocalFit:
    columns, units = len(predictor_names(design)), rule["units"]
    if len(units) not in (0, 1, columns):
        raise ValueError(
            f"bandwidth has {len(units)} values, but X has {columns} column{'s' * (columns > 1)}."
        )
    rule["units"] = np.array(units * columns if len(units) == 1 else units)
    try:
        smoother = _core.LocalSmoother(rows, rule, _REWEIGHTINGS * robust, threads)
    except _core.DataFault as fault:
        raise explain(fault, design.describe) from None
    return LocalFit(design, smoother, rows.rows, rows.dropped, threads, {"robust": robust})
