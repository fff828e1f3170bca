"""Frames that step a figure through the cells or levels that it omits."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd

from simstat.charts import facets
from simstat.charts.facets import GroupKey
from simstat.charts.specs import Figure
from simstat.figures.selection import list_frames
from simstat.plotting.cached_render import count_panels, render_frames
from simstat.plotting.render_context import RenderContext
from simstat.plotting.rendered_figure import FigureSteps, RenderedFigure
from simstat.plotting.style import Theme
from simstat.report.study_report import StudyReport
from simstat.schema.figure_spec import FigureSpec

MAX_STEPS = 20  # of one figure
MAX_PANELS = 60  # in all frames of one study; rendering time is proportional to it
MAX_SCANNED_ROWS = 600_000  # in all frames of one study; each is built from the full table
MIN_SAMPLED_STEPS = 3
StepsCache = Callable[[str, Callable[[], FigureSteps]], FigureSteps]


def add_figure_steps(
    report: StudyReport,
    rendered_figures: Sequence[RenderedFigure],
    theme: Theme,
    get_or_compute: StepsCache,
) -> list[RenderedFigure]:
    """Return `rendered_figures`, with steps for those that omit some levels of a setting.

    `get_or_compute(key, compute)` is a cache for one set of results and one `theme`.
    """
    figures = {figure.name: figure for figure in report.figures}
    specs = {i.figure.stem: i.figure for i in report.items if isinstance(i.figure, FigureSpec)}
    columns_by_name = {
        rendered.name: columns
        for rendered in rendered_figures
        if (columns := _find_step_columns(report, figures[rendered.name], rendered))
    }
    steps_by_name = {}
    for name, columns in columns_by_name.items():
        spec = specs.get(name) or FigureSpec.model_validate({"name": name})
        spec = spec.model_copy(update={"title": None, "caption": None})
        slider_count = len(columns_by_name)
        steps_by_name[name] = get_or_compute(
            repr((spec, columns, slider_count)),
            partial(_render_steps, report, figures[name], spec, columns, theme, slider_count),
        )
    return [replace(f, steps=steps_by_name.get(f.name, f.steps)) for f in rendered_figures]


def _find_step_columns(report: StudyReport, figure: Figure, rendered: RenderedFigure) -> list[str]:
    """Return the settings that the figure's builder or else its renderer subsampled."""
    columns = figure.subsampled_columns or rendered.parts.subsampled_columns
    return [column for column in columns if column in report.results.display_labels.order]


def _list_steps(report: StudyReport, figure: Figure, columns: Sequence[str]) -> list[GroupKey]:
    """Return the combinations of `columns` that the figure's methods have, in config order.

    If there are more than MAX_STEPS, return the levels of the first column alone.
    """
    rows = report.results.table
    methods = [frame["method"] for frame in list_frames(figure.chart) if "method" in frame]
    if methods:
        rows = rows[rows["method"].isin(pd.concat(methods))]
    combinations = rows[list(columns)].dropna().drop_duplicates()
    if columns[1:] and not 1 < len(combinations) <= MAX_STEPS:
        return _list_steps(report, figure, columns[:1])
    return facets.compute_row_keys(report.results.display_labels.sort_rows(combinations), columns)


def _render_steps(
    report: StudyReport,
    figure: Figure,
    spec: FigureSpec,
    columns: Sequence[str],
    theme: Theme,
    slider_count: int,
) -> FigureSteps:
    """Render `spec` at each step, or at evenly spaced steps if they exceed the limits.

    The study's `slider_count` sliders share the limits equally.
    """

    def build_frame(step: GroupKey) -> Figure | None:
        where: dict[str, Any] = {**spec.where, **dict(step)}
        return report.build_figure(spec.model_copy(update={"where": where}))

    all_steps = _list_steps(report, figure, columns)
    min_steps = min(MIN_SAMPLED_STEPS, len(all_steps))
    max_steps = min(MAX_STEPS, MAX_SCANNED_ROWS // slider_count // len(report.results.table))
    if not 2 <= min_steps <= max_steps:
        return FigureSteps()
    first_frame = build_frame(all_steps[0])
    panel_count = count_panels(first_frame, theme) if first_frame else 0
    max_steps = min(max_steps, MAX_PANELS // slider_count // max(panel_count, 1))
    if max_steps < min_steps:
        return FigureSteps()
    steps = facets.sample_evenly(all_steps, max_steps)
    frames = dict(zip(steps, [first_frame, *map(build_frame, steps[1:])], strict=True))
    frames_by_step = {step: frame for step, frame in frames.items() if frame}
    images = zip(frames_by_step, render_frames(list(frames_by_step.values()), theme), strict=True)
    context = RenderContext(theme)
    names = ", ".join(theme.labels.format_setting(column) for column, _ in steps[0])
    note = f"The slider has {len(steps)} of the {len(all_steps):,} levels of {names}."
    return FigureSteps(
        names,
        [(context.format_key(step), svg, key) for step, (svg, key) in images if svg],
        note if len(steps) < len(all_steps) else "",
    )
