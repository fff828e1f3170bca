"""Concatenation of a study's cell results into long tables, with verdicts."""

import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from simstat.aggregation import rerun_reasons
from simstat.aggregation.diagnostics import collect_diagnostics
from simstat.aggregation.requested_measures import check_requested_measures, define_user_measures
from simstat.core.cell import Cell, RowKey
from simstat.core.rows import MEASURE_COLUMNS
from simstat.execution.cell_result import CellResult, StoredRow
from simstat.execution.cell_runner import CellRunner
from simstat.execution.determinism_check import check_determinism
from simstat.execution.failures import extract_failures, summarise_failures
from simstat.execution.solve_runner import build_solution_tables, solve_study
from simstat.inference.counts import escape_labels, extract_labels
from simstat.inference.measure import Measure
from simstat.inference.performance import is_across_row
from simstat.inference.verdicts import assign_verdicts, classify_differences
from simstat.planning.plan import StudyPlan
from simstat.studies import registry
from simstat.study_results.comparisons import (
    build_batch_error_table,
    compare_rows,
    list_ranking_pairs,
)
from simstat.study_results.model import StudyResults
from simstat.study_results.rate_classification import classify_rejection_rates
from simstat.study_results.variance_decomposition import decompose_variance
from simstat.verification.history import record_finished_run


def build_study_results(study: StudyPlan) -> StudyResults:
    """Return the result tables of `study`, running any cells that are not cached."""
    with CellRunner(study.inputs) as runner:
        runner.run_cells(study.cell_plans)
        results_by_key = {plan.cache_key: runner.run_cell(plan) for plan in study.cell_plans}
        counts = [results_by_key[plan.cache_key].replications for plan in study.cell_plans]
        determinism_warnings = check_determinism(study.cell_plans, counts, runner.proxy)
        solved_study, solutions = solve_study(study, runner.run_cell)
        record_finished_run(study)
        study = solved_study
        cell_results = [
            results_by_key.get(plan.cache_key) or runner.run_cell(plan) for plan in study.cell_plans
        ]
        failures = chain.from_iterable(
            map(extract_failures, study.cell_plans, cell_results, strict=True)
        )
        failure_summaries = summarise_failures(list(failures), runner.proxy)
    rerun_reasons.save_snapshot(study)
    cells = study.cells
    factors = tuple(dict.fromkeys(column for cell in cells for column in cell.labels))
    rows = [row for result in cell_results for row in result.rows]
    key_columns = dict.fromkeys(column for row in rows for column in row.key)
    settings = tuple(column for column in key_columns if column not in ("method", "estimand"))
    label_columns = [*factors, *settings, "method", *({"estimand"} & key_columns.keys())]
    cell_rows = [
        (index, row)
        for index, (cell, result) in enumerate(zip(cells, cell_results, strict=True))
        for row in _sort_rows(cell, result)
    ]
    table = _build_long_table([(cells[index], row) for index, row in cell_rows], label_columns)
    unpaired_rows = [(index, row) for index, row in cell_rows if row.reference is None]
    is_paired = table["reference"].notna()
    differences = table.loc[is_paired, [*label_columns, "reference", *MEASURE_COLUMNS]]
    differences["comparison"] = classify_differences(differences["low"], differences["high"])
    details = _build_detail_tables(study, cell_results)
    if (coefficients := details.get("coefficients")) is not None:
        leading = [column for column in (*factors, "method", *settings) if column in coefficients]
        details["coefficients"] = coefficients[[*leading, *coefficients.columns.drop(leading)]]
    table = table.loc[~is_paired, [*label_columns, *MEASURE_COLUMNS]].reset_index(drop=True)
    if solutions:
        details |= {
            name: _concatenate_parts(parts)
            for name, parts in build_solution_tables(solutions).items()
        }
    elif not study.solve_spec and len(
        effect_table := decompose_variance(table, factors, ["method", *settings])
    ):
        details["effects"] = effect_table
    measures = _select_built_in_measures(study, rows)
    check_requested_measures(study, measures, table)
    can_pair = study.inputs.source.facts.get("paired", True)
    batch_errors = build_batch_error_table(
        table,
        [index for index, _ in unpaired_rows],
        [row.batch_errors if can_pair else b"" for _, row in unpaired_rows],
    )
    results = StudyResults(
        cells=cells,
        table=table,
        differences=differences.reset_index(drop=True),
        details=details,
        factors=factors,
        method_settings=settings,
        measures=measures | define_user_measures(study, measures),
        facts=study.inputs.source.facts,
        seed=study.seed,
        replications=[result.replications for result in cell_results],
        notes=[*determinism_warnings, *collect_diagnostics(study, cell_results, solutions)],
        goal=study.solve_spec.goal if study.solve_spec else None,
        elapsed_seconds=[result.seconds for result in cell_results],
        failure_summaries=failure_summaries,
        batch_errors=batch_errors,
        criteria=study.criteria,
        scenario_columns=tuple(c for c in study.scenario_columns if c in factors),
    )
    if not study.solve_spec:
        details |= _build_ranking_tables(results, [row.key for _, row in unpaired_rows])
    return replace(results, details=details, hypothesis=classify_rejection_rates(results))


def _select_built_in_measures(study: StudyPlan, rows: Sequence[StoredRow]) -> dict[str, Measure]:
    """Return the kind's measures, except those across estimands whose name a result key has."""
    other_names = {row.measure for row in rows if not is_across_row(row.key, row.measure)}
    return {
        name: measure
        for name, measure in registry.load_measures(study.inputs.kind_package).items()
        if not (measure.is_across_estimands and name in other_names)
    }


def _build_ranking_tables(results: StudyResults, keys: Sequence[RowKey]) -> dict[str, pd.DataFrame]:
    """Return the tables `rankings` and `ranking_pairs`, given the `keys` of `results.table`."""
    if (pairs := list_ranking_pairs(results)).empty:
        return {}
    rows, baseline_rows = results.table.loc[pairs["row"]], results.table.loc[pairs["baseline"]]
    differences = compare_rows(results, rows, baseline_rows).drop(columns="paired")
    rankings = rows.drop(columns=list(MEASURE_COLUMNS)).assign(
        reference=[_format_reference(keys[index]) for index in pairs["baseline"]],
        measure=rows["measure"].to_numpy(),
        **{name: differences[name].to_numpy() for name in differences},
    )
    return {"rankings": rankings.reset_index(drop=True), "ranking_pairs": pairs}


def _build_long_table(
    rows: Sequence[tuple[Cell, StoredRow]], label_columns: Sequence[str]
) -> pd.DataFrame:
    table = pd.DataFrame.from_records([row for _, row in rows], columns=StoredRow._fields)
    p_values, distances = table[["p_value", "distance"]].to_numpy(float).T
    verdict = assign_verdicts(p_values, distances, table["unstable"].to_numpy(bool))
    reference = [row.reference and _format_reference(row.reference) for _, row in rows]
    table = table.assign(verdict=verdict, reference=reference)[["reference", *MEASURE_COLUMNS]]
    for name in label_columns:
        table[name] = _build_column(
            [row.key.get(name, cell.labels.get(name)) for cell, row in rows]
        )
    return table


def _sort_rows(cell: Cell, result: CellResult) -> list[StoredRow]:
    """Sort a cell's rows by method, then by the first appearance of their key."""
    method_order = {name: i for i, name in enumerate(dict.fromkeys(m.name for m in cell.methods))}
    key_order: dict[frozenset[tuple[str, Any]], int] = {}

    def get_sort_key(row: StoredRow) -> tuple[int, int]:
        key_index = key_order.setdefault(frozenset(row.key.items()), len(key_order))
        return method_order.get(row.key.get("method", ""), len(method_order)), key_index

    return sorted(result.rows, key=get_sort_key)


def _format_reference(key: RowKey) -> str:
    levels = [f"{k} = {v}" for k, v in key.items() if k not in ("method", "estimand")]
    return f"{key['method']} ({', '.join(levels)})" if levels else str(key["method"])


def _build_column(values: Sequence[Any]) -> pd.Series:
    """Return `values` as a Series, with None as NaN so that numbers stay numeric."""
    return pd.Series([np.nan if value is None else value for value in values])


def _build_detail_tables(
    study: StudyPlan, cell_results: Sequence[CellResult]
) -> dict[str, pd.DataFrame]:
    parts: dict[str, list[Mapping[str, Any]]] = {}
    for cell_number, (cell, result) in enumerate(zip(study.cells, cell_results, strict=True), 1):
        for name, fragments in result.details.items():
            for part in fragments:
                labels, replay = cell.labels, {}
                if name == "failures":
                    labels = escape_labels(labels)
                    replay = _build_replay_column(study, cell_number, part)
                parts.setdefault(name, []).append({**labels, **part, **replay})
    return {name: _concatenate_parts(fragments) for name, fragments in parts.items()}


def _build_replay_column(
    study: StudyPlan, cell_number: int, failure: Mapping[str, Any]
) -> dict[str, str]:
    """Return the command that reproduces the first such `failure` of a user method."""
    if failure.get("method") not in study.inputs.source.methods:
        return {}
    argv = ["--cell", str(cell_number), "--method", failure["method"]]
    method = next(
        m for m in study.cell_plans[cell_number - 1].cell.methods if m.name == failure["method"]
    )
    labels = extract_labels(failure)
    for setting, column in method.columns.items():
        argv += ["--set", f"{setting}={labels[column]}"] if column in labels else []
    argv += ["--replication", str(failure["first"])]
    argv += [word for override in study.overrides for word in ("--override", override)]
    return {"replay": f"{study.replay_command} {shlex.join(argv)}"}


def _concatenate_parts(parts: Iterable[Mapping[str, Any]]) -> pd.DataFrame:
    """Build one DataFrame from many small `parts`, without a DataFrame for each."""
    columns: dict[str, list[Any]] = {}
    row_count = 0
    for part in parts:
        arrays = {
            k: v
            for k, v in part.items()
            if isinstance(v, list | tuple | range) or getattr(v, "shape", None)
        }
        length = len(next(iter(arrays.values()))) if arrays else 1
        for name, value in part.items():
            column = columns.setdefault(name, [])
            column += [None] * (row_count - len(column))
            if name in arrays:
                column += value.tolist() if isinstance(value, np.ndarray) else value
            else:
                column += [value] * length
        row_count += length
    return pd.DataFrame(
        {k: _build_column(v + [None] * (row_count - len(v))) for k, v in columns.items()}
    )
