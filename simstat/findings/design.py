"""Set-up text for a design whose scenarios are listed, and not crossed from sweeps."""

from collections.abc import Iterator

from simstat.study_results import design_text
from simstat.study_results.model import StudyResults
from simstat.study_results.scenarios import (
    build_design_rows,
    find_one_at_a_time,
    is_crossed_with_sweeps,
    list_crossed_factors,
    list_listed_factors,
)

_MAX_SCENARIOS = 12


def iter_design_paragraphs(results: StudyResults) -> Iterator[tuple[str, str]]:
    """Yield the heading and text of the set-up's paragraph on the design, if there is one."""
    if text := " ".join(describe_design(results)):
        yield "Design", text


def describe_design(results: StudyResults) -> Iterator[str]:
    """Yield sentences on the listed scenarios, and on the factors that they are crossed with."""
    if not (columns := list_listed_factors(results)):
        return
    labels, rows = results.display_labels, results.table[columns].drop_duplicates()
    if results.scenario_names:
        (name,) = results.scenario_names
        items = (
            labels.format_level(name, row[name]) + (f" ({levels})" if levels else "")
            for row in rows.to_dict("records")
            for levels in [labels.format_row(row, [c for c in columns if c != name])]
        )
        yield f"The named scenarios were {design_text.join_items(items, max_items=_MAX_SCENARIOS)}."
    elif design := find_one_at_a_time(results, results.table):
        changes = (
            f"{labels.format_setting(column)} to "
            + design_text.join_items(
                (design.format_level(labels, column, s) for s in changed), "or"
            )
            for column, changed in design.changes.items()
        )
        yield f"The base case was {labels.format_row(design.base)}."
        yield f"Each other scenario changed one setting: {'; '.join(changes)}."
    else:
        names = design_text.join_items(map(labels.format_setting, columns))
        items = (f"({labels.format_row(row)})" for row in rows.to_dict("records"))
        yield (
            f"The levels of {names} were not crossed, but listed in {len(rows):,} combinations: "
            f"{design_text.join_items(items, max_items=_MAX_SCENARIOS)}."
        )
    if text := describe_crossing(results):
        yield text
    elif crossed := list_crossed_factors(results):
        names = design_text.join_items(map(labels.format_setting, crossed))
        count = len(build_design_rows(results))
        yield f"With the levels of {names}, {count:,} combinations were run."


def describe_crossing(results: StudyResults) -> str:
    """Return a sentence on the factors that every listed scenario is crossed with, or ""."""
    crossed = list_crossed_factors(results)
    if not (crossed and list_listed_factors(results) and is_crossed_with_sweeps(results)):
        return ""
    names = design_text.join_items(map(results.display_labels.format_setting, crossed))
    return f"Each was run at every {'combination' if crossed[1:] else 'level'} of {names}."
