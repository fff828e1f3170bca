"""Findings of a `cross_validation` study: selected levels, their errors, and CV's accuracy."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from simstat.core.number_format import is_number
from simstat.data import table_source
from simstat.findings import caveats, levels
from simstat.findings.numbers import format_proportion
from simstat.findings.phrases import join_clauses, join_range
from simstat.findings.ranges import describe_range
from simstat.findings.ranking import describe_ranking
from simstat.findings.scope import MIN_REPLICATIONS, Scope
from simstat.findings.section import Finding, Role
from simstat.studies.cross_validation.report.view import TuningView
from simstat.studies.cross_validation.settings import TEST_FRACTION
from simstat.study_results import design_text
from simstat.study_results.row_groups import align_rows, compute_group_ids, has_match, split_groups

MAIN_MEASURES = ("cv_error", "test_error_min")
_RULE_LABELS = {
    "min": "cross-validation",
    "1se": "the one-SE rule",
    "aic": "AIC",
    "bic": "BIC",
    "gcv": "GCV",
    "holdout": "the hold-out",
}
_MIN_MODE_SHARE = 0.25  # a less frequent mode depends on chance and on the spacing of the grid
_PROTOCOL_SETTINGS = ("folds", "repeats")  # these affect the error estimate, not the data


def iter_findings(view: TuningView) -> Iterator[Finding]:
    """Yield the findings of the study in order of priority."""
    results, baselines = view.results, view.results.details["constant_fit"]["estimate"]
    cv_errors = Scope.create(results, "cv_error")
    if view.is_real_data and not baselines.any():
        name = results.facts["response"]
        yield Finding(f"The response {name} is constant, so there is nothing to predict.", "answer")
        return
    exact_findings, exact_rows = levels.separate_exact_fits(
        cv_errors, 1 if view.is_logistic else baselines.max() or 1
    )
    tuned = _create_tuned_scope(view).exclude_groups(exact_rows, "exact")
    constant_findings, constant_rows = levels.separate_unhelpful_fits(tuned)
    tuned = tuned.exclude_groups(constant_rows, "constant")
    yield from exact_findings
    yield from (replace(f, role="answer") if tuned.rows.empty else f for f in constant_findings)
    cv_errors = cv_errors.exclude_groups(exact_rows, "exact")
    informative = cv_errors.exclude_groups(constant_rows, "constant")
    if view.is_real_data:
        yield from _iter_real_data_findings(view, tuned)
    else:
        yield from _iter_simulated_findings(view, tuned, cv_errors)
    informative = replace(informative, rows=view.select_best_curves(informative.rows))
    for path, setting in levels.iter_paths(informative, view.tuned_columns):
        yield from levels.describe_boundary(path, setting)
    yield from caveats.describe_collinearity(results, "detail")
    yield from caveats.describe_failures(results, cv_errors.population)


def _create_tuned_scope(view: TuningView) -> Scope:
    """Return each path's error after tuning: on a table the CV error ± 1 SE, else the true one."""
    results, ignored = view.results, view.chosen_columns
    if not view.is_real_data:
        rows = view.test_error_rows
        rows = results.table.loc[rows.index[rows["measure"] == "test_error_min"]]
        return Scope.create(results, "test_error_min", rows)
    # The MCSE of a CV error reflects only the randomness of the split.
    rows = results.table.loc[view.best_rows.index]
    rows, se_rows = align_rows(rows, results.select_rows("cv_se"), results.key_columns)
    se = se_rows["estimate"].to_numpy()
    rows = rows.assign(low=rows["estimate"] - se, high=rows["estimate"] + se)
    return Scope.create(results, "cv_error", rows, ignored=ignored)


def _iter_simulated_findings(view: TuningView, tuned: Scope, cv_errors: Scope) -> Iterator[Finding]:
    results = view.results
    is_protocol_swept = any(name in results.swept_factors for name in _PROTOCOL_SETTINGS)
    estimation = list(_describe_estimation_error(cv_errors))
    choices = list(_describe_frequent_choices(view, tuned))
    prefix = "after tuning, " if view.tuned_columns else ""
    rankings = list(describe_ranking(tuned, prefix))
    yield from estimation if is_protocol_swept else ()
    yield from (*rankings, *choices)
    if not rankings:
        yield from describe_range(tuned.substitute_robust_rows(results.group_columns), prefix)
    yield from levels.describe_relative_risk(results, tuned.rows, prefix, "_min")
    yield from levels.describe_selection_rates(results, tuned.rows, prefix, "_min")
    yield from () if is_protocol_swept else estimation
    coverage = Scope.create(results, "cv_coverage", ignored=results.method_settings)
    coverage = coverage.exclude_groups(cv_errors.get_excluded_rows("exact"), "exact")
    if len(coverage.rows):
        text = coverage.describe()
        clause = f"the usual 95% interval, CV error ± 1.96 SE, holds the true error {text.values}"
        yield coverage.state(f"{clause} of the time{text.restriction}", role="detail")


def _describe_frequent_choices(view: TuningView, tuned: Scope) -> Iterator[Finding]:
    """Yield the levels that each rule selects for each path."""
    results, table = view.results, view.results.details.get("choices")
    if table is None or "share" not in table or max(results.replications) < MIN_REPLICATIONS:
        return
    tuned_rows = pd.concat([tuned.rows, tuned.get_excluded_rows("unstable")])
    scope = Scope(results, "", table, table, ignored=view.chosen_columns, table="choices")
    rows = table[
        (table["share"] > 0) & has_match(table, tuned_rows, [*results.swept_factors, "method"])
    ]
    columns = [*scope.method_columns, "setting", "rule"]
    group_ids = compute_group_ids(table, [*columns, *scope.group_columns])
    rows = rows[group_ids.duplicated(keep=False)[rows.index]]
    errors = tuned_rows.groupby("method")["estimate"].mean()
    for path in sorted(split_groups(rows, columns), key=lambda r: errors[r["method"].iloc[0]]):
        yield _describe_path_choices(scope, split_groups(path, scope.group_columns))


def _describe_path_choices(scope: Scope, groups: list[pd.DataFrame]) -> Finding:
    """Give the mode of each of `groups`, or its quartiles if some mode has too small a share.

    `groups` hold one rule's choices for one path, by scenario. At most two levels are listed.
    """
    results = scope.results
    setting, rule = groups[0].iloc[0][["setting", "rule"]]
    is_numeric = all(rows["level"].map(is_number).all() for rows in groups)
    is_dispersed = is_numeric and min(rows["share"].max() for rows in groups) < _MIN_MODE_SHARE
    select_rows = _select_quartile_rows if is_dispersed else _select_modal_row
    rows_by_levels: dict[tuple[object, ...], list[pd.DataFrame]] = {}
    for rows in map(select_rows, groups):
        rows_by_levels.setdefault(tuple(rows["level"]), []).append(rows)
    listed, parts = [*map(pd.concat, rows_by_levels.values())], []
    if len(listed) > 2:
        listed = sorted(listed, key=lambda rows: rows["level"].mean()) if is_numeric else listed
        listed = [listed[0], listed[-1]]
    for rows in listed:
        if len(ends := rows["level"].unique()) > 1:
            labels = (results.display_labels.format_level(setting, level) for level in ends)
            part = design_text.format_amount(results, setting, join_range(*labels))
        else:
            part = design_text.format_alternatives(results, setting, ends)
        if not is_dispersed:
            shares = map(format_proportion, (rows["share"].min(), rows["share"].max()))
            part += f" ({join_range(*shares)} of data sets)"
        parts.append(part + scope.describe(rows).location)
    template = (
        "in at least half of the data sets, {} picks" if is_dispersed else "{} most often picks"
    )
    cited = pd.concat(listed)
    clause = f"for {scope.describe(cited).methods}, {template.format(_RULE_LABELS[rule])} "
    clause += join_clauses(parts)
    clause += "; other scenarios are not listed" if len(listed) < len(rows_by_levels) else ""
    role: Role = "answer" if rule == "min" else "detail"
    return scope.state(clause, cited, role=role)


def _select_modal_row(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.loc[[rows["share"].idxmax()]]


def _select_quartile_rows(rows: pd.DataFrame) -> pd.DataFrame:
    """Return the distinct `rows` at the lower and upper quartiles of the selected level."""
    rows = rows.sort_values("level")
    cumulative_shares = rows["share"].cumsum() / rows["share"].sum()
    return rows.iloc[np.unique(cumulative_shares.searchsorted([0.25, 0.75]))]


def _describe_estimation_error(cv_errors: Scope) -> Iterator[Finding]:
    """Yield the fit whose CV error is furthest from its test error, as a ratio.

    An unstable mean is replaced by its median.
    """
    results, columns = cv_errors.results, cv_errors.results.key_columns
    scope = cv_errors.substitute_robust_rows(columns)
    true_errors = Scope.create(results, "test_error").substitute_robust_rows(columns)
    rows, truths = align_rows(scope.rows, true_errors.rows, columns)
    scope = scope.exclude_rows(scope.rows.drop(rows.index), "unstable")
    if rows.empty or not (truths["estimate"] > 0).all():
        return
    estimates, true_values = rows["estimate"].to_numpy(), truths["estimate"].to_numpy()
    index = int(np.argmax(np.maximum(estimates / true_values, true_values / estimates)))
    row, truth = rows.iloc[[index]], truths.iloc[[index]]
    gap = estimates[index] - true_values[index]
    if row["low"].item() <= truth["high"].item() and truth["low"].item() <= row["high"].item():
        return
    text = scope.describe(row)
    estimate, true_value = text.format_values(estimates[index], true_values[index])
    clause = f"cross-validation can {'overstate' if gap > 0 else 'understate'} a fit's error: "
    clause += "at worst, as a ratio, " if len(rows) > 1 else ""
    clause += f"{text.quantity}{text.location} is {estimate} "
    clause += f"where its true {true_errors.describe(truth).measure} is {true_value}"
    yield replace(scope, rows=row).state(clause, pd.concat([row, truth]), quoted=row)


def _iter_real_data_findings(view: TuningView, tuned: Scope) -> Iterator[Finding]:
    """Yield the findings on a table. It cannot be redrawn, so the CV SE is the uncertainty."""
    results = view.results
    methods = sorted(tuned.split_methods(), key=lambda method: method.rows["estimate"].min())
    optima: list[Finding] = []
    for method in methods if "degree" in results.swept_factors else ():
        path = replace(method, ignored=[*tuned.ignored, "degree"])
        optima += levels.describe_optimum(path, "degree", is_paired=False)
    rankings = list(describe_ranking(tuned, is_paired=False))
    yield from (*optima[:1], *rankings, *optima[1:])
    for method in methods:
        setting = view.tuned_columns.get(method.rows["method"].iloc[0], "")
        paths = view.cv_curves["path"][view.cv_curves["method"].isin(method.rows["method"])]
        if setting in results.method_settings and paths.duplicated().any():
            text, level = method.describe(), levels.format_levels(results, setting, method.rows)
            if second_setting := view.secondary_columns.get(method.rows["method"].iloc[0]):
                level += f" with {levels.format_levels(results, second_setting, method.rows)}"
            clause = f"for {text.methods}{text.restriction}, cross-validation picks {level}"
            yield method.state(f"{clause}, with a CV error of {text.values}")
        elif not (rankings or optima):
            yield from describe_range(method)
    rows = view.test_error_rows
    rows = results.table.loc[rows.index[rows["measure"] == "test_error_min"]]
    yield from describe_range(Scope.create(results, "test_error_min", rows))
    reasons = (table_source.explain_missing_test_error(c, TEST_FRACTION) for c in results.cells)
    yield from (Finding(text, "caveat") for text in dict.fromkeys(reasons) if text)
