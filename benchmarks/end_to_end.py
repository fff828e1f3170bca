"""End-to-end benchmarks: start-up, scaling over cores, memory and planning."""

import runpy
import statistics
import sys
import time

import numpy as np
import pandas as pd

from benchmarks.timing import (
    ROOT,
    SIMSTAT_COMMAND,
    create_project,
    format_duration,
    print_row,
    run_simstat,
    time_command,
)

SNAKEMAKE_COMMAND = [sys.executable, "-P", "-m", "snakemake", "--cores", "2"]
TRIVIAL_CODE = """\
def generate(rng): return rng.standard_normal(10)
def truth(): return 0
def first(data): return data[0]
def last(data): return data[-1]
"""


def benchmark_shipped():
    with create_project() as project_directory:
        cold_run = run_simstat(
            project_directory, 2, NUMBA_CACHE_DIR=str(project_directory / "compiled")
        )
        print_row(
            "shipped config on 2 cores, compilation included",
            format_duration(cold_run.wall_seconds),
            "about 30 s",
        )
        workflow_command = [*SNAKEMAKE_COMMAND, "--configfile", project_directory / "config.yaml"]
        (project_directory / "Snakefile").write_text("rule all:\n    input: []\n")
        # Avoids a 1 s exit delay.
        empty_command = [*SNAKEMAKE_COMMAND, "--max-jobs-per-timespan", "1000/0s"]
        commands = [
            (empty_command, project_directory),
            (workflow_command, ROOT),
            ([*SIMSTAT_COMMAND, "run"], project_directory),
        ]
        times = [[time_command(*command).wall_seconds for command in commands] for _ in range(7)]
        empty_seconds, *no_op_seconds = map(statistics.median, zip(*times, strict=True))
    for name, wall_seconds in zip(("snakemake", "simstat run"), no_op_seconds, strict=True):
        ratio = wall_seconds / empty_seconds
        summary = f"{format_duration(wall_seconds)}, {ratio:.2f}× an empty Snakefile"
        print_row(f"nothing to do, `{name}`", summary, "at most 2×")


def benchmark_scaling():
    many_cells = {"distribution": {"sd": {"from": 1, "to": 3000}}, "m": 200, "replications": 25_000}
    for name, study in (("one cell", {"m": 20, "replications": 1e9}), ("3,000 cells", many_cells)):
        runs = []
        for cores in (1, 2):
            with create_project({"kind": "estimators", **study}) as project_directory:
                runs.append(run_simstat(project_directory, cores))
        one_core, two_cores = runs
        durations = " to ".join(format_duration(run.wall_seconds) for run in (one_core, two_cores))
        summary = f"{one_core.wall_seconds / two_cores.wall_seconds:.2f}× ({durations})"
        summary += f", with {two_cores.cpu_seconds / two_cores.wall_seconds:.2f} cores busy"
        print_row(f"2 cores against 1, {name}", summary, "at least 1.8×")


def benchmark_forecast():
    studies = {
        "shipped config": None,
        "one large cell": {"kind": "estimators", "m": 20, "replications": 2e8},
        "1,000 small cells": {"kind": "estimators", "m": {"from": 2, "to": 1001}},
        "lasso CV over n": {"kind": "cross_validation", "n": [50, 500, 5000], "methods": "lasso"},
        "custom": {"kind": "custom", "replications": 2e6},
    }
    for name, study in studies.items():
        with create_project(study) as project_directory:
            (project_directory / "study.py").write_text(TRIVIAL_CODE)
            output = time_command(
                [*SIMSTAT_COMMAND, "check", "--cores", "2"], project_directory
            ).output
            predicted_time = output.partition("about ")[2].partition(" on ")[0]
            actual_seconds = run_simstat(project_directory, 2).wall_seconds
            summary = f"{predicted_time} for {format_duration(actual_seconds)}"
        print_row(f"forecast of `simstat check`, {name}", summary, "within 2×")


def benchmark_memory():
    with create_project({"kind": "estimators", "m": 20, "replications": 1e8}) as project_directory:
        print_row(
            "largest process, 10⁸ replications",
            f"{run_simstat(project_directory).peak_megabytes:.0f} MB",
            "under 400 MB",
        )


def benchmark_planning():
    study = {"kind": "estimators", "m": {"from": 2, "to": 101}}
    with create_project(
        study | {"distribution": {"sd": {"from": 1, "to": 100}}}
    ) as project_directory:
        dry_run = time_command([*SIMSTAT_COMMAND, "run", "--", "--dry-run"], project_directory)
    print_row("planning 10,000 cells", format_duration(dry_run.wall_seconds), "seconds")


def benchmark_custom():
    study, runs = {"kind": "custom", "code": "study.py", "methods": ["first", "last"]}, []
    for replications in (100_000, 1_100_000, 4_000_000):
        with create_project(study | {"replications": replications}) as project_directory:
            (project_directory / "study.py").write_text(TRIVIAL_CODE)
            runs.append(run_simstat(project_directory))
            namespace = runpy.run_path(str(project_directory / "study.py"))
    rng, generate, first, last = (
        np.random.default_rng(1),
        namespace["generate"],
        namespace["first"],
        namespace["last"],
    )
    start_time = time.process_time()
    for _ in range(1_000_000):
        first(data := generate(rng)), last(data)
    overhead_seconds = (
        runs[1].cpu_seconds - runs[0].cpu_seconds - (time.process_time() - start_time)
    ) / 2e6
    print_row(
        "custom study, over a bare loop",
        f"{format_duration(overhead_seconds)} a replication and method",
        "at most 5 µs",
    )
    memory_text = ", ".join(f"{result.peak_megabytes:.0f}" for result in runs)
    print_row(
        "its largest process at 0.1, 1.1 and 4 million replications", f"{memory_text} MB", "flat"
    )


def benchmark_table():
    study = {"kind": "cross_validation", "data": {"file": "table.csv", "response": "x0"}}
    for row_count in (1000, 100_000, 1_000_000):
        x = np.random.default_rng(1).standard_normal((row_count, 50))
        x[:, 0] += x[:, 1:6].sum(axis=1)
        with create_project(study) as project_directory:
            pd.DataFrame(x.round(5)).add_prefix("x").to_csv(
                project_directory / "table.csv", index=False
            )
            result = run_simstat(project_directory)
        if row_count > 1000:  # the first run compiles
            summary = f"{format_duration(result.wall_seconds)}, {result.peak_megabytes:,.0f} MB"
            print_row(f"ridge and lasso CV on a CSV of {row_count:,} × 50", summary, "linear")


END_TO_END_BENCHMARKS = {
    function.__name__.removeprefix("benchmark_"): function
    for function in (
        benchmark_shipped,
        benchmark_scaling,
        benchmark_forecast,
        benchmark_memory,
        benchmark_planning,
        benchmark_custom,
        benchmark_table,
    )
}
