"""Accumulators without rows: failure counts by reason, sums, and the first block's value."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from simstat.core.cell import Array, Block, RowKey
from simstat.core.rows import Row

MAX_REASONS = 50  # per method; messages that contain a name may all differ
OTHER_REASONS = "other reasons"
# The columns of the table of failures, other than the labels.
FAILURE_COLUMNS = ("reason", "count", "first", "replay")
LABEL_PREFIX = "setting."  # of a label that has the name of one of those
_PLACEHOLDER = "…"
# A number or an address that is not part of a name, or a sequence of them as in a printed array.
_NUMBER_PATTERN = rf"(?:[-+−]?(?:0x[0-9a-f]+|\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|{_PLACEHOLDER})"
_NUMBERS = re.compile(
    rf"((?:(?<=\[) +)?(?<![\w.]){_NUMBER_PATTERN}(?:,? +{_NUMBER_PATTERN})*(?: +(?=\]))?)"
)

_KeyItems = tuple[tuple[str, Any], ...]


@dataclass(frozen=True)
class FailureCounts:
    """For each key and reason, the failure count and the first failed replication (from 1).

    Messages that differ only in their numbers are one reason, with … where they differ.
    """

    counts: Mapping[_KeyItems, Mapping[str, tuple[int, int]]] = field(default_factory=dict)

    @classmethod
    def from_masks(cls, block: Block, key: RowKey, masks: Mapping[str, Array]) -> Self:
        """Count the failures of `block`. `masks` marks the failed replications by reason."""
        counts = {
            reason: (int(np.count_nonzero(mask)), block.start + int(np.argmax(mask)) + 1)
            for reason, mask in masks.items()
            if np.any(mask)
        }
        return cls({tuple(key.items()): counts} if counts else {})

    def merge(self, later: Self) -> Self:
        counts = dict(self.counts)
        for key, reasons in later.counts.items():
            merged = dict(counts.get(key, {}))
            reasons_by_template = {mask_numbers(reason): reason for reason in merged}
            for reason, (count, first) in reasons.items():
                template = mask_numbers(reason)
                if template not in reasons_by_template and len(reasons_by_template) >= MAX_REASONS:
                    template = reason = OTHER_REASONS
                name = reasons_by_template.get(template, reason)
                previous_count, earliest = merged.pop(name, (0, first))
                reasons_by_template[template] = _merge_messages(name, reason)
                merged[reasons_by_template[template]] = (
                    previous_count + count,
                    min(earliest, first),
                )
            counts[key] = {reason: merged[reason] for reason in reasons_by_template.values()}
        return type(self)(counts)

    def compute_rows(self) -> list[Row]:
        return []

    def to_records(self) -> list[dict[str, Any]]:
        """Return one record for each key and reason."""
        return [
            {**escape_labels(dict(key)), "reason": reason, "count": count, "first": first}
            for key, reasons in self.counts.items()
            for reason, (count, first) in reasons.items()
        ]


def escape_labels(labels: RowKey) -> dict[str, Any]:
    """Return `labels` under their column names in the table of failures."""
    return {LABEL_PREFIX * (k in FAILURE_COLUMNS) + k: value for k, value in labels.items()}


def extract_labels(record: Mapping[str, Any]) -> dict[str, Any]:
    """Return the labels of a failure's `record`, under their usual names."""
    names = {LABEL_PREFIX + name: name for name in FAILURE_COLUMNS}
    return {names.get(k, k): value for k, value in record.items() if k not in FAILURE_COLUMNS}


def mask_numbers(reason: str) -> str:
    """Return `reason` with a placeholder for each number or sequence of numbers."""
    return _NUMBERS.sub(_PLACEHOLDER, reason)


def _merge_messages(first: str, second: str) -> str:
    """Merge two messages of one template, with … in place of numbers that differ."""
    parts = zip(_NUMBERS.split(first), _NUMBERS.split(second), strict=True)
    return "".join(a if a == b else _PLACEHOLDER for a, b in parts)


@dataclass(frozen=True)
class SumAccumulator:
    """Sums a number, or an array of counts, over blocks."""

    total: Any

    def merge(self, later: Self) -> Self:
        return type(self)(self.total + later.total)

    def compute_rows(self) -> list[Row]:
        return []


@dataclass(frozen=True)
class FirstValueAccumulator:
    """Retains the value of the first block that provides one."""

    value: Any

    def merge(self, later: Self) -> Self:
        return self

    def compute_rows(self) -> list[Row]:
        return []
