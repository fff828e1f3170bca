"""The actions of jobs: each wraps a stage with progress events, invalidation or locking."""

import os
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from simstat.cache import store
from simstat.cache.config_registry import register_config
from simstat.core.errors import SimstatError, suggest_names
from simstat.workflow import progress_events
from simstat.workflow.publish import PublishPlan, publish_files
from simstat.workflow.run_summary import RunSummary

if TYPE_CHECKING:  # publishing must not import NumPy
    from filelock import BaseFileLock

    from simstat.execution.job_packing import TaskBatch
    from simstat.planning.plan import Plan, StudyPlan
    from simstat.workflow.staleness import Step

_MIN_PROGRESS_STEP = 0.001  # as a fraction of a task batch


def run_simulation(
    batch: TaskBatch, prepare: Callable[[], None] | None, is_rough_estimate: bool, config_path: Path
) -> None:
    """Call `prepare`, if any, and run `batch`, emitting progress events.

    If `is_rough_estimate`, the events also hold the elapsed time, to correct the estimate.
    """
    from simstat.execution import job_packing

    seconds, unreported, last_report_time = batch.seconds, 0.0, time.monotonic()

    def report_progress(fraction: float, min_step: float = _MIN_PROGRESS_STEP) -> None:
        nonlocal unreported, last_report_time
        if (unreported := unreported + fraction) >= min_step:
            now = time.monotonic()
            if is_rough_estimate:
                progress_events.emit_event(
                    rough_done=unreported * seconds, elapsed=now - last_report_time
                )
            else:
                progress_events.emit_event(done=unreported * seconds)
            unreported, last_report_time = 0.0, now

    register_config(config_path)
    if prepare:
        prepare()
    job_packing.run_batch(batch, report_progress)
    report_progress(0, min_step=0)


def skip_simulation() -> None:
    """Do nothing. This is the action of a simulation whose results are cached."""


def discard_cached_results(study: StudyPlan, cutoff: float) -> None:
    """Delete the cache entries of `study` that are older than the timestamp `cutoff`.

    Newer entries come from the study's other jobs or from an earlier attempt.
    """
    from simstat.cache.append_log import AppendLog
    from simstat.execution.job_packing import collect_record_keys

    with _create_publish_lock():
        for directory, keys in collect_record_keys([study]).items():
            AppendLog(directory).remove_records(keys, cutoff)


def run_stage(step: Step, plan: Plan, seconds: float) -> None:
    """Run `step`, and report its estimated `seconds` as done."""
    from simstat.workflow import stages

    register_config(plan.config_path)
    stages.run_stage(step, plan)
    progress_events.emit_event(done=seconds)


def publish_outputs(
    publish_plan: PublishPlan, result_directories: Sequence[Path], requested_path: str = ""
) -> None:
    """Execute `publish_plan` under the publish lock.

    `requested_path` is a file or directory that Snakemake expects among its outputs.
    """
    if requested_path:
        _check_output_exists(
            os.path.relpath(
                Path(requested_path).resolve(), publish_plan.output_directory.resolve()
            ),
            publish_plan,
        )
    with _create_publish_lock():
        for message in publish_files(publish_plan):
            progress_events.emit_event(message=message)
    progress_events.emit_event(published=True)
    if publish_plan.is_complete and progress_events.EVENTS_VARIABLE not in os.environ:
        print(
            RunSummary.from_directories(result_directories),
            f"Report: {publish_plan.output_directory.absolute()}/index.html",
            sep="\n",
        )


def _check_output_exists(name: str, publish_plan: PublishPlan) -> None:
    files = publish_plan.list_files()
    if not any(Path(file).is_relative_to(name) for file in files):
        raise SimstatError(f"This config makes no {name}. {suggest_names(name, files)}")


def _create_publish_lock() -> BaseFileLock:
    from filelock import FileLock

    return FileLock(store.CACHE_ROOT / ".simstat-turn.lock")
