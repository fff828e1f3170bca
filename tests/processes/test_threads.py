"""No interface forks a process that has several threads."""

import os
import subprocess
import sys
import threading

import pytest

import simstat

CONFIG = "studies: {own: {kind: custom, methods: [count_threads], replications: 3}}"
CODE = """\
import os, psutil, pyarrow
def generate(rng): return rng.normal()
def count_threads(data):
    with open("thread_counts", "a") as log:
        print(psutil.Process(os.getppid()).num_threads(), file=log)
    return 1
"""
THREADED_CALLER = """\
import threading, simstat
threading.Thread(target=threading.Event().wait, daemon=True).start()
simstat.run(cores=1)
"""
TABLE = "reports/tables/own.csv"
INTERFACES = {
    "snakemake": ["-m", "snakemake", "--snakefile", simstat.SNAKEFILE, "--cores", "1", TABLE],
    "job without a warm process": [
        *("-m", "simstat", "run", "--cores", "2", "--", TABLE, "--set-threads", "simulate=2")
    ],
    "check": ["-m", "simstat", "check"],
    "replay": ["-m", "simstat", "replay", "own"],
    "python": ["-c", THREADED_CALLER],
}


@pytest.mark.parametrize("interface", INTERFACES)
def test_interface_runs_with_warnings_as_errors(tmp_path, interface):
    (tmp_path / "config.yaml").write_text(CONFIG)
    (tmp_path / "study.py").write_text(CODE)
    process = subprocess.run(
        [sys.executable, "-P", *INTERFACES[interface]],
        cwd=tmp_path,
        env=os.environ | {"PYTHONWARNINGS": "error"},
        capture_output=True,
        text=True,
        timeout=600,
    )
    output = process.stdout + process.stderr
    assert process.returncode == 0, output
    assert "DeprecationWarning" not in output
    assert set((tmp_path / "thread_counts").read_text().split()) == {"1"}


def test_threaded_caller_uses_single_threaded_fork_server(study, tmp_path):
    (tmp_path / "study.py").write_text(CODE)
    (thread := threading.Thread(target=(finished := threading.Event()).wait)).start()
    try:
        study(kind="custom", methods=["count_threads"], replications=3)
    finally:
        finished.set()
        thread.join()
    assert set((tmp_path / "thread_counts").read_text().split()) == {"1"}
