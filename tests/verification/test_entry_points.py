"""Every way to start a run verifies: Snakemake with a cached plan, the commands and the API."""

import ctypes
import os
import time
from contextlib import chdir

import pandas as pd

import simstat
from simstat.commands.check import check_config
from simstat.commands.watch.untraced_inputs import UntracedInputs
from simstat.planning.plan import load_plan

CONFIG = """
title: {}
studies:
  s: {{kind: custom, methods: [slow], replications: 1, report: []}}
"""
SLOW_CODE = """
import time
from support import log_call, read_hidden
def truth(): return 0
def slow(): return log_call("slow") or time.sleep(1.1) or read_hidden("../k")
"""
REASON = "will run slow: 1 replication, since slow() no longer gives its stored results"


def test_commands_verify_slow_code_only_when_needed(project, command):
    def run_command(*arguments):
        (log := project.directory / "calls.log").write_text("")
        output = command(*arguments, cwd=project.directory)
        table = pd.read_csv(project.directory / "reports/tables/s.csv").set_index("measure")
        return output, table["estimate"]["bias"], len(log.read_text().split())

    project.write_files(
        {"config.yaml": CONFIG.format("A"), "study.py": SLOW_CODE, "../k.hidden": 1}
    )
    assert run_command("simstat", "run", "--cores", 1)[1] == 1
    project.write_files({"config.yaml": CONFIG.format("B")})
    assert run_command("simstat", "check")[1:] == (1, 0)
    assert run_command("simstat", "run", "--cores", 1)[1:] == (1, 0)
    project.write_files({"../k.hidden": 2})
    output, bias, _ = run_command("simstat", "run", "--cores", 1, "--verify")
    assert bias == 2 and REASON in output
    project.write_files({"../k.hidden": 1, "notes.txt": ""})
    output, bias, call_count = run_command("snakemake", "--cores", 1, "-s", simstat.SNAKEFILE)
    assert (bias, call_count) == (1, 1)


def test_check_explains_difference_and_discards_nothing(project):
    code = SLOW_CODE.replace("1.1", "0")
    config = "studies: {study: {kind: custom, methods: [slow], replications: 1}}"
    project.write_files({"config.yaml": config, "study.py": code, "../k.hidden": 1})
    project.run_study(methods=["slow"], replications=1)
    project.write_files({"../k.hidden": 2})
    assert REASON in check_config(project.directory / "config.yaml", 1)
    project.write_files({"../k.hidden": 1})
    assert "all cached" in check_config(project.directory / "config.yaml", 1)


def test_pickled_closure_is_verified(tmp_path, capsys):
    path = os.fsencode(tmp_path / "k")

    def exists():
        return ctypes.CDLL(None).access(path, os.F_OK) + 1

    def run_study():
        code = {"truth": lambda: 0, "exists": exists}
        study = {"kind": "custom", "code": code, "methods": ["exists"], "replications": 2}
        config = {"studies": {"s": study | {"report": []}}}
        simstat.run(config, cores=1, folder=tmp_path / "project")
        table = pd.read_csv(tmp_path / "project/reports/tables/s.csv").set_index("measure")
        return table["estimate"]["bias"]

    assert run_study() == 0
    (tmp_path / "k").touch()
    assert run_study() == 1
    assert "since exists() no longer gives its stored results" in capsys.readouterr().err


def test_watch_notices_untraced_file_and_listed_directory(project, monkeypatch):
    config = "studies: {study: {kind: custom, methods: [count], replications: 2}}"
    code = "import os\ndef count(): return len(os.listdir('../sites'))"
    project.write_files({"config.yaml": config, "study.py": code, "../sites/a": ""})
    project.run_study(methods=["count"])
    with chdir(project.directory):
        plan = load_plan(project.directory / "config.yaml")
        for name in ("../sites/b", "data/k.hidden"):
            inputs = UntracedInputs(project.directory / "config.yaml")
            inputs.begin_run()
            assert not inputs.finish_run(plan) and not inputs.has_changed()
            project.write_files({name: ""})
            with monkeypatch.context() as patch:
                patch.setattr(time, "monotonic", lambda: 1e12)  # after the pause between polls
                assert inputs.has_changed()
