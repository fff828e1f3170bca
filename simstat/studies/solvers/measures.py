"""The measures of a `solvers` study."""

from dataclasses import replace

from simstat.inference.measure import FAILURE_RATE, Measure, build_catalogue
from simstat.inference.statistics import MEDIAN

ERROR_MEASURES = (
    Measure("forward_error", "forward error", MEDIAN, better="lower"),
    Measure("backward_error", "backward error", replace(MEDIAN, variables=(1,)), better="lower"),
)
# Each applies to some solvers only.
ORTHOGONALITY_LOSS = Measure(
    "orthogonality_loss",
    "loss of orthogonality",
    MEDIAN,
    better="lower",
    has_default_precision=False,
)
ITERATIONS = Measure("iterations", "number of iterations", MEDIAN, better="lower")
MEASURES = build_catalogue(
    *ERROR_MEASURES,
    FAILURE_RATE,
    ORTHOGONALITY_LOSS,
    ITERATIONS,
    Measure("correct_digits", "correct digits", better="higher"),
)
