"""The default figures of a study: its kind's, or with `solve` the curve and solutions."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from types import ModuleType

import numpy as np
import pandas as pd

from simstat import formatting
from simstat.charts import facets
from simstat.charts.specs import DEPARTURE, TARGET, Axis, Figure, Guide, HighlightedPoints, Layer
from simstat.core import number_format
from simstat.core.goal import SolveGoal
from simstat.figures.annotations import SUBSET_PREFIX, annotate_rows, build_subset_note
from simstat.figures.chart_builder import build_figure, make_figure_spec
from simstat.figures.selection import filter_chart, list_frames, select_figure_rows
from simstat.schema.figure_spec import FigureSpec, name_measure_figure
from simstat.study_results.model import StudyResults
from simstat.study_results.row_selection import annotate_sizes

_MAX_CURVES_PER_PANEL = 3


def build_default_figures(results: StudyResults, figures_module: ModuleType) -> list[Figure]:
    """Build the kind's figures, or those of `solve` if the study has a goal.

    `figures_module` is the kind's report/figures.py.
    """
    return list(_iter_default_figures(results, figures_module))


def build_named_figure(
    results: StudyResults, figures_module: ModuleType, spec: FigureSpec
) -> Figure | None:
    """Build the default figure that `spec` names, with its `where`, title, caption and width.

    Return None if the study has no such figure.
    """
    results = replace(results, figure_filter=spec.where)
    figures = _iter_default_figures(results, figures_module)
    if (figure := next((f for f in figures if f.name == spec.name), None)) is None:
        return None
    chart, key = filter_chart(results, figure.chart), figure.key
    if spec.where and SUBSET_PREFIX not in key:
        key = f"{build_subset_note(results, max(list_frames(chart), key=len))} {key}".strip()
    return replace(
        figure,
        chart=chart,
        key=key,
        **spec.model_dump(include={"title", "caption", "width"}, exclude_none=True),
    )


def _iter_default_figures(results: StudyResults, figures_module: ModuleType) -> Iterable[Figure]:
    if (goal := results.goal) is None:
        return _add_requested_figures(results, figures_module.build_figures(results))
    # If a level was run twice, show the run with more replications.
    rows = results.select_rows(goal.measure).sort_values(
        "replications", ascending=False, kind="stable"
    )
    rows = rows.drop_duplicates(results.key_columns).sort_index()
    is_null = np.zeros(len(rows), bool)
    if goal.measure == "rejection_rate" and results.hypothesis:
        is_null = results.hypothesis.mask_null_rows(rows).to_numpy()
    return [
        *_build_curve_figure(results, goal, rows[~is_null]),
        *_build_solutions_figure(results, goal),
        *_build_size_figure(results, goal, rows[is_null]),
    ]


def _add_requested_figures(results: StudyResults, figures: Iterable[Figure]) -> Iterator[Figure]:
    """Yield `figures`, and then a figure of each requested measure that none of them shows."""
    shown_names = set[str]()
    for figure in figures:
        yield figure
        frames = (f for f in list_frames(figure.chart) if DEPARTURE in f and "measure" in f)
        shown_names.update(*(frame["measure"].unique() for frame in frames))
    if shown_names & {"Size", "Power", "Type I error rate"}:
        shown_names.add("rejection_rate")
    for name in results.criteria:
        if name not in shown_names and len(select_figure_rows(results, results.select_rows(name))):
            yield build_figure(results, make_figure_spec(name_measure_figure(name), name))


def _format_target(results: StudyResults, goal: SolveGoal) -> str:
    is_proportion = results.get_measure(goal.measure).unit == "share"
    return (
        formatting.format_percent(goal.target)
        if is_proportion
        else number_format.format_level(goal.target)
    )


def _build_curve_figure(
    results: StudyResults, goal: SolveGoal, rows: pd.DataFrame
) -> Iterator[Figure]:
    if rows.empty:
        return
    other_columns = facets.find_varying_columns(
        [rows], [name for name in results.group_columns if name != goal.setting]
    )
    fits_one_panel = (
        len(set(facets.compute_row_keys(rows, [*other_columns, *results.method_columns])))
        <= _MAX_CURVES_PER_PANEL
    )
    solutions = results.details["solved"].dropna(subset="estimate")
    solution_points = solutions.assign(
        **{goal.setting: solutions["estimate"], "estimate": goal.target}
    )
    layers: list[Layer | Guide] = [
        Guide(goal.target, f"target of {_format_target(results, goal)}"),
        HighlightedPoints(solution_points, start="low", end="high", label="answer"),
    ]
    spec = make_figure_spec(
        "curve", goal.measure, x=goal.setting, x_scale="log" if goal.is_logarithmic else "linear",
        series=[*results.method_columns, *(other_columns if fits_one_panel else ())],
        caption="The search ran a few replications at levels across the range, and most of them "
        "near each answer.",
    )  # fmt: skip
    # The goal's target replaces the measure's nominal value.
    annotated_rows = annotate_rows(results, rows).assign(**{TARGET: np.nan, DEPARTURE: False})
    yield build_figure(results, spec, annotated_rows, layers)


def _build_solutions_figure(results: StudyResults, goal: SolveGoal) -> Iterator[Figure]:
    solutions = results.details["solved"].dropna(subset="estimate")
    if len(solutions) > 1:
        rows = solutions.assign(failures=0, verdict="")
        rows.insert(rows.columns.get_loc("estimate"), "measure", "answer")
        measure = results.display_labels.format_measure(goal.measure)
        title = f"What it takes for the {measure} to reach {_format_target(results, goal)}"
        caption = "A scenario or method that has no answer within the range is left out."
        is_complete = len(solutions) == len(results.details["solved"])
        spec = make_figure_spec(
            "answers", "answer", title=title, caption=None if is_complete else caption
        )
        yield build_figure(
            results,
            spec,
            rows,
            y=Axis("estimate", results.display_labels.format_axis_label(goal.setting)),
        )


def _build_size_figure(
    results: StudyResults, goal: SolveGoal, rows: pd.DataFrame
) -> Iterator[Figure]:
    if len(rows):
        caption = "The rejection rate under the null. Power counts only where the size holds."
        title = f"Size against {results.display_labels.format_setting(goal.setting)}"
        spec = make_figure_spec("size", goal.measure, x=goal.setting, title=title, caption=caption)
        yield build_figure(results, spec, annotate_rows(results, annotate_sizes(results, rows)))
