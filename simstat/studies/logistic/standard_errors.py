"""Standard errors of a fit to a table, in its own terms, for independent or grouped rows."""

import numpy as np

from simstat.core.cell import Array
from simstat.data.dataset import Design
from simstat.numerics.cluster_scores import sum_cluster_scores
from simstat.numerics.logistic.fits import LogisticFit
from simstat.numerics.logistic.loss import compute_sigmoid
from simstat.numerics.logistic.separation import FITTED
from simstat.studies.logistic.fitting import FitBatch


def compute_coefficients(
    design: Design,
    batch: FitBatch,
    fit: LogisticFit,
    ridge_lambda: float | None,
    group_codes: Array | None,
) -> tuple[Array, Array]:
    """Return the estimates and standard errors of `fit` for the raw powers of x.

    With the `group_codes` of the fitted rows, the standard errors are cluster-robust.
    """
    (estimates,), (standard_errors,), (status,), _ = batch.restore_scale(fit, ridge_lambda)
    transform = design.power_transform
    if status != FITTED or (transform is None and group_codes is None):
        return estimates, standard_errors
    if transform is not None:
        estimates = transform @ estimates
    factor = _factorise_covariance(batch, fit, ridge_lambda, group_codes)
    if factor is None:
        return estimates, np.full_like(estimates, np.nan)
    slopes, intercepts = batch.scaling.unscale_coefficients(factor.T[None, :, 1:], factor[:1])
    factor = np.vstack([intercepts, slopes[0].T])
    standard_errors = np.linalg.norm(factor if transform is None else transform @ factor, axis=1)
    return estimates, np.where(standard_errors > 0, standard_errors, np.nan)


def _factorise_covariance(
    batch: FitBatch, fit: LogisticFit, ridge_lambda: float | None, group_codes: Array | None
) -> Array | None:
    """Return B (p + 1, m) such that BBᵀ is the covariance of the scaled coefficients, or None.

    With H the penalised information, that is H⁻¹ for independent rows. For groups it is
    H⁻¹(M + P)H⁻¹, with P the penalty, and M = SᵀS from `sum_cluster_scores`.
    """
    z = np.insert(batch.z[0], 0, 1.0, axis=1)
    probabilities = compute_sigmoid(z @ fit.coefficients[0])
    first_term = 0 if batch.task.has_intercept else 1
    row_count, term_count = len(z), z.shape[1] - first_term
    if ridge_lambda:
        penalty_rows = np.sqrt(row_count * ridge_lambda) * np.eye(z.shape[1])[1:]
        weighted_rows = z * np.sqrt(probabilities * (1 - probabilities))[:, None]
        triangle = np.linalg.qr(np.vstack([weighted_rows, penalty_rows])[:, first_term:], mode="r")
        factor = np.pad(np.linalg.inv(triangle), ((first_term, 0), (0, 0)))
    elif fit.covariance_factors is not None:
        penalty_rows, factor = z[:0], fit.covariance_factors[0]
    else:
        return None
    if group_codes is None:
        return factor
    scores = sum_cluster_scores(z, batch.y[0] - probabilities, group_codes, term_count)
    return None if scores is None else factor @ (np.vstack([scores, penalty_rows]) @ factor).T
