"""Records what user code reads and writes, to determine which are its inputs."""

import os
import re
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import CodeType
from typing import Any

from simstat.core.generated_files import is_generated
from simstat.core.kind import Dependency
from simstat.usercode.libraries import is_user_file
from simstat.usercode.tracing.dependency_state import (
    JOB_VARIABLES,
    DependencyStates,
    StateReader,
    read_file_signature,
)

WRITTEN = "written"  # a pseudo dependency type: the file is an output of the code
IMPORTED = "imported"  # likewise: a library module, which is not itself a dependency

_KERNEL_INTERFACES = ("/proc/", "/sys/")  # not files: they describe the process and the machine
_MAX_WRITTEN_PATHS = 1000  # code may write a new file in every replication

Stack = Sequence[CodeType]  # the user functions on the call stack


class AccessLog:
    """Classifies accesses, and passes each dependency and its state to `on_dependency`."""

    def __init__(self) -> None:
        self.on_dependency: Callable[[Dependency, str | None, Stack], None] = lambda *_: None
        self.on_pause: Callable[[bool], None] = lambda paused: None  # called around imports
        self.needs_finish = False  # the current call has imported or launched something
        self._collectors: list[DependencyStates] = []
        self._stack: Stack = ()
        self._launch_time: int | None = None
        self.import_seconds = 0.0  # since the last `finish_call`
        self._is_tracing = self._is_importing = False
        self.reset_records(Path())

    def reset_records(self, project_directory: Path) -> None:
        """Forget all accesses. Save the environment and `sys.path`, which user code may modify."""
        self.import_dependencies: dict[str, DependencyStates] = {}  # by file, including itself
        self._states = StateReader(project_directory, dict(os.environ))
        self._initial_search_path = Counter(sys.path)
        self._state_cache: dict[Dependency, tuple[object, str | None]] = {}
        self._written_paths: dict[str, bool] = {}  # whether each is a temporary directory
        self._candidate_paths: dict[str, None] = {}

    @contextmanager
    def trace_import(self, file: str, module_name: str | None = None) -> Iterator[None]:
        """Collect the dependencies of the user module `file`, found as `module_name` if any."""
        self._collectors.append(self.import_dependencies.setdefault(file, {}))
        try:
            with self.suspend_tracing():
                dependency_type = "code" if file.endswith(".py") else "file"
                self.record_dependency((dependency_type, self._spell_path(file)))
                if module_name:
                    self.record_module_search(module_name)
            yield
        finally:
            self._collectors.pop()

    @contextmanager
    def pause_timeout(self) -> Iterator[None]:
        """Exclude the block from the call's time, since a process imports a module only once."""
        is_outermost, start_time = not self._is_importing, time.perf_counter()
        self._is_importing = self.needs_finish = True
        self.on_pause(True)
        try:
            yield
        finally:
            if is_outermost:
                self._is_importing = False
                self.import_seconds += time.perf_counter() - start_time
                self.on_pause(False)

    @contextmanager
    def suspend_tracing(self, stack: Stack = ()) -> Iterator[None]:
        """Disable tracing, so that simstat's file accesses are not attributed to user code.

        What the block records is attributed to `stack`.
        """
        previous = self._is_tracing, self._stack
        self._is_tracing, self._stack = False, stack
        try:
            yield
        finally:
            self._is_tracing, self._stack = previous

    def add_candidate_paths(self, paths: Iterable[Any]) -> None:
        """Register `paths` that native code or a subprocess may read or write in this call."""
        with self.suspend_tracing():
            self._launch_time = self._launch_time or _read_filesystem_time()
        self._candidate_paths |= dict.fromkeys(map(self._spell_path, paths))
        self.needs_finish = True

    def finish_call(self) -> float:
        """Record the candidates that are files, and return the call's seconds spent on imports."""
        with self.suspend_tracing():
            paths = (
                self._states.root / n for n in self._candidate_paths if n not in self._written_paths
            )
            for path in filter(os.path.isfile, paths):
                self.record_path("file", path)
        import_seconds, self.import_seconds = self.import_seconds, 0.0
        self._candidate_paths, self._launch_time, self.needs_finish = {}, None, False
        return import_seconds

    def record_command(self, words: Sequence[str], directory: Any = "") -> None:
        """Record the program `words[0]`, and register the files that a command line may name."""
        if "/" not in words[0]:
            self.record_dependency(("program", words[0]))
        names = [*words, *re.split(r"""[\s"'<>|;&=()]+""", " ".join(words))]
        self.add_candidate_paths(Path(os.fsdecode(directory), name) for name in names)

    def record_variable(self, name: str) -> None:
        if name not in JOB_VARIABLES:
            self.record_dependency(("variable", name))

    def record_module_search(self, name: str) -> None:
        """Record a search for the module `name`, with the directories added to `sys.path`."""
        directories = map(self._spell_path, Counter(sys.path) - self._initial_search_path)
        self.record_dependency(("module", os.pathsep.join([*directories, name])))

    def record_path(self, dependency_type: str, path: Any) -> None:
        """Record a read ("file"), an existence check ("presence") or a listing ("pattern")."""
        resolved = self._states.root / (name := self._spell_path(path))
        if not self._is_input(name) or (dependency_type != "pattern" and resolved.is_dir()):
            return
        if dependency_type == "file" and name.endswith(".py"):
            dependency_type = "code"
        # A file that changed since a launch is that program's output, unless it is a known input.
        if self._launch_time and (dependency_type, name) not in self._state_cache:
            signature = read_file_signature(resolved)
            if signature and signature[0] >= self._launch_time:
                self.record_write(resolved)
        if name not in self._written_paths:
            self.record_dependency((dependency_type, name))
        elif not Path(name).is_absolute():  # marks an output that is read back
            self.on_dependency((dependency_type, name), None, self._stack)

    def record_write(self, path: Any, is_directory: bool = False) -> None:
        """Record that `path` is an output, and so is neither an input nor in a listing that is."""
        if not self._is_input(name := self._spell_path(path)):
            return
        patterns = [
            d for d in self._state_cache if d[0] == "pattern" and Path(name).full_match(d[1])
        ]
        for dependency in (*patterns, ("file", name), ("code", name), ("presence", name)):
            if self._state_cache.pop(dependency, None):
                self.on_dependency((WRITTEN, dependency[1]), None, self._stack)
                for dependencies in self.import_dependencies.values():
                    dependencies.pop(dependency, None)
        self._written_paths[name] = is_directory or self._written_paths.get(name, False)
        if len(self._written_paths) > _MAX_WRITTEN_PATHS:
            del self._written_paths[next(iter(self._written_paths))]
        elif not Path(name).is_absolute():
            self.on_dependency((WRITTEN, name), None, self._stack)

    def record_dependency(self, dependency: Dependency) -> None:
        path = self._states.root / dependency[1]
        signature = read_file_signature(path.parent if dependency[0] == "pattern" else path)
        if dependency not in self._state_cache or self._state_cache[dependency][0] != signature:
            self._state_cache[dependency] = signature, self._states.read_state(dependency)
        self._emit_dependencies({dependency: self._state_cache[dependency][1]})

    def _emit_dependencies(self, states: Mapping[Dependency, str | None]) -> None:
        for dependency, state in list(states.items()):
            for collector in self._collectors:
                collector[dependency] = state
            self.on_dependency(dependency, state, self._stack)

    def _is_input(self, name: str) -> bool:
        """Return False for a file of a library, the kernel, a cache or a temporary directory."""
        path = self._states.root / name
        return (
            not name.startswith(_KERNEL_INTERFACES)
            and not any(self._written_paths.get(str(parent)) for parent in Path(name).parents)
            and "__pycache__" not in path.parts
            and not (name.endswith("*") and any(map(is_generated, path.parents[: name.count("/")])))
            and is_user_file.__wrapped__(str(path))
        )

    def _spell_path(self, path: Any) -> str:
        """Return `path` from the project directory if it starts there, with any ".." and links."""
        absolute, root = Path(os.fsdecode(path)).absolute(), self._states.root
        return str(absolute.relative_to(root) if absolute.is_relative_to(root) else absolute)


def _read_filesystem_time() -> int:
    """Return the time in ns by the file system's clock, which lags the system clock."""
    with tempfile.TemporaryFile() as stream:
        return os.fstat(stream.fileno()).st_ctime_ns
