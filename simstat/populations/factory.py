"""Creation and validation of the population that a cell's settings describe."""

from collections.abc import Iterator, Mapping
from typing import Any, Literal

import numpy as np

from simstat.core.cell import Cell
from simstat.core.errors import ConfigIssue
from simstat.populations.linear import LinearPopulation
from simstat.populations.multivariate import FunctionPopulation, find_predictor_numbers
from simstat.populations.noise import validate_noise
from simstat.populations.population import Population
from simstat.populations.predictors import MAX_SOBOL_DIMENSION
from simstat.populations.univariate import UnivariatePopulation, is_file_reference

LINEAR = "linear"
MAX_POINTS = 10_000_000

SignalType = Literal["linear", "univariate", "multivariate"]
_POPULATION_CLASSES = {
    "linear": LinearPopulation,
    "univariate": UnivariatePopulation,
    "multivariate": FunctionPopulation,
}


def get_signal_type(settings: Mapping[str, Any]) -> SignalType:
    """Return whether f is `linear`, a function of x, or a function of x1 to xp.

    Raise `ValueError` if `function` is an invalid expression.
    """
    if (function := settings.get("function", LINEAR)) == LINEAR:
        return "linear"
    is_numbered = not is_file_reference(function) and find_predictor_numbers(function)
    return "multivariate" if is_numbered else "univariate"


def is_univariate(settings: Mapping[str, Any]) -> bool:
    """Return whether f is a function of one x."""
    return get_signal_type(settings) == "univariate"


def has_sobol_test_points(settings: Mapping[str, Any]) -> bool:
    """Return whether the test error is averaged over a Sobol sequence."""
    if (signal_type := get_signal_type(settings)) == "linear":
        return "test_points" in settings and "noise" not in settings
    return signal_type == "multivariate"


def create_population(cell: Cell, is_logistic: bool = False) -> Population:
    """Create the population that the settings of `cell` describe."""
    return _POPULATION_CLASSES[get_signal_type(cell.settings)](cell, is_logistic)


def validate_population(cell: Cell) -> Iterator[ConfigIssue]:
    """Yield the errors of the first group of data-generating settings of `cell` that has any."""
    settings = cell.settings
    issue_groups = [validate_noise(settings["noise"])] if "noise" in settings else []
    if is_univariate(settings):
        issue_groups += [_validate_grids(settings), _validate_univariate_function(settings)]
    else:
        issue_groups += [_validate_predictors(settings), _validate_multivariate_function(settings)]
    issue_groups.append(_validate_snr(settings))
    yield from next(filter(None, map(list, issue_groups)), ())


def _validate_grids(settings: Mapping[str, Any]) -> Iterator[ConfigIssue]:
    for key in ["test_points", "n"] if settings["design"] == "fixed" else ["test_points"]:
        if not 2 <= settings[key] <= MAX_POINTS:
            message = f"needs from 2 to {MAX_POINTS:,} points, to span x_range with both its ends."
            yield ConfigIssue((key,), message)


def _validate_univariate_function(settings: Mapping[str, Any]) -> Iterator[ConfigIssue]:
    # A user-defined function is validated when it is loaded.
    function = "0" if is_file_reference(settings["function"]) else settings["function"]
    population = UnivariatePopulation(Cell({**settings, "function": function}, ()))
    yield from population.validate_functions()


def _validate_multivariate_function(settings: Mapping[str, Any]) -> Iterator[ConfigIssue]:
    if get_signal_type(settings) == "linear":
        return
    if (last_number := find_predictor_numbers(settings["function"])[-1]) > settings["p"]:
        message = f"uses x{last_number}, but p is {settings['p']}. Raise p, or remove it."
        yield ConfigIssue(("function",), message)
    else:
        yield from _create_probe_population(settings).validate_function()


def _create_probe_population(settings: Mapping[str, Any]) -> FunctionPopulation:
    """Return the population without its fixed design and trailing irrelevant predictors."""
    p = find_predictor_numbers(settings["function"])[-1]
    return FunctionPopulation(Cell({**settings, "design": "random", "p": p}, ()))


def _validate_predictors(settings: Mapping[str, Any]) -> Iterator[ConfigIssue]:
    p, coefficient_count = settings["p"], len(settings.get("coefficients") or ())
    if isinstance(settings.get("noise_sd"), str):
        message = "can vary with x only where `function` is one of x. Give a number."
        yield ConfigIssue(("noise_sd",), message)
    if coefficient_count > p:
        message = (
            f"there are {coefficient_count} coefficients but p is {p}. Raise p, or give fewer."
        )
        yield ConfigIssue(("coefficients",), message)
    if settings.get("structure") == "equal" and 1 + (p - 1) * (rho := settings["correlation"]) <= 0:
        message = (
            f"{p} predictors cannot all have correlation {rho:g}. "
            f"Use a value above {-1 / (p - 1):.4g}, or structure: ar1."
        )
        yield ConfigIssue(("correlation",), message)
    if "x_range" in settings and not max(map(abs, settings["x_range"])) <= 1e30:
        yield ConfigIssue(("x_range",), "must lie within ±1e+30. Change its units.")
    if (has_sobol_test_points(settings) or "x_range" in settings) and p > MAX_SOBOL_DIMENSION:
        message = f"must be at most {MAX_SOBOL_DIMENSION:,} for these data, not {p:,}."
        yield ConfigIssue(("p",), message)


def _validate_snr(settings: Mapping[str, Any]) -> Iterator[ConfigIssue]:
    if "snr" not in settings or is_file_reference(settings.get("function", LINEAR)):
        return
    if (signal_type := get_signal_type(settings)) == "linear":
        coefficients = settings.get("coefficients")
        has_signal = coefficients is None or any(coefficients)
    else:
        population: Population = (
            UnivariatePopulation(Cell(settings, ()))
            if signal_type == "univariate"
            else _create_probe_population(settings)
        )
        inputs = population.draw_inputs(np.random.default_rng(0), (10_000,))
        has_signal = np.ptp(population.evaluate_signal(inputs)) > 0
    if not has_signal:
        yield ConfigIssue(("snr",), "needs a signal, but f is constant. Give noise_sd instead.")
