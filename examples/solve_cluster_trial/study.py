import numpy as np
from scipy.special import stdtr


def generate(rng, clusters, people, icc, effect):
    """Two arms of clusters of people. Outcomes have variance 1, of which a share, the intraclass
    correlation, is common to a cluster."""
    shared = rng.normal(0, icc**0.5, (2, clusters, 1))
    own = rng.normal(0, (1 - icc) ** 0.5, (2, clusters, people))
    return shared + own + np.array([0, effect])[:, None, None]


def truth(effect):
    """The estimand is the difference between the arms."""
    return effect


def _t_test(arms):
    count = arms.shape[1]
    control, treated = arms.mean(axis=1)
    se = (arms.var(axis=1, ddof=1).sum() / count) ** 0.5
    return {"p": 2 * stdtr(2 * count - 2, -abs(treated - control) / se)}


def cluster_means(data):
    """A t test on the mean of each cluster, which is exact here."""
    return _t_test(data.mean(axis=2))


def individuals(data):
    """A t test on all the people, as if they were independent."""
    return _t_test(data.reshape(2, -1))
