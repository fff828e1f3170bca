"""A hash of the code of a built-in kind: its transitive imports and library versions."""

import sys
from functools import cache, partial
from pathlib import Path

from simstat.cache import store
from simstat.core.hashing import hash_file, hash_json
from simstat.core.source_imports import find_module_file, is_simstat_module, iter_imports

_DISTRIBUTION_NAMES = {"numba": ("numba", "llvmlite"), "flint": ("python_flint",)}


@cache
def hash_kind_code(kind_package: str) -> str:
    """Return a hash of the files and library versions that a kind's simulation uses.

    It is cached on disk, because parsing the files would add 0.1 s to every job.
    """
    cache_path = store.get_scratch_path("kind code", kind_package)
    return store.get_or_compute(cache_path, partial(_compute_kind_hash, kind_package))


def _compute_kind_hash(kind_package: str) -> str:
    files, libraries = find_kind_dependencies(kind_package)
    names = (name for library in libraries for name in _DISTRIBUTION_NAMES.get(library, [library]))
    versions = {name: store.read_library_versions().get(name) for name in (*names, "python")}
    return hash_json([hash_file(file) for file in sorted(files)], versions)


def find_kind_dependencies(kind_package: str) -> tuple[set[Path], set[str]]:
    """Return the simstat files and third-party libraries that a kind's simulation imports."""
    entry_modules = f"simstat.studies.{kind_package}.simulation", "simstat.execution.block_runner"
    pending = list(map(find_module_file, entry_modules))
    files: set[Path] = set()
    libraries: set[str] = set()
    while pending:
        if (file := pending.pop()) in files:
            continue
        files.add(file)
        for module, is_deferred in iter_imports(file):
            if not is_simstat_module(module):
                libraries.add(module.partition(".")[0])
            elif module == "simstat.methods":  # the registry imports each of its files by name
                pending += find_module_file(module).parent.rglob("*.py")
            elif module != "simstat" and not (is_deferred and module.startswith("simstat.data")):
                # The root package only exports the Python API. A table reader is imported only
                # to load a table, whose values are hashed instead.
                pending.append(find_module_file(module))
    return files, libraries - sys.stdlib_module_names
