from functools import reduce

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from simstat.core.cell import Block, Cell
from simstat.inference.estimates import InferenceAccumulatorFactory

CELL = Cell({}, (), reference={"method": "a"})
KEYS = [{"method": "a"}, {"method": "b"}]


def compute_inference_rows(truth, block_size=None, options=None, **fields):
    """Return rows by (method, measure), in blocks of `block_size`; "b-a" is the difference."""
    factory = InferenceAccumulatorFactory(CELL, KEYS, **options or {})
    total_count = next(iter(fields.values())).shape[1]
    accumulators = []
    for start in range(0, total_count, block_size or total_count):
        block_slice = slice(start, start + (block_size or total_count))
        block_fields = {name: values[:, block_slice] for name, values in fields.items()}
        block_truth = truth[block_slice] if np.ndim(truth) else truth
        accumulators.append(
            factory.accumulate(
                Block(CELL, start, block_size or total_count), block_truth, **block_fields
            )
        )
    rows = reduce(lambda a, b: a.merge(b), accumulators).compute_rows()
    return {("b-a" if r.reference else r.key["method"], r.measure): r for r in rows}


def make_skewed_fields(replication_count=400):
    rng = np.random.default_rng(1)
    estimate = (
        1.3
        + rng.exponential(size=replication_count)
        + rng.normal(size=(2, replication_count)) * [[1], [0.5]]
    )
    return {"estimate": estimate, "se": rng.uniform(0.8, 1.6, (2, replication_count))}


def compute_expected_measures(estimate, se, truth):
    e, half_width = estimate[1] - truth, stats.norm.ppf(0.975) * se[1]
    model_se = np.sqrt(np.mean(se[1] ** 2))
    return {
        "bias": e.mean(),
        "relative_bias": np.mean(e / truth),
        "median_error": np.median(e),
        "variance": e.var(ddof=1),
        "empirical_se": e.std(ddof=1),
        "mse": np.mean(e**2),
        "rmse": np.sqrt(np.mean(e**2)),
        "model_se": model_se,
        "model_se_error": 100 * (model_se / e.std(ddof=1) - 1),
        "coverage": np.mean(abs(e) <= half_width),
        "coverage_debiased": np.mean(abs(e - e.mean()) <= half_width),
        "width": 2 * half_width.mean(),
        "rejection_rate": np.mean(abs(estimate[1]) > half_width),
        "precision_gain": 100 * (np.var(estimate[0] - truth) / e.var() - 1),
        "failure_rate": 0,
    }


@given(st.integers(20, 400), st.booleans())
def test_measures_match_direct_formulas_for_any_block_size(block_size, truth_varies):
    truth = np.linspace(1, 3, 400) if truth_varies else 2.0
    rows, expected = (
        compute_inference_rows(truth, block_size, **make_skewed_fields()),
        compute_expected_measures(**make_skewed_fields(), truth=truth),
    )
    assert {name for method, name in rows if method == "b"} == set(expected)
    assert {name: rows["b", name].estimate for name in expected} == pytest.approx(expected)


def test_mcse_matches_infinitesimal_jackknife():
    """Dropping one of many copies of a replication gives its influence value numerically."""
    copies = {name: np.tile(values, 20) for name, values in make_skewed_fields().items()}
    jackknife_measures = [
        compute_expected_measures(
            **{k: np.delete(v, i, axis=1) for k, v in copies.items()}, truth=2.0
        )
        for i in range(400)
    ]
    rows = compute_inference_rows(2.0, **make_skewed_fields())
    for name in ("model_se_error", "precision_gain", "model_se", "relative_bias"):
        influence = [7999 * measures[name] for measures in jackknife_measures]
        assert rows["b", name].mcse == pytest.approx(np.std(influence) / 20, rel=0.01)


def test_reference_has_zero_precision_gain():
    row = compute_inference_rows(2.0, **make_skewed_fields())["a", "precision_gain"]
    assert (row.estimate, row.mcse) == pytest.approx((0, 0), abs=1e-6)


def test_invalid_se_is_excluded_from_coverage_but_not_bias():
    fields = make_skewed_fields()
    fields["se"][0, :3] = np.nan, -1, np.inf
    fields["estimate"][0, 3] = np.inf
    rows = compute_inference_rows(2.0, **fields)
    failure_counts = {
        name: rows["a", name].failures for name in ("bias", "coverage", "rejection_rate")
    }
    assert failure_counts == {"bias": 1, "coverage": 4, "rejection_rate": 4}
    assert rows["a", "failure_rate"].estimate == 1 / 400
    assert rows["b-a", "coverage"].replications == 396


def test_reported_limits_and_p_values_override_se():
    ones, missing = np.ones(8), np.full(8, np.nan)
    rows = compute_inference_rows(
        2.0,
        options={"level": 0.9},
        estimate=np.ones((2, 8)),
        se=np.ones((2, 8)),
        df=np.array([3 * ones, missing]),
        lower=np.array([missing, np.arange(8.0)]),
        p=np.array([[0.1, 0.11, np.nan, 0, 1, 1, 1, 1], missing]),
    )
    assert rows["a", "width"].estimate == pytest.approx(2 * stats.t.ppf(0.95, 3))
    assert rows["a", "rejection_rate"].estimate == 2 / 7
    assert rows["b", "coverage"].estimate == 3 / 8
    assert rows["b", "rejection_rate"].estimate == 7 / 8
    assert ("b", "width") not in rows


def test_only_applicable_measures_have_rows():
    estimate = make_skewed_fields()["estimate"]
    truth_free_measures = {"variance", "empirical_se", "precision_gain", "failure_rate"}
    assert {name for _, name in compute_inference_rows(None, estimate=estimate)} == {
        "mean",
        *truth_free_measures,
    }
    error_measures = {"bias", "mse", "rmse", "median_error"}
    assert {
        name for _, name in compute_inference_rows(0.0, estimate=estimate)
    } == error_measures | truth_free_measures
    requested_rows = compute_inference_rows(
        1.0, options={"measures": ["coverage_debiased"]}, **make_skewed_fields()
    )
    assert {name for _, name in requested_rows} == {"coverage_debiased"}
