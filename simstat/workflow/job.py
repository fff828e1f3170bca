"""The job record and its execution, shared by both executors."""

import os
import pickle
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from simstat.core.source_imports import find_module_file, is_simstat_module
from simstat.processes.fork_server import SINGLE_THREAD_ENV, get_fork_server
from simstat.workflow import progress_events
from simstat.workflow.process_control import USER_ERRORS, format_user_error


@dataclass(frozen=True)
class Job:
    label: str  # "Simulating coverage"
    study: str  # empty for the page and for publishing
    action: Callable[..., None]  # picklable; runs in the config's directory
    seconds: float = 0.0  # an estimate, for the progress bar and a cluster's time limit
    memory_bytes: float = 0.0  # excluding the interpreter and its libraries
    runs_user_code: bool = False
    is_rough_estimate: bool = False  # `seconds` is corrected as the job runs
    modules: tuple[str, ...] = ()  # for the fork server to preload

    def __post_init__(self) -> None:
        # The fork server ignores a failed import, so a wrong name would only make runs slower.
        for name in filter(is_simstat_module, self.modules):
            find_module_file(name.partition(":")[0])

    @property
    def estimate_event(self) -> dict[str, float]:
        """The time estimate as the fields of a progress event."""
        return {"rough_total" if self.is_rough_estimate else "total": self.seconds}


def run_job(pickled_job: bytes, log_path: str, *arguments: str) -> int:
    """Run `pickled_job` and return its exit code. Emit and log the cause of a failure."""
    job, job_id = pickle.loads(pickled_job), os.urandom(8).hex()
    progress_events.emit_event(started=[job_id, job.label])
    try:
        job.action(*arguments)
    except KeyboardInterrupt:
        return 130
    except Exception as error:
        cause = (
            format_user_error(error) if isinstance(error, USER_ERRORS) else traceback.format_exc()
        )
        cause = f"{job.study}: {cause}" if job.study else cause
        progress_events.emit_event(ended=job_id, error=cause)
        _write_log(log_path, cause)
        return 1
    progress_events.emit_event(ended=job_id)
    _write_log(log_path, f"{job.label}: done.")
    return 0


def run_in_fork(pickled_job: bytes, log_path: str, *arguments: str) -> int:
    """Call `run_job` in a child of the fork server, which has one thread until the job starts."""
    os.environ.update(SINGLE_THREAD_ENV)
    with get_fork_server(os.getpid()).fork_from_caller():
        return run_job(pickled_job, log_path, *arguments)


def _write_log(log_path: str, text: str) -> None:
    with suppress(OSError):  # the disk may be full
        Path(log_path).parent.mkdir(parents=True, exist_ok=True)
        Path(log_path).write_text(text + "\n", encoding="utf-8")
