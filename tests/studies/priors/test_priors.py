import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize
from scipy.stats import laplace, norm

from simstat.core.cell import Block
from simstat.core.errors import SimstatError
from simstat.populations.prior import draw_weights
from simstat.studies.priors import posterior, simulation
from simstat.studies.priors.report import build_section
from simstat.studies.priors.report.figures import build_figures

LAMBDA_GRID = {"lambda": ["map", {"from": 0.01, "to": 10, "num": 4, "scale": "log"}]}


@pytest.fixture
def priors_study(study):
    return lambda **settings: study({"kind": "priors", "n": 30, "p": 20, **settings})


@pytest.mark.parametrize(
    ("method", "prior", "density"),
    [("ols", "gaussian", None), ("ridge", "gaussian", norm), ("lasso", "laplace", laplace)],
)
def test_each_fit_maximises_its_log_posterior(priors_study, method, prior, density):
    prior = {"name": prior, "tau": 0.4}
    results = priors_study(p=6, noise_sd=1.5, prior=prior, methods=[method], replications=1)
    rng = Block(results.cells[0], 0, 1).create_rng()
    w, x = draw_weights(rng, prior, (1, 6))[0], rng.standard_normal((30, 6))
    y = x @ w + rng.normal(0, 1.5, 30)

    def compute_negative_log_posterior(signed_parts):
        """Take w as positive and negative parts, in which the Laplace density is smooth."""
        log_likelihood = norm.logpdf(y, x @ (signed_parts[:6] - signed_parts[6:]), 1.5).sum()
        return -log_likelihood - (density.logpdf(signed_parts, scale=0.4).sum() if density else 0)

    optimum = minimize(
        compute_negative_log_posterior,
        np.full(12, 0.1),
        jac="3-point",
        bounds=[(0, None)] * 12,
        tol=1e-15,
    ).x
    expected_weights = optimum[:6] - optimum[6:]
    np.testing.assert_allclose(results.details["weights"]["estimate"], expected_weights, atol=1e-6)
    estimates = results.table.set_index("measure")["estimate"]
    assert estimates["coefficient_mse"] == pytest.approx(
        np.sum((expected_weights - w) ** 2), rel=1e-5
    )
    assert estimates["norm"] == pytest.approx(np.linalg.norm(expected_weights), rel=1e-5)
    assert estimates["zero_share"] == np.mean(expected_weights == 0)
    jittered = np.random.default_rng(0).normal(0, 0.1, (200_000, 6)) @ expected_weights
    assert estimates["sensitivity"] == pytest.approx(
        np.mean(jittered**2), rel=4 * np.sqrt(2 / 200_000)
    )


def test_ridge_risk_is_minimal_at_implied_lambda(priors_study):
    results = priors_study(methods=["ridge"], replications=3000)
    rows = results.table.set_index("measure")
    assert rows["theory"]["risk_slope"] == 0
    assert (rows["low"][["excess_risk_half", "excess_risk_double"]] > 0).all()
    assert set(rows["verdict"].drop(["norm", "excess_risk"])) == {"agrees"}
    assert results.details["implied"]["implied"].tolist() == [pytest.approx(4 / (30 * 0.25))]
    assert "best at the λ that the prior implies" in build_section(results).headline


def test_incorrect_implied_lambda_disagrees(priors_study, monkeypatch):
    original_function = simulation.compute_implied_lambda
    monkeypatch.setattr(
        simulation, "compute_implied_lambda", lambda *args: 2 * original_function(*args)
    )
    results = priors_study(methods=["ridge"], correlation=0.5, replications=3000)
    assert set(results.select_rows("risk_slope", "credible_coverage")["verdict"]) == {"disagrees"}
    assert "disagree with theory" in build_section(results).headline


def test_lambda_grid_agrees_with_theory_for_both_priors_and_p_above_n(priors_study):
    results = priors_study(
        n=16, p=[1, 6, 25], prior={"name": ["gaussian", "laplace"], "tau": 0.7},
        methods={"ols": {}, "ridge": LAMBDA_GRID}, reference="ols",
    )  # fmt: skip
    checked_rows = results.select_rows("coefficient_mse", "test_error", "sensitivity", "risk_slope")
    assert set(checked_rows["verdict"]) == {"agrees"}
    assert "disagrees" not in {*results.table["verdict"], *results.differences["verdict"]}
    risks = results.select_rows("coefficient_mse").query("prior == 'gaussian'")
    assert set(risks.loc[risks.groupby("p")["theory"].idxmin(), "lambda"]) == {"map"}


def test_excess_risk_baseline_is_implied_lambda_outside_grid(priors_study):
    grid_results = priors_study(methods={"lasso": {"lambda": [0.1, 1]}}, replications=200)
    baseline_risk = (
        priors_study(methods=["lasso"], replications=200)
        .select_rows("coefficient_mse")["estimate"]
        .item()
    )
    expected_excess = grid_results.select_rows("coefficient_mse")["estimate"] - baseline_risk
    np.testing.assert_allclose(grid_results.select_rows("excess_risk")["estimate"], expected_excess)


def test_laplace_map_is_sparse_but_does_not_minimise_risk(priors_study):
    results = priors_study(prior="laplace", methods=["ridge", "lasso"])
    ridge, lasso = results.select_rows("zero_share")["estimate"]
    assert ridge == 0 < 0.3 < lasso
    assert (results.select_rows("risk_slope")["low"] > 0).all()
    assert results.select_rows("credible_coverage")["high"].item() < 0.92
    assert "the prior implies" not in build_section(results).headline


@pytest.mark.parametrize("structure", ["equal", "ar1"])
def test_correlated_predictors_increase_least_squares_sensitivity(priors_study, structure):
    results = priors_study(p=8, correlation=0.99, structure=structure, methods=["ols", "ridge"])
    ols, ridge = results.select_rows("sensitivity")["estimate"]
    assert ols > 30 * ridge
    assert set(results.table.dropna(subset="theory")["verdict"]) == {"agrees"}


def test_least_squares_near_p_equal_n_is_unstable(priors_study):
    results = priors_study(n=10, p=[9, 10], methods=["ols", "ridge"], replications=300)
    assert results.select_rows("coefficient_mse")["verdict"].tolist() == ["unstable", "agrees"] * 2


def test_verdicts_tolerate_rounding_at_negligible_noise(priors_study):
    results = priors_study(
        p=3, noise_sd=[1e-6, 1e-15], prior={"tau": 1e4}, methods=["ols", "ridge"]
    )
    rows = results.select_rows("coefficient_mse", "excess_risk", "risk_slope").dropna(
        subset="theory"
    )
    assert "disagrees" not in set(rows["verdict"])


@given(st.integers(1, 7), st.integers(1, 7), st.integers(1, 6))
def test_posterior_variances_equal_diagonal_of_inverse(n, p, level_count):
    x, lambdas = np.random.default_rng(0).normal(size=(2, n, p)), np.geomspace(1e-3, 9, level_count)
    expected = [
        [np.diag(np.linalg.inv(design.T @ design + n * penalty * np.eye(p))) for penalty in lambdas]
        for design in x
    ]
    np.testing.assert_allclose(posterior.compute_unit_variances(x, lambdas), expected)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"methods": {"ridge": {"lambda": "auto"}}}, "or 'map'"),
        ({"methods": {"ridge": {"lambda": ["map", {"from": 0.5, "to": 2}]}}}, "'step' or 'num'"),
        ({"correlation": -0.5}, "cannot all have correlation"),
        ({"prior": {"tau": 1e-200}}, "Change its units"),
        ({"noise_sd": 0}, "noise_sd"),
    ],
)
def test_invalid_settings_raise_actionable_errors(priors_study, settings, message):
    with pytest.raises(SimstatError, match=message):
        priors_study(**settings)


@pytest.mark.parametrize(
    "settings",
    [
        {"methods": ["ols"], "p": 40},
        {"methods": {"lasso": {"lambda": [0, 1]}}, "replications": 1},
        {"methods": {"ols": {}, "ridge": LAMBDA_GRID, "lasso": {}}, "n": [10, 20, 40]},
        {"prior": [{"name": "gaussian", "tau": 1}, "laplace"], "jitter": [0.1, 1]},
    ],
)
def test_section_and_figures_build_for_varied_designs(priors_study, settings):
    report_section = build_section(results := priors_study(**{"replications": 20, **settings}))
    expected = "too few" if settings.get("replications") == 1 else "weights|ridge does best"
    assert re.search(expected, report_section.headline)
    assert {"risk", "shrinkage"} <= {figure.name for figure in build_figures(results)}


def test_non_normal_noise_has_exact_risk_but_no_exact_coverage(priors_study):
    noises = ["laplace", {"name": "student_t", "df": 3}]
    results = priors_study(
        p=5, noise=noises, methods={"ols": {}, "ridge": {}, "min_norm": {"features": 2}}
    )
    assert (
        results.select_rows("coefficient_mse")["verdict"].tolist()
        == ["agrees"] * 3 + ["unstable"] * 3
    )
    assert results.select_rows("credible_coverage")["theory"].isna().all()


def test_elastic_net_endpoints_equal_ridge_and_lasso(priors_study):
    methods = {"ridge": {}, "lasso": {}, "elastic_net": {"l1_ratio": [0, 1]}}
    for measure in ("coefficient_mse", "risk_slope"):
        rows = priors_study(methods=methods, replications=30).select_rows(measure)
        np.testing.assert_allclose(
            rows[["estimate", "theory"]][2:], rows[["estimate", "theory"]][:2]
        )
