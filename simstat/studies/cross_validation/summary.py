"""The summary of a simulated cell: its defined rows with their theory, and its details."""

from collections.abc import Mapping, Sequence

from simstat.core.cell import Cell, MethodGroup
from simstat.core.rows import Accumulators, CellSummary, Row, attach_theory, tabulate_measures
from simstat.methods.base import packing
from simstat.methods.base.paths import merge_details
from simstat.populations.constant_fit import compute_constant_errors
from simstat.populations.multivariate import SELECTION_MEASURES
from simstat.studies.cross_validation import selection
from simstat.studies.cross_validation.criteria import DF_CRITERIA
from simstat.studies.cross_validation.measures import RULE_PHRASES
from simstat.studies.cross_validation.simulated_data import CrossValidationSimulator
from simstat.studies.cross_validation.theory import create_theory_lookup

_RULE_SUFFIXES = tuple(f"_{rule}" for rule in RULE_PHRASES)
_COEFFICIENT_MEASURES = ("nonzero", "relative_risk", *SELECTION_MEASURES)
_SHARED_DETAILS = ("sample", "truth")  # identical for all methods


def summarise_cell(
    cell: Cell, outcomes: Mapping[MethodGroup, Accumulators], rows: Sequence[Row]
) -> CellSummary:
    """Remove undefined `rows`, attach theory, and collect the detail tables."""
    simulator = CrossValidationSimulator(cell)
    searches = {
        simulator.get_search(method_group): outcome for method_group, outcome in outcomes.items()
    }
    untuned_keys = [search.key for search in searches if not search.settings]
    nonlinear_methods = packing.find_nonlinear_methods(rows, "nonzero", "train_error")

    def is_undefined(row: Row) -> bool:
        if row.measure.startswith(_COEFFICIENT_MEASURES) and packing.involves_methods(
            row, nonlinear_methods
        ):
            return True
        if row.measure.endswith(_RULE_SUFFIXES) and not row.reference and row.key in untuned_keys:
            return True
        return row.measure in DF_CRITERIA and not row.replications  # the fit interpolates

    measure_order = {name: i for i, name in enumerate(dict.fromkeys(row.measure for row in rows))}
    defined_rows = sorted(
        (r for r in rows if not is_undefined(r)), key=lambda row: measure_order[row.measure]
    )
    frequencies = [
        part
        for search, outcome in searches.items()
        for part in selection.iter_selection_frequencies(search, outcome)
    ]
    first_details = merge_details(
        (outcome["first"].value for outcome in searches.values()), _SHARED_DETAILS
    )
    details = {"choices": frequencies, "paths": [], **first_details}
    details["constant_fit"] = tabulate_measures(
        compute_constant_errors(simulator.population, simulator.task.has_intercept)
    )
    grids = [grid for search in searches for grid in search.grids]
    get_theory = create_theory_lookup(simulator.population, simulator.task, grids)
    return CellSummary(list(attach_theory(defined_rows, get_theory)), details)
