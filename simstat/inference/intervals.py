"""95% intervals and tests against theory, for smooth statistics, rates and medians."""

import math
from collections.abc import Iterator, Sequence
from functools import cache, partial

import numpy as np

from simstat.core.cell import Array, RowKey
from simstat.core.rows import Instability, Row
from simstat.inference.smooth_test import SmoothTest
from simstat.inference.tails import InfluenceShape

Z95 = 1.959963984540054


@np.errstate(all="ignore")
def build_smooth_rows(
    keys: Sequence[RowKey],
    measure: str,
    estimate: Array,
    mcse: Array,
    count: Array,
    total_count: int,
    influence: Array,
    is_nonnegative: bool = False,
    references: Sequence[RowKey] | None = None,
    values: Array | None = None,
    rare_event_size: Array | float = 0.0,
) -> list[Row]:
    """Return rows for K estimates, each from `count` of `total_count` replications.

    `influence` (K, n) holds the influence values of the first n replications (n may be 0), and
    `values` (K, q, n) the values behind them. `rare_event_size` is passed to `SmoothTest`.
    The interval is Hall's (1992) skew-corrected t interval, with degrees of freedom reduced
    for kurtosis. For normal influence values it is the usual t interval.
    """
    from scipy.special import stdtrit  # deferred: only a cell's summary needs SciPy

    shape = InfluenceShape.from_influence(influence, values)
    df = np.minimum(count - 1, 2 * count / np.maximum(shape.kurtosis - 1, 2))
    t = stdtrit(df, 0.975)
    low, high = compute_hall_limits(estimate, mcse, shape.skew, count, t)
    if is_nonnegative:
        low = np.maximum(low, 0)
    is_dominated = (count > 1) & np.isinf(mcse)
    if values is not None:
        # Outliers after the first n replications appear only as an MCSE that exceeds both its
        # expected value and its second-order term.
        expected_mcse = np.maximum(shape.sd / np.sqrt(count), 2 * abs(estimate) / count)
        is_dominated |= (count > influence.shape[1]) & (shape.sd > 0) & (mcse > 3 * expected_mcse)
    instabilities = dict.fromkeys(np.flatnonzero(is_dominated).tolist(), Instability("dominated"))
    instabilities |= shape.instabilities
    columns = (
        estimate,
        mcse,
        count,
        shape.skew,
        shape.lower_extreme,
        shape.upper_extreme,
        np.zeros(len(t)) + rare_event_size,
    )
    test_arguments = zip(*(np.asarray(column).tolist() for column in columns), strict=True)
    tests = [SmoothTest(is_nonnegative, *arguments) for arguments in test_arguments]
    lows, highs = low.tolist(), high.tolist()
    return [
        Row(
            keys[i], measure, test.estimate, test.mcse, lows[i], highs[i],
            int(test.count), total_count - int(test.count),
            instability=instabilities.get(i) if test.mcse else None,
            reference=None if references is None else references[i],
            p_value=test.compute_p_value,
            test_type="positive" if is_nonnegative else "smooth",
        )
        for i, test in enumerate(tests)
    ]  # fmt: skip


def compute_hall_limits(
    estimate: Array, mcse: Array, skew: Array, count: Array | int, t: Array
) -> tuple[Array, Array]:
    """Return `estimate` ± `t` · `mcse`, corrected for the `skew` of `count` influence values."""
    # Clip where the cubic flattens, or one outlier could widen the interval without bound.
    skew_coefficient = np.clip(skew / (3 * np.sqrt(count)), -0.25 / t, 0.25 / t)
    low = estimate - mcse * _invert_hall_transform(t, skew_coefficient)
    return low, estimate - mcse * _invert_hall_transform(-t, skew_coefficient)


def _invert_hall_transform(t: Array, a: Array) -> Array:
    """Solve T + aT² + a²T³/3 + a/2 = t for T, in a form that holds at a = 0."""
    root = np.cbrt(1 + 3 * a * (t - a / 2))
    return 3 * (t - a / 2) / (root**2 + root + 1)


def iter_rate_rows(
    keys: Sequence[RowKey], measure: str, rates: Array, count: Array, total_count: int
) -> Iterator[Row]:
    """Yield a row for each of `rates`, with a Wilson interval and the exact binomial test."""
    for key, rate, n in zip(keys, rates.tolist(), count.astype(int).tolist(), strict=True):
        if not n:
            yield Row(key, measure, math.nan, replications=0, failures=total_count)
            continue
        event_count = round(rate * n)
        rate = event_count / n
        centre = (event_count + Z95**2 / 2) / (n + Z95**2)
        half_width = Z95 * math.sqrt(event_count * (1 - rate) + Z95**2 / 4) / (n + Z95**2)
        low = centre - half_width if event_count else 0.0
        high = centre + half_width if event_count < n else 1.0
        mcse = math.sqrt(rate * (1 - rate) / n)
        test = partial(_compute_binomial_p_value, event_count, event_count, n)
        yield Row(
            key, measure, rate, mcse, low, high, n, total_count - n, p_value=test, test_type="exact"
        )


def _compute_binomial_p_value(
    min_events: int, max_events: int, trial_count: int, probability: float
) -> float:
    """Return the two-sided p-value of an event count that ties leave between two bounds."""
    from scipy.special import betainc

    if not 0 <= probability <= 1:
        return 0.0
    upper_tail = (
        betainc(min_events, trial_count - min_events + 1, probability) if min_events else 1.0
    )
    lower_tail = (
        betainc(trial_count - max_events, max_events + 1, 1 - probability)
        if max_events < trial_count
        else 1.0
    )
    return float(min(1.0, 2 * upper_tail, 2 * lower_tail))


def build_median_row(key: RowKey, measure: str, values: Array, failure_count: int) -> Row:
    """Return the median's row: an order-statistic interval, its MCSE and the sign test."""
    sorted_values = np.sort(values[~np.isnan(values)])
    n = len(sorted_values)
    median = float(sorted_values[(n - 1) // 2] / 2 + sorted_values[n // 2] / 2) if n else math.nan
    rank, z = _find_median_interval_rank(n)
    if rank < 0:
        return Row(
            key,
            measure,
            median,
            replications=n,
            failures=failure_count,
            p_value=_return_nan_p_value,
        )
    low, high = float(sorted_values[rank]), float(sorted_values[n - 1 - rank])

    def run_sign_test(theory: float) -> float:
        below_count = int(np.searchsorted(sorted_values, theory, "left"))
        return _compute_binomial_p_value(
            below_count, int(np.searchsorted(sorted_values, theory, "right")), n, 0.5
        )

    mcse = (high - low) / (2 * z)
    return Row(
        key,
        measure,
        median,
        mcse,
        low,
        high,
        n,
        failure_count,
        p_value=run_sign_test,
        test_type="exact",
    )


def build_iqr_row(key: RowKey, measure: str, values: Array, failure_count: int) -> Row:
    """Return the row of the interquartile range of `values`.

    Each quartile's MCSE comes from nearby order statistics; the two have correlation 1/3.
    """
    if (n := len(values)) < 20:
        iqr = float(np.ptp(np.quantile(values, [0.25, 0.75]))) if n else math.nan
        return Row(key, measure, iqr, replications=n, failures=failure_count)
    half_width = Z95 * math.sqrt(3 / 16 / n)
    lower_limits, quartiles, upper_limits = np.quantile(
        values, np.add.outer([-half_width, 0, half_width], [0.25, 0.75])
    )
    q1_mcse, q3_mcse = (upper_limits - lower_limits) / (2 * Z95)
    iqr, mcse = (
        float(quartiles[1] - quartiles[0]),
        math.sqrt(q1_mcse**2 + q3_mcse**2 - 2 * q1_mcse * q3_mcse / 3),
    )
    return Row(
        key, measure, iqr, mcse, max(iqr - Z95 * mcse, 0), iqr + Z95 * mcse, n, failure_count
    )


def _return_nan_p_value(theory: float) -> float:
    return math.nan


@cache
def _find_median_interval_rank(n: int) -> tuple[int, float]:
    """Return the rank of the narrowest 95% order-statistic interval of a median, and its z."""
    from scipy.special import bdtr, ndtri

    if n < 6:
        return -1, math.nan
    rank = int(n / 2 - Z95 * math.sqrt(n) / 2) + 1
    while bdtr(rank, n, 0.5) > 0.025:
        rank -= 1
    return rank, float(-ndtri(bdtr(rank, n, 0.5)))
