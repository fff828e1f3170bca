"""Supplements Snakemake's Slurm plugin. It runs inside Snakemake, and parses its log.

The plugin cancels jobs only on Ctrl-C, and then misses those that it is submitting or polling.
It waits indefinitely for a preempted job, and its failure messages are buried in the log.
"""

import atexit
import logging
import os
import re
import shlex
import signal
import subprocess
import threading
import time
from collections import Counter
from contextlib import suppress

import psutil
from snakemake.logging import logger

from simstat.workflow import progress_events

_TERMINATION_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_MAX_REQUEUES = 3
_SUBMIT_GRACE_SECONDS = 1  # for a running sbatch to return its job id
_SUBMISSION_FAILED = re.compile(
    r"SLURM sbatch failed.*?\. The error message was '(.*)'\.\n", re.DOTALL
)
_JOB_FAILED = re.compile(r"SLURM-job '(\w+)' failed.*?SLURM status is: '(\w+)'", re.DOTALL)
_ARRAY_SUBMITTED = re.compile(
    r"Submitted array job with Snakemake IDs ([\d,]+) and SLURM job ID (\w+)\. "
    r"The individual task IDs are (\d+)-"
)
_FAILURE_HINTS = {
    "TIMEOUT": "Allow more minutes, as in --set-resources {rule}:runtime=600.",
    "OUT_OF_MEMORY": "Allow more memory, as in --set-resources {rule}:mem_mb=16000.",
}


def install_slurm_monitor(poll_interval: float) -> None:
    """Track submitted jobs, and cancel them on exit or on a termination signal."""
    progress_events.emit_event(cluster=True)
    monitor = SlurmJobMonitor(poll_interval)
    logger.addHandler(monitor)
    atexit.register(monitor.cancel_jobs)  # after the plugin's threads have submitted their last job
    for signal_number in _TERMINATION_SIGNALS:
        # Under nohup.
        if signal_number != signal.SIGHUP or signal.getsignal(signal_number) != signal.SIG_IGN:
            signal.signal(signal_number, monitor.handle_signal)


class SlurmJobMonitor(logging.Handler):
    """A log handler that tracks the Slurm jobs of this run."""

    def __init__(self, poll_interval: float) -> None:
        super().__init__()
        self.poll_interval = poll_interval
        self.slurm_ids: dict[str, str] = {}  # Snakemake id -> Slurm id, for unfinished jobs

    def emit(self, record: logging.LogRecord) -> None:
        text = record.getMessage()
        if match := re.search(r"Job (\d+) has been submitted with SLURM jobid (\w+)", text):
            self.slurm_ids[match[1]] = match[2]
        elif match := _ARRAY_SUBMITTED.match(text):
            for task_id, job_id in enumerate(match[1].split(","), int(match[3])):
                self.slurm_ids[job_id] = f"{match[2]}_{task_id}"
        elif text.startswith("SLURM sbatch failed for array job"):
            if match := _SUBMISSION_FAILED.match(text):
                progress_events.emit_event(error=f"Slurm refused a job array:\n{match[1]}")
        elif match := re.match(r"Finished jobid: (\d+)", text):
            self.slurm_ids.pop(match[1], None)
        elif text.startswith("Error in rule"):
            self.slurm_ids.pop(str(vars(record).get("jobid")), None)
            _report_job_failure(
                vars(record).get("rule_name", ""), vars(record).get("rule_msg") or ""
            )
        elif "A Job preemption" in text:
            threading.Thread(target=self._requeue_preempted_jobs, daemon=True).start()

    def handle_signal(self, *_: object) -> None:
        """Start cancellation, and ignore further signals, which would interrupt it."""
        for signal_number in _TERMINATION_SIGNALS:
            signal.signal(signal_number, signal.SIG_IGN)
        threading.Thread(target=self._cancel_and_exit, daemon=True).start()
        raise KeyboardInterrupt

    def cancel_jobs(self) -> bool:
        """Cancel the unfinished jobs, and return whether there were any."""
        slurm_ids = dict(self.slurm_ids)
        if slurm_ids:
            _run_slurm_command("scancel", *slurm_ids.values())
        for job_id in slurm_ids:
            self.slurm_ids.pop(job_id, None)
        return bool(slurm_ids)

    def _cancel_and_exit(self) -> None:
        """Cancel jobs until submissions stop, and exit. The plugin would sleep for minutes."""
        idle_polls = 0
        while idle_polls < 2:
            idle_polls = 0 if self.cancel_jobs() or _is_submitting() else idle_polls + 1
            time.sleep(_SUBMIT_GRACE_SECONDS)
        self.cancel_jobs()
        os._exit(130)

    def _requeue_preempted_jobs(self) -> None:
        """Requeue each job that is preempted at two consecutive polls, since Slurm has not."""
        requeue_counts: Counter[str] = Counter()
        previously_preempted: set[str] = set()
        while True:
            preempted = self._find_preempted_jobs()
            for slurm_id in preempted & previously_preempted:
                requeue_counts[slurm_id] += 1
                if (
                    requeue_counts[slurm_id] > _MAX_REQUEUES
                    or _run_slurm_command("scontrol", "requeue", slurm_id) is None
                ):
                    progress_events.emit_event(
                        error=f"Slurm preempted job {slurm_id} and does not run it again. Run the "
                        "same command to resume from the finished work; a partition without "
                        "preemption avoids this."
                    )
                    return os.kill(os.getpid(), signal.SIGINT)
            previously_preempted = preempted
            time.sleep(self.poll_interval)

    def _find_preempted_jobs(self) -> set[str]:
        """Query both sacct, which a cluster may lack, and squeue, which drops finished jobs."""
        slurm_ids = list(self.slurm_ids.values())
        states: dict[str, str] = {}
        for command in (_SACCT, _SQUEUE):
            lines = (
                _run_slurm_command(*shlex.split(command), ",".join(slurm_ids)) or ""
            ).splitlines()
            states |= dict(line.strip().split("|")[:2] for line in lines if "|" in line)
        return {slurm_id for slurm_id in slurm_ids if states.get(slurm_id) == "PREEMPTED"}


_SACCT = "sacct -X --parsable2 --noheader --format=JobId,State --jobs"
_SQUEUE = "squeue --format=%i|%T --states=all --noheader --jobs"


def _is_submitting() -> bool:
    with suppress(psutil.Error):
        return any("sbatch" in " ".join(child.cmdline()) for child in psutil.Process().children())
    return True  # a child has just exited


def _report_job_failure(rule: str, message: str) -> None:
    if submission_match := _SUBMISSION_FAILED.search(message):
        progress_events.emit_event(
            error=f"Slurm refused a job of the rule {rule}:\n{submission_match[1]}"
        )
    elif failure_match := _JOB_FAILED.search(message):
        hint = _FAILURE_HINTS.get(failure_match[2], "Its log is in .snakemake/slurm_logs/.").format(
            rule=rule
        )
        progress_events.emit_event(
            error=f"Slurm ended job {failure_match[1]} of the rule {rule} as {failure_match[2]}. "
            + hint
        )


def _run_slurm_command(*command: str) -> str | None:
    """Return the stdout of `command`, or None if it fails."""
    with suppress(OSError, subprocess.SubprocessError):
        return subprocess.run(
            command, capture_output=True, text=True, check=True, timeout=60
        ).stdout
    return None
