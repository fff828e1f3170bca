"""The goal of `solve`, and the levels of the setting that its search may evaluate."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from simstat.core.scenario import Scenario

SOLVE_FIGURES = ("curve", "answers", "size")  # replace the kind's figures
# In the table `solved`, for a jagged curve: where the target is first reached, with its interval.
FIRST_REACHED_COLUMNS = ("first_reached", "first_low", "first_high")
GRID_SIZE = 7  # number of levels in the initial grid
_GRID_BUDGET_FRACTION = 0.126


@dataclass(frozen=True)
class SolveGoal:
    """Find the level of `setting` in [`low`, `high`] at which `measure` equals `target`."""

    setting: str  # its column name in the results table
    low: float
    high: float
    is_integer: bool
    measure: str
    target: float
    budget: int  # replications per solution

    @property
    def is_logarithmic(self) -> bool:
        return self.low > 0 and self.high > 3 * self.low

    @property
    def linear_unit(self) -> float:
        return (self.high - self.low) / 3

    def to_search_scale(self, level: float) -> float:
        """Map `level` to the search scale.

        On that scale a curve may be far from linear over one unit, but is nearly linear
        over a tenth of a unit.
        """
        return math.log(level) if self.is_logarithmic else level / self.linear_unit

    def from_search_scale(self, u: float) -> float:
        """Invert `to_search_scale`."""
        return math.exp(min(u, 700)) if self.is_logarithmic else float(u) * self.linear_unit

    def round_level(self, value: float) -> float:
        """Round `value` to an integer or a few digits, and clamp it to the range."""
        if self.is_integer:
            return int(min(max(round(value), self.low), self.high))
        magnitude = max(value, self.low) if self.is_logarithmic else self.high - self.low
        # Adding 0.0 turns −0 into 0.
        rounded = round(value, 3 - math.floor(math.log10(magnitude))) + 0.0
        return min(max(rounded, self.low), self.high)

    @cached_property
    def grid(self) -> tuple[float, ...]:
        first, last = self.to_search_scale(self.low), self.to_search_scale(self.high)
        levels = (
            self.from_search_scale(first + (last - first) * i / (GRID_SIZE - 1))
            for i in range(GRID_SIZE)
        )
        return tuple(dict.fromkeys(map(self.round_level, levels)))

    @property
    def grid_replications(self) -> int:
        """The number of replications at each level of the grid."""
        return max(10, round(_GRID_BUDGET_FRACTION * self.budget / GRID_SIZE))


class SolveSpec(NamedTuple):
    """The inputs that a job needs to build the study's cells at any level."""

    goal: SolveGoal
    key_path: tuple[str, ...]  # of the setting to solve for
    raw_settings: Mapping[str, Any]  # the study's unvalidated config mapping
    scenarios: tuple[Scenario, ...]
