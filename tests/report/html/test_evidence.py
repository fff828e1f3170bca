"""Browser tests of the rows that a computed sentence shows as its evidence."""

import json

import pytest
from playwright.sync_api import expect

from tests.report.html.browser_helpers import parse_number, read_column, read_csv


@pytest.mark.parametrize("container", [".findings > li:nth-child(2)", "section:nth-of-type(2)"])
def test_sentence_shows_its_rows_from_findings_json(page_factory, sample_report, container):
    page = page_factory()
    sentence = page.locator(container).locator(".finding[role=button]").first
    finding = json.loads(sample_report["findings.json"])["편향 2"][
        int(sentence.get_attribute("data-finding"))
    ]
    sentence.press("Enter")
    dialog = page.get_by_role("dialog", name="Evidence")
    expect(dialog).to_contain_text(finding["text"])
    rows = read_csv(sample_report, finding["table"].removesuffix(".csv")).iloc[finding["rows"][:12]]
    estimates = [parse_number(text) for text in read_column(dialog, "Estimate")]
    assert estimates == pytest.approx(rows["estimate"].tolist(), 5e-6)
    dialog.get_by_role("button", name="Close").click()
    expect(dialog).to_have_count(0)
    expect(sentence).to_be_focused()
