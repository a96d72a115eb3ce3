import os
import subprocess
import sys
import textwrap

import numpy as np
import pytest

from support import datasets

os.environ["MPLBACKEND"] = "Agg"


@pytest.fixture
def rng():
    return np.random.default_rng(20270104)


@pytest.fixture
def flights():
    return datasets.flights()


@pytest.fixture
def nist():
    if datasets.nist_folder() is None:
        pytest.skip("LINFAST_NIST_DIR is not set")
    return datasets.nist_folder()


@pytest.fixture
def run_python():
    """Runs a program in a new process, with NumPy and linfast imported, and gives its output."""

    def run(program, *arguments, **environment):
        code = "import sys, numpy as np, linfast as lf\n" + textwrap.dedent(program)
        command = [sys.executable, "-c", code, *map(str, arguments)]
        done = subprocess.run(
            command, env=os.environ | environment, capture_output=True, text=True, timeout=300
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    return run
