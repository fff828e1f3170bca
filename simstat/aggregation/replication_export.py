"""Streaming export of a study's replications to one Parquet file."""

import pickle
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
lazy import pyarrow as pa
lazy import pyarrow.parquet as pq

from simstat.cache import store
from simstat.core.cell import RowKey
from simstat.execution.block_runner import BlockRunner
from simstat.execution.cell_runner import CellRunner
from simstat.execution.solve_runner import solve_study
from simstat.planning.plan import StudyPlan

_ROW_GROUP_SIZE = 100_000


def export_replications(study: StudyPlan, path: Path) -> None:
    """Write every replication of `study` to `path`, atomically."""
    with store.write_atomically(path) as temporary_path, CellRunner(study.inputs) as runner:
        _write_parquet(solve_study(study, runner.run_cell)[0], runner, temporary_path)


def _write_parquet(study: StudyPlan, runner: CellRunner, path: Path) -> None:
    keys = [{**cell.labels, **method.key} for cell in study.cells for method in cell.methods]
    labels = _build_label_table(keys)
    # A column may first appear in a late block, and Parquet needs the full schema before writing.
    with tempfile.TemporaryFile(dir=path.parent) as spool:
        schemas = []
        for label_indices, records in _iter_row_groups(study, runner):
            pickle.dump((label_indices, records), spool, protocol=5)
            schemas.append(records.schema)
        spool.seek(0)
        record_schema = pa.unify_schemas(schemas, promote_options="permissive")
        names = [f"setting.{n}" if n in record_schema.names else n for n in labels.column_names]
        schema = pa.schema([*labels.rename_columns(names).schema, *record_schema])
        dictionary_columns = [f.name for f in schema if f.name in names or f.type == pa.string()]
        with pq.ParquetWriter(path, schema, use_dictionary=dictionary_columns) as writer:
            for _ in schemas:
                label_indices, records = pickle.load(spool)
                records = _concatenate_tables([record_schema.empty_table(), records])
                columns = [*labels.take(label_indices).columns, *records.columns]
                writer.write_table(pa.table(columns, schema=schema))


def _iter_row_groups(study: StudyPlan, cell_runner: CellRunner) -> Iterator[tuple[Any, Any]]:
    """Yield the records in row groups, after the index of each row's (cell, method) pair."""
    indices: list[int] = []
    tables: list[Any] = []

    def build_row_group() -> tuple[Any, Any]:
        label_indices = np.repeat(indices, [len(table) for table in tables])
        return label_indices, _concatenate_tables(tables).combine_chunks()

    row_count = 0
    for index, records in _iter_record_tables(study, cell_runner):
        if row_count >= _ROW_GROUP_SIZE:
            yield build_row_group()
            indices, tables, row_count = [], [], 0
        indices.append(index)
        tables.append(records)
        row_count += len(records)
    yield build_row_group()


def _iter_record_tables(study: StudyPlan, cell_runner: CellRunner) -> Iterator[tuple[int, Any]]:
    """Yield each table of records, with the index of its (cell, method) pair."""
    offset, proxy = 0, cell_runner.proxy
    assert proxy.kind.replication_export is not None
    for cell_plan in study.cell_plans:
        result = cell_runner.run_cell(cell_plan)
        runner = BlockRunner(cell_plan, result.replications, proxy)
        for block in cell_plan.list_blocks(0, result.replications):
            get_results = runner.load_call_results(block, cell_plan.cell.methods).__getitem__
            tables = proxy.kind.replication_export.build_tables(
                block, proxy.content, result.details, get_results
            )
            yield from enumerate(tables, offset)
        offset += len(cell_plan.cell.methods)


def _concatenate_tables(tables: Sequence[Any]) -> Any:
    return pa.concat_tables(tables, promote_options="permissive")


def _build_label_table(keys: Sequence[RowKey]) -> Any:
    columns = {}
    for name in dict.fromkeys(name for key in keys for name in key):
        values = [key.get(name) for key in keys]
        try:
            columns[name] = pa.array(values)
        except pa.ArrowException, OverflowError:  # the factor's levels mix numbers and strings
            columns[name] = pa.array([None if value is None else str(value) for value in values])
    return pa.table(columns)
