import re
import shutil
from contextlib import chdir
from textwrap import dedent

import pytest
from lxml import html

from simstat.config.loader import read_config
from simstat.planning.plan import build_plan
from simstat.workflow.stage_manifest import list_public_files
from simstat.workflow.stages import run_stage
from simstat.workflow.staleness import list_steps

LABELS = ("cost $$", "$5 to $9", "_base", "<b>", "=1+1", "50%_a&b", "편향")
CODE = """
def generate(rng, n):
    return rng.normal(size=n)

def truth():
    return 0

def fit(data, shift=0):
    if shift and data[0] > 2:
        raise ValueError("<script>x</script>")
    return {"estimate": data.mean() + shift, "se": len(data) ** -0.5}

def theory(n, method, measure):
    if measure == "variance" and method != "shifted":
        return (9 if n == 5 and method == "_base" else 1) / n
"""
METHODS = "".join(f"      '{name}': {{code: 'study.py:fit'}}\n" for name in LABELS)
CONFIG = f"""
title: Tom & <Jerry> 표본 평균의 신뢰구간은 작은 표본에서 얼마나 믿을 만한가
text: A ratio $\\frac{{a}}{{b}}$.
studies:
  study:
    kind: custom
    aim: To see </pre>.
    code: study.py
    replications: 300
    factors: {{n: [15, 5, 10]}}
    reference: _base
    report: [figure: lollipop, table: main]
    methods:
{METHODS}      shifted: {{code: 'study.py:fit', shift: 0.5}}
  편향 2:
    kind: estimators
    replications: 200
    distribution: [{{name: normal, sd: [1, 2]}}, cauchy]
    m: [2, 5]
    methods: [var_mle, mean]
    report: [figure: bias, table: main, figure: sampling_distribution]
  prior:
    kind: priors
    replications: 20
    n: 10
    p: 2
    methods: {{ridge: {{lambda: [0.1, map, 0.01, 0.03]}}}}
    report: [table: main]
"""


class ReportFiles(dict):
    """The contents of a report's files, keyed by path."""

    @property
    def page(self):
        return html.fromstring(self["index.html"].decode())

    def extract_text(self, xpath):
        return " ".join(" ".join(e.text_content() for e in self.page.xpath(xpath)).split())

    def parse_markdown_table(self, name):
        """Return the rows of the Markdown table `name`, the header row first."""
        lines = [line for line in self[f"tables/{name}.md"].decode().split("\n") if "|" in line]
        rows = [[cell.strip() for cell in re.split(r"(?<!\\)\|", line)[1:-1]] for line in lines]
        return [rows[0], *rows[2:]]


def build_plan_in(directory, config, **files):
    for name, text in {"config.yaml": config, **files}.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(dedent(text), encoding="utf-8")
    return build_plan(read_config(directory / "config.yaml"), directory, isolate=False)


def build_report_in(directory, config, stages=None, **files):
    """Run the workflow in this process. `stages` selects a subset, to skip slow figures."""
    plan, outputs = build_plan_in(directory, config, **files), ReportFiles()
    with chdir(directory):
        for step in (s for s in list_steps(plan) if stages is None or s.stage in stages):
            run_stage(step, plan)
            written = list_public_files(step.get_directory(plan))
            outputs |= {name: path.read_bytes() for name, (path, _) in written.items()}
    return outputs


@pytest.fixture
def plan_factory(tmp_path):
    return lambda config, **files: build_plan_in(tmp_path, config, **files)


@pytest.fixture
def report_factory(tmp_path):
    return lambda config, **files: build_report_in(tmp_path, config, **files)


@pytest.fixture
def tables_factory(tmp_path):
    return lambda config, **files: build_report_in(tmp_path, config, ("results", "tables"), **files)


@pytest.fixture(scope="session")
def sample_report(tmp_path_factory):
    """A report with special characters, a disagreement, unstable rows, failures and pairs."""
    return build_report_in(tmp_path_factory.mktemp("report"), CONFIG, **{"study.py": CODE})


@pytest.fixture(scope="module", params=["chromium", "firefox"])
def browser(request):
    """Each browser installed on the system. Firefox is driven through WebDriver BiDi."""
    # Chromium's headless shell opens a page in a third of the full browser's CPU time.
    names = (request.param + suffix for suffix in ("-headless-shell", "", "-esr"))
    path = next(filter(None, map(shutil.which, names)), None)
    if not path:
        pytest.skip(f"no {request.param} on PATH")
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        channel = "moz-firefox" if request.param == "firefox" else None
        instance = getattr(playwright, request.param).launch(executable_path=path, channel=channel)
        yield instance
        instance.close()


@pytest.fixture
def chromium_only(browser):
    if browser.browser_type.name != "chromium":
        pytest.skip("Firefox's remote protocol cannot do this")


@pytest.fixture
def page_factory(browser, sample_report, tmp_path):
    """A function that opens a standalone page. Console output or any request fails the test."""
    contexts, errors = [], []

    def open_page(content=sample_report["index.html"], fragment="", **options):
        (path := tmp_path / "index.html").write_bytes(content)
        contexts.append(browser.new_context(**options))
        page = contexts[-1].new_page()
        page.on("console", lambda message: errors.append(message.text))
        page.on("pageerror", lambda error: errors.append(error))
        allowed_prefixes = (path.as_uri(), "data:", "blob:")
        page.on("request", lambda r: r.url.startswith(allowed_prefixes) or errors.append(r.url))
        page.goto(path.as_uri() + fragment)
        return page

    yield open_page
    for context in contexts:
        context.close()
    # Firefox may lay out a formula that it has parsed only in part, and reports the missing
    # children. test_formulas.py checks them in the complete page.
    assert [error for error in errors if "Incorrect number of children" not in str(error)] == []
