"""The command line."""

import json
import subprocess
import sys

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import linfast as lf
from linfast._cli import main

TABLE = "y,x,g,=cmd()\n1,1,u,2\n3,2,v,1\n4,,u,5\n4,4,u,3\n9,5,v,4\n7,6,u,9\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "t.csv").write_text(TABLE)


def test_fit_prints_the_summary_or_json(capsys):
    fit = lf.ols("y ~ x + g", "t.csv", vcov="HC1")
    assert main(["fit", "y ~ x + g", "t.csv", "--vcov", "HC1"]) == 0
    assert capsys.readouterr().out == fit.summary() + "\n"
    assert main(["fit", "y ~ x + g", "t.csv", "--vcov", "HC1", "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert (found["names"], found["stderr"], found["n_dropped"]) == (
        fit.names,
        fit.stderr.tolist(),
        1,
    )


def test_a_warning_is_one_line_and_json_stays_valid():
    command = [sys.executable, "-m", "linfast", "fit", "y ~ x + I(2 * x)", "t.csv", "--json"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert json.loads(done.stdout, parse_constant=pytest.fail)["stderr"][1:] == [None, None]
    assert done.stderr.startswith("linfast: warning: Columns") and done.stderr.count("\n") == 1


@pytest.mark.parametrize(
    ("output", "read"), [("out.csv", pd.read_csv), ("out.parquet", pd.read_parquet)]
)
def test_predict_writes_a_row_for_each_row(output, read):
    assert main(["fit", "y ~ x + g", "t.csv", "--save", "model"]) == 0
    assert main(["predict", "model", "t.csv", "t.csv", "-o", output]) == 0
    assert_allclose(read(output)["prediction"], [*lf.load("model").predict("t.csv")] * 2)


def test_no_output_cell_can_be_a_spreadsheet_formula():
    assert main(["fit", "`=cmd()` + y ~ x", "t.csv", "--save", "model"]) == 0
    assert main(["predict", "model", "t.csv", "-o", "out.csv"]) == 0
    assert list(pd.read_csv("out.csv")) == ["prediction of =cmd()", "prediction of y"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["fit", "y ~ xx", "t.csv"], "Did you mean 'x'"),
        (["fit", "y ~ x +\n", "t.csv"], "cannot be read"),
        (["fit", "y ~ x", "none.csv"], "none.csv"),
        (["fit", "y ~ x", "t.csv", "--save", "t.csv"], "would be overwritten"),
        (["predict", "t.csv", "t.csv", "-o", "out.csv"], "not a linfast file"),
        (["predict", "model", "t.csv", "-o", "t.csv"], "would be overwritten"),
        (["predict", "model", "t.csv", "new.csv", "-o", "out.csv"], "level 'w'"),
        (["predict", "model", "new.csv", "-o", "out.csv"], "Pass --unseen nan"),
        (["fit", "t.csv", "y ~ x"], "is not a formula"),
        (["fit", "y ~ xx", "t.csv", "--save", "no/model"], "does not exist"),
    ],
)
def test_an_error_is_one_line_and_loses_nothing(capsys, tmp_path, arguments, message):
    lf.ols("y ~ g", "t.csv").save("model")
    (tmp_path / "new.csv").write_text("g\nw\n")
    (tmp_path / "out.csv").write_text("earlier")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert main(arguments) == 1
    out, error = capsys.readouterr()
    assert (out, error.count("\n"), message in error) == ("", 1, True)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_info_and_usage(capsys):
    assert main(["info"]) == 0
    assert "eigen: 3." in capsys.readouterr().out
    with pytest.raises(SystemExit, match="2"):
        main(["fit"])
    assert capsys.readouterr().err.count("\n") == 1


@pytest.mark.parametrize(
    "model",
    [
        lambda: lf.glm("y ~ g", "t.csv", offset="x"),
        lambda: lf.grouped("y ~ x", "t.csv", by="g"),
        lambda: lf.spline("y ~ x", "t.csv"),
        lambda: lf.ridge("y ~ x + g", "t.csv", 1.0),
    ],
)
def test_predict_gives_what_any_model_predicts(model):
    fit = model()
    fit.save("model")
    assert main(["predict", "model", "t.csv", "-o", "out.csv"]) == 0
    assert_allclose(pd.read_csv("out.csv")["prediction"], fit.predict("t.csv"))
