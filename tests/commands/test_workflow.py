"""End-to-end runs through Snakemake."""

import json
import shutil
import subprocess
import sys
from contextlib import chdir

import numpy as np
import pandas as pd
import pytest

import simstat
from simstat.workflow.process_control import acquire_project_lock

CONFIG = """\
title: First
studies:
  variance:
    kind: estimators
    replications: 2e4
    distribution: {name: normal, sd: 2}
    m: [4, 10]
    report: [text: No figures]
"""
USER_CODE = """\
def generate(rng):
    return rng.normal(size=5)
def truth():
    return 0
def mean(data):
    return data.mean()
def theory(measure):
    return {"bias": BIAS}.get(measure)
"""
CUSTOM_CONFIG = "studies: {own: {kind: custom, code: study.py, methods: [mean], replications: 500}}"


def read_tables(directory):
    return {path.name: path.read_bytes() for path in (directory / "reports/tables").iterdir()}


def list_block_logs(directory):
    return {(path, path.stat().st_size) for path in directory.glob("results/blocks/*/*/*")}


def test_snakemake_results_are_correct_and_reruns_incremental(command, root, tmp_path):
    config, page = tmp_path / "my config.yaml", tmp_path / "reports/index.html"
    (tmp_path / "random.py").write_text("raise SystemExit('shadows the standard library')")

    def run_snakemake(text):
        config.write_text(text)
        return command("snakemake", "--cores", 2, "--configfile", config, cwd=root)

    assert "0 disagree" in run_snakemake(CONFIG)
    # None of the shipped studies.
    assert set(read_tables(tmp_path)) == {"variance.csv", "variance.rankings.csv", "variance.tex"}
    table = pd.read_csv(tmp_path / "reports/tables/variance.csv")
    bias = table.query("method == 'var_mle' and measure == 'bias'")
    assert (abs(bias["estimate"] - [-1, -0.4]) < 4 * bias["mcse"]).all()
    exact_variances = [2 * 16 * (m - 1) / m**2 / 2e4 for m in (4, 10)]
    np.testing.assert_allclose(bias["mcse"], np.sqrt(exact_variances), rtol=0.05)
    original_tables, original_logs = read_tables(tmp_path), list_block_logs(tmp_path)

    output = run_snakemake(CONFIG.replace("First", "Second"))
    assert "Simulating" not in output and "Drawing" not in output
    assert "<title>Second" in page.read_text()

    run_snakemake(CONFIG.replace("[4, 10]", "[4, 10, 7]"))
    assert (
        original_logs < list_block_logs(tmp_path)
        and len(list_block_logs(tmp_path)) == len(original_logs) + 1
    )

    run_snakemake(CONFIG)
    assert read_tables(tmp_path) == original_tables and "<title>First" in page.read_text()

    assert "Removed 0 " not in command("simstat", "clean", config, cwd=root)
    assert list_block_logs(tmp_path) == original_logs
    assert "Nothing to be done" in run_snakemake(CONFIG)


def test_tables_are_independent_of_core_count(command, tmp_path):
    for cores in (1, 2):
        (directory := tmp_path / str(cores)).mkdir()
        (directory / "config.yaml").write_text(CONFIG.replace("2e4", "1e6").replace("10]", "200]"))
        command("simstat", "run", "--cores", cores, cwd=directory)
    assert read_tables(tmp_path / "1") == read_tables(tmp_path / "2")
    assert len(list_block_logs(tmp_path / "2")) > len(list_block_logs(tmp_path / "1"))


def test_all_entry_points_report_same_config_error(command, root, tmp_path):
    (config := tmp_path / "config.yaml").write_text(CONFIG.replace("sd: 2", "sd: -2") + "    mm: 3")
    with pytest.raises(simstat.ConfigError) as exc_info:
        simstat.run(config)
    message = str(exc_info.value)
    assert "line 6" in message and "line 9" in message
    for output in (
        command("snakemake", "--cores", 1, "--configfile", config, cwd=root, code=2),
        command("simstat", "run", cwd=tmp_path, code=2),
        command("simstat", "check", cwd=tmp_path, code=2),
    ):
        assert message in output and "Traceback" not in output
    assert not (tmp_path / "reports").exists()


def test_python_api_accepts_mapping_and_returns_dataframes(tmp_path):
    study = {"kind": "estimators", "m": np.array([3, 5]), "reference": "var_unbiased"}
    result = simstat.run({"studies": {"a": study}}, cores=1, folder=tmp_path)
    assert list(result) == ["a", "a.differences", "a.rankings"]
    csv_table = pd.read_csv(tmp_path / "reports/tables/a.csv")
    pd.testing.assert_frame_equal(result["a"], csv_table, check_exact=True)
    assert result.verdicts["agrees"] == 54 and result.report.is_file()
    assert json.loads((tmp_path / "reports/provenance.json").read_text())["seed"] == 2027


def test_exit_codes_for_strict_mode_code_edit_and_job_failure(command, tmp_path):
    (tmp_path / "config.yaml").write_text(CUSTOM_CONFIG)
    (tmp_path / "study.py").write_text(USER_CODE.replace("BIAS", "1"))
    assert "1 disagree" in command("simstat", "run", "--strict", cwd=tmp_path, code=3)
    assert "1 disagree" in command("simstat", "run", cwd=tmp_path)
    shutil.rmtree(tmp_path / ".snakemake")
    (tmp_path / "study.py").write_text(USER_CODE.replace("BIAS", "0"))
    assert "0 disagree" in command("simstat", "run", "--strict", cwd=tmp_path)
    expected_tables = read_tables(tmp_path)
    (tmp_path / "study.py").write_text(USER_CODE.replace("size=5", "size=-5"))
    output = command("simstat", "run", cwd=tmp_path, code=1)
    assert "study.py" in output and "line 2" in output and "negative dimensions" in output
    assert read_tables(tmp_path) == expected_tables


def test_concurrent_run_in_same_directory_is_rejected(command, tmp_path):
    (tmp_path / "config.yaml").write_text(CONFIG)
    with chdir(tmp_path), acquire_project_lock():
        for subcommand in ("run", "clean"):
            assert "Another simstat run" in command("simstat", subcommand, cwd=tmp_path, code=2)


def test_check_counts_cells_and_writes_no_report(command, tmp_path):
    (tmp_path / "config.yaml").write_text(CONFIG)
    output = command("simstat", "check", cwd=tmp_path)
    assert "2 cells, 3 methods, 20,000 replications" in output and "Forecast: about" in output
    assert not (tmp_path / "reports").exists() and not list_block_logs(tmp_path)


def test_init_never_overwrites_and_run_forwards_arguments(command, tmp_path):
    command("simstat", "init", cwd=tmp_path)
    assert "exists already" in command("simstat", "init", cwd=tmp_path, code=2)
    assert "'starter'" in command(
        "simstat", "init", "b", "--example", "startr", cwd=tmp_path, code=2
    )
    assert "simulate" in command("simstat", "run", "--", "--dry-run", cwd=tmp_path)
    assert not (tmp_path / "reports").exists()


def test_killed_runs_resume_with_identical_output(root, tmp_path):
    (tmp_path / "small.yaml").write_text(CONFIG.replace("2e4", "1e6").replace("10]", "150]"))
    script = [sys.executable, root / "scripts/kills.py", "--kills", "1", "--config", "small.yaml"]
    process = subprocess.run(script, cwd=tmp_path, capture_output=True, text=True)
    assert "resumed to identical tables" in process.stdout, process.stderr


def test_workers_do_not_import_heavy_libraries():
    modules = "simstat.workflow.job, simstat.execution.job_packing, simstat.execution.cell_runner"
    code = f"import sys, {modules}, simstat.studies.estimators.simulation; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert not loaded & {"pandas", "matplotlib", "numba", "pydantic", "scipy", "pyarrow"}
