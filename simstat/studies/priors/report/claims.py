"""Findings of a `priors` study: the λ of minimum risk and the ranking of the methods."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import pandas as pd

from simstat.findings import caveats, levels
from simstat.findings.ranges import describe_range
from simstat.findings.scope import Scope
from simstat.findings.section import Finding
from simstat.study_results.model import StudyResults
from simstat.study_results.row_groups import has_match


def choose_risk_measure(results: StudyResults) -> str:
    """Return "coefficient_mse", or "test_error" if any method has no coefficients."""
    linear_methods = results.select_rows("coefficient_mse")["method"]
    return "coefficient_mse" if results.table["method"].isin(linear_methods).all() else "test_error"


def iter_findings(results: StudyResults) -> Iterator[Finding]:
    """Yield the findings of `results` in order of priority."""
    measure = choose_risk_measure(results)
    prefix = levels.format_tuning_prefix(results, measure)
    risks, best = Scope.create(results, measure), levels.create_best_level_scope(results, measure)
    yield from levels.separate_unhelpful_fits(risks)[0]
    yield from _describe_implied_optimum(results)
    yield from _describe_gain(best)
    yield from levels.describe_best_methods(best)
    yield from describe_range(best, prefix, "detail" if best.split_methods()[1:] else "answer")
    yield from levels.describe_relative_risk(results, best.rows, prefix)
    zeros = Scope.create(results, "zero_share", ignored=results.method_settings)
    rows = zeros.rows[has_match(zeros.rows, best.rows, results.key_columns)]
    for method in zeros.narrow_to(rows).split_methods():
        if method.rows["estimate"].any():
            text = method.describe()
            clause = f"{prefix}{text.methods} sets {text.values} of the weights to exactly 0"
            yield method.state(clause + text.restriction)
    for path, setting in levels.iter_paths(risks):
        yield from levels.describe_optimum(path, setting)
        yield from levels.describe_boundary(path, setting)
    yield from caveats.describe_failures(results, risks.population)


def _describe_gain(best: Scope) -> Iterator[Finding]:
    """Yield the comparison of least squares with the best other method."""
    is_unpenalised = best.population["method"] == "ols"
    others = best.rows[best.rows["method"] != "ols"]
    if is_unpenalised.any() and len(others):
        leader = others.groupby("method")["estimate"].mean().idxmin()
        pair = pd.DataFrame({"method": [leader, "ols"]})
        yield from islice(levels.describe_best_methods(best.select_matching(pair, ["method"])), 1)


def _describe_implied_optimum(results: StudyResults) -> Iterator[Finding]:
    """Yield where theory puts the minimum risk at the implied λ, unless a check disagrees."""
    slopes = replace(Scope.create(results, "risk_slope"), ignored=results.method_settings)
    rows = slopes.rows[slopes.rows["theory"] == 0]
    if "disagrees" not in set(rows["verdict"]):
        for text, methods in slopes.narrow_to(rows).merge_by_location():
            verb = text.inflect("does", "do")
            clause = f"in theory{text.restriction}, {text.methods} {verb} best at the λ that the"
            names = {*methods.rows["method"]}
            tried = (m.settings["lambda"] for m in results.cells[0].methods if m.name in names)
            suffix = "" if "map" in tried else ", which the comparisons do not include"
            yield methods.state(f"{clause} prior implies, σ²/(nτ²){suffix}")
