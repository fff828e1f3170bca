"""Findings about user methods: which to use, and how the others fail."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import pandas as pd

from simstat.findings import caveats, departures, phrases
from simstat.findings.ranges import describe_range
from simstat.findings.ranking import describe_ranking
from simstat.findings.scope import Scope
from simstat.findings.section import Finding
from simstat.findings.solutions import describe_solutions
from simstat.findings.targets import TargetComparison
from simstat.inference.null_region import is_null_declared
from simstat.studies.custom.across_estimands import REJECT_KEY
from simstat.studies.custom.report import across_claims
from simstat.studies.custom.report.view import ResultsView
from simstat.study_results import design_text
from simstat.study_results.hypothesis import POWER, SIZE, TYPE_I_ERROR, Hypothesis
from simstat.study_results.model import StudyResults
from simstat.study_results.row_groups import has_match
from simstat.study_results.row_selection import compute_departure_signs

_HARMFUL_BIAS_SDS = 0.5  # lowers a coverage of 95% by about three percentage points
_MIN_DOMINANT_SHARE = 0.5
_UNKNOWN_NULL_REASONS = {
    "contradicted": ("The rates contradict the default null of 0", "null_region or null_value"),
    "no truth": ("Nothing says where the null holds", "null_scenarios"),
    "never true": ("No true value equals the default null of 0", "null_value or null_region"),
}


def iter_findings(view: ResultsView) -> Iterator[Finding]:
    """Yield the findings of a study, in order of priority."""
    results = view.results
    coverage = TargetComparison(Scope.create(results, "coverage"), view.settings["level"])
    bias = TargetComparison(Scope.create(results, "bias"), 0.0)
    se_error = TargetComparison(Scope.create(results, "model_se_error"), 0.0)
    tests, biases = list(_describe_tests(view)), list(departures.describe_departures(bias, 0))
    cause_indices = {*_select_undercoverage_causes(bias, coverage).index}
    causes = [finding for finding in biases if cause_indices & {*finding.rows}]
    has_leading_tests = view.has_primary_tests or view.is_multiple_testing
    joint = list(across_claims.describe_joint_accuracy(view))
    findings = [
        *(tests if has_leading_tests else ()),
        *(joint if results.estimand_axis else ()),
        *causes[:1],
        *departures.recommend_methods(coverage, -1),
        *biases[:1],
        *(() if results.estimand_axis else joint),
        *describe_ranking(Scope.create(results, "mse")),
        *biases[1:],
        *departures.describe_departures(coverage, 1),
        *_describe_widths(coverage),
        *departures.describe_conformity(bias, 0),
        *departures.describe_departures(se_error, -1),
        *departures.describe_departures(se_error, 1),
        *(() if has_leading_tests else tests),
    ]
    yield from findings
    has_answer = bool(view.user_measures) or any(f.role == "answer" for f in findings)
    for name in dict.fromkeys([*view.estimand_measures, *view.extra_measures]):
        is_descriptive = name in ("mean", "empirical_se", "width") and not has_answer
        is_decision = name == REJECT_KEY and view.is_multiple_testing
        is_described = is_decision or name in results.criteria
        if (is_descriptive or name not in results.measures) and not is_described:
            yield from _describe_estimand_ranges(Scope.create(results, name))
    yield from _describe_dominant_factors(view)
    yield from caveats.describe_identical_methods(results)
    yield from caveats.describe_failures(results, results.select_rows("failure_rate"))
    infinite = Scope.create(results, "infinite_width_rate")
    yield from describe_range(
        infinite.narrow_to(infinite.rows.query("estimate > 0")), role="caveat"
    )


def iter_solve_findings(view: ResultsView) -> Iterator[Finding]:
    """Yield the findings that answer `solve`, and for a test those on its size."""
    results = view.results
    if not (results.goal and results.goal.measure == "rejection_rate" and results.hypothesis):
        yield from describe_solutions(results)
        if results.goal and results.goal.measure == "average_power":
            yield from across_claims.describe_excess_errors(view)
        return
    size = _compare_size(results, results.hypothesis, [SIZE, TYPE_I_ERROR])
    yield from describe_solutions(results, partial(_mask_wrong_size, results.hypothesis, size))
    yield from (replace(f, role="detail") for f in departures.describe_departures(size, 1))
    yield from _describe_null(results, results.hypothesis)


def _mask_wrong_size(
    hypothesis: Hypothesis, size: TargetComparison, rows: pd.DataFrame
) -> pd.Series:
    """Return the mask of `rows` whose test has the wrong size there, or only when pooled."""
    columns, departing = size.scope.method_columns, size.select_departing_rows(1)
    pooled = departing[~has_match(departing, size.select_significant_rows(1), columns)]
    return hypothesis.mask_wrong_size(rows) | has_match(rows, pooled, columns)


def _select_undercoverage_causes(
    bias: TargetComparison, coverage: TargetComparison
) -> pd.DataFrame:
    """Return the biases that are large enough to explain their method's undercoverage."""
    rows = bias.select_significant_rows(0)
    sds = rows["mcse"] * rows["replications"] ** 0.5
    large_rows = rows[rows["estimate"].abs() > _HARMFUL_BIAS_SDS * sds]
    columns = bias.scope.results.key_columns
    return large_rows[has_match(large_rows, coverage.select_significant_rows(-1), columns)]


def _describe_estimand_ranges(scope: Scope) -> Iterator[Finding]:
    """Yield a range for each of the first estimands, whose scales may differ.

    Many estimands, or the points of a curve, get one range.
    """
    results = scope.results
    is_vector = results.has_many_estimands or results.estimand_axis
    columns = [] if is_vector else results.find_varying_columns(["estimand"])
    for estimand in scope.split_by(columns, phrases.MAX_LISTED_ITEMS):
        yield from describe_range(estimand)


def _describe_widths(coverage: TargetComparison) -> Iterator[Finding]:
    """Yield the ranking by width, without the series that undercover."""
    results = coverage.scope.results
    scope = Scope.create(results, "width").substitute_robust_rows(results.group_columns)
    columns = [*results.method_columns, *results.find_varying_columns(["estimand"])]
    undercovers = has_match(scope.rows, coverage.select_departing_rows(-1), columns)
    return describe_ranking(scope.exclude_rows(scope.rows[undercovers], "undercoverage"))


def _create_rate_scope(results: StudyResults, hypothesis: Hypothesis, names: list[str]) -> Scope:
    """Return the scope of the rejection rates that are classified as one of `names`."""
    rates = results.select_rows("rejection_rate")
    classes = hypothesis.classify_rates(rates)
    rows, present = rates[classes.isin(names)], [name for name in names if name in set(classes)]
    qualifier = "{} where the null is false" if POWER in names else "null {}"
    if names == [SIZE] and TYPE_I_ERROR in set(classes):
        qualifier = "{} on the boundary of the null"
    return Scope.create(
        results, "rejection_rate", rows,
        population=rows, alias=(present or names)[-1], qualifier=qualifier,
    )  # fmt: skip


def _compare_size(
    results: StudyResults, hypothesis: Hypothesis, names: list[str]
) -> TargetComparison:
    scope = _create_rate_scope(results, hypothesis, names)
    return TargetComparison(scope, hypothesis.nominal_size, hypothesis.mask_wrong_size(scope.rows))


def _describe_tests(view: ResultsView) -> Iterator[Finding]:
    """Yield separate findings on size and power, the latter only where the size holds."""
    results, hypothesis = view.results, view.results.hypothesis
    if view.is_multiple_testing:
        yield from across_claims.describe_multiple_tests(view)
        if hypothesis and hypothesis.basis == "declared":
            yield from _describe_null(results, hypothesis)
        return
    if hypothesis is None:
        if is_null_declared(view.settings):
            yield Finding("No method gives p, se or an interval, so no size is checked.", "caveat")
        return
    is_primary = view.has_primary_tests
    if hypothesis.basis in _UNKNOWN_NULL_REASONS:
        if is_primary:
            yield from _describe_estimand_ranges(Scope.create(results, "rejection_rate"))
            yield from _describe_null(results, hypothesis)
        return
    size = _compare_size(results, hypothesis, [SIZE, TYPE_I_ERROR])
    # Otherwise the size is one minus the coverage, which is already reported.
    if is_primary:
        yield from departures.recommend_methods(size, 1)
        yield from _describe_null(results, hypothesis)
    power = _create_rate_scope(results, hypothesis, [POWER])
    has_wrong_size = _mask_wrong_size(hypothesis, size, power.rows)
    power = power.exclude_rows(power.rows[has_wrong_size], "wrong size")
    yield from describe_ranking(power, higher_is_better=True)
    yield from describe_range(power)
    if is_primary:
        yield from departures.describe_departures(_compare_size(results, hypothesis, [SIZE]), -1)


def _describe_null(results: StudyResults, hypothesis: Hypothesis) -> Iterator[Finding]:
    """Yield a caveat if the null is unknown, is inferred, or holds in no scenario."""
    if hypothesis.basis in _UNKNOWN_NULL_REASONS:
        reason, keys = _UNKNOWN_NULL_REASONS[hypothesis.basis]
        text = f"{reason}, so these rates are called neither size nor power: set {keys}."
    elif hypothesis.basis == "inferred":
        where = design_text.describe_row(
            results, hypothesis.inferred_level, [*hypothesis.inferred_level]
        )
        text = f"The null is taken to hold{where}; set null_scenarios to confirm it."
    elif not hypothesis.mask_null_rows(results.select_rows("rejection_rate")).any():
        text = "The null holds in no scenario, so the size is not checked."
    else:
        return
    yield Finding(text, "caveat")


def _describe_dominant_factors(view: ResultsView) -> Iterator[Finding]:
    """Yield, by method, the factor that explains most of a main measure's variation."""
    results = view.results
    if (effects := results.details.get("effects")) is None or "estimand" in effects:
        return
    rows = effects[
        effects["term"].isin(results.swept_factors) & (effects["share"] > _MIN_DOMINANT_SHARE)
    ]
    for measure in (name for name in view.main_measures if name != "rejection_rate"):
        unusable = pd.concat([results.table[:0], *Scope.create(results, measure).excluded.values()])
        shares = rows[
            (rows["measure"] == measure) & ~has_match(rows, unusable, results.method_columns)
        ]
        if results.get_measure(measure).better == "target":  # on target, it varies only by chance
            estimates = results.select_rows(measure)
            departing = estimates[compute_departure_signs(results, estimates) != 0]
            shares = shares[has_match(shares, departing, results.method_columns)]
        scope = Scope(results, measure, shares, shares, table="effects")
        for method in scope.split_methods()[: phrases.MAX_LISTED_ITEMS]:
            text, row = method.describe(), method.rows.iloc[0]
            factor = results.display_labels.format_setting(row["term"])
            clause = f"{text.quantity} depends mostly on {factor}, which "
            clause += f"explains {row['share']:.0%} of its variation between scenarios"
            yield method.state(clause, role="detail")
        if len(shares):
            return
