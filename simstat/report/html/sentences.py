"""The computed sentences of a study's section, marked in HTML and listed for findings.json."""

from typing import Any

from markupsafe import Markup

from simstat.core.path_redaction import strip_directories
from simstat.findings.section import Paragraph, split_sentences
from simstat.report.html.page import insert_non_breaking_spaces
from simstat.report.study_report import StudyReport

_SENTENCE = Markup('<span class="finding" data-finding="{}">{}</span>')


class SentenceList:
    """Renders sentences, and records each one in `entries` at its `data-finding` index."""

    def __init__(self, report: StudyReport) -> None:
        self._report = report
        self.entries: list[dict[str, Any]] = []

    def render_paragraph(self, paragraph: Paragraph) -> Markup:
        spans = []
        for finding in split_sentences(paragraph):
            text = strip_directories(finding.text, self._report.presentation.paths)
            spans.append(_SENTENCE.format(len(self.entries), insert_non_breaking_spaces(text)))
            table = ".".join(filter(None, [self._report.name, finding.table, "csv"]))
            self.entries.append(
                {
                    "text": text,
                    "headline": finding.is_headline,
                    "table": table,
                    "rows": [*finding.rows],
                }
            )
        return Markup(" ").join(spans)
