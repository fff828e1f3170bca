"""The settings of `kind: cross_validation`."""

from collections.abc import Iterator, Mapping
from math import ceil
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, NamedTuple

from pydantic import BeforeValidator, Field, model_validator

from simstat.core.cell import Cell
from simstat.core.errors import ConfigIssue
from simstat.core.kind import CellCost
from simstat.data import table_source
from simstat.data.settings import DataSettings
from simstat.methods.base import loading
from simstat.methods.base.auto_grid import LambdaRange
from simstat.methods.base.linear import LinearRegressionMethod
from simstat.methods.base.paths import group_into_paths
from simstat.methods.base.penalties import create_number_or_keyword_validator
from simstat.methods.base.registry import create_method_table, reject_basis_keys, validate_methods
from simstat.methods.base.regression import FitTask
from simstat.populations.factory import is_univariate, validate_population
from simstat.populations.settings import (
    PopulationSettings,
    create_population_settings,
    find_signal_types,
)
from simstat.schema.study import Count, MethodTable, Real, Study, define_setting
from simstat.schema.sweep import Sweep
from simstat.studies.cross_validation.search import validate_searches

TEST_FRACTION = 0.2


Criteria = Annotated[
    list[Literal["aic", "bic", "gcv", "holdout"]],
    BeforeValidator(lambda v: [v] if isinstance(v, str) else v, json_schema_input_type=Any),
]

Folds = Annotated[
    Annotated[Count, Field(ge=2)] | Literal["loo"],
    create_number_or_keyword_validator("loo", "a whole number, 2 or more"),
]

if TYPE_CHECKING:
    Methods = MethodTable
    DataKeys = PopulationSettings
else:
    DataKeys = create_population_settings(coefficients=[3, 1.5, 2, -1, 0.5])
    Methods = create_method_table(
        ["linear", "logistic"], {}, add_basis=True, is_cross_validated=True
    )


class SplitSize(NamedTuple):
    """The dimensions of one cross-validation."""

    n: int
    p: int
    fold_count: int
    repeat_count: int


def get_split_size(cell: Cell) -> SplitSize:
    """Return the training rows, terms, folds and repeats of `cell`."""
    settings = cell.settings
    fold_count, group_count = settings["folds"], None
    if settings["data"]:
        counts = table_source.compute_split_counts(cell, TEST_FRACTION)
        n, p, group_count = counts.train_count, counts.term_count, counts.train_group_count
    else:
        n, p = settings["n"], settings.get("p", 1)
    unit_count = group_count or n
    if fold_count == "loo" or (group_count and fold_count > group_count):
        fold_count = unit_count
    return SplitSize(n, p, fold_count, 1 if fold_count == unit_count else settings["repeats"])


def count_holdout(cell: Cell, unit_count: int) -> int:
    """Return the hold-out size for `unit_count` rows or groups, or 0 without a hold-out."""
    if "holdout" not in cell.settings["criteria"]:
        return 0
    return min(max(round(cell.settings["holdout_fraction"] * unit_count), 1), unit_count - 1)


def count_holdout_rows(cell: Cell) -> int:
    """Return the hold-out's row count, or 0 without one. With groups it is an estimate."""
    return count_holdout(cell, get_split_size(cell).n)


def create_fit_task(cell: Cell) -> FitTask:
    """Return the `FitTask` of the smallest training set of `cell`."""
    (n, p, fold_count, _), settings = get_split_size(cell), cell.settings
    return FitTask(
        n=n - max(ceil(n / fold_count), count_holdout_rows(cell)),
        p=p,
        is_univariate=is_univariate(settings),
        is_logistic=settings["model"] == "logistic",
        has_intercept=settings["intercept"],
        standardize=settings["standardize"],
    )


class CrossValidation(DataKeys, Study):
    """Cross-validation over a path of fits, on simulated data or on a table."""

    has_path_measures: ClassVar = True
    # Levels of these settings share their data, so that only the protocol differs.
    unseeded_settings: ClassVar = frozenset({
        "data", "folds", "repeats", "intercept", "standardize", "criteria", "holdout_fraction",
        "function", "noise", "test_points",
    })  # fmt: skip

    unseeded_defaults = frozenset({"predictors"})

    kind: Literal["cross_validation"]
    model: Literal["linear", "logistic"] = define_setting(
        "linear", "`linear` is scored by squared error, and `logistic` by log loss."
    )
    data: DataSettings | None = define_setting(
        None, "A table, in place of simulated data. Its replications are the `repeats`."
    )
    folds: Sweep[Folds] = define_setting(
        10,
        "The number of folds, or `loo` for one row each. With `fold_column` a fold is made of "
        "whole groups, and the default is `loo`: one group each.",
    )
    repeats: Sweep[Count] = define_setting(1, "How many random splits into folds are averaged.")
    criteria: Criteria = define_setting(
        [], "Further rules that choose a level, beside cross-validation."
    )
    holdout_fraction: Sweep[Annotated[Real, Field(gt=0, lt=1)]] = define_setting(
        0.2, "The share of the training rows that the criterion `holdout` holds out."
    )
    intercept: Sweep[bool] = define_setting(
        True, "Whether to fit an intercept, which is not penalised."
    )
    standardize: Sweep[bool] = define_setting(
        True, "Whether each training set scales its predictors to SD 1 before the penalty."
    )
    methods: Methods = define_setting(
        ["ridge", "lasso"],
        "The methods to cross-validate. For a function of x, polynomial by default.",
    )

    @model_validator(mode="before")
    @classmethod
    def _set_default_methods(cls, raw_settings: Any) -> Any:
        if not isinstance(raw_settings, dict) or raw_settings.get("model") == "logistic":
            return raw_settings
        if find_signal_types(raw_settings.get("function")) == {"univariate"}:
            return {"methods": ["polynomial"], **raw_settings}
        return raw_settings

    @property
    def allows_user_measures(self) -> bool:  # type: ignore[override]
        """Whether a method's `tune` adds measures, such as `max_depth_min`."""
        return any(getattr(keys, "tune", None) for _, keys in self.methods)

    def resolve_levels(self, levels: dict[str, Any]) -> dict[str, Any]:
        if self.data and self.data.fold_column and "folds" not in self.model_fields_set:
            levels["folds"] = "loo"
        return super().resolve_levels(levels)

    def get_source_spec(self) -> Mapping[str, Any] | None:
        return loading.build_source_spec(
            self.methods, is_logistic=self.model == "logistic", data=self.data,
            functions=self.get_levels("function"), x_ranges=self.get_levels("x_range"),
        )  # fmt: skip

    def validate_cell(self, cell: Cell) -> Iterator[ConfigIssue]:
        yield from self._validate_keys()
        yield from table_source.validate_data_cell(cell) if self.data else validate_population(cell)
        n, _, fold_count, _ = get_split_size(cell)
        rows_text = f"{n:,} {'training ' if self.data else ''}{'row' if n == 1 else 'rows'}"
        if n < 2:
            key_path = ("data",) if self.data else ("n",)
            yield ConfigIssue(
                key_path, f"cross-validation needs 2 or more rows to split, and has {rows_text}."
            )
        elif fold_count > n:
            message = f"{rows_text} cannot fill {fold_count:,} folds. Use at most {n:,}, or loo."
            yield ConfigIssue(("folds",), message)
        elif fold_count < 2:
            message = "leaves 1 group for training, and folds need 2 or more. Lower test_fraction."
            yield ConfigIssue(("data", "fold_column"), message)
        else:
            yield from validate_methods(cell, create_fit_task(cell))
            yield from validate_searches(cell.methods)
        if (
            self.data
            and min(
                table_source.compute_split_counts(cell, TEST_FRACTION).train_class_counts, default=2
            )
            < 2
        ):
            message = "each class needs 2 or more training rows, so that every fit sees both."
            yield ConfigIssue(("data", "response"), message)

    def _validate_unused_keys(self) -> Iterator[ConfigIssue]:
        """Yield a validation error for each key that is set but has no effect."""
        yield from self.validate_population_keys()
        if "holdout" not in self.criteria and "holdout_fraction" in self.model_fields_set:
            message = "needs `holdout` among the criteria. Add it there."
            yield ConfigIssue(("holdout_fraction",), message)
        if "univariate" not in self.signal_types:
            yield from reject_basis_keys(self.methods)

    def _validate_keys(self) -> Iterator[ConfigIssue]:
        yield from self._validate_unused_keys()
        if self.model == "logistic" and "gcv" in self.criteria:
            yield ConfigIssue(("criteria",), "gcv is for squared error. Use aic, bic or holdout.")
        is_grouped = self.data and self.data.fold_column
        if is_grouped and "folds" not in self.model_fields_set and max(self.repeats) > 1:
            message = (
                "each group of 'fold_column' is a fold, so there is nothing to repeat. Set `folds` "
                "to assign the groups to fewer folds at random, or remove `repeats`."
            )
            yield ConfigIssue(("repeats",), message)

    def estimate_cost(self, cell: Cell) -> CellCost:
        (n, p, fold_count, repeat_count), task = get_split_size(cell), create_fit_task(cell)
        # Accumulating a block costs as much as the folds of a wide fit, so a block has several
        # replications if memory allows.
        block_size_limits = 2**18 // (n * p + 48), min(8, 2**21 // (n * p))
        block_size = 1 if self.data else min(256, max(1, *block_size_limits))
        seconds, level_count, max_fit_elements = 4e-5 + n * p * (1.2e-8 + 2.5e-11 * min(n, p)), 0, 0
        for path in group_into_paths(cell.methods):
            path_levels = path.expand_auto(task, lambda: LambdaRange(n, p, 1.0, (1.0, 1.0), 1.0))
            cost = path.regression.estimate_cost(task, path_levels)
            has_closed_form = isinstance(path.regression, LinearRegressionMethod) and not (
                path.regression.tuning or task.is_logistic
            )
            fit_count = min(fold_count, 10) if has_closed_form else fold_count
            seconds += (fit_count + 1) * cost.seconds
            level_count = level_count + len(path_levels)
            max_fit_elements = max(max_fit_elements, cost.element_count)
        table_elements = (
            2 * table_source.compute_split_counts(cell).row_count * (p + 1) if self.data else 0
        )
        element_count = (
            table_elements + 5 * n * (p + 1) + max_fit_elements + 6 * min(n, p + 1) ** 2 + 2**24
        )
        element_count += level_count * (6 * p + 40 * block_size)
        if self.data:
            return CellCost(block_size, seconds, 8.0 * element_count, repeat_count)
        return CellCost(block_size, seconds * repeat_count, 8.0 * element_count)


STUDIES = (CrossValidation,)
