"""The results of one block as arrays of shape (estimands, methods, replications)."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from simstat.core.cell import Array, Block, Cell, RowKey
from simstat.core.errors import SimstatError
from simstat.studies.custom.replication_table import ReplicationTable

Estimand = str | float | None  # a number under `estimand_axis`, and None if it has no name


def parse_estimand(cell: Cell, name: str | None) -> Estimand:
    """Return the label of the estimand `name`, which is a number under `estimand_axis`."""
    if name is None or (axis := cell.settings.get("estimand_axis")) is None:
        return name
    try:
        value = float(name)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise SimstatError(
            f"estimand_axis is {axis}, so each estimand's name must be a number, but one is "
            f"'{name}'. Name each estimand by its {axis}, or remove estimand_axis."
        )
    return int(value) if value.is_integer() else value


def build_row_keys(cell: Cell, estimand: Estimand) -> list[RowKey]:
    """Return the key of each method of `cell` for `estimand`."""
    labels = {} if estimand is None else {"estimand": estimand}
    return [{**method.key, **labels} for method in cell.methods]


@dataclass(frozen=True)
class AlignedResults:
    """The results of K methods for E estimands in R replications. A missing value is NaN."""

    estimands: Sequence[Estimand]
    fields: Mapping[str, Array]  # (E, K, R) for each returned key
    truth: Array  # (E, K, R)
    is_failed: Array  # (E, K, R)
    is_reported: Array  # (E, K)
    omits_estimand: Array  # (E, K); the method has successes, but never reports the estimand

    @classmethod
    def from_tables(cls, block: Block, tables: Sequence[ReplicationTable]) -> Self:
        """Align the replication table of each method. Estimands are in order of appearance."""
        labels = [[parse_estimand(block.cell, n) for n in table.estimands] for table in tables]
        estimands = list(dict.fromkeys(label for names in labels for label in names))
        index_by_estimand = {estimand: index for index, estimand in enumerate(estimands)}
        shape = (len(estimands), len(tables), block.size)
        fields: dict[str, Array] = {}
        truth, is_failed = np.full(shape, np.nan), np.ones(shape, dtype=bool)
        is_reported = np.zeros(shape[:2], dtype=bool)
        for k, (table, names) in enumerate(zip(tables, labels, strict=True)):
            if len({*names}) < len(names):
                raise SimstatError(
                    "Under estimand_axis, two estimands' names are the same number, as with 1 and "
                    "1.0. Use one spelling in the truth and in every method's results."
                )
            indices = np.array([index_by_estimand[name] for name in names], dtype=int)
            rows: Any = indices[table.estimand_codes], k, table.replication - block.start - 1
            is_reported[indices, k], is_failed[rows] = True, table.is_failed
            if table.truth is not None:
                truth[rows] = table.truth
            for name, values in table.fields.items():
                if name not in fields:
                    fields[name] = np.full(shape, np.nan)
                fields[name][rows] = values
        # An exception produces a row without an estimand, which does not show which estimands the
        # method reports.
        if (unnamed_index := index_by_estimand.get(None)) is not None:
            is_reported[unnamed_index] = ~is_failed[unnamed_index].all(axis=1)
        omits_estimand = ~is_reported & ~is_failed.all(axis=(0, 2))
        for values in fields.values():
            values[is_failed] = np.nan
        return cls(estimands, fields, truth, is_failed, is_reported, omits_estimand)

    def select_estimands(self, indices: slice | Array) -> Self:
        """Return the results of the estimands at `indices`."""
        return type(self)(
            np.array(self.estimands, dtype=object)[indices].tolist(),
            {name: values[indices] for name, values in self.fields.items()},
            self.truth[indices],
            self.is_failed[indices],
            self.is_reported[indices],
            self.omits_estimand[indices],
        )

    @cached_property
    def has_any_failure(self) -> Array:
        """(E, R) whether a method that reports the estimand failed in the replication."""
        return (self.is_failed & ~self.omits_estimand[..., None]).any(axis=1)

    @cached_property
    def series_fields(self) -> dict[str, Array]:
        """`fields` with a row for each estimand and method: (E K, R)."""
        return {name: flatten_series(values) for name, values in self.fields.items()}


def flatten_series(values: Array) -> Array:
    """Reshape `values` from (E, K, R) to (E K, R)."""
    return values.reshape(-1, values.shape[-1])
