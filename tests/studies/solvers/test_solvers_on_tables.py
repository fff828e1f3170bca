import json

import numpy as np
import pandas as pd
import pytest

from simstat.core.errors import SimstatError
from simstat.numerics.least_squares import SOLVERS
from simstat.plotting.cached_render import render_figures
from simstat.studies.solvers.report import build_section
from simstat.studies.solvers.report.figures import build_figures

NIST_DATASETS = ["Norris", "Pontius", "NoInt1", "NoInt2", "Filip", "Longley"]
NIST_DATASETS += [f"Wampler{i}" for i in range(1, 6)]


@pytest.fixture
def table_study(study, tmp_path):
    def run_study(columns, degree=1, **settings):
        pd.DataFrame(columns).to_csv(tmp_path / "table.csv", index=False)
        data = {"file": "table.csv", "response": "y", "degree": degree}
        return study({"kind": "solvers", "data": data, "methods": list(SOLVERS), **settings})

    return run_study


@pytest.fixture
def nist_study(study, reference):
    def run_study(name):
        certified = json.loads((reference / "nist" / "certified.json").read_text())[name]
        path = str(reference / "nist" / certified["file"])
        data = {
            "file": path,
            **{key: certified[key] for key in ("response", "predictors", "degree")},
        }
        return study(kind="solvers", data=data, intercept=certified["intercept"]), certified

    return run_study


def select_coefficients(results, method):
    return results.details["coefficients"].query("method == @method")


def get_correct_digits(results):
    return results.select_rows("correct_digits").set_index("method").estimate


@pytest.mark.parametrize("name", NIST_DATASETS)
def test_refined_matches_certified_values_to_13_digits(nist_study, name):
    results, certified = nist_study(name)
    actual = select_coefficients(results, "refined")
    se = np.array(certified["standard_errors"], float)
    assert actual.estimate.tolist() == pytest.approx(
        np.array(certified["estimates"], float), 1e-13, 0
    )
    assert actual.se.tolist() == pytest.approx(se, 1e-12, 0 if se.any() else 1e-13)
    assert results.details["fit"].residual_sd[0] == pytest.approx(float(certified["residual_sd"]))
    assert get_correct_digits(results)["refined"] == 15


def test_qr_matches_longley_to_10_digits(nist_study):
    results, certified = nist_study("Longley")
    expected = np.array(certified["estimates"], float)
    assert select_coefficients(results, "qr").estimate.tolist() == pytest.approx(expected, 1e-10, 0)
    assert "condition" not in results.table


def test_correct_digits_match_error_from_certified_values(nist_study):
    results, certified = nist_study("Filip")
    relative_errors = np.abs(
        select_coefficients(results, "qr").estimate / np.array(certified["estimates"], float) - 1
    )
    assert get_correct_digits(results)["qr"] == pytest.approx(
        -np.log10(relative_errors.max()), abs=0.01
    )
    assert 6.5 < get_correct_digits(results)["qr"] < 9
    assert select_coefficients(results, "inverse").se.isna().all()


def test_raw_powers_of_integers_leave_no_residual(table_study):
    x = np.arange(2000, 2021)
    results = table_study({"x": x, "y": ((x - 2010) / 10) ** 5}, degree=5)
    assert results.details["fit"].residual_sd[0] < 1e-15
    assert select_coefficients(results, "refined").estimate.iloc[-1] == pytest.approx(
        1e-5, 1e-13, 0
    )


def test_breakdown_on_table_is_recorded(table_study):
    x = np.array([[1, 1], [1e-8, 0], [0, 1e-8]])
    results = table_study({"a": x[:, 0], "b": x[:, 1], "y": x @ [1, 2]}, intercept=False)
    assert select_coefficients(results, "qr").estimate.tolist() == pytest.approx([1, 2])
    assert select_coefficients(results, "cholesky").estimate.isna().all()
    rates = results.select_rows("failure_rate")
    assert rates.method[rates.estimate == 1].tolist() == ["inverse", "cholesky"]
    assert set(results.details["failures"].method) == {"inverse", "cholesky"}
    headline = build_section(results).headline
    assert "inverse failed" in headline and "Cholesky failed" in headline


def test_notes_name_linearly_dependent_column(table_study):
    a, b, c, y = np.random.default_rng(1).integers(0, 50, (4, 20))
    results = table_study({"a": a, "b": b, "total": a + b, "c": c, "y": y})
    min_norm_solution = np.linalg.pinv(np.c_[np.ones(20), a, b, a + b, c], 1e-12) @ y
    assert results.details["exact"].coefficient.tolist() == pytest.approx(min_norm_solution)
    assert (
        results.select_rows("forward_error").query("method == 'truncated_svd'").estimate.item()
        < 1e-12
    )
    assert select_coefficients(results, "truncated_svd").se.notna().tolist() == [1, 0, 0, 0, 1]
    report_section = build_section(results)
    assert "no unique fit" in report_section.headline
    assert "determine total" in report_section.notes[0]


def test_underdetermined_fit_uses_minimum_norm_solution(table_study):
    table = np.random.default_rng(2).normal(size=(4, 7))
    results = table_study(dict(zip("abcdefy", table.T, strict=True)))
    min_norm_solution = np.linalg.pinv(np.c_[np.ones(4), table[:, :-1]]) @ table[:, -1]
    assert results.details["exact"].coefficient.tolist() == pytest.approx(min_norm_solution)
    assert (get_correct_digits(results)[["qr", "svd"]] > 12).all()
    assert "fewer rows" in results.details["failures"].query("method == 'refined'").reason.item()
    assert "7 terms and only 4 rows" in build_section(results).notes[0]


@pytest.mark.parametrize("scale", [1e-170, 1e-8, 1e140])
def test_fit_is_invariant_to_common_scaling(table_study, scale):
    x, y = np.random.default_rng(3).normal(size=(2, 30))
    unscaled, scaled = (
        table_study({"x": x * factor, "y": y * factor}, intercept=False) for factor in (1, scale)
    )
    expected = select_coefficients(unscaled, "refined")[["estimate", "se"]].to_numpy()
    assert select_coefficients(scaled, "refined")[["estimate", "se"]].to_numpy() == pytest.approx(
        expected
    )
    assert (
        0
        < scaled.select_rows("backward_error").query("method == 'refined'").estimate.item()
        < 1e-15
    )


def test_float32_gives_seven_digits_and_overflow_is_breakdown(table_study):
    x, y = np.random.default_rng(4).normal(size=(2, 30))
    results = table_study({"x": 1e8 * x, "y": y * 1e20}, degree=5, precision="float32")
    assert 7 < get_correct_digits(results)["refined"] < 9
    assert set(results.details["failures"].reason) == {"the powers overflow in float32"}
    with pytest.raises(SimstatError, match=r"'y' reaches .* float32 cannot hold"):
        table_study({"x": x, "y": y * 1e40}, precision="float32")


@pytest.mark.parametrize(
    ("settings", "message"), [({"condition": 10}, "gives a table"), ({"degree": 90}, "add up to")]
)
def test_invalid_settings_are_rejected(table_study, settings, message):
    with pytest.raises(SimstatError, match=message):
        table_study({"x": [0.1, 0.2, 0.4], "y": [1, 3, 2]}, **settings)


@pytest.mark.parametrize(
    ("settings", "expected_text", "figure_count"),
    [
        ({"degree": [1, 3], "intercept": [True, False], "precision": ["float64", "float32"]},
         "3 correct digits in double precision", 3),
        ({"methods": ["refined"]}, "digits for refined QR is 15", 3),
        ({"methods": ["refined"], "degree": 12}, "Refined QR failed", 0),
    ],
)  # fmt: skip
def test_finding_and_figures_reflect_results(table_study, settings, expected_text, figure_count):
    report_section = build_section(
        results := table_study({"x": np.arange(2000, 2010), "y": np.sin(np.arange(10))}, **settings)
    )
    assert expected_text in report_section.headline
    assert len(render_figures([*build_figures(results)], ["svg"])) == figure_count


def test_ridge_on_table_does_not_penalise_intercept(study, tmp_path):
    from sklearn.linear_model import Ridge

    x, y = np.random.default_rng(0).normal(3, 1, (2, 30))
    pd.DataFrame({"x": x, "y": y}).to_csv(tmp_path / "t.csv", index=False)
    data = {"file": "t.csv", "response": "y", "degree": 2}
    results = study({"kind": "solvers", "data": data, "lambda": 0.1, "methods": ["refined"]})
    reference_fit = Ridge(alpha=30 * 0.1).fit(np.c_[x, x**2], y)
    actual = results.details["coefficients"]
    np.testing.assert_allclose(
        actual["estimate"], [reference_fit.intercept_, *reference_fit.coef_], rtol=1e-10
    )
    assert actual["se"].isna().all()
