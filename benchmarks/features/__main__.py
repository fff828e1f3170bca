"""Times each feature small and large, from an empty cache to the report, through each interface.

python -m benchmarks.features --help
"""

import argparse
import json
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import simstat
from benchmarks.features import baselines
from benchmarks.features.configs import FEATURES, Feature
from benchmarks.timing import ROOT, format_duration, print_row, run_simstat, time_command
from simstat.processes.fork_server import SINGLE_THREAD_ENV


@contextmanager
def create_project(feature: Feature, size: int) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as directory_name:
        project_directory = Path(directory_name)
        for source_file in Path(__file__).parent.glob("mine.*"):
            shutil.copy(source_file, project_directory)
        (project_directory / "config.yaml").write_text(
            json.dumps(feature.build_config(size, project_directory)), "utf-8"
        )
        yield project_directory


def time_snakemake(project_directory: Path) -> float:
    command = ["snakemake", "--cores", "2", "--directory", project_directory]
    return time_command([sys.executable, "-P", "-m", *command], ROOT).wall_seconds


def time_python_api(project_directory: Path) -> float:
    start_time = time.perf_counter()
    simstat.run(project_directory / "config.yaml", cores=2)
    return time.perf_counter() - start_time


def benchmark_feature(name: str, quick: bool) -> None:
    feature, runs, wall_times = FEATURES[name], [], []
    with create_project(feature, feature.small_size) as project_directory:  # warm-up
        run_simstat(project_directory, 2) if quick else time_python_api(project_directory)
    for size in (feature.small_size, feature.large_size):
        with create_project(feature, size) as project_directory:
            runs.append(run_simstat(project_directory, 2))
        wall_times.append([runs[-1].wall_seconds])
        for time_interface in () if quick else (time_snakemake, time_python_api):
            with create_project(feature, size) as project_directory:
                wall_times[-1].append(time_interface(project_directory))
    marginal_seconds = (runs[1].cpu_seconds - runs[0].cpu_seconds) / (
        feature.large_size - feature.small_size
    )
    print_row(
        feature.label,
        f"{feature.small_size:,}; {feature.large_size:,} {feature.size_unit}",
        *(f"{small:.1f}; {large:.1f}" for small, large in zip(*wall_times, strict=True)),
        format_duration(marginal_seconds),
        compare_with_baseline(name, marginal_seconds) if hasattr(baselines, f"run_{name}") else "",
    )


def compare_with_baseline(name: str, marginal_seconds: float) -> str:
    size = max(5, FEATURES[name].large_size // 30)
    command = [sys.executable, "-m", baselines.__name__, name, str(size)]
    baseline_seconds = float(time_command(command, ROOT, **SINGLE_THREAD_ENV).output.split()[-1])
    return f"{format_duration(baseline_seconds)}, {baseline_seconds / marginal_seconds:.1f}×"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("names", nargs="*", help=f"features to time alone: {', '.join(FEATURES)}")
    parser.add_argument("--quick", action="store_true", help="through `simstat run` alone")
    options = parser.parse_args()
    if unknown_names := set(options.names) - set(FEATURES):
        parser.error(f"no feature {unknown_names.pop()}")
    interfaces = ["`simstat run`", *([] if options.quick else ["`snakemake`", "`simstat.run`"])]
    print_row("feature", "small; large", *interfaces, "CPU for each", "plain script")
    print_row(*["---"] * (4 + len(interfaces)))
    for name in options.names or FEATURES:
        benchmark_feature(name, options.quick)


if __name__ == "__main__":
    main()
