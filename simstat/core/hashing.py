"""Content hashes, for cache keys and random seeds."""

import hashlib
import json
from pathlib import Path


def hash_json(*parts: object) -> str:
    """Return a 32-digit hex hash of the JSON values `parts`, ignoring key order."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


def hash_file(path: str | Path) -> str | None:
    """Return the SHA-256 of the file at `path`, or None if there is no such file."""
    if not Path(path).is_file():
        return None
    with Path(path).open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
