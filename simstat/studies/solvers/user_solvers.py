"""User-defined solvers: functions from X and y to the weights."""

from collections.abc import Callable

import numpy as np

from simstat.core.cell import Array, Method
from simstat.core.values import InvalidReturnError
from simstat.usercode.method_functions import FunctionInterface
from simstat.usercode.runtime.function_runner import to_float_array

INTERFACE = FunctionInterface(("x", "y"), ("code",))

Problem = tuple[Array, Array]


def create_replication_function(method: Method) -> Callable[[Problem, np.random.Generator], Array]:
    """Return a function that applies `method` to one problem, and validates its result."""
    bind_rng = INTERFACE.bind_function(method)

    def run_replication(problem: Problem, rng: np.random.Generator) -> Array:
        w, p = to_float_array(bind_rng(rng)(*problem)), problem[0].shape[1]
        if w.size != p:
            raise InvalidReturnError(f"has {w.size} values, not one for each of the {p} columns")
        return w

    return run_replication
