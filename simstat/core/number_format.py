"""Formatting of single numbers and levels, for error messages as well as the report."""

import math
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

MISSING_TEXT = "–"
TO_SUPERSCRIPT = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


def is_missing(value: Any) -> bool:
    return value is None or (isinstance(value, Real) and math.isnan(value))


def is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def format_number(value: float, digits: int = 3) -> str:
    """Format `value` to `digits` significant digits, without trailing zeros.

    Examples: 0.0312, 12,346, 2.5 × 10⁻⁷, 10¹².
    """
    if is_missing(value):
        return MISSING_TEXT
    if math.isinf(value):
        return "∞" if value > 0 else "−∞"
    if isinstance(value, (int, np.integer)):
        return format_fixed(Decimal(int(value)), 0)
    exponent = compute_exponent(value, digits)
    if -4 <= exponent < 6:
        return _strip_trailing_zeros(format_fixed(value, max(digits - 1 - exponent, 0)))
    return format_scientific(value, digits)


def format_scientific(value: float, digits: int) -> str:
    """Format `value` in scientific notation, to `digits` significant digits."""
    mantissa, exponent = f"{value:.{digits - 1}e}".split("e")
    mantissa_text = _strip_trailing_zeros(mantissa).replace("-", "−")
    power_text = format_power_of_ten(int(exponent)) or " × 10⁰"
    return f"{mantissa_text}{power_text}".removeprefix("1 × ") if value else "0"


def format_fixed(value: float | Decimal, decimals: int) -> str:
    """Format `value` with `decimals` decimals, and thousands separators from 10,000 up."""
    separator = "," if abs(float(value)) >= 10_000 else ""
    return f"{value:z{separator}.{decimals}f}".replace("-", "−")


def format_level(value: Any) -> str:
    """Format one value of a setting."""
    if is_missing(value):
        return MISSING_TEXT
    if isinstance(value, list | tuple):
        return f"({', '.join(map(format_level, value))})"
    if not is_number(value):
        return str(value).lower() if isinstance(value, bool | np.bool_) else str(value)
    # A literal from the config keeps its digits; a value from a log range is rounded.
    return format_number(value, 7 if float(f"{value:.7g}") == value else 3)


def compute_exponent(value: float, digits: int) -> int:
    """Return the decimal exponent of `value` rounded to `digits` significant digits."""
    return int(f"{value:.{digits - 1}e}".split("e")[1])


def format_power_of_ten(exponent: int) -> str:
    return f" × 10{str(exponent).translate(TO_SUPERSCRIPT)}" if exponent else ""


def _strip_trailing_zeros(text: str) -> str:
    return text.rstrip("0").rstrip(".") if "." in text else text
