"""The provenance of a report: its versions, input files and elapsed time."""

import platform
import shlex
import subprocess
from contextlib import suppress
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from simstat.cache import store
from simstat.planning.plan import Plan
from simstat.usercode.versions import get_dependency_versions

_CITED_LIBRARIES = ("Python", "NumPy", "SciPy")


def collect_provenance(plan: Plan, seconds: float) -> dict[str, Any]:
    """Return the contents of provenance.json.

    `seconds` is the elapsed time of all simulations, summed over processes.
    """
    blas = np.show_config("dicts")["Build Dependencies"]["blas"]
    files = (
        item for study in plan.studies.values() for item in study.inputs.hash_input_files().items()
    )
    return {
        "seed": plan.seed,
        "command": shlex.join(["simstat", "run", plan.config_name]),
        "versions": {
            "simstat": version("simstat"),
            **store.read_library_versions(),
            **_collect_used_versions(plan),
        },
        "commit": _read_git_commit(),
        "blas": f"{blas.get('name')} {blas.get('version', '')}".strip(),
        "platform": platform.platform(),
        "data": {
            _format_input_path(path): content_hash
            for path, content_hash in files
            if content_hash and "-packages" not in path
        },
        "seconds": round(seconds, 3),
        "finished": datetime.now(UTC).isoformat(timespec="seconds"),
    }


def collect_cited_versions(plan: Plan) -> dict[str, str]:
    """Return the versions that a paper names: those of the software that computed its numbers."""
    libraries = store.read_library_versions()
    names = (name for name in _CITED_LIBRARIES if name.lower() in libraries)
    cited = {"simstat": version("simstat"), **{name: libraries[name.lower()] for name in names}}
    used = _collect_used_versions(plan)
    return cited | {name: used[name] for name in used if name not in map(str.lower, cited)}


def _collect_used_versions(plan: Plan) -> dict[str, str]:
    """Return the versions of the libraries that users' code used."""
    return get_dependency_versions(
        {d for study in plan.studies.values() for d in study.inputs.collect_dependencies()}
    )


def _format_input_path(path: str) -> str:
    """Return `path` without the directories above the config, since reports are shared."""
    absolute_path = Path(path).absolute()
    return (
        absolute_path.relative_to(Path.cwd()).as_posix()
        if absolute_path.is_relative_to(Path.cwd())
        else absolute_path.name
    )


def _read_git_commit() -> str | None:
    """Return the commit of the repository that contains the config, or None."""
    with suppress(OSError, subprocess.CalledProcessError):
        command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()
    return None
