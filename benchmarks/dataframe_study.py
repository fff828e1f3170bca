"""A custom study whose methods are so cheap that simstat's cost for each call shows."""

import pandas as pd


def generate(rng, n, p):
    return pd.DataFrame({f"x{index}": rng.standard_normal(n) for index in range(p)})


def truth():
    return 0


def t_test(data):
    x = data["x0"].to_numpy()
    return {"estimate": x.mean(), "se": x.std(ddof=1) / len(x) ** 0.5, "df": len(x) - 1}


def known_sd(data):
    x = data["x0"].to_numpy()
    return {"estimate": x.mean(), "se": len(x) ** -0.5}
