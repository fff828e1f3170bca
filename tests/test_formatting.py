import math
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from simstat import formatting
from simstat.core import number_format


@pytest.mark.parametrize(
    ("value", "mcse", "expected"),
    [
        (0.250312, 0.00113, "0.2503 (0.0011)"),
        (-1e-5, 0.01, "0.000 (0.010)"),
        (-2, 0.0996, "−2.00 (0.10)"),
        (123456.7, 234, "123,460 (230)"),
        (0.49750014, 6.7e-7, "0.4975 (<0.0001)"),
        (1.00123, 0.00031, "1.0012 (0.0003)"),
        (12.3456, 0.012, "12.35 (0.01)"),
        (1e9 + 0.1234, 0.01, "1,000,000,000 (<1)"),
        (3.123e-13, 1.5e-14, "3.12 (0.15) × 10⁻¹³"),
        (0.25, 0, "0.25 (0)"),
        (0.25, 1e-18, "0.25 (0)"),
        (0.123456, math.nan, "0.1235"),
        (math.nan, math.nan, "–"),
        (math.inf, math.nan, "∞"),
    ],
)
def test_estimate_precision_follows_mcse(value, mcse, expected):
    assert formatting.format_estimate(value, mcse) == expected


@given(st.floats(-1, 1), st.floats(1e-9, 10), st.integers(-200, 200))
def test_rounding_preserves_mcse_precision_or_four_digits(value, mcse, power):
    value, mcse = value * 10.0**power, mcse * 10.0**power
    text = formatting.format_estimate(value, mcse).replace("−", "-").replace(",", "")
    value_text, mcse_text, exponent = re.fullmatch(r"(\S+) \((\S+)\)(?: × 10(.+))?", text).groups(
        "0"
    )
    factor = 10.0 ** int(exponent.translate(formatting.FROM_SUPERSCRIPT))
    tolerance = max(0.051 * mcse, 5.1e-4 * abs(value))
    assert abs(float(value_text) * factor - value) <= tolerance
    if mcse_text.startswith("<"):
        assert mcse < float(mcse_text[1:]) * factor
    else:
        assert abs(float(mcse_text) * factor - mcse) <= tolerance


def test_percentage_has_one_decimal_unless_more_are_needed():
    pairs = [(0.9462, 0.0051), (0.9462, 0.0003), (1, 0), (0.00031, 0.00012), (0.5, math.nan)]
    expected = ["94.6% (0.5)", "94.62% (0.03)", "100.0% (0)", "0.03% (0.01)", "50%"]
    assert [formatting.format_percent(*pair) for pair in pairs] == expected


def test_theory_uses_estimate_precision_if_magnitudes_are_similar():
    assert formatting.format_like_estimate(0.25, 0.2503, 0.0011) == "0.2500"
    assert formatting.format_like_estimate(0.25, 3e-13, 1e-14) == "0.25"
    assert formatting.format_like_estimate(0, 0.001, 0.002) == "0"


def test_number_and_row_label_formatting():
    values = (0.0, 1e-7, 2.5e12, np.int64(1234567), -0.031234, 999999.9)
    expected = ["0", "10⁻⁷", "2.5 × 10¹²", "1,234,567", "−0.0312", "10⁶"]
    assert list(map(number_format.format_number, values)) == expected
    row = {"n": 50.0, "lambda": 0.1234567891, "k": math.nan, "method": "_base", "on": np.True_}
    assert formatting.DisplayLabels().format_row(row) == "_base, n = 50, λ = 0.123, on = true"
