"""Centring and scaling of columns, and the inverse transform of fitted coefficients."""

from dataclasses import dataclass

import numpy as np

from simstat.core.cell import Array

# A column is constant if its SD is below this fraction of its mean: the rest is rounding error.
CONSTANT_TOLERANCE = 1e-14


@dataclass(frozen=True)
class Scaling:
    """z = (x − centre) · factor. A constant column has factor 0, so its coefficient is 0."""

    centre: Array  # (..., p)
    factor: Array  # (..., p)

    def transform_rows(self, x: Array) -> Array:
        """Centre and scale the rows `x`, (..., m, p)."""
        z = x - self.centre[..., None, :]
        z *= self.factor[..., None, :]
        return z

    def unscale_coefficients(self, weights: Array, intercepts: Array) -> tuple[Array, Array]:
        """Convert `weights` (..., L, p) and `intercepts` (..., L) from z's scale to x's."""
        raw_weights = weights * self.factor[..., None, :]
        return raw_weights, intercepts - (raw_weights @ self.centre[..., None])[..., 0]


def standardise_columns(
    x: Array, centre: bool = True, scale: bool | Array = True
) -> tuple[Array, Scaling]:
    """Return a copy of `x` (..., n, p), centred and divided by column SDs, and the `Scaling`.

    The SD has divisor n. Without `centre` no intercept replaces a constant column, so it is
    retained and divided by its magnitude. `scale` may be a mask of the columns to scale.
    """
    # Subtracting the first row makes a constant column exactly 0, and keeps large offsets out of
    # the sums.
    z = np.subtract(x, x[..., :1, :], dtype=float)
    shifted_mean = np.ones(x.shape[-2]) @ z / x.shape[-2]
    z -= shifted_mean[..., None, :]
    mean, sd = x[..., 0, :] + shifted_mean, _compute_column_rms(z)
    is_constant = sd <= CONSTANT_TOLERANCE * np.abs(mean)
    divisor = np.where(is_constant, 0.0 if centre else np.abs(mean), sd)
    factor = np.divide(1.0, np.where(scale, divisor, 1.0), out=np.zeros_like(sd), where=divisor > 0)
    if not centre:
        return x * factor[..., None, :], Scaling(np.zeros_like(mean), factor)
    z *= factor[..., None, :]
    return z, Scaling(mean, factor)


def _compute_column_rms(z: Array) -> Array:
    mean_squares = np.einsum("...ij,...ij->...j", z, z) / z.shape[-2]
    rms = np.sqrt(mean_squares)
    if (is_extreme := ~((mean_squares > 1e-280) & (mean_squares < 1e280))).any():
        columns = np.swapaxes(z, -1, -2)[is_extreme]
        rms[is_extreme] = np.hypot.reduce(columns, axis=-1, initial=0.0) / np.sqrt(z.shape[-2])
    return rms
