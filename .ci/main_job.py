"""An installed linfast must fit correctly, on the instruction set given as an argument, if any."""

import sys

import numpy as np

import linfast as lf

assert sys.argv[1:] in ([], [lf.info()["isa"]]), lf.info()
rng = np.random.default_rng(0)
X = rng.integers(-50, 50, (3000, 12)).repeat(2, axis=0).astype(float)
for noise in (0, 40):  # extended and plain sums; opposite noise on equal rows cancels
    y = 7 + (X * np.arange(12)).sum(axis=1) + np.tile([noise, -noise], 3000)
    fit = lf.ols(X, y, vcov="HC3")
    assert np.allclose(fit.coef, [7, *range(12)], rtol=0, atol=1e-11), fit.coef
    assert np.allclose(abs(fit.residuals(X, y)), noise, rtol=0, atol=1e-9)
    assert noise == 0 or fit.pvalues[-1] < 1e-9
print(
    f"fits on {lf.info()['isa']}, with Python {sys.version.split()[0]} and NumPy {np.__version__}"
)
