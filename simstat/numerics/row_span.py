"""Coordinates in the row space of a wide matrix: X = LQᵀ, with Q (p, n) orthonormal.

Q is stored as Householder reflections. Forming it would cost more than computing them.
"""

import numpy as np

from simstat.core.cell import Array
from simstat.numerics.lapack import get_lapack_routine

BLOCK_SIZE = 32  # reflections per LAPACK block


class RowSpace:
    """The LQ factorisations of a batch `x` of shape (B, n, p), with n ≤ p."""

    def __init__(self, x: Array) -> None:
        n, factorise = x.shape[1], get_lapack_routine("geqrt", np.dtype(float))
        self._reflections = [factorise(min(BLOCK_SIZE, n), matrix.T)[:2] for matrix in x]
        self._is_nonzero_column = np.asarray(x.any(axis=1))
        # L, (B, n, n).
        self.row_coordinates = np.tril([vectors[:n].T for vectors, _ in self._reflections])

    def expand_coordinates(self, coordinates: Array) -> Array:
        """Map `coordinates` (B, m, n) in the row space to vectors (B, m, p).

        The entry for an all-zero column of `x` is exactly 0.
        """
        batch_size, m, n = coordinates.shape
        apply_reflections = get_lapack_routine("gemqrt", np.dtype(float))
        expanded = np.zeros((batch_size, m, self._is_nonzero_column.shape[1]))
        expanded[..., :n] = coordinates
        for vectors, reflections in zip(expanded, self._reflections, strict=True):
            vectors[:] = apply_reflections(*reflections, vectors.T, overwrite_c=True)[0].T
        expanded *= self._is_nonzero_column[:, None]
        return expanded
