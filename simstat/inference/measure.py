"""The definition of a measure: its statistic, and how its value is interpreted."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

from simstat.inference.statistics import MEAN, MEDIAN, POSITIVE_MEAN, RATE, Statistic

# `estimand` and `squared` are in the estimand's own units. A `share` lies in [0, 1], and a
# `percent` is multiplied by 100 already.
Dimension = Literal["number", "estimand", "squared", "share", "percent"]


@dataclass(frozen=True)
class Measure:
    """A performance measure, with its statistic, unit and optimal direction."""

    name: str
    label: str  # as written mid-sentence
    statistic: Statistic = MEAN
    unit: Dimension = "number"
    better: Literal["lower", "higher", "target"] | None = None
    target: float | Literal["level", "size"] | None = None  # the value for an ideal method
    # The alternative to report if this measure is unstable. It gets a row if it has none.
    robust: Measure | None = None
    depends_on: tuple[str, ...] = ()  # measures whose instability propagates to this one
    depends_on_differences: bool = False  # it depends on their paired differences
    has_default_precision: bool = True  # an MCSE target for all measures applies to it
    is_across_estimands: bool = False  # each replication's value summarises all its estimands
    requirement: str = ""  # completes "this measure needs", for a request that gives no rows

    @property
    def is_ranked(self) -> bool:
        """Whether methods are ranked by this measure's value, as by a loss or by power."""
        return self.target == "size" or (self.better is not None and self.target is None)

    @property
    def is_compared(self) -> bool:
        """Whether methods are ranked by this measure's value or its distance from a target."""
        return self.is_ranked or self.better == "target"

    def resolve_target(self, settings: Mapping[str, Any]) -> float | None:
        """Return the target for a cell's `settings`. `size` applies only under the null."""
        if not isinstance(self.target, str):
            return self.target
        level = settings.get("level", 0.95)
        return level if self.target == "level" else round(1 - level, 12)


def define_mean_measure(
    name: str, label: str, statistic: Statistic = MEAN, **attributes: Any
) -> Measure:
    """Define the mean of a per-replication value, with its median as the robust measure."""
    mean = Measure(name, label, statistic, **attributes)
    median = replace(MEDIAN, variables=statistic.variables)
    robust = replace(mean, name=f"median_{name}", label=f"median {label}", statistic=median)
    return replace(mean, robust=robust)


def define_loss_measure(name: str, label: str, **attributes: Any) -> Measure:
    """Define the mean of a non-negative value for which lower is better."""
    return define_mean_measure(name, label, POSITIVE_MEAN, better="lower", **attributes)


def define_rate_measure(name: str, label: str, **attributes: Any) -> Measure:
    """Define the fraction of replications in which an event occurs."""
    return Measure(name, label, RATE, "share", **attributes)


def build_catalogue(*measures: Measure) -> dict[str, Measure]:
    """Return `measures` by name, in order, followed by any missing robust alternatives."""
    by_name = {measure.name: measure for measure in measures}
    for measure in measures:
        if measure.robust:
            by_name.setdefault(measure.robust.name, measure.robust)
    return by_name


FAILURE_RATE = define_rate_measure("failure_rate", "failure rate", better="lower", target=0.0)
