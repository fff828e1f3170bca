"""Sentences on a measure with a target: departures, conformity and recommendations."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from simstat.findings.phrases import MAX_LISTED_ITEMS
from simstat.findings.scope import MATERIAL_FAILURE_RATE, Scope, compute_failure_rates
from simstat.findings.section import Finding
from simstat.findings.targets import Side, TargetComparison
from simstat.study_results import design_text
from simstat.study_results.row_groups import compute_group_ids, has_match

_MAX_DEPARTURES = 2 * MAX_LISTED_ITEMS  # methods that get one sentence each
_ROBUST_Z_THRESHOLD = 4.0
# Below this fraction of the nominal error rate, a method is too conservative.
_CONSERVATIVE_FRACTION = 0.2
# By measure, the predicates for a departure below, on either side of, and above the target.
_PREDICATES = {
    "bias": ("is too low on average", "is biased", "is too high on average"),
    "coverage": ("undercovers", "misses its coverage", "covers more often than promised"),
    "fdr": (
        "is conservative",
        "misses its false discovery rate",
        "makes too many false discoveries",
    ),
    "fwer": ("is conservative", "misses its error rate", "makes a false discovery too often"),
    "inflation": (
        "shrinks the coefficients",
        "misjudges the coefficients",
        "exaggerates the coefficients",
    ),
    "model_se_error": (
        "reports too small a standard error",
        "misjudges the standard error",
        "reports too large a standard error",
    ),
    "rejection_rate": (
        "rejects a true null less often than allowed",
        "has the wrong size",
        "rejects a true null too often",
    ),
}
_DEFAULT_PREDICATES = ("falls short of the target", "misses the target", "exceeds the target")
_DEPARTURE_NOUNS = {
    "bias": "bias",
    "coverage": "undercoverage",
    "fdr": "excess of false discoveries",
    "fwer": "excess of familywise errors",
    "inflation": "inflation",
    "rejection_rate": "excess of false rejections",
}


_PURPOSES = {
    "coverage": "for intervals",
    "fdr": "to control false discoveries",
    "fwer": "to avoid any false discovery",
    "rejection_rate": "as a test",
}


def get_predicate(measure: str, side: int) -> str:
    return _PREDICATES.get(measure, _DEFAULT_PREDICATES)[side + 1]


def _select_robust_rows(comparison: TargetComparison, side: Side) -> pd.DataFrame:
    """Return the robust counterparts of unstable rows that clearly depart to `side`."""
    scope = comparison.scope
    unstable = scope.get_excluded_rows("unstable")
    rows = scope.find_robust_rows(unstable[unstable["theory"] != comparison.target])[1]
    z_scores = comparison.compute_z_scores(rows.assign(theory=np.nan))
    return rows[(side * z_scores if side else z_scores.abs()) > _ROBUST_Z_THRESHOLD]


def _has_mixed_units(scope: Scope, rows: pd.DataFrame) -> bool:
    has_estimand_units = scope.results.get_measure(scope.measure).unit == "estimand"
    has_estimands = "estimand" in rows and rows["estimand"].nunique() > 1
    return has_estimand_units and has_estimands and not scope.results.estimand_axis


def _compute_deviations(comparison: TargetComparison, rows: pd.DataFrame) -> pd.Series:
    """Return each row's distance from the target, in SDs if the estimands' units may differ."""
    deviations = (rows["estimate"] - comparison.target).abs()
    if _has_mixed_units(comparison.scope, rows):
        return (deviations / rows["mcse"] / rows["replications"] ** 0.5).fillna(0)
    return deviations


def describe_departures(comparison: TargetComparison, side: Side) -> Iterator[Finding]:
    """Yield a sentence for each method that departs to `side`, the worst first."""
    scope, columns = comparison.scope, comparison.scope.method_columns
    departing = comparison.select_departing_rows(side)
    rows = pd.concat([departing, _select_robust_rows(comparison, side)])
    rows = rows.loc[_compute_deviations(comparison, rows).sort_values(ascending=False).index]
    method_ids = compute_group_ids(rows, columns)
    for method_id in range(min(method_ids.nunique(), _MAX_DEPARTURES)):
        yield _describe_departure(comparison, rows[method_ids == method_id], side)
    if len(others := departing[departing.index.isin(rows.index[method_ids >= _MAX_DEPARTURES])]):
        text = scope.describe(others)
        clause = f"a smaller departure in {text.measure} is also found for {text.methods}"
        yield scope.narrow_to(others).state(clause, quoted=others[:0], role="detail")


def _describe_departure(comparison: TargetComparison, rows: pd.DataFrame, side: Side) -> Finding:
    """Describe one method from the `rows` of its departing series and its robust rows."""
    scope = comparison.scope.select_matching(rows[:1], comparison.scope.method_columns)
    target, is_stable = comparison.target, rows["measure"] == scope.measure
    significant = comparison.select_significant_rows(side)
    covered = significant[significant.index.isin(rows.index)]
    is_pooled = bool(covered.empty and is_stable.any())
    if is_pooled:
        covered = rows[is_stable]
        side = side or comparison.find_pooled_side(covered)
    elif not side:
        signs = np.sign(pd.concat([covered, rows[~is_stable]])["estimate"] - target)
        side = 1 if (signs > 0).all() else -1 if (signs < 0).all() else 0
    candidates = pd.concat([scope.rows, rows[~is_stable]])
    candidates = candidates[side * (candidates["estimate"] - target) >= 0]
    worst = candidates.loc[[_compute_deviations(comparison, candidates).idxmax()]]
    worst_text = scope.describe(worst)
    magnitude = _format_magnitude(scope, worst, target)
    if covered.empty:
        scale = "at worst, " if len(candidates) > 1 else ""
        clause = f"for {worst_text.subject}, where the {scope.describe().measure} is unstable"
        return scope.narrow_to(worst).state(f"{scale}{clause}, {magnitude}")
    text = scope.describe(covered)
    clause = f"{text.methods} {get_predicate(scope.measure, side)}{text.location}"
    if is_pooled and len(covered) > 1:
        clause += " taken together"
    elif (
        not is_pooled
        and side
        and comparison.find_pooled_side(scope.rows.drop(covered.index)) == side
    ):
        clause += ", and in the other scenarios taken together"
    if covered.index.equals(worst.index):
        return scope.state(f"{clause}: {magnitude}", worst)
    scale = " for its spread" if _has_mixed_units(scope, candidates) else ""
    clause += f"; at worst{scale},{worst_text.location}, {magnitude}"
    if worst["measure"].iloc[0] != scope.measure:
        unstable = scope.get_excluded_rows("unstable")
        others = unstable[~has_match(unstable, worst, scope.group_columns)]
        scope = replace(scope, excluded={**scope.excluded, "unstable": others})
        clause += f" and its {text.measure} is unstable"
    return scope.state(clause, covered, quoted=worst)


def _format_magnitude(scope: Scope, row: pd.DataFrame, target: float) -> str:
    text = scope.describe(row)
    value, target_text = text.format_values(row["estimate"].iloc[0], target)
    match row["measure"].iloc[0]:
        case "inflation":
            return f"they come out {value} times their true size"
        case "coverage":
            return f"its {target_text} intervals hold the truth {value} of the time"
        case "model_se_error":
            error = row["estimate"].iloc[0]
            return (
                f"it is {text.format_values(abs(error))[0]} too {'large' if error > 0 else 'small'}"
            )
    if not target:
        return f"its {text.measure} is {text.values}"
    return f"its {text.measure} is {value}, not {target_text}"


def _select_conforming_methods(comparison: TargetComparison, side: Side) -> Scope:
    scope, columns = comparison.scope, comparison.scope.method_columns
    departing = pd.concat(
        [comparison.select_departing_rows(side), _select_robust_rows(comparison, side)]
    )
    return scope.select_matching(scope.rows[~has_match(scope.rows, departing, columns)], columns)


def describe_conformity(comparison: TargetComparison, side: Side) -> Iterator[Finding]:
    """Yield sentences on the methods for which no departure to `side` is detected.

    A few estimands, whose units may differ, get separate bounds.
    """
    scope = _select_conforming_methods(comparison, side)
    is_split = (
        _has_mixed_units(scope, scope.rows) and scope.rows["estimand"].nunique() <= MAX_LISTED_ITEMS
    )
    for part in scope.split_by(["estimand"]) if is_split else [scope]:
        yield from _describe_bounds(part, comparison.target, side)


def _describe_bounds(scope: Scope, target: float, side: Side) -> Iterator[Finding]:
    """Yield the range of the intervals, which is extended to `target` if it lies to `side`.

    The test of a departure is stricter than a 95% interval, which may thus miss the target.
    """
    for text, methods in scope.merge_by_location():
        rows, restriction = methods.rows, text.restriction
        if scope.measure == "bias" and (rows["theory"] == 0).all():
            clause = f"{text.methods} {text.inflect('is', 'are')} unbiased{restriction}"
            yield methods.state(f"{clause}, as theory says")
            continue
        low, high = text.format_values(
            min(rows["low"].min(), target if side >= 0 else np.inf),
            max(rows["high"].max(), target if side <= 0 else -np.inf),
        )
        noun = _DEPARTURE_NOUNS.get(scope.measure, "departure from the target")
        bounds = f"is {low}" if low == high else f"lies between {low} and {high}"
        yield methods.state(
            f"no {noun} is detected for {text.methods}{restriction}: allowing for simulation "
            f"error, the {text.measure} {bounds}"
        )


def recommend_methods(comparison: TargetComparison, side: Side) -> Iterator[Finding]:
    """Yield which methods attain a nominal rate, and how the others miss it."""
    scope, columns = comparison.scope, comparison.scope.method_columns
    departures = list(describe_departures(comparison, side))
    conforming = _select_conforming_methods(comparison, side)
    if departures and len(rows := _select_recommended_rows(comparison, conforming, side)):
        recommended = scope.select_matching(rows, columns)
        text = recommended.describe()
        purpose = _PURPOSES[scope.measure]
        names = design_text.join_items(text.method_names, "or", 4)
        pronoun = text.inflect("its", "their")
        yield recommended.state(
            f"{purpose}, use {names}: {pronoun} {text.measure} is {text.values}"
        )
        conforming = conforming.select_matching(conforming.rows.drop(rows.index), columns)
    elif departures[1:] and conforming.rows.empty:
        yield _describe_closest_method(comparison, side)
    yield from departures
    yield from _describe_bounds(conforming, comparison.target, side)


def _select_recommended_rows(
    comparison: TargetComparison, conforming: Scope, side: Side
) -> pd.DataFrame:
    """Return the `conforming` methods that are measured precisely in every group.

    Methods near the target are preferred to very conservative ones.
    """
    scope, rows, target = comparison.scope, conforming.rows, comparison.target
    columns = scope.method_columns
    margin = min(target, 1 - target)  # the nominal error rate
    is_imprecise = side * (rows["high" if side > 0 else "low"] - target) > margin
    fails_often = compute_failure_rates(rows) > MATERIAL_FAILURE_RATE
    disqualified = pd.concat([rows[is_imprecise | fails_often], *scope.excluded.values()])
    rows = rows[~has_match(rows, disqualified, columns)]
    group_counts = rows.groupby(compute_group_ids(rows, columns))["method"].transform("size")
    rows = rows[group_counts == compute_group_ids(scope.population, scope.group_columns).nunique()]
    is_conservative = side * (target - rows["estimate"]) > (1 - _CONSERVATIVE_FRACTION) * margin
    calibrated_rows = rows[~has_match(rows, rows[is_conservative], columns)]
    return calibrated_rows if len(calibrated_rows) else rows


def _describe_closest_method(comparison: TargetComparison, side: Side) -> Finding:
    scope = comparison.scope
    rows = scope.rows.sort_values("estimate", ascending=side < 0, kind="stable")
    worst_rows = rows[~compute_group_ids(rows, scope.method_columns).duplicated()]
    closest, others = worst_rows[-1:], worst_rows[:-1]
    text = scope.describe(closest)
    (target,) = text.format_values(comparison.target)
    has_several_groups = len(worst_rows) < len(rows)
    clause = f"no method keeps its {text.measure} at {target}"
    clause += " everywhere" if has_several_groups else ""
    if not scope.population["method"].isin(rows["method"]).all():
        clause = f"for {scope.describe().methods}, {clause}"
    is_clear = (others["low"] > closest["high"].iloc[0]) | (others["high"] < closest["low"].iloc[0])
    is_clear &= len([*scope.merge_by_location()]) == 1  # an easier set of cases is no merit
    if is_clear.all():
        clause += f"; {text.methods} comes closest, with {text.values}"
        clause += " at worst" if has_several_groups else ""
    return scope.state(clause, worst_rows, quoted=closest if is_clear.all() else closest[:0])
