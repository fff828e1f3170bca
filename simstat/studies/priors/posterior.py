"""Posterior variances under a Gaussian prior."""

import numpy as np

from simstat.core.cell import Array

_MAX_DIRECT_INVERSES = 4  # for more values of λ, one eigendecomposition is faster


@np.errstate(all="ignore")
def compute_unit_variances(x: Array, lambdas: Array) -> Array:
    """Return diag (XᵀX + nλI)⁻¹, the Gaussian posterior variances divided by σ².

    `x` has shape (B, n, p), `lambdas` (L,) and the result (B, L, p).
    """
    n, p = x.shape[1:]
    penalties = n * lambdas
    if p > n:
        eigenvalues, eigenvectors = np.linalg.eigh(x @ x.mT)
        explained = 1 / (eigenvalues[:, None] + penalties[:, None]) @ (eigenvectors.mT @ x) ** 2
        return (1 - explained) / penalties[:, None]
    gram = x.mT @ x
    if len(lambdas) <= _MAX_DIRECT_INVERSES and n > p:
        regularised_gram = gram[:, None] + penalties[:, None, None] * np.eye(p)
        return np.diagonal(np.linalg.inv(regularised_gram), axis1=2, axis2=3)
    eigenvalues, eigenvectors = np.linalg.eigh(gram)
    return 1 / (np.abs(eigenvalues[:, None]) + penalties[:, None]) @ (eigenvectors**2).mT
