import numpy as np
import pandas as pd

LOG_HAZARD_RATIO = -0.5


def generate(rng, n, shape):
    """A trial of n patients in two equal arms, with Weibull survival times censored at time 2."""
    treated = np.arange(n) % 2
    time = (rng.exponential(size=n) / np.exp(LOG_HAZARD_RATIO * treated)) ** (1 / shape)
    return pd.DataFrame({"time": np.minimum(time, 2), "event": time < 2, "treated": treated})


def truth():
    """The estimand is the log hazard ratio of the treatment."""
    return LOG_HAZARD_RATIO


def exponential(data):
    """The maximum likelihood fit of a constant hazard in each arm: events over time at risk."""
    events = np.bincount(data["treated"], data["event"])
    rates = events / np.bincount(data["treated"], data["time"])
    return {"estimate": np.log(rates[1] / rates[0]), "se": np.sqrt(np.sum(1 / events))}
