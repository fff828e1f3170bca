import numpy as np
import pytest
from scipy import stats

from simstat.core.errors import ConfigError
from simstat.populations.distributions import make_bernoulli, make_normal
from simstat.studies.estimators.interval_theory import derive_interval_properties
from simstat.studies.estimators.intervals import compute_bounds
from simstat.studies.estimators.methods import ESTIMATORS
from simstat.studies.estimators.report import build_section
from simstat.studies.estimators.samples import Samples

RNG = np.random.default_rng(0)


@pytest.mark.parametrize("interval", ["wilson", "exact"])
@pytest.mark.parametrize("p", [0, 0.03, 0.5, 1])
def test_proportion_intervals_and_their_theory_match_scipy(interval, p):
    m, level, settings = 12, 0.9, {"interval": interval}
    expected_low, expected_high = np.transpose(
        [stats.binomtest(count, m).proportion_ci(level, interval) for count in range(m + 1)]
    )
    samples = Samples((np.arange(m)[:, None] < np.arange(m + 1)).astype(float))
    bounds = compute_bounds(ESTIMATORS["mean"], settings, samples, make_bernoulli(p), level, RNG)
    np.testing.assert_allclose(bounds, [expected_low, expected_high], atol=1e-10)
    probabilities = stats.binom.pmf(np.arange(m + 1), m, p)
    expected = [(expected_low <= p) & (p <= expected_high), expected_high - expected_low]
    theory = derive_interval_properties("mean", settings, make_bernoulli(p), m, level)
    assert theory == pytest.approx(expected @ probabilities)


@pytest.mark.parametrize(
    ("m", "p", "expected"), [(40, 0.5, 0.919), (30, 0.2, 0.946), (98, 0.2, 0.928)]
)
def test_wald_coverage_matches_brown_cai_and_dasgupta(m, p, expected):
    theory = derive_interval_properties("mean", {"interval": "wald"}, make_bernoulli(p), m, 0.95)
    assert theory[0] == pytest.approx(expected, abs=5e-4)


def test_t_interval_matches_scipy():
    x = np.random.default_rng(1).normal(size=(7, 4))
    bounds = compute_bounds(
        ESTIMATORS["mean"], {"interval": "t"}, Samples(x), make_normal(), 0.8, RNG
    )
    np.testing.assert_allclose(bounds, stats.ttest_1samp(x, 0).confidence_interval(0.8))


def test_simulated_intervals_agree_with_theory(study):
    results = study(
        kind="estimators",
        replications=4000,
        distribution=[{"name": "bernoulli", "p": [0, 0.1, 0.5, 1]}, {"name": "normal", "sd": 3}],
        m=[3, 20],
        level=[0.8, 0.95],
        methods={
            "mean": {"interval": ["wald", "wilson", "exact", "t", "bootstrap"], "draws": 39},
            "var_mle": {"interval": "chi_square"},
            "sd": {"interval": "chi_square"},
        },
        reference={"method": "mean", "interval": "t"},
    )
    rows = results.select_rows("coverage", "width")
    is_normal = rows["distribution"] == "normal"
    has_theory = np.where(is_normal, rows["interval"] != "bootstrap", rows["method"] == "mean")
    assert set(rows.loc[has_theory, "verdict"]) == {"agrees"}
    assert rows.loc[~has_theory, "theory"].isna().all()
    assert not (results.differences["verdict"] == "disagrees").any()
    assert not rows.loc[is_normal, "interval"].isin(["wilson", "exact"]).any()
    pivots = rows[is_normal & ~rows["interval"].isin(["wald", "bootstrap"])]
    pivots = pivots[pivots["measure"] == "coverage"]
    assert list(pivots["theory"]) == list(pivots["level"])


def test_intervals_leave_the_point_estimates_unchanged(study):
    settings = {"kind": "estimators", "distribution": "exponential", "m": 9, "replications": 500}
    expected = study(settings, methods=["median"]).table
    actual = study(settings, methods={"median": {"interval": "bootstrap"}}, level=0.9).table
    assert list(actual["measure"][len(expected) :]) == ["coverage", "width"]
    assert actual[: len(expected)].equals(expected)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"methods": {"mean": {"interval": ["t", "wilson"]}}}, "needs a bernoulli distribution"),
        ({"methods": {"median": {"interval": "t"}}}, "median has no t interval. Use bootstrap"),
        ({"methods": {"mean": {"interval": "chi_square"}}}, "mean has no chi_square interval"),
        ({"methods": {"mean": {"interval": "wilsen"}}}, "Did you mean 'wilson'"),
        ({"methods": {"mean": {"interval": "t"}}, "m": 1}, "t interval needs m of 2 or more"),
        ({"methods": {"mean": {"interval": "t", "correction": "jackknife"}}}, "uncorrected"),
        ({"methods": {"sd": {"interval": "bootstrap", "draws": 38}}}, "draws of 39 or more"),
        ({"level": 0.9}, "level: applies only to a method with an `interval`"),
    ],
)
def test_meaningless_interval_raises_actionable_error(study, settings, message):
    with pytest.raises(ConfigError, match=message):
        study(settings, kind="estimators")


def test_headline_blames_wald_and_estimator_is_reported_once(study):
    methods = {"mean": {"interval": ["wald", "exact"]}}
    distribution = {"name": "bernoulli", "p": [0.05, 0.3]}
    section = build_section(
        study(kind="estimators", distribution=distribution, m=20, methods=methods)
    )
    assert "use the sample mean (interval = Clopper–Pearson)" in section.headline
    assert "(interval = Wald) undercovers" in section.headline
    texts = [finding.text for finding in section.findings]
    assert not any("identical" in text for text in texts)
    assert sum("The sample mean attains the Cramér–Rao bound" in text for text in texts) == 1
