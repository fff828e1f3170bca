"""Sentences on the measures that a config lists, which judge each against its target or bounds.

A row is beyond a limit if `TargetComparison` finds it so. It is within its bounds if its whole
Monte Carlo interval is, and is otherwise undecided.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice, zip_longest

import numpy as np
import pandas as pd

from simstat.core.criterion import Criterion
from simstat.core.number_format import format_level
from simstat.findings.phrases import MAX_LISTED_ITEMS
from simstat.findings.ranges import describe_range
from simstat.findings.ranking import describe_ranking
from simstat.findings.scope import Scope
from simstat.findings.section import Finding, Role
from simstat.findings.targets import Side, TargetComparison, exclude_inflated_power
from simstat.inference.intervals import Z95
from simstat.study_results import design_text
from simstat.study_results.model import StudyResults
from simstat.study_results.row_groups import compute_group_ids, has_match
from simstat.study_results.row_selection import mask_judged_rows

_MAX_SENTENCES = 2 * MAX_LISTED_ITEMS  # for one measure and one outcome
_SIDE_WORDS = {-1: "below", 1: "above"}


def describe_requested_measures(results: StudyResults) -> list[Finding]:
    """Return the findings on `results.criteria`, with the first of each measure leading."""
    findings = (
        list(_judge_measure(results, name, criterion))
        if criterion.limits
        else list(_describe_measure(results, name))
        for name, criterion in results.criteria.items()
    )
    return list(filter(None, chain.from_iterable(zip_longest(*findings))))


def _describe_measure(results: StudyResults, name: str) -> Iterator[Finding]:
    """Yield the ranking and range of `name`. A built-in measure leaves the headline to the kind."""
    measure, scope = results.get_measure(name), Scope.create(results, name)
    findings: list[Finding] = []
    if measure.better in ("lower", "higher") and measure.is_ranked:
        findings += describe_ranking(scope, higher_is_better=measure.better == "higher")
    estimands = scope.split_by(results.find_varying_columns(["estimand"]), MAX_LISTED_ITEMS)
    findings += (f for estimand in estimands for f in describe_range(estimand))
    is_built_in = name in results.display_labels.default_labels.get("measure", ())
    return (replace(f, role="detail") if is_built_in else f for f in findings)


def _judge_measure(results: StudyResults, name: str, criterion: Criterion) -> Iterator[Finding]:
    """Yield the methods that are beyond a limit of `criterion`, and then the others."""
    all_rows = results.select_rows(name)
    rows = all_rows[mask_judged_rows(results, all_rows)]
    if "response" in results.facts:  # a fit to a user's table has no Monte Carlo error
        exact = rows.loc[rows["replications"] == 1, "estimate"]
        rows = rows.fillna({"mcse": 0 * exact, "low": exact, "high": exact})
    scope = Scope.create(results, name, rows, population=rows)
    if len(rows) < len(all_rows):
        is_power = criterion.limits.keys() == {-1}
        qualifier = "{} where the null is false" if is_power else "null {}"
        alias = "power" if is_power else "rate of false rejections"
        scope = replace(scope, qualifier=qualifier, alias=alias)
        if is_power and results.hypothesis:
            scope = scope.exclude_rows(rows[results.hypothesis.mask_wrong_size(rows)], "wrong size")
    if name == "average_power":
        scope = exclude_inflated_power(scope)
    if scope.rows.empty:
        label, limits = results.display_labels.format_measure(name), _format_limits(scope)
        yield Finding(f"No usable result compares the {label} with {limits}.", "caveat")
        return
    beyond = pd.concat([
        _select_rows_beyond(scope, limit, side)
        for side, limit in criterion.limits.items()
    ])  # fmt: skip
    violations = list(_describe_violations(scope, beyond))
    # The headline names the worst violation, and then the methods that have none.
    yield from violations[:1]
    has_violation = has_match(scope.rows, beyond, scope.method_columns)
    conforming = scope.select_matching(scope.rows[~has_violation], scope.method_columns)
    if criterion.target is not None:
        yield from islice(_describe_conformity(conforming), _MAX_SENTENCES)
        yield from violations[1:]
        return
    yield from islice(_describe_compliance(conforming, "answer"), _MAX_SENTENCES)
    yield from violations[1:]
    others = scope.narrow_to(scope.rows[has_violation].drop(beyond.index))
    yield from islice(_describe_compliance(others, "detail"), _MAX_SENTENCES)


def _format_limits(scope: Scope, side: Side = 0) -> str:
    """Return "its bound of 5%" for the limit on `side`, or for 0 all limits."""
    results, criterion = scope.results, scope.results.criteria[scope.measure]
    unit = results.get_measure(scope.measure).unit
    scale, suffix = {"share": (100, "%"), "percent": (1, "%")}.get(unit, (1, ""))
    limits = {limit for key, limit in criterion.limits.items() if side in (0, key)}
    noun = "bound" if criterion.target is None else "target"
    values = design_text.join_items(format_level(scale * v) + suffix for v in sorted(limits))
    return f"its {design_text.pluralise(len(limits), noun)} of {values}"


def _compare_with_limit(scope: Scope, limit: float) -> TargetComparison:
    """Compare positive medians on the log scale, since their intervals may span decades."""
    rows, statistic = scope.rows, scope.results.get_measure(scope.measure).statistic
    if statistic.statistic_type != "median" or limit <= 0:
        return TargetComparison(scope, limit)
    logs = np.log(rows[["estimate", "low", "high"]].clip(lower=np.finfo(float).tiny))
    logs = logs.assign(mcse=(logs["high"] - logs["low"]) / (2 * Z95), theory=np.nan)
    return TargetComparison(replace(scope, rows=rows.assign(**logs)), np.log(limit))


def _select_rows_beyond(scope: Scope, limit: float, side: Side) -> pd.DataFrame:
    """Return the rows that are beyond the limit on `side`, with their excess over it.

    If no row of a departing method is significant alone, its rows beyond the limit are pooled.
    """
    comparison = _compare_with_limit(scope, limit)
    significant, columns = comparison.select_significant_rows(side), scope.method_columns
    departing = comparison.select_departing_rows(side)
    pooled = departing[~has_match(departing, significant, columns)]
    pooled = pooled[side * (pooled["estimate"] - comparison.target) > 0]
    rows = pd.concat([significant, pooled])
    return rows.assign(**{
        "(side)": side,
        "(excess)": side * (rows["estimate"] - comparison.target),
        "(is pooled)": rows.index.isin(pooled.index),
    })  # fmt: skip


def _describe_violations(scope: Scope, beyond: pd.DataFrame) -> Iterator[Finding]:
    """Yield a sentence for each method and side of `beyond`, the largest excess first.

    Only the first method's sentences may lead, so a caveat names the other methods.
    """
    beyond = beyond.sort_values("(excess)", ascending=False, kind="stable")
    group_ids = compute_group_ids(beyond, [*scope.method_columns, "(side)"])
    is_first_method = has_match(beyond, beyond[:1], scope.method_columns)
    for group_id in range(min(group_ids.nunique(), _MAX_SENTENCES)):
        rows = beyond[group_ids == group_id]
        role: Role = "answer" if is_first_method[group_ids == group_id].all() else "detail"
        method, side = scope.select_matching(rows[:1], scope.method_columns), rows["(side)"].iloc[0]
        covered = scope.rows.loc[rows.index]
        limit = scope.results.criteria[scope.measure].limits[side]
        worst = method.rows.loc[[(side * method.rows["estimate"]).idxmax()]]
        text, worst_text = method.describe(covered), method.describe(worst)
        value, _ = text.format_values(worst["estimate"].iloc[0], limit)
        clause = f"{text.quantity} is {_SIDE_WORDS[side]} "
        clause += _format_limits(scope, side) + text.location
        clause += " taken together" if rows["(is pooled)"].all() and len(rows) > 1 else ""
        clause += ":" if covered.index.equals(worst.index) else f"; at worst,{worst_text.location},"
        yield method.state(f"{clause} it is {value}", covered, quoted=worst, role=role)
    if len(others := scope.rows.loc[beyond.index[~is_first_method]]):
        text = scope.describe(others)
        clause = f"{text.quantity} also misses {_format_limits(scope)}, by less"
        yield scope.narrow_to(others).state(clause, quoted=others[:0], role="caveat")


def _describe_conformity(scope: Scope) -> Iterator[Finding]:
    """Yield the intervals of the methods that do not miss their target."""
    for text, methods in scope.merge_by_location():
        rows = methods.rows.fillna(dict.fromkeys(("low", "high"), methods.rows["estimate"]))
        target = scope.results.criteria[scope.measure].limits[1]
        low, high = text.format_values(min(*rows["low"], target), max(*rows["high"], target))
        interval = f"is {low}" if low == high else f"lies between {low} and {high}"
        yield methods.state(
            f"no departure from {_format_limits(scope).replace('its', 'the', 1)} is detected for "
            f"{text.methods}{text.restriction}: allowing for simulation error, the {text.measure} "
            f"{interval}"
        )


def _describe_compliance(scope: Scope, role: Role) -> Iterator[Finding]:
    """Yield where the rows of `scope`, of which none is beyond a bound, are within all bounds."""
    limits, rows = scope.results.criteria[scope.measure].limits, scope.rows
    is_within = (rows["low"] >= limits.get(-1, -np.inf)) & (rows["high"] <= limits.get(1, np.inf))
    group_ids = compute_group_ids(rows, scope.group_columns)

    def list_outcomes(method: Scope) -> tuple[frozenset[tuple[int, bool]], str]:
        index = method.rows.index
        outcomes = frozenset(zip(group_ids[index], is_within[index], strict=True))
        return outcomes, method.describe().location

    groups = [methods for _, methods in scope.merge_methods(list_outcomes)]
    for methods in sorted(groups, key=lambda methods: -is_within[methods.rows.index].mean()):
        mask, text = is_within[methods.rows.index], methods.describe()
        within, undecided = (methods.describe(methods.rows[part]) for part in (mask, ~mask))
        claim = f"{text.quantity} is within {_format_limits(scope)}"
        if mask.all():
            clause = f"{claim}{text.location}: it is {text.values}"
        elif not mask.any():
            clause = f"simulation error leaves it undecided whether {claim}{text.location}: "
            clause += f"it is {text.values}"
        else:
            clause = f"{claim}{within.location}, and undecided{undecided.location}, "
            clause += f"where it is {undecided.values}"
        yield methods.state(clause, role=role)
