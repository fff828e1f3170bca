"""End-to-end tests of `solve`, from the config to the table of solutions."""

import numpy as np
import pytest
from scipy import optimize, stats

import simstat
from simstat import ConfigError, SimstatError
from simstat.report.tables import auxiliary

T_TEST_CODE = """
import numpy as np
from scipy.special import stdtr

def generate(rng, size, n, d):
    return rng.normal([[0], [d]], 1, (size, 2, n))

def truth(d):
    return d

def student(data, n):
    gap, se = data[:, 1].mean(1) - data[:, 0].mean(1), np.sqrt(data.var(2, ddof=1).sum(1) / n)
    p = 2 * stdtr(2 * n - 2, -abs(gap / se))
    return {"estimate": gap, "se": se, "p": p, "hit": p <= 0.05}

def half(data, n):
    return student(data[..., : n // 2], n // 2)
"""
POWER_GOAL = {"for": "n", "between": [10, 500], "measure": "rejection_rate", "target": 0.8}


def compute_exact_power(n, d):
    return stats.ncf.sf(stats.f.isf(0.05, 1, 2 * n - 2), 1, 2 * n - 2, d**2 * n / 2)


@pytest.fixture
def power_study(study, tmp_path):
    (tmp_path / "study.py").write_text(T_TEST_CODE)
    defaults = {"kind": "custom", "batch": True, "methods": ["student"], "replications": 4000}
    return lambda factors, solve=(), **overrides: study(
        defaults | overrides, factors=factors, solve=POWER_GOAL | dict(solve)
    )


def is_within_mcse(row, exact):
    return abs(row["estimate"] - exact) < 4 * row["mcse"] < 0.25 * abs(exact)


def test_sample_size_is_solved_per_method_and_scenario(power_study):
    results = power_study({"d": [0.5, 0.8]}, methods=["student", "half"], reference="student")
    solved = results.details["solved"]
    assert list(solved) == ["d", "method", "estimate", "mcse", "low", "high", "replications"]
    assert set(solved["replications"]) <= set(range(3990, 4001))
    for row in solved.to_dict("records"):
        n = optimize.brentq(lambda n, d=row["d"]: compute_exact_power(n, d) - 0.8, 10, 200)
        assert is_within_mcse(row, n if row["method"] == "student" else 2 * n + 0.5)
    used_replications = (
        results.select_rows("rejection_rate").groupby(["d", "method"])["replications"].sum()
    )
    assert sorted(used_replications) == sorted(solved["replications"])
    assert not results.table.duplicated(["d", "n", "method", "measure"]).any()


@pytest.mark.parametrize("measure", ["rejection_rate", "hit"])
def test_non_integer_setting_is_solved(power_study, measure):
    results = power_study({"n": 30}, {"for": "d", "between": [0, 2], "measure": measure})
    exact = optimize.brentq(lambda d: compute_exact_power(30, d) - 0.8, 0.1, 2)
    assert is_within_mcse(results.details["solved"].iloc[0], exact)


@pytest.mark.parametrize(
    ("solve", "settings", "exact"),
    [
        ({"for": "m", "between": [2, 1000], "measure": "mse", "target": 0.01}, {}, 100),
        ({"for": "sd", "between": [0.5, 9], "measure": "variance", "target": 0.9}, {"m": 10}, 3),
    ],
)
def test_built_in_kind_solves_decreasing_and_increasing_measures(study, solve, settings, exact):
    results = study(settings, kind="estimators", methods=["mean"], solve=solve, replications=5000)
    assert is_within_mcse(results.details["solved"].iloc[0], exact)


def test_target_outside_range_is_reported(power_study):
    results = power_study({"d": [0, 0.1, 3]})
    assert results.details["solved"]["estimate"].isna().all()
    assert list(results.details["searches"]["outcome"]) == ["below", "below", "above"]
    assert "stays below 0.8 for n from 10 to 500" in results.notes[0]
    assert results.notes[0].endswith("so for student at d = 0.1.")
    # The null scenario estimates the test's size, so it uses the entire budget.
    assert results.details["solved"]["replications"][0] > 3900


def test_non_monotone_measure_is_reported(power_study):
    results = power_study({"n": 50}, {"for": "d", "between": [-1, 1]})
    assert np.isnan(results.details["solved"]["estimate"][0])
    assert "not monotone" in results.notes[0]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"for": "size"}, "no number of this study's simulated data"),
        ({"between": [50, 2]}, "lowest level first"),
        ({"between": [2.5, 50]}, "whole numbers"),
        ({"measure": "error_rat"}, "Did you mean 'error_rate'"),
        ({"target": 80}, "write 80% as 0.8"),
    ],
)
def test_invalid_goal_is_rejected(study, overrides, message):
    solve = {"for": "n", "between": [20, 50], "measure": "coverage", "target": 0.9} | overrides
    with pytest.raises(ConfigError, match=message):
        study(kind="logistic", solve=solve)


def test_unknown_measure_error_suggests_name(power_study):
    with pytest.raises(SimstatError, match="Did you mean 'rejection_rate'"):
        power_study({"d": 0.5}, {"measure": "rejection"})


def test_solution_is_independent_of_core_count(tmp_path):
    settings = {
        "kind": "custom",
        "batch": True,
        "block": 50,
        "factors": {"d": 0.5},
        "solve": POWER_GOAL,
    }
    tables = []
    for cores in (1, 2):
        (directory := tmp_path / str(cores)).mkdir()
        (directory / "study.py").write_text(T_TEST_CODE)
        simstat.run({"studies": {"s": settings | {"replications": 1500}}}, cores, folder=directory)
        tables.append({p.name: p.read_bytes() for p in directory.glob("reports/tables/*.csv")})
    assert "s.solved.csv" in tables[0]
    assert tables[0] == tables[1]


def test_exact_binomial_test_is_reported_as_not_monotone(study, tmp_path):
    (tmp_path / "study.py").write_text(
        "from scipy.special import bdtrc\n"
        "def generate(rng, n, size): return rng.binomial(n, 0.2, size)\n"
        "def exact(data, n): return {'p': bdtrc(data - 1, n, 0.05)}\n"
    )
    goal = {"for": "n", "between": [10, 100], "measure": "rejection_rate", "target": 0.8}
    results = study(kind="custom", batch=True, solve=goal, replications=100_000)
    (solution,) = results.details["solved"].to_dict("records")
    assert solution["first_reached"] == 27 and solution["low"] <= 33 <= solution["high"] <= 34
    assert any("not monotone" in note for note in results.notes)
    (remark,) = auxiliary.SOURCES["answers"](results)["Remark"]
    assert remark.startswith("not monotone: first reached at 27")
