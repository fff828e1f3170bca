"""The content-addressed cache in results/, with atomic writes and checksummed reads.

The cache is disposable: a missing or corrupt entry is recomputed by whoever needs it.
"""

import hashlib
import os
import pickle
import re
import sys
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, Literal, NamedTuple

from simstat.core import source_imports
from simstat.core.generated_files import CACHE_NAME
from simstat.core.hashing import hash_json

CACHE_ROOT = Path(CACHE_NAME)
SCRATCH_ROOT = Path(".snakemake", "simstat")  # a dry run may write here, not to results/

CacheNamespace = Literal[
    "sources", "reads", "calls", "blocks", "cells", "figures", "sections", "jobs"
]

# Simulations are expensive, so keys in these namespaces hash only the code that they depend on.
_SELF_VERSIONED = ("reads", "calls", "blocks")
_PRESENTATION_NAMESPACES = ("figures", "sections")
_ENTRY_NAME = re.compile(r"[0-9a-f]{32}(\.\w+)*")
# Packages and modules that only present results, so an edit to one invalidates no finished cell.
PRESENTATION_PACKAGES = frozenset({
    "cli", "commands", "workflow", "report", "findings", "figures", "study_results", "plotting",
    "charts", "formatting",
})  # fmt: skip
_LIBRARY_DIST_INFO = re.compile(
    r"(jinja2|latex2mathml|llvmlite|matplotlib|numba|numpy|pandas|rdata"
    r"|pyarrow|pydantic|pyreadstat|python_calamine|python_flint|scikit_learn|scipy|simpleeval"
    r"|snakemake)-([^-]+)\.dist-info"
)


class PackageHashes(NamedTuple):
    simulation: str  # without the presentation packages
    complete: str


@cache
def read_library_versions() -> dict[str, str]:
    """Return the versions of Python and of simstat's libraries, by name.

    They are parsed from dist-info directory names, because every job needs them and
    importlib.metadata takes 50 ms.
    """
    directories = (Path(entry) for entry in reversed(sys.path) if entry and Path(entry).is_dir())
    names = (
        path.name.lower() for directory in directories for path in directory.glob("*.dist-info")
    )
    versions = {
        match[1]: match[2] for name in names if (match := _LIBRARY_DIST_INFO.fullmatch(name))
    }
    return {"python": sys.version.split()[0], **dict(sorted(versions.items()))}


def is_presentation_module(name_parts: Sequence[str]) -> bool:
    """Return whether the module `simstat.<name_parts>` only presents results."""
    is_kind_report = name_parts[0] == "studies" and "report" in name_parts[2:3]
    return is_kind_report or name_parts[0] in PRESENTATION_PACKAGES


@cache
def hash_package() -> PackageHashes:
    """Return the hashes of simstat's files and library versions."""
    simulation, complete = hashlib.sha256(), hashlib.sha256()
    root = source_imports.PACKAGE_ROOT
    for directory, subdirectories, names in root.walk():
        subdirectories[:] = sorted(set(subdirectories) - {"__pycache__", "bundled"})
        package_parts = directory.relative_to(root).parts
        for name in sorted(names):
            content = "/".join([*package_parts, name]).encode() + (directory / name).read_bytes()
            complete.update(content)
            if not is_presentation_module([*package_parts, name.removesuffix(".py")]):
                simulation.update(content)
    versions = read_library_versions()
    return PackageHashes(
        hash_json(simulation.hexdigest(), versions), hash_json(complete.hexdigest(), versions)
    )


def get_entry_path(namespace: CacheNamespace, *key: object) -> Path:
    """Return the path of the entry for `key` in `namespace`.

    Unless the namespace is self-versioned, the name includes the hash of the code that this
    process runs, so an edit during a run cannot mix the results of two versions.
    """
    if namespace in _SELF_VERSIONED:
        code_hash = None
    elif namespace in _PRESENTATION_NAMESPACES:
        code_hash = hash_package().complete
    else:
        code_hash = hash_package().simulation
    name = hash_json(code_hash, *key)
    return CACHE_ROOT / namespace / name[:1] / name


def get_scratch_path(*key: object) -> Path:
    """Return the path of a planning entry, which depends on all of simstat's code."""
    return SCRATCH_ROOT / hash_json(hash_package().complete, *key)


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path, and rename it to `path` unless the block raises."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f"{path.name}.{os.urandom(4).hex()}.tmp")
    try:
        yield temporary_path
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def write_entry[T](path: Path, value: T) -> T:
    """Pickle `value` to `path` with a checksum, and return `value`."""
    data = pickle.dumps(value, protocol=5)
    with write_atomically(path) as temporary_path, temporary_path.open("wb") as stream:
        stream.writelines([_compute_checksum(path, data), data])
    return value


def read_entry(path: Path) -> Any:
    """Return the value at `path`, or None if the entry is missing or corrupt."""
    try:
        data = memoryview(path.read_bytes())
    except FileNotFoundError:
        return None
    return pickle.loads(data[4:]) if data[:4] == _compute_checksum(path, data[4:]) else None


def _compute_checksum(path: Path, data: bytes | memoryview) -> bytes:
    return zlib.crc32(data, zlib.crc32(path.name.encode())).to_bytes(4)


def get_or_compute[T](path: Path, compute: Callable[[], T]) -> T:
    """Return the value at `path`. On a cache miss, call `compute` and store its result."""
    cached_value = read_entry(path)
    return write_entry(path, compute()) if cached_value is None else cached_value


def list_entries(*namespaces: str) -> list[Path]:
    """Return the files in `namespaces` that simstat wrote, ignoring all others."""
    paths = (path for namespace in namespaces for path in (CACHE_ROOT / namespace).rglob("*"))
    return [path for path in paths if _ENTRY_NAME.fullmatch(path.name) and path.is_file()]
