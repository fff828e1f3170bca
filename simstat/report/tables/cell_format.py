"""Formatting of results as table cells: precision, flags and replication counts."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from simstat import formatting
from simstat.charts.specs import DEPARTURE
from simstat.core.number_format import format_number, is_missing
from simstat.report.tables.marginal_means import COUNT, FACTOR, LEVEL, MAXIMUM, MINIMUM, PARTIAL
from simstat.report.tables.model import ColumnRole, TableCell, TableColumn
from simstat.schema.table_spec import TableSpec
from simstat.study_results import design_text
from simstat.study_results.hypothesis import HAS_WRONG_SIZE
from simstat.study_results.model import StudyResults
from simstat.study_results.row_selection import compute_reduced_counts, mask_inflated_rows

Record = Mapping[str, Any]

_MAX_FIXED_UNSTABLE = 100
_BUILT_IN_COLUMNS = (
    "method", "estimand", "measure", "term", "reference", "verdict", "comparison", "reason",
    "count", "first", "replay", "replications", "failures", "estimate", "theory", "share",
    "rule", "setting", "median",
)  # fmt: skip


@dataclass(frozen=True)
class NumberFormat:
    """The number format of one measure."""

    multiplier: int = 1  # 100 for a fraction that is shown in percent
    is_percent: bool = False
    decimals: int | None = None  # fixed for all values; if None, set by each MCSE

    def format_estimate(self, value: float, mcse: float) -> str:
        return formatting.format_estimate(
            value * self.multiplier, mcse * self.multiplier, self.choose_decimals(value, mcse)
        )

    def format_like_estimate(self, other: float, value: float, mcse: float) -> str:
        multiplier = self.multiplier
        return formatting.format_like_estimate(
            other * multiplier,
            value * multiplier,
            mcse * multiplier,
            self.choose_decimals(value, mcse),
        )

    def choose_decimals(self, value: float, mcse: float) -> int | None:
        if self.decimals is None and self.is_percent:
            return formatting.choose_percent_decimals(
                value * self.multiplier, mcse * self.multiplier
            )
        return self.decimals


_CellFormatter = Callable[[Record, NumberFormat, TableSpec], TableCell]


def choose_number_formats(
    results: StudyResults, rows: pd.DataFrame, digits: Any
) -> dict[str, NumberFormat]:
    """Return the format of each measure in `rows`. `digits` is the table's `digits` setting."""
    formats = {}
    for name, measure_rows in rows.groupby("measure", sort=False):
        unit = results.get_measure(str(name)).unit
        is_percent = unit in ("share", "percent")
        decimals = digits.get(name) if isinstance(digits, dict) else digits
        if decimals is None and not is_percent:
            decimals = _choose_common_decimals(measure_rows)
        formats[str(name)] = NumberFormat(100 if unit == "share" else 1, is_percent, decimals)
    return formats


def _choose_common_decimals(rows: pd.DataFrame) -> int | None:
    """Return a decimal count that shows every MCSE, or None if the precisions differ much."""
    rows = rows[rows["mcse"] != 0].dropna(subset="estimate")
    row_decimals = list(
        map(formatting.choose_decimals, rows["estimate"], rows["mcse"], strict=True)
    )
    counts = [count for count in row_decimals if count is not None]
    if not counts or None in row_decimals or max(counts) - min(counts) > 1:
        return None
    shows_all_mcses = (rows["mcse"] >= 0.5 * 10.0 ** -min(counts)).all()
    return min(counts) if shows_all_mcses else max(counts)


def build_result_columns(
    headers: tuple[str, ...],
    records: Sequence[Record | None],
    formats: Mapping[str, NumberFormat],
    spec: TableSpec,
) -> list[TableColumn]:
    """Return the estimate column and any count, range and theory columns, under `headers`."""

    def build_column(format_cell: _CellFormatter, role: ColumnRole, subheader: str) -> TableColumn:
        cells = [
            format_cell(r, _adapt_format(formats[r["measure"]], r), spec) if r else TableCell()
            for r in records
        ]
        return TableColumn(headers, cells, role, subheader)

    estimate_header = "Mean" if spec.mean_over else "Estimate"
    columns = [
        build_column(_format_estimate_cell, "number", estimate_header),
        build_column(_format_count_cell, "count", estimate_header),
    ]
    if spec.range:
        columns.append(build_column(_format_range_cell, "text", "Range"))
    if spec.theory:
        columns.append(build_column(_format_theory_cell, "exact", "Theory"))
    return [column for column in columns if any(cell.text for cell in column.cells)]


def _adapt_format(number_format: NumberFormat, row: Record) -> NumberFormat:
    """Drop fixed decimals for a large unstable value, whose digits would widen its column."""
    is_large = abs(row["estimate"]) >= _MAX_FIXED_UNSTABLE or row["mcse"] >= _MAX_FIXED_UNSTABLE
    is_extreme = row["verdict"] == "unstable" and is_large
    return replace(number_format, decimals=None) if is_extreme else number_format


def _format_estimate_cell(row: Record, number_format: NumberFormat, spec: TableSpec) -> TableCell:
    text = number_format.format_estimate(row["estimate"], row["mcse"])
    if not spec.mcse:
        text = formatting.strip_mcse(text)
    flags = {1: ["above"], -1: ["below"]}.get(row[DEPARTURE], []) if spec.marks else []
    if row[HAS_WRONG_SIZE]:
        flags = [*flags, "wrong-size"]
    if row["verdict"] == "unstable" or (row["verdict"] == "disagrees" and not spec.theory):
        flags = [*flags, row["verdict"]]
    return TableCell(text, tuple(flags))


def _format_count_cell(row: Record, number_format: NumberFormat, spec: TableSpec) -> TableCell:
    counts = [] if is_missing(row[COUNT]) else [f"{int(row[COUNT]):,}"]
    counts += [row[PARTIAL]] if row.get(PARTIAL) else []
    return TableCell(f"[{'; '.join(counts)}]" if counts else "")


def _format_range_cell(row: Record, number_format: NumberFormat, spec: TableSpec) -> TableCell:
    if not row.get(MINIMUM, 0) < row.get(MAXIMUM, 0):
        return TableCell()
    bounds = (row[MINIMUM], row[MAXIMUM])
    if number_format.is_percent or spec.digits is not None:
        return TableCell(
            " to ".join(
                number_format.format_like_estimate(e, row["estimate"], row["mcse"]) for e in bounds
            )
        )
    return TableCell(" to ".join(format_number(bound, 2) for bound in bounds))


def _format_theory_cell(row: Record, number_format: NumberFormat, spec: TableSpec) -> TableCell:
    if is_missing(row["theory"]):
        return TableCell()
    has_verdict = row["verdict"] in ("agrees", "inconclusive", "disagrees")
    text = number_format.format_like_estimate(row["theory"], row["estimate"], row["mcse"])
    return TableCell(text, (row["verdict"],) if has_verdict else ())


def format_result(
    results: StudyResults, rows: pd.DataFrame, decimals: int | None = None, show_mcse: bool = True
) -> str:
    """Format the single row of `rows`: "94.6% (0.5) [from 1,370 replications]"."""
    row = rows.iloc[0]
    scale = {"share": 1, "percent": 100}.get(results.get_measure(row["measure"]).unit)
    if scale:
        text = formatting.format_percent(row["estimate"] / scale, row["mcse"] / scale, decimals)
    else:
        text = formatting.format_estimate(row["estimate"], row["mcse"], decimals)
    text = text if show_mcse else formatting.strip_mcse(text)
    count = compute_reduced_counts(results, rows).iloc[0]
    remarks = (
        [] if is_missing(count) else [f"from {design_text.format_count(count, 'replication')}"]
    )
    remarks += ["unstable"] if row.get("verdict") == "unstable" else []
    remarks += ["size too large"] if mask_inflated_rows(results, rows)[0] else []
    return f"{text} [{', '.join(remarks)}]" if remarks else text


def build_precision_note(
    results: StudyResults, columns: Sequence[TableColumn], is_averaged: bool = False
) -> str:
    """Return the table note that explains the brackets and gives the replication count."""
    texts = [cell.text for c in columns if c.role == "number" for cell in c.cells]
    has_counts = any(column.role == "count" for column in columns)
    has_mcses = any("(" in text for text in texts)
    sentences = ["Monte Carlo standard errors are in brackets."] if has_mcses else []
    if results.goal and not has_counts:
        sentences.append(f"Each answer had a budget of {results.goal.budget:,} replications.")
    elif max(results.replications) > 1:
        minimum_clause = "the fewest in any cell, " if is_averaged else ""
        count_clause = (
            f"; a count in square brackets is {minimum_clause}for a number that rests on fewer"
        )
        replications_text = design_text.describe_replications(results)
        sentences.append(f"The study ran {replications_text}{count_clause if has_counts else ''}.")
    return " ".join(sentences)


def format_column_header(results: StudyResults, column: str) -> str:
    """Return the header of the label column `column`."""
    text = {FACTOR: "Factor", LEVEL: "Level"}.get(column) or results.display_labels.format_setting(
        column
    )
    user_columns = (*results.factors, *results.method_settings)
    is_built_in = column in _BUILT_IN_COLUMNS and column not in user_columns
    return text.capitalize() if is_built_in and text == column else text


def format_label_cell(results: StudyResults, column: str, value: Any) -> str:
    """Return the label of `value`, with "(%)" after a measure that is shown in percent."""
    if is_missing(value):
        return ""
    if column != "measure":
        return results.display_labels.format_level(column, value)
    text = results.display_labels.format_measure_heading(value)
    is_percent = results.get_measure(value).unit in ("share", "percent")
    return f"{text} (%)" if is_percent and "%" not in text else text
