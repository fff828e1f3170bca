"""Each estimator takes one sample, and gives one number."""

import numpy as np


def trimmed(data, trim):
    cut = int(trim * len(data))
    return np.sort(data)[cut : len(data) - cut].mean()


def variation(data):
    return data.std() / data.mean()
