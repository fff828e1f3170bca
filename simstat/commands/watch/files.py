"""Detects file changes by polling, which also works on network file systems."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

FileSignature = tuple[int, int, int] | None

_MAX_FILES = 2000


def _read_signature(path: Path) -> FileSignature:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size, status.st_ino


@dataclass
class WatchedFiles:
    """A set of paths, each with its last known mtime, size and inode."""

    signatures: dict[Path, FileSignature] = field(default_factory=dict)

    def add_paths(self, paths: Iterable[Path]) -> bool:
        """Watch `paths`, and return whether any of them is new."""
        added = {path: _read_signature(path) for path in paths if path not in self.signatures}
        self.signatures |= added
        return bool(added)

    def has_changed(self) -> bool:
        return any(
            _read_signature(path) != signature for path, signature in self.signatures.items()
        )

    def take_snapshot(self) -> WatchedFiles:
        """Return the same paths with their current signatures."""
        return WatchedFiles({path: _read_signature(path) for path in self.signatures})


def iter_project_paths(directory: Path, excluded: Iterable[Path]) -> Iterator[Path]:
    """Yield up to `_MAX_FILES` paths under `directory`, breadth first, except `excluded`.

    Directories are included, since their mtime reveals a new file.
    """

    def walk_tree() -> Iterator[Path]:
        skipped, queue = set(excluded), [directory]
        for current in queue:
            yield current
            for path in current.iterdir() if os.access(current, os.R_OK) else ():
                if path not in skipped and not path.name.startswith((".", "__")):
                    if path.is_dir():
                        queue.append(path)
                    else:
                        yield path

    return islice(walk_tree(), _MAX_FILES)
