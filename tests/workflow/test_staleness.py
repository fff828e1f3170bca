"""An edit invalidates exactly the stages that depend on it."""

from contextlib import chdir

import pytest

import simstat
from simstat.planning.plan import load_plan
from simstat.workflow.staleness import find_stale_steps

CONFIG = """\
title: Both
studies:
  a:
    kind: estimators
    m: [3, 5]
    replications: 100
    report:
      - text: Words.
      - figure: {name: one, measure: bias, x: m}
      - figure: {name: two, measure: mse, x: m}
      - table: {name: short, measures: [bias], digits: 3}
  b: {kind: estimators, m: 4, replications: 100, report: [text: None.]}
"""


@pytest.fixture(scope="module")
def project_directory(tmp_path_factory):
    (config := tmp_path_factory.mktemp("steps") / "config.yaml").write_text(CONFIG)
    simstat.run(config, cores=1)
    return config.parent


def format_stale_steps(directory, text=CONFIG):
    (directory / "config.yaml").write_text(text)
    with chdir(directory):
        steps = find_stale_steps(load_plan(directory / "config.yaml"))
    return ", ".join(f"{step.study} {step.stage}".strip() for step in steps)


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("title", "# A comment\ntitle", ""),
        ("Both", "Two", "page"),
        ("Both", "Both\ntext: Above all.", "page"),
        ("Words.", "Other words.", "page"),
        ("    report:\n", "    finding: Mine.\n    aim: To see.\n    report:\n", "page"),
        ("    m:", "    title: A\n    m:", "a tables, page"),
        ("digits: 3", "digits: 2", "a tables, page"),
        ("Both", "Both\ntable_formats: [md]", "a tables, b tables, page"),
        ("measure: mse", "measure: variance", "a figures, page"),
        ("Both", "Both\nstyle: {greyscale: true}", "a figures, b figures, page"),
        ("    m:", "    labels: {m: Size}\n    m:", "a tables, a figures, page"),
        ("m: 4", "m: 6", "b results, b tables, b figures, page"),
    ],
)
def test_edit_invalidates_expected_stages(project_directory, old, new, expected):
    assert (
        old in CONFIG
        and format_stale_steps(project_directory, CONFIG.replace(old, new, 1)) == expected
    )


def test_corrupt_file_invalidates_its_stage(project_directory):
    path = project_directory / "results/stages/config/studies/a/tables/public/tables/a.csv"
    original = path.read_bytes()
    path.write_bytes(original[:-3])
    assert format_stale_steps(project_directory) == "a tables, page"
    path.write_bytes(original)


def test_figure_edit_renders_only_that_figure_and_study(project_directory):
    def count_cache_entries():
        return [
            len(list(project_directory.glob(f"results/{namespace}/*/*")))
            for namespace in ("figures", "sections")
        ]

    figure_count, section_count = count_cache_entries()
    (project_directory / "config.yaml").write_text(
        CONFIG.replace("measure: mse", "measure: variance")
    )
    simstat.run(project_directory / "config.yaml", cores=1)
    assert count_cache_entries() == [figure_count + 1, section_count + 1]
    (project_directory / "config.yaml").write_text(CONFIG)
    simstat.run(project_directory / "config.yaml", cores=1)
