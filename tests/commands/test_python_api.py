"""`simstat.run` with functions and DataFrames, and in a notebook."""

import json
import re
import subprocess
import sys
import threading

import nbformat
import numpy as np
import pandas as pd
import pytest
from nbclient import NotebookClient

import simstat

NOTEBOOK_CELLS = [
    "import os, simstat\nSHIFT = 0.0",
    """
def generate(rng, n):
    with open(os.environ["CALLS"], "a") as calls:
        calls.write(f"{os.getpid()}\\n")
    return rng.normal(size=n)

def fit(data):
    return data.mean() + SHIFT

code = {"generate": generate, "truth": lambda: 0, "fit": fit}
study = {"kind": "custom", "code": code, "factors": {"n": [4, 9]}, "replications": 100}
result = simstat.run({"studies": {"s": study | {"title": "A <mean>"}}}, cores=2)
result
""",
    "len(result.replications('s'))",
]


def generate(rng):
    return rng.normal(size=5)


def build_shifted_mean_config(shift):
    code = {"generate": generate, "truth": lambda: 0, "fit": lambda data: data.mean() + shift}
    return {"studies": {"s": {"kind": "custom", "code": code, "replications": 30}}}


def test_notebook_displays_findings_and_reuses_cache_after_restart(tmp_path, monkeypatch):
    kernel = {"argv": [sys.executable, "-m", "ipykernel", "-f", "{connection_file}"]}
    (tmp_path / "kernels/this").mkdir(parents=True)
    (tmp_path / "kernels/this/kernel.json").write_text(json.dumps(kernel | {"display_name": "."}))
    monkeypatch.setenv("JUPYTER_PATH", str(tmp_path))
    monkeypatch.setenv("CALLS", str(tmp_path / "calls"))

    def execute_notebook(cells):
        notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
        resources = {"metadata": {"path": tmp_path}}
        NotebookClient(
            notebook, kernel_name="this", startup_timeout=300, resources=resources
        ).execute()
        return [cell.outputs for cell in notebook.cells]

    _, (progress, displayed), (count,) = execute_notebook(NOTEBOOK_CELLS)
    assert progress.output_type == "display_data"
    assert "<h4>A &lt;mean&gt;</h4><p>" in displayed.data["text/html"]
    assert count.data["text/plain"] == "200"
    calls = (tmp_path / "calls").read_text()
    assert len(set(calls.split())) >= 2
    execute_notebook([f"# A comment\n{cell}" for cell in NOTEBOOK_CELLS])
    assert len((tmp_path / "calls").read_text().split()) <= len(calls.split()) + 4  # the sample


def test_result_retains_replications_and_figures_after_rerun(tmp_path):
    first, second = (
        simstat.run(build_shifted_mean_config(shift), 1, folder=tmp_path) for shift in (0, 10)
    )
    difference = second.replications("s")["estimate"] - first.replications("s")["estimate"]
    np.testing.assert_allclose(difference, [10] * 30)
    name = next((tmp_path / "reports/figures/s").iterdir()).stem
    figure = first.figure("s", name)
    figure.axes[0].set_xlabel("Edited")
    figure.savefig(tmp_path / "mine.pdf")
    with pytest.raises(simstat.SimstatError, match=f"Did you mean '{name}'"):
        first.figure("s", name + "s")


def test_mapping_accepts_dataframes_and_functions(tmp_path):
    rng = np.random.default_rng(1)
    frame = pd.DataFrame({"estimate": rng.normal(size=40), "method": ["a", "b"] * 20})
    studies = {"read": {"kind": "estimates", "data": frame.set_index("method"), "truth": 0}}
    table = simstat.run({"studies": studies}, 1, folder=tmp_path)["read"]
    bias = table.query("measure == 'bias'")["estimate"]
    np.testing.assert_allclose(bias, frame.groupby("method")["estimate"].mean())

    methods = {"mean": {}, "mine": {"code": lambda data: data.mean(), "target": "mean"}}
    study = {"kind": "estimators", "m": 4, "replications": 50, "methods": methods}
    result = simstat.run({"studies": {"own": study}}, 1, folder=tmp_path)
    built_in_bias, user_bias = result["own"].query("measure == 'bias'")["estimate"]
    assert user_bias == pytest.approx(built_in_bias)
    assert (tmp_path / "reports/tables/read.csv").exists()  # different studies, different config
    with pytest.raises(simstat.SimstatError, match="keeps sums"):
        result.replications("own")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"code": {"generate": 3.0}}, "studies.s.code.generate: needs a function"),
        ({"code": {"generate": lambda lock=threading.Lock(): 0}}, "another process"),  # noqa: B008
        ({"factors": {"n": {1, 2}}}, "studies.s.factors.n: .* not this set"),
        ({"data": pd.DataFrame({"x": [1, "a"]})}, "studies.s.data: each column"),
    ],
)
def test_unserialisable_value_error_names_key(tmp_path, settings, message):
    with pytest.raises(simstat.ConfigError, match=message):
        simstat.run({"studies": {"s": {"kind": "custom", **settings}}}, folder=tmp_path)


def test_manual_example_runs_as_script(root, tmp_path):
    (example,) = re.findall(r"```python\n(.*?)```", (root / "docs/python.md").read_text(), re.S)
    (tmp_path / "script.py").write_text(example + "print(len(replications))")
    process = subprocess.run(
        [sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True
    )
    assert process.stdout == "400\n" and (tmp_path / "zip.pdf").is_file(), process.stderr
