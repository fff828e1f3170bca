"""`simstat clean`: drops the cache entries that no config in the directory needs."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import chdir, suppress
from pathlib import Path
from typing import get_args

from simstat.aggregation import rerun_reasons
from simstat.cache import runtime_dependencies, store
from simstat.cache.append_log import AppendLog
from simstat.cache.config_registry import list_configs, unregister_config
from simstat.commands.progress import format_bytes
from simstat.config.from_mapping import OBJECTS_DIRECTORY
from simstat.core.errors import ConfigError, SimstatError
from simstat.execution.job_packing import collect_record_keys
from simstat.planning.plan import Plan, StudyPlan, load_plan
from simstat.verification.history import get_history_path
from simstat.workflow import progress_events
from simstat.workflow.process_control import acquire_project_lock
from simstat.workflow.stage_manifest import StagePaths


def clean_cache(config: Path, drop_others: bool = False) -> str:
    """Unless `drop_others`, keep what any existing config that has run in the directory needs."""
    plan = load_plan(config)
    file_count = freed_bytes = 0
    with chdir(plan.directory), acquire_project_lock():
        other_paths = [path for path in list_configs() if path != plan.config_path]
        retained_paths = [] if drop_others else [path for path in other_paths if path.is_file()]
        plans = [plan, *(_plan_other_config(path, plan.directory) for path in retained_paths)]
        studies = [study for each in plans for study in each.studies.values()]
        reachable = set(_iter_reachable_paths(studies))
        for directory, keys in collect_record_keys(studies).items():
            log = AppendLog(directory)
            freed_bytes += log.remove_records(log.list_keys() - keys)
            reachable.update(log.list_files())
        orphaned_event_files = store.CACHE_ROOT.glob(f"{progress_events.EVENTS_FILE_PREFIX}*")
        unused_files = (
            *_iter_unused_stage_files(plans),
            *_find_unused_objects(studies),
            *orphaned_event_files,
        )
        for path in (*store.list_entries(*get_args(store.CacheNamespace)), *unused_files):
            if path not in reachable:
                file_count, freed_bytes = file_count + 1, freed_bytes + path.stat().st_size
                path.unlink()
                with suppress(OSError):  # fails unless the directory is empty
                    os.removedirs(path.parent)
        for path in set(other_paths) - set(retained_paths):
            unregister_config(path)
    summary = f"Removed {file_count:,} cached files, {format_bytes(freed_bytes)}."
    if retained_paths:
        names = ", ".join(sorted({path.name for path in retained_paths}))
        summary += f" Kept the results of {names}; --drop-others removes them too."
    return summary


def _plan_other_config(path: Path, directory: Path) -> Plan:
    try:
        return load_plan(path, directory=directory)
    except SimstatError as error:
        raise ConfigError(
            f"{error}\nNothing was removed: {path} has run in this directory, and the results "
            "that it needs cannot be determined. Correct or delete it, or pass --drop-others."
        ) from None


def _iter_reachable_paths(studies: Sequence[StudyPlan]) -> Iterator[Path]:
    for study in studies:
        yield from (
            *study.inputs.get_cache_paths(),
            rerun_reasons.get_snapshot_path(study),
            runtime_dependencies.get_selection_path(study.replay_command),
            get_history_path(study),
        )
        yield from map(runtime_dependencies.get_generations_path, study.inputs.source.user_code)


def _iter_unused_stage_files(plans: Sequence[Plan]) -> Iterator[Path]:
    """The stage files and logs of configs that are not in `plans`, and of removed studies."""
    study_names: dict[Path, set[str]] = defaultdict(set)
    for plan in plans:
        stage_paths = StagePaths.for_config(plan.config_name)
        for directory in (stage_paths.stage_root, stage_paths.log_root):
            study_names[directory].update(plan.studies)
    for root in {directory.parent for directory in study_names}:
        for directory in [path.parent for path in root.glob("*/studies")]:
            names = study_names.get(directory)
            removed_studies = (
                p for p in directory.glob("studies/*") if names and p.name not in names
            )
            for obsolete in list(removed_studies) if names else [directory]:
                yield from filter(Path.is_file, obsolete.rglob("*"))


def _find_unused_objects(studies: Sequence[StudyPlan]) -> set[Path]:
    """The functions and DataFrames that `simstat.run` has written, and no study uses now."""
    used_paths = {
        Path(name).resolve() for study in studies for name in study.inputs.hash_input_files()
    }
    return {
        path
        for path in OBJECTS_DIRECTORY.glob(f"{'[0-9a-f]' * 16}/*")
        if path.resolve() not in used_paths
    }
