"""Records which config files have run in a directory, so that `clean` can keep their results."""

import os
from pathlib import Path

from simstat.cache import store
from simstat.core.hashing import hash_json

_DIRECTORY = store.CACHE_ROOT / "configs"


def register_config(path: Path) -> None:
    """`path` is absolute, or relative to the working directory, which holds the cache."""
    if not (entry := _get_entry(path)).exists():
        with store.write_atomically(entry) as temporary:
            temporary.write_bytes(os.fsencode(path))


def register_snapshot(path: Path, identity: str) -> None:
    """Register a copy of a generated config file, which the next mapping will overwrite."""
    snapshot = _DIRECTORY / "snapshots" / hash_json(identity) / path.name
    with store.write_atomically(snapshot) as temporary:
        temporary.write_bytes(path.read_bytes())
    register_config(snapshot)


def unregister_config(path: Path) -> None:
    """A snapshot's file stays, and is overwritten if its mapping runs again."""
    _get_entry(path).unlink(missing_ok=True)


def list_configs() -> list[Path]:
    """The registered paths, including those of files that no longer exist."""
    return sorted(Path(os.fsdecode(entry.read_bytes())) for entry in _DIRECTORY.glob("?" * 32))


def _get_entry(path: Path) -> Path:
    return _DIRECTORY / hash_json(os.fsencode(path).hex())
