"""Cross-validation and other selection criteria on a function of x."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.polynomial import Polynomial
from scipy.interpolate import make_lsq_spline
from sklearn.linear_model import ElasticNet, Ridge
from sklearn.model_selection import PredefinedSplit, cross_val_score
from sklearn.neighbors import KNeighborsRegressor
from sklearn.tree import DecisionTreeRegressor

from simstat.core.cell import Block
from simstat.core.errors import SimstatError
from simstat.studies.cross_validation.simulated_data import CrossValidationSimulator

CRITERIA = ["aic", "bic", "gcv", "holdout"]
DEGREES = np.arange(7)


@pytest.fixture
def run_simulated(study):
    defaults = {"function": "sin(2 * pi * x)", "x_range": [0, 1], "n": 30, "noise_sd": 0.3}
    return lambda **settings: study({"kind": "cross_validation", **defaults, **settings})


@pytest.fixture
def run_on_table(study, tmp_path):
    def run_study(frame, methods, data=None, **settings):
        pd.DataFrame(frame).to_parquet(tmp_path / "table.parquet")
        data = {"file": "table.parquet", "response": "y", "test_fraction": 0, **(data or {})}
        return study(kind="cross_validation", data=data, methods=methods, **settings)

    return run_study


def get_estimates(results, measure, method=None):
    rows = results.select_rows(measure)
    return rows.loc[rows["method"] == (method or rows["method"]), "estimate"].to_numpy()


def compute_reference_criteria(x, y, holdout_draws):
    """Return the test error of each degree, and the criterion that each rule minimises."""

    def compute_losses(train_indices, test_indices):
        fits = (Polynomial.fit(x[train_indices], y[train_indices], degree) for degree in DEGREES)
        return np.array([np.mean((fit(x[test_indices]) - y[test_indices]) ** 2) for fit in fits])

    indices, x_test, df = np.arange(30), np.linspace(0, 1, 200), DEGREES + 1
    train_errors = compute_losses(indices, indices)
    holdout_indices = np.argsort(holdout_draws)[2::5]
    curves = np.array([Polynomial.fit(x, y, degree)(x_test) for degree in DEGREES])
    test_errors = np.mean(
        (curves - np.sin(2 * np.pi * x_test)) ** 2 + (0.1 + x_test / 2) ** 2, axis=1
    )
    return test_errors, {
        "min": np.mean(
            [compute_losses(indices // 6 != k, indices // 6 == k) for k in range(5)], axis=0
        ),
        "aic": 30 * np.log(train_errors) + 2 * df,
        "bic": 30 * np.log(train_errors) + np.log(30) * df,
        "gcv": train_errors / (1 - df / 30) ** 2,
        "holdout": compute_losses(np.setdiff1d(indices, holdout_indices), holdout_indices),
    }


def test_rules_and_regrets_match_reference_computation(run_simulated):
    results = run_simulated(
        design="random", noise_sd="0.1 + x / 2", folds=5, criteria=CRITERIA, replications=12,
        methods={"polynomial": {"degree": DEGREES[::-1].tolist()}},
    )  # fmt: skip
    (batch,) = CrossValidationSimulator(cell := results.cells[0]).iter_batches(Block(cell, 0, 12))
    data = zip((batch.rows[..., 0] + 1) / 2, batch.rows[..., 1], batch.holdout_draws, strict=True)
    errors, scores = zip(*(compute_reference_criteria(*dataset) for dataset in data), strict=True)
    np.testing.assert_allclose(get_estimates(results, "test_error"), np.mean(errors, axis=0))
    for rule, name in zip(scores[0], ["cv_error", *CRITERIA[:3], "holdout_error"], strict=True):
        rule_scores = np.array([score[rule] for score in scores])
        selected_indices = rule_scores.argmin(axis=1)
        regret = np.array(errors)[range(12), selected_indices] - np.min(errors, axis=1)
        np.testing.assert_allclose(get_estimates(results, name), rule_scores.mean(axis=0))
        assert get_estimates(results, f"degree_{rule}") == pytest.approx([selected_indices.mean()])
        actual = get_estimates(results, "regret" if rule == "min" else f"regret_{rule}")
        assert actual == pytest.approx([regret.mean()])
    curve = results.details["chosen_curves"].query("rule == 'bic'")
    sample, degree = results.details["sample"], scores[0]["bic"].argmin()
    assert set(curve["level"]) == {degree}
    fit = Polynomial.fit(sample["x"], sample["y"], degree)
    np.testing.assert_allclose(curve["fit"], fit(curve["x"]), atol=1e-9)


@pytest.mark.parametrize("standardize", [True, False])
def test_smoothers_on_a_fixed_design_agree_with_theory(run_simulated, standardize):
    methods = {
        "polynomial": {"degree": [1, 5]}, "knn": {"k": [2, 5]}, "spline": {"knots": [0, 3]},
        "ols": {"degree": 4}, "ridge": {"degree": 9, "lambda": [0.01, 1]},
        "pcr": {"degree": 5, "components": [2, 5]}, "min_norm": {"features": [3, 45]},
        "gradient_descent": {"iterations": [1, 4]},
    }  # fmt: skip
    results = run_simulated(
        n=20, noise_sd="0.1 + x / 2", folds="loo", standardize=standardize, methods=methods,
        replications=300,
    )  # fmt: skip
    assert set(results.select_rows("test_error", "train_error")["verdict"]) == {"agrees"}
    leave_one_out_rows = results.select_rows("cv_error").dropna(subset="theory")
    assert set(leave_one_out_rows["verdict"]) == {"agrees"} and len(leave_one_out_rows) >= 6


def test_pcr_with_tied_eigenvalues_has_no_theory(run_simulated):
    """After scaling, x and x² on a symmetric design are uncorrelated with equal variance."""
    results = run_simulated(methods={"pcr": {"degree": 2, "components": [1, 2]}}, replications=200)
    assert results.select_rows("test_error")["verdict"].tolist() == ["", "agrees"]


def test_fixed_design_is_shuffled_into_folds(run_simulated):
    """Contiguous folds would require extrapolation."""
    results = run_simulated(n=60, folds=3, replications=100, methods={"polynomial": {"degree": 5}})
    assert get_estimates(results, "cv_error") < 1.5 * get_estimates(results, "test_error")


def test_heavy_tailed_fits_and_noise_are_unstable(run_simulated):
    results = run_simulated(
        design="random", folds=3, replications=50, methods={"polynomial": {"degree": 5}}
    )
    assert results.select_rows("cv_error")["verdict"].item() == "unstable"  # 20 ≤ 4 · 5 + 1 rows
    results = run_simulated(noise={"name": "student_t", "df": 3}, replications=50)
    rows = results.select_rows("cv_error", "test_error", "regret")
    assert set(rows["verdict"]) == {"unstable"}
    assert results.select_rows("test_error")["theory"].notna().all()


@pytest.mark.parametrize("model", ["linear", "logistic"])
def test_auto_grid_contains_minimum_for_function_of_x(study, model):
    results = study(
        kind="cross_validation", model=model, function="3 * sin(pi * x)", replications=8,
        methods={"ridge": {"degree": 9}, "lasso": {"degree": 9}},
    )  # fmt: skip
    for method in ("ridge", "lasso"):
        assert 0 < get_estimates(results, "test_error", method).argmin() < 99


def test_ols_holdout_error_agrees_with_theory(study):
    results = study(
        kind="cross_validation",
        n=30,
        p=5,
        criteria="holdout",
        holdout_fraction=0.4,
        methods=["ols"],
    )
    row = results.select_rows("holdout_error").iloc[0]
    assert (row["theory"], row["verdict"]) == (pytest.approx(19 / 18 * 16 / 11), "agrees")


def test_interpolating_fit_has_no_criterion_and_is_not_selected(run_simulated):
    results = run_simulated(criteria=["gcv"], methods={"knn": {"k": [1, 3]}}, replications=5)
    assert (
        results.select_rows("gcv")["k"].tolist() == [3] == get_estimates(results, "k_gcv").tolist()
    )


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(60, 3)) + rng.normal(size=(60, 1))
    return pd.DataFrame(x, columns=[*"abc"]).assign(y=x[:, 0] + rng.normal(size=60))


def test_effective_df_equals_divergence_of_fit(run_on_table, frame):
    z, y = frame[[*"abc"]].pipe(lambda x: (x - x.mean()) / x.std(ddof=0)), frame["y"].to_numpy()
    results = run_on_table(
        frame, {"elastic_net": {"lambda": 0.3, "l1_ratio": [0, 0.5, 1]}}, criteria=["aic", "bic"]
    )
    actual_df = (get_estimates(results, "bic") - get_estimates(results, "aic")) / (np.log(60) - 2)
    for alpha, df in zip([0, 0.5, 1], actual_df, strict=True):
        model = ElasticNet(0.3, l1_ratio=alpha, tol=1e-14) if alpha else Ridge(0.3 * 60)
        perturbed = model.fit(z, y[:, None] + 1e-5 * np.eye(60)).predict(z).diagonal()
        assert df == pytest.approx(np.sum(perturbed - model.fit(z, y).predict(z)) / 1e-5, rel=1e-4)


def test_logistic_criteria_match_statsmodels(run_on_table, frame):
    frame["y"] = 1 * (frame["y"] > 0)
    methods = {"mle": {}, "ridge": {"lambda": [1e9, 1e-10]}}
    results = run_on_table(frame, methods, model="logistic", criteria=["aic", "bic", "holdout"])
    full_fit, null_fit = (
        sm.Logit(frame["y"], x).fit(disp=0) for x in (sm.add_constant(frame[[*"abc"]]), np.ones(60))
    )
    for name in ("aic", "bic"):
        expected = [getattr(fit, name) for fit in (full_fit, null_fit, full_fit)]
        np.testing.assert_allclose(get_estimates(results, name), expected, rtol=1e-7)
    assert get_estimates(results, "lambda_aic") == [1e-10]


def test_table_cv_errors_match_scikit_learn_and_scipy(run_on_table, frame):
    frame = frame.assign(a=frame["a"] + 2000, fold=np.arange(60) % 4)[["a", "y", "fold"]]
    tree = {"model": "sklearn.tree.DecisionTreeRegressor", "max_depth": [1, 2], "tune": "max_depth"}
    methods = {"knn": {"k": 4}, "spline": {"knots": 2}, "tree": tree}
    results = run_on_table(frame, methods, {"fold_column": "fold"})
    x, y, folds = frame[["a"]], frame["y"], PredefinedSplit(frame["fold"])
    reference_models = {
        "knn": [KNeighborsRegressor(4)],
        "tree": [DecisionTreeRegressor(max_depth=d) for d in (1, 2)],
    }
    for name, models in reference_models.items():
        scores = [
            cross_val_score(m, x, y, cv=folds, scoring="neg_mean_squared_error") for m in models
        ]
        np.testing.assert_allclose(
            get_estimates(results, "cv_error", name), -np.mean(scores, axis=1)
        )
    errors = []
    for train_indices, test_indices in folds.split():
        train_frame = frame.iloc[train_indices].sort_values("a")
        knots = np.pad(train_frame["a"].quantile([0, 1 / 3, 2 / 3, 1]), 3, "edge")
        errors += list(
            (
                make_lsq_spline(train_frame["a"], train_frame["y"], knots)(x["a"][test_indices])
                - y[test_indices]
            )
            ** 2
        )
    assert get_estimates(results, "cv_error", "spline") == pytest.approx([np.mean(errors)])
    assert set(results.details["chosen_curves"]["method"]) == set(methods)
    assert len(results.select_rows("max_depth_min")) == 1


def test_too_few_distinct_x_values_count_as_failure(run_on_table):
    columns = {"x": np.arange(40) % 3 / 7, "y": np.sin(np.arange(40))}
    results = run_on_table(columns, {"polynomial": {"degree": [2, 3]}, "spline": {"knots": [0, 1]}})
    assert results.select_rows("cv_error")["failures"].tolist() == [0, 1, 1, 1]
    assert results.details["failures"]["reason"].str.contains("distinct").all()


def test_training_set_smaller_than_k_counts_as_failure(run_on_table, frame):
    frame["fold"] = np.arange(60) < 5
    results = run_on_table(frame, {"knn": {"k": [5, 6]}}, {"fold_column": "fold"})
    assert results.select_rows("cv_error")["failures"].tolist() == [1, 0]


def test_auto_dataset_degree_matches_published_values(study, reference):
    data = {"file": str(reference / "islr/Auto.csv"), "response": "mpg", "test_fraction": 0}
    results = study(
        kind="cross_validation", data=data | {"predictors": ["horsepower"]}, folds="loo",
        methods={"polynomial": {"degree": {"from": 1, "to": 10}}},
    )  # fmt: skip
    published = [24.23, 19.25, 19.33, 19.42, 19.03, 18.98, 18.83, 18.96, 19.07, 19.49]
    np.testing.assert_allclose(get_estimates(results, "cv_error"), published, atol=0.005)
    assert [*get_estimates(results, "degree_min"), *get_estimates(results, "degree_1se")] == [7, 2]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"function": "x", "p": 3}, "only to function: linear"),
        ({"design": "random"}, "only to a function of x"),
        ({"methods": {"ridge": {"degree": 3}}}, "use data.degree"),
        ({"methods": ["polynomial"]}, "needs one predictor"),
        ({"function": "x", "n": 10, "folds": 2}, "5 training points determine no degree above 4"),
        ({"noise_sd": "1 + x"}, "Give a number"),
        ({"model": "logistic", "criteria": ["gcv"]}, "for squared error"),
        ({"criteria": ["cp"]}, "'aic', 'bic', 'gcv' or 'holdout'"),
        ({"holdout_fraction": 0.5}, "among the criteria"),
    ],
)
def test_invalid_settings_error_includes_hint(study, settings, message):
    with pytest.raises(SimstatError, match=message):
        study(settings, kind="cross_validation")
