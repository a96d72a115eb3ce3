"""Regression on big N: one pass, flat memory, and more digits than QR."""

from linfast._core import VERSION as __version__  # noqa: N811
from linfast._errors import FormatError, RankWarning
from linfast._models.local import kernel_regression, local_linear
from linfast._models.moments import Moments, moments
from linfast._models.ols import ols
from linfast._models.spline import spline
from linfast._results.least_squares import LeastSquaresFit
from linfast._results.smooth import LocalFit, SplineFit
from linfast._results.storage import load
from linfast._settings import info
from linfast._sources.csv import CSV

__all__ = [
    "CSV",
    "FormatError",
    "LeastSquaresFit",
    "LocalFit",
    "Moments",
    "RankWarning",
    "SplineFit",
    "__version__",
    "info",
    "kernel_regression",
    "load",
    "local_linear",
    "moments",
    "ols",
    "spline",
]
