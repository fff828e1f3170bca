"""No process outlives a run, and the death of a fork server never hangs one."""

import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

import simstat

CONFIG = "studies: {own: {kind: custom, methods: [spawn], replications: 1}}"
CODE = """\
import os, psutil, subprocess, time
def generate(rng): return rng.normal()
def start_children():
    commands = ["sleep 120 & echo $! >> pids", "echo $$ >> pids; exec sleep 120"]
    subprocess.run(commands[0], shell=True)
    CHILDREN.append(subprocess.Popen(commands[1], shell=True, start_new_session=True))
    while str(CHILDREN[-1].pid) not in open("pids").read().split(): time.sleep(0.01)
CHILDREN = []
def spawn(data):
    start_children()
    {ending}
"""
R_CODE = """\
spawn <- function(data) { system("sleep 3600 & echo $! >> pids"); %s }
"""
BLOCKING_STATEMENT = "open('blocked', 'w').close(); time.sleep(600)"
TABLE = "reports/tables/own.csv"
SNAKEMAKE = ["-m", "snakemake", "--snakefile", simstat.SNAKEFILE, "--cores", "1", TABLE]


def wait_until(condition):
    deadline = time.monotonic() + 100
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def read_pids(directory):
    pids = list(map(int, (directory / "pids").read_text().split()))
    assert pids
    return pids


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.fixture
def start_blocked_run(tmp_path):
    """A function that starts Python with arguments and returns once the method has blocked."""
    processes = []

    def start_process(*arguments):
        (tmp_path / "config.yaml").write_text(CONFIG)
        (tmp_path / "study.py").write_text(CODE.format(ending=BLOCKING_STATEMENT))
        process = subprocess.Popen(
            [sys.executable, "-P", *arguments],
            cwd=tmp_path,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        processes.append(process)
        wait_until(lambda: (tmp_path / "blocked").exists() or process.poll() is not None)
        process.descendants = psutil.Process(process.pid).children(recursive=True)
        return process

    yield start_process
    for process in processes:
        with process:
            process.kill()


@pytest.mark.parametrize("ending", ["os._exit(1)", "return 1", "time.sleep(600)"])
def test_method_subprocesses_exit_with_study(study, tmp_path, ending):
    (tmp_path / "study.py").write_text(CODE.format(ending=ending))
    timeout = {"timeout": 1} if "sleep" in ending else {}
    study(kind="custom", methods=["spawn"], replications=1, **timeout)
    assert not any(map(is_alive, read_pids(tmp_path)))


@pytest.mark.parametrize("ending", ["1", "quit(status = 1)"])
def test_r_method_subprocesses_exit_with_study(study, rscript, tmp_path, ending):
    (tmp_path / "study.R").write_text(R_CODE % ending)
    (tmp_path / "study.py").write_text("def generate(rng): return rng.normal()")
    study(kind="custom", methods={"spawn": {"code": "study.R"}}, replications=1)
    assert not any(map(is_alive, read_pids(tmp_path)))


@pytest.mark.parametrize(
    ("send_signal", "signal_number"),
    [(os.killpg, signal.SIGINT), (os.kill, signal.SIGKILL)],
    ids=["Ctrl-C", "killed"],
)
def test_no_process_outlives_an_interrupted_run(
    start_blocked_run, tmp_path, send_signal, signal_number
):
    process = start_blocked_run("-m", "simstat", "run", "--cores", "1")
    pids = {descendant.pid for descendant in process.descendants}
    assert pids >= set(read_pids(tmp_path))
    send_signal(process.pid, signal_number)
    wait_until(lambda: not any(map(is_alive, pids)))


@pytest.mark.parametrize(
    "arguments", [SNAKEMAKE, ["-c", "import simstat; simstat.run(cores=1)"]], ids=["rule", "python"]
)
def test_killed_job_fork_server_fails_run(start_blocked_run, arguments):
    process = start_blocked_run(*arguments)
    children = psutil.Process(process.pid).children()
    (server,) = (
        child for child in children if "simstat.workflow.local.fork_server" in child.cmdline()
    )
    server.kill()
    assert "fork server was killed" in process.communicate(timeout=100)[1]
    assert process.returncode == 1
    wait_until(lambda: not any(is_alive(child.pid) for child in process.descendants))


def test_dead_fork_server_is_restarted(study, tmp_path):
    (tmp_path / "study.py").write_text("""\
import os, time
def generate(rng): return rng.normal()
def kill_server_once(data):
    if not os.path.exists("killed"):
        open("killed", "w").close()
        os.kill(os.getppid(), 9)
        time.sleep(600)
    return data
""")
    results = study(kind="custom", replications=2)
    assert (tmp_path / "killed").exists() and "failures" not in results.details
