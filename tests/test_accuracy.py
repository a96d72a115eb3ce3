"""The accuracy promise, against certified values and exact arithmetic."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import linfast as lf
from support import exact
from support.datasets import NIST_LINEAR, base, nist_linear

# The digits of the exact solution of each NIST problem, once its data is rounded to float64.
CEILINGS = dict(
    zip(NIST_LINEAR, [14.1, 13.5, 14.7, 15, 7.6, 14.6, 15, 13.2, 15, 15, 15], strict=True)
)


@pytest.mark.parametrize("name", NIST_LINEAR)
@pytest.mark.parametrize("solver", ["auto", "cholesky", "lu"])
def test_nist_coefficients_reach_the_ceiling(nist, name, solver):
    X, y, intercept, coef, *_ = nist_linear(name)
    chunks = [(X[i : i + 5], y[i : i + 5]) for i in range(0, len(y), 5)]
    for data in ((X, y), (chunks,)):
        fit = lf.ols(*data, intercept=intercept, solver=solver)
        assert exact.digits(fit.coef, coef) >= CEILINGS[name] - 0.3
        assert fit.rank == len(coef)


@pytest.mark.parametrize("name", NIST_LINEAR)
def test_nist_errors_and_fit(nist, name):
    X, y, intercept, _, stderr, sigma, r2 = nist_linear(name)
    fit = lf.ols(X, y, intercept=intercept)
    found, right = [*fit.stderr, fit.sigma, fit.r2], [*stderr, sigma, r2]
    if name in ("Wampler1", "Wampler2"):
        assert_allclose(found, right, atol=1e-9, rtol=0)
    else:
        assert exact.digits(found, right) >= (7 if name == "Filip" else 12)


class TestKnownTraps:
    i, a, b, e = base(200)

    @pytest.mark.parametrize("offset", [1.7e9, 1.7e12])
    def test_large_offset(self, offset):
        fit = lf.ols(offset + self.i, 3 + self.i / 4 + self.e)
        assert fit.slopes[0] == pytest.approx(0.24998171829295732, rel=1e-15)

    def test_mixed_units(self):
        a, flag = self.a, self.b > 0
        fit = lf.ols(np.c_[a * 2.0**20, flag], 1 + 2 * a + 3 * flag + self.e)
        assert_allclose(
            fit.coef, [1.0022935779816513, 1.9056179755483034e-06, 2.9907784640291797], rtol=1e-15
        )

    def test_nearly_collinear(self):
        X = np.c_[self.a, self.a + self.b * 2.0**-27]
        fit = lf.ols(X, 1 + X @ [2, 3])
        assert_allclose(fit.coef, [1, 2, 3], rtol=1e-13)
        assert fit.rank == 3

    def test_float32_with_many_rows(self):
        _, a, b, _ = base(300_000)
        X = np.c_[1000 + a, b]
        assert_allclose(
            lf.ols(X.astype("f4"), (5 + X @ [3, -2]).astype("f4")).coef, [5, 3, -2], rtol=1e-15
        )

    def test_near_perfect_fit(self):
        x = self.a * 2.0**10 + self.i
        fit = lf.ols(x, 2.0**10 * x + self.e * 2.0**-6)
        assert_allclose(
            [fit.rss, fit.stderr[1]], [0.0030537887993024727, 8.55565551108669e-08], rtol=1e-10
        )

    def test_no_residual_freedom(self):
        fit = lf.ols([1.0, 2], [3.0, 7])
        assert_allclose(fit.coef, [-1, 4], rtol=1e-15)
        assert np.isnan([fit.stderr, fit.pvalues, *fit.conf_int().T]).all()
        assert "NaN" in fit.summary()

    @pytest.mark.parametrize("n", [200, 30_000])
    def test_constant_target(self, n):
        _, a, b, _ = base(n)
        fit = lf.ols(np.c_[a, b], np.full(n, 0.1))
        assert fit.coef.tolist() == [0.1, 0, 0]
        assert np.isnan(fit.r2)

    @pytest.mark.parametrize("power", [-1070, -560, -520, -420, 420, 520, 1020])
    @pytest.mark.parametrize("n", [200, 33_000])
    def test_squares_out_of_range_ask_for_rescaling(self, power, n):
        _, a, _, e = base(n)
        y = 1 + 2 * a + e
        for data in ((a * 2.0**power, y), (y, a * 2.0**power), (a * 2.0**power, a * 2.0**power)):
            with pytest.raises(ValueError, match="Rescale"):
                lf.ols(*data)

    @pytest.mark.parametrize("power", [-330, 330])
    def test_extreme_units_within_range(self, power):
        y = 1 + 2 * self.a + self.e
        fit, plain = (
            lf.ols(self.a * 2.0**power, y / 2.0**power, vcov="HC3"),
            lf.ols(self.a, y, vcov="HC3"),
        )
        assert fit.slopes[0] * 4.0**power == pytest.approx(1.9981927793305474, rel=1e-15)
        assert_allclose(fit.tvalues, plain.tvalues, rtol=1e-13)

    def test_zero_weights_cost_no_freedom(self):
        fit = lf.ols(self.a, 1 + 2 * self.a + self.e, weights=(self.i < 20) * 1.0)
        assert fit.df_resid == 18
        assert_allclose(fit.stderr, [0.0576345235, 0.0177864001], rtol=1e-8)

    @pytest.mark.parametrize("power", [70, -70])
    def test_scale_of_weights(self, power):
        X = np.c_[self.a, self.b]
        fit = lf.ols(X, 1 + X @ [2, 3] + self.e, weights=(1 + self.i % 3) * 2.0**power)
        assert_allclose(
            fit.coef, [1.0008286472195673, 1.9970094738304693, 2.998344830671074], rtol=1e-15
        )

    def test_r_squared_is_uncentred_without_an_intercept(self):
        x, y = [1.0, 2, 3, 4], [11.0, 10, 12, 11]
        assert_allclose(
            [lf.ols(x, y).r2, lf.ols(x, y, intercept=False).r2],
            [0.1, 0.8450617283950618],
            rtol=1e-15,
        )


def conditioned(rng, n, p, condition):
    rotation = np.linalg.qr(rng.normal(size=(p, p)))[0]
    return rng.normal(size=(n, p)) * np.geomspace(1, 1 / condition, p) @ rotation


def generate(rng):
    """A problem within the promise's terms, from one of several awkward families."""
    n, p = int(rng.choice([40, 700, 6000, 24_000])), int(rng.integers(2, 9))
    condition = 10 ** rng.uniform(0, 9)
    X = conditioned(rng, n, p, condition)
    family = rng.choice(
        ["steady", "turns bad", "turns good", "sorted", "outliers", "drifting", "coarse"]
    )
    if family in ("turns bad", "turns good"):
        X[: n // 2] = rng.normal(size=(n // 2, p)) / condition
        X = X if family == "turns bad" else X[::-1].copy()
    elif family == "sorted":
        X = X[np.argsort(X[:, 0])]
    elif family == "outliers":
        X[rng.integers(n, size=3)] *= 1e4
    elif family == "drifting":
        X[:, 0] += np.linspace(0, 1e3, n) ** 2
    elif family == "coarse":
        X = rng.integers(0, 3, (n, p)) / 10 + X / condition
    signal = X @ rng.normal(size=p)
    y = signal + signal.std() * 10 ** rng.uniform(-8.5, 1) * rng.normal(size=n)
    room = 1e13 / condition  # a larger offset would round the columns' differences away
    X = (X + X.std(axis=0) * room ** rng.random(p) * rng.choice([0, 1, -1], p)) * 10 ** rng.uniform(
        -9, 9, p
    )
    return X, y + y.std() * rng.choice([0, 3, 1e4])


def ways_to_feed(rng, X, y, w=None):
    cuts = np.sort(rng.integers(0, len(y), rng.integers(1, 9)))
    chunks = list(zip(*(np.split(a, cuts) for a in (X, y, w) if a is not None), strict=True))
    yield lf.moments(X, y, weights=w)
    yield lf.moments(np.asfortranarray(X[::-1]), y[::-1], weights=None if w is None else w[::-1])
    yield lf.moments(iter(chunks))
    parts = [lf.moments([chunk]) for chunk in chunks]
    while len(parts) > 1:
        parts.append(parts.pop(rng.integers(len(parts))) + parts.pop(rng.integers(len(parts))))
    yield parts[0]


def scaled_condition(X, right):
    inverse_diagonal = right.inverse_diagonal[-X.shape[1] :]
    return np.sqrt(max(inverse_diagonal * right.norms[:-1] ** 2))  # a lower bound


@pytest.mark.parametrize("seed", range(120))
def test_the_promise_holds_on_generated_problems(seed):
    rng = np.random.default_rng(seed)
    while scaled_condition((problem := generate(rng))[0], right := exact.solve(*problem)) > 1e9:
        pass
    X, y = problem
    scale = max(*(abs(right.coef[1:]) * right.norms[:-1]), right.norms[-1])
    for moments in ways_to_feed(rng, X, y):
        fit = lf.ols(moments, solver=rng.choice(["cholesky", "lu", "pinv"]))
        assert exact.slope_error(fit.slopes, right) < 1e-10
        if np.sqrt(right.rss) > 1e-9 * scale:
            assert fit.rss == pytest.approx(right.rss, rel=1e-8)
            assert_allclose((fit.stderr / fit.sigma) ** 2, right.inverse_diagonal, rtol=1e-8)


@pytest.mark.parametrize("seed", range(25))
def test_weighted_fits_are_at_least_as_accurate_as_qr(seed):
    rng = np.random.default_rng(1000 + seed)
    n = int(rng.choice([60, 9000]))
    X = conditioned(rng, n, 4, 10 ** rng.uniform(3, 9)) + rng.choice([0, 100])
    y, w = X @ rng.normal(size=4) + 1e-3 * rng.normal(size=n), 10 ** rng.uniform(-6, 6, n)
    right = exact.solve(X, y, w)
    q, r = np.linalg.qr(np.c_[np.ones(n), X] * np.sqrt(w)[:, None])
    qr_error = exact.slope_error(np.linalg.solve(r, q.T @ (y * np.sqrt(w)))[1:], right)
    for moments in ways_to_feed(rng, X, y, w):
        assert exact.slope_error(lf.ols(moments).slopes, right) <= qr_error


@pytest.mark.parametrize("noise", [1, 1e-2, 3e-3, 1e-3, 1e-4])
@pytest.mark.parametrize("condition", [30, 100, 200, 500])
def test_the_promise_holds_where_plain_sums_give_way(rng, condition, noise):
    X = np.round(conditioned(rng, 40_000, 3, condition), 3)  # few distinct values: errors repeat
    y = X @ [1, -1, 2] + noise * rng.normal(size=len(X))
    fit, right = lf.ols(X, y), exact.solve(X, y)
    assert exact.slope_error(fit.slopes, right) < 1e-10
    assert fit.rss == pytest.approx(right.rss, rel=1e-8)


@pytest.mark.parametrize("seed", range(6))
def test_a_later_chunk_may_dwarf_some_columns_of_a_plain_one(seed):
    rng = np.random.default_rng(seed)
    first = rng.normal(size=(30_000, 3))
    second = rng.normal(size=(1000, 3))
    second[:, :2] += 3e9 * rng.normal(size=(1000, 1))
    X = np.r_[first, second]
    y = X[:, 2] + 0.01 * rng.normal(size=len(X))
    fit = lf.ols([(first, y[:30_000]), (second, y[30_000:])])
    assert exact.slope_error(fit.slopes, exact.solve(X, y)) < 1e-10


def test_weights_that_favour_rows_far_from_the_rest(rng):
    x, w = rng.normal(size=30_000), np.full(30_000, 1e-40)
    x[1:6], w[1:6] = 1e12 + np.arange(5), 1
    y = rng.normal(size=30_000)
    assert exact.slope_error(lf.ols(x, y, weights=w).slopes, exact.solve(x, y, w)) < 1e-13


@pytest.mark.parametrize("n", [300, 30_000])
def test_timestamps_beside_an_explicit_constant(n):
    i, a, _, e = base(n)
    X, y = np.c_[np.ones(n), 1.7e9 + i, a], i / 4 + a + e
    fit = lf.ols(X, y, intercept=False)
    assert_allclose(fit.coef, exact.solve(X, y, intercept=False).coef, rtol=1e-11)
    assert_allclose(fit.residuals(X, y), lf.ols(X[:, 1:], y).residuals(X[:, 1:], y), atol=1e-9)
