"""The statistics from which a method builds its `auto` grid of λ."""

from typing import NamedTuple

import numpy as np

from simstat.core.cell import Array

AUTO_LEVEL_COUNT = 100


class LambdaRange(NamedTuple):
    """Statistics of the training rows, or of the population in a simulation."""

    n: int
    p: int
    lambda_max: float  # the smallest λ at which all lasso coefficients are 0
    eigenvalue_range: tuple[float, float]  # the smallest non-zero and the largest, of XᵀX/n
    response_sd: float  # the RMS error of the empty fit

    @property
    def l1_span(self) -> float:
        """The ratio of the last λ of an L1 grid to its first."""
        return 1e-3 if self.p < self.n else 1e-2

    def build_l1_lambdas(self, l1_ratio: float = 1.0) -> list[float]:
        """Return a grid from the λ at which the fit is empty."""
        high = (self.lambda_max or 1.0) / l1_ratio
        return build_lambda_grid(high, high * self.l1_span)


def build_lambda_grid(high: float, low: float) -> list[float]:
    """Return `AUTO_LEVEL_COUNT` values from `high` down to `low`, on a log scale."""
    grid: Array = np.geomspace(high, low, AUTO_LEVEL_COUNT)
    return grid.tolist()
