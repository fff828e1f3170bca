"""LAPACK routines in the precision of their arguments; numpy.linalg would upcast float32."""

from functools import cache
from typing import Any

import numpy as np


class BreakdownError(ArithmeticError):
    """A solver failed numerically. Failures are counted by this error's message."""


@cache
def get_lapack_routine(name: str, dtype: np.dtype[Any]) -> Any:
    """Return SciPy's wrapper of LAPACK routine `name` for `dtype`."""
    from scipy.linalg.lapack import get_lapack_funcs

    return get_lapack_funcs(name, dtype=dtype)


@cache
def query_workspace_size(name: str, dtype: np.dtype[Any], *sizes: float) -> int:
    """Return the work array length with which routine `name` runs its blocked algorithm."""
    # LAPACK returns the length as a float, which single precision may round down.
    return int(1.001 * get_lapack_routine(f"{name}_lwork", dtype)(*sizes)[0])
