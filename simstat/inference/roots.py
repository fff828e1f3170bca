"""Estimation of where a measure, simulated at several levels of a setting, crosses its target.

A rate is fitted on the probit scale and a positive measure on the log scale, as a quadratic
in the setting (or its log). A global fit would be biased, so distant levels are downweighted,
and the most distant are dropped until the quadratic fits. With fitted value a and slope b at
the root, its standard error is se(a)/|b|; Fieller's interval also allows for the error in b.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.special import chdtrc, ndtr, ndtri

from simstat.core.cell import Array
from simstat.inference.intervals import Z95

Link = Literal["probit", "log", "identity"]

SIGNIFICANT_Z = 3.5  # a level this many SEs from the target is significantly on one side
_MONOTONICITY_ALPHA = 1e-4  # the probability of rejecting a monotone measure
_MODEL_ERROR_FRACTION = 0.15  # of the difference, at one unit of u from the root
_MIN_FIT_P_VALUE = 0.02  # a quadratic with a lower goodness-of-fit p-value is rejected


class Root(NamedTuple):
    """The estimated crossing on the scale u, with its standard error and 95% interval."""

    location: float
    se: float
    low: float
    high: float
    sd_step: float  # the change in u that moves the measure by one replication's SD


@dataclass(frozen=True)
class ResponseCurve:
    """Estimates of a measure at ascending levels `u` of the setting."""

    u: Array
    estimate: Array
    mcse: Array
    count: Array
    target: float
    link: Link

    @cached_property
    def difference(self) -> Array:
        """Each estimate minus the target, on the link scale."""
        if self.link == "probit":
            shrunk = (self.estimate * self.count + 0.5) / (self.count + 1)
            return ndtri(shrunk) - ndtri(self.target)
        if self.link == "log":
            return np.log(np.maximum(self.estimate / self.target, 1e-12))
        return self.estimate - self.target

    @cached_property
    def se(self) -> Array:
        """The SE of `difference`, with a positive floor so that exact values have weights."""
        if self.link == "probit":
            return _compute_probit_sd(self.difference + ndtri(self.target)) / np.sqrt(self.count)
        se = (
            self.mcse / (self.target * np.exp(self.difference)) if self.link == "log" else self.mcse
        )
        return np.maximum(se, 1e-9 * np.abs(self.difference).max() or 1e-9)

    @cached_property
    def significant_signs(self) -> Array:
        """−1 or 1 where a level is significantly below or above the target, and else 0."""
        z = self.difference / self.se
        if self.link == "probit":
            target_rate = self.target
            z = (self.estimate - target_rate) * np.sqrt(
                self.count / (target_rate * (1 - target_rate))
            )
        return np.sign(z) * (abs(z) > SIGNIFICANT_Z)

    @cached_property
    def _isotonic_fit(self) -> tuple[Array, float]:
        """The better of the increasing and decreasing isotonic fits, and its χ²."""
        weights = self.se**-2
        fits = [
            isotonic_regression(self.difference, weights=weights, increasing=is_increasing).x
            for is_increasing in (True, False)
        ]
        return min(
            ((f, weights @ (self.difference - f) ** 2) for f in fits), key=lambda pair: pair[1]
        )

    @property
    def is_monotone(self) -> bool:
        """Whether the isotonic fit is adequate. Each level that it pools is a degree of freedom."""
        fit, chi_squared = self._isotonic_fit
        df = len(fit) - len(np.unique(fit))
        return not df or bool(chdtrc(df, chi_squared) > _MONOTONICITY_ALPHA)

    def compute_smoothness_p_value(self, low: float, high: float) -> float:
        """Return the goodness-of-fit p-value of a quadratic to the levels from `low` to `high`."""
        if len(indices := np.flatnonzero((low <= self.u) & (self.u <= high))) <= 3:
            return 1.0
        centre = (low + high) / 2
        design = np.vander((self.u[indices] - centre) / (high - low), 3, increasing=True)
        return float(chdtrc(len(indices) - 3, self._fit_weighted(indices, design, centre)[2]))

    @property
    def is_flat(self) -> bool:
        """Whether no level differs significantly from the target, and there is no trend."""
        weights = self.se**-2
        u = self.u - np.average(self.u, weights=weights)
        trend_z = (weights * u) @ self.difference / math.sqrt(weights @ u**2)
        return not self.significant_signs.any() and abs(trend_z) < 3

    @property
    def crossing_count(self) -> int:
        """The number of significant crossings of the target."""
        return int(np.count_nonzero(np.diff(self.significant_signs[self.significant_signs != 0])))

    @property
    def nearest_level(self) -> float:
        """The non-significant level closest to the target. Ties favour the range's ends."""
        order = np.r_[0, len(self.u) - 1 : 0 : -1]
        distances = np.where(self.significant_signs == 0, abs(self._isotonic_fit[0]), np.inf)
        return float(self.u[order[np.argmin(distances[order])]])

    def estimate_root(self) -> Root | None:
        """Return the crossing, or None if the levels do not bracket the target.

        Its interval may be unbounded.
        """
        isotonic = self._isotonic_fit[0]
        if not len(crossing_indices := np.flatnonzero(np.diff(isotonic > 0))):
            return None
        (left, right), (left_value, right_value) = (
            v[crossing_indices[0] : crossing_indices[0] + 2] for v in (self.u, isotonic)
        )
        initial_root = left + (right - left) * left_value / (left_value - right_value)
        order = np.argsort(abs(self.u - initial_root), kind="stable")
        order = np.r_[
            crossing_indices[0],
            crossing_indices[0] + 1,
            order[~np.isin(order - crossing_indices[0], (0, 1))],
        ]
        for level_count in range(len(order), 1, -1):
            root = self._fit_local_root(
                order[:level_count], initial_root, 2 if level_count > 3 else 1
            )
            if (
                root
                and (root.high - root.low < math.inf)
                and (root.sd_step > 0) == (right_value > left_value)
            ):
                return root._replace(sd_step=abs(root.sd_step))
        return Root(initial_root, (right - left) / 4, -math.inf, math.inf, right - left)

    def _fit_local_root(self, indices: Array, centre: float, degree: int) -> Root | None:
        """Return the root of a polynomial fit to the levels at `indices`.

        Return None if the polynomial fits poorly, or has no root within their range.
        """
        span = np.ptp(self.u[indices])
        t = (self.u[indices] - centre) / span
        design = np.vander(t, degree + 1, increasing=True)
        coefficients, covariance, chi_squared = self._fit_weighted(indices, design, centre)
        if len(t) > degree + 1 and not chdtrc(len(t) - degree - 1, chi_squared) > _MIN_FIT_P_VALUE:
            return None
        roots = np.polynomial.polynomial.polyroots(coefficients)
        roots_in_range = [r.real for r in roots if not r.imag and t.min() <= r.real <= t.max()]
        if not roots_in_range:
            return None
        root = min(roots_in_range, key=abs)
        # These contrasts map the coefficients to the value and the slope at the root.
        contrasts = np.array([[1, root, root**2], [0, 1, 2 * root]])[:, : degree + 1]
        slope = contrasts[1] @ coefficients
        contrast_covariance = contrasts @ covariance @ contrasts.T
        offsets = _compute_fieller_limits(slope, contrast_covariance)
        low, high = (centre + span * (root + offset) for offset in offsets)
        sd = (self.se * np.sqrt(self.count))[indices[np.argmin(abs(t - root))]]
        se = span * math.sqrt(contrast_covariance[0, 0]) / abs(slope)
        return Root(centre + span * root, se, low, high, span * sd / slope)

    def _fit_weighted(
        self, indices: Array, design: Array, centre: float
    ) -> tuple[Array, Array, float]:
        """Return the coefficients, covariance and χ² of a weighted least-squares fit.

        For a rate, iterate the weights to the binomial maximum likelihood fit.
        """
        y, se = self.difference[indices], self.se[indices]
        model_error = (
            _MODEL_ERROR_FRACTION * self._isotonic_fit[0][indices] * (self.u[indices] - centre) ** 2
        )
        for _ in range(6 if self.link == "probit" else 1):
            scale = np.hypot(se, model_error)
            inverse = np.linalg.pinv(design / scale[:, None])
            fit = design @ (coefficients := inverse @ (y / scale))
            chi_squared = float((((y - fit) / scale) ** 2).sum())
            if self.link == "probit":
                z = np.clip(fit + ndtri(self.target), -6, 6)
                y = fit + (self.estimate[indices] - ndtr(z)) / _compute_normal_density(z)
                se = _compute_probit_sd(z) / np.sqrt(self.count[indices])
        return coefficients, inverse @ inverse.T, chi_squared


def _compute_fieller_limits(slope: float, covariance: Array) -> tuple[float, float]:
    """Return the limits of d, from the root, with (slope · d)² ≤ z² Var(value + slope · d).

    `covariance` (2, 2) is that of the fitted value and slope.
    """
    a, b = slope**2 - Z95**2 * covariance[1, 1], Z95**2 * covariance[0, 1]
    if not a > 0:  # the slope may be 0
        return -math.inf, math.inf
    sqrt_discriminant = math.sqrt(b**2 + a * Z95**2 * covariance[0, 0])
    return (b - sqrt_discriminant) / a, (b + sqrt_discriminant) / a


def _compute_normal_density(z: Array) -> Array:
    return np.exp(-(z**2) / 2) / math.sqrt(2 * math.pi)


def _compute_probit_sd(z: Array) -> Array:
    return np.sqrt(ndtr(z) * ndtr(-z)) / _compute_normal_density(z)
