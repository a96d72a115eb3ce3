"""How `lf.nls` calls the model."""

import numpy as np
import pytest
from scipy import optimize

import linfast as lf


def decay(x, A, k, c):
    return A * np.exp(-k * x) + c


@pytest.fixture
def data(rng):
    x = rng.uniform(0, 5, 1000)
    return x, decay(x, 3, 0.7, 1) + rng.normal(0, 0.1, 1000)


@pytest.mark.parametrize("rows", [100, 1000])
def test_a_small_fit_makes_few_calls_and_repeats_none(data, rows):
    def counted(x, *params):
        calls.append(params)
        return decay(x, *params)

    x, y, calls = data[0][:rows], data[1][:rows], []
    fit = lf.nls(counted, x, y, [1, 1, 0])
    peers_calls = optimize.curve_fit(decay, x, y, [1, 1, 0], full_output=True)[2]["nfev"]
    assert len(set(calls)) == len(calls) <= 2.5 * peers_calls
    right = optimize.curve_fit(decay, x, y, [1, 1, 0], xtol=1e-15, ftol=1e-15)[0]
    np.testing.assert_allclose(fit.coef, right, rtol=1e-7)


@pytest.mark.parametrize("method", ["lm", "newton", "cg", "gradient"])
@pytest.mark.parametrize("error", [KeyError, KeyboardInterrupt])
def test_the_models_own_error_comes_through(data, method, error):
    def failing(x, *params):
        if next(calls) == 15:
            raise error
        return decay(x, *params)

    calls = iter(range(100))
    with pytest.raises(error):
        lf.nls(failing, *data, [1, 1, 0], method=method)


def test_a_small_fit_that_mixes_rows_predicts_many_at_once(data):
    fit = lf.nls(lambda x, a, b: a + b * (x - x.mean()), *data)
    new = np.repeat([1.0, 2, 6], 20_000)
    np.testing.assert_allclose(fit.predict(new), fit.coef[0] + fit.coef[1] * (new - 3))
