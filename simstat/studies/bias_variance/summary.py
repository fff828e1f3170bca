"""Cell summaries of `kind: bias_variance` under squared error: exact values and figure data."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from math import nan, sqrt
from typing import Any

import numpy as np

from simstat.core.cell import Array, Cell, MethodGroup
from simstat.core.rows import (
    Accumulators,
    CellSummary,
    ExactValue,
    Row,
    attach_theory,
    tabulate_measures,
)
from simstat.inference.curves import ErrorCurve
from simstat.inference.stability import propagate_instability
from simstat.methods.base.paths import create_path
from simstat.methods.base.registry import create_regression
from simstat.methods.base.theory import ExpectedErrors
from simstat.populations.constant_fit import compute_constant_errors
from simstat.populations.factory import create_population
from simstat.populations.linear import LinearPopulation
from simstat.populations.population import Population
from simstat.populations.univariate import UnivariatePopulation
from simstat.studies.bias_variance.measures import MEASURES
from simstat.studies.bias_variance.rows import recompute_decomposition_gap, serialise_key, sort_rows
from simstat.studies.bias_variance.settings import create_fit_task

EXAMPLE_FIT_COUNT = 10


def summarise_regression(
    cell: Cell, outcomes: Mapping[MethodGroup, Accumulators], rows: Sequence[Row]
) -> CellSummary:
    """Attach exact values to `rows`, and add the figure data if there is one predictor."""
    population, task = create_population(cell), create_fit_task(cell)
    regressions = {serialise_key(method.key): create_regression(method) for method in cell.methods}
    expected = {
        name: regression.compute_theory(population, task, regression.level)
        for name, regression in regressions.items()
    }
    unpaired_rows = {
        (serialise_key(row.key), row.measure): row for row in rows if row.reference is None
    }
    exact_values = {
        name: _compute_exact_values(population, expectation)
        for name, expectation in expected.items()
    }
    measured_rows = [
        _recompute_gap(row, unpaired_rows, population)
        if row.measure == "decomposition_gap"
        else row
        for row in rows
        if row.measure != "noise"
    ]
    for path in map(create_path, outcomes):  # the noise is accumulated once per path
        measured_rows += [
            replace(unpaired_rows[serialise_key(path.key), "noise"], key=key) for key in path.keys
        ]
    checked_rows = attach_theory(
        sort_rows(cell, measured_rows),
        lambda key, measure: exact_values[serialise_key(key)].get(measure),
    )
    table = propagate_instability([_allow_for_rounding(row) for row in checked_rows], MEASURES)
    constant_errors = compute_constant_errors(population, task.has_intercept)
    details = {"constant_fit": tabulate_measures(constant_errors)}
    if isinstance(population, UnivariatePopulation):
        details |= _build_figure_details(population, outcomes, expected, table)
    return CellSummary(table, details)


def _build_figure_details(
    population: UnivariatePopulation,
    outcomes: Mapping[MethodGroup, Accumulators],
    expected: Mapping[str, ExpectedErrors],
    table: Sequence[Row],
) -> dict[str, Any]:
    """Return the `sample` and `curves` details.

    Few cells are plotted, so each curve is packed into one row until a figure needs it.
    """
    fits = [
        (method.key, outcome["curves"].curves[i], outcome["fits"].value[i])
        for method_group, outcome in outcomes.items()
        for i, method in enumerate(method_group)
    ]
    unstable_methods = {
        serialise_key(row.key)
        for row in table
        if row.measure == "variance" and row.instability and not row.reference
    }
    return {
        "sample": [
            {"points": population.subsample_points(*next(iter(outcomes.values()))["sample"].value)}
        ],
        "curves": [
            {
                **key,
                "unstable": serialise_key(key) in unstable_methods,
                "points": _build_pointwise_columns(
                    population, curve, expected[serialise_key(key)], example_fits
                ),
            }
            for key, curve, example_fits in fits
            if curve.count
        ],
    }


def _compute_exact_values(
    population: Population, expected: ExpectedErrors
) -> dict[str, ExactValue]:
    """Return the exact value of each measure, given the `expected` moments of a fit."""
    noise_variance, has_heavy_tails = population.noise_rms**2, population.has_heavy_tails
    is_unstable = has_heavy_tails or expected.is_unstable
    create_exact = partial(expected.to_exact_value, population)
    # The exact SD of one replication's mean squared noise, which a short run underestimates if the
    # tails are heavy.
    mean_sd_fourth_power = np.mean(
        np.square(population.evaluate_noise_sd(population.test_inputs)) ** 2
    )
    deviation = sqrt(
        mean_sd_fourth_power
        * (population.noise_distribution.kurtosis - 1)
        / len(population.test_inputs)
    )
    exact_values = {
        "bias_squared": create_exact(float(np.mean(expected.bias_squared)), expected.is_unstable),
        "variance": create_exact(float(np.mean(expected.variance)), is_unstable),
        "noise": replace(create_exact(noise_variance, has_heavy_tails), influence_sd=deviation),
        "test_error": create_exact(expected.excess_error + noise_variance, is_unstable),
        "train_error": create_exact(expected.train_error, has_heavy_tails),
        "decomposition_gap": create_exact(0.0, is_unstable),
    }
    if isinstance(population, LinearPopulation) and (signal := population.signal_variance):
        # With a non-zero mean, the excess error also has the error of the mean prediction.
        risk = create_exact(
            nan if population.predictors.mean else expected.excess_error, is_unstable
        )
        exact_values["relative_risk"] = ExactValue(
            risk.value / signal, is_unstable, risk.tolerance / signal
        )
    return exact_values


def _allow_for_rounding(row: Row) -> Row:
    """Widen the interval of `row` to include 0 if its estimate is only rounding error.

    Such an estimate, as from an interpolating fit, has no heavy tail and is marked stable.
    """
    if abs(row.estimate) + row.mcse <= row.tolerance and not abs(row.theory) > row.tolerance:
        return replace(row, low=min(row.low, 0.0), high=max(row.high, 0.0), instability=None)
    return row


def _recompute_gap(
    row: Row, unpaired_rows: Mapping[tuple[str, str], Row], population: Population
) -> Row:
    """Recompute the gap as test error − bias² − variance − σ², from `unpaired_rows`."""
    test_error, bias_squared, variance = (
        unpaired_rows[serialise_key(row.key), measure].estimate
        for measure in ("test_error", "bias_squared", "variance")
    )
    return recompute_decomposition_gap(
        row, test_error, bias_squared, variance, population.noise_rms**2
    )


def _build_pointwise_columns(
    population: UnivariatePopulation, curve: ErrorCurve, expected: ExpectedErrors, fits: Array
) -> dict[str, Array]:
    """Return the true function, fits, bias² and variance at the plotted test points."""
    point_count = len(population.test_inputs)
    columns = {
        "x": population.to_x_values(population.test_inputs),
        "truth": population.test_truth,
        "mean": population.test_truth + curve.mean,
        "bias_squared": curve.bias_squared,
        "variance": curve.variance,
        "exact_bias_squared": np.broadcast_to(expected.bias_squared, point_count),
        "exact_variance": np.broadcast_to(expected.variance, point_count),
        **{f"fit_{i}": fit for i, fit in enumerate(fits)},
    }
    return {name: values[population.select_plotted_indices()] for name, values in columns.items()}
