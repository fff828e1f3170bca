"""Cell summaries of `kind: bias_variance` with two classes: Bayes' error and exact values."""

from collections.abc import Mapping, Sequence
from math import sqrt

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
from simstat.methods.base.registry import create_regression
from simstat.populations.constant_fit import compute_constant_errors
from simstat.populations.factory import create_population
from simstat.studies.bias_variance.classification import compute_bayes_errors
from simstat.studies.bias_variance.rows import recompute_decomposition_gap, serialise_key, sort_rows
from simstat.studies.bias_variance.settings import create_fit_task

_MAJORITY_MARGIN = 4  # standard errors from ½, beyond which a run finds the true majority


def summarise_classification(
    cell: Cell, outcomes: Mapping[MethodGroup, Accumulators], rows: Sequence[Row]
) -> CellSummary:
    """Add `bayes_error` to `rows`, check the identity, and attach exact values."""
    population, task = create_population(cell, is_logistic=True), create_fit_task(cell)
    bayes_errors, replication_count = (
        compute_bayes_errors(population),
        rows[0].replications + rows[0].failures,
    )
    expected_losses = {
        serialise_key(method.key): loss
        for method_group, outcome in outcomes.items()
        # The keys of the reference follow those of the group.
        for method, loss in zip(
            method_group, outcome["votes"].compute_expected_losses(), strict=False
        )
    }
    error_rates = {
        serialise_key(row.key): row.estimate
        for row in rows
        if row.measure == "test_error_rate" and row.reference is None
    }
    measured_rows = []
    for row in rows:
        if row.measure == "decomposition_gap":
            name = serialise_key(row.key)
            row = recompute_decomposition_gap(row, error_rates[name], expected_losses[name])
        measured_rows.append(row)
    noise = float(bayes_errors.mean())
    exact_values = {}
    for method in cell.methods:
        measured_rows.append(
            Row(method.key, "bayes_error", noise, 0.0, noise, noise, replication_count)
        )
        regression = create_regression(method)
        values = exact_values[serialise_key(method.key)] = {"decomposition_gap": ExactValue(0.0)}
        probabilities = regression.compute_class_probabilities(population, task, regression.level)
        if probabilities is not None:
            q = np.where(population.test_truth > 0, 1 - probabilities, probabilities)
            values |= _compute_exact_values(q, bayes_errors, replication_count)
    checked_rows = attach_theory(
        sort_rows(cell, measured_rows),
        lambda key, measure: exact_values[serialise_key(key)].get(measure),
    )
    error_rate = compute_constant_errors(population, task.has_intercept)["test_error_rate"]
    details = {"constant_fit": tabulate_measures({"test_error_rate": error_rate})}
    return CellSummary(list(checked_rows), details)


def _compute_exact_values(
    q: Array, bayes_errors: Array, replication_count: int
) -> dict[str, ExactValue]:
    """Return the exact measures of a classifier that departs from Bayes' rule with probability `q`.

    A run cannot determine the majority at a point where q is near ½. Such points add to the
    tolerance: they may change B by 1, and they lower V by up to one standard error.
    """
    standard_error = 0.5 / sqrt(replication_count)
    undecided_fraction = float(np.mean(np.abs(q - 0.5) < _MAJORITY_MARGIN * standard_error))
    is_biased = (q > 0.5) & (bayes_errors < 0.5)
    variances = 0.5 - np.abs(q - 0.5)
    return {
        "classification_bias": ExactValue(is_biased.mean(), tolerance=undecided_fraction),
        "classification_variance": ExactValue(
            variances.mean(), tolerance=undecided_fraction * standard_error
        ),
        "net_variance": ExactValue(
            np.where(is_biased, -variances, variances).mean(), tolerance=undecided_fraction
        ),
        "test_error_rate": ExactValue(np.mean(q * (1 - bayes_errors) + (1 - q) * bayes_errors)),
    }
