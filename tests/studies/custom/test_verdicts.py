"""Verdicts detect wrong theory without false alarms, and counts are per measure."""

import numpy as np
import pandas as pd
import pytest

BATCH_DATA_CODE = """
import numpy as np
def generate(rng, size): return rng.normal(1, 1, (size, 10))
def truth(): return 1
"""
SCALED_THEORY_CODE = """
def mean(data): return data.mean(axis=1)
def theory(measure, times, run): return times / 10 if measure == "variance" else None
"""


@pytest.mark.parametrize(
    ("multiplier", "replication_count", "allowed_verdicts"),
    [
        (10, 100, {"disagrees", "inconclusive"}),
        (0.1, 100, {"disagrees"}),
        (3, 200, {"disagrees", "inconclusive"}),
        (1.5, 500, {"disagrees", "inconclusive"}),
        (1.5, 1000, {"disagrees"}),
        (1, 1000, {"agrees"}),
    ],
)
def test_wrong_theoretical_variance_never_agrees(
    custom_study, multiplier, replication_count, allowed_verdicts
):
    factors = {"times": multiplier, "run": [1, 2, 3, 4]}
    results = custom_study(
        SCALED_THEORY_CODE,
        BATCH_DATA_CODE,
        batch=True,
        factors=factors,
        replications=replication_count,
    )
    assert set(results.select_rows("variance")["verdict"]) <= allowed_verdicts


def test_deviation_beyond_six_mcse_never_agrees(custom_study):
    factors = {"times": {"from": 0.05, "to": 20, "num": 60, "scale": "log"}, "run": 1}
    rows = custom_study(
        SCALED_THEORY_CODE, BATCH_DATA_CODE, batch=True, factors=factors, replications=60
    ).select_rows("variance")
    exceeds_limit = (rows["estimate"] - rows["theory"]).abs() > 6 * rows["mcse"]
    assert exceeds_limit.sum() > 15
    assert set(rows.loc[exceeds_limit, "verdict"]) == {"disagrees", "inconclusive"}


@pytest.mark.parametrize("magnitude", [1, 5000])
def test_unobserved_rare_event_is_inconclusive(custom_study, magnitude):
    code = f"""
        def generate(rng): return rng.random()
        def truth(): return 0.00005 * {magnitude}
        def seen(data): return {magnitude} * float(data < 0.00005)
        def theory(measure): return {{"bias": 0, "variance": 0.00005 * {magnitude}**2}}.get(measure)
    """
    rows = custom_study(code, "", replications=300).select_rows("bias", "variance")
    assert list(rows["mcse"]) == [0, 0]
    assert set(rows["verdict"]) == {"inconclusive"}


@pytest.mark.parametrize(
    ("theory", "verdict"),
    [(2, "agrees"), (1, "disagrees"), (0, "disagrees"), (1.9, "inconclusive"), (3, "inconclusive")],
)
def test_constant_width_disagrees_only_with_much_lower_theory(custom_study, theory, verdict):
    code = f"""
        def fixed(data): return {{"estimate": data.mean(), "lower": 0, "upper": 2}}
        def theory(measure): return {theory} if measure == "width" else None
    """
    assert custom_study(code, replications=100).select_rows("width")["verdict"].item() == verdict


@pytest.mark.parametrize(
    ("distribution", "replication_count"),
    [
        ({"name": "lognormal", "sigma": [1, 1.5, 2, 2.5, 3]}, 1000),
        ({"name": "lognormal", "sigma": [3, 4]}, 100_000),
        ({"name": "student_t", "df": [2.1, 4.1, 8.1]}, 300),
        ({"name": "poisson", "mean": [1e-4, 1e-3, 1e-2]}, 300),
        ({"name": "bernoulli", "p": [0.0005, 0.01]}, 1000),
    ],
)
def test_known_heavy_tails_never_disagree(study, distribution, replication_count):
    for seed in range(2 if replication_count > 1000 else 8):
        settings = {"distribution": distribution, "m": [2, 10], "replications": replication_count}
        results = study(settings, kind="estimators", reference="var_unbiased", seed=seed)
        assert "disagrees" not in {*results.table["verdict"], *results.differences["verdict"]}


def test_unsampled_tail_is_reported_as_instability_cause(study):
    lognormal = {"name": "lognormal", "sigma": 3}
    results = study(kind="estimators", distribution=lognormal, m=10, methods=["var_unbiased"])
    assert results.details["unstable"].set_index("measure")["cause"]["bias"] == "tails"


def test_rare_counts_are_not_unstable(study):
    distribution = {"name": "poisson", "mean": 0.05}
    results = study(kind="estimators", distribution=distribution, m=[2, 10], replications=10_000)
    assert "unstable" not in set(results.table["verdict"])


def run_estimates_study(study, tmp_path, frame, **settings):
    pd.DataFrame(frame).to_csv(tmp_path / "fits.csv", index=False)
    return study({"kind": "estimates", "data": {"file": "fits.csv"}, "truth": 1, **settings})


DISPERSION_MEASURES = ("variance", "empirical_se", "mse", "rmse", "model_se", "model_se_error")


def test_separated_fits_are_unstable_and_identified(study, reference):
    file = reference.parent / "cases" / "separated_glm.csv"
    results = study(kind="estimates", data={"file": str(file)}, truth=1)
    assert set(results.select_rows(*DISPERSION_MEASURES)["verdict"]) == {"unstable"}
    separated = np.flatnonzero(pd.read_csv(file)["estimate"] > 10) + 1
    reported = results.details["unstable"].set_index("measure")["replication_ids"]["variance"]
    assert reported == ", ".join(map(str, separated))


@pytest.mark.parametrize(
    ("count", "outlier_count", "value"), [(2000, 25, -12), (100, 2, 40), (400, 1, 1e9)]
)
def test_tied_outliers_are_unstable_and_get_robust_measures(
    study, tmp_path, count, outlier_count, value
):
    estimate, se = np.random.default_rng(1).normal(1, 0.5, count), np.linspace(0.4, 0.6, count)
    estimate[:outlier_count], se[:outlier_count] = value, 1e8
    results = run_estimates_study(study, tmp_path, {"estimate": estimate, "se": se})
    assert set(results.select_rows(*DISPERSION_MEASURES)["verdict"]) == {"unstable"}
    estimates = results.table.set_index("measure")["estimate"]
    assert estimates["estimate_iqr"] == pytest.approx(np.ptp(np.quantile(estimate, [0.25, 0.75])))
    assert estimates["median_absolute_error"] == pytest.approx(np.median(abs(estimate - 1)))
    assert estimates["median_se"] == pytest.approx(np.median(se))


def test_influential_replications_are_reported_by_id(study, tmp_path):
    estimate, ids = np.random.default_rng(2).normal(size=300), np.arange(7000, 1000, -20)
    estimate[[0, 10]] = 90
    results = run_estimates_study(study, tmp_path, {"estimate": estimate, "replication": ids})
    assert set(results.details["unstable"]["replication_ids"]) == {"6800, 7000"}


def test_instability_propagates_to_ratios_and_differences(custom_study):
    code = """
        def tame(data): return {"estimate": data.mean(axis=1), "se": data.std(axis=1)}
        def wild(data): return tame(data) | {"estimate": 1 / (data[:, 0] - 1)}
    """
    results = custom_study(code, BATCH_DATA_CODE, batch=True, reference="wild", replications=2000)
    verdicts = results.table.set_index(["method", "measure"])["verdict"]
    assert verdicts["wild", "model_se"] == verdicts["tame", "variance"] == ""
    assert verdicts["wild", "model_se_error"] == verdicts["tame", "precision_gain"] == "unstable"
    assert results.differences.set_index("measure")["verdict"]["mse"] == "unstable"


@pytest.mark.parametrize("expression", ["first(data)['estimate']", "(data * 3).sum(axis=1) / 30"])
def test_methods_with_equal_values_are_identical(custom_study, expression):
    code = f"""
        def first(data): return {{"estimate": data.mean(axis=1), "se": data.std(axis=1) / 3}}
        def second(data): return first(data) | {{"estimate": {expression}}}
    """
    results = custom_study(code, BATCH_DATA_CODE, batch=True, reference="first", replications=1000)
    assert set(results.differences["comparison"]) == {"identical"}
    assert "unstable" not in {*results.table["verdict"], *results.differences["verdict"]}
    assert list(results.select_rows("precision_gain")["estimate"]) == [0, 0]


@pytest.mark.parametrize(("infinite_count", "median"), [(10, 0.2), (25, np.inf)])
def test_infinite_limit_makes_mean_width_infinite(study, tmp_path, infinite_count, median):
    upper = np.where(np.arange(40) < infinite_count, np.inf, 1.1)
    rows = run_estimates_study(study, tmp_path, {"estimate": 1, "lower": 0.9, "upper": upper}).table
    width_rows = rows.set_index("measure").loc[["width", "infinite_width_rate", "median_width"]]
    assert list(width_rows["estimate"]) == pytest.approx([np.inf, infinite_count / 40, median])
    assert list(width_rows["replications"]) == [40] * 3


@pytest.mark.parametrize(("key", "measure"), [("se", "coverage"), ("steps", "steps")])
def test_excluded_replications_are_reported_in_note(custom_study, result_row, key, measure):
    code = f"""
        def mean(data):
            lost = np.where(np.arange(len(data)) < 630, np.nan, 0.3)
            return {{"estimate": data.mean(axis=1), "{key}": lost}}
    """
    results = custom_study(code, BATCH_DATA_CODE, batch=True, replications=2000)
    assert list(result_row(results, measure)[["replications", "failures"]]) == [1370, 630]
    assert result_row(results, "bias")["replications"] == 2000
    (note,) = results.notes
    assert measure in note and "1,370 of 2,000" in note


def test_outlier_beyond_retained_values_is_detected(custom_study, result_row):
    code = "def late(data): return np.where(np.arange(len(data)) == 110_000, 1e6, data[:, 0])"
    results = custom_study(code, BATCH_DATA_CODE, batch=True, block=120_000, replications=120_000)
    assert result_row(results, "variance")["verdict"] == "unstable"


def test_user_numpy_error_state_does_not_affect_measures(custom_study, result_row):
    code = """
        np.seterr(all="raise")
        def tiny(data): return 1 + 1e-200 * data[:, 0] * 0
        def spread(data): return {"estimate": data[:, 0], "small": 1e-120 * data[:, 1]}
    """
    assert (
        result_row(custom_study(code, BATCH_DATA_CODE, batch=True), "bias", method="tiny")[
            "estimate"
        ]
        == 0
    )
