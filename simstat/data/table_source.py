"""Shared code of the kinds that run on a user's table. Planning imports it, so it is light.

Such a study gets its source specification from `DataSettings`, and its `Kind` uses
`load_source`.
"""

import hashlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from math import log10
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from simstat.core.cell import Cell
from simstat.core.errors import ConfigIssue
from simstat.core.hashing import hash_json
from simstat.core.kind import Source
from simstat.data.dataset import Dataset, count_test_rows
from simstat.data.groups import draw_test_groups

if TYPE_CHECKING:
    from simstat.data.table import Table


class SplitCounts(NamedTuple):
    """The dimensions of a cell on a user's table."""

    row_count: int  # training and test rows
    train_count: int
    test_count: int
    term_count: int  # at the cell's degree, without the intercept
    train_group_count: int | None  # groups of `fold_column` in the training rows
    # Training rows of class 0 and 1; empty for a numeric response.
    train_class_counts: tuple[int, ...]
    test_class_counts: tuple[int, ...]
    test_group_count: int  # groups of `fold_column` drawn for testing


def load_source(spec: Mapping[str, Any]) -> Source:
    """Read the table that `spec` describes, and return a `Source` of its `Dataset`.

    The facts are `table`, `response`, `classes` (the labels of 0 and 1, or None), `names`
    (the terms at degree 1), `collinear` (some of those names), and the inputs of
    `compute_split_counts` and `validate_data_cell`.
    """
    from simstat.data.selection import select_dataset
    from simstat.data.table import read_table

    table = read_table(spec)
    selection = select_dataset(table, spec)
    dataset = selection.dataset
    facts = {
        "table": describe_table(
            table, selection.roles, selection.dropped_counts, selection.notes, selection.categorical
        ),
        "response": spec["response"],
        "classes": list(dataset.classes) if dataset.classes else None,
        "names": list(dataset.names),
        "collinear": dataset.find_collinear_names(),
        **_compute_size_facts(dataset),
    }
    return Source(dataset, table.files, _hash_dataset(dataset), facts, table.dependencies)


def describe_table(
    table: Table,
    roles: Mapping[str, str],
    dropped_counts: Mapping[str, int] | None = None,
    notes: Sequence[str] = (),
    categorical: Collection[str] = (),
) -> dict[str, Any]:
    """Return the facts about `table` that the report shows.

    `roles` is keyed by `Column.name`, and `dropped_counts` has row counts by reason.
    """
    reasons = [
        {"reason": reason, "rows": int(row_count)}
        for reason, row_count in (dropped_counts or {}).items()
        if row_count
    ]
    return {
        "file": table.file,
        "sha256": table.sha256,
        "rows": table.row_count,
        "rows_used": table.row_count - int(sum((dropped_counts or {}).values())),
        "columns": [
            {
                "name": c.name,
                "type": "categories" if c.name in categorical else c.type,
                "role": roles.get(c.name, "unused"),
            }
            for c in table.columns
        ],
        "left_out": reasons,
        "notes": [*table.notes, *notes],
    }


def get_test_fraction(cell: Cell, default: float = 0.0) -> float:
    """Return the `test_fraction` of `cell`, or else `default`, for `Dataset.split_rows`."""
    test_fraction = cell.settings["data"].get("test_fraction")
    return default if test_fraction is None else test_fraction


def create_test_rng(cell: Cell) -> np.random.Generator:
    """Return the generator for `Dataset.split_rows`.

    `compute_split_counts` repeats the same draw, because groups differ in size.
    """
    return cell.create_rng("test")


def compute_split_counts(cell: Cell, default_fraction: float = 0.0) -> SplitCounts:
    """Return the dimensions of the split and design of `cell`, from its facts alone."""
    facts, degree = cell.facts, cell.settings["data"].get("degree", 1)
    stratum_sizes, test_fraction = facts["strata"], get_test_fraction(cell, default_fraction)
    test_counts = facts["marked"] or count_test_rows(stratum_sizes, test_fraction)
    train_group_count, test_group_count = facts["group_sizes"] and len(facts["group_sizes"][0]), 0
    if train_group_count and not facts["marked"]:
        group_sizes = np.transpose(facts["group_sizes"])
        is_test = draw_test_groups(group_sizes, create_test_rng(cell), test_fraction)
        test_counts = group_sizes[is_test].sum(axis=0).tolist()
        test_group_count = int(is_test.sum())
        train_group_count -= test_group_count
    train_counts = tuple(
        size - test_count for size, test_count in zip(stratum_sizes, test_counts, strict=True)
    )
    term_count = len(facts["names"]) + (degree - 1) * facts["powered"]
    class_counts = (train_counts, tuple(test_counts)) if facts["classes"] else ((), ())
    return SplitCounts(
        sum(stratum_sizes),
        sum(train_counts),
        sum(test_counts),
        term_count,
        train_group_count,
        *class_counts,
        test_group_count,
    )


def explain_missing_test_error(cell: Cell, default_fraction: float = 0.0) -> str | None:
    """Return a note if the test rows lack a class, or else None.

    On a single class, a constant prediction would have no error.
    """
    counts = compute_split_counts(cell, default_fraction)
    if not counts.test_count or all(counts.test_class_counts):
        return None
    absent_class = counts.test_class_counts.index(0)
    label, row_count = cell.facts["classes"][absent_class], cell.facts["strata"][absent_class]
    return (
        f"There is no test error, because the test rows hold none of the {row_count:,} with "
        f"{cell.facts['response']} = {label}. Set more rows aside, or mark some of each class in "
        "a test_column."
    )


def validate_data_cell(cell: Cell) -> Iterator[ConfigIssue]:
    """Yield the issues with the `data` settings of `cell` that apply to every kind."""
    data_settings, file = cell.settings["data"], cell.facts["table"]["file"]
    name, max_magnitude = cell.facts["largest"]
    degree = data_settings.get("degree", 1)
    # Sums of squares of the highest power must stay finite.
    if degree > 1 and degree * log10(max(max_magnitude, 1.0)) > 150:
        message = (
            f"'{name}' reaches {max_magnitude:.3g}, whose power {degree} is too large to work with."
        )
        yield ConfigIssue(("data", "degree"), f"{file}: {message} Lower the degree or rescale it.")
    if data_settings.get("test_fraction") and not (counts := compute_split_counts(cell)).test_count:
        unit, count = (
            ("group", counts.train_group_count)
            if counts.train_group_count
            else ("row", counts.row_count)
        )
        message = f"{data_settings['test_fraction']:g} of {count} {unit}s is no {unit}."
        yield ConfigIssue(("data", "test_fraction"), f"{file}: {message} Raise it, or give 0.")


def _compute_size_facts(dataset: Dataset) -> dict[str, Any]:
    strata = dataset.list_strata()
    max_magnitudes = np.maximum(dataset.x.max(axis=0), -dataset.x.min(axis=0)) * dataset.has_powers
    return {
        "strata": [len(rows) for rows in strata],
        "marked": None
        if dataset.is_test is None
        else [int(dataset.is_test[rows].sum()) for rows in strata],
        "group_sizes": None
        if dataset.fold_codes is None
        else dataset.count_group_rows().T.tolist(),
        "powered": sum(dataset.has_powers),
        "largest": [dataset.names[max_magnitudes.argmax()], float(max_magnitudes.max())],
    }


def _hash_dataset(dataset: Dataset) -> str:
    """Hash the values, so that the same data in another file format reuse the cache."""
    arrays = (dataset.x, dataset.y, dataset.fold_codes, dataset.is_test)
    hashes = [None if a is None else hashlib.sha256(a.data).hexdigest() for a in arrays]
    return hash_json(hashes, dataset.names, dataset.classes)
