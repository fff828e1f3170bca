"""Expansion of a file name that may be a glob pattern, such as `out/job_*.csv`."""

import glob
import re
from pathlib import Path

from simstat.core.generated_files import is_generated


def split_pattern(pattern: str) -> tuple[Path, str]:
    """Return the literal directory at the start of `pattern`, and the rest of `pattern`.

    The name of an existing directory is literal, even if it has brackets.
    """
    path = Path(pattern)
    directory = next((p for p in path.parents if p.is_dir() or not is_pattern(str(p))), path)
    return directory, str(path.relative_to(directory))


def is_pattern(name: str) -> bool:
    """Return whether `name` has wildcards, and is not the name of an existing file."""
    return glob.escape(name) != name and not Path(name).is_file()


def list_matching_files(pattern: str) -> list[str]:
    """Return the files that match `pattern`, in natural order: job_2 precedes job_10.

    Wildcards match neither hidden files nor simstat's output and cache directories.
    """
    if not is_pattern(pattern):
        return [pattern] if Path(pattern).is_file() else []
    directory, relative_pattern = split_pattern(pattern)
    matches = map(Path, glob.iglob(relative_pattern, root_dir=directory, recursive=True))  # noqa: PTH207
    files = {
        str(directory / match)
        for match in matches
        if (directory / match).is_file()
        and not any(is_generated(directory / parent) for parent in match.parents[:-1])
    }
    return sorted(files, key=_get_natural_sort_key)


def _get_natural_sort_key(name: str) -> tuple[list[str | int], str]:
    parts = re.split(r"(\d+)", name)
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], name
