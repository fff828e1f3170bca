"""When stored results are recomputed, what that costs, and what follows from a difference."""

import shutil

import pytest

HEADER = "from support import log_call, read_hidden\n"
TWO_METHODS = HEADER + (
    "def generate(rng, n=1): return rng.normal()\n"
    "def a(data): return log_call('a') or data + read_hidden('../k')\n"
    "def b(data): return log_call('b') or max(data, 0)\n"
)


def test_only_sample_is_recomputed_until_unseen_input_changes(project):
    settings = {"replications": 300, "factors": {"n": [1, 2]}}
    project.write_files({"study.py": TWO_METHODS, "../k.hidden": 1})
    first = project.run_study(**settings)
    assert not project.verified_calls
    reformatted = "# A comment.\n" + TWO_METHODS.replace("max(data, 0)", "max(\n  data,\n  0,\n)")
    project.write_files({"study.py": reformatted, "notes.txt": "", "../k.hidden": 1 + 1e-12})
    project.directory = project.directory.rename(project.directory.with_name("moved"))
    assert project.run_study(**settings) == first
    assert (project.verified_calls, project.simulated_calls) == ({"a": 6, "b": 6}, {})

    project.write_files({"../k.hidden": 2})
    assert project.run_study(**settings)["a"] == pytest.approx(first["a"] + 1)
    assert project.simulated_calls["a"] >= 600
    assert project.simulated_calls["b"] <= 3  # the determinism check may reach another cell
    assert project.messages == [
        "study: will run a: 600 replications, since a() no longer gives its stored results, so "
        "something it uses has changed."
    ]

    project.write_files({"../k.hidden": 1})
    assert project.run_study(**settings) == first
    assert (project.verified_calls, project.simulated_calls) == ({"a": 6, "b": 6}, {})
    assert project.messages == []


def test_slow_code_is_verified_only_after_change_or_on_request(project, monkeypatch):
    project.fast_seconds = 0
    project.write_files({"study.py": TWO_METHODS, "../k.hidden": 1})

    def count_verified_calls(**settings):
        project.run_study(**settings)
        return project.verified_calls["b"]

    first = project.run_study()
    assert count_verified_calls(title="Another") == 0
    project.write_files({"notes.txt": ""})
    assert [count_verified_calls(), count_verified_calls()] == [1, 0]
    monkeypatch.setenv("ANY_VARIABLE", "1")
    assert count_verified_calls() == 1
    project.write_files({"../k.hidden": 2})
    assert project.run_study(force=True)["a"] == pytest.approx(first["a"] + 1)


def test_difference_in_fast_method_verifies_slow_one(project):
    code = HEADER + (
        "import time\ndef fast(): return read_hidden('../k')\n"
        "def slow(): return time.sleep(0.6) or read_hidden('../k')"
    )
    project.fast_seconds = 0.5
    for value in (1, 2):
        project.write_files({"../k.hidden": value} | ({"study.py": code} if value == 1 else {}))
        means = project.run_study(methods=["fast", "slow"], replications=1)
        assert means == {"fast": value, "slow": value}


def test_cell_that_returns_to_config_is_verified(project):
    code = HEADER + "def a(n): return read_hidden('../k') if n == 0 else 0"
    project.write_files({"study.py": code, "../k.hidden": 1})
    project.run_study(factors={"n": 0}, methods=["a"])
    project.write_files({"../k.hidden": 2})
    project.run_study(factors={"n": list(range(1, 9))}, methods=["a"])
    project.run_study(factors={"n": list(range(9))}, methods=["a"])
    assert project.results.select_rows("mean", "bias")["estimate"].max() == 2


def test_roles_and_measures_are_verified(project):
    code = """
        def generate(rng): return rng.normal(size=3) + [0, 0, read_hidden('../data')]
        def truth(): return read_hidden('../truth')
        def theory(measure): return read_hidden('../theory') if measure == 'bias' else None
        def shifted(estimate): return estimate.mean() + read_hidden('../measure')
        def a(data): return log_call('a') or float(data[2] > 100)
        """
    project.write_files({"study.py": code + HEADER})
    project.write_files({f"../{name}.hidden": 0 for name in ("data", "truth", "theory", "measure")})
    settings = {"methods": ["a"], "measures": {"shifted": {}}}
    project.run_study(**settings)
    for name, measure, column, expected in [
        ("theory", "bias", "theory", 1),
        ("measure", "shifted", "estimate", 1),
        ("truth", "bias", "estimate", -1),
        ("data", "bias", "estimate", -1),
    ]:
        project.write_files({f"../{name}.hidden": 1})
        project.run_study(**settings)
        assert project.results.select_rows(measure)[column].tolist() == [expected]
        assert bool(project.simulated_calls) == (name == "data")
        assert "no longer gives its stored results" in project.messages[0]


MODEL_CODE = """
import numpy as np
class Constant:
    def fit(self, x, y): return self
    def predict(self, x): return np.full(len(x), read_hidden('../k'))
def signal(x): return x * read_hidden('../k')
def estimator(x): return x.mean() + read_hidden('../k')
"""


@pytest.mark.parametrize(
    "settings",
    [
        {
            "kind": "estimators",
            "m": 5,
            "methods": {"own": {"code": "own.py:estimator", "target": "mean"}},
        },
        {
            "kind": "bias_variance",
            "function": "own.py:signal",
            "methods": {"polynomial": {"degree": 0}},
        },
        {"kind": "bias_variance", "methods": {"own": {"model": "own.py:Constant"}}},
    ],
    ids=["estimator", "function", "model"],
)
def test_code_in_built_in_kinds_is_verified(project, settings):
    tables = []
    for value in (1, 2, 1):
        project.write_files({"own.py": HEADER + MODEL_CODE, "../k.hidden": value})
        project.run_study(**settings, replications=10)
        tables.append(project.results.table.to_csv())
        assert bool(project.messages) == (value == 2)
    assert tables[0] == tables[2] != tables[1]


def test_failures_and_timeouts_are_compared(project):
    code = """
        import os, time
        def raises(): raise ValueError(f"in {os.getpid()}")
        def exits(): os._exit(3)
        def hangs(): log_call('hangs'), time.sleep(100)
        def recovers(): return time.sleep(100 * read_hidden('../k')) or 1
        def breaks(): return 1 / read_hidden('../k')
        """
    project.write_files({"study.py": code + HEADER, "../k.hidden": 1})
    methods = ["raises", "exits", "hangs", "recovers", "breaks"]
    settings = {"methods": methods, "replications": 1, "timeout": 0.4}
    assert project.run_study(**settings) == {"breaks": 1}
    project.write_files({"../k.hidden": 0})
    assert project.run_study(**settings) == {"recovers": 1}
    assert {message.split()[3] for message in project.messages} == {"recovers:", "breaks:"}


def test_unrepeatable_code_is_rerun_only_for_unexplained_file(project):
    code = HEADER + "import random\ndef a(): return log_call('a') or random.SystemRandom().random()"
    project.write_files({"study.py": code})
    first = project.run_study(methods=["a"])
    project.write_files({"study.py": code + "  # A comment."})
    assert project.run_study(methods=["a"]) == first and not project.verified_calls
    assert "cannot verify the stored results of a()" in project.messages[0]
    project.write_files({"k.hidden": 1})
    assert project.run_study(methods=["a"]) != first
    assert project.messages[0].endswith("since k.hidden changed, and a() cannot be verified.")


def test_state_between_calls_is_not_taken_for_changed_input(project):
    """A run that stops before its determinism check leaves the code unmarked."""
    code = "import itertools\nN = itertools.count()\ndef a(): return next(N)"
    project.write_files({"study.py": code})
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr("simstat.aggregation.result_tables.check_determinism", lambda *_: [])
        project.run_study(methods=["a"], replications=99)
        project.run_study(methods=["a"], replications=99)
    assert [message.split()[1] for message in project.messages] == ["cannot"]


def test_aggregates_are_not_reused_without_their_calls(project):
    project.write_files({"study.py": TWO_METHODS, "../k.hidden": 1})
    first = project.run_study()
    shutil.rmtree(project.directory / "results" / "calls")
    project.write_files({"../k.hidden": 2})
    assert project.run_study()["a"] == pytest.approx(first["a"] + 1)


def test_hidden_input_of_step_reruns_its_methods(project):
    code = """
        from support import log_call, read_hidden
        def generate(rng): return rng.random()
        def shared(): return read_hidden("value")
        def first(shared): return log_call("first") or shared
        def second(shared): return log_call("second") or -shared
        def other(data): return log_call("other") or 0
        """
    project.write_files({"study.py": code, "value.hidden": 1})
    project.run_study(steps=["shared"])
    project.write_files({"value.hidden": 2})
    assert project.run_study(steps=["shared"]) == {"first": 2, "second": -2, "other": 0}
    assert project.simulated_calls.keys() == {"first", "second"}
    assert "first() or shared() no longer gives" in project.messages[0]
