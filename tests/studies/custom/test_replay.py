import pickle
import shlex

import pytest
from typer.testing import CliRunner

from simstat.aggregation.result_tables import build_study_results
from simstat.cli import app
from simstat.commands.replay import replay_replication
from simstat.config.loader import read_config
from simstat.core.errors import SimstatError
from simstat.planning.plan import build_plan

CODE = """
def first(data): return data[0]
def fragile(data, rng, limit):
    print("called")
    noise = rng.random() + np.random.random()
    if data[0] > limit:
        raise ValueError(f"at {noise}")
    return noise
"""


@pytest.fixture
def results_with_failures(custom_study):
    methods = {"first": {}, "fragile": {"limit": [2.5, 9]}}
    return custom_study(CODE, factors={"n": [3, 4]}, methods=methods)


def test_replay_command_reproduces_data_and_traceback(
    results_with_failures, replication_table, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    failure = results_with_failures.details["failures"].iloc[-1]
    assert failure["n"] == 4 and failure["first"] > 1
    cli_result = CliRunner().invoke(
        app, [*shlex.split(failure["replay"])[1:], "--save", "data.pickle"]
    )
    assert cli_result.exit_code == 1
    assert (
        "ValueError: at" in cli_result.stderr
        and 'study.py", line 11, in fragile' in cli_result.stderr
    )
    assert cli_result.stdout.count("called") == 1
    recorded = replication_table().query(
        f"n == 4 and method == 'first' and replication == {failure['first']}"
    )
    assert pickle.loads((tmp_path / "data.pickle").read_bytes())[0] == recorded["estimate"].item()


@pytest.mark.parametrize("batch", [False, True])
def test_replay_reproduces_successful_estimate(
    custom_study, replication_table, tmp_path, capsys, batch
):
    code = """
        def generate(rng, size=None): return rng.random(size)
        def noisy(data, rng, size=None): return data + rng.random(size) + rng.random(size)
        """
    custom_study(code, batch=batch, block=100)
    estimate = replication_table()["estimate"].tolist()[220]
    assert replay_replication(tmp_path / "config.yaml", "study", 1, None, {}, 221, False, None) == 0
    assert f"estimate = {estimate}" in capsys.readouterr().out


def test_debugger_opens_in_user_function(results_with_failures, tmp_path, monkeypatch):
    tracebacks = []
    monkeypatch.setattr("pdb.post_mortem", tracebacks.append)
    first_failure = int(results_with_failures.details["failures"]["first"].iloc[0])
    replay_replication(
        tmp_path / "config.yaml", "study", 1, "fragile", {"limit": "2.5"}, first_failure, True, None
    )
    assert [traceback.tb_frame.f_locals["limit"] for traceback in tracebacks] == [2.5]


def test_invalid_replay_arguments_raise_error(results_with_failures, tmp_path):
    for arguments, message in (
        (("studdy", 1, None, {}, 1), "Did you mean 'study'"),
        (("study", 3, None, {}, 1), "cells 1 to 2"),
        (("study", 1, "frist", {}, 1), "Did you mean 'first'"),
        (("study", 1, "fragile", {"limit": "3"}, 1), "one of 2.5, 9"),
        (("study", 1, None, {}, 251), "1 to 250"),
    ):
        with pytest.raises(SimstatError, match=message):
            replay_replication(tmp_path / "config.yaml", *arguments, False, None)


def test_replay_command_carries_config_overrides(custom_study, tmp_path, monkeypatch):
    custom_study(CODE, methods={"fragile": {"limit": 9}}, replications=2)
    monkeypatch.chdir(tmp_path)
    overrides = ["seed=5", "title=Draft", "studies={study: {methods: {fragile: {limit: -9}}}}"]
    plan = build_plan(read_config(tmp_path / "config.yaml", overrides), tmp_path, isolate=False)
    frame = build_study_results(plan.studies["study"]).details["failures"]
    arguments = shlex.split(frame["replay"].item())
    assert arguments[-4:] == ["--override", overrides[0], "--override", overrides[2]]
    cli_result = CliRunner().invoke(app, arguments[1:])
    assert cli_result.exit_code == 1 and "failure = ValueError: at" in cli_result.stdout
