from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy.linalg import hilbert
from sklearn.linear_model import Ridge

from simstat.core.errors import SimstatError
from simstat.numerics.accuracy import compute_forward_errors
from simstat.numerics.exact_fit import compute_exact_solution
from simstat.numerics.lapack import BreakdownError
from simstat.numerics.least_squares import SOLVERS, cholesky
from simstat.plotting.cached_render import render_figures as draw_figures
from simstat.studies.solvers.problems import (
    augment_with_penalty,
    compute_condition_number,
    create_problem_sampler,
    draw_random_problems,
)
from simstat.studies.solvers.report import build_section
from simstat.studies.solvers.report.figures import build_figures
from simstat.studies.solvers.report.tables import SOURCES


@pytest.fixture
def solvers_study(study):
    return partial(study, kind="solvers", replications=100)


def select_single_row(results, measure, **labels):
    rows = results.select_rows(measure)
    for column, value in labels.items():
        rows = rows[rows[column] == value]
    assert len(rows) == 1
    return rows.iloc[0]


@pytest.mark.parametrize("n", [6, 100])
def test_problems_have_requested_singular_values_and_residual(n):
    x, y = draw_random_problems(np.random.default_rng(1), 3, n, 5, 1e4, 0.25)
    for a, b in zip(x, y, strict=True):
        fit = a @ np.linalg.lstsq(a, b)[0]
        assert np.linalg.svd(a)[1] == pytest.approx([1, 0.1, 0.01, 1e-3, 1e-4], rel=1e-11)
        assert np.linalg.norm(b - fit) / np.linalg.norm(fit) == pytest.approx(0.25)


@pytest.mark.parametrize("n", [3, 40])
def test_random_matrix_entries_have_zero_mean(n):
    x, _ = draw_random_problems(np.random.default_rng(2), 4000, n, 2, 3, 0)
    assert np.abs(x.mean(axis=0) / x.std(axis=0)).max() * np.sqrt(4000) < 4.5


def test_errors_have_expected_magnitudes(solvers_study):
    results = solvers_study(
        condition=[1e2, 1e6], residual=[0, 0.01], methods=["cholesky", "qr", "svd"]
    )
    expected_errors = {(1e2, 0): (3e-13, 1e-15, 2e-15), (1e6, 0): (2e-5, 6e-12, 7e-12)}
    for (condition, residual), magnitudes in {
        **expected_errors,
        (1e6, 0.01): (1e-5, 3e-9, 2e-9),
    }.items():
        for method, magnitude in zip(["cholesky", "qr", "svd"], magnitudes, strict=True):
            row = select_single_row(
                results, "forward_error", method=method, condition=condition, residual=residual
            )
            assert magnitude / 4 < row.estimate < magnitude * 4
    backward_rows = results.select_rows("backward_error").query("method != 'cholesky'")
    assert backward_rows.estimate.between(1e-17, 2e-15).all()


def test_breakdown_ranks_as_largest_error(solvers_study):
    results = solvers_study(condition=3e8, methods=["cholesky"])
    rng, errors = results.cells[0].create_rng("block", 0), []
    for x, y in zip(*draw_random_problems(rng, 100, 100, 10, 3e8, 0), strict=True):
        try:
            errors.append(
                compute_forward_errors(cholesky(x, y)[None], compute_exact_solution(x, y)[None])[0]
            )
        except BreakdownError:
            errors.append(np.inf)
    breakdown_count, row = np.isinf(errors).sum(), select_single_row(results, "forward_error")
    assert 0 < breakdown_count < 50
    assert row.estimate == pytest.approx(np.median(errors))
    assert (row.failures, row.replications) == (breakdown_count, 100 - breakdown_count)
    assert select_single_row(results, "failure_rate").estimate == pytest.approx(
        breakdown_count / 100
    )
    assert results.details["failures"][["reason", "count"]].to_numpy().tolist() == [
        ["XᵀX is not positive definite once rounded", breakdown_count]
    ]


def test_majority_breakdown_gives_no_median_or_difference(solvers_study):
    results = solvers_study(condition=1e10, methods=["cholesky", "qr", "refined"], reference="qr")
    row = select_single_row(results, "forward_error", method="cholesky")
    assert 50 < row.failures < 100
    assert row[["estimate", "mcse", "low", "high"]].isna().all()
    differences = results.differences.query("measure == 'forward_error'")
    assert differences.comparison.tolist() == ["", "lower"]


def test_breakdown_sentinel_never_appears_in_tables(solvers_study):
    condition = {"from": 3e8, "to": 2e9, "num": 8, "scale": "log"}
    results = solvers_study(
        replications=20, condition=condition, methods=["cholesky", "qr"], reference="qr"
    )
    all_rows = pd.concat([results.table, results.differences])
    assert not (all_rows[["estimate", "mcse", "low", "high"]].abs() > 1e6).any(axis=None)
    unstable_rows = results.table.query("verdict == 'unstable'")
    assert len(unstable_rows)
    assert (unstable_rows.high.isna() & unstable_rows.estimate.notna()).all()


def test_precisions_use_same_random_problems(solvers_study):
    """Truncation error depends on the problem drawn, not on the precision."""
    methods = {"truncated_svd": {"rank": 5}}
    results = solvers_study(condition=10, precision=["float64", "float32"], methods=methods)
    float64_error, float32_error = results.select_rows("forward_error").estimate
    assert float64_error != float32_error
    assert float64_error == pytest.approx(float32_error, rel=1e-5)


def test_estimates_ignore_other_methods_and_exclude_timings(solvers_study):
    baseline = solvers_study(condition=[1e5], methods=["svd"], replications=300)
    methods = {name: {} for name in SOLVERS} | {"gradient_descent": {"max_iterations": 100}}
    extended = solvers_study(condition=[10, 1e5], methods=methods, replications=300)
    matching_rows = extended.table.query("method == 'svd' and condition == 1e5").reset_index(
        drop=True
    )
    pd.testing.assert_frame_equal(baseline.table, matching_rows, check_exact=True)
    assert set(extended.table.measure) == {
        "forward_error",
        "backward_error",
        "failure_rate",
        "orthogonality_loss",
        "iterations",
    }
    assert len(extended.details["timings"]) == 2 * len(SOLVERS)
    assert (extended.details["timings"].seconds > 0).all()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"n": 5}, "Raise n to 10"),
        ({"n": 10, "residual": 0.1}, "no degrees of freedom for a residual"),
        ({"p": 1}, "Give condition: 1"),
        ({"condition": 0.5}, "condition"),
        ({"residual": -1}, "residual"),
        ({"precision": "float16"}, "float32"),
        ({"intercept": False}, "needs a table"),
        ({"methods": {"qr": {"rcond": 0.1}}}, "rcond"),
        ({"methods": ["choleski"]}, "cholesky"),
        ({"n": 10**9, "p": 1000}, "memory"),
    ],
)
def test_invalid_settings_are_rejected(solvers_study, settings, message):
    with pytest.raises(SimstatError, match=message):
        solvers_study(**settings)


@pytest.mark.parametrize(
    ("settings", "expected_text", "figure_name"),
    [
        ({}, "correct digits at κ ≤ 10⁶", "failure_rate"),
        ({"condition": 10, "methods": ["qr"]}, "relative error of QR is", "speed"),
        ({"condition": 1e14, "methods": ["cholesky"]}, "Cholesky failed in every", "failure_rate"),
        ({"condition": [1, 10, 100], "residual": [0, 1]}, "for refined", "residual"),
        ({"condition": 1, "n": [1, 9], "p": 1, "replications": 1}, "relative error", "time"),
        ({"condition": 9, "methods": {"qr": {}, "svd": {"rcond": [0, 0.5]}}}, "rcond", "speed"),
    ],
)
def test_finding_and_figures_reflect_results(solvers_study, settings, expected_text, figure_name):
    report_section = build_section(results := solvers_study(**{"replications": 20, **settings}))
    assert expected_text in report_section.headline
    assert figure_name in [
        rendered.name for rendered in draw_figures([*build_figures(results)], ["svg"])
    ]


def test_growth_table_estimates_condition_number_exponent(solvers_study):
    results = solvers_study(condition=[1e2, 1e4, 1e6], methods=["cholesky", "qr", "refined"])
    exponents = (
        SOURCES["growth"](results)["Power of κ in the error"].str.replace("−", "-").astype(float)
    )
    assert exponents.round().tolist() == [2, 1, 0]


@pytest.mark.parametrize("matrix", ["vandermonde", "hilbert"])
def test_named_matrices_match_reference_and_requested_residual(matrix):
    expected_matrix = {
        "vandermonde": np.vander(np.linspace(0, 1, 9), 4, increasing=True),
        "hilbert": hilbert(9)[:, :4],
    }[matrix]
    settings = {"matrix": matrix, "n": 9, "p": 4, "residual": 0.25, "precision": "float64"}
    for x, y in zip(*create_problem_sampler(settings)(np.random.default_rng(0), 3), strict=True):
        np.testing.assert_allclose(x, expected_matrix, rtol=1e-15)
        fit = x @ np.linalg.lstsq(x, y)[0]
        assert np.linalg.norm(y - fit) / np.linalg.norm(fit) == pytest.approx(0.25)
    assert compute_condition_number({**settings, "lambda": 0}) == pytest.approx(
        np.linalg.cond(expected_matrix)
    )
    ridge_condition = (
        np.linalg.cond(expected_matrix.T @ expected_matrix + 9 * 1e-3 * np.eye(4)) ** 0.5
    )
    assert compute_condition_number({**settings, "lambda": 1e-3}) == pytest.approx(ridge_condition)


def test_augmented_problem_matches_scikit_learn_ridge():
    x, y = draw_random_problems(np.random.default_rng(3), 2, 20, 4, 100, 0.5)
    for k, problem in enumerate(zip(*augment_with_penalty(x, y, 0.01), strict=True)):
        expected = Ridge(alpha=20 * 0.01, fit_intercept=False).fit(x[k], y[k]).coef_
        np.testing.assert_allclose(compute_exact_solution(*problem)[0], expected, rtol=1e-12)


def test_penalty_restores_accuracy_of_normal_equations(solvers_study):
    settings = {"matrix": ["vandermonde", "hilbert"], "lambda": [0, 1e-3]}
    results = solvers_study(
        settings, replications=20, n=14, p=14, methods=["cholesky", "qr"], reference="qr"
    )
    assert "condition" not in results.table
    for matrix in settings["matrix"]:
        unpenalised, penalised = (
            select_single_row(
                results, "forward_error", matrix=matrix, method="cholesky", **{"lambda": level}
            )
            for level in settings["lambda"]
        )
        assert not unpenalised.estimate < 1e-3
        assert penalised.estimate < 1e-12


def test_condition_setting_applies_only_to_random_matrix(solvers_study):
    results = solvers_study(matrix=["random", "hilbert"], condition=[10, 1e4], methods=["qr"], p=4)
    assert results.select_rows("forward_error")["condition"].fillna(0).tolist() == [10, 1e4, 0]
    random_only = solvers_study(condition=[10, 1e4], methods=["qr"], p=4)
    assert random_only.table["estimate"].tolist() == results.table["estimate"].tolist()[:8]
    with pytest.raises(SimstatError, match="applies to matrix: random alone"):
        solvers_study(matrix="hilbert", condition=10)
