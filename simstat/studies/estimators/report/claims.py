"""Findings of an `estimators` study: coverage, bias, the ranking by MSE, and efficiency."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import scipy  # which loads scipy.special only when it is used

from simstat.findings import caveats, departures
from simstat.findings.ranges import describe_power_law, describe_range
from simstat.findings.ranking import describe_ranking
from simstat.findings.scope import Scope
from simstat.findings.section import Finding, Role
from simstat.findings.targets import TargetComparison, iter_coverage_comparisons
from simstat.studies.estimators.methods import resolve_estimator
from simstat.studies.estimators.report.point_estimates import (
    select_central_limit_rows,
    select_point_results,
)
from simstat.study_results.model import StudyResults
from simstat.study_results.row_groups import align_rows, has_match, split_groups

PRIMARY_MEASURES = ("bias", "mse")
# Closed forms of the bias, as functions of the target value and m, by estimand category. A formula
# is reported only if it equals the exact bias.
_BIAS_FORMULAS: dict[str, dict[str, Callable[[Any, Any], Any]]] = {
    "variance": {
        "−σ²/m": lambda v, m: -v / m,
        "−2σ²/(m + 1)": lambda v, m: -2 * v / (m + 1),
        "−σ²/m²": lambda v, m: -v / m**2,
        "σ²/m": lambda v, m: v / m,
    },
    "sd": {
        "σ(c₄ − 1), or about −σ/(4m)": lambda sd, m: (
            sd * (np.sqrt(2 / (m - 1)) * scipy.special.poch((m - 1) / 2, 0.5) - 1)
        )
    },
    "upper end": {"−θ/(m + 1), for a range of width θ": lambda width, m: -width / (m + 1)},
    "rate": {"λ/(m − 1), for a true rate λ": lambda rate, m: rate / (m - 1)},
}
_ZERO_BIAS_TOLERANCE = 1e-12  # relative to the MCSE; a smaller exact bias counts as 0


def iter_findings(results: StudyResults) -> Iterator[Finding]:
    """Yield the findings of `results` in order of priority."""
    yield from _describe_intervals(results)
    point_results = select_point_results(results)
    describers = [_describe_point_estimators, _describe_central_limit]
    is_mean_only = (results.table["method"] == "mean").all()
    for describe in reversed(describers) if is_mean_only else describers:
        yield from describe(point_results)
    yield from _describe_efficiency(point_results)


def _describe_intervals(results: StudyResults) -> Iterator[Finding]:
    for _, rows in _group_by_target(results, "coverage"):
        for comparison in iter_coverage_comparisons(results, rows):
            yield from departures.recommend_methods(comparison, -1)
    yield from _describe_ranges(results, "width", "detail")


def _group_by_target(results: StudyResults, measure: str) -> list[tuple[str, pd.DataFrame]]:
    """Return the rows of `measure` by the name of their target, which is "" for a number."""
    rows = results.select_rows(measure)
    names = {m.name: resolve_estimator(m).target.name for c in results.cells for m in c.methods}
    return [(str(k), group) for k, group in rows.groupby(rows["method"].map(names), sort=False)]


def _describe_ranges(results: StudyResults, measure: str, role: Role) -> Iterator[Finding]:
    """Yield the range of `measure` for each target, as different targets are not comparable."""
    groups = _group_by_target(results, measure)
    for name, rows in groups:
        prefix = f"in estimating the {name or 'given value'}, " if groups[1:] else ""
        yield from describe_range(Scope.create(results, measure, rows), prefix, role)


def _describe_central_limit(results: StudyResults) -> Iterator[Finding]:
    rows = select_central_limit_rows(results)
    if len(rows) and not (rows["verdict"] == "disagrees").any():
        scope = Scope.create(results, "empirical_se").narrow_to(rows)
        text = scope.describe()
        clause = (
            f"in theory {text.quantity} is σ/√m{text.restriction}, and its "
            "distribution approaches the normal as m grows"
        )
        yield scope.state(clause, quoted=rows[:0])


def _describe_efficiency(results: StudyResults) -> Iterator[Finding]:
    # Some distributions have no efficiency row, so the bias rows define the population.
    biases = results.select_rows("bias")
    scope = Scope.create(results, "efficiency", population=biases)
    unbounded_rows = biases[
        ~has_match(biases, results.select_rows("efficiency"), results.key_columns)
    ]
    is_efficient = np.isclose(scope.rows["theory"], 1, rtol=1e-9, atol=0)
    is_efficient &= scope.rows["verdict"] != "disagrees"
    for text, methods in scope.narrow_to(scope.rows[is_efficient]).merge_by_location():
        clause = (
            f"{text.methods} {text.inflect('attains', 'attain')} the Cramér–Rao bound"
            f"{text.restriction}: no estimator that is always unbiased has a lower variance"
        )
        yield methods.state(clause, role="detail")
    excluded = {**scope.excluded, "no bound": unbounded_rows}
    for method in replace(scope, rows=scope.rows[~is_efficient], excluded=excluded).split_methods():
        yield from describe_range(method, role="detail")


def _describe_point_estimators(results: StudyResults) -> Iterator[Finding]:
    bias, mse = (Scope.create(results, name) for name in PRIMARY_MEASURES)
    exact_rows = _select_exact_bias_rows(bias)
    other_rows = bias.population.drop(exact_rows.index)
    comparison = TargetComparison(Scope.create(results, "bias", other_rows), 0.0)
    biases = [
        *_describe_exact_biases(bias.narrow_to(exact_rows)),
        *departures.describe_departures(comparison, 0),
    ]
    bounds = list(departures.describe_conformity(comparison, 0))
    rankings = [f for scope in _split_by_target(results) for f in _describe_mse_ranking(scope)]
    if "correction" in results.method_settings:
        yield from biases[:1]
        for method in bias.split_by(["method"]):
            absolute_rows = method.rows.assign(estimate=method.rows["estimate"].abs())
            if "unstable" not in set(method.get_excluded_rows("unstable")["verdict"]):
                yield from describe_ranking(
                    replace(method, rows=absolute_rows, alias="absolute bias")
                )
        yield from (*rankings, *biases[1:], *bounds)
    elif biases and not any("prior_family" in m.settings for c in results.cells for m in c.methods):
        yield from (*biases, *bounds, *rankings)
    else:  # a prior is biased by design, so its MSE is the question
        yield from (*rankings, *biases, *bounds)
    if not rankings:
        yield from _describe_ranges(results, "mse", "answer")
    yield from describe_power_law(mse, "m", role="detail")
    yield from caveats.describe_identical_methods(results)
    yield from caveats.describe_failures(results, results.select_rows("variance"))


def _describe_mse_ranking(scope: Scope) -> Iterator[Finding]:
    """Rank by the exact MSEs if these can replace an unstable one; medians may rank otherwise."""
    unstable, columns = scope.get_excluded_rows("unstable"), scope.group_columns
    rows = pd.concat([scope.rows, unstable]).sort_index()
    is_unknown = ~np.isfinite(rows["theory"]) | (rows["verdict"] == "disagrees")
    known = rows[~has_match(rows, rows[is_unknown], columns)]
    if unstable.index.isin(known.index).any():
        values = dict.fromkeys(("estimate", "low", "high"), rows["theory"])
        excluded = {**scope.excluded, "unstable": unstable[:0]}
        exact = replace(scope, rows=rows.assign(**values), excluded=excluded)
        exact = exact.exclude_groups(rows.drop(known.index), "no theory")
        yield from describe_ranking(exact, "in theory ", is_paired=False)
        scope = scope.exclude_groups(known, "theory")
    yield from describe_ranking(scope)


def _select_exact_bias_rows(bias: Scope) -> pd.DataFrame:
    """Return the rows with a non-zero exact bias, omitting estimators that disagree with it."""
    rows = pd.concat([bias.rows, bias.get_excluded_rows("unstable")]).sort_index()
    disputed = rows[rows["verdict"] == "disagrees"]
    rows = rows[rows["theory"].abs() > _ZERO_BIAS_TOLERANCE * rows["mcse"]]
    return rows[~has_match(rows, disputed, bias.method_columns)]


def _select_targets(results: StudyResults, rows: pd.DataFrame) -> pd.DataFrame:
    targets = align_rows(rows, results.details["targets"], results.key_columns)[1]
    return targets.set_index(rows.index)


def _describe_exact_biases(scope: Scope) -> Iterator[Finding]:
    for method in scope.split_methods():
        for side, rows in method.rows.groupby(np.sign(method.rows["theory"])):
            text = method.describe(rows.assign(estimate=rows["theory"]))
            clause = (
                f"{text.methods} {departures.get_predicate('bias', int(side))}{text.restriction}"
            )
            formula = _find_bias_formula(scope.results, rows) or text.values
            yield method.state(f"{clause}: in theory its bias is {formula}", rows, quoted=rows[:0])


@np.errstate(all="ignore")
def _find_bias_formula(results: StudyResults, rows: pd.DataFrame) -> str:
    """Return the formula that gives the exact bias of all `rows`, or ""."""
    targets = _select_targets(results, rows)
    category = targets["aim"].iloc[0]
    scale = targets["value"] - targets["lowest"] if category == "upper end" else targets["value"]
    for formula, compute_bias in _BIAS_FORMULAS.get(category, {}).items():
        if np.allclose(compute_bias(scale, targets["size"]), rows["theory"], rtol=1e-6, atol=0):
            return formula
    return ""


def _split_by_target(results: StudyResults) -> Iterator[Scope]:
    """Yield the MSEs of each set of estimators that have the same target and can be ranked.

    For example, the mean and the median of a symmetric distribution form one set.
    """
    rows, columns = results.select_rows("mse"), results.group_columns
    for targets in split_groups(_select_targets(results, rows), ["aim"]):
        counts = targets.groupby([*columns, "value"], dropna=False)["aim"].transform("size")
        by_frequency = targets.loc[counts.sort_values(ascending=False, kind="stable").index]
        modal_values = align_rows(targets, by_frequency, columns)[1]["value"].to_numpy()
        is_modal = targets["value"] == modal_values
        scope = Scope.create(results, "mse", rows.loc[targets.index[is_modal]])
        other_rows = rows.loc[targets.index[~is_modal]]
        yield replace(scope, excluded={**scope.excluded, "target": other_rows})
