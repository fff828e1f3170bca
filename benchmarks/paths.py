"""Cross-validated paths against cv.glmnet: workloads with goals, and a sweep of shapes.

python -m benchmarks.paths --help
"""

import argparse
import cProfile
import itertools
import os
import pstats
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.timing import (
    ROOT,
    create_project,
    draw_nearby_size,
    format_duration,
    print_row,
    run_simstat,
)
from simstat.processes.fork_server import ALLOCATOR_ENV, SINGLE_THREAD_ENV
from simstat.testing import run_study

MIN_REPLICATIONS = 2
NEARBY_SHAPE_COUNT = 4  # per workload
MAX_ODDS_FACTOR = 1.85  # of a nearby correlation or L1 ratio: 0.5 moves by up to 0.15
MAX_ELEMENTS = 600_000  # n × p at a point of the sweep


class ProblemShape(NamedTuple):
    """The model, penalty and dimensions of a cross-validation benchmark."""

    model: str
    l1_ratio: float
    n: int
    p: int
    correlation: float = 0.5

    @property
    def method(self) -> str:
        return {0: "ridge", 1: "lasso"}.get(self.l1_ratio, "elastic_net")

    @property
    def label(self) -> str:
        name = f"elastic net ({self.l1_ratio:g})" if 0 < self.l1_ratio < 1 else self.method
        return f"{self.model} {name}, {self.n:,} × {self.p:,}"

    def build_study(self, replications: int) -> dict[str, Any]:
        method_settings = {"l1_ratio": self.l1_ratio} if self.method == "elastic_net" else {}
        return {
            "kind": "cross_validation", "model": self.model, "n": self.n, "p": self.p,
            "correlation": self.correlation, "coefficients": [3, 1.5, 2, -1, 0.5], "folds": 10,
            "methods": {self.method: method_settings}, "replications": replications,
        } | ({"noise_sd": 2} if self.model == "linear" else {})  # fmt: skip


TYPICAL_WORKLOADS = {
    "lasso": (ProblemShape("linear", 1, 100, 1000), 10),
    "lasso_large": (ProblemShape("linear", 1, 500, 2000), 4),
    "net": (ProblemShape("linear", 0.5, 100, 1000), 4),
    "logistic_lasso": (ProblemShape("logistic", 1, 200, 1000), 4),
    "logistic_ridge": (ProblemShape("logistic", 0, 200, 1000), 4),
    "logistic_small": (ProblemShape("logistic", 1, 200, 20), 15),
}
CORNER_WORKLOADS = {
    "ridge_square": (ProblemShape("linear", 0, 700, 640, 0.9), 2),
    "net_dense": (ProblemShape("linear", 0.1, 300, 1000, 0.1), 2),
    "logistic_lasso_wide": (ProblemShape("logistic", 1, 300, 600, 0.1), 4),
    "logistic_net_wide": (ProblemShape("logistic", 0.5, 200, 1000, 0.2), 4),
}
TARGET_WORKLOADS = TYPICAL_WORKLOADS | CORNER_WORKLOADS
WORKLOAD_GROUPS = {"goals": TYPICAL_WORKLOADS, "corners": CORNER_WORKLOADS}
# The slowest shapes found by a search. Their working sets are large or nearly singular.
WORST_CASE_SHAPES = [
    ProblemShape("linear", 0.1, 300, 1000, 0),
    ProblemShape("linear", 0.05, 700, 800, 0.05),
    ProblemShape("linear", 0.15, 500, 1100, 0.3),
    ProblemShape("linear", 1, 700, 650, 0.85),
    ProblemShape("linear", 0, 700, 640, 0.9),
    ProblemShape("logistic", 0.05, 700, 800, 0.1),
]
SWEEP_RANGES = {
    "model": ["linear", "logistic"],
    "l1_ratio": [(0, 0), (0.05, 0.95), (1, 1)],
    "n": [(50, 250), (250, 4000)],
    "p": [(5, 100), (100, 2500)],
    "correlation": [(0, 0.3), (0.3, 0.9)],
}


def iter_sweep_shapes(seed: int) -> Iterator[ProblemShape]:
    """Yield a random shape in each combination of `SWEEP_RANGES`, with log-uniform n and p."""
    rng = np.random.default_rng(seed)
    for model, l1_range, n_range, p_range, correlation_range in itertools.product(
        *SWEEP_RANGES.values()
    ):
        n = p = MAX_ELEMENTS
        while n * p > MAX_ELEMENTS:
            n, p = (round(np.exp(rng.uniform(*np.log(bounds)))) for bounds in (n_range, p_range))
        l1_ratio, correlation = (
            round(rng.uniform(*bounds), 2) for bounds in (l1_range, correlation_range)
        )
        yield ProblemShape(model, l1_ratio, n, p, correlation)


def iter_nearby_shapes(shape: ProblemShape, seed: int) -> Iterator[ProblemShape]:
    """Yield random perturbations of `shape`.

    n and p vary independently, unless p is near a fold's row count: then it remains so. The
    correlation and an elastic net's L1 ratio vary on the scale of their odds.
    """
    rng = np.random.default_rng([seed, shape.n, shape.p, round(100 * shape.l1_ratio)])
    for _ in range(NEARBY_SHAPE_COUNT):
        n, p = (draw_nearby_size(rng, size) for size in (shape.n, shape.p))
        if 0.8 < shape.p / shape.n < 1:
            p = draw_nearby_size(rng, n * shape.p / shape.n, factor=1.05)
        values = np.array([shape.l1_ratio, shape.correlation])
        scaled_values = values * MAX_ODDS_FACTOR ** rng.uniform(-1, 1, 2)
        l1_ratio, correlation = (scaled_values / (scaled_values + 1 - values)).round(2).tolist()
        yield ProblemShape(shape.model, l1_ratio, n, p, correlation)


def time_in_process(study: dict[str, Any]) -> float:
    """Return the CPU seconds from the settings of `study` to its tables, in this process."""
    with tempfile.TemporaryDirectory() as directory:
        start_time = time.process_time()
        run_study(study, Path(directory))
        return time.process_time() - start_time


def time_subprocess(study: dict[str, Any]) -> float:
    with create_project(study) as project_directory:
        return run_simstat(project_directory).cpu_seconds


def time_simstat(
    shape: ProblemShape, time_study: Callable[[dict[str, Any]], float], seconds: float
) -> float:
    """Return the marginal CPU seconds per replication, from a run of about `seconds`."""
    base_seconds = time_study(shape.build_study(MIN_REPLICATIONS))
    extra_count = int(np.clip(MAX_ELEMENTS // (shape.n * shape.p), 2, 100))
    while (
        extra_seconds := time_study(shape.build_study(MIN_REPLICATIONS + extra_count))
        - base_seconds
    ) < seconds / 2:
        extra_count = round(extra_count * seconds / max(extra_seconds, seconds / 10))
    # A run of two replications skips some diagnostics, whose fixed cost would count as extra.
    small_count = extra_count // 4
    return (
        extra_seconds
        - (
            time_study(shape.build_study(MIN_REPLICATIONS + small_count)) - base_seconds
            if small_count
            else 0
        )
    ) / (extra_count - small_count)


def time_glmnet(glmnet_process: subprocess.Popen, shape: ProblemShape, seconds: float) -> float:
    print(*shape, seconds, file=glmnet_process.stdin, flush=True)
    return float(glmnet_process.stdout.readline())


def run_comparisons(
    workload_names: list[str], shapes: list[ProblemShape], options: argparse.Namespace
) -> None:
    seconds, time_study = options.seconds, time_subprocess if options.command else time_in_process
    for model, l1_ratio in itertools.product(SWEEP_RANGES["model"], (0, 1)):  # warm-up
        for p in (5, 200):
            time_in_process(ProblemShape(model, l1_ratio, 50, p).build_study(MIN_REPLICATIONS))
    command, pipe = ["Rscript", ROOT / "benchmarks/glmnet.R"], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as glmnet_process:

        def compare_shape(
            shape: ProblemShape, time_study: Callable, seconds: float, *extra_cells: str
        ) -> float:
            simstat_seconds, glmnet_seconds = (
                time_simstat(shape, time_study, seconds),
                time_glmnet(glmnet_process, shape, seconds),
            )
            times = (
                format_duration(simstat_seconds),
                format_duration(glmnet_seconds),
                f"{glmnet_seconds / simstat_seconds:.1f}×",
            )
            print_row(shape.label, f"{shape.correlation:g}", *times, *extra_cells)
            return glmnet_seconds / simstat_seconds

        if workload_names:
            _print_heading("goal")
        for shape, target_speedup in map(TARGET_WORKLOADS.get, workload_names):
            compare_shape(shape, time_study, 4 * seconds, f"{target_speedup}×")
            for nearby_shape in iter_nearby_shapes(shape, options.seed) if options.nearby else ():
                compare_shape(nearby_shape, time_study, 2 * seconds, f"{target_speedup}×")
        if shapes:
            _print_heading()
            _print_summary(
                {shape: compare_shape(shape, time_in_process, seconds) for shape in shapes}
            )


def _print_heading(*extra_columns: str) -> None:
    print()
    print_row("workload", "correlation", "simstat", "cv.glmnet", "ratio", *extra_columns)
    print_row(*["---"] * (5 + len(extra_columns)))


def _print_summary(ratios: dict[ProblemShape, float]) -> None:
    print()
    for label, select in (("Worst", min), ("Best", max)):
        shape = select(ratios, key=ratios.get)
        print(f"- {label}: {ratios[shape]:.1f}×, {shape.label}, correlation {shape.correlation:g}.")
    median, slow_count = statistics.median(ratios.values()), sum(r < 2 for r in ratios.values())
    print(f"- Median: {median:.1f}×. {slow_count} of {len(ratios)} points are under 2×.")


def profile_shape(shape: ProblemShape, seconds: float) -> None:
    study = shape.build_study(MIN_REPLICATIONS)
    time_in_process(study)
    study["replications"] += max(
        1, round(10 * seconds / time_simstat(shape, time_in_process, seconds))
    )
    with cProfile.Profile() as profiler:
        time_in_process(study)
    print(f"{shape.label}: {study['replications']} replications")
    pstats.Stats(profiler).sort_stats("tottime").print_stats(25)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    add_argument = parser.add_argument
    add_argument(
        "names",
        nargs="*",
        help=f"to run alone: hard, {', '.join(WORKLOAD_GROUPS | TARGET_WORKLOADS)}",
    )
    add_argument(
        "--command", action="store_true", help="time the workloads by whole `simstat run`s"
    )
    add_argument("--nearby", action="store_true", help="time random shapes round each workload too")
    add_argument(
        "--profile", action="store_true", help="profile the workloads in place of comparing"
    )
    add_argument("--seed", type=int, default=1, help="of the random shapes")
    add_argument("--points", type=int, help="only so many of the sweep's points, the smallest")
    add_argument(
        "--seconds", type=float, default=0.6, help="for each side at a point; 4× at a workload"
    )
    options = parser.parse_args()
    if unknown_names := set(options.names) - {"hard", *WORKLOAD_GROUPS, *TARGET_WORKLOADS}:
        parser.error(f"no workload {unknown_names.pop()}")
    workload_names = [
        name
        for selection in options.names or WORKLOAD_GROUPS
        if selection != "hard"
        for name in WORKLOAD_GROUPS.get(selection, [selection])
    ]
    shapes = [] if options.names else list(iter_sweep_shapes(options.seed))
    if "hard" in options.names:
        shapes = WORST_CASE_SHAPES
    if options.points:
        workload_names, shapes = (
            [],
            sorted(shapes, key=lambda shape: shape.n * shape.p)[: options.points],
        )
    if options.profile:
        for name in workload_names:
            profile_shape(TARGET_WORKLOADS[name][0], options.seconds)
    else:
        run_comparisons(workload_names, shapes, options)


if __name__ == "__main__":
    # Jobs run with these environment variables, which are read only at process start.
    if not (ALLOCATOR_ENV | SINGLE_THREAD_ENV).items() <= os.environ.items():
        os.execve(sys.executable, sys.orig_argv, os.environ | ALLOCATOR_ENV | SINGLE_THREAD_ENV)
    main()
