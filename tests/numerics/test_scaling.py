import numpy as np
import pytest

from simstat.numerics.scaling import standardise_columns


@pytest.mark.parametrize("scale", [1e-200, 1e-8, 1, 1e200])
def test_standardisation_is_invariant_to_scale_and_offset(scale):
    x = np.random.default_rng(0).standard_normal((2, 30, 3))
    expected = (x - x.mean(axis=1, keepdims=True)) / x.std(axis=1, keepdims=True)
    z, scaling = standardise_columns((x + 1e6) * scale)
    np.testing.assert_allclose(z, expected, atol=1e-8)
    np.testing.assert_allclose(scaling.transform_rows((x + 1e6) * scale), expected, atol=1e-8)


def test_constant_column_tolerance_is_relative():
    x = np.array([[0.1, 0.1 + 0.2, 0, 1e-30], [0.1, 0.3, 0, 2e-30], [0.1, 0.3, 0, 3e-30]])
    assert (standardise_columns(x)[1].factor > 0).tolist() == [False, False, False, True]
    assert standardise_columns(x, centre=False)[0][:, 0] == pytest.approx([1, 1, 1])


def test_unscaled_coefficients_give_same_predictions():
    rng = np.random.default_rng(1)
    x, w, b = 5 + 3 * rng.random((8, 3)), rng.random((2, 3)), rng.random(2)
    z, scaling = standardise_columns(x)
    weights, intercepts = scaling.unscale_coefficients(w, b)
    np.testing.assert_allclose(x @ weights.T + intercepts, z @ w.T + b)
