import numpy as np
from statsmodels.regression.linear_model import OLS


def generate(rng, n, spread):
    """y = 1 + 0.5 x + e with normal x, where the SD of e is exp(spread × x)."""
    x = rng.normal(size=n)
    return np.column_stack([np.ones(n), x]), 1 + 0.5 * x + rng.normal(0, np.exp(spread * x))


def truth():
    return {"intercept": 1, "slope": 0.5}


def ols(data, covariance):
    """Least squares from statsmodels, with classical or sandwich standard errors."""
    X, y = data
    fit = OLS(y, X).fit(cov_type=covariance)
    # A vector holds the estimands in the order of truth().
    return {"estimate": fit.params, "se": fit.bse, "df": fit.df_resid}


def theory(measure, covariance, spread):
    exact = measure == "coverage" and covariance == "nonrobust" and spread == 0
    return 0.95 if exact else {"bias": 0}.get(measure)
