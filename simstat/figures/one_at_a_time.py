"""The rows of a chart of a one-at-a-time design, which has a panel for each changed setting."""

import pandas as pd

from simstat.charts.specs import LEVEL, PANEL
from simstat.formatting import DisplayLabels
from simstat.study_results.row_groups import find_match_indices
from simstat.study_results.scenarios import OneAtATime


def expand_by_setting(
    design: OneAtATime, labels: DisplayLabels, rows: pd.DataFrame
) -> pd.DataFrame:
    """Return `rows` with the columns `PANEL` and `LEVEL`. The base case is in every panel."""
    if not design.base.keys() <= {*rows.columns}:
        return rows
    parts = []
    for column, changed in design.changes.items():
        order = [None, *labels.sort_levels(column, (s[column] for s in (design.base, *changed)))]
        scenarios = [s for level in order for s in (design.base, *changed) if s[column] == level]
        indices = find_match_indices(rows, pd.DataFrame(scenarios), design.base)
        for index, scenario in enumerate(scenarios):
            level = design.format_level(labels, column, scenario)
            level += " (base)" if scenario is design.base else ""
            panel = f"changing {labels.format_setting(column)}"
            parts.append(rows[indices == index].assign(**{PANEL: panel, LEVEL: level}))
    return pd.concat(parts, ignore_index=True)
