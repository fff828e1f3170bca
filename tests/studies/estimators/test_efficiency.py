from dataclasses import replace

import numpy as np
import pytest
from scipy import integrate, stats

from simstat.core.cell import Method
from simstat.populations.distribution_factory import get_distribution
from simstat.studies.estimators.efficiency import compute_cramer_rao_bound
from simstat.studies.estimators.methods import ESTIMATORS


@pytest.mark.parametrize(
    ("settings", "method", "create_distribution", "value"),
    [
        ({"name": "normal", "sd": 2}, "var_unbiased", lambda v: stats.norm(0, v**0.5), 4),
        (
            {"name": "exponential", "rate": 2},
            "var_unbiased",
            lambda v: stats.expon(0, v**0.5),
            0.25,
        ),
        ({"name": "student_t", "df": 4}, "mean", lambda mean: stats.t(4, mean), 0),
        ({"name": "cauchy"}, "median", stats.cauchy, 0),
    ],
)
def test_bound_matches_integrated_fisher_information(settings, method, create_distribution, value):
    below, centre, above = (create_distribution(value + step) for step in (-1e-5, 0, 1e-5))

    def compute_squared_score(u):
        return ((above.logpdf(centre.ppf(u)) - below.logpdf(centre.ppf(u))) / 2e-5) ** 2

    information = integrate.tanhsinh(compute_squared_score, 1e-14, 1 - 1e-14, rtol=1e-6).integral
    bound = compute_cramer_rao_bound(
        Method(method, {"correction": "none"}), get_distribution(settings), 9
    )
    assert bound == pytest.approx(1 / (9 * information), rel=1e-4)


def test_only_unbiased_estimators_have_efficiency(study):
    results = study(
        kind="estimators",
        replications=20_000,
        distribution=["normal", "bernoulli", "exponential", "uniform"],
        m=12,
        methods={
            "mean": {},
            "var_mle": {},
            "var_unbiased": {},
            "rate": {},
            "unbiased_rate": {"formula": "(m - 1) / sum", "target": "rate"},
            # These two have no bias at the parameters of the study, but have elsewhere.
            "posterior_mean": {"prior": {"name": "beta", "a": 2, "b": 2}},
            "halved": {"formula": "mean / 2", "target": "mean"},
        },
    )
    rows = results.select_rows("efficiency").set_index(["distribution", "method"])
    assert dict(rows["theory"]) == pytest.approx(
        {
            ("normal", "mean"): 1,
            ("normal", "var_unbiased"): 11 / 12,
            ("bernoulli", "mean"): 1,
            ("exponential", "mean"): 1,
            ("exponential", "var_unbiased"): 4 / (9 - 9 / 11),
            ("exponential", "unbiased_rate"): 10 / 12,
        }
    )
    assert set(rows["verdict"]) == {"agrees"}
    # The sample variance of R normal values has relative SD √(2/R).
    assert rows["mcse"]["normal", "mean"] == pytest.approx(np.sqrt(2 / 20_000), rel=0.1)


def test_inefficient_implementation_disagrees_with_theory(study, monkeypatch):
    faulty = replace(ESTIMATORS["mean"], estimate=lambda samples: samples.x[1:].mean(axis=0))
    monkeypatch.setitem(ESTIMATORS, "mean", faulty)
    results = study(kind="estimators", m=5, methods=["mean"], replications=5000)
    assert list(results.select_rows("efficiency")["verdict"]) == ["disagrees"]


def test_precision_for_all_measures_ignores_efficiency(study):
    settings = {"kind": "estimators", "m": 1000, "methods": ["mean"]}
    assert study(settings, replications={"mcse": 0.01}).replications[0] < 5000
    named = study(settings, m=5, replications={"mcse": {"efficiency": 0.01}})
    assert named.replications[0] > 15_000
