"""Browser tests of the tooltips, legends and sliders of figures, and of the summary's previews."""

import pytest
from playwright.sync_api import expect

from simstat.plotting.marks import make_series_id
from tests.report.html.browser_helpers import (
    MOBILE_OPTIONS,
    assert_tooltip_equals_row,
    compute_centre,
    read_csv,
)

BIAS_FIGURE, HISTOGRAM_FIGURE = "#figure-2-1", "#figure-2-2"


@pytest.fixture
def bias_rows(sample_report):
    """The rows of the first panel of the bias figure, by method and m."""
    rows = read_csv(sample_report, "편향 2").query("measure == 'bias' and sd == 1")
    return rows.set_index(["method", "m"])


def locate_markers(figure):
    """Return the markers of var_mle in the first panel, at m = 2 and m = 5."""
    return figure.locator(f"[id$=part-1] [data-series='{make_series_id('1/m variance')}'] use")


def test_pointer_and_keyboard_show_csv_values(page_factory, bias_rows):
    page = page_factory()
    figure = page.locator(BIAS_FIGURE)
    figure.scroll_into_view_if_needed()
    page.mouse.move(*compute_centre(locate_markers(figure).nth(1)))
    assert_tooltip_equals_row(
        page, "1/m variance, normal, SD = 1, m = 5", bias_rows.loc["var_mle", 5]
    )
    page.mouse.move(0, 0)
    expect(page.get_by_role("tooltip")).to_be_hidden()
    picture = figure.locator(".picture")
    picture.press("ArrowLeft")
    assert_tooltip_equals_row(
        page, "1/m variance, normal, SD = 1, m = 2", bias_rows.loc["var_mle", 2]
    )
    picture.press("ArrowDown")
    assert_tooltip_equals_row(page, "sample mean, normal, SD = 1, m = 2", bias_rows.loc["mean", 2])
    picture.press("Escape")
    expect(page.get_by_role("tooltip")).to_be_hidden()


def test_tap_on_phone_shows_csv_values(chromium_only, page_factory, bias_rows):
    page = page_factory(has_touch=True, **MOBILE_OPTIONS)
    figure = page.locator(BIAS_FIGURE)
    tile = figure.locator(".tiles .panel svg").first
    tile.scroll_into_view_if_needed()
    attributes = (locate_markers(figure).first.get_attribute(name) for name in "xy")
    to_client_js = (
        "(svg, [x, y]) => new DOMPoint(x, y).matrixTransform(svg.getScreenCTM()).toJSON()"
    )
    point = tile.evaluate(to_client_js, [float(value) for value in attributes])
    page.touchscreen.tap(point["x"], point["y"])
    assert_tooltip_equals_row(
        page, "1/m variance, normal, SD = 1, m = 2", bias_rows.loc["var_mle", 2]
    )
    box = page.get_by_role("tooltip").bounding_box()
    assert box["x"] >= 0 and box["x"] + box["width"] <= 390
    figure.get_by_role("button", name="1/m variance").tap()
    series = figure.locator(f"[data-series='{make_series_id('1/m variance')}']")
    expect(series.first).to_have_css("display", "none")


def test_lollipop_tooltip_keeps_markup_as_text(page_factory, sample_report):
    page = page_factory()
    picture = page.locator("#figure-1-1 .picture")
    for _ in range(3):
        picture.press("ArrowDown")
    rows = read_csv(sample_report, "study").query("method == '<b>' and measure == 'coverage'")
    assert_tooltip_equals_row(page, "<b>, n = 15", rows.query("n == 15").iloc[0])
    expect(page.locator("b")).to_have_count(0)


def test_legend_hides_and_isolates_series(page_factory):
    page = page_factory()
    figure = page.locator(BIAS_FIGURE)
    variance, mean = (figure.get_by_role("button", name=n) for n in ("1/m variance", "sample mean"))

    def list_displayed_ids():
        script = "groups => groups.filter(g => getComputedStyle(g).display != 'none')"
        groups = figure.locator("[data-series]")
        return set(groups.evaluate_all(f"{script}.map(g => g.dataset.series)"))

    variance_id, mean_id = variance.get_attribute("data-id"), mean.get_attribute("data-id")
    variance.click()
    expect(variance).to_have_attribute("aria-pressed", "false")
    assert list_displayed_ids() == {mean_id}
    figure.locator(".picture").press("ArrowRight")
    expect(page.get_by_role("tooltip")).to_contain_text("sample mean")
    variance.dispatch_event("dblclick")  # two real clicks would depend on their timing
    assert list_displayed_ids() == {variance_id}
    variance.press("Shift+Enter")
    assert list_displayed_ids() == {variance_id, mean_id}


def test_slider_steps_through_all_levels(page_factory):
    page = page_factory()
    figure = page.locator(HISTOGRAM_FIGURE)
    slider, key = figure.get_by_role("slider", name="m"), figure.locator(".figure-key")
    overview_key = key.text_content()
    for m in (2, 5):
        slider.press("ArrowRight")
        expect(figure.locator("output")).to_have_text(f"m = {m}")
        expect(key).to_contain_text(f"Drawn for m = {m}")
    figure.locator(".picture").press("ArrowRight")
    expect(page.get_by_role("tooltip")).to_contain_text("Density")
    slider.press("Home")
    expect(key).to_have_text(overview_key)
    expect(figure.locator(".picture > svg")).to_have_count(1)


def test_summary_shows_key_figure_beside_headline(page_factory):
    entry = page_factory().locator(".findings > li").nth(1)
    headline, preview = entry.locator(".said"), entry.locator(".preview")
    assert preview.bounding_box()["x"] > headline.bounding_box()["x"] + 300
    assert preview.locator("use").first.evaluate("use => use.getBBox().width") > 100
    expect(entry.locator(".badge").last).to_contain_text("agree")
    expect(preview).to_have_attribute("href", BIAS_FIGURE)


def test_figures_off_the_screen_are_laid_out_after_loading(page_factory):
    svg = page_factory().locator(".picture > svg").last
    expect(svg).not_to_be_in_viewport()
    expect(svg).to_have_css("content-visibility", "visible")
