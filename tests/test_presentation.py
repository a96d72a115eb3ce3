"""Summaries, frames and plots."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose

import linfast as lf


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def test_the_summary_gives_the_figures_and_what_was_left_out():
    data = {"x": [1, 3, 2, 1.5, 4, None], "y": [1, 2.2, 2, 1.9, 3.1, 0], "g": list("aabbcc")}
    fit = lf.ols("y ~ x", data)
    summary = fit.summary()
    assert summary.splitlines()[5].split() == [
        "x",
        "0.584483",
        "0.1247",
        "4.69",
        "0.0184",
        "0.187608",
        "0.981357",
    ]
    assert "5 rows, 1 dropped" in summary and "5 rows, 1 dropped" in repr(fit)
    assert "Standard errors: classical" in repr(summary)
    assert "clustered by g (3 clusters)" in lf.ols("y ~ x", data, cluster="g").summary()


def test_names_stay_text(rng):
    names = ["<script>alert(1)</script>", "\x1b[2Jwiped\n", r"$\bad{$"]
    fit = lf.ols({name: rng.normal(size=9) for name in names}, {"<b>y": rng.normal(size=9)})
    summary = fit.summary()
    assert "&lt;script&gt;" in summary._repr_html_()
    assert "<script" not in summary._repr_html_() and "<b>y" not in summary._repr_html_()
    assert r"\x1b[2Jwiped\n" in summary
    fit.plot().figure.canvas.draw()


def test_to_frame(rng):
    X, Y = rng.normal(size=(30, 2)), rng.normal(size=(30, 2))
    fit = lf.ols(X, Y[:, 1])
    frame = fit.to_frame(0.9)
    assert frame.index.tolist() == fit.names
    assert_allclose(frame, np.c_[fit.coef, fit.stderr, fit.tvalues, fit.pvalues, fit.conf_int(0.9)])
    assert_allclose(lf.ols(X, Y).to_frame(0.9).loc["y1"], frame)
    with pytest.raises(ValueError, match="between 0 and 1"):
        fit.to_frame(95)


def test_the_coefficient_plot_shows_the_slopes_with_their_intervals(rng):
    fit = lf.ols(rng.normal(size=(30, 3)), rng.normal(size=30))
    ax = fit.plot()
    assert [label.get_text() for label in ax.get_yticklabels()] == fit.names[1:]
    assert_allclose(np.array(ax.collections[0].get_segments())[:, :, 0], fit.conf_int()[1:])


def test_the_residual_plot_bins_many_rows_and_loses_none(rng):
    X, y = rng.normal(size=(50_000, 2)), rng.normal(size=50_000)
    fit = lf.ols(X, y)
    y[:10] = np.nan
    assert fit.plot(X, y).collections[0].get_array().sum() == 49_990
    assert_allclose(fit.plot(X[10:60], y[10:60]).lines[0].get_ydata(), fit.residuals(X, y)[10:60])
