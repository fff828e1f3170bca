"""Validation of a config's texts, labels, figures and tables, before any job runs.

Only what no study of the kind could have is an error. An entry that refers to a method or
level that this study lacks is adapted or skipped later, by `simstat.report.adaptation`.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from simstat.core.errors import ConfigIssue, KeyPath, SimstatError, is_misspelling, suggest_names
from simstat.core.goal import SOLVE_FIGURES
from simstat.core.rows import AUXILIARY_TABLES
from simstat.planning.label_validation import validate_labels
from simstat.planning.result_schema import RUNTIME_COLUMNS, ResultSchema
from simstat.schema.figure_spec import (
    DISTRIBUTION_TYPES,
    FigureSpec,
    name_measure_figure,
    sanitise_file_stem,
)
from simstat.schema.report_spec import ReportItem, match_figure_template
from simstat.schema.table_spec import STANDARD_TABLES, TableSpec
from simstat.schema.value_placeholders import OPTION_KEYS, ValuePlaceholder, iter_placeholders
from simstat.studies import registry

Errors = Iterator[tuple[KeyPath, str]]  # an empty message means no error


def validate_study_presentation(schema: ResultSchema) -> list[ConfigIssue]:
    """Return the errors in a study's `finding`, `labels` and `report`."""
    study = schema.study
    errors = [
        *_prefix_errors(("finding",), _validate_text(study.finding, {"": schema})),
        *_prefix_errors(("labels",), validate_labels(study.labels, [schema])),
        *_prefix_errors(("report",), _validate_report_items(study.report or [], schema)),
    ]
    return [ConfigIssue(key_path, message) for key_path, message in errors if message]


def validate_top_level_presentation(
    text: str, labels: Mapping[str, Any], schemas: Mapping[str, ResultSchema]
) -> list[ConfigIssue]:
    """Return the errors in the top-level `text` and `labels` of a config."""
    errors = [
        *_prefix_errors(("text",), _validate_text(text, schemas)),
        *_prefix_errors(("labels",), validate_labels(labels, [*schemas.values()], True)),
    ]
    return [ConfigIssue(key_path, message) for key_path, message in errors if message]


def _prefix_errors(prefix: KeyPath, errors: Errors) -> Errors:
    return (((*prefix, *key_path), message) for key_path, message in errors)


def _validate_report_items(items: Sequence[ReportItem], schema: ResultSchema) -> Errors:
    used_names = set()
    for index, item in enumerate(items):
        yield from _prefix_errors((index, "text"), _validate_text(item.text, {"": schema}))
        if item.figure:
            yield from _prefix_errors((index, "figure"), _validate_figure(item.figure, schema))
        if item.table:
            yield from _prefix_errors((index, "table"), _validate_table(item.table, schema))
        item_type = "figure" if item.figure else "table" if item.table else "entry"
        name = item.figure_name or item.table_name or "default"
        if not item.text and (item_type, name.casefold()) in used_names:
            yield (
                (index, item_type),
                f"a second {item_type} is called '{name}'. Rename or remove one.",
            )
        if not item.text:
            used_names.add((item_type, name.casefold()))


def _validate_figure(spec: FigureSpec | str, schema: ResultSchema) -> Errors:
    if isinstance(spec, str):
        yield (), _validate_figure_name(spec, schema)
        return
    if spec.is_built_in:
        yield ("name",), _validate_figure_name(spec.stem, schema)
    if spec.type in ("zip", *DISTRIBUTION_TYPES) and not schema.study.exports_replications:
        noun = "zip plot" if spec.type == "zip" else spec.type
        yield ("type",), f"a {noun} needs single replications, which this kind does not keep."
        return
    if spec.type == "curve" and "estimand_axis" not in schema.cells[0].settings:
        yield ("type",), "a curve needs the study's `estimand_axis`, as in `estimand_axis: time`."
    if spec.of:
        yield ("of",), schema.validate_result_key(spec.of)
    yield from ((("measure",), schema.validate_measure(name)) for name in spec.measure)
    roles = {"x": [spec.x] if spec.x else [], "series": spec.series, "facets": spec.facets}
    yield from _validate_column_roles(roles, schema)
    yield from _validate_row_filter(spec.where, schema)
    yield from _prefix_errors(("caption",), _validate_text(spec.caption, {"": schema}))


def _validate_figure_name(name: str, schema: ResultSchema) -> str:
    templates = schema.figure_templates
    if name in (*templates, *SOLVE_FIGURES, *map(name_measure_figure, schema.study.measures)):
        return ""
    for template in templates:
        if parameter := match_figure_template(template, name):
            is_method = template.endswith("{method}")
            settings = {sanitise_file_stem(setting) for setting in schema.settings}
            if is_method and not schema.validate_level("method", parameter):
                return ""
            if not is_method and (parameter in settings or not schema.validate_column(parameter)):
                return ""
    valid_names = [
        template.format(method=method.name, setting=sanitise_file_stem(column))
        for template in templates
        for method in schema.methods
        for column in (method.columns.values() if "{setting}" in template else [""])
    ]
    hint = suggest_names(name, SOLVE_FIGURES if schema.study.solve else valid_names)
    return f"this study has no figure '{name}'. {hint}"


def _validate_table(spec: TableSpec | str, schema: ResultSchema) -> Errors:
    if isinstance(spec, str):
        if spec not in (valid_names := [*STANDARD_TABLES, *_list_table_sources(schema)]):
            yield (), f"this study has no table '{spec}'. {suggest_names(spec, valid_names)}"
        return
    yield ("source",), _validate_table_source(spec.source, schema)
    yield from ((("measures",), schema.validate_measure(name)) for name in spec.measures)
    yield from _validate_column_roles(
        {"rows": spec.rows, "columns": spec.columns, "mean_over": spec.mean_over}, schema
    )
    for name in {"measure", "method", *RUNTIME_COLUMNS} & {*spec.mean_over}:
        yield ("mean_over",), f"only settings can be averaged over, not {name}."
    for key in ("margins", "range"):
        if getattr(spec, key) and not spec.mean_over:
            yield (key,), "needs means. Add mean_over, with the settings to average over."
    for name in spec.digits if isinstance(spec.digits, dict) else ():
        yield ("digits", name), schema.validate_measure(name)
    yield from _validate_row_filter(spec.where, schema)
    yield from _prefix_errors(("caption",), _validate_text(spec.caption, {"": schema}))


def _list_table_sources(schema: ResultSchema) -> list[str]:
    """Return the valid table sources. This imports pandas, so check common names first."""
    return [
        *AUXILIARY_TABLES,
        *registry.import_kind_module(schema.inputs.kind_package, "report.tables").SOURCES,
    ]


def _validate_table_source(name: str, schema: ResultSchema) -> str:
    if name in ("results", *AUXILIARY_TABLES) or name in _list_table_sources(schema):
        return ""
    return (
        f"unknown source '{name}'. {suggest_names(name, ['results', *_list_table_sources(schema)])}"
    )


def _validate_column_roles(
    roles: Mapping[str, Iterable[str] | None], schema: ResultSchema
) -> Errors:
    role_by_column: dict[str, str] = {}
    for role, columns in roles.items():
        for column in columns or ():
            yield (role,), schema.validate_column(column)
            # A column may be both `x` and `series`, to colour the methods along an axis.
            if (first_role := role_by_column.setdefault(column, role)) != role and {
                role,
                first_role,
            } != {
                "x",
                "series",
            }:
                yield (role,), f"{column} is under '{first_role}' too. Keep it in one place."


def _validate_row_filter(where: Mapping[str, Any], schema: ResultSchema) -> Errors:
    for column, requested in _drop_absent_method_settings(where, schema).items():
        yield ("where", column), schema.validate_level(column, requested)


def _drop_absent_method_settings(
    where: Mapping[str, Any], schema: ResultSchema
) -> Mapping[str, Any]:
    """Return only the `method` of `where` if the study lacks it, as its settings are unknown."""
    method = where.get("method")
    is_absent = isinstance(method, str) and not schema.has_level("method", method)
    return {"method": method} if is_absent else where


def _validate_text(text: str | None, schemas: Mapping[str, ResultSchema]) -> Errors:
    """Yield the errors in the placeholders of `text`.

    `schemas` has every study by name for top-level text, or one study under the key "".
    """
    try:
        for placeholder in iter_placeholders(text or ""):
            if message := _validate_placeholder(placeholder, schemas):
                yield (), f"{placeholder.source_text}: {message}"
    except SimstatError as error:
        yield (), str(error)


def _validate_placeholder(
    placeholder: ValuePlaceholder, schemas: Mapping[str, ResultSchema]
) -> str:
    arguments, study_name = dict(placeholder.arguments), next(iter(schemas))
    if study_name:
        if schemas.keys() - {study_name} and "study" not in arguments:
            return f'there are several studies. Add study="{study_name}", or another\'s name.'
        if (study_name := arguments.pop("study", study_name)) not in schemas:
            message = f"there is no study '{study_name}'. {suggest_names(study_name, schemas)}"
            return message if is_misspelling(study_name, schemas) else ""
    schema = schemas[study_name]
    options = {
        key: arguments.pop(key)
        for key in OPTION_KEYS
        if key in arguments.keys() - schema.columns.keys()
    }
    if not re.fullmatch(r"\d|1[0-5]", options.get("digits", "0")):
        return "digits counts decimals, from 0 to 15."
    if options.get("mcse", "true").lower() not in ("true", "false"):
        return "mcse is true or false."
    errors = [
        _validate_table_source(options.get("source", "results"), schema),
        schema.validate_measure(placeholder.measure),
        *(message for _, message in _validate_row_filter(arguments, schema)),
    ]
    return next(filter(None, errors), "")
