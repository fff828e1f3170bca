import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")

ROOT = Path(__file__).parent.parent
# A shell starts a background job with SIGINT ignored, which the commands under test would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


@pytest.fixture(autouse=True)
def restored_numpy_errstate():
    """Restore NumPy's error handling, which an imported user file may change."""
    import numpy as np

    with np.errstate():
        yield


@pytest.fixture(scope="session")
def root():
    return ROOT


@pytest.fixture(scope="session")
def reference():
    """The directory of public data sets with published results, outside the project."""
    directory = Path(os.environ.get("SIMSTAT_REFERENCE", ROOT.parent / "shared" / "reference"))
    if not directory.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"no reference data in {directory}")
    return directory.resolve()


@pytest.fixture
def study(tmp_path):
    """A function that runs a study in this process, in `tmp_path`, and returns its results."""
    from simstat.testing import run_study

    return lambda settings=None, **overrides: run_study({**(settings or {}), **overrides}, tmp_path)


@pytest.fixture(scope="session")
def command():
    """A function that runs `python -m MODULE ...`, checks the exit code and returns output."""

    def run_module(module, *arguments, cwd, code=0):
        argv = [sys.executable, "-P", "-m", module, *map(str, arguments)]
        process = subprocess.run(argv, cwd=cwd, capture_output=True, text=True)
        assert process.returncode == code, process.stdout + process.stderr
        return process.stdout + process.stderr

    return run_module


@pytest.fixture(scope="session")
def rscript():
    if not shutil.which("Rscript"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Rscript is not on the PATH")
