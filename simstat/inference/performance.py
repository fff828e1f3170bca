"""The measures of estimates, standard errors, intervals and tests, which several kinds share.

With error e = estimate − truth, its deviation d from the mean, empirical SE S and model SE
M = √mean(se²), the influence values of the two ratios are

    model_se_error = 100 (M/S − 1)         50 (M/S) (se²/M² − d²/S²)
    precision_gain = 100 (Q − 1)           100 Q (d_ref²/S_ref² − d²/S²),  Q = S_ref²/S²
"""

import copyreg
from dataclasses import replace
from typing import Any

import numpy as np

from simstat.core.cell import Array, RowKey
from simstat.inference import statistics as s
from simstat.inference.measure import (
    FAILURE_RATE,
    Measure,
    build_catalogue,
    define_loss_measure,
    define_mean_measure,
    define_rate_measure,
)
from simstat.inference.moments import Moments


def _compute_model_se_error(moments: Moments) -> tuple[Array, Array]:
    model_variance, empirical_variance = moments.mean[:, 1], moments.variance[:, 0]
    ratio, zero = np.sqrt(model_variance / empirical_variance), np.zeros(len(empirical_variance))
    gradient = np.column_stack([zero, ratio / model_variance, -ratio / empirical_variance, zero])
    return np.where(empirical_variance > 0, 100 * (ratio - 1), np.nan), 50 * gradient


def _compute_precision_gain(moments: Moments) -> tuple[Array, Array]:
    method_variance, reference_variance = moments.variance.T
    ratio, zero = reference_variance / method_variance, np.zeros(len(method_variance))
    gradient = np.column_stack([zero, zero, -ratio / method_variance, 1 / method_variance])
    return np.where(method_variance > 0, 100 * (ratio - 1), np.nan), 100 * gradient


_SE_RATIO = s.Statistic(_compute_model_se_error, variables=(0, 1), is_centred=True)
_PRECISION_RATIO = s.Statistic(
    _compute_precision_gain, variables=(0, 1), is_centred=True, supports_pairing=False
)

MEDIAN_ESTIMATE = Measure("median_estimate", "median estimate", s.MEDIAN, "estimand")
MEDIAN_ERROR = Measure(
    "median_error", "median error", s.MEDIAN, "estimand", better="target", target=0.0
)
IQR = Measure("estimate_iqr", "interquartile range", s.QUARTILE_RANGE, "estimand", better="lower")
MEDIAN_ABSOLUTE_ERROR = Measure(
    "median_absolute_error", "median absolute error", s.MEDIAN_ABSOLUTE, "estimand", better="lower"
)
MEDIAN_SE = Measure(
    "median_se", "median model SE", replace(s.ROOT_MEDIAN, variables=(1,)), "estimand"
)

MEAN = Measure("mean", "mean", unit="estimand", robust=MEDIAN_ESTIMATE)
BIAS = Measure("bias", "bias", s.MEAN, "estimand", better="target", target=0.0, robust=MEDIAN_ERROR)
RELATIVE_BIAS = define_mean_measure("relative_bias", "relative bias", better="target", target=0.0)
VARIANCE = Measure(
    "variance", "variance", s.VARIANCE, "squared", better="lower", robust=IQR, depends_on=("bias",)
)
EMPIRICAL_SE = replace(
    VARIANCE, name="empirical_se", label="empirical SE", statistic=s.SD, unit="estimand"
)
MSE = Measure(
    "mse", "MSE", s.MEAN_SQUARE, "squared",
    better="lower", robust=MEDIAN_ABSOLUTE_ERROR, depends_on=("variance",),
)  # fmt: skip
RMSE = replace(MSE, name="rmse", label="RMSE", statistic=s.ROOT_MEAN_SQUARE, unit="estimand")
MODEL_SE = Measure(
    "model_se", "model SE", replace(s.ROOT_MEAN, variables=(1,)), "estimand", robust=MEDIAN_SE
)
MODEL_SE_ERROR = Measure(
    "model_se_error", "error in model SE (%)", _SE_RATIO, "percent",
    better="target", target=0.0, robust=MEDIAN_SE, depends_on=("model_se", "empirical_se"),
)  # fmt: skip
COVERAGE = define_rate_measure("coverage", "coverage", better="target", target="level")
COVERAGE_DEBIASED = replace(COVERAGE, name="coverage_debiased", label="bias-eliminated coverage")
WIDTH = define_loss_measure("width", "interval width", unit="estimand")
INFINITE_WIDTH_RATE = define_rate_measure(
    "infinite_width_rate", "share of infinite intervals", better="lower"
)
REJECTION_RATE = define_rate_measure("rejection_rate", "rejection rate", target="size")
PRECISION_GAIN = Measure(
    "precision_gain", "precision gain (%)", _PRECISION_RATIO, "percent",
    better="higher", depends_on=("variance",), depends_on_differences=True,
)  # fmt: skip

_STANDARD_MEASURES = (
    MEAN, BIAS, RELATIVE_BIAS, MEDIAN_ERROR, VARIANCE, EMPIRICAL_SE, MSE, RMSE, MODEL_SE,
    MODEL_SE_ERROR, COVERAGE, COVERAGE_DEBIASED, WIDTH, INFINITE_WIDTH_RATE, REJECTION_RATE,
    PRECISION_GAIN, FAILURE_RATE,
)  # fmt: skip
MEASURES = build_catalogue(*_STANDARD_MEASURES)
# Excludes robust alternatives.
STANDARD_MEASURE_NAMES = {measure.name for measure in _STANDARD_MEASURES}

ALL_ESTIMANDS = "all"  # the `estimand` of the rows of `ACROSS_MEASURES`
_ACROSS: dict[str, Any] = {"is_across_estimands": True}
ACROSS_MEASURES = build_catalogue(
    Measure("fdr", "false discovery rate", s.POSITIVE_MEAN, "share", "lower", **_ACROSS),
    define_rate_measure("fwer", "familywise error rate", better="lower", **_ACROSS),
    Measure("average_power", "average power", s.POSITIVE_MEAN, "share", "higher", **_ACROSS),
    define_loss_measure("integrated_mse", "integrated MSE", unit="squared", **_ACROSS),
    define_loss_measure("total_mse", "total MSE", unit="squared", **_ACROSS),
    replace(COVERAGE, name="simultaneous_coverage", label="simultaneous coverage", **_ACROSS),
)


def is_across_row(key: RowKey, measure: str) -> bool:
    """Return whether the row of `key` and `measure` summarises all estimands."""
    return measure in ACROSS_MEASURES and key.get("estimand") == ALL_ESTIMANDS


def _get_measure(name: str) -> Measure:
    return MEASURES[name]


def _reduce_measure(measure: Measure) -> Any:
    """Pickle a measure of `MEASURES` by name, since every cell's accumulators refer to many."""
    if MEASURES.get(measure.name) is measure:
        return _get_measure, (measure.name,)
    return measure.__reduce_ex__(5)


copyreg.pickle(Measure, _reduce_measure)
