"""Least squares in exact rational arithmetic on the stored numbers."""

import math
import operator
from fractions import Fraction
from typing import NamedTuple

import numpy as np


class Exact(NamedTuple):
    coef: np.ndarray
    rss: float
    inverse_diagonal: np.ndarray
    norms: np.ndarray  # of the columns of X and then y, centred if there is an intercept


def _scaled_integers(column):
    ratios = [value.as_integer_ratio() for value in np.asarray(column).tolist()]
    scale = max(below for _, below in ratios)
    return [above * (scale // below) for above, below in ratios], scale


def cross_products(columns, weights=None):
    scaled = [_scaled_integers(column) for column in columns]
    left = scaled
    if weights is not None:
        w, w_scale = _scaled_integers(weights)
        left = [
            (list(map(operator.mul, a, w, strict=True)), scale * w_scale) for a, scale in scaled
        ]
    upper = {
        (i, j): Fraction(sum(map(operator.mul, left[i][0], b, strict=True)), left[i][1] * scale)
        for j, (b, scale) in enumerate(scaled)
        for i in range(j + 1)
    }
    return [[upper[min(i, j), max(i, j)] for j in range(len(left))] for i in range(len(left))]


def sweep(matrix, count):
    """Turns the leading block into minus its inverse, and the rest into coefficients and RSS."""
    a = [row[:] for row in matrix]
    for k in range(count):
        pivot, row = a[k][k], a[k][:]
        for i, j in np.ndindex(len(a), len(a)):
            a[i][j] -= row[i] * row[j] / pivot
        for i in range(len(a)):
            a[i][k] = a[k][i] = row[i] / pivot
        a[k][k] = -1 / pivot
    return a


def solve(X, y, weights=None, intercept=True):
    columns = list(np.asarray(X).reshape(len(y), -1).T) if not isinstance(X, list) else X
    gram = cross_products([np.ones(len(y))] * intercept + columns + [y], weights)
    k = len(gram) - 1
    swept, centred = sweep(gram, k), sweep(gram, int(intercept))
    return Exact(
        np.array([float(swept[j][k]) for j in range(k)]),
        float(swept[k][k]),
        np.array([float(-swept[j][j]) for j in range(k)]),
        np.array([math.sqrt(centred[j][j]) for j in range(intercept, k + 1)]),
    )


def slope_error(slopes, exact):
    """Each error times its column's norm, relative to the largest such term or to y's norm."""
    right, norms = exact.coef[-len(slopes) :], exact.norms[:-1]
    return max(abs(slopes - right) * norms) / max(*(abs(right) * norms), exact.norms[-1])


def digits(found, right):
    """Correct digits of the worst value, up to 15."""
    error = np.max(abs(np.asarray(found) - right) / np.where(np.equal(right, 0), 1, np.abs(right)))
    return max(0.0, -math.log10(max(error, 1e-15))) if np.isfinite(error) else 0.0
