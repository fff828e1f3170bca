"""The data settings that the regression kinds share."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate
from scipy.special import expit

from simstat.core.errors import SimstatError
from simstat.populations.factory import create_population
from simstat.populations.gaussian import build_covariance
from simstat.populations.predictors import Predictors

LINEAR_STUDIES = {
    "bias_variance": {"kind": "bias_variance", "function": "linear"},
    "cross_validation": {"kind": "cross_validation", "folds": 3, "intercept": False},
    "priors": {"kind": "priors"},
}
UNIFORM = {"predictors": "uniform", "x_range": [1, 4]}


def get_row(results, measure):
    (row,) = results.select_rows(measure).itertuples()
    return row


def assert_within_mcse(row, expected):
    assert abs(row.estimate - expected) < 4 * row.mcse < 0.25 * abs(expected)


@given(
    p=st.integers(1, 6),
    count=st.integers(1, 30),
    settings=st.sampled_from(
        [{}, {"correlation": 0.7}, {"correlation": -0.5, "structure": "ar1"}, UNIFORM]
    ),
)
def test_moment_matched_rows_have_exact_second_moments(p, count, settings):
    rows = Predictors({"p": p, **settings}).draw_moment_matched_rows(
        np.random.default_rng(0), count
    )
    expected = 0.75 * np.eye(p) + 2.5**2 if settings is UNIFORM else build_covariance(p, **settings)
    np.testing.assert_allclose(rows.T @ rows / len(rows), expected, atol=1e-10)


@pytest.mark.parametrize(
    ("settings", "variance"),
    [
        ({"function": "sin(2 * pi * x)", "x_range": [0, 1]}, 0.5),
        ({"function": "linear", "p": 3, "coefficients": [1, 2], "correlation": 0.5}, 7),
        ({"function": "linear", "p": 3, "coefficients": [1, 2], **UNIFORM}, 5 * 0.75),
        ({"function": "4 * x1 + x2^2", "predictors": "uniform"}, 16 / 3 + 4 / 45),
        ({"function": "x1 * x3", "correlation": 0.8, "structure": "ar1"}, 1 + 0.8**4),
    ],
)
def test_snr_sets_noise_variance(study, settings, variance):
    results = study(
        kind="bias_variance", snr=4, replications=20, methods={"knn": {"k": 2}}, **settings
    )
    assert get_row(results, "noise").theory == pytest.approx(variance / 4, rel=2e-3)
    assert_within_mcse(get_row(results, "noise"), variance / 4)


@pytest.mark.parametrize("kind", ["bias_variance", "cross_validation"])
def test_relative_risk_of_least_squares_depends_only_on_snr(study, kind):
    """E (ŵ − w)ᵀΣ(ŵ − w) = σ²p/(n − p − 1) for any Σ."""
    results = study(
        LINEAR_STUDIES[kind], n=30, p=5, correlation=0.6, snr=2, methods=["ols"], replications=600
    )
    row = get_row(results, "relative_risk")
    assert row.theory == pytest.approx(5 / 24 / 2)
    assert_within_mcse(row, 5 / 24 / 2)
    assert "disagrees" not in set(results.table["verdict"])


def test_snr_in_priors_uses_prior_mean_of_signal_variance(study):
    results = study(kind="priors", n=40, p=12, snr=3, methods=["ols", "ridge"], replications=1000)
    ols, ridge = results.select_rows("relative_risk").itertuples()
    noise_variance = 12 * 0.5**2 / 3
    assert ols.theory == pytest.approx(noise_variance * 12 / 27 / (0.5**2 * 10))
    assert_within_mcse(ols, ols.theory)
    assert_within_mcse(ridge, ridge.theory)
    assert results.details["implied"]["implied"].item() == pytest.approx(noise_variance / 10)


@pytest.mark.parametrize("kind", LINEAR_STUDIES)
def test_relative_risk_of_empty_fit_is_one(study, kind):
    results = study(
        LINEAR_STUDIES[kind], p=6, methods={"lasso": {"lambda": 1e6}}, replications=5, **UNIFORM
    )
    assert get_row(results, "relative_risk").estimate == pytest.approx(1)


def test_relative_risk_of_choice_is_excess_test_error_over_signal(study):
    results = study(
        LINEAR_STUDIES["cross_validation"],
        p=4,
        coefficients=[3, 4],
        snr=5,
        methods=["lasso"],
        replications=10,
    )
    excess = get_row(results, "test_error_min").estimate - 25 / 5
    assert get_row(results, "relative_risk_min").estimate == pytest.approx(excess / 25)


@pytest.mark.parametrize("kind", LINEAR_STUDIES)
def test_uniform_predictors_match_independent_simulation(study, kind):
    rng = np.random.default_rng(1)
    x, x_new = rng.uniform(1, 4, (2, 20_000, 12, 3))
    errors = np.linalg.solve(x.mT @ x, x.mT @ rng.normal(size=(20_000, 12, 1)))
    expected = 1 + np.mean((x_new @ errors) ** 2)
    results = study(
        LINEAR_STUDIES[kind], n=12, p=3, noise_sd=1, methods=["ols"], replications=2000, **UNIFORM
    )
    assert_within_mcse(get_row(results, "test_error"), expected)
    assert "disagrees" not in set(results.table["verdict"])


@pytest.mark.parametrize("kind", ["bias_variance", "cross_validation"])
def test_function_of_several_predictors_has_exact_values_on_fixed_design(study, kind):
    results = study(
        kind=kind,
        function="x1 * x2 + x1",
        p=3,
        correlation=0.4,
        design="fixed",
        n=40,
        test_points=128,
        methods={"knn": {"k": [1, 4]}, "ridge": {"lambda": 0.1}},
        replications=300,
    )
    for row in results.select_rows("test_error", "variance").itertuples():
        assert_within_mcse(row, row.theory)


def test_linear_fit_leaves_nonlinear_part_as_bias(study):
    """The best linear approximation of x2² on [−1, 1] is constant, and leaves 4/45."""
    results = study(
        kind="bias_variance",
        function="4x1 + x2^2",
        predictors="uniform",
        n=400,
        methods=["ols"],
        replications=50,
    )
    assert results.cells[0].settings["p"] == 2
    assert get_row(results, "bias_squared").estimate == pytest.approx(4 / 45, rel=0.01)


@pytest.mark.parametrize(
    "settings",
    [{"function": "2 * x1 - 3"}, {"p": 1, "coefficients": [2], "true_intercept": -3}],
)
def test_logistic_risks_on_uniform_predictors_match_quadrature(study, settings):
    results = study(
        kind="logistic", methods=["firth"], n=2000, replications=20, **UNIFORM, **settings
    )
    expected = integrate.quad(lambda x: expit(-abs(2 * x - 3)) / 3, 1, 4, points=[1.5])[0]
    assert get_row(results, "bayes_error_rate").estimate == pytest.approx(expected, abs=1e-4)
    assert expected < get_row(results, "error_rate").estimate < expected + 0.002
    assert "disagrees" not in set(results.table["verdict"])


def test_sobol_test_points_are_common_to_all_cells(study):
    results = study(kind="bias_variance", function="x1 * x2", n=[10, 20], replications=2)
    np.testing.assert_array_equal(*(create_population(cell).test_inputs for cell in results.cells))


def test_explicit_defaults_keep_random_numbers(study):
    settings = {**LINEAR_STUDIES["bias_variance"], "replications": 2}
    (implicit,) = study(settings).cells
    explicit, correlated = study(settings, predictors="gaussian", correlation=[0, 0.5]).cells
    assert implicit.stream_id == explicit.stream_id != correlated.stream_id


@pytest.mark.parametrize(
    ("kind", "settings", "message"),
    [
        ("priors", {"snr": 1, "noise_sd": 1}, "in place of noise_sd"),
        ("priors", {"noise_sd": "1 + x"}, "Give a number"),
        ("priors", {"x_range": [0, 1]}, "predictors: uniform"),
        ("priors", {"predictors": "uniform", "correlation": 0.5}, "only to Gaussian"),
        ("cross_validation", {"snr": 1, "coefficients": [0]}, "f is constant"),
        ("cross_validation", {"snr": 1, "model": "logistic"}, "no noise SD"),
        ("bias_variance", {"snr": 1, "function": "3"}, "f is constant"),
        ("bias_variance", {"correlation": 0.5}, "x1 to xp"),
        ("bias_variance", {"function": "x1 + x4", "p": 3}, "uses x4, but p is 3"),
        ("bias_variance", {"function": "x + x2"}, "both x and x2"),
        ("bias_variance", {"function": "log(x2)"}, "undefined or too large at x2 = -"),
        ("bias_variance", {"function": "x1", "coefficients": [1]}, "only to function: linear"),
        ("logistic", {"function": "x^2"}, "Write x1 for x"),
    ],
)
def test_invalid_data_settings_are_rejected(study, kind, settings, message):
    with pytest.raises(SimstatError, match=message):
        study(kind=kind, **settings)
