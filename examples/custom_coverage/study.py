import numpy as np


def generate(rng, n, sigma):
    """Each data set is n lognormal values, whose logs have mean 0 and SD sigma."""
    return rng.lognormal(0, sigma, n)


def truth(sigma):
    """The estimand is the mean, exp(σ²/2)."""
    return np.exp(sigma**2 / 2)


def t_interval(data, n):
    """The sample mean, with Student's t interval."""
    return {"estimate": data.mean(), "se": data.std(ddof=1) / n**0.5, "df": n - 1}


def cox(data, n):
    """Cox's interval, made on the log scale."""
    logs = np.log(data)
    variance = logs.var(ddof=1)
    centre = logs.mean() + variance / 2
    half = 1.96 * np.sqrt(variance / n + variance**2 / (2 * (n - 1)))
    lower, estimate, upper = np.exp([centre - half, centre, centre + half])
    return {"estimate": estimate, "lower": lower, "upper": upper}


def bootstrap(data, rng, n, draws):
    """The sample mean, with the percentile bootstrap interval."""
    means = np.sort(data[rng.integers(n, size=(draws, n))].mean(axis=1))
    tail = (draws + 1) // 40
    return {"estimate": data.mean(), "lower": means[tail - 1], "upper": means[-tail]}


def theory(method, measure, n, sigma):
    exact = {"bias": 0, "variance": np.expm1(sigma**2) * np.exp(sigma**2) / n}
    return None if method == "cox" else exact.get(measure)
