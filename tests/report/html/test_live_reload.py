"""Browser tests of the live reload that `simstat watch` adds to the page."""

import json
import threading

from playwright.sync_api import expect

from simstat.commands.watch.report_server import ReportServer
from simstat.workflow.publish import MANIFEST_FILE
from tests.report.html.browser_helpers import (
    open_explore_panel,
    open_full_table,
    select_choices,
    wait_for_chart,
)


def test_reload_keeps_scroll_position_and_controls_and_error_keeps_page(
    browser, sample_report, tmp_path
):
    (tmp_path / MANIFEST_FILE).write_text(json.dumps({"index.html": []}))
    (tmp_path / "index.html").write_bytes(sample_report["index.html"])
    # No emulation in Firefox.
    media_features = ("color_scheme", "reduced_motion", "forced_colors", "contrast")
    with (
        ReportServer(0) as site,
        browser.new_context(**dict.fromkeys(media_features, "null")) as context,
    ):
        site.output_directory = tmp_path
        threading.Thread(target=site.serve_forever, daemon=True).start()
        page = context.new_page()
        page.goto(site.url)
        table, panel = open_full_table(page), open_explore_panel(page)
        table.get_by_role("searchbox").fill("mcse>0.02")
        table.get_by_label("n", exact=True).select_option("5")
        table_text = table.locator(".table-view").text_content()
        select_choices(panel, {"measure": "coverage", "type": "heat_map"})
        page.evaluate("location.hash = 'summary'")  # the chart is no longer in the URL
        page.get_by_role("slider").fill("1")
        details, figure = page.locator("main details").last, page.locator("figure").nth(1)
        figure.get_by_role("button", name="sample mean").click()
        details.evaluate("details => details.open = true")
        figure.evaluate("figure => figure.scrollIntoView({behavior: 'instant'})")
        initial_y = figure.bounding_box()["y"]

        site.update_status(error="config.yaml, line 2: <wrong>")
        expect(page.get_by_role("alert")).to_have_text("config.yaml, line 2: <wrong>")

        inserted_html = b'<p class="added" style="height: 900px">New text</p><h1'
        (tmp_path / "index.html").write_bytes(
            sample_report["index.html"].replace(b"<h1", inserted_html, 1)
        )
        site.update_status(version="next", error="")
        expect(page.locator(".added")).to_have_count(1)
        wait_for_chart(panel)
        expect(panel.locator("[name=type]")).to_have_value("heat_map")
        expect(panel.locator(".title")).to_contain_text("Coverage")
        expect(table.locator(".table-view")).to_have_text(table_text)
        expect(page.locator(".step-slider output")).to_have_text("m = 2")
        expect(figure.get_by_role("button", pressed=False, name="sample mean")).to_have_count(1)
        assert abs(figure.bounding_box()["y"] - initial_y) < 3
        assert details.evaluate("details => details.open")
        expect(page.locator("#watch-error")).to_be_hidden()
        site.shutdown()
