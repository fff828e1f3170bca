import numpy as np

WEIGHT = 0.2  # of every predictor


def generate(rng, n, p):
    """Independent normal predictors with equal weights, and noise of SD 1."""
    x = rng.normal(size=(n, p))
    return x, WEIGHT * x.sum(axis=1) + rng.normal(size=n)


def _on_new_data(weights):
    """The slope of new outcomes on their predictions, which is 1 for a calibrated model."""
    return {"slope": WEIGHT * weights.sum() / (weights @ weights)}


def least_squares(data):
    """The plain fit, whose predictions are too extreme in a small sample."""
    return _on_new_data(np.linalg.lstsq(*data)[0])


def shrunk(data, n, p):
    """The same weights, shrunk by a factor that grows with the fit's F statistic."""
    x, y = data
    weights, (residual,), *_ = np.linalg.lstsq(x, y)
    f = (y @ y - residual) / p / (residual / (n - p))
    return _on_new_data(weights * max(1 - (p - 2) / (p * f), 0.05))


def median_slope(slope):
    """The mean slope is led by a few fits that were shrunk to nearly nothing."""
    return np.median(slope)


def well_calibrated(slope):
    return np.mean(abs(slope - 1) <= 0.1)
