"""Plain-text phrases for generated sentences."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pandas as pd

from simstat.core.cell import Cell
from simstat.core.number_format import format_level, is_missing, is_number
from simstat.study_results.model import StudyResults
from simstat.study_results.row_groups import Region, is_contiguous

# Sentence templates for built-in settings and levels.
_AMOUNT_TEMPLATES = {
    "components": "{} components",
    "degree": "degree {}",
    "features": "{} features",
    "folds": "{} folds",
    "iterations": "{} steps",
    "knots": "{} knots",
}
_SPECIAL_LEVEL_PHRASES = {("lambda", "map"): "the implied λ", ("folds", "loo"): "leave-one-out"}
_MAX_LISTED_LEVELS = 6  # more numeric levels are given as a range
_NAME_COLUMNS = ("name", "scenario", "label")
_CONDITION_TEMPLATES = {
    "design": "on the {} design",
    "distribution": "on {} data",
    "matrix": "on {} matrices",
    "noise": "under {} noise",
    "precision": "in {} precision",
    "prior": "under the {} prior",
}


def join_items(items: Iterable[str], conjunction: str = "and", max_items: int = 8) -> str:
    """Join distinct `items` as "a, b and c", or past `max_items` as "a, b and 7 more"."""
    items = list(dict.fromkeys(items))
    if len(items) > max_items:
        items = [*items[: max_items - 1], f"{len(items) - max_items + 1:,} more"]
    return (
        f" {conjunction} ".join([", ".join(items[:-1]), items[-1]]) if items[1:] else "".join(items)
    )


def pluralise(n: int, singular: str, plural: str | None = None) -> str:
    """Return `singular` if `n` is 1, or else `plural`, which defaults to adding "s"."""
    return singular if n == 1 else plural or f"{singular}s"


def format_count(n: int, singular: str, plural: str | None = None) -> str:
    """Format a count with its noun: "1 cell", "2,000 cells"."""
    return f"{int(n):,} {pluralise(n, singular, plural)}"


def format_levels(values: Iterable[Any], conjunction: str = "and") -> str:
    """Format distinct `values`: "50", "2, 5 and 10", or "17 values from 1 to 10¹⁶"."""
    unique_values = list({format_level(v): v for v in values if not is_missing(v)}.values())
    if all(map(is_number, unique_values)):
        unique_values.sort()
        if len(unique_values) > _MAX_LISTED_LEVELS:
            first, last = format_level(unique_values[0]), format_level(unique_values[-1])
            return f"{len(unique_values):,} values from {first} to {last}"
    return join_items(map(format_level, unique_values), conjunction)


def collect_setting_values(cells: Iterable[Cell], *key_path: str) -> list[Any]:
    """Return the distinct values of the setting at `key_path` in `cells`, in order."""
    values: list[Any] = [cell.settings for cell in cells]
    for key in key_path:
        values = [settings.get(key) for settings in values if isinstance(settings, Mapping)]
    return list({repr(v): v for v in values if v is not None}.values())


def format_setting_levels(cells: Iterable[Cell], *key_path: str, conjunction: str = "or") -> str:
    """Format the levels of the setting at `key_path` across `cells`: "30 or 200", "5 to 100"."""
    values = collect_setting_values(cells, *key_path)
    if len(values) > _MAX_LISTED_LEVELS and all(map(is_number, values)):
        return f"{format_level(min(values))} to {format_level(max(values))}"
    return format_levels(values, conjunction)


def describe_cell(
    results: StudyResults, row: Mapping[str, Any], excluded: Sequence[str] = ()
) -> str:
    """Describe the cell of `row`, as in " on normal data at SD = 2 and m = 5".

    Factors in `excluded` are omitted. The result is empty if the study has one cell.
    """
    return describe_row(results, row, [c for c in results.swept_factors if c not in excluded])


def describe_row(results: StudyResults, row: Mapping[str, Any], columns: Sequence[str]) -> str:
    """Describe the levels of `row` in `columns`, omitting those that a scenario's name fixes."""
    fixed = [c for name in columns for c in results.scenario_names.get(name, ())]
    names = [name for name in columns if name not in fixed and not is_missing(row.get(name))]
    return describe_region(results, {name: [row[name]] for name in names})


def describe_region(results: StudyResults, region: Region) -> str:
    """Describe `region`, as in " for slope on normal or uniform data at n ≤ 20"."""
    labels, phrases = results.display_labels, list[str]()
    plain_conditions, labelled_conditions = [], []
    for name, levels in region.items():
        level_labels = [
            labels.format_level(name, value) for value in labels.sort_levels(name, levels)
        ]
        are_strings = all(isinstance(value, str) for value in levels)
        if name == "estimand" and not results.estimand_axis:
            noun = "" if level_labels[0][:1].isalpha() else "estimand "
            phrases.insert(0, f" for {noun}{join_items(level_labels)}")
        elif name in results.scenario_names and name in _NAME_COLUMNS:
            phrases.append(f" in scenario {join_items(level_labels, 'or')}")
        elif name in _CONDITION_TEMPLATES and are_strings and labels.format_setting(name) == name:
            phrases.append(f" {_CONDITION_TEMPLATES[name].format(join_items(level_labels, 'or'))}")
        elif are_strings and all(labels.get_user_label(name, value) for value in levels):
            labelled_conditions.append(
                f"{labels.format_setting(name)} is {join_items(level_labels, 'or')}"
            )
        else:
            plain_conditions.append(format_condition(results, name, levels))
    for preposition, conditions in (("at", plain_conditions), ("where", labelled_conditions)):
        if conditions:
            phrases.append(f" {preposition} {join_items(conditions, max_items=len(conditions))}")
    return "".join(phrases)


def format_condition(results: StudyResults, name: str, levels: Sequence[Any]) -> str:
    """Format `levels` of column `name`: "n = 10 or 50", "n ≤ 20" or "n from 20 to 80"."""
    labels, column = results.display_labels, results.table[name]
    if name == "estimand":
        column = pd.Series(results.estimands)
    title = labels.format_setting(name)
    if len(levels) < 3 or not is_contiguous(levels, column):
        return format_alternatives(results, name, levels)
    low, high = labels.format_level(name, min(levels)), labels.format_level(name, max(levels))
    if min(levels) == column.min():
        return f"{title} ≤ {high}"
    return f"{title} ≥ {low}" if max(levels) == column.max() else f"{title} from {low} to {high}"


def format_amount(results: StudyResults, name: str, text: str) -> str:
    """Format setting `name` at the level `text`: "degree 3", "13 steps", "λ = 0.1"."""
    labels = results.display_labels
    if (
        name in _AMOUNT_TEMPLATES
        and name in labels.default_labels
        and labels.format_setting(name) == name
    ):
        phrase = _AMOUNT_TEMPLATES[name].format(text)
        return phrase.removesuffix("s") if text == "1" else phrase
    return f"{labels.format_setting(name)} = {text}"


def format_alternatives(results: StudyResults, name: str, levels: Iterable[Any]) -> str:
    """List `levels` of `name`: "degree 3 or 5", "the implied λ or λ = 0.3"."""
    labels, special_phrases, level_labels = results.display_labels, [], []
    # Only built-in kinds have default labels for settings such as n. User-defined levels may mean
    # anything.
    is_builtin_kind = "n" in labels.default_labels
    for value in labels.sort_levels(name, levels):
        if (
            is_builtin_kind
            and (name, value) in _SPECIAL_LEVEL_PHRASES
            and not labels.get_user_label(name, value)
        ):
            special_phrases.append(_SPECIAL_LEVEL_PHRASES[name, value])
        else:
            level_labels.append(labels.format_level(name, value))
    return " or ".join(
        [*special_phrases, format_amount(results, name, join_items(level_labels, "or"))]
        if level_labels
        else special_phrases
    )


def describe_replications(results: StudyResults) -> str:
    """Describe the run's size, as in "500 to 8,000 replications in each of 12 scenarios"."""
    if results.goal:
        return f"{format_count(results.goal.budget, 'replication')} for each answer"
    min_count, max_count = min(results.replications), max(results.replications)
    text = (f"{min_count:,} to " if min_count < max_count else "") + format_count(
        max_count, "replication"
    )
    return f"{text} in each of {len(results.cells):,} scenarios" if results.cells[1:] else text
