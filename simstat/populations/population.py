"""The interface of a population, which draws data sets and knows a fit's test error."""

from collections.abc import Sequence
from math import sqrt

import numpy as np

from simstat.core.cell import Array, Cell
from simstat.numerics.logistic.loss import compute_log_loss, compute_sigmoid, compute_zero_one_loss
from simstat.populations.noise import draw_standardised, get_noise_distribution

_CHUNK_VALUES = 1 << 15  # values processed at once, so that they stay in the CPU cache


class Population:
    """The model y = f(x) + ε, or if `is_logistic` a binary class with log-odds f(x).

    Inputs have shape (..., rows, p). `design` holds the training inputs if all replications
    share them. `test_inputs` holds fixed test inputs, and `test_truth` the values of f there.
    """

    is_univariate: bool
    p: int
    noise_rms: float  # if it varies with x, its root mean square over the test inputs
    has_exact_risk = False  # a linear fit's test error is known without test inputs
    test_row_count: int  # per replication in `draw_test_inputs`
    design: Array | None
    test_inputs: Array
    test_truth: Array

    def __init__(self, cell: Cell, is_logistic: bool = False) -> None:
        self.cell, self.settings, self.is_logistic = cell, cell.settings, is_logistic
        self.n: int = cell.settings["n"]
        self.noise_distribution = get_noise_distribution(
            cell.settings.get("noise", {"name": "normal"})
        )

    @property
    def has_heavy_tails(self) -> bool:
        """Whether the noise has no fourth moment, so that squared errors have no variance."""
        return self.noise_rms > 0 and self.noise_distribution.tail_index <= 4

    @property
    def signal_variance(self) -> float:
        """Var f(x) over the distribution of the inputs."""
        raise NotImplementedError

    def resolve_noise_sd(self) -> float:
        """Return a constant σ: `noise_sd`, or the value at which Var f(x)/σ² is `snr`."""
        if "snr" in self.settings:
            return sqrt(self.signal_variance / self.settings["snr"])
        return float(self.settings.get("noise_sd", 0.0))

    def build_quadrature_inputs(self) -> Array:
        """Return equally weighted inputs (rows, p) that approximate their distribution."""
        raise NotImplementedError

    def draw_inputs(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        """Draw random inputs of shape (*shape, p)."""
        raise NotImplementedError

    def evaluate_signal(self, inputs: Array) -> Array:
        """Return f at `inputs` (..., rows, p), with shape (..., rows)."""
        raise NotImplementedError

    def to_user_units(self, inputs: Array) -> Array:
        """Convert `inputs` from the internal scale to the user's units."""
        return inputs

    def evaluate_noise_sd(self, inputs: Array) -> Array | float:
        """Return the noise SD at `inputs`, or a scalar if it is constant."""
        return self.noise_rms

    def draw_test_inputs(self, replications: Sequence[int]) -> Array:
        """Return the test inputs of `replications`, of shape (R, test_row_count, p)."""
        return np.broadcast_to(self.test_inputs, (len(replications), *self.test_inputs.shape))

    def draw_noise(self, rng: np.random.Generator, count: int, inputs: Array) -> Array:
        """Draw `count` vectors of ε at `inputs`, with shape (count, rows)."""
        draws = draw_standardised(self.noise_distribution, rng, (count, inputs.shape[-2]))
        draws *= self.evaluate_noise_sd(inputs)
        return draws

    def draw_training_sets(
        self, rng: np.random.Generator, response_rng: np.random.Generator, count: int
    ) -> tuple[Array, Array]:
        """Draw `count` training sets, and return their inputs and responses.

        Inputs have shape (count, n, p), or (1, n, p) on a fixed design; responses (count, n).
        """
        x = self.draw_inputs(rng, (count, self.n)) if self.design is None else self.design[None]
        return x, self._draw_responses(response_rng, count, x)

    def draw_datasets(
        self, rng: np.random.Generator, response_rng: np.random.Generator, count: int
    ) -> Array:
        """Draw `count` data sets, of shape (count, n, p + 1) with the response last."""
        rows = np.empty((count, self.n, self.p + 1))
        if self.design is not None:
            rows[..., :-1], rows[..., -1] = self.draw_training_sets(rng, response_rng, count)
            return rows
        flat, chunk_rows = rows.reshape(-1, self.p + 1), max(1, _CHUNK_VALUES // self.p)
        for chunk in (
            flat[start : start + chunk_rows] for start in range(0, len(flat), chunk_rows)
        ):
            chunk[:, :-1] = x = self.draw_inputs(rng, (len(chunk),))
            chunk[:, -1] = self._draw_responses(response_rng, 1, x)
        return rows

    def _draw_responses(self, rng: np.random.Generator, count: int, x: Array) -> Array:
        if self.is_logistic:
            return rng.random((count, x.shape[-2])) < compute_sigmoid(self.evaluate_signal(x))
        y = self.draw_noise(rng, count, x)
        y += self.evaluate_signal(x)
        return y

    def compute_prediction_risks(self, inputs: Array, predictions: Array) -> dict[str, Array]:
        """Return the test errors (R, L) by measure, in expectation over the response.

        `predictions` has shape (R, L, m), at the `inputs` from `draw_test_inputs`.
        """
        truth = self.evaluate_signal(inputs)[:, None]
        if not self.is_logistic:
            errors = predictions - truth
            return {"test_error": self.noise_rms**2 + np.vecdot(errors, errors) / errors.shape[2]}
        probability = compute_sigmoid(truth)
        loss_if_one = compute_log_loss(predictions, np.ones(1))
        loss_if_zero = compute_log_loss(predictions, np.zeros(1))
        losses = probability * loss_if_one + (1 - probability) * loss_if_zero
        rates = compute_zero_one_loss(predictions, probability)
        return {"test_error": losses.mean(axis=2), "test_error_rate": rates.mean(axis=2)}
