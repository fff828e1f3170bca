"""Loss of orthogonality and iteration counts, against their theoretical orders."""

import numpy as np
import pandas as pd
import pytest

from simstat.numerics.lapack import BreakdownError
from simstat.numerics.least_squares import SOLVERS, conjugate_gradient, gradient_descent
from simstat.studies.solvers.problems import draw_random_problems
from simstat.studies.solvers.report import build_section

GRAM_SCHMIDT = ["classical_gram_schmidt", "modified_gram_schmidt"]


def test_gram_schmidt_matches_hand_computation_on_lauchli_matrix():
    """Björck (1967): with 1 + δ² rounded to 1, q₂·q₃ is 1/2 or 0."""
    x = np.vstack([np.ones(3), 1e-8 * np.eye(3)])
    classical, modified = (SOLVERS[name].compute_q(x) for name in GRAM_SCHMIDT)
    assert classical[:, 1] @ classical[:, 2] == pytest.approx(0.5)
    assert modified[:, 1] @ modified[:, 2] == pytest.approx(0, abs=1e-15)
    assert modified[:, 0] @ modified[:, 1] == pytest.approx(-1e-8 / np.sqrt(2))


@pytest.mark.parametrize(
    ("precision", "conditions"), [("float64", [1e3, 1e6]), ("float32", [30, 1e3])]
)
def test_orthogonality_loss_has_theoretical_order(study, precision, conditions):
    powers = dict(zip(GRAM_SCHMIDT, [2, 1], strict=True)) | {"qr": 0, "pivoted_qr": 0, "refined": 0}
    results = study(
        kind="solvers", replications=21, n=30, p=6, condition=conditions, precision=precision,
        methods=[*powers, "svd"],
    )  # fmt: skip
    rows, eps = results.select_rows("orthogonality_loss"), np.finfo(precision).eps
    assert set(rows["method"]) == set(powers)
    ratios = rows["estimate"] / (eps * rows["condition"] ** rows["method"].map(powers))
    assert ratios.between(1e-3, 10).all()
    assert "loss of orthogonality" in " ".join(f.text for f in build_section(results).findings)
    backward_errors = results.select_rows("backward_error").query("method == @GRAM_SCHMIDT[1]")
    assert (backward_errors["estimate"] < 2 * eps).all()


def test_gradient_descent_matches_closed_form_on_worst_start():
    """From this start, each step multiplies the gradient's norm by (κ² − 1)/(κ² + 1)."""
    x = np.diag([1, 0.1])
    expected_count = np.ceil(np.log(1e-6) / np.log(99 / 101))
    w, count = gradient_descent(x, np.array([1.0, 10.0]), tolerance=1e-6)
    assert count == expected_count
    assert w == pytest.approx([1, 100], rel=1e-5)


def test_conjugate_gradient_takes_one_iteration_for_each_distinct_eigenvalue():
    w, count = conjugate_gradient(np.diag([1.0, 1, 2, 2, 3]), np.ones(5))
    assert count == 3
    assert w == pytest.approx([1, 1, 1 / 2, 1 / 2, 1 / 3])


@pytest.mark.parametrize("solve", [conjugate_gradient, gradient_descent])
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-10), (np.float32, 1e-5)])
def test_iterative_solver_stops_at_tolerance_or_fails_at_limit(solve, dtype, tolerance):
    x, y = (1e12 * a[0] for a in draw_random_problems(np.random.default_rng(0), 1, 30, 6, 4, 0.5))
    w, count = solve(x.astype(dtype), y.astype(dtype))
    assert w.dtype == dtype
    assert np.linalg.norm(x.T @ (y - x @ w)) < 1.1 * tolerance * np.linalg.norm(x.T @ y)
    assert solve(x.astype(dtype), y.astype(dtype), max_iterations=count).iteration_count == count
    with pytest.raises(BreakdownError, match="max_iterations"):
        solve(x.astype(dtype), y.astype(dtype), max_iterations=count - 1)


def test_iterations_grow_with_condition_and_limit_is_counted_failure(study):
    results = study(
        kind="solvers", replications=21, condition=[1, 4, 16, 1000],
        methods={"conjugate_gradient": {}, "gradient_descent": {"max_iterations": 10_000}},
    )  # fmt: skip
    rows = results.select_rows("iterations").set_index(["method", "condition"])
    descent, conjugate = rows.loc["gradient_descent"], rows.loc["conjugate_gradient"]
    assert descent["estimate"][1] == conjugate["estimate"][1] == 1
    for kappa in (4, 16):  # the classical bounds, for a gradient reduced by 1e-10
        assert kappa**2 < descent["estimate"][kappa] / 4 < kappa**2 * np.log(1e10 * kappa) / 8
        assert conjugate["estimate"][kappa] < kappa * np.log(2e10 * kappa) / 2
    assert np.isnan(descent["estimate"][1000])
    assert descent["failures"][1000] == 21
    assert list(results.details["failures"]["reason"]) == ["no convergence within max_iterations"]
    texts = [finding.text for finding in build_section(results).findings]
    assert any(text.startswith("The median number of iterations is 1 to") for text in texts)


def test_table_has_orthogonality_loss_and_iterations(study, tmp_path):
    x = np.linspace(1, 2, 20)
    pd.DataFrame({"x": x, "y": np.exp(x)}).to_csv(tmp_path / "table.csv", index=False)
    data = {"file": "table.csv", "response": "y", "degree": 4}
    results = study(kind="solvers", data=data, methods=[*GRAM_SCHMIDT, "qr", "conjugate_gradient"])
    losses = results.select_rows("orthogonality_loss").set_index("method")["estimate"]
    assert losses[GRAM_SCHMIDT[0]] > 30 * losses[GRAM_SCHMIDT[1]] > 900 * losses["qr"]
    assert list(results.select_rows("iterations")["method"]) == ["conjugate_gradient"]
