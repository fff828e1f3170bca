import gzip
import re
from xml.etree import ElementTree

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.report.html.browser_helpers import (
    MOBILE_OPTIONS,
    capture_download,
    open_explore_panel,
    open_full_table,
    parse_number,
    read_column,
    read_csv,
)

ROOT_ELEMENT_JS = "document.documentElement"
EXPAND_DETAILS_JS = "document.querySelectorAll('details').forEach(d => d.open = true)"
# Finds text that overflows its figure or overlaps other text. Rotated labels have overlapping
# bounding boxes, and a box has up to 3 blank pixels above and below its glyphs.
FIND_TEXT_OVERLAPS_JS = """() => [...document.querySelectorAll('.picture > svg')].flatMap(svg => {
    const frame = svg.getBoundingClientRect();
    const all = [...svg.querySelectorAll('text')].map(t => [t, t.getBoundingClientRect()]);
    const level = all.filter(([t]) => !/rotate\\(-40/.test(t.getAttribute('transform')));
    const meet = (a, b) => Math.min(a.right, b.right) - Math.max(a.left, b.left) > 1
        && Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > 3;
    return [
        ...all.filter(([, r]) => r.left < frame.left || r.right > frame.right
            || r.top < frame.top - 3 || r.bottom > frame.bottom + 3),
        ...level.filter(([, a], i) => level.slice(0, i).some(([, b]) => meet(a, b))),
    ].map(([t]) => svg.closest('figure').dataset.file + ': ' + t.textContent);
})"""


def test_summary_shows_findings_before_verdict_counts(page_factory):
    page = page_factory(viewport={"width": 1280, "height": 1000})
    first_finding, verdict_counts = page.locator(".findings .said").first, page.locator(".tally li")
    expect(first_finding).to_be_in_viewport()
    assert first_finding.bounding_box()["y"] < verdict_counts.first.bounding_box()["y"]
    expect(page.locator(".findings .badge.disagrees")).to_have_text([re.compile(r"\d+ disagree")])
    expect(verdict_counts).to_contain_text(
        ["checks disagree", "estimates are unstable", "checks agree"]
    )
    verdict_counts.first.get_by_role("link").click()
    expect(page.get_by_role("group", name="Checks that disagree")).to_be_in_viewport()
    assert page.evaluate(FIND_TEXT_OVERLAPS_JS) == []


def test_page_is_complete_and_escaped_without_javascript(
    chromium_only, page_factory, sample_report
):
    page = page_factory(java_script_enabled=False, **MOBILE_OPTIONS)
    study = page.locator("section").first
    expect(page.locator("h1")).to_contain_text("Tom & <Jerry>")
    expect(page.locator("b, section script:not(.findings-data)")).to_have_count(0)
    for label in ("cost $$", "$5 to $9", "_base", "<b>", "=1+1", "50%_a&b", "편향"):
        expect(study.locator("figure").first).to_contain_text(label)
        expect(study.get_by_role("group", name="Main results").first).to_contain_text(label)
    for text in ("<script>x</script>", "simstat replay study", "Paired differences", "</pre>"):
        expect(study).to_contain_text(text)
    for text in ("simstat run config.yaml", "numpy", "study.py"):
        expect(page.locator("#provenance")).to_contain_text(text)
    study.locator(".full-table summary").first.click()
    with page.expect_download() as download:
        study.get_by_text("Download CSV").first.click()
    assert gzip.decompress(download.value.path().read_bytes()) == sample_report["tables/study.csv"]
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_embedded_table_starts_in_config_order_and_sorts_by_value(page_factory):
    page = page_factory()
    table = open_full_table(page, 2)
    assert list(dict.fromkeys(read_column(table, "λ"))) == ["0.1", "map", "0.01", "0.03", ""]
    table.get_by_role("button", name="λ").press("Enter")
    assert list(dict.fromkeys(read_column(table, "λ"))) == ["0.01", "0.03", "0.1", "map", ""]
    table.get_by_role("searchbox").fill("λ<0.1")
    assert set(read_column(table, "λ")) == {"0.01", "0.03"}
    for descending in (False, True):
        table.get_by_role("button", name="estimate").press("Enter")
        values = [parse_number(text) for text in read_column(table, "Estimate")]
        assert len(values) > 2 and values == sorted(values, reverse=descending)


def test_table_filter_matches_pandas_query(page_factory, sample_report):
    rows = read_csv(sample_report, "편향 2")
    table = open_full_table(page_factory(), 1)
    for filter_text, query in {
        "mcse>=0.01": "mcse >= 0.01",
        "m!=2": "m != 2",
        "sd=2, m=5": "sd == 2 and m == 5",
        "theory=-0.8": "abs(theory + 0.8) < 1e-9",
        "theory = −0.8": "abs(theory + 0.8) < 1e-9",
        "m ≤ 2 measure=bias": "m <= 2 and measure == 'bias'",
        "method=1/m variance unstable": "method == 'var_mle' and verdict == 'unstable'",
    }.items():
        table.get_by_role("searchbox").fill(filter_text)
        expect(table.locator("output")).to_have_text(re.compile(f" of {len(rows.query(query))}$"))
    for filter_text, expected_message in {
        "sigma=2": "no column “sigma”",
        "m<few": "needs a number",
    }.items():
        table.get_by_role("searchbox").fill(filter_text)
        expect(table.locator("output")).to_contain_text(expected_message)
    table.get_by_role("searchbox").fill("")
    table.get_by_label("distribution").select_option(label="Cauchy")
    assert set(read_column(table, "distribution")) == {"Cauchy"}


def test_table_filter_matches_displayed_text(page_factory):
    table = open_full_table(page_factory(), 1)
    estimates = read_column(table, "Estimate")
    for title, text in (
        ("Estimate", estimates[0]),
        ("Theory", "−0.5"),
        ("Measure", "empirical SE"),
    ):
        table.get_by_role("searchbox").fill(text)
        assert text in read_column(table, title)
        assert len(read_column(table, title)) < 20


def test_table_sorts_by_any_column_on_mobile(page_factory):
    table = open_full_table(page_factory(**MOBILE_OPTIONS), 1)
    table.get_by_label("Sort by").select_option("m")
    assert read_column(table, "m")[0] == "2"
    table.get_by_role("button", name="Reverse").click()
    assert read_column(table, "m")[0] == "5"


def test_next_button_keeps_focus_on_last_page(page_factory):
    table = open_full_table(page_factory(), 1)
    for _ in range(3):
        table.get_by_role("button", name="Next").press("Enter")
    expect(table.locator("output")).to_have_text(re.compile(r"Rows 51 to (\d+) of \1"))
    expect(table.get_by_role("button", name="Next")).to_be_focused()


def test_downloads_match_exported_files(page_factory, sample_report):
    page = page_factory()
    table = open_full_table(page)
    table.get_by_role("searchbox").fill("=1+1")
    assert set(read_column(table, "Method")) == {"=1+1"}
    for name, text in (("study.csv", "Download CSV"), ("study.tex", "LaTeX")):
        assert capture_download(page, page.get_by_text(text).first) == (
            name,
            sample_report[f"tables/{name}"],
        )
    _, svg = capture_download(page, page.get_by_role("button", name="Download Figure 1.1 "))
    assert ElementTree.fromstring(svg).tag.endswith("svg")
    assert b"#0072b2" in svg and b"var(" not in svg


def test_axe_reports_no_serious_accessibility_violations(chromium_only, page_factory):
    page = page_factory(color_scheme="dark")
    page.evaluate("document.querySelectorAll('section:nth-of-type(odd)').forEach(s => s.remove())")
    open_full_table(page)
    open_explore_panel(page, 2)
    for _ in ("dark", "light"):
        violations = Axe().run(page, options={"resultTypes": ["violations"]}).response["violations"]
        serious = [v for v in violations if v["impact"] in ("serious", "critical")]
        assert [(v["id"], v["nodes"][0]["html"]) for v in serious] == []
        page.locator("#theme").click()


def test_row_labels_are_sticky_on_mobile(page_factory):
    page = page_factory(**MOBILE_OPTIONS)
    page.evaluate(EXPAND_DETAILS_JS)
    expect(page.locator(".full-table output").last).to_contain_text("Rows")
    assert page.evaluate(f"{ROOT_ELEMENT_JS}.scrollWidth <= {ROOT_ELEMENT_JS}.clientWidth")
    for selector in ("#table-2-1 .scroll", "section:nth-of-type(2) .full-table .scroll"):
        container = page.locator(selector).first
        assert container.evaluate("box => (box.scrollLeft = 9999, box.scrollLeft)") > 0
        label = container.locator("tbody tr:nth-child(1) td").first
        assert 0 <= label.bounding_box()["x"] < 30 and label.bounding_box()["width"] < 200
        label_text = label.get_attribute("data-labels").replace("\xa0", " ")
        assert "normal" in label_text and "SD = 1, m = 2" in label_text
    count_word_lines_js = """h1 => [...h1.textContent.matchAll(/\\S+/g)].map(word => {
        const range = new Range();
        range.setStart(h1.firstChild, word.index);
        range.setEnd(h1.firstChild, word.index + word[0].length);
        return new Set([...range.getClientRects()].map(box => box.top)).size;
    })"""
    assert set(page.locator("h1").evaluate(count_word_lines_js)) == {1}


def test_theme_persists_across_reload(page_factory):
    page = page_factory()
    label = page.locator("figure text", has_text="_base").first
    expect(label).to_have_css("fill", "rgb(31, 36, 48)")
    page.get_by_role("button", name="Dark theme").click()
    page.reload()
    expect(label).to_have_css("fill", "rgb(228, 231, 236)")
    expect(page.locator("#theme")).to_have_text("Light theme")


def test_print_style_is_light_with_all_labels_and_no_controls(chromium_only, page_factory):
    page = page_factory(color_scheme="dark")
    table, panel = open_full_table(page), open_explore_panel(page)
    table.get_by_role("searchbox").fill("mcse>0")
    table.get_by_label("n", exact=True).select_option("5")
    page.emulate_media(media="print")
    for text in ("Filter: n = 5, mcse>0", "Rows 1 to", "Estimate"):
        expect(table.get_by_text(text).locator("visible=true")).to_have_count(1)
    expect(panel.locator("svg")).to_be_visible()
    expect(page.locator("figure text").first).not_to_have_css("fill", "rgb(228, 231, 236)")
    expect(page.locator("body")).to_have_css("color", "rgb(31, 36, 48)")
    expect(
        page.locator(":is(button:not(th *), select, input, .button, .quiet):visible")
    ).to_have_count(0)
    expect(page.locator(".repeated").first).not_to_have_css("opacity", "0")


def test_embedded_math_font_loads(page_factory):
    page = page_factory()
    expect(page.locator(".opening mfrac")).to_be_visible()
    font_status_js = "async () => [...await document.fonts.ready].map(font => font.status)"
    assert page.evaluate(font_status_js) == ["loaded"]
