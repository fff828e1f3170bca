import numpy as np
import pytest

from simstat.populations.gaussian import (
    build_covariance,
    compute_signal_variance,
    draw_predictors,
    draw_standard_normal,
    multiply_by_covariance,
)


@pytest.mark.parametrize(
    "correlation_spec", [(0, "equal"), (0.6, "equal"), (-0.2, "equal"), (-0.7, "ar1")]
)
def test_draws_and_products_match_covariance_matrix(correlation_spec):
    sigma, rng = build_covariance(5, *correlation_spec), np.random.default_rng(0)
    assert sigma[0, 2] == pytest.approx(
        correlation_spec[0] ** (2 if correlation_spec[1] == "ar1" else 1)
    )
    x = draw_predictors(rng, (4, 10_000, 5), *correlation_spec).reshape(-1, 5)
    mcse = np.sqrt((1 + sigma**2) / len(x))
    assert (np.abs(x.T @ x / len(x) - sigma) < 4 * mcse).all()
    w = rng.standard_normal((3, 5))
    np.testing.assert_allclose(multiply_by_covariance(w, *correlation_spec), w @ sigma)
    np.testing.assert_allclose(
        compute_signal_variance(w, *correlation_spec), np.diag(w @ sigma @ w.T)
    )


@pytest.mark.parametrize("shape", [(3, 5), (400, 1000)])
def test_compiled_normal_draws_match_numpy(shape):
    rng, numpy_rng = (np.random.Generator(np.random.SFC64(3)) for _ in range(2))
    np.testing.assert_allclose(
        draw_standard_normal(rng, shape), numpy_rng.standard_normal(shape), 1e-15
    )
    assert rng.random() == numpy_rng.random()
