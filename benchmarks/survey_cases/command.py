"""The `linfast` command, against a script in a process of its own."""

import json
import subprocess
import sys
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl
import statsmodels.api as sm

from harness import optional
from survey_cases.interfaces import Data
from survey_cases.model import Fitted, Model, Peers, exact_rows, with_ones

SCRIPT = Path(__file__).with_name("script.py")


def _python(*arguments: Any) -> bytes:
    return subprocess.run([sys.executable, *arguments], capture_output=True, check=True).stdout


def _figures(output: bytes) -> Any:
    found = json.loads(output)
    return [found["coef"], found["stderr"]]


def _predictions(path: Path) -> Any:
    if path.suffix == ".csv":
        return pl.read_csv(path, null_values="NA").to_series().to_numpy()
    return pl.read_parquet(path).to_series().to_numpy()


def _output(data: Data, side: str) -> Path:
    return data.folder / f"{side}.{'csv' if data.draw.form == 'csv' else 'parquet'}"


class Command(Model):
    name = "linfast fit, predict"
    interfaces = ("command line",)

    def fit(self, data: Any) -> Any:
        model = data.folder / f"{data.draw.rows}.linfast"
        options = ["--json", "--save", model, *(["--weights", "w"] if data.weights else [])]
        return model, _python("-m", "linfast", "fit", data.formula, data.new, *options)

    def answer(self, fit: Any, data: Data) -> Any:
        return _figures(fit[1])

    def oracle(self, data: Data, fit: Any) -> Any:
        X, y, w, _ = exact_rows(data)
        found = sm.WLS(y, with_ones(X), w).fit()
        return [found.params, found.bse]

    def peers(self, data: Data, fit: Any) -> Peers:
        def peer(way: str, data: Data) -> Fitted:
            return Fitted(_figures(_python(SCRIPT, way, data.new)))

        ways = ["numpy", "polars_ds"] if optional("polars_ds") else ["numpy"]
        return {f"a script with Polars and {way}": partial(peer, way) for way in ways}

    def predict(self, fit: Any, data: Data) -> Any:
        _python("-m", "linfast", "predict", fit[0], data.new, "-o", path := _output(data, "ours"))
        return partial(_predictions, path)

    def predictors(self, fit: Any, data: Data) -> Peers:
        def peer(data: Data) -> Fitted:
            coef = json.dumps(_figures(fit[1])[0])
            _python(SCRIPT, "predict", data.new, coef, path := _output(data, "theirs"))
            return Fitted(partial(_predictions, path))

        return {"a script with Polars": peer}


MODELS = [Command()]
