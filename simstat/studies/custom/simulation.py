"""Simulation hooks for both sources of replications: user code and a results file."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np

from simstat import usercode
from simstat.core.cell import Block, Cell, Method, MethodGroup, RowKey
from simstat.core.hashing import hash_file
from simstat.core.kind import (
    SCORING_ROLE,
    Kind,
    ReplicationExport,
    Simulator,
    Source,
    group_together,
)
from simstat.core.rows import (
    MEASURE_COLUMNS,
    Accumulators,
    CellSummary,
    Row,
    TableParts,
    attach_theory,
)
from simstat.core.values import BlockValues, CallResults
from simstat.inference.counts import FirstValueAccumulator
from simstat.inference.performance import is_across_row
from simstat.studies.custom import program
from simstat.studies.custom.across_estimands import AcrossAccumulator
from simstat.studies.custom.aligned_results import parse_estimand
from simstat.studies.custom.arguments import get_call_inputs, get_method_arguments
from simstat.studies.custom.calls import build_call_tables, create_calls
from simstat.studies.custom.estimates import loader
from simstat.studies.custom.performance import (
    DISTRIBUTIONS,
    PerformanceAccumulator,
    ReplicationSample,
    accumulate_block,
)
from simstat.studies.custom.signatures import inspect_signature
from simstat.studies.custom.truth import (
    TRUE_VALUES,
    add_truth_error,
    compute_cell_truth,
    probe_truth,
)
from simstat.studies.custom.user_measures import iter_user_measure_rows


def load_source(spec: Mapping[str, Any]) -> Source:
    """Load the user code or the results file that `spec` describes."""
    if spec["kind"] == "custom":
        source = program.load_program(spec)
        has_cell_truth = SCORING_ROLE in source.roles and not source.facts["truth_varies"]
        return replace(source, probes={SCORING_ROLE: probe_truth} if has_cell_truth else {})
    source = loader.load_estimates({key: value for key, value in spec.items() if key != "measures"})
    facts = program.find_user_measures(spec["measures"])
    # An edit to one of these files may add a function.
    files = {item["file"]: hash_file(item["file"]) for item in spec["measures"].values()}
    source = replace(source, files={**files, **source.files}, facts={**source.facts, **facts})
    return usercode.attach_user_code(source, {}, conclusion=list(facts["measures"].values()))


def build_replication_tables(
    block: Block,
    content: Any,
    details: Mapping[str, TableParts],
    get_call_results: Callable[[Method], CallResults],
) -> Sequence[Any]:
    """Return the replication table of `block` for each method of its cell."""
    cell = block.cell
    if cell.settings["kind"] != "custom":
        return loader.build_imported_tables(block, content)
    cell_truth = (
        details[TRUE_VALUES] if TRUE_VALUES in details else compute_cell_truth(cell, content)
    )
    return build_call_tables(block, cell_truth, get_call_results)


def create_simulator(cell: Cell, content: Any) -> Simulator:
    """Return the simulator of `cell`.

    All methods form one group, because they are also compared on their common successes.
    """
    cell_truth = compute_cell_truth(cell, content) if cell.settings["kind"] == "custom" else []

    def simulate_block(
        block: Block,
        method_groups: Sequence[MethodGroup],
        get_call_results: Callable[[Method], CallResults],
    ) -> list[BlockValues]:
        accumulators = accumulate_block(
            block,
            build_replication_tables(block, content, {TRUE_VALUES: cell_truth}, get_call_results),
        )
        return [
            BlockValues(
                {}, accumulators={**accumulators, TRUE_VALUES: FirstValueAccumulator(cell_truth)}
            )
        ]

    return simulate_block


def summarise_cell(
    cell: Cell,
    content: Any,
    accumulators_by_group: Mapping[MethodGroup, Accumulators],
    _: Sequence[Row],
) -> CellSummary:
    """Return the rows and details of `cell`, including user measures and theory."""
    (accumulators,) = accumulators_by_group.values()
    replication_count, cell_truth = accumulators["count"].total, accumulators[TRUE_VALUES].value
    across = [item for item in accumulators.values() if isinstance(item, AcrossAccumulator)]
    across_rows = [row for item in across for row in item.iter_measure_rows(replication_count)]
    performances = [
        item.pad_with_failures(cell, replication_count)
        for item in accumulators.values()
        if isinstance(item, PerformanceAccumulator)
    ]
    samples, keys = _select_reported_series(performances)
    rows = [
        row
        for performance in performances
        for row in performance.compute_measure_rows({row.measure for row in across_rows})
        if all(key is None or frozenset(key.items()) in keys for key in (row.key, row.reference))
    ]
    rows = [row for row in (*rows, *across_rows) if row.measure not in cell.settings["measures"]]
    rows += iter_user_measure_rows(cell, performances)
    if cell.settings["kind"] == "custom":
        records = [{**r, "estimand": parse_estimand(cell, r["estimand"])} for r in cell_truth]
        rows = add_truth_error(cell, rows, records)
        rows = list(attach_theory(rows, _create_theory_lookup(cell, content)))
    else:
        imported_cell = content[cell.settings["scenario"]]
        methods = {
            method: {parse_estimand(cell, name): series for name, series in estimands.items()}
            for method, estimands in imported_cell.methods.items()
        }
        imported_cell = replace(imported_cell, methods=methods)
        rows = [loader.adapt_row_to_file(row, imported_cell) for row in rows]
    common_rows = [row for performance in performances for row in performance.compute_common_rows()]
    common_rows += (row for item in across if item.common for row in item.common.compute_rows())
    columns = [name for name in MEASURE_COLUMNS if name not in ("theory", "verdict", "failures")]
    details = {
        "common": [
            {**row.key, **{name: getattr(row, name) for name in (*columns, "batch_errors")}}
            for row in common_rows
            if row.replications and row.reference is None and row.measure != "failure_rate"
        ],
        "samples": [{"sample": sample} for sample in samples],
        "tests": [r for s in samples for r in s.iter_test_records(cell.facts["truth_varies"])],
        TRUE_VALUES: cell_truth,
        **accumulators[DISTRIBUTIONS].value,
    }
    return CellSummary(rows, details)


def _select_reported_series(
    performances: Sequence[PerformanceAccumulator],
) -> tuple[list[ReplicationSample], set[frozenset[tuple[str, Any]]]]:
    """Return the samples of the reported estimands, and the items of the keys that get rows.

    A method that reported no estimand gets rows for all, which count its failures.
    """
    samples = [sample for performance in performances for sample in performance.samples]
    is_reported = np.concatenate([performance.is_reported for performance in performances])
    indices = np.flatnonzero(is_reported.any(axis=1)).tolist() or [0]
    is_included = is_reported | ~is_reported.any(axis=0)
    return [samples[i] for i in indices], {
        frozenset(key.items()) for i in indices for key in compress(samples[i].keys, is_included[i])
    }


def _create_theory_lookup(
    cell: Cell, user_program: program.UserProgram
) -> Callable[[RowKey, str], float | None]:
    """Return a function that evaluates the user's `theory` for a row key and a measure."""
    theory = user_program.find_role_function("theory")
    if theory is None:
        return lambda key, measure: None
    theory_signature = inspect_signature(theory)

    def evaluate_theory(key: RowKey, measure: str) -> float | None:
        method = next(m for m in cell.methods if m.key.items() <= key.items())
        row_arguments = {"method": method.name, "measure": measure, "estimand": key.get("estimand")}
        available_arguments = (
            cell.settings["factors"] | get_method_arguments(method) | row_arguments
        )
        try:
            # Settings that belong to other methods are passed as None.
            value = theory(
                **dict.fromkeys(theory_signature.required)
                | theory_signature.select_arguments(available_arguments)
            )
            return None if value is None else float(value)
        except (Exception, SystemExit) as error:
            # A theory that looks up or parses `estimand` need not know the value `all`.
            is_lookup_error = isinstance(error, LookupError | ValueError | TypeError)
            takes_estimand = theory_signature.accepts_argument("estimand")
            if is_lookup_error and takes_estimand and is_across_row(key, measure):
                return None
            raise usercode.build_fatal_error(
                "theory", {**cell.labels, **row_arguments}, error
            ) from error

    return evaluate_theory


KIND = Kind(
    create_simulator,
    summarise_cell,
    load_source,
    group_together,
    create_calls,
    ReplicationExport(get_call_inputs, build_replication_tables),
)
