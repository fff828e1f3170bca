"""Compares two runs of the same calls within rounding, since processors and threads differ."""

from math import inf

import numpy as np

from simstat.core.cell import Array, Method
from simstat.core.values import CallResults, remove_step_prefix
from simstat.execution.call_store import is_timeout
from simstat.usercode.rng.duplicate_detection import are_checksums_close, stack_checksums
from simstat.usercode.runtime.method_runner import FINGERPRINT_METHOD

TOLERANCE = 1e-8  # relative to a value, or to the typical magnitude of its key
_MAX_SLOWDOWN = 10  # by which a machine or its load may explain a timeout


def find_difference(
    method: Method, expected: CallResults, actual: CallResults, reference: CallResults | None = None
) -> str | None:
    """Name what differs between two runs of `method`, or return None.

    `reference` holds other calls, which give the typical magnitude of each key.
    """
    if method == FINGERPRINT_METHOD:
        checksums = stack_checksums(expected), stack_checksums(actual)
        return None if are_checksums_close(*checksums, TOLERANCE) else "data set"
    is_compared = np.ones(len(expected.seconds), dtype=bool)
    expected_seconds, actual_seconds = expected.total_seconds, actual.total_seconds
    for index in expected.failures.keys() | actual.failures.keys():
        # A message may hold an address or a temporary file's name, so only its type counts.
        messages = [run.failures.get(index, "") for run in (expected, actual)]
        outcomes = {remove_step_prefix(message).partition(":")[0] for message in messages}
        seconds = np.nan_to_num([expected_seconds[index], actual_seconds[index]], nan=inf)
        has_timed_out = any(map(is_timeout, messages))
        if len(outcomes) > 1 and not (
            has_timed_out and max(seconds) < _MAX_SLOWDOWN * min(seconds)
        ):
            return "outcome"
        is_compared[index] = False
    for path in dict.fromkeys([*expected.arrays, *actual.arrays]) if is_compared.any() else ():
        missing = np.full(len(is_compared), np.nan)
        first, second = (run.arrays.get(path, missing)[is_compared] for run in (expected, actual))
        scale = _compute_typical_magnitude((reference or expected).arrays.get(path, first))
        if not _are_close(first, second, TOLERANCE * scale):
            # The key of an array of several values is its length, or a list of names.
            has_name = path and path[-1].isprintable() and not path[-1].isdigit()
            return f"'{'.'.join(path)}'" if has_name else "result"
    return None


def _are_close(first: Array, second: Array, absolute_tolerance: float) -> bool:
    if first.shape != second.shape:
        return bool(np.isnan(first).all() and np.isnan(second).all())
    with np.errstate(all="ignore"):
        return np.allclose(first, second, TOLERANCE, absolute_tolerance, equal_nan=True)


def _compute_typical_magnitude(values: Array) -> float:
    magnitudes = np.sort(np.abs(values[np.isfinite(values)]))
    return float(magnitudes[(len(magnitudes) - 1) // 2]) if len(magnitudes) else 0.0
