"""The measures of a `bias_variance` study."""

from dataclasses import replace

from simstat.inference.measure import (
    Measure,
    build_catalogue,
    define_loss_measure,
    define_mean_measure,
)
from simstat.inference.statistics import MEAN, MEDIAN, POSITIVE_MEAN
from simstat.populations.linear import RELATIVE_RISK
from simstat.populations.multivariate import SELECTION_MEASURES

_MEDIAN_TEST_ERROR = Measure("median_test_error", "median test error", MEDIAN, better="lower")

# These derive from the same squared errors, so a heavy tail makes all of them unstable.
SQUARED_ERROR_MEASURES = ("variance", "test_error")

MEASURES = build_catalogue(
    Measure(
        "bias_squared",
        "bias²",
        better="lower",
        robust=_MEDIAN_TEST_ERROR,
        depends_on=SQUARED_ERROR_MEASURES,
    ),
    Measure(
        "variance",
        "variance",
        better="lower",
        robust=_MEDIAN_TEST_ERROR,
        depends_on=SQUARED_ERROR_MEASURES,
    ),
    # Equal for all methods.
    Measure("noise", "noise", replace(POSITIVE_MEAN, supports_pairing=False)),
    define_loss_measure("test_error", "test error", depends_on=SQUARED_ERROR_MEASURES),
    _MEDIAN_TEST_ERROR,
    define_mean_measure("train_error", "training error", POSITIVE_MEAN),
    Measure("classification_bias", "bias", unit="share", better="lower"),
    Measure("classification_variance", "variance", unit="share", better="lower"),
    Measure("net_variance", "net variance", unit="share"),
    Measure("bayes_error", "Bayes error", unit="share"),
    define_loss_measure("test_error_rate", "test error rate", unit="share"),
    define_mean_measure("train_error_rate", "training error rate", POSITIVE_MEAN, unit="share"),
    Measure(
        "decomposition_gap",
        "decomposition gap",
        replace(MEAN, supports_pairing=False),
        target=0.0,
        depends_on=SQUARED_ERROR_MEASURES,
    ),
    RELATIVE_RISK,
    *SELECTION_MEASURES.values(),
)
