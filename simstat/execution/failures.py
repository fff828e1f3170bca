"""Summarises a study's failed replications for the terminal, with their counts and causes."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from simstat.core.errors import FailureSummary
from simstat.core.values import WARNING_PREFIX, remove_step_prefix
from simstat.execution.cell_result import CellResult
from simstat.execution.evaluator_proxy import EvaluatorProxy
from simstat.inference.counts import extract_labels, mask_numbers
from simstat.planning.cell_plan import CellPlan
from simstat.usercode.error_locations import format_label_suffix
from simstat.usercode.runtime.supervised_process import WorkerTerminatedError

MAX_SUMMARIES = 8
_REPLAY_TIMEOUT = 20.0  # seconds for the call that recovers an exception's file and line
_EXCEPTION = re.compile(r"(\w+)(?:: .*)?")
# These indicate a defect in the code, whatever the data.
_PROGRAMMING_ERRORS = (
    "NameError", "UnboundLocalError", "AttributeError", "ImportError", "ModuleNotFoundError",
    "SyntaxError",
)  # fmt: skip


@dataclass(frozen=True)
class Failure:
    """The replications of one cell in which one method failed for one reason."""

    cell_plan: CellPlan
    key: Mapping[str, Any]  # the method and the levels of its settings
    reason: str
    count: int
    first_replication: int  # from 1
    replication_count: int  # of the cell, or of its probe

    @property
    def exception_name(self) -> str | None:
        match = _EXCEPTION.fullmatch(remove_step_prefix(self.reason))
        return match[1] if match else None

    @property
    def is_programming_error(self) -> bool:
        return self.exception_name in _PROGRAMMING_ERRORS


def extract_failures(cell_plan: CellPlan, cell_result: CellResult) -> list[Failure]:
    return [
        Failure(
            cell_plan,
            extract_labels(record),
            record["reason"],
            record["count"],
            record["first"],
            cell_result.replications,
        )
        for record in cell_result.details["failures"]
        if not record["reason"].startswith(WARNING_PREFIX)
    ]


def _count_by_method(failures: Iterable[Failure]) -> dict[tuple[str, str], int]:
    """Count failed replications by the cell's key and the repr of the method's key."""
    counts: dict[tuple[str, str], int] = defaultdict(int)
    for failure in failures:
        counts[failure.cell_plan.cache_key, repr(failure.key)] += failure.count
    return counts


def summarise_failures(failures: Sequence[Failure], proxy: EvaluatorProxy) -> list[FailureSummary]:
    """Return a summary for each method and reason: systematic ones first, then by rate."""
    counts = _count_by_method(failures)

    def get_severity(failure: Failure) -> tuple[bool, bool, float]:
        is_total = (
            counts[failure.cell_plan.cache_key, repr(failure.key)] >= failure.replication_count
        )
        return failure.is_programming_error, is_total, failure.count / failure.replication_count

    groups: dict[tuple[Any, str], list[Failure]] = defaultdict(list)
    for failure in sorted(failures, key=get_severity, reverse=True):
        groups[failure.key.get("method"), mask_numbers(failure.reason)].append(failure)
    summaries = []
    for worst, *others in list(groups.values())[:MAX_SUMMARIES]:
        is_systematic = any(get_severity(worst)[:2])
        cause = _locate_exception(worst, proxy) if is_systematic else worst.reason
        summaries.append(FailureSummary(f"{_format_counts(worst, others)}: {cause}", is_systematic))
    if (omitted_count := len(groups) - MAX_SUMMARIES) > 0:
        message = f"Further failure reasons, which the report lists: {omitted_count:,}."
        summaries.append(FailureSummary(message, is_systematic=False))
    return summaries


def _format_counts(worst: Failure, others: Sequence[Failure]) -> str:
    labels = {**worst.cell_plan.cell.labels, **worst.key}
    method = labels.pop("method", "A method")
    counts = f"{worst.count:,} of {worst.replication_count:,} replications"
    remainder = f", and in {sum(f.count for f in others):,} more elsewhere" if others else ""
    return f"{method} failed in {counts}{format_label_suffix(labels)}{remainder}"


def _locate_exception(failure: Failure, proxy: EvaluatorProxy) -> str:
    """Return the reason with its file and line, from a replay of the first failed call.

    Stored reasons have no location, because they outlive edits that move lines.
    """
    cell_plan, name = failure.cell_plan, failure.key.get("method")
    if not failure.exception_name or name not in proxy.inputs.source.methods:
        return failure.reason
    method = max(
        (method for method in cell_plan.cell.methods if method.name == name),
        key=lambda method: method.key.items() <= failure.key.items(),
    )
    with suppress(WorkerTerminatedError):
        description = proxy.call_once(
            "describe_exception", cell_plan, method, failure.first_replication - 1,
            failure.replication_count, get_timeout=lambda position: _REPLAY_TIMEOUT,
        )  # fmt: skip
        if failure.exception_name in description:
            return failure.reason.removesuffix(remove_step_prefix(failure.reason)) + description
    return failure.reason
