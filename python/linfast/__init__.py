"""Regression on big N: one pass, flat memory, and more digits than QR."""

from linfast._core import VERSION as __version__  # noqa: N811
from linfast._errors import FormatError, RankWarning
from linfast._models.grouped import grouped
from linfast._models.moments import Moments, moments
from linfast._models.ols import ols
from linfast._models.rolling import rolling
from linfast._results.grouped import GroupedFit
from linfast._results.least_squares import LeastSquaresFit
from linfast._results.many import RollingFit
from linfast._results.storage import load
from linfast._settings import info
from linfast._sources.csv import CSV

__all__ = [
    "CSV",
    "FormatError",
    "GroupedFit",
    "LeastSquaresFit",
    "Moments",
    "RankWarning",
    "RollingFit",
    "__version__",
    "grouped",
    "info",
    "load",
    "moments",
    "ols",
    "rolling",
]
