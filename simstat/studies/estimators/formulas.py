"""Estimators written as arithmetic in m and the summary statistics of a sample."""

import ast
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from simstat.core.cell import Array
from simstat.schema.expression import evaluate_expression, find_variables, parse_expression
from simstat.studies.estimators.samples import Samples

STATISTICS: dict[str, Callable[[Samples], Array]] = {
    "mean": lambda samples: samples.mean,
    "median": lambda samples: samples.median,
    "min": lambda samples: samples.minimum,
    "max": lambda samples: samples.maximum,
    "sum": lambda samples: samples.total,
    "var": lambda samples: samples.sum_of_squares / (samples.m - 1),
    "sd": lambda samples: np.sqrt(samples.sum_of_squares / (samples.m - 1)),
}
VARIABLES = ("m", *STATISTICS)


class AffineForm(NamedTuple):
    """A formula as `slope` × statistic + `intercept`, at one sample size."""

    statistic: str  # a key of `STATISTICS` other than "sum", or "rate" for 1/mean
    slope: float
    intercept: float


def find_statistics(formula: str) -> list[str]:
    """Return the names of the statistics in `formula`. Raise `ValueError` if it is invalid."""
    return [name for name in find_variables(formula, VARIABLES) if name in STATISTICS]


def evaluate_formula(formula: str, samples: Samples) -> Array:
    """Return the value of `formula` for each of `samples`."""
    statistics = {name: STATISTICS[name](samples) for name in find_statistics(formula)}
    return _substitute(formula, samples.m, statistics or {"mean": samples.mean})


def _substitute(formula: str, m: int, statistics: dict[str, Array]) -> Array:
    # Every variable is defined, since the set of names determines how `formula` is parsed.
    undefined = dict.fromkeys(VARIABLES, np.array(math.nan))
    return evaluate_expression(formula, undefined | {"m": np.array(float(m))} | statistics)


def find_affine_form(formula: str, m: int) -> AffineForm | None:
    """Return `formula` as an affine function of one statistic, or None if it is not one."""
    names = {"mean" if name == "sum" else name for name in find_statistics(formula)} or {"mean"}
    powers = _collect_powers(parse_expression(formula, VARIABLES))
    if len(names) > 1 or powers is None:
        return None
    (name,) = names
    if powers <= {0, 1}:
        statistic, values = name, np.array([1.0, 2.0])
    elif powers <= {0, -1} and name == "mean":
        statistic, values = "rate", np.array([1.0, 0.5])
    else:
        return None
    at_one, at_two = _substitute(formula, m, {name: values, "sum": m * values}).tolist()
    return AffineForm(statistic, at_two - at_one, 2 * at_one - at_two)


def _collect_powers(node: ast.expr) -> set[int] | None:
    """Return the powers of the statistic in `node`, or None if it is no sum of such powers."""
    match node:
        case ast.Name(id=name):
            return {int(name in STATISTICS)}
        case ast.UnaryOp(operand=operand):
            return _collect_powers(operand)
        case ast.BinOp(op=ast.Add() | ast.Sub() | ast.Mult() | ast.Div() as operator):
            left, right = _collect_powers(node.left), _collect_powers(node.right)
            if left is None or right is None:
                return None
            if isinstance(operator, ast.Mult):
                return {i + j for i in left for j in right}
            if isinstance(operator, ast.Div):
                return {i - j for i in left for j in right} if len(right) == 1 else None
            return left | right
    operands = node.args if isinstance(node, ast.Call) else ast.iter_child_nodes(node)
    is_constant = all(_collect_powers(x) == {0} for x in operands if isinstance(x, ast.expr))
    return {0} if is_constant else None
