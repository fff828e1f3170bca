"""User-defined measures and their bootstrap MCSEs."""

import numpy as np
import pandas as pd
import pytest

from simstat import ConfigError, SimstatError

CODE = """
def mean(data):
    with open("calls.txt", "a") as calls:
        calls.write(".")
    return {"estimate": data.mean(), "se": 0.3, "first": data[0] if data[1] > 0 else np.nan}
def half(data): return data[:5].mean()
def mean_error(estimate, truth): return np.mean(estimate - truth)
def median_first(first, n=10): return np.median(first) * n / 10
def covers(lower, upper, truth): return np.mean((lower <= truth) & (truth <= upper))
def broken(estimate): return estimate[:2]
def lacking(frist): return 0
"""


def test_bootstrap_mcse_of_mean_matches_formula(custom_study, result_row):
    results = custom_study(
        CODE, measures=["mean_error", "covers"], reference="half", replications=500
    )
    mean_error, bias = (
        result_row(results, "mean_error", method="half"),
        result_row(results, "bias", method="half"),
    )
    paired = results.differences.set_index("measure")
    for actual, expected in ((mean_error, bias), (paired.loc["mean_error"], paired.loc["bias"])):
        assert actual["estimate"] == pytest.approx(expected["estimate"])
        assert actual["mcse"] == pytest.approx(expected["mcse"], rel=4 / np.sqrt(2 * 400))
    assert result_row(results, "covers")["estimate"] == result_row(results, "coverage")["estimate"]


def test_user_measure_counts_missing_values_and_has_target(
    custom_study, result_row, replication_table
):
    results = custom_study(CODE, measures={"median_first": {"target": 1}}, factors={"n": 20})
    first = replication_table().query("method == 'mean'")["first"].dropna()
    actual = result_row(results, "median_first")
    assert actual["estimate"] == pytest.approx(2 * first.median())
    assert (actual["replications"], actual["failures"]) == (len(first), 250 - len(first))
    assert results.get_measure("median_first").target == 1


def test_adding_or_editing_measure_reuses_cached_calls(custom_study, result_row, tmp_path):
    custom_study(CODE)
    calls = (tmp_path / "calls.txt").read_text()
    before = result_row(custom_study(CODE, measures=["mean_error"]), "mean_error", method="mean")
    edited = custom_study(CODE.replace("- truth)", "- truth) + 1"), measures=["mean_error"])
    assert result_row(edited, "mean_error", method="mean")["estimate"] == before["estimate"] + 1
    assert len((tmp_path / "calls.txt").read_text()) <= len(calls) + 2 * 2  # two samples of 1%


@pytest.mark.parametrize(
    ("name", "error_type", "message"),
    [
        ("mean_eror", ConfigError, "Did you mean 'mean_error'"),
        ({"rmse": {"code": ":covers"}}, ConfigError, "computes itself"),
        ("broken", SimstatError, "must return one number"),
        ("lacking", SimstatError, "Did you mean 'first'"),
    ],
)
def test_invalid_measure_raises_error(custom_study, name, error_type, message):
    with pytest.raises(error_type, match=message):
        custom_study(CODE, measures=[name], replications=20)


def test_estimates_study_accepts_user_measures(study, file_writer, tmp_path):
    estimate = np.random.default_rng(1).normal(size=200)
    pd.DataFrame({"estimate": estimate}).to_csv(tmp_path / "fits.csv", index=False)
    file_writer("mine.py", "def worst(estimate): return abs(estimate).max()")
    measures = {"worst": {"code": "mine.py"}}
    results = study(kind="estimates", data={"file": "fits.csv"}, measures=measures)
    assert results.select_rows("worst")["estimate"].item() == pytest.approx(abs(estimate).max())


def test_measure_list_may_mix_names_and_mappings(custom_study):
    results = custom_study(
        CODE, measures=["mean_error", {"covers": {"target": 0.95}}], replications=20
    )
    assert {"mean_error", "covers"} <= set(results.table["measure"])
    assert results.get_measure("covers").target == 0.95


def test_sample_extreme_has_no_bootstrap_mcse(custom_study):
    code = """
        def first(data): return data[0]
        def second(data): return data[1]
        def largest(estimate): return estimate.max()
        def spread(estimate): return np.ptp(estimate)
        def quantile(estimate): return np.quantile(estimate, 0.9)
        def discrete(estimate): return np.median(np.floor(estimate))
        """
    measures = ["largest", "spread", "quantile", "discrete"]
    results = custom_study(code, measures=measures, reference="first", replications=101)
    for rows in (results.table, results.differences):
        rows = rows[rows["measure"].isin(measures)]
        assert rows["estimate"].notna().all() and set(rows["measure"]) == set(measures)
        assert rows["mcse"].isna().equals(rows["measure"].isin(["largest", "spread"]))
