"""Findings of a `logistic` study on a user's table: separation and the terms that matter."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
import scipy  # which loads scipy.special only when it is used

from simstat.core.number_format import format_number
from simstat.data import table_source
from simstat.findings import caveats, levels
from simstat.findings.phrases import MAX_LISTED_ITEMS
from simstat.findings.ranges import describe_range
from simstat.findings.scope import Scope
from simstat.findings.section import Finding, Role
from simstat.studies.logistic.report.claims import create_separation_scope
from simstat.study_results import design_text
from simstat.study_results.model import StudyResults
from simstat.study_results.row_groups import align_rows, has_match, split_groups

_SIGNIFICANCE_LEVEL = 0.05
_MAX_LISTED_TERMS = 6
_TERM_COLUMNS = ["term_sd", "indicator", "df"]


def iter_findings(results: StudyResults) -> Iterator[Finding]:
    """Yield the findings on a user's table in order of priority."""
    separation = create_separation_scope(results)
    if len(separated := separation.rows[separation.rows["estimate"] > 0]):
        where = separation.describe(separated).restriction
        clause = f"the classes are separated{where}, so maximum likelihood has no finite estimate"
        yield separation.state(clause, separated)
    yield from caveats.describe_collinearity(results, "caveat")
    yield from _describe_terms(results, separated)
    errors = Scope.create(results, "error_rate").rows
    has_test_rows = has_match(errors, results.select_rows("train_log_loss"), results.key_columns)
    for rows, name in ((errors[has_test_rows], "test"), (errors[~has_test_rows], "training")):
        alias = f"{name} error rate"
        scope = Scope.create(results, "error_rate", rows, alias=alias)
        yield from describe_range(scope)
        yield from levels.separate_unhelpful_fits(scope)[0]
    role: Role = "detail" if len(separated) and len(errors) else "caveat"
    yield from caveats.describe_failures(results, results.select_rows("failure_rate"), role)
    for text in dict.fromkeys(map(table_source.explain_missing_test_error, results.cells)):
        if text:
            yield Finding(text, "caveat")


def _format_terms(results: StudyResults, rows: pd.DataFrame, conjunction: str = "and") -> str:
    names = (results.display_labels.format_level("term", term) for term in rows["term"])
    return design_text.join_items(names, conjunction, _MAX_LISTED_TERMS)


def _describe_terms(results: StudyResults, separated: pd.DataFrame) -> Iterator[Finding]:
    """Yield the effects in the first fit with standard errors, or else in the first fit."""
    table = results.details.get("coefficients", pd.DataFrame(columns=["term", "estimate", "se"]))
    if (fits := table[(table["term"] != "intercept") & table["estimate"].notna()]).empty:
        return
    # One power of a predictor cannot vary with the other powers held constant.
    power_terms = fits[~fits["term"].isin(results.facts["names"])]
    if (fits := fits[~has_match(fits, power_terms, results.swept_factors)]).empty:
        text = "With powers, no one coefficient says how much a predictor matters: try degree 1."
        yield Finding(text, "caveat")
        return
    rows = max(
        split_groups(fits, [column for column in results.key_columns if column in fits]),
        key=lambda fit: fit["se"].notna().any(),
    )
    terms = align_rows(rows, results.details["terms"], [*results.swept_factors, "term"])[1]
    rows = rows.assign(
        **{c: terms[c].to_numpy() for c in terms.columns.intersection(_TERM_COLUMNS)}
    )
    scope = Scope(
        results,
        "",
        rows[~rows["term"].isin(results.facts["collinear"])],
        table,
        table="coefficients",
    )
    # Wald tests fail for a separating term.
    if rows["se"].isna().all() or has_match(rows, separated, results.swept_factors).any():
        yield from _describe_largest_effect(scope)
    else:
        yield from _describe_wald_tests(replace(scope, rows=scope.rows.dropna(subset="se")))


def _format_event(results: StudyResults) -> str:
    return f"the chance that {results.facts['response']} = {results.facts['classes'][1]}"


def _describe_largest_effect(scope: Scope) -> Iterator[Finding]:
    results, rows = scope.results, scope.rows
    if len(rows) > 1 and (sizes := (rows["estimate"] * rows["term_sd"]).abs()).any():
        name = _format_terms(results, rows.loc[[sizes.idxmax()]])
        clause = f"by {scope.describe().subject}, {name} has the largest effect per SD"
        yield scope.state(f"{clause} on {_format_event(results)}")


@np.errstate(over="ignore")
def _describe_wald_tests(scope: Scope) -> Iterator[Finding]:
    """Yield the terms whose 95% interval excludes 0, strongest first, and then the others."""
    results, rows = scope.results, scope.rows
    if rows.empty:
        return
    prefix = f"by {scope.describe().subject}, "
    p_values = 2 * scipy.special.stdtr(
        rows.get("df", np.inf), -(rows["estimate"] / rows["se"]).abs()
    )
    p_values = p_values.sort_values()
    significant = rows.loc[p_values.index[p_values < _SIGNIFICANCE_LEVEL]]
    if len(significant):
        # Benjamini-Hochberg, to tell more significant terms than chance explains.
        is_clear = (p_values <= _SIGNIFICANCE_LEVEL * p_values.rank() / len(rows)).any()
        verb = (
            design_text.pluralise(len(significant), "matters", "matter")
            if is_clear
            else "may matter"
        )
        clause = (
            f"{prefix}{_format_terms(results, significant)} {verb} for {_format_event(results)}"
        )
        yield scope.state(clause, significant)
        top_rows, effects = significant[:MAX_LISTED_ITEMS], []
        for index, row in top_rows.iterrows():
            name = _format_terms(results, rows.loc[[index]])
            ratio = format_number(float(np.exp(row["estimate"])), 3)
            effects.append(f"{ratio} {'with' if row['indicator'] else 'per unit of'} {name}")
        yield scope.state(f"the odds are multiplied by {design_text.join_items(effects)}", top_rows)
    if len(others := rows.drop(significant.index)):
        yield scope.state(
            f"{prefix}no effect is detected for {_format_terms(results, others, 'or')}", others
        )
