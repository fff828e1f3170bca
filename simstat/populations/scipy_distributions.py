"""Adapter for scipy.stats distributions, which derives the properties that theory needs."""

import math
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy.stats

from simstat.core.cell import Array
from simstat.populations import distributions
from simstat.populations.distributions import Distribution

_LIGHT_TAIL_INDEX = 40  # from this tail index on, all moments are treated as finite


def list_distribution_names() -> list[str]:
    """Return the names of the supported distributions of scipy.stats."""
    distribution_types = scipy.stats.rv_continuous | scipy.stats.rv_discrete
    # poisson_binom takes a list, which a config would sweep.
    return [
        name
        for name, value in vars(scipy.stats).items()
        if isinstance(value, distribution_types) and name != "poisson_binom"
    ]


def get_default_parameters(name: str) -> dict[str, float | None]:
    """Return the parameters of `name` with their defaults; None for a shape parameter."""
    family = getattr(scipy.stats, name)
    shapes = dict.fromkeys((family.shapes or "").replace(",", " ").split())
    scale = {"scale": 1.0} if isinstance(family, scipy.stats.rv_continuous) else {}
    return {**shapes, "loc": 0.0, **scale}


def are_parameters_valid(name: str, parameters: Mapping[str, float]) -> bool:
    frozen = _freeze_distribution(name, parameters)
    # SciPy rounds the draws of a discrete distribution whose `loc` is not an integer.
    is_loc_valid = "scale" in parameters or parameters["loc"].is_integer()
    return is_loc_valid and not np.isnan(frozen.support()).any()


def _freeze_distribution(name: str, parameters: Mapping[str, float]) -> Any:
    # The circular von Mises density is periodic, so its tails cannot be analysed.
    family = getattr(scipy.stats, "vonmises_line" if name == "vonmises" else name)
    if isinstance(family, scipy.stats.rv_discrete):  # NumPy's discrete samplers require integers
        parameters = {
            k: int(v) if v.is_integer() and abs(v) < 2**53 else v for k, v in parameters.items()
        }
    return family(**parameters)


def create_distribution(name: str, parameters: Mapping[str, float]) -> Distribution:
    """Create the `Distribution` for the scipy.stats `name` and `parameters`.

    A built-in equivalent is used if one exists, because it has more exact results.
    """
    loc, scale = parameters["loc"], parameters.get("scale", 1.0)
    if name == "norm":
        return distributions.make_normal(loc, scale)
    if name == "uniform":
        return distributions.make_uniform(loc, loc + scale)
    if name == "expon" and loc == 0:
        return distributions.make_exponential(1 / scale)
    gamma_shapes = {
        "gamma": parameters.get("a"),
        "erlang": parameters.get("a"),
        "chi2": parameters.get("df", 0) / 2,
    }
    # The far tails overflow, and SciPy warns when it integrates a moment that does not exist.
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        return _analyse_distribution(
            name,
            _freeze_distribution(name, parameters),
            gamma_shapes.get(name) if loc == 0 else None,
        )


def _analyse_distribution(name: str, frozen: Any, gamma_shape: float | None) -> Distribution:
    is_discrete = isinstance(frozen.dist, scipy.stats.rv_discrete)
    log_density = frozen.logpmf if is_discrete else frozen.logpdf
    support_min, support_max = map(float, frozen.support())
    lower_quartile, median, upper_quartile = map(float, frozen.ppf([0.25, 0.5, 0.75]))
    # In the far tail, the log-factorials of a discrete distribution cancel catastrophically.
    multipliers = 10.0 ** (np.arange(2, 9) if is_discrete else 2 ** np.arange(1, 7.3, 0.5))
    tail_offsets = (
        np.round(multipliers * max(upper_quartile - lower_quartile, 1))
        if is_discrete
        else multipliers * (upper_quartile - lower_quartile)
    )
    sides = [side for side, bound in ((-1, support_min), (1, support_max)) if math.isinf(bound)]
    tail_indices = (
        _estimate_tail_index(tail_offsets, log_density(median + side * tail_offsets))
        for side in sides
    )
    tail_index = min(tail_indices, default=math.inf)
    mean, variance, kurtosis = _compute_moments(frozen, tail_index)
    if is_discrete:
        is_symmetric = _is_pmf_symmetric(frozen, mean, variance)
    else:
        quantile_sums = frozen.ppf([0.001, 0.05, 0.3]) + frozen.ppf([0.999, 0.95, 0.7])
        is_symmetric = bool(
            np.allclose(
                quantile_sums, 2 * median, rtol=1e-14, atol=1e-9 * (upper_quartile - lower_quartile)
            )
        )
    if is_symmetric and is_discrete:  # its quantile may be either of two middle values
        median = mean
    elif is_symmetric:  # use the centre of symmetry if the mean does not exist
        mean = median
    inverse_tail_index = math.inf
    if support_min == 0 and not is_discrete:  # 1/x has the density f(1/t)/t²
        inverse_tail_index = _estimate_tail_index(
            multipliers, log_density(median / multipliers) - 2 * np.log(multipliers)
        )
    eighth_moment = math.nan
    if tail_index > 8:
        eighth_moment = _estimate_eighth_moment(log_density, mean, variance, is_discrete)
    return Distribution(
        name, lambda rng, shape: np.asarray(frozen.rvs(shape, random_state=rng), dtype=float),
        mean, variance, kurtosis, median, is_symmetric, is_discrete, support_min, support_max,
        tail_index, eighth_moment, inverse_tail_index, gamma_shape, frozen,
    )  # fmt: skip


def _estimate_tail_index(x: Array, log_density: Array) -> float:
    """Return α for a density that decays as x^−(α + 1), or infinity for a lighter tail.

    Moments exist exactly for orders below α. On log-log axes such a tail has a convergent
    slope, whereas a lighter tail keeps steepening.
    """
    local_indices = -np.diff(log_density) / np.diff(np.log(x)) - 1
    relative_changes = np.abs(np.diff(local_indices) / local_indices[1:])
    is_converged = (
        np.isfinite(relative_changes) & (relative_changes < 0.03) & (local_indices[1:] > 0)
    )
    if not is_converged.any():
        return math.inf
    tail_index = round(
        float(local_indices[1:][is_converged][relative_changes[is_converged].argmin()]), 3
    )
    return tail_index if tail_index < _LIGHT_TAIL_INDEX else math.inf


def _compute_moments(frozen: Any, tail_index: float) -> tuple[float, float, float]:
    """Return the mean, variance and kurtosis, with NaN for those that do not exist.

    `tail_index` decides, because SciPy may return a number for a moment that does not exist.
    """
    values = [
        float(frozen.stats(moments=letter)) if tail_index > order else math.nan
        for letter, order in (("m", 1), ("v", 2), ("k", 4))
    ]
    mean, variance, excess_kurtosis = (
        value if math.isfinite(value) else math.nan for value in values
    )
    return mean, variance, excess_kurtosis + 3


def _is_pmf_symmetric(frozen: Any, mean: float, variance: float) -> bool:
    if not (math.isfinite(variance) and math.isclose(2 * mean, round(2 * mean), abs_tol=1e-12)):
        return False
    upper_points = np.ceil(mean + np.linspace(0, 4 * math.sqrt(variance) + 2, 20))
    return bool(
        np.allclose(frozen.pmf(upper_points), frozen.pmf(round(2 * mean) - upper_points), 1e-9, 0)
    )


def _estimate_eighth_moment(
    log_density: Any, mean: float, variance: float, is_discrete: bool
) -> float:
    """Estimate the contribution to μ₈/σ⁸ from beyond two SDs.

    A coarse sum suffices, because the result only gauges the weight of the tail.
    """
    if not variance > 0:
        return math.nan
    sd, step, total = math.sqrt(variance), 0.05, 0.0
    for start in np.arange(math.log(2), 80, 2):
        z = np.exp(start + np.arange(step / 2, 2, step))
        x = mean + sd * np.array([z, -z])
        log_terms = log_density(np.round(x) if is_discrete else x) + 9 * np.log(z)
        increment = float(np.nansum(np.exp(log_terms))) * sd * step
        total += increment
        if increment < 1e-3 * total:
            break
    return total
