"""Verdict counts of a study's theory checks, and tables of the rows that do not agree."""

from dataclasses import dataclass, replace
from typing import Self

import pandas as pd

from simstat.charts.specs import get_label_columns
from simstat.core import number_format
from simstat.report.tables.cell_format import Record, format_result
from simstat.report.tables.from_dataframe import format_dataframe
from simstat.report.tables.model import FormattedTable
from simstat.study_results import design_text
from simstat.study_results.model import StudyResults
from simstat.study_results.row_groups import has_match

_PROBLEM_VERDICTS = ("disagrees", "inconclusive", "unstable")  # by decreasing severity
MAX_ROWS = 30
_CAUSE_DESCRIPTIONS = {
    "moments": "a moment that it needs is infinite",
    "tails": "the tails are too heavy for this many replications",
}
_RESULT_COLUMNS = ["measure", "estimate", "mcse", "theory", "replications", "failures"]


@dataclass(frozen=True)
class TheoryChecks:
    counts: dict[str, int]  # by verdict
    tables: dict[str, FormattedTable]  # for each verdict except `agrees`

    @classmethod
    def from_results(cls, results: StudyResults) -> Self:
        frames = [results.table, results.differences]
        counts = {
            v: sum(int((f["verdict"] == v).sum()) for f in frames)
            for v in (*_PROBLEM_VERDICTS, "agrees")
        }
        label_columns = get_label_columns(results.differences)
        problem_frames = [frame[frame["verdict"].isin(_PROBLEM_VERDICTS)] for frame in frames]
        rows = pd.concat(problem_frames, ignore_index=True)[
            [*label_columns, *_RESULT_COLUMNS, "verdict"]
        ]
        rows_by_verdict = {
            verdict: rows[rows["verdict"] == verdict] for verdict in _PROBLEM_VERDICTS
        }
        tables = {
            v: _build_discrepancy_table(results, rows_by_verdict[v])
            for v in ("disagrees", "inconclusive")
        }
        return cls(
            counts,
            {**tables, "unstable": _build_unstable_table(results, rows_by_verdict["unstable"])},
        )


def _build_discrepancy_table(results: StudyResults, rows: pd.DataFrame) -> FormattedTable:
    """Tabulate `rows` by decreasing |estimate − theory| / MCSE."""
    z_scores = (rows["estimate"] - rows["theory"]) / rows["mcse"]
    order = z_scores.abs().sort_values(ascending=False, kind="stable").index
    rows = rows.drop(columns="verdict").assign(**{"Gap in MCSEs": z_scores.round(1)})
    return _add_paired_note(format_dataframe(results, rows.loc[order], MAX_ROWS), rows)


def _build_unstable_table(results: StudyResults, rows: pd.DataFrame) -> FormattedTable:
    """Tabulate the unstable measures of each method and cell, with causes and alternatives."""
    label_columns, labels = get_label_columns(rows), results.display_labels
    if rows.empty:
        return FormattedTable()
    # The differences of an unstable method are unstable too, so listing them is redundant.
    method_rows = rows[rows["reference"].isna()]
    grouped = (method_rows if len(method_rows) else rows).groupby(
        label_columns, sort=False, dropna=False
    )["measure"]
    groups = labels.sort_rows(grouped.agg(list).reset_index())
    descriptions = [
        {
            "Unstable": ", ".join(map(labels.format_measure, group["measure"])),
            "Why": _describe_instability(results, group),
            "Read instead": "; ".join(_format_robust_alternatives(results, group)) or None,
        }
        for group in groups.head(MAX_ROWS).to_dict("records")
    ]
    frame = groups[label_columns].join(pd.DataFrame(descriptions, groups.index[:MAX_ROWS]))
    table = _add_paired_note(format_dataframe(results, frame, MAX_ROWS), groups)
    if 0 < len(method_rows) < len(rows):
        extra_note = f"The other {len(rows) - len(method_rows):,} are paired differences."
        return replace(table, note=f"{table.note} {extra_note}".strip())
    return table


def _describe_instability(results: StudyResults, group: Record) -> str | None:
    causes = results.details.get("unstable", pd.DataFrame(columns=["measure"]))
    causes = causes[causes["measure"].isin(group["measure"])]
    causes = _select_group_rows(causes, group)
    if causes.empty:
        return None
    reasons = [
        text for cause, text in _CAUSE_DESCRIPTIONS.items() if cause in set(causes["cause"])
    ][:1]
    attributed = causes[causes["share"].notna() & (causes["influential_count"] > 0)]
    if len(attributed):
        row = attributed.loc[attributed["share"].idxmax()]
        subject = design_text.format_count(row["influential_count"], "replication")
        subject += f" (no. {row['replication_ids']})" if row["replication_ids"] else ""
        verb = design_text.pluralise(row["influential_count"], "lies", "lie")
        reasons.append(f"{subject} {verb} far from the rest")
    return "; ".join(reasons) or "a few replications dominate"


def _format_robust_alternatives(results: StudyResults, group: Record) -> list[str]:
    if not number_format.is_missing(group["reference"]):
        return []
    alternatives = (results.get_measure(name).robust for name in group["measure"])
    rows = results.select_rows(*(measure.name for measure in alternatives if measure))
    rows = _select_group_rows(rows, group)
    return [
        f"{results.display_labels.format_measure(row['measure'])} "
        f"{format_result(results, rows.loc[[index]])}"
        for index, row in rows[rows["verdict"] != "unstable"].iterrows()
    ]


def _select_group_rows(rows: pd.DataFrame, group: Record) -> pd.DataFrame:
    label_columns = [column for column in group if column in rows and column != "measure"]
    return rows[has_match(rows, pd.DataFrame([group]), label_columns)]


def _add_paired_note(table: FormattedTable, rows: pd.DataFrame) -> FormattedTable:
    if rows["reference"].isna().all():
        return table
    note = "A row with a reference is a paired difference: its method minus that one."
    return replace(table, note=f"{table.note} {note}".strip())
