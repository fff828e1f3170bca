"""The results of a finished study."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import pandas as pd

from simstat.core.cell import Cell
from simstat.core.criterion import Criterion
from simstat.core.errors import FailureSummary
from simstat.core.goal import SolveGoal
from simstat.core.rows import AUXILIARY_TABLES
from simstat.core.scenario import NAME_KEY
from simstat.formatting import DisplayLabels
from simstat.inference.measure import Measure
from simstat.study_results.hypothesis import Hypothesis

MAX_SEPARATE_ESTIMANDS = 12


@dataclass(frozen=True)
class StudyResults:
    """The result tables and metadata of one study."""

    cells: Sequence[Cell]
    table: pd.DataFrame  # as in tables/<study>.csv; a missing label is NaN, no verdict is ""
    differences: pd.DataFrame  # the same columns, and `reference`; empty without a reference
    details: Mapping[str, pd.DataFrame]  # `CellSummary.details` of all cells, with their labels
    factors: tuple[str, ...]  # the columns that distinguish cells
    method_settings: tuple[str, ...]  # the columns that distinguish a method's levels
    measures: Mapping[str, Measure]  # built-in; `get_measure` also handles user measures
    facts: Mapping[str, Any]  # `Source.facts`
    seed: int
    replications: Sequence[int]  # the number run in each cell
    notes: Sequence[str] = ()  # diagnostics, such as a precision target missed at `max`
    goal: SolveGoal | None = None  # of `solve`; see the details `solved` and `searches`
    # For the rows of `table` that can be paired, by index: `cell`, `estimate`, `mcse` and a
    # column for each batch. See `comparisons.py`.
    batch_errors: pd.DataFrame = field(default_factory=pd.DataFrame)
    criteria: Mapping[str, Criterion] = field(default_factory=dict)  # the entries of `measures`
    scenario_columns: tuple[str, ...] = ()  # the factors that the config's `scenarios` assigns
    # Filled in after aggregation.
    hypothesis: Hypothesis | None = None  # None if there are no rejection rates
    display_labels: DisplayLabels = field(default_factory=DisplayLabels)
    elapsed_seconds: Sequence[float] = ()  # per cell
    failure_summaries: Sequence[FailureSummary] = ()  # for the terminal, and never published
    # The `where` of the kind's figure that is being built; see simstat.figures.selection.
    figure_filter: Mapping[str, Any] = field(default_factory=dict)

    @property
    def method_columns(self) -> list[str]:
        """The columns that distinguish methods and their levels."""
        return ["method", *self.method_settings]

    @property
    def csv_tables(self) -> dict[str, pd.DataFrame]:
        """The tables that are exported as CSV, keyed by file name suffix."""
        candidates = {**self.details, "differences": self.differences}
        auxiliary = {
            f".{name}.csv": candidates[name]
            for name in AUXILIARY_TABLES
            if len(candidates.get(name, ()))
        }
        return {".csv": self.table, **auxiliary}

    @cached_property
    def cell_labels(self) -> pd.DataFrame:
        """The labels of `cells`, with a row for each."""
        return pd.DataFrame([dict(cell.labels) for cell in self.cells], range(len(self.cells)))

    @cached_property
    def swept_factors(self) -> list[str]:
        """The factors that have more than one level."""
        return self.find_varying_columns(self.factors)

    @cached_property
    def scenario_names(self) -> dict[str, list[str]]:
        """The factor that names scenarios, with the other factors that it fixes.

        That is `scenario`, or else a user's text factor.
        """
        has_user_factors = self.cells[0].settings["kind"] in ("custom", "estimates")
        cells = self.table[self.swept_factors].drop_duplicates()
        for name in sorted(self.swept_factors, key=lambda factor: factor != NAME_KEY):
            is_text = has_user_factors and all(isinstance(level, str) for level in cells[name])
            if is_text or (name == NAME_KEY and not cells[name].hasnans):
                is_fixed = cells.groupby(name).nunique(dropna=False).max() == 1
                if is_fixed.any():
                    return {name: list(is_fixed.index[is_fixed])}
        return {}

    @cached_property
    def group_columns(self) -> list[str]:
        """The columns that define the row groups within which methods are compared."""
        return [*self.swept_factors, *self.find_varying_columns(["estimand"])]

    @property
    def key_columns(self) -> list[str]:
        """The columns that, together with `measure`, identify one row."""
        return [*self.group_columns, *self.method_columns]

    @cached_property
    def estimands(self) -> list[Any]:
        """The distinct named estimands, without the rows across them."""
        rows = self.table[~self.mask_across_rows(self.table)]
        return rows["estimand"].dropna().unique().tolist() if "estimand" in rows else []

    @property
    def has_many_estimands(self) -> bool:
        """Whether the report summarises the estimands by default, instead of showing each."""
        return len(self.estimands) > MAX_SEPARATE_ESTIMANDS

    @property
    def estimand_axis(self) -> str | None:
        """The name of the axis on which the estimands are numbers, if they are."""
        return self.cells[0].settings.get("estimand_axis")

    def mask_across_rows(self, rows: pd.DataFrame) -> pd.Series:
        """Return the mask of `rows` whose measure is across estimands."""
        return rows["measure"].isin([n for n, m in self.measures.items() if m.is_across_estimands])

    def are_across_estimands(self, rows: pd.DataFrame) -> bool:
        return "measure" in rows and bool(self.mask_across_rows(rows).all())

    @cached_property
    def pair_counts(self) -> dict[str, int]:
        """The number of pairs of rows within row groups, by measure."""
        sizes = self.table.groupby(["measure", *self.group_columns], dropna=False).size()
        return dict((sizes * (sizes - 1) // 2).groupby(level=0).sum())

    def get_measure(self, name: str) -> Measure:
        """Return the measure `name`. An unlisted one is user-defined and labelled `name`."""
        return self.measures.get(name) or Measure(name, name)

    def select_rows(self, *measures: str) -> pd.DataFrame:
        """Return the rows of `table` for `measures`."""
        return self.table[self.table["measure"].isin(measures)]

    def find_varying_columns(self, columns: Iterable[str]) -> list[str]:
        """Return those of `columns` that have more than one value in `table`."""
        return [c for c in columns if c in self.table and self.table[c].nunique(dropna=False) > 1]
