"""A study's inputs from user files, cached until those files change."""

from collections.abc import Mapping
from contextlib import AbstractContextManager, chdir, closing
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from simstat.cache import runtime_dependencies, store
from simstat.core.errors import SimstatError
from simstat.core.hashing import hash_file, hash_json
from simstat.core.kind import Dependency, Source, UserCode
from simstat.studies import registry
from simstat.usercode.loading import unload_modules
from simstat.usercode.runtime.supervised_process import (
    ParentChannel,
    SupervisedProcess,
    WorkerTerminatedError,
)
from simstat.usercode.tracing.dependency_state import (
    StateReader,
    build_changed_error,
    read_file_signature,
)


@dataclass(frozen=True)
class StudyInputs:
    """A study's `Source` without its content, which only workers load."""

    kind_package: str
    spec: Mapping[str, Any] | None = None
    source: Source = field(default_factory=lambda: Source(None, {}, ""))
    file_stamps: Mapping[str, tuple[int, ...] | None] = field(default_factory=dict)
    # The hash of the file of `scenarios`, by path. Only planning reads it, so no key depends on it.
    design_files: Mapping[str, str] = field(default_factory=dict, compare=False)

    @cached_property
    def cache_key(self) -> str:
        code_keys = [code.cache_key for code in self.source.user_code]
        return hash_json(self.kind_package, self.spec, self.source.files, code_keys)

    def get_cache_paths(self) -> tuple[Path, Path]:
        """Return the cache paths of the source's metadata and of its content."""
        content_path = store.get_entry_path(
            "sources", self.kind_package, self.spec, self.source.files
        )
        return _get_metadata_path(self.kind_package, self.spec), content_path

    def collect_dependencies(self) -> set[Dependency]:
        """Return the dependencies of the user code, at import and in its cached calls."""
        generations = map(runtime_dependencies.load_generation, self.source.user_code)
        return set(self.source.dependencies).union(*(g.dependencies for g in generations))

    def hash_input_files(self) -> dict[str, str | None]:
        """Return the hash of every user file of the study, including those read at run time."""
        file_types = "file", "code", "presence"
        paths = (path for type_, path in sorted(self.collect_dependencies()) if type_ in file_types)
        return {
            **{path: hash_file(path) for path in paths},
            **self.source.files,
            **self.design_files,
        }

    def load_content(self) -> Any:
        """Return the source's content, from the cache or else from the user's files."""
        if self.spec is None:
            return None
        if (entry := store.read_entry(self.get_cache_paths()[1])) is None:
            self.check_unchanged()
            entry = (_load_source(self.kind_package, self.spec).content,)
        return entry[0]

    def check_unchanged(self) -> None:
        """Raise if an input file has changed, so that no result is cached under a stale key."""
        for path, stamp in self.file_stamps.items():
            if read_file_signature(path) != stamp and hash_file(path) != self.source.files[path]:
                raise build_changed_error(path)


def load_study_inputs(
    study_id: str, kind_package: str, spec: Mapping[str, Any] | None, isolate: bool
) -> StudyInputs:
    """Load the inputs that `spec` describes, from the cache if it is up to date.

    `study_id` identifies the generations that verification has selected.
    With `isolate`, loading runs in a subprocess, because it may import user code.
    """
    if spec is None:
        return StudyInputs(kind_package)
    source = store.read_entry(_get_metadata_path(kind_package, spec))
    if source is None or is_source_stale(source):
        source = (
            _load_in_subprocess(kind_package, spec)
            if isolate
            else replace(_load_source(kind_package, spec), content=None)
        )
    return resolve_study_inputs(study_id, StudyInputs(kind_package, spec, source))


def resolve_study_inputs(study_id: str, inputs: StudyInputs) -> StudyInputs:
    """Return `inputs` with the current generations of its code and stamps of its files."""
    source = inputs.source
    selection = runtime_dependencies.load_selection(study_id) if source.user_code else {}

    def resolve_generations(codes: Mapping[str, UserCode]) -> dict[str, UserCode]:
        return {k: runtime_dependencies.resolve_generation(v, selection) for k, v in codes.items()}

    source = replace(
        source, methods=resolve_generations(source.methods), roles=resolve_generations(source.roles)
    )
    # Code files need no stamp: a process verifies them on import, and is unaffected by later edits.
    data_paths = (path for path in source.files if ("code", path) not in source.dependencies)
    file_stamps = {path: read_file_signature(path) for path in data_paths}
    return replace(inputs, source=source, file_stamps=file_stamps)


def is_source_stale(source: Source) -> bool:
    """Return whether anything that loading `source` read has changed."""
    dependencies = {d: state for d, state in source.dependencies.items() if d[0] != "code"}
    has_edited_file = any(hash_file(path) != state for path, state in source.files.items())
    return has_edited_file or bool(StateReader().find_changed(dependencies))


def _get_metadata_path(kind_package: str, spec: Mapping[str, Any] | None) -> Path:
    # An import may read paths that are derived from `__file__`, so a moved project is loaded again.
    return store.get_entry_path("sources", "head", str(Path.cwd()), kind_package, spec)


def _load_source(kind_package: str, spec: Mapping[str, Any]) -> Source:
    load = registry.load_kind(kind_package).load_source
    assert load is not None
    unload_modules()
    with chdir("."):  # a user module may change the working directory
        source = load(spec)
    metadata_path, content_path = StudyInputs(kind_package, spec, source).get_cache_paths()
    store.write_entry(content_path, (source.content,))
    store.write_entry(metadata_path, replace(source, content=None))
    return source


class _SourceLoader(AbstractContextManager["_SourceLoader"]):
    """The target that `_load_in_subprocess` calls in its supervised process."""

    def __init__(self, _: ParentChannel) -> None: ...

    def __exit__(self, *_: object) -> None: ...

    def load_source(self, kind_package: str, spec: Mapping[str, Any]) -> Source:
        return replace(_load_source(kind_package, spec), content=None)


def _load_in_subprocess(kind_package: str, spec: Mapping[str, Any]) -> Source:
    modules = (__name__, f"simstat.studies.{kind_package}.simulation")
    try:
        with closing(SupervisedProcess(_SourceLoader, lambda entries: None, modules)) as loader:
            return loader.call_method("load_source", kind_package, spec)
    except WorkerTerminatedError as termination:
        raise SimstatError(f"reading its files failed: {termination.cause}.") from None
    except RuntimeError as error:
        raise SimstatError(f"reading its files failed.\n{error}") from None
