"""The objective shared by the penalised methods, and its dispatch to the solvers.

loss + λ [ (1 − α)/2 ‖w‖² + α ‖w‖₁ ],    loss = RSS/2n, or the mean log loss
"""

from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import BeforeValidator, ValidationError, ValidatorFunctionWrapHandler, WrapValidator

from simstat.core.cell import Array
from simstat.methods.base.auto_grid import AUTO_LEVEL_COUNT, LambdaRange, build_lambda_grid
from simstat.methods.base.linear import LinearFit, LinearRegressionMethod, NonexistenceCondition
from simstat.methods.base.regression import FitCost, FitTask, Levels
from simstat.methods.base.tuning import Tuning
from simstat.numerics.splits import TrainingSets
from simstat.schema.study import NonNegative, Settings, define_setting
from simstat.schema.sweep import Sweep, expand_range

if TYPE_CHECKING:
    from simstat.numerics.logistic.fits import LogisticBatch, LogisticFit

PENALTY_LATEX = r"\lambda \left[ \frac{1 - \alpha}{2} \|w\|_2^2 + \alpha \|w\|_1 \right]"
LOSS_LATEX = {
    "linear": r"\frac{1}{2n} \sum_{i=1}^{n} (y_i - b - w^\top x_i)^2",
    "logistic": r"\frac{1}{n} \sum_{i=1}^{n} \log\left(1 + e^{-y_i (b + w^\top x_i)}\right)",
}
LAMBDA_DESCRIPTION = "The weight λ of the penalty."
L1_RATIO_DESCRIPTION = "The share α of the penalty that is L1: 0 is ridge and 1 is lasso."


def format_objective(model: str = "linear", has_intercept: bool = True) -> tuple[str, str]:
    """Return the objective in LaTeX and its description, as arguments of a `Formula`."""
    loss = (
        LOSS_LATEX[model]
        if has_intercept
        else LOSS_LATEX[model].replace("- b ", "").replace("b + ", "")
    )
    description = "A penalised fit minimises this over its n rows. Ridge has α = 0 and lasso α = 1."
    if model == "logistic":
        description += " The classes are y = ±1."
    if has_intercept:
        description += " The intercept b is not penalised."
    return f"{loss} + {PENALTY_LATEX}", description


def create_number_or_keyword_validator(
    keyword: str, number_description: str = "a number, 0 or more"
) -> WrapValidator:
    """Return a validator that merges the errors of a number-or-`keyword` union into one."""

    def validate_union(value: Any, validate: ValidatorFunctionWrapHandler) -> Any:
        try:
            return validate(value)
        except ValidationError:
            raise ValueError(
                f"needs {number_description}, or '{keyword}', not {value!r}."
            ) from None

    return WrapValidator(validate_union)


def _expand_ranges(value: Any) -> Any:
    if not isinstance(value, list):
        return value
    return [
        level
        for item in value
        for level in (expand_range(item, False) if isinstance(item, Mapping) else [item])
    ]


LAMBDA_TUNING = Tuning("lambda", "λ", increases_flexibility=False)
AUTO_LAMBDA_FIELD = (
    Sweep[Annotated[NonNegative | Literal["auto"], create_number_or_keyword_validator("auto")]],
    define_setting(
        "auto",
        f"The values of λ to choose from. `auto` is {AUTO_LEVEL_COUNT} that span the path.",
        key="lambda",
    ),
)
# A list may contain both ranges and `map`.
LambdasOrMap = Annotated[
    Sweep[Annotated[NonNegative | Literal["map"], create_number_or_keyword_validator("map")]],
    BeforeValidator(
        _expand_ranges, json_schema_input_type=float | str | list[Any] | dict[str, Any]
    ),
]


class PenaltyKeys(Settings):
    lambda_: Sweep[NonNegative] = define_setting(
        {"from": 1e-3, "to": 10, "num": 13, "scale": "log"}, LAMBDA_DESCRIPTION, key="lambda"
    )


class PenalisedRegression(LinearRegressionMethod):
    """A method tuned by λ, where λ = 0 is least squares or maximum likelihood."""

    tuning: Tuning | None = LAMBDA_TUNING
    auto_field = AUTO_LAMBDA_FIELD
    Keys: ClassVar[type[Settings]] = PenaltyKeys
    models: ClassVar[tuple[str, ...]] = ("linear", "logistic")
    accepts_gram = True
    failure_reason = "no convergence"

    @property
    def is_sparse(self) -> bool:
        return self.l1_ratio > 0

    def build_auto_levels(self, task: FitTask, get_range: Callable[[], LambdaRange]) -> Levels:
        """Return a decreasing geometric grid of λ.

        Ridge shrinks a direction of variance d by d/(d + λ). Its grid starts where every
        factor is below 0.001, and ends where less shrinkage gains nothing.
        """
        lambda_range = get_range()
        if self.is_sparse:
            return lambda_range.build_l1_lambdas(self.l1_ratio)
        smallest, largest = lambda_range.eigenvalue_range
        return build_lambda_grid(1e3 * largest, min(1e-3, 0.01 / lambda_range.n) * smallest)

    def fit_path(self, x: Array, y: Array, levels: Levels) -> Array:
        from simstat.numerics.penalised import fit_linear_path

        return fit_linear_path(x, y, levels, self.l1_ratio)

    def fit_training_sets(self, training_sets: TrainingSets, levels: Levels) -> Array:
        from simstat.numerics.penalised import solve_paths

        return solve_paths(training_sets, levels, self.l1_ratio)

    def fit_shared_design(self, x: Array, y: Array, levels: Levels) -> Iterator[Array]:
        if self.is_sparse:
            return super().fit_shared_design(x, y, levels)
        from simstat.numerics.ridge import compute_compact_svd

        u, s, vt = compute_compact_svd(x, n := len(x))
        scores = y @ u
        return (scores * (s / (s**2 + n * level)) @ vt for level in levels)

    def fit_logistic_path(self, batch: LogisticBatch, levels: Levels) -> LogisticFit:
        return batch.fit_path(np.asarray(levels, float), self.l1_ratio)

    def iter_logistic_fits(
        self, batch: LogisticBatch, levels: Levels, mle: LogisticFit
    ) -> Iterator[LogisticFit]:
        """Fit each λ from a cold start, so that no other level affects its step count."""
        for level in levels:
            yield from super().iter_logistic_fits(batch, [level], mle) if level else [mle]

    def get_nonexistence_condition(self, level: Any) -> NonexistenceCondition:
        return "one class" if level else "separation"

    def get_ridge_lambda(self, level: Any, p: int) -> float | None:
        return None if level and self.is_sparse else level

    def compute_effective_df(self, fit: LinearFit, levels: Levels) -> Array | None:
        """Return the ridge trace on the active columns, which for the lasso is their count."""
        if fit.row_variances is None and not self.is_sparse:
            return super().compute_effective_df(fit, levels)
        is_active = fit.weights != 0
        traces = is_active.sum(axis=2).astype(float)
        for i, level in enumerate(levels):
            if l2_penalty := level * (1 - self.l1_ratio):
                eigenvalues = _compute_hessian_eigenvalues(fit, i, is_active[:, i])
                traces[:, i] = np.sum(eigenvalues / (eigenvalues + l2_penalty), axis=1)
        return traces

    def compute_map_lambda(self, noise_variance: float, n: int, tau: float) -> float | None:
        """Match the objective to the negative log posterior, multiplied by σ²/n.

        The negative log posterior is RSS/2σ² + ‖w‖²/2τ², or RSS/2σ² + ‖w‖₁/τ. Both log priors
        have the slope −1/τ at w = τ, and a mixed penalty is scaled to have it too.
        """
        alpha = self.l1_ratio
        return noise_variance / (n * ((1 - alpha) * tau**2 + alpha * tau)) if self.tuning else None

    def estimate_cost(self, task: FitTask, levels: Levels) -> FitCost:
        """Estimate the cost. A linear fit with n > p receives a precomputed Gram matrix."""
        n = task.n
        p = self.count_features(task, levels)
        level_count = len(levels)
        alpha = self.l1_ratio
        rank, is_mixed = min(n, p), 0 < alpha < 1
        element_count = level_count * p + 2 * (p * min(p, 2 * n) if is_mixed else rank**2)
        if task.is_univariate or task.has_shared_design:
            element_count = super().estimate_cost(task, levels).element_count
        setup_seconds = n * p * (4e-9 + 3e-11 * rank)
        if task.has_shared_design and not alpha:
            return FitCost(level_count * (2e-7 + 6e-11 * (n + p) * p), 4 * (n + p) + n * p // 200)
        # At each level the working-set solver makes a few passes over k columns, and some
        # factorisations. A small α activates many columns.
        active_set_factor = min(20, 1.5 / alpha) if is_mixed else 1
        k = min(p, rank * active_set_factor) / 2 if alpha else rank
        row_count = n if task.is_logistic else rank
        pass_seconds = row_count * (4e-9 + k * (5e-10 + 4e-12 * min(k, row_count)))
        if task.is_logistic:
            return FitCost(
                setup_seconds + (level_count + 4) * (1.5e-6 + pass_seconds),
                element_count + 4 * n * p,
            )
        if is_mixed or (alpha and (p >= n or p > 128)):
            solve_seconds = level_count * (1e-6 + pass_seconds)
        else:
            solve_seconds = 5e-6 + 1.2e-10 * p * rank**2 + 3e-9 * level_count * p
        return FitCost(solve_seconds + setup_seconds if p >= n else solve_seconds, element_count)


def _compute_hessian_eigenvalues(fit: LinearFit, level_index: int, is_active: Array) -> Array:
    """Return the eigenvalues of the loss Hessian in the active columns, net of the intercept."""
    x = fit.x * is_active[:, None]
    if fit.row_variances is not None:
        weights = np.nan_to_num(fit.row_variances[:, level_index, :, None]) + 1e-300
        centre = np.average(x, axis=1, weights=np.broadcast_to(weights, x.shape), keepdims=True)
        x = (x - centre if fit.has_intercept else x) * np.sqrt(weights)
    n, p = x.shape[1:]
    return np.linalg.eigvalsh(x.mT @ x if p <= n else x @ x.mT).clip(0) / n
