from scipy.special import stdtr


def generate(rng, n1, n2, sd2, shift):
    """Two normal samples of n1 and n2 values, with SDs 1 and sd2, whose means differ by shift."""
    return rng.normal(0, 1, n1), rng.normal(shift, sd2, n2)


def truth(shift):
    """The estimand is the difference in means."""
    return shift


def _test(x, y, variance, df):
    return {"p": 2 * stdtr(df, -abs(y.mean() - x.mean()) / variance**0.5)}


def student(data, n1, n2):
    """The t test with a pooled variance."""
    x, y = data
    pooled = (n1 * x.var() + n2 * y.var()) / (n1 + n2 - 2)
    return _test(x, y, pooled * (1 / n1 + 1 / n2), n1 + n2 - 2)


def welch(data, n1, n2):
    """Welch's test, with Satterthwaite's degrees of freedom."""
    x, y = data
    a, b = x.var(ddof=1) / n1, y.var(ddof=1) / n2
    return _test(x, y, a + b, (a + b) ** 2 / (a**2 / (n1 - 1) + b**2 / (n2 - 1)))


def theory(method, measure, sd2, shift):
    exact = (method, measure, sd2, shift) == ("student", "rejection_rate", 1, 0)
    return 0.05 if exact else None
