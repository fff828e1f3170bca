"""Run-time dependencies of user code: files, variables, modules and programs, present or missing.

They are known only after a run, so they cannot be part of a cache key. Keys contain a
*generation* instead: a random id that stays in use while every dependency recorded under it is
unchanged and verification finds no difference. If the record is lost, so is the id, and stale
results become unreachable.
"""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from simstat.cache import store
from simstat.core.kind import Dependency, UserCode
from simstat.usercode.tracing.access_log import WRITTEN
from simstat.usercode.tracing.dependency_state import (
    PATH_TYPES,
    DependencyStates,
    StateReader,
    build_changed_error,
    describe_dependency,
)

_MAX_GENERATIONS = 8  # so that reverting an edit restores its cached results
_MAX_SELECTIONS = 200  # per study

Observations = Sequence[tuple[Dependency, str | None]]


@dataclass
class Generation:
    """What is known about the calls of one fingerprint under one state of its inputs."""

    directory: Path = field(default_factory=Path.cwd)  # of the project
    dependencies: DependencyStates = field(default_factory=dict)
    outputs: set[str] = field(default_factory=set)  # files that the code writes are not inputs
    reread_outputs: set[str] = field(default_factory=set)  # those that it also reads
    # The variables that were set during planning. An executor may add others for a job.
    variable_names: set[str] = field(default_factory=lambda: set(os.environ))
    is_repeatable: bool = True

    def relocate(self) -> None:
        """Follow a moved or copied project: an absolute path may be derived from `__file__`."""
        for (dependency_type, name), state in list(self.dependencies.items()):
            if dependency_type in PATH_TYPES and Path(name).is_absolute():
                moved_name = os.path.normpath(Path.cwd() / os.path.relpath(name, self.directory))
                if _has_target(dependency_type, moved_name):
                    self.dependencies[dependency_type, moved_name] = state
                    if not _has_target(dependency_type, name):
                        del self.dependencies[dependency_type, name]
        self.directory = Path.cwd()


def _has_target(dependency_type: str, name: str) -> bool:
    path = Path(name.partition("*")[0] + "*").parent if dependency_type == "pattern" else Path(name)
    return os.path.exists(path)  # noqa: PTH110


def get_generations_path(code: UserCode) -> Path:
    return store.get_entry_path("reads", "generations", code.fingerprint)


def get_selection_path(study_id: str) -> Path:
    return store.get_entry_path("reads", "selection", study_id)


def _load_generations(code: UserCode) -> dict[str, Generation]:
    generations: dict[str, Generation] = store.read_entry(get_generations_path(code)) or {}
    for generation in generations.values():
        if generation.directory != Path.cwd():
            generation.relocate()
    return generations


def load_generation(code: UserCode) -> Generation:
    return _load_generations(code).get(code.generation) or Generation()


@contextmanager
def edit_generation(code: UserCode, create: bool = False) -> Iterator[Generation]:
    """Yield the generation of `code` under a file lock, and save it as the most recently used."""
    from filelock import FileLock

    store.CACHE_ROOT.mkdir(exist_ok=True)
    with FileLock(store.CACHE_ROOT / ".simstat-reads.lock"):
        generations = _load_generations(code)
        is_known = create or code.generation in generations
        yield (generation := generations.pop(code.generation, Generation()))
        if is_known:  # a lost record would be incomplete, so it stays lost
            items = [*generations.items(), (code.generation, generation)]
            store.write_entry(get_generations_path(code), dict(items[-_MAX_GENERATIONS:]))


def create_generation(code: UserCode) -> UserCode:
    """Return `code` with a new generation, under which nothing is cached."""
    with edit_generation(code := replace(code, generation=os.urandom(16).hex()), create=True):
        return code


def mark_unrepeatable(code: UserCode) -> None:
    with edit_generation(code) as generation:
        generation.is_repeatable = False


def iter_valid_generations(code: UserCode) -> Iterator[UserCode]:
    """Yield `code` with each generation whose dependencies are unchanged.

    Its own generation comes first, and then the most recently used.
    """
    generations, states = _load_generations(code), StateReader()
    for name in dict.fromkeys([code.generation, *reversed(generations)]):
        if name in generations and not states.find_changed(generations[name].dependencies):
            yield replace(code, generation=name)


def load_selection(study_id: str) -> dict[str, str]:
    """Return the generation that verification last chose for each fingerprint of a study."""
    return store.read_entry(get_selection_path(study_id)) or {}


def select_generation(study_id: str, code: UserCode) -> None:
    """Make the next plan of the study `study_id` prefer the generation of `code`."""
    if (selection := load_selection(study_id)).pop(code.fingerprint, None) != code.generation:
        items = [*selection.items(), (code.fingerprint, code.generation)]
        store.write_entry(get_selection_path(study_id), dict(items[-_MAX_SELECTIONS:]))


def resolve_generation(code: UserCode, selection: Mapping[str, str]) -> UserCode:
    """Return `code` with a valid generation: that in `selection`, another, or a new one."""
    code = replace(code, generation=selection.get(code.fingerprint, ""))
    return next(iter_valid_generations(code), None) or create_generation(code)


def record_dependencies(code: UserCode, observations: Observations) -> None:
    """Add the dependencies and states in `observations` to the generation of `code`.

    Raise if a state differs from the recorded one, so that results from two versions of a
    file are never mixed.
    """
    with edit_generation(code) as generation:
        generation.outputs |= {name for (type_, name), _ in observations if type_ == WRITTEN}
        recorded, generation.dependencies = generation.dependencies, {}
        for dependency, state in (*recorded.items(), *observations):
            dependency_type, name = dependency
            if dependency_type == "variable":
                planned_state = state if name in generation.variable_names else None
                generation.dependencies.setdefault(
                    dependency, recorded.get(dependency, planned_state)
                )
            elif dependency_type in PATH_TYPES and name in generation.outputs:
                generation.reread_outputs.add(name)
            elif dependency_type == WRITTEN:
                continue
            elif generation.dependencies.setdefault(dependency, state) != state:
                raise build_changed_error(describe_dependency(dependency))
