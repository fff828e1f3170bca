"""The measures of a `priors` study."""

from dataclasses import replace

from simstat.inference.measure import (
    Measure,
    build_catalogue,
    define_loss_measure,
    define_mean_measure,
)
from simstat.inference.statistics import MEAN, POSITIVE_MEAN
from simstat.populations.linear import RELATIVE_RISK

MEAN_DIFFERENCE = replace(MEAN, supports_pairing=False)  # the values are already paired differences
# Used only in a figure.
NEARBY_EXCESS_RISK = Measure("around", "excess risk near the implied λ", MEAN_DIFFERENCE)

MEASURES = build_catalogue(
    define_loss_measure("coefficient_mse", "coefficient MSE"),
    define_mean_measure("excess_risk", "excess risk", MEAN_DIFFERENCE, better="lower"),
    define_loss_measure("test_error", "test error"),
    RELATIVE_RISK,
    define_mean_measure("norm", "norm of the coefficients", POSITIVE_MEAN),
    Measure("zero_share", "share of exact zeros", unit="share"),
    define_loss_measure("sensitivity", "sensitivity"),
    Measure("credible_coverage", "credible-interval coverage", MEAN, "share", "target", 0.95),
    Measure("risk_slope", "risk slope", MEAN_DIFFERENCE),
    Measure("excess_risk_half", "excess risk at half the λ", MEAN_DIFFERENCE),
    Measure("excess_risk_double", "excess risk at twice the λ", MEAN_DIFFERENCE),
)
