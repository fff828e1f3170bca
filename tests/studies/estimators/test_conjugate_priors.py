import numpy as np
import pytest
from scipy import stats

from simstat.core.errors import ConfigError
from simstat.studies.estimators.conjugate_priors import create_posterior_estimate
from simstat.studies.estimators.report import build_section
from simstat.studies.estimators.samples import Samples

GRID = (np.arange(100_000) + 0.5) / 100_000


@pytest.mark.parametrize(
    ("prior", "prior_density", "create_likelihood", "grid", "x"),
    [
        ({"a": 2, "b": 5}, stats.beta(2, 5), stats.bernoulli, GRID, [1, 1, 0]),
        ({"shape": 3, "rate": 2}, stats.gamma(3, scale=0.5), stats.poisson, 10 * GRID, [4, 0, 1]),
        (
            {"mean": 4, "sd": 0.5},
            stats.norm(4, 0.5),
            lambda mu: stats.norm(mu, 2),
            10 * GRID,
            [9, 5],
        ),
    ],
)
def test_estimates_match_numerical_posterior(prior, prior_density, create_likelihood, grid, x):
    x, likelihood = np.array(x, float)[:, None], create_likelihood(grid)
    log_likelihood = (likelihood.logpdf if "sd" in prior else likelihood.logpmf)(x).sum(axis=0)
    posterior = prior_density.pdf(grid) * np.exp(log_likelihood)
    mode, mean = (create_posterior_estimate(prior, flag, 4.0)(Samples(x)) for flag in (True, False))
    assert mode == pytest.approx(grid[posterior.argmax()], abs=1e-4)
    assert mean == pytest.approx(np.average(grid, weights=posterior), abs=1e-4)


def test_mode_of_jeffreys_posterior_stays_in_unit_interval():
    estimate = create_posterior_estimate({"a": 0.5, "b": 0.5}, True, np.nan)
    assert list(estimate(Samples(np.array([[0.0, 1.0]])))) == [0, 1]


def test_bayes_estimators_agree_with_theory_where_conjugate(study):
    priors = [
        {"name": "beta", "a": [0.5, 2], "b": [0.5, 3]},
        {"name": "gamma", "shape": [0.3, 2], "rate": 1.5},
        {"name": "normal", "mean": 1, "sd": 0.7},
    ]
    results = study(
        kind="estimators",
        replications=5000,
        distribution=[{"name": "bernoulli", "p": 0.3}, "poisson", {"name": "normal", "sd": 2}],
        m=[1, 6],
        methods={name: {"prior": priors} for name in ("map", "posterior_mean")},
    )
    rows = results.select_rows("bias", "variance", "mse")
    assert len(rows) == 3 * 2 * 2 * 7
    assert set(rows["verdict"]) == {"agrees"}
    selected = rows.query("method == 'map' and prior == 'beta(2, 3)' and m == 6")
    assert list(selected["theory"][:2]) == pytest.approx([2.8 / 9 - 0.3, 6 * 0.21 / 81])


@pytest.mark.parametrize(
    ("method", "message"),
    [
        ({}, "methods.map.prior: is missing"),
        ({"prior": {"name": "beta", "a": 2}}, "a beta prior needs a and b"),
        ({"prior": {"name": "beta", "a": 0, "b": 1}}, "prior.a: needs a number"),
        ({"prior": {"name": "beta", "a": 2, "b": 2}}, "needs a bernoulli distribution"),
    ],
)
def test_invalid_prior_raises_actionable_error(study, method, message):
    with pytest.raises(ConfigError, match=message):
        study(kind="estimators", methods={"map": method})


def test_headline_says_where_prior_lowers_error(study):
    methods = {"mean": {}, "map": {"prior": {"name": "beta", "a": 2, "b": 2}}}
    distribution = {"name": "bernoulli", "p": [0.02, 0.5]}
    headline = build_section(
        study(kind="estimators", distribution=distribution, m=10, methods=methods)
    ).headline
    assert headline.startswith(
        "The sample mean has a lower mean squared error than the MAP estimate at p = 0.02, "
        "and a higher one at p = 0.5."
    )
