import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from sklearn.linear_model import ElasticNet, LogisticRegression, Ridge
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from simstat.core.errors import SimstatError
from simstat.data.table_source import explain_missing_test_error

LAMBDAS = [1.0, 0.1, 0.003]


@pytest.fixture
def run_on_table(study, tmp_path):
    """A function that cross-validates `columns`, with the response `y`.

    The optional columns `fold` and `test` assign the rows to splits.
    """

    def run_study(columns, methods, data=None, **settings):
        frame = pd.DataFrame(columns)
        if "fold" in frame and "test" in frame:
            frame = frame.assign(fold=frame["fold"].mask(frame["test"]))
        frame.to_parquet(tmp_path / "table.parquet")
        split_columns = {f"{name}_column": name for name in ("fold", "test") if name in frame}
        data = {
            "file": "table.parquet",
            "response": "y",
            "test_fraction": 0,
            **split_columns,
            **(data or {}),
        }
        return study(kind="cross_validation", data=data, methods=methods, **settings)

    return run_study


def get_estimates(results, measure, method=None):
    rows = results.select_rows(measure)
    return rows.loc[rows["method"] == (method or rows["method"]), "estimate"].to_numpy()


def create_table(n, p, seed=0, fold_count=4):
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((n, p)) * rng.uniform(0.5, 2, p) + rng.random((n, 1)) + 1
    frame = pd.DataFrame(x).add_prefix("x")
    return frame.assign(
        y=x[:, 0] - x[:, 1] + rng.standard_normal(n), fold=rng.permutation(n) % fold_count
    )


def compute_reference_curve(frame, l1_ratio, intercept=True, standardize=True):
    """Compute the CV errors and their standard errors with scikit-learn, fold by fold."""
    x, y, losses = frame.drop(columns=["y", "fold"]).to_numpy(), frame["y"].to_numpy(), []
    for fold in frame["fold"].unique():
        is_held_out, fold_losses = (frame["fold"] == fold).to_numpy(), []
        for penalty in LAMBDAS:
            elastic_net = ElasticNet(penalty, l1_ratio=l1_ratio, tol=1e-14, max_iter=10**6)
            model = elastic_net if l1_ratio else Ridge(penalty * (~is_held_out).sum(), solver="svd")
            scaler = StandardScaler(with_mean=intercept, with_std=standardize)
            fit = make_pipeline(scaler, model.set_params(fit_intercept=intercept))
            fold_losses.append(
                (fit.fit(x[~is_held_out], y[~is_held_out]).predict(x[is_held_out]) - y[is_held_out])
                ** 2
            )
        losses.append(np.array(fold_losses))
    means = np.array([part.mean(axis=1) for part in losses])
    return np.hstack(losses).mean(axis=1), means.std(axis=0, ddof=1) / np.sqrt(len(means))


def assert_matches_reference(results, frame, **options):
    for method in results.table["method"].unique():
        error, se = compute_reference_curve(
            frame, {"ridge": 0, "lasso": 1, "elastic_net": 0.5}[method], **options
        )
        np.testing.assert_allclose(get_estimates(results, "cv_error", method), error, rtol=1e-8)
        np.testing.assert_allclose(get_estimates(results, "cv_se", method), se, rtol=1e-7)


PENALISED_METHODS = {name: {"lambda": LAMBDAS} for name in ("ridge", "lasso", "elastic_net")}


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("shape", [(83, 5), (22, 8), (14, 20)])
def test_curves_match_scikit_learn(run_on_table, shape, intercept, standardize):
    frame, options = create_table(*shape), {"intercept": intercept, "standardize": standardize}
    assert_matches_reference(run_on_table(frame, PENALISED_METHODS, **options), frame, **options)


@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("shape", [(15, 3), (8, 12)])
def test_leave_one_out_matches_refitting(run_on_table, shape, standardize):
    frame = create_table(*shape, fold_count=shape[0])
    methods = {name: PENALISED_METHODS[name] for name in ("ridge", "lasso")}
    results = run_on_table(
        frame.drop(columns="fold"), methods, folds="loo", standardize=standardize
    )
    assert_matches_reference(results, frame, standardize=standardize)


@pytest.mark.parametrize("intercept", [True, False])
def test_collinear_columns_with_many_folds_match_reference(run_on_table, intercept):
    frame = create_table(50, 3, fold_count=20)
    results = run_on_table(
        frame.assign(sum=frame["x0"] + frame["x1"]), ["ols"], intercept=intercept
    )
    baseline = run_on_table(frame, ["ols"], intercept=intercept)
    np.testing.assert_allclose(
        get_estimates(results, "cv_error"), get_estimates(baseline, "cv_error"), 1e-12
    )
    frame["sum"] = frame["x0"] + frame["x1"]
    results = run_on_table(frame, {"ridge": {"lambda": [*LAMBDAS, 0]}}, intercept=intercept)
    expected = compute_reference_curve(frame, 0, intercept=intercept)[0]
    np.testing.assert_allclose(get_estimates(results, "cv_error")[:3], expected, rtol=1e-10)


def test_outlier_and_column_confined_to_one_fold_match_reference(run_on_table):
    frame = create_table(80, 4)
    frame.loc[0, "x1"] = 1e9
    frame["rare"] = np.where(frame["fold"] == 2, frame["x0"], 0.1)
    frame["same"] = 0.1
    results = run_on_table(frame, PENALISED_METHODS)
    assert_matches_reference(results, frame)
    assert not results.details["coefficients"].query("term == 'same'")["estimate"].any()


def test_near_perfect_fit_is_invariant_to_scale_and_offset(run_on_table):
    frame = create_table(200, 3)
    frame["y"] = frame["x0"] + 1e-7 * frame["y"]
    baseline = run_on_table(frame, {"ols": {}, **PENALISED_METHODS})
    x, y, errors = sm.add_constant(frame[["x0", "x1", "x2"]]), frame["y"], []
    for is_held_out in (frame["fold"] == fold for fold in range(4)):
        errors += list(
            (
                sm.OLS(y[~is_held_out], x[~is_held_out]).fit().predict(x[is_held_out])
                - y[is_held_out]
            )
            ** 2
        )
    np.testing.assert_allclose(
        get_estimates(baseline, "cv_error", "ols"), np.mean(errors), rtol=1e-6
    )
    transformed_frame = frame.assign(
        x0=frame["x0"] * 1e-8, x1=frame["x1"] * 1e8, x2=frame["x2"] + 1e6
    )
    transformed_results = run_on_table(transformed_frame, {"ols": {}, **PENALISED_METHODS})
    np.testing.assert_allclose(
        transformed_results.table["estimate"], baseline.table["estimate"], rtol=1e-6
    )


def test_scaling_does_not_leak_across_folds(run_on_table):
    x = [0.0, 1, 2, 3, 4, 20]
    results = run_on_table({"x": x, "y": x, "fold": [0, 0, 1, 1, 2, 2]}, {"ridge": {"lambda": 1}})
    assert get_estimates(results, "cv_error") == pytest.approx([19.53125], rel=1e-12)


@pytest.mark.parametrize("standardize", [True, False])
def test_leave_one_out_is_continuous_at_zero_penalty(run_on_table, standardize):
    methods = {"ols": {}, "ridge": {"lambda": [0, 1e-15]}, "lasso": {"lambda": [0, 1e-15]}}
    columns = {"x": [0, 1, 2, 3], "y": [0, 1, 1, 3]}
    results = run_on_table(columns, methods, folds="loo", standardize=standardize)
    assert get_estimates(results, "cv_error") == pytest.approx([0.7426303855] * 5, rel=1e-9)


def test_raw_powers_of_years_are_fitted_accurately(run_on_table):
    years = np.arange(2000, 2021)
    columns = {"x": years, "y": ((years - 2010) / 10) ** 5}
    results = run_on_table(columns, {"ols": {}, "ridge": {"lambda": 0}}, {"degree": 5}, folds="loo")
    assert get_estimates(results, "train_error", "ols") < 1e-26
    assert get_estimates(results, "cv_error", "ridge") < 1e-6
    actual = results.details["coefficients"].query("method == 'ols'")["estimate"]
    np.testing.assert_allclose(actual, np.poly([2010.0] * 5)[::-1] / 1e5, rtol=1e-9)


@pytest.mark.parametrize("intercept", [True, False])
def test_polynomial_coefficients_and_ses_match_statsmodels(run_on_table, intercept):
    frame = create_table(60, 2).drop(columns="fold").assign(flag=np.arange(60) % 2)
    actual = run_on_table(frame, ["ols"], {"degree": 3}, intercept=intercept).details[
        "coefficients"
    ]
    x = np.column_stack([*(frame[c] ** k for c in ("x0", "x1") for k in (1, 2, 3)), frame["flag"]])
    reference_fit = sm.OLS(frame["y"], sm.add_constant(x) if intercept else x).fit()
    np.testing.assert_allclose(
        actual[["estimate", "se"]].T, [reference_fit.params, reference_fit.bse], rtol=1e-8
    )


def test_non_estimable_terms_have_no_standard_error(run_on_table):
    frame = create_table(40, 2).drop(columns="fold")
    actual = run_on_table(frame.assign(twin=frame["x1"], same=3.0), ["ols"]).details["coefficients"]
    assert actual["se"].notna().tolist() == [True, True, False, False, False]
    reference_fit = sm.OLS(frame["y"], sm.add_constant(frame[["x0", "x1"]])).fit()
    np.testing.assert_allclose(actual["se"][:2], reference_fit.bse[:2])


def test_repeats_give_mcse_only_to_cv_measures(run_on_table):
    frame = create_table(60, 4).drop(columns="fold")
    single, repeated = (
        run_on_table(frame, ["lasso"], {"test_fraction": 0.25}, repeats=r) for r in (1, 8)
    )
    assert single.table["mcse"].isna().all()
    assert set(repeated.table.dropna(subset="mcse")["measure"]) == {"cv_error", "cv_se"}
    curve = repeated.select_rows("cv_error")
    assert get_estimates(repeated, "lambda_min") == curve.loc[curve["estimate"].idxmin(), "lambda"]
    assert get_estimates(repeated, "nonzero")[:2].tolist() == [0, 1]  # the grid starts at λ_max


def test_test_rows_affect_only_test_error(run_on_table):
    frame = create_table(60, 4).assign(test=np.arange(60) < 15)
    baseline = run_on_table(frame, ["ridge", "lasso"]).table
    frame.loc[:14, ["x0", "y"]] *= 100
    is_changed = run_on_table(frame, ["ridge", "lasso"]).table["estimate"] != baseline["estimate"]
    assert set(baseline.loc[is_changed, "measure"]) == {"test_error_min", "test_error_1se"}


def test_gradient_descent_matches_reference_iteration(run_on_table):
    frame = create_table(40, 3)
    methods = {"ols": {}, "gradient_descent": {"iterations": [3, 2000], "step": 0.2}}
    results = run_on_table(frame, methods)
    x, y, w = StandardScaler().fit_transform(frame.filter(like="x")), frame["y"], np.zeros(3)
    for _ in range(3):
        w += 0.2 * x.T @ (y - y.mean() - x @ w) / 40
    assert get_estimates(results, "train_error")[1] == pytest.approx(np.var(y - x @ w))
    assert get_estimates(results, "cv_error")[2] == pytest.approx(
        get_estimates(results, "cv_error")[0]
    )


def test_logistic_curves_match_scikit_learn(run_on_table):
    frame = create_table(90, 4)
    frame["y"] = (frame["y"] > 0).astype(int)
    results = run_on_table(frame, {"mle": {}, "ridge": {"lambda": LAMBDAS}}, model="logistic")
    x, y, probabilities = frame.filter(like="x"), frame["y"], np.empty((3, 90))
    for is_held_out in (frame["fold"] == fold for fold in range(4)):
        for i, penalty in enumerate(LAMBDAS):
            model = LogisticRegression(
                alpha=penalty * (~is_held_out).sum(), solver="newton-cholesky", tol=1e-13
            )
            fit = make_pipeline(StandardScaler(), model).fit(x[~is_held_out], y[~is_held_out])
            probabilities[i, is_held_out] = fit.predict_proba(x[is_held_out])[:, 1]
    losses = [log_loss(y, row) for row in probabilities]
    np.testing.assert_allclose(get_estimates(results, "cv_error", "ridge"), losses, rtol=1e-8)
    rates = ((probabilities > 0.5) != y.to_numpy()).mean(axis=1)
    np.testing.assert_allclose(get_estimates(results, "cv_error_rate", "ridge"), rates)
    actual = results.details["coefficients"].query("method == 'mle'")
    model = sm.Logit(y, sm.add_constant(x))
    reference_fit = model.fit(disp=0)
    robust_fit = model.fit(disp=0, cov_type="cluster", cov_kwds={"groups": frame["fold"]})
    expected = [reference_fit.params, np.maximum(reference_fit.bse, robust_fit.bse)]
    np.testing.assert_allclose(actual[["estimate", "se"]].T, expected, rtol=1e-7)


def test_separation_counts_as_failure(run_on_table):
    columns = {"x": np.arange(12.0), "y": np.arange(12) > 5}
    results = run_on_table(
        columns, {"mle": {}, "ridge": {"lambda": [0, 1]}}, model="logistic", folds=3
    )
    assert results.select_rows("cv_error")["failures"].tolist() == [1, 0, 1]
    assert get_estimates(results, "lambda_min") == [1]
    assert set(results.details["failures"]["reason"]) == {"complete separation"}


@pytest.mark.parametrize(
    ("columns", "settings", "message"),
    [
        ({}, {"folds": 7}, "6 training rows cannot fill 7 folds"),
        ({}, {"folds": 2, "n": 50}, "describes simulated data"),
        ({"fold": [0, 0, 0, 1, 1, 1]}, {"repeats": 3}, "nothing to repeat"),
        ({"y": [0, 0, 0, 0, 0, 1]}, {"folds": 2, "model": "logistic"}, "class"),
    ],
)
def test_invalid_settings_are_rejected(run_on_table, columns, settings, message):
    with pytest.raises(SimstatError, match=message):
        run_on_table(
            {"x": [1, 2, 4, 8, 3, 5], "y": [1, 3, 2, 5, 4, 9], **columns}, ["ridge"], **settings
        )


def test_prostate_dataset_matches_published_values(run_on_table, reference):
    frame = pd.read_csv(reference / "esl/prostate.data", sep="\t", index_col=0)
    frame = frame.rename(columns={"lpsa": "y"}).assign(fold=np.arange(97) % 10)
    frame["test"] = frame.pop("train") == 0
    assert get_estimates(run_on_table(frame, ["ols"]), "test_error") == pytest.approx(
        [0.521], abs=5e-4
    )
    assert_matches_reference(
        run_on_table(frame, PENALISED_METHODS), frame[~frame["test"]].drop(columns="test")
    )


def test_auto_dataset_leave_one_out_matches_expected_values(study, reference):
    expected = json.loads((reference / "islr/expected.json").read_text())["auto_loocv"]["computed"]
    data = {"file": str(reference / "islr/Auto.csv"), "response": "mpg", "test_fraction": 0}
    data |= {"predictors": ["horsepower"], "degree": {"from": 1, "to": 10}}
    methods = {"ols": {}, "ridge": {"lambda": 0}}
    results = study(kind="cross_validation", data=data, folds="loo", methods=methods)
    np.testing.assert_allclose(get_estimates(results, "cv_error", "ols"), expected, rtol=1e-10)
    np.testing.assert_allclose(get_estimates(results, "cv_error", "ridge"), expected, rtol=1e-7)


def test_hitters_dataset_matches_published_coefficients(run_on_table, reference):
    expected = json.loads((reference / "islr/expected.json").read_text())["hitters"]
    ridge, lasso = expected["ridge_glmnet"], expected["lasso_cv_ISLP"]
    frame = pd.read_csv(reference / "islr/Hitters.csv").dropna().rename(columns={"Salary": "y"})
    frame = frame[[*expected["terms"], "y"]].assign(fold=lasso["fold_of_row"])
    methods = {"ridge": {"lambda": ridge["glmnet_lambda"] / float(frame["y"].std(ddof=0))}}
    actual = run_on_table(frame, methods).details["coefficients"]["estimate"]
    np.testing.assert_allclose(actual, ridge["computed_exact"], rtol=1e-9)

    # The published lasso standardises once, before it cross-validates.
    x = pd.get_dummies(frame[expected["terms"]], drop_first=True, prefix_sep="", dtype=float)
    x = x.rename(columns=lambda c: c[:-1] if c[:-1] in expected["terms"] else c)[expected["terms"]]
    scaled = ((x - x.mean()) / x.std(ddof=0)).assign(y=frame["y"], fold=frame["fold"])
    methods = {"lasso": {"lambda": lasso["computed_converged_cv"]["alpha"]}}
    results = run_on_table(scaled, methods, standardize=False)
    actual = results.details["coefficients"]["estimate"][1:]
    np.testing.assert_allclose(
        actual, lasso["computed_converged_coef_at_published_alpha"], atol=1e-5
    )


@pytest.mark.parametrize(("event_count", "has_test_error"), [(2, False), (3, True), (58, False)])
def test_test_error_requires_both_classes(run_on_table, event_count, has_test_error):
    columns = {"x": np.arange(60) % 7, "y": np.arange(60) < event_count}
    results = run_on_table(columns, ["ridge"], {"test_fraction": None}, model="logistic")
    assert results.table["measure"].str.startswith("test_error").any() == has_test_error
    assert (explain_missing_test_error(results.cells[0], 0.2) is None) == has_test_error


def test_penalised_powers_are_invariant_to_offset(run_on_table):
    frame = create_table(70, 2).assign(test=np.arange(70) < 15)
    methods = ["ridge", "lasso", "gradient_descent"]
    baseline = run_on_table(frame, methods, {"degree": 3})
    shifted = run_on_table(frame.assign(x0=frame["x0"] + 2000), methods, {"degree": 3})
    np.testing.assert_allclose(shifted.table["estimate"], baseline.table["estimate"], rtol=1e-7)
    # The coefficients are still those of the raw powers.
    coefficients = (
        baseline.details["coefficients"].query("method == 'lasso'")["estimate"].to_numpy()[-7:]
    )
    train = frame[~frame["test"]]
    x = sm.add_constant(np.column_stack([train[c] ** k for c in ("x0", "x1") for k in (1, 2, 3)]))
    loss = np.mean((train["y"] - x @ coefficients) ** 2)
    assert get_estimates(baseline, "train_error", "lasso")[-1] == pytest.approx(loss, rel=1e-9)


def test_test_rows_and_folds_are_stable_across_versions(run_on_table):
    """Published results depend on the splits. The expected values are from version 0.1.0."""
    columns = {"x": np.arange(30.0), "y": np.arange(30) ** 2 % 11}
    results = run_on_table(columns, ["ols"], {"test_fraction": None}, folds=3, repeats=2)
    actual = results.select_rows("cv_error", "test_error")["estimate"]
    np.testing.assert_allclose(actual, [8.95500162405, 8.49407044939], rtol=1e-10)
