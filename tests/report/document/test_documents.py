"""report.md, report.docx and report.tex, from one config with special characters."""

import io
import json
import os
import re
import shutil
import subprocess
import zipfile
from contextlib import chdir
from urllib.parse import unquote

import docx
import pytest

from simstat.core.errors import ConfigError
from simstat.planning.plan_cache import PlanCache
from simstat.report.export.latex_escape import escape_latex
from simstat.workflow.job_factory import JobFactory
from simstat.workflow.publish import publish_files
from simstat.workflow.run_summary import RunSummary
from simstat.workflow.stage_manifest import list_public_files
from simstat.workflow.stages import run_stage
from simstat.workflow.staleness import DOCUMENT_STEP, find_stale_steps
from tests.report.conftest import build_plan_in, build_report_in

LABELS = ("cost $$", "_base", "<b>", "50%_a&b", r"\input{x}", "@name", "![β̂](a.png)")
METHODS = "".join(f"      '{name}': {{code: 'hush/study.py:fit'}}\n" for name in LABELS)
CODE = """
def generate(rng, n):
    "Reads /home/jo/hush/data.csv."
    return rng.normal(size=n)
def truth():
    return 0
def fit(data):
    if data[0] > 1.5:
        raise ValueError("no /home/jo/hush/input.csv; " + "a long message " * 9)
    return data.mean()
def theory(n, measure):
    return 9 / n if measure == "variance" else None
"""
FORMATS = "[html, md, docx, tex]"
CONFIG = rf"""
report_formats: {FORMATS}
title: Tom & <Jerry>
text: A ratio $\frac{{a}}{{b}}$ is in [Table 2.1](#table-2-1). ![x](/etc/hostname)
studies:
  my study:
    kind: custom
    aim: 1. To see </pre>.
    code: hush/study.py
    replications: 100
    factors: {{n: [5]}}
    report: [table: main]
    methods:
{METHODS}  second one:
    kind: estimators
    replications: 50
    m: {{from: 2, to: 41}}
    methods: [mean]
    report:
      - figure: {{name: error, measure: mse, x: m, caption: 'Falls as $1/m$, *slowly*'}}
      - table: {{name: long, measures: [bias]}}
"""


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    if not shutil.which("pandoc"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("pandoc is not on the PATH")
    return tmp_path_factory.mktemp("documents")


@pytest.fixture(scope="module")
def files(directory):
    return build_report_in(directory, CONFIG, **{"hush/study.py": CODE})


@pytest.fixture(scope="module")
def word_document(files):
    return docx.Document(io.BytesIO(files["report.docx"]))


def test_markdown_has_every_sentence_and_label_as_text(files):
    command = ["pandoc", "--from=markdown-smart", "--to=plain", "--wrap=none"]
    text = subprocess.check_output(command, input=files["report.md"]).decode()
    entries = json.loads(files["findings.json"]).values()
    sentences = [entry["text"].removesuffix(".") for study in entries for entry in study]
    assert len(sentences) > 10
    assert [s for s in (*sentences, *LABELS, "1. To see </pre>.") if s not in text] == []
    assert "7 checks disagree with theory" in text and "ValueError: no input.csv" in text


def test_markdown_links_resolve_and_use_the_anchors_of_the_page(files):
    text = files["report.md"].decode()
    anchors = re.findall(r'<div id="(.*)">', text)
    assert anchors == ["table-1-1", "table-1-2", "table-1-3", "figure-2-1", "table-2-1"]
    assert set(re.findall(r"\]\(#(.*?)\)", text)) == set(anchors)
    assert {"table-1-1", "figure-2-1", "table-2-1"} <= set(files.page.xpath("//@id"))
    assert "[Table 4](#table-2-1)" in text and "**Table 4.** Bias." in text
    (image,) = re.findall(r"(?<!\\)!\[.*\]\((.*)\)", text)
    assert unquote(image) == "figures/second one/error.svg" and unquote(image) in files


def test_docx_has_equations_fields_and_one_picture(word_document):
    body = word_document.element.body
    assert body.xpath(".//m:oMath//m:f") and body.xpath(".//m:oMathPara")
    fields = [
        (e.xpath("@*")[0].split(), "".join(e.xpath(".//text()")))
        for e in body.xpath(".//w:fldSimple")
    ]
    numbers = [(words[1], number) for words, number in fields if words[0] == "SEQ"]
    assert numbers == [*(("Table", n) for n in "123"), ("Figure", "1"), ("Table", "4")]
    bookmarks = dict(zip(body.xpath(".//w:bookmarkStart/@w:name"), numbers, strict=True))
    assert len(set(body.xpath(".//w:bookmarkStart/@w:id"))) == len(bookmarks)
    references = [(words[1], number) for words, number in fields if words[0] == "REF"]
    assert len(references) == 6 and all(bookmarks[name][1] == n for name, n in references)
    (picture,) = word_document.inline_shapes
    assert 60 < picture.width.mm <= 160
    assert word_document.paragraphs[0].text == "Tom & <Jerry>"


def test_docx_tables_fit_the_page_and_keep_labels(word_document):
    tables = word_document.tables
    assert all(sum(column.width.mm for column in table.columns) <= 160 for table in tables)
    assert set(LABELS) <= {cell.text for row in tables[0].rows for cell in row.cells}
    assert len(tables[-1].rows) == 41 and tables[-1]._tbl.xpath(".//w:tblHeader")


def test_latex_is_ascii_with_floats_and_references(files):
    text = files["report.tex"].decode("ascii")
    assert text.startswith("% !TEX program = pdflatex\n")
    assert [label for label in LABELS if escape_latex(label) not in text] == []
    assert r"\input" not in text and r"\(\frac{a}{b}\)" in text
    assert set(re.findall(r"\\ref{(.*?)}", text)) == set(re.findall(r"\\label{(.*?)}", text))
    assert text.count(r"\begin{table}") - text.count(r"\ContinuedFloat") == 4
    assert r"\ContinuedFloat" in text and r"\emph{slowly}" in text
    (image,) = re.findall(r"\\includegraphics\[.*?\]{(.*?)}", text)
    assert files[image].startswith(b"%PDF")


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="no pdflatex on PATH")
def test_latex_compiles_and_fits_the_page(files, tmp_path):
    for name in ("report.tex", "figures/second one/error.pdf"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(files[name])
    command = ["pdflatex", "-interaction=nonstopmode", "-draftmode", "report.tex"]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, errors="replace")
    assert process.returncode == 0, process.stdout[-1500:]
    assert not re.search("Overfull|too large", process.stdout)


def test_markdown_describes_the_input_table(report_factory):
    config = """
        report_formats: md
        studies:
          s: {kind: estimates, data: {file: hush/fits.csv}, columns: {estimate: b}, report: []}
    """
    files = report_factory(config, **{"hush/fits.csv": "b\n1\n2\n4\n"})
    assert "** fits.csv, with 3 of 3 rows used." in files["report.md"].decode()
    assert "report.docx" not in files


def test_documents_contain_no_directories(files, directory):
    with zipfile.ZipFile(io.BytesIO(files["report.docx"])) as archive:
        parts = [archive.read(name) for name in archive.namelist()]
    for content in (files["report.md"], files["report.tex"], *parts):
        assert b"hush" not in content and directory.name.encode() not in content


def rebuild_documents(directory, config):
    """Run the document stage of `config`, and return its files and notes."""
    plan = build_plan_in(directory, config)
    with chdir(directory):
        run_stage(DOCUMENT_STEP, plan)
        paths = list_public_files(stage_directory := DOCUMENT_STEP.get_directory(plan))
        notes = RunSummary.from_directories([stage_directory]).notes
        return {name: path.read_bytes() for name, (path, _) in paths.items()}, notes


def test_other_scripts_and_unconvertible_formulas_get_notes(files, directory):
    config = CONFIG.replace("Tom", "편향").replace("A ratio", r"$\sideset{}{}{a}$")
    rebuilt, notes = rebuild_documents(directory, config)
    assert r"report.docx shows $\sideset{}{}{a}$ as typed" in notes[0]
    assert rebuilt["report.tex"].startswith(b"% !TEX program = lualatex\n")
    assert "편향" in rebuilt["report.tex"].decode() and "LuaLaTeX" in notes[1]
    assert docx.Document(io.BytesIO(rebuilt["report.docx"])).paragraphs[0].text.startswith("편향")


def test_stage_is_reproducible_current_and_removed_when_not_requested(files, directory):
    rebuilt, notes = rebuild_documents(directory, CONFIG)
    assert rebuilt == {name: files[name] for name in ("report.md", "report.docx", "report.tex")}
    assert notes == []

    def publish_config(config):
        """Run and publish the stale stages of `config`, and return their names."""
        plan = build_plan_in(directory, config)
        with chdir(directory):
            for step in (stale_steps := find_stale_steps(plan)):
                run_stage(step, plan)
            publish_files(JobFactory(plan).build_publish_plan())
        return [step.stage for step in stale_steps]

    assert publish_config(CONFIG) == []
    assert publish_config(CONFIG.replace(FORMATS, "[docx, tex]")) == ["document"]
    (directory / "reports/report.tex").write_text("Edited.")
    assert publish_config(CONFIG.replace(FORMATS, "html\nfigure_formats: [svg, pdf, png]")) == []
    assert [path.name for path in directory.glob("reports/report*")] == ["report.tex"]


@pytest.mark.parametrize("version", [None, "2.9.2"])
def test_missing_or_old_pandoc_is_a_config_error(tmp_path, monkeypatch, version):
    def install_mock(version):
        (tmp_path / "pandoc").write_text(f"#!/bin/sh\necho pandoc {version}\n")
        (tmp_path / "pandoc").chmod(0o755 if version else 0o644)

    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    config = "studies: {s: {kind: estimators, m: 2}}\nreport_formats: [md, docx]"
    install_mock("3.1")
    assert build_plan_in(tmp_path, config).pandoc_version == "3.1"
    PlanCache(tmp_path / "config.yaml", [], tmp_path).rebuild_plan()
    install_mock(version)
    assert PlanCache(tmp_path / "config.yaml", [], tmp_path).load_if_current() is None
    with pytest.raises(ConfigError, match=r"line 2: report_formats: writing docx needs Pandoc"):
        build_plan_in(tmp_path, config)
    assert build_plan_in(tmp_path, config.replace(", docx", "")).document_formats == ("md",)
