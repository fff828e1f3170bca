from dataclasses import replace
from functools import reduce
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from simstat.core.cell import Block, Cell
from simstat.core.rows import Row
from simstat.inference.counts import MAX_REASONS, OTHER_REASONS, FailureCounts
from simstat.inference.measure import Measure
from simstat.inference.series import SeriesAccumulatorFactory, find_reference_pairs
from simstat.inference.smooth_test import SmoothTest
from simstat.inference.statistics import (
    MEAN,
    MEAN_SQUARE,
    MEDIAN,
    QUARTILE_RANGE,
    RATE,
    ROOT_MEAN_SQUARE,
    SD,
    VARIANCE,
)
from simstat.inference.tails import estimate_pareto_k
from simstat.inference.verdicts import (
    assign_verdicts,
    classify_differences,
    compute_p_value,
    compute_theory_distance,
)

SMOOTH_STATISTICS = {
    "mean": MEAN,
    "var": VARIANCE,
    "sd": SD,
    "ms": MEAN_SQUARE,
    "rms": ROOT_MEAN_SQUARE,
}


def compute_series_rows(
    values, measures, block_boundaries=(), reference=None, max_retained=100_000
):
    values = np.atleast_2d(values)
    cell = Cell({}, (), reference=reference)
    measures = [Measure(name, name, statistic) for name, statistic in measures.items()]
    factory = SeriesAccumulatorFactory(
        cell, [{"method": i} for i in range(len(values))], measures, max_retained
    )
    edges = [0, *block_boundaries, values.shape[1]]
    accumulators = (
        factory.accumulate(Block(cell, a, b - a), values[:, a:b]) for a, b in pairwise(edges)
    )
    return reduce(lambda a, b: a.merge(b), accumulators).compute_rows()


def test_estimates_and_mcses_match_formulas():
    e = np.random.default_rng(1).exponential(size=400) - 0.7
    n, d = len(e), e - e.mean()
    variance_mcse = np.sqrt((np.mean(d**4) - np.mean(d**2) ** 2 * (n - 3) / (n - 1)) / n)
    rmse = np.sqrt(np.mean(e**2))
    expected = [
        (e.mean(), stats.sem(e)),
        (e.var(ddof=1), variance_mcse),
        (e.std(ddof=1), variance_mcse / (2 * e.std(ddof=1))),
        (rmse**2, stats.sem(e**2)),
        (rmse, stats.sem(e**2) / (2 * rmse)),
    ]
    actual = [(row.estimate, row.mcse) for row in compute_series_rows(e, SMOOTH_STATISTICS)]
    np.testing.assert_allclose(actual, expected, rtol=1e-12)


@given(st.integers(0, 2**32), st.sets(st.integers(1, 199), max_size=8), st.floats(0, 0.5))
def test_merged_blocks_match_single_block(seed, block_boundaries, failure_rate):
    rng = np.random.default_rng(seed)
    values = np.where(rng.random((2, 200)) < failure_rate, np.nan, rng.gamma(2, size=(2, 200)))
    measures, reference = SMOOTH_STATISTICS | {"median": MEDIAN}, {"method": 0}
    single_block_rows, merged_rows = (
        compute_series_rows(values, measures, c, reference) for c in ((), sorted(block_boundaries))
    )
    numbers = [
        [(r.estimate, r.mcse, r.low, r.high, r.replications, r.failures) for r in rows]
        for rows in (single_block_rows, merged_rows)
    ]
    np.testing.assert_allclose(*numbers, rtol=1e-9, atol=1e-12)
    assert single_block_rows[0].failures == np.isnan(values[0]).sum()


def test_variance_is_accurate_at_large_mean():
    z = np.random.default_rng(2).standard_normal(3000)
    (unshifted,), (shifted,) = (
        compute_series_rows(z + shift, {"v": VARIANCE}, (1000, 1500)) for shift in (0, 1e9)
    )
    assert (shifted.estimate, shifted.mcse) == pytest.approx(
        (unshifted.estimate, unshifted.mcse), rel=1e-6
    )


def test_fourth_moment_overflow_affects_only_dependent_statistics():
    mean, variance = compute_series_rows(
        [1e90, 0, 1] * 2, {"mean": MEAN, "variance": VARIANCE}, (3,)
    )
    assert (mean.replications, mean.mcse) == (6, pytest.approx(stats.sem([1e90, 0, 1] * 2)))
    assert (variance.estimate, variance.instability.cause) == (
        pytest.approx(4e180 / 15),
        "dominated",
    )


def test_rates_use_wilson_interval_and_binomial_test():
    (boundary_row,), (interior_row,) = (
        compute_series_rows(np.arange(100) < event_count, {"rate": RATE})
        for event_count in (100, 37)
    )
    assert (round(boundary_row.low, 3), boundary_row.high) == (0.963, 1)
    assert (interior_row.low, interior_row.high) == pytest.approx(
        tuple(stats.binomtest(37, 100).proportion_ci(method="wilson"))
    )
    assert interior_row.p_value(0.5) == pytest.approx(stats.binomtest(37, 100).pvalue)


def test_median_uses_order_statistics_of_retained_replications():
    values = np.random.default_rng(3).standard_cauchy(900)
    (row,) = compute_series_rows(values, {"median": MEDIAN}, (400,), max_retained=501)
    assert (row.estimate, row.replications) == (np.median(values[:501]), 501)
    assert (row.low, row.high) == tuple(stats.quantile_test(values[:501]).confidence_interval())


def test_paired_difference_uses_common_successes_and_correlation():
    rng = np.random.default_rng(4)
    reference_values = rng.standard_normal(500)
    method_values = reference_values + 0.05 + 0.1 * rng.standard_normal(500)
    reference_values[:7], method_values[5:10] = np.nan, np.nan
    row = compute_series_rows(
        [reference_values, method_values], {"bias": MEAN}, reference={"method": 0}
    )[-1]
    differences = (method_values - reference_values)[10:]
    assert (row.estimate, row.mcse) == pytest.approx((differences.mean(), stats.sem(differences)))
    assert (row.reference, row.replications, row.failures) == ({"method": 0}, 490, 10)


def test_differences_within_rounding_error_are_identical():
    values = np.random.default_rng(5).standard_normal(5000)
    rows = compute_series_rows(
        [values, values / 3 * 3 + 1e-16], SMOOTH_STATISTICS | {"m": MEDIAN}, (), {"method": 0}
    )
    paired = [row for row in rows if row.reference]
    low, high = np.array([(row.low, row.high) for row in paired]).T
    assert list(classify_differences(low, high)) == ["identical"] * 6
    assert [compute_p_value(replace(row, theory=0.0)) for row in paired] == [1] * 6


def test_pairs_match_on_common_labels():
    keys = [{"method": m, "estimand": e} for m in "ab" for e in "xy"]
    keys += [{"method": "c", "estimand": "y", "k": 3}, {"method": "c", "estimand": "z"}]
    assert find_reference_pairs(keys, {"method": "a"}).tolist() == [[2, 0], [3, 1], [4, 1]]


def test_ambiguous_reference_level_gives_no_pair():
    keys = [{"method": "a", "k": 1}, {"method": "a", "k": 2}, {"method": "b"}]
    keys += [{"method": "c", "k": 2}]
    assert find_reference_pairs(keys, {"method": "a"}).tolist() == [[3, 1]]
    assert find_reference_pairs(keys, {"method": "a", "k": 2}).tolist() == [[0, 1], [2, 1], [3, 1]]


@pytest.mark.parametrize("success_count", [1, 2, 5])
def test_median_of_few_replications_has_no_p_value(success_count):
    (row,) = compute_series_rows(
        np.where(np.arange(50) < success_count, 0.8, np.nan), {"median": MEDIAN}
    )
    assert np.isnan(compute_p_value(replace(row, theory=0.0)))


@pytest.mark.parametrize("k", [0.2, 0.7, 1.2])
def test_pareto_k_recovers_the_shape(k):
    values = stats.genpareto(k).rvs(20_000, random_state=6)
    assert estimate_pareto_k(values, 2000) == pytest.approx(k, abs=4 * (1 + k) / np.sqrt(2000))


def test_only_heavy_tails_are_unstable():
    rng = np.random.default_rng(7)
    values = [rng.standard_cauchy(5000), rng.exponential(size=5000), rng.random(5000) < 0.002]
    assert [bool(row.instability) for row in compute_series_rows(values, {"mean": MEAN})] == [
        True,
        False,
        False,
    ]


@pytest.mark.parametrize("distribution", ["standard_normal", "standard_exponential"])
def test_intervals_cover_and_correct_theory_is_not_rejected(distribution):
    """Use the errors of the variance of 5 draws, whose usual interval undercovers badly."""
    errors = (
        getattr(np.random.default_rng(8), distribution)((5, 2000, 1000), "f4").var(0, ddof=1) - 1
    )
    true_variance = ((3 if distribution == "standard_normal" else 9) - 0.5) / 5
    rows = compute_series_rows(errors, {"bias": MEAN, "sd": SD, "mse": MEAN_SQUARE})
    rows = [
        replace(r, theory={"bias": 0, "sd": true_variance**0.5, "mse": true_variance}[r.measure])
        for r in rows
    ]
    coverages = np.array([row.low <= row.theory <= row.high for row in rows]).reshape(3, -1).mean(1)
    assert ((coverages > 0.925) & (coverages < 0.975)).all(), coverages
    assert min(map(compute_p_value, rows)) > 1e-4 / 20


def test_verdicts_control_familywise_error_rate():
    def compute_verdicts(p_values):
        return list(
            assign_verdicts(
                np.array(p_values), np.zeros(len(p_values)), np.arange(len(p_values)) == 1
            )
        )

    assert compute_verdicts([5e-5, 1e-9, np.nan]) == ["disagrees", "unstable", ""]
    assert compute_verdicts([5e-5, 1e-9, 0.5, 0.5]) == ["agrees", "unstable", "agrees", "agrees"]


def test_exact_row_tolerates_only_rounding_error():
    assert compute_p_value(Row({}, "x", 0.1 + 0.2, theory=0.3)) == 1
    assert compute_p_value(Row({}, "x", 0.3001, theory=0.3)) == 0


def test_failure_total_is_preserved_beyond_max_reasons():
    cell = Cell({}, ())
    accumulators = (
        FailureCounts.from_masks(Block(cell, i, 1), {"method": "a"}, {"row " + "x" * i: [True]})
        for i in range(80)
    )
    records = reduce(FailureCounts.merge, accumulators).to_records()
    assert sum(record["count"] for record in records) == 80
    assert records[-1] == {
        "method": "a",
        "reason": OTHER_REASONS,
        "count": 30,
        "first": MAX_REASONS + 1,
    }


@pytest.mark.parametrize("replication_count", [30, 300])
def test_light_tails_are_rarely_flagged_unstable(replication_count):
    rng, shape = np.random.default_rng(9), (1000, replication_count)
    for values in (rng.normal(size=shape), rng.random(shape), rng.poisson(0.05, shape)):
        rows = compute_series_rows(values, {"mean": MEAN, "variance": VARIANCE})
        assert np.mean([bool(row.instability) for row in rows]) < 0.01


def test_iqr_mcse_matches_sd_of_estimates():
    values = np.random.default_rng(10).standard_t(2, (500, 800))
    rows = compute_series_rows(values, {"range": QUARTILE_RANGE})
    estimates, mcses = np.array([(row.estimate, row.mcse) for row in rows]).T
    assert mcses.mean() == pytest.approx(estimates.std(), rel=4 / np.sqrt(2 * 500))


@given(st.floats(-30, 30), st.floats(0.1, 40), st.integers(2, 10**9), st.floats(0, 1e6))
def test_p_value_decreases_with_difference(skew, extreme, count, difference):
    test = SmoothTest(False, 0.0, 1.0, count, skew, extreme, extreme, 0.0)
    assert 1 >= test.compute_p_value(difference) >= test.compute_p_value(2 * difference) >= 0


def test_identical_paired_rates_use_exact_test():
    row = compute_series_rows(np.zeros((2, 1000)), {"rate": RATE}, reference={"method": 0})[-1]
    rows = [replace(row, theory=theory) for theory in (1e-6, 0.05)]
    evidence = (
        np.array([test(row) for row in rows]) for test in (compute_p_value, compute_theory_distance)
    )
    assert list(assign_verdicts(*evidence, np.zeros(2, bool))) == ["agrees", "disagrees"]
