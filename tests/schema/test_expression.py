import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from simstat.schema.expression import (
    coerce_number,
    coerce_user_argument,
    evaluate_expression,
    find_variables,
    parse_expression,
)

X = np.linspace(0.1, 2, 6).reshape(2, 3)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("sin(pi * x)", np.sin(np.pi * X)),
        ("1 + 2 * x^2", 1 + 2 * X * X),
        ("-x^2", -(X * X)),
        ("2^3^2 + 0 * x", 512),
        ("x^-1", 1 / X),
        ("7 / 2", 3.5),
        ("max(x − 1, 0)\n + e", np.maximum(X - 1, 0) + np.e),
        ("(x > 1) - (x < 1)", np.sign(X - 1)),
        ("0.4 < x <= 1.3", [[0, 1, 1], [1, 0, 0]]),
        ("0.4 < x ≤ 1.3", [[0, 1, 1], [1, 0, 0]]),
        ("ln(x) + log10(x)", np.log(X) + np.log10(X)),
        (
            "sin(2πx) + cos(2pix) + 2 pi x",
            np.sin(2 * np.pi * X) + np.cos(2 * np.pi * X) + 2 * np.pi * X,
        ),
        ("3x² − 2·x³ + x⁻¹ × 10²", 3 * X**2 - 2 * X**3 + 100 / X),
        ("-2x^2", -2 * X**2),
        ("x(1 - x)(2 - x)", X * (1 - X) * (2 - X)),
        ("x^2(1 - x) + x²sin(x)", X**2 * (1 - X + np.sin(X))),
        ("xsin(x)cos(x) + 2xe^x", X * np.sin(X) * np.cos(X) + 2 * X * np.exp(X)),
        ("2e^-x + 2e-3x + 1e2 + 3e^(2x)", 2 * np.exp(-X) + 0.002 * X + 100 + 3 * np.exp(2 * X)),
        ("2x/3 + 1/2 * 4x", 2 * X / 3 + 2 * X),
        ("|x - 1|", abs(X - 1)),
        ("2||x - 1| - 1| + |x||1 - x|²", 2 * abs(abs(X - 1) - 1) + X * (1 - X) ** 2),
        ("2√x + √(x + 1) ÷ √2", 2 * np.sqrt(X) + np.sqrt((X + 1) / 2)),
    ],
)
def test_expression_matches_numpy(text, expected):
    values = evaluate_expression(text, {"x": X})
    assert values.shape == X.shape
    np.testing.assert_allclose(values, expected)


@pytest.mark.parametrize("text", ["9^9^9^9", "9" * 400, "1 / 0", "(-8)^0.5", "log(-x)"])
def test_undefined_expression_is_not_finite(text):
    assert not np.isfinite(evaluate_expression(text, {"x": X})).any()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x 2", "put an operator before a number"),
        ("1/2x", "divisor .* is ambiguous"),
        ("1/x²sin(x)", "divisor .* is ambiguous"),
        ("e^-2x", "exponent .* is ambiguous"),
        ("1e^-3", "power of ten"),
        ("2e", "power of ten"),
        ("sinx", "needs an argument in brackets"),
        ("sin²(x)", "needs an argument in brackets"),
        ("√2x", "needs an argument in brackets"),
        ("ex(2)", "unknown function 'ex'"),
        ("0,5x", "decimal point"),
        ("|x)", "Match the brackets"),
        ("|x", "Match the brackets"),
        ("", "cannot read"),
        ("f(x) = 2x", "right-hand side: 2x"),
        ("sine(x)", "Did you mean 'sin'"),
        ("X + 1", "Did you mean 'x'"),
        ("sin", "needs an argument"),
        ("sin(x, x)", "one argument"),
        ("sin(x, out=x)", "not plain arithmetic"),
        ("np.sin(x)", "not plain arithmetic"),
        ("x[0]", "not plain arithmetic"),
        ("'a' * 9", "not plain arithmetic"),
        ("1j * x", "unknown name"),
        ("1 << 99", "cannot read"),
        ("lambda: 1", "not plain arithmetic"),
        ("print(x)", "unknown function"),
        ("-" * 900 + "x", "nested"),
        ("x + " * 900 + "x", "longer"),
    ],
)
def test_invalid_expression_error_includes_hint(text, message):
    with pytest.raises(ValueError, match=message):
        parse_expression(text)


def test_expression_takes_any_variables():
    variables = {"x1": X, "x2": X[0], "x12": np.float64(5), "max": np.float64(3)}
    text = "x1x2 + 2x₁² + x12 + max(max, 4)"
    np.testing.assert_allclose(evaluate_expression(text, variables), X * X[0] + 2 * X**2 + 9)
    assert find_variables("max(x2, 1)", tuple(variables)) == ("x2",)


def test_constants_take_the_same_notation_and_labels_stay_text():
    assert coerce_number("2·10³") == 2000
    assert coerce_user_argument("2π") == 2 * np.pi
    assert coerce_user_argument("log10(100)") == 2
    assert coerce_number("2–10") == "2–10"
    for label in ("50 (10)", "(1)(2)", "pie", "2×2", "2x2"):
        assert coerce_user_argument(label) == label


@given(
    st.lists(st.sampled_from([*"x29e.+-*/^%(),<|²√π ", "sin(", "max(", "pi"]), max_size=9).map(
        "".join
    )
)
def test_any_valid_expression_evaluates_to_floats(text):
    try:
        parse_expression(text)
    except ValueError:
        return
    assert evaluate_expression(text, {"x": X}).dtype == float
