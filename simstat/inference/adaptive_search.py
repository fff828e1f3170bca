"""Adaptive search, within a replication budget, for where a measure reaches its target.

A coarse grid samples the whole curve. Each further round refits it, and adds replications at
two levels, one on each side of the crossing: first far enough apart to estimate the slope,
and finally so close that the curvature is negligible.

A rate can be jagged in a whole-number setting, as the power of an exact test is. So for these
one round scans many levels around the crossing. If they do not lie on a smooth curve, the
last round repeats the scan, and the answer is read from the levels themselves.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from simstat.core.goal import SolveGoal
from simstat.inference.intervals import Z95
from simstat.inference.roots import Link, ResponseCurve, Root

# For each round: its fraction of the budget left after the grid, and the distance of its levels
# from the crossing in units of `Root.sd_step`.
_ROUNDS = ((0.07, 0.3), (0.1, 0.15), (0.25, 0.0), (0.58, 0.0))
_SCAN_ROUNDS = ((0.07, 0.3), (0.48, 0.2), (0.45, 0.0))  # the second is the scan
_MIN_SCAN_LEVELS, _TREND_COUNT = 5, 60
# A scan takes every level of a range that has up to this many, and else a few evenly spaced ones.
_MAX_CONSECUTIVE_LEVELS, _SPACED_LEVEL_COUNT = 20, 12
# Goodness-of-fit p-values below which the scan is repeated, and the curve is reported as jagged.
_RESCAN_P_VALUE, _JAGGED_P_VALUE = 0.1, 0.001


class LevelEstimate(NamedTuple):
    """The estimate of the measure at one level."""

    estimate: float
    mcse: float
    replications: int


class SearchResult(NamedTuple):
    """The outcome of a search, and the crossing with its interval if one was found."""

    # `below` or `above` the target at all levels; crosses it `several` times; too `flat` to locate
    # the crossing; or `unmeasured` at nearly every level.
    outcome: Literal["found", "below", "above", "several", "flat", "unmeasured"]
    is_monotone: bool
    replications_by_level: Mapping[float, int]
    estimate: float = math.nan
    mcse: float = math.nan
    low: float = math.nan
    high: float = math.nan
    # For a jagged curve, the least level that reaches the target, with its interval. `estimate`
    # is then the least level from which every higher one that was simulated does.
    first_reached: tuple[float, float, float] | None = None


def search_target_level(
    goal: SolveGoal,
    link: Link,
    simulate: Callable[[float, int], LevelEstimate],
    may_be_test_size: bool,
) -> SearchResult:
    """Find the level that meets `goal`, calling `simulate(level, total_replications)`.

    With `may_be_test_size`, a measure that never reaches the target still uses the whole
    budget: it may be the size of a test, against which other scenarios' power is judged.
    """
    replications_by_level = dict.fromkeys(goal.grid, goal.grid_replications)
    estimates = {level: simulate(level, goal.grid_replications) for level in goal.grid}
    remaining_budget, remaining_fraction = goal.budget - sum(replications_by_level.values()), 1.0
    can_scan, scan_levels = goal.is_integer and link == "probit", list[float]()
    for round_index, (fraction, distance) in enumerate(_SCAN_ROUNDS if can_scan else _ROUNDS):
        curve = _build_curve(goal, link, estimates)
        if can_scan and round_index == 1:
            scan_levels = _choose_scan_levels(goal, curve, distance)
        if scan_levels and (
            round_index == 1 or _test_smoothness(goal, curve, scan_levels) < _RESCAN_P_VALUE
        ):
            levels = scan_levels
        elif not (levels := _choose_next_levels(goal, curve, distance, may_be_test_size)):
            break
        count_per_level = int(
            remaining_budget * min(fraction / remaining_fraction + 1e-9, 1)
        ) // len(levels)
        remaining_budget -= count_per_level * len(levels)
        remaining_fraction -= fraction
        for level in levels if count_per_level else ():
            replications_by_level[level] = replications_by_level.get(level, 0) + count_per_level
            estimates[level] = simulate(level, replications_by_level[level])
    curve = _build_curve(goal, link, estimates)
    result = _build_result(goal, curve, replications_by_level)
    if curve and scan_levels:
        is_smooth = _test_smoothness(goal, curve, scan_levels) >= _JAGGED_P_VALUE
        if not (is_smooth and result.outcome == "found"):
            return _build_jagged_result(goal, curve, replications_by_level) or result
    return result


def _build_curve(
    goal: SolveGoal, link: Link, estimates: Mapping[float, LevelEstimate]
) -> ResponseCurve | None:
    rows = [(goal.to_search_scale(level), *estimates[level]) for level in sorted(estimates)]
    rows = [row for row in rows if np.isfinite(row).all()]
    if len(rows) < 2:
        return None
    u, estimate, mcse, count = np.array(rows).T
    return ResponseCurve(u, estimate, mcse, count, goal.target, link)


def _choose_next_levels(
    goal: SolveGoal, curve: ResponseCurve | None, distance: float, may_be_test_size: bool
) -> list[float]:
    if curve is None or curve.crossing_count > 1:
        return []
    if root := curve.estimate_root():
        return _bracket_root(goal, root, distance)
    if curve.significant_signs.all():
        return list(goal.grid) if may_be_test_size else []
    return [goal.round_level(goal.from_search_scale(curve.nearest_level))]


def _choose_scan_levels(
    goal: SolveGoal, curve: ResponseCurve | None, distance: float
) -> list[float]:
    """Return whole levels within `distance` of the crossing, or [] if there is none to scan."""
    if curve is None or curve.crossing_count > 1 or curve.is_flat:
        return []
    # With few replications at each level, the fit follows the trend and not a single jag.
    if not (root := replace(curve, count=np.minimum(curve.count, _TREND_COUNT)).estimate_root()):
        return []
    centre, lower, upper = (
        goal.from_search_scale(root.location + sign * distance * root.sd_step)
        for sign in (0, -1, 1)
    )
    lower = max(min(lower, centre - _MIN_SCAN_LEVELS // 2), goal.low)
    upper = min(max(upper, centre + _MIN_SCAN_LEVELS // 2), goal.high)
    if (count := round(upper) - round(lower) + 1) > _MAX_CONSECUTIVE_LEVELS:
        count = _SPACED_LEVEL_COUNT
    levels = list(map(goal.round_level, np.linspace(round(lower), round(upper), count)))
    return levels if len(levels) >= _MIN_SCAN_LEVELS else []


def _test_smoothness(
    goal: SolveGoal, curve: ResponseCurve | None, levels: Sequence[float]
) -> float:
    """Return the p-value of the hypothesis that `curve` is smooth across the sorted `levels`."""
    limits = goal.to_search_scale(levels[0]), goal.to_search_scale(levels[-1])
    return curve.compute_smoothness_p_value(*limits) if curve else 1.0


def _build_jagged_result(
    goal: SolveGoal, curve: ResponseCurve, replications_by_level: Mapping[float, int]
) -> SearchResult | None:
    """Read the answer from the levels, or return None unless their ends bracket the target.

    A level is certain to be on one side if its own 95% interval is.
    """
    levels = np.array([goal.round_level(goal.from_search_scale(u)) for u in curve.u])
    z = (curve.estimate - goal.target) * np.sqrt(curve.count / (goal.target * (1 - goal.target)))
    if z[0] * z[-1] >= 0:
        return None
    z = z * np.sign(z[-1])  # positive where the target is reached, whether rising or falling
    # A level that was not simulated may be on either side, and so widens the intervals.
    first_possible = int(np.argmax(z > -Z95))
    first_reached = (
        float(levels[np.argmax(z >= 0)]),
        float(levels[first_possible - 1] + 1 if first_possible else goal.low),
        float(levels[z > Z95].min(initial=goal.high)),
    )
    estimate = float(levels[levels > levels[z < 0].max()].min())
    low = float(levels[z <= -Z95].max(initial=goal.low - 1) + 1)
    high = float(levels[levels > levels[z <= Z95].max()].min(initial=goal.high))
    mcse = max(high - low, 1) / (2 * Z95)
    return SearchResult(
        "found", curve.is_monotone, replications_by_level, estimate, mcse, low, high, first_reached
    )


def _bracket_root(goal: SolveGoal, root: Root, distance: float) -> list[float]:
    spacing = (goal.to_search_scale(goal.high) - goal.to_search_scale(goal.low)) / (
        len(goal.grid) - 1
    )
    half_width = min(max(distance * root.sd_step, root.se), 0.75 * spacing)
    lower, upper = (goal.from_search_scale(root.location + sign * half_width) for sign in (-1, 1))
    if goal.is_integer:
        lower, upper = math.floor(lower), math.ceil(upper)
    return sorted({goal.round_level(lower), goal.round_level(upper)})


def _build_result(
    goal: SolveGoal, curve: ResponseCurve | None, replications_by_level: Mapping[float, int]
) -> SearchResult:
    if curve is None:
        return SearchResult("unmeasured", True, replications_by_level)
    if curve.crossing_count > 1:
        return SearchResult("several", False, replications_by_level)
    if curve.is_flat:
        return SearchResult("flat", curve.is_monotone, replications_by_level)
    if (root := curve.estimate_root()) is None:
        return SearchResult(
            "above" if np.median(curve.difference) > 0 else "below",
            curve.is_monotone,
            replications_by_level,
        )
    if math.isinf(root.high):
        return SearchResult("flat", curve.is_monotone, replications_by_level)
    estimate, low, high = map(goal.from_search_scale, (root.location, root.low, root.high))
    mcse = root.se * (estimate if goal.is_logarithmic else goal.linear_unit)
    return SearchResult(
        "found", curve.is_monotone, replications_by_level, estimate, mcse, low, high
    )
