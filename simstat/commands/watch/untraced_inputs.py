"""Detects changes that may affect user code, other than in the files that it is known to read."""

import os
import time
from collections.abc import Iterator
from pathlib import Path

from simstat.core.file_patterns import list_matching_files, split_pattern
from simstat.planning.plan import Plan
from simstat.usercode.tracing.dependency_state import DependencyStates, StateReader
from simstat.verification.project_snapshot import ProjectSnapshot
from simstat.verification.verifier import list_outputs

_MIN_POLL_INTERVAL = 0.25  # seconds
_POLL_TIME_FACTOR = 10  # the pause after a poll, relative to its duration


class UntracedInputs:
    """Polls the project's files, tables' patterns, and user code's listings and module searches."""

    def __init__(self, config: Path) -> None:
        self._config_path = Path(os.path.relpath(config))
        self._snapshot: ProjectSnapshot | None = None
        self._states: DependencyStates = {}
        self._has_user_code, self._is_repeat_run = True, False
        self._next_poll_time = 0.0

    def begin_run(self) -> None:
        self._snapshot = ProjectSnapshot.capture(self._config_path) if self._has_user_code else None

    def finish_run(self, plan: Plan) -> bool:
        """Take the state to compare with. Return whether to run again, for a change meanwhile.

        That is done only once, since a program that the code starts may write a file in each run.
        """
        self._has_user_code = any(s.inputs.source.user_code for s in plan.studies.values())
        before = self._snapshot
        self.begin_run()
        states = StateReader()
        self._states = {
            dependency: states.read_state(dependency)
            for study in plan.studies.values()
            for dependency in study.inputs.collect_dependencies()
            if dependency[0] in ("pattern", "module", "link")
        }
        # A table's pattern keeps its planned state, since a file may have appeared during the run.
        self._states |= {
            dependency: state
            for study in plan.studies.values()
            for dependency, state in study.inputs.source.dependencies.items()
            if dependency[0] == "matches"
        }
        self._is_repeat_run = not self._is_repeat_run and bool(
            before
            and self._snapshot
            and self._snapshot.list_changed_files(before, list_outputs(plan))
        )
        return self._is_repeat_run

    def iter_pattern_paths(self) -> Iterator[Path]:
        """Yield the directory and the current matches of each table's pattern in the last run."""
        for pattern in (name for type_, name in self._states if type_ == "matches"):
            yield split_pattern(pattern)[0]
            yield from map(Path, list_matching_files(pattern))

    def has_changed(self) -> bool:
        if (start_time := time.monotonic()) < self._next_poll_time:
            return False
        snapshot = self._snapshot and ProjectSnapshot.capture(self._config_path)
        is_changed = snapshot != self._snapshot or bool(StateReader().find_changed(self._states))
        pause = max(_MIN_POLL_INTERVAL, _POLL_TIME_FACTOR * (time.monotonic() - start_time))
        self._next_poll_time = time.monotonic() + pause
        return is_changed
