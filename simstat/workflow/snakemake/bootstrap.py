"""Set-up for the Snakefile: locates the config, acquires the project lock and plans."""

import atexit
import gc
import os
import re
import threading
from collections.abc import Mapping
from contextlib import chdir
from functools import cache
from pathlib import Path
from typing import Any

from simstat.aggregation.rerun_reasons import list_rerun_messages
from simstat.core.errors import SimstatError
from simstat.planning.plan_cache import PlanCache
from simstat.processes.fork_server import ALLOCATOR_ENV
from simstat.verification.verifier import verify_plan
from simstat.workflow import progress_events
from simstat.workflow.job_factory import JobFactory
from simstat.workflow.local import fork_server
from simstat.workflow.process_control import (
    CONFIG_VARIABLE,
    VERIFY_VARIABLE,
    acquire_project_lock,
    exit_on_user_error,
    start_parent_monitor,
)
from simstat.workflow.snakemake.rule_inputs import RuleInputs
from simstat.workflow.snakemake.workflow_adapter import SnakemakeAdapter
from simstat.workflow.stage_manifest import StagePaths

_SCIENTIFIC_NOTATION = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+")
# Each `use rule` parses the module again.
_rule_inputs_cache: dict[tuple[Path, Path], RuleInputs] = {}


def is_top_level(workflow: Any) -> bool:
    return SnakemakeAdapter(workflow).is_top_level


def is_module(workflow: Any) -> bool:
    return SnakemakeAdapter(workflow).is_module


def find_config_path(workflow: Any) -> Path:
    """Return the config's path. Snakemake's own parse is YAML 1.1, where 1e-3 is a string."""
    adapter = SnakemakeAdapter(workflow)
    config_files = [] if adapter.is_module else adapter.config_files
    with exit_on_user_error():
        if len(config_files) > 1:
            raise SimstatError("Give one --configfile: simstat does not merge configs.")
    path = config_files[0] if config_files else "config.yaml"
    return Path(os.environ.get(CONFIG_VARIABLE, path) if adapter.is_top_level else path).absolute()


def create_rule_inputs(
    workflow: Any, path: Path, module: str | None, config: Mapping[str, Any]
) -> RuleInputs:
    """Plan the config at `path`. `module` and `config` are the Snakefile's `__name__`, `config`."""
    adapter = SnakemakeAdapter(workflow)
    directory, module_config = adapter.prefix.absolute(), adapter.is_module and config
    if module_config:
        path = directory / f".simstat-{module}.yaml"
    if (directory, path) not in _rule_inputs_cache:
        os.environ.update(ALLOCATOR_ENV | dict(os.environ))
        gc.freeze()  # traversing Snakemake's permanent objects would slow planning
        job_factory = None
        if adapter.is_main_process:
            with exit_on_user_error():
                job_factory = _create_job_factory(
                    adapter, directory, path, config if module_config else None
                )
                _preload_stale_modules(job_factory)
        _rule_inputs_cache[directory, path] = RuleInputs(
            adapter, StagePaths.for_config(path.name), job_factory, _ensure_fork_server
        )
    return _rule_inputs_cache[directory, path]


def _create_job_factory(
    adapter: SnakemakeAdapter, directory: Path, path: Path, module_config: Mapping[str, Any] | None
) -> JobFactory:
    start_parent_monitor(lambda: adapter.is_cluster)
    _hold_lock(directory)
    if module_config:
        from simstat.config.from_mapping import write_config
        from simstat.config.overrides import restore_override_types

        module_config = restore_override_types(
            module_config, adapter.config_overrides, adapter.config_arguments
        )
        write_config(_parse_exponent_strings(module_config), path)
    cached_plan = PlanCache(path, _get_config_overrides(adapter), directory)
    # If there will be work, overlap the fork server's imports with planning.
    if libraries := cached_plan.list_edited_code_imports():
        fork_server.preload_modules(_ensure_fork_server(), libraries)
    if (plan := cached_plan.load_if_current()) is None:
        _ensure_fork_server()
        plan = cached_plan.rebuild_plan()
    plan = verify_plan(plan, cached_plan.rebuild_plan, force=bool(os.environ.get(VERIFY_VARIABLE)))
    with chdir(plan.directory):
        for message in list_rerun_messages(plan.studies.values()):
            progress_events.emit_event(message=message)
    return JobFactory(plan)


def _preload_stale_modules(job_factory: JobFactory) -> None:
    with chdir(job_factory.plan.directory):
        steps = job_factory.stale_steps
    if steps:
        fork_server.preload_modules(_ensure_fork_server(), job_factory.iter_preload_modules(steps))


@cache
def _ensure_fork_server() -> str:
    """Return the fork server's address, and start one unless `simstat run` has."""
    if address := os.environ.pop(fork_server.ADDRESS_VARIABLE, None):
        return address
    server = fork_server.JobForkServer()
    server.start()
    atexit.register(server.close)
    return server.address


def _get_config_overrides(adapter: SnakemakeAdapter) -> list[str]:
    """Return the --config arguments for simstat.

    A module's host passes them on itself, and an including workflow has keys of its own.
    """
    overrides = [] if adapter.is_module else adapter.config_arguments
    if adapter.is_top_level:
        return overrides
    from simstat.config.loader import TopLevel  # a cached plan needs no pydantic

    return [
        argument for argument in overrides if argument.partition("=")[0] in TopLevel.model_fields
    ]


@cache
def _hold_lock(directory: Path) -> Any:
    """Hold the project lock of `directory` until Snakemake exits."""
    directory.mkdir(parents=True, exist_ok=True)
    with chdir(directory):
        return acquire_project_lock()


def _parse_exponent_strings(value: Any) -> Any:
    """Convert strings such as "1e-3", which the host's `configfile:` left unparsed, to floats."""
    if isinstance(value, Mapping):
        return {key: _parse_exponent_strings(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_parse_exponent_strings(item) for item in value]
    return (
        float(value) if isinstance(value, str) and _SCIENTIFIC_NOTATION.fullmatch(value) else value
    )


def handle_start(rules: RuleInputs) -> None:
    """Emit the start event, and on a cluster install the Slurm monitor."""
    progress_events.emit_event(running=True)
    if rules.adapter.is_cluster:
        from simstat.workflow.snakemake.slurm_monitor import install_slurm_monitor

        install_slurm_monitor(rules.adapter.status_check_interval)


def handle_end() -> None:
    """Cancel the timers of Snakemake's rate limiter, which would delay the exit by a second."""
    for thread in threading.enumerate():
        if isinstance(thread, threading.Timer):
            thread.cancel()
    gc.freeze()  # a final collection would also delay it
