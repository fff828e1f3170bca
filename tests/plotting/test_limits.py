import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from simstat.charts.specs import Axis
from simstat.plotting.fonts import Font
from simstat.plotting.limits import AxisExtent, fit_panel_scales, fit_scale
from simstat.plotting.ticks import choose_ticks


def is_within_limits(scale, values):
    with np.errstate(all="ignore"):
        return list(np.abs(scale.to_fraction(values) - 0.5) <= 0.5)


@pytest.mark.parametrize("outlier", [1e3, -1e9, 1e40])
def test_outlier_is_excluded_from_limits(outlier):
    inliers = [-0.2, 0.1, 0.3, 0.15, 0.5]
    scale = fit_scale(Axis("y"), AxisExtent(regular=[inliers, outlier]))
    assert is_within_limits(scale, [*inliers, outlier]) == [True] * 5 + [False]
    assert np.ptp(scale.to_fraction(inliers)) > 0.8


def test_steep_trend_and_rate_of_one_stay_within_limits():
    for values in (-1 / np.array([2, 3, 5, 10, 20, 50, 100, 200]), [0, 0, 0.001, 0, 0.002, 1]):
        assert all(is_within_limits(fit_scale(Axis("y"), AxisExtent(regular=[values])), values))


@pytest.mark.parametrize("fraction", [0, 0.5, 1])
def test_limits_of_constant_fraction_stay_in_unit_interval(fraction):
    scale = fit_scale(Axis("y", percent=True), AxisExtent(regular=[[fraction] * 3]))
    assert is_within_limits(scale, [-0.01, fraction, 1.01]) == [False, True, False]


def test_log_scale_excludes_unstable_and_near_zero_estimates():
    y = np.array([100, 10, 1, 0.1, 0.3, 3, 30, 1e-31, 1e-9, 1e12])
    low = np.where(y == 1e-9, -1e-6, 0.9 * y)
    verdict = np.where(y == 1e12, "unstable", "")
    scale = fit_scale(
        Axis("y"), AxisExtent.from_estimates(y, low, 1.1 * y, np.full(10, np.nan), verdict)
    )
    assert scale.is_log
    assert is_within_limits(scale, y) == [True] * 7 + [False] * 3


@pytest.mark.parametrize(
    ("levels", "is_log"),
    [([2, 5, 10, 50], True), (range(1, 13), False), ([0, 1e-8, 1e-4, 1], True), ([0, 0.5], False)],
)
def test_swept_levels_get_the_more_evenly_spaced_scale(levels, is_log):
    scale = fit_scale(Axis("x"), AxisExtent(required=[list(levels)]), is_swept=True)
    assert scale.is_log is is_log
    assert all(is_within_limits(scale, list(levels)))


def test_panels_share_scale_unless_compressed():
    keys = [(("n", n),) for n in range(3)]
    for maximum, scale_count in ((3, 1), (3000, 3)):
        extents, notes = [AxisExtent(regular=[[-1, high]]) for high in (1, 2, maximum)], []
        assert len(set(fit_panel_scales(Axis("y"), keys, extents, False, notes))) == scale_count
        assert bool(notes) == (scale_count > 1)


@given(st.lists(st.floats(), max_size=8), st.sampled_from(["auto", "log"]), st.booleans())
def test_arbitrary_values_give_sorted_distinct_ticks(values, scale_type, is_swept):
    with np.errstate(all="ignore"):
        scale = fit_scale(Axis("y", scale=scale_type), AxisExtent(regular=[values]), is_swept)
        axis_ticks = choose_ticks(scale, 200, Font(9), is_horizontal=False)
    assert -np.inf < scale.low < scale.high < np.inf
    assert list(axis_ticks.positions) == sorted(axis_ticks.positions)
    assert len(set(axis_ticks.labels)) == len(axis_ticks.labels)
