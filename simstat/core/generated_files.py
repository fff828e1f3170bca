"""Recognises what simstat and Python write into a project, which is not an input of user code."""

from pathlib import Path

CACHE_NAME = "results"
MANIFEST_FILE = ".simstat-files.json"  # marks an output directory
# Other entries of the cache's directory belong to the user.
CACHE_DIRECTORIES = frozenset({
    "sources", "reads", "calls", "blocks", "cells", "figures", "sections", "jobs", "stages", "logs",
    "objects", "configs",
})  # fmt: skip


def is_cache_path(path: Path) -> bool:
    """Return whether `path` is a cache directory, or a bookkeeping file of simstat or Snakemake."""
    is_namespace = path.parent.name == CACHE_NAME and path.name in CACHE_DIRECTORIES
    is_hidden = path.name.startswith((".simstat", ".snakemake"))
    return is_namespace or is_hidden or path.name == "__pycache__"


def is_generated(path: Path) -> bool:
    """Return whether `path` is a cache path or an output directory."""
    return is_cache_path(path) or (path / MANIFEST_FILE).exists()
