"""Runs with --slurm against mock commands. scripts/slurm.sh tests a real Slurm."""

import os
import re
import signal
import subprocess
import sys
import time

import pytest

CONFIG = """\
studies:
  a: {kind: estimators, m: 4, replications: 100}
  b: {kind: estimators, m: 5, replications: 100}
"""
SLOW_CODE = """\
import time
def generate(rng):
    return rng.normal()
def wait(data):
    time.sleep(0.05)
    return data
"""
# No job runs: each reports the state in the file `state`.
MOCK_COMMANDS = {
    "sbatch": """
        [ -f "$QUEUE/refusal" ] && cat "$QUEUE/refusal" >&2 && exit 1
        echo "$*" >> "$QUEUE/submitted"; echo $$ >> "$QUEUE/jobs"; echo $$""",
    "squeue": 'sed "s/$/|$(cat "$QUEUE/state")/" "$QUEUE/jobs"',
    "sacct": 'sed "s/$/|$(cat "$QUEUE/state")/" "$QUEUE/jobs"',
    "scancel": 'echo "$*" >> "$QUEUE/cancelled"',
    "scontrol": '[ "$1" != requeue ] || { echo "$2" >> "$QUEUE/requeued"; exit 1; }',
    "sinfo": "echo 'main*'",
}
OPTIONS = (
    "--slurm-no-account --slurm-init-seconds-before-status-checks 1 "
    "--seconds-between-status-checks 1 --default-resources slurm_partition=main"
)


@pytest.fixture(scope="module")
def plugin_directory(command, root, tmp_path_factory):
    """The plugin, installed separately since it makes every Snakemake start import pandas."""
    directory = tmp_path_factory.mktemp("plugin")
    names = ("snakemake-executor-plugin-slurm", "snakemake-executor-plugin-slurm-jobstep")
    constraints = ("--constraint", root / "constraints.txt")
    command(
        "pip", "install", "--no-deps", "--target", directory, *constraints, *names, cwd=directory
    )
    return directory


@pytest.fixture
def mock_slurm(plugin_directory, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(plugin_directory), prepend=os.pathsep)
    (directory := tmp_path / "slurm").mkdir()
    for name, script in MOCK_COMMANDS.items():
        (directory / name).write_text(f"#!/bin/sh\n{script}\n")
        (directory / name).chmod(0o755)
    for name in ("jobs", "cancelled", "requeued"):
        (directory / name).touch()
    (directory / "state").write_text("PENDING")
    (tmp_path / "config.yaml").write_text(CONFIG)
    monkeypatch.setenv("QUEUE", str(directory))
    monkeypatch.setenv("PATH", f"{directory}{os.pathsep}{os.environ['PATH']}")
    return directory


@pytest.fixture
def failing_run(command, tmp_path):
    return lambda: command(
        "simstat", "run", "--slurm", "--", *OPTIONS.split(), cwd=tmp_path, code=1
    )


def read_job_ids(path):
    return set(path.read_text().split())


def wait_until(condition):
    for _ in range(1200):
        if condition():
            return
        time.sleep(0.1)
    pytest.fail("it never happened")


@pytest.mark.parametrize(
    ("send_signal", "signal_number"),
    [(os.kill, signal.SIGTERM), (os.killpg, signal.SIGHUP), (os.kill, signal.SIGKILL)],
    ids=["terminated", "lost terminal", "killed"],
)
def test_termination_cancels_submitted_jobs(mock_slurm, tmp_path, send_signal, signal_number):
    argv = [sys.executable, "-m", "simstat", "run", "--slurm", "--", *OPTIONS.split()]
    with subprocess.Popen(
        argv,
        cwd=tmp_path,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL),  # even under nohup
    ) as process:
        try:
            wait_until(lambda: len(read_job_ids(mock_slurm / "jobs")) == 2)
        finally:
            send_signal(process.pid, signal_number)
    wait_until(lambda: read_job_ids(mock_slurm / "cancelled") >= read_job_ids(mock_slurm / "jobs"))
    assert process.returncode in (130, -signal.SIGKILL)


def test_termination_cancels_job_array_tasks(mock_slurm, tmp_path):
    argv = [sys.executable, "-m", "simstat", "run", "--slurm", "--", *OPTIONS.split()]
    with subprocess.Popen([*argv, "--slurm-array-jobs=all"], cwd=tmp_path) as process:
        try:
            wait_until(lambda: read_job_ids(mock_slurm / "jobs"))
        finally:
            process.terminate()
    assert "--array=1-2" in (mock_slurm / "submitted").read_text()
    (array_id,) = read_job_ids(mock_slurm / "jobs")
    assert read_job_ids(mock_slurm / "cancelled") >= {f"{array_id}_1", f"{array_id}_2"}


def test_failed_requeue_of_preempted_job_stops_run(mock_slurm, failing_run):
    (mock_slurm / "state").write_text("PREEMPTED")
    assert re.search(r"Slurm preempted job \d+", failing_run())
    assert read_job_ids(mock_slurm / "requeued") and read_job_ids(
        mock_slurm / "requeued"
    ) <= read_job_ids(mock_slurm / "jobs")


def test_submission_error_quotes_sbatch_message(mock_slurm, failing_run):
    message = "sbatch: error: Batch job submission failed: Requested time limit is invalid"
    (mock_slurm / "refusal").write_text(message)
    output = failing_run()
    assert message in output and "memory" not in output


def test_custom_study_time_limit_uses_measured_cost(mock_slurm, failing_run, tmp_path):
    (mock_slurm / "state").write_text("FAILED")
    (tmp_path / "study.py").write_text(SLOW_CODE)
    (tmp_path / "config.yaml").write_text("studies: {own: {kind: custom, replications: 20000}}")
    failing_run()
    minutes = [int(m) for m in re.findall(r"-t (\d+)", (mock_slurm / "submitted").read_text())]
    assert len(minutes) > 4 and 45 + 15 < min(minutes) < max(minutes) < 24 * 60


def test_timed_out_job_is_retried_with_doubled_resources(mock_slurm, failing_run):
    (mock_slurm / "state").write_text("TIMEOUT")
    output = failing_run()
    assert "as TIMEOUT" in output and "--set-resources simulate:runtime=" in output
    requests = re.findall(r"-t (\d+) --mem (\d+)", (mock_slurm / "submitted").read_text())
    (minutes, megabytes), second = sorted({(int(t), int(m)) for t, m in requests})
    assert minutes < 30 and megabytes > 1200 and second == (2 * minutes, 2 * megabytes)
