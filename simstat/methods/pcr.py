"""Principal components regression: with X = USVᵀ, ŵ = Σ vⱼ uⱼᵀy / sⱼ over the k largest sⱼ."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from simstat.core.cell import Array
from simstat.methods.base.linear import LinearRegressionMethod
from simstat.methods.base.regression import FitTask, Levels, ValidationIssue
from simstat.methods.base.tuning import Tuning
from simstat.schema.study import Count, Settings, define_setting
from simstat.schema.sweep import Sweep

_RANK_TOLERANCE = 1e-13  # relative to the largest singular value


class Pcr(LinearRegressionMethod):
    """Least squares on the leading principal components of the predictors."""

    title = "principal components regression"
    description = "least squares on the leading principal components of the predictors"
    tuning = Tuning("components", "the number of components")

    class Keys(Settings):
        components: Sweep[Count] = define_setting([1, 2, 3], "The number of principal components.")

    def fit_path(self, x: Array, y: Array, levels: Levels) -> Array:
        u, s, vt = np.linalg.svd(x, full_matrices=False)
        is_nonzero = s > _RANK_TOLERANCE * s[:, :1]
        increments = (
            np.divide(np.vecmat(y, u), s, out=np.zeros_like(s), where=is_nonzero)[..., None] * vt
        )
        return increments.cumsum(axis=1)[:, np.minimum(levels, s.shape[1]) - 1]

    def compute_shrinkage_factors(self, eigenvalues: Array, level: Any) -> Array:
        return np.ones_like(eigenvalues) * (np.arange(eigenvalues.shape[-1]) < level)

    def get_ridge_lambda(self, level: Any, p: int) -> float | None:
        return 0.0 if level >= p else None

    def validate_settings(self, task: FitTask, level: Any) -> Iterator[ValidationIssue]:
        if level > (p := self.count_features(task, [level])):
            yield "components", f"cannot exceed the {p:,} predictors. Lower it."
