import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from simstat.core.errors import SimstatError
from simstat.data.table_source import explain_missing_test_error
from simstat.plotting.cached_render import render_figures
from simstat.studies.logistic.report import build_section
from simstat.studies.logistic.report.figures import build_figures

ALL_METHODS = {
    name: {} for name in ("mle", "firth", "ridge", "lasso", "elastic_net", "gradient_descent")
}


@pytest.fixture
def sample_table():
    rng = np.random.default_rng(0)
    a, b = rng.normal(3, 2, 150).round(2), rng.normal(0, 1, 150).round(2)
    return pd.DataFrame({"a": a, "b": b, "y": 1 * (rng.logistic(size=150) < 0.5 * a - b - 1)})


@pytest.fixture
def table_study(study, tmp_path):
    def run_study(frame, data=None, **settings):
        pd.DataFrame(frame).to_csv(tmp_path / "table.csv", index=False)
        data = {"file": "table.csv", "response": "y", **(data or {})}
        return study({"kind": "logistic", "methods": ["mle"], "data": data, **settings})

    return run_study


@pytest.mark.parametrize("name", ["saheart_table_4_2", "saheart_table_4_3"])
def test_heart_disease_fit_matches_reference_values(study, reference, name):
    reference_values = json.loads((reference / "esl/expected.json").read_text())[name]
    expected = pd.DataFrame(reference_values["computed_statsmodels"])
    data = {
        "file": str(reference / "esl/SAheart.data"),
        "response": "chd",
        "predictors": list(expected["term"][1:]),
    }
    results = study(kind="logistic", data=data, methods=["mle"])
    terms = expected["term"].replace({"const": "intercept", "famhist": "famhist=Present"})
    actual = results.details["coefficients"].set_index("term").loc[terms]
    np.testing.assert_allclose(actual[["estimate", "se"]], expected[["coef", "se"]], rtol=1e-8)
    assert results.select_rows("log_loss")["estimate"].item() * 2 * 462 == pytest.approx(
        reference_values["deviance_computed"], rel=1e-12
    )


@pytest.mark.parametrize(("scale", "shift"), [(1e-8, 0), (1e8, 0), (1, 1e6)])
def test_predictions_are_invariant_to_scale_and_shift(table_study, sample_table, scale, shift):
    original, transformed = (
        table_study(frame, {"test_fraction": 0.3}, methods=ALL_METHODS)
        for frame in (sample_table, sample_table.assign(a=sample_table["a"] * scale + shift))
    )
    losses = [
        results.select_rows("log_loss", "error_rate", "train_log_loss")["estimate"]
        for results in (original, transformed)
    ]
    np.testing.assert_allclose(*losses, rtol=1e-9, equal_nan=False)
    before, after = (
        results.details["coefficients"].query("term == 'a'") for results in (original, transformed)
    )
    np.testing.assert_allclose(after[["estimate", "se"]] * scale, before[["estimate", "se"]], 1e-8)


def test_polynomial_fit_matches_statsmodels_and_is_shift_invariant(table_study, sample_table):
    results = table_study(sample_table, {"degree": 3})
    powers = np.column_stack([sample_table[column] ** k for column in "ab" for k in (1, 2, 3)])
    reference_fit = sm.Logit(sample_table["y"], sm.add_constant(powers)).fit(disp=0, tol=1e-13)
    actual = results.details["coefficients"]
    np.testing.assert_allclose(
        [actual["estimate"], actual["se"]], [reference_fit.params, reference_fit.bse], 1e-8
    )
    shifted = table_study(sample_table.assign(a=sample_table["a"] + 1e6), {"degree": 3})
    assert shifted.select_rows("log_loss")["estimate"].item() == pytest.approx(
        -reference_fit.llf / 150, rel=1e-9
    )


@pytest.mark.parametrize("intercept", [True, False])
def test_fit_with_test_column_matches_scikit_learn(table_study, sample_table, intercept):
    is_test = sample_table.index % 3 == 0
    results = table_study(
        sample_table.assign(held=is_test), {"test_column": "held"},
        methods={"ridge": {"lambda": 0.1}}, standardize=False, intercept=intercept,
    )  # fmt: skip
    x, y = sample_table[["a", "b"]], sample_table["y"]
    reference_fit = LogisticRegression(
        alpha=10, tol=1e-14, solver="newton-cholesky", fit_intercept=intercept
    )
    reference_fit.fit(x[~is_test], y[~is_test])
    actual = results.details["coefficients"]["estimate"]
    np.testing.assert_allclose(
        actual, [*reference_fit.intercept_[: int(intercept)], *reference_fit.coef_[0]], 1e-8
    )
    expected = (
        log_loss(y[is_test], reference_fit.predict_proba(x[is_test])),
        1 - reference_fit.score(x[is_test], y[is_test]),
    )
    np.testing.assert_allclose(
        results.select_rows("log_loss", "error_rate")["estimate"], expected, 1e-8
    )


@pytest.mark.parametrize("y", [[0, 0, 1, 1], [-1, -1, 1, 1], [False, False, True, True], [*"aabb"]])
def test_separation_is_detected_for_any_label_encoding(table_study, y):
    methods = {"mle": {}, "ridge": {"lambda": 0.25}}
    results = table_study({"x": [-2, -1, 1, 2], "y": y}, methods=methods, standardize=False)
    slopes = results.details["coefficients"].query("term == 'x'")["estimate"]
    np.testing.assert_allclose(slopes, [np.nan, 1.0065943149], rtol=1e-10)
    assert results.details["failures"]["reason"].tolist() == ["complete separation"]
    assert build_section(results).headline.startswith("The classes are separated")


def test_failures_report_specific_reasons(table_study, sample_table):
    separating_column = np.where(
        (sample_table["y"] == 1) & (sample_table.index < 20), "rare", "common"
    )
    for column, reason in (
        (separating_column, "quasi-complete separation"),
        (sample_table.a - sample_table.b, "collinear predictors"),
    ):
        results = table_study(sample_table.assign(c=column))
        assert results.details["failures"]["reason"].tolist() == [reason]
        assert results.select_rows("separation_rate")["estimate"].item() == ("separation" in reason)
        assert f"failed, with “{reason}”" in build_section(results).headline.lower()


def test_constant_column_has_zero_coefficient(table_study, sample_table):
    coefficients = table_study(sample_table.assign(c=0.1), methods=ALL_METHODS).details[
        "coefficients"
    ]
    assert coefficients.query("term == 'c'")["estimate"].tolist() == [0] * 6
    assert coefficients["estimate"].notna().all()


def test_two_predictors_produce_boundary_figure(table_study, sample_table):
    results = table_study(sample_table, methods={"mle": {}, "lasso": {"lambda": [0.01, 10]}})
    figures = [*build_figures(results)]
    assert [rendered.name for rendered in render_figures(figures, ["svg"])] == [
        "sigmoid",
        "coefficients",
        "boundary",
        "prediction",
    ]
    assert "method" in figures[2].chart.facets  # nearly equal lines would overlap
    endpoints = figures[2].chart.layers[1].data.query("method == 'mle'")
    b, w1, w2 = results.details["coefficients"]["estimate"][:3]
    np.testing.assert_allclose(b + w1 * endpoints["x1"] + w2 * endpoints["x2"], [0, 0], atol=1e-12)


@pytest.mark.parametrize(
    ("column_overrides", "data", "settings", "message"),
    [
        ({"y": 1}, {}, {}, "two"),
        ({"y": np.arange(150) % 3}, {}, {}, "two"),
        ({"held": lambda t: t["y"]}, {"test_column": "held"}, {}, "class"),
        ({}, {}, {"n": 50}, "simulated data"),
    ],
)
def test_invalid_tables_are_rejected(
    table_study, sample_table, column_overrides, data, settings, message
):
    with pytest.raises(SimstatError, match=message):
        table_study(sample_table.assign(**column_overrides), data, **settings)


def test_penalised_polynomial_fit_is_shift_invariant(table_study, sample_table):
    original, shifted = (
        table_study(frame, {"degree": 3, "test_fraction": 0.3}, methods=ALL_METHODS)
        for frame in (sample_table, sample_table.assign(a=sample_table["a"] + 2000))
    )
    np.testing.assert_allclose(
        *(results.select_rows("log_loss")["estimate"] for results in (original, shifted)), rtol=1e-8
    )


def test_polynomial_ridge_reports_raw_power_coefficients(table_study, sample_table):
    results = table_study(
        sample_table[["a", "y"]], {"degree": 2}, methods={"ridge": {"lambda": 0.1}}
    )
    mean, y = sample_table["a"].mean(), sample_table["y"]
    powers = np.column_stack([sample_table["a"] - mean, (sample_table["a"] - mean) ** 2])
    z = powers / powers.std(axis=0)
    reference_fit = LogisticRegression(alpha=15, tol=1e-14, solver="newton-cholesky").fit(z, y)
    raw_transform = np.array([[1, -mean, mean**2], [0, 1, -2 * mean], [0, 0, 1]]) / [
        1,
        *powers.std(axis=0),
    ]
    weights, design = reference_fit.predict_proba(z).prod(axis=1), sm.add_constant(z)
    covariance = np.linalg.inv(design.T * weights @ design + np.diag([0, 15, 15]))
    expected = (
        raw_transform @ [*reference_fit.intercept_, *reference_fit.coef_[0]],
        np.diag(raw_transform @ covariance @ raw_transform.T),
    )
    coefficients = results.details["coefficients"]
    np.testing.assert_allclose([coefficients["estimate"], coefficients["se"] ** 2], expected, 1e-6)


@pytest.mark.parametrize("data", [{"test_fraction": 0.2}, {"test_column": "held"}])
def test_single_class_test_set_gives_no_test_measures(table_study, data):
    indices = np.arange(60)
    frame = {"x": indices % 7, "y": np.isin(indices, [3, 11]), "held": indices >= 48}
    results = table_study(frame, {"predictors": ["x"], **data})
    assert {"log_loss", "error_rate"}.isdisjoint(results.table["measure"])
    assert len(results.select_rows("train_log_loss")) == 1
    assert "none of the 2 with y = " in explain_missing_test_error(results.cells[0])


@pytest.mark.parametrize(("degree", "has_intercept"), [(1, True), (2, True), (1, False)])
def test_standard_errors_of_grouped_rows_match_statsmodels(table_study, degree, has_intercept):
    rng, groups = np.random.default_rng(4), np.repeat(np.arange(30), 12)
    a = (rng.normal(2, 1, 30)[groups] + rng.normal(0, 0.3, 360)).round(3)
    y = 1 * (rng.logistic(size=360) < 0.5 * a - 1 + rng.normal(0, 2, 30)[groups])
    results = table_study(
        {"a": a, "participant": groups, "y": y},
        {"fold_column": "participant", "test_fraction": 0, "degree": degree},
        methods={"mle": {}, "firth": {}, "ridge": {"lambda": 1e-9}},
        intercept=has_intercept,
    )
    model = sm.Logit(y, np.vander(a, degree + 1, increasing=True)[:, 0 if has_intercept else 1 :])
    expected = model.fit(disp=0, cov_type="cluster", cov_kwds={"groups": groups}).bse
    assert (expected > 1.3 * model.fit(disp=0).bse).all()
    se = results.details["coefficients"].groupby("method")["se"].agg(list)
    np.testing.assert_allclose([se["mle"], se["ridge"]], [expected] * 2, rtol=1e-4)
    np.testing.assert_allclose(se["firth"], expected, rtol=0.05)
    assert "t distribution on 29 degrees" in dict(build_section(results).setup)["Data"]
