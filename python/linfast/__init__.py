"""Regression on big N: one pass, flat memory, and more digits than QR."""

from linfast._core import VERSION as __version__  # noqa: N811
from linfast._errors import ConvergenceWarning, FormatError, RankWarning, SeparationWarning
from linfast._models.glm import glm, logistic
from linfast._models.moments import Moments, moments
from linfast._models.ols import ols
from linfast._results.generalized import GeneralizedFit
from linfast._results.least_squares import LeastSquaresFit
from linfast._results.storage import load
from linfast._settings import info
from linfast._sources.csv import CSV

__all__ = [
    "CSV",
    "ConvergenceWarning",
    "FormatError",
    "GeneralizedFit",
    "LeastSquaresFit",
    "Moments",
    "RankWarning",
    "SeparationWarning",
    "__version__",
    "glm",
    "info",
    "load",
    "logistic",
    "moments",
    "ols",
]
