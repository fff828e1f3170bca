"""The benchmarked studies, each with its baselines and the estimate that must agree."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Baseline:
    """Another tool's implementation of a workload."""

    label: str
    function: str  # in peers.py, or peers.R with `R:`; maps replications to the estimate
    replications: int
    target_speedup: float = 2.0


@dataclass(frozen=True)
class Workload:
    """A study to benchmark, with its baselines."""

    label: str  # a format string of the sizes
    build_study: Callable[..., Mapping[str, Any]]  # from the sizes
    replications: int
    result_query: str  # selects the table row that the baselines also compute
    baselines: list[Baseline]
    sizes: list[int] = field(default_factory=list)  # also the arguments of each baseline
    min_replications: int = 20  # of the run whose time is subtracted


def build_cv_study(n: int, p: int, **methods: Mapping[str, Any]) -> dict[str, Any]:
    return {
        "kind": "cross_validation", "n": n, "p": p, "correlation": 0.5, "noise_sd": 2, "folds": 10,
        "coefficients": [3, 1.5, 2, -1, 0.5], "methods": methods,
    }  # fmt: skip


def build_logistic_study(n: int, p: int) -> dict[str, Any]:
    return {"kind": "logistic", "n": n, "p": p, "coefficients": [1, -1, 0.5], "methods": ["mle"]}


RIDGE_GRID = {"from": 1e-3, "to": 1e3, "num": 100, "scale": "log"}
RELAXATION_SETTINGS = {"gamma": [0, 0.25, 0.5, 0.75, 1], "tune": ["lambda", "gamma"]}
TEST_ERROR_QUERY = "measure == 'test_error_min'"
WORKLOADS = {
    "estimators": Workload(
        "estimators: normal, m = 20",
        lambda: {"kind": "estimators", "m": 20, "methods": ["mean", "var_mle", "var_unbiased"]},
        100_000_000,
        "method == 'var_mle' and measure == 'bias'",
        [
            Baseline("SimDesign", "R:simdesign", 30_000, target_speedup=400),
            Baseline("vectorised NumPy", "numpy_estimators", 5_000_000),
        ],
    ),
    "bias_variance": Workload(
        "bias_variance: random, n = {}, degrees 0 to 12",
        lambda n: {
            "kind": "bias_variance", "design": "random", "n": n, "test_points": 200,
            "noise_sd": 0.3, "methods": {"polynomial": {"degree": {"from": 0, "to": 12}}},
        },
        1_000_000,
        "degree == 3 and measure == 'variance'",
        [
            Baseline("mlxtend", "mlxtend_decomposition", 300, target_speedup=800),
            Baseline("batched NumPy", "numpy_decomposition", 100_000, target_speedup=4),
        ],
        [50],
    ),
    "solvers": Workload(
        "solvers: 100 × 10, four solvers, exact reference",
        lambda: {
            "kind": "solvers", "n": 100, "p": 10, "condition": 1e6,
            "methods": ["inverse", "cholesky", "qr", "svd"],
        },
        80_000,
        "method == 'qr' and measure == 'forward_error'",
        [Baseline("SciPy with python-flint", "scipy_solvers", 300)],
    ),
    "ridge": Workload(
        "ridge CV: {:,} × {:,}, 10 folds, 100 λ",
        partial(build_cv_study, ridge={"lambda": RIDGE_GRID}),
        25_000,
        TEST_ERROR_QUERY,
        [Baseline("cv.glmnet", "R:ridge", 150, target_speedup=60),
         Baseline("RidgeCV", "sklearn_ridge", 5)],
        [100, 20],
    ),
    "lasso": Workload(
        "lasso CV: {:,} × {:,}",
        partial(build_cv_study, lasso={}),
        25_000,
        TEST_ERROR_QUERY,
        [Baseline("cv.glmnet", "R:lasso", 150, target_speedup=50),
         Baseline("LassoCV", "sklearn_lasso", 60)],
        [100, 20],
    ),
    "lasso_wide": Workload(
        "lasso CV: {:,} × {:,}",
        partial(build_cv_study, lasso={}),
        600,
        TEST_ERROR_QUERY,
        [Baseline("cv.glmnet", "R:lasso", 40, target_speedup=10)],
        [100, 1000],
    ),
    "lasso_tall": Workload(
        "lasso CV: {:,} × {:,}",
        partial(build_cv_study, lasso={}),
        100,
        TEST_ERROR_QUERY,
        [Baseline("LassoCV", "sklearn_lasso", 8, target_speedup=4),
         Baseline("cv.glmnet", "R:lasso", 4)],
        [20_000, 200],
        min_replications=4,
    ),
    "best_subset": Workload(
        "best subset CV: {:,} × {:,}",
        partial(build_cv_study, best_subset={}),
        1500,
        TEST_ERROR_QUERY,
        [Baseline("leaps", "R:best_subset", 50, target_speedup=10)],
        [100, 20],
    ),
    "forward_stepwise": Workload(
        "forward stepwise CV: {:,} × {:,}",
        partial(build_cv_study, forward_stepwise={}),
        10_000,
        TEST_ERROR_QUERY,
        [Baseline("leaps", "R:forward_stepwise", 80, target_speedup=10)],
        [100, 20],
    ),
    **{
        penalty.lower(): Workload(
            penalty + " CV: {:,} × {:,}",
            partial(build_cv_study, **{penalty.lower(): {}}),
            120,
            TEST_ERROR_QUERY,
            [Baseline("skglm", f"skglm_{penalty.lower()}", 4, target_speedup=4)],
            [100, 200],
        )
        for penalty in ("MCP", "SCAD")
    },
    "relaxed_lasso": Workload(
        "relaxed lasso CV: {:,} × {:,}, 5 γ",
        partial(build_cv_study, relaxed_lasso=RELAXATION_SETTINGS),
        120,
        TEST_ERROR_QUERY,
        [Baseline("cv.glmnet with `relax`", "R:relaxed_lasso", 3, target_speedup=4)],
        [100, 200],
    ),
    "logistic": Workload(
        "logistic MLE: n = {:,}, p = {:,}",
        build_logistic_study,
        500_000,
        "estimand == 'x1' and measure == 'bias'",
        [
            Baseline("glm.fit", "R:logistic", 6000, target_speedup=15),
            Baseline("statsmodels", "statsmodels_logistic", 5000),
        ],
        [200, 5],
        min_replications=5000,
    ),
    "logistic_large": Workload(
        "logistic MLE: n = {:,}, p = {:,}",
        build_logistic_study,
        600,
        "estimand == 'x1' and measure == 'bias'",
        [
            Baseline("glm.fit", "R:logistic", 20),
            Baseline("statsmodels", "statsmodels_logistic", 50),
            Baseline("scikit-learn's L-BFGS, converged", "sklearn_logistic", 200),
        ],
        [5000, 100],
    ),
    "dataframe": Workload(
        "custom: two cheap methods on a DataFrame of {:,} × {:,}",
        lambda n, p: {
            "kind": "custom", "code": str(Path(__file__).with_name("dataframe_study.py")),
            "factors": {"n": n, "p": p},
        },
        200_000,
        "method == 't_test' and measure == 'bias'",
        [Baseline("a bare loop", "dataframe_loop", 50_000, target_speedup=0.95)],
        [50, 3],
        min_replications=1000,
    ),
}  # fmt: skip
