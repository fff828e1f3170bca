"""Efficiency: the Cramér–Rao bound over the variance of an unbiased estimator."""

import math
from dataclasses import replace

from simstat.core.cell import Method
from simstat.core.rows import Row
from simstat.inference.verdicts import compute_p_value
from simstat.populations.distributions import DISTRIBUTIONS, Distribution
from simstat.studies.estimators.measures import EFFICIENCY
from simstat.studies.estimators.methods import derive_error_distribution, resolve_estimator

# Two arbitrary members of each family. A bias of 0 at the study's own parameters is not enough:
# a posterior mean has none where the prior is centred on the truth.
_PROBE_PARAMETERS: dict[str, list[tuple[float, ...]]] = {
    "normal": [(0.731, 1.377), (-2.113, 0.419)],
    "bernoulli": [(0.237,), (0.619,)],
    "exponential": [(0.731,), (2.113,)],
    "poisson": [(0.731,), (2.113,)],
    "lognormal": [(0.731, 0.419), (-0.237, 1.377)],
}
_LOCATION_FAMILIES = ("student_t", "cauchy")
_PROBE_LOCATIONS = (0.731, -2.113)
_BIAS_TOLERANCE = 1e-13  # for rounding, at the probes' scale of 1
_MIN_RELATIVE_VARIANCE = 1e-12


def compute_cramer_rao_bound(method: Method, d: Distribution, m: int) -> float:
    """Return the minimum variance of an unbiased estimator of the target of `method`.

    Return NaN unless the family of `d` is regular and `method` is unbiased throughout it.
    """
    bound = _compute_unit_bounds(d).get(resolve_estimator(method).target.name, math.nan) / m
    if not bound > 0:
        return math.nan
    if d.name in _LOCATION_FAMILIES:
        probes = [replace(d, mean=location, median=location) for location in _PROBE_LOCATIONS]
    else:
        probes = [DISTRIBUTIONS[d.name](*parameters) for parameters in _PROBE_PARAMETERS[d.name]]
    errors = (derive_error_distribution(method, probe, m) for probe in probes)
    # The jackknife's bias is a difference of terms that are m times as large.
    tolerance = _BIAS_TOLERANCE * (m if method.settings["correction"] == "jackknife" else 1)
    is_unbiased = all(e.moment_limit > 1 and abs(e.bias) <= tolerance for e in errors)
    return bound if is_unbiased else math.nan


def _compute_unit_bounds(d: Distribution) -> dict[str, float]:
    """Return the bound for one observation, by target: ∇gᵀ I⁻¹ ∇g for the target g."""
    if d.frozen is not None:
        return {}
    mean, variance = d.mean, d.variance
    match d.name:
        case "normal":
            location_bounds = {"mean": variance, "median": variance}
            return location_bounds | {"variance": 2 * variance**2, "sd": variance / 2}
        case "bernoulli":
            return {"mean": variance, "variance": (1 - 2 * mean) ** 2 * variance}
        case "poisson":
            return {"mean": mean, "variance": mean}
        case "exponential":
            scale_bounds = {"mean": variance, "sd": variance, "median": d.median**2}
            return scale_bounds | {"variance": 4 * variance**2, "rate": 1 / variance}
        case "lognormal":
            log_variance = math.log1p(variance / mean**2)
            return {"mean": mean**2 * log_variance * (1 + log_variance / 2)}
        case "student_t" | "cauchy":  # the location is the only unknown parameter
            return dict.fromkeys(("mean", "median"), (d.tail_index + 3) / (d.tail_index + 1))
    return {}


def build_efficiency_row(variance: Row, bound: float) -> Row:
    """Return the row of `bound` / `variance`, with the variance's interval and test."""

    def divide_bound(value: float) -> float:
        # Estimates that are all equal still have a variance of rounding error.
        return bound / value if value > _MIN_RELATIVE_VARIANCE * bound else math.nan

    def compute_efficiency_p_value(value: float) -> float:
        return compute_p_value(replace(variance, theory=bound / value))

    efficiency = divide_bound(variance.estimate)
    return replace(
        variance,
        measure=EFFICIENCY.name,
        estimate=efficiency,
        mcse=variance.mcse * efficiency**2 / bound,
        low=divide_bound(variance.high),
        high=divide_bound(variance.low),
        theory=divide_bound(variance.theory),
        tolerance=0.0,
        p_value=compute_efficiency_p_value,
        mcse_understatement=1.0,  # the variance's test allows for it
        robust_alternative=None,
    )
