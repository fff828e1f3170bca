"""Timing of subprocesses, and formatting of the results."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parent.parent
SIMSTAT_COMMAND = [sys.executable, "-P", "-m", "simstat"]
MAX_SIZE_FACTOR = 1.3  # between a size of a workload and that of a nearby shape

# Enable bytecode caching, as in a user's environment.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


@dataclass(frozen=True)
class CommandResult:
    """The resource usage and the combined stdout and stderr of a command."""

    wall_seconds: float
    cpu_seconds: float  # including child processes
    peak_megabytes: float  # of the largest process
    output: str


def time_command(command: list, working_directory: Path, **environment: str) -> CommandResult:
    """Run `command` in `working_directory` and measure it. Exit if it fails."""
    with tempfile.TemporaryFile("w+") as output_file:
        start_time = time.perf_counter()
        process = subprocess.Popen(
            command,
            cwd=working_directory,
            env=os.environ | environment,
            stdout=output_file,
            stderr=output_file,
        )
        _, status, usage = os.wait4(process.pid, 0)
        wall_seconds, process.returncode = time.perf_counter() - start_time, status
        output_file.seek(0)
        if status:
            sys.exit(f"{command} failed:\n{output_file.read()}")
        rss_unit_bytes = 1 if sys.platform == "darwin" else 1024
        return CommandResult(
            wall_seconds,
            usage.ru_utime + usage.ru_stime,
            usage.ru_maxrss * rss_unit_bytes / 1e6,
            output_file.read(),
        )


@contextmanager
def create_project(study: dict | None = None) -> Iterator[Path]:
    """Yield a temporary directory with a config of `study`, or else the default config."""
    with tempfile.TemporaryDirectory() as directory:
        default_config = (ROOT / "config.yaml").read_text("utf-8")
        text = default_config if study is None else json.dumps({"studies": {"study": study}})
        Path(directory, "config.yaml").write_text(text, "utf-8")
        yield Path(directory)


def run_simstat(project_directory: Path, cores: int = 1, **environment: str) -> CommandResult:
    return time_command(
        [*SIMSTAT_COMMAND, "run", "--cores", str(cores)], project_directory, **environment
    )


def draw_nearby_size(rng: np.random.Generator, size: float, factor: float = MAX_SIZE_FACTOR) -> int:
    """Draw a log-uniform integer between `size` / `factor` and `size` × `factor`."""
    return round(size * factor ** rng.uniform(-1, 1))


def format_duration(seconds: float) -> str:
    seconds = float(f"{seconds:.3g}")
    unit, scale = ("s", 1) if seconds >= 1 else ("ms", 1e-3) if seconds >= 1e-3 else ("µs", 1e-6)
    return f"{seconds / scale:.3g} {unit}"


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)
