"""Choice of axis scales and limits that are robust to outliers."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from simstat.charts import facets
from simstat.charts.facets import GroupKey
from simstat.charts.specs import Axis
from simstat.core.cell import Array
from simstat.plotting.scales import NumericScale

MARGIN = 0.06
OUTLIER_RATIO = 12  # exclude values that would compress the others by more than this factor
ZERO_TOLERANCE = 1e-21  # relative to the typical value: a squared rounding error


@dataclass
class AxisExtent:
    """The values that an axis should show, grouped by their influence on its limits."""

    required: list[Any] = field(default_factory=list)  # always within the limits
    regular: list[Any] = field(default_factory=list)  # within the limits, except outliers
    near_zero: list[Any] = field(default_factory=list)  # regular, but optional on a log scale
    optional: list[Any] = field(default_factory=list)  # may extend the limits slightly
    fallback: list[Any] = field(default_factory=list)  # optional, unless there is nothing else

    @staticmethod
    def from_estimates(
        y: Array, low: Array, high: Array, theory: Array, verdict: Array, target: Any = ()
    ) -> AxisExtent:
        """Classify estimates, interval ends, theory and targets, each of shape (rows,)."""
        is_stable, covers_zero = verdict != "unstable", (low <= 0) & (high >= 0)
        return AxisExtent(
            required=[theory[~covers_zero], target],
            regular=[y[is_stable & ~covers_zero]],
            near_zero=[y[is_stable & covers_zero], theory[covers_zero]],
            optional=[low[is_stable], high[is_stable]],
            fallback=[y[~is_stable]],
        )

    def __add__(self, other: AxisExtent) -> AxisExtent:
        return AxisExtent(*(values + getattr(other, name) for name, values in vars(self).items()))


def fit_scale(axis: Axis, extent: AxisExtent, is_swept: bool = False) -> NumericScale:
    """Return a scale for `extent`. `is_swept` means that the axis shows a setting's levels."""
    required, regular, near_zero, optional, fallback = map(
        _concatenate_finite, vars(extent).values()
    )
    if not regular.size + near_zero.size:
        regular, fallback = fallback, regular
    primary = (
        np.r_[required, regular] if required.size + regular.size else np.r_[near_zero, optional]
    )
    levels = np.unique(primary)
    is_log = bool((primary > 0).any()) and axis.scale in ("log", "auto")
    if axis.scale == "auto":
        is_log = _is_log_spaced(levels) if is_swept else _spans_decades(primary, near_zero.size)
    if is_log:
        threshold = 0 if is_swept else ZERO_TOLERANCE * np.quantile(primary[primary > 0], 0.75)
        value_groups = required, regular, np.r_[optional, near_zero], fallback
        required, regular, optional, fallback = (
            np.log10(v[v > max(threshold, 1e-280)]) for v in value_groups
        )
    else:
        regular = np.r_[regular, near_zero]
    low, high = _compute_limits(required, regular, optional, fallback, is_log)
    linear_range = None
    if is_log and is_swept and (levels == 0).any():
        linear_range = low - max(0.18 * (high - low), 0.5), low
        low = linear_range[0]
    has_literal_levels = (
        is_swept and len(levels) <= 8 and all(float(f"{v:.4g}") == v for v in levels)
    )
    tick_levels = tuple(levels.tolist()) if has_literal_levels else ()
    is_integer = is_swept and not (levels % 1).any()
    low, high = _pad_limits(*_widen_degenerate_range(low, high, axis, is_log), axis, is_log)
    return NumericScale(
        low, high, is_log, tick_levels, is_integer, linear_range, percent=axis.percent
    )


def fit_panel_scales(
    axis: Axis, keys: Sequence[GroupKey], extents: Sequence[AxisExtent], is_free: bool,
    notes: list[str], max_compression: float = OUTLIER_RATIO,
) -> list[NumericScale]:  # fmt: skip
    """Return a scale for each panel, shared between the panels of each measure.

    If sharing would compress most panels by more than `max_compression`, share within each
    estimand, and failing that fit each panel separately. `is_free` disables sharing.
    """
    scales: dict[int, NumericScale] = {}
    for measure, panel_indices in facets.group_indices(
        dict(key).get("measure") for key in keys
    ).items():
        measure_axis = replace(axis, percent=axis.percent or measure in axis.percent_measures)
        measure_scale = (
            None
            if is_free
            else _fit_shared_scale(
                measure_axis, [extents[i] for i in panel_indices], max_compression
            )
        )
        for estimand_indices in facets.group_indices(
            dict(keys[i]).get("estimand") for i in panel_indices
        ).values():
            estimand_extents = [extents[i] for i in panel_indices[estimand_indices]]
            shared_scale = measure_scale or (
                None
                if is_free
                else _fit_shared_scale(measure_axis, estimand_extents, max_compression)
            )
            scales |= {
                i: shared_scale or fit_scale(measure_axis, extents[i])
                for i in panel_indices[estimand_indices]
            }
        if not measure_scale and not is_free:
            notes.append("The panels' scales differ.")
    return [scales[i] for i in range(len(keys))]


def _fit_shared_scale(
    axis: Axis, extents: Sequence[AxisExtent], max_compression: float
) -> NumericScale | None:
    """Return one scale for all `extents`, or None if they should not share one."""
    is_log = fit_scale(axis, sum(extents, AxisExtent())).is_log
    scales = [
        fit_scale(replace(axis, scale="log" if is_log else "linear"), extent) for extent in extents
    ]
    low, high = min(s.low for s in scales), max(s.high for s in scales)
    spans = [scale.high - scale.low for scale in scales]
    is_compressed = min(np.median(spans), 4 * min(spans)) < (high - low) / max_compression
    if (is_compressed and not axis.always_shared) or len({s.is_log for s in scales}) > 1:
        return None
    return replace(scales[0], low=low, high=high)


def _concatenate_finite(parts: Sequence[Any]) -> Array:
    values = np.concatenate([np.ravel(np.asarray(part, float)) for part in (*parts, ())])
    return values[np.abs(values) < 1e290]


def _spans_decades(values: Array, zero_count: int) -> bool:
    if not values.size or (values > 0).sum() < 0.75 * (values.size + zero_count):
        return False
    positive = values[values > ZERO_TOLERANCE * values.max()]
    return bool(values.min() >= 0 and positive.max() > 60 * positive.min())


def _is_log_spaced(levels: Array) -> bool:
    """Return whether `levels` span a wide range and have a smaller largest gap in logs."""
    positive = levels[levels > 0]
    if len(positive) < 2 or levels[0] < 0 or positive[-1] < (5 if levels[0] else 100) * positive[0]:
        return False
    linear_gap, log_gap = (np.diff(v).max() / np.ptp(v) for v in (positive, np.log(positive)))
    return bool(log_gap < linear_gap or (len(positive) == 2 and positive[1] >= 100 * positive[0]))


def _compute_limits(
    required: Array, regular: Array, optional: Array, fallback: Array, is_log: bool
) -> tuple[float, float]:
    is_fraction = not is_log and regular.size and regular.min() >= 0 and regular.max() <= 1
    core = np.r_[
        required,
        regular
        if is_fraction
        else _drop_outliers(required, regular, optional, 2.0 if is_log else 0.0),
    ]
    core = core if core.size else optional if optional.size else np.zeros(1)
    low, high = core.min(), core.max()
    # Intervals around equal estimates must still fit, so the typical excess is a lower bound.
    excess = np.maximum(low - optional, optional - high)
    typical_excess = (
        2.5 * np.quantile(excess, 0.9, method="lower") if optional.size and not is_log else 0
    )
    max_extension = (
        max(0.3 * (high - low), 0.3) if is_log else max(0.75 * (high - low), typical_excess)
    )
    # Enough of an overlong bar to show that it is long.
    clip_margin = 0 if is_log else (high - low) / 4
    included = np.r_[
        core,
        optional[excess <= max_extension],
        np.clip(optional, low - clip_margin, high + clip_margin),
        fallback[
            np.maximum(low - fallback, fallback - high)
            <= (2 * max_extension if is_log else max_extension / 2)
        ],
    ]
    return float(included.min()), float(included.max())


def _drop_outliers(required: Array, values: Array, optional: Array, min_span: float) -> Array:
    """Return `values` without at most the outer quarter, if those would compress the rest."""
    if len(values) < 4:
        return values
    ranked = values[np.argsort(np.abs(values - np.median(values)), kind="stable")]
    all_values = np.r_[required, ranked]
    spans = (np.maximum.accumulate(all_values) - np.minimum.accumulate(all_values))[len(required) :]
    noise = np.median(np.abs(optional - np.median(values))) if optional.size else 0.0
    bulk_span = max(spans[len(values) - len(values) // 4 - 1], noise, min_span)
    # A gradual trend may extend further than an isolated value.
    has_isolated_value = (spans[1:] > 4 * np.maximum(spans[:-1], bulk_span)).any()
    if (
        bulk_span == 0
        or spans[-1] <= (OUTLIER_RATIO if has_isolated_value else 5 * OUTLIER_RATIO) * bulk_span
    ):
        return values
    return ranked[spans <= OUTLIER_RATIO / 2 * bulk_span]


def _widen_degenerate_range(
    low: float, high: float, axis: Axis, is_log: bool
) -> tuple[float, float]:
    """Widen a range of zero width, within the bounds of the measure."""
    if high - low > 1e-12 * abs(high) + 1e-280:
        return low, high
    if is_log:
        return low - 0.5, high + 0.5
    lower_bound, upper_bound = axis.bounds
    if math.isfinite(upper_bound - lower_bound) and lower_bound <= low <= upper_bound:
        half_width = (upper_bound - lower_bound) / 20
        return max(low - half_width, lower_bound), min(high + half_width, upper_bound)
    half_width = max(abs(high) / 10, 1e-280) if high else 1
    return low - half_width, high + half_width


def _pad_limits(low: float, high: float, axis: Axis, is_log: bool) -> tuple[float, float]:
    """Add a margin to the range, or apply the explicit `axis.limits`."""
    limits, margins = [low, high], [MARGIN, MARGIN]
    for i, limit in enumerate(axis.limits):
        if limit is not None and math.isfinite(limit) and (limit > 0 or not is_log):
            limits[i], margins[i] = math.log10(limit) if is_log else limit, 0.3 * MARGIN
    if not limits[0] < limits[1]:
        limits, margins = [low, high], [MARGIN, MARGIN]
    span = limits[1] - limits[0]  # of the limits, since the values may be far outside them
    return limits[0] - margins[0] * span, limits[1] + margins[1] * span
