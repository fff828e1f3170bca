"""Exact values: the probability of separation, and results that follow from symmetry."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.special import bdtr, expit

from simstat.core.rows import ExactValue
from simstat.methods.base.linear import LinearRegressionMethod, NonexistenceCondition
from simstat.methods.base.regression import Regression
from simstat.populations.predictors import Predictors


def _has_signal(settings: Mapping[str, Any]) -> bool:
    return "coefficients" not in settings or any(settings["coefficients"])


def _is_linear_and_centred(settings: Mapping[str, Any]) -> bool:
    """Return whether x and −x have the same distribution, and f − b is odd."""
    return "coefficients" in settings and Predictors(settings).mean == 0


def compute_separation_rate(settings: Mapping[str, Any]) -> float | None:
    """Return the probability of separation, or None if it is unknown.

    With w = 0 and d parameters it is 2¹⁻ⁿ Σ_{k<d} C(n − 1, k), by Cover's count of separable
    labellings. That requires equally probable labellings, or a fit without an intercept, in
    which case ±x is symmetric for any y if x has mean 0.
    """
    n, d = settings["n"], settings["p"] + settings["intercept"]
    if n <= d:
        return 1.0
    if _has_signal(settings):
        return None
    b = settings["true_intercept"]
    if b == 0 or (not settings["intercept"] and _is_linear_and_centred(settings)):
        return float(bdtr(d - 1, n - 1, 0.5))
    if settings["intercept"] and d == 2:
        # With one predictor, k ones are separable only if they are the first k or the last k.
        k = np.arange(n + 1)
        probabilities = expit(b) ** k * expit(-b) ** (n - k)
        return float(2 * probabilities.sum() - probabilities[0] - probabilities[-1])
    return None


def compute_failure_rate(
    settings: Mapping[str, Any], nonexistence_condition: NonexistenceCondition | None
) -> float | None:
    """Return the probability that no fit exists, or None if it is unknown."""
    n, b = settings["n"], settings.get("true_intercept", 0.0)
    if nonexistence_condition == "too few rows":
        return float(n < settings["p"] + settings["intercept"])
    if nonexistence_condition == "separation":
        return compute_separation_rate(settings)
    if nonexistence_condition is None:
        return None
    if not settings["intercept"]:
        return 0.0
    # A penalised fit fails only if all labels are equal, when its unpenalised intercept diverges.
    if _has_signal(settings) and (b or not _is_linear_and_centred(settings)):
        return None
    return float(expit(b) ** n + expit(-b) ** n)


def is_symmetric_about_zero(
    settings: Mapping[str, Any], is_equivariant: bool, estimand: str
) -> bool:
    """Return whether the true `estimand` is 0 and its estimate is symmetric about 0.

    This holds if a reflection preserves the distribution of the data and negates the estimate.
    """
    is_centred = _is_linear_and_centred(settings)
    if estimand == "intercept":
        return is_centred and settings["true_intercept"] == 0  # (x, y) to (−x, −y)
    w, j = settings["coefficients"], int(estimand[1:]) - 1
    if (j < len(w) and w[j]) or not (is_centred or settings["intercept"]):
        return False
    # If w = 0, reflect all of x. Otherwise reflect xⱼ about its conditional mean given the other
    # predictors, which preserves a penalty or a gradient step only if that mean is 0.
    return not any(w) or not settings.get("correlation") or is_equivariant


def compute_exact_value(
    settings: Mapping[str, Any], regression: Regression, estimand: str | None, measure: str
) -> ExactValue | float | None:
    """Return the exact value of `measure` for `regression`, or None if it is unknown."""
    if measure == "separation_rate":
        return compute_separation_rate(settings)
    if measure == "error_rate" and not (_has_signal(settings) or settings["true_intercept"]):
        return ExactValue(0.5, tolerance=1e-12)  # labels are independent Bernoulli(0.5)
    if not isinstance(regression, LinearRegressionMethod):
        return None
    if measure == "failure_rate":
        return compute_failure_rate(
            settings, regression.get_nonexistence_condition(regression.level)
        )
    if measure in ("bias", "median_error") and estimand:
        is_equivariant = regression.is_equivariant(regression.level, settings["p"])
        return 0.0 if is_symmetric_about_zero(settings, is_equivariant, estimand) else None
    return None
