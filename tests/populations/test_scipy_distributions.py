from math import inf

import pytest

from simstat.populations.distribution_factory import get_distribution
from simstat.populations.distribution_settings import DistributionSettings
from simstat.populations.distributions import make_lognormal, make_student_t
from simstat.studies.estimators import error_distributions


def make_distribution(name, **parameters):
    settings = DistributionSettings(name=name, **parameters)
    levels = {key: value and value.levels[0] for key, value in settings}
    return get_distribution(settings.resolve_levels(levels))


@pytest.mark.parametrize(
    ("name", "parameters", "expected"),
    [
        ("t", {"df": 4}, 4),
        ("pareto", {"b": 2.5, "scale": 1e6}, 2.5),
        ("f", {"dfn": 3, "dfd": 7}, 3.5),
        ("invgamma", {"a": 3}, 3),
        ("fisk", {"c": 1.5}, 1.5),
        ("burr12", {"c": 0.5, "d": 6}, 3),
        ("genpareto", {"c": 0.25}, 4),
        ("genextreme", {"c": -0.5}, 2),
        ("levy_l", {}, 0.5),
        ("cauchy", {"loc": 3, "scale": 2}, 1),
        ("zipf", {"a": 4}, 3),
        ("yulesimon", {"alpha": 2}, 2),
        ("lognorm", {"s": 4}, inf),
        ("weibull_min", {"c": 0.2}, inf),
        ("gamma", {"a": 0.1}, inf),
        ("geom", {"p": 0.001}, inf),
        ("vonmises", {"kappa": 2}, inf),
    ],
)
def test_tail_index_matches_known_value(name, parameters, expected):
    assert make_distribution(name, **parameters).tail_index == expected


def test_derived_properties_match_closed_forms():
    for actual, expected in (
        (make_distribution("t", df=12), make_student_t(12)),
        (make_distribution("lognorm", s=1), make_lognormal()),
    ):
        for attribute in ("mean", "variance", "kurtosis", "median", "is_symmetric", "tail_index"):
            assert getattr(actual, attribute) == pytest.approx(getattr(expected, attribute))
        assert actual.eighth_moment == pytest.approx(expected.eighth_moment, rel=0.02)
    assert make_distribution("binom", n=5, p=0.5).is_symmetric
    assert not make_distribution("binom", n=5, p=0.4).is_symmetric
    assert make_distribution("weibull_min", c=1.5).inverse_tail_index == 1.5
    assert (
        make_distribution("poisson", mu=100).variance
        == make_distribution("poisson", mean=100).variance
        == 100
    )


@pytest.mark.parametrize("m", [1, 4, 7, 501])
def test_order_statistics_by_quadrature_match_closed_forms(m):
    pairs = [
        (
            error_distributions.derive_max_error,
            make_distribution("beta", a=1, b=1),
            make_distribution("uniform"),
        ),
        (
            error_distributions.derive_max_error,
            make_distribution("binom", n=1, p=0.3),
            make_distribution("bernoulli", p=0.3),
        ),
        (
            error_distributions.derive_median_error,
            make_distribution("weibull_min", c=1),
            make_distribution("exponential"),
        ),
    ]
    for law, general, special in pairs:
        actual, expected = law(general, m), law(special, m)
        assert actual.bias == pytest.approx(expected.bias, rel=1e-7)
        if m % 2:
            assert actual.variance == pytest.approx(expected.variance, rel=1e-6)


def test_studies_of_scipy_distributions_agree_with_theory(study):
    distributions = [
        {"name": "gamma", "a": [0.5, 4], "scale": 2},
        {"name": "beta", "a": 2, "b": 5},
        {"name": "binom", "n": 6, "p": 0.3},
        {"name": "laplace", "loc": 3},
        {"name": "pareto", "b": [1.5, 3]},
    ]
    corrections = {"correction": ["none", "jackknife"]}
    methods = dict.fromkeys(["mean", "median", "var_mle", "max", "rate"], corrections)
    settings = {"distribution": distributions, "m": [5, 8], "methods": methods}
    table = study(kind="estimators", replications=10_000, **settings).table
    assert not (table["verdict"] == "disagrees").any()
    checked = table[table["theory"].notna() & (table["verdict"] != "unstable")]
    assert (checked["verdict"] == "agrees").mean() > 0.95
    gamma = table.query("a == 4 and m == 5 and correction == 'none' and measure == 'bias'")
    theory = gamma.set_index("method")["theory"]
    assert theory[["var_mle", "rate"]].tolist() == pytest.approx([-16 / 5, 1 / 8 / 19])
    heavy_tailed_rows = table.query(
        "distribution == 'pareto' and method == 'mean' and measure == 'variance'"
    )
    assert set(heavy_tailed_rows["verdict"]) == {"unstable"}
