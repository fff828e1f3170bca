"""A method's crash does not abort the study, and a killed run loses little work."""

import os
import shlex
import shutil
import signal
import subprocess
import sys
import time
from contextlib import chdir

import numpy as np
import psutil
import pytest
from typer.testing import CliRunner

from simstat.cli import app
from simstat.config.loader import read_config
from simstat.core.errors import SimstatError
from simstat.execution.job_packing import PackingOptions, pack_batches, run_batch
from simstat.planning.plan import build_plan

UNIFORM_DATA_CODE = """
import ctypes, os, signal, time
from pathlib import Path
def generate(rng): return rng.random()
def seen(data): return data
"""
CRASH_REASONS = {
    "ctypes.string_at(0)": "the process was killed by SIGSEGV (a segmentation fault)",
    "os._exit(3)": "the process exited with code 3",
    "os.kill(os.getpid(), 9)": "the process was killed by SIGKILL, as when memory runs out",
    "ctypes.PyDLL(None).sleep(600)": "timed out after 1 s",
}  # fmt: skip


def pivot_by_method(frame):
    return frame.pivot(index="replication", columns="method", values="estimate")


@pytest.mark.parametrize("crash_statement", CRASH_REASONS)
def test_crash_or_timeout_is_a_replayable_failure(
    custom_study, replication_table, tmp_path, monkeypatch, crash_statement
):
    code = "def fragile(data, rng):\n    if data <= {limit!r}: {death}\n    return rng.random()"
    custom_study(code.format(limit=-1, death=crash_statement), UNIFORM_DATA_CODE, replications=40)
    baseline = pivot_by_method(replication_table())
    limit = float(baseline["seen"].nsmallest(1 if "sleep" in crash_statement else 3).iloc[-1])
    timeout = {"timeout": 1} if "sleep" in crash_statement else {}
    results = custom_study(
        code.format(limit=limit, death=crash_statement),
        UNIFORM_DATA_CODE,
        replications=40,
        **timeout,
    )
    is_failed = baseline["seen"] <= limit
    (failure,) = results.details["failures"].itertuples()
    assert (failure.method, failure.reason) == ("fragile", CRASH_REASONS[crash_statement])
    assert (failure.count, failure.first) == (is_failed.sum(), is_failed.idxmax())
    assert pivot_by_method(replication_table()).equals(
        baseline.assign(fragile=baseline["fragile"].mask(is_failed))
    )
    monkeypatch.chdir(tmp_path)
    replayed = CliRunner().invoke(app, shlex.split(failure.replay)[1:])
    assert replayed.exit_code == 1 and CRASH_REASONS[crash_statement] in replayed.stdout


def test_longer_timeout_reruns_timed_out_calls(traced_study):
    code = """
        import time
        def quick(data): return note("quick") or 1
        def slow(data): return note("slow") or time.sleep(0.6) or 2
        """
    assert "slow" not in traced_study(code, timeout=0.4, replications=1)[1]
    called_names, means = traced_study(code, timeout=60, replications=1)
    assert means == {"quick": 1, "slow": 2} and "slow" in called_names


def test_import_time_is_excluded_from_timeout(custom_study, file_writer, result_row):
    file_writer("heavy.py", "import time\ntime.sleep(1.2)")
    results = custom_study(
        "def a(data):\n    import heavy\n    return 1", timeout=0.8, replications=1
    )
    assert result_row(results, "failure_rate")["estimate"] == 0


@pytest.mark.parametrize("crashing_function", ["generate", "a"])
def test_transient_crash_does_not_change_results(custom_study, tmp_path, crashing_function):
    code = """
        def _once(name, x):
            if name == VICTIM and x > 0.9 and not Path("died").exists():
                Path("died").touch()
                os.kill(os.getpid(), signal.SIGKILL)
            return x
        def generate(rng): return _once("generate", rng.random())
        def a(data, rng): return _once("a", data) + rng.random()
        """
    results = custom_study(
        code, f"{UNIFORM_DATA_CODE}VICTIM = {crashing_function!r}", replications=60
    )
    assert (tmp_path / "died").exists() and "failures" not in results.details
    assert results.table.equals(
        custom_study(code, f"{UNIFORM_DATA_CODE}VICTIM = None", replications=60).table
    )


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("def generate(): os._exit(1)", r"generate\(\) crashed at replication = 1: .*code 1"),
        ("def truth(data): os.abort()", r"truth\(\) crashed at replication = 1: .*SIGABRT"),
        ("def theory(): os._exit(2)", "crashed outside any method: .*code 2"),
    ],
)
def test_crash_outside_methods_aborts_run_with_cause(custom_study, code, message):
    with pytest.raises(SimstatError, match=message):
        custom_study(code, UNIFORM_DATA_CODE, replications=3)


def test_user_method_crash_in_builtin_kind_is_a_failure(study, file_writer):
    file_writer(
        "mine.py", "import os\ndef top(data): return os._exit(1) if data[0] > 1 else data[0]"
    )
    settings = {"kind": "estimators", "m": 1, "replications": 30, "reference": "mean"}
    results = study(settings, methods={"mean": {}, "top": {"code": "mine.py", "target": "mean"}})
    (failure,) = results.details["failures"].itertuples()
    assert failure.reason == "the process exited with code 1" and "--method top" in failure.replay
    paired = results.differences.query("measure == 'bias'").iloc[0]
    assert (paired["estimate"], paired["failures"]) == (0, failure.count)


def load_study_plan(directory):
    return build_plan(read_config(directory / "config.yaml"), directory, isolate=False).studies[
        "study"
    ]


@pytest.mark.parametrize(("slots", "cached_count"), [(7, 0), (2, 30)])
def test_jobs_are_balanced_report_progress_and_preserve_results(
    custom_study, tmp_path, slots, cached_count
):
    code = """
        def a(data, rng):
            with open("calls", "a") as log: log.write("a")
            return rng.random()
        """
    expected = custom_study(code, replications=100).table.to_csv()
    shutil.rmtree(tmp_path / "results")
    if cached_count:  # the shards are then interleaved, in spans of at most 100 // 16
        config = (tmp_path / "config.yaml").read_text()
        custom_study(code, replications=cached_count)
        (tmp_path / "config.yaml").write_text(config)
    study_plan, call_counts = load_study_plan(tmp_path), []
    with chdir(tmp_path):
        for task_batch in reversed(pack_batches(study_plan, PackingOptions(slots))):
            (tmp_path / "calls").write_text("")
            run_batch(task_batch, (progress := []).append)
            call_counts.append(len((tmp_path / "calls").read_text()))
            assert sum(progress) == pytest.approx(1)
            assert np.count_nonzero(progress) > (5 if cached_count else 0)
    assert (
        len(call_counts) == slots
        and sum(call_counts) == 100 - cached_count
        and max(call_counts) - min(call_counts) <= (6 if cached_count else 1)
    )
    assert custom_study(code, replications=100).table.to_csv() == expected


def test_sigkill_loses_at_most_one_call_and_leaves_no_process(custom_study, tmp_path):
    code = """
        def slow(data):
            with open("calls", "a") as log: print(data, file=log)
            return time.sleep(0.3) or data
        """
    custom_study(code, UNIFORM_DATA_CODE, replications=1, methods=["slow"])
    shutil.rmtree(tmp_path / "results")
    (call_log := tmp_path / "calls").write_text("")
    script = (
        "import pathlib; from simstat.testing import run_study;"
        "run_study({'kind': 'custom', 'methods': ['slow'], 'replications': 50}, pathlib.Path.cwd())"
    )
    with subprocess.Popen([sys.executable, "-c", script], cwd=tmp_path) as job:
        while len(call_log.read_text().split()) < 4:
            assert job.poll() is None
            time.sleep(0.01)
        time.sleep(0.1)
        children = psutil.Process(job.pid).children()
        os.kill(job.pid, signal.SIGKILL)
    assert children
    for child in children:
        while child.is_running() and child.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.01)
    started_calls = call_log.read_text().split()
    call_log.write_text("")
    custom_study(code, UNIFORM_DATA_CODE, replications=len(started_calls), methods=["slow"])
    # Besides the interrupted call, verification recomputes one of the stored ones.
    rerun_calls = set(call_log.read_text().split())
    assert started_calls[-1] in rerun_calls and len(rerun_calls & set(started_calls[:-1])) == 1
