"""Regression on big N: one pass, flat memory, and more digits than QR."""

import importlib
from typing import TYPE_CHECKING

from linfast._core import VERSION as __version__  # noqa: N811
from linfast._errors import ConvergenceWarning, FormatError, RankWarning, SeparationWarning
from linfast._settings import info

__all__ = [
    "CSV",
    "BSpline",
    "ConvergenceWarning",
    "FormatError",
    "GeneralizedFit",
    "GroupedFit",
    "IterativeFit",
    "LeastSquaresFit",
    "LocalFit",
    "Moments",
    "NonlinearFit",
    "PenalisedFit",
    "Polynomial",
    "RadialBasis",
    "RankWarning",
    "RollingFit",
    "SelectedFit",
    "SeparationWarning",
    "SplineFit",
    "__version__",
    "fold_labels",
    "glm",
    "grouped",
    "info",
    "kernel_regression",
    "lasso",
    "load",
    "local_linear",
    "logistic",
    "moments",
    "nls",
    "ols",
    "ridge",
    "rolling",
    "select",
    "spline",
]

# Loaded on first use, which keeps `import linfast` quick.
_MODULES = {
    "BSpline": "_basis.bspline",
    "Polynomial": "_basis.polynomial",
    "RadialBasis": "_basis.radial",
    "CSV": "_sources.csv",
    "Moments": "_models.moments",
    "moments": "_models.moments",
    "ols": "_models.ols",
    "fold_labels": "_models.folds",
    "glm": "_models.glm",
    "logistic": "_models.glm",
    "grouped": "_models.grouped",
    "kernel_regression": "_models.local",
    "local_linear": "_models.local",
    "nls": "_models.nls",
    "lasso": "_models.penalised",
    "ridge": "_models.penalised",
    "rolling": "_models.rolling",
    "select": "_models.select",
    "spline": "_models.spline",
    "load": "_results.storage",
    "LeastSquaresFit": "_results.least_squares",
    "IterativeFit": "_results.estimates",
    "GeneralizedFit": "_results.generalized",
    "GroupedFit": "_results.grouped",
    "RollingFit": "_results.many",
    "NonlinearFit": "_results.nonlinear",
    "PenalisedFit": "_results.penalised",
    "SelectedFit": "_results.selected",
    "LocalFit": "_results.smooth",
    "SplineFit": "_results.smooth",
}

if TYPE_CHECKING:
    from linfast._basis.bspline import BSpline
    from linfast._basis.polynomial import Polynomial
    from linfast._basis.radial import RadialBasis
    from linfast._models.folds import fold_labels
    from linfast._models.glm import glm, logistic
    from linfast._models.grouped import grouped
    from linfast._models.local import kernel_regression, local_linear
    from linfast._models.moments import Moments, moments
    from linfast._models.nls import nls
    from linfast._models.ols import ols
    from linfast._models.penalised import lasso, ridge
    from linfast._models.rolling import rolling
    from linfast._models.select import select
    from linfast._models.spline import spline
    from linfast._results.estimates import IterativeFit
    from linfast._results.generalized import GeneralizedFit
    from linfast._results.grouped import GroupedFit
    from linfast._results.least_squares import LeastSquaresFit
    from linfast._results.many import RollingFit
    from linfast._results.nonlinear import NonlinearFit
    from linfast._results.penalised import PenalisedFit
    from linfast._results.selected import SelectedFit
    from linfast._results.smooth import LocalFit, SplineFit
    from linfast._results.storage import load
    from linfast._sources.csv import CSV
else:

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'linfast' has no attribute {name!r}")
        globals()[name] = getattr(importlib.import_module(f"linfast.{_MODULES[name]}"), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return __all__
