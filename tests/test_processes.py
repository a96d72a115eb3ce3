"""Threads, fork, signals, memory and the environment."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import threadpoolctl

import linfast as lf

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")


@pytest.mark.parametrize(
    ("n", "p", "noise"),
    [(400_000, 3, 1), (60_000, 20, 0), (5000, 300, 1), (2500, 800, 1), (1500, 200, 0)],
)
def test_any_thread_count_gives_the_same_bits(rng, n, p, noise):
    X = rng.normal(size=(n, p))
    y, w, groups = (
        X.sum(axis=1) + noise * rng.normal(size=n),
        rng.random(n),
        rng.integers(50, size=n),
    )

    def figures(threads):
        fit = lf.ols(X, y, weights=w, cluster=groups, threads=threads)
        return np.r_[fit.coef, fit.stderr, fit.loglik, fit.predict(X)].tobytes()

    assert len({figures(threads) for threads in (1, 2, 2, 3, 8)}) == 1


def test_python_threads_can_fit_and_update_at_once(rng):
    X, y = rng.normal(size=(100_000, 6)), rng.normal(size=100_000)
    shared = lf.Moments()

    def work(_):
        shared.update(X, y)
        return lf.ols(X, y, threads=2).coef.tobytes()

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(work, range(24))) == {lf.ols(X, y).coef.tobytes()}
    assert shared.n == 2_400_000


@linux_only
def test_a_forked_child_fits_on_threads(run_python):
    program = """
        import os
        X, y = np.split(np.random.default_rng(0).normal(size=(300_000, 9)), [8], axis=1)
        coef = lf.ols(X, y, threads=2).coef
        if os.fork() == 0:
            same = np.array_equal(lf.ols(X, y, threads=2).coef, coef)
            os._exit(0 if same and len(os.listdir("/proc/self/task")) > 1 else 1)
        print(os.wait()[1])
    """
    assert run_python(program) == "0"


@linux_only
@pytest.mark.parametrize("p", [40, 1000])
def test_ctrl_c_stops_an_update_and_leaves_the_moments(run_python, p):
    # The pass would take days. The signal comes from a Python thread, which needs the GIL.
    program = """
        import os, signal, threading
        p, n = int(sys.argv[1]), 2**42
        signal.signal(signal.SIGINT, signal.default_int_handler)
        moments = lf.moments(np.ones((3, p)), np.ones(3))
        threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            moments.update(np.broadcast_to(1.0, (n, p)), np.broadcast_to(1.0, n))
        except KeyboardInterrupt:
            print(moments.n, moments.update(np.ones((2, p)), np.ones(2)).n)
    """
    assert run_python(program, p) == "3 5"


@linux_only
def test_nothing_of_the_size_of_the_data_is_allocated(run_python):
    program = """
        import resource, scipy.special
        rng = np.random.default_rng(0)
        X, y, w = rng.random((300_000, 60), "f4"), rng.random(300_000), rng.random(300_000)
        groups = rng.integers(1000, size=300_000)
        before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        for options in ({}, {"vcov": "HC3"}, {"cluster": groups}, {"vcov": "HAC", "lags": 9}):
            lf.ols(X, y, weights=w, threads=2, **options).summary()
        print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before)
    """
    assert int(run_python(program)) < 16 * 1024


def test_every_public_name_loads_and_any_model_opens_first_thing(run_python, tmp_path):
    assert all(getattr(lf, name) is not None for name in dir(lf))
    lf.ridge([1, 2, 4], [1, 3, 4], 1.0).save(tmp_path / "fit")
    assert run_python("print(lf.load(sys.argv[1]).alpha)", tmp_path / "fit") == "1.0"


def test_a_plain_fit_imports_no_other_library(run_python):
    program = """
        lf.ols(np.eye(3)[:, :1], [1, 2, 3]).predict([1.0])
        print({"scipy", "pandas", "pyarrow", "formulaic", "duckdb"} & set(sys.modules))
    """
    assert run_python(program) == "set()"


@linux_only
def test_the_default_thread_count_follows_the_environment(run_python):
    show = "print(lf.info()['threads'])"
    assert run_python(show, OMP_NUM_THREADS="1", LINFAST_THREADS="") == "1"
    assert run_python(show, OMP_NUM_THREADS="1", LINFAST_THREADS="5") == "5"
    pin = f"import os; os.sched_setaffinity(0, [{min(os.sched_getaffinity(0))}]); "
    assert run_python(pin + show, OMP_NUM_THREADS="64", LINFAST_THREADS="") == "1"


def test_threadpoolctl_limits_the_threads():
    before = lf.info()["threads"]
    with threadpoolctl.threadpool_limits(1):
        assert lf.info()["threads"] == 1
    assert lf.info()["threads"] == before


def test_the_environment_chooses_the_instruction_set(run_python):
    assert lf.info()["isa"] == os.environ.get("LINFAST_ISA", lf.info()["isa"])
    for variable, value in (("LINFAST_ISA", "mmx"), ("LINFAST_THREADS", "many")):
        with pytest.raises(AssertionError, match=f"ImportError: {variable}"):
            run_python("", **{variable: value})
