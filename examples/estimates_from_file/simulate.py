"""Writes results.csv, in the form that R or Stata would: a row for each data set and method."""

from pathlib import Path

import numpy as np

rng = np.random.default_rng(1)
lines = ["n,dataset,method,b,se"]
for n in (30, 120):
    for dataset in range(1, 201):
        # A randomised trial with an effect of 0.5, and a baseline that predicts the outcome.
        treated, baseline = np.arange(n) % 2, rng.normal(size=n)
        y = 0.5 * treated + 0.7 * baseline + rng.normal(size=n)
        for method, outcome, terms in (
            ("unadjusted", y, []),
            ("change", y - baseline, []),
            ("ancova", y, [baseline]),
        ):
            X = np.column_stack([treated, np.ones(n), *terms])
            b, (rss,), *_ = np.linalg.lstsq(X, outcome)
            se = np.sqrt(rss / (n - X.shape[1]) * np.linalg.inv(X.T @ X)[0, 0])
            lines.append(f"{n},{dataset},{method},{b[0]:.4f},{se:.4f}")
Path(__file__).with_name("results.csv").write_text("\n".join(lines) + "\n")
