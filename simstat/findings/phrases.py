"""Phrases that name a study's methods, measures and values in sentences."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pandas as pd

from simstat.findings.numbers import format_distinguishably, format_proportion
from simstat.formatting import capitalise_first
from simstat.study_results import design_text
from simstat.study_results.model import StudyResults
from simstat.study_results.row_groups import drop_duplicate_rows, split_groups

MAX_LISTED_ITEMS = 3  # methods, levels or scenarios that a sentence lists individually
# Measures whose label is too terse for a newcomer.
_MEASURE_NOUNS = {
    "coefficient_mse": "squared error in the weights",
    "correct_digits": "number of correct digits",
    "empirical_se": "spread (empirical SE)",
    "forward_error": "median relative error",
    "mean": "mean estimate",
    "median_coefficient_mse": "median squared error in the weights",
    "median_test_error_min": "median test error",
    "model_se_error": "error in the reported SE",
    "mse": "mean squared error",
    "relative_risk_min": "relative risk",
    "test_error_min": "test error",
    "width": "mean interval width",
}
_CORRECTION_ADJECTIVES = {
    "none": "uncorrected",
    "jackknife": "jackknifed",
    "bootstrap": "bootstrapped",
}


def join_range(low: str, high: str) -> str:
    """Return "`low` to `high`", or only `low` if they are equal."""
    return low if low == high else f"{low} to {high}"


def join_clauses(clauses: Sequence[str]) -> str:
    """Join `clauses` with a serial comma, as they may contain "and": "a and b, and c"."""
    return ", ".join([*clauses[:-1], f"and {clauses[-1]}"]) if clauses[1:] else clauses[0]


def format_measure(results: StudyResults, measure: str) -> str:
    """Return the noun phrase for `measure`, preferring the user's label."""
    if text := results.display_labels.get_user_label("measure", measure):
        return text
    if measure not in results.measures:
        return f"mean of {measure}"
    noun = _MEASURE_NOUNS.get(measure) or results.get_measure(measure).label
    is_log_loss = noun.endswith(" error") and "cv_error" in results.measures
    is_log_loss = is_log_loss and results.cells[0].settings["model"] == "logistic"
    return f"{noun} (log loss)" if is_log_loss else noun


def format_values(results: StudyResults, measure: str, values: Iterable[float]) -> list[str]:
    """Format `values` of `measure` with the fewest digits that distinguish them."""
    values, unit = [float(value) for value in values], results.get_measure(measure).unit
    if unit == "share":
        return [format_proportion(value) for value in values]
    texts = format_distinguishably(values)
    return [f"{text}%" for text in texts] if unit == "percent" else texts


def list_method_names(
    results: StudyResults, rows: pd.DataFrame, ignored: Sequence[str] = ()
) -> list[str]:
    """Name each method of `rows`, with its levels unless all are present or `ignored`."""
    settings = [name for name in results.method_settings if name not in ignored]
    columns, names = ["method", *settings], []
    table = results.select_rows(*rows["measure"].unique()) if "measure" in rows else results.table
    for levels in split_groups(drop_duplicate_rows(rows, columns), ["method"]):
        all_levels = table[table["method"] == levels["method"].iloc[0]]
        records = levels.to_dict("records")
        if not settings or len(levels) == len(drop_duplicate_rows(all_levels, settings)):
            names.append(_format_method(results, records, ()))
        elif sum(levels[name].nunique() > 1 for name in settings) > 1:
            names += [_format_method(results, [record], settings) for record in records]
        else:
            names.append(_format_method(results, records, settings))
    return list(dict.fromkeys(names))


def _format_method(
    results: StudyResults, rows: Sequence[Mapping[str, Any]], settings: Sequence[str]
) -> str:
    """Name one method at the levels of `rows`: "ols (covariance = HC0 or HC3)"."""
    labels, parts = results.display_labels, []
    for name in settings:
        if not (levels := labels.sort_levels(name, (row.get(name) for row in rows))):
            continue
        if name == "correction" and all(
            level in _CORRECTION_ADJECTIVES and not labels.get_user_label(name, level)
            for level in levels
        ):
            parts.append(design_text.join_items((_CORRECTION_ADJECTIVES[v] for v in levels), "or"))
        else:
            parts.append(design_text.format_condition(results, name, levels))
    name = labels.format_method_phrase(rows[0], ())
    return f"{name} ({', '.join(parts)})" if parts else name


def capitalise_sentence(results: StudyResults, text: str) -> str:
    """Capitalise `text`, unless it starts with a user-defined method name."""
    labels = results.display_labels
    prefixes = tuple(
        labels.format_level("method", name) + separator
        for name in labels.order.get("method", ())
        if name not in labels.default_labels.get("method", {})
        or labels.get_user_label("method", name)
        for separator in " ,"
    )
    if text.startswith(prefixes) and not text.startswith("the "):
        return text
    return f"A {text[2:]}" if text.startswith("a ") else capitalise_first(text)
