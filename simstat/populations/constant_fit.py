"""The test error of a prediction that ignores the predictors."""

from statistics import NormalDist

import numpy as np

from simstat.core.cell import Array
from simstat.numerics.logistic.loss import compute_sigmoid
from simstat.populations.linear import LinearPopulation
from simstat.populations.population import Population

_QUANTILE_COUNT = 1_000


def compute_constant_errors(population: Population, has_intercept: bool) -> dict[str, float]:
    """Return the expected test errors by measure, for the detail table `constant_fit`.

    A numeric response is predicted by its training mean, or by 0 if that is better and there
    is no intercept. A class is predicted by its true probability.
    """
    signal = _build_test_signal(population)
    if population.is_logistic:
        probability = compute_sigmoid(signal).mean()
        shares = np.clip([probability, 1 - probability], np.finfo(float).tiny, 1)
        return {"test_error": -shares @ np.log(shares), "test_error_rate": shares.min()}
    if population.design is None:
        mean, variance = signal.mean(), signal.var() + population.noise_rms**2
    else:
        mean = population.evaluate_signal(population.design).mean()
        variance = np.mean(np.square(population.evaluate_noise_sd(population.design)))
    excess_error = np.mean((signal - mean) ** 2) + variance / population.n
    if not has_intercept:
        excess_error = min(excess_error, np.mean(signal**2))
    return {"test_error": excess_error + population.noise_rms**2}


def _build_test_signal(population: Population) -> Array:
    """Return equally weighted values of f over the test distribution."""
    if not (isinstance(population, LinearPopulation) and population.has_exact_risk):
        return population.test_truth
    # Either f is normal, or only its first two moments are used.
    probabilities = (np.arange(_QUANTILE_COUNT) + 0.5) / _QUANTILE_COUNT
    z = np.array([*map(NormalDist().inv_cdf, probabilities.tolist())])
    mean = population.intercept + population.predictors.mean * population.weights.sum()
    return mean + z / z.std() * population.signal_variance**0.5
