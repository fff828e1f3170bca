import pytest
from hypothesis import given
from hypothesis import strategies as st

from simstat.schema.sweep import expand_range


@pytest.mark.parametrize(
    ("range_spec", "is_integer", "expected"),
    [
        ({"from": 0, "to": 3}, True, [0, 1, 2, 3]),
        ({"from": 0.1, "to": 0.5, "step": 0.1}, False, [0.1, 0.2, 0.3, 0.4, 0.5]),
        ({"from": -0.3, "to": 0.1, "step": 0.1}, False, [-0.3, -0.2, -0.1, 0, 0.1]),
        ({"from": 10, "to": 1, "step": -4}, True, [10, 6, 2]),
        ({"from": 0, "to": 1, "num": 5}, False, [0, 0.25, 0.5, 0.75, 1]),
        ({"from": 1e-2, "to": 1e2, "num": 5, "scale": "log"}, False, [0.01, 0.1, 1, 10, 100]),
        ({"from": 1, "to": 4, "num": 10, "scale": "log"}, True, [1, 2, 3, 4]),
        ({"from": 7, "to": 9, "num": 1}, True, [7]),
    ],
)
def test_range_expands_to_exact_literal_levels(range_spec, is_integer, expected):
    assert expand_range(range_spec, is_integer) == expected


@pytest.mark.parametrize(
    ("range_spec", "message"),
    [
        ({"from": 5, "to": 1}, "Swap the ends"),
        ({"from": 0, "to": 1, "num": 3, "scale": "log"}, "above 0"),
        ({"from": 0, "to": 1e12}, "more than 100,000 levels"),
        ({"from": 0, "to": 1, "stp": 1}, "Did you mean 'step'"),
        ({"from": 0.5, "to": 2}, "needs 'step' or 'num'"),
        ({"from": 1}, "both 'from' and 'to'"),
    ],
)
def test_invalid_range_error_includes_hint(range_spec, message):
    with pytest.raises(ValueError, match=message):
        expand_range(range_spec, is_integer=False)


@given(st.floats(1e-9, 1e9), st.floats(1.5, 1e6), st.integers(2, 60))
def test_log_range_preserves_endpoints_and_ratio(start, ratio, num):
    levels = expand_range(
        {"from": start, "to": start * ratio, "num": num, "scale": "log"}, is_integer=False
    )
    assert levels == pytest.approx([start * ratio ** (i / (num - 1)) for i in range(num)], 1e-12)
