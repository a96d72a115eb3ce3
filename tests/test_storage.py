"""Saving, loading, pickling and copying."""

import copy
import hashlib
import json
import pickle
import struct
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import linfast as lf
from support.datasets import base

FIXTURES = Path(__file__).parent / "data"
FORMULA = "y ~ a*g + log(b + 7)"
FIGURES = (
    "names coef stderr vcov pvalues n n_dropped rank dependent condition vif rss r2 f_statistic"
    " loglik"
)


def table(start=0, stop=200):
    i, a, b, e = (column[start:stop] for column in base(stop))
    return {
        "a": a,
        "b": np.where(i == 3, np.nan, b),
        "g": np.array(["u", "v", "ü"])[i % 3],
        "y": 1 + a * (i % 3) + e,
        "id": i // 10,
    }


def through_a_file(value, folder):
    value.save(folder / "saved")
    return lf.load(folder / "saved")


@pytest.mark.parametrize("options", [{}, {"cluster": "id"}, {"vcov": "HC3", "intercept": False}])
def test_a_fit_comes_back_bit_for_bit(tmp_path, options):
    data = table()
    fit = lf.ols(FORMULA, data, **options)
    for twin in (
        through_a_file(fit, tmp_path),
        pickle.loads(pickle.dumps(fit)),
        copy.copy(fit),
        copy.deepcopy(fit),
    ):
        for figure in FIGURES.split():
            assert_array_equal(getattr(twin, figure), getattr(fit, figure))
        assert_array_equal(twin.predict_interval(data), fit.predict_interval(data))
        assert twin.summary() == fit.summary()


def test_dependent_columns_and_several_targets_come_back(tmp_path, rng):
    X, Y = rng.normal(size=(50, 2)) @ [[1, 0, 1], [0, 1, 0]], rng.normal(size=(50, 2))
    with pytest.warns(lf.RankWarning):
        fit = lf.ols(X, Y)
    twin = through_a_file(fit, tmp_path)
    assert twin.summary() == fit.summary()
    assert_array_equal(twin.residuals(X, Y), fit.residuals(X, Y))


@pytest.mark.parametrize("noise", [1, 0])
def test_a_checkpoint_continues_with_the_same_bits(tmp_path, rng, noise):
    X = rng.normal(size=(3, 20_000, 8))
    y = X.sum(axis=2) + noise * rng.normal(size=(3, 20_000))
    resumed = through_a_file(lf.Moments(), tmp_path)
    for chunk in zip(X, y, strict=True):
        resumed = through_a_file(resumed.update(*chunk), tmp_path)
    assert_array_equal(lf.ols(resumed).coef, lf.ols(zip(X, y, strict=True)).coef)
    assert (tmp_path / "saved").stat().st_size < 2500


def test_a_copy_of_moments_is_independent():
    moments = lf.moments(FORMULA, table())
    for twin in (copy.copy(moments), copy.deepcopy(moments), pickle.loads(pickle.dumps(moments))):
        assert twin.update(FORMULA, table(200, 300)).n == 299
    assert moments.n == 199


def test_files_of_version_one_still_open():
    right = lf.ols(FORMULA, table(), cluster="id")
    fit = lf.load(FIXTURES / "fit-v1.linfast")
    assert fit.summary() == right.summary()
    assert_allclose(fit.predict_interval(table()), right.predict_interval(table()), rtol=1e-12)
    moments = lf.load(FIXTURES / "moments-v1.linfast").update(FORMULA, table(200, 300))
    assert_allclose(lf.ols(moments).coef, lf.ols(FORMULA, table(0, 300)).coef, rtol=1e-12)


OTHER_KINDS = {
    "basis": lambda d: lf.ols("y ~ bs(a, df=4) + poly(b, 2)", d),
    "iterative": lambda d: lf.ols(FORMULA, d, solver="cg"),
    "penalised": lambda d: lf.lasso(FORMULA, d, [0.1, 0.01]),
    "selected": lambda d: lf.select(FORMULA, d),
    "generalized": lambda d: lf.glm("id ~ a + g", d),
    "grouped": lambda d: lf.grouped("y ~ a", d, by="g"),
    "rolling": lambda d: lf.rolling("y ~ a", d, window=20),
    "spline": lambda d: lf.spline("y ~ a", d, df=4),
    "local": lambda d: lf.local_linear("y ~ a", d, bandwidth=2),
}


@pytest.mark.parametrize("kind", OTHER_KINDS)
def test_every_other_kind_of_version_one_still_opens(kind):
    data = table(0, 60)
    fits = lf.load(FIXTURES / f"{kind}-v1.linfast"), OTHER_KINDS[kind](data)
    saved, right = (fit.coef if kind == "rolling" else fit.predict(data) for fit in fits)
    assert_allclose(saved, right, atol=1e-6)


def test_any_cut_or_changed_byte_is_noticed(tmp_path):
    path = tmp_path / "fit"
    lf.ols([1, 2, 4], [1, 3, 4]).save(path)
    content = path.read_bytes()
    for at in range(0, len(content), 7):
        for damaged in (content[:at], content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]):
            path.write_bytes(damaged)
            with pytest.raises(lf.FormatError, match=r"cut off or altered|not a linfast file"):
                lf.load(path)


def rewrite(path, change=lambda header: None, version=1):
    """Follows the documented format, so the checksum is right."""
    content = path.read_bytes()
    (length,) = struct.unpack_from("<Q", content, 12)
    header = json.loads(content[20 : 20 + length])
    change(header)
    text = json.dumps(header).encode()
    body = content[:8] + struct.pack("<IQ", version, len(text)) + text + content[20 + length : -32]
    path.write_bytes(body + hashlib.sha256(body).digest())


def test_foreign_and_newer_files_are_refused(tmp_path):
    path = tmp_path / "fit"
    path.write_bytes(pickle.dumps([1]))
    with pytest.raises(lf.FormatError, match="not a linfast file"):
        lf.load(path)
    lf.ols(FORMULA, table()).save(path)
    rewrite(path, version=2)
    with pytest.raises(lf.FormatError, match=r"version 2.*Upgrade"):
        lf.load(path)


@pytest.mark.parametrize(
    "change",
    [
        lambda state: state.pop("model"),
        lambda state: state["model"]["slopes"].update(shape=[1, 2]),
        lambda state: state["covariance"]["matrix"].update(offset=10**9),
        lambda state: state["inflation"].update({"$array": "O"}),
        lambda state: state["design"]["formula"].update(
            terms=[["exit(1)"]], expressions=["exit(1)"]
        ),
    ],
)
def test_inconsistent_content_is_refused(tmp_path, change):
    path = tmp_path / "fit"
    lf.ols(FORMULA, table()).save(path)
    rewrite(path, lambda header: change(header["state"]))
    with pytest.raises(lf.FormatError, match="not a valid"):
        lf.load(path)


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on the size of files")
def test_dying_in_the_middle_of_a_save_leaves_the_earlier_file(tmp_path, run_python):
    path = tmp_path / "moments"
    lf.moments([1, 2], [3, 4]).save(path)
    program = """
        import resource, signal
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))
        lf.moments(np.eye(200), np.ones(200)).save(sys.argv[1])
    """
    with pytest.raises(AssertionError):
        run_python(program, path)
    assert [partial.stat().st_size for partial in tmp_path.glob(".*")] == [20_000]
    assert lf.load(path).n == 2


def test_saving_keeps_links_and_permissions(tmp_path):
    real, link = tmp_path / "real", tmp_path / "link"
    real.touch(0o600)
    link.symlink_to(real)
    lf.moments([1, 2], [3, 4]).save(link)
    assert (link.is_symlink(), real.stat().st_mode & 0o777, lf.load(real).n) == (True, 0o600, 2)
    with pytest.raises(FileNotFoundError, match="does not exist"):
        lf.Moments().save(tmp_path / "no" / "file")
