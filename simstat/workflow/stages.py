"""The stages from a study's simulations to the page. Each reads its predecessors' files.

They run in the config's directory, and import heavy libraries only where they use them.
"""

import functools
import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from simstat.cache import store
from simstat.core.errors import ConfigError, NotApplicableError, SimstatError
from simstat.core.hashing import hash_file
from simstat.core.path_redaction import key_by_file_name
from simstat.planning.plan import Plan, StudyPlan
from simstat.schema.value_placeholders import ValuePlaceholder, substitute_placeholders
from simstat.studies import registry
from simstat.workflow.run_summary import RunSummary
from simstat.workflow.stage_manifest import (
    PUBLIC_DIRECTORY,
    StageManifest,
    build_cache_changed_error,
    get_document_name,
    list_public_files,
    write_public_files,
    write_stage_directory,
)
from simstat.workflow.staleness import STUDY_STAGES, Step, serialise_page_settings
lazy from simstat.report.document.document_files import export_documents
lazy from simstat.report.document.markdown_document import build_document
lazy from simstat.report.study_content import StudyContent
lazy from simstat.workflow.provenance import collect_cited_versions, collect_provenance

if TYPE_CHECKING:
    from simstat.findings.section import Section
    from simstat.plotting.rendered_figure import FigureSteps, RenderedImage
    from simstat.plotting.style import Theme
    from simstat.report.html.page import StudySection
    from simstat.report.study_report import StudyReport
    from simstat.study_results.model import StudyResults

_RESULTS_FILE, _TABLES_FILE, _FIGURES_FILE = "results.pickle", "tables.pickle", "figures.pickle"
HEADLINES_FILE = "headlines.json"


def run_stage(step: Step, plan: Plan) -> None:
    """Run `step`, and write its stage directory and manifest."""
    directory = step.get_directory(plan)
    with write_stage_directory(directory, step.compute_key(plan)):
        if step.stage == "page":
            write_page(plan, directory)
        elif step.stage == "document":
            write_documents(plan, directory)
        else:
            write_stage = {
                "results": write_results,
                "tables": write_tables,
                "figures": write_figures,
            }[step.stage]
            write_stage(plan, plan.studies[step.study], directory)


@contextmanager
def _prepend_failures(study_report: StudyReport) -> Iterator[None]:
    """Prefix a `ConfigError` with systematic method failures, which explain missing rows."""
    try:
        yield
    except ConfigError as error:
        summaries = study_report.results.failure_summaries
        causes = [summary.message for summary in summaries if summary.is_systematic]
        if not causes:
            raise
        raise SimstatError("\n".join([*causes, str(error)])) from None


def write_results(plan: Plan, study: StudyPlan, directory: Path) -> None:
    """Write the measures and verdicts of `study`, and export its replications if it has any."""
    from simstat.aggregation.replication_export import export_replications
    from simstat.aggregation.result_tables import build_study_results

    study_results = store.write_entry(directory / _RESULTS_FILE, build_study_results(study))
    RunSummary.from_results(study.name, study_results).write_json(directory)
    if study.exports_replications:
        export_replications(study, get_replications_path(plan, study))


def write_tables(plan: Plan, study: StudyPlan, directory: Path) -> None:
    """Write the table files of `study`, and store its tables for the page."""
    from simstat.report.export.table_files import export_table_files

    study_report = _load_study_report(plan, study)
    with _prepend_failures(study_report):
        write_public_files(directory, export_table_files(study_report))
    store.write_entry(directory / _TABLES_FILE, study_report.table_bodies)
    _load_section(plan, study, study_report)  # cached for the page, in parallel with the figures


def write_figures(plan: Plan, study: StudyPlan, directory: Path) -> None:
    """Render the figures of `study`, and write them in each format of `plan`."""
    from simstat.plotting.cached_render import render_figures
    from simstat.report.figure_steps import add_figure_steps

    def get_or_render(key: str, render: Callable[[], RenderedImage]) -> RenderedImage:
        return store.get_or_compute(store.get_entry_path("figures", key), render)

    def get_or_render_steps(key: str, render: Callable[[], FigureSteps]) -> FigureSteps:
        results_hash = hash_file(Step("results", study.name).get_directory(plan) / _RESULTS_FILE)
        path = store.get_entry_path("figures", results_hash, repr(theme), key)
        return store.get_or_compute(path, render)

    study_report = _load_study_report(plan, study)
    theme = build_theme(study_report)
    with _prepend_failures(study_report):
        rendered = render_figures(study_report.figures, plan.figure_formats, theme, get_or_render)
        rendered = add_figure_steps(study_report, rendered, theme, get_or_render_steps)
    store.write_entry(directory / _FIGURES_FILE, rendered)
    files = {
        f"figures/{study.name}/{figure.name}.{file_format}": content
        for figure in rendered
        for file_format, content in figure.files.items()
    }
    write_public_files(directory, files)


def write_page(plan: Plan, directory: Path) -> None:
    """Write the page, its provenance and the timings.

    Every part that needs pandas is cached, so an edit to the title does not import it.
    """
    from simstat.report.html.page import render_page

    seconds, timings_csv = _load_timings(plan)
    provenance = collect_provenance(plan, seconds)
    sections = [
        _load_study_page(plan, study, i) for i, study in enumerate(plan.studies.values(), 1)
    ]
    (directory / HEADLINES_FILE).write_text(
        json.dumps([[section.heading, section.finding] for section in sections])
    )
    record = provenance | {"data": key_by_file_name(provenance["data"])}
    opening_text, opening_notes = _render_opening_text(plan)
    study_notes = [f"{section.name}: {note}" for section in sections for note in section.notes]
    RunSummary({}, [*opening_notes, *study_notes]).write_json(directory)
    sentences = {section.name: section.sentences for section in sections}
    public_contents = {
        "findings.json": json.dumps(sentences, ensure_ascii=False).encode() + b"\n",
        "index.html": render_page(plan.title, opening_text, sections, provenance, opening_notes),
        "provenance.json": json.dumps(record, indent=2, ensure_ascii=False).encode() + b"\n",
        "timings.csv": timings_csv,
    }
    write_public_files(directory, public_contents)


def write_documents(plan: Plan, directory: Path) -> None:
    """Write the report in each of `plan.document_formats`."""
    studies = [_load_study_content(plan, study) for study in plan.studies.values()]
    opening_text, _ = _render_opening_text(plan)
    document = build_document(plan.title, opening_text, studies, collect_cited_versions(plan))
    files, notes = export_documents(document, plan.document_formats)
    RunSummary({}, notes).write_json(directory)
    write_public_files(directory, {get_document_name(name): files[name] for name in files})


def _load_timings(plan: Plan) -> tuple[float, bytes]:
    """Return the elapsed seconds of all simulations, and the contents of timings.csv."""

    def compute_timings() -> tuple[float, bytes]:
        from simstat.report.export.csv import export_csv
        from simstat.report.timings import build_timings_table

        results_by_study = {
            name: load_study_results(plan, study) for name, study in plan.studies.items()
        }
        return sum(
            sum(results.elapsed_seconds) for results in results_by_study.values()
        ), export_csv(build_timings_table(results_by_study))

    manifests = [
        (name, StageManifest.from_directory(Step("results", name).get_directory(plan)))
        for name in plan.studies
    ]
    return store.get_or_compute(
        store.get_entry_path("sections", "timings", repr(manifests)), compute_timings
    )


def _render_opening_text(plan: Plan) -> tuple[str, Sequence[str]]:
    """Return the top-level `text` with placeholders filled, and notes on what is skipped.

    Only the studies that the placeholders name are loaded.
    """

    @functools.cache
    def get_report(name: str) -> StudyReport:
        return _load_study_report(plan, plan.studies[name])

    def format_placeholder(placeholder: ValuePlaceholder) -> str:
        from simstat.report.values import format_placeholder

        keys = dict(placeholder.arguments)
        study = keys.pop("study", next(iter(plan.studies)))
        if study not in plan.studies:
            raise NotApplicableError(f"{placeholder.source_text}: there is no study {study}")
        with _prepend_failures(get_report(study)):
            try:
                return format_placeholder(
                    get_report(study).table_builder, replace(placeholder, arguments=keys)
                )
            except SimstatError as error:
                raise ConfigError(f"{plan.text_location}: {error}") from None

    try:
        return substitute_placeholders(plan.text, format_placeholder), plan.notes
    except NotApplicableError as error:
        return "", [f"The opening text is skipped: {error}.", *plan.notes]


def _load_study_page(plan: Plan, study: StudyPlan, number: int) -> StudySection:
    """Return the rendered section of `study`, cached so that an edit renders only that study."""
    directories = {stage: Step(stage, study.name).get_directory(plan) for stage in STUDY_STAGES}
    study_count = len(plan.studies)

    def render_section() -> StudySection:
        from simstat.report.html.study_section import render_study_section

        table_paths = list_public_files(directories["tables"])
        files = {name: path.read_bytes() for name, (path, _) in table_paths.items()}
        return render_study_section(_load_study_content(plan, study), files, number, study_count)

    manifests = [
        repr(StageManifest.from_directory(directory)) for directory in directories.values()
    ]
    return store.get_or_compute(
        store.get_entry_path(
            "sections", serialise_page_settings(study), manifests, number, study_count
        ),
        render_section,
    )


def _load_study_content(plan: Plan, study: StudyPlan) -> StudyContent:
    study_report = _load_study_report(plan, study)
    tables_path = Step("tables", study.name).get_directory(plan) / _TABLES_FILE
    study_report.table_bodies.update(_read_stage_file(tables_path))
    section = _load_section(plan, study, study_report)
    figures = _read_stage_file(Step("figures", study.name).get_directory(plan) / _FIGURES_FILE)
    with _prepend_failures(study_report):
        return StudyContent.from_report(study_report, section, figures)


def _load_study_report(plan: Plan, study: StudyPlan) -> StudyReport:
    return build_study_report(study, load_study_results(plan, study))


def _load_section(plan: Plan, study: StudyPlan, study_report: StudyReport) -> Section:
    """Return the findings of `study`, cached by its results and display labels.

    They are slow to compute, and do not depend on the author's text.
    """
    results_hash = hash_file(Step("results", study.name).get_directory(plan) / _RESULTS_FILE)
    label_settings = replace(
        study.presentation, finding=None, report=(), style={}, table_formats=()
    )
    cache_path = store.get_entry_path("sections", results_hash, repr(label_settings))
    return store.get_or_compute(
        cache_path,
        lambda: registry.import_kind_module(study.inputs.kind_package, "report").build_section(
            study_report.results
        ),
    )


def load_study_results(plan: Plan, study: StudyPlan) -> StudyResults:
    return _read_stage_file(Step("results", study.name).get_directory(plan) / _RESULTS_FILE)


def get_replications_path(plan: Plan, study: StudyPlan) -> Path:
    directory = Step("results", study.name).get_directory(plan)
    return directory / PUBLIC_DIRECTORY / "replications" / f"{study.name}.parquet"


def build_theme(study_report: StudyReport) -> Theme:
    from simstat.plotting.style import Theme

    return Theme(study_report.results.display_labels, study_report.style)


def build_study_report(study: StudyPlan, results: StudyResults) -> StudyReport:
    """Combine `results` with the presentation settings of `study`."""
    from simstat.aggregation.display_labels import attach_display_labels
    from simstat.report.study_report import StudyReport

    metadata = study.name, study.kind, study.title, study.aim, study.config_excerpt
    return StudyReport(*metadata, attach_display_labels(results, study), study.presentation)


def _read_stage_file(path: Path) -> Any:
    if (value := store.read_entry(path)) is None:
        raise build_cache_changed_error()
    return value
