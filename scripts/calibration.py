"""Measure interval coverage, and the rejection rates of correct and incorrect theory.

python scripts/calibration.py coverage [CELLS]
python scripts/calibration.py power [SEEDS]
python scripts/calibration.py alarms [SEEDS]
python scripts/calibration.py tails [SEEDS]
python scripts/calibration.py solve [SEEDS]
"""

import itertools
import sys
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import optimize, stats
from threadpoolctl import threadpool_limits

from simstat.config.yaml_parser import parse_yaml
from simstat.core.cell import Block, Cell
from simstat.core.rows import VERDICTS
from simstat.inference.performance import VARIANCE
from simstat.inference.series import SeriesAccumulatorFactory
from simstat.inference.verdicts import assign_verdicts, compute_p_value, compute_theory_distance
from simstat.study_results.model import StudyResults
from simstat.testing import run_study

DEFAULT_CONFIG = Path(__file__).parent.parent / "config.yaml"

# The sample mean with its usual SE, against the mean of the first half. On exponential data the
# exact interval comes from the gamma distribution of the sum.
MEAN_CODE = """
import numpy as np
from scipy import special, stats

def generate(rng, size, shape, scale):
    draw = rng.exponential if shape == "exponential" else lambda size: rng.normal(1, 1, size)
    return scale * draw(size=(size, 10))

def truth(scale):
    return scale

def mean(data, shape, use):
    x = data[:, :use]
    result = {"estimate": x.mean(axis=1), "se": x.std(axis=1, ddof=1) / use**0.5}
    if shape == "normal":
        return result | {"df": use - 1}
    high, low = special.gammaincinv(use, [0.975, 0.025])
    return result | {"lower": x.sum(axis=1) / high, "upper": x.sum(axis=1) / low}

def theory(measure, shape, scale, use):
    se = scale / use**0.5
    exact = {
        "bias": 0, "relative_bias": 0, "variance": se**2, "empirical_se": se, "mse": se**2,
        "rmse": se, "model_se": se, "model_se_error": 0, "coverage": 0.95,
        "precision_gain": 100 * (use / 10 - 1) if use < 10 else None,
    }
    if shape == "exponential" and measure == "width":
        high, low = special.gammaincinv(use, [0.975, 0.025])
        return use * scale * (1 / low - 1 / high)
    if shape == "normal" and measure == "width":
        c4 = (2 / (use - 1)) ** 0.5 * special.poch((use - 1) / 2, 0.5)
        return 2 * special.stdtrit(use - 1, 0.975) * c4 * se
    if shape == "normal" and measure == "rejection_rate":
        return stats.ncf.sf(special.fdtri(1, use - 1, 0.95), 1, use - 1, use)
    return exact.get(measure)
"""

ERROR_FACTORS = (1.2, 1.5, 3, 10)

# Correct studies that do not declare which moments exist.
HEAVY_TAIL_CODE = """
import numpy as np

SHAPES = {  # a draw, and its mean and variance
    "lognormal": (lambda rng, s: rng.lognormal(0, 1, s), np.exp(0.5), np.e * (np.e - 1)),
    "student_t": (lambda rng, s: rng.standard_t(5, s), 0, 5 / 3),
    "rare": (lambda rng, s: 1.0 * (rng.random(s) < 0.0005), 0.0005, 0.0005 * 0.9995),
}

def generate(rng, size, shape, m):
    return SHAPES[shape][0](rng, (size, m))

def truth(shape):
    return SHAPES[shape][1]

def mean(data):
    return data.mean(axis=1)

def theory(measure, shape, m):
    return {"bias": 0, "variance": SHAPES[shape][2] / m, "mse": SHAPES[shape][2] / m}.get(measure)
"""

T_TEST_CODE = """
from scipy.special import stdtr

def generate(rng, size, n, run):
    return rng.normal([[0], [0.5]], 1, (size, 2, n))

def student(data, n):
    gap = data[:, 1].mean(axis=1) - data[:, 0].mean(axis=1)
    t = gap / (data.var(axis=2, ddof=1).sum(axis=1) / n) ** 0.5
    return {"p": 2 * stdtr(2 * n - 2, -abs(t))}
"""
CODE_FILES = {"study.py": MEAN_CODE, "heavy.py": HEAVY_TAIL_CODE, "t_test.py": T_TEST_CODE}


def build_coverage_studies(distribution: str, cell_count: int) -> list[dict]:
    """Return studies with `cell_count` scale levels, each with an independent stream."""
    scales = {"from": 1, "to": 2, "num": cell_count}
    common_studies = [
        {
            "kind": "estimators", "m": 5, "reference": "var_unbiased",
            "distribution": {
                "name": distribution, "sd" if distribution == "normal" else "rate": scales
            },
            "methods": ["mean", "var_mle", "var_unbiased"],
        },
        {
            "kind": "bias_variance", "noise": distribution, "noise_sd": scales, "n": 30,
            "methods": {"polynomial": {"degree": [1, 3]}},
        },
        {
            "kind": "custom", "batch": True, "factors": {"shape": distribution, "scale": scales},
            "methods": {"mean": {"use": [10, 5]}}, "reference": {"method": "mean", "use": 10},
        },
    ]  # fmt: skip
    gaussian_studies = [
        {"kind": "priors", "n": 40, "p": 5, "noise_sd": scales, "methods": ["ols", "ridge"]},
        {"kind": "cross_validation", "n": 40, "p": 5, "noise_sd": scales, "methods": ["ols"]},
    ]
    return [*common_studies, *gaussian_studies] if distribution == "normal" else common_studies


def run_isolated_study(study: dict) -> StudyResults:
    with tempfile.TemporaryDirectory() as directory, threadpool_limits(1):
        for name, code in CODE_FILES.items():
            Path(directory, name).write_text(code)
        return run_study(study, Path(directory))


def collect_theory_rows(study: dict) -> pd.DataFrame:
    results = run_isolated_study(study)
    rows = pd.concat([results.table, results.differences.assign(measure="paired differences")])
    return rows.assign(kind=study["kind"]).dropna(subset="theory")


def measure_coverage(pool: ProcessPoolExecutor, cell_count: int = 2000) -> None:
    columns = {}
    for distribution in ("normal", "exponential"):
        rows = pd.concat(
            pool.map(collect_theory_rows, build_coverage_studies(distribution, cell_count))
        ).query("mcse > 0")
        rows["covers"] = rows["theory"].between(rows["low"], rows["high"])
        columns[distribution] = 100 * rows.groupby(["kind", "measure"], sort=False)["covers"].mean()
        print(f"{distribution}: {rows['verdict'].value_counts().to_dict()}", file=sys.stderr)
    print(pd.DataFrame(columns).round(1).to_string())


def check_incorrect_theories(distribution: str, replications: int, seed: int) -> pd.DataFrame:
    """Test one estimate of the variance of a mean of ten values against incorrect values."""
    cell, factors = Cell({}, ()), [*ERROR_FACTORS, *(1 / error for error in ERROR_FACTORS)]
    draw = getattr(np.random.default_rng(seed), f"standard_{distribution}")
    series = SeriesAccumulatorFactory(cell, [{}], [VARIANCE])
    (row,) = series.accumulate(
        Block(cell, 0, replications), draw((1, replications, 10)).mean(2)
    ).compute_rows()
    rows = [replace(row, theory=factor / 10) for factor in factors]
    evidence = (
        np.array([test(row) for row in rows]) for test in (compute_p_value, compute_theory_distance)
    )
    verdict = assign_verdicts(*evidence, np.full(len(rows), bool(row.instability)))
    z_scores = [abs(row.theory - row.estimate) / row.mcse for row in rows]
    columns = {"shape": distribution, "replications": replications, "times": np.round(factors, 3)}
    return pd.DataFrame(columns | {"verdict": verdict, "gap": z_scores})


def measure_power(pool: ProcessPoolExecutor, seed_count: int = 2000) -> None:
    runs = itertools.product(("normal", "exponential"), (100, 1000, 10_000), range(seed_count))
    rows = pd.concat(pool.map(check_incorrect_theories, *zip(*runs, strict=True), chunksize=200))
    rows = rows.reset_index(drop=True)
    frequencies = pd.crosstab(
        [rows["shape"], rows["times"], rows["replications"]], rows["verdict"], normalize="index"
    )
    frequencies = frequencies.reindex(columns=VERDICTS, fill_value=0)
    text = frequencies.apply(
        lambda row: " / ".join(f"{100 * frequency:.0f}" for frequency in row), axis=1
    )
    print(" / ".join(VERDICTS), text.unstack(["shape", "replications"]).to_string(), sep="\n")
    max_z_score = rows.loc[rows["verdict"] == "agrees", "gap"].max()
    print(f"The furthest value that agrees is {max_z_score:.2f} MCSEs from theory.")


def measure_false_positives(pool: ProcessPoolExecutor, seed_count: int = 100) -> None:
    default_studies = parse_yaml(DEFAULT_CONFIG.read_text("utf-8")).value["studies"].values()
    # `solvers` has no theory column, and so no false positives.
    count_verdicts(
        pool, [study for study in default_studies if study["kind"] != "solvers"], seed_count
    )


def measure_heavy_tail_verdicts(pool: ProcessPoolExecutor, seed_count: int = 100) -> None:
    distributions = [
        {"name": "lognormal", "sigma": [0.5, 1, 1.5, 2, 2.5, 3, 4]},
        {"name": "student_t", "df": [2.5, 3, 5, 9]},
        {"name": "bernoulli", "p": [0.0005, 0.01]},
        {"name": "poisson", "mean": 0.001},
    ]
    built_in = {"kind": "estimators", "distribution": distributions, "reference": "var_unbiased"}
    factors = {"shape": ["lognormal", "student_t", "rare"], "m": [1, 10]}
    custom_study = {"kind": "custom", "code": "heavy.py", "batch": True, "factors": factors}
    runs = [
        study | {"replications": replications}
        for study in (built_in | {"m": [2, 10]}, custom_study)
        for replications in (100, 1000, 10_000)
    ]
    count_verdicts(pool, runs, seed_count)


def count_verdicts(pool: ProcessPoolExecutor, correct_studies: list[dict], seed_count: int) -> None:
    runs = [study | {"seed": seed} for seed in range(seed_count) for study in correct_studies]
    counts: Counter[str] = Counter()
    for study, rows in zip(runs, pool.map(collect_theory_rows, runs), strict=True):
        counts.update(rows["verdict"])
        if len(rejected_rows := rows[rows["verdict"] == "disagrees"]):
            print(f"seed {study['seed']}:\n{rejected_rows.to_string()}")
    print(f"{seed_count} seeds:", ", ".join(f"{counts[v]:,} {v}" for v in VERDICTS))


def collect_solutions(study: dict) -> pd.DataFrame:
    return run_isolated_study(study).details["solved"]


def measure_solve_accuracy(
    pool: ProcessPoolExecutor, seed_count: int = 1000, budget: int = 10_000
) -> None:
    def compute_exact_power(n: float) -> float:
        return stats.ncf.sf(stats.f.isf(0.05, 1, 2 * n - 2), 1, 2 * n - 2, n / 8)

    exact = optimize.brentq(lambda n: compute_exact_power(n) - 0.8, 10, 500)
    slope = (compute_exact_power(exact + 0.01) - compute_exact_power(exact - 0.01)) / 0.02
    min_rmse = (0.8 * 0.2 / budget) ** 0.5 / slope
    goal = {"for": "n", "between": [10, 500], "measure": "rejection_rate", "target": 0.8}
    study = {"kind": "custom", "code": "t_test.py", "batch": True, "solve": goal}
    # Each level of `run` has separate random streams, and so is an independent search.
    batches = np.array_split(np.arange(seed_count), 20)
    runs = [
        study | {"replications": budget, "factors": {"run": batch.tolist()}} for batch in batches
    ]
    solutions = pd.concat(pool.map(collect_solutions, runs))
    rmse = ((solutions["estimate"] - exact) ** 2).mean(skipna=False) ** 0.5
    coverage_rate = ((solutions["low"] <= exact) & (exact <= solutions["high"])).mean()
    print(
        f"n = {exact:.2f}: RMSE {rmse:.3f}, {rmse / min_rmse:.2f} times the limit of {min_rmse:.3f}"
    )
    print(
        f"Intervals covered {coverage_rate:.1%}; the mean MCSE was {solutions['mcse'].mean():.3f}."
    )


if __name__ == "__main__":
    tasks = {
        "coverage": measure_coverage,
        "power": measure_power,
        "alarms": measure_false_positives,
        "tails": measure_heavy_tail_verdicts,
        "solve": measure_solve_accuracy,
    }
    with ProcessPoolExecutor() as executor:
        tasks[sys.argv[1]](executor, *map(int, sys.argv[2:]))
