"""Notes on the `report` entries that the planned cells already show to be inapplicable.

`simstat check` prints them. A run decides from its results, in `simstat.report.adaptation`.
"""

from collections.abc import Iterator, Mapping
from typing import Any

from simstat.planning.result_schema import RUNTIME_COLUMNS, ResultSchema
from simstat.schema.figure_spec import FigureSpec, sanitise_file_stem
from simstat.schema.report_spec import ReportItem, match_figure_template
from simstat.schema.table_spec import TableSpec
from simstat.schema.value_placeholders import OPTION_KEYS, iter_placeholders


def forecast_report_notes(schema: ResultSchema) -> Iterator[str]:
    """Yield a note for each entry that a run will adapt or skip."""
    reasons_by_subject = {"The finding": _iter_text_reasons(schema.study.finding, schema)}
    for number, item in enumerate(schema.study.report or [], 1):
        name = item.figure_name or item.table_name
        subject = f"The {'figure' if item.figure else 'table'} {name}"
        subject = subject if name else f"The text in entry {number} of the report"
        reasons_by_subject[subject] = _iter_item_reasons(item, schema)
    for subject, reasons in reasons_by_subject.items():
        if text := "; ".join(dict.fromkeys(reasons)):
            yield f"{subject} will be adapted or skipped: {text}."


def _iter_item_reasons(item: ReportItem, schema: ResultSchema) -> Iterator[str]:
    spec, columns = item.figure or item.table, []
    yield from _iter_text_reasons(item.text, schema)
    if isinstance(spec, FigureSpec | TableSpec):
        yield from _iter_filter_reasons(spec.where, schema)
        yield from _iter_text_reasons(spec.caption, schema)
    if isinstance(spec, FigureSpec):
        columns = [spec.x, *(spec.series or ()), *(spec.facets or ())]
    elif isinstance(spec, TableSpec):
        columns = [*spec.rows, *(spec.columns or ()), *spec.mean_over]
    for column in filter(None, columns):
        is_fixed = len(schema.columns.get(column, [])) < 2 and column != "method"
        if is_fixed and column not in ("measure", *RUNTIME_COLUMNS, *schema.automatic_settings):
            yield f"{column} is not swept"
    source = spec.source if isinstance(spec, TableSpec) else item.table
    if source == "differences" and schema.cells[0].reference is None:
        yield "the study has no reference"
    if item.figure and (not isinstance(spec, FigureSpec) or spec.is_built_in):
        yield from _iter_figure_name_reasons(item.figure_name or "", schema)


def _iter_figure_name_reasons(name: str, schema: ResultSchema) -> Iterator[str]:
    for template in () if name in schema.figure_templates else schema.figure_templates:
        is_method = template.endswith("{method}")
        names = schema.columns["method"] if is_method else schema.settings
        parameter = match_figure_template(template, name)
        if parameter and parameter not in {*names, *map(sanitise_file_stem, names)}:
            yield f"the study has no {parameter}"


def _iter_text_reasons(text: str | None, schema: ResultSchema) -> Iterator[str]:
    for placeholder in iter_placeholders(text or ""):
        where = {k: v for k, v in placeholder.arguments.items() if k not in OPTION_KEYS}
        yield from _iter_filter_reasons(where, schema)


def _iter_filter_reasons(where: Mapping[str, Any], schema: ResultSchema) -> Iterator[str]:
    for column, requested in where.items():
        for level in requested if isinstance(requested, list) else [requested]:
            if not (schema.has_level(column, level) or schema.has_level(column, requested)):
                yield f"{column} is never {level} in this study"
