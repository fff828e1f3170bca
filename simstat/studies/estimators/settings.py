"""The settings of `kind: estimators`."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field

from simstat.core.cell import Cell, Method
from simstat.core.errors import ConfigIssue
from simstat.core.kind import CellCost
from simstat.populations.distribution_factory import get_distribution
from simstat.populations.distribution_settings import (
    DistributionSettings,
    validate_distribution,
)
from simstat.schema.study import Count, Real, Study, define_setting
from simstat.schema.sweep import Sweep
from simstat.schema.user_methods import describe_user_functions
from simstat.studies.estimators.binomial import is_bernoulli
from simstat.studies.estimators.intervals import PROPORTION_INTERVALS, compute_percentile_rank
from simstat.studies.estimators.method_settings import BuiltInEstimator, Methods
from simstat.studies.estimators.methods import get_interval_name, resolve_estimator


class Estimators(Study):
    """Bias and variance of point estimators, and coverage of intervals, over the sample size."""

    unseeded_settings: ClassVar[frozenset[str]] = frozenset({"level"})

    kind: Literal["estimators"]
    methods: Methods = define_setting(
        ["mean", "var_mle", "var_unbiased"], "The estimators to compare."
    )
    distribution: Sweep[DistributionSettings] = define_setting(
        "normal", "What samples are drawn from."
    )
    m: Sweep[Count] = define_setting([2, 5, 10, 50], "The sample size.")
    level: Sweep[Annotated[Real, Field(gt=0, lt=1)]] = define_setting(
        0.95, "The confidence level of each `interval`."
    )

    @property
    def _has_intervals(self) -> bool:
        return any(isinstance(m, BuiltInEstimator) and m.interval for _, m in self.methods)

    def resolve_levels(self, levels: dict[str, Any]) -> dict[str, Any]:
        return {k: v for k, v in levels.items() if k != "level" or self._has_intervals}

    def get_source_spec(self) -> dict[str, Any] | None:
        user_methods = describe_user_functions(self.methods)
        return {"methods": user_methods} if user_methods else None

    def select_cells(self, crossed_cells: list[Cell]) -> list[Cell]:
        """Remove each method from the cells whose distribution it does not support.

        A method that supports no cell's distribution is retained, so that validation reports it.
        """
        supported_by_cell = [
            {method for method in cell.methods if not _find_unmet_requirement(method, cell)}
            for cell in crossed_cells
        ]
        supported_in_any_cell = set().union(*supported_by_cell)
        cells = []
        for cell, supported in zip(crossed_cells, supported_by_cell, strict=True):
            retained_methods = tuple(
                method
                for method in cell.methods
                if method in supported or method not in supported_in_any_cell
            )
            cells.append(
                cell
                if len(retained_methods) == len(cell.methods)
                else replace(cell, methods=retained_methods)
            )
        return [cell for cell in cells if cell.methods]

    def validate_cell(self, cell: Cell) -> Iterator[ConfigIssue]:
        if issue := validate_distribution(cell.settings["distribution"]):
            yield issue
        if "level" in self.model_fields_set and not self._has_intervals:
            yield ConfigIssue(("level",), "applies only to a method with an `interval`.")
        for method in cell.methods:
            if requirement := _find_unmet_requirement(method, cell):
                yield ConfigIssue(("methods", method.name), f"needs {requirement}.")
            if get_interval_name(method):
                yield from _validate_interval(method, cell.settings["level"])
            yield from _validate_sample_size(method, cell)

    def estimate_cost(self, cell: Cell) -> CellCost:
        m = cell.settings["m"]
        pass_count = sum(
            2 if settings["correction"] == "jackknife" else settings.get("draws", 0.1)
            for settings in (method.settings for method in cell.methods)
        )
        block_size = min(max(1, 2_000_000 // m), 65_536)
        return CellCost(
            block_size, 6e-9 * m * (1 + pass_count) + 1e-8 * len(cell.methods), memory_bytes=48 * m
        )


def _find_unmet_requirement(method: Method, cell: Cell) -> str:
    """Describe the distribution that `method` needs, or return "" if it supports that of `cell`."""
    estimator, interval = resolve_estimator(method), get_interval_name(method)
    needs_bernoulli = interval in PROPORTION_INTERVALS and interval in estimator.interval_names
    settings = cell.settings["distribution"]
    if not (estimator.requirement or needs_bernoulli) or validate_distribution(settings):
        return ""
    distribution = get_distribution(settings)
    if needs_bernoulli and not is_bernoulli(distribution):
        return f"a bernoulli distribution, since the {interval} interval is for a proportion"
    return "" if estimator.supports_distribution(distribution) else estimator.requirement


def _validate_interval(method: Method, level: float) -> Iterator[ConfigIssue]:
    settings, key_path = method.settings, ("methods", method.name)
    if settings["interval"] not in (valid_names := resolve_estimator(method).interval_names):
        message = f"{method.name} has no {settings['interval']} interval."
        yield ConfigIssue((*key_path, "interval"), f"{message} Use {', '.join(valid_names)}.")
    if settings["correction"] != "none":
        message = "an interval is computed from the uncorrected estimate. Remove `correction`."
        yield ConfigIssue((*key_path, "interval"), message)
    if settings["interval"] == "bootstrap" and not compute_percentile_rank(
        settings["draws"], level
    ):
        message = (
            f"a bootstrap interval at level {level:g} needs draws of "
            f"{math.ceil(2 / (1 - level) - 1 - 1e-6)} or more, not {settings['draws']}."
        )
        yield ConfigIssue((*key_path, "draws"), message)


def _validate_sample_size(method: Method, cell: Cell) -> Iterator[ConfigIssue]:
    label, min_size = method.name, resolve_estimator(method).min_sample_size
    if method.settings["correction"] == "jackknife":
        label, min_size = f"{label} with the jackknife", min_size + 1
    elif (interval := get_interval_name(method)) and interval not in PROPORTION_INTERVALS:
        # These intervals estimate the spread from the sample.
        label, min_size = f"{label} with the {interval} interval", 2
    if (m := cell.settings["m"]) < min_size:
        message = f"{label} needs m of {min_size} or more, not {m}. Raise m, or use 'exclude'."
        yield ConfigIssue(("m",), message)


STUDIES = (Estimators,)
