"""Which user files an archive holds, and at which location.

A location is relative to the config's directory, and may start with "..". Relative paths keep
their location, so that they resolve in the unpacked archive as they do in the project.
"""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from simstat.config.yaml_parser import Document
from simstat.core.file_patterns import list_matching_files, split_pattern
from simstat.planning.plan import Plan, StudyPlan

_EXTERNAL_DIRECTORY = Path("external")
_HOME_PARENTS = Path("/home"), Path("/Users")
_CODE_SUFFIXES = frozenset(
    {".py", ".pyx", ".r", ".jl", ".m", ".sh", ".c", ".cpp", ".h", ".f", ".f90", ".stan", ".jags"}
)


class InputLayout:
    """The locations of the files that the studies of `plan` used. Use it in `plan.directory`."""

    def __init__(self, plan: Plan, config: Document) -> None:
        self._config, self._root, self._studies = config, Path.cwd(), plan.studies.values()
        self._dependencies = {d for s in self._studies for d in s.inputs.collect_dependencies()}
        self._external_directories: dict[Path, Path] = {}
        self.new_paths: dict[str, str] = {}  # for the paths in the config that must be replaced
        self.sources: dict[tuple[Path, str], None] = {}  # (location, name of the file), in order
        self.omission_reasons: dict[str, str] = {}  # by name
        self.unverified_names: set[str] = set()  # outside the project, read by an absolute path
        self.names = sorted({name for study in self._studies for name in _list_files(study)})
        declared_locations = dict(self._iter_declared_locations())
        aliases = dict(self._iter_aliases(declared_locations))
        for name in self.names:
            if name in declared_locations:
                self.sources[declared_locations[name], name] = None
            else:
                self._add_recorded_file(name, aliases)
        self.output = Path(os.path.relpath(plan.output))
        if not self._is_portable(plan.output):
            self.output = self.output if self._is_in_project(plan.output) else Path("reports")
            self.new_paths[plan.output] = str(self.output)

    def list_data_files(self, study: StudyPlan) -> list[str]:
        """Return the files of `study` that are neither code nor its table of scenarios."""
        design_files = study.inputs.design_files
        return [n for n in _list_files(study) if not self.is_code(n) and n not in design_files]

    def is_code(self, name: str) -> bool:
        return Path(name).suffix.lower() in _CODE_SUFFIXES or name in self.list_names("link")

    def list_names(self, dependency_type: str) -> list[str]:
        """Return the names of the dependencies of type `dependency_type`."""
        return sorted(name for type_, name in self._dependencies if type_ == dependency_type)

    def rewrite_config(self, text: str) -> str:
        """Return the config `text` with `new_paths`."""
        alternatives = "|".join(map(re.escape, sorted(self.new_paths, key=len, reverse=True)))
        pattern = rf"(?<![\w./-])(?:{alternatives})(?![\w./-])"
        return re.sub(pattern, lambda m: self.new_paths[m[0]], text) if alternatives else text

    def _iter_declared_locations(self) -> Iterator[tuple[str, Path]]:
        """Yield the name and location of each file that the config names, or that runs its code."""
        declared_files = set(self.names).intersection(iter_strings(self._config.value))
        for name in sorted(declared_files.union(self.list_names("link"))):
            yield name, self._locate_directory(name, Path(name).parent) / Path(name).name
        for pattern in self.list_names("matches"):
            location = self._locate_directory(pattern, directory := split_pattern(pattern)[0])
            for name in list_matching_files(pattern):
                yield name, location / Path(name).relative_to(directory)

    def _locate_directory(self, config_path: str, directory: Path) -> Path:
        """Return the location of `directory`, with which `config_path` starts."""
        location = Path(os.path.relpath(directory))
        if not self._is_portable(config_path):
            if not self._is_in_project(config_path):
                number = str(len(self._external_directories) + 1)
                location = self._external_directories.setdefault(
                    location, _EXTERNAL_DIRECTORY / number
                )
            # The prefix keeps a leading wildcard or bracket from being YAML syntax.
            self.new_paths[config_path] = f"./{location / Path(config_path).relative_to(directory)}"
        return location

    def _iter_aliases(self, declared_locations: Mapping[str, Path]) -> Iterator[tuple[Path, Path]]:
        """Yield absolute paths under which code is recorded, each with its location.

        Code is imported from the target of a symbolic link, and finds its modules beside it.
        """
        entry_locations = [declared_locations[name] for name in self.list_names("link")]
        for name, location in zip(self.list_names("link"), entry_locations, strict=True):
            yield Path(name).resolve().parent, location.parent
            yield Path(name).resolve(), location
        # A package that is found through PYTHONPATH or an editable install goes beside the code.
        import_directory = entry_locations[0].parent if entry_locations else Path()
        code_paths = [Path(name).absolute() for name in self.list_names("code")]
        for search in self.list_names("module"):
            *directories, module = search.split(os.pathsep)
            search_path = {Path(directory).resolve() for directory in directories}
            for path in code_paths:
                root = next((parent for parent in path.parents if parent.name == module), path)
                root = path if path.stem == module and not (root / "__init__.py").exists() else root
                if root.stem == module and root.parent.resolve() not in search_path:
                    yield root, import_directory / root.name

    def _add_recorded_file(self, name: str, aliases: Mapping[Path, Path]) -> None:
        path = Path(os.path.normpath(self._root / name))
        locations = [] if Path(name).is_absolute() else [Path(os.path.normpath(name))]
        for prefix in (path, *path.parents):
            if prefix in aliases:
                locations.append(aliases[prefix] / path.relative_to(prefix))
            if prefix in aliases or prefix == self._root:
                break
        shared_directories = Path("/"), *Path.home().parents
        if not locations and self._find_common_ancestor(path) not in shared_directories:
            locations.append(Path(os.path.relpath(path)))  # it may be derived from `__file__`
            self.unverified_names.add(name)
        if not locations:
            self.omission_reasons[name] = "it is outside the project"
        elif not self.is_code(name) and any(re.match(r"\.[^.]", p) for p in locations[0].parts):
            self.omission_reasons[name] = "it is hidden, and may hold secrets"
        elif self._is_only_listed(name):
            self.omission_reasons[name] = "the code listed it, and was not seen to read it"
        else:
            self.sources |= {(location, name): None for location in locations}

    def _is_only_listed(self, name: str) -> bool:
        """Return whether `name` was only inspected, in a listing of the whole project."""
        is_read = any(name in study.inputs.source.files for study in self._studies) or (
            not self._dependencies.isdisjoint([("file", name), ("code", name)])
        )
        patterns = (p for p in ("*", "**", "**/*") if ("pattern", p) in self._dependencies)
        return not is_read and any(Path(name).full_match(pattern) for pattern in patterns)

    def _is_in_project(self, name: str) -> bool:
        return Path(os.path.relpath(name)).parts[:1] != ("..",)

    def _find_common_ancestor(self, path: Path) -> Path:
        return Path(os.path.commonpath([self._root, path]))

    def _is_portable(self, name: str) -> bool:
        """Return whether `name` is relative, and does not pass through a user's name."""
        path = Path(os.path.normpath(self._root / name))
        homes = (home for home in (Path.home(), *_HOME_PARENTS) if path.is_relative_to(home))
        ancestor = self._find_common_ancestor(path)
        enters_home = ancestor in Path.home().parents and ancestor != self._root and any(homes)
        return not (Path(name).is_absolute() or enters_home)


def _list_files(study: StudyPlan) -> list[str]:
    return [name for name, file_hash in study.inputs.hash_input_files().items() if file_hash]


def iter_strings(value: Any) -> Iterator[str]:
    """Yield the strings among the values of the nested lists and mappings `value`."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from iter_strings(item)
