"""Findings of a `solvers` study: the range of problems in which each solver is accurate."""

from collections.abc import Iterator
from dataclasses import replace

import pandas as pd

from simstat.findings import caveats
from simstat.findings.phrases import join_clauses
from simstat.findings.ranges import describe_power_law, describe_range, has_numeric_levels
from simstat.findings.scope import Scope
from simstat.findings.section import Finding, Role
from simstat.study_results import design_text
from simstat.study_results.model import StudyResults
from simstat.study_results.row_groups import compute_group_ids, has_match, split_groups

PRIMARY_MEASURES = ("forward_error", "correct_digits")
REQUIRED_DIGITS = 3  # correct digits for a solution to count as accurate
_DIFFICULTY_SETTINGS = ("condition", "degree", "p")  # higher levels give harder problems
_GROUPING_SETTINGS = ("precision", "matrix", "lambda", "residual")  # a sentence for each level
_MIN_GROWTH_CONDITION = 10  # below this κ the error is only a few machine epsilons
_MAX_GROWTH_ERROR = 0.1


def select_growth_range(errors: pd.DataFrame) -> pd.DataFrame:
    """Return the `errors` that grow with κ: above rounding level and below 0.1."""
    in_range = errors["estimate"].between(0, _MAX_GROWTH_ERROR, inclusive="neither")
    return errors[in_range & (errors["condition"] >= _MIN_GROWTH_CONDITION)]


def iter_simulated_findings(results: StudyResults) -> Iterator[Finding]:
    """Yield the findings on simulated problems in order of priority."""
    errors = Scope.create(results, "forward_error", min_replications=1)
    accurate_rows = errors.rows[errors.rows["estimate"] < 10.0**-REQUIRED_DIGITS]
    yield from _describe_sufficient_penalty(errors, accurate_rows)
    yield from _describe_orthogonality(results)
    alias = "median number of iterations"
    iterations = Scope.create(results, "iterations", min_replications=1, alias=alias)
    yield from describe_power_law(iterations.narrow_to(iterations.rows), "condition")
    accuracy_findings = list(_describe_accuracy(errors, accurate_rows))
    yield from accuracy_findings or describe_range(errors)
    yield from describe_range(iterations)
    if "condition" in results.swept_factors:
        growth = errors.narrow_to(select_growth_range(errors.rows))
        yield from describe_power_law(replace(growth, alias="error"), "condition", role="detail")
    # An iterative solver fails at the user's limit of steps, which says nothing of its accuracy.
    role: Role = "detail" if accuracy_findings and iterations.population.empty else "caveat"
    yield from caveats.describe_failures(results, results.select_rows("failure_rate"), role)


def iter_real_data_findings(results: StudyResults, hardest_rows: pd.DataFrame) -> Iterator[Finding]:
    """Yield the findings on a user's table; `hardest_rows` are those of its hardest cell."""
    digits = Scope.create(results, "correct_digits")
    yield from _describe_accuracy(digits, digits.rows[digits.rows["estimate"] >= REQUIRED_DIGITS])
    yield from describe_range(digits.narrow_to(hardest_rows.dropna(subset="estimate")))
    for measure in ("orthogonality_loss", "iterations"):
        yield from describe_range(Scope.create(results, measure), role="detail")
    yield from caveats.describe_collinearity(results, "detail")
    if (results.details["fit"]["rank"] < results.details["fit"]["terms"]).any():
        yield Finding(
            "Where there is no unique fit, the one of least norm is the target.", "caveat"
        )
    yield from caveats.describe_failures(results, results.select_rows("failure_rate"))


def _describe_orthogonality(results: StudyResults) -> Iterator[Finding]:
    alias = "median loss of orthogonality"
    losses = Scope.create(results, "orthogonality_loss", min_replications=1, alias=alias)
    # Householder's loss is always near ε, so it is a result only beside that of Gram–Schmidt.
    if losses.rows["method"].str.endswith("gram_schmidt").any():
        yield from describe_range(losses)
        if "condition" in results.swept_factors:
            growth = losses.narrow_to(select_growth_range(losses.rows))
            yield from describe_power_law(growth, "condition", role="detail")


def _describe_accuracy(scope: Scope, accurate_rows: pd.DataFrame) -> Iterator[Finding]:
    """Yield the levels of difficulty below which each solver is always accurate."""
    if len(accurate_rows) == len(scope.population):
        return
    # A count would suggest that the solver is inaccurate in the other groups.
    scope = replace(scope, max_region_factors=len(scope.group_columns))
    results, accuracy = scope.results, f"{REQUIRED_DIGITS} correct digits"
    adverb = " typically" if scope.measure == "forward_error" else ""  # which is a median
    columns = [name for name in _GROUPING_SETTINGS if name in results.swept_factors]
    swept = [name for name in _DIFFICULTY_SETTINGS if has_numeric_levels(scope.population, name)]
    for rows in split_groups(scope.population, columns):
        # A group of an uncrossed design may have one level of difficulty.
        candidates = (name for name in swept if rows[name].notna().any())
        setting = max(candidates, key=lambda name: has_numeric_levels(rows, name), default=None)
        if setting is None:
            continue
        is_accurate = rows.index.isin(accurate_rows.index)
        method_ids = compute_group_ids(rows, results.method_columns)
        limits = rows[setting].mask(is_accurate).astype(float).groupby(method_ids).transform("min")
        covered = rows[~(rows[setting] >= limits)]
        parts: list[str] = []
        for text, _ in scope.narrow_to(covered).merge_by_location():
            verb = "" if parts else f"{adverb} {text.inflect('keeps', 'keep')} at least {accuracy}"
            parts.append(f"{text.methods}{verb}{text.location}")
        if parts:
            yield scope.narrow_to(covered).state(join_clauses(parts), quoted=covered[:0])
        rows = rows[~has_match(rows, covered, results.method_columns) & (rows[setting] == limits)]
        for text, methods in scope.narrow_to(
            rows.drop(accurate_rows.index, errors="ignore")
        ).merge_by_location():
            clause = f"{text.methods} {text.inflect('falls', 'fall')} short of {accuracy}"
            yield methods.state(clause + text.location, quoted=rows[:0])


def _describe_sufficient_penalty(errors: Scope, accurate_rows: pd.DataFrame) -> Iterator[Finding]:
    """Yield the first λ at which every solver is accurate, unless it is the smallest λ."""
    rows = errors.population
    if "lambda" not in errors.results.swept_factors:
        return
    is_accurate = pd.Series(rows.index.isin(accurate_rows.index), rows.index)
    all_accurate = is_accurate.groupby(rows["lambda"]).all()
    if all_accurate.any() and not all_accurate.iloc[0]:
        level = all_accurate.idxmax()
        penalty = design_text.format_alternatives(errors.results, "lambda", [level])
        yield errors.narrow_to(rows[rows["lambda"] == level]).state(
            f"a penalty is the cure: at {penalty} every solver keeps at least {REQUIRED_DIGITS} "
            "correct digits, but of the ridge solution, which is not that of least squares"
        )
