"""Formulas and categories, against formulaic's design matrices and statsmodels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from formulaic import model_matrix
from numpy.testing import assert_allclose

import linfast as lf
from linfast._formula.coding import code_terms
from support import exact

FACTORS = [
    *("a", "b", "g", "h", "flag", "kind", "`odd name`", "C(k)", "log(c)", "np.sqrt(c)"),
    *("I(a ** 2)", "I(b > 0.3)", "{a * c - 1}", "exp(-`odd name` / 2)", "I((a > 0) & (g != 'v'))"),
    *("C(m, contr.treatment(7))", "C(q, levels=['z', 'x', 'y'])"),
]


def frame(rng, n=1500):
    columns = {name: rng.normal(size=n) for name in ("y", "a", "b", "odd name")}
    columns |= {"c": rng.uniform(1, 9, n), "w": rng.uniform(0.5, 2, n), "flag": rng.random(n) < 0.4}
    columns |= {
        "g": rng.choice(list("vwu"), n),
        "h": rng.choice(["left", "Right"], n),
        "q": rng.choice(list("xyz"), n),
    }
    columns |= {
        "k": rng.choice([10, 2, -1], n),
        "m": rng.choice([5, 7], n),
        "id": rng.integers(400, size=n),
    }
    return pd.DataFrame(
        columns | {"kind": pd.Categorical(rng.choice(["lo", "hi"], n), ["lo", "hi"])}
    )


def random_formula(rng):
    pool = rng.choice(FACTORS, 4, replace=False)
    terms = [
        rng.choice([":", "*"]).join(rng.choice(pool, rng.integers(1, 4), replace=False))
        for _ in range(rng.integers(1, 4))
    ]
    return "y ~ " + " + ".join(terms) + rng.choice(["", "", " - 1", " + 0"])


@pytest.mark.filterwarnings("ignore::linfast.RankWarning")
@pytest.mark.parametrize("seed", range(100))
def test_generated_formulas_match_formulaic_and_statsmodels(seed):
    rng = np.random.default_rng(seed)
    data, formula = frame(rng), random_formula(rng)
    weights = data.w if seed % 2 else None
    y, design = model_matrix(formula, data)
    X = design.to_numpy(float)
    errors = ["classical", "HC1", "HC3", "HAC", "cluster"][seed % 5]
    ours = {"HAC": {"vcov": "HAC", "lags": 2}, "cluster": {"cluster": data.id}}.get(
        errors, {"vcov": errors}
    )
    theirs = {"HAC": {"maxlags": 2}, "cluster": {"groups": data.id}}.get(errors)
    right = sm.WLS(y.y, X, 1.0 if weights is None else weights).fit(
        cov_type=errors.replace("classical", "nonrobust"), cov_kwds=theirs
    )

    chunks = [data[:1], data[1:4], data[4:700], data[700:]]  # levels turn up along the way
    fit = lf.ols(formula, chunks, weights=weights, **ours)
    assert fit.names == list(design.columns), formula
    assert fit.rank == np.linalg.matrix_rank(X)
    assert_allclose(fit.predict(data), right.fittedvalues, atol=1e-9)
    assert_allclose(fit.residuals(chunks), right.resid, atol=1e-9)
    if fit.rank == X.shape[1]:
        assert_allclose([fit.coef, fit.stderr], [right.params, right.bse], rtol=1e-8, atol=1e-11)
        assert_allclose(
            np.transpose(fit.predict_interval(data)), right.get_prediction().conf_int(), atol=1e-9
        )
    merged = sum(
        lf.moments(formula, chunk, weights=None if weights is None else "w")
        for chunk in chunks[::-1]
    )
    assert_allclose(lf.ols(merged).coef, fit.coef, atol=1e-9)


def test_a_dot_is_every_column_that_has_no_other_role(rng):
    data = frame(rng)[["y", "a", "g", "b", "w", "id"]]
    fit = lf.ols("y ~ . - b", data, weights="w", cluster="id")
    assert fit.names == ["Intercept", "a", "g[T.v]", "g[T.w]"]


def test_several_targets_and_an_intercept_alone(rng):
    data = frame(rng)
    assert_allclose(lf.ols("y + log(c) ~ g", data).coef[:, 1], lf.ols("log(c) ~ g", data).coef)
    mean = lf.ols("y ~ 1", data)
    assert_allclose(mean.predict(data[:2]), [data.y.mean()] * 2)


def test_the_intercept_argument_recodes_the_categories(rng):
    data = frame(rng)
    fit = lf.ols(lf.moments("y ~ g:h + a", data), intercept=False)
    right = lf.ols("y ~ g:h + a - 1", data)
    assert fit.names == right.names
    assert_allclose(fit.coef, right.coef)


def test_a_row_goes_only_for_a_value_that_the_fit_uses(rng):
    data = frame(rng, 300)
    data.loc[0, "a"], data.loc[1, "g"], data.loc[2, "y"], data.loc[3, "b"] = (
        np.nan,
        None,
        np.nan,
        np.nan,
    )
    data.loc[2, "g"] = "a level of dropped rows alone"
    formula = "y ~ I(a > 0) + g"
    fit = lf.ols(formula, data)
    assert (fit.n_dropped, fit.names) == (3, lf.ols(formula, data[3:]).names)
    assert_allclose(fit.coef, lf.ols(formula, data[3:]).coef)
    assert np.isnan(fit.predict(data[:5], unseen="nan")).tolist() == [True] * 3 + [False] * 2
    with pytest.raises(ValueError, match="missing value in row 0, column 'a'"):
        lf.ols("y ~ a", data, missing="raise")
    with pytest.raises(ValueError, match="missing value in row 1, column 'g'"):
        lf.ols("y ~ g", data, missing="raise")


def test_an_unseen_level_is_named(rng):
    fit = lf.ols("y ~ g", frame(rng))
    with pytest.raises(ValueError, match="g has the level 'new' in row 1"):
        fit.predict({"g": ["u", "new"]})
    assert_allclose(
        fit.predict({"g": ["u", "new", None]}, unseen="nan"), [fit.intercept, np.nan, np.nan]
    )


def test_columns_that_start_out_missing_still_get_their_type(rng):
    data = frame(rng, 200)
    blank = data[:5].assign(g=np.nan, a=None)
    fit = lf.ols("y ~ a + g", [blank, data, blank, data[:0]])
    assert fit.n_dropped == 10
    assert_allclose(fit.coef, lf.ols("y ~ a + g", data).coef)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ flagg", "no column 'flagg'. Did you mean 'flag'"),
        ("y ~ log(A)", "Did you mean 'a'"),
        ("y ~ log(a)", r"log\(a\) is undefined in row \d+: log\(-"),
        ("y ~ I(1 / (k - 2) > 0)", "undefined in row"),
        ("y ~ log(g)", "holds '.' in row 0"),
        ("g ~ a", "'g' holds '.' in row 0"),
        ("y ~ I(a == 'u')", "compares numbers with the text"),
        ("y ~ center(a)", "may use .* log, log2"),
        ("y ~ I(k & m)", "need comparisons"),
        ("y ~ C(g, contr.sum)", "does not take"),
        ("y ~ C(g, contr.treatment('none'))", "base level"),
        ("y ~ C(g, levels=['u'])", "does not list"),
        ("y ~ I(3)", "uses no column"),
        ("y ~ 2:a", "inside I"),
        ("y ~ a +", "cannot be read"),
        ("y ~ (a", "cannot be read"),
        ("a + b", "must have the form"),
        ("y ~ a | b", "must have the form"),
        ("y ~ 0", "nothing to fit"),
        ("y ~ a + a**2", r"Write I\(a\*\*2\)"),
        ("y ~ I(a^2)", r"Write \*\* for a power"),
        ("y ~ factor(k)", r"Write C\(\)"),
        ("h ~ a", r"write I\(h == '"),
        ("y ~ I(g > 'u')", "only by == and !="),
        ("y ~ (a + b)**0.5", "whole number"),
        ("y ~ " + "*".join(f"I(a + {j})" for j in range(40)), "at most 12 factors"),
        ("y ~ (" + "+".join(f"I(a + {j})" for j in range(600)) + ")**2", "multiplies out"),
    ],
)
def test_mistakes_are_explained(rng, formula, message):
    with pytest.raises((ValueError, TypeError), match=message):
        lf.ols(formula, frame(rng, 50))


@pytest.mark.parametrize(
    "code",
    [
        "open('{}', 'w')",
        "I(__import__('os').mkdir('{}'))",
        "a.tofile('{}')",
        "np.save('{}', a)",
        "C(g, levels=[open('{}', 'w')])",
    ],
)
def test_formula_text_is_never_executed(rng, tmp_path, code):
    with pytest.raises(ValueError, match="may use"):
        lf.ols("y ~ " + code.format(tmp_path / "trace"), frame(rng, 50))
    assert not list(tmp_path.iterdir())


def test_an_infinity_is_an_error_even_inside_an_expression():
    data = {"y": [1.0, 2, 3], "a": [1, np.inf, 2], "b": [1.0, 0, 1], "g": ["u", None, "v"]}
    for formula in ("y ~ a:b", "y ~ exp(-a)", "y ~ a:g", "y ~ C(a)"):
        with pytest.raises(ValueError, match="row 1"):
            lf.ols(formula, data)


def test_five_thousand_levels_fit_and_an_identifier_is_refused(rng):
    n = 60_000
    g, x = np.arange(n) % 5000, rng.normal(size=n)
    y = 2 * x + np.sin(g) + rng.normal(size=n)
    within = [v - (np.bincount(g, v) / 12)[g] for v in (x, y)]
    fit = lf.ols("y ~ x + C(g)", {"y": y, "x": x, "g": g})
    assert fit.coef[1] == pytest.approx(within[0] @ within[1] / (within[0] @ within[0]), rel=1e-12)
    data = {"y": y, "serial": [f"s{i}" for i in range(n)], "u": g % 150, "v": g % 149}
    for formula, name in (("y ~ serial", "serial"), ("y ~ C(u):C(v)", r"C\(u\):C\(v\)")):
        with pytest.raises(ValueError, match=f"'{name}' has more than 10,000 levels"):
            lf.ols(formula, data)


def test_nested_categories_are_found_dependent_under_weights(rng):
    city = rng.integers(12, size=200_000)
    data = {"y": rng.normal(size=len(city)), "city": city, "country": city // 4}
    with pytest.warns(lf.RankWarning):
        assert lf.ols("y ~ C(country) + C(city)", data, weights=np.full(len(city), 0.1)).rank == 12


def test_timestamps_keep_their_digits_beside_categories(rng):
    n = 3000
    t, g = 1.7e9 + np.arange(n), rng.integers(2, size=n)
    y = (t - 1.7e9) * (1 + g) / 7 + 1e-3 * rng.normal(size=n)
    fit = lf.ols("y ~ t * C(g)", {"y": y, "t": t, "g": g})
    right = exact.solve(np.c_[t, g, t * g], y)
    assert_allclose([*fit.coef, fit.rss], [*right.coef, right.rss], rtol=1e-8)


def test_moments_go_on_only_with_the_same_formula(rng):
    data = frame(rng, 50)
    moments = lf.moments("y ~ a + g", data)
    assert lf.ols(moments + lf.moments("y ~ g + a", data)).n == 100
    for attempt in (
        lambda: moments.update("y ~ a", data),
        lambda: moments.update(data[["a", "g"]], data.y),
        lambda: moments + lf.moments("y ~ b + g", data),
    ):
        with pytest.raises(ValueError, match="formula"):
            attempt()


def test_a_column_may_be_named_like_an_expression(rng, tmp_path):
    data = frame(rng, 50)[["y", "w", "a"]].rename(columns={"a": "log(w)"})
    right = lf.ols(np.c_[np.log(data.w), data["log(w)"]], data.y.to_numpy())
    for formula in ("y ~ log(w) + `log(w)`", "y ~ log(w) + . - w"):
        lf.ols(formula, data).save(tmp_path / "fit")
        fit = lf.load(tmp_path / "fit")
        assert fit.names == ["Intercept", "log(w)", "Q('log(w)')"]
        assert_allclose(fit.predict(data), right.predict(np.c_[np.log(data.w), data["log(w)"]]))
    assert lf.ols("log(w) ~ `log(w)`", data).r2 < 0.5
    with pytest.raises(ValueError, match="another formula"):
        lf.moments("y ~ log(w)", data).update("y ~ `log(w)`", data)


def test_odd_names_are_kept_whole(rng):
    data = {name: rng.uniform(1, 2, 20) for name in ("y.1", "p", "a b", "a b c", ".")}
    for target in ("y.1", "Q('y.1')", "log(`y.1`)"):
        assert lf.ols(f"{target} ~ .", data).names[1:] == ["p", "a b", "a b c", "."]
    terms = ["np.log(`p`)", "I(`a b c` + `a b`)"]
    assert lf.ols(f"y.1 ~ `.` + {' + '.join(terms)}", data).names[1:] == [".", *terms]


@pytest.mark.parametrize(
    "term", ["C(k // 2)", "C(abs(k) % 3)", "C(k / 2)", "C(c // 3)", "C(k * 1.0)", "C(I(a > 0))"]
)
def test_computed_levels_are_named_as_in_formulaic(rng, tmp_path, term):
    data = frame(rng, 50)
    data.to_csv(tmp_path / "data.csv")
    for source in (data, tmp_path / "data.csv"):
        assert lf.ols(f"y ~ {term}", source).names == list(model_matrix(term, data))


def test_a_high_power_gives_every_interaction(rng):
    data = frame(rng, 50)
    right = list(model_matrix("(a + b + c + w)**4", data))
    assert lf.ols("y ~ (a + b + c + w)**999999999", data).names == right


def test_an_interaction_of_many_categories_is_one_product():
    data = [f"g{j}" for j in range(12)]
    terms = code_terms([tuple(data)], data, intercept=False)
    assert terms == [tuple((name, False) for name in data)]


def test_dates_are_compared_with_text(rng):
    days = pd.date_range("2024-01-01", periods=20)
    data = pd.DataFrame({"y": rng.normal(size=20), "day": days.where(days.day != 3)})
    fit, kept = lf.ols("y ~ I(day >= '2024-01-11')", data), data.dropna()
    assert_allclose(fit.coef, lf.ols(kept.day >= "2024-01-11", kept.y).coef)
    trend = lf.ols("y ~ day", data)
    assert_allclose(trend.predict({"day": ["2024-01-02", None]}), trend.predict(data[1:3]))
    with pytest.raises(ValueError, match="not a date"):
        lf.ols("y ~ I(day > '01/11/2024')", data)


def test_a_dict_of_single_values_is_one_row(rng):
    fit = lf.ols("y ~ a + g", frame(rng, 50))
    right = fit.predict({"a": [1, 2], "g": ["v", "w"]})
    assert_allclose(fit.predict({"a": 1, "g": "v"}), right[:1])
    assert_allclose(fit.predict([{"a": 1, "g": "v"}, {"a": 2, "g": "w"}]), right)


def test_a_whole_term_can_be_tested(rng):
    data = frame(rng, 100)
    full, smaller = lf.ols("y ~ g * a", data), lf.ols("y ~ g + a", data)
    right = (smaller.rss - full.rss) / 2 / full.sigma**2
    assert full.wald_test("g:a").statistic == pytest.approx(right)
    assert full.wald_test("g") == full.wald_test(["g[T.v]", "g[T.w]"])


def test_an_accent_is_one_level_in_either_encoding():
    data = {"y": [1, 2, 4, 7], "g": ["a", "\u00e9", "e\u0301", "a"]}
    assert_allclose(lf.ols("y ~ g", data).coef, [4, -1])


@pytest.mark.parametrize("right", [".", "b + a", "a+b + a", "y + a", "_ + C", "lambda + e1"])
def test_a_plain_sum_means_what_it_does_to_the_parser(rng, right):
    data = {name: rng.normal(size=30) for name in ["a", "y", "b", "_", "C", "lambda", "e1", "1 x"]}
    plain, parsed = (lf.ols(text, data) for text in (f" y~{right} ", f"y ~ ({right})"))
    assert plain.names == parsed.names
    assert list(plain.coef) == list(parsed.coef)
