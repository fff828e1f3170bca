"""Kill runs at random times, and check that each resumes to byte-identical tables.

python scripts/kills.py [--kills 20] [--config FILE]
"""

import argparse
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil

from simstat.cache.append_log import iter_records

RUN_COMMAND = [sys.executable, "-m", "simstat", "run", "--cores", "2"]
CONFIG = """\
studies:
  long: {kind: estimators, m: [10, 200], replications: 1500000}
  own:
    kind: custom
    code: study.py
    factors: {n: [5, 10]}
    methods: [t_interval]
    replications: 50000
"""
STUDY_FILE = Path(__file__).parent.parent / "examples" / "starter" / "study.py"


def send_interrupt(process: subprocess.Popen, project_directory: Path, rng: random.Random) -> None:
    os.killpg(process.pid, signal.SIGINT)


def is_worker(process: psutil.Process) -> bool:
    is_forked = all(
        "simstat.workflow.local.fork_server" in candidate.cmdline()
        for candidate in (process, process.parent())
    )
    return is_forked or "simstat.workflow.local.fork_client" in process.cmdline()


def kill_worker(process: subprocess.Popen, project_directory: Path, rng: random.Random) -> None:
    while process.poll() is None:
        with suppress(psutil.Error):
            descendants = psutil.Process(process.pid).children(recursive=True)
            if workers := list(filter(is_worker, descendants)):
                return rng.choice(workers).kill()
        time.sleep(0.01)
    return None


def kill_main_process(
    process: subprocess.Popen, project_directory: Path, rng: random.Random
) -> None:
    process.kill()


def kill_process_group(
    process: subprocess.Popen, project_directory: Path, rng: random.Random
) -> None:
    os.killpg(process.pid, signal.SIGKILL)


def kill_and_corrupt_cache(
    process: subprocess.Popen, project_directory: Path, rng: random.Random
) -> None:
    kill_process_group(process, project_directory, rng)
    process.wait()
    shutil.rmtree(project_directory / ".snakemake", ignore_errors=True)
    files = sorted(path for path in (project_directory / "results").rglob("*") if path.is_file())
    for path in rng.sample(files, min(3, len(files))):
        os.truncate(path, path.stat().st_size // 2)


def create_project(parent: Path, name: str, config: str) -> Path:
    (project_directory := parent / name).mkdir()
    (project_directory / "config.yaml").write_text(config)
    shutil.copy(STUDY_FILE, project_directory)
    return project_directory


def run_and_stop(
    project_directory: Path, stop_run: Callable, delay_seconds: float, rng: random.Random
) -> int:
    """Start a run, call `stop_run` after `delay_seconds`, and return the exit status."""
    redirections = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen(
        RUN_COMMAND, cwd=project_directory, start_new_session=True, **redirections
    )
    with suppress(subprocess.TimeoutExpired):
        return process.wait(delay_seconds)
    with suppress(ProcessLookupError):
        stop_run(process, project_directory, rng)
    return process.wait()


def run_to_completion(project_directory: Path) -> dict[str, bytes]:
    """Run simstat, and return the contents of its tables by file name."""
    result = subprocess.run(RUN_COMMAND, cwd=project_directory, capture_output=True, text=True)
    if result.returncode:
        sys.exit(f"The run in {project_directory.name} failed:\n{result.stderr}")
    return {
        path.name: path.read_bytes()
        for path in (project_directory / "reports" / "tables").iterdir()
    }


def list_cached_ranges(project_directory: Path, namespace: str) -> list[tuple[Path, str, int, int]]:
    files = project_directory.glob(f"results/{namespace}/*/*/*")
    return [(path.parent, label, *span) for path in files for label, span, _ in iter_records(path)]


def count_cached_replications(project_directory: Path) -> int:
    """Count the cached replications over all methods, including any duplicates.

    A slow chunk is also checkpointed as it runs, and only its longest checkpoint counts.
    """
    blocks = sorted(list_cached_ranges(project_directory, "blocks"))
    max_stops = {frame[:-1]: frame[-1] for frame in blocks}
    longest = [frame for frame in blocks if frame[-1] == max_stops[frame[:-1]]]
    return sum(
        stop - start for *_, start, stop in longest + list_cached_ranges(project_directory, "calls")
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--config", type=Path, help="a config in place of the built-in one")
    options = parser.parse_args()
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job would ignore it
    config, rng = options.config.read_text() if options.config else CONFIG, random.Random(1)
    stop_functions = (
        kill_and_corrupt_cache,
        send_interrupt,
        kill_main_process,
        kill_worker,
        kill_process_group,
    )
    with tempfile.TemporaryDirectory() as temporary_directory:
        start_time = time.monotonic()
        expected = run_to_completion(
            reference_directory := create_project(Path(temporary_directory), "unbroken", config)
        )
        run_seconds = time.monotonic() - start_time
        for index in range(options.kills):
            stop_run = stop_functions[index % len(stop_functions)]
            for attempt in range(10):
                project_directory = create_project(
                    Path(temporary_directory), f"kill-{index}-{attempt}", config
                )
                if status := run_and_stop(
                    project_directory,
                    stop_run,
                    delay_seconds := rng.uniform(0.05, 0.95) * run_seconds,
                    rng,
                ):
                    break
                run_seconds = delay_seconds  # the run finished before the delay
            else:
                sys.exit(f"{stop_run.__name__} does not stop the run.")
            cached_count, total_count = (
                count_cached_replications(project_directory),
                count_cached_replications(reference_directory),
            )
            if run_to_completion(project_directory) != expected:
                sys.exit(f"After {stop_run.__name__} at {delay_seconds:.1f} s the tables differ.")
            if count_cached_replications(project_directory) > total_count:
                sys.exit(f"After {stop_run.__name__}, stored replications were simulated again.")
            print(
                f"{stop_run.__name__} at {delay_seconds:.1f} s (exit {status}): "
                f"kept {cached_count / total_count:.0%} "
                "of the work, same tables"
            )
    print(f"Every run resumed to identical tables ({options.kills} in all).")


if __name__ == "__main__":
    main()
