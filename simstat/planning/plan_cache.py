"""Caches a config's last plan, since planning dominates a run that has nothing to do."""

from collections.abc import Sequence
from contextlib import chdir, suppress
from functools import cached_property
from pathlib import Path

from simstat.cache import store
from simstat.core.errors import SimstatError
from simstat.core.hashing import hash_file
from simstat.core.kind import Source
from simstat.planning.pandoc_version import read_pandoc_version
from simstat.planning.plan import Plan, load_plan, validate_output_directory
from simstat.planning.study_inputs import is_source_stale, resolve_study_inputs


class PlanCache:
    """The cached plan of one config. The entry's key covers simstat's code and libraries."""

    def __init__(self, path: Path, overrides: Sequence[str], directory: Path) -> None:
        self._path, self._overrides, self._directory = path, overrides, directory
        self._request_key = hash_file(path), tuple(overrides), directory
        self._cache_path = store.get_scratch_path("plan", str(path))

    @cached_property
    def _cached_entry(self) -> tuple[object, Plan | None]:
        return store.read_entry(self._cache_path) or (None, None)

    @cached_property
    def _stale_sources(self) -> list[Source]:
        plan = self._cached_entry[1]
        sources = [study.inputs.source for study in plan.studies.values()] if plan else []
        with chdir(self._directory):
            return list(filter(is_source_stale, sources))

    def list_edited_code_imports(self) -> list[str]:
        """Return the libraries imported by user code that planning has to load again."""
        return [name for source in self._stale_sources for name in source.imports]

    def load_if_current(self) -> Plan | None:
        """Return the cached plan if `load_plan` would return the same, or else None."""
        request_key, plan = self._cached_entry
        is_unedited = request_key == self._request_key and not self._stale_sources
        return plan if plan and is_unedited and _is_plan_current(plan) else None

    def rebuild_plan(self) -> Plan:
        """Plan the config, and cache the result."""
        plan = load_plan(self._path, self._overrides, self._directory)
        if hash_file(self._path) == self._request_key[0]:  # else it was modified during planning
            store.write_entry(self._cache_path, (self._request_key, plan))
        return plan


def _is_plan_current(plan: Plan) -> bool:
    """Return whether the other inputs of `plan` are unchanged. Planning reports any error."""
    with chdir(plan.directory), suppress(SimstatError):
        is_unchanged = all(
            resolve_study_inputs(s.replay_command, s.inputs) == s.inputs
            and all(hash_file(path) == sha256 for path, sha256 in s.inputs.design_files.items())
            for s in plan.studies.values()
        )
        is_unchanged &= read_pandoc_version(plan.document_formats) == plan.pandoc_version
        return is_unchanged and not any(validate_output_directory(plan.output))
    return False
