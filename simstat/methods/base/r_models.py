"""User models in R: a function of `x`, `y` and `x_new` that returns its predictions at `x_new`.

A fitted R object cannot leave its process, so one call both fits and predicts.
"""

import inspect
from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np

from simstat.core.cell import Array
from simstat.core.errors import SimstatError

DATA_ARGUMENTS = ("x", "y", "x_new")


def is_r_reference(reference: str) -> bool:
    """Return whether `reference` has the form file.R:name."""
    return reference.rpartition(":")[0].endswith((".R", ".r"))


def validate_r_function(path: str, function: Callable[..., Any], keys: Collection[str]) -> None:
    """Raise `SimstatError` unless `function` takes the data, and `keys` fill other arguments."""
    arguments = inspect.signature(function).parameters
    if missing := [name for name in DATA_ARGUMENTS if name not in arguments]:
        raise SimstatError(
            f"{path} has no argument '{missing[0]}'. A model in R is function(x, y, x_new), and "
            "returns its predictions at x_new."
        )
    if reserved := [name for name in DATA_ARGUMENTS if name in keys]:
        raise SimstatError(f"'{reserved[0]}' is the data argument of {path}. Remove that key.")


def predict_in_r(
    function: Callable[..., Any],
    parameters: Mapping[str, Any],
    data: tuple[Array, Array, Array],
    is_logistic: bool,
) -> Array:
    """Return the predictions (m,) of `function` for `data`, which holds `x`, `y` and `x_new`."""
    values = _flatten_result(function(**dict(zip(DATA_ARGUMENTS, data, strict=True)), **parameters))
    if not all(isinstance(value, float) for value in values):
        raise TypeError("the R function must return a numeric vector of predictions")
    if len(values) != len(data[2]):
        raise ValueError("the R function must return one prediction for each row of x_new")
    predictions = np.array(values)
    if is_logistic and ((predictions < 0) | (predictions > 1)).any():
        raise ValueError('the R function must return probabilities, as type = "response" does')
    return predictions


def _flatten_result(value: Any) -> list[Any]:
    """Return the elements of an R vector or matrix, which is a mapping if it has names."""
    if isinstance(value, Mapping):
        value = list(value.values())
    if not isinstance(value, list):
        return [value]
    return [element for item in value for element in _flatten_result(item)]
