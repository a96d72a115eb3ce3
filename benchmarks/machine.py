"""What this machine is, and what it can do at best."""

import ctypes
import functools
import os
import platform
import re
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import threadpoolctl

import linfast as lf
from harness import Side, race

ROOT = Path(__file__).resolve().parent.parent
THREADS = int(lf.info()["threads"])


@functools.cache
def _limits() -> Any:
    native = "-march=native" if platform.machine() == "x86_64" else "-mcpu=native"
    with tempfile.TemporaryDirectory() as folder:
        library = f"{folder}/limits.so"
        flags = ["-std=c++20", "-O3", native, "-shared", "-fPIC", "-pthread", f"-I{ROOT / 'cpp'}"]
        subprocess.run(
            [os.environ.get("CXX", "c++"), *flags, ROOT / "benchmarks/limits.cpp", "-o", library],
            check=True,
        )
        loaded = ctypes.CDLL(library)
    loaded.read_all.argtypes = [ctypes.c_void_p, ctypes.c_ssize_t, ctypes.c_int, ctypes.c_bool]
    loaded.multiply.restype = ctypes.c_double
    return loaded


def reading(memory: np.ndarray) -> dict[str, Side]:
    """Sides that only read a contiguous array. Bandwidth varies, so they run beside each fit."""
    read = functools.partial(_limits().read_all, memory.ctypes.data, memory.nbytes // 8, THREADS)
    return {"read": lambda: read(False), "read ahead": lambda: read(True)}


@functools.cache
def peak_flops() -> float:
    seconds, flops = race({"peak": lambda: _limits().multiply(THREADS)}, rounds=5)["peak"]
    return float(flops / seconds)


def describe(memory: np.ndarray) -> str:
    bandwidth = memory.nbytes / min(result.seconds for result in race(reading(memory)).values())
    blas = next(
        (pool for pool in threadpoolctl.threadpool_info() if pool["user_api"] == "blas"), {}
    )
    cpus = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", cpus.read_text()) if cpus.exists() else None
    return (
        f"{model[1] if model else platform.machine()}, {THREADS} threads, {lf.info()['isa']}: reads"
        f" {bandwidth / 1e9:.0f} GB/s, peak {peak_flops() / 1e9:.0f} GFLOP/s. NumPy"
        f" {np.__version__} with {blas.get('internal_api')}, kernel {blas.get('architecture')}."
    )


def extra_megabytes(side: Side) -> float:
    """How far one call raises the resident memory. NaN where Linux's counters are missing."""
    status = Path("/proc/self/status")
    if not status.exists():
        return float("nan")
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before = re.findall(r"VmRSS:\s*(\d+)", status.read_text())
    side()
    return (int(re.findall(r"VmHWM:\s*(\d+)", status.read_text())[0]) - int(before[0])) / 1024
