"""Rendering of one study's section of the page."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from jinja2 import Environment
from markupsafe import Markup

from simstat.core.path_redaction import strip_directories
from simstat.core.rows import AUXILIARY_TABLES
from simstat.inference.verdicts import FAMILYWISE_ERROR_RATE
from simstat.plotting.rendered_figure import FigureSteps
from simstat.plotting.svg import prefix_ids
from simstat.report.html.embedded_tables import build_embedded_tables
from simstat.report.html.explore_metadata import build_explore_metadata
from simstat.report.html.page import StudySection, create_environment
from simstat.report.html.sentences import SentenceList
from simstat.report.markdown import render_markdown
from simstat.report.study_content import FAILURES_NOTE, MAX_ROWS, ContentItem, StudyContent
from simstat.report.study_report import StudyReport
from simstat.report.tables.from_dataframe import format_dataframe
from simstat.study_results import design_text

MAX_TABLE_WIDTH = 106  # in digits


def render_study_section(
    content: StudyContent, files: Mapping[str, bytes], number: int, study_count: int
) -> StudySection:
    """Render the section of study `number`, of `study_count` on the page.

    `files` maps paths to the contents of the study's table files.
    """
    report, section, checks = content.report, content.section, content.checks
    results, sentences = report.results, SentenceList(report)
    finding = (
        Markup("<p>{}</p>").format(sentences.render_paragraph(content.headline))
        if content.author_finding is None
        else render_markdown(content.author_finding)
    )
    study = StudySection(
        number, report.name, report.heading, finding, checks.counts, FAMILYWISE_ERROR_RATE,
        sum(results.replications), results.seed,
    )  # fmt: skip
    environment = create_environment(report.presentation.paths)
    environment.filters["prefix_ids"] = lambda svg, prefix: Markup(prefix_ids(svg, prefix))
    environment.filters["serialise_frames"] = partial(_serialise_frames, report)
    environment.globals["max_table_width"] = MAX_TABLE_WIDTH
    embedded_tables = build_embedded_tables(report, files, study_count)
    html = environment.get_template("study.html").render(
        study=study,
        report=report,
        section=section,
        checks=checks,
        question=sentences.render_paragraph(section.question),
        setup=[(name, sentences.render_paragraph(text)) for name, text in section.setup],
        formulas=[(f, sentences.render_paragraph(f.description)) for f in section.formulas],
        captions=[_render_caption(item, sentences) for item in content.items],
        notes=[sentences.render_paragraph([note]) for note in content.notes],
        sentences=sentences.entries,
        content=content,
        differences=_summarise_differences(report),
        failures=content.failures,
        failures_note=FAILURES_NOTE,
        data=results.facts.get("table"),
        files=files,
        embedded_tables=embedded_tables,
        explore_metadata=build_explore_metadata(report, embedded_tables[".csv"].row_count),
        titles={".csv": "The full table", **{f".{n}.csv": t for n, t in AUXILIARY_TABLES.items()}},
    )
    return replace(
        study,
        sentences=sentences.entries,
        html=html,
        notes=[item.note for item in content.items if item.note],
        preview=_render_preview(environment, number, content.items),
    )


def _render_caption(item: ContentItem, sentences: SentenceList) -> Markup:
    """Render the author's caption as Markdown, or a computed one as sentences."""
    if item.table:
        render = render_markdown if item.table.is_user_defined else sentences.render_paragraph
        return render(item.table.caption)
    if item.caption:
        return render_markdown(item.caption)
    return sentences.render_paragraph(item.figure.caption if item.figure else "")


def _render_preview(
    environment: Environment, study_number: int, items: Sequence[ContentItem]
) -> str:
    """Render the summary's view of the first figure of estimates, or else of the first figure."""
    figures = [item.figure for item in items if item.figure]
    if not figures:
        return ""
    index = next((i for i, figure in enumerate(figures) if figure.parts.has_estimates), 0)
    return environment.get_template("preview.html").render(
        figure=figures[index], study_number=study_number, figure_number=index + 1
    )


def _serialise_frames(report: StudyReport, steps: FigureSteps, prefix: str) -> list[dict[str, str]]:
    return [
        {"svg": prefix_ids(svg, prefix), "key": strip_directories(key, report.presentation.paths)}
        for _, svg, key in steps.frames
    ]


def _summarise_differences(report: StudyReport) -> dict[str, Any] | None:
    """Return template data on paired differences, preferring the main table's measures."""
    results, rows = report.results, report.results.differences
    if rows.empty:
        return None
    selected = rows[rows["measure"].isin(report.table_builder.default_specs[0].measures)]
    selected = results.display_labels.sort_rows(selected if len(selected) else rows)
    comparison_counts = rows["comparison"].value_counts()
    references = (
        results.display_labels.format_level("method", name) for name in rows["reference"].unique()
    )
    return {
        "reference": design_text.join_items(references),
        "comparison_summary": design_text.join_items(
            f"{count:,} {comparison}"
            for comparison, count in comparison_counts.items()
            if comparison
        ),
        "table": format_dataframe(results, selected, MAX_ROWS),
        "is_expanded": len(selected) <= MAX_ROWS // 4,
    }
