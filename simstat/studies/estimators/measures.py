"""The measures of an `estimators` study."""

from dataclasses import replace

from simstat.inference.measure import Measure, build_catalogue
from simstat.inference.performance import (
    BIAS,
    COVERAGE,
    EMPIRICAL_SE,
    MEDIAN_ERROR,
    MSE,
    RELATIVE_BIAS,
    RMSE,
    VARIANCE,
    WIDTH,
)

ERROR_MEASURES = (BIAS, VARIANCE, EMPIRICAL_SE, MSE, MEDIAN_ERROR)
EFFICIENCY = Measure(
    "efficiency", "efficiency", depends_on=("variance",), has_default_precision=False,
    requirement="an unbiased estimator, in a family that has a Cramér–Rao bound",
)  # fmt: skip
MEASURES = build_catalogue(
    *ERROR_MEASURES,
    EFFICIENCY,
    *(replace(m, requirement="a method with an `interval`") for m in (COVERAGE, WIDTH)),
    # These have rows only on request.
    RMSE,
    replace(RELATIVE_BIAS, robust=None, requirement="an estimator whose target is not 0"),
)
