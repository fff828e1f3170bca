"""Execution of user functions: data, random streams, failures and caching."""

import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from simstat.usercode.runtime import method_runner

MEAN_CODE = "def mean(data): return data.mean()\n"
BATCHED_CODE = """
def generate(rng, size): return rng.normal(1, 1, (10, size)).T
def mean(data): return {'estimate': data.mean(axis=1), 'se': data.std(axis=1), 'df': 9}
"""
RANDOM_SOURCES_CODE = """
import random
import numpy as np
OWN, OLD, PLAIN = np.random.default_rng(1), np.random.RandomState(), random.Random()
def draw(rng):
    fresh = np.random.default_rng()
    return [s.random() for s in (rng, np.random, random, OWN, OLD, PLAIN, fresh)]
def generate(rng): return draw(rng)
def keys(values): return {f"u{i}": value for i, value in enumerate(values)}
def seen(data): return keys(data)
def a(data, rng): return keys(draw(rng))
def b(data, rng): return keys(draw(rng))
"""


def select_draws(frame, method):
    return frame[frame["method"] == method].filter(regex=r"^u\d").to_numpy()


def test_user_theory_verdict_detects_wrong_divisor(custom_study, result_row):
    results = custom_study(
        """
        def right(data, n):
            return {"estimate": data.mean(), "se": data.std(ddof=1) / n**.5, "df": n - 1}
        def wrong(data, n): return {"estimate": data.sum() / (n - 1), "se": data.std() / n**.5}
        def theory(measure, n): return {"bias": 0, "variance": 1 / n, "coverage": 0.95}.get(measure)
        """,
        factors={"n": [4, 8]},
        replications=3000,
    )
    verdicts = results.table.dropna(subset="theory").groupby("method")["verdict"].agg(set)
    assert verdicts.to_dict() == {"right": {"agrees"}, "wrong": {"disagrees"}}
    assert result_row(results, "variance", method="right", n=8)["theory"] == 1 / 8


def test_all_random_sources_are_reproducible_and_independent(
    custom_study, replication_table, tmp_path, monkeypatch
):
    custom_study("", RANDOM_SOURCES_CODE, methods=["a", "b", "seen"])
    full_run = replication_table()
    all_draws = np.concatenate([select_draws(full_run, name) for name in ("a", "b", "seen")])
    assert len(np.unique(all_draws)) == 3 * 250 * 7
    shutil.rmtree(tmp_path / "results")
    # Planning also imports study.py here.
    monkeypatch.setattr(method_runner, "GENERATE_SECONDS", method_runner.GENERATE_SECONDS)
    # Switch streams after every replication.
    custom_study(
        "import simstat.usercode.runtime.method_runner as _r; _r.GENERATE_SECONDS = 0",
        RANDOM_SOURCES_CODE,
        methods=["b", "seen"],
        replications=130,
    )
    for name in ("b", "seen"):
        assert np.array_equal(
            select_draws(replication_table(), name), select_draws(full_run, name)[:130]
        )


def test_seed_depends_only_on_factor_values(custom_study, study, result_row, tmp_path):
    first = custom_study(
        MEAN_CODE + "def generate(rng, n, sd): return rng.normal(1, sd, n)",
        factors={"n": [5, 9], "sd": 2},
    )
    (tmp_path / "study.py").rename(tmp_path / "other.py")
    scenarios = [{"scenario": "small", "n": 5, "sd": 2.0}, {"scenario": "odd", "n": 7, "sd": 1}]
    second = study(kind="custom", code="other.py", scenarios=scenarios, replications=250, timeout=9)
    assert (
        result_row(first, "bias", n=5)["estimate"]
        == result_row(second, "bias", scenario="small")["estimate"]
    )
    assert list(second.select_rows("bias")["n"]) == [5, 7]


@pytest.mark.parametrize(
    ("container", "accessor"),
    [
        ("x", "data"),
        ("list(x)", "data"),
        ("(1, [x])", "data[1][0]"),
        ("{'x': x}", "data['x']"),
        ("Pair(x, 1)", "data.x"),
        ("Box(x)", "data.x"),
        ("SimpleNamespace(x=x)", "data.x"),
        ("deque([x])", "data[0]"),
        ("np.copyto(BUFFER, x) or BUFFER", "data"),
    ],
)
def test_in_place_mutation_does_not_affect_other_methods(
    custom_study, replication_table, container, accessor
):
    custom_study(
        f"""
        from collections import deque, namedtuple
        from dataclasses import make_dataclass
        from types import SimpleNamespace
        Pair, Box, BUFFER = namedtuple("Pair", "x y"), make_dataclass("Box", "x"), np.zeros(9)
        def generate(rng):
            x = rng.random(9)
            return {container}
        def a(data): return {accessor}[0]
        def b(data): return {accessor}.sort() or {accessor}[0]
        def c(data): return {accessor}[0]
        """,
        replications=30,
    )
    estimates = replication_table().pivot(index="replication", columns="method", values="estimate")
    assert estimates["a"].equals(estimates["c"]) and estimates["a"].nunique() == 30
    assert (estimates["b"] <= estimates["a"]).all() and (estimates["b"] < estimates["a"]).any()


def test_failures_and_warnings_are_counted_by_message(custom_study, replication_table, result_row):
    results = custom_study(
        """
        import warnings
        def first(data): return data[0]
        def fragile(data):
            if data[0] > 2: raise ValueError("too  large")
            if data[0] > 1.5: warnings.warn("close"); warnings.warn("close")
            if data[0] < -1: raise SystemExit
            return None if data[0] < -0.5 else np.inf if data[0] < 0 else data[0]
        """
    )
    frame = replication_table()
    x = frame.loc[frame["method"] == "first", "estimate"].to_numpy()
    masks = {
        "ValueError: too large": x > 2,
        "warning: UserWarning: close": (x > 1.5) & (x <= 2),
        "SystemExit": x < -1,
        "the result is None": (x >= -1) & (x < -0.5),
        "no finite estimate": (x >= -0.5) & (x < 0),
    }
    failures = results.details["failures"].set_index("reason")
    assert failures["count"].to_dict() == {reason: m.sum() for reason, m in masks.items()}
    assert failures["first"].to_dict() == {reason: m.argmax() + 1 for reason, m in masks.items()}
    is_success = (x >= 0) & (x <= 2)
    bias = result_row(results, "bias", method="fragile")
    assert (bias["replications"], bias["failures"]) == (is_success.sum(), (~is_success).sum())
    assert bias["estimate"] == pytest.approx(x[is_success].mean() - 1)
    common = results.details["common"].set_index(["method", "measure"])
    assert common.loc[("first", "bias"), "estimate"] == pytest.approx(bias["estimate"])
    assert list(frame.loc[frame["method"] == "fragile", "failure"].isna()) == list(is_success)
    assert (frame["seconds"] > 0).all()


def test_batch_size_one_matches_unbatched_results(custom_study):
    unbatched = custom_study(
        "def mean(data): return {'estimate': data.mean(), 'se': data.std(), 'df': 9}"
    )
    batched = custom_study(BATCHED_CODE, batch=True, block=1)
    pd.testing.assert_frame_equal(batched.table, unbatched.table, rtol=1e-12)


def test_extended_run_redraws_only_last_partial_batch(custom_study, replication_table, tmp_path):
    custom_study(BATCHED_CODE, batch=True, block=100, replications=150)
    initial = replication_table()["estimate"]
    custom_study(BATCHED_CODE, batch=True, block=100, replications=230)
    extended = replication_table()["estimate"]
    assert extended[:100].equals(initial[:100]) and extended.nunique() == 230
    shutil.rmtree(tmp_path / "results")
    custom_study(BATCHED_CODE, batch=True, block=100, replications=230)
    assert replication_table()["estimate"].equals(extended)


def test_batch_result_with_wrong_shape_is_a_failure(custom_study):
    results = custom_study(
        """
        def generate(rng, size): return rng.normal(1, 1, (size, 10))
        def no_axis(data): return data.mean()
        def wrong_axis(data): return data.mean(axis=0)
        def raises(data): return 1 / 0
        """,
        batch=True,
    )
    failures = results.details["failures"].set_index("method")
    assert list(failures["count"]) == [250] * 3
    assert "Reduce along an axis" in failures.loc["no_axis", "reason"]
    assert "shape (10,)" in failures.loc["wrong_axis", "reason"]


def test_worker_does_not_import_pandas(custom_study, tmp_path):
    custom_study("def odd(data): return {'a': {'estimate': 1 / int(data[0] > 0)}}")
    shutil.rmtree(tmp_path / "results")
    script = (
        "import sys, pathlib; from simstat.planning.plan import load_plan;"
        "from simstat.execution.cell_runner import CellRunner;"
        "study = load_plan(pathlib.Path('config.yaml')).studies['study'];"
        "assert CellRunner(study.inputs).run_cell(study.cell_plans[0]).rows;"
        "assert 'pandas' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


def test_run_time_includes_every_generate_call(custom_study):
    code = "import time\ndef generate(): time.sleep(0.001)\ndef constant(data): return 1"
    assert sum(custom_study(code, "", replications=1000).elapsed_seconds) >= 1000 * 0.001
