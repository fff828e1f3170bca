"""Findings on the measures across estimands: multiple testing, and curves."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

from simstat.core.criterion import Criterion
from simstat.findings import departures, targets
from simstat.findings.ranges import describe_range
from simstat.findings.ranking import describe_ranking
from simstat.findings.scope import Scope
from simstat.findings.section import Finding
from simstat.findings.targets import TargetComparison
from simstat.inference.null_region import is_null_declared
from simstat.studies.custom.report.view import ResultsView
from simstat.study_results.row_groups import drop_duplicate_rows


def compare_error_rates(view: ResultsView) -> list[TargetComparison]:
    """Return the comparisons of the error rates that the report shows."""
    comparisons = targets.compare_error_rates(view.results)
    return [c for c in comparisons if c.scope.measure in view.across_measures]


def describe_multiple_tests(view: ResultsView) -> Iterator[Finding]:
    """Yield the methods that control each error rate, and the power of those within the first."""
    results, comparisons = view.results, compare_error_rates(view)
    # A rate with a bound in the config is judged by `simstat.findings.criteria`.
    leading, *others = (
        []
        if results.criteria.get(comparison.scope.measure, Criterion()).limits
        else list(departures.recommend_methods(comparison, 1))
        for comparison in comparisons
    )
    yield from leading[:1]
    if "average_power" in view.across_measures:
        power = Scope.create(results, "average_power")
        if len(drop_duplicate_rows(power.population, power.group_columns)) < len(results.cells):
            power = replace(power, qualifier="{} with a false null")
        power = targets.exclude_inflated_power(power)
        yield from describe_ranking(power, higher_is_better=True)
        yield from describe_range(power)
    yield from chain(leading[1:], *others)
    hypothesis = view.results.hypothesis
    if not is_null_declared(view.settings) and not (hypothesis and hypothesis.basis == "default"):
        text = "The null is taken to be a true value of 0; set null_value to confirm it."
        yield Finding(text, "caveat")


def describe_excess_errors(view: ResultsView) -> Iterator[Finding]:
    """Yield a caveat for each method whose power is inflated by too many false discoveries."""
    for comparison in compare_error_rates(view)[:1]:
        yield from (
            replace(f, role="caveat") for f in departures.describe_departures(comparison, 1)
        )


def describe_inflated_power(comparison: TargetComparison) -> str:
    """Return a figure's sentence on the methods that exceed the error rate, or ""."""
    if (rows := comparison.select_departing_rows(1)).empty:
        return ""
    text = comparison.scope.describe(rows)
    pronoun = text.inflect("its", "their")
    return f"The {text.measure} is too high for {text.methods}, which inflates {pronoun} power."


def describe_joint_accuracy(view: ResultsView) -> Iterator[Finding]:
    """Yield the ranking by integrated MSE, and the simultaneous coverage."""
    if "integrated_mse" in view.leading_across_measures:
        scope = Scope.create(view.results, "integrated_mse")
        ranking = list(describe_ranking(scope))
        yield from ranking
        yield from describe_range(scope, role="detail" if ranking else "answer")
    if "simultaneous_coverage" in view.leading_across_measures:
        yield from describe_range(Scope.create(view.results, "simultaneous_coverage"))
