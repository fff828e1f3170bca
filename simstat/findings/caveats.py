"""Sentences on failures, instability, identical methods and failed checks."""

from collections.abc import Iterator, Sequence
from itertools import islice
from textwrap import shorten

import numpy as np
import pandas as pd

from simstat.core.values import WARNING_PREFIX
from simstat.findings.numbers import format_proportion
from simstat.findings.phrases import MAX_LISTED_ITEMS
from simstat.findings.scope import (
    MATERIAL_FAILURE_RATE,
    MIN_REPLICATIONS,
    Scope,
    compute_failure_rates,
)
from simstat.findings.section import Finding, Role
from simstat.study_results import design_text
from simstat.study_results.model import StudyResults
from simstat.study_results.row_groups import has_match, split_groups

_MAX_REASON_LENGTH = 100
_MIN_EQUAL_RATES = 3  # with fewer, two methods may agree by chance


def create_plain_scope(results: StudyResults, rows: pd.DataFrame) -> Scope:
    """Return the scope of `rows`, of one measure, with no row excluded."""
    measure = rows["measure"].iloc[0]
    return Scope(results, measure, rows, results.select_rows(measure))


def select_failure_reasons(results: StudyResults, *, warnings: bool) -> pd.DataFrame:
    """Return the counts of failure reasons, or of warnings if `warnings` is true."""
    rows = results.details.get("failures", pd.DataFrame(columns=["method", "reason", "count"]))
    return rows[rows["reason"].astype(str).str.startswith(WARNING_PREFIX) == warnings]


def _format_reason(reason_rows: pd.DataFrame) -> str:
    """Return a sentence suffix that quotes the most frequent of `reason_rows`, or ""."""
    if (counts := reason_rows.groupby("reason", sort=False)["count"].sum()).empty:
        return ""
    reason = shorten(counts.idxmax().removeprefix(WARNING_PREFIX), _MAX_REASON_LENGTH)
    return f", {'most often ' if len(counts) > 1 else ''}with “{reason}”"


def _format_failure_reason(results: StudyResults, rows: pd.DataFrame) -> str:
    reasons = select_failure_reasons(results, warnings=False)
    reasons = reasons[reasons["method"].isin(rows["method"])]
    # An entire path may fail at once, in which case its reasons have no level.
    columns = [c for c in results.key_columns if c in reasons and reasons[c].notna().any()]
    return _format_reason(reasons[has_match(reasons, rows, columns)])


def describe_failures(
    results: StudyResults, rows: pd.DataFrame, role: Role = "caveat"
) -> Iterator[Finding]:
    """Yield each method's own failures, the most frequent first. Rare ones are details.

    `rows` are failure rates, or rows of a measure that excludes only failed replications.
    """
    rates = rows["estimate"].where(rows["measure"] == "failure_rate", compute_failure_rates(rows))
    if not (rates > 0).any():
        return
    scope, is_single_run = (
        create_plain_scope(results, rows[rates > 0]),
        max(results.replications) == 1,
    )
    methods = sorted(scope.split_by(["method"]), key=lambda m: -rates[m.rows.index].max())
    for rank, method in enumerate(methods):
        method_rates = rates[method.rows.index]
        worst = method.rows.loc[[method_rates.idxmax()]]
        # Levels that fail in different scenarios are not merged.
        is_regular = len([*method.merge_by_location()]) == 1
        if not is_regular:
            method = method.select_matching(worst, method.method_columns)
        text, worst_text = method.describe(), method.describe(worst)
        rate_text = format_proportion(method_rates.max())
        if (method_rates[method.rows.index] == 1).all():
            quantifier = "" if is_single_run else " in every replication"
            clause, worst = f"{text.methods} failed{quantifier}{text.restriction}", method.rows
        elif method_rates[method.rows.index].nunique() == 1:
            clause = f"{text.methods} failed in {rate_text} of replications{text.location}"
        else:
            is_one_level = worst_text.methods == text.methods
            where = worst_text.location if is_one_level else f" for {worst_text.subject}"
            clause = f"{text.methods} had failures{text.location}; at worst,{where}, "
            clause += f"{rate_text} of replications failed"
        is_material = method_rates.max() > MATERIAL_FAILURE_RATE and rank < MAX_LISTED_ITEMS
        clause += _format_failure_reason(results, worst)
        yield method.state(clause, quoted=worst[:0], role=role if is_material else "detail")


def find_identical_methods(results: StudyResults) -> list[pd.DataFrame]:
    """Return the sets of methods whose rows are all equal, beyond what chance explains."""
    table = results.table[results.table["measure"] != "precision_gain"]
    rate_measures = [
        name
        for name in table["measure"].unique()
        if results.get_measure(name).statistic.statistic_type == "rate"
    ]
    methods_by_values: dict[str, list[pd.DataFrame]] = {}
    for rows in split_groups(table, results.method_columns):
        is_random = (rows["mcse"] > 0) & (rows["measure"] != "failure_rate")
        if (
            is_random.sum() >= _MIN_EQUAL_RATES
            or not rows["measure"][is_random].isin(rate_measures).all()
        ):
            columns = [*results.group_columns, "measure", "estimate", "mcse"]
            values = rows[columns].to_csv(index=False, float_format="%.9g")
            methods_by_values.setdefault(values, []).append(rows)
    return [pd.concat(methods) for methods in methods_by_values.values() if methods[1:]]


def describe_identical_methods(results: StudyResults) -> Iterator[Finding]:
    for rows in find_identical_methods(results):
        scope = create_plain_scope(results, rows)
        names = (method.describe().methods for method in scope.split_methods())
        clause = f"{design_text.join_items(names, max_items=4)} give identical results"
        yield scope.narrow_to(rows[:0]).state(clause, rows, quoted=rows[:0], role="caveat")


def describe_instability(
    results: StudyResults, main_measures: Sequence[str], role: Role
) -> Iterator[Finding]:
    """Yield a sentence on the first of `main_measures` that has unstable rows."""
    for measure in main_measures:
        scope = Scope.create(results, measure)
        if (rows := scope.get_excluded_rows("unstable")).empty:
            continue
        for text, method in islice(scope.narrow_to(rows).merge_by_location(), MAX_LISTED_ITEMS):
            clause = f"{text.quantity} is unstable{text.restriction}"
            yield method.state(
                f"{clause}, so do not rely on its simulated value", quoted=rows[:0], role=role
            )
        return


def describe_collinearity(results: StudyResults, role: Role) -> Iterator[Finding]:
    """Yield the predictors of a user's table whose coefficients cannot be interpreted."""
    if terms := results.facts.get("collinear"):
        names = design_text.join_items(
            results.display_labels.format_level("term", t) for t in terms
        )
        subject = design_text.pluralise(len(terms), "predictor {} is", "predictors {} are")
        text = f"The {subject.format(names)} collinear, that is, almost determined by the others, "
        yield Finding(f"{text}so separate effects cannot be told apart.", role)


def describe_warnings(results: StudyResults) -> Iterator[Finding]:
    for rows in split_groups(select_failure_reasons(results, warnings=True), ["method"]):
        name = results.display_labels.format_method_phrase(rows.iloc[0], ())
        yield Finding(f"There were warnings from {name}{_format_reason(rows)}.")


def describe_short_run(results: StudyResults, main_measures: Sequence[str]) -> Iterator[Finding]:
    rows = results.select_rows(*main_measures)
    if 0 < (count := rows["replications"].max()) < MIN_REPLICATIONS:
        clause = "there are too few replications to show anything: no estimate rests on more than"
        scope = create_plain_scope(results, rows)
        yield scope.state(f"{clause} {count}", quoted=rows[:0], role="caveat")


def describe_theory_mismatch(results: StudyResults) -> Iterator[Finding]:
    if (rows := results.table[results.table["verdict"] == "disagrees"]).empty:
        return
    z_scores = (rows["estimate"] - rows["theory"]).abs() / rows["mcse"]
    example = rows.loc[[z_scores.fillna(np.inf).idxmax()]]
    scope = create_plain_scope(results, example)
    text = scope.describe()
    estimate, theory = text.format_values(*example[["estimate", "theory"]].iloc[0])
    prefix = "one estimate disagrees with theory:"
    if len(rows) > 1:
        prefix = f"{len(rows):,} estimates disagree with theory; for example,"
    clause = f"{prefix} {text.quantity}{text.location} is {estimate}, not {theory}"
    yield scope.state(clause, rows, quoted=example, role="caveat")
