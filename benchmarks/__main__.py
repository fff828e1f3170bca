"""Print the tables of docs/benchmarks.md. Command-line arguments select rows by name."""

import argparse
import math
import platform
import shutil
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd

from benchmarks.end_to_end import END_TO_END_BENCHMARKS
from benchmarks.timing import (
    ROOT,
    create_project,
    draw_nearby_size,
    format_duration,
    print_row,
    run_simstat,
    time_command,
)
from benchmarks.workloads import WORKLOADS, Baseline, Workload
from simstat.processes.fork_server import SINGLE_THREAD_ENV

MAX_Z_SCORE = 4  # for the difference between the estimates of simstat and a baseline


@cache
def has_r() -> bool:
    command = ["Rscript", "-e", "library(glmnet); library(leaps); library(SimDesign)"]
    return (
        bool(shutil.which("Rscript"))
        and not subprocess.run(command, capture_output=True).returncode
    )


def time_simstat(workload: Workload) -> tuple[float, pd.Series]:
    """Return the marginal CPU seconds per replication of `simstat run`, and the result row."""
    study, cpu_seconds = workload.build_study(*workload.sizes), []
    # warm-up first.
    for replications in (
        workload.min_replications,
        workload.min_replications,
        workload.replications,
    ):
        with create_project({**study, "replications": replications}) as project_directory:
            cpu_seconds.append(run_simstat(project_directory).cpu_seconds)
            table = pd.read_csv(project_directory / "reports/tables/study.csv")
    marginal_seconds = (cpu_seconds[2] - cpu_seconds[1]) / (
        workload.replications - workload.min_replications
    )
    return marginal_seconds, table.query(workload.result_query).iloc[0]


def time_baseline(baseline: Baseline, arguments: list[int]) -> tuple[float, float]:
    """Return the CPU seconds per replication of `baseline`, and its estimate."""
    language, _, function = baseline.function.rpartition(":")
    command = (
        ["Rscript", "benchmarks/peers.R"]
        if language
        else [sys.executable, "-m", "benchmarks.peers"]
    )
    output = time_command(
        [*command, function, *map(str, [baseline.replications, *arguments])],
        ROOT,
        **SINGLE_THREAD_ENV,
    ).output
    seconds, estimate = map(float, output.split()[-2:])
    return seconds / baseline.replications, estimate


def compare_workload(workload: Workload) -> bool:
    """Print a row for each baseline of `workload`, and return whether all estimates agree."""
    seconds, result_row = time_simstat(workload)
    all_agree = True
    for baseline in workload.baselines:
        if baseline.function.startswith("R:") and not has_r():
            print(
                f"Skipped {baseline.label}: it needs Rscript, glmnet, leaps and SimDesign.",
                file=sys.stderr,
            )
            continue
        baseline_seconds, baseline_estimate = time_baseline(baseline, workload.sizes)
        standard_error = result_row["mcse"] * math.sqrt(
            1 + result_row["replications"] / baseline.replications
        )
        agrees = abs(baseline_estimate - result_row["estimate"]) <= MAX_Z_SCORE * standard_error
        all_agree &= agrees
        estimates_text = (
            f"{result_row['estimate']:.4g}, {baseline_estimate:.4g} ± {standard_error:.1g}"
        )
        estimates_text += "" if agrees else " DIFFER"
        ratio = f"{baseline_seconds / seconds:,.{int(baseline_seconds < 100 * seconds)}f}×"
        print_row(
            workload.label.format(*workload.sizes),
            format_duration(seconds),
            baseline.label,
            format_duration(baseline_seconds),
            ratio,
            f"{baseline.target_speedup:g}×",
            estimates_text,
        )
    return all_agree


def select_workloads(names: list[str], nearby_count: int, seed: int) -> Iterator[Workload]:
    """Yield each workload in `names`, and `nearby_count` copies of it with random sizes."""
    for workload in filter(None, map(WORKLOADS.get, names)):
        yield workload
        rng = np.random.default_rng([seed, *workload.sizes])
        for _ in range(nearby_count if workload.sizes else 0):
            yield replace(workload, sizes=[draw_nearby_size(rng, size) for size in workload.sizes])


def main() -> None:
    all_names = [*WORKLOADS, *END_TO_END_BENCHMARKS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", choices=all_names, help="rows to run alone")
    parser.add_argument("--nearby", type=int, default=0, help="random shapes for each workload")
    parser.add_argument("--seed", type=int, default=1, help="of the random shapes")
    options = parser.parse_args()
    names = options.names or all_names
    print(f"{platform.platform()}, Python {platform.python_version()}\n")
    print_row("workload", "simstat", "peer", "its time", "ratio", "goal", "answers: ours, theirs")
    print_row(*["---"] * 7)
    agreements = list(map(compare_workload, select_workloads(names, options.nearby, options.seed)))
    print()
    print_row("whole command", "measured", "goal")
    print_row(*["---"] * 3)
    for name, run_benchmark in END_TO_END_BENCHMARKS.items():
        if name in names:
            run_benchmark()
    sys.exit(None if all(agreements) else "A peer gave another answer.")


main()
