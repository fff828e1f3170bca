"""`simstat.run`: runs the workflow's jobs from Python."""

import atexit
import os
import sys
from collections.abc import Mapping
from contextlib import chdir
from functools import cache, partial
from importlib import invalidate_caches
from pathlib import Path
from typing import Any

from simstat.aggregation.rerun_reasons import list_rerun_messages
from simstat.cache.config_registry import register_snapshot
from simstat.commands.progress import show_progress
from simstat.commands.result import Result
from simstat.config.from_mapping import write_config
from simstat.core.errors import ConfigError, require_config_file
from simstat.planning.plan import load_plan
from simstat.usercode.tracing.audit_hooks import patch_attribute
from simstat.verification.verifier import verify_plan
from simstat.workflow.job_factory import JobFactory
from simstat.workflow.local import fork_server
from simstat.workflow.local.scheduler import run_jobs
from simstat.workflow.process_control import acquire_project_lock

__all__ = ["Result", "run"]


def run(
    config: str | os.PathLike[str] | Mapping[str, Any] = "config.yaml",
    cores: int | None = None,
    *,
    folder: str | os.PathLike[str] | None = None,
    verify: bool = False,
) -> Result:
    """Run a config, given as a file path or a mapping, and return its `Result`.

    Args:
        config: The path or the mapping. A mapping may hold functions wherever a config names
            code, and a DataFrame under `data`.
        cores: The number of cores to use. Defaults to all.
        folder: The base directory of relative paths. Defaults to the file's directory, or to
            the working directory for a mapping.
        verify: Recompute a sample of the stored results of user code, however slow it is.

    Raises:
        ConfigError: The config is invalid.
        SimstatError: The run failed.
    """
    if cores is not None and cores < 1:
        raise ConfigError(f"cores: needs 1 or more, not {cores}.")
    if isinstance(config, Mapping):
        directory = Path(folder or ".").absolute()
        path = directory / ".simstat-python.yaml"
    else:
        require_config_file(path := Path(config).absolute())
        directory = Path(folder or path.parent).absolute()
    directory.mkdir(parents=True, exist_ok=True)
    (server := _get_fork_server(os.getpid())).start()
    # Jobs inherit `sys.path`, whose relative entries refer to the caller's working directory.
    search_path = [str(Path(entry).absolute()) for entry in sys.path]
    invalidate_caches()
    with (
        patch_attribute(sys, "path", search_path),
        chdir(directory),
        acquire_project_lock(),
        show_progress() as on_progress,
    ):
        if isinstance(config, Mapping):
            write_config(config, path)
        replan = partial(load_plan, path, directory=directory)
        plan = verify_plan(replan(), replan, force=verify)
        for message in list_rerun_messages(plan.studies.values()):
            print(message, file=sys.stderr)
        # A mapping has no file name, so its study names identify it as a config.
        job_factory = JobFactory(
            plan, str(sorted(plan.studies)) if isinstance(config, Mapping) else ""
        )
        if job_factory.config_id:
            register_snapshot(path, job_factory.config_id)
        for message in run_jobs(job_factory, cores, server, on_progress):
            print(message, file=sys.stderr)
        result = Result.from_plan(plan)
    for note in result.notes:
        print(note, file=sys.stderr)
    return result


@cache
def _get_fork_server(pid: int) -> fork_server.JobForkServer:
    """Return the fork server of process `pid`, which is reused between calls."""
    server = fork_server.JobForkServer(persistent=True)
    atexit.register(server.close)
    return server
