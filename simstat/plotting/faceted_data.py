"""Splitting of one table into panels and series, for charts without layers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from simstat.charts import facets, specs
from simstat.charts.facets import GroupKey
from simstat.core.cell import Array
from simstat.plotting.fonts import Font
from simstat.plotting.layout import get_figure_width
from simstat.plotting.limits import AxisExtent
from simstat.plotting.render_context import MAX_PANELS, MAX_SERIES, RenderContext
from simstat.plotting.scales import CategoricalScale


@dataclass(frozen=True)
class FacetedData:
    """A table split into the selected panels and series."""

    data: pd.DataFrame  # the rows with a finite value
    series: list[GroupKey]
    panels: list[GroupKey]
    panel_frames: list[dict[GroupKey, pd.DataFrame]]  # for each panel, by series

    @classmethod
    def from_frame(
        cls, data: pd.DataFrame, value_column: str, series: Sequence[str], panels: Sequence[str],
        context: RenderContext, max_panels: int = MAX_PANELS,
    ) -> Self | None:  # fmt: skip
        """Split `data`, or return None if no row has a finite `value_column`."""
        data = data[np.isfinite(get_float_column(data, value_column))]
        if data.empty:
            return None
        series_columns = facets.find_series_columns([data], series)
        panel_columns = facets.find_varying_columns([data], panels)
        row_groups = facets.group_indices(
            zip(
                facets.compute_row_keys(data, panel_columns),
                facets.compute_row_keys(data, series_columns),
                strict=True,
            )
        )
        series_keys = context.select_keys(
            (key for _, key in row_groups), series_columns, MAX_SERIES
        )
        panel_keys = context.select_panels(
            (panel for panel, key in row_groups if key in series_keys), panel_columns, max_panels
        )
        panel_frames = [
            {
                key: data.iloc[rows]
                for (group_panel, key), rows in row_groups.items()
                if key in series_keys and facets.matches_panel(group_panel, panel)
            }
            for panel in panel_keys
        ]
        return cls(data, series_keys, panel_keys, panel_frames)


def build_row_scale(
    keys: Sequence[GroupKey], context: RenderContext, levels_only: bool = False
) -> tuple[CategoricalScale, str, float]:
    """Return a categorical y scale for `keys`, its axis label, and the maximum label height.

    If `levels_only` is set or the labels are too wide, they list only the levels, and the axis
    label names the settings.
    """
    font, max_width = Font(context.theme.style.font_size), 0.36 * get_figure_width(context)
    tick_labels, axis_label = [context.format_key(key) for key in keys], ""
    column_sets = {tuple(column for column, _ in key) for key in keys}
    should_shorten = levels_only or max(map(font.measure_width, tick_labels)) > max_width
    if should_shorten and len(column_sets) == 1 and len(keys[0]) > 1:
        tick_labels = [context.format_levels(key) for key in keys]
        axis_label = ", ".join(map(context.theme.labels.format_setting, *column_sets, strict=True))
    tick_labels = [font.wrap_text(text, max_width) for text in tick_labels]
    return (
        CategoricalScale(tuple(keys), tuple(tick_labels)),
        axis_label,
        max(map(font.measure_height, tick_labels)),
    )


def get_float_column(frame: pd.DataFrame, name: str) -> Array:
    """Return the column `name` as floats, or NaNs if `frame` lacks it."""
    if name not in frame:
        return np.full(len(frame), np.nan)
    return frame[name].to_numpy(float, na_value=np.nan)


def get_verdicts(frame: pd.DataFrame) -> Array:
    return frame["verdict"].to_numpy(object) if "verdict" in frame else np.full(len(frame), "")


def concatenate_column(frames: Mapping[GroupKey, pd.DataFrame], name: str) -> Array:
    return np.concatenate([get_float_column(frame, name) for frame in frames.values()])


def concatenate_bounds(frames: Mapping[GroupKey, pd.DataFrame]) -> Array:
    return np.concatenate([concatenate_column(frames, column) for column in specs.BOUNDS])


def compute_estimates_extent(
    frames: Mapping[GroupKey, pd.DataFrame], include_intervals: bool = True
) -> AxisExtent:
    columns = ("estimate", "low", "high", "theory", specs.TARGET)
    y, low, high, theory, target = (concatenate_column(frames, column) for column in columns)
    if not include_intervals:
        low = high = theory = np.full(len(y), np.nan)
    verdict = np.concatenate([get_verdicts(frame) for frame in frames.values()])
    extent = AxisExtent.from_estimates(y, low, high, theory, verdict, target)
    return extent + AxisExtent(required=[concatenate_bounds(frames)])
