"""The files that recreate the environment of a run: requirements.txt, and a wheel of simstat."""

import base64
import hashlib
import io
import platform
import tomllib
from collections.abc import Collection, Iterator, Mapping
from importlib.metadata import PathDistribution
from pathlib import Path
from typing import Any

from simstat.commands.archive.zip_writer import Member, write_zip
from simstat.core.source_imports import PACKAGE_ROOT
from simstat.usercode.libraries import collect_requirements, list_distributions
from simstat.workflow.snakemake.launcher import get_bundled_path

# A checkout's examples may hold its user's data and reports, and no run needs them.
_UNNEEDED_BUNDLED_NAME = "examples"


def _load_pyproject() -> dict[str, Any]:
    """Return simstat's pyproject.toml. The installed metadata of a checkout may be outdated."""
    return tomllib.loads(get_bundled_path("pyproject.toml").read_text("utf-8"))


def get_wheel_name() -> str:
    return f"simstat-{_load_pyproject()['project']['version']}-py3-none-any.whl"


def list_package_files() -> dict[str, Path]:
    """Return the files of the running simstat, by their path in a wheel."""
    bundled = _load_pyproject()["tool"]["hatch"]["build"]["targets"]["wheel"]["force-include"]
    files = dict(_iter_files(PACKAGE_ROOT, "simstat"))
    for name, wheel_path in bundled.items():
        if name != _UNNEEDED_BUNDLED_NAME:
            files.update(_iter_files(get_bundled_path(name), wheel_path))
    return files


def _iter_files(path: Path, wheel_path: str) -> Iterator[tuple[str, Path]]:
    if path.is_file():
        yield wheel_path, path
        return
    for child in path.iterdir():
        if not child.name.startswith(".") and child.name not in ("__pycache__", "bundled"):
            yield from _iter_files(child, f"{wheel_path}/{child.name}")


def build_wheel(package_files: Mapping[str, Path]) -> bytes:
    """Return a wheel of `package_files`. An installed simstat has no build backend to call."""
    project = _load_pyproject()["project"]
    dist_info = f"simstat-{project['version']}.dist-info"
    metadata_lines = {
        "METADATA": [
            "Metadata-Version: 2.4",
            "Name: simstat",
            f"Version: {project['version']}",
            f"License-Expression: {project['license']}",
            f"Requires-Python: {project['requires-python']}",
            *(f"Requires-Dist: {requirement}" for requirement in project["dependencies"]),
        ],
        "WHEEL": [
            "Wheel-Version: 1.0",
            "Generator: simstat",
            "Root-Is-Purelib: true",
            "Tag: py3-none-any",
        ],
        "entry_points.txt": ["[console_scripts]", f"simstat = {project['scripts']['simstat']}"],
    }
    contents = {name: path.read_bytes() for name, path in sorted(package_files.items())}
    contents |= {f"{dist_info}/{name}": _join_lines(v) for name, v in metadata_lines.items()}
    records = [f"{name},sha256={_encode_hash(data)},{len(data)}" for name, data in contents.items()]
    contents[f"{dist_info}/RECORD"] = _join_lines([*records, f"{dist_info}/RECORD,,"])
    members: dict[str, Member] = dict(contents)
    write_zip(stream := io.BytesIO(), members)
    return stream.getvalue()


def _encode_hash(content: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")


def _join_lines(lines: list[str]) -> bytes:
    return "".join(f"{line}\n" for line in lines).encode()


def build_requirements(libraries: Collection[str], other_versions: Mapping[str, str]) -> bytes:
    """Return requirements.txt for simstat and the user code's `libraries`, with all that they need.

    `other_versions` are those of programs that pip cannot install, and become comments.
    """
    versions = {"Python": platform.python_version(), **other_versions}
    lines = [
        *(f"# {name} {version}" for name, version in versions.items()),
        f"./{get_wheel_name()}",
    ]
    distributions = list_distributions()
    for name in collect_requirements([*_load_pyproject()["project"]["dependencies"], *libraries]):
        distribution = PathDistribution(distributions[name])
        # The URL is omitted, since it may hold a path or a password.
        is_direct = distribution.read_text("direct_url.json") is not None
        comment = "  # was installed from a file or a URL, not from an index" if is_direct else ""
        if name != "simstat":
            lines.append(f"{name.replace('_', '-')}=={distribution.version}{comment}")
    return _join_lines(lines)
