"""The state of a project's files and environment, which decides when slow code is verified."""

import json
import os
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Self

from simstat.cache.config_registry import list_configs
from simstat.core.generated_files import MANIFEST_FILE, is_cache_path
from simstat.core.hashing import hash_json
from simstat.core.source_imports import PACKAGE_ROOT
from simstat.usercode.libraries import list_distributions
from simstat.usercode.tracing.dependency_state import JOB_VARIABLES, read_file_signature

MAX_FILES = 20_000
# The shell, simstat and Snakemake set these, and they differ from one command to the next.
_COMMAND_VARIABLES = frozenset({
    "_", "PWD", "OLDPWD", "SHLVL", "PYTHONPATH", "MALLOC_MMAP_THRESHOLD_", "MALLOC_TRIM_THRESHOLD_",
    "SIMSTAT_EVENTS", "SIMSTAT_PARENT", "SIMSTAT_CONFIG", "SIMSTAT_WARM", "SIMSTAT_VERIFY",
})  # fmt: skip


@dataclass(frozen=True)
class ProjectSnapshot:
    """The signature of each file under the working directory, and a hash of the environment."""

    files: dict[str, object]
    environment: str

    @classmethod
    def capture(cls, config_path: Path) -> Self:
        """Take a snapshot without the configs, the cache and the published files."""
        paths = islice(_iter_project_files({config_path, *list_configs()}), MAX_FILES)
        return cls({str(path): read_file_signature(path) for path in paths}, _hash_environment())

    @property
    def is_truncated(self) -> bool:
        return len(self.files) == MAX_FILES

    def list_changed_files(self, other: Self, ignored: Collection[str]) -> list[str]:
        """Return the files that were added, edited or removed, except those in `ignored`."""
        changed = {name for name, _ in self.files.items() ^ other.files.items()}
        return sorted(name for name in changed if name not in ignored)


def _iter_project_files(excluded: set[Path]) -> Iterator[Path]:
    """Yield the files under the working directory, breadth first and through symbolic links."""
    queue, visited = [Path()], set()
    for directory in queue:
        with suppress(OSError):
            if (target := directory.resolve()) in visited:
                continue
            visited.add(target)
            paths = sorted(directory.iterdir())
            if directory / "pyvenv.cfg" in paths and directory != Path():
                continue  # libraries count by their versions
            if directory / MANIFEST_FILE in paths:
                with suppress(ValueError):
                    manifest = json.loads((directory / MANIFEST_FILE).read_bytes())
                    excluded.update(directory / name for name in manifest)
            for path in paths:
                # A notebook is a config's text, and its editor saves it all the time.
                is_ignored = path.name == ".git" or path.suffix == ".ipynb" or path in excluded
                if is_ignored or is_cache_path(path):
                    continue
                if path.is_dir():
                    queue.append(path)
                else:
                    yield path


def _hash_environment() -> str:
    ignored = _COMMAND_VARIABLES | JOB_VARIABLES
    variables = {name: value for name, value in os.environ.items() if name not in ignored}
    # In a checkout, the Snakefile adds its own directory.
    search_path = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    search_path = [entry for entry in search_path if entry not in ("", str(PACKAGE_ROOT.parent))]
    libraries = sorted(path.name for path in list_distributions().values())
    return hash_json(str(Path.cwd()), variables, search_path, libraries)
