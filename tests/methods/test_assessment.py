import numpy as np

from simstat.methods.base.assessment import estimate_min_error


def test_min_error_estimate_removes_bias_of_naive_minimum():
    """With true errors 0 and U(−1, 1), the naive minimum has bias −Var(difference)/4."""
    rng, count, sd = np.random.default_rng(0), 200_000, 0.1
    true_errors = np.column_stack([np.zeros(count), rng.uniform(-1, 1, count)])
    halves = true_errors + np.sqrt(2) * sd * rng.standard_normal((2, count, 2))
    errors = halves.mean(axis=0)
    for estimates, expected_bias in (
        (errors.min(axis=1), -2 * sd**2 / 4),
        (estimate_min_error(errors, halves[0]), 0),
    ):
        deviations = estimates - true_errors.min(axis=1)
        assert abs(deviations.mean() - expected_bias) < 4 * deviations.std() / np.sqrt(count)
