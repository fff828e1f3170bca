"""Aggregation of a block's values into accumulators, with pairing and failure counts."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, reduce
from typing import Any

import numpy as np

from simstat.core.cell import Block, Cell, Method, MethodGroup, RowKey, are_keys_compatible
from simstat.core.hashing import hash_json
from simstat.core.kind import Kind, Simulator
from simstat.core.rows import Accumulators, Row
from simstat.core.values import AccumulatorFactory, BlockValues, CallResults, Quantity
from simstat.inference.counts import FailureCounts
from simstat.inference.series import find_reference_pairs


class MethodGroups:
    """A cell's methods as grouped by its kind. A group is identified by its index."""

    def __init__(self, cell: Cell, kind: Kind) -> None:
        groups: dict[str, list[Method]] = {}
        for method in cell.methods:
            groups.setdefault(hash_json(kind.get_group_key(method)), []).append(method)
        self.groups: list[MethodGroup] = [tuple(methods) for methods in groups.values()]
        reference_flags = [[_is_reference(m.key, cell) for m in group] for group in self.groups]
        references = [i for i, flags in enumerate(reference_flags) if any(flags)]
        # For each group, the indices of the other groups that it is paired with.
        self.reference_indices = [
            [] if all(flags) else [j for j in references if j != i]
            for i, flags in enumerate(reference_flags)
        ]

    def include_references(self, group_indices: Sequence[int]) -> list[int]:
        """Return `group_indices` and the indices of their reference groups, sorted."""
        return sorted(
            {*group_indices, *(j for i in group_indices for j in self.reference_indices[i])}
        )


def _is_reference(key: RowKey, cell: Cell) -> bool:
    return cell.reference is not None and cell.reference.items() <= key.items()


class BlockAggregator:
    """Simulates blocks of one cell and builds the accumulators of the requested groups."""

    def __init__(self, cell: Cell, kind: Kind, content: Any) -> None:
        self.cell, self.kind, self.content = cell, kind, content
        self.method_groups = MethodGroups(cell, kind)
        # By group index and quantity: the accumulator factory, and the indices of the reference
        # keys that it is paired with.
        self._factories: dict[tuple[int, str], tuple[AccumulatorFactory, list[int]]] = {}

    @cached_property
    def simulator(self) -> Simulator:
        return self.kind.create_simulator(self.cell, self.content)

    def aggregate_block(
        self,
        block: Block,
        group_indices: Sequence[int],
        get_call_results: Callable[[Method], CallResults],
    ) -> list[Accumulators]:
        """Simulate `block`, and return the accumulators of each group in `group_indices`."""
        required_indices = self.method_groups.include_references(group_indices)
        simulated = self.simulator(
            block, [self.method_groups.groups[i] for i in required_indices], get_call_results
        )
        values = dict(zip(required_indices, simulated, strict=True))
        return [self._aggregate_group(block, index, values) for index in group_indices]

    def _aggregate_group(
        self, block: Block, group_index: int, values: Mapping[int, BlockValues]
    ) -> Accumulators:
        group_values, accumulators = values[group_index], {}
        references = [
            values[j].quantities for j in self.method_groups.reference_indices[group_index]
        ]
        for name, quantity in group_values.quantities.items():
            reference_quantities = [
                quantities[name] for quantities in references if name in quantities
            ]
            if (group_index, name) not in self._factories:
                self._factories[group_index, name] = _create_paired_factory(
                    self.cell, quantity, reference_quantities
                )
            factory, paired_indices = self._factories[group_index, name]
            accumulators[name] = factory.accumulate(
                block,
                _append_reference_values(quantity.values, reference_quantities, paired_indices),
            )
        reason_counts = (
            FailureCounts.from_masks(block, key, masks) for key, masks in group_values.failures
        )
        return {
            **accumulators,
            "reasons": reduce(FailureCounts.merge, reason_counts, FailureCounts()),
            **group_values.accumulators,
        }


def _create_paired_factory(
    cell: Cell, group_quantity: Quantity, references: Sequence[Quantity]
) -> tuple[AccumulatorFactory, list[int]]:
    """Return the accumulator factory of `group_quantity`, and the reference indices used."""
    keys = [key for quantity in references for key in quantity.keys]

    def match_references(indices: Sequence[int]) -> list[int]:
        index_pairs = find_reference_pairs(
            [*group_quantity.keys, *(keys[i] for i in indices)], cell.reference
        )
        return (index_pairs[:, 1] - len(group_quantity.keys)).tolist()

    candidates = [i for i, key in enumerate(keys) if _is_reference(key, cell)]
    matches = match_references(candidates) if candidates else []
    matched = sorted({candidates[match] for match in matches if match >= 0})
    # A key that matches several reference keys is unpaired, and must stay so after unused keys are
    # dropped.
    paired_indices = (
        matched if not candidates or len(match_references(matched)) == len(matches) else candidates
    )
    return group_quantity.create_factory(
        cell, [*group_quantity.keys, *(keys[i] for i in paired_indices)]
    ), paired_indices


def _append_reference_values(
    values: Any, references: Sequence[Quantity], indices: Sequence[int]
) -> Any:
    if not indices:
        return values
    items = [item for quantity in references for item in quantity.values]
    reference_values = [items[i] for i in indices]
    return (
        np.concatenate([values, reference_values])
        if isinstance(values, np.ndarray)
        else [*values, *reference_values]
    )


def merge_accumulators(earlier: Accumulators, later: Accumulators) -> Accumulators:
    """Merge two mappings of accumulators name by name. Either may lack a name."""
    merged = {
        name: earlier[name].merge(accumulator)
        for name, accumulator in later.items()
        if name in earlier
    }
    return {**earlier, **later, **merged}


def compute_result_rows(cell: Cell, by_group: Mapping[MethodGroup, Accumulators]) -> list[Row]:
    """Return each group's rows, then the reference rows that only a pairing produces."""
    rows: list[Row] = []
    reference_rows: list[Row] = []
    for group, accumulators in by_group.items():
        reference_keys = [method.key for method in group if _is_reference(method.key, cell)]
        for row in (
            row for accumulator in accumulators.values() for row in accumulator.compute_rows()
        ):
            is_from_other_group = _is_reference(row.key, cell) and not any(
                are_keys_compatible(row.key, k) for k in reference_keys
            )
            (reference_rows if is_from_other_group else rows).append(row)
    extra_rows = {_get_row_identity(row): row for row in reference_rows}
    for row in rows if extra_rows else ():
        extra_rows.pop(_get_row_identity(row), None)
    return [*rows, *extra_rows.values()]


def _get_row_identity(row: Row) -> object:
    return frozenset(row.key.items()), row.measure
