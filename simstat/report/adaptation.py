"""Adaptation of user-defined figures and tables to the results that a study has.

Planning rejects names that no study of the kind could have. What remains may still refer to
a method or level that an edit removed. Such an entry is adapted, or else skipped.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pandas as pd

from simstat.core import number_format
from simstat.core.errors import NotApplicableError, SimstatError, is_misspelling, suggest_names
from simstat.figures.distribution_charts import (
    list_histogram_keys,
    requests_pooling,
    resolve_histogram_key,
)
from simstat.planning.result_schema import RUNTIME_COLUMNS, collect_setting_levels
from simstat.report.tables.builder import TableBuilder
from simstat.schema.figure_spec import DISTRIBUTION_TYPES, FigureSpec
from simstat.schema.presentation import matches_any_level
from simstat.schema.table_spec import TableSpec
from simstat.study_results import design_text
from simstat.study_results.model import StudyResults
from simstat.study_results.row_selection import filter_rows


def adapt_figure(results: StudyResults, spec: FigureSpec) -> tuple[FigureSpec, list[str]]:
    """Return `spec` reduced to what `results` have, and the reason for each change.

    Raise `NotApplicableError` if nothing is left to draw, or `spec.x` does not vary.
    """
    spec = _rename_estimand_axis(results, spec)
    if spec.type in DISTRIBUTION_TYPES:
        return spec, _check_distribution_figure(results, spec)
    frames = [results.table, *(results.details.values() if spec.is_built_in else ())]
    reasons = check_filter(results, frames, spec.where)
    rows = filter_rows(results, results.table, spec.where)
    if rows.empty:
        raise NotApplicableError("no result has all of these levels")
    reasons += check_measures(results, rows, spec.measure)
    if spec.is_built_in:
        return spec, reasons
    rows = rows[rows["measure"].isin(spec.measure)]
    if spec.x and (spec.x not in rows or rows[spec.x].nunique() < 2):
        reason = f"x is {spec.x}, which does not vary"
        if spec.type != "lollipop":  # its rows are labelled, so they cannot be misread as x
            raise NotApplicableError(reason)
        reasons.append(reason)
    reasons += _iter_unswept_reasons(rows, [*(spec.series or ()), *(spec.facets or ())])
    measures = tuple(name for name in spec.measure if name in set(rows["measure"]))
    return spec.model_copy(update={"measure": measures, "name": spec.stem}), reasons


def _rename_estimand_axis(results: StudyResults, spec: FigureSpec) -> FigureSpec:
    """Return `spec` with `estimand` in place of the name of the study's `estimand_axis`."""

    def rename(column: Any) -> Any:
        return "estimand" if column and column == results.estimand_axis else column

    roles = {"series": spec.series, "facets": spec.facets}
    update = {role: columns and tuple(map(rename, columns)) for role, columns in roles.items()}
    where = {rename(column): levels for column, levels in spec.where.items()}
    return spec.model_copy(update={**update, "x": rename(spec.x), "where": where})


def _check_distribution_figure(results: StudyResults, spec: FigureSpec) -> list[str]:
    """Return the reason for each part of a curve or histogram that the results lack."""
    where, keys = dict(spec.where), list_histogram_keys(results)
    if spec.of is None and "curves" not in results.details:
        raise NotApplicableError("no method gives an estimate for named estimands")
    if spec.of and resolve_histogram_key(results, spec.of) not in keys:
        _reject_misspellings("key", [spec.of], keys)
        hint = f", only for {design_text.join_items(keys)}" if keys else ""
        raise NotApplicableError(f"no method gives a value for {spec.of}{hint}")
    if spec.of and requests_pooling(results, where):
        del where["estimand"]
    reasons = check_filter(results, [results.table], where)
    rows = filter_rows(results, results.table if spec.of else results.details["curves"], where)
    if rows.empty:
        raise NotApplicableError("no result has all of these levels")
    return [*reasons, *_iter_unswept_reasons(rows, [*(spec.series or ()), *(spec.facets or ())])]


def check_table(table_builder: TableBuilder, spec: TableSpec) -> list[str]:
    """Return the reason for each part of `spec` that the results lack.

    Raise `NotApplicableError` if the table would be empty.
    """
    results, rows = table_builder.results, get_source_rows(table_builder, spec.source)
    reasons = check_filter(results, [rows], spec.where)
    if (rows := filter_rows(results, rows, spec.where)).empty:
        raise NotApplicableError("no result has all of these levels")
    if "measure" in rows:
        reasons += check_measures(results, rows, spec.measures)
    columns = [*spec.rows, *(spec.columns or ()), *spec.mean_over]
    return [*reasons, *_iter_unswept_reasons(rows, columns)]


def get_source_rows(table_builder: TableBuilder, source: str) -> pd.DataFrame:
    """Return the rows of `source`. Raise `NotApplicableError` if it has none."""
    if (rows := table_builder.get_source_rows(source)).empty:
        has_reference = table_builder.results.cells[0].reference is not None
        hint = (
            ", since it has no reference" if source == "differences" and not has_reference else ""
        )
        raise NotApplicableError(f"the study has no {source}{hint}")
    return rows


def check_filter(
    results: StudyResults, frames: Sequence[pd.DataFrame], where: Mapping[str, Any]
) -> list[str]:
    """Return a reason for each column of `where` that lacks some of its requested levels.

    Raise `NotApplicableError` if one lacks them all. A column that none of `frames` has is
    compared with the study's unswept settings.
    """
    reasons = []
    for column, requested in where.items():
        levels = [v for frame in frames if column in frame for v in frame[column].dropna().unique()]
        levels = levels or collect_setting_levels(results.cells).get(column, [])
        if any(matches_any_level([requested], level) for level in levels):  # a vector level
            continue
        values = requested if isinstance(requested, list) else [requested]
        missing = [v for v in values if not any(matches_any_level([v], level) for level in levels)]
        if not missing:
            continue
        if column in RUNTIME_COLUMNS:
            _reject_misspellings(column, missing, levels)
        missing_text = design_text.join_items(map(number_format.format_level, missing), "or")
        reason = f"{column} is never {missing_text} in this study"
        if len(missing) == len(values):
            raise NotApplicableError(reason if levels else f"the study has no {column}")
        reasons.append(reason)
    return reasons


def check_measures(results: StudyResults, rows: pd.DataFrame, measures: Sequence[str]) -> list[str]:
    """Return a reason if `rows` lack some `measures`; raise `NotApplicableError` if all."""
    if not (missing := [name for name in measures if name not in set(rows["measure"])]):
        return []
    all_measures = dict.fromkeys([*results.table["measure"].unique(), *results.measures])
    _reject_misspellings("measure", [m for m in missing if m not in all_measures], [*all_measures])
    reason = f"these results have no {design_text.join_items(missing, 'or')}"
    if len(missing) == len(measures):
        raise NotApplicableError(reason)
    return [reason]


def names_broken_method(results: StudyResults, where: Mapping[str, Any]) -> bool:
    """Return whether `where` selects only methods that never ran, because of an error."""
    if "method" not in where or not any(s.is_systematic for s in results.failure_summaries):
        return False
    rows = filter_rows(results, results.table, {"method": where["method"]})
    counts = rows.loc[rows["measure"] != "failure_rate", "replications"]
    return len(rows) > 0 and not (counts > 0).any()


def _reject_misspellings(column: str, values: Sequence[Any], levels: Sequence[Any]) -> None:
    """Raise `SimstatError` for a misspelt level that planning could not know."""
    names = list(map(str, levels))
    for value in values:
        if is_misspelling(str(value), names):
            raise SimstatError(
                f"the results have no {column} '{value}'. {suggest_names(value, names)}"
            )


def _iter_unswept_reasons(rows: pd.DataFrame, columns: Sequence[str]) -> Iterator[str]:
    return (f"{column} is not swept" for column in dict.fromkeys(columns) if column not in rows)
