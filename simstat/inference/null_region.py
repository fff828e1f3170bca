"""The set of true values for which a null hypothesis holds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np

from simstat.core.cell import Array, Cell
from simstat.schema.presentation import matches_any_level
lazy from simstat.schema.fields import coerce_list  # a simulation job must not import Pydantic


def is_null_declared(settings: Mapping[str, Any]) -> bool:
    """Return whether a cell's `settings` say where the null hypothesis holds."""
    return bool(settings["null_given"] or {"null_region", "null_scenarios"} & settings.keys())


def mask_null_estimands(
    cell: Cell, estimands: Sequence[Any], scenarios: Sequence[Mapping[str, Any]] | None = None
) -> Array:
    """Return the mask of `estimands` that match `scenarios`, by default `null_scenarios`."""
    levels = {**cell.settings.get("factors", {}), **cell.labels}
    mask = np.zeros(len(estimands), dtype=bool)
    for scenario in scenarios or cell.settings["null_scenarios"]:
        factors = {name: value for name, value in scenario.items() if name != "estimand"}
        if not all(n in levels and matches_any_level(v, levels[n]) for n, v in factors.items()):
            continue
        if "estimand" not in scenario:
            return np.ones_like(mask)
        # Equal names are matched by a set, so that long lists take linear time.
        requested, names = coerce_list(scenario["estimand"]), {*map(str, estimands)}
        equal_names = names & {*map(str, requested)}
        others = [value for value in requested if str(value) not in equal_names]
        mask |= [str(e) in equal_names or matches_any_level(others, e) for e in estimands]
    return mask


@dataclass(frozen=True)
class NullRegion:
    """A closed set: one value, a half-line, or the outside of an equivalence interval."""

    shape: Literal["equal", "at_least", "at_most", "outside"] = "equal"
    bounds: tuple[float, ...] = (0.0,)  # two for `outside`, and otherwise one

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any]) -> Self:
        """Read `null_region`, or else `null_value`, from a cell's `settings`."""
        for shape, bounds in settings.get("null_region", {}).items():
            return cls(shape, tuple(np.atleast_1d(bounds).tolist()))
        return cls("equal", (settings.get("null_value", 0.0),))

    def describe(self) -> str:
        """Return a phrase such as "at most 0"."""
        bounds = " to ".join(f"{bound:.12g}".replace("-", "−") for bound in self.bounds)
        return f"{'equal to' if self.shape == 'equal' else self.shape.replace('_', ' ')} {bounds}"

    def is_boundary(self, values: Array | float) -> Array:
        """Return the mask of `values` that are a bound, up to rounding error."""
        tolerances = [max(1e-9 * abs(bound), 1e-15) for bound in self.bounds]
        distances = (np.abs(values - bound) for bound in self.bounds)
        return np.any([d <= t for d, t in zip(distances, tolerances, strict=True)], axis=0)

    def contains(self, values: Array | float) -> Array:
        """Return the mask of the true `values` for which the null hypothesis holds."""
        limits = np.asarray(values)
        return self.is_boundary(values) | (self.compute_rejections(limits, limits) == 0)

    def compute_rejections(self, lower: Array, upper: Array) -> Array:
        """Return 1 where `lower` to `upper` is disjoint from the region, else 0; NaN if missing."""
        is_above, is_below = lower > self.bounds[0], upper < self.bounds[-1]
        is_disjoint = {
            "equal": is_above | is_below,
            "at_least": is_below,
            "at_most": is_above,
            "outside": is_above & is_below,
        }[self.shape]
        return np.where(np.isnan(lower) | np.isnan(upper), np.nan, is_disjoint)

    def get_interval_level(self, level: float) -> float:
        """Return the level of the two-sided interval that gives a test of size 1 − `level`."""
        return level if self.shape == "equal" else 2 * level - 1
