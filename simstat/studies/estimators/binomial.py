"""The distribution of the success count, over which exact values for a proportion are summed."""

import math

import numpy as np
lazy from scipy.special import gammaln, xlog1py, xlogy

from simstat.core.cell import Array
from simstat.populations.distributions import Distribution


def is_bernoulli(d: Distribution) -> bool:
    """Return whether `d` is the built-in Bernoulli distribution; SciPy's may be shifted."""
    return d.name == "bernoulli" and d.frozen is None


def compute_count_distribution(m: int, p: float) -> tuple[Array, Array]:
    """Return the success counts of Binomial(m, p) and their probabilities.

    Counts in tails of total probability below 1e-20 are omitted.
    """
    radius = 10 * math.sqrt(m * p * (1 - p)) + 40
    counts = np.arange(max(0, math.floor(m * p - radius)), min(m, math.ceil(m * p + radius)) + 1)
    log_weights = xlogy(counts, p) + xlog1py(m - counts, -p)
    log_weights -= gammaln(counts + 1) + gammaln(m - counts + 1)
    weights = np.exp(log_weights - log_weights.max())
    return counts, weights / weights.sum()
