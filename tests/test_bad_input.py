"""Bad input is refused with a message that says what and where."""

import numpy as np
import pytest

import linfast as lf

X, Y = np.c_[np.arange(6.0), np.arange(6.0) ** 2], np.array([1.0, 3, 2, 5, 4, 7])


def spoilt(array, place, value):
    array = array.astype(object if isinstance(value, str) else float)
    array[place] = value
    return array


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ((X, Y[:5]), {}, "X has 6 rows, but y has 5"),
        ((X[None], Y), {}, "X must be an array of one or two dimensions"),
        ((X, Y[:, None, None]), {}, "y must be an array"),
        ((3.0, Y), {}, "X must be an array"),
        ((object(), Y), {}, "X must be an array"),
        (([[1, 2], [3]], [1, 2]), {}, "X is not a rectangular"),
        ((X,), {}, "y is missing"),
        ((X + 0j, Y), {}, "X holds complex128"),
        ((X.astype(str), Y), {}, "X holds '0.0' in row 0, column 0"),
        ((spoilt(X, (2, 1), "1.5"), Y), {}, "X holds '1.5' in row 2, column 1"),
        ((X, [1, 2, 3, "four", 5, 6]), {}, "y holds 'four' in row 3"),
        ((spoilt(X, (4, 1), np.nan), Y), {}, "X has a missing value in row 4, column 1"),
        ((X, [1, None, 3, 4, 5, 6]), {}, r"y has a missing value in row 1\."),
        ((X, spoilt(X, (3, 1), np.nan)), {}, "y has a missing value in row 3, column 1"),
        (
            (spoilt(X, (2, 0), -np.inf), Y),
            {"missing": "drop"},
            "X has an infinite value in row 2, column 0",
        ),
        (
            (spoilt(X, 2, np.nan), spoilt(Y, 2, np.inf)),
            {"missing": "drop"},
            "y has an infinite value in row 2",
        ),
        ((X, Y), {"weights": spoilt(Y, 5, -1)}, "weights has a negative value in row 5"),
        ((X, Y), {"weights": spoilt(Y, 1, np.nan)}, "weights has a missing value in row 1"),
        ((X, Y), {"weights": spoilt(Y, 1, np.inf)}, "weights has an infinite value in row 1"),
        ((X, Y), {"weights": Y[:3]}, "weights has 3 rows, but the data has 6"),
        ((X, Y), {"weights": X}, "weights must have one dimension"),
        ((X, Y), {"weights": "w"}, "column name only with a formula"),
        ((X, Y), {"weights": 0 * Y}, "every weight is zero"),
        ((X[:0], Y[:0]), {}, "no rows"),
        (([],), {}, "no rows"),
        ((X * np.nan, Y), {"missing": "drop"}, "all 6 have a missing value"),
        ((X, X[:, :0]), {}, "y has no columns"),
        ((X[:, :0], Y), {"intercept": False}, "nothing to fit"),
        (([(X, Y), (X[:, :1], Y)],), {}, "X of chunk 1 has 1 column, but must have 2"),
        (([(X, Y), (X, X)],), {}, "y of chunk 1 has 2 columns"),
        (([(X, Y), (spoilt(X, (3, 0), np.nan), Y)],), {}, "row 3 of chunk 1, column 0"),
        (([(X, Y), X],), {}, "item 1 is not"),
        (([(X, Y)],), {"weights": np.ones(7)}, "weights has 7 rows, but the data has 6"),
        (([(X, Y, Y)],), {"weights": Y}, "own weights"),
        ((X, Y), {"solver": "qr"}, "solver must be one of"),
        ((X, Y), {"missing": "skip"}, "missing must be one of"),
        ((X, Y), {"collinear": None}, "collinear must be one of"),
        ((X, Y), {"intercept": "no"}, "intercept must be True or False"),
        ((X, Y), {"threads": 0}, "threads must be at least 1"),
        ((X, Y), {"threads": 1.5}, "threads must be a whole number"),
        ((X, Y), {"vcov": "HC9"}, "vcov must be one of"),
        ((X, Y), {"vcov": "HAC"}, "lags go together"),
        ((X, Y), {"vcov": "HAC", "lags": 6}, "lags must be less than"),
        ((X, Y), {"vcov": "HC3", "cluster": Y}, "cannot be combined"),
        ((X, Y), {"cluster": np.zeros(6)}, "at least two clusters"),
        ((X, Y), {"cluster": spoilt(Y, 2, np.nan)}, "cluster has a missing value in row 2"),
        ((lf.moments(X, Y),), {"vcov": "HC1"}, "Moments hold no rows"),
        (("y ~ a", X), {}, "A formula needs named columns"),
    ],
)
def test_the_message_names_the_cause(data, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        lf.ols(*data, **options)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("threads", [1, 4])
def test_the_first_faulty_row_of_a_long_array_is_named(rng, order, threads):
    data = np.asarray(rng.normal(size=(600_000, 3)), order=order)
    y = rng.normal(size=len(data))
    data[123_457, 2], data[123_500:, 0] = np.nan, np.nan
    with pytest.raises(ValueError, match="row 123457, column 2"):
        lf.ols(data, y, threads=threads)
    data[400_001, 1] = np.inf
    with pytest.raises(ValueError, match="infinite value in row 400001, column 1"):
        lf.ols(data, y, threads=threads, missing="drop")


def test_predict_checks_its_input():
    fit = lf.ols(X, Y)
    with pytest.raises(ValueError, match=r"for one row, pass \[x\]"):
        fit.predict(X[0])
    with pytest.raises(ValueError, match="infinite value in row 1, column 0"):
        fit.predict(spoilt(X, (1, 0), np.inf))
    with pytest.raises(TypeError, match="y is needed"):
        fit.residuals(X)


def test_a_matrix_beyond_memory_is_refused_before_it_is_allocated():
    with pytest.raises(ValueError, match=r"3000001 columns would need .* GB"):
        lf.moments(np.broadcast_to(1.0, (2, 3_000_000)), [1.0, 2])
