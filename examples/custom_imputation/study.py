import numpy as np


def generate(rng, n, missing):
    """y = x + e with standard normal x and e, and y is more often missing where x is large."""
    x = rng.normal(size=n)
    y = x + rng.normal(size=n)
    y[rng.random(n) < missing * (1 + 0.8 * np.tanh(x))] = np.nan
    return x, y


def truth():
    """The estimand is the mean of y."""
    return 0


def imputed(data, rng, count):
    """Missing values are drawn from the posterior predictive distribution of y given x."""
    x, y = data
    design, is_observed = np.column_stack([np.ones_like(x), x]), ~np.isnan(y)
    weights, (rss,), *_ = np.linalg.lstsq(design[is_observed], y[is_observed])
    root = np.linalg.cholesky(np.linalg.inv(design[is_observed].T @ design[is_observed]))
    sd = np.sqrt(rss / rng.chisquare(is_observed.sum() - 2, (count, 1)))
    drawn_weights = weights + sd * rng.normal(size=(count, 2)) @ root.T
    draws = drawn_weights @ design.T + sd * rng.normal(size=(count, len(y)))
    return np.where(is_observed, y, draws)  # one completed y in each row


def rubin(imputed, count, n):
    """Adds the variance between imputations, with Barnard and Rubin's degrees of freedom."""
    between = (1 + 1 / count) * imputed.mean(axis=1).var(ddof=1)
    total = imputed.var(axis=1, ddof=1).mean() / n + between
    fraction = between / total
    observed_df = n / (n + 2) * (n - 1) * (1 - fraction)
    df = 1 / (fraction**2 / (count - 1) + 1 / observed_df)
    return {"estimate": imputed.mean(), "se": total**0.5, "df": df}


def within_only(imputed, n):
    """Averages the estimates and their variances, and omits the variance between them."""
    se = (imputed.var(axis=1, ddof=1).mean() / n) ** 0.5
    return {"estimate": imputed.mean(), "se": se, "df": n - 1}


def single(imputed):
    """Treats the first imputation as if it had been observed."""
    return _estimate_mean(imputed[0])


def complete_cases(data):
    """Drops the rows in which y is missing."""
    _, y = data
    return _estimate_mean(y[~np.isnan(y)])


def _estimate_mean(y):
    return {"estimate": y.mean(), "se": y.std(ddof=1) / len(y) ** 0.5, "df": len(y) - 1}
