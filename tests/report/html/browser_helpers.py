"""Actions and assertions that the browser tests share."""

import io

import pandas as pd
import pytest
from playwright.sync_api import expect

MOBILE_OPTIONS = {"viewport": {"width": 390, "height": 800}}
INTERCEPT_DOWNLOAD_JS = """() => void (window.download = new Promise(resolve => {
    const readLink = async link =>
        resolve([link.download, (await (await fetch(link.href)).bytes()).toHex()]);
    HTMLAnchorElement.prototype.click = function () { readLink(this); };
    document.onclick = event => {
        if (event.defaultPrevented || !event.target.download) return;
        event.preventDefault();
        readLink(event.target);
    };
}))"""


def read_csv(report_files, stem):
    return pd.read_csv(io.BytesIO(report_files[f"tables/{stem}.csv"]))


def parse_number(text):
    return float(text.replace("−", "-").replace(",", ""))


def compute_centre(locator):
    box = locator.evaluate("element => element.getBoundingClientRect().toJSON()")
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def capture_download(page, control):
    """Click `control` and return the file's name and bytes. Firefox reports no downloads."""
    page.evaluate(INTERCEPT_DOWNLOAD_JS)
    control.click()
    name, content = page.evaluate("window.download")
    return name, bytes.fromhex(content)


def open_full_table(page, study_index=0):
    table = page.locator("section").nth(study_index).locator(".full-table").first
    table.locator("summary").press("Enter")
    expect(table.locator("output")).to_contain_text("Rows 1 to")
    return table


def read_column(table, title):
    index = table.locator("th").all_text_contents().index(title)
    return table.locator(f"tbody td:nth-child({index + 1})").all_text_contents()


def open_explore_panel(page, study_number=1):
    panel = page.locator(f"#explore-{study_number}")
    panel.locator("summary").press("Enter")
    wait_for_chart(panel)
    return panel


def wait_for_chart(panel):
    expect(panel.locator(".chart")).to_have_attribute("aria-busy", "false")


def select_choices(panel, choices):
    """Select an option, by its value, in each menu of `choices`, by its name."""
    for name, value in choices.items():
        panel.locator(f"select[name='{name}']").select_option(value)
    wait_for_chart(panel)


def assert_tooltip_equals_row(page, settings, row):
    """Assert that the tooltip has `settings` and the results of the CSV `row`, to six digits."""
    tooltip = page.get_by_role("tooltip")
    expect(tooltip.locator("p")).to_have_text(settings)
    names, texts = (tooltip.locator(tag).all_text_contents() for tag in ("dt", "dd"))
    fields = {name.lower(): text for name, text in zip(names, texts, strict=True)}
    fields["low"], fields["high"] = fields["interval"].split(" to ")
    expected = row[["estimate", "mcse", "low", "high", "theory", "replications"]].dropna().to_dict()
    assert {name: parse_number(fields[name]) for name in expected} == pytest.approx(expected, 5e-6)
