import numpy as np
import pandas as pd
import pytest

from simstat.core.errors import ConfigError

CODE = """
import warnings

import numpy as np
from scipy.linalg import lapack


def mine(x, y, scale=1):
    w = lapack.get_lapack_funcs("posv", (x,))(x.T @ x, y @ x)[1]
    x[:] = 0
    return scale * w


def unreliable(x, y):
    warnings.warn("approximate")
    if y[0] > 0:
        raise ValueError("positive")
    return x[0] * np.nan


def short(x, y):
    return y[:2]


def unary(x):
    return x
"""


@pytest.fixture
def solver_study(study, tmp_path):
    (tmp_path / "solver.py").write_text(CODE)
    return lambda **settings: study({"kind": "solvers", **settings})


def test_user_solver_gets_the_problems_of_the_built_in_solvers(solver_study):
    results = solver_study(
        replications=70, condition=30, precision=["float64", "float32"], **{"lambda": [0, 1e-5]},
        methods={"cholesky": {}, "mine": {"code": "solver.py", "scale": [1, 1.5]}},
    )  # fmt: skip
    errors = results.select_rows("forward_error")
    expected = errors.query("method == 'cholesky'")["estimate"].to_numpy()
    assert errors.query("scale == 1")["estimate"].to_numpy() == pytest.approx(expected, 0.5, 0)
    assert errors.query("scale == 1.5")["estimate"].to_numpy() == pytest.approx(0.5, 1e-3)
    assert (results.details["timings"]["seconds"] > 0).all()


def test_user_solver_fits_table_under_built_in_name(solver_study, tmp_path):
    x = np.arange(8.0)
    pd.DataFrame({"x": x, "y": 3 + 2 * x - x**2}).to_csv(tmp_path / "table.csv", index=False)
    data = {"file": "table.csv", "response": "y", "degree": 2}
    results = solver_study(data=data, methods={"svd": {}, "qr": {"code": "solver.py:mine"}})
    coefficients = results.details["coefficients"].query("method == 'qr'")
    assert list(coefficients["estimate"]) == pytest.approx([3, 2, -1])
    assert (results.select_rows("correct_digits")["estimate"] > 11).all()
    assert results.select_rows("orthogonality_loss").empty


def test_exceptions_and_invalid_results_are_counted_failures(solver_study):
    methods = {name: {"code": "solver.py"} for name in ("unreliable", "short")}
    results = solver_study(replications=40, condition=10, methods=methods)
    assert list(results.select_rows("failure_rate")["estimate"]) == [1, 1]
    reasons = " ".join(results.details["failures"]["reason"])
    for expected in ("positive", "not finite", "approximate", "has 2 values, not one for each"):
        assert expected in reasons


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        ({"unary": {"code": "solver.py"}}, r"must take the arguments \(x, y\)"),
        ({"mine": {"code": "solver.py", "scael": 2}}, "Did you mean 'scale'"),
        (["choleski"], "unknown method. Did you mean 'cholesky'"),
    ],
)
def test_invalid_user_solver_raises_actionable_error(solver_study, methods, message):
    with pytest.raises(ConfigError, match=message):
        solver_study(methods=methods)
