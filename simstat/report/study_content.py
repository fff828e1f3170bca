"""The sentences, figures and tables of a study, which the page and the documents both show."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import pandas as pd

from simstat.charts.specs import Figure
from simstat.findings.section import Finding, Section
from simstat.inference.counts import FAILURE_COLUMNS, LABEL_PREFIX
from simstat.plotting.rendered_figure import RenderedFigure
from simstat.report.study_report import StudyReport
from simstat.report.tables.from_dataframe import format_dataframe
from simstat.report.tables.model import CaptionedTable, FormattedTable
from simstat.report.theory_checks import TheoryChecks
from simstat.schema.figure_spec import FigureSpec
from simstat.schema.table_spec import TableSpec
from simstat.study_results.model import StudyResults

MAX_ROWS = 72  # in the tables of paired differences and of failures
MAX_EXPANDED_CELLS = 250  # a larger default table is collapsed, unless it is the main one
MAX_UNGROUPED_FAILURES = 20
FAILURES_NOTE = (
    "Each is counted with its reason, and none is redrawn. "
    "“First” is the first replication that had it."
)


@dataclass(frozen=True, eq=False)
class ContentItem:
    """One of a `note`, a `text`, a `figure` or a `table`."""

    note: str = ""  # on a report entry that was adapted or skipped
    text: str = ""  # the author's Markdown
    figure: RenderedFigure | None = None
    caption: str | None = None  # the author's Markdown, in place of the figure's own caption
    table: CaptionedTable | None = None
    is_collapsed: bool = False


@dataclass(frozen=True)
class StudyContent:
    """A study's content, with the author's entries resolved. It has no markup of any format."""

    report: StudyReport
    section: Section
    aim: str | None  # None if the question already states it
    author_finding: str | None  # Markdown, in place of `headline`
    headline: Sequence[Finding]
    notes: Sequence[str | Finding]
    items: Sequence[ContentItem]
    checks: TheoryChecks
    failures: FormattedTable | None

    @classmethod
    def from_report(
        cls, report: StudyReport, section: Section, figures: Sequence[RenderedFigure]
    ) -> Self:
        results, finding_item = report.results, report.resolved_finding.item
        details = [finding for finding in section.findings if not finding.is_headline]
        failures = results.details.get("failures", pd.DataFrame())
        return cls(
            report,
            section,
            aim=None if report.aim == section.question else report.aim,
            author_finding=(finding_item.text or "") if finding_item else None,
            headline=[finding for finding in section.findings if finding.is_headline],
            notes=[*details, *results.notes, *section.notes],
            items=list(_iter_items(report, figures)),
            checks=TheoryChecks.from_results(results),
            failures=_build_failure_table(results, failures) if len(failures) else None,
        )


def _iter_items(report: StudyReport, figures: Sequence[RenderedFigure]) -> Iterator[ContentItem]:
    """Yield the texts, figures and tables, in the order of `report:`."""
    figures_by_name = {figure.name: figure for figure in figures}
    explicit_names = {item.figure_name for item in report.items}
    notes = [report.resolved_finding.note, *report.presentation.notes]
    yield from (ContentItem(note) for note in notes if note)
    for resolved, tables in zip(report.resolved_items, report.item_tables, strict=True):
        if resolved.note:
            yield ContentItem(resolved.note)
        if (item := resolved.item) is None:
            continue
        if item.text:
            yield ContentItem(text=item.text)
        elif item.figure_name in figures_by_name:
            caption = item.figure.caption if isinstance(item.figure, FigureSpec) else None
            yield ContentItem(figure=figures_by_name[item.figure_name], caption=caption)
        elif name := item.figure_name:
            if (substitute := report.figure_substitutes.get(name, "")) in figures_by_name:
                yield ContentItem(
                    f"This study has no figure {name}, so {substitute} takes its place."
                )
                yield ContentItem(figure=figures_by_name[substitute])
            else:
                yield ContentItem(_describe_empty_item("figure", name, report.default_figures))
        elif item.table_name and not tables:
            default_specs = report.table_builder.default_specs
            yield ContentItem(_describe_empty_item("table", item.table_name, default_specs))
        elif item.is_default:
            displayed_names = explicit_names
            if explicit_names - {None, *figures_by_name}:
                displayed_names = explicit_names | {*report.figure_substitutes.values()}
            yield from (
                ContentItem(figure=f)
                for f in figures_by_name.values()
                if f.name not in displayed_names
            )
        for table in tables:
            cell_count = sum(len(c.cells) for c in table.body.columns if c.role == "number")
            is_secondary = item.is_default and table is not report.main_table
            yield ContentItem(
                table=table, is_collapsed=is_secondary and cell_count > MAX_EXPANDED_CELLS
            )


def _describe_empty_item(noun: str, name: str, defaults: Sequence[Figure | TableSpec]) -> str:
    other_names = ", ".join(default.name for default in defaults if default.name != name)
    return (
        f"The {noun} {name} is skipped: it has nothing to show here. The study has {other_names}."
    )


def _build_failure_table(results: StudyResults, frame: pd.DataFrame) -> FormattedTable:
    """Tabulate failures. If many, aggregate over cells, so that rare reasons stay visible."""
    renamed = {n: f"Failure's {n}" for n in FAILURE_COLUMNS if LABEL_PREFIX + n in frame}
    frame = frame.rename(columns=renamed | {LABEL_PREFIX + name: name for name in renamed})
    reason, count, first, replay = (renamed.get(name, name) for name in FAILURE_COLUMNS)
    trailing_columns = [name for name in (reason, count, first, replay) if name in frame]
    frame = frame[[*(name for name in frame if name not in trailing_columns), *trailing_columns]]
    if len(frame) <= MAX_UNGROUPED_FAILURES:
        return format_dataframe(results, results.display_labels.sort_rows(frame), MAX_ROWS)
    key_columns = [n for n in frame if n not in (*results.factors, count, first, replay)]
    frame = frame.sort_values(count, ascending=False, kind="stable")
    totals = frame.groupby(key_columns, dropna=False)[count].transform("sum")
    frame = frame.assign(**{count: totals}).drop_duplicates(key_columns)
    if not (factors := [column for column in results.factors if column in frame]):
        return format_dataframe(results, frame, MAX_ROWS)
    cell_labels = [
        results.display_labels.format_row(row, results.display_labels.sort_columns(factors))
        for row in frame.to_dict("records")
    ]
    frame.insert(frame.columns.get_loc(count) + 1, "Most often at", cell_labels)
    table = format_dataframe(results, frame.drop(columns=factors), MAX_ROWS)
    return replace(table, note=f"Counts are over all cells. {table.note}".strip())
