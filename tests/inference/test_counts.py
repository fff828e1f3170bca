from functools import reduce

from simstat.inference.counts import MAX_REASONS, OTHER_REASONS, FailureCounts


def merge_messages(*messages):
    accumulators = (
        FailureCounts({(("method", "a"),): {text: (1, i)}}) for i, text in enumerate(messages, 1)
    )
    return {
        r["reason"]: (r["count"], r["first"])
        for r in reduce(FailureCounts.merge, accumulators).to_records()
    }


def test_messages_differing_only_in_numbers_merge():
    messages = [
        f"ValueError: mean {(-1) ** i * 1.5e-7 * i} is past 3 (line 12)" for i in range(1, 196)
    ]
    assert merge_messages(*messages) == {"ValueError: mean … is past 3 (line 12)": (195, 1)}


def test_arrays_and_addresses_merge_like_numbers():
    counts = merge_messages("bad [ 1.5 -2.  ]", "bad [1. 2. 3.]", "at 0x7f3a", "at 0x7f4b")
    assert counts == {"bad […]": (2, 1), "at …": (2, 3)}


def test_constant_numbers_and_identifiers_are_preserved():
    counts = merge_messages("no x1 after 50 steps", "no x2 after 50 steps", "no x1 after 50 steps")
    assert counts == {"no x1 after 50 steps": (2, 1), "no x2 after 50 steps": (1, 2)}


def test_reasons_beyond_max_reasons_are_pooled():
    counts = merge_messages(*(f"no x{i}" for i in range(MAX_REASONS + 7)))
    assert len(counts) == MAX_REASONS + 1 and counts[OTHER_REASONS] == (7, MAX_REASONS + 1)
