"""The hypothesis test of a smooth measure against its theoretical value.

A t test is inaccurate in the far tails if the influence values are skewed: a run that misses
rare large values underestimates both the measure and its MCSE. So a pseudo-observation of
weight ½ is added, well beyond the most extreme value on the side of theory, and the test is
the likelihood ratio of a shifted gamma distribution with the resulting mean, variance and
skewness γ. For a difference of δ SDs,

    z = δ √R · √(2 (log(1 + u) − u/(1 + u))) / |u|,    u = γδ/2.

That is the t statistic at γ = 0, and the exact likelihood ratio for a normal sample's variance.
"""

import math
from dataclasses import dataclass

_PSEUDO_WEIGHT = 0.5
_PSEUDO_OFFSET, _PSEUDO_MAX_RATIO = 12, 5  # 12 SDs beyond the extreme, at most 5 times it
_MAX_SKEW_FACTOR = 1.5  # on t, so that one outlier's skewness is not evidence


@dataclass(slots=True)
class SmoothTest:
    """A skewness-corrected test of one estimate from `count` replications."""

    is_nonnegative: bool  # the measure is a mean of non-negative values
    estimate: float
    mcse: float
    count: float
    skew: float
    lower_extreme: float  # the extreme influence values, in SDs
    upper_extreme: float
    rare_event_size: float  # the size of an unobserved rare event; 0 if not needed

    def compute_p_value(self, theory: float) -> float:
        """Return the two-sided p-value of the hypothesis that the measure is `theory`."""
        difference = theory - self.estimate
        if math.isnan(self.mcse):
            return math.nan
        rounding = 1e-9 * abs(difference) + 1e-14 * abs(self.estimate)
        p_values = []
        if self.mcse * math.sqrt(self.count) > rounding:
            p_values.append(self._test_skewed_sample(difference))
        if self.rare_event_size > rounding:  # P(no event), for event probability difference / size
            p_values.append(math.exp(-self.count * abs(difference) / self.rare_event_size))
        return max(p_values) if p_values else self._test_constant_sample(theory)

    def _test_constant_sample(self, theory: float) -> float:
        """Return the p-value if all replications gave the same value.

        A rare event of any size may have been missed, unless the values are non-negative:
        with mean θ they reach c with probability at most θ/c (Markov's inequality).
        """
        if not self.is_nonnegative or theory >= self.estimate:
            return 1.0
        return min(1.0, 2 * (theory / self.estimate) ** self.count) if theory > 0 else 0.0

    def _test_skewed_sample(self, difference: float) -> float:
        from scipy.special import stdtr

        sqrt_df = math.sqrt(self.count - 1)
        extreme, skew = (
            (self.upper_extreme, self.skew) if difference > 0 else (self.lower_extreme, -self.skew)
        )
        shift, sd, skew = _add_pseudo_observation(
            skew, min(extreme + _PSEUDO_OFFSET, _PSEUDO_MAX_RATIO * extreme), self.count
        )
        delta = min(max(abs(difference) / (self.mcse * sqrt_df) - shift, 0) / sd, 1e100)
        return float(
            2 * stdtr(self.count - 1, -delta * sqrt_df * _compute_skew_factor(skew * delta / 2))
        )


def _add_pseudo_observation(skew: float, value: float, count: float) -> tuple[float, float, float]:
    """Return the mean, SD and skewness of a standardised sample after adding `value`."""
    weight = _PSEUDO_WEIGHT / (count + _PSEUDO_WEIGHT)
    mean, variance = weight * value, (1 - weight) * (1 + weight * value**2)
    third_moment = (1 - weight) * (skew - 3 * mean - mean**3) + weight * (value - mean) ** 3
    return mean, math.sqrt(variance), third_moment / variance**1.5


def _compute_skew_factor(u: float) -> float:
    if abs(u) < 1e-4:
        return 1.0
    if u <= -1:
        return _MAX_SKEW_FACTOR
    return min(math.sqrt(2 * (math.log1p(u) - u / (1 + u))) / abs(u), _MAX_SKEW_FACTOR)
