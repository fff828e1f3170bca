import numpy as np
from scipy.special import betaincinv

Z = 1.959963984540054


def generate(rng, size, n, chance):
    """The number of successes in n trials."""
    return rng.binomial(n, chance, size)


def truth(chance):
    """The estimand is the chance of success."""
    return chance


def wald(data, n):
    """The sample proportion, with the normal interval."""
    share = data / n
    return {"estimate": share, "se": np.sqrt(share * (1 - share) / n)}


def wilson(data, n):
    """The score interval, and its centre."""
    centre = (data + Z**2 / 2) / (n + Z**2)
    half = Z * np.sqrt(data * (n - data) / n + Z**2 / 4) / (n + Z**2)
    return {"estimate": centre, "lower": centre - half, "upper": centre + half}


def jeffreys(data, n):
    """The posterior mean and the central interval, under the Jeffreys prior."""
    k = np.arange(n + 1)
    lower, upper = (betaincinv(k + 0.5, n - k + 0.5, q)[data] for q in (0.025, 0.975))
    return {"estimate": (data + 0.5) / (n + 1), "lower": lower, "upper": upper}


def theory(method, measure, n, chance):
    exact = {"bias": 0, "variance": chance * (1 - chance) / n}
    return exact.get(measure) if method == "wald" else None
