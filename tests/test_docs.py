"""The manual and the examples are consistent with the code."""

import json
import re
import runpy
import shutil
from contextlib import chdir
from dataclasses import replace
from functools import cache
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

from simstat.aggregation.result_tables import build_study_results
from simstat.config.json_schema import build_json_schema
from simstat.config.loader import validate_config
from simstat.config.yaml_parser import Document, parse_yaml
from simstat.figures.defaults import build_default_figures
from simstat.planning.plan import load_plan
from simstat.plotting.cached_render import count_panels
from simstat.plotting.style import Theme
from simstat.studies import registry

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
CONFIGS = [ROOT / "config.yaml", *sorted(ROOT.glob("examples/*/config.yaml"))]


def extract_code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.S)


SNIPPETS = [
    pytest.param(text, id=f"{page.name}-{number}")
    for page in PAGES
    for number, text in enumerate(extract_code_blocks(page, "yaml"))
]
# The tutorial has a test of its own.
PAGES_WITH_CONFIG = [
    page for page in PAGES if extract_code_blocks(page, "yaml") and page.stem != "tutorial"
]


def parse_snippet(snippet):
    """Return a full config from `snippet`: a config, a mapping of studies, or one study."""
    value = parse_yaml(snippet).value
    value = {"study": value} if "kind" in value else value
    return value if "studies" in value else {"studies": value}


@cache
def create_validator():
    return Draft202012Validator(build_json_schema())


def assert_valid_config(value):
    validate_config(Path("config.yaml"), Document(value)).raise_issues()
    create_validator().validate(value)


def copy_files(source, destination):
    for file in filter(Path.is_file, source.iterdir()):
        shutil.copy(file, destination)


def assert_small_run_succeeds(directory, request):
    """Run the first and last cell of each study, and build its finding and figures' panels."""
    if any(directory.glob("*.R")):
        request.getfixturevalue("rscript")
    with chdir(directory):
        for study in load_plan(directory / "config.yaml").studies.values():
            end_cells = {0: study.cell_plans[0], len(study.cell_plans) - 1: study.cell_plans[-1]}
            cell_plans = [
                replace(p, replications=p.cost.replications or 12) for p in end_cells.values()
            ]
            results = build_study_results(replace(study, cell_plans=cell_plans))
            assert results.table["estimate"].notna().any()
            assert not (results.table["verdict"] == "disagrees").any()
            section = registry.import_kind_module(
                study.inputs.kind_package, "report"
            ).build_section(results)
            figures_module = registry.import_kind_module(
                study.inputs.kind_package, "report.figures"
            )
            figures = build_default_figures(results, figures_module)
            assert section.headline and sum(count_panels(f, Theme()) for f in figures)


@pytest.mark.parametrize("text", SNIPPETS)
def test_manual_configs_are_valid(text):
    assert_valid_config(parse_snippet(text))


@pytest.mark.parametrize("page", PAGES_WITH_CONFIG, ids=lambda page: page.name)
def test_first_config_of_each_page_runs(page, tmp_path, request):
    """The config gets the page's Python listings and the files of any example it names."""
    for name in re.findall(r"simstat init --example (\w+_\w+)", page.read_text("utf-8")):
        copy_files(ROOT / "examples" / name, tmp_path)
    for code in extract_code_blocks(page, "python"):
        if heading := re.match(r"# (\w+\.py)\n", code):
            (tmp_path / heading[1]).write_text(code, "utf-8")
    (tmp_path / "config.yaml").write_text(
        json.dumps(parse_snippet(extract_code_blocks(page, "yaml")[0]))
    )
    assert_small_run_succeeds(tmp_path, request)


@pytest.mark.parametrize("path", CONFIGS, ids=lambda path: path.parent.name)
def test_examples_run_with_few_replications(path, tmp_path, request):
    copy_files(path.parent, tmp_path)
    assert_valid_config(parse_yaml(path.read_text("utf-8")).value)
    assert_small_run_succeeds(tmp_path, request)


def test_json_schema_rejects_invalid_studies():
    for study in ({"kind": "estimators", "mm": 3}, {"kind": "solvers", "methods": ["qrr"]}, {}):
        assert not create_validator().is_valid({"studies": {"a": study}})


def test_gallery_lists_every_example():
    render_gallery = runpy.run_path(str(ROOT / "scripts/gallery.py"))["render_gallery"]
    assert (ROOT / "docs/gallery.md").read_text() == render_gallery(), "run `make gallery`"


def test_config_reference_is_up_to_date():
    render_reference = runpy.run_path(str(ROOT / "scripts/config_reference.py"))["render_reference"]
    assert (ROOT / "docs/config-reference.md").read_text("utf-8") == render_reference(), (
        "run `make docs`"
    )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_resolve(page):
    prose = re.sub(r"(?s)```.*?```|`[^`\n]*`", "", page.read_text("utf-8"))
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []
