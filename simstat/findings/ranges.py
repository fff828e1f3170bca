"""Sentences on the values of a measure: its range, and its growth along a setting."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from simstat.core.number_format import TO_SUPERSCRIPT, is_number
from simstat.findings.phrases import MAX_LISTED_ITEMS, join_clauses
from simstat.findings.scope import Scope
from simstat.findings.section import Finding, Role
from simstat.study_results.row_groups import compute_group_ids

_POWER_TOLERANCE = 0.25  # the maximum distance of a log-log slope from an integer


def has_numeric_levels(rows: pd.DataFrame, setting: str) -> bool:
    """Return whether `setting` has several levels in `rows`, all of them numeric."""
    levels = rows[setting].dropna().unique() if setting in rows else []
    return len(levels) > 1 and all(map(is_number, levels))


def format_extremes(scope: Scope) -> str:
    """Return a predicate such as "runs from 1 at n = 5 to 3 at n = 50"."""
    rows, text = scope.rows, scope.describe()
    lowest, highest = (
        rows.loc[[i]] for i in (rows["estimate"].idxmin(), rows["estimate"].idxmax())
    )
    # The locations of extremes that differ by chance would suggest a trend.
    if " to " not in text.values or lowest["high"].item() >= highest["low"].item():
        return f"is {text.values}{text.location}"
    has_several_methods = compute_group_ids(rows, scope.method_columns).nunique() > 1
    ends = []
    for end in map(scope.describe, (lowest, highest)):
        ends.append(end.values + (f" for {end.subject}" if has_several_methods else end.location))
    return f"runs from {ends[0]} to {ends[1]}"


def describe_range(scope: Scope, prefix: str = "", role: Role = "answer") -> Iterator[Finding]:
    """Yield each method's range of the measure, or the extremes for one method or many."""
    if scope.rows.empty:
        return
    text = scope.describe()
    method_count = compute_group_ids(scope.rows, scope.method_columns).nunique()
    if method_count == 1:
        clause = f"{text.quantity} {format_extremes(scope)}"
    elif method_count > MAX_LISTED_ITEMS + 1:
        clause = f"the {text.measure} {format_extremes(scope)}"
    else:
        is_aligned = len([*scope.merge_by_location()]) == 1
        merged = scope.merge_methods(
            lambda m: (m.describe().values, "" if is_aligned else m.describe().restriction)
        )
        parts = [f"{values} for {m.describe().methods}{where}" for (values, where), m in merged]
        clause = f"the {text.measure}{text.restriction if is_aligned else ''} is "
        clause += join_clauses(parts)
    yield scope.state(prefix + clause, role=role)


def describe_power_law(scope: Scope, setting: str, role: Role = "answer") -> Iterator[Finding]:
    """Yield the integer power of `setting` that the measure follows, on the paths where it does."""
    if not has_numeric_levels(scope.rows, setting):
        return
    rows = scope.rows[(scope.rows["estimate"] > 0) & (scope.rows[setting] > 0)]
    path_ids = compute_group_ids(rows, [c for c in scope.results.key_columns if c != setting])

    def sum_by_path(values: pd.Series) -> pd.Series:
        return values.groupby(path_ids).transform("sum")

    counts = sum_by_path(pd.Series(1, rows.index))
    x, y = (np.log(rows[name].astype(float)) for name in (setting, "estimate"))
    x -= sum_by_path(x) / counts
    slopes = sum_by_path(x * y) / sum_by_path(x * x)
    powers = slopes.round().where(
        (counts > 2) & ((slopes - slopes.round()).abs() < _POWER_TOLERANCE)
    )
    symbol = scope.results.display_labels.format_setting(setting)
    for power, power_rows in rows[powers.abs() > 0].groupby(powers):
        term = symbol + (f"{abs(power):.0f}".translate(TO_SUPERSCRIPT) if abs(power) > 1 else "")
        predicate = f"grows like {term}" if power > 0 else f"shrinks like 1/{term}"
        for text, methods in scope.narrow_to(power_rows).merge_by_location():
            clause = f"{text.quantity} {predicate}{text.restriction}"
            yield methods.state(clause, role=role)
