"""Base classes of the variable selection methods. Subclasses implement `fit_training_sets`."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import ValidatorFunctionWrapHandler, WrapValidator

from simstat.core.cell import Array
from simstat.methods.base.auto_grid import LambdaRange
from simstat.methods.base.linear import LinearFit, LinearRegressionMethod
from simstat.methods.base.penalties import AUTO_LAMBDA_FIELD, LAMBDA_TUNING, PenaltyKeys
from simstat.methods.base.regression import FitCost, FitTask, Levels, ValidationIssue
from simstat.methods.base.tuning import Tuning
from simstat.numerics.splits import TrainingSets
from simstat.schema.study import NonNegativeInt, Settings, define_setting
from simstat.schema.sweep import Sweep

if TYPE_CHECKING:
    from simstat.numerics.logistic.fits import LogisticBatch, LogisticFit

MAX_AUTO_SIZE = 50
GAMMA_TUNING = Tuning("gamma", "γ", increases_flexibility=False)
_SIZE_DESCRIPTION = "The number of predictors to select."


class SparseRegression(LinearRegressionMethod):
    """A linear method that selects columns. It fits Gram matrices where they are available."""

    accepts_gram = True
    has_searched_df = True

    @property
    def is_sparse(self) -> bool:
        return True

    def fit_path(self, x: Array, y: Array, levels: Levels) -> Array:
        return self.fit_training_sets(TrainingSets.from_columns(x, y), levels)

    def fit_training_sets(self, training_sets: TrainingSets, levels: Levels) -> Array:
        raise NotImplementedError

    def compute_effective_df(self, fit: LinearFit, levels: Levels) -> Array:
        """Count the non-zero weights, as the textbooks do. This ignores the search for them."""
        return np.count_nonzero(fit.weights, axis=2).astype(float)

    def estimate_cost(self, task: FitTask, levels: Levels) -> FitCost:
        n, p = task.n, self.count_features(task, levels)
        rank, row_count = min(n, p), n if task.is_logistic else min(n, p)
        level_seconds = 1e-6 + row_count * (6e-10 * p + 2e-11 * rank**2)
        level_seconds *= 10 if task.is_logistic else 1
        base_cost = super().estimate_cost(task, levels)
        return FitCost(
            1e-5 + 4e-9 * n * p + (len(levels) + 20) * level_seconds,
            base_cost.element_count + 2 * min(p, 2 * n + 32) ** 2,
        )


class SparsePenalty(SparseRegression):
    """A sparse method tuned by λ, on the grid of the lasso by default."""

    tuning = LAMBDA_TUNING
    Keys: ClassVar[type[Settings]] = PenaltyKeys
    auto_field = AUTO_LAMBDA_FIELD
    models = ("linear", "logistic")
    failure_reason = "no convergence"

    def build_auto_levels(self, task: FitTask, get_range: Callable[[], LambdaRange]) -> Levels:
        return get_range().build_l1_lambdas()


class ConcavePenalty(SparsePenalty):
    """A penalty whose slope is λ up to |w| = aλ, and then falls linearly to 0 at γλ."""

    secondary_tunings = (GAMMA_TUNING,)
    linear_extent: ClassVar[float]  # a

    def fit_training_sets(self, training_sets: TrainingSets, levels: Levels) -> Array:
        from simstat.numerics.concave.path import fit_concave_path
        from simstat.numerics.penalised import compute_row_factors, solve_paths

        rows, lambdas = compute_row_factors(training_sets), np.array(levels, float)
        weights = np.empty((len(rows), len(lambdas), rows.shape[2] - 1))
        is_penalised = lambdas > 0
        path = fit_concave_path(rows, training_sets.n, lambdas[is_penalised], self._shape)[0]
        weights[:, is_penalised] = path
        if not is_penalised.all():
            weights[:, ~is_penalised] = solve_paths(training_sets, [0.0], 0.0)
        return weights

    def fit_logistic_path(self, batch: LogisticBatch, levels: Levels) -> LogisticFit:
        from simstat.numerics.concave.logistic import fit_logistic_concave_path

        return fit_logistic_concave_path(batch, np.array(levels, float), self._shape)

    @property
    def _shape(self) -> tuple[float, float]:
        return self.linear_extent, self.settings["gamma"]


def _accept_auto(value: Any, validate: ValidatorFunctionWrapHandler) -> Any:
    return value if value == "auto" else validate(value)


# Not a union, so that `Sweep` still rounds the levels of a range to integers.
_SizeOrAuto = Annotated[
    NonNegativeInt,
    WrapValidator(_accept_auto, json_schema_input_type=NonNegativeInt | Literal["auto"]),
]


class SubsetRegression(SparseRegression):
    """Least squares on `size` columns. Subclasses implement `select_columns`."""

    tuning = Tuning("size", "the number of predictors")
    auto_field = (
        Sweep[_SizeOrAuto],
        define_setting(
            "auto",
            f"{_SIZE_DESCRIPTION} `auto` is each size from 0 to the smallest of p, half the "
            f"training rows, and {MAX_AUTO_SIZE}.",
        ),
    )

    class Keys(Settings):
        size: Sweep[NonNegativeInt] = define_setting([1, 2, 3], _SIZE_DESCRIPTION)

    def select_columns(self, rows: Array, sizes: Array) -> Array:
        """Return masks (B, L, p) of the selected columns, for `rows` = [X y] or its factor."""
        raise NotImplementedError

    def fit_training_sets(self, training_sets: TrainingSets, levels: Levels) -> Array:
        from simstat.numerics.penalised import compute_row_factors
        from simstat.numerics.subsets.least_squares import fit_subsets

        rows = compute_row_factors(training_sets)
        return fit_subsets(rows, self.select_columns(rows, np.array(levels, int)))

    def build_auto_levels(self, task: FitTask, get_range: Callable[[], LambdaRange]) -> Levels:
        return range(self.get_max_size(task, ["auto"]) + 1)

    def get_max_size(self, task: FitTask, levels: Levels) -> int:
        """Return the largest of `levels`, which may include `auto`."""
        auto_size = min(self.count_features(task, levels), task.n // 2, MAX_AUTO_SIZE)
        return max(auto_size if level == "auto" else level for level in levels)

    def get_ridge_lambda(self, level: Any, p: int) -> float | None:
        return 0.0 if level == p else None

    def compute_shrinkage_factors(self, eigenvalues: Array, level: Any) -> Array | None:
        if level == 0:
            return np.zeros_like(eigenvalues)
        return super().compute_shrinkage_factors(eigenvalues, level)

    def validate_settings(self, task: FitTask, level: Any) -> Iterator[ValidationIssue]:
        size, p = self.get_max_size(task, [level]), self.count_features(task, [level])
        if size > p:
            yield "size", f"cannot exceed the {p:,} predictors. Lower it."
        elif size > (limit := task.n - task.has_intercept):
            yield "size", f"cannot exceed {limit:,} with {task.n:,} training rows. Lower it."
