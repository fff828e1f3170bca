"""Runs the workflow through Snakemake's command line, and monitors its progress."""

import errno
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from simstat.core.errors import DISK_FULL, ConfigError, SimstatError, require_config_file
from simstat.core.source_imports import PACKAGE_ROOT
from simstat.workflow import progress_events
from simstat.workflow.local import fork_server
from simstat.workflow.process_control import (
    CONFIG_VARIABLE,
    PARENT_PID_VARIABLE,
    VERIFY_VARIABLE,
    signal_process_tree,
)
from simstat.workflow.run_summary import RunSummary
from simstat.workflow.stage_manifest import StagePaths


def get_bundled_path(name: str) -> Path:
    """Return the path of `name` in the repository root, or in the package for a wheel."""
    package_directory = PACKAGE_ROOT / "bundled"
    return (package_directory if package_directory.is_dir() else PACKAGE_ROOT.parent) / name


@dataclass(frozen=True)
class RunOutcome:
    summary: RunSummary  # of the requested studies
    page_path: Path | None  # None if only other files were requested


def run_workflow(
    config: Path,
    cores: int | None,
    arguments: Sequence[str],
    on_progress: Callable[[float], None],
    verify: bool = False,
) -> RunOutcome | None:
    """Run Snakemake on `config`. Return None if `arguments` request no run, as --dry-run does."""
    require_config_file(config)
    directory = config.parent.absolute()
    command = [
        sys.executable,
        "-P",
        "-m",
        "snakemake",
        "--snakefile",
        str(get_bundled_path("Snakefile")),
    ]
    command += ["--cores", str(cores or "all"), "--workflow-profile"]
    command += [str(get_bundled_path("profiles/default")), *arguments]
    with (
        progress_events.open_listener(directory) as listener,
        tempfile.TemporaryFile() as log,
        ExitStack() as stack,
    ):
        variables = {
            CONFIG_VARIABLE: str(config.absolute()),
            progress_events.EVENTS_VARIABLE: listener.stream.name,
            PARENT_PID_VARIABLE: str(os.getpid()),
            **({VERIFY_VARIABLE: "1"} if verify else {}),
        }
        if _is_newer_than_page(config):  # overlap the fork server's imports with Snakemake's
            server = stack.enter_context(closing(fork_server.JobForkServer()))
            server.start()
            fork_server.preload_modules(server.address, fork_server.STUDY_MODULES)
            variables[fork_server.ADDRESS_VARIABLE] = server.address
        process = subprocess.Popen(command, cwd=directory, env=os.environ | variables, stderr=log)
        _monitor_process(process, listener, on_progress)
        log.seek(0)
        stderr_text = log.read().decode(errors="replace")
    for message in listener.messages:
        print(message, file=sys.stderr)
    if process.returncode:
        error_type = ConfigError if "is_config_error" in listener.latest else SimstatError
        raise error_type(listener.format_errors() or _extract_log_tail(stderr_text))
    return _build_outcome(directory, listener, stderr_text)


def _build_outcome(
    directory: Path, listener: progress_events.EventListener, stderr_text: str
) -> RunOutcome | None:
    is_up_to_date = "is_stale" not in listener.latest and (
        "running" in listener.latest or "Nothing to be done" in stderr_text
    )
    if not (listener.result_directories and (is_up_to_date or "published" in listener.latest)):
        print(stderr_text, end="", file=sys.stderr)
        return None
    page = listener.latest.get("page")
    return RunOutcome(
        RunSummary.from_directories(directory / path for path in listener.result_directories),
        page and directory / page,
    )


def _extract_log_tail(stderr_text: str) -> str:
    """Return the last lines of Snakemake's `stderr_text`, or `DISK_FULL`."""
    if any(
        os.strerror(error_number) in stderr_text for error_number in (errno.ENOSPC, errno.EDQUOT)
    ):
        return DISK_FULL
    return "\n".join(
        stderr_text.rpartition("Building DAG of jobs...")[2].strip().splitlines()[-25:]
    )


def _is_newer_than_page(config: Path) -> bool:
    """Predict whether the run has work. The result affects only speed."""
    page = config.parent / StagePaths.for_config(config.name).get_directory("page")
    return not page.exists() or page.stat().st_mtime < config.stat().st_mtime


def _monitor_process(
    process: subprocess.Popen[bytes],
    listener: progress_events.EventListener,
    on_progress: Callable[[float], None],
) -> None:
    try:
        while process.poll() is None:
            time.sleep(0.01)
            listener.read_events()
            if "running" in listener.latest:
                on_progress(listener.fraction_done)
        listener.read_events()
    finally:
        _stop_process(process, listener)


def _stop_process(
    process: subprocess.Popen[bytes], listener: progress_events.EventListener
) -> None:
    """Stop `process`, which a signal may have missed. On a cluster, let it cancel its jobs."""
    if "cluster" in listener.latest:
        process.send_signal(signal.SIGINT)
    elif process.poll() is None:
        signal_process_tree(process.pid, signal.SIGINT)
        with suppress(subprocess.TimeoutExpired):
            process.wait(3)
            return
        signal_process_tree(process.pid, signal.SIGKILL)
    process.wait()


def build_slurm_arguments() -> list[str]:
    if find_spec("snakemake_executor_plugin_slurm") is None:
        raise ConfigError("--slurm needs a plugin: pip install snakemake-executor-plugin-slurm")
    return [f"--profile={get_bundled_path('profiles/slurm')}"]
