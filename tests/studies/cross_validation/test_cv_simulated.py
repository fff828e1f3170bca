import numpy as np
import pytest
from sklearn.linear_model import Lasso
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from simstat.core.cell import Block
from simstat.core.errors import SimstatError
from simstat.plotting.cached_render import render_figures
from simstat.populations import population
from simstat.populations.gaussian import build_covariance
from simstat.studies.cross_validation import simulated_data
from simstat.studies.cross_validation.report import build_section
from simstat.studies.cross_validation.report.figures import build_figures

GRID = [1.0, 0.3, 0.1, 0.01]


@pytest.fixture
def run_simulated(study):
    defaults = {"kind": "cross_validation", "n": 43, "p": 6, "folds": 5, "replications": 20}
    return lambda **settings: study(defaults | settings)


def draw_datasets(results, count):
    cell = results.cells[0]
    return np.concatenate(
        [
            batch.rows
            for batch in simulated_data.CrossValidationSimulator(cell).iter_batches(
                Block(cell, 0, count)
            )
        ]
    )


@pytest.mark.parametrize(
    ("settings", "agreement_count"),
    [
        ({"correlation": 0.7, "structure": "ar1", "true_intercept": 5, "repeats": 2}, 4),
        ({"correlation": -0.1, "intercept": [True, False], "folds": [2, "loo"], "n": 30}, 16),
        ({"standardize": False, "intercept": [True, False], "n": 20, "p": [6, 40]}, 48),
        ({"noise_sd": 0}, 4),
    ],
)
def test_errors_agree_with_theory(run_simulated, settings, agreement_count):
    methods = {"ols": {}, "ridge": {"lambda": [1, 0.1]}}
    verdicts = run_simulated(replications=600, methods=methods, **{"noise_sd": 2} | settings).table[
        "verdict"
    ]
    assert (verdicts == "agrees").sum() == agreement_count
    assert "disagrees" not in set(verdicts)


def test_misscaled_noise_disagrees_with_theory(run_simulated, monkeypatch):
    monkeypatch.setattr(
        population, "draw_standardised", lambda _, rng, size: rng.normal(0, 1.1, size)
    )
    rows = run_simulated(replications=1000, methods=["ols"]).select_rows(
        "cv_error", "train_error", "test_error"
    )
    assert set(rows["verdict"]) == {"disagrees"}


def test_ols_near_interpolation_threshold_is_unstable(run_simulated):
    rows = run_simulated(n=10, p=7, folds="loo", methods=["ols"]).select_rows(
        "cv_error", "test_error"
    )
    assert set(rows["verdict"]) == {"unstable"}


def test_all_measures_match_reference_computation(run_simulated):
    results = run_simulated(
        n=40, correlation=0.5, noise_sd=2, replications=8, methods={"lasso": {"lambda": GRID}}
    )
    truth, expected = np.array([3, 1.5, 2, -1, 0.5, 0]), []
    for rows in draw_datasets(results, 8):
        x, y = rows[:, :-1], rows[:, -1]
        fits = [make_pipeline(StandardScaler(), Lasso(lam, tol=1e-13)).fit(x, y) for lam in GRID]
        scoring = {"cv": KFold(5), "scoring": "neg_mean_squared_error"}
        fold_errors = -np.array([cross_val_score(fit, x, y, **scoring) for fit in fits])
        cv, se = fold_errors.mean(axis=1), fold_errors.std(axis=1, ddof=1) / np.sqrt(5)
        weight_errors = np.array([fit[1].coef_ / fit[0].scale_ - truth for fit in fits])
        risks = np.diag(weight_errors @ build_covariance(6, 0.5) @ weight_errors.T)
        relative_risks = risks / (truth @ build_covariance(6, 0.5) @ truth)
        test_errors = 4 + risks
        test_errors += [fit.predict(np.zeros((1, 6)))[0] ** 2 for fit in fits]
        is_active = np.array([fit[1].coef_ != 0 for fit in fits])
        true_positive_rate = is_active[:, :5].mean(axis=1)
        false_discovery_rate = is_active[:, 5] / is_active.sum(axis=1).clip(1)
        min_index = cv.argmin()
        one_se_index = np.argmax(cv <= cv[min_index] + se[min_index])
        expected.append({
            "cv_error": cv, "cv_se": se, "test_error": test_errors,
            "train_error": [np.mean((fit.predict(x) - y) ** 2) for fit in fits],
            "nonzero": [np.count_nonzero(fit[1].coef_) for fit in fits],
            "lambda_min": GRID[min_index], "lambda_1se": GRID[one_se_index],
            "test_error_min": test_errors[min_index], "test_error_1se": test_errors[one_se_index],
            "true_positive_rate": true_positive_rate, "false_discovery_rate": false_discovery_rate,
            "true_positive_rate_min": true_positive_rate[min_index],
            "true_positive_rate_1se": true_positive_rate[one_se_index],
            "false_discovery_rate_min": false_discovery_rate[min_index],
            "false_discovery_rate_1se": false_discovery_rate[one_se_index],
            "relative_risk": relative_risks, "relative_risk_min": relative_risks[min_index],
            "relative_risk_1se": relative_risks[one_se_index],
            "regret": test_errors[min_index] - test_errors.min(),
            "regret_1se": test_errors[one_se_index] - test_errors.min(),
            "cv_coverage": abs(cv[min_index] - test_errors[min_index]) <= 1.96 * se[min_index],
        })  # fmt: skip
    assert set(results.table["measure"]) == set(expected[0])
    for measure in expected[0]:
        mean = np.mean([replication[measure] for replication in expected], axis=0)
        np.testing.assert_allclose(results.select_rows(measure)["estimate"], mean, rtol=1e-8)


def test_logistic_cv_error_estimates_test_error_at_training_size(run_simulated):
    settings = {"model": "logistic", "coefficients": [1, -1], "true_intercept": 0.5, "p": 3}
    methods = {"ridge": {"lambda": 0.05}}
    table = run_simulated(
        n=[160, 200], correlation=0.4, replications=400, methods=methods, **settings
    ).table
    table = table.set_index(["n", "measure"])
    for suffix in ("", "_rate"):
        cv, test = table.loc[200, f"cv_error{suffix}"], table.loc[160, f"test_error{suffix}"]
        assert abs(cv["estimate"] - test["estimate"]) < 4 * np.hypot(cv["mcse"], test["mcse"])


def test_results_are_independent_of_other_methods_levels_and_folds(run_simulated):
    isolated = run_simulated(methods={"lasso": {"lambda": 0.3}}, repeats=2).select_rows(
        "cv_error", "test_error"
    )
    methods = {"lasso": {"lambda": GRID}, "ridge": {}, "gradient_descent": {"iterations": 5}}
    combined = run_simulated(methods=methods, folds=[3, 5], repeats=2).select_rows(
        "cv_error", "test_error"
    )
    combined = combined[(combined["method"] == "lasso") & (combined["lambda"] == 0.3)]
    np.testing.assert_allclose(combined["estimate"][2:], isolated["estimate"], rtol=1e-12)
    assert combined["estimate"].iloc[1] == pytest.approx(isolated["estimate"].iloc[1], rel=1e-12)


@pytest.mark.parametrize("settings", [{}, {"p": 60}, {"model": "logistic"}])
def test_lasso_auto_grid_contains_minimum(run_simulated, settings):
    curve = run_simulated(methods=["lasso"], **{"p": 12} | settings).select_rows("test_error")
    assert len(curve) == 100 and 0 < curve["estimate"].argmin() < 99
    assert curve["lambda"].max() / curve["lambda"].min() == pytest.approx(
        100 if "p" in settings else 1000
    )


def test_ridge_auto_grid_contains_exact_minimum(run_simulated):
    settings = {"n": [20, 2000], "p": [6, 30], "noise_sd": [1, 30], "standardize": False}
    rows = run_simulated(replications=1, methods=["ridge"], **settings).select_rows("test_error")
    for _, curve in rows.groupby(["n", "p", "noise_sd"]):
        assert len(curve) == 100 and 0 < curve["theory"].argmin() < 99


def test_minimum_at_grid_boundary_is_reported(run_simulated):
    finding = build_section(
        run_simulated(methods={"ridge": {"lambda": [10, 100]}, "lasso": {}})
    ).headline
    assert finding.count("value tried") == 1
    assert "Ridge does best with the smallest value tried" in finding


@pytest.mark.parametrize(
    ("settings", "figure_count"),
    [
        ({"methods": ["ols"]}, 1),
        ({"methods": {"ridge": {"lambda": 1}}, "replications": 1}, 2),
        ({"methods": {"ols": {}, "elastic_net": {"l1_ratio": [0, 1], "lambda": [0, 1]}}}, 6),
        ({"methods": {"gradient_descent": {"lambda": [0, 1]}}, "folds": [2, "loo"], "n": 9}, 6),
        ({"methods": {"gradient_descent": {"step": 1e9, "iterations": [500, 600]}}}, 0),
        ({"methods": ["mle"], "model": "logistic", "n": 6}, 0),
    ],
)
def test_section_and_figures_build_for_edge_case_designs(run_simulated, settings, figure_count):
    report_section = build_section(results := run_simulated(**settings))
    assert report_section.headline and ("failed in every" in report_section.headline) == (
        figure_count == 0
    )
    # Plus the folds diagram.
    assert len(render_figures([*build_figures(results)], ())) == figure_count + 1


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"folds": 44}, "43 rows cannot fill 44 folds"),
        ({"folds": 1}, "2 or more, or 'loo'"),
        ({"coefficients": [1] * 7}, "7 coefficients but p is 6"),
        ({"correlation": -0.5}, "above -0.2"),
        ({"methods": {"ridge": {"lambda": -1}}}, "0 or more, or 'auto'"),
        ({"model": "logistic", "methods": ["ols"]}, "'mle'"),
        ({"model": "logistic", "noise_sd": 1}, "no noise SD"),
    ],
)
def test_invalid_settings_are_rejected(run_simulated, settings, message):
    with pytest.raises(SimstatError, match=message):
        run_simulated(**settings)
