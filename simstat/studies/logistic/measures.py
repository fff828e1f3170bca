"""The measures of a `logistic` study."""

from dataclasses import replace

from simstat.inference import performance
from simstat.inference.measure import (
    FAILURE_RATE,
    Measure,
    build_catalogue,
    define_loss_measure,
    define_mean_measure,
)
from simstat.inference.statistics import RATE
from simstat.populations.multivariate import SELECTION_MEASURES

FIT_MEASURES = (
    # Separation is a property of the data, so it is equal for all methods.
    Measure("separation_rate", "separation rate", replace(RATE, supports_pairing=False), "share"),
    FAILURE_RATE,
    define_mean_measure("inflation", "inflation", better="target", target=1.0),
    define_loss_measure("log_loss", "log loss"),
    define_loss_measure("error_rate", "error rate", unit="share"),
    define_mean_measure("iterations", "iterations"),
    *SELECTION_MEASURES.values(),
)

MEASURES = build_catalogue(
    *performance.MEASURES.values(),
    *FIT_MEASURES,
    Measure("train_log_loss", "training log loss"),
    Measure("train_error_rate", "training error rate", unit="share"),
    Measure("bayes_log_loss", "Bayes log loss"),
    Measure("bayes_error_rate", "Bayes error rate", unit="share"),
)
