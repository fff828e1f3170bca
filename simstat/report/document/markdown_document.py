"""Writes the report as one Markdown document, which Pandoc, Quarto and GitHub read alike."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import quote

from simstat.core.path_redaction import strip_directories
from simstat.findings.section import Paragraph, split_sentences
from simstat.plotting.render_context import OMISSION_HINT
from simstat.plotting.rendered_figure import RenderedFigure
from simstat.report import verdict_text
from simstat.report.document.author_markdown import (
    MarkdownRewriter,
    escape_line_starts,
    format_formula,
)
from simstat.report.export.markdown import escape_markdown, format_pipe_table
from simstat.report.study_content import FAILURES_NOTE, ContentItem, StudyContent
from simstat.report.tables.model import CaptionedTable, Tabular
from simstat.study_results.design_text import join_items, pluralise

_STUDY_TEXT_LEVEL = 4  # of the highest heading in a study's `text`


@dataclass(frozen=True)
class Float:
    """A numbered figure or table."""

    anchor: str  # the same as in the page: "figure-2-1"
    number: int  # counted through the document
    content: RenderedFigure | CaptionedTable
    study: str

    @property
    def noun(self) -> str:
        return self.anchor.partition("-")[0].capitalize()

    def get_figure_path(self, file_format: str) -> str:
        return f"figures/{self.study}/{self.content.name}.{file_format}"


@dataclass(frozen=True)
class MarkdownDocument:
    """The text of report.md, and its figures and tables.

    In `text`, each of `floats` is a `<div>` with the anchor as its id. That holds the image or
    the pipe table, after or before a caption whose first word is its bold number, and may end
    with a table's note.
    """

    text: str
    floats: Mapping[str, Float]  # by anchor


def build_document(
    title: str, text: str, studies: Sequence[StudyContent], versions: Mapping[str, str]
) -> MarkdownDocument:
    """Write the document. `text` is the user's Markdown, with placeholders substituted."""
    writer = _MarkdownWriter(studies)
    blocks = filter(None, writer.iter_blocks(title, text, versions))
    floats = {entry.anchor: entry for entry in writer.floats.values()}
    return MarkdownDocument("\n\n".join(blocks) + "\n", floats)


def _list_diagnostic_tables(study: StudyContent) -> list[ContentItem]:
    """Return the tables of the checks that do not agree, and of the failures."""
    titles = verdict_text.VERDICT_TABLE_TITLES
    bodies = {titles[verdict]: body for verdict, body in study.checks.tables.items()}
    if failures := study.failures:
        columns = [column for column in failures.columns if column.role != "code"]
        note = f"{FAILURES_NOTE} {failures.note}".strip()
        bodies["Failures and warnings"] = replace(failures, columns=columns, note=note)
    return [
        ContentItem(table=CaptionedTable("", title, "", body)) for title, body in bodies.items()
    ]


class _MarkdownWriter:
    """Numbers the figures and tables of `studies`, and formats the blocks of the document."""

    def __init__(self, studies: Sequence[StudyContent]) -> None:
        self._studies = [(study, _list_diagnostic_tables(study)) for study in studies]
        self._paths = [path for study in studies for path in study.report.presentation.paths]
        self.floats: dict[ContentItem, Float] = {}
        totals: Counter[str] = Counter()
        for study_number, (study, diagnostics) in enumerate(self._studies, 1):
            previous_totals = totals.copy()
            for item in (*study.items, *diagnostics):
                table = item.table if item.table and item.table.body.columns else None
                if content := item.figure or (table and self._redact_table(table)):
                    noun = "figure" if item.figure else "table"
                    totals[noun] += 1
                    anchor = f"{noun}-{study_number}-{totals[noun] - previous_totals[noun]}"
                    self.floats[item] = Float(anchor, totals[noun], content, study.report.name)
        self._rewriter = MarkdownRewriter({f.anchor: f.number for f in self.floats.values()})

    def iter_blocks(self, title: str, text: str, versions: Mapping[str, str]) -> Iterator[str]:
        yield f"# {self._escape_text(title)}"
        yield self._rewriter.rewrite_blocks(text, top_level=2)
        for study, diagnostics in self._studies:
            yield f"## {self._escape_text(study.report.heading)}"
            heading = "" if "Aims" in dict(study.section.setup) else "Aim"
            yield self._format_paragraph([study.section.question, study.aim or ""], heading)
            yield from self._iter_design_blocks(study)
            yield from self._iter_result_blocks(study)
            yield from self._iter_check_blocks(study, diagnostics)
        yield "## Computation"
        yield self._format_paragraph([self._describe_software(versions), verdict_text.MCSE_NOTE])

    def _iter_design_blocks(self, study: StudyContent) -> Iterator[str]:
        yield "### Design and methods"
        setup = study.section.setup
        for name, paragraph in setup:
            yield self._format_paragraph(paragraph, name if setup[1:] else "")
        if data := study.report.results.facts.get("table"):
            yield self._format_paragraph(_describe_input_table(data), "The table that was read")
        for formula in study.section.formulas:
            first, *others = split_sentences(formula.description)
            lines = (
                self._format_paragraph(f"{first.text.removesuffix('.')}:"),
                format_formula(formula.latex, is_block=True),
                self._format_paragraph(others),
            )
            yield "\n".join(lines).strip()

    def _iter_result_blocks(self, study: StudyContent) -> Iterator[str]:
        yield "### Results"
        paragraphs = [study.notes]
        if study.author_finding is None:
            paragraphs.insert(0, study.headline)
        else:
            yield self._rewriter.rewrite_blocks(study.author_finding, _STUDY_TEXT_LEVEL)
        text = "\n\n".join(filter(None, map(self._format_paragraph, paragraphs)))
        yield f"{text} {self._cite_floats(study.items)}".strip()
        yield from map(self._format_item, study.items)

    def _iter_check_blocks(
        self, study: StudyContent, diagnostics: Sequence[ContentItem]
    ) -> Iterator[str]:
        sentences = [
            f"{count:,} {verdict_text.format_verdict(verdict, count, is_verbose=True)}. "
            + verdict_text.VERDICT_EXPLANATIONS[verdict]
            for verdict, count in study.checks.counts.items()
            if count
        ]
        if study.failures:
            count = study.report.results.details["failures"]["count"].sum()
            sentences.append(f"The failures and warnings number {count:,} in all.")
        if sentences:
            yield "### Checks"
            yield f"{self._format_paragraph(sentences)} {self._cite_floats(diagnostics)}".strip()
            yield from map(self._format_item, diagnostics)

    def _describe_software(self, versions: Mapping[str, str]) -> str:
        seeds = {study.report.heading: study.report.results.seed for study, _ in self._studies}
        seed_text = (
            join_items((f"{seed} for “{name}”" for name, seed in seeds.items()), "and", len(seeds))
            if len({*seeds.values()}) > 1
            else next(iter(seeds.values()))
        )
        names = [f"{name} {version}" for name, version in versions.items()]
        return (
            f"The results were computed with {join_items(names, max_items=len(names))}. "
            f"The seed was {seed_text}."
        )

    def _cite_floats(self, items: Sequence[ContentItem]) -> str:
        """Return a sentence that refers to every figure and table among `items`."""
        floats = [self.floats[item] for item in items if item in self.floats]
        phrases = []
        for noun in ("Figure", "Table"):
            if group := [entry for entry in floats if entry.noun == noun]:
                first, last = group[0], group[-1]
                phrase = f"[{pluralise(len(group), noun)} {first.number}](#{first.anchor})"
                if last is not first:
                    phrase += f" {'to' if group[2:] else 'and'} [{last.number}](#{last.anchor})"
                phrases.append(phrase)
        return f"See {' and '.join(phrases)}." if phrases else ""

    def _format_item(self, item: ContentItem) -> str:
        """Format `item`. A note on an adapted entry is for the author, and is left out."""
        if (entry := self.floats.get(item)) is None:
            return self._rewriter.rewrite_blocks(item.text, _STUDY_TEXT_LEVEL)
        content = entry.content
        title = self._escape_text(content.title)
        caption = [f"**{entry.noun} {entry.number}.**", _end_sentence(title)]
        if isinstance(content, CaptionedTable):
            caption.append(_end_sentence(self._rewriter.rewrite_caption(content.caption)))
            blocks = [
                " ".join(filter(None, caption)),
                format_pipe_table(Tabular(content.body.columns)),
                self._format_paragraph(content.body.footnote),
            ]
        else:
            text = self._rewriter.rewrite_caption(item.caption or "")
            caption.append(_end_sentence(text or self._escape_text(content.caption)))
            caption.append(self._escape_text(content.key.replace(OMISSION_HINT, "")))
            image = f"![{title}]({quote(entry.get_figure_path('svg'))})"
            blocks = [f"{image}\\\n{' '.join(filter(None, caption))}"]
        return "\n\n".join([f'<div id="{entry.anchor}">', *filter(None, blocks), "</div>"])

    def _format_paragraph(self, paragraph: Paragraph, heading: str = "") -> str:
        """Format plain sentences, after the run-in `heading` if there is one."""
        text = self._escape_text(" ".join(s.text for s in split_sentences(paragraph)))
        if heading and text:
            return f"**{_end_sentence(self._escape_text(heading))}** {text}"
        return escape_line_starts(text)

    def _escape_text(self, text: str) -> str:
        return escape_markdown(strip_directories(text, self._paths)).strip()

    def _redact_table(self, table: CaptionedTable) -> CaptionedTable:
        def redact_text(text: str) -> str:
            return strip_directories(text, self._paths)

        columns = [
            replace(
                column,
                headers=tuple(map(redact_text, column.headers)),
                cells=[replace(cell, text=redact_text(cell.text)) for cell in column.cells],
            )
            for column in table.body.columns
        ]
        return replace(table, body=replace(table.body, columns=columns))


def _describe_input_table(data: Mapping[str, Any]) -> list[str]:
    exclusions = "".join(f"; {e['rows']:,} left out: {e['reason']}" for e in data["left_out"])
    usage = f"{data['file']}, with {data['rows_used']:,} of {data['rows']:,} rows used{exclusions}"
    return [*map(_end_sentence, [usage, *data["notes"]])]


def _end_sentence(text: str) -> str:
    return text if re.search(r"^$|[.?!][*_$”)]*$", text) else f"{text}."
