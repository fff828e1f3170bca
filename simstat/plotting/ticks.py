"""Conversion of scales to Matplotlib scales, locators and formatters. Lengths are in points."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FixedLocator, Formatter, Locator, LogLocator, MaxNLocator, NullLocator

from simstat.core import number_format
from simstat.plotting.fonts import LINE_HEIGHT, Font, escape_text
from simstat.plotting.scales import CategoricalScale, NumericScale, Scale


class TickFormatter(Formatter):
    """Formats ticks like the report's numbers, in one notation for the whole axis."""

    def __init__(self, is_uneven: bool, percent: bool) -> None:
        self.is_uneven, self.percent = is_uneven, percent

    def __call__(self, x: float, pos: int | None = None) -> str:
        return self.format_ticks([x])[0]

    def format_ticks(self, values: Any) -> list[str]:
        if self.percent:
            return [f"{number_format.format_number(round(100 * float(v), 10), 8)}%" for v in values]
        values = [float(v) for v in values]
        low, high = sorted(self.axis.get_view_interval()) if self.axis else (-np.inf, np.inf)
        magnitudes = [abs(v) for v in values if v and low <= v <= high] or [1.0]
        if self.is_uneven or len(values) < 2:
            if 1e-4 <= min(magnitudes) <= max(magnitudes) <= 1e4:
                return [number_format.format_number(v, 6) for v in values]
            return [number_format.format_scientific(v, 4).replace(" ", "") for v in values]
        step_exponent = math.floor(math.log10(abs(values[1] - values[0]) or 1) + 1e-6)
        if 1e-4 <= max(magnitudes) < 1e6:
            return [number_format.format_fixed(v, max(-step_exponent, 0)) for v in values]
        return [
            number_format.format_scientific(round(v, -step_exponent), 12).replace(" ", "")
            for v in values
        ]


@dataclass(frozen=True)
class Ticks:
    """The tick positions, labels and locator chosen for one axis."""

    scale: Scale
    positions: tuple[float, ...]  # fractions of the axis
    labels: tuple[str, ...]
    locator: Locator
    is_uneven: bool = False
    angle: float = 0

    def measure_height(self, font: Font) -> float:
        """Return the height of the labels under a horizontal axis."""
        sin, cos = math.sin(math.radians(self.angle)), math.cos(math.radians(self.angle))
        return max(
            (font.measure_width(t) * sin + font.measure_height(t) * cos for t in self.labels),
            default=0,
        )

    def measure_overhang(self, font: Font, axis_length: float) -> tuple[float, float]:
        """Return how far the labels extend beyond each end of a horizontal axis."""
        left_fraction, right_fraction = {0: (0.5, 0.5), 45: (0.71, 0.0), 90: (0.0, 0.0)}[
            int(self.angle)
        ]
        pairs = [
            (font.measure_width(text), p)
            for text, p in zip(self.labels, self.positions, strict=True)
        ]
        return (
            max(
                [
                    0.0,
                    *(left_fraction * width - position * axis_length for width, position in pairs),
                ]
            ),
            max(
                [
                    0.0,
                    *(
                        right_fraction * width - (1 - position) * axis_length
                        for width, position in pairs
                    ),
                ]
            ),
        )

    def apply_to_axes(self, ax: Axes, axis_name: str) -> None:
        """Set the scale, limits and ticks of the axis `axis_name` ("x" or "y") of `ax`."""
        scale, axis = self.scale, ax.xaxis if axis_name == "x" else ax.yaxis
        set_scale, set_limits = (
            (ax.set_xscale, ax.set_xlim) if axis_name == "x" else (ax.set_yscale, ax.set_ylim)
        )
        limits = scale.from_fraction([0, 1]).tolist()
        if isinstance(scale, CategoricalScale):
            set_limits(*(limits if axis_name == "x" else limits[::-1]))
            rotation_options = {"rotation": self.angle, "ha": "right", "rotation_mode": "anchor"}
            text_options: dict[str, Any] = rotation_options if self.angle else {}
            text_options |= {"va": "center"} if self.angle == 90 else {}
            axis.set_ticks(
                self.locator(), [escape_text(text) for text in self.labels], **text_options
            )
            return
        if scale.linear_range:
            zero, threshold = scale.linear_range
            set_scale("symlog", linthresh=10.0**threshold, linscale=0.9 * (threshold - zero))
        elif scale.is_log:
            set_scale("log")
        set_limits(*limits)
        axis.set_major_locator(self.locator)
        axis.set_minor_locator(NullLocator())
        axis.set_major_formatter(TickFormatter(self.is_uneven, scale.percent))


def choose_ticks(scale: Scale, axis_length: float, font: Font, is_horizontal: bool) -> Ticks:
    """Return the first candidate ticks whose labels do not overlap within `axis_length`."""
    if isinstance(scale, CategoricalScale):
        return _choose_categorical_ticks(scale, axis_length, font, is_horizontal)
    max_count = max(2, min(8, round(axis_length / font.size / (4.8 if is_horizontal else 3.3))))
    for locator, is_uneven in _iter_candidates(scale, max_count):
        values = np.asarray(locator.tick_values(*scale.from_fraction([0, 1])), float)
        positions, is_visible = scale.to_fraction(values), _is_in_tick_range(scale, values)
        labels = TickFormatter(is_uneven, scale.percent).format_ticks(values[is_visible])
        locator = (
            locator if scale.tick_range == (0, 1) else FixedLocator(values[is_visible].tolist())
        )
        ticks = Ticks(scale, tuple(positions[is_visible]), tuple(labels), locator, is_uneven)
        sizes = np.array(
            [
                font.measure_width(t) + font.size / 2 if is_horizontal else 1.6 * font.size
                for t in labels
            ]
        )
        is_separated = np.diff(ticks.positions) * axis_length >= (sizes[1:] + sizes[:-1]) / 2
        if len(labels) > 1 and is_separated.all():
            break
    return ticks


def _iter_candidates(scale: NumericScale, max_count: int) -> Iterator[tuple[Locator, bool]]:
    """Yield the standard locators, then their outermost two ticks, for very long labels."""
    standard = list(_iter_locators(scale, max_count))
    yield from standard
    for locator, _ in standard[::-1]:
        values = np.asarray(locator.tick_values(*scale.from_fraction([0, 1])), float)
        if len(visible := values[_is_in_tick_range(scale, values)]) > 2:
            yield FixedLocator([visible[0], visible[-1]]), True


def _is_in_tick_range(scale: NumericScale, values: np.ndarray) -> np.ndarray:
    positions = scale.to_fraction(values)
    return (positions >= scale.tick_range[0] - 1e-9) & (positions <= scale.tick_range[1] + 1e-9)


def _iter_locators(scale: NumericScale, max_count: int) -> Iterator[tuple[Locator, bool]]:
    """Yield (locator, whether its ticks are unevenly spaced), by decreasing tick count."""
    if scale.levels:
        yield FixedLocator(scale.levels), True
        if len(scale.levels) == 1:
            return
    decades = scale.high - scale.low
    if scale.linear_range:
        powers = range(math.ceil(scale.linear_range[1]), math.floor(scale.high) + 1)
        for step in range(max(1, len(powers) // max_count), len(powers) + 2):
            yield FixedLocator([0, *(10.0**power for power in powers[::step])]), True
    elif scale.is_log and decades >= 0.7:
        for subs in ((1.0, 2.0, 5.0), (1.0, 3.0)):
            if len(subs) * decades <= max_count + 2 or decades < 2:
                yield LogLocator(subs=subs, numticks=20), True
        for count in range(max_count + 1, 1, -1) if decades >= 2 else ():
            yield LogLocator(numticks=count), True
    else:
        for bins in range(max_count + 1, 1, -1):
            yield MaxNLocator(bins, steps=[1, 2, 5, 10], integer=scale.is_integer), False


def _choose_categorical_ticks(
    scale: CategoricalScale, axis_length: float, font: Font, is_horizontal: bool
) -> Ticks:
    """Wrap labels on a horizontal axis if they fit, else rotate by 45°, or 90° if long."""
    category_width = axis_length / len(scale.levels)
    stride = math.ceil(1.05 * font.size / category_width)
    labels: Sequence[str] = scale.labels[::stride]
    angle = 0
    if is_horizontal and labels:
        wrapped = [font.wrap_text(text, category_width * stride - font.size / 2) for text in labels]
        max_label_width = max(map(font.measure_width, labels))
        if [t.split() for t in wrapped] == [t.split() for t in labels] and all(
            text.count("\n") < 3 for text in wrapped
        ):
            labels = wrapped
        elif max_label_width <= 12 * font.size and category_width * stride > 1.6 * font.size:
            angle = 45
        else:
            line_count = max(1, int(category_width * stride / (LINE_HEIGHT * font.size)))
            wrap_width = (
                max_label_width
                if line_count == 1
                else max(12 * font.size, 1.5 * max_label_width / line_count)
            )
            labels, angle = [font.wrap_text(text, wrap_width) for text in labels], 90
    indices = list(range(0, len(scale.labels), stride))
    return Ticks(
        scale, tuple(scale.to_fraction(indices)), tuple(labels), FixedLocator(indices), angle=angle
    )
