"""The arguments of `fit` and `predict`, checked in shape and type. The core checks the values."""

import contextlib
import numbers
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from sklearn.utils import assert_all_finite, check_array, column_or_1d
from sklearn.utils.validation import validate_data

from linfast import _core
from linfast._data.chunk import Array, Chunk, Doubles
from linfast._data.sparse import as_sparse, evaluate
from linfast._errors import fault_error
from linfast._models.moments import Moments

# A shorter frame is copied into one array, which costs less than taking its columns apart.
_LONG_FRAME = 10_000


class Columns(dict[str, Array]):
    """A frame's columns, where they lie."""

    @property
    def shape(self) -> tuple[int, int]:
        return len(self["x0"]), len(self)

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.result_type(*{column.dtype for column in self.values()})


class Rows(NamedTuple):
    X: Any  # a two-dimensional array, a CSR matrix or `Columns`
    y: Array
    weights: Array | None

    @property
    def dtype(self) -> type[np.floating[Any]]:
        """Of the coefficients."""
        return np.float32 if self.X.dtype == np.float32 else np.float64

    def matrix(self) -> Any:
        """X as one array or sparse matrix."""
        return np.column_stack(list(self.X.values())) if isinstance(self.X, Columns) else self.X

    def take(self, rows: slice | Array) -> Rows:
        X, y, weights = self
        X = Columns({name: X[name][rows] for name in X}) if isinstance(X, Columns) else X[rows]
        return Rows(X, y[rows], None if weights is None else weights[rows])

    def moments(self, threads: int | None, so_far: Moments | None = None) -> Moments:
        return ((so_far or Moments()) + Moments()).update(*self, threads=threads, progress=False)


def sums_of(moments: Moments, what: str = "the data") -> _core.Moments:
    if moments._tally is None or not moments.n:
        raise ValueError(f"There are no rows in {what}, or every sample_weight there is zero.")
    return moments._tally.sums


def _is_plain(data: Any, *ranks: int) -> bool:
    return (
        type(data) is np.ndarray
        and data.dtype.kind in "fiub"
        and data.ndim in ranks
        and data.size > 0
    )


def _columns_of(X: Any) -> Columns | None:
    """None unless X is a long pandas or Polars frame of numbers."""
    if not (hasattr(X, "shape") and hasattr(X, "dtypes") and hasattr(X, "columns")):
        return None
    if len(X) < _LONG_FRAME:
        return None
    columns = Columns({f"x{j}": np.asarray(X[name]) for j, name in enumerate(X.columns)})
    return columns if columns and all(_is_plain(each, 1) for each in columns.values()) else None


def _as_numbers(data: Any, name: str, **options: Any) -> Any:
    array = check_array(data, ensure_all_finite=False, input_name=name, **options)
    return array if array.dtype.kind in "fiub" else array.astype(np.float64)


def read_predictors(estimator: Any, X: Any, reset: bool) -> Any:
    """Records the width and the names of X in the estimator, or else checks them."""
    plain = _is_plain(X, 2)
    if plain and not hasattr(estimator, "feature_names_in_"):  # the search for names is slow
        if reset:
            estimator.n_features_in_ = X.shape[1]
        if getattr(estimator, "n_features_in_", None) == X.shape[1]:
            return X
    read = X if plain else _columns_of(X)
    if read is None:
        read = _as_numbers(X, "X", accept_sparse="csr", estimator=estimator)
    validate_data(estimator, X, reset=reset, skip_check_array=True)
    return read


def read_rows(
    estimator: Any, X: Any, y: Any, weights: Any, *, targets: str = "many", reset: bool = True
) -> Rows:
    """`targets` is "many", "one" or "labels"."""
    if y is None:
        raise ValueError(
            f"{type(estimator).__name__} requires y to be passed, but the target y is None."
        )
    X = read_predictors(estimator, X, reset)
    count = X.shape[0]
    if not _is_plain(y, 1):
        y = y if targets == "many" else column_or_1d(y, warn=True)
        y = y if targets == "labels" else _as_numbers(y, "y", ensure_2d=False)
    if len(y) != count:
        raise ValueError(f"X and y have inconsistent numbers of samples: {count:,} and {len(y):,}.")
    if isinstance(weights, numbers.Real):
        weights = np.full(count, float(weights))
    elif weights is not None and not _is_plain(weights, 1):
        weights = _as_numbers(weights, "sample_weight", ensure_2d=False)
    if weights is not None and weights.shape != (count,):
        raise ValueError(f"sample_weight has shape {weights.shape}, but must have {(count,)}.")
    return Rows(X, y, weights)


@contextlib.contextmanager
def naming_faults(X: Any, y: Array | None = None, weights: Array | None = None) -> Iterator[None]:
    """If the core refuses a value, says so in scikit-learn's terms, which have no `missing=`."""
    try:
        yield
    except (ValueError, _core.DataFault) as error:
        named = [("X", block) for block in _blocks(X)] + [("y", y), ("sample_weight", weights)]
        try:
            for name, values in named:
                if values is not None:
                    assert_all_finite(values, input_name=name)
        except ValueError as plainer:
            raise plainer from None
        if weights is not None and weights.min() < 0:
            raise ValueError("Negative values in data passed to `sample_weight`.") from None
        if isinstance(error, _core.DataFault):
            kind, _, column = error.args
            raise fault_error(kind, ("[X, y]", f"column {column}"), None, "") from None
        raise


def _blocks(X: Any) -> tuple[Any, ...]:
    return tuple(X.values()) if isinstance(X, Columns) else (X,)


def chunk_of(X: Any, y: Array | None = None) -> Chunk:
    sparse = as_sparse(X, "X")
    blocks = _blocks(X) if sparse is None else (sparse,)
    return Chunk(X.shape[0], blocks, () if y is None else (y,), None, False)


def linear_values(X: Any, slopes: Any, intercepts: Any, threads: int | None) -> Doubles:
    """X times the slopes, which have a row a target or one dimension, plus the intercepts."""
    slopes = slopes.toarray() if scipy.sparse.issparse(slopes) else np.asarray(slopes)
    if slopes.shape[-1] != X.shape[1]:
        raise ValueError(f"X has {X.shape[1]} features, but coef_ has {slopes.shape[-1]}.")
    pairs = np.zeros((slopes.size, 2)), np.zeros((len(np.atleast_2d(slopes)), 2))
    pairs[0][:, 0], pairs[1][:, 0] = slopes.ravel(), intercepts
    centre = np.zeros(slopes.shape[-1])
    model = _core.LinearModel.restore(
        {"centre": centre, "slopes": pairs[0], "levels": pairs[1], "extended": False}
    )
    with naming_faults(X):
        return evaluate(model, chunk_of(X), slopes.ndim == 1, threads or 0)
