"""Sampling distributions, each with the properties that theory needs."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from inspect import signature
from typing import Any

import numpy as np

from simstat.core.cell import Array
from simstat.populations.gaussian import draw_standard_normal


@dataclass(frozen=True)
class Distribution:
    """A sampler and the moments, support and tail behaviour of its distribution."""

    name: str
    draw: Callable[[np.random.Generator, tuple[int, int]], Array]
    mean: float  # the centre of symmetry if the mean does not exist
    variance: float
    kurtosis: float  # μ₄/σ⁴
    median: float
    is_symmetric: bool = False
    is_discrete: bool = False
    support_min: float = -math.inf
    support_max: float = math.inf
    tail_index: float = math.inf  # moments of this order and above do not exist
    eighth_moment: float = math.nan  # μ₈/σ⁸, if the tails are heavier than normal
    inverse_tail_index: float = math.inf  # the `tail_index` of 1/x, for positive x
    gamma_shape: float | None = None  # set for a gamma distribution, whose sums have a known law
    frozen: Any = None  # the frozen scipy.stats object, for a SciPy distribution


def _shift_and_scale(z: Array, shift: float, scale: float) -> Array:
    if scale != 1:
        z *= scale
    if shift:
        z += shift
    return z


def make_normal(mean: float = 0.0, sd: float = 1.0) -> Distribution:
    return Distribution(
        "normal",
        lambda rng, shape: _shift_and_scale(draw_standard_normal(rng, shape), mean, sd),
        mean=mean,
        variance=sd**2,
        kurtosis=3,
        median=mean,
        is_symmetric=True,
    )


def make_bernoulli(p: float = 0.5) -> Distribution:
    variance = p * (1 - p)
    return Distribution(
        "bernoulli",
        lambda rng, shape: (rng.random(shape) < p).astype(float),
        mean=p,
        variance=variance,
        kurtosis=1 / variance - 3 if variance else 0,
        median=0.5 if p == 0.5 else round(p),
        is_symmetric=p == 0.5,
        is_discrete=True,
        support_min=0,
        support_max=math.ceil(p),
    )


def make_uniform(low: float = 0.0, high: float = 1.0) -> Distribution:
    centre = (low + high) / 2
    return Distribution(
        "uniform",
        lambda rng, shape: _shift_and_scale(rng.random(shape), low, high - low),
        mean=centre,
        variance=(high - low) ** 2 / 12,
        kurtosis=1.8,
        median=centre,
        is_symmetric=True,
        support_min=low,
        support_max=high,
        inverse_tail_index=1 if low == 0 else math.inf,
    )


def make_exponential(rate: float = 1.0) -> Distribution:
    return Distribution(
        "exponential",
        lambda rng, shape: _shift_and_scale(rng.standard_exponential(shape), 0, 1 / rate),
        mean=1 / rate,
        variance=rate**-2,
        kurtosis=9,
        median=math.log(2) / rate,
        support_min=0,
        eighth_moment=14_833,
        inverse_tail_index=1,
        gamma_shape=1,
    )


def make_poisson(mean: float = 1.0) -> Distribution:
    from scipy.special import pdtr

    # The median is this value or the next integer.
    median_floor = max(0, math.ceil(mean - math.log(2)))
    return Distribution(
        "poisson",
        lambda rng, shape: rng.poisson(mean, shape).astype(float),
        mean=mean,
        variance=mean,
        kurtosis=3 + 1 / mean,
        median=median_floor + 1 if pdtr(median_floor, mean) < 0.5 else median_floor,
        is_discrete=True,
        support_min=0,
    )


def make_lognormal(mu: float = 0.0, sigma: float = 1.0) -> Distribution:
    w, mean = math.exp(sigma**2), math.exp(mu + sigma**2 / 2)
    return Distribution(
        "lognormal",
        lambda rng, shape: np.exp(_shift_and_scale(draw_standard_normal(rng, shape), mu, sigma)),
        mean=mean,
        variance=math.expm1(sigma**2) * mean**2,
        kurtosis=w**4 + 2 * w**3 + 3 * w**2 - 3,
        median=math.exp(mu),
        support_min=0,
        eighth_moment=_compute_lognormal_eighth_moment(sigma),
    )


def _compute_lognormal_eighth_moment(sigma: float) -> float:
    if sigma < 0.2:  # the terms would cancel, and the tails are nearly normal
        return math.nan
    if sigma > 4:
        return math.inf
    terms = ((-1) ** k * math.comb(8, k) * math.exp(k * (k - 1) * sigma**2 / 2) for k in range(9))
    return sum(terms) / math.expm1(sigma**2) ** 4


def make_student_t(df: float = 5.0) -> Distribution:
    eighth_moment = 105 * (df - 2) ** 3 / ((df - 4) * (df - 6) * (df - 8)) if df > 8 else math.nan
    return Distribution(
        "student_t",
        lambda rng, shape: rng.standard_t(df, shape),
        mean=0,
        variance=df / (df - 2) if df > 2 else math.nan,
        kurtosis=3 + 6 / (df - 4) if df > 4 else math.nan,
        median=0,
        is_symmetric=True,
        tail_index=df,
        eighth_moment=eighth_moment,
    )


def make_cauchy() -> Distribution:
    return Distribution(
        "cauchy",
        lambda rng, shape: rng.standard_cauchy(shape),
        mean=0,
        variance=math.nan,
        kurtosis=math.nan,
        median=0,
        is_symmetric=True,
        tail_index=1,
    )


DISTRIBUTIONS: dict[str, Callable[..., Distribution]] = {
    "normal": make_normal,
    "bernoulli": make_bernoulli,
    "uniform": make_uniform,
    "exponential": make_exponential,
    "poisson": make_poisson,
    "lognormal": make_lognormal,
    "student_t": make_student_t,
    "cauchy": make_cauchy,
}
DEFAULT_PARAMETERS = {
    name: {key: parameter.default for key, parameter in signature(factory).parameters.items()}
    for name, factory in DISTRIBUTIONS.items()
}


def is_built_in(name: str, parameter_names: Iterable[str]) -> bool:
    """Return whether `name` is a built-in distribution that accepts `parameter_names`."""
    return name in DEFAULT_PARAMETERS and DEFAULT_PARAMETERS[name].keys() >= set(parameter_names)
