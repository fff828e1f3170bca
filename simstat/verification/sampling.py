"""Chooses which stored calls to recompute."""

from collections.abc import Iterator, Sequence

from simstat.core.cell import Span

MAX_CALLS = 1000  # per method
_CALLS_PER_SAMPLE = 100  # the usual rate is 1%
_MIN_CALLS_PER_SAMPLE = 50  # and it is never above 2%


def allocate_calls(stored_counts: Sequence[int]) -> list[int]:
    """Return how many calls to recompute in each cell, given its count of stored calls.

    The total is at least 1, and otherwise at most 2%. Every cell with 50 calls gets one, up to
    `MAX_CALLS`. Smaller cells share theirs, and earlier cells have priority.
    """
    small_total = sum(count for count in stored_counts if count < _MIN_CALLS_PER_SAMPLE)
    shared_count = small_total // _MIN_CALLS_PER_SAMPLE
    if small_total == sum(stored_counts):
        shared_count = max(1, shared_count)
    allocation, remaining = [], MAX_CALLS
    for count in stored_counts:
        if count < _MIN_CALLS_PER_SAMPLE:
            size, shared_count = int(shared_count > 0), shared_count - 1
        else:
            size = max(1, min(count // _CALLS_PER_SAMPLE, MAX_CALLS // len(stored_counts)))
        allocation.append(min(size, remaining))
        remaining -= allocation[-1]
    return allocation


def count_calls(spans: Sequence[Span], batch_size: int) -> int:
    return sum(len(range(*span, batch_size)) for span in spans)


def select_calls(
    spans: Sequence[Span], batch_size: int, call_count: int, position: float
) -> Iterator[Span]:
    """Yield the spans of `call_count` consecutive calls in `spans`, from `position` in [0, 1).

    They wrap around, so a uniform `position` selects every call with the same probability.
    """
    offset = int(position * count_calls(spans, batch_size))
    for start, stop in (*spans, *spans):
        starts = range(start, stop, batch_size)
        if selected := starts[offset : offset + call_count]:
            yield selected[0], min(selected[-1] + batch_size, stop)
        offset, call_count = max(0, offset - len(starts)), call_count - len(selected)
