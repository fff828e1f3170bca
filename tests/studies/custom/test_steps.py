"""A shared step runs once for each data set and setting, and belongs to the methods that use it."""

import shlex
from collections import Counter
from contextlib import chdir

import numpy as np
import pytest
from typer.testing import CliRunner

from simstat.aggregation import result_tables
from simstat.cli import app
from simstat.commands.check import check_config
from simstat.config.loader import read_config
from simstat.core.cell import Method
from simstat.core.errors import SimstatError
from simstat.core.values import CallResults, sum_call_seconds
from simstat.execution.job_packing import PackingOptions, pack_batches, run_batch
from simstat.findings.section import split_sentences
from simstat.planning.plan import build_plan
from simstat.report.study_content import _build_failure_table
from simstat.studies.custom.report import build_section

BASE_CODE = """
import os, time, warnings
import numpy as np
def generate(rng, size=None): return rng.random(size)
def _log(*words):
    with open("calls", "a") as log: print(*words, file=log)
def seen(data): return data
"""
CHAIN_CODE = """
def drawn(data, rng, count, n, size=None):
    "Draws noise."
    _log("drawn", count, np.ravel(data)[0])
    return {"noise": np.atleast_1d(rng.random(size) + np.random.random(size)), "sum": count + n}
def scaled(data, drawn, scale):
    _log("scaled", drawn["sum"], np.ravel(data)[0])
    drawn["noise"] *= scale
    return drawn["noise"]
def mutating(drawn):
    drawn["noise"] += 1
    return drawn["noise"].squeeze()
def direct(drawn, count): return {"estimate": drawn["noise"].squeeze(), "n2": drawn["sum"] - count}
def chained(scaled): return scaled.squeeze()
"""
CHAIN_SETTINGS = {
    "factors": {"n": 7},
    "steps": {"drawn": {"count": [5, 20]}, "scaled": {"scale": 3}},
    "replications": 12,
}


@pytest.fixture
def no_determinism_check(monkeypatch):
    monkeypatch.setattr(result_tables, "check_determinism", lambda *arguments: [])


def read_calls(directory):
    return Counter((directory / "calls").read_text().splitlines())


def pivot_by_method(frame, values="estimate"):
    return frame.pivot(index="replication", columns="method", values=values)


def invoke_command(command):
    return CliRunner().invoke(app, shlex.split(command)[1:])


@pytest.mark.usefixtures("no_determinism_check")
@pytest.mark.parametrize("batch", [{}, {"batch": True, "block": 5}])
def test_step_runs_once_and_methods_get_copies(custom_study, replication_table, tmp_path, batch):
    results = custom_study(CHAIN_CODE, BASE_CODE, **CHAIN_SETTINGS, **batch)
    calls = read_calls(tmp_path)
    assert set(calls.values()) == {1} and len(calls) == 2 * 2 * (3 if batch else 12)
    assert results.method_settings == ("count",)
    assert set(results.select_rows("n2")["estimate"]) == {7}
    frame = replication_table()
    assert frame.query("method == 'seen'")["count"].isna().all()
    few, many = (pivot_by_method(frame[frame["count"] == count]) for count in (5, 20))
    assert list(few) == ["chained", "direct", "mutating"]
    assert few["direct"].nunique() == 12 and (few != many).all(axis=None)
    np.testing.assert_allclose(few["mutating"], few["direct"] + 1)
    np.testing.assert_allclose(few["chained"], 3 * few["direct"])
    text = " ".join(s.text for s in split_sentences(dict(build_section(results).setup)["Methods"]))
    assert "direct (count = 5 or 20)" in text and "drawn: Draws noise." in text
    assert "The step drawn ran once for each data set and level of count" in text
    assert (
        "scaled ran once for each data set and level of count, and its result was used by chained."
        in text
    )


@pytest.mark.usefixtures("no_determinism_check")
def test_numbers_are_independent_of_other_functions_and_jobs(
    custom_study, replication_table, tmp_path
):
    settings = {**CHAIN_SETTINGS, "steps": {"drawn": {"count": [20]}}}
    custom_study(CHAIN_CODE, BASE_CODE, **settings, methods=["direct"])
    expected = replication_table()["estimate"].tolist()
    custom_study(CHAIN_CODE, BASE_CODE, **{**CHAIN_SETTINGS, "replications": 1})
    config = tmp_path / "config.yaml"
    config.write_text(config.read_text().replace("replications: 1", "replications: 12"))
    (tmp_path / "results").rename(tmp_path / "unused")
    (tmp_path / "calls").unlink()
    plan = build_plan(read_config(config), tmp_path, isolate=False)
    with chdir(tmp_path):
        for batch in pack_batches(plan.studies["study"], PackingOptions(2)):
            run_batch(batch, lambda fraction: None)
    calls = read_calls(tmp_path)
    assert set(calls.values()) == {1} and len(calls) == 48
    actual = replication_table().query("method == 'direct' and count == 20")["estimate"]
    assert actual.tolist() == expected


def test_edit_of_step_or_its_file_reruns_exactly_its_methods(traced_study, file_writer):
    code = """
        def read(): return float(open("value" + ".txt").read())
        def shifted(read): return read + {}
        def direct(read): return note("direct") or read
        def chained(shifted): return note("chained") or shifted
        def other(data): return note("other") or 0
        """
    steps = ["read", "shifted"]
    file_writer("value.txt", "1")
    assert traced_study(code.format(10), steps=steps)[0] == {"direct", "chained", "other"}
    expected = {"chained"}, {"direct": 1, "chained": 21, "other": 0}
    assert traced_study(code.format(20), steps=steps) == expected
    file_writer("value.txt", "2")
    expected = {"direct", "chained"}, {"direct": 2, "chained": 22, "other": 0}
    assert traced_study(code.format(20), steps=steps) == expected


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ("raise ValueError('singular')", "ValueError: singular"),
        ("os._exit(3)", "the process exited with code 3"),
        ("time.sleep(600)", "timed out after 1 s"),
    ],
)
def test_step_failure_is_a_replayable_failure_of_its_methods(
    custom_study, replication_table, tmp_path, monkeypatch, statement, cause
):
    custom_study("", BASE_CODE, replications=8)
    data = replication_table()["estimate"]
    code = f"""
        def fragile(data, count):
            if data == {float(data[5])!r} and count == 20: {statement}
            return data
        def doubled(fragile): return 2 * fragile
        def direct(fragile): return fragile
        def chained(doubled): return doubled
        """
    steps = {"fragile": {"count": [5, 20]}, "doubled": {}}
    timeout = {"timeout": 1} if "sleep" in statement else {}
    results = custom_study(code, BASE_CODE, steps=steps, replications=8, **timeout)
    reason, failures = f"in step fragile: {cause}", results.details["failures"]
    assert failures[["method", "setting.count", "reason", "count", "first"]].values.tolist() == [
        [method, 20, reason, 1, 6] for method in ("direct", "chained")
    ]
    assert "1 of 8 replications at count = 20" in results.failure_summaries[0].message
    assert "count = 20" in _build_failure_table(results, failures).note
    monkeypatch.chdir(tmp_path)
    replay = invoke_command(failures["replay"].iloc[1])
    assert replay.exit_code == 1 and f"failure = {reason}" in replay.stdout
    if "raise" in statement:
        assert "in fragile" in replay.stderr
        command = "simstat replay study --step doubled --replication 6 --set count="
        assert f"doubled: {2 * data[5]}" in invoke_command(f"{command}5").stdout
        replay = invoke_command(f"{command}20")
        assert replay.exit_code == 1 and reason in replay.stdout and "in fragile" in replay.stderr


def test_methods_report_time_and_warnings_of_step(custom_study, replication_table):
    code = """
        def slow(data): return warnings.warn("rough") or time.sleep(0.1) or data
        def first(slow): return slow
        def second(slow): return slow
        def third(slow): return slow
        """
    results = custom_study(code, BASE_CODE, steps="slow", replications=2)
    frame = replication_table()
    seconds = pivot_by_method(frame, "seconds")[["first", "second", "third"]]
    assert (seconds >= 0.1).all(axis=None)
    assert set(frame["warning"].dropna()) == {"in step slow: UserWarning: rough"}
    assert results.elapsed_seconds[0] >= 0.2
    results = custom_study(code, BASE_CODE, steps="slow", replications=2, timeout=0.05)
    reasons = set(results.details["failures"]["reason"])
    assert "in step slow: timed out after 0.05 s" in reasons


def test_shared_step_counts_once_in_total_seconds():
    few, many = (Method("step", {"count": count}) for count in (5, 20))
    results = {
        Method(name, steps=(step,)): CallResults(
            {}, np.ones(2), {}, {}, {"step": np.full(2, seconds)}
        )
        for name, step, seconds in (("a", few, 10), ("b", few, 10), ("c", many, 100))
    }
    assert sum_call_seconds(results) == 2 * (3 + 10 + 100)


def test_check_locates_error_in_step(custom_study, tmp_path):
    code = """
        def typo(data): return dta
        def empty(data): pass
        def exhausted(data): return (x for x in [data])
        def first(typo): return 1
        def second(empty): return 1
        def third(exhausted): return 1
        """
    custom_study(code, BASE_CODE, steps=["typo", "empty", "exhausted"], replications=2)
    with pytest.raises(SimstatError) as error:
        check_config(tmp_path / "config.yaml", 1)
    for expected in (
        "in step typo: study.py, line 9: NameError",
        "in step empty: the result is None",
        "in step exhausted: the result cannot be copied",
        "do not work: first in study",
    ):
        assert expected in str(error.value)


@pytest.mark.parametrize(
    ("code", "settings", "message"),
    [
        ("def a(b): ...\ndef b(a): ...", {"steps": ["a", "b"]}, "cycle: a takes b takes a"),
        ("def a(a): ...", {}, "cycle: a takes a"),
        ("def b(data): ...", {"steps": ["a", "b"]}, "steps.b: no method takes this step"),
        ("", {"steps": [], "methods": ["m"]}, "list that function under `steps`"),
        ("", {"steps": {"a": {"code": ":aa"}}}, "has no step 'aa'"),
        ("", {"steps": {"a": {"code": "absent.py"}}}, "steps.a.code: there is no file"),
        ("", {"steps": {"a": {"kk": 1}}}, "steps.a.kk: .* takes no such argument"),
        ("def truth(a): ...", {}, "Only methods and other steps can take a step"),
        ("", {"methods": ["a", "m"]}, "also the name of a method"),
        ("", {"factors": {"a": 1}}, "also the name of a factor"),
        ("", {"steps": ["data"]}, "an argument that simstat fills"),
        ("", {"steps": ["generate"]}, "a function that simstat calls"),
        ("", {"methods": {"m": {"a": 1}}}, "methods.m.a: is also a step"),
        ("", {"steps": {"a": {"k": 1}}, "factors": {"k": 1}}, "steps.a.k: is also a factor"),
        ("", {"steps": {"a": {"method": 1}}}, "a column of the results"),
        ("", {"steps": {"a": {"k": 1}}, "methods": {"m": {"k": 1}}}, "a setting of the step a"),
        ("", {"steps": {"a": {"k": {"from": 1, "to": 30_000}}}}, "more than 20,000 levels"),
    ],
)
def test_invalid_steps_are_refused(custom_study, code, settings, message):
    base_code = f"{BASE_CODE}def a(data, k=0): return data\ndef m(a, k=0): return a\n"
    with pytest.raises(SimstatError, match=message):
        custom_study(code, base_code, **{"steps": ["a"], **settings})


def test_solve_with_step_from_another_file(custom_study, file_writer):
    file_writer("shared.py", "def draw(data, rng, shift): return shift + rng.normal(0, 0.01)")
    results = custom_study(
        "def direct(noisy): return noisy",
        BASE_CODE,
        steps={"noisy": {"code": "shared.py:draw"}},
        methods=["direct"],
        solve={"for": "shift", "between": [0, 1], "measure": "mean", "target": 0.4},
        replications=200,
    )
    assert results.details["solved"]["estimate"].item() == pytest.approx(0.4, abs=0.01)


@pytest.mark.usefixtures("rscript")
def test_steps_pass_between_r_and_python(custom_study, file_writer, replication_table):
    file_writer(
        "steps.R",
        """
        model <- function(data) lm(y ~ 1, data.frame(y = data + c(-1, 1)))
        values <- function(python_step) list(
          frame = data.frame(arm = factor(c("b", NA), c("b", "a")), id = c("é", NA), x = c(1L, NA),
            day = as.Date(c("2020-02-29", NA)), z = scale(c(1, 3), scale = FALSE)),
          matrix = matrix(1:6, 2), flags = c(a = TRUE, b = FALSE), empty = numeric(),
          items = list(python_step$x, "a", y ~ x), noise = runif(1)
        )
        """,
    )
    file_writer(
        "methods.R",
        """
        predicted <- function(model) predict(model)[[1]]
        r_noise <- function(values) values$noise
        """,
    )
    code = """
        def python_step(data): return {"x": data}
        def python_noise(values, model, data):
            frame = values["frame"]
            assert list(frame["arm"].cat.categories) == ["b", "a"] and frame["id"][0] == "é"
            assert frame.iloc[1].isna().tolist() == [True] * 4 + [False]
            assert str(frame["day"][0].date()) == "2020-02-29" and frame["z"].tolist() == [-1, 1]
            assert values["matrix"].tolist() == [[1, 3, 5], [2, 4, 6]] and values["empty"].size == 0
            assert values["flags"].dtype == bool and values["items"] == [data, "a", None]
            assert np.isclose(model["coefficients"], data)
            return values["noise"]
        """
    steps = {"python_step": {}, "model": {"code": "steps.R"}, "values": {"code": "steps.R"}}
    methods = {name: {"code": "methods.R"} for name in ("predicted", "r_noise")}
    methods |= {"seen": {}, "python_noise": {}}
    custom_study(code, BASE_CODE, steps=steps, methods=methods, replications=3)
    frame = replication_table()
    assert frame["failure"].dropna().tolist() == []
    estimates = pivot_by_method(frame)
    np.testing.assert_allclose(estimates["predicted"], estimates["seen"])
    assert estimates["r_noise"].equals(estimates["python_noise"])
    assert estimates["r_noise"].nunique() == 3
