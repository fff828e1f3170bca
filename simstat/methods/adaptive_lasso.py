"""The adaptive lasso (Zou, 2006) minimises loss + λ Σ |wⱼ|/|w̃ⱼ|, with w̃ from a pilot fit.

That is the lasso on the columns xⱼ|w̃ⱼ|. The pilot is fitted to the same rows, so in
cross-validation it never sees the held-out fold.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from simstat.core.cell import Array
from simstat.methods.base.auto_grid import LambdaRange, build_lambda_grid
from simstat.methods.base.penalties import PenaltyKeys
from simstat.methods.base.regression import FitTask, Levels
from simstat.methods.base.sparse import SparsePenalty
from simstat.numerics.logistic.separation import FITTED
from simstat.numerics.splits import TrainingSets
from simstat.schema.study import Positive, define_setting
from simstat.schema.sweep import Sweep

if TYPE_CHECKING:
    from simstat.numerics.logistic.fits import LogisticBatch, LogisticFit


class AdaptiveLasso(SparsePenalty):
    """The lasso, with each penalty divided by the size of that weight in a pilot fit."""

    title = "the adaptive lasso"
    description = "the adaptive lasso, with the penalty λ Σ |wⱼ|/|w̃ⱼ| for a pilot fit w̃"
    formula = (
        r"\lambda \sum_j |w_j| / |\tilde{w}_j|",
        "The adaptive lasso's penalty. The pilot w̃ is the unpenalised fit to the same rows, or "
        "ridge where p ≥ n or that fit does not exist.",
    )

    class Keys(PenaltyKeys):
        pilot_lambda: Sweep[Positive] = define_setting(
            0.1, "The λ of the ridge pilot, which is used where p ≥ n or the classes separate."
        )

    def fit_training_sets(self, training_sets: TrainingSets, levels: Levels) -> Array:
        from simstat.numerics.penalised import solve_paths

        is_wide = training_sets.matrices.shape[2] > training_sets.n
        pilot = solve_paths(training_sets, [self.settings["pilot_lambda"] * is_wide], 0.0)
        scales = np.abs(pilot)
        return scales * solve_paths(training_sets.scale_columns(scales[:, 0]), levels, 1.0)

    def fit_logistic_path(self, batch: LogisticBatch, levels: Levels) -> LogisticFit:
        from simstat.numerics.logistic.fits import LogisticBatch

        pilot = batch.fit_path(np.array([0.0, self.settings["pilot_lambda"]]), 0.0)
        pilot_indices = (pilot.status[:, 0] != FITTED).astype(int)
        scales = np.abs(pilot.coefficients[np.arange(len(batch.x)), pilot_indices, None, 1:])
        scaled_x = batch.x * np.nan_to_num(scales)
        scaled_batch = LogisticBatch(scaled_x, batch.y, bool(batch.intercept_count))
        fit = scaled_batch.fit_path(np.array(levels, float), 1.0)
        fit.coefficients[..., 1:] *= scales
        return fit

    def build_auto_levels(self, task: FitTask, get_range: Callable[[], LambdaRange]) -> Levels:
        """Return a grid in the squared units of the response.

        A column enters near λ = |w̃ⱼ Cov(xⱼ, y)|, and those terms sum to at most Var(y) unless
        some cancel. Logistic weights are larger, by a factor of at least 4.
        """
        lambda_range = get_range()
        high = (16 if task.is_logistic else 4) * lambda_range.response_sd**2 or 1.0
        return build_lambda_grid(high, high * lambda_range.l1_span**2 / 10)
