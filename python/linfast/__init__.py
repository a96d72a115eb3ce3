"""Regression on big N: one pass, flat memory, and more digits than QR."""

from linfast._basis.bspline import BSpline
from linfast._basis.polynomial import Polynomial
from linfast._basis.radial import RadialBasis
from linfast._core import VERSION as __version__  # noqa: N811
from linfast._errors import ConvergenceWarning, FormatError, RankWarning
from linfast._models.moments import Moments, moments
from linfast._models.nls import nls
from linfast._models.ols import ols
from linfast._results.least_squares import LeastSquaresFit
from linfast._results.nonlinear import NonlinearFit
from linfast._results.storage import load
from linfast._settings import info
from linfast._sources.csv import CSV

__all__ = [
    "CSV",
    "BSpline",
    "ConvergenceWarning",
    "FormatError",
    "LeastSquaresFit",
    "Moments",
    "NonlinearFit",
    "Polynomial",
    "RadialBasis",
    "RankWarning",
    "__version__",
    "info",
    "load",
    "moments",
    "nls",
    "ols",
]
