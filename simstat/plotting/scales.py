"""Categorical, linear and logarithmic scales, which map values to positions on an axis."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from simstat.core.cell import Array


@dataclass(frozen=True)
class CategoricalScale:
    """A scale with equally wide categories at the coordinates 0, 1, 2 and so on."""

    levels: tuple[Any, ...]
    labels: tuple[str, ...]

    def to_coordinates(self, values: Any) -> Array:
        """Return the index of each of `values`, or NaN for an unknown level."""
        index_by_level = {level: i for i, level in enumerate(self.levels)}
        return np.array([index_by_level.get(value, np.nan) for value in values], float)

    def to_fraction(self, values: Any) -> Array:
        """Convert data coordinates to fractions of the axis."""
        return (np.asarray(values, float) + 0.5) / len(self.levels)

    def from_fraction(self, fractions: Any) -> Array:
        """Convert fractions of the axis to data coordinates."""
        return np.asarray(fractions, float) * len(self.levels) - 0.5


@dataclass(frozen=True)
class NumericScale:
    """A linear, logarithmic or symmetric-log scale from `low` to `high`."""

    low: float  # in decades, on a log scale
    high: float
    is_log: bool = False
    levels: tuple[float, ...] = ()  # a few swept values, preferred as ticks
    is_integer: bool = False
    # A log scale with a level of 0 is linear from 0 to the smallest positive level. In decades:
    linear_range: tuple[float, float] | None = None
    tick_range: tuple[float, float] = (0, 1)  # the fractions of the axis between which ticks lie
    percent: bool = False

    def to_coordinates(self, values: Any) -> Array:
        """Return `values` as floats, clipping those far out of range to avoid overflow."""
        values = np.asarray(values, float)
        low, high = self.from_fraction([-20, 20])
        return np.clip(values, max(low, -1e305), min(high, 1e305))

    def to_fraction(self, values: Any) -> Array:
        """Convert data coordinates to fractions of the axis, from 0 to 1 within limits."""
        values = position = np.asarray(values, float)
        if self.is_log:
            position = np.log10(np.maximum(values, 1e-320))
        if self.linear_range:
            zero, threshold = self.linear_range
            linear_position = zero + (threshold - zero) * values / 10.0**threshold
            position = np.where(position < threshold, linear_position, position)
        return (position - self.low) / (self.high - self.low)

    def from_fraction(self, fractions: Any) -> Array:
        """Convert fractions of the axis to data coordinates."""
        position = self.low + np.asarray(fractions, float) * (self.high - self.low)
        values = 10.0 ** np.clip(position, -305, 305) if self.is_log else position
        if self.linear_range:
            zero, threshold = self.linear_range
            linear_values = 10.0**threshold * (position - zero) / (threshold - zero)
            values = np.where(position < threshold, linear_values, values)
        return values


Scale = CategoricalScale | NumericScale
