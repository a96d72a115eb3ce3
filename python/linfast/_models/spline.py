"""The cubic smoothing spline."""

from typing import Any

from linfast import _core
from linfast._design.base import explain
from linfast._models.smoothing import check_positive, read_rows
from linfast._passes.inputs import Inputs, rows_of
from linfast._results.smooth import SplineFit
from linfast._settings import check_threads

_FIRST_KNOTS, _MOST_KNOTS = 1024, 65536
_MOST_PASSES = 6
_KNOTS_PER_DF = 8
_MOST_DF = 4096


def spline(
    x: Any,
    y: Any = None,
    *,
    data: Any = None,
    df: float | None = None,
    weights: Any = None,
    missing: str | None = None,
    threads: int | None = None,
    progress: bool | None = None,
) -> SplineFit:
    """Fit a penalised cubic spline. One pass finds where x lies, and another sums the rows.

    If the knots turn out too few somewhere, it adds some and sums again.

    Call it as `spline(x, y)`, `spline(chunks)` or `spline("y ~ x", data)`.

    Args:
        df: The effective degrees of freedom, from 2 for a line. By default, generalised
            cross-validation chooses them.

    `weights`, `missing`, `threads` and `progress` are as in `ols`.
    """
    y = rows_of(x, y, data)
    if df is not None and not 2 <= (df := check_positive("df", df)) <= _MOST_DF:
        raise ValueError(f"df must be from 2, which gives a line, to {_MOST_DF:,}, not {df:g}.")
    inputs = Inputs(x, y, weights, missing, check_threads(threads), progress)
    inputs.source.require_replayable("A spline")
    survey = _core.KnotSurvey()
    design = read_rows(inputs, survey, "spline", 1)
    if (distinct := survey.distinct()) < 2:
        raise ValueError("A spline needs at least two distinct values of x, but all are equal.")
    if df is not None and df > distinct:
        raise ValueError(f"df is {df:g}, but can be at most {distinct}: the distinct values of x.")

    try:
        knots = survey.knots(max(_FIRST_KNOTS, int(_KNOTS_PER_DF * (df or 0))))
        for _ in range(_MOST_PASSES):
            sums = _core.SplineSums(survey, knots)
            read_rows(inputs, sums, "spline", 1)
            if sums.rows != survey.rows:
                raise ValueError(
                    f"The data changed between passes: it had {survey.rows:,} rows, and then"
                    f" {sums.rows:,}."
                )
            curve, alpha, found, df_resid, rss, knots = sums.fit(df)
            if not 0 < len(knots) <= _MOST_KNOTS:
                break
    except _core.DataFault as fault:
        raise explain(fault, design.describe) from None
    figures = {"alpha": alpha, "df": found, "df_resid": df_resid, "rss": rss}
    return SplineFit(design, curve, survey.rows, survey.dropped, inputs.threads, figures)
