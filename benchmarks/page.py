"""Responsiveness of a page with 50,000 result rows, in Chromium: `python -m benchmarks.page`.

Each time runs from the event to the first frame that shows its result. Exit with an error if a
median exceeds its limit.
"""

import json
import shutil
import statistics
import sys
from collections import defaultdict
from collections.abc import Iterator

from playwright.sync_api import Page, sync_playwright

from benchmarks.timing import create_project, format_duration, print_row, run_simstat

REPEATS = 5
WINDOW_STARTUP_MILLISECONDS = 1500  # a new window loads its own interface, on the same cores
LOAD_LIMIT_SECONDS, CONTROL_LIMIT_SECONDS = 1.0, 0.2
STUDY = {
    "kind": "estimators",
    "replications": 100,
    "distribution": {"name": "normal", "mean": list(range(10)), "sd": list(range(1, 11))},
    "m": list(range(5, 30)),
    "methods": ["mean", "median", "var_mle", "var_unbiased"],
}
SLIDER_STUDY = {"kind": "estimators", "m": [2, 5, 10, 20, 50], "replications": 1000}
NEXT_FRAME_JS = "new Promise(resolve => requestAnimationFrame(() => setTimeout(resolve)))"
TIME_ACTION_JS = f"""async ([selector, value, readySelector]) => {{
    const element = document.querySelector(selector);
    element.scrollIntoView();
    await {NEXT_FRAME_JS};
    const start = performance.now();
    if (value === null) element.dispatchEvent(new MouseEvent("click", {{bubbles: true}}));
    else {{
        element.value = value;
        if (element.value !== value) throw new Error(selector + " has no option " + value);
        element.dispatchEvent(new Event(element.matches("select") ? "change" : "input"));
    }}
    do await {NEXT_FRAME_JS}; while (!document.querySelector(readySelector));
    return (performance.now() - start) / 1000;
}}"""
CHART_READY = ".chart[aria-busy=false]"
# (name, selector, value to set or None to click, selector that matches when it is done)
LOADING_ACTIONS = [
    ("open the full table", ".full-table summary", None, ".full-table tbody tr"),
    ("open Explore", ".explore summary", None, CHART_READY),
]
CONTROL_ACTIONS = [
    ("table: filter by a word", ".full-table input", "median", "body"),
    ("table: filter by a number", ".full-table input", "0.25", "body"),
    ("table: filter by a condition", ".full-table input", "mcse>0.01", "body"),
    ("table: sort", ".full-table th[title=estimate] button", None, "body"),
    ("table: choose a level", ".full-table select[aria-label=m]", "10", "body"),
    ("Explore: measure", ".explore [name=measure]", "mse", CHART_READY),
    ("Explore: filter", ".explore [name='where.mean']", "3.0", CHART_READY),
    ("Explore: chart type", ".explore [name=type]", "heat_map", CHART_READY),
    ("figure: legend", ".legend-button", None, "body"),
    ("figure: slider", ".step-slider input", "2", ".replaced"),
]
# The time to draw a chart grows with its marks, whatever the size of the table.
LARGE_CHART_ACTIONS = [
    ("Explore: heat map of 1,000 estimates", ".explore [name='where.mean']", "", CHART_READY),
    ("Explore: lines of 1,000 estimates", ".explore [name=type]", "line", CHART_READY),
]


def measure_page(page: Page, url: str) -> Iterator[tuple[str, float, float]]:
    """Yield the name, limit and seconds of loading `url`, and of each action."""
    page.wait_for_timeout(WINDOW_STARTUP_MILLISECONDS)
    page.goto(url)
    milliseconds = page.evaluate(f"{NEXT_FRAME_JS}.then(() => performance.now())")
    yield "load the page", LOAD_LIMIT_SECONDS, milliseconds / 1000
    for actions, limit in (
        (LOADING_ACTIONS, LOAD_LIMIT_SECONDS),
        (CONTROL_ACTIONS, CONTROL_LIMIT_SECONDS),
        (LARGE_CHART_ACTIONS, LOAD_LIMIT_SECONDS),
    ):
        for name, *arguments in actions:
            yield name, limit, page.evaluate(TIME_ACTION_JS, arguments)


def main() -> None:
    times = defaultdict(list)
    with create_project() as directory, sync_playwright() as playwright:
        config = {"studies": {"study": STUDY, "small": SLIDER_STUDY}}
        (directory / "config.yaml").write_text(json.dumps(config))
        run_simstat(directory, cores=2)
        path = directory / "reports" / "index.html"
        row_count = (directory / "reports/tables/study.csv").read_bytes().count(b"\n") - 1
        print(f"{row_count:,} rows, {path.stat().st_size / 1e6:.1f} MB\n")
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for _ in range(REPEATS):
            with browser.new_page() as page:
                for name, limit, seconds in measure_page(page, path.as_uri()):
                    times[name, limit].append(seconds)
    medians = {key: statistics.median(seconds) for key, seconds in times.items()}
    print_row("action", "median", "limit")
    print_row("---", "---", "---")
    for (name, limit), median in medians.items():
        print_row(name, format_duration(median), format_duration(limit))
    if slow_actions := [name for (name, limit), median in medians.items() if median > limit]:
        sys.exit(f"Over the limit: {', '.join(slow_actions)}")


if __name__ == "__main__":
    main()
