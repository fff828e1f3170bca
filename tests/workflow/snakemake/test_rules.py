"""The Snakefile, used directly through Snakemake."""

import json
import os
import re
import shutil

import pandas as pd
import pytest

import simstat

CONFIG = """\
studies:
  variance: {kind: estimators, m: 4, replications: 300, reference: var_unbiased}
  own b.1: {kind: custom, code: study.py, methods: [mean], replications: 40, report: [text: A]}
"""
CODE = """\
import os
def generate(rng):
    with open(os.environ["CALLS"], "a") as calls:
        calls.write(".")
    return rng.normal(size=5)
def truth():
    return 0
def mean(data):
    return data.mean()
"""
STUDY = "{kind: estimators, m: 4, replications: 1e2, reference: var_unbiased, report: [text: A]}"
SINGLE_STUDY_CONFIG = f"studies: {{variance: {STUDY}}}"


@pytest.fixture
def call_counter(tmp_path, monkeypatch):
    """Write the project, and return a function that counts the calls of `generate`."""
    (tmp_path / "config.yaml").write_text(CONFIG)
    (tmp_path / "study.py").write_text(CODE)
    (tmp_path / "calls").touch()
    monkeypatch.setenv("CALLS", str(tmp_path / "calls"))
    return lambda: (tmp_path / "calls").stat().st_size


@pytest.fixture(scope="module")
def snippets(root):
    return re.findall(r"```python\n(.*?)```", (root / "docs/snakemake.md").read_text(), re.S)


def test_file_target_runs_only_its_study(snakemake, call_counter, tmp_path):
    assert "own b.1" not in snakemake("reports/tables/variance.csv")
    assert (tmp_path / "reports/tables/variance.csv").is_file()
    assert not (tmp_path / "reports/index.html").exists()
    assert not (tmp_path / "reports/figures").exists()
    figure = "reports/figures/variance/sampling_distribution.svg"
    targets = [figure, "reports/replications/own b.1.parquet"]
    output = snakemake("--keep-going", *targets, "reports/tables/variance.difference.csv", code=1)
    assert "Did you mean 'tables/variance.differences.csv'" in output
    assert "Simulating variance" not in output
    assert all((tmp_path / name).is_file() for name in targets)


def test_inspection_is_read_only_and_forcerun_simulates(
    snakemake, call_counter, snapshot, tmp_path
):
    simstat.run(tmp_path / "config.yaml", cores=1)
    assert "Nothing to be done" in snakemake("reports/index.html")
    tables, call_count = snapshot("reports/tables/*"), call_counter()

    snakemake("--forcerun", "simulate")
    assert call_counter() >= call_count + 40
    assert [data for data, _ in snapshot("reports/tables/*").values()] == [
        data for data, _ in tables.values()
    ]
    snakemake("--report", "snakemake.html")
    assert "sampling_distribution.svg" in (tmp_path / "snakemake.html").read_text()

    (tmp_path / "config.yaml").write_text(CONFIG.replace("m: 4", "m: 5"))

    def snapshot_results():
        """Omit the records of verification, which recomputes one call for each command."""
        return {k: v for k, v in snapshot("re[ps]*/**/*").items() if "results/reads" not in str(k)}

    before, call_count = snapshot_results(), call_counter()
    for flags in (["--dag"], ["--rulegraph"], ["--summary"], ["--dry-run", "--forceall"]):
        output = snakemake(*flags)
        assert "variance" in output and "own b.1" in output
        assert not re.search(r"/[0-9a-f]{32}", output)
    assert snapshot_results() == before and call_counter() <= call_count + 4


def test_forceall_reruns_only_requested_study(snakemake, call_counter, snapshot, tmp_path):
    simstat.run(tmp_path / "config.yaml", cores=1)
    before, call_count = snapshot("results/blocks/**/*"), call_counter()
    snakemake("--forceall", "reports/tables/variance.csv")
    after = snapshot("results/blocks/**/*")
    assert 0 < len(before.items() & after.items()) < len(before)
    assert call_counter() <= call_count + 1  # the sample that verification recomputes


def test_lint_reports_only_missing_conda_environment(snakemake, tmp_path):
    (tmp_path / "config.yaml").write_text(SINGLE_STUDY_CONFIG)
    output = snakemake("--lint", code=1)
    assert set(re.findall(r"^ {4}\* (.*):$", output, re.M)) == {
        "Specify a conda environment or container for each rule."
    }


def test_documented_module_reruns_on_config_change(command, snippets, tmp_path):
    (tmp_path / "Snakefile").write_text(snippets[0])

    def run_with_size(size, *targets):
        (tmp_path / "settings.yaml").write_text(
            f"simulation: {{{SINGLE_STUDY_CONFIG.replace('4', size)}}}"
        )
        return command("snakemake", "--cores", 2, *targets, cwd=tmp_path)

    run_with_size("4")
    first = (tmp_path / "bias.txt").read_text()
    assert (tmp_path / "reports/index.html").is_file()
    assert "Nothing to be done" in run_with_size("4")
    shutil.rmtree(tmp_path / ".snakemake")
    run_with_size("9", "bias.txt")
    second = (tmp_path / "bias.txt").read_text()
    assert first != second and second[:40] in (tmp_path / "reports/tables/variance.csv").read_text()


def test_documented_downstream_rule_is_never_stale(command, snippets, tmp_path):
    (tmp_path / "Snakefile").write_text(snippets[1])
    downstream_file, table = (
        tmp_path / "differences.txt",
        tmp_path / "reports/tables/variance.differences.csv",
    )
    contents = []
    for size in "494":
        (tmp_path / "config.yaml").write_text(SINGLE_STUDY_CONFIG.replace("4", size))
        os.utime(tmp_path / "config.yaml", (1e9, 1e9))  # timestamps must have no effect
        command("snakemake", "--cores", 1, cwd=tmp_path)
        assert downstream_file.read_bytes() == table.read_bytes()
        contents.append(downstream_file.read_bytes())
    assert contents[0] == contents[2] != contents[1]


def test_outputs_with_future_mtimes_are_rebuilt(snakemake, tmp_path):
    (tmp_path / "config.yaml").write_text(SINGLE_STUDY_CONFIG)
    snakemake("reports/tables/variance.csv")
    first = pd.read_csv(tmp_path / "reports/tables/variance.csv")
    for path in tmp_path.glob("re[ps]*/**/*"):
        os.utime(path, (4e9, 4e9))
    (tmp_path / "config.yaml").write_text(SINGLE_STUDY_CONFIG.replace("4", "9"))
    snakemake("reports/tables/variance.csv")
    assert not pd.read_csv(tmp_path / "reports/tables/variance.csv").equals(first)


def test_failing_study_preserves_report_and_other_results(
    command, call_counter, snapshot, tmp_path
):
    simstat.run(tmp_path / "config.yaml", cores=1)
    before = snapshot("reports/**/*")
    (tmp_path / "config.yaml").write_text(CONFIG.replace("m: 4", "m: 5"))
    (tmp_path / "study.py").write_text(CODE.replace("size=5", "size=-5"))
    output = command("simstat", "run", "--cores", 1, cwd=tmp_path, code=1)
    assert re.search("^own b.1: ", output, re.M) and "negative dimensions" in output
    assert snapshot("reports/**/*") == before
    (tmp_path / "study.py").write_text(CODE)
    output = command("simstat", "run", "--", "--dry-run", cwd=tmp_path)
    assert not re.search("(Simulating|Summarising|figures of) variance", output)


def test_output_directory_may_contain_wildcard_characters(command, tmp_path):
    (tmp_path / "config.yaml").write_text(f"output: 'out {{1}} <results>'\n{SINGLE_STUDY_CONFIG}")
    assert "out {1} <results>/index.html" in command("simstat", "run", cwd=tmp_path)
    assert json.loads((tmp_path / "out {1} <results>/provenance.json").read_text())["seed"]


def test_configs_share_output_and_manual_edit_is_backed_up(command, tmp_path):
    for name in "ab":
        (tmp_path / f"{name}.yaml").write_text(SINGLE_STUDY_CONFIG.replace("variance:", f"{name}:"))
        simstat.run(tmp_path / f"{name}.yaml", cores=1)
    tables = tmp_path / "reports/tables"
    written = (tables / "a.tex").read_text()
    (tables / "a.tex").write_text("mine")
    assert "a.edited.tex" in command("simstat", "run", "a.yaml", cwd=tmp_path)
    assert (tables / "a.edited.tex").read_text() == "mine" and (tables / "b.csv").is_file()
    assert (tables / "a.tex").read_text() == written


def test_jobs_option_does_not_select_cluster_packing(command, tmp_path):
    (tmp_path / "config.yaml").write_text(
        SINGLE_STUDY_CONFIG.replace("1e2", "2e8").replace("4", "20")
    )
    output = command("simstat", "run", "-c", 8, "--", "-j", 8, "--dry-run", cwd=tmp_path)
    assert int(re.search(r"^simulate +(\d+)", output, re.M)[1]) % 8 == 0


def test_document_is_a_target(snakemake, tmp_path):
    (tmp_path / "config.yaml").write_text(f"report_formats: md\n{SINGLE_STUDY_CONFIG}")
    assert "Writing the documents" in snakemake("reports/report.md")
    assert "## variance" in (tmp_path / "reports/report.md").read_text()
