"""Propagation of instability to derived rows, robust alternatives, and instability records."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from simstat.core.cell import RowKey
from simstat.core.rows import Instability, Row
from simstat.inference.measure import Measure

_MAX_LISTED_REPLICATIONS = 20

_RowId = tuple[frozenset[tuple[str, Any]], str, bool]  # key, measure, and whether it is paired


def _make_row_id(key: RowKey, measure: str, is_paired: bool = False) -> _RowId:
    return frozenset(key.items()), measure, is_paired


def propagate_instability(rows: Sequence[Row], measures: Mapping[str, Measure]) -> list[Row]:
    """Return `rows`, marking each one that derives from an unstable row as unstable.

    A row with an MCSE of 0 is unchanged.
    """
    # Iterate, because some rows depend on paired differences, which depend on rows that may
    # themselves be derived.
    for _ in range(3):
        instabilities = {
            _make_row_id(r.key, r.measure, bool(r.reference)): r.instability
            for r in rows
            if r.instability
        }
        if instabilities:
            rows = [_inherit_instability(row, instabilities, measures) for row in rows]
    return list(rows)


def _inherit_instability(
    row: Row, instabilities: Mapping[_RowId, Instability], measures: Mapping[str, Measure]
) -> Row:
    if row.instability or row.mcse == 0:
        return row
    for row_id in _list_source_ids(row, measures):
        if row_id in instabilities:
            return replace(row, instability=replace(instabilities[row_id], cause="derived"))
    return row


def _list_source_ids(row: Row, measures: Mapping[str, Measure]) -> list[_RowId]:
    if row.reference:
        return [_make_row_id(row.key, row.measure), _make_row_id(row.reference, row.measure)]
    if (measure := measures.get(row.measure)) is None:
        return []
    return [
        _make_row_id(row.key, name, measure.depends_on_differences) for name in measure.depends_on
    ]


def add_robust_rows(rows: Sequence[Row], requested_measures: Collection[str] = ()) -> list[Row]:
    """Return `rows`, followed by any missing robust alternative to an unstable row.

    The other methods get the same robust measure, so that they remain comparable. An alternative
    in `requested_measures` is added for stable rows too.
    """
    unstable_measures = {(row.measure, row.key.get("estimand")) for row in rows if row.instability}
    affected_rows = [
        row
        for row in rows
        if (row.measure, row.key.get("estimand")) in unstable_measures
        or (row.robust_alternative and row.robust_alternative.measure in requested_measures)
    ]
    existing_ids = {_make_row_id(row.key, row.measure) for row in rows} if affected_rows else set()
    robust_rows = []
    for row in (row for row in affected_rows if not math.isnan(row.estimate)):
        if (
            row.robust_alternative
            and (row_id := _make_row_id(row.key, row.robust_alternative.measure))
            not in existing_ids
        ):
            existing_ids.add(row_id)
            robust_rows.append(replace(row.robust_alternative.compute(), key=row.key))
    return [*rows, *robust_rows]


def iter_instability_records(rows: Sequence[Row]) -> Iterator[dict[str, Any]]:
    """Yield the detail table `unstable`: each row's cause and influential replications."""
    for row in rows:
        if row.instability:
            reference_column = {"reference": row.reference["method"]} if row.reference else {}
            yield {
                **row.key,
                **reference_column,
                "measure": row.measure,
                **_describe_instability(row.instability),
            }


def _describe_instability(instability: Instability) -> dict[str, Any]:
    listed_ids = [
        *map(str, instability.influential_replications[:_MAX_LISTED_REPLICATIONS]),
        *(["…"] if instability.influential_replications[_MAX_LISTED_REPLICATIONS:] else []),
    ]
    return {
        "cause": instability.cause,
        "influential_count": len(instability.influential_replications),
        "share": instability.influence_fraction,
        "replication_ids": ", ".join(listed_ids),
    }
