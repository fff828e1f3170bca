from collections import Counter
from typing import get_args

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from simstat.cache.store import CacheNamespace
from simstat.core.generated_files import CACHE_DIRECTORIES
from simstat.usercode.rng.duplicate_detection import are_checksums_close, compute_checksums
from simstat.verification.sampling import MAX_CALLS, allocate_calls, select_calls


@given(st.lists(st.integers(1, 120) | st.integers(1, 10**7), min_size=1, max_size=40))
def test_sample_is_within_bound_and_covers_large_cells(counts):
    allocation = allocate_calls(counts)
    assert 1 <= sum(allocation) <= min(MAX_CALLS, max(1, 0.02 * sum(counts)))
    assert all(size <= count for size, count in zip(allocation, counts, strict=True))
    assert all(size for size, count in zip(allocation, counts, strict=True) if count >= 50)


def test_every_stored_call_is_equally_likely():
    spans, starts = [(0, 8), (12, 21)], [0, 4, 12, 16, 20]
    draws = (select_calls(spans, 4, 2, (index + 0.5) / 5) for index in range(5))
    selected = Counter(start for draw in draws for span in draw for start in range(*span, 4))
    assert selected == dict.fromkeys(starts, 2)


def test_checksums_ignore_rounding_only():
    x = np.random.default_rng(0).normal(size=1000)

    def is_close(**changes):
        data = {"x": x, "time": 1e12 + x, "label": "a"}
        return are_checksums_close(compute_checksums(data), compute_checksums(data | changes), 1e-8)

    assert is_close(x=x * (1 + 1e-13))
    assert not is_close(x=x[::-1]) and not is_close(label="b")
    assert not is_close(x=np.append(x[:-1], x[-1] + 1e-3))
    assert not is_close(x=np.append(x[:-1], np.nan))


def test_no_cache_namespace_counts_as_project_file():
    assert set(get_args(CacheNamespace)) <= CACHE_DIRECTORIES
