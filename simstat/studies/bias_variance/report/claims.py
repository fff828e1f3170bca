"""Findings of a `bias_variance` study: the best fit and the decomposition of its error."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from simstat.findings import caveats, levels
from simstat.findings.phrases import join_range
from simstat.findings.ranges import describe_range, has_numeric_levels
from simstat.findings.scope import Scope
from simstat.findings.section import Finding
from simstat.study_results import design_text
from simstat.study_results.model import StudyResults
from simstat.study_results.row_groups import align_rows, has_match, split_groups

_ERROR_COMPONENTS = {"bias_squared": "bias²", "variance": "variance", "noise": "noise"}
# The label of the bias, and the measures of bias and variance.
_SQUARED_TRADEOFF = ("bias²", "bias_squared", "variance")
_ZERO_ONE_TRADEOFF = ("bias", "classification_bias", "classification_variance")
_MIN_PEAK_RATIO = 2.0  # of the peak to the value at the last level


def is_classification(results: StudyResults) -> bool:
    """Return whether `results` decompose zero-one loss, and not squared error."""
    return bool(results.cells[0].settings["model"] == "logistic")


def get_error_measure(results: StudyResults) -> str:
    """Return the name of the measure that is decomposed."""
    return "test_error_rate" if is_classification(results) else "test_error"


def select_best_fits(results: StudyResults) -> pd.DataFrame:
    """Return the test error row of each method's best level in each cell."""
    return levels.select_best_level_rows(
        results, results.select_rows(get_error_measure(results)), min_replications=1
    )


def select_ranking_rows(results: StudyResults) -> pd.DataFrame:
    """Return the mean or median test error rows by which the best levels are chosen."""
    return levels.select_deciding_rows(
        results, results.select_rows(get_error_measure(results)), min_replications=1
    )


def iter_findings(results: StudyResults) -> Iterator[Finding]:
    """Yield the findings of `results` in order of priority."""
    errors = Scope.create(results, get_error_measure(results))
    best = levels.create_best_level_scope(results, errors.measure)
    if not is_classification(results):
        exact_findings, exact_rows = levels.separate_exact_fits(errors, _estimate_variance(results))
        errors, best = (scope.exclude_groups(exact_rows, "exact") for scope in (errors, best))
        yield from exact_findings
    yield from levels.separate_unhelpful_fits(errors)[0]
    paths = list(levels.iter_paths(errors))
    yield from levels.describe_best_methods(best)
    for path, setting in paths:
        yield from _describe_peak(path, setting)
        yield from levels.describe_optimum(path, setting)
        yield from levels.describe_boundary(path, setting)
    for path, setting in paths:
        yield from _describe_tradeoff(path, setting)
    for factor in results.swept_factors if not paths else ():
        for method in errors.split_methods():
            yield from _describe_peak(replace(method, ignored=[factor]), factor)
    prefix = levels.format_tuning_prefix(results, best.measure)
    describe_components = (
        _describe_error_rates if is_classification(results) else _describe_decompositions
    )
    yield from describe_components(best, prefix)
    yield from levels.describe_relative_risk(results, best.rows, prefix)
    yield from levels.describe_selection_rates(results, best.rows, prefix)
    if best.rows["method"].duplicated().any():
        yield from describe_range(best, prefix)
    yield from caveats.describe_failures(results, errors.population)


def _estimate_variance(results: StudyResults) -> float:
    """Return the scale of the response's variance, from the plotted training sets."""
    if "sample" not in results.details:  # there are several predictors
        return 1.0
    return max(np.var(points["y"]) for points in results.details["sample"]["points"]) or 1.0


def _describe_peak(path: Scope, setting: str) -> Iterator[Finding]:
    """Yield an interior maximum well above the last value, for the first group with one."""
    results = path.results
    if not has_numeric_levels(path.rows, setting):
        return
    for group in path.substitute_robust_rows(path.group_columns).split_by(path.group_columns):
        rows = group.rows.sort_values(setting)
        peak, first, last = rows.loc[[rows["estimate"].idxmax()]], rows[:1], rows[-1:]
        if peak["low"].item() > max(first["high"].item(), _MIN_PEAK_RATIO * last["high"].item()):
            text = group.describe()
            peak_text, last_text = (
                f"{group.describe(row).values} with {levels.format_levels(results, setting, row)}"
                for row in (peak, last)
            )
            clause = f"{text.quantity}{text.location} rises to a peak of {peak_text}"
            yield group.state(f"{clause}, and then falls to {last_text}")
            return


def _describe_tradeoff(path: Scope, setting: str) -> Iterator[Finding]:
    """Yield how bias² and variance move in opposite directions, in the first such group."""
    results = path.results
    if not has_numeric_levels(path.rows, setting):
        return
    bias_label, *measures = _ZERO_ONE_TRADEOFF if is_classification(results) else _SQUARED_TRADEOFF
    biases, variances = (Scope.create(results, name).rows for name in measures)
    path_columns = [name for name in results.key_columns if name != setting]
    for rows in split_groups(path.rows.sort_values(setting), path.group_columns):
        bias_rows = align_rows(rows, biases, results.key_columns)[1]
        bias_rows, variance_rows = align_rows(bias_rows, variances, results.key_columns)
        if len(bias_rows) < 2:
            continue
        ends = (
            [0, -1] if bias_rows["estimate"].iloc[0] > bias_rows["estimate"].iloc[-1] else [-1, 0]
        )
        bias, variance = bias_rows.iloc[ends], variance_rows.iloc[ends]
        # In double descent the variance peaks between the ends, often at an unstable estimate.
        interior = results.select_rows(measures[1])
        interior = interior[has_match(interior, variance, path_columns)]
        interior = interior[interior[setting].between(*sorted(variance[setting]))]
        if (
            not (interior["estimate"] > variance["high"].iloc[1]).any()
            and bias["low"].iloc[0] > bias["high"].iloc[1]
            and variance["high"].iloc[0] < variance["low"].iloc[1]
        ):
            scope = path.narrow_to(pd.concat([bias, variance]))
            text = scope.describe()
            start, stop = (
                design_text.format_alternatives(results, setting, [v]) for v in bias[setting]
            )
            high, low = text.format_values(*bias["estimate"])
            low = "about 0" if bias["low"].iloc[1] <= 0 else low
            minimum, maximum = variance["estimate"]
            first, last = text.format_values(minimum, maximum)
            first = "about 0" if minimum <= levels.ROUNDING_ERROR * maximum else first
            clause = f"for {text.subject}, from {start} to {stop}, "
            clause += f"{bias_label} falls from {high} to {low}"
            yield scope.state(f"{clause} while variance rises from {first} to {last}")
            return


def _iter_components(
    best: Scope, measures: Iterable[str]
) -> Iterator[tuple[Scope, pd.DataFrame, list[pd.DataFrame]]]:
    """Yield each method, its rows that have all of `measures`, and the rows of each measure."""
    results = best.results
    components = [Scope.create(results, name).rows for name in measures]
    for method in best.split_methods():
        rows = method.rows
        for component in components:
            rows = rows[has_match(rows, component, results.key_columns)]
        if len(rows):
            yield method, rows, [align_rows(rows, c, results.key_columns)[1] for c in components]


def _describe_error_rates(best: Scope, prefix: str) -> Iterator[Finding]:
    """Yield each classifier's error rate with its components, which are not additive."""
    measures = ("bayes_error", "classification_bias", "classification_variance")
    for method, rows, parts in _iter_components(best, measures):
        text = method.describe(rows)
        bayes_error, bias, variance = (method.describe(part).values for part in parts)
        clause = f"{prefix}the test error rate of {text.methods} is {text.values}{text.restriction}"
        clause += f", against a Bayes error of {bayes_error}, with a bias of {bias} and a variance"
        yield method.state(f"{clause} of {variance}", pd.concat([rows, *parts]), quoted=rows)


def _describe_decompositions(best: Scope, prefix: str) -> Iterator[Finding]:
    """Yield the share of each component in each method's test error."""
    for method, rows, parts in _iter_components(best, _ERROR_COMPONENTS):
        estimates = np.maximum([part["estimate"] for part in parts], 0)
        shares = (
            f"{join_range(f'{share.min():.0%}', f'{share.max():.0%}')} {label}"
            for label, share in zip(
                _ERROR_COMPONENTS.values(), estimates / estimates.sum(axis=0), strict=True
            )
        )
        text = method.describe(rows)
        clause = f"{prefix}the test error of {text.methods} is {text.values}{text.restriction}"
        clause += f", made up of {design_text.join_items(shares)}"
        yield method.state(clause, pd.concat([rows, *parts]), quoted=rows)
