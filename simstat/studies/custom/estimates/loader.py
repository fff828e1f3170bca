"""Replications from another program's file, grouped by cell and method and paired by id."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from simstat.core.cell import Array, Block
from simstat.core.hashing import hash_json
from simstat.core.kind import Source
from simstat.core.rows import Row
from simstat.inference.intervals import iter_rate_rows
from simstat.inference.measure import FAILURE_RATE
from simstat.studies.custom.estimates.column_mapping import iter_column_names
from simstat.studies.custom.estimates.long_format import LongForm, split_by_code
from simstat.studies.custom.estimates.validation import validate_long_form
from simstat.studies.custom.replication_table import (
    MethodBlock,
    build_replication_table,
    build_text_column,
)

if TYPE_CHECKING:
    from simstat.data.table import Column

MISSING_ROW_REASON = "no row in the file"


@dataclass(frozen=True)
class ImportedSeries:
    """One method's rows for one estimand, sorted by id."""

    indices: Array  # indices into the cell's replications
    fields: Mapping[str, Array]
    truth: Array | None


@dataclass(frozen=True)
class ImportedCell:
    """The replication ids of one cell, and its series by method and estimand."""

    ids: Sequence[str] | None
    methods: Mapping[str, Mapping[str | None, ImportedSeries]]


def build_imported_tables(block: Block, imported_cells: Sequence[ImportedCell]) -> list[Any]:
    """Return the replication table of `block` for each method of its cell."""
    imported_cell = imported_cells[block.cell.settings["scenario"]]
    methods = (imported_cell.methods[method.name] for method in block.cell.methods)
    if imported_cell.ids is None:
        return [_build_unpaired_table(block, estimands) for estimands in methods]
    return [_build_paired_table(block, estimands, imported_cell.ids) for estimands in methods]


def _build_paired_table(
    block: Block, estimands: Mapping[str | None, ImportedSeries], ids: Sequence[str]
) -> Any:
    table = build_replication_table([_build_method_block(block, estimands)], block.cell.labels)
    id_by_row = {row: ids[block.start + row // len(estimands)] for row in range(len(table))}
    return table.add_column(1, "id", build_text_column(id_by_row, len(table)))


def _build_unpaired_table(block: Block, estimands: Mapping[str | None, ImportedSeries]) -> Any:
    """Return only the rows in the file: without ids, no other attempt can be inferred."""
    sizes = {
        n: min(block.size, len(series.indices) - block.start) for n, series in estimands.items()
    }
    method_blocks = [
        _build_method_block(replace(block, size=size), {name: estimands[name]})
        for name, size in sizes.items()
        if size > 0
    ]
    return build_replication_table(method_blocks, block.cell.labels)


def _build_method_block(
    block: Block, estimands: Mapping[str | None, ImportedSeries]
) -> MethodBlock:
    groups, truth, is_absent = {}, {}, np.ones(block.size, dtype=bool)
    for name, series in estimands.items():
        rows = slice(*np.searchsorted(series.indices, [block.start, block.start + block.size]))
        block_indices = series.indices[rows] - block.start
        groups[name] = {
            k: _scatter_values(v[rows], block_indices, block.size) for k, v in series.fields.items()
        }
        if series.truth is not None:
            truth[name] = _scatter_values(series.truth[rows], block_indices, block.size)
        is_absent[block_indices] = False
    failures = dict.fromkeys(np.flatnonzero(is_absent).tolist(), MISSING_ROW_REASON)
    return MethodBlock(block, groups, truth, None, failures, {})


def _scatter_values(values: Array, indices: Array, size: int) -> Array:
    """Return an array of length `size` with `values` at `indices` and NaN elsewhere."""
    result = np.full(size, np.nan)
    result[indices] = values
    return result


def adapt_row_to_file(row: Row, imported_cell: ImportedCell) -> Row:
    """Return `row` with influential replications identified by their ids in the file.

    If the file has no ids, correct the counts to the method's number of rows instead.
    """
    if imported_cell.ids is None:
        series = imported_cell.methods[row.key["method"]].get(row.key.get("estimand"))
        return row if series is None else _correct_failure_count(row, len(series.indices))
    if row.instability is None:
        return row
    influential_ids = tuple(
        imported_cell.ids[number - 1] for number in row.instability.influential_replications
    )
    return replace(
        row, instability=replace(row.instability, influential_replications=influential_ids)
    )


def _correct_failure_count(row: Row, row_count: int) -> Row:
    """Return `row` with its failures counted among `row_count` replications.

    Accumulators extend to the cell's longest method, and count the excess as failures.
    """
    if row.measure != FAILURE_RATE.name:
        return replace(row, failures=min(row.failures, row_count - row.replications))
    successes = round((1 - row.estimate) * row.replications)
    rate = np.array([1 - successes / row_count])
    return next(iter_rate_rows([row.key], row.measure, rate, np.array([row_count]), row_count))


def load_estimates(spec: Mapping[str, Any]) -> Source:
    """Read and validate the estimates file that `spec` describes."""
    from simstat.data.table import read_table
    from simstat.data.table_source import describe_table

    expected_column = next(iter_column_names(spec["columns"].get("estimate")), None)
    table = read_table(spec["data"], expected_column, detect_subtotals=False)
    long_form = LongForm(table, spec)
    validate_long_form(long_form, spec)
    imported_cells, cell_facts = zip(*_iter_cells(long_form), strict=True)
    notes = [
        f"'{name}' was taken as `{key}` by its name."
        for key, name in long_form.mapping.inferred_columns.items()
    ]
    notes += long_form.notes
    if long_form.ids is None and any(map(_has_unequal_row_counts, imported_cells)):
        notes.append(
            "Some methods or estimands have fewer rows than others. Without ids each is judged on "
            "its own rows, and a failure that left no row is not counted."
        )
    facts = {
        "table": describe_table(table, long_form.roles, notes=notes),
        "cells": cell_facts,
        "methods": long_form.methods,
        "truth_varies": any(
            _has_varying_truth(series)
            for imported_cell in imported_cells
            for estimands in imported_cell.methods.values()
            for series in estimands.values()
        ),
        "paired": long_form.ids is not None,
    }
    content_hash = hash_json(list(table.files.items()), spec)
    return Source(imported_cells, table.files, content_hash, facts, table.dependencies)


def _has_unequal_row_counts(imported_cell: ImportedCell) -> bool:
    return (
        len(
            {
                len(series.indices)
                for estimands in imported_cell.methods.values()
                for series in estimands.values()
            }
        )
        > 1
    )


def _has_varying_truth(series: ImportedSeries) -> bool:
    return series.truth is not None and len(np.unique(series.truth[~np.isnan(series.truth)])) > 1


def _iter_cells(long_form: LongForm) -> Iterator[tuple[ImportedCell, dict[str, Any]]]:
    """Yield each cell of the file, with its labels, methods and replication count."""
    order = np.lexsort(
        (long_form.id_codes, long_form.estimand_codes, long_form.method_codes, long_form.cell_codes)
    )
    for rows in split_by_code(order, long_form.cell_codes):
        # `unique` uses slow hashing.
        ids, methods = np.unique_counts(long_form.id_codes[rows]).values, {}
        for method_rows in split_by_code(rows, long_form.method_codes):
            methods[long_form.methods[long_form.method_codes[method_rows[0]]]] = {
                long_form.estimands[long_form.estimand_codes[series_rows[0]]]: _extract_series(
                    long_form, series_rows, ids
                )
                for series_rows in split_by_code(method_rows, long_form.estimand_codes)
            }
        replication_count = 1 + max(
            int(series.indices[-1])
            for estimands in methods.values()
            for series in estimands.values()
        )
        if long_form.ids is not None and len(methods) > 1 and len(rows) == len(ids) > len(methods):
            message = "no two methods share an id, so it does not name the data sets."
            raise long_form.table.create_error(("columns", "replication"), message)
        labels = {
            name: _get_factor_level(column, long_form.file_rows[rows[0]])
            for name, column in long_form.factors.items()
        }
        id_labels = None if long_form.ids is None else [long_form.ids[i] for i in ids.tolist()]
        facts = {"labels": labels, "methods": list(methods), "replications": replication_count}
        yield ImportedCell(id_labels, methods), facts


def _extract_series(long_form: LongForm, rows: Array, ids: Array) -> ImportedSeries:
    """Return the series at `rows`. Raise an error if an id occurs twice."""
    indices = (
        np.searchsorted(ids, long_form.id_codes[rows]) if long_form.ids else np.arange(len(rows))
    )
    if (duplicates := np.flatnonzero(np.diff(indices) == 0)).size:
        first, second = (
            long_form.table.format_row_location(long_form.file_rows[entry])
            for entry in rows[duplicates[0] : duplicates[0] + 2]
        )
        unused_columns = [c.name for c in long_form.table.columns if c.name not in long_form.roles]
        unused_suffix = f" (not in use: {', '.join(unused_columns[:10])})" if unused_columns else ""
        raise long_form.table.create_error(
            ("columns", "replication"),
            f"{first} and {second} have the same method and replication. Remove one, or name "
            f"the column that tells them apart under `factors` or `columns`{unused_suffix}.",
        )
    truth = long_form.truth
    if isinstance(truth, dict):
        truth = truth.get(long_form.estimands[long_form.estimand_codes[rows[0]]])
    if truth is not None:
        truth = np.broadcast_to(truth, long_form.table.row_count)[long_form.file_rows[rows]].astype(
            float
        )
    fields = {name: values[rows] for name, values in long_form.fields.items()}
    return ImportedSeries(
        indices, {k: v for k, v in fields.items() if not np.isnan(v).all()}, truth
    )


def _get_factor_level(column: Column, row: int) -> Any:
    value = float(column.values[row])
    if column.levels:
        return column.format_value(value)
    return int(value) if value.is_integer() and abs(value) < 2**53 else value
