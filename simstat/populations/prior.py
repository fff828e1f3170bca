"""The distribution of the true weights, and the population that draws them from it."""

from collections.abc import Mapping
from copy import copy
from typing import Any, Literal, Self

import numpy as np

from simstat.core.cell import Array
from simstat.populations.linear import LinearPopulation
from simstat.schema.study import NamedSettings, Positive, define_setting
from simstat.schema.sweep import Sweep


class Prior(NamedSettings):
    """The distribution of each weight."""

    name: Sweep[Literal["gaussian", "laplace"]] = define_setting("gaussian", "The prior's family.")
    tau: Sweep[Positive] = define_setting(
        0.5, "Its scale τ: the SD of a Gaussian, and the mean absolute value of a Laplace."
    )


def draw_weights(
    rng: np.random.Generator, prior: Mapping[str, Any], shape: tuple[int, int]
) -> Array:
    """Draw true weights of `shape` from `prior`."""
    sampler = rng.normal if prior["name"] == "gaussian" else rng.laplace
    return sampler(0, prior["tau"], shape)


def compute_prior_variance(prior: Mapping[str, Any]) -> float:
    return float(prior["tau"] ** 2 * (1 if prior["name"] == "gaussian" else 2))


class PriorPopulation(LinearPopulation):
    """A linear signal whose weights are drawn from `prior` in each replication."""

    @property
    def signal_variance(self) -> float:
        """The prior mean of wᵀΣw, so that `snr` gives one σ for all replications."""
        return self.p * compute_prior_variance(self.settings["prior"]) * self.predictors.sd**2

    def copy_with_weights(self, weights: Array) -> Self:
        """Return a copy with per-replication `weights`, of shape (R, p)."""
        population = copy(self)
        population.weights = weights
        return population
