"""Tests of the search on known curves, with binomial or normal noise."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import ndtr, ndtri
from scipy.stats import binom

from simstat.core.goal import SolveGoal
from simstat.inference.adaptive_search import LevelEstimate, search_target_level


def run_search(goal, probability_at, rng):
    counts_by_level = {}

    def simulate_level(level, count):
        previous_count, event_count = counts_by_level.get(level, (0, 0))
        counts_by_level[level] = (
            count,
            event_count + rng.binomial(count - previous_count, probability_at(level)),
        )
        rate = counts_by_level[level][1] / count
        return LevelEstimate(rate, np.sqrt(rate * (1 - rate) / count), count)

    return search_target_level(goal, "probit", simulate_level, may_be_test_size=False)


def test_rmse_is_near_lower_bound_and_interval_covers():
    """A one-sided z test with an effect of 0.3, whose power is Φ(0.3√n − 1.645)."""
    rng, goal = np.random.default_rng(1), SolveGoal("n", 5, 1000, True, "power", 0.8, 10_000)
    exact = ((ndtri(0.8) + 1.645) / 0.3) ** 2
    slope = np.exp(-(ndtri(0.8) ** 2) / 2) / np.sqrt(2 * np.pi) * 0.15 / np.sqrt(exact)
    results = [run_search(goal, lambda n: ndtr(0.3 * n**0.5 - 1.645), rng) for _ in range(400)]
    assert sum(bool(r.first_reached) or not r.is_monotone for r in results) <= 3
    rmse = np.sqrt(np.mean([(result.estimate - exact) ** 2 for result in results]))
    assert rmse < 1.25 * np.sqrt(0.8 * 0.2 / goal.budget) / slope
    assert np.mean([result.low <= exact <= result.high for result in results]) == pytest.approx(
        0.95, abs=0.04
    )


@given(
    st.integers(1, 50), st.integers(1, 10**5), st.booleans(), st.integers(200, 10**5),
    st.floats(0.02, 0.98), st.floats(-3, 3), st.floats(-0.5, 1.5),
)  # fmt: skip
def test_search_respects_range_and_budget(low, span, is_integer, budget, target, slope, crossing):
    goal = SolveGoal("n", low, low + span, is_integer, "rate", target, budget)
    result = run_search(
        goal, lambda n: ndtr(5 * slope * ((n - low) / span - crossing)), np.random.default_rng(0)
    )
    assert sum(result.replications_by_level.values()) <= budget
    assert all(
        low <= n <= low + span and (isinstance(n, int) or not is_integer)
        for n in result.replications_by_level
    )
    if result.outcome == "found":
        assert result.low <= result.estimate <= result.high and result.mcse > 0
    else:
        assert np.isnan(result.estimate)


def compute_exact_binomial_power(n):
    """The power of the one-sided exact test of 0.05 against 0.2, at size 5%."""
    return binom.sf(binom.isf(0.05, n, 0.05), n, 0.2)


def test_jagged_power_gives_the_first_and_the_lasting_level():
    powers = {n: compute_exact_binomial_power(n) for n in range(10, 101)}
    first = min(n for n, power in powers.items() if power >= 0.8)
    lasting = 1 + max(n for n, power in powers.items() if power < 0.8)
    assert (first, lasting) == (27, 33)
    rng, goal = np.random.default_rng(2), SolveGoal("n", 10, 100, True, "power", 0.8, 10_000)
    results = [run_search(goal, powers.get, rng) for _ in range(100)]
    jagged = [result for result in results if result.first_reached]
    assert len(jagged) >= 85 and sum(not result.is_monotone for result in jagged) > len(jagged) / 2
    assert np.mean([result.low <= lasting <= result.high for result in results]) >= 0.9
    assert np.mean([r.first_reached[1] <= first <= r.first_reached[2] for r in jagged]) >= 0.9
