import numpy as np
import pytest
from scipy.integrate import quad
from scipy.special import expit, ndtr

from simstat.numerics.logistic.risk import (
    MIXTURE_SLOPES,
    MIXTURE_WEIGHTS,
    PredictorMoments,
    compute_expected_error_rate,
    compute_expected_log_loss,
)

NODES, NODE_WEIGHTS = np.polynomial.hermite_e.hermegauss(150)


def test_normal_mixture_approximates_sigmoid():
    t = np.linspace(-60, 60, 12_001)
    assert np.abs(ndtr(np.outer(t, MIXTURE_SLOPES)) @ MIXTURE_WEIGHTS - expit(t)).max() < 2.2e-9


@pytest.mark.parametrize(
    ("b", "sd", "fitted_b", "fitted_sd", "rho"),
    [
        (0, 1.5, 0.2, 2, 0.9),
        (0, 1.5, 0, 1.5, 1),
        (-2, 1, -1, 0.01, -0.5),
        (1, 0, -0.3, 1, 0),
        (0.5, 40, 0.1, 3, 0.9999),
        (-1, 3, 20, 300, 0.8),
        (1, 2, 0, 1, -1),
    ],
)
def test_risks_match_adaptive_quadrature(b, sd, fitted_b, fitted_sd, rho):
    def integrate_risk(loss):
        def evaluate_integrand(z):
            probability = (
                expit(b + sd * (rho * z + np.sqrt(1 - rho**2) * NODES))
                @ NODE_WEIGHTS
                / NODE_WEIGHTS.sum()
            )
            eta = fitted_b + fitted_sd * z
            return (probability * loss(eta) + (1 - probability) * loss(-eta)) * np.exp(-z * z / 2)

        breakpoints = np.clip(-fitted_b / fitted_sd + np.array([-0.1, 0, 0.1]), -8, 8)
        return quad(evaluate_integrand, -9, 9, points=breakpoints, epsabs=1e-11, limit=300)[
            0
        ] / np.sqrt(2 * np.pi)

    fitted = PredictorMoments(
        *np.array([[fitted_b], [fitted_sd**2], [rho * sd * fitted_sd]], float)
    )
    expected_loss = integrate_risk(lambda margin: np.logaddexp(0, -margin))
    assert compute_expected_log_loss(b, sd**2, fitted)[0] == pytest.approx(
        expected_loss, abs=1e-7, rel=1e-7
    )
    expected_error_rate = integrate_risk(lambda margin: margin < 0)
    assert compute_expected_error_rate(b, sd**2, fitted)[0] == pytest.approx(
        expected_error_rate, abs=5e-9
    )


def test_risks_handle_constant_and_failed_fits():
    fitted = PredictorMoments(np.array([2.0, -2, 0, np.nan]), np.zeros(4), np.zeros(4))
    expected = [expit(-1), expit(1), 0.5, np.nan]
    np.testing.assert_allclose(compute_expected_error_rate(1, 0, fitted), expected, atol=5e-9)
    np.testing.assert_allclose(
        compute_expected_log_loss(1, 0, fitted)[2:], [np.log(2), np.nan], atol=1e-7
    )
