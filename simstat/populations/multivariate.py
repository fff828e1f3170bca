"""Populations of several predictors: their base class, and any function of x1 to xp."""

import re
from collections.abc import Iterator
from functools import cache, cached_property

import numpy as np

from simstat.core.cell import Array, Cell
from simstat.core.errors import ConfigIssue
from simstat.inference.measure import Measure, build_catalogue
from simstat.inference.statistics import POSITIVE_MEAN
from simstat.populations.population import Population
from simstat.populations.predictors import Predictors
from simstat.schema import expression
from simstat.schema.notation import normalise_operators

SELECTION_MEASURES = build_catalogue(
    Measure("true_positive_rate", "true positive rate", POSITIVE_MEAN, "share", "higher"),
    Measure("false_discovery_rate", "false discovery rate", POSITIVE_MEAN, "share", "lower"),
)

_MAX_BATCH_PREDICTIONS = 1 << 17  # so that they stay in the CPU cache
_QUADRATURE_ROW_COUNT = 1 << 10
_VARIANCE_ROW_COUNT = 1 << 16
_PROBE_ROW_COUNT = 1_000


class MultivariatePopulation(Population):
    """A signal on p predictors. `is_relevant` (p,) marks those that it depends on."""

    is_univariate = False
    is_relevant: Array

    def __init__(self, cell: Cell, is_logistic: bool = False) -> None:
        super().__init__(cell, is_logistic)
        self.predictors = Predictors(self.settings)
        self.p = self.predictors.p
        self.test_row_count = self.settings.get("test_points", 0)
        self.design = None
        if self.settings.get("design") == "fixed":
            self.design = self.draw_inputs(cell.create_rng("design"), (self.n,))

    @cached_property
    def noise_rms(self) -> float:  # type: ignore[override]
        return self.resolve_noise_sd()

    @cached_property
    def test_inputs(self) -> Array:  # type: ignore[override]
        return self.build_test_inputs()

    @cached_property
    def test_truth(self) -> Array:  # type: ignore[override]
        return self.evaluate_signal(self.test_inputs)

    def build_test_inputs(self) -> Array:
        """Return the fixed test inputs, of shape (rows, p)."""
        return self.predictors.build_sobol_rows(self.settings["test_points"])

    def build_quadrature_inputs(self) -> Array:
        return self.predictors.build_sobol_rows(_QUADRATURE_ROW_COUNT)

    def draw_inputs(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return self.predictors.draw_rows(rng, shape)

    @property
    def selection_measures(self) -> tuple[str, ...]:
        """The applicable selection measures; none unless some predictors are irrelevant."""
        if self.is_relevant.all():
            return ()
        return tuple(SELECTION_MEASURES) if self.is_relevant.any() else ("false_discovery_rate",)

    def compute_selection_rates(
        self, weights: Array, selected_count: Array | None = None
    ) -> dict[str, Array]:
        """Return the true positive and false discovery rates of fitted `weights` (..., p).

        `selected_count` defaults to the number of non-zero weights. The false discovery rate
        is 0 if nothing is selected.
        """
        if selected_count is None:
            selected_count = count_nonzero_weights(weights)
        true_support = np.flatnonzero(self.is_relevant)
        true_positives = np.where(
            np.isnan(selected_count), np.nan, np.count_nonzero(weights[..., true_support], axis=-1)
        )
        false_positives = selected_count - true_positives
        rates = {
            "true_positive_rate": true_positives / max(len(true_support), 1),
            "false_discovery_rate": false_positives / np.maximum(selected_count, 1),
        }
        return {name: rates[name] for name in self.selection_measures}

    def compute_relative_risk(self, weights: Array) -> dict[str, Array]:
        """Return `relative_risk` of `weights` (..., p) by name, or {} if it is undefined."""
        return {}

    def compute_linear_risks(self, weights: Array, intercepts: Array | float) -> dict[str, Array]:
        """Return the test errors by measure, for `weights` (..., p) and `intercepts` (...)."""
        shape, inputs = weights.shape[:-1], self.test_inputs
        flat_weights = weights.reshape(-1, self.p)
        flat_intercepts = np.broadcast_to(intercepts, shape).reshape(-1, 1)
        batch_size = max(1, _MAX_BATCH_PREDICTIONS // len(inputs))
        batch_risks = []
        for start in range(0, len(flat_weights), batch_size):
            batch = slice(start, start + batch_size)
            predictions = flat_weights[batch] @ inputs.T + flat_intercepts[batch]
            batch_risks.append(self.compute_prediction_risks(inputs[None], predictions[None]))
        return {
            name: np.hstack([risks[name] for risks in batch_risks]).reshape(shape)
            for name in batch_risks[0]
        }


class FunctionPopulation(MultivariatePopulation):
    """A signal that is an expression in x1 to xp."""

    def __init__(self, cell: Cell, is_logistic: bool = False) -> None:
        super().__init__(cell, is_logistic)
        self._column_indices = np.array(find_predictor_numbers(self.settings["function"])) - 1
        self.is_relevant = np.isin(np.arange(self.p), self._column_indices)

    def evaluate_signal(self, inputs: Array) -> Array:
        return self._evaluate_columns(inputs[..., self._column_indices])

    def _evaluate_columns(self, columns: Array) -> Array:
        variables = {f"x{j + 1}": columns[..., i] for i, j in enumerate(self._column_indices)}
        return expression.evaluate_expression(self.settings["function"], variables)

    @property
    def signal_variance(self) -> float:
        columns = self.predictors.build_sobol_rows(_VARIANCE_ROW_COUNT, self._column_indices)
        return float(self._evaluate_columns(columns).var())

    def validate_function(self) -> Iterator[ConfigIssue]:
        """Yield an error if f is invalid on a sample of the predictors."""
        inputs = self.draw_inputs(np.random.default_rng(0), (_PROBE_ROW_COUNT,))
        # Its fourth power must be finite.
        invalid_rows = inputs[~(np.abs(self.evaluate_signal(inputs)) < 1e70)]
        if len(invalid_rows):
            point = ", ".join(f"x{j + 1} = {invalid_rows[0, j]:.4g}" for j in self._column_indices)
            yield ConfigIssue(
                ("function",),
                f"{self.settings['function']} is undefined or too large at {point}. Change it, or "
                "bound the predictors with predictors: uniform and x_range.",
            )


@cache
def find_predictor_numbers(text: str) -> tuple[int, ...]:
    """Return each j, in order, for which the expression `text` uses xj.

    Raise `ValueError` if `text` is invalid, or uses both x and a numbered predictor.
    """
    candidates = sorted({*map(int, re.findall(r"x([1-9][0-9]{0,8})", normalise_operators(text)))})
    names = expression.find_variables(text, ("x", *(f"x{j}" for j in candidates)))
    if "x" in names and len(names) > 1:
        raise ValueError(f"uses both x and {names[1]}. Number every predictor, from x1.")
    return tuple(int(name[1:]) for name in names if name != "x")


def count_nonzero_weights(weights: Array) -> Array:
    """Count the non-zero `weights` (..., p) of each fit. A failed fit gives NaN."""
    return np.where(np.isfinite(weights).all(axis=-1), np.count_nonzero(weights, axis=-1), np.nan)
