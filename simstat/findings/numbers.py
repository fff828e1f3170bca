"""Number formatting for sentences, with fewer digits than tables use."""

from collections.abc import Sequence
from math import floor, isfinite, log10

import numpy as np

from simstat.core.number_format import format_fixed, format_number

_CLOSE_RELATIVE_RANGE = 0.25  # numbers within this relative range get a third digit
_MAX_DIGITS = 6


def format_proportion(proportion: float) -> str:
    """Format `proportion` as "40%", "94.6%" or "0.04%", never rounding to 0% or 100%."""
    percentage = 100 * proportion
    boundary_distance = min(abs(percentage), abs(100 - percentage))
    if not 0 < boundary_distance < 20 or percentage > 100:
        return f"{format_number(percentage, 2)}%"
    decimals = max(1, -floor(log10(boundary_distance)))
    if decimals > 4:
        return f"about {round(percentage)}%"
    return f"{format_fixed(percentage, decimals).rstrip('0').removesuffix('.')}%"


def format_distinguishably(values: Sequence[float]) -> list[str]:
    """Format `values` with the fewest digits that distinguish them.

    Values that are close together get the same number of decimals.
    """
    magnitude = max((abs(value) for value in values if isfinite(value)), default=0)
    are_close = len(values) > 1 and np.ptp(values) < _CLOSE_RELATIVE_RANGE * magnitude
    distinct_count = len({format_number(value, _MAX_DIGITS) for value in values})
    for digits in range(3 if are_close else 2, _MAX_DIGITS + 1):
        texts = [format_number(value, digits) for value in values]
        last_digit_unit = 10.0 ** (floor(log10(magnitude or 1)) + 1 - digits)
        # A difference of one unit in the last digit may be entirely due to rounding.
        if len(set(texts)) == distinct_count and not 0 < np.ptp(values) < 2 * last_digit_unit:
            break
    if not (are_close and all(text[-1].isdecimal() for text in texts)):
        return texts
    decimals = max(len(text.partition(".")[2]) for text in texts)
    pairs = zip(values, texts, strict=True)
    return [text if value.is_integer() else format_fixed(value, decimals) for value, text in pairs]
