import numpy as np
import pytest
from scipy import stats

from simstat.studies.estimators.report import build_section
from simstat.studies.estimators.report.figures import build_figures


def find_central_limit_figure(results):
    return next((f for f in build_figures(results) if f.name == "central_limit"), None)


def test_standardised_means_follow_their_exact_distributions(study):
    replications = 20_000
    results = study(
        kind="estimators",
        replications=replications,
        distribution=[{"name": "exponential", "rate": 3}, "poisson", "cauchy"],
        m=[2, 30],
        methods={"mean": {"correction": ["none", "jackknife"]}, "median": {}},
    )
    bins, curve = (layer.data for layer in find_central_limit_figure(results).chart.layers)
    assert set(bins["distribution"]) == {"exponential", "poisson"}
    assert set(bins["correction"]) == {"none"}
    assert any("σ/√m" in finding.text for finding in build_section(results).findings)
    np.testing.assert_allclose(curve["density"], stats.norm.pdf(curve["left"]))
    for (name, m), rows in bins.groupby(["distribution", "m"]):
        total = stats.gamma(m) if name == "exponential" else stats.poisson(m)
        left, right = (m + np.sqrt(m) * rows[edge].to_numpy() for edge in ("left", "right"))
        expected = total.cdf(right) - total.cdf(left)
        actual = rows["density"] * (rows["right"] - rows["left"])
        assert (abs(actual - expected) < 4.5 * np.sqrt(expected / replications)).all()


@pytest.mark.parametrize("settings", [{"distribution": "normal"}, {"m": 5}, {"methods": ["sd"]}])
def test_figure_needs_mean_of_non_normal_data_at_several_sizes(study, settings):
    results = study(
        {"kind": "estimators", "distribution": "uniform", "replications": 50, **settings}
    )
    assert find_central_limit_figure(results) is None
