"""Cell summaries of `kind: priors`: exact values and the risks near each implied λ."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from simstat.core.cell import Cell, MethodGroup, RowKey
from simstat.core.rows import (
    Accumulators,
    CellSummary,
    ExactValue,
    Row,
    TableParts,
    attach_theory,
    tabulate_measures,
)
from simstat.methods.base import packing
from simstat.methods.base.linear import LinearRegressionMethod
from simstat.methods.base.paths import create_path
from simstat.methods.base.regression import Regression
from simstat.numerics.wishart import is_nearly_singular
from simstat.populations.prior import PriorPopulation, compute_prior_variance
from simstat.studies.priors.measures import MEASURES, NEARBY_EXCESS_RISK
from simstat.studies.priors.theory import RiskTheory

# A penalised method is always fitted at these multiples of its implied λ, in addition to its grid.
LAMBDA_MULTIPLES = tuple(2 ** (k / 2) for k in range(-4, 5))
LOG_LAMBDA_STEP = 1e-3  # of the central difference, whose error is about step² × risk
_MEASURE_BY_MULTIPLE = {1 / 2: "excess_risk_half", 2: "excess_risk_double"}


def compute_implied_lambda(population: PriorPopulation, regression: Regression) -> float | None:
    """Return the λ at which `regression` is the MAP estimate, or None if there is none."""
    if not isinstance(regression, LinearRegressionMethod):
        return None
    tau = population.settings["prior"]["tau"]
    return regression.compute_map_lambda(population.noise_rms**2, population.n, tau)


def summarise_cell(
    cell: Cell, content: None, outcomes: Mapping[MethodGroup, Accumulators], rows: Sequence[Row]
) -> CellSummary:
    """Attach exact values to `rows`; add nearby risks, implied λ and weights as details."""
    population = PriorPopulation(cell)
    theory = RiskTheory(population)
    settings = cell.settings
    paths = [*map(create_path, outcomes)]
    exact_values = {
        repr(key): theory.compute_exact_values(path.regression, level)
        for path in paths
        for key, level in zip(path.keys, path.levels, strict=True)
    }
    ridge_keys = [path.key for path in paths if not path.regression.is_sparse]
    # The nearby excess risks measure the curvature, which determines the error of the central
    # difference.
    nearby_risks = (
        row.estimate
        for row in rows
        if row.measure == NEARBY_EXCESS_RISK.name and _strip_multiple(row.key) in ridge_keys
    )
    curvature_scale = max(map(abs, nearby_risks), default=0.0)

    def compute_exact_value(key: RowKey, measure: str) -> ExactValue | None:
        if measure not in ("risk_slope", NEARBY_EXCESS_RISK.name):
            return exact_values[repr(key)].get(measure)
        if _strip_multiple(key) not in ridge_keys:
            return ExactValue(is_unstable=theory.has_heavy_tails)
        t = theory.implied_penalty * key.get("multiple", 1)
        is_unstable = theory.has_heavy_tails or is_nearly_singular(settings["n"], settings["p"], t)
        if measure == NEARBY_EXCESS_RISK.name:
            return ExactValue(theory.compute_excess_risk(t), is_unstable, theory.rounding_tolerance)
        return ExactValue(
            theory.compute_risk_slope(),
            is_unstable,
            LOG_LAMBDA_STEP**2 * curvature_scale + theory.rounding_tolerance / LOG_LAMBDA_STEP,
        )

    nonlinear_methods = packing.find_nonlinear_methods(rows, "coefficient_mse", "test_error")
    rows = [
        row
        for row in rows
        if row.measure == "test_error" or not packing.involves_methods(row, nonlinear_methods)
    ]
    table, nearby_details = [], []
    for row in map(_clip_proportion_interval, attach_theory(rows, compute_exact_value)):
        if row.measure != NEARBY_EXCESS_RISK.name:
            table.append(row)
            continue
        nearby_details.append(
            {
                **row.key,
                **{
                    column: getattr(row, column) for column in ("estimate", "low", "high", "theory")
                },
            }
        )
        if measure := _MEASURE_BY_MULTIPLE.get(row.key["multiple"]):
            table.append(replace(row, key=_strip_multiple(row.key), measure=measure))
    table.sort(key=lambda row: list(MEASURES).index(row.measure))
    implied_details = [
        {**path.key, "implied": value}
        for path in paths
        if (value := compute_implied_lambda(population, path.regression))
    ]
    examples = (outcome["example"].value for outcome in outcomes.values() if "example" in outcome)
    weight_details = [example for example in examples if example["method"] not in nonlinear_methods]
    details = {"around": nearby_details, "implied": implied_details, "weights": weight_details}
    return CellSummary(table, {**details, "constant_fit": _tabulate_zero_fit(population)})


def _tabulate_zero_fit(population: PriorPopulation) -> TableParts:
    """Return the exact errors of setting every weight to 0."""
    risk = population.p * compute_prior_variance(population.settings["prior"])
    second_moment = population.predictors.sd**2 + population.predictors.mean**2
    test_error = risk * second_moment + population.noise_rms**2
    return tabulate_measures({"coefficient_mse": risk, "test_error": test_error})


def _strip_multiple(key: RowKey) -> RowKey:
    return {column: value for column, value in key.items() if column != "multiple"}


def _clip_proportion_interval(row: Row) -> Row:
    """Clip the interval of a proportion to [0, 1], or to [−1, 1] for a paired difference."""
    if MEASURES.get(row.measure, NEARBY_EXCESS_RISK).unit != "share":
        return row
    lower_bound = 0 if row.reference is None else -1
    return replace(row, low=max(row.low, lower_bound), high=min(row.high, 1))
