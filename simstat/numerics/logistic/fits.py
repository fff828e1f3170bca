"""Logistic fits for a batch of data sets: `x` (R, n, p), and `y` (R, n) of 0 and 1.

Columns should be centred if there is an intercept; a column of zeros gets coefficient 0.
Coefficients have p + 1 entries, the intercept first (0 without one), and NaN for a failed fit.
"""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from simstat.core.cell import Array
from simstat.numerics.logistic.likelihood import (
    allocate_workspace,
    maximise_firth_likelihood,
    maximise_likelihood,
)
from simstat.numerics.logistic.loss import compute_sigmoid
from simstat.numerics.logistic.separation import (
    COLLINEAR,
    COMPLETE_SEPARATION,
    FITTED,
    MARGIN_TOLERANCE,
    ONE_CLASS,
    UNCONVERGED,
    classify_separation,
)
from simstat.numerics.row_span import RowSpace
from simstat.numerics.working_set import driver

MAX_EVALUATIONS = 1000  # of the objective, per fit
MAX_NEWTON_STEPS = 100  # per unpenalised fit
MAX_PLAIN_NEWTON_SIZE = 32  # with more parameters, conjugate gradients replace most Newton steps

# Takes signed designs and initial weights, which it updates in place; returns statuses and step
# counts.
Maximiser = Callable[[Array, Array], tuple[Array, Array]]


class LogisticFit(NamedTuple):
    """The coefficients and convergence status of a batch of logistic fits."""

    coefficients: Array  # (R, p + 1); on a path (R, L, p + 1)
    status: Array  # (R,), or (R, L): a status code of `separation`
    iteration_counts: Array
    covariance_factors: Array | None = None  # B, (R, p + 1, any), with covariance BBᵀ


def fit_logistic_path(
    x: Array, y: Array, lambdas: Array, l1_ratio: float, intercept: bool
) -> LogisticFit:
    """Return the penalised fit at each of `lambdas`, in order. λ = 0 gives the MLE."""
    return LogisticBatch(x, y, intercept).fit_path(np.asarray(lambdas, float), l1_ratio)


class LogisticBatch:
    """A batch of data sets, prepared once for all fits to it."""

    def __init__(self, x: Array, y: Array, intercept: bool) -> None:
        (batch_size, n, p), self.intercept_count = x.shape, int(intercept)
        self.x, self.y = x, y
        positive_counts = np.count_nonzero(y, axis=1)
        self.has_one_class = (positive_counts % n == 0) & intercept
        odds = np.maximum(positive_counts, 0.5) / np.maximum(n - positive_counts, 0.5)
        self.initial_weights = np.zeros((batch_size, p + self.intercept_count))
        self.initial_weights[:, : self.intercept_count] = np.log(odds)[:, None]

    @cached_property
    def signed_design(self) -> Array:
        """(R, d, n): the transposed design, with each observation times its label ±1."""
        a = np.empty((*self.initial_weights.shape, self.y.shape[1]))
        signs = (2.0 * self.y - 1.0)[:, None]
        a[:, : self.intercept_count] = signs
        np.multiply(self.x.mT, signs, out=a[:, self.intercept_count :])
        return a

    def fit_mle(self, with_covariance: bool = False) -> LogisticFit:
        """Return the maximum likelihood fit, with covariance factors if `with_covariance`."""
        fit = self._fit_unpenalised(_run_newton, with_covariance)
        fit.status[self.has_one_class] = ONE_CLASS
        return fit

    def fit_firth(self, with_covariance: bool = False) -> LogisticFit:
        """Return Firth's bias-reduced fit, with covariance factors if `with_covariance`."""
        return self._fit_unpenalised(_run_firth, with_covariance)

    def compute_iterates(self, max_count: int, lam: float, l1_ratio: float) -> Array:
        """Return Newton's iterates (R, steps, p + 1), up to `max_count` or convergence."""
        iterates: list[Array] = []
        for max_steps in range(1, max_count + 1):
            if lam:
                iterates.append(self._fit_penalised(np.array([lam]), l1_ratio, max_steps)[0][:, 0])
            else:
                _run_newton(self.signed_design, w := self.initial_weights.copy(), max_steps)
                iterates.append(self._pad_intercept(w))
            if max_steps > 1 and np.array_equal(iterates[-2], iterates[-1]):
                break
        return np.stack(iterates, axis=1)

    def fit_path(self, lambdas: Array, l1_ratio: float) -> LogisticFit:
        """Return the penalised fit at each of `lambdas`, in order. λ = 0 gives the MLE."""
        levels, order = np.unique(-lambdas, return_inverse=True)
        parts = []
        if levels[0] < 0:
            path, step_counts = self._fit_penalised(
                -levels[levels < 0], l1_ratio, driver.MAX_NEWTON_STEPS
            )
            status = np.where(step_counts == driver.UNSOLVED, UNCONVERGED, FITTED)
            status[self.has_one_class] = ONE_CLASS
            path[status != FITTED] = np.nan
            parts.append([path, status, step_counts])
        if levels[-1] == 0:
            mle_fit = self.fit_mle()
            parts.append(
                [
                    v[:, None]
                    for v in (mle_fit.coefficients, mle_fit.status, mle_fit.iteration_counts)
                ]
            )
        if len(parts) == 1 and np.array_equal(-levels, lambdas):
            return LogisticFit(*parts[0])
        return LogisticFit(
            *(np.concatenate(part, axis=1)[:, order] for part in zip(*parts, strict=True))
        )

    def compute_ridge_variances(self, coefficients: Array, lam: float, origin: Array) -> Array:
        """Return Laplace approximations (R, p + 1) of the ridge posterior variances.

        Entry 0 is for the linear predictor at `origin` (R, p); the rest are for the slopes.
        """
        intercept_count, (_, n, p) = self.intercept_count, self.x.shape
        if p > n:
            row_space, reduced_batch = self._row_space_batch
            basis = row_space.expand_coordinates(np.broadcast_to(np.eye(n), (len(self.x), n, n))).mT
            reduced_coefficients = np.concatenate(
                [coefficients[:, :1], _multiply_vector_matrix(coefficients[:, 1:], basis)], 1
            )
            factors = reduced_batch._compute_ridge_factors(
                reduced_coefficients[:, 1 - intercept_count :], lam
            )
            factors = np.concatenate([factors[:, :1], basis @ factors[:, 1:]], axis=1)
            # Outside the row space, the posterior equals the prior.
            row_space_part = compute_variances(np.pad(basis, ((0, 0), (1, 0), (0, 0))), origin)
            prior = np.column_stack([(origin**2).sum(axis=1), np.ones_like(origin)])
            return compute_variances(factors, origin) + np.maximum(prior - row_space_part, 0) / (
                n * lam
            )
        return compute_variances(
            self._compute_ridge_factors(coefficients[:, 1 - intercept_count :], lam), origin
        )

    def _compute_ridge_factors(self, w: Array, lam: float) -> Array:
        return self._pad_intercept(
            _compute_covariance_factors(self.signed_design, w, lam, self.intercept_count), axis=1
        )

    def _fit_unpenalised(self, solver: Maximiser, with_covariance: bool) -> LogisticFit:
        (batch_size, d, n), w = self.signed_design.shape, self.initial_weights.copy()
        if d <= n:
            status, step_counts = solver(self.signed_design, w)
        else:
            status, step_counts = np.full(batch_size, UNCONVERGED), np.zeros(batch_size, int)
        factors = (
            _compute_covariance_factors(self.signed_design, w)
            if with_covariance and d <= n
            else np.zeros((batch_size, d, with_covariance * min(d, n)))
        )
        for r in np.flatnonzero(status == UNCONVERGED):
            status[r], step_counts[r], transform, basis_weights = _fit_in_orthonormal_basis(
                self.signed_design[r], solver
            )
            if status[r] == FITTED:
                w[r] = transform.T @ basis_weights
                if with_covariance:
                    factors[r] = 0.0
                    factors[r, :, : len(transform)] = (
                        transform.T
                        @ _compute_covariance_factors(
                            (transform @ self.signed_design[r])[None], basis_weights
                        )[0]
                    )
        w = self._pad_intercept(w)
        w[status != FITTED] = np.nan
        return LogisticFit(
            w,
            status,
            step_counts,
            self._pad_intercept(factors, axis=1) if with_covariance else None,
        )

    def _fit_penalised(
        self, lambdas: Array, l1_ratio: float, max_steps: int
    ) -> tuple[Array, Array]:
        _, n, p = self.x.shape
        if l1_ratio == 0 and p > n:
            row_space, reduced_batch = self._row_space_batch
            path, step_counts = reduced_batch._fit_penalised(lambdas, 0.0, max_steps)
            return np.concatenate(
                [path[..., :1], row_space.expand_coordinates(path[..., 1:])], axis=2
            ), step_counts
        rows = np.empty((len(self.x), p + 1, n)).mT  # column by column, as the driver reads them
        rows[..., :-1], rows[..., -1] = self.x, self.y
        # Flip a label to make it solvable.
        rows[self.has_one_class, 0, -1] = 1 - rows[self.has_one_class, 0, -1]
        path, step_counts = driver.minimise_path(
            rows,
            n * lambdas,
            l1_ratio,
            logistic=True,
            intercept=bool(self.intercept_count),
            max_steps=max_steps,
        )
        return self._pad_intercept(path), step_counts

    @cached_property
    def _row_space_batch(self) -> tuple[RowSpace, LogisticBatch]:
        """The row space, which contains every ridge solution, and the batch in its basis."""
        row_space = RowSpace(self.x)
        return row_space, LogisticBatch(
            row_space.row_coordinates, self.y, bool(self.intercept_count)
        )

    def _pad_intercept(self, values: Array, axis: int = -1) -> Array:
        return values if self.intercept_count else np.insert(values, 0, 0.0, axis=axis)


def compute_variances(covariance_factors: Array, origin: Array) -> Array:
    """Return variances (R, p + 1) of the linear predictor at `origin` (R, p) and the slopes."""
    variances = np.vecdot(covariance_factors, covariance_factors)
    predictor_factor = covariance_factors[:, 0] + _multiply_vector_matrix(
        origin, covariance_factors[:, 1:]
    )
    variances[:, 0] = np.vecdot(predictor_factor, predictor_factor)
    return variances


def _multiply_vector_matrix(vectors: Array, matrices: Array) -> Array:
    return (vectors[:, None] @ matrices)[:, 0]


def _run_newton(a: Array, w: Array, max_steps: int | None = None) -> tuple[Array, Array]:
    """Maximise the likelihood, or take only `max_steps` steps of the plain Newton method."""
    (_, d, n), (status, step_counts) = a.shape, np.zeros((2, len(a)), int)
    # An information matrix costs as much as about d/12 conjugate gradient steps.
    slow_step_limit = d // 24 + 1 if d > MAX_PLAIN_NEWTON_SIZE and not max_steps else 0
    squared_norms = np.vecdot(a, a) if slow_step_limit else np.ones_like(w)
    maximise_likelihood(
        a, w, status, step_counts, max_steps or MAX_NEWTON_STEPS, slow_step_limit, squared_norms,
        np.zeros(d), np.empty((0, d, d)), allocate_workspace(d, n, 1),
    )  # fmt: skip
    return status, step_counts


def _run_firth(a: Array, w: Array) -> tuple[Array, Array]:
    (_, d, n), (status, step_counts) = a.shape, np.zeros((2, len(a)), int)
    maximise_firth_likelihood(
        a, w, status, step_counts, MAX_EVALUATIONS, allocate_workspace(d, n, 3)
    )
    return status, step_counts


def _compute_covariance_factors(
    a: Array, w: Array, lam: float = 0.0, intercept_count: int = 0
) -> Array:
    batch_size, d, n = a.shape
    factors, ridge = np.zeros((batch_size, d, d)), n * lam * (np.arange(d) >= intercept_count)
    w, (status, step_counts) = np.array(w, order="C", ndmin=2), np.zeros((2, batch_size), int)
    maximise_likelihood(  # with no step, so that it only evaluates the information at `w`
        a, w, status, step_counts, 0, 0, np.ones_like(w), ridge, factors,
        allocate_workspace(d, n, 1),
    )  # fmt: skip
    return factors


def _fit_in_orthonormal_basis(a: Array, solver: Maximiser) -> tuple[int, int, Array, Array]:
    """Refit one ill-conditioned problem `a` (d, n) in an orthonormal basis.

    Return the status, the step count, the transform to that basis and the weights in it.
    """
    n, total_steps = a.shape[1], 0
    column_rms = np.sqrt(np.vecdot(a, a) / n)
    scales = np.divide(1, column_rms, out=np.zeros(len(a)), where=column_rms > 0)
    if solver is _run_firth and np.count_nonzero(column_rms) > n:
        return COLLINEAR, 0, scales, scales
    if (
        solver is _run_newton
        and len(a) >= n
        and _is_separated_by_interpolation(a * scales[:, None])
    ):
        return COMPLETE_SEPARATION, 0, scales, scales
    transform = _compute_whitening_matrix(a * scales[:, None], MARGIN_TOLERANCE) * scales
    is_collinear, w = len(transform) < np.count_nonzero(column_rms), np.zeros((1, len(transform)))
    if solver is _run_firth and is_collinear:
        return COLLINEAR, 0, transform, w[0]
    for attempt in range(8):
        basis = transform @ a
        (status,), (step_count,) = solver(basis[None], w)
        total_steps += step_count
        if status != UNCONVERGED:
            break
        if (
            solver is _run_newton
            and not attempt
            and (status := classify_separation(basis)) != FITTED
        ):
            break
        # High-leverage points can make the information ill-conditioned even if the columns are not.
        status, probabilities = UNCONVERGED, compute_sigmoid(w[0] @ basis)
        whitening = _compute_whitening_matrix(
            basis * np.sqrt(probabilities * (1 - probabilities) + 1e-30), 0.0
        )
        transform, w = whitening @ transform, np.linalg.solve(whitening.T, w[0])[None]
    has_overlap = status in (FITTED, UNCONVERGED)
    return COLLINEAR if is_collinear and has_overlap else status, total_steps, transform, w[0]


def _is_separated_by_interpolation(a: Array) -> bool:
    """Test whether a least-squares fit to margins of 1 separates the classes (wide data)."""
    n, gram = a.shape[1], a.T @ a
    return bool((gram @ np.linalg.solve(gram + 1e-8 * np.eye(n), np.ones(n)) > 1e-3).all())


def _compute_whitening_matrix(a: Array, tolerance: float) -> Array:
    """Return T such that T `a` has orthogonal rows of mean square 1 that span `a`'s rows."""
    _, singular_values, directions = np.linalg.svd(np.linalg.qr(a.T, mode="r"), full_matrices=False)
    is_retained = singular_values > tolerance * np.sqrt(a.shape[1])
    return directions[is_retained] * (np.sqrt(a.shape[1]) / singular_values[is_retained, None])
