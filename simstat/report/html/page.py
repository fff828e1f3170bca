"""Assembly of the HTML page from its study sections. Imports neither pandas nor NumPy."""

import base64
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from jinja2 import Environment, FileSystemBytecodeCache, PackageLoader, StrictUndefined
from markupsafe import Markup

from simstat.core.compression import compress_json
from simstat.core.hashing import hash_file
from simstat.core.path_redaction import strip_directories
from simstat.report import verdict_text
from simstat.report.formulas import render_mathml, subset_math_font
from simstat.report.html.script_assets import build_import_map, load_chart_library
from simstat.report.markdown import render_markdown
from simstat.report.tables.model import FLAGS

# Spaces that must not break, as in "n = 30", "0.25 (0.01)", "2 × 10⁶" and "(m − 1)".
_NON_BREAKING_SPACES = re.compile(
    r" (?=[=×≤≥−] |\+ \d\))|(?<= [=×≤≥−]) |(?<= \+) (?=\d\))|(?<=[\d%]) (?=\(<?\d)"
)


@dataclass(frozen=True)
class StudySection:
    """A study's rendered section, and the data for its entry in the page's summary."""

    number: int
    name: str
    heading: str
    finding: Markup
    verdict_counts: Mapping[str, int]  # by verdict, the most severe first
    false_alarm_rate: float  # probability that a correct study disagrees
    replications: int
    seed: int
    html: str = ""
    sentences: Sequence[Mapping[str, Any]] = ()  # its entries in findings.json
    notes: Sequence[str] = ()  # on report entries that were adapted or skipped
    preview: str = ""  # the HTML of the key figure, for the summary

    @property
    def anchor(self) -> str:
        return f"study-{self.name.replace(' ', '~')}"


def render_page(
    title: str,
    text: str,
    studies: Sequence[StudySection],
    provenance: Mapping[str, Any],
    notes: Sequence[str] = (),
) -> bytes:
    """Render the page. `text` is the user's Markdown, with placeholders substituted."""
    introduction = render_markdown(text, top_level=2)
    parts = [introduction, *(study.html for study in studies)]
    return (
        create_environment(provenance["data"])
        .get_template("page.html")
        .render(
            title=title,
            introduction=introduction,
            notes=notes,
            studies=studies,
            totals={
                v: sum(study.verdict_counts[v] for study in studies)
                for v in studies[0].verdict_counts
            },
            font=subset_math_font("".join(parts)),
            provenance=provenance,
            import_map=build_import_map(),
            chart_library=load_chart_library(),
        )
        .encode()
    )


def create_environment(paths: Sequence[str]) -> Environment:
    """Create the Jinja environment, which redacts paths in all text except rendered markup."""

    def redact_value(value: Any) -> Any:
        is_plain_text = isinstance(value, str) and not isinstance(value, Markup)
        return strip_directories(value, paths) if is_plain_text else value

    environment = Environment(
        loader=PackageLoader("simstat.report.html"),
        # Compiling takes longer than rendering. Jinja detects edits to templates but not to this
        # file, so the cache key includes its digest.
        bytecode_cache=FileSystemBytecodeCache(pattern=f"simstat-{hash_file(__file__)}-%s"),
        autoescape=True,
        finalize=redact_value,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {
        "flags": FLAGS,
        "format_verdict": verdict_text.format_verdict,
        "mcse_note": verdict_text.MCSE_NOTE,
        "verdict_explanations": verdict_text.VERDICT_EXPLANATIONS,
        "verdict_table_titles": verdict_text.VERDICT_TABLE_TITLES,
    }
    environment.filters |= {
        "base64": lambda content: Markup(base64.b64encode(content).decode()),
        "compress_json": lambda value: Markup(compress_json(value)),
        "format_count": _format_count,
        "date": lambda timestamp: f"{(day := datetime.fromisoformat(timestamp)).day} {day:%B %Y}",
        "duration": _format_duration,
        "markdown": render_markdown,
        "mathml": render_mathml,
        "number": "{:,}".format,
        "insert_non_breaking_spaces": lambda text: insert_non_breaking_spaces(redact_value(text)),
    }
    return environment


def insert_non_breaking_spaces(text: str) -> str:
    return _NON_BREAKING_SPACES.sub("\N{NO-BREAK SPACE}", text)


def _format_count(count: int, singular: str, plural: str = "") -> str:
    return f"{count:,} {singular if count == 1 else plural or singular + 's'}"


def _format_duration(seconds: float) -> str:
    """Format `seconds` to two digits, in the largest unit that gives at least 2."""
    units = (
        (unit_seconds, unit)
        for unit_seconds, unit in ((3600, "h"), (60, "min"))
        if seconds >= 2 * unit_seconds
    )
    unit_seconds, unit = next(units, (1, "s"))
    rounded = float(f"{seconds / unit_seconds:.2g}")
    return f"{rounded:,g} {unit}"
