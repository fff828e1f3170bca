"""The probability that an ordinary value is as close to the sum or mean of some components.

Each probability is None if the value is not that sum or mean, even allowing for rounding.
"""

import math

import numpy as np

from simstat.core.cell import Array

RELATIVE_TOLERANCE = 0.02  # of a rounded total


def compute_sum_probability(value: float, components: Array, multiple: int = 1) -> float | None:
    """Return the probability that `components` sum to `multiple` times `value` by chance.

    Values larger than the components are assumed to have a Pareto tail.
    """
    total = float(components.sum()) / multiple
    error = abs(value - total)
    if error > max(
        RELATIVE_TOLERANCE * abs(total), min(compute_rounding_error(value), 0.05 * abs(total))
    ):
        return None
    largest, step = float(np.abs(components).max()), _infer_rounding_step(value, components)
    width = step + 4 * error
    # Within the range of the components, so any row might match.
    if abs(total) <= largest + width / 2:
        is_informative = multiple == 1 and total != 0
        return (
            min(1.0, 4 * len(components) * _estimate_interval_probability(value, width, components))
            if is_informative
            else 1.0
        )
    if len(components) > 2 and _is_doubling_sequence(abs(value), np.abs(components), step):
        return 1.0
    return min(1.0, 3 * width / abs(total) * (largest / abs(total)) ** 3)


def compute_equal_sums_probability(candidates: Array, components: Array) -> float | None:
    """Return the probability that `candidates` and `components` have equal sums by chance.

    Among many groupings of rows some nearly match, so only close agreement is evidence.
    """
    value, total = float(candidates.sum()), float(components.sum())
    if abs(value - total) > RELATIVE_TOLERANCE * abs(total):
        return None
    if total == 0:
        return 1.0
    scale, error = max(abs(total), float(np.sqrt(components @ components))), abs(value - total)
    is_exact = len(candidates) == 1 and error <= 1e-12 * scale
    rarity = min(1.0, float(np.abs(components).max() / abs(total))) if is_exact else 1.0
    return min(1.0, (_infer_rounding_step(value, components) + 30 * error) / scale * rarity)


def compute_mean_probability(value: float, components: Array) -> float | None:
    """Return the probability that `value` equals the mean of `components` by chance."""
    error = abs(value - components.mean()) - 1e-12 * abs(value)
    if error > components.std() / 2:
        return None
    step = _infer_rounding_step(components[0], components)
    if error > compute_rounding_error(value) + min(step, 1) / (2 * len(components)):
        return None
    # a centre point, or a constant.
    if math.isclose(2 * value, components.min() + components.max()):
        return 1.0
    probability = _estimate_interval_probability(
        value, _infer_rounding_step(value, components) + 2 * max(error, 0), components
    )
    has_more_decimals = compute_rounding_error(value) < min(
        map(compute_rounding_error, components[:50])
    )
    return probability / 10 ** min(len(components) - 1, 3) if has_more_decimals else probability


def is_descriptive_statistic(value: float, components: Array) -> bool:
    """Return whether `value` is an SD, variance, SE, extreme, median or count of them."""
    sds = [components.std(ddof=ddof) for ddof in (0, 1)]
    other_statistics = [components.min(), np.median(components), components.max(), len(components)]
    statistics = np.array(
        [*sds, *np.square(sds), sds[1] / len(components) ** 0.5, *other_statistics]
    )
    return bool(
        (np.abs(statistics - value) <= min(compute_rounding_error(value), 0.05 * abs(value))).any()
    )


def _estimate_interval_probability(value: float, width: float, components: Array) -> float:
    """Estimate the probability that a component is within `width` / 2 of `value`."""
    observed_fraction = float((np.abs(components - value) <= width / 2).mean())
    return min(1.0, max(observed_fraction, width / (2.5 * float(components.std()) or width)))


def _is_doubling_sequence(value: float, components: Array, step: float) -> bool:
    """Return whether values double, as in 1, 2, 4, 8, so each is near the previous sum."""
    second, first = np.partition(components, -2)[-2:]
    return bool(max(abs(value - 2 * first), abs(first - 2 * second)) <= step / 2)


def _infer_rounding_step(value: float, components: Array) -> float:
    """Return the common rounding step: 0.01 for prices, or 50 for 100, 150 and 400."""
    sample = np.append(value, components[:500])
    largest = max(float(np.abs(sample).max()), 1e-200)
    for digits in range(12 - math.floor(math.log10(largest))):
        scaled = sample * 10.0**digits
        if np.abs(scaled - np.rint(scaled)).max() <= 1e-14 * np.abs(scaled).max():
            return max(1, int(np.gcd.reduce(np.rint(scaled).astype(np.int64)))) / 10**digits
    return 1e-12 * largest


def compute_rounding_error(value: float) -> float:
    """Return half a unit in the last decimal place of `value`."""
    decimals = np.format_float_positional(value, 12, fractional=False, trim="-").partition(".")[2]
    return 0.5 * 10.0 ** -len(decimals)
