import numpy as np
import pytest
from flint import fmpq, fmpq_mat
from hypothesis import given
from hypothesis import strategies as st
from numpy.polynomial.legendre import legvander

from simstat.numerics.polynomials import PolynomialFitter, predict_polynomials


@given(st.integers(0, 7), st.integers(2, 30), st.booleans(), st.integers(0, 99))
def test_every_degree_matches_lstsq(degree, point_count, is_x_shared, seed):
    rng = np.random.default_rng(seed)
    x, y = rng.uniform(-1, 1, (1 if is_x_shared else 3, 25)), rng.normal(size=(3, 25))
    x_test = np.linspace(-1, 1, point_count)
    fitter = PolynomialFitter(x_test, degree)
    fits, losses = fitter.fit(x, y)
    for d, r in np.ndindex(losses.shape):
        w, rss, *_ = np.linalg.lstsq(legvander(x[r % len(x)], d), y[r])
        np.testing.assert_allclose(fitter.basis @ fits[d, r], legvander(x_test, d) @ w, atol=1e-8)
        assert losses[d, r] == pytest.approx(rss[0] / 25)


def test_degree_near_n_matches_rational_arithmetic():
    rng = np.random.default_rng(0)
    x, y, x_test = rng.uniform(-1, 1, 30), rng.normal(size=30), np.linspace(-1, 1, 41)

    def build_vandermonde(values, degrees):
        return fmpq_mat([[fmpq(*v.as_integer_ratio()) ** k for k in degrees] for v in values])

    design = build_vandermonde(x, range(27))
    w = (design.transpose() * design).solve(design.transpose() * build_vandermonde(y, [1]))
    exact = np.array([float(v) for v in (build_vandermonde(x_test, range(27)) * w).entries()])
    fitter = PolynomialFitter(x_test, 26)
    fit = fitter.basis @ fitter.fit(x[None], y[None])[0][26, 0]
    assert np.linalg.norm(fit - exact) < 1e-11 * np.linalg.norm(exact)


def test_failed_fits_do_not_affect_later_replications():
    rng = np.random.default_rng(1)
    x, y = rng.uniform(-1, 1, (3, 13)), rng.normal(size=(3, 13))
    x[0], y[1, 0] = 0.0, np.inf
    fitter = PolynomialFitter(np.linspace(-1, 1, 20), 4)
    for actual, expected in zip(fitter.fit(x, y), fitter.fit(x[2:], y[2:]), strict=True):
        assert not np.isfinite(actual[-1, :2]).any()
        np.testing.assert_array_equal(actual[:, 2:], expected)


@given(st.integers(1, 9), st.integers(0, 99))
def test_predictions_are_nan_above_the_degree_that_distinct_values_determine(value_count, seed):
    rng = np.random.default_rng(seed)
    values = np.linspace(-1, 1, value_count) * rng.uniform(0.5, 1)
    x, y = np.tile(values, 3), rng.normal(size=(3, value_count))
    (predictions,) = predict_polynomials(x[None], y.reshape(1, -1), values[None], 8)
    np.testing.assert_allclose(predictions[value_count - 1], y.mean(axis=0), atol=1e-12)
    assert np.isnan(predictions[value_count:]).all()
