"""Variance shares, compared with the analysis of variance of statsmodels."""

from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest
from statsmodels.formula.api import ols
from statsmodels.stats.anova import anova_lm

from simstat.studies.custom.report import build_section
from simstat.study_results.variance_decomposition import decompose_variance

FACTORS = ["a", "b", "c"]
TERMS = [*FACTORS, *map(":".join, combinations(FACTORS, 2))]


def make_result_rows(seed, signal=1.0, dropped_count=0):
    rng = np.random.default_rng(seed)
    cells = pd.DataFrame(product([1, 2, 5], ["x", "y", "z"], [0.1, 0.2, 0.3, 0.4]), columns=FACTORS)
    cells = cells.drop(rng.choice(len(cells), dropped_count, replace=False))
    mcse = rng.uniform(0.1, 0.3, len(cells))
    mean = 0.4 * cells["a"] + (cells["b"] == "y") * (1 + 5 * cells["c"])
    rows = cells.assign(method="m", measure="bias", mcse=mcse, replications=100)
    return rows.assign(estimate=1e6 + signal * mean + mcse * rng.normal(size=len(cells)))


def compute_shares(rows, factors=FACTORS):
    return decompose_variance(rows, factors, ["method"]).set_index("term")["share"]


@pytest.mark.parametrize("dropped_count", [0, 1, 3])
@pytest.mark.parametrize("seed", range(3))
def test_shares_match_noise_corrected_type_two_anova(seed, dropped_count):
    rows = make_result_rows(seed, dropped_count=dropped_count)
    fit = ols("I(estimate - 1e6) ~ (C(a) + C(b) + C(c)) ** 2", rows).fit()
    anova = anova_lm(fit, typ=2).rename(index=lambda term: term.replace("C(", "").replace(")", ""))
    noise = (rows["mcse"] ** 2).mean()
    total = fit.centered_tss - (len(rows) - 1) * noise
    expected = ((anova["sum_sq"] - anova["df"] * noise).clip(lower=0) / total)[TERMS]
    assert list(compute_shares(rows).index) == TERMS
    np.testing.assert_allclose(compute_shares(rows), expected, atol=1e-7)


def test_pure_noise_has_no_shares():
    assert (
        sum(compute_shares(make_result_rows(seed, signal=0)).notna().any() for seed in range(100))
        <= 4
    )


def test_confounded_factors_have_no_share():
    rows = make_result_rows(0).assign(twin=lambda rows: 2 * rows["a"])
    shares = compute_shares(rows, [*FACTORS, "twin"])
    assert shares[["a", "twin"]].isna().all() and shares["b:c"] > 0


def test_single_factor_gives_empty_table():
    assert decompose_variance(
        make_result_rows(0).query("a == 1 and b == 'x'"), FACTORS, ["method"]
    ).empty


def test_study_reports_effects_table_and_finding(study, tmp_path):
    (tmp_path / "study.py").write_text(
        "def generate(rng, size, a, b): return rng.normal(3 * a + b, 1, size)\n"
        "def truth(): return 0\n"
        "def f(data): return data\n"
    )
    results = study(
        kind="custom", batch=True, factors={"a": [0, 1], "b": [0, 1]}, replications=4000
    )
    effect_rows = results.details["effects"]
    assert list(effect_rows) == ["method", "measure", "term", "share"]
    bias = effect_rows[effect_rows["measure"] == "bias"]
    np.testing.assert_allclose(bias["share"], [0.9, 0.1, 0], atol=0.01)
    assert effect_rows.loc[effect_rows["measure"] == "variance", "share"].isna().all()
    text = " ".join(finding.text for finding in build_section(results).findings)
    assert "The bias of f depends mostly on a, which explains 90%" in text
