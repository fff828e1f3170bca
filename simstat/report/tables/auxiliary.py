"""Auxiliary tables of any kind: coefficients, the solutions of `solve`, and factor effects.

Each is converted to result rows (labels, measure, estimate), so that a user can pivot it.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace

import pandas as pd

from simstat import formatting
from simstat.charts.specs import get_label_columns
from simstat.core import number_format
from simstat.core.goal import FIRST_REACHED_COLUMNS
from simstat.findings.design import describe_crossing
from simstat.inference.measure import Measure, build_catalogue
from simstat.schema.table_spec import DESIGN_TABLE, MAIN_TABLE, SOLVED_MEASURE, TableSpec
from simstat.study_results.default_tables import (
    COEFFICIENT,
    COEFFICIENT_SE,
    TableSources,
    melt_coefficients,
)
from simstat.study_results.model import StudyResults
from simstat.study_results.scenarios import build_design_rows

MAX_FITS = 10  # in the default table of coefficients
_OUTCOME_DESCRIPTIONS = {
    "below": "stays below the target",
    "above": "stays above the target",
    "several": "crosses the target more than once",
    "flat": "too flat to tell",
    "unmeasured": "could not be measured",
}


def add_source_measures(
    results: StudyResults, source: str, kind_measures: Mapping[str, Measure]
) -> StudyResults:
    """Return `results` extended by the measures and labels that only `source` has."""
    display_labels = results.display_labels
    extra_measures = {**build_catalogue(COEFFICIENT, COEFFICIENT_SE), **kind_measures}
    if source == "effects":
        measure_names = results.table["measure"].unique()
        effect_measures = {name: Measure(name, name, unit="share") for name in measure_names}
        effect_labels = {
            name: f"Share of the variation in {display_labels.format_measure(name)}"
            for name in measure_names
        }
        return replace(
            results,
            measures=effect_measures,
            display_labels=replace(
                display_labels, user_labels={**display_labels.user_labels, "measure": effect_labels}
            ),
        )
    if goal := results.goal:
        extra_measures[SOLVED_MEASURE] = Measure(
            SOLVED_MEASURE, display_labels.format_setting(goal.setting)
        )
    extra_labels = {
        name: measure.label
        for name, measure in extra_measures.items()
        if name not in results.measures
    }
    measure_labels = display_labels.default_labels["measure"]
    assert isinstance(measure_labels, Mapping)
    default_labels = {
        **display_labels.default_labels,
        "measure": {**extra_labels, **measure_labels},
    }
    measures = {**extra_measures, **results.measures}
    return replace(
        results,
        measures=measures,
        display_labels=replace(display_labels, default_labels=default_labels),
    )


def append_solutions(results: StudyResults, table: pd.DataFrame) -> pd.DataFrame:
    """Append the solutions of `solve` to `table`, as one more measure.

    If the search ran a level twice, keep the run with more replications.
    """
    if results.goal is None:
        return table
    deduplicated = table.sort_values("replications", kind="stable")
    deduplicated = deduplicated.drop_duplicates(
        [*get_label_columns(table), "measure"], keep="last"
    ).sort_index()
    return pd.concat([deduplicated, _build_solved_rows(results)], ignore_index=True)


def iter_default_specs(
    results: StudyResults, kind_specs: Iterator[TableSpec]
) -> Iterator[TableSpec]:
    """Yield `kind_specs` or else the solutions of `solve`, and the tables of every kind.

    The levels that a search tried are not a design, so the kind's tables do not apply to them.
    """
    if goal := results.goal:
        is_fraction = results.get_measure(goal.measure).unit == "share"
        target = (
            formatting.format_percent(goal.target)
            if is_fraction
            else number_format.format_level(goal.target)
        )
        setting = results.display_labels.format_setting(goal.setting)
        measure = results.display_labels.format_measure(goal.measure)
        title = f"The {setting} at which the {measure} is {target}"
        yield TableSpec(name=MAIN_TABLE, source="answers", title=title)
        yield _build_design_spec(results)
        return
    specs = list(kind_specs)
    yield from specs
    # A type of rejection rate has a suffix, as in "rejection_rate: size".
    listed_names = {name.partition(":")[0] for spec in specs for name in spec.measures}
    if names := tuple(name for name in results.criteria if name not in listed_names):
        yield TableSpec(name="measures", title="Requested measures", measures=names, theory=True)
    yield _build_design_spec(results)
    has_coefficient_table = any(spec.name == "coefficients" for spec in specs)
    if len(results.details.get("coefficients", ())) and not has_coefficient_table:
        yield _build_coefficients_spec(results)


def _build_design_spec(results: StudyResults) -> TableSpec:
    caption = describe_crossing(results) or None
    return TableSpec(name=DESIGN_TABLE, source=DESIGN_TABLE, title="The scenarios", caption=caption)


def _build_solved_rows(results: StudyResults) -> pd.DataFrame:
    if SOLVED_MEASURE not in results.details:
        return pd.DataFrame()
    solutions = results.details[SOLVED_MEASURE].loc[:, :"high"].copy()
    solutions.insert(solutions.columns.get_loc("estimate"), "measure", SOLVED_MEASURE)
    return solutions


def _build_solution_table(results: StudyResults) -> pd.DataFrame:
    if results.goal is None:
        return pd.DataFrame()
    solutions = results.details[SOLVED_MEASURE]
    rows = solutions.to_dict("records")
    intervals = (
        [formatting.format_like_estimate(r[e], r["estimate"], r["mcse"]) for e in ("low", "high")]
        for r in rows
    )
    is_solved = solutions["estimate"].notna()
    extra_columns = {
        "95% interval": pd.Series([" to ".join(pair) for pair in intervals]).where(is_solved)
    }
    if results.goal.is_integer:
        rounded_up = [
            math.ceil(r["estimate"]) if has_solution else None
            for r, has_solution in zip(rows, is_solved, strict=True)
        ]
        extra_columns["Rounded up"] = pd.Series(rounded_up, dtype=object)
    extra_columns["Replications"] = solutions["replications"]
    searches = results.details["searches"]
    remarks = searches["outcome"].map(_OUTCOME_DESCRIPTIONS).astype(object)
    extra_columns["Remark"] = remarks.mask(is_solved & ~searches["monotone"], "not monotone")
    for index, first_levels in (
        solutions.reindex(columns=FIRST_REACHED_COLUMNS).dropna().astype(int).iterrows()
    ):
        first, low, high = first_levels
        shape = "jagged" if searches.loc[index, "monotone"] else "not monotone"
        interval = f" ({low:,} to {high:,})" if low < high else ""
        extra_columns["Remark"][index] = (
            f"{shape}: first reached at {first:,}{interval}, and holds from "
            f"{solutions.loc[index, 'estimate']:,.0f} at every level tried"
        )
    return solutions.loc[:, :"high"].assign(**extra_columns)


def _build_effect_rows(results: StudyResults) -> pd.DataFrame:
    effects = results.details.get("effects", pd.DataFrame())
    if effects.empty or effects["share"].isna().all():
        return pd.DataFrame()
    labels = results.display_labels
    column_ranks = {column: i for i, column in enumerate(results.display_labels.order)}
    factors = {term: labels.sort_columns(term.split(":")) for term in effects["term"].unique()}
    term_labels = {
        term: " × ".join(map(labels.format_setting, term_factors))
        for term, term_factors in factors.items()
    }
    order = sorted(
        factors, key=lambda t: (len(factors[t]), [column_ranks.get(c, 0) for c in factors[t]])
    )
    effects = effects.sort_values("term", key=lambda column: column.map(order.index), kind="stable")
    label_frame = effects.drop(columns=["measure", "share"]).assign(
        term=effects["term"].map(term_labels)
    )
    return label_frame.assign(measure=effects["measure"], estimate=effects["share"])


def _build_coefficient_rows(results: StudyResults) -> pd.DataFrame:
    fits = results.details.get("coefficients")
    return pd.DataFrame() if fits is None else melt_coefficients(fits)


def _build_coefficients_spec(results: StudyResults) -> TableSpec:
    """Return a spec with a row per term and a column per fit, subsampling a long path."""
    fits, labels = results.details["coefficients"], results.display_labels
    label_columns = labels.sort_columns(
        column for column in fits if column not in ("term", "estimate", "se")
    )
    column_dimensions = [
        c for c in label_columns if c == "method" or fits[c].nunique(dropna=False) > 1
    ]
    fit_count = len(fits[column_dimensions].drop_duplicates())
    where, caption = {}, None
    if fit_count > MAX_FITS and (path_columns := [c for c in column_dimensions if c != "method"]):
        longest_path = max(path_columns, key=lambda column: fits[column].nunique())
        levels = labels.sort_levels(longest_path, fits[longest_path].unique())
        where = {longest_path: levels[:: math.ceil(fit_count / MAX_FITS)]}
        caption = f"Some of the {fit_count:,} fits. The full table of coefficients has them all."
    return TableSpec(
        name="coefficients", source="coefficients", title="Coefficients", caption=caption,
        rows=("term",), columns=(*column_dimensions, "measure"), where=where,
    )  # fmt: skip


SOURCES: TableSources = {
    "differences": lambda results: results.differences,
    "rankings": lambda results: results.details.get("rankings", pd.DataFrame()),
    "coefficients": _build_coefficient_rows,
    "effects": _build_effect_rows,
    DESIGN_TABLE: build_design_rows,
    SOLVED_MEASURE: _build_solved_rows,
    "answers": _build_solution_table,
}
