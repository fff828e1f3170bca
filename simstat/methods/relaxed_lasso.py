"""The relaxed lasso is γ times the lasso, plus 1 − γ times its unpenalised refit."""

from typing import TYPE_CHECKING

import numpy as np

from simstat.core.cell import Array
from simstat.methods.base.penalties import PenaltyKeys
from simstat.methods.base.regression import Levels
from simstat.methods.base.sparse import GAMMA_TUNING, SparsePenalty
from simstat.numerics.logistic.separation import FITTED
from simstat.numerics.splits import TrainingSets
from simstat.schema.study import Proportion, define_setting
from simstat.schema.sweep import Sweep

if TYPE_CHECKING:
    from simstat.numerics.logistic.fits import LogisticBatch, LogisticFit


class RelaxedLasso(SparsePenalty):
    """A blend of the lasso and the unpenalised fit to the predictors that it selects."""

    title = "the relaxed lasso"
    description = "γ times the lasso, plus 1 − γ times the unpenalised fit to its predictors"
    secondary_tunings = (GAMMA_TUNING,)
    formula = (
        r"\hat{w} = \gamma\, \hat{w}_{\text{lasso}} + (1 - \gamma)\, \hat{w}_{\text{refit}}",
        "The relaxed lasso. The refit is unpenalised, and uses only the predictors that the lasso "
        "selects with the penalty λ‖w‖₁.",
    )

    class Keys(PenaltyKeys):
        gamma: Sweep[Proportion] = define_setting(
            0.5, "The share γ of the lasso: 1 is the lasso, and 0 is its unpenalised refit."
        )

    def fit_training_sets(self, training_sets: TrainingSets, levels: Levels) -> Array:
        from simstat.numerics.penalised import compute_row_factors, solve_paths
        from simstat.numerics.subsets.least_squares import fit_subsets

        lasso, gamma = solve_paths(training_sets, levels, 1.0), self.settings["gamma"]
        if gamma == 1:
            return lasso
        refit = fit_subsets(compute_row_factors(training_sets), lasso != 0)
        # At λ = 0 the lasso is unpenalised already, and of least norm.
        lasso_shares = np.where(np.array(levels) > 0, gamma, 1.0)[:, None]
        return lasso_shares * lasso + (1 - lasso_shares) * refit

    def fit_logistic_path(self, batch: LogisticBatch, levels: Levels) -> LogisticFit:
        from simstat.numerics.logistic.fits import LogisticFit
        from simstat.numerics.logistic.subsets import fit_logistic_subsets

        lasso, gamma = batch.fit_path(np.array(levels, float), 1.0), self.settings["gamma"]
        if gamma == 1:
            return lasso
        refit = fit_logistic_subsets(batch, np.abs(lasso.coefficients[..., 1:]) > 0)
        return LogisticFit(
            gamma * lasso.coefficients + (1 - gamma) * refit.coefficients,
            np.where(lasso.status == FITTED, refit.status, lasso.status),
            lasso.iteration_counts + refit.iteration_counts,
        )
