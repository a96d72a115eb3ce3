"""scikit-learn's linear estimators, fitted by linfast.

Each subclasses its namesake, and so has the parameters and defaults of the installed version.
"""

from linfast._errors import require

require("sklearn", "sklearn", "linfast.sklearn")

from linfast.sklearn._lasso import ElasticNet, Lasso, LassoCV  # noqa: E402
from linfast.sklearn._least_squares import LinearRegression  # noqa: E402
from linfast.sklearn._logistic import LogisticRegression  # noqa: E402
from linfast.sklearn._ridge import Ridge, RidgeCV  # noqa: E402

__all__ = [
    "ElasticNet",
    "Lasso",
    "LassoCV",
    "LinearRegression",
    "LogisticRegression",
    "Ridge",
    "RidgeCV",
]
