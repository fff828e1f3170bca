"""Browser tests of the Explore panel."""

import io
from textwrap import indent
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread
from playwright.sync_api import expect

from simstat.figures.selection import list_frames
from simstat.workflow.stages import build_study_report, load_study_results
from tests.report.conftest import build_plan_in, build_report_in
from tests.report.html.browser_helpers import (
    assert_tooltip_equals_row,
    capture_download,
    compute_centre,
    open_explore_panel,
    read_csv,
    select_choices,
    wait_for_chart,
)

FACTOR, METHODS = "dose.mg[0]", ("</script><b>", "datum.x + 'a\"")
CONFIG = f"""
studies:
  trial:
    kind: estimates
    data: {{file: results.csv}}
    columns: {{estimate: b, se: se, method: method, replication: dataset}}
    factors: ["{FACTOR}", arm]
    truth: 0
    report:
      - table: main
"""
LIST_ESTIMATES_JS = "marks => marks.map(mark => mark.__data__.datum.estimate)"


@pytest.fixture(scope="session")
def trial_project(tmp_path_factory):
    """The directory and report of a study whose names look like markup and expressions."""
    levels = {FACTOR: [1, 2, 4], "arm": ["no", "a: b"], "method": METHODS, "dataset": range(30)}
    rows = pd.MultiIndex.from_product(levels.values(), names=levels).to_frame(index=False)
    rows = rows.assign(b=np.random.default_rng(1).normal(rows[FACTOR] - 1), se=1)
    directory = tmp_path_factory.mktemp("trial")
    return directory, build_report_in(
        directory, CONFIG, **{"results.csv": rows.to_csv(index=False)}
    )


def list_estimates(panel):
    return sorted(panel.locator("g.estimates > *").evaluate_all(LIST_ESTIMATES_JS))


@pytest.mark.parametrize("chart_type", ["line", "lollipop", "heat_map"])
def test_chart_and_copied_entry_draw_the_same_csv_rows(
    page_factory, trial_project, chart_type, monkeypatch
):
    directory, files = trial_project
    page = page_factory(files["index.html"])
    panel = open_explore_panel(page)
    select_choices(panel, {"measure": "mse", "type": chart_type, "where.arm": "a: b"})
    rows = read_csv(files, "trial").query("measure == 'mse' and arm == 'a: b'")
    assert list_estimates(panel) == pytest.approx(sorted(rows["estimate"]))
    expect(panel.locator(".chart")).to_contain_text(METHODS[0])
    expect(panel.locator(".chart")).to_contain_text(METHODS[1])
    expect(page.locator("b")).to_have_count(0)
    panel.locator(".chart").press("ArrowRight")
    row = rows[(rows[FACTOR] == 2) & (rows["method"] == METHODS[0])].iloc[0]
    assert_tooltip_equals_row(page, f"{METHODS[0]}, {FACTOR} = 2, arm = a: b", row)

    panel.get_by_role("button", name="Copy as config").click()
    expect(panel.locator(".config-entry")).to_contain_text("in the study trial")
    config = CONFIG + indent(panel.locator("code").text_content(), "      ")
    figure_files = build_report_in(directory, config, ["figures"])
    assert list(figure_files) == [f"figures/trial/mse_{chart_type}_dose_mg_0__arm_a_b.svg"]
    plan = build_plan_in(directory, config)
    monkeypatch.chdir(directory)
    study = plan.studies["trial"]
    (figure,) = build_study_report(study, load_study_results(plan, study)).figures
    chart_class = {"line": "Plot", "lollipop": "Lollipop", "heat_map": "HeatMap"}[chart_type]
    assert type(figure.chart).__name__ == chart_class
    assert sorted(list_frames(figure.chart)[0]["estimate"]) == pytest.approx(list_estimates(panel))


def test_unassigned_settings_get_panels_and_marks_are_explained(page_factory, sample_report):
    page = page_factory()
    panel = open_explore_panel(page, 2)
    select_choices(panel, {"measure": "bias"})
    expect(panel.locator(".chart")).to_contain_text("off its target")
    select_choices(panel, {"measure": "variance"})
    rows = read_csv(sample_report, "편향 2").query("measure == 'variance'")
    assert list_estimates(panel) == pytest.approx(sorted(rows["estimate"]))
    for text in ("normal, SD = 2", "Cauchy", "exact theory", "unstable"):
        expect(panel.locator(".chart")).to_contain_text(text)
    expect(panel.locator(".caption")).to_contain_text("distribution and SD have panels")
    panel.locator(".chart").scroll_into_view_if_needed()
    page.mouse.move(*compute_centre(panel.locator("g.estimates > *").first))
    row = rows.query("sd == 1 and m == 2 and method == 'var_mle'").iloc[0]
    assert_tooltip_equals_row(page, "1/m variance, normal, SD = 1, m = 2", row)


def test_url_fragment_restores_chart_and_ignores_unknown_names(page_factory):
    page = page_factory()
    panel = open_explore_panel(page, 2)
    select_choices(panel, {"measure": "mse", "type": "lollipop", "where.sd": "2"})
    estimates, fragment = list_estimates(panel), page.evaluate("location.hash")

    page = page_factory(fragment=fragment)
    panel = page.locator("#explore-2")
    wait_for_chart(panel)
    expect(panel.locator(".toolbar")).to_be_in_viewport()
    expect(panel.get_by_label("Chart", exact=True)).to_have_value("lollipop")
    assert list_estimates(panel) == estimates and len(estimates) == 4

    page.evaluate("location.hash = 'explore=prior&measure=no&x=__proto__&where.n=7&explore=no'")
    wait_for_chart(page.locator("#explore-3"))
    assert list_estimates(page.locator("#explore-3"))


def test_chart_downloads_as_svg_and_png_in_light_colours(page_factory):
    page = page_factory()
    page.get_by_role("button", name="Dark theme").click()
    panel = open_explore_panel(page, 2)
    _, svg = capture_download(page, panel.get_by_role("button", name="Download SVG"))
    assert "1/m variance" in "".join(ElementTree.fromstring(svg).itertext())
    assert b"#0072b2" in svg and b"var(" not in svg
    name, png = capture_download(page, panel.get_by_role("button", name="Download PNG"))
    pixels = (imread(io.BytesIO(png))[..., :3] * 255).round()
    assert name.endswith(".png") and pixels.shape[1] > 2000
    assert (pixels[0, 0] == 255).all() and (pixels == [0x00, 0x72, 0xB2]).all(axis=2).any()
