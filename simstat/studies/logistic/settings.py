"""The settings of `kind: logistic`."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from simstat.core.cell import Cell, Method
from simstat.core.errors import ConfigIssue
from simstat.core.kind import CellCost
from simstat.data import table_source
from simstat.data.settings import DataSettings
from simstat.methods.base import loading
from simstat.methods.base.linear import LinearRegressionMethod
from simstat.methods.base.paths import group_into_paths
from simstat.methods.base.penalties import LAMBDA_DESCRIPTION, LambdasOrMap, PenalisedRegression
from simstat.methods.base.registry import create_method_table, create_regression, validate_methods
from simstat.methods.base.regression import FitTask, Regression
from simstat.methods.gradient_descent import GradientDescent
from simstat.populations.factory import is_univariate, validate_population
from simstat.populations.prior import Prior
from simstat.populations.settings import PopulationSettings, create_population_settings
from simstat.schema.study import Count, MethodTable, Study, define_setting
from simstat.schema.sweep import Sweep

MAX_COEFFICIENT = 1e6  # far smaller true coefficients already determine every label

_LAMBDA_DESCRIPTION = (
    f"{LAMBDA_DESCRIPTION} `map` is 1/(nτ²) for ridge and 1/(nτ) for lasso, "
    "with the τ of `prior`, and is the default where there is one."
)
_TUNING_FIELDS: dict[type[Regression], tuple[Any, Any]] = {
    PenalisedRegression: (LambdasOrMap, define_setting(0.01, _LAMBDA_DESCRIPTION, key="lambda")),
    GradientDescent: (Sweep[Count], define_setting(100, "The number of steps.")),
}

if TYPE_CHECKING:
    Methods = MethodTable
    DataKeys = PopulationSettings
else:
    DataKeys = create_population_settings(
        [
            "n", "p", "correlation", "structure", "predictors", "function", "x_range",
            "test_points", "coefficients", "true_intercept",
        ],
        n=200, p=5, coefficients=[1, -1, 0.5],
    )  # fmt: skip
    Methods = create_method_table(["logistic"], _TUNING_FIELDS, add_basis=False)


def create_fit_task(cell: Cell) -> FitTask:
    """Return the fit task of `cell`, sized by its table or by its `n` and `p`."""
    settings = cell.settings
    counts = table_source.compute_split_counts(cell) if settings["data"] else None
    n, p = (counts.train_count, counts.term_count) if counts else (settings["n"], settings["p"])
    return FitTask(
        n,
        p,
        is_logistic=True,
        has_intercept=settings["intercept"],
        standardize=settings["standardize"],
    )


class Logistic(DataKeys, Study):
    """Logistic regression: its coefficients, separation and prediction."""

    unseeded_settings: ClassVar[frozenset[str]] = frozenset(
        {"data", "intercept", "standardize", "prior", "test_points"}
    )
    unseeded_defaults = frozenset({"predictors", "function"})

    kind: Literal["logistic"]
    methods: Methods = define_setting(["mle", "firth"], "The fits to compare.")
    intercept: Sweep[bool] = define_setting(True, "Fit an intercept, which is never penalised.")
    standardize: Sweep[bool] = define_setting(
        True, "Divide each predictor by its SD before a penalty or gradient descent."
    )
    prior: Sweep[Prior] | None = define_setting(
        None, "What `lambda: map` stands for. It does not draw the true coefficients."
    )
    data: DataSettings | None = define_setting(None, "A table to fit, in place of simulated data.")

    def get_source_spec(self) -> Mapping[str, Any] | None:
        return loading.build_source_spec(self.methods, is_logistic=True, data=self.data)

    @property
    def is_logistic(self) -> bool:
        return True

    def select_cells(self, crossed_cells: list[Cell]) -> list[Cell]:
        """If there is a prior, set `lambda: map` for each penalised method without a λ."""
        if self.prior is None:
            return crossed_cells
        methods = tuple(map(self._apply_map_default, crossed_cells[0].methods))
        return [replace(cell, methods=methods) for cell in crossed_cells]

    def _apply_map_default(self, method: Method) -> Method:
        method_settings = dict(self.methods)[method.name]
        if _has_implied_lambda(method) and "lambda_" not in method_settings.model_fields_set:
            return replace(method, settings={**method.settings, "lambda": "map"})
        return method

    def validate_cell(self, cell: Cell) -> Iterator[ConfigIssue]:
        if is_univariate(cell.settings):
            message = (
                "must be `linear` or an expression in x1 to xp. Write x1 for x, or use kind: "
                "bias_variance or cross_validation with model: logistic."
            )
            yield ConfigIssue(("function",), message)
            return
        yield from self.validate_population_keys()
        yield from (
            table_source.validate_data_cell(cell) if self.data else _validate_simulated_cell(cell)
        )
        yield from validate_methods(cell, create_fit_task(cell))
        if self.prior is None:
            for method in filter(_has_implied_lambda, cell.methods):
                if method.settings["lambda"] == "map":
                    message = "`map` needs a prior. Add one, as in prior: {name: gaussian, tau: 2}."
                    yield ConfigIssue(("methods", method.name, "lambda"), message)
        elif not 1e-30 <= cell.settings["prior"]["tau"] <= 1e30:
            yield ConfigIssue(("prior", "tau"), "must lie between 1e-30 and 1e+30.")

    def estimate_cost(self, cell: Cell) -> CellCost:
        if self.data:
            counts = table_source.compute_split_counts(cell)
            n, p, block_size, replication_count = counts.row_count, counts.term_count, 1, 1
        else:
            n, p = cell.settings["n"], cell.settings["p"]
            block_size = max(1, 2_500_000 // (n * (p + 1) + 400))
            replication_count = (
                self.replications if isinstance(self.replications, int) else self.replications.max
            )
        task = create_fit_task(cell)
        costs = [
            path.regression.estimate_cost(task, path.levels)
            for path in group_into_paths(cell.methods)
        ]
        seconds = 1e-8 * n * p + len(cell.methods) * (3e-6 + 2e-7 * p)
        seconds += sum(cost.seconds for cost in costs)
        workspace_count = 3 * min(n, p) ** 2 + max(cost.element_count for cost in costs)
        series_count = (
            len(cell.methods)
            * (p + 6)
            * (
                20 * min(block_size, replication_count)
                + 16 * min(compute_retention_limit(p), replication_count)
            )
        )
        memory = 8 * (6 * max(n * (p + 5), 2e6) + workspace_count + series_count)
        return CellCost(block_size, seconds, memory, 1 if self.data else None)


def _has_implied_lambda(method: Method) -> bool:
    regression = create_regression(method)
    return (
        isinstance(regression, LinearRegressionMethod)
        and regression.compute_map_lambda(1, 1, 1) is not None
    )


def compute_retention_limit(p: int) -> int:
    """Return the number of replications retained for medians and tail diagnostics."""
    return min(100_000, max(2_000, 1_000_000 // (p + 1)))


def _validate_simulated_cell(cell: Cell) -> Iterator[ConfigIssue]:
    settings = cell.settings
    yield from validate_population(cell)
    if settings["n"] < 2:
        yield ConfigIssue(("n",), "two classes need at least 2 rows. Raise n.")
    values_by_key = {
        "coefficients": settings.get("coefficients", ()),
        "true_intercept": [settings.get("true_intercept", 0)],
    }
    for key, values in values_by_key.items():
        if any(abs(value) > MAX_COEFFICIENT for value in values):
            yield ConfigIssue(
                (key,), f"is on the log-odds scale. Keep it within ±{MAX_COEFFICIENT:,.0f}."
            )


STUDIES = (Logistic,)
