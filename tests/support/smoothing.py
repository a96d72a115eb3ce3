"""Brute-force smoothers, and awkward places to put x."""

import numpy as np

KERNELS = {
    "gaussian": lambda u: np.exp(-(u**2) / 2),
    "tricube": lambda u: np.clip(1 - u**3, 0, None) ** 3,
    "epanechnikov": lambda u: np.clip(1 - u**2, 0, None),
    "uniform": lambda u: 1.0 * (u <= 1),
}

LAYOUTS = {
    "uniform": lambda rng, shape: rng.uniform(-3, 3, shape),
    "skewed": lambda rng, shape: rng.lognormal(0, 1.5, shape),
    "clustered": lambda rng, shape: (
        np.array([0, 1, 1.5, 9])[(which := rng.integers(0, 4, shape))]
        + np.array([1e-3, 0.1, 0.01, 1])[which] * rng.normal(size=shape)
    ),
    "tied": lambda rng, shape: np.round(rng.normal(size=shape), 2),
}


def noisy_curve(rng, layout, n, columns=1, noise=0.3):
    X = LAYOUTS[layout](rng, (n, columns))
    y = np.sin(3 * np.arcsinh(X)).sum(axis=1) + noise * rng.normal(size=n)
    return (X[:, 0] if columns == 1 else X), y


def local_weights(X, places, kernel, linear, bandwidth=None, neighbors=None, weights=1.0):
    """The matrix that turns y into the fit at each place. NaN where the rows do not settle it."""
    X, places = X.reshape(len(X), -1), places.reshape(len(places), -1)
    matrix = np.full((len(places), len(X)), np.nan)
    for row, place in zip(matrix, places, strict=True):
        offsets = (X - place) / (X.std(axis=0) if neighbors else bandwidth)
        distance = np.sqrt((offsets**2).sum(axis=1))
        if neighbors:
            distance /= np.partition(distance, neighbors - 1)[neighbors - 1]
        k = KERNELS[kernel](distance) * weights
        if not k.any():
            continue
        k = k / k.sum()
        if not linear:
            row[:] = k
            continue
        mean = k @ offsets
        centred = offsets - mean
        spread = centred.T @ (k[:, None] * centred)
        if np.linalg.eigvalsh(spread)[0] > 1e-9 * (k @ offsets**2).sum():
            row[:] = k * (1 - centred @ np.linalg.solve(spread, mean))
    return matrix


def spline_weights(x, weights, alpha):
    """The same for the exact smoothing spline, at sorted and distinct x."""
    h, inner = np.diff(x), np.arange(len(x) - 2)
    second = np.zeros((len(x), len(inner)))
    second[inner, inner], second[inner + 2, inner] = 1 / h[:-1], 1 / h[1:]
    second[inner + 1, inner] = -1 / h[:-1] - 1 / h[1:]
    overlap = np.diag((h[:-1] + h[1:]) / 3) + np.diag(h[1:-1] / 6, 1) + np.diag(h[1:-1] / 6, -1)
    penalty = second @ np.linalg.solve(overlap, second.T)
    return np.linalg.solve(np.diag(weights) + alpha * penalty, np.diag(weights))


def precise_spline(x, y, alpha):
    """The exact smoothing spline at each row, by Reinsch's equations in 60 digits."""
    import decimal

    places, index, counts = np.unique(x, return_inverse=True, return_counts=True)
    with decimal.localcontext(prec=60):
        x, means, soft = (
            np.array(list(map(decimal.Decimal, values)))
            for values in (places, np.bincount(index, y) / counts, alpha / counts)
        )
        h = np.diff(x)
        a, c = 1 / h[:-1], 1 / h[1:]
        b = -a - c
        main = (h[:-1] + h[1:]) / 3 + a * a * soft[:-2] + b * b * soft[1:-1] + c * c * soft[2:]
        first = h[1:-1] / 6 + b[:-1] * a[1:] * soft[1:-2] + c[:-1] * b[1:] * soft[2:-1]
        main, first = [*main, 0, 0], [*first, 0, 0]
        second = [*(c[:-2] * a[2:] * soft[2:-2]), 0, 0]
        bends = [*(a * means[:-2] + b * means[1:-1] + c * means[2:]), 0, 0]
        for i in range(len(a)):
            one, two = first[i] / main[i], second[i] / main[i]
            main[i + 1] -= one * first[i]
            first[i + 1] -= one * second[i]
            main[i + 2] -= two * second[i]
            bends[i + 1] -= one * bends[i]
            bends[i + 2] -= two * bends[i]
        for i in reversed(range(len(a))):
            bends[i] = (bends[i] - first[i] * bends[i + 1] - second[i] * bends[i + 2]) / main[i]
        jumps = np.diff([0, *(np.diff([0, *bends[:-1]]) / h), 0])
        return (means - soft * jumps).astype(float)[index]
