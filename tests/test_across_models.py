"""Every model takes the same kinds of terms and data."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import linfast as lf

MODELS = {
    "conjugate gradients": lambda *data: lf.ols(*data, solver="cg").coef,
    "ridge": lambda *data: lf.ridge(*data).coef,
    "lasso": lambda *data: lf.lasso(*data).coef,
    "select": lambda *data: lf.select(*data, criterion="aic").predict(data[1]),
    "glm": lambda *data: lf.glm(*data, vcov="HC1").stderr,
    "grouped": lambda *data: lf.grouped(*data, by="k").coef,
    "rolling": lambda *data: lf.rolling(*data, window=300).coef,
}


@pytest.fixture
def table(rng):
    n = 70_000
    x, g = rng.uniform(-1, 1, n), rng.choice(["u", "v"], n)
    y = rng.poisson(np.exp(1 + x + x * x + (g == "v") / 2))
    return pd.DataFrame({"y": y, "x": x, "g": g, "k": rng.integers(3, size=n)})


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("rest", ["", " + g"])
def test_a_polynomial_equals_its_powers_written_out(table, model, rest):
    fit = MODELS[model]
    right = fit("y ~ x + I(x**2)" + rest, table)
    assert_allclose(fit("y ~ poly(x, 2)" + rest, table), right, rtol=1e-6, atol=1e-8)


@pytest.mark.parametrize("model", MODELS)
def test_chunks_and_files_equal_the_frame(table, tmp_path, model):
    fit, formula = MODELS[model], "y ~ bs(x, df=4) + g"
    table.loc[::50, "x"] = np.nan
    table.to_csv(tmp_path / "table.csv", index=False)
    right = fit(formula, table)
    for data in ([table[:0], table[:7], table[7:]], tmp_path / "table.csv"):
        assert_allclose(fit(formula, data), right, rtol=1e-6, atol=1e-7)


def test_an_iterative_solver_takes_a_basis(table):
    data, basis = (table.x, table.y), lf.Polynomial(3)
    assert_allclose(
        lf.ols(*data, basis=basis, solver="cg").coef, lf.ols(*data, basis=basis).coef, rtol=1e-7
    )


def test_robust_intervals_keep_their_digits_on_powers_of_years(rng):
    years, y = np.repeat(np.arange(1990.0, 2026), 5), rng.normal(size=180)
    far, near = (
        lf.ols(x, y, basis=lf.Polynomial(4), vcov="HC1").predict_interval(x)
        for x in (years, years - 2008)
    )
    assert_allclose(far, near, atol=1e-6)


def test_a_smoother_refuses_a_basis(table):
    with pytest.raises(ValueError, match="finds the curve itself"):
        lf.local_linear("y ~ poly(x, 2)", table)


def test_a_small_logistic_fit_takes_high_powers():
    x, z = np.arange(20.0, 80), np.arange(60) % 3 == 0
    far, near = ({"x": x - shift, "z": z} for shift in (0, 50))
    assert_allclose(*(lf.logistic("z ~ poly(x, 4)", data).predict(data) for data in (far, near)))


@pytest.mark.parametrize(
    "model",
    [lf.ols, lf.ridge, lf.lasso, lf.select, lf.glm, lf.spline, lf.local_linear],
    ids=lambda model: model.__name__,
)
def test_data_may_be_named_and_an_empty_column_is(model, rng):
    data = {"x": rng.random(60), "y": rng.poisson(3, 60), "blank": np.full(60, np.nan)}
    assert list(model("y ~ x", data=data).predict(data)) == list(model("y ~ x", data).predict(data))
    with pytest.raises(TypeError, match="data goes with a formula"):
        model(data["x"], data["y"], data=data)
    with pytest.raises(ValueError, match=r"all 60 have a missing value.* no value in 'blank'"):
        model("y ~ blank", data)


def test_a_fault_far_into_a_long_glm_names_its_row():
    y = np.zeros(1_100_000)
    y[::2], y[1_099_999] = 1, 2
    with pytest.raises(ValueError, match="y is 2 in row 1099999"):
        lf.logistic(np.arange(len(y)) % 7.0, y)
