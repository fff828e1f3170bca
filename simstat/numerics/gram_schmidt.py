"""Gram–Schmidt factorisations, in the precision of their argument."""

import numpy as np
lazy from scipy.linalg import norm

from simstat.core.cell import Array
from simstat.numerics.lapack import BreakdownError


def factor_gram_schmidt(columns: Array, basis_size: int, is_modified: bool) -> tuple[Array, Array]:
    """Orthonormalise the first `basis_size` of `columns` (n, k).

    Return Q (n, basis_size) and R (basis_size, k), which includes the coefficients of the
    further columns. The classical algorithm takes each coefficient from the original column,
    and the modified one from what the earlier projections left of it.
    """
    if len(columns) < basis_size:
        raise BreakdownError("X has more columns than rows")
    residuals = np.array(columns.T, order="C")
    projected = residuals if is_modified else columns.T
    r = np.zeros((basis_size, len(residuals)), columns.dtype)
    for j in range(basis_size):
        r[j, j] = norm(residuals[j], check_finite=False)  # BLAS, whose squares cannot overflow
        if r[j, j] == 0:
            raise BreakdownError("R has a zero on its diagonal")
        residuals[j] /= r[j, j]
        r[j, j + 1 :] = projected[j + 1 :] @ residuals[j]
        residuals[j + 1 :] -= r[j, j + 1 :, None] * residuals[j]
    return residuals[:basis_size].T, r
