"""Tail probabilities. SciPy is imported on first use."""

import math
import numbers

import numpy as np

from linfast._data.chunk import Doubles


def two_tails(t: Doubles, df: float) -> Doubles:
    """Of Student's t, or of the normal distribution if `df` is infinite."""
    from scipy import special

    return np.asarray(2 * (special.ndtr(-abs(t)) if math.isinf(df) else special.stdtr(df, -abs(t))))


def critical_value(level: float, df: float) -> float:
    from scipy import special

    if not (isinstance(level, numbers.Real) and 0 < level < 1):
        raise ValueError(f"level must lie between 0 and 1, as in 0.95, not {level!r}.")
    tail = (1 - level) / 2
    return -float(special.ndtri(tail) if math.isinf(df) else special.stdtrit(df, tail))


def f_tail(f: Doubles, df_above: int, df_below: int) -> Doubles:
    from scipy import special

    return np.asarray(special.fdtrc(df_above, df_below, f))


def chi2_tail(statistic: Doubles, df: int) -> Doubles:
    from scipy import special

    return np.asarray(special.chdtrc(df, statistic))
