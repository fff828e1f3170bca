"""Base class of methods whose fit is b + wᵀx.

Subclasses must implement `fit_path`. The other hooks add speed or theory.
"""

from collections.abc import Iterator
from functools import cache
from math import isinf
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple

import numpy as np

from simstat.core.cell import Array
from simstat.methods.base.bases import Basis, create_basis
from simstat.methods.base.regression import FitCost, FitTask, Fitter, Levels, Prediction, Regression
from simstat.methods.base.theory import (
    ExpectedErrors,
    assess_random_design,
    compute_isotropic_ridge_errors,
    compute_smoother_errors,
)
from simstat.numerics import wishart
from simstat.numerics.splits import TrainingSets
from simstat.populations.linear import LinearPopulation
from simstat.populations.population import Population

if TYPE_CHECKING:
    from simstat.numerics.logistic.fits import LogisticBatch, LogisticFit

# The condition on the data under which a logistic fit does not exist.
NonexistenceCondition = Literal["separation", "one class", "too few rows"]

_MAX_COPIED_ELEMENTS = 1 << 21  # per batch of copies of a shared design


class LinearFit(NamedTuple):
    """A path fitted to B data sets."""

    x: Array  # (B, n, p), centred and scaled
    weights: Array  # (B, L, p)
    has_intercept: bool
    row_variances: Array | None  # (B, L, n): π(1 − π) of each row, if logistic


class LinearRegressionMethod(Regression):
    """A method that is linear in its features, which the kinds centre and scale.

    For a function of x, the features are those of its `Basis`.
    """

    has_basis_keys: ClassVar[bool] = True  # has the `BasisKeys` for a function of x
    accepts_gram: ClassVar[bool] = False  # in `fit_training_sets`

    @property
    def l1_ratio(self) -> float:
        """The L1 fraction α of the penalty."""
        return 0.0

    def fit_path(self, x: Array, y: Array, levels: Levels) -> Array:
        """Return the weights (B, L, p) for `x` (B, n, p) and `y` (B, n), with no intercept."""
        raise NotImplementedError

    # Optional fast paths that give the same weights.

    def fit_training_sets(self, training_sets: TrainingSets, levels: Levels) -> Array:
        """Return the weights (B, L, p) for `training_sets`, as `fit_path` does."""
        return self.fit_path(
            training_sets.matrices[..., :-1], training_sets.matrices[..., -1], levels
        )

    def fit_shared_design(self, x: Array, y: Array, levels: Levels) -> Iterator[Array]:
        """Yield the weights (B, p) of each level, for one design `x` (n, p) and `y` (B, n)."""
        if min(x.shape) < len(y) and self._is_linear_in_y(x.shape[1], levels):
            # The fit is linear in y, so the fits to a basis of the column space determine all
            # others.
            basis = np.linalg.qr(x).Q
            scores = y @ basis
            return (scores @ weights for weights in self._fit_design_copies(x, basis.T, levels))
        return iter(self._fit_design_copies(x, y, levels))

    def _is_linear_in_y(self, p: int, levels: Levels) -> bool:
        return all(
            self.compute_shrinkage_factors(np.ones(p), level) is not None for level in levels
        )

    def _fit_design_copies(self, x: Array, y: Array, levels: Levels) -> Array:
        batches = np.array_split(y, min(len(y), 1 + len(y) * x.size // _MAX_COPIED_ELEMENTS))
        paths = [
            self.fit_path(np.repeat(x[None], len(batch), 0), batch, levels) for batch in batches
        ]
        return np.concatenate(paths).swapaxes(0, 1)

    # Binary responses, for a method whose `models` includes "logistic".

    def fit_logistic_path(self, batch: LogisticBatch, levels: Levels) -> LogisticFit:
        """Return a fit with coefficients (B, L, p + 1), of which the first is the intercept."""
        raise NotImplementedError

    def iter_logistic_fits(
        self, batch: LogisticBatch, levels: Levels, mle: LogisticFit
    ) -> Iterator[LogisticFit]:
        """Yield the fit at each level, with its covariance factors if it has any."""
        path = self.fit_logistic_path(batch, levels)
        for i in range(len(levels)):
            yield type(path)(
                path.coefficients[:, i], path.status[:, i], path.iteration_counts[:, i]
            )

    def iter_convergence_traces(
        self, batch: LogisticBatch, levels: Levels
    ) -> Iterator[tuple[str, Array, Array]]:
        """Yield a solver's name, step counts (S,) and errors (B, S, p + 1), for plotting."""
        return iter(())

    def get_nonexistence_condition(self, level: Any) -> NonexistenceCondition | None:
        """Return the condition under which the logistic fit at `level` does not exist."""
        return None

    # Hooks for exact theory.

    def compute_shrinkage_factors(self, eigenvalues: Array, level: Any) -> Array | None:
        """Return the shrinkage factor of each principal direction, if the fit is linear in y.

        `eigenvalues` are those of XᵀX/n, in decreasing order along the last axis. Return
        None if the fit is not linear in y.
        """
        penalty = self.get_ridge_lambda(level, eigenvalues.shape[-1])
        return None if penalty is None else eigenvalues / (eigenvalues + penalty)

    def compute_effective_df(self, fit: LinearFit, levels: Levels) -> Array | None:
        """Return the smoother's trace (B, L) without the intercept, or None if undefined."""
        if fit.row_variances is not None:
            return None
        get_eigenvalues = cache(
            lambda column_count: _compute_gram_eigenvalues(fit.x[..., :column_count])
        )
        traces = []
        for level in levels:
            eigenvalues = get_eigenvalues(self.count_used_columns(level))
            if (
                shrinkage_factors := self.compute_shrinkage_factors(
                    np.where(eigenvalues > 0, eigenvalues, 1.0), level
                )
            ) is None:
                return None
            traces.append(np.sum(shrinkage_factors, axis=1, where=eigenvalues > 0))
        return np.stack(traces, axis=1)

    def get_ridge_lambda(self, level: Any, p: int) -> float | None:
        """Return the λ at which ridge on the used columns gives the same fit, or None."""
        return None

    def count_used_columns(self, level: Any) -> int | None:
        """Return the number of leading columns that the fit uses, or None for all."""
        return None

    def is_equivariant(self, level: Any, p: int) -> bool:
        """Return whether any columns with the same span give the same predictions."""
        return self.get_ridge_lambda(level, p) == 0 and self.count_used_columns(level) in (None, p)

    def compute_map_lambda(self, noise_variance: float, n: int, tau: float) -> float | None:
        """Return the λ at which the fit is the MAP under the method's prior of scale `tau`."""
        return None

    # The interface used by the kinds.

    def get_basis(self, levels: Levels) -> Basis:
        """Return the basis for a function of x."""
        return create_basis(self.settings)

    def count_features(self, task: FitTask, levels: Levels) -> int:
        return len(self.get_basis(levels).names) if task.is_univariate else task.p

    def build_features(self, population: Population, inputs: Array, levels: Levels) -> Array:
        if population.is_univariate:
            return self.get_basis(levels).build_features(population, inputs)
        return inputs

    def has_free_intercept(self, task: FitTask, levels: Levels) -> bool:
        """Return whether an intercept is fitted. A constant feature replaces it."""
        return task.has_intercept and not (
            task.is_univariate and self.get_basis(levels).has_constant
        )

    def estimate_cost(self, task: FitTask, levels: Levels) -> FitCost:
        n, p = task.n, self.count_features(task, levels)
        # A shared design is copied in small batches.
        copy_elements = 4 * n if task.has_shared_design else 4 * n * p + 2 * min(n, p) ** 2
        return FitCost(
            1e-5 + n * p * (4e-9 + 6e-10 * min(n, p)), copy_elements + 2 * len(levels) * p
        )

    def get_basis_size(self, task: FitTask, levels: Levels) -> int:
        return self.count_features(task, levels) + 1

    def create_fitter(self, population: Population, task: FitTask, levels: Levels) -> Fitter:
        has_intercept = self.has_free_intercept(task, levels)
        x_test = self.build_features(population, population.test_inputs, levels)
        basis, to_basis = np.linalg.qr(
            np.insert(x_test, 0, 1.0, axis=1) if has_intercept else x_test
        )

        def fit(inputs: Array, y: Array) -> Iterator[Prediction]:
            x = self.build_features(population, inputs, levels)
            if has_intercept:
                x_mean, y_mean = x.mean(axis=1), y.mean(axis=1, keepdims=True)
                x, y = x - x_mean[:, None], y - y_mean
            path = (
                self.fit_shared_design(x[0], y, levels)
                if len(x) == 1
                else self.fit_path(x, y, levels).swapaxes(0, 1)
            )
            for level, all_weights in zip(levels, path, strict=True):
                column_count = self.count_used_columns(level)
                w, x_used = all_weights[:, :column_count], x[..., :column_count]
                residual = y - (w @ x_used[0].T if len(x) == 1 else np.matvec(x_used, w))
                if has_intercept:
                    w = np.hstack([y_mean - np.vecdot(x_mean, all_weights)[:, None], w])
                values = w @ to_basis[:, : w.shape[1]].T
                yield Prediction(values, np.vecdot(residual, residual) / task.n, all_weights)

        return Fitter(fit, basis)

    def compute_theory(self, population: Population, task: FitTask, level: Any) -> ExpectedErrors:
        column_count = self.count_used_columns(level)
        penalty = self.get_ridge_lambda(level, self.count_features(task, [level]))
        if population.design is not None:
            sd = self.build_features(population, population.design, [level]).std(axis=0)
            scale = np.where(task.standardize & (sd > 0), sd, 1.0)
            return compute_smoother_errors(
                population,
                lambda inputs: (self.build_features(population, inputs, [level]) / scale)[
                    :, :column_count
                ],
                lambda eigenvalues: self.compute_shrinkage_factors(eigenvalues, level),
                self.has_free_intercept(task, [level]),
            )
        if penalty is None:
            return ExpectedErrors()
        if task.is_univariate:
            degree = self.count_features(task, [level]) - self.get_basis([level]).has_constant
            return ExpectedErrors() if penalty else assess_random_design(population, task.n, degree)
        used_count = column_count or task.p
        if not (
            isinstance(population, LinearPopulation)
            and population.predictors.is_gaussian
            # Least squares on all predictors has the same errors for any covariance matrix.
            and (
                population.predictors.is_standard_normal
                or (not penalty and used_count == task.p <= task.n)
            )
        ):
            row_count = task.n - task.has_intercept
            is_exact_fit = isinstance(population, LinearPopulation) and not (
                population.noise_rms or population.weights[used_count:].any()
            )
            is_singular = wishart.is_nearly_singular(row_count, used_count, task.n * penalty)
            return ExpectedErrors(is_unstable=is_singular and not is_exact_fit)
        # The omitted predictors act as additional noise.
        w, omitted_weights = np.split(population.weights, [used_count])
        omitted_variance = omitted_weights @ omitted_weights
        noise_variance = population.noise_rms**2 + omitted_variance
        errors = compute_isotropic_ridge_errors(
            task.n, len(w), task.n * penalty, float(w @ w), noise_variance
        )
        if isinf(errors.excess_error):
            return ExpectedErrors(train_error=errors.train_error, is_unstable=errors.is_unstable)
        return ExpectedErrors(
            errors.bias_squared + omitted_variance,
            errors.variance,
            errors.train_error,
            errors.is_unstable,
        )


def _compute_gram_eigenvalues(x: Array) -> Array:
    """Return the eigenvalues of XᵀX/n in decreasing order, with numerical zeros set to 0."""
    s = np.linalg.svdvals(x)
    return np.where(s > 1e-13 * s[:, :1], s**2 / x.shape[1], 0.0)
