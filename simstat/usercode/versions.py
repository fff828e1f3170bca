"""The versions of the libraries, of R and of the R packages that user code depends on."""

import re
import shutil
import subprocess
from collections.abc import Collection
from importlib.metadata import PathDistribution
from pathlib import Path

from simstat.core.kind import Dependency
from simstat.usercode.libraries import list_distributions


def get_dependency_versions(dependencies: Collection[Dependency]) -> dict[str, str]:
    """Return versions by name: Python libraries, then "R", then R packages as "name (R)".

    Cached results are used only while every dependency is unchanged, so the installed
    versions are those that produced them.
    """
    distributions = list_distributions()
    versions = {
        name: PathDistribution(distributions[name]).version
        for dependency_type, name in sorted(dependencies)
        if dependency_type == "library" and name in distributions
    }
    for program in ("R", "Rscript"):
        if ("program", program) in dependencies and shutil.which(program):
            versions["R"] = _get_r_version(program)
    for path in (
        Path(file) for dependency_type, file in sorted(dependencies) if dependency_type == "package"
    ):
        description = path.read_bytes() if path.is_file() else b""
        fields = dict(re.findall(rb"^(\w+):[ \t]*(\S+)", description, re.MULTILINE))
        if fields and fields.get(b"Priority") != b"base":  # a base package is part of R
            versions[f"{fields[b'Package'].decode()} (R)"] = fields[b"Version"].decode()
    return versions


def _get_r_version(program: str) -> str:
    # Before R 4.2, Rscript prints its version to stderr.
    process = subprocess.run([program, "--version"], capture_output=True, text=True, check=False)
    match = re.search(r"\d+\.\d+\.\d+", process.stdout + process.stderr)
    return match[0] if match else "unknown"
