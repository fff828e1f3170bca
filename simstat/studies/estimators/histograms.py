"""Summaries of an estimator's sampling distribution: a histogram, and any probability masses."""

import math
from typing import Any

import numpy as np

from simstat.core.cell import Array

BIN_COUNT = 40
MAX_SUPPORT_SIZE = 256  # a discrete distribution with more values gets only a histogram
_RELATIVE_TOLERANCE = 1e-9  # values that are closer, relative to the largest, differ by rounding


def summarise_errors(errors: Array, is_discrete: bool) -> dict[str, Any]:
    """Summarise the central 98% of the finite `errors`.

    `shares` has the fractions in equal bins from `left` to `right`. If the data are discrete
    and give few distinct errors, `support` has those and `masses` their probabilities. Arrays
    are stored as bytes, to limit the memory of thousands of cells.
    """
    sorted_errors = np.sort(errors[np.isfinite(errors)])
    summary = {"left": 0.0, "right": 0.0, "shares": b"", "support": b"", "masses": b""}
    if not (count := len(sorted_errors)):
        return summary
    left, right = sorted_errors[count // 100], sorted_errors[-1 - count // 100]
    bin_count = BIN_COUNT
    if is_discrete:
        support, masses = _compute_masses(sorted_errors, left, right)
        if len(support) <= MAX_SUPPORT_SIZE:
            summary |= {"support": support.tobytes(), "masses": masses.astype(np.float32).tobytes()}
        if len(support) > 1:
            # Each bin spans the same number of lattice points, or else some would be false spikes.
            spacing = np.diff(support).min()
            point_count = round((right - left) / spacing) + 1
            points_per_bin = math.ceil(point_count / BIN_COUNT)
            bin_count = math.ceil(point_count / points_per_bin)
            left -= spacing / 2
            right = left + bin_count * points_per_bin * spacing
    edges = np.linspace(left, right, bin_count + 1)
    edges[-1] = np.nextafter(right, np.inf)
    fractions = np.diff(np.searchsorted(sorted_errors, edges)) / count
    return summary | {
        "left": left,
        "right": right,
        "shares": fractions.astype(np.float32).tobytes(),
    }


def _compute_masses(sorted_errors: Array, left: float, right: float) -> tuple[Array, Array]:
    """Return the distinct errors from `left` to `right`, and the fraction at each."""
    tolerance = _RELATIVE_TOLERANCE * max(abs(left), abs(right))
    starts = np.flatnonzero(np.diff(sorted_errors, prepend=-np.inf) > tolerance)
    support = sorted_errors[starts].astype(float)
    masses = np.diff(starts, append=len(sorted_errors)) / len(sorted_errors)
    is_central = (support >= left - tolerance) & (support <= right)
    return support[is_central], masses[is_central]
