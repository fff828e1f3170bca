"""Latency from a config edit to the report: `python -m benchmarks.waits`.

Each edit of the default config is unique, and each time is a median of several. The baseline
is `simstat run` with nothing to do.
"""

import json
import re
import statistics
import subprocess
import time
from collections.abc import Callable
from itertools import count
from pathlib import Path
from urllib.request import urlopen

import simstat
from benchmarks.timing import (
    ROOT,
    SIMSTAT_COMMAND,
    create_project,
    format_duration,
    print_row,
    run_simstat,
)
from simstat.config.yaml_parser import dump_yaml, parse_yaml

REPEATS = 7
_edit_counter = count(1)


def edit_title(config: dict) -> None:
    config["title"] = f"Title {next(_edit_counter)}"


def edit_aim(config: dict) -> None:
    next(iter(config["studies"].values()))["aim"] = f"Aim {next(_edit_counter)}"


def edit_sample_sizes(config: dict) -> None:
    """Add a new sample size to the first `estimators` study."""
    study = next(s for s in config["studies"].values() if s["kind"] == "estimators")
    study["m"] = [*study["m"][:6], 100 + next(_edit_counter)]


EDITS = {
    "the title": edit_title,
    "a study's text": edit_aim,
    "one setting of one study": edit_sample_sizes,
}


def apply_edit(project_directory: Path, edit_config: Callable[[dict], None]) -> None:
    config = parse_yaml((project_directory / "config.yaml").read_text("utf-8")).value
    edit_config(config)
    (project_directory / "config.yaml").write_text(dump_yaml(config), "utf-8")


def measure_median(measure: Callable[[], float]) -> float:
    return statistics.median(measure() for _ in range(REPEATS))


def time_rerun(project_directory: Path, edit_config: Callable[[dict], None]) -> float:
    def measure_once() -> float:
        apply_edit(project_directory, edit_config)
        return run_simstat(project_directory, 2).wall_seconds

    return measure_median(measure_once)


def time_python_api(project_directory: Path, vary_study: bool) -> float:
    def measure_once() -> float:
        sample_size = 5 + next(_edit_counter) if vary_study else 5
        study = {"kind": "estimators", "m": [2, sample_size], "replications": 2000}
        start_time = time.perf_counter()
        simstat.run({"studies": {"small": study}}, cores=2, folder=project_directory)
        return time.perf_counter() - start_time

    measure_once()
    return measure_median(measure_once)


def time_watch_update(project_directory: Path, edit_config: Callable[[dict], None]) -> float:
    """Return the seconds from saving an edit until a client has fetched the new page."""
    command = [*SIMSTAT_COMMAND, "watch", "--no-browser", "--cores", "2"]
    with subprocess.Popen(
        command, cwd=project_directory, stdout=subprocess.PIPE, text=True
    ) as process:
        url = re.search(r"http://\S+", process.stdout.readline())[0]
        statuses = (json.loads(line[5:]) for line in urlopen(f"{url}.status") if line.strip())
        next(status for status in statuses if not status["working"])

        def measure_once() -> float:
            time.sleep(3)  # simulate a user's pause, in which the fork server preloads
            previous_page = urlopen(url).read()
            apply_edit(project_directory, edit_config)
            start_time = time.perf_counter()
            for status in statuses:  # some may predate the edit
                assert not status["error"], status["error"]
                if not status["working"] and urlopen(url).read() != previous_page:
                    break
            return time.perf_counter() - start_time

        try:
            return measure_median(measure_once)
        finally:
            process.terminate()


def main() -> None:
    with create_project() as project_directory, create_project() as api_directory:
        (project_directory / "config.yaml").write_text(
            dump_yaml(parse_yaml((ROOT / "config.yaml").read_text("utf-8")).value)
        )
        run_simstat(project_directory, 2)
        no_op_seconds = measure_median(lambda: run_simstat(project_directory, 2).wall_seconds)

        def print_latency(name: str, wall_seconds: float, target_ratio: float) -> None:
            print_row(
                name,
                format_duration(wall_seconds),
                f"{wall_seconds / no_op_seconds:.2f}×",
                f"{target_ratio}×",
            )

        print_row("wait", "measured", "against a run with nothing to do", "goal")
        print_row(*["---"] * 4)
        print_latency("nothing to do", no_op_seconds, 1)
        for (name, edit_config), target_ratio in zip(EDITS.items(), (1.5, 1.5, 2.5), strict=True):
            print_latency(
                f"`simstat run`, {name}", time_rerun(project_directory, edit_config), target_ratio
            )
        print_latency(
            "`simstat.run` again, the same small study", time_python_api(api_directory, False), 0.7
        )
        print_latency(
            "`simstat.run` again, another small study", time_python_api(api_directory, True), 0.7
        )
        for (name, edit_config), target_ratio in zip(EDITS.items(), (0.5, 0.5, 1.5), strict=True):
            print_latency(
                f"`simstat watch`, {name}",
                time_watch_update(project_directory, edit_config),
                target_ratio,
            )


if __name__ == "__main__":
    main()
