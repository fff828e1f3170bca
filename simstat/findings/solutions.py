"""Sentences on the solutions and failed searches of `solve`."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from math import ceil, floor

import numpy as np
import pandas as pd

from simstat.core.goal import SolveGoal
from simstat.core.number_format import format_level
from simstat.findings import caveats, departures, phrases
from simstat.findings.scope import Scope
from simstat.findings.section import Finding
from simstat.findings.targets import iter_coverage_comparisons
from simstat.study_results.hypothesis import POWER
from simstat.study_results.model import StudyResults
from simstat.study_results.row_groups import align_rows, split_groups

_OUTCOME_PREDICATES = {
    "below": "stays below {target} for {range}",
    "above": "stays above {target} for {range}",
    "several": "is not monotone, and crosses {target} more than once",
    "flat": "changes too little for {range} to say where it is {target}",
}


def describe_solutions(
    results: StudyResults, mask_wrong_size: Callable[[pd.DataFrame], pd.Series] | None = None
) -> Iterator[Finding]:
    """Yield each method's solutions, the smallest first, and the searches that failed.

    `mask_wrong_size` marks the solutions of tests that reject a true null too often.
    """
    goal, hypothesis = results.goal, results.hypothesis
    assert goal
    rows = results.details["solved"].join(results.details["searches"][["outcome", "monotone"]])
    scope = Scope(results, goal.measure, rows, rows, ignored=[goal.setting], table="solved")
    rows = rows.assign(has_wrong_size=False)
    if hypothesis and goal.measure == "rejection_rate":
        # A scenario in which the null holds has no power to reach.
        rows = rows[rows["estimate"].notna() | ~hypothesis.mask_null_rows(rows)]
        rows = rows.assign(has_wrong_size=(mask_wrong_size or hypothesis.mask_wrong_size)(rows))
        if (hypothesis.classify_rates(rows) == POWER).all():
            scope = replace(scope, alias=POWER, population=rows)
    solved = replace(scope, rows=rows[rows["estimate"].notna()])
    side = _find_sufficient_side(solved, goal)

    def get_rank(method: Scope) -> tuple[bool, float]:
        return method.rows["has_wrong_size"].any(), side * method.rows["estimate"].mean()

    for method in sorted(solved.split_methods(), key=get_rank):
        yield _describe_solution(method, goal, side)
        yield from _describe_dips(method, goal)
    for unsolved in split_groups(rows[rows["estimate"].isna()], ["outcome"]):
        yield from _describe_failed_searches(replace(scope, rows=unsolved), goal)
    if goal.measure in ("width", "median_width"):
        yield from _describe_undercoverage(results)
    rates = results.select_rows("failure_rate")
    yield from caveats.describe_failures(
        results, rates if len(rates) else results.select_rows(goal.measure)
    )


def _describe_undercoverage(results: StudyResults) -> Iterator[Finding]:
    """Yield a caveat for each interval that undercovers, which makes its width too small."""
    for comparison in iter_coverage_comparisons(results, results.select_rows("coverage")):
        for finding in departures.describe_departures(comparison, -1):
            yield replace(finding, role="caveat")


def _find_sufficient_side(solved: Scope, goal: SolveGoal) -> int:
    """Return 1 if levels above a solution beat the target, −1 if those below do, or 0."""
    results = solved.results
    measure, curve = results.get_measure(goal.measure), results.select_rows(goal.measure)
    if measure.better is None and measure.target != "size":
        return 1  # no direction is better, so the solution is the first level at the target
    columns = [*solved.group_columns, *solved.method_columns]
    curve, roots = align_rows(curve.dropna(subset="estimate"), solved.rows, columns)
    if curve.empty:
        return 0
    is_above_root = curve[goal.setting].to_numpy(float) > roots["estimate"].to_numpy()
    slope_sign = np.sign(np.mean(is_above_root == (curve["estimate"] > goal.target)) - 0.5)
    nominal_value = measure.resolve_target(results.cells[0].settings)
    if measure.better == "target" and nominal_value is not None and measure.unit != "share":
        return int(slope_sign * np.sign(nominal_value - goal.target))
    return int(-slope_sign if measure.better == "lower" else slope_sign)


def _describe_solution(method: Scope, goal: SolveGoal, side: int) -> Finding:
    """Give every solution if there are at most two, or else the smallest and the largest."""
    rows, text = method.rows, method.describe()
    label = method.results.display_labels.format_setting(goal.setting)
    extremes, parts = dict.fromkeys([rows["estimate"].idxmin(), rows["estimate"].idxmax()]), []
    indices = rows.index if len(rows) <= 2 else extremes
    for index in indices:
        numbers = rows.loc[index, ["estimate", "low", "high"]]
        if goal.is_integer and side and np.isfinite(numbers.astype(float)).all():
            value, low, high = (f"{(ceil if side > 0 else floor)(x):,}" for x in numbers)
        else:
            value, low, high = phrases.format_values(method.results, "", numbers)
        interval = f" (95% interval {low} to {high})" if low != high else ""
        parts.append(f"{label} = {value}{interval}{method.describe(rows.loc[[index]]).location}")
    levels = phrases.join_clauses(parts) if len(rows) <= 2 else f"from {' to '.join(parts)}"
    (target,) = text.format_values(goal.target)
    clause = f"{text.quantity} reaches {target} with {levels}"
    if len(flagged := rows[rows["has_wrong_size"]]):
        where = "" if len(flagged) == len(rows) else method.describe(flagged).location
        clause += f", but it rejects a true null too often{where}, which inflates its power"
    return method.state(clause)


def _describe_dips(method: Scope, goal: SolveGoal) -> Iterator[Finding]:
    """Yield a caveat if a curve is not monotone, which says which level is the solution."""
    if (rows := method.rows[~method.rows["monotone"].astype(bool)]).empty:
        return
    label = method.results.display_labels.format_setting(goal.setting)
    jagged = rows[rows.reindex(columns=["first_reached"])["first_reached"] < rows["estimate"]][:1]
    text = method.describe(jagged if len(jagged) else rows)
    clause = f"{text.quantity} is not monotone in {label}{text.restriction}"
    for _, row in jagged.iterrows():
        first, last = (f"{label} = {row[name]:,.0f}" for name in ("first_reached", "estimate"))
        clause += f": it first meets the target at {first}, but stays there only from {last}"
    yield method.state(clause, text.rows, role="caveat")


def _describe_failed_searches(scope: Scope, goal: SolveGoal) -> Iterator[Finding]:
    label = scope.results.display_labels.format_setting(goal.setting)
    template = _OUTCOME_PREDICATES.get(
        scope.rows["outcome"].iloc[0], "is missing or unstable for {range}"
    )
    predicate = template.format(
        target=scope.describe().format_values(goal.target)[0],
        range=f"{label} from {format_level(goal.low)} to {format_level(goal.high)}",
    )
    for text, methods in scope.merge_by_location():
        clause = f"{text.quantity}{text.restriction} {predicate}"
        yield methods.state(clause, role="caveat")
