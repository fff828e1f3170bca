"""Measures across estimands, against a plain NumPy computation and against theory."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

from simstat.core.errors import SimstatError
from simstat.studies.custom.report import build_section
from simstat.studies.custom.report.common_successes import rank_methods
from simstat.studies.custom.report.view import ResultsView

TRUTH = np.array([-1.0, 0.0, 0.0, 1.0, 2.0, 3.0])
ACROSS = ["integrated_mse", "total_mse", "simultaneous_coverage", "fwer", "fdr", "average_power"]
BASE_CODE = """
import numpy as np
from scipy.special import ndtr
def truth(m=40, pi0=0.5): return np.where(np.arange(m) < pi0 * m, 0, 3.0)
def generate(rng, m=40, pi0=0.5): return rng.normal(truth(m, pi0))
def _p(z): return 2 * ndtr(-abs(z))
"""
BATCH_CODE = BASE_CODE.replace(
    "generate(rng, m=40, pi0=0.5): return rng.normal(truth(m, pi0))",
    "generate(rng, size, m=40, pi0=0.5): return rng.normal(truth(m, pi0), size=(size, m))",
)


def select_across(results, **labels):
    rows = results.table[results.mask_across_rows(results.table)]
    assert (rows["estimand"] == "all").all()
    for column, value in labels.items():
        rows = rows[rows[column] == value]
    return rows.set_index("measure")


def compute_plain_values(estimates, rejected, is_null):
    """Return each measure's value in each replication that has every estimate."""
    values = {name: [] for name in ACROSS}
    for estimate, decisions in zip(estimates, rejected, strict=True):
        false_count = sum(decisions[is_null])
        row = [
            np.mean((estimate - TRUTH) ** 2),
            np.sum((estimate - TRUTH) ** 2),
            all(abs(estimate - TRUTH) <= norm.ppf(0.975)),
            false_count > 0,
            false_count / max(sum(decisions), 1),
            np.mean(decisions[~is_null]),
        ]
        for name, value in zip(ACROSS, row, strict=True):
            values[name].append(np.nan if np.isnan(estimate).any() else value)
    return pd.DataFrame(values, dtype=float)


@pytest.mark.parametrize(
    ("null", "is_null", "reject"),
    [
        ({}, TRUTH == 0, lambda z: abs(z) > norm.ppf(0.975)),
        ({"null_value": 1}, TRUTH == 1, lambda z: abs(z - 1) > norm.ppf(0.975)),
        ({"null_region": {"at_most": 0}}, TRUTH <= 0, lambda z: z > norm.ppf(0.95)),
        (
            {"null_scenarios": {"estimand": ["b", "all"]}},
            np.isin(range(6), [1, 5]),
            lambda z: abs(z) > norm.ppf(0.975),
        ),
    ],
)
def test_measures_equal_plain_computation(study, tmp_path, null, is_null, reject):
    """One estimand is named `all`, and one method lacks single estimates."""
    rng = np.random.default_rng(5)
    plain = rng.normal(TRUTH, size=(300, 6))
    estimates = {
        "plain": plain,
        "holes": np.where(rng.random((300, 6)) < 0.03, np.nan, 0.8 * plain),
    }
    index = pd.MultiIndex.from_product([range(300), [*"abcde", "all"]], names=["id", "term"])
    frames = [
        pd.DataFrame({"estimate": v.ravel(), "truth": np.tile(TRUTH, 300)}, index).assign(method=k)
        for k, v in estimates.items()
    ]
    pd.concat(frames).assign(se=1.0).to_csv(tmp_path / "results.csv")
    results = study(
        kind="estimates", data={"file": "results.csv"}, truth="truth", reference="plain",
        columns={"estimand": "term", "replication": "id"}, **null,
    )  # fmt: skip
    expected = {k: compute_plain_values(v, reject(v), is_null) for k, v in estimates.items()}
    for method, values in expected.items():
        rows = select_across(results, method=method).loc[ACROSS]
        np.testing.assert_allclose(rows["estimate"], values.mean(), rtol=1e-12)
        np.testing.assert_allclose(rows["mcse"], values.sem(), rtol=3e-3)  # rates divide by R
        assert (rows["failures"] == values.isna().sum()).all()
        assert (rows["low"] < rows["estimate"]).all() and (rows["estimate"] < rows["high"]).all()
    differences = results.differences.set_index("measure").loc[ACROSS]
    paired = expected["holes"] - expected["plain"]
    np.testing.assert_allclose(differences["estimate"], paired.mean(), rtol=1e-9)
    np.testing.assert_allclose(differences["mcse"], paired.sem(), rtol=1e-6)
    common = results.details["common"].query("method == 'plain'").set_index("measure").loc[ACROSS]
    np.testing.assert_allclose(common["estimate"], expected["plain"][paired.notna()].mean())
    assert {"integrated_mse", "average_power"} <= set(results.details["rankings"]["measure"])
    assert len(results.select_rows("bias").query("estimand == 'all'")) == 2


def test_false_discovery_rate_agrees_with_theory(custom_study):
    code = """
        def bh(data, m):
            p = _p(data)
            is_small = np.sort(p) <= 0.05 * np.arange(1, m + 1) / m
            count = (is_small * np.arange(1, m + 1)).max(axis=1, keepdims=True)
            return {"p": p, "reject": p <= 0.05 * count / m}
        def bonferroni(data, m): return {"p": np.minimum(1, m * _p(data))}
        def theory(method, measure, estimand, m, pi0):
            if measure == "rejection_rate" or method == "bonferroni" and measure == "fdr":
                return {str(j + 1): None for j in range(m)}[estimand]
            power = ndtr(3 - 2.8070338) + ndtr(-3 - 2.8070338)
            return {
                ("bh", "fdr"): pi0 * 0.05,
                ("bonferroni", "fwer"): 1 - (1 - 0.05 / m) ** (pi0 * m),
                ("bonferroni", "average_power"): power,
            }.get((method, measure))
    """
    factors = {"m": 10, "pi0": [0, 0.6, 1]}
    results = custom_study(code, BATCH_CODE, batch=True, replications=5000, factors=factors)
    assert results.table["verdict"].value_counts().drop("").to_dict() == {"agrees": 8}
    assert "average_power" not in select_across(results, pi0=1).index
    assert (select_across(results, pi0=0).loc[["fdr", "fwer"], "estimate"] == 0).all()
    assert "false discover" in build_section(results).headline


def test_return_formats_give_equal_measures(custom_study, replication_table):
    code = """
        import pandas as pd
        def array(data): return {"p": _p(data)}
        def series(data): return {"p": pd.Series(_p(data)).sort_values()}
        def frame(data): return pd.DataFrame({"p": _p(data)})
        def nested(data): return {j + 1: {"p": p} for j, p in enumerate(_p(data))}
        def decisions(data): return {"reject": _p(data) <= 0.05}
        def raises(data):
            if data[0] > 1: raise ValueError
            return array(data) if data[1] > 0 else nested(data)
    """
    results = custom_study(code, BASE_CODE, replications=30, factors={"pi0": 0.9})
    estimates = select_across(results).pivot(columns="method", values="estimate")
    assert len(estimates) == 3 and estimates.shape[1] == 6
    assert estimates.drop(columns="raises").eq(estimates["array"], axis=0).all(axis=None)
    p = replication_table().pivot(index=["replication", "estimand"], columns="method", values="p")
    assert p["raises"].dropna().eq(p["array"][p["raises"].notna()]).all()
    failure_count = p["raises"].isna().sum() / 40
    ranks = rank_methods(ResultsView(results)).set_index("measure")["Rank"]
    assert ranks["average_power"].isna().all() and ranks["fdr"].notna().all()
    assert 0 < failure_count == select_across(results, method="raises").loc["fdr", "failures"]


def test_method_in_r(custom_study, file_writer, rscript):
    file_writer(
        "tests.R", 'holm <- function(data) list(p = p.adjust(2 * pnorm(-abs(data)), "holm"))'
    )
    code = """
        def plain(data):
            order = _p(data).argsort()
            is_rejected = np.cumprod(_p(data)[order] <= 0.05 / np.arange(40, 0, -1))
            return {"reject": is_rejected[order.argsort()]}
    """
    methods = {"plain": {}, "holm": {"code": "tests.R"}}
    results = custom_study(code, BASE_CODE, replications=20, methods=methods)
    estimates = select_across(results).pivot(columns="method", values="estimate")
    assert estimates["holm"].equals(estimates["plain"]) and estimates["holm"]["average_power"] > 0


def test_nulls_may_vary_by_replication(custom_study, replication_table):
    code = """
        import numpy as np
        def generate(rng):
            means = 3.0 * (rng.random(40) < 0.05)
            return means, rng.normal(means)
        def truth(data): return data[0]
        def bound(data): return {"lower": data[1] - 1.645}
    """
    results = custom_study("", code.replace("\n        ", "\n"), replications=60, null_value=1)
    table = replication_table()
    powers = (table["lower"] > 1)[table["truth"] > 1].groupby(table["replication"]).mean()
    row = select_across(results).loc["average_power"]
    assert row["estimate"] == pytest.approx(powers.mean())
    assert row["replications"] == len(powers) < 60


def test_method_without_some_estimand_gets_no_estimate(custom_study):
    code = """
        def full(data): return data
        def part(data): return {"1": data[:, 0], "2": data[:, 1]}
    """
    results = custom_study(code, BATCH_CODE, batch=True, factors={"m": 3})
    assert select_across(results, method="part")["estimate"].isna().all()
    assert list(select_across(results, method="full").index) == ["integrated_mse", "total_mse"]


def test_blocks_merge_and_outliers_are_unstable(custom_study):
    code = "def plain(data): return data\ndef ratio(data): return data / data[:, :1]"
    results = custom_study(code, BATCH_CODE, batch=True, replications=50_100, factors={"m": 3})
    row = select_across(results, method="plain").loc["total_mse"]
    assert row["replications"] == 50_100 and abs(row["estimate"] - 3) < 4 * row["mcse"]
    assert row["mcse"] == pytest.approx((6 / 50_100) ** 0.5, rel=0.03)
    assert select_across(results, method="ratio").loc["total_mse", "verdict"] == "unstable"


def test_returned_key_with_the_name_of_a_measure(custom_study):
    results = custom_study("def scalar(data): return {'fdr': 5 + data[0]}")
    assert "fdr" not in results.measures and "mean of fdr" in build_section(results).headline
    code = "def vector(data): return {'p': _p(data), 'fdr': data}"
    results = custom_study(code, BATCH_CODE, batch=True, factors={"m": 4})
    assert (len(results.select_rows("mean_fdr")), len(results.select_rows("fdr"))) == (4, 1)


def test_solve_for_average_power(custom_study):
    code = """
        def generate(rng, size, shift): return rng.normal(truth(shift), size=(size, 4))
        def truth(shift): return np.array([0, 0, shift, shift])
        def raw(data): return {"p": ndtr(-data)}
    """
    goal = {"for": "shift", "between": [1.5, 4.5], "measure": "average_power", "target": 0.8}
    results = custom_study(code, BASE_CODE, batch=True, replications=4000, solve=goal)
    ((estimate, mcse),) = results.details["solved"][["estimate", "mcse"]].to_numpy()
    assert abs(estimate - norm.ppf(0.95) - norm.ppf(0.8)) < 4 * mcse
    assert "average power of raw reaches 80% with shift" in build_section(results).headline


def test_estimand_axis_needs_numeric_names(custom_study):
    code = "def truth(): return {'0.5': 1, 'late': 1}\ndef pair(data): return data[:2]"
    with pytest.raises(SimstatError, match="must be a number, but one is 'late'"):
        custom_study(code, estimand_axis="time", replications=3)
