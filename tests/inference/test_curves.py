from functools import reduce

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from simstat.core.cell import Block, Cell
from simstat.inference.curves import CurveAccumulatorFactory, ErrorCurve, FunctionSpace


def compute_curve_rows(predictions, space, block_size=10_000):
    """Return rows by (method, measure, paired) for `predictions` (K, R, m).

    Method 0 is the reference.
    """
    cell = Cell({}, (), reference={"method": 0})
    factory, accumulators = (
        CurveAccumulatorFactory(cell, [{"method": k} for k in range(len(predictions))]),
        [],
    )
    for start in range(0, predictions.shape[1], block_size):
        errors = predictions[:, start : start + block_size] - space.truth_coordinates
        block = Block(cell, start, errors.shape[1])
        accumulators.append(
            factory.accumulate(
                block,
                [ErrorCurve.from_errors(block, space, method_errors) for method_errors in errors],
            )
        )
    rows = reduce(lambda a, b: a.merge(b), accumulators).compute_rows()
    return {(row.key["method"], row.measure, row.reference is not None): row for row in rows}


def test_bias_squared_is_unbiased_and_not_clipped():
    rows = compute_curve_rows(np.array([[[-1.0], [1], [3]]]), FunctionSpace(np.zeros(1)))
    assert rows[0, "bias_squared", False].estimate == pytest.approx(-1 / 3)
    assert rows[0, "variance", False].estimate == pytest.approx(4)


@given(st.integers(1, 60), st.sampled_from([0, 1e9]))
def test_estimates_match_direct_formulas_for_any_block_size(block_size, offset):
    predictions = np.random.default_rng(0).exponential(size=(1, 60, 5))
    variance = predictions[0].var(axis=0, ddof=1).mean()
    predictions += offset
    rows = compute_curve_rows(predictions, FunctionSpace(np.zeros(5)), block_size)
    assert rows[0, "variance", False].estimate == pytest.approx(variance)
    bias_squared = np.mean(predictions[0].mean(axis=0) ** 2) - variance / 60
    assert rows[0, "bias_squared", False].estimate == pytest.approx(bias_squared)


def test_basis_coordinates_match_pointwise_values():
    rng = np.random.default_rng(0)
    basis, truth = np.linalg.qr(rng.normal(size=(300, 4))).Q, rng.normal(size=300)
    coordinates = rng.exponential(size=(2, 200, 4))
    coordinate_rows = compute_curve_rows(coordinates, FunctionSpace(truth, basis), 70)
    for name, row in compute_curve_rows(coordinates @ basis.T, FunctionSpace(truth), 70).items():
        for column in ("estimate", "mcse"):
            assert getattr(coordinate_rows[name], column) == pytest.approx(
                getattr(row, column), rel=1e-8
            )


def test_mcses_match_formulas():
    rng = np.random.default_rng(0)
    e = rng.exponential(size=(900, 6)) @ rng.normal(size=(6, 6))
    rows = compute_curve_rows(e[None], FunctionSpace(truth := e.mean(axis=0) + 0.2))
    b, c = (e.mean(axis=0) - truth) / np.sqrt(6), np.cov(e.T) / 6
    trace = np.trace(c @ c)
    squared_mcse = 4 * max(0, b @ c @ b - trace / 900) / 900 + 2 * trace / 900**2
    assert rows[0, "bias_squared", False].mcse == pytest.approx(np.sqrt(squared_mcse), rel=0.005)
    variance_terms = ((e - e.mean(axis=0)) ** 2).mean(axis=1)
    assert rows[0, "variance", False].mcse == pytest.approx(variance_terms.std() / 30, rel=0.005)


def test_failures_are_excluded_and_counted():
    predictions = np.random.default_rng(0).normal(size=(2, 50, 3))
    predictions[1, :20, 1] = np.nan
    rows = compute_curve_rows(predictions, FunctionSpace(np.zeros(3)), 10)
    row = rows[1, "variance", False]
    assert (row.replications, row.failures) == (30, 20)
    assert row.estimate == pytest.approx(predictions[1, 20:].var(axis=0, ddof=1).mean())
    assert (1, "variance", True) not in rows


def test_heavy_tails_are_unstable():
    rng = np.random.default_rng(0)
    predictions = np.array([rng.normal(size=(3000, 2)), rng.standard_cauchy((3000, 2))])
    rows = compute_curve_rows(predictions, FunctionSpace(np.zeros(2)))
    for name in ("bias_squared", "variance"):
        assert [bool(rows[k, name, False].instability) for k in (0, 1)] == [False, True]


@pytest.mark.parametrize("noise", ["normal", "exponential"])
def test_intervals_and_p_values_are_calibrated(noise):
    """Use biases of 0, 3 and 20 standard errors; at 3, estimate ± 1.96 MCSE undercovers."""
    rng, replication_count = np.random.default_rng(0), 400
    scales, biases = np.array([0.5, 1, 1])[:, None, None], np.array([20, 0, 3]) / 20
    exact = {"bias_squared": biases**2, "variance": scales.ravel() ** 2}
    covered, p_values = {}, []
    for _ in range(2000):
        shared_noise = getattr(rng, f"standard_{noise}")((replication_count, 1)) - (
            noise == "exponential"
        )
        rows = compute_curve_rows(
            biases[:, None, None] + scales * shared_noise, FunctionSpace(np.zeros(1))
        )
        for (k, name, paired), row in rows.items():
            theory = exact[name][k] - paired * exact[name][0]
            covered.setdefault((k, name, paired), []).append(row.low <= theory <= row.high)
            p_values.append(row.p_value(theory))
    coverages = {name: np.mean(indicators) for name, indicators in covered.items()}
    assert coverages.pop((1, "bias_squared", False)) > 0.95
    assert all(0.92 < coverage < 0.98 for coverage in coverages.values()), coverages
    for alpha in (1e-2, 1e-3, 1e-4):
        assert np.mean(np.array(p_values) <= alpha) <= alpha
