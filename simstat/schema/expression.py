"""Arithmetic in a config: a constant such as `2*pi`, or a formula such as `2x^2`."""

import ast
import math
import operator
import re
import warnings
from collections.abc import Callable, Mapping
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np
from simpleeval import SimpleEval

from simstat.core.cell import Array
from simstat.core.errors import suggest_names
from simstat.schema.notation import normalise_operators, translate_notation

MAX_LENGTH = 2_000
MAX_DEPTH = 200

CONSTANTS = {"pi": np.float64(np.pi), "π": np.float64(np.pi), "e": np.float64(np.e)}
FUNCTIONS: dict[str, np.ufunc] = {
    "sin": np.sin, "cos": np.cos, "tan": np.tan, "sinh": np.sinh, "cosh": np.cosh, "tanh": np.tanh,
    "asin": np.asin, "acos": np.acos, "atan": np.atan,
    "arcsin": np.asin, "arccos": np.acos, "arctan": np.atan,
    "exp": np.exp, "expm1": np.expm1, "sqrt": np.sqrt, "cbrt": np.cbrt, "pow": np.pow,
    "log": np.log, "ln": np.log, "log1p": np.log1p, "log2": np.log2, "log10": np.log10,
    "abs": np.abs, "sign": np.sign, "floor": np.floor, "ceil": np.ceil,
    "min": np.minimum, "max": np.maximum,
}  # fmt: skip
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv,
    ast.Pow: operator.pow, ast.Mod: operator.mod, ast.USub: operator.neg, ast.UAdd: operator.pos,
    ast.Lt: operator.lt, ast.LtE: operator.le, ast.Gt: operator.gt, ast.GtE: operator.ge,
}  # fmt: skip
_ALLOWED_NODES = (ast.BinOp, ast.UnaryOp, ast.Compare, *_OPERATORS)
# A bracket next to a number, as in the label 50 (10), which would otherwise be a product.
_BRACKETED_LABEL = re.compile(r"(?<![\w.])[\d.]+\s*\(|\)\s*\(")


class QuotedString(str):
    """A string that parses as arithmetic, but was quoted in the config to stay a string."""


def coerce_number(value: Any) -> Any:
    """Evaluate `value` if it is a constant expression, or else return it unchanged."""
    if not isinstance(value, str):
        return value
    try:
        tree = parse_expression(value, ())
    except ValueError:
        return value
    if any(isinstance(node, ast.Compare) for node in ast.walk(tree)):
        return value
    number = float(evaluate_expression(value, {}))
    is_range = number < 0 and re.fullmatch(r"[\d.]+ ?- ?[\d.]+", normalise_operators(value))
    if is_range or not math.isfinite(number):
        return value
    is_integer = abs(number) < 2**53 and math.isclose(number, round(number), rel_tol=1e-15)
    return round(number) if is_integer else number


def coerce_user_argument(value: Any) -> Any:
    """Apply `coerce_number` to a user-defined setting, if it is clearly arithmetic.

    Strings such as 18-25, 80/20, 50 (10) and e are more likely labels, and stay strings.
    """
    if isinstance(value, QuotedString) or _is_ratio_label(value):
        return str(value)
    is_arithmetic = isinstance(value, str) and re.search(r"[*/^(]|pi|π", value)
    return coerce_number(value) if is_arithmetic and not _BRACKETED_LABEL.search(value) else value


def _is_ratio_label(value: Any) -> bool:
    """Return whether `value` is a label such as 80/20 and not a division.

    A label has more than two integers, or two that sum to 100, have a zero denominator or
    divide exactly.
    """
    if not (isinstance(value, str) and re.fullmatch(r"\d{1,9}(/\d{1,9})+", value)):
        return False
    first, *others = map(int, value.split("/"))
    return len(others) > 1 or first + others[0] == 100 or not others[0] or first % others[0] == 0


def evaluate_expression(text: str, variables: Mapping[str, Array]) -> Array:
    """Evaluate `text` with the values of `variables`, by name.

    The result has their broadcast shape, and is non-finite where it is undefined.
    """
    evaluator = SimpleEval(_OPERATORS, FUNCTIONS, {**variables, **CONSTANTS})

    def evaluate_comparison(node: ast.Compare) -> Any:
        operand_pairs = pairwise(
            evaluator.eval(text, operand) for operand in (node.left, *node.comparators)
        )
        indicator = np.float64(1)
        for comparison, pair in zip(node.ops, operand_pairs, strict=True):
            indicator = indicator * _OPERATORS[type(comparison)](*pair)
        return indicator

    # Constants are floats, so 9^9^9 overflows immediately; with Python integers it would hang.
    evaluator.nodes[ast.Constant] = lambda node: np.float64(str(node.value))
    evaluator.nodes[ast.Compare] = evaluate_comparison
    with np.errstate(all="ignore"):
        values = evaluator.eval(text, parse_expression(text, tuple(variables)))
    return np.broadcast_to(values, np.broadcast_shapes(*map(np.shape, variables.values())))


def find_variables(text: str, variables: tuple[str, ...] = ("x",)) -> tuple[str, ...]:
    """Return those of `variables` that `text` uses. Raise `ValueError` if it is invalid."""
    nodes = list(ast.walk(parse_expression(text, variables)))
    function_nodes = {node.func for node in nodes if isinstance(node, ast.Call)}
    names = {node.id for node in nodes if isinstance(node, ast.Name) and node not in function_nodes}
    return tuple(name for name in variables if name in names)


@cache
def parse_expression(text: str, variables: tuple[str, ...] = ("x",)) -> ast.expr:
    """Parse `text`. Raise `ValueError`, with a hint, unless it is arithmetic in `variables`.

    A name in both `variables` and `FUNCTIONS` is a function only where a bracket follows it.
    """
    if len(text) > MAX_LENGTH:
        raise ValueError(f"is longer than {MAX_LENGTH:,} characters. Use file.py:name instead.")
    if equation := re.fullmatch(r"[\w\s()]+=([^=]+)", text):
        raise ValueError(f"is an equation. Give only its right-hand side: {equation[1].strip()}")
    source = translate_notation(text, variables, CONSTANTS, FUNCTIONS)
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source, mode="eval").body
    except SyntaxError, ValueError, RecursionError, MemoryError:
        raise ValueError(
            f"cannot read '{text}' as arithmetic. Match the brackets, and put an operator before "
            f"a number, as in x * 2. {_describe_grammar(variables)}"
        ) from None
    _validate_node(tree, variables, 0)
    return tree


def _describe_grammar(variables: tuple[str, ...]) -> str:
    listed_variables = variables if len(variables) <= 8 else (variables[0], "...", variables[-1])
    operands = ", ".join(["numbers", *listed_variables, "pi", "e"])
    return f"Use {operands}, + - * / ^ %, < or >, and functions such as sqrt(2)."


def _validate_node(node: ast.AST, variables: tuple[str, ...], depth: int) -> None:
    if depth > MAX_DEPTH:
        raise ValueError(f"is nested more than {MAX_DEPTH} deep. Use file.py:name instead.")
    children = list(ast.iter_child_nodes(node))
    match node:
        case ast.Constant(value=value) if type(value) in (int, float):
            return
        case ast.Name(id=name):
            if name not in variables and name not in CONSTANTS:
                hint = suggest_names(name, [*variables, "pi", "e"])
                raise ValueError(f"has an unknown name '{name}'. {hint}")
            return
        case ast.Call(func=ast.Name(id=name), args=arguments, keywords=[]):
            if name not in FUNCTIONS:
                raise ValueError(
                    f"has an unknown function '{name}'. {suggest_names(name, FUNCTIONS)}"
                )
            if len(arguments) != (arity := FUNCTIONS[name].nin):
                arity_text = "one argument" if arity == 1 else "two arguments"
                hint = f" For the variable, write {name} * (...)." if name in variables else ""
                raise ValueError(f"{name} takes {arity_text}.{hint}")
            children = list(arguments)
        case ast.Tuple(elts=[_, _, *_]):
            raise ValueError("has a comma outside a function. Use a decimal point, as in 0.5.")
        case _ if not isinstance(node, _ALLOWED_NODES):
            raise ValueError(
                f"is not plain arithmetic. {_describe_grammar(variables)} For Python, use "
                "file.py:name."
            )
    for child in children:
        _validate_node(child, variables, depth + 1)
