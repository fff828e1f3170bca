import numpy as np
from scipy.special import ndtr

ALPHA = 0.05


def truth(m, pi0, effect):
    """The estimands are m means, of which a share pi0 are 0."""
    return np.where(np.arange(m) < round(pi0 * m), 0, effect)


def generate(rng, size, m, pi0, effect):
    """The two-sided p-values of m independent z tests."""
    return 2 * ndtr(-abs(rng.normal(truth(m, pi0, effect), size=(size, m))))


def _restore_order(data, adjusted):
    ranks = data.argsort(axis=1).argsort(axis=1)
    return {"p": np.take_along_axis(adjusted.clip(max=1), ranks, axis=1)}


def unadjusted(data):
    """Each hypothesis is tested alone."""
    return {"p": data}


def holm(data, m):
    """The step-down procedure, which controls the familywise error rate."""
    scaled = np.sort(data, axis=1) * np.arange(m, 0, -1)
    return _restore_order(data, np.maximum.accumulate(scaled, axis=1))


def benjamini_hochberg(data, m):
    """The step-up procedure, which controls the false discovery rate."""
    scaled = np.sort(data, axis=1) * m / np.arange(1, m + 1)
    return _restore_order(data, np.minimum.accumulate(scaled[:, ::-1], axis=1)[:, ::-1])


def theory(method, measure, m, pi0):
    return {
        ("benjamini_hochberg", "fdr"): pi0 * ALPHA,
        ("unadjusted", "fwer"): 1 - (1 - ALPHA) ** round(pi0 * m),
    }.get((method, measure))
