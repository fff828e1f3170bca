import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.special import expit

from simstat.core.cell import Block
from simstat.core.errors import SimstatError
from simstat.populations.gaussian import build_covariance
from simstat.studies.logistic import simulated_data, theory
from simstat.studies.logistic.report import build_section
from simstat.studies.logistic.report.figures import build_figures

ALL_METHODS = {
    name: {} for name in ("mle", "firth", "ridge", "lasso", "elastic_net", "gradient_descent")
}


def select_single_row(results, measure, **labels):
    rows = results.select_rows(measure)
    (row,) = [record for record in rows.to_dict("records") if labels.items() <= record.items()]
    return row


def test_separation_rate_matches_cover_formula(study):
    results = study(
        kind="logistic", replications=4000, n=[5, 12, 20], p=4, coefficients=[0], correlation=0.6,
        intercept=[True, False], methods=["mle"],
    )  # fmt: skip
    assert set(results.select_rows("separation_rate", "failure_rate")["verdict"]) == {"agrees"}
    row = select_single_row(results, "separation_rate", n=12, intercept=True)
    assert row["theory"] == pytest.approx(562 / 2048, rel=1e-12)
    failure_count = select_single_row(results, "bias", n=12, intercept=True, estimand="x1")[
        "failures"
    ]
    failure_details = results.details["failures"].query("n == 12 and intercept")
    assert failure_count == failure_details["count"].sum() == round(4000 * row["estimate"])
    assert failure_details["reason"].str.contains("separation").all()


@pytest.mark.parametrize(
    "settings",
    [
        {"n": 10, "p": 1, "coefficients": [0], "true_intercept": -1.5, "intercept": [True, False]},
        {"n": 40, "p": 3, "coefficients": [1], "correlation": [0, 0.7]},
        {"n": 8, "p": 12, "coefficients": [0], "standardize": False},
    ],
)
def test_no_exact_value_disagrees_with_simulation(study, settings):
    table = study(settings, kind="logistic", replications=1000, methods=ALL_METHODS).table
    assert (table["verdict"] == "agrees").sum() > 30
    assert "disagrees" not in set(table["verdict"])
    assert table.loc[table["measure"].isin(["log_loss", "inflation"]), "theory"].isna().all()


def test_ridge_has_no_exact_bias_with_correlated_signal(study):
    results = study(
        kind="logistic", p=2, coefficients=[2], correlation=0.8, methods=["mle", "ridge"]
    )
    ridge, mle = (
        select_single_row(results, "bias", method=name, estimand="x2") for name in ("ridge", "mle")
    )
    assert ridge["estimate"] > 10 * ridge["mcse"]
    assert np.isnan(ridge["theory"])
    assert mle["verdict"] == "agrees"


def test_undetected_separation_disagrees_with_theory(study, monkeypatch):
    original_function = simulated_data.is_separated
    monkeypatch.setattr(
        simulated_data,
        "is_separated",
        lambda status: original_function(status) & (np.arange(len(status)) % 4 > 0),
    )
    results = study(
        kind="logistic", replications=4000, n=12, p=4, coefficients=[0], methods=["mle"]
    )
    assert select_single_row(results, "separation_rate")["verdict"] == "disagrees"


def test_measures_match_statsmodels_fits(study):
    results = study(
        kind="logistic", replications=40, n=120, p=3, coefficients=[1, -0.5], true_intercept=0.4,
        correlation=0.5, structure="ar1", methods=["mle"],
    )  # fmt: skip
    (cell,), true_coefficients = results.cells, np.array([0.4, 1, -0.5, 0])
    ((xs, ys),) = simulated_data.LogisticSimulator(cell).iter_dataset_slices(Block(cell, 0, 40))
    fits = [
        sm.Logit(y, sm.add_constant(x)).fit(disp=0, tol=1e-12) for x, y in zip(xs, ys, strict=True)
    ]
    w, se = np.array([fit.params for fit in fits]), np.array([fit.bse for fit in fits])
    for measure, expected in {
        "bias": w.mean(axis=0) - true_coefficients,
        "model_se": np.sqrt((se**2).mean(axis=0)),
        "coverage": (np.abs(w - true_coefficients) < 1.959964 * se).mean(axis=0),
        "inflation": (w[:, 1:] @ true_coefficients[1:]).mean() / 1.25,
    }.items():
        np.testing.assert_allclose(results.select_rows(measure)["estimate"], expected, atol=1e-9)

    rng = np.random.default_rng(0)
    x = sm.add_constant(
        rng.multivariate_normal(np.zeros(3), build_covariance(3, 0.5, "ar1"), 100_000)
    )
    signs = np.where(rng.random(len(x)) < expit(x @ true_coefficients), 1, -1)[:, None]
    for prefix, margins in (
        ("", signs * (x @ w.T)),
        ("bayes_", signs * (x @ true_coefficients[:, None])),
    ):
        for measure, losses in (
            ("log_loss", np.logaddexp(0, -margins)),
            ("error_rate", margins < 0),
        ):
            mean_losses = losses.mean(axis=1)
            difference = (
                select_single_row(results, prefix + measure)["estimate"] - mean_losses.mean()
            )
            assert abs(difference) < 4 * mean_losses.std() / np.sqrt(len(mean_losses))


def test_mle_is_inflated_when_p_is_one_tenth_of_n(study):
    results = study(kind="logistic", replications=60, n=600, p=60, coefficients=[5**0.5])
    mle, firth = (select_single_row(results, "inflation", method=name) for name in ("mle", "firth"))
    assert abs(mle["estimate"] - 1.18) < 4 * np.hypot(mle["mcse"], 0.01)
    assert abs(firth["estimate"] - 1) < 4 * firth["mcse"]


def test_adding_methods_and_levels_preserves_existing_rows(study):
    base_settings = {"kind": "logistic", "replications": 200, "n": 30}
    baseline_table = study(base_settings, methods={"lasso": {"lambda": [0.02]}}).table
    extended_table = study(
        base_settings, methods={**ALL_METHODS, "lasso": {"lambda": [0.1, 0.02, 0]}}
    ).table
    matching_rows = extended_table[
        (extended_table["method"] == "lasso") & (extended_table["lambda"] == 0.02)
    ]
    # Without robust alternatives.
    matching_rows = matching_rows[
        matching_rows["measure"].isin(baseline_table["measure"])
    ].reset_index(drop=True)
    pd.testing.assert_frame_equal(baseline_table, matching_rows, rtol=1e-12)


def test_gradient_descent_converges_to_mle_and_is_plotted(study):
    methods = {"mle": {}, "gradient_descent": {"iterations": [3, 500]}}
    results = study(kind="logistic", replications=20, p=2, methods=methods)
    mle, early, late = results.select_rows("inflation")["estimate"]
    assert late == pytest.approx(mle, abs=1e-10)
    assert early < mle
    final_steps = results.details["convergence"].groupby("method").last()
    assert (final_steps["distance"] <= 1e-10).all()
    assert final_steps["steps"]["Newton"] <= 7 < 20 <= final_steps["steps"]["gradient_descent"]
    assert {"sigmoid", "boundary", "convergence"} <= {
        figure.name for figure in build_figures(results)
    }


def test_separation_formula_is_accurate_for_large_n():
    settings = {"n": 4000, "p": 1999, "intercept": True, "true_intercept": 0, "coefficients": []}
    assert theory.compute_separation_rate(settings) == pytest.approx(0.5, rel=1e-9)


@pytest.mark.parametrize(
    ("settings", "expected_pattern"),
    [
        ({"n": 500}, "No inflation is detected"),
        ({"n": 3}, "such data sets is 100%"),
        ({"n": [9, 90], "p": [1, 2], "methods": ALL_METHODS}, "has no estimate.* at n = 9"),
        ({"methods": {"ridge": {"lambda": [0.01, 100]}}}, "smallest value tried, λ = 0.01"),
        ({"replications": 1, "methods": ["firth"]}, "too few replications"),
    ],
)
def test_finding_and_figures_reflect_results(study, settings, expected_pattern):
    report_section = build_section(
        results := study({"kind": "logistic", "replications": 40, **settings})
    )
    assert pd.Series([report_section.headline]).str.contains(expected_pattern).all(), (
        report_section.headline
    )
    figure_names = {figure.name for figure in build_figures(results)}
    assert ("sigmoid" in figure_names) == ("100%" not in expected_pattern)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"n": 1}, "at least 2 rows"),
        ({"p": 1, "coefficients": [1, 2]}, "Raise p"),
        ({"true_intercept": 1e200}, "log-odds"),
        ({"methods": {"gradient_descent": {"step": 0}}}, "above 0"),
        ({"n": 10**9, "p": 10**4}, "memory"),
    ],
)
def test_invalid_settings_are_rejected(study, settings, message):
    with pytest.raises(SimstatError, match=message):
        study(settings, kind="logistic")


def test_map_uses_implied_lambda_and_prior_effect_decays_with_n(study):
    base_settings = {
        "kind": "logistic",
        "replications": 50,
        "n": [50, 2000],
        "p": 3,
        "reference": "mle",
    }
    results = study(base_settings, prior={"tau": 0.5}, methods=["mle", "ridge", "lasso"])
    assert results.details["implied"]["implied"].tolist() == [4 / 50, 2 / 50, 4 / 2000, 2 / 2000]
    explicit_results = study(base_settings, n=50, methods={"mle": {}, "ridge": {"lambda": 0.08}})
    assert select_single_row(results, "inflation", method="ridge", n=50)[
        "estimate"
    ] == pytest.approx(
        select_single_row(explicit_results, "inflation", method="ridge")["estimate"], rel=1e-12
    )
    small_n_difference, large_n_difference = results.differences.query(
        "measure == 'inflation' and method == 'ridge'"
    ).estimate
    assert small_n_difference < -0.3 and small_n_difference / 20 < large_n_difference < 0
    with pytest.raises(SimstatError, match="needs a prior"):
        study(base_settings, methods={"mle": {}, "ridge": {"lambda": "map"}})


def test_lasso_reports_variable_selection_measures(study):
    methods = {"ridge": {}, "lasso": {"lambda": [0, 9]}}
    results = study(kind="logistic", replications=20, methods=methods)
    rows = results.select_rows("true_positive_rate", "false_discovery_rate")
    assert rows["estimate"].tolist() == pytest.approx([1, 2 / 5, 0, 0])
