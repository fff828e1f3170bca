"""The external dependencies of user code, and the current state of each.

A dependency keeps the spelling of the code, and is resolved again whenever its state is read.
"""

import ast
import glob
import os
import shutil
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from importlib.machinery import all_suffixes
from pathlib import Path

from simstat.core.errors import SimstatError
from simstat.core.file_patterns import list_matching_files
from simstat.core.generated_files import CACHE_NAME, is_generated
from simstat.core.hashing import hash_file, hash_json
from simstat.core.kind import Dependency
from simstat.usercode import libraries
from simstat.usercode.fingerprint.syntax import parse_source

DependencyStates = dict[Dependency, str | None]
PATH_TYPES = ("file", "code", "presence", "pattern", "link")  # their names are paths

# Executors set these for each job, so only verification can tell whether they affect a result.
JOB_VARIABLES = frozenset({
    "TMPDIR", "TMP", "TEMP", "HOSTNAME", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS",
    "GOTO_NUM_THREADS", "MKL_NUM_THREADS", "NUMEXPR_NUM_THREADS", "VECLIB_MAXIMUM_THREADS",
    "SLURM_JOB_ID", "SLURM_JOBID", "SLURM_CPUS_PER_TASK", "SLURM_NTASKS", "SLURM_TMPDIR",
})  # fmt: skip


@dataclass
class StateReader:
    """Reads the current state of dependencies. A missing one has the state None."""

    root: Path = Path()  # the project directory
    environment: Mapping[str, str] = field(default_factory=lambda: os.environ)

    @cached_property
    def _distributions(self) -> dict[str, Path]:
        return libraries.list_distributions()

    def read_state(self, dependency: Dependency) -> str | None:
        try:
            return self._compute_state(*dependency)
        except OSError as error:
            return error.strerror

    def _compute_state(self, dependency_type: str, name: str) -> str | None:
        path = self.root / name
        match dependency_type:
            case "file" | "package":  # an R package is represented by its DESCRIPTION file
                return hash_file(path)
            case "code":
                return _hash_python_source(path.read_bytes()) if path.is_file() else None
            case "presence":
                return "present" if path.exists() else None
            case "link":
                return os.path.relpath(path.resolve(), self.root.resolve())
            case "pattern":
                return hash_json(sorted(self._iter_matches(name)))
            case "matches":  # the files of a table's pattern
                return hash_json(list_matching_files(name))
            case "module":
                file = next(filter(Path.is_file, self.iter_module_files(name)), None)
                return self._compute_state("code", str(file.absolute())) if file else None
            case "program":
                return hash_file(program) if (program := shutil.which(name)) else None
            case "library":
                return libraries.identify_release(self._distributions.get(name))
            case _:
                return self.environment.get(name) and hash_json(self.environment[name])

    def _iter_matches(self, pattern: str) -> Iterator[tuple[str, bool]]:
        literal_depth = len(Path(pattern.partition("*")[0] + "*").parts) - 1
        matches = glob.iglob(pattern, root_dir=self.root, recursive=True, include_hidden=True)  # noqa: PTH207
        for match in map(Path, matches):
            ancestors = [match, *match.parents][: len(match.parts) - literal_depth]
            if str(match) != CACHE_NAME and not any(is_generated(self.root / a) for a in ancestors):
                yield os.path.relpath(self.root / match, self.root), (self.root / match).is_dir()

    def iter_module_files(self, name: str) -> Iterator[Path]:
        """Yield the files that an import tries. `name` is "directory:...:module"."""
        *directories, module_name = name.split(os.pathsep)
        for directory in (*directories, *sys.path):
            stem = self.root.joinpath(directory, *module_name.split("."))
            yield from (Path(f"{stem}{suffix}") for suffix in ("/__init__.py", *all_suffixes()))

    def find_changed(self, expected_states: DependencyStates) -> list[Dependency]:
        """Return the dependencies whose state differs from that in `expected_states`."""
        return [d for d, state in expected_states.items() if self.read_state(d) != state]


def read_file_signature(path: str | Path) -> tuple[int, int, int] | None:
    """Return the ctime in ns, the size and the inode of `path`, or None if it cannot be read."""
    try:
        status = Path(path).stat()
    except OSError, ValueError:
        return None
    return status.st_ctime_ns, status.st_size, status.st_ino


def build_changed_error(name: str) -> SimstatError:
    return SimstatError(f"{name} changed during the run. Run the same command again.")


def describe_dependency(dependency: Dependency) -> str:
    """Return the name of `dependency` for messages."""
    dependency_type, name = dependency
    return {
        "package": Path(name).parent.name,
        "module": f"the module {name.rpartition(os.pathsep)[2]}",
        "pattern": f"the list of files {name}",
        "matches": f"the list of files {name}",
        "variable": f"the environment variable {name}",
    }.get(dependency_type, name)


def _hash_python_source(source: bytes) -> str:
    try:
        return hash_json(ast.dump(parse_source(source)))
    except SyntaxError, ValueError:
        return hash_json(source.hex())


def find_library_dependencies(module_name: str) -> list[Dependency]:
    """Return the dependencies that represent an imported module other than user source."""
    top_level = module_name.partition(".")[0]
    module = sys.modules.get(module_name) or sys.modules.get(top_level)
    file = getattr(module, "__file__", None) or next(iter(getattr(module, "__path__", ())), None)
    if top_level in sys.stdlib_module_names or top_level in ("simstat", "__main__") or not file:
        return []
    # A module outside any distribution, such as a user's extension, depends on its file.
    distributions = libraries.find_required_distributions(file)
    return [("library", name) for name in distributions] or [("file", file)]
