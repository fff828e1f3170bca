import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.interpolate import make_smoothing_spline

from simstat.numerics.smoothing_spline import predict_smoothing_splines


def predict_one(x, y, x_new, df):
    """Return the predictions (m, q) for one training set and one `df`."""
    y = y.reshape(1, len(x), -1)
    return predict_smoothing_splines(x[None], y, x_new[None], np.array([df]))[0, 0]


@pytest.mark.parametrize("penalty", [1e-5, 1e-2, 10])
@pytest.mark.parametrize("max_count", [1, 3])
def test_predictions_match_scipy_and_extrapolate_linearly(penalty, max_count):
    rng = np.random.default_rng(0)
    knots, counts = np.sort(rng.uniform(-1, 1, 25)), rng.integers(1, max_count + 1, 25)
    knot_indices = rng.permutation(np.repeat(np.arange(25), counts))
    y = np.sin(4 * knots[knot_indices]) + rng.normal(size=len(knot_indices))
    df = np.trace(make_smoothing_spline(knots, np.eye(25), counts, penalty)(knots))
    spline = make_smoothing_spline(knots, np.bincount(knot_indices, y) / counts, counts, penalty)
    x_new = np.linspace(-1.5, 1.5, 40)
    nearest = x_new.clip(knots[0], knots[-1])
    expected = spline(nearest) + spline(nearest, 1) * (x_new - nearest)
    np.testing.assert_allclose(
        predict_one(knots[knot_indices], y, x_new, df)[:, 0], expected, atol=1e-6
    )


@given(seed=st.integers(0, 1000), df=st.floats(2, 9), gap=st.sampled_from([0, 1e-12, 1e-6, 1e-2]))
def test_smoother_has_requested_trace_and_reproduces_lines(seed, df, gap):
    x = np.linspace(-1, 1, 12) + np.random.default_rng(seed).uniform(0, 0.1, 12)
    x[1] = x[0] + gap
    smoother = predict_one(x, np.eye(12), x, df)
    assert np.trace(smoother) == pytest.approx(df, abs=1e-7)
    np.testing.assert_allclose(smoother @ (3 + x), 3 + x, atol=1e-8)


def test_too_few_distinct_values_fail_only_their_own_fit():
    x = np.array([[0.0] * 6, [0, 0, 0, 1, 1, 1], [0, 0, 0.3, 0.3, 1, 1], np.linspace(0, 1, 6)])
    y = np.random.default_rng(0).normal(size=(4, 6, 1))
    predictions = predict_smoothing_splines(x, y, x, np.array([2, 2.5, 3, 5]))[..., 0]
    np.testing.assert_array_equal(np.isfinite(predictions).all(axis=2).sum(axis=1), [0, 1, 2, 4])
    for b in (1, 2, 3):
        np.testing.assert_allclose(
            predictions[b, 0], np.polyval(np.polyfit(x[b], y[b, :, 0], 1), x[b])
        )
    np.testing.assert_allclose(predictions[2, 1], predict_one(x[2], y[2], x[2], 2.5)[:, 0])
