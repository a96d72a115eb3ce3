"""Random formulas and damaged files give a right result or a clear error, and nothing else."""

import contextlib
import pickle
import random
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from formulaic import model_matrix
from numpy.testing import assert_allclose

import linfast as lf
from support import fuzzing

pytestmark = pytest.mark.filterwarnings("ignore")

FILES = sorted((Path(__file__).parent / "data").glob("*.linfast"))


def frame():
    rng, n = np.random.default_rng(0), 60
    numbers = {name: rng.uniform(1, 2, n) for name in ["y", "a", "b", *fuzzing.ODD_NAMES]}
    labels = {"k": rng.integers(1, 7, n), "g": rng.choice(list("uvü"), n)}
    return pd.DataFrame(numbers | labels | {"id": rng.integers(5, size=n)})


def check_formula(text, data):
    """Returns whether formulaic could confirm the fit."""
    try:
        fit = lf.ols(text, data)
    except (ValueError, TypeError) as error:
        assert type(error) in (ValueError, TypeError)
        assert str(error).endswith((".", "?")) or "cannot be read" in str(error)
        return False
    # formulaic garbles odd names, so it gets plain ones.
    plain = {name: f"odd{k}" for k, name in enumerate(fuzzing.ODD_NAMES)}
    text = re.sub(r"Q\(['\"]([^'\"]*)['\"]\)", r"np.array(`\1`)", text)
    text = re.sub(r"`([^`]*)`", lambda match: plain.get(match[1], match[1]), text)
    try:
        y, X = model_matrix(
            text,
            data.rename(columns=plain),
            context={"np": np, **vars(np)} | {"poly": lambda x, k: np.vander(x, k + 1)[:, :-1]},
        )
    except Exception:
        return False
    y, X = y.to_numpy(float), X.to_numpy(float)
    X = X / np.linalg.norm(X, axis=0)
    if "bs" in text or not np.isfinite(X).all() or np.linalg.cond(X) > 1e6:
        return False
    assert len(fit.names) == X.shape[1]
    assert_allclose(fit.predict(data).reshape(y.shape), X @ np.linalg.lstsq(X, y)[0], rtol=1e-6)
    return True


def test_random_formulas():
    data = frame()
    assert sum(check_formula(fuzzing.formula(random.Random(s)), data) for s in range(300)) > 40


def uses(model, data):
    yield lambda: repr(model)
    yield lambda: pickle.dumps(model)
    for name in dir(type(model)):
        if name in ("summary", "to_frame"):
            yield getattr(model, name)
        elif name in ("predict", "predict_interval", "residuals"):
            yield lambda name=name: getattr(model, name)(data)
        elif not name.startswith("_"):
            yield lambda name=name: getattr(model, name)
    if isinstance(model, lf.Moments):
        yield lambda: lf.ols(model + model).summary()
        yield lambda: model.update("y ~ a*g + log(b + 7)", data)


@pytest.mark.parametrize("original", FILES, ids=lambda path: path.stem)
def test_damaged_files(tmp_path, original):
    data, path = frame()[:20], tmp_path / "damaged"
    for seed in range(200):
        path.write_bytes(fuzzing.damaged(random.Random(seed), original.read_bytes()))
        try:
            model = lf.load(path)
        except lf.FormatError:
            continue
        for use in uses(model, data):
            with contextlib.suppress(ValueError, TypeError):
                use()
