"""`solve` against SimDesign's SimSolve, for the sample size of a two-sample t test.

python -m benchmarks.solve
"""

import statistics

import pandas as pd

from benchmarks.timing import (
    ROOT,
    create_project,
    format_duration,
    print_row,
    run_simstat,
    time_command,
)

REPLICATION_BUDGET = 12_700  # used by SimSolve at its defaults
EXTRA_SOLVE_COUNT = 10

CODE = """
from scipy.special import stdtr

def generate(rng, n, run):
    return rng.normal(0, 1, n), rng.normal(0.5, 1, n)

def student(data, n):
    x, y = data
    t = (y.mean() - x.mean()) / ((x.var(ddof=1) + y.var(ddof=1)) / n) ** 0.5
    return {"p": 2 * stdtr(2 * n - 2, -abs(t))}
"""
SOLVE = {"for": "n", "between": [10, 500], "measure": "rejection_rate", "target": 0.8}


def time_simstat(solve_count: int) -> tuple[float, float]:
    """Return the CPU seconds of `simstat run` for `solve_count` solves, and their mean."""
    factors = {"run": list(range(solve_count))}
    study = {
        "kind": "custom",
        "factors": factors,
        "solve": SOLVE,
        "replications": REPLICATION_BUDGET,
    }
    with create_project(study) as project_directory:
        (project_directory / "study.py").write_text(CODE)
        cpu_seconds = run_simstat(project_directory).cpu_seconds
        return cpu_seconds, pd.read_csv(project_directory / "reports/tables/study.solved.csv")[
            "estimate"
        ].mean()


def main() -> None:
    first_seconds = statistics.median(time_simstat(1)[0] for _ in range(3))
    total_seconds, estimate = time_simstat(1 + EXTRA_SOLVE_COUNT)
    marginal_seconds = (total_seconds - first_seconds) / EXTRA_SOLVE_COUNT
    output = time_command(["Rscript", "benchmarks/peers.R", "simsolve", "5"], ROOT).output
    baseline_seconds, baseline_estimate = map(float, output.split()[-2:])
    print_row(
        "first answer", "each further answer", "SimSolve", "ratio", "mean answers: ours, theirs"
    )
    print_row(*["---"] * 5)
    ratio = f"{baseline_seconds / 5 / marginal_seconds:.1f}×"
    print_row(
        format_duration(first_seconds),
        format_duration(marginal_seconds),
        format_duration(baseline_seconds / 5),
        ratio,
        f"{estimate:.1f}, {baseline_estimate:.1f}",
    )


if __name__ == "__main__":
    main()
