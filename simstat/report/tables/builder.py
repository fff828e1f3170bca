"""Construction of a study's default and user-defined tables from their specs."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import pandas as pd

from simstat.charts.specs import BOUNDS, TARGET, get_label_columns
from simstat.report.tables import auxiliary
from simstat.report.tables.from_dataframe import format_dataframe
from simstat.report.tables.model import FormattedTable
from simstat.report.tables.pivot import MAX_ROWS, pivot_results
from simstat.schema.table_spec import DESIGN_TABLE, TableSpec
from simstat.study_results import design_text
from simstat.study_results.model import StudyResults
from simstat.study_results.row_selection import filter_rows

_RESULT_COLUMNS = {
    "measure", "estimate", "mcse", "low", "high", "theory", "verdict", "replications", "failures",
    TARGET, *BOUNDS, "comparison",
}  # fmt: skip


@dataclass(frozen=True)
class TableBuilder:
    """Builds formatted tables from a study's results."""

    results: StudyResults
    kind_module: Any  # the kind's module of table specs

    @cached_property
    def default_specs(self) -> list[TableSpec]:
        """The kind's table specs, the main table first, then any coefficient table."""
        return list(
            auxiliary.iter_default_specs(self.results, self.kind_module.build_tables(self.results))
        )

    def get_source_rows(self, name: str) -> pd.DataFrame:
        """Return the rows of the table source `name`."""
        sources = {
            "results": lambda results: results.table,
            **auxiliary.SOURCES,
            **self.kind_module.SOURCES,
        }
        rows = sources[name](self.results)
        return auxiliary.append_solutions(self.results, rows) if name == "results" else rows

    def build_table(self, spec: TableSpec) -> FormattedTable:
        """Select and format the rows that `spec` describes."""
        rows = filter_rows(self.results, self.get_source_rows(spec.source), spec.where)
        if "measure" in rows and spec.measures:
            rows = rows[rows["measure"].isin(spec.measures)]
            rows = rows.sort_values(
                "measure", key=lambda column: column.map(spec.measures.index), kind="stable"
            )
        if rows.empty:
            return FormattedTable()
        if (
            "measure" not in rows
            or set(rows.columns.drop(get_label_columns(rows))) - _RESULT_COLUMNS
        ):
            if not (spec.source == DESIGN_TABLE and self.results.scenario_columns):
                rows = self.results.display_labels.sort_rows(rows)
            return format_dataframe(self.results, rows, MAX_ROWS, spec)
        results = auxiliary.add_source_measures(
            self.results, spec.source, getattr(self.kind_module, "MEASURES", {})
        )
        table = pivot_results(results, rows, spec)
        missing_measures = [m for m in spec.measures if m not in set(rows["measure"])]
        if not missing_measures:
            return table
        missing_text = design_text.join_items(
            map(self.results.display_labels.format_measure, missing_measures), "or"
        )
        return replace(table, note=f"{table.note} These rows have no {missing_text}.".strip())
