"""The settings of `kind: priors`."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, Literal

from simstat.core.cell import Cell
from simstat.core.errors import ConfigIssue
from simstat.core.kind import CellCost
from simstat.methods.base import loading
from simstat.methods.base.paths import MAX_RETAINED, group_into_paths
from simstat.methods.base.penalties import LAMBDA_DESCRIPTION, LambdasOrMap, PenalisedRegression
from simstat.methods.base.registry import create_method_table, validate_methods
from simstat.methods.base.regression import FitTask
from simstat.populations.factory import validate_population
from simstat.populations.prior import Prior
from simstat.populations.settings import PopulationSettings, create_population_settings
from simstat.schema.study import MethodTable, Positive, Study, define_setting
from simstat.schema.sweep import Sweep

_SCALE_RANGE = (1e-30, 1e30)  # an MCSE needs eighth powers, which must be finite
_LAMBDA_FIELD = define_setting(
    "map",
    f"{LAMBDA_DESCRIPTION} `map` is σ²/(nτ²) for ridge and σ²/(nτ) for lasso, under either prior. "
    "A list may hold `map`, numbers and ranges.",
    key="lambda",
)

if TYPE_CHECKING:
    Methods = MethodTable
    DataKeys = PopulationSettings
else:
    DataKeys = create_population_settings(
        ["n", "p", "correlation", "structure", "predictors", "x_range", "noise_sd", "snr", "noise"],
        noise_sd=2,
    )
    Methods = create_method_table(
        ["linear"], {PenalisedRegression: (LambdasOrMap, _LAMBDA_FIELD)}, add_basis=False
    )


def create_fit_task(cell: Cell) -> FitTask:
    return FitTask(cell.settings["n"], cell.settings["p"])


class Priors(DataKeys, Study):
    """Draws the true weights from a prior, and compares maximum likelihood with the MAP."""

    unseeded_settings = frozenset({"jitter", "noise"})
    unseeded_defaults = frozenset({"predictors"})
    has_path_measures = True

    kind: Literal["priors"]
    prior: Sweep[Prior] = define_setting(
        "gaussian", "The prior that draws the true weights, afresh each time."
    )
    jitter: Sweep[Positive] = define_setting(
        0.1, "The SD δ of the noise that `sensitivity` adds to each input."
    )
    methods: Methods = define_setting(["ols", "ridge", "lasso"], "The estimators to compare.")

    def get_source_spec(self) -> Mapping[str, Any] | None:
        return loading.build_source_spec(self.methods)

    def validate_cell(self, cell: Cell) -> Iterator[ConfigIssue]:
        settings, (min_scale, max_scale) = cell.settings, _SCALE_RANGE
        yield from self.validate_population_keys()
        yield from (population_issues := list(validate_population(cell)))
        yield from validate_methods(cell, create_fit_task(cell))
        scales: dict[tuple[str, ...], float] = {
            ("prior", "tau"): settings["prior"]["tau"],
            ("jitter",): settings["jitter"],
        }
        if "noise_sd" in settings and not population_issues:
            scales["noise_sd",] = settings["noise_sd"]
        for key_path, scale in scales.items():
            if not min_scale <= scale <= max_scale:
                yield ConfigIssue(
                    key_path,
                    f"must lie between {min_scale:g} and {max_scale:g}, not {scale:g}. "
                    "Change its units.",
                )

    def estimate_cost(self, cell: Cell) -> CellCost:
        task, level_count = create_fit_task(cell), len(cell.methods) + 16
        n, p, rank = task.n, task.p, min(task.n, task.p)
        block_size = min(max(2**19 // (n * p), 1), 1000)
        fit_seconds = [
            path.regression.estimate_cost(task, path.levels).seconds
            for path in group_into_paths(cell.methods)
        ]
        seconds = 1e-8 * p * (n + level_count) + sum(
            path_seconds + 2e-10 * n * p * rank for path_seconds in fit_seconds
        )
        float_count = (
            block_size * (4 * n * p + 5 * rank**2 + level_count * (4 * p + 30))
            + 14 * level_count * MAX_RETAINED
        )
        return CellCost(block_size, seconds, 8 * float_count)


STUDIES = (Priors,)
