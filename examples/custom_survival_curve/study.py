import numpy as np

TIMES = np.arange(2, 15) / 10


def generate(rng, size, n, shape):
    """Weibull survival times of n people, censored at a uniform time between 0 and 4."""
    survival, censoring = rng.weibull(shape, (size, n)), rng.uniform(0, 4, (size, n))
    return np.minimum(survival, censoring), survival <= censoring


def truth(shape):
    """The estimands are the probabilities of surviving beyond each time."""
    return dict(zip(TIMES, np.exp(-(TIMES**shape)), strict=True))


def kaplan_meier(data, n):
    """The product-limit estimate, with Greenwood's standard error."""
    times, is_event = data
    at_risk = n - times.argsort(axis=1).argsort(axis=1)
    events = is_event[..., None] & (times[..., None] <= TIMES)
    hazards = events / at_risk[..., None]
    estimate = (1 - hazards).prod(axis=1)
    variance = (hazards / np.maximum(at_risk - 1, 1)[..., None]).sum(axis=1)
    return {"estimate": estimate, "se": estimate * np.sqrt(variance)}


def exponential(data):
    """The maximum likelihood fit of a constant hazard, with the delta method's standard error."""
    times, is_event = data
    event_count = is_event.sum(axis=1, keepdims=True)
    hazard = TIMES * event_count / times.sum(axis=1, keepdims=True)
    return {"estimate": np.exp(-hazard), "se": np.exp(-hazard) * hazard / np.sqrt(event_count)}
