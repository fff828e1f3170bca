"""The settings of `kind: bias_variance`."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, Literal

from pydantic import model_validator

from simstat.core.cell import Cell
from simstat.core.errors import ConfigIssue
from simstat.core.kind import CellCost
from simstat.inference.curves import MAX_RETAINED_CURVES
from simstat.methods.base import loading
from simstat.methods.base.paths import group_into_paths
from simstat.methods.base.registry import create_method_table, reject_basis_keys, validate_methods
from simstat.methods.base.regression import FitTask
from simstat.populations.factory import get_signal_type, validate_population
from simstat.populations.settings import (
    PopulationSettings,
    create_population_settings,
    find_signal_types,
)
from simstat.schema.study import MethodTable, Study, define_setting

if TYPE_CHECKING:
    Methods = MethodTable
    DataKeys = PopulationSettings
else:
    Methods = create_method_table(["linear", "logistic"], {}, add_basis=True)
    DataKeys = create_population_settings(
        [
            "function", "x_range", "design", "n", "test_points", "noise_sd", "snr", "noise",
            "p", "predictors", "correlation", "structure", "coefficients",
        ],
        function="sin(pi * x)", n=50, noise_sd=0.3, p=10,
    )  # fmt: skip


def create_fit_task(cell: Cell) -> FitTask:
    """Return the fit task of `cell`. It has an intercept unless f is `linear`."""
    settings, signal_type = cell.settings, get_signal_type(cell.settings)
    return FitTask(
        settings["n"],
        settings.get("p", 1),
        is_univariate=signal_type == "univariate",
        is_logistic=settings["model"] == "logistic",
        has_intercept=signal_type != "linear",
        has_shared_design=settings["design"] == "fixed",
    )


class BiasVariance(DataKeys, Study):
    """Splits a fitted function's test error into bias², variance and noise."""

    unseeded_defaults = frozenset({"model", "predictors", "correlation", "structure"})
    always_uses_test_points = True

    kind: Literal["bias_variance"]
    model: Literal["linear", "logistic"] = define_setting(
        "linear",
        "`linear` splits the squared error of a numeric response, and `logistic` the zero-one loss "
        "of two classes.",
    )
    methods: Methods = define_setting(
        ["polynomial"],
        "The models to fit. The default is min_norm for `function: linear`, and knn for x1 to xp "
        "or for two classes.",
    )

    @model_validator(mode="before")
    @classmethod
    def _set_default_methods(cls, raw_settings: Any) -> Any:
        if not isinstance(raw_settings, dict):
            return raw_settings
        signal_types = find_signal_types(raw_settings.get("function"))
        if "multivariate" in signal_types or raw_settings.get("model") == "logistic":
            return {"methods": ["knn"], **raw_settings}
        if signal_types == {"linear"}:
            return {"methods": ["min_norm"], **raw_settings}
        return raw_settings

    def get_source_spec(self) -> Mapping[str, Any] | None:
        return loading.build_source_spec(
            self.methods,
            is_logistic=self.is_logistic,
            functions=self.get_levels("function"),
            x_ranges=self.get_levels("x_range"),
        )

    def validate_cell(self, cell: Cell) -> Iterator[ConfigIssue]:
        yield from self.validate_population_keys()
        if "univariate" not in self.signal_types:
            yield from reject_basis_keys(self.methods)
        yield from validate_population(cell)
        yield from validate_methods(cell, create_fit_task(cell))

    def estimate_cost(self, cell: Cell) -> CellCost:
        task, level_count = create_fit_task(cell), len(cell.methods)
        n, p, point_count = task.n, task.p, max(cell.settings["test_points"], task.p)
        drawn_count = n + point_count + (0 if task.has_shared_design else n * p)
        block_size = min(max(2**21 // drawn_count, 10), 4000)
        paths = group_into_paths(cell.methods)
        costs = [path.regression.estimate_cost(task, path.levels) for path in paths]
        basis_sizes = [
            point_count
            if task.is_logistic
            else min(path.regression.get_basis_size(task, path.levels) or point_count, point_count)
            for path in paths
        ]
        fitted_count = sum(
            basis_size * len(path.levels)
            for basis_size, path in zip(basis_sizes, paths, strict=True)
        )
        seconds = 1e-8 * (drawn_count + fitted_count) + sum(cost.seconds for cost in costs)
        workspace_count = max(cost.element_count for cost in costs) + 4 * max(basis_sizes)
        # Each level retains its first fits, and copies them to compute its MCSEs.
        retained_count = 3 * fitted_count * MAX_RETAINED_CURVES
        float_count = (
            block_size * (3 * drawn_count + workspace_count + 20 * level_count)
            + retained_count
            + 4 * (point_count + n) * p
        )
        return CellCost(block_size, seconds, 8 * float_count)


STUDIES = (BiasVariance,)
