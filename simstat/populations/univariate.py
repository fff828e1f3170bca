"""A population whose signal is any function of one x on an interval."""

from collections.abc import Callable, Iterator
from math import ceil, sqrt

import numpy as np

from simstat import usercode
from simstat.core.cell import Array, Cell
from simstat.core.errors import ConfigIssue, SimstatError
from simstat.populations.population import Population
from simstat.schema import expression

MAX_PLOTTED_POINTS = 120
_QUADRATURE_POINT_COUNT = 1_000
_VARIANCE_POINT_COUNT = 1 << 14


class UnivariatePopulation(Population):
    """Inputs are mapped to [−1, 1], so that no fit depends on the units or offset of x."""

    is_univariate = True
    p = 1

    def __init__(self, cell: Cell, is_logistic: bool = False) -> None:
        super().__init__(cell, is_logistic)
        self._function = load_function(self.settings["function"])
        self.test_inputs = make_grid(self.settings["test_points"])
        self.test_truth = self.evaluate_signal(self.test_inputs)
        self.design = make_grid(self.n) if self.settings["design"] == "fixed" else None
        self.test_row_count = len(self.test_inputs)
        if isinstance(self.settings.get("noise_sd"), str):
            with np.errstate(over="ignore"):
                self.noise_rms = sqrt(np.mean(self.evaluate_noise_sd(self.test_inputs) ** 2))
        else:
            self.noise_rms = self.resolve_noise_sd()

    @property
    @np.errstate(all="ignore")
    def signal_variance(self) -> float:
        return float(self.evaluate_signal(_make_midpoints(_VARIANCE_POINT_COUNT)).var())

    def build_quadrature_inputs(self) -> Array:
        return _make_midpoints(_QUADRATURE_POINT_COUNT)

    def draw_inputs(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return rng.uniform(-1, 1, (*shape, 1))

    def to_user_units(self, inputs: Array) -> Array:
        low, high = self.settings["x_range"]
        return low / 2 * (1 - inputs) + high / 2 * (1 + inputs)

    def to_x_values(self, inputs: Array) -> Array:
        """Return `inputs` in the user's units, without the last axis."""
        return self.to_user_units(inputs)[..., 0]

    def evaluate_signal(self, inputs: Array) -> Array:
        return self._function(self.to_x_values(inputs))

    def evaluate_noise_sd(self, inputs: Array) -> Array | float:
        if isinstance(sd := self.settings.get("noise_sd"), str):
            return expression.evaluate_expression(sd, {"x": self.to_x_values(inputs)})
        return self.noise_rms

    def select_plotted_indices(self) -> Array:
        """Return the indices of the test points that a figure plots."""
        count = len(self.test_inputs)
        return np.linspace(0, count - 1, min(count, MAX_PLOTTED_POINTS)).round().astype(int)

    def subsample_points(self, inputs: Array, y: Array) -> dict[str, Array]:
        """Return an evenly spaced subsample of one training set, for a figure."""
        step = ceil(len(y) / (2 * MAX_PLOTTED_POINTS))
        return {"x": self.to_x_values(inputs[::step]), "y": y[::step].astype(float)}

    def validate_functions(self) -> Iterator[ConfigIssue]:
        """Yield an error if f or σ is invalid at or near an x that the study would use."""
        # Irrational steps avoid isolated singularities, as in sin(x)/x, which random points never
        # hit.
        probe_inputs = np.arange(1, 1000)[:, None] * sqrt(2) % 2 - 1
        inputs = np.concatenate(
            [self.test_inputs, probe_inputs if self.design is None else self.design]
        )
        # Its fourth power must be finite.
        invalid_x = self.to_x_values(inputs)[~(np.abs(self.evaluate_signal(inputs)) < 1e70)]
        if len(invalid_x):
            message = f"is undefined or too large at x = {invalid_x[0]:.6g}."
            message += " Change it, or x_range."
            yield ConfigIssue(("function",), f"{self.settings['function']} {message}")
        if "noise_sd" not in self.settings:
            return
        sd = np.broadcast_to(self.evaluate_noise_sd(inputs), len(inputs))
        if len(invalid_x := self.to_x_values(inputs)[~((sd >= 0) & (sd < 1e70))]):
            message = (
                f"is negative, undefined or too large at x = {invalid_x[0]:.6g}. "
                "Change it, or x_range."
            )
            yield ConfigIssue(("noise_sd",), f"{self.settings['noise_sd']} {message}")


def make_grid(count: int) -> Array:
    """Return `count` equally spaced points on [−1, 1], endpoints included, as a column.

    Integer numerators make the midpoint exactly 0.
    """
    return np.arange(1 - count, count, 2)[:, None] / max(count - 1, 1)


def _make_midpoints(count: int) -> Array:
    return np.linspace(-1, 1, 2 * count + 1)[1::2, None]


def is_file_reference(reference: str) -> bool:
    """Return whether `reference` has the form file.py:name."""
    return reference.rpartition(":")[0].endswith(".py")


def load_function(text: str) -> Callable[[Array], Array]:
    """Return the vectorised function for `text`, an expression in x or file.py:name."""
    if not is_file_reference(text):
        return lambda x: expression.evaluate_expression(text, {"x": x})
    function = usercode.resolve_reference(text)

    @np.errstate(all="ignore")
    def apply_function(x: Array) -> Array:
        try:
            try:
                values = np.broadcast_to(np.asarray(function(x.flatten()), dtype=float), x.size)
            except TypeError, ValueError:  # a scalar function, using math.sin or `if`
                values = np.array([float(function(value)) for value in x.ravel().tolist()])
        except Exception as error:
            message = f"{text} must give a number for each x. {usercode.describe_error(error)}"
            raise SimstatError(message) from error
        return values.reshape(x.shape)

    return apply_function
