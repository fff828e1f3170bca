from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from simstat.core.errors import ConfigError
from simstat.plotting.cached_render import render_figures
from simstat.populations.distributions import DEFAULT_PARAMETERS
from simstat.studies.estimators.methods import ESTIMATORS, Estimand, Estimator
from simstat.studies.estimators.report import build_section
from simstat.studies.estimators.report.figures import build_figures
from simstat.studies.estimators.report.tables import SOURCES, build_tables
from simstat.studies.estimators.samples import Samples, compute_jackknife_estimates

REFERENCE_ESTIMATORS = {
    "mean": np.mean,
    "median": np.median,
    "var_mle": np.var,
    "var_unbiased": lambda x: np.var(x, ddof=1),
    "var_min_mse": lambda x: np.var(x, ddof=-1),
    "sd": lambda x: np.std(x, ddof=1),
    "max": np.max,
    "rate": lambda x: 1 / np.mean(x),
}


def select_rows(results, **labels):
    table = results.table
    return table[(table[list(labels)] == list(labels.values())).all(axis=1)]


@given(st.sampled_from(sorted(ESTIMATORS)), st.integers(3, 12), st.integers(0, 999), st.booleans())
def test_estimates_and_jackknives_match_reference_implementation(name, m, seed, has_ties):
    x = np.random.default_rng(seed).lognormal(0, 3, (m, 4))
    x = np.ceil(x) if has_ties else x
    reference_estimate, estimate = REFERENCE_ESTIMATORS[name], ESTIMATORS[name].estimate
    expected_jackknife = [
        m * reference_estimate(column)
        - (m - 1) * np.mean([reference_estimate(np.delete(column, i)) for i in range(m)])
        for column in x.T
    ]
    np.testing.assert_allclose(
        estimate(Samples(x)), [reference_estimate(column) for column in x.T], rtol=1e-12
    )
    np.testing.assert_allclose(
        compute_jackknife_estimates(estimate, Samples(x)), expected_jackknife, rtol=1e-7, atol=1e-7
    )


def test_jackknife_supports_estimators_that_read_raw_values(study, monkeypatch):
    """The jackknife makes the square of the mean unbiased."""
    squared_mean = Estimator(
        "x", "", lambda samples: samples.x.mean(axis=0) ** 2, Estimand("", lambda d: d.mean**2)
    )
    monkeypatch.setitem(ESTIMATORS, "mean", squared_mean)
    methods = {"mean": {"correction": ["none", "jackknife"]}}
    bias = select_rows(
        study(kind="estimators", m=4, methods=methods, replications=5000), measure="bias"
    )
    assert (abs(bias["estimate"] - [0.25, 0]) < 4 * bias["mcse"]).all()
    x = np.random.default_rng(0).normal(size=(5, 3))
    sorted_x = np.sort(x, axis=0)
    corrected = compute_jackknife_estimates(lambda samples: samples.x.min(axis=0), Samples(x))
    np.testing.assert_allclose(corrected, sorted_x[0] - 0.8 * (sorted_x[1] - sorted_x[0]))


def test_all_estimators_agree_with_theory_on_all_distributions(study):
    corrections = {"correction": ["none", "jackknife", "bootstrap"], "draws": 5}
    results = study(
        kind="estimators",
        replications=5000,
        distribution=[
            *DEFAULT_PARAMETERS,
            {"name": "uniform", "low": 2, "high": 5},
            {"name": "normal", "mean": 1e9},
        ],
        m=[5, 6],
        methods=dict.fromkeys(ESTIMATORS, corrections),
        reference="var_unbiased",
    )
    for table in (results.table, results.differences):
        assert not (table["verdict"] == "disagrees").any()
    agreeing_rows = results.table[results.table["verdict"] == "agrees"]
    assert len(agreeing_rows) > 700
    assert set(agreeing_rows["method"]) == set(ESTIMATORS)


def test_result_table_includes_exact_biases(study):
    results = study(kind="estimators", distribution={"name": "normal", "sd": [1, 2]}, m=[2, 10])
    assert list(results.table.columns) == [
        "sd", "m", "method", "measure", "estimate", "mcse", "low", "high", "theory", "verdict",
        "replications", "failures",
    ]  # fmt: skip
    assert list(select_rows(results, measure="bias", sd=2, m=10)["theory"]) == pytest.approx(
        [0, -0.4, 0]
    )


@pytest.mark.parametrize("distribution", ["normal", "exponential", "bernoulli"])
def test_incorrect_variance_divisor_disagrees_with_theory(study, monkeypatch, distribution):
    faulty_estimator = replace(
        ESTIMATORS["var_unbiased"], estimate=lambda samples: samples.sum_of_squares / samples.m
    )
    monkeypatch.setitem(ESTIMATORS, "var_unbiased", faulty_estimator)
    results = study(kind="estimators", distribution=distribution, m=10, replications=20_000)
    assert list(select_rows(results, measure="bias")["verdict"]) == [
        "agrees",
        "agrees",
        "disagrees",
    ]


@pytest.mark.parametrize(
    ("p", "replications", "allowed_verdicts"),
    [(0.5, 1000, ()), (0, 50, ()), (0.5, 10, ["inconclusive"]), (0.001, 100, ["inconclusive"])],
)
def test_degenerate_errors_never_disagree(study, p, replications, allowed_verdicts):
    """A short run may draw only one distinct value, which cannot test a variance."""
    for seed in range(25):
        distribution = {"name": "bernoulli", "p": p}
        results = study(
            kind="estimators", distribution=distribution, m=2, replications=replications, seed=seed
        )
        assert set(select_rows(results, measure="variance")["verdict"]) <= {
            "agrees",
            *allowed_verdicts,
        }
        assert not (results.table["verdict"] == "disagrees").any()


def test_cauchy_mean_is_unstable_and_reports_median_error(study):
    results = study(kind="estimators", distribution=["normal", "cauchy"], m=11, methods=["mean"])
    assert set(select_rows(results, distribution="normal")["verdict"]) == {"agrees"}
    cauchy_rows = select_rows(results, distribution="cauchy").set_index("measure")
    assert list(cauchy_rows["verdict"]) == ["unstable"] * 4 + ["agrees", "", ""]
    # The mean of Cauchy values is Cauchy, with quartiles at ±1.
    for measure, expected in (("estimate_iqr", 2), ("median_absolute_error", 1)):
        assert (
            abs(cauchy_rows["estimate"][measure] - expected)
            < 4 * cauchy_rows["mcse"][measure]
            < expected / 2
        )
    report_section = build_section(results)
    assert "unstable" in report_section.headline
    assert "median_error" in next(build_tables(results)).measures


def test_bias_is_nan_when_target_variance_is_infinite(study):
    results = study(kind="estimators", distribution="cauchy", m=5, methods=["var_mle"])
    assert select_rows(results, measure="bias")["estimate"].isna().all()
    assert set(results.table.query("measure != 'estimate_iqr'")["verdict"]) == {"unstable"}


def test_mle_bias_has_log_log_slope_minus_one(study):
    results = study(kind="estimators", m=[2, 4, 8, 16], methods=["var_mle"], replications=50_000)
    slope = SOURCES["consistency"](results).set_index("measure").loc["bias"]
    assert abs(slope["estimate"] + 1) < 4 * slope["mcse"] < 0.1


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"m": [1, 5]}, "m: var_mle needs m of 2 or more, not 1"),
        ({"methods": ["max"]}, "needs a distribution with an upper end"),
        ({"distribution": {"name": "normal", "rate": 2}}, "normal has no 'rate'"),
        ({"distribution": {"name": "uniform", "low": 3}}, "must be above low"),
        ({"distribution": "gaussian"}, "Did you mean 'normal'"),
        ({"distribution": "gamma"}, "gamma needs a"),
        ({"distribution": {"name": "gamma", "a": 2, "rate": 1}}, "It takes a, loc, scale"),
        ({"distribution": {"name": "gamma", "a": [1, -1]}}, "gamma is not defined at a = -1"),
        ({"methods": ["maen"]}, "methods.maen: unknown method. Did you mean 'mean'"),
    ],
)
def test_invalid_settings_raise_actionable_errors(study, settings, message):
    with pytest.raises(ConfigError, match=message):
        study(settings, kind="estimators")


@pytest.mark.parametrize(
    "settings",
    [
        {"m": 5},
        {"m": 5, "replications": 1},
        {"m": [3, 9], "distribution": {"name": "bernoulli", "p": 0}},
        {"m": 5, "distribution": "cauchy", "methods": ["var_mle"]},
    ],
)
def test_degenerate_studies_build_section_and_figures(study, settings):
    report_section = build_section(results := study(settings, kind="estimators"))
    assert report_section.headline.endswith(".")
    assert render_figures([*build_figures(results)], ["svg"])
