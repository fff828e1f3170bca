"""The structure of a design: its listed scenarios, and the factors that they are crossed with."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from statistics import mode
from typing import Any

import pandas as pd

from simstat.core.number_format import is_missing
from simstat.formatting import DisplayLabels
from simstat.study_results.model import StudyResults

Levels = Mapping[str, Any]  # one scenario's level of each factor, or None if it lacks the factor

_MIN_CONNECTED_FRACTION = 2 / 3  # of the scenarios, for a factor to be the x axis of a line chart


def _count_combinations(rows: pd.DataFrame, columns: Sequence[str]) -> int:
    return len(rows[list(columns)].drop_duplicates()) if columns else 1


def _is_crossed(rows: pd.DataFrame, columns: Sequence[str]) -> bool:
    level_counts = rows[list(columns)].nunique(dropna=False)
    return _count_combinations(rows, columns) == math.prod(level_counts.tolist())


def list_listed_factors(results: StudyResults) -> list[str]:
    """Return the factors whose combinations are named, or are listed and not fully crossed."""
    named = [c for name, fixed in results.scenario_names.items() for c in (name, *fixed)]
    columns = [c for c in _list_cell_factors(results) if c in (*named, *results.scenario_columns)]
    return columns if named or not _is_crossed(results.table, columns) else []


def list_crossed_factors(results: StudyResults) -> list[str]:
    """Return the factors whose levels are crossed with the scenarios."""
    listed = list_listed_factors(results)
    return [factor for factor in _list_cell_factors(results) if factor not in listed]


def _list_cell_factors(results: StudyResults) -> list[str]:
    """Return the swept factors, except the one whose levels `solve` chooses."""
    return [c for c in results.swept_factors if not (results.goal and c == results.goal.setting)]


def list_confounded_factors(results: StudyResults) -> list[str]:
    """Return the factors that change with others, so that a mean at one level would mislead."""
    columns = [c for c in list_listed_factors(results) if c not in results.scenario_names]
    return [] if _is_crossed(results.table, columns) else columns


def is_crossed_with_sweeps(results: StudyResults) -> bool:
    """Return whether each listed scenario ran at every combination of the other factors."""
    table, crossed = results.table, list_crossed_factors(results)
    listed_count = _count_combinations(table, list_listed_factors(results))
    cell_count = _count_combinations(table, _list_cell_factors(results))
    return _is_crossed(table, crossed) and (
        cell_count == listed_count * _count_combinations(table, crossed)
    )


def build_design_rows(results: StudyResults) -> pd.DataFrame:
    """Return a row for each listed scenario if all are crossed alike, or else for each cell."""
    is_implied = list_listed_factors(results) and is_crossed_with_sweeps(results)
    factors = list_listed_factors(results) if is_implied else _list_cell_factors(results)
    columns = [c for c in results.factors if c in (*factors, *results.scenario_columns)]
    return results.table[columns].drop_duplicates() if factors else pd.DataFrame()


def find_redundant_factors(results: StudyResults, requested: Collection[str] = ()) -> list[str]:
    """Return the factors to omit from a figure or margin, because others determine them.

    That is the scenarios' name if their factors are fully crossed or one is `requested`, and
    otherwise those factors. A `requested` column is never omitted.
    """
    redundant = []
    for name, fixed in results.scenario_names.items():
        design = results.table[[name, *fixed]].drop_duplicates()[fixed]
        uses_factors = _is_crossed(design, fixed) or any(factor in requested for factor in fixed)
        if uses_factors and name not in requested and not design.duplicated().any():
            redundant.append(name)
        else:
            redundant += [factor for factor in fixed if factor not in requested]
    return redundant


def list_design_factors(results: StudyResults) -> list[str]:
    """Return the swept factors, without the redundant ones."""
    redundant = find_redundant_factors(results)
    return [factor for factor in results.swept_factors if factor not in redundant]


def list_marginal_factors(results: StudyResults) -> list[str]:
    """Return the factors at each of whose levels a mean over the other factors is meaningful."""
    confounded = list_confounded_factors(results)
    return [factor for factor in list_design_factors(results) if factor not in confounded]


def supports_lines(results: StudyResults, rows: pd.DataFrame, column: str) -> bool:
    """Return whether lines along `column` suit `rows`.

    They do if most scenarios have another that differs only in `column`, and the design is not
    one-at-a-time in it.
    """
    if column in results.scenario_names:
        return False
    if column not in (confounded := [c for c in list_confounded_factors(results) if c in rows]):
        return True
    design, others = rows[confounded].drop_duplicates(), [c for c in confounded if c != column]
    is_connected = (
        not others or design.duplicated(others, keep=False).mean() >= _MIN_CONNECTED_FRACTION
    )
    return bool(is_connected) and find_one_at_a_time(results, rows) is None


@dataclass(frozen=True)
class OneAtATime:
    """A design in which each scenario differs from a base case in one setting."""

    base: Levels
    changes: Mapping[str, Sequence[Levels]]  # the other scenarios, by their changed setting

    def format_level(self, labels: DisplayLabels, column: str, scenario: Levels) -> str:
        """Format the level of `column` in `scenario`, with any parameter that the base lacks."""
        parameters = [name for name, level in self.base.items() if level is None and name != column]
        level = (
            "default" if scenario[column] is None else labels.format_level(column, scenario[column])
        )
        return f"{level} ({text})" if (text := labels.format_row(scenario, parameters)) else level


def find_one_at_a_time(results: StudyResults, rows: pd.DataFrame) -> OneAtATime | None:
    """Return the design of `rows` if it changes two or more settings, one at a time."""
    columns = [column for column in list_confounded_factors(results) if column in rows]
    if not (columns and results.scenario_columns) or rows.empty:
        return None
    design = rows[columns].drop_duplicates()
    scenarios = [
        {column: None if is_missing(level) else level for column, level in record.items()}
        for record in design.to_dict("records")
    ]
    modal_levels = {c: mode(scenario[c] for scenario in scenarios) for c in columns}
    for base in (s for s in scenarios if s is scenarios[0] or s == modal_levels):
        changes: dict[str, list[Levels]] = {}
        for scenario in (scenario for scenario in scenarios if scenario is not base):
            changed = [c for c in columns if scenario[c] != base[c]]
            # A parameter that only one of two distributions has is part of that change.
            changed = [c for c in changed if None not in (scenario[c], base[c])] or changed
            changes.setdefault("" if changed[1:] else changed[0], []).append(scenario)
        if len(changes) > 1 and "" not in changes:
            return OneAtATime(base, changes)
    return None
