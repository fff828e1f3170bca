"""What the entry points take from the caller's platform and `sys.path`."""

import subprocess
import sys

import pytest

import simstat

WINDOWS_SIMULATIONS = ["del signal.SIGHUP", "del os.fork", "sys.platform = 'win32'"]
ENTRY_POINTS = ["runpy.run_module('simstat', run_name='__main__')", "import simstat; simstat.run()"]


@pytest.mark.parametrize("entry_point", ENTRY_POINTS)
@pytest.mark.parametrize("simulation", WINDOWS_SIMULATIONS)
def test_windows_gets_one_line_that_points_to_wsl(tmp_path, simulation, entry_point):
    code = f"import os, runpy, signal, sys; {simulation}; {entry_point}"
    command = [sys.executable, "-c", code, "--help"]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    (line,) = (process.stdout + process.stderr).splitlines()
    assert process.returncode == 1 and "WSL" in line


def test_functions_import_from_the_callers_current_search_path(tmp_path, monkeypatch):
    def generate(rng):
        return rng.normal()

    def add_constants(data):
        import first_constant
        import second_constant

        return first_constant.VALUE + second_constant.VALUE

    def run_study():
        code = {"generate": generate, "add_constants": add_constants}
        settings = {"kind": "custom", "code": code, "replications": 2}
        table = simstat.run({"studies": {"own": settings}}, 1, folder="project").tables["own"]
        return table.set_index("measure")["estimate"]

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path, "first"])
    for name, value in {"first": 3, "second": 4}.items():
        (tmp_path / name).mkdir()
        (tmp_path / name / f"{name}_constant.py").write_text(f"VALUE = {value}")
    assert run_study()["failure_rate"] == 1
    sys.path.append("second")
    assert run_study()["mean"] == 7
