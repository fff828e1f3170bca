"""Distinguishes user files from installed libraries, and maps a file to its distribution."""

import os
import re
import site
import sys
import sysconfig
import zlib
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
lazy from importlib.metadata import PathDistribution

_INSTALL_PREFIXES = tuple(
    f"{directory}/"
    for directory in (
        *(sysconfig.get_path(name) for name in ("stdlib", "platstdlib")),
        *site.getsitepackages(),
        site.getusersitepackages(),
        Path(__file__).parent.parent,
    )
)
# An .egg-info without a version belongs to a project under development, and does not match.
_METADATA_NAME = re.compile(r"([^-]+)-(.+)\.(dist|egg)-info")

# Slow to import and safe to fork, so the fork server may preload them for user code.
PRELOADABLE_PACKAGES = ("scipy", "pandas", "sklearn", "statsmodels")


def _normalise_name(name: str) -> str:
    return re.sub(r"[-_.]+", "_", name).lower()


def _scan_distributions(directory: str) -> dict[str, Path]:
    """Return the metadata path of each distribution in `directory`, by normalised name."""
    entries = os.listdir(directory) if Path(directory).is_dir() else ()  # noqa: PTH208
    names = [name for name in entries if name.endswith("-info")]
    return {
        _normalise_name(m[1]): Path(directory, m[0])
        for n in sorted(names)
        if (m := _METADATA_NAME.fullmatch(n))
    }


def list_distributions() -> dict[str, Path]:
    """Return the metadata path of each distribution on `sys.path`, by normalised name.

    It parses directory names, since every run calls it and importlib.metadata takes 50 ms.
    """
    return {
        k: v for entry in reversed(sys.path) for k, v in _scan_distributions(entry or ".").items()
    }


def identify_release(metadata_path: Path | None) -> str | None:
    """Return the name and checksum of a distribution's metadata, or None without it."""
    if metadata_path is None:
        return None
    files = (
        path
        for path in (metadata_path / "METADATA", metadata_path / "PKG-INFO", metadata_path)
        if path.is_file()
    )
    return f"{metadata_path.name} {zlib.crc32(b''.join(path.read_bytes() for path in files)):x}"


@cache
def _find_providers(directory: str, top_level: str) -> list[str]:
    """Return the distributions in `directory` that installed the module `top_level`."""
    distributions = _scan_distributions(directory)
    if _normalise_name(top_level) in distributions:
        return [_normalise_name(top_level)]
    pattern = re.compile(rf"^{re.escape(top_level)}([/.]|$)".encode(), re.MULTILINE)
    file_lists = (
        (name, metadata_path / file)
        for name, metadata_path in distributions.items()
        for file in _FILE_LISTS
    )
    return sorted(
        {n for n, path in file_lists if path.is_file() and pattern.search(path.read_bytes())}
    )


_FILE_LISTS = ("RECORD", "top_level.txt")


def _iter_file_providers(file: str) -> Iterator[str]:
    path = Path(file).absolute()
    for directory in (Path(entry).absolute() for entry in sys.path):
        if directory != path and path.is_relative_to(directory):
            yield from _find_providers(
                str(directory), path.relative_to(directory).parts[0].partition(".")[0]
            )


@cache
def is_user_file(file: str | None) -> bool:
    """Return whether `file` belongs to neither Python, simstat nor an installed library."""
    if not file or file.startswith(("<frozen", *_INSTALL_PREFIXES)):
        return False
    return not re.search(r"/(site|dist)-packages/", file) and not any(_iter_file_providers(file))


def list_preloadable_modules() -> tuple[str, ...]:
    """Return the imported public modules of `PRELOADABLE_PACKAGES`, at most two levels deep."""
    paths = (name.split(".") for name in list(sys.modules))
    candidates = (path for path in paths if path[0] in PRELOADABLE_PACKAGES and len(path) <= 2)
    return tuple(sorted(".".join(path) for path in candidates if not path[-1].startswith("_")))


@cache
def find_required_distributions(file: str) -> list[str]:
    """Return the distributions that installed `file`, and their transitive requirements."""
    return collect_requirements(_iter_file_providers(file))


def collect_requirements(requirements: Iterable[str]) -> list[str]:
    """Return the installed distributions that `requirements` name, or need transitively."""
    distributions, pending, visited = list_distributions(), list(requirements), set()
    while pending:
        name = _normalise_name(re.split(r"[^\w.-]", pending.pop())[0])
        if name in distributions and name not in visited:
            visited.add(name)
            required = PathDistribution(distributions[name]).requires or ()
            pending += [requirement for requirement in required if "extra" not in requirement]
    return sorted(visited)
