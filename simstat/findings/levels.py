"""The best level of a method's setting, and sentences on fits that are tuned."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from math import inf
from typing import Any

import numpy as np
import pandas as pd

from simstat.core.cell import Cell
from simstat.core.number_format import is_number
from simstat.data import table_source
from simstat.findings.phrases import MAX_LISTED_ITEMS, join_clauses, join_range
from simstat.findings.ranges import describe_range
from simstat.findings.ranking import Ranking, describe_ranking, rank_rows
from simstat.findings.scope import MIN_REPLICATIONS, Scope
from simstat.findings.section import Finding
from simstat.methods.base.bases import create_basis
from simstat.study_results import design_text
from simstat.study_results.comparisons import compare_rows
from simstat.study_results.model import StudyResults
from simstat.study_results.row_groups import (
    align_rows,
    compute_group_ids,
    drop_duplicate_rows,
    has_match,
    split_groups,
)

_LOWER_BOUNDS = {
    "components": 1,
    "features": 1,
    "k": 1,
    "max_depth": 1,
    "df": 2,
    "centres": 2,
}  # of settings; others have 0
_PLATEAU_TOLERANCE = 1e-3  # relative; a smaller gain is no reason to extend a grid
_MIN_UNCERTAIN_GAIN = 0.05  # relative; a larger gain counts whatever its MCSE
ROUNDING_ERROR = 1e-20  # a smaller squared error, relative to the response's variance


def select_min_rows(rows: pd.DataFrame, group_columns: Sequence[str]) -> pd.DataFrame:
    """Return the row with the smallest estimate in each combination of `group_columns`."""
    sorted_rows = rows.sort_values("estimate", kind="stable")
    return drop_duplicate_rows(sorted_rows, group_columns).sort_index()


def select_deciding_rows(
    results: StudyResults, rows: pd.DataFrame, min_replications: int = MIN_REPLICATIONS
) -> pd.DataFrame:
    """Return each method's minimal row per group: a mean, or a median if any is unstable."""
    if rows.empty:
        return rows
    columns = [*results.group_columns, "method"]
    scope = Scope.create(results, rows["measure"].iloc[0], rows, min_replications=min_replications)
    return select_min_rows(scope.substitute_robust_rows(columns).rows, columns)


def select_best_level_rows(
    results: StudyResults, rows: pd.DataFrame, min_replications: int = MIN_REPLICATIONS
) -> pd.DataFrame:
    """Return the `rows` of a loss at each method's best level in each group."""
    deciding_rows = select_deciding_rows(results, rows, min_replications)
    return align_rows(deciding_rows, rows, results.key_columns)[1]


def create_best_level_scope(results: StudyResults, measure: str) -> Scope:
    """Return the scope of each method's best level, or of any level if none is usable."""
    rows, columns = results.select_rows(measure), [*results.group_columns, "method"]
    best_rows = drop_duplicate_rows(
        pd.concat([select_best_level_rows(results, rows), rows]), columns
    )
    return Scope.create(results, measure, best_rows.sort_index(), ignored=results.method_settings)


def format_tuning_prefix(results: StudyResults, measure: str) -> str:
    """Return the clause that introduces a sentence on each method's best level by `measure`."""
    uses_medians = (results.select_rows(measure)["verdict"] == "unstable").any()
    adverb = "typically " if uses_medians else ""
    return f"at the {adverb}best settings tried, " if results.method_settings else ""


def describe_best_methods(scope: Scope) -> Iterator[Finding]:
    """Yield the ranking of the methods of a scope from `create_best_level_scope`."""
    return describe_ranking(scope, format_tuning_prefix(scope.results, scope.measure))


def get_setting_bounds(
    results: StudyResults, rows: pd.DataFrame, setting: str
) -> tuple[float, Any]:
    """Return the valid range of `setting`. The upper bound is a scalar or one per row."""
    lower_bound = _LOWER_BOUNDS.get(setting, 0)
    if setting not in ("components", "features", "size"):
        return lower_bound, inf
    return lower_bound, rows.get("p", _count_columns(results.cells[0], setting))


def _count_columns(cell: Cell, setting: str) -> float:
    """Return the number of columns that the methods of `cell` with `setting` can use."""
    if cell.settings.get("data"):
        return table_source.compute_split_counts(cell).term_count
    basis_sizes = (
        len(create_basis(method.settings).names)
        for method in cell.methods
        if {setting, "basis"} <= method.settings.keys() and "model" not in method.settings
    )
    return cell.settings.get("p") or max(basis_sizes, default=inf)


def iter_paths(
    scope: Scope, tuned_settings: Mapping[str, str] | None = None
) -> Iterator[tuple[Scope, str]]:
    """Yield the scope of each path, which ignores its tuned setting, and that setting.

    The method with the lowest estimate is first. `tuned_settings` are by method, and default
    to each one's setting with the most levels.
    """
    all_rows = pd.concat([scope.rows, *scope.excluded.values()]).sort_index()
    for rows in sorted(split_groups(all_rows, ["method"]), key=lambda r: r["estimate"].min()):
        counts = rows[list(scope.results.method_settings)].nunique()
        if tuned_settings is not None:
            counts = counts[counts.index == tuned_settings.get(rows["method"].iloc[0])]
        if counts.max() > 1:
            setting = str(counts.idxmax())
            tuned = replace(scope, ignored=[setting])
            for path in split_groups(rows, tuned.method_columns)[:MAX_LISTED_ITEMS]:
                yield tuned.select_matching(path[:1], tuned.method_columns), setting


def format_levels(results: StudyResults, setting: str, rows: pd.DataFrame) -> str:
    """Format the levels of `setting` in `rows`: "degree 3 or 5", "λ = 0.1 to 2"."""
    levels = list(rows[setting].unique())
    if len(levels) <= MAX_LISTED_ITEMS or not all(map(is_number, levels)):
        return design_text.format_alternatives(results, setting, levels)
    ends = (results.display_labels.format_level(setting, v) for v in (min(levels), max(levels)))
    return f"a value within {design_text.format_amount(results, setting, join_range(*ends))}"


def describe_optimum(path: Scope, setting: str, *, is_paired: bool = True) -> Iterator[Finding]:
    """Yield the best levels of `setting` for the one method of `path`."""
    results, columns = path.results, path.group_columns
    path = path.substitute_robust_rows(columns)
    ranking = rank_rows(path, is_paired=is_paired)
    if ranking.rows.empty:
        return
    path = replace(path, rows=ranking.rows.sort_index())
    text, best = path.describe(), ranking.best_rows
    if not ranking.is_beaten.any():
        label = results.display_labels.format_setting(setting)
        clause = f"for {text.methods}{text.restriction}, no value of {label} is clearly best"
        yield path.state(f"{clause}: the {text.measure} is {text.values}")
        return
    rows_by_levels: dict[str, list[pd.DataFrame]] = {}
    for rows in split_groups(ranking.unbeaten_rows, columns):
        rows_by_levels.setdefault(format_levels(results, setting, rows), []).append(rows)
    items = list(rows_by_levels.items())
    listed = items if len(items) <= MAX_LISTED_ITEMS else [items[0], items[-1]]
    parts = [levels + path.describe(pd.concat(rows)).location for levels, rows in listed]
    clause = f"{text.methods} has its lowest {text.measure} with {join_clauses(parts)}"
    if len(listed) < len(items):
        clause += "; the best level differs elsewhere"
    elif len(best) == 1:
        clause += _format_endpoint_contrast(path, ranking, setting)
    yield path.state(clause, quoted=best)


def _format_endpoint_contrast(path: Scope, ranking: Ranking, setting: str) -> str:
    """Return a suffix with the minimum, and the values at the ends that are clearly worse."""
    rows = ranking.rows
    if not rows[setting].map(is_number).all():
        return f": {path.describe(ranking.best_rows).values}"
    ends = rows.sort_values(setting).iloc[[0, -1]]
    ends = ends[ranking.is_beaten[ends.index]]
    minimum, *values = path.describe().format_values(rows["estimate"].iloc[0], *ends["estimate"])
    contrasts = design_text.join_items(
        f"{value} with {design_text.format_alternatives(path.results, setting, [level])}"
        for value, level in zip(values, ends[setting], strict=True)
    )
    return f": {minimum}, against {contrasts}" if contrasts else f": {minimum}"


def describe_boundary(path: Scope, setting: str) -> Iterator[Finding]:
    """Yield a caveat if the loss of `path` clearly falls at an end of the levels of `setting`."""
    results, columns = path.results, path.group_columns
    if any(len(rows) for rows in path.excluded.values()):  # an excluded level may be the end
        incomplete = pd.concat(path.excluded.values())
        path = path.narrow_to(path.rows[~has_match(path.rows, incomplete, columns)])
    rows = path.rows[compute_group_ids(path.rows, columns).duplicated(keep=False)]
    if rows.empty or not rows[setting].map(is_number).all():
        return
    # An unpenalised fit is the limit of a path, which no further level improves on.
    limits = results.select_rows(path.measure)
    limits = limits[limits["method"].isin(["ols", "mle"])]
    for is_upper, words in ((False, ("smallest", "smaller")), (True, ("largest", "larger"))):
        ordered = rows.sort_values(setting, ascending=not is_upper)
        ends = drop_duplicate_rows(ordered, columns)
        neighbours = align_rows(ends, ordered.drop(ends.index), columns)[1]
        is_falling = ends["estimate"] < (1 - _PLATEAU_TOLERANCE) * neighbours["estimate"].to_numpy()
        is_falling &= compare_rows(results, ends, neighbours)["comparison"] != "too close to call"
        ends = ends[is_falling & ends.index.isin(select_min_rows(rows, columns).index)]
        ends = ends[ends[setting] != get_setting_bounds(results, ends, setting)[is_upper]]
        matched, limit_rows = align_rows(ends, limits, columns)
        is_at_limit = np.isclose(matched["estimate"], limit_rows["estimate"], _PLATEAU_TOLERANCE, 0)
        if len(ends := ends.drop(matched.index[is_at_limit]).sort_index()):
            text = path.describe(ends)
            clause = f"{text.methods} does best with the {words[0]} value tried, "
            clause += f"{format_levels(results, setting, ends)}{text.restriction}, "
            clause += f"so a {words[1]} one may do better"
            yield path.state(clause, ends, quoted=ends[:0], role="caveat")


def separate_exact_fits(scope: Scope, variance: float = 1.0) -> tuple[list[Finding], pd.DataFrame]:
    """Return sentences on the fits whose squared error is only rounding, and their rows.

    `variance` is the scale of the response's variance.
    """
    rows = pd.concat([scope.rows, scope.get_excluded_rows("unstable")]).sort_index()
    rows = rows[rows["estimate"] <= ROUNDING_ERROR * variance]
    findings = []
    for text, methods in scope.narrow_to(rows).merge_by_location():
        clause = f"{text.methods} {text.inflect('fits', 'fit')} exactly{text.restriction}: "
        findings.append(methods.state(f"{clause}the {text.measure} is only rounding error"))
    return findings, rows


def separate_unhelpful_fits(scope: Scope) -> tuple[list[Finding], pd.DataFrame]:
    """Return a caveat on the scenarios in which no fit beats a constant, and their rows."""
    results = scope.results
    baselines = results.details["constant_fit"]
    baselines = baselines[baselines["measure"] == scope.measure.removesuffix("_min")]
    rows = pd.concat([scope.rows, scope.get_excluded_rows("unstable")]).sort_index()
    rows, baselines = align_rows(rows, baselines, results.swept_factors)
    upper_bounds = rows["theory"].fillna(rows["high"]).fillna(rows["estimate"])
    if "response" not in results.facts:  # a wide Monte Carlo interval says nothing about the fit
        upper_bounds = np.fmin(upper_bounds, rows["estimate"] / (1 - _MIN_UNCERTAIN_GAIN))
    is_helpful = upper_bounds < (1 - _PLATEAU_TOLERANCE) * baselines["estimate"].to_numpy()
    rows = rows[~has_match(rows, rows[is_helpful], scope.group_columns)]
    if not rows.index.isin(scope.rows.index).any():
        return [], rows[:0]
    scope = scope.select_matching(rows, scope.group_columns)
    text = replace(scope, ignored=[*scope.ignored, *results.method_columns]).describe()
    clause = f"no fit clearly beats a constant prediction in {text.measure}{text.restriction}"
    return [scope.state(clause, quoted=rows[:0], role="caveat")], rows


def describe_relative_risk(
    results: StudyResults, rows: pd.DataFrame, prefix: str, suffix: str = ""
) -> Iterator[Finding]:
    """Yield each method's relative risk at the levels of `rows`, in a study that sets `snr`.

    `suffix` is that of the measure, such as "_min".
    """
    risks = results.select_rows(measure := f"relative_risk{suffix}")
    if "snr" in results.cells[0].settings and len(risks):
        risks = risks[has_match(risks, rows, results.key_columns)]
        scope = Scope.create(results, measure, risks, ignored=results.method_settings)
        yield from describe_range(scope, prefix)


def describe_selection_rates(
    results: StudyResults, rows: pd.DataFrame, prefix: str, suffix: str = ""
) -> Iterator[Finding]:
    """Yield each sparse method's selection rates at the levels of `rows`.

    `suffix` is that of the measures, such as "_min".
    """
    rates = results.select_rows(f"true_positive_rate{suffix}")
    rates = rates[has_match(rates, rows, results.key_columns)]
    # A scenario without a true or without a false predictor has no rate, but counts as a location.
    scope = Scope.create(
        results, f"true_positive_rate{suffix}", rates,
        population=results.table, ignored=[*results.method_settings, "estimand"],
    )  # fmt: skip
    for method in scope.split_methods():
        false_rates = results.select_rows(f"false_discovery_rate{suffix}").dropna(subset="estimate")
        rates, false_rates = align_rows(method.rows, false_rates, results.key_columns)
        if len(rates):
            text = method.describe(rates)
            clause = f"{prefix}{text.methods} finds {text.values} of the true predictors"
            clause += f"{text.restriction}, and {method.describe(false_rates).values} of those that"
            yield method.state(
                f"{clause} it selects are false", pd.concat([rates, false_rates]), quoted=rates
            )
