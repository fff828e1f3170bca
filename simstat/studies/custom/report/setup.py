"""The set-up text: aims, mechanisms, estimands, methods and performance measures."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import chain, islice
from math import prod
from typing import Any

import numpy as np

from simstat.core.cell import Method, list_steps
from simstat.core.number_format import format_level, format_number, is_missing, is_number
from simstat.findings.caveats import create_plain_scope
from simstat.findings.design import describe_design
from simstat.findings.scope import Scope, compute_failure_rates
from simstat.findings.section import Finding, Paragraph
from simstat.formatting import format_percent
from simstat.studies.custom.across_estimands import REJECT_KEY
from simstat.studies.custom.report.view import ResultsView
from simstat.study_results import design_text
from simstat.study_results.row_groups import align_rows
from simstat.study_results.scenarios import list_listed_factors

_MAX_ESTIMANDS = 8
_MAX_METHODS = 12
_EXCLUSION_EXEMPT_MEASURES = ("failure_rate", "precision_gain")


def describe_setup(view: ResultsView) -> Iterator[tuple[str, Paragraph]]:
    """Yield the heading and sentences of each set-up paragraph."""
    yield "Aims", _describe_aims(view)
    yield "Data-generating mechanisms", [*_describe_mechanisms(view)]
    yield "Estimands", [*_describe_estimands(view)]
    yield "Methods", [*_describe_methods(view)]
    measures = [*_describe_measures(view), *_describe_tests(view), *_describe_failures(view)]
    yield "Performance measures", measures


def format_question(view: ResultsView) -> str:
    """Return the question that the study answers."""
    method_labels, cell_count = _list_method_labels(view), len(view.results.cells)
    if goal := view.results.goal:
        setting_label = view.results.display_labels.format_setting(goal.setting)
        measure = view.results.display_labels.format_measure(goal.measure)
        return f"At which {setting_label} does the {measure} reach its target?"
    predicate = (
        f"do {design_text.join_items(method_labels, max_items=5)} compare"
        if method_labels[1:]
        else f"does {method_labels[0]} perform"
    )
    return (
        f"How {predicate} across {cell_count:,} scenarios?"
        if cell_count > 1
        else f"How {predicate}?"
    )


def _list_method_labels(view: ResultsView) -> list[str]:
    labels = view.results.display_labels
    return [
        labels.format_level("method", m)
        for m in labels.sort_levels("method", view.results.table["method"].unique())
    ]


def _describe_aims(view: ResultsView) -> str:
    labels, method_labels = view.results.display_labels, _list_method_labels(view)
    aim = (
        f"compare {len(method_labels):,} methods"
        if method_labels[1:]
        else f"evaluate {method_labels[0]}"
    )
    text = f"To {aim} by {design_text.join_items(map(labels.format_measure, view.main_measures))}"
    names = [name for name in view.results.swept_factors if name not in view.results.scenario_names]
    if factors := [labels.format_setting(name) for name in names]:
        verb = design_text.pluralise(len(factors), "varies", "vary")
        text += f", as {design_text.join_items(factors)} {verb}"
    return f"{text}."


def _get_function_description(view: ResultsView, name: str) -> str:
    """Return the first paragraph of the docstring of the function `name`, as a sentence."""
    text: str = view.results.facts.get("about", {}).get(name, "")
    return text if text[-1:] in ("", ".", "!", "?") else f"{text}."


def _format_levels(view: ResultsView, name: str, values: list[Any]) -> str:
    labels, present_values = (
        view.results.display_labels,
        [value for value in values if not is_missing(value)],
    )
    if all(is_number(value) and not labels.get_user_label(name, value) for value in present_values):
        text = design_text.format_levels(present_values, "or") or "none"
    else:
        text = design_text.join_items(
            (labels.format_level(name, value) for value in present_values), "or"
        )
    return f"{labels.format_setting(name)} {'at' if ' values from ' in text else '='} {text}"


def _describe_mechanisms(view: ResultsView) -> Iterator[str]:
    results, is_custom = view.results, view.settings["kind"] == "custom"
    if is_custom:
        default = f"Data were simulated by {view.settings['code']}."
        yield _get_function_description(view, "generate") or default
    else:
        yield f"Another program produced the replications, in {results.facts['table']['file']}."
    cells = [cell.settings["factors"] if is_custom else cell.labels for cell in results.cells]
    yield from describe_design(results)
    listed = list_listed_factors(results)
    omitted = [*listed, *([results.goal.setting] if results.goal else [])]
    names = [name for name in dict.fromkeys(chain.from_iterable(cells)) if name not in omitted]
    if names:
        subject = design_text.pluralise(len(names), "factor was", "factors were")
        levels = (_format_levels(view, name, [cell.get(name) for cell in cells]) for name in names)
        yield f"The {'other ' if listed else ''}{subject} {'; '.join(levels)}."
    crossed = [] if listed else results.swept_factors
    if goal := results.goal:
        label = results.display_labels.format_setting(goal.setting)
        bounds = f"{format_level(goal.low)} and {format_level(goal.high)}"
        yield f"The study solved for {label}, between {bounds}."
    elif crossed[1:]:
        count = prod(results.table[name].nunique(dropna=False) for name in crossed)
        if len(cells) == count:
            yield "The design was fully crossed."
        else:
            yield f"Of the {count:,} combinations, {len(cells):,} were run."
    seed_suffix = f", from seed {results.seed}" if is_custom else ""
    yield f"The study has {design_text.describe_replications(results)}{seed_suffix}."


def _describe_estimands(view: ResultsView) -> Iterator[str]:
    if text := _get_function_description(view, "truth"):
        yield text
    if view.results.has_many_estimands or view.results.estimand_axis:
        yield from _describe_estimand_vector(view)
        return
    estimand_groups = list(view.samples.groupby("estimand", sort=False, dropna=False))
    for name, estimand_rows in estimand_groups[:_MAX_ESTIMANDS]:
        subject = "The true value"
        if isinstance(name, str):
            subject += f" of {view.results.display_labels.format_level('estimand', name)}"
        if estimand_rows["truth"].isna().all():
            yield f"{subject} was not given, so bias and coverage are not measured."
        elif view.results.facts["truth_varies"]:
            yield f"{subject} was taken replication by replication."
        else:
            verb = "depends on the scenario:" if estimand_rows["truth"].nunique() > 1 else "is"
            yield f"{subject} {verb} {design_text.format_levels(estimand_rows['truth'], 'or')}."
    if omitted_count := len(estimand_groups[_MAX_ESTIMANDS:]):
        yield f"This list omits {design_text.format_count(omitted_count, 'estimand')}."


def _describe_estimand_vector(view: ResultsView) -> Iterator[str]:
    results, truth = view.results, view.samples.dropna(subset="estimand")["truth"]
    if results.estimand_axis and results.estimands:
        yield f"There is an estimand for {_format_levels(view, 'estimand', results.estimands)}."
    else:
        yield f"The study has {design_text.format_count(len(results.estimands), 'estimand')}."
    if truth.isna().all():
        yield "Their true values were not given, so bias and coverage are not measured."
    elif results.facts["truth_varies"]:
        yield "Their true values were taken replication by replication."
    else:
        subject = "Where they are given, their" if truth.hasnans else "Their"
        yield f"{subject} true values are {design_text.format_levels(truth, 'or')}."


def _describe_methods(view: ResultsView) -> Iterator[str | Finding]:
    results, labels = view.results, view.results.display_labels
    methods = [
        m
        for cell_methods in {id(c.methods): c.methods for c in results.cells}.values()
        for m in cell_methods
    ]
    method_names, descriptions = labels.sort_levels("method", results.table["method"].unique()), []
    for name in method_names:
        method_settings = [method.settings for method in methods if method.name == name]
        keys = [key for key in method_settings[0] if key != "code"]
        levels = "; ".join(
            _format_levels(view, key, [cell_methods[key] for cell_methods in method_settings])
            for key in keys
        )
        title = labels.format_level("method", name)
        descriptions.append(f"{title} ({levels})" if levels else title)
    subject = design_text.pluralise(len(method_names), "method was", "methods were")
    yield f"The {subject} {design_text.join_items(descriptions, max_items=_MAX_METHODS)}."
    for name in method_names[:_MAX_METHODS]:
        if description := _get_function_description(view, name):
            yield f"{labels.format_level('method', name)}: {description}"
    yield from _describe_steps(view, methods)
    yield from _describe_exclusions(view)
    if method_names[1:] or results.method_settings:
        if view.settings["kind"] == "custom":
            yield "Within a scenario, all methods analysed the same data sets."
        elif results.facts["paired"]:
            yield "Methods were paired by the replication's id."
    if reference := results.cells[0].reference:
        yield f"The reference for paired differences is {labels.format_row(reference)}."
    if timeout := view.settings.get("timeout"):
        yield f"A run longer than {timeout:g} s counted as a failure."


def _describe_steps(view: ResultsView, methods: list[Method]) -> Iterator[str]:
    labels, users = view.results.display_labels, defaultdict(list)
    for method in methods:
        for step in list_steps([method]):
            users[step.name, tuple(step.columns)].append(method.name)
    for (name, settings), method_names in users.items():
        unit = design_text.join_items(
            ["data set", *(f"level of {labels.format_setting(s)}" for s in settings)]
        )
        titles = [
            labels.format_level("method", m)
            for m in labels.sort_levels("method", dict.fromkeys(method_names))
        ]
        yield (
            f"The step {name} ran once for each {unit}, and its result was used by "
            f"{design_text.join_items(titles, max_items=_MAX_METHODS)}."
        )
        if description := _get_function_description(view, name):
            yield f"{name}: {description}"


def _describe_exclusions(view: ResultsView) -> Iterator[Finding]:
    """Yield the scenarios of the methods that did not run in all of them."""
    results = view.results
    if results.goal:  # each search tries different levels
        return
    rows = results.select_rows("failure_rate")
    scope = Scope(results, "failure_rate", rows, rows, ignored=["estimand"])
    for text, methods in islice(scope.merge_by_location(), _MAX_METHODS):
        if text.restriction:
            clause = f"{text.methods} ran only{text.restriction}"
            yield methods.state(clause, quoted=rows[:0], role="detail")


def _describe_measures(view: ResultsView) -> Iterator[str | Finding]:
    results = view.results
    measures = design_text.join_items(
        map(results.display_labels.format_measure, view.measures), max_items=24
    )
    yield f"We estimated {measures}, each with its Monte Carlo standard error (MCSE)."
    for measure in () if results.goal else view.main_measures[:2]:  # a solution has its own MCSE
        scope = Scope.create(results, measure, min_replications=2)
        if (mcse := scope.rows["mcse"].max()) > 0:
            text = format_number(mcse, 2)
            if results.get_measure(measure).unit == "share":
                text = f"{format_number(100 * mcse, 2)} percentage points"
            clause = f"the largest MCSE of the {scope.describe().measure} was {text}"
            yield scope.state(clause, quoted=scope.rows[:0], role="detail")
    if "coverage" in view.measures:
        yield f"The nominal coverage is {format_percent(view.settings['level'])}."


def _describe_tests(view: ResultsView) -> Iterator[str]:
    if view.is_multiple_testing and REJECT_KEY in view.measures:
        yield f"Across estimands, a method that gives {REJECT_KEY} is judged by those decisions."
    if (hypothesis := view.results.hypothesis) is None:
        return
    has_p_values = any(sample.has_p_values for sample in view.samples["sample"])
    has_intervals = not has_p_values or bool({"coverage", "width"} & {*view.measures})
    if has_p_values:
        yield f"A method that gives a p-value rejects at p ≤ {hypothesis.nominal_size:g}."
    if has_intervals:
        subject = "Any other" if has_p_values else "A method"
        yield f"{subject} rejects by its interval, or else by a test from its standard error."
    if has_intervals or hypothesis.basis == "default" or view.samples["truth"].notna().any():
        suffix = "" if hypothesis.is_declared else ", by default"
        yield f"The null hypothesis is that the true value is {hypothesis.null.describe()}{suffix}."


def _describe_failures(view: ResultsView) -> Iterator[Finding]:
    """Yield the number of failures, and the row that most often lacks a value otherwise."""
    results = view.results
    if (rates := results.select_rows("failure_rate")).empty:
        return
    table = results.table[~results.table["measure"].isin(_EXCLUSION_EXEMPT_MEASURES)]
    rows, row_rates = align_rows(table[table["failures"] > 0], rates, results.key_columns)
    rows = rows[
        rows["failures"] > np.round(row_rates["estimate"] * row_rates["replications"]).to_numpy()
    ]
    scope = create_plain_scope(results, rates)
    if count := round((rates["estimate"] * rates["replications"]).sum()):
        clause = f"of {rates['replications'].sum():,} results, {count:,} failed"
        yield scope.state(f"{clause}; they were left out, and none was redrawn", role="detail")
    elif rows.empty:
        yield scope.state("no replication failed", role="detail")
    if len(rows):
        worst = rows.loc[[compute_failure_rates(rows).idxmax()]]
        scope = create_plain_scope(results, worst)
        text, (count, lost_count) = scope.describe(), worst[["replications", "failures"]].iloc[0]
        clause = f"some results lacked a usable value: the {text.measure} of {text.subject} rests "
        clause += f"on {count:,} of {count + lost_count:,} replications, the smallest share"
        yield scope.state(clause, quoted=worst[:0], role="detail")
