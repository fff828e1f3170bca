"""User code for the benchmarked studies."""

import numpy as np
import pandas as pd


def generate(rng, n, effect):
    return pd.DataFrame({"y": rng.normal(effect, 1, n)})


def truth(effect):
    return effect


def t_test(data):
    y = data["y"].to_numpy()
    return {"estimate": y.mean(), "se": y.std(ddof=1) / len(y) ** 0.5, "df": len(y) - 1}


def known_sd(data):
    y = data["y"].to_numpy()
    return {"estimate": y.mean(), "se": len(y) ** -0.5}


def typical_error(estimate, truth):
    return np.median(abs(estimate - truth))


def variation(data):
    return data.std() / data.mean()
