"""Findings of a simulated `logistic` study: separation, inflation and prediction."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from simstat.findings import caveats, departures, levels
from simstat.findings.ranges import describe_range, format_extremes
from simstat.findings.scope import Scope
from simstat.findings.section import Finding, Role
from simstat.findings.targets import TargetComparison
from simstat.study_results import design_text
from simstat.study_results.model import StudyResults
from simstat.study_results.row_groups import align_rows, drop_duplicate_rows, has_match

PRIMARY_MEASURES = ("inflation", "log_loss", "separation_rate")
_MIN_SUCCESSFUL_FITS = 30  # a mean over fewer unseparated data sets supports no claim
_MIN_NOTABLE_SEPARATION_RATE = 0.01
_CONFIDENCE_LEVEL = 0.95  # of the Wald intervals
_CONVERGED_DISTANCE = 1e-5  # of the coefficients from the optimum
_DECAY_Z_SCORE = 3.0


def iter_findings(results: StudyResults) -> Iterator[Finding]:
    """Yield the findings on simulated data in order of priority."""
    losses = Scope.create(results, "log_loss")
    best, paths = levels.create_best_level_scope(results, "log_loss"), [*levels.iter_paths(losses)]
    inflation, coverage = (_create_untuned_scope(results, m) for m in ("inflation", "coverage"))
    comparison = TargetComparison(inflation, 1.0)
    separation = create_separation_scope(results)
    is_separation_common = (separation.rows["estimate"] >= _MIN_NOTABLE_SEPARATION_RATE).any()
    convergence = list(_describe_convergence(losses))
    yield from levels.separate_unhelpful_fits(losses)[0]
    yield from _describe_prior_decay(inflation)
    yield from convergence
    failures = results.select_rows("failure_rate")
    if is_separation_common:
        clause = "when a plane separates the classes, maximum likelihood has no estimate: "
        clause += f"the share of such data sets {format_extremes(separation)}"
        yield separation.state(clause, role="answer" if failures["estimate"].any() else "detail")
    yield from departures.describe_departures(comparison, 0)
    yield from departures.describe_departures(TargetComparison(coverage, _CONFIDENCE_LEVEL), -1)
    yield from levels.describe_best_methods(best)
    for path, setting in paths:
        yield from levels.describe_optimum(path, setting)
        if not (convergence and setting == "iterations"):
            yield from levels.describe_boundary(path, setting)
    prefix = levels.format_tuning_prefix(results, best.measure)
    yield from levels.describe_selection_rates(results, best.rows, prefix)
    yield from departures.describe_conformity(comparison, 0)
    if best.rows["method"].nunique() == 1:
        yield from describe_range(best, prefix)
    matched, rates = align_rows(failures, separation.population, results.key_columns)
    is_explained = (matched["estimate"].to_numpy() <= rates["estimate"].to_numpy()).all()
    role: Role = "detail" if is_separation_common and is_explained else "caveat"
    yield from caveats.describe_failures(results, failures, role)


def create_separation_scope(results: StudyResults) -> Scope:
    """Return the separation rate of each scenario, which is the same for every method."""
    rows = drop_duplicate_rows(results.select_rows("separation_rate"), results.swept_factors)
    return Scope.create(results, "separation_rate", rows, ignored=results.method_columns)


def _create_untuned_scope(results: StudyResults, measure: str) -> Scope:
    """Return the scope of `measure` for the methods with at most two levels."""
    rows = results.select_rows(measure)
    counts = drop_duplicate_rows(rows, results.method_columns)["method"].value_counts()
    scope = Scope.create(results, measure, rows[rows["method"].map(counts) <= 2])
    rows = scope.rows
    return scope.exclude_rows(
        rows[(rows["replications"] < _MIN_SUCCESSFUL_FITS) & (rows["failures"] > 0)], "few"
    )


def _describe_convergence(losses: Scope) -> Iterator[Finding]:
    """Yield where gradient descent has reached the optimum by its last number of steps."""
    results, traces = losses.results, losses.results.details.get("convergence")
    rows = losses.rows[losses.rows["method"] == "gradient_descent"]
    if traces is None or "iterations" not in rows or rows.empty:
        return
    step_count = rows["iterations"].max()
    traces = traces[(traces["distance"] < _CONVERGED_DISTANCE) & (traces["steps"] <= step_count)]
    columns = [name for name in results.key_columns if name != "iterations" and name in traces]
    rows = rows[(rows["iterations"] == step_count) & has_match(rows, traces, columns)]
    for text, methods in replace(
        losses.narrow_to(rows), ignored=["iterations"]
    ).merge_by_location():
        steps = levels.format_levels(results, "iterations", rows)
        yield methods.state(
            f"on a typical data set{text.restriction}, {text.methods} has converged within {steps}"
        )


def _describe_prior_decay(inflation: Scope) -> Iterator[Finding]:
    """Yield a finding for the first MAP fit that clearly approaches the unpenalised fit with n.

    Without an unpenalised fit, the baseline is an inflation of 1.
    """
    results, rows = inflation.results, inflation.rows
    if "n" not in results.swept_factors:
        return
    methods = results.cells[0].methods
    map_keys = pd.DataFrame([m.key for m in methods if m.settings.get("lambda") == "map"])
    baselines = rows[rows["method"].isin([m.name for m in methods if not m.settings][:1])]
    map_scope = inflation.narrow_to(rows[has_match(rows, map_keys, results.method_columns)])
    for path in map_scope.split_by([name for name in results.key_columns if name != "n"]):
        ends = path.rows.sort_values("n")
        baseline = ends.assign(estimate=1.0, mcse=0.0)
        if len(baselines):
            ends, baseline = align_rows(ends, baselines, results.group_columns)
        if len(ends) < 2:
            continue
        ends, baseline = ends.iloc[[0, -1]], baseline.iloc[[0, -1]]
        first, last = np.abs(ends["estimate"] - baseline["estimate"].to_numpy())
        if first - last > _DECAY_Z_SCORE * np.linalg.norm([*ends["mcse"], *baseline["mcse"]]):
            scope = replace(path, ignored=["n"])
            text = scope.describe(ends)
            ratios = text.format_values(*(ends["estimate"] / baseline["estimate"].to_numpy()), 1)
            start, stop = (design_text.format_alternatives(results, "n", [n]) for n in ends["n"])
            name = (
                f"those of {scope.describe(baseline).methods}"
                if len(baselines)
                else "their true size"
            )
            clause = f"the prior washes out as n grows{text.location}: the coefficients of "
            clause += f"{text.methods} are {ratios[0]} times {name} at {start}, "
            clause += f"and {ratios[1]} times at {stop}"
            cited = pd.concat([ends, baseline]) if len(baselines) else ends
            yield inflation.narrow_to(cited).state(clause)
            return
