"""The cost of each further cell, against SimDesign, and of each further study.

python -m benchmarks.fixed_costs [cells] [studies] [scaling] [--nearby COUNT] [--max-cells COUNT]
"""

import argparse
import json
import math
import random
import statistics
import sys
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from benchmarks.timing import (
    ROOT,
    CommandResult,
    create_project,
    format_duration,
    print_row,
    run_simstat,
    time_command,
)

CODE = """\
def generate(rng, n, mu): return rng.normal(mu, size=n)
def truth(mu): return mu
def mean(data): return data.mean()
def midrange(data): return (data.min() + data.max()) / 2
"""
SIZE_COUNT = 10  # levels of n; the levels of mu make up the cell count
FEW_CELLS, PEER_CELLS = 300, 300
MAX_Z_SCORE = 4
NEARBY_FACTOR = 1.5


class Shape(NamedTuple):
    """A workload. `count` is the number of further cells or studies."""

    count: int
    replications: int
    min_sample_size: int

    def draw_nearby(self, rng: random.Random) -> Shape:
        return Shape(*(round(value * NEARBY_FACTOR ** rng.uniform(-1, 1)) for value in self))


CELL_SHAPE, STUDY_SHAPE = Shape(2000, 20, 10), Shape(6, 1000, 10)


def count_files(directory: Path) -> int:
    return sum(len(names) for _, _, names in directory.walk())


def run_cells(shape: Shape, cell_count: int, cores: int = 1) -> tuple[CommandResult, int, float]:
    """Return the resource usage, the file count and the mean over cells of n × MSE of the mean."""
    factors = {
        "n": {"from": shape.min_sample_size, "to": shape.min_sample_size + SIZE_COUNT - 1},
        "mu": list(range(1, cell_count // SIZE_COUNT + 1)),
    }
    study = {"kind": "custom", "factors": factors, "replications": shape.replications}
    with create_project(study) as directory:
        (directory / "study.py").write_text(CODE)
        usage = run_simstat(directory, cores)
        rows = pd.read_csv(directory / "reports/tables/study.csv", usecols=range(5))
        rows = rows.query("method == 'mean' and measure == 'mse'")
        return usage, count_files(directory), (rows["n"] * rows["estimate"]).mean()


def compare_cells(shape: Shape) -> None:
    extra_count = shape.count // SIZE_COUNT * SIZE_COUNT
    small, small_file_count, _ = run_cells(shape, FEW_CELLS)
    large, large_file_count, estimate = run_cells(shape, FEW_CELLS + extra_count)
    seconds = (large.cpu_seconds - small.cpu_seconds) / extra_count
    arguments = map(str, (PEER_CELLS, shape.replications, shape.min_sample_size))
    output = time_command(["Rscript", "benchmarks/peers.R", "simdesign_cells", *arguments], ROOT)
    peer_seconds, peer_estimate = map(float, output.output.split()[-2:])
    # n (mean − mu)² has a chi-squared distribution with one degree of freedom.
    standard_error = math.sqrt(2 / shape.replications * (1 / PEER_CELLS + 1 / extra_count))
    print_row(
        f"each of {extra_count:,} further cells: {shape.replications} replications, "
        f"n from {shape.min_sample_size}",
        format_duration(seconds),
        f"{(large_file_count - small_file_count) / extra_count:.3f}",
        f"SimDesign, {format_duration(peer_seconds / PEER_CELLS)}",
        f"{peer_seconds / PEER_CELLS / seconds:.1f}× its speed",
        "4×",
    )
    if abs(estimate - peer_estimate) > MAX_Z_SCORE * standard_error:
        sys.exit(f"SimDesign's estimate {peer_estimate:.3f} differs from simstat's {estimate:.3f}.")


def run_studies(shape: Shape, study_count: int) -> tuple[float, int, float]:
    """Return the CPU seconds, the file count, and the CPU seconds of a run with nothing to do."""
    studies = {
        f"study{i}": {
            "kind": "estimators",
            "m": [(shape.min_sample_size + i) * factor for factor in (1, 2, 4)],
            "replications": shape.replications,
        }
        for i in range(study_count)
    }
    with create_project() as directory:
        (directory / "config.yaml").write_text(json.dumps({"studies": studies}))
        seconds, file_count = run_simstat(directory).cpu_seconds, count_files(directory)
        no_op_seconds = statistics.median(run_simstat(directory).cpu_seconds for _ in range(3))
        return seconds, file_count, no_op_seconds


def compare_studies(shape: Shape) -> None:
    small_seconds, small_file_count, no_op_seconds = run_studies(shape, 1)
    large_seconds, large_file_count, _ = run_studies(shape, 1 + shape.count)
    seconds = (large_seconds - small_seconds) / shape.count
    print_row(
        f"each of {shape.count} further studies: 3 cells, {shape.replications:,} replications",
        format_duration(seconds),
        f"{(large_file_count - small_file_count) / shape.count:.0f}",
        f"nothing to do, {format_duration(no_op_seconds)}",
        f"{seconds / no_op_seconds:.2f} of its time",
        "0.4",
    )


def print_scaling(max_cell_count: int) -> None:
    """Print the usage on 2 cores up to `max_cell_count` cells, and its increase for each cell."""
    print_row(
        "cells", "elapsed", "CPU", "for each more", "largest process", "for each more", "files"
    )
    print_row(*["---"] * 7)
    previous = None
    for count in (max_cell_count // 16, max_cell_count // 4, max_cell_count):
        usage, file_count, _ = run_cells(CELL_SHAPE, count, cores=2)
        cpu_increase = memory_increase = ""
        if previous:
            extra_count = count - previous[0]
            extra_megabytes = usage.peak_megabytes - previous[1].peak_megabytes
            extra_seconds = usage.cpu_seconds - previous[1].cpu_seconds
            cpu_increase = format_duration(extra_seconds / extra_count)
            memory_increase = f"{1000 * extra_megabytes / extra_count:.0f} kB"
        print_row(
            f"{count:,}", format_duration(usage.wall_seconds), format_duration(usage.cpu_seconds),
            cpu_increase, f"{usage.peak_megabytes:,.0f} MB", memory_increase, file_count,
        )  # fmt: skip
        previous = count, usage


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", choices=["cells", "studies", "scaling"])
    parser.add_argument("--nearby", type=int, default=2, help="random shapes near each workload")
    parser.add_argument("--seed", type=int, default=1, help="of the nearby shapes")
    parser.add_argument("--max-cells", type=int, default=8000, help="of `scaling`; up to 100000")
    options = parser.parse_args()
    rng, names = random.Random(options.seed), options.names or ["cells", "studies", "scaling"]
    run_cells(CELL_SHAPE, SIZE_COUNT)  # warm-up
    if {"cells", "studies"} & {*names}:
        print_row("workload", "CPU", "files", "baseline", "ratio", "goal")
        print_row(*["---"] * 6)
    if "cells" in names:
        for shape in (CELL_SHAPE, *(CELL_SHAPE.draw_nearby(rng) for _ in range(options.nearby))):
            compare_cells(shape)
    if "studies" in names:
        run_studies(STUDY_SHAPE, 1)  # compiles
        for shape in (STUDY_SHAPE, *(STUDY_SHAPE.draw_nearby(rng) for _ in range(options.nearby))):
            compare_studies(shape)
    if "scaling" in names:
        print()
        print_scaling(options.max_cells)


if __name__ == "__main__":
    main()
