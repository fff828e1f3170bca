import numpy as np
import pytest
from scipy.special import erfcx

from simstat.numerics.wishart import compute_ridge_moments, compute_spectral_quadrature


@pytest.mark.parametrize(("n", "p"), [(1, 1), (5, 2), (21, 21), (7, 31), (420, 400), (10**5, 11)])
def test_quadrature_matches_closed_form_moments(n, p):
    eigenvalues, weights = compute_spectral_quadrature(n, p)
    moments = [weights @ eigenvalues**k for k in range(3)]
    assert moments == pytest.approx([p, n * p, n * p * (n + p + 1)], rel=1e-11)
    if n > p + 1:
        assert weights @ (1 / eigenvalues) == pytest.approx(p / (n - p - 1), rel=1e-11)


@pytest.mark.parametrize("penalty", [1e-12, 1e-4, 1, 1e6])
def test_scalar_ridge_moment_matches_closed_form(penalty):
    assert compute_ridge_moments(1, 1, penalty)[0] == pytest.approx(
        np.sqrt(np.pi * penalty / 2) * erfcx(np.sqrt(penalty / 2))
    )


@pytest.mark.parametrize(("n", "p"), [(6, 3), (4, 4), (2, 5)])
def test_ridge_moments_match_monte_carlo(n, p):
    x = np.random.default_rng(0).normal(size=(20_000, n, p))
    inverse = np.linalg.inv(x.mT @ x + 0.7 * np.eye(p))
    products = [0.7 * inverse, 0.49 * inverse @ inverse, inverse @ x.mT @ x @ inverse]
    traces = np.linalg.trace(np.array(products))
    mcse = traces.std(axis=1) / np.sqrt(len(x))
    assert (np.abs(traces.mean(axis=1) - compute_ridge_moments(n, p, 0.7)) < 4 * mcse).all()
