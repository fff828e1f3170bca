"""Runs a cell's blocks chunk by chunk, simulating only the uncached method groups."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from simstat.cache import store
from simstat.cache.append_log import CellLog, LogEntry
from simstat.cache.source_hash import hash_kind_code
from simstat.core.cell import Block, Method, MethodGroup, Span
from simstat.core.hashing import hash_json
from simstat.core.kind import DATA_ROLE, SCORING_ROLE
from simstat.core.rows import Accumulators
from simstat.core.values import CallResults, sum_call_seconds
from simstat.execution.block_aggregation import MethodGroups, merge_accumulators
from simstat.execution.call_store import RERUN_SERIES, CallStore
from simstat.execution.cell_result import AccumulatedCell
from simstat.execution.evaluator_proxy import EvaluatorProxy
from simstat.planning.cell_plan import CellPlan, hash_method
from simstat.usercode.runtime.method_runner import FINGERPRINT_METHOD

CountCallback = Callable[[int], None]  # receives the number of newly completed replications


class PartialAggregate(NamedTuple):
    """The merged accumulators of one method group, from a chunk's start to `stop`."""

    stop: int
    accumulators: Accumulators
    seconds: float

    def merge(self, later: PartialAggregate) -> PartialAggregate:
        """Return this aggregate extended by `later`, which must directly follow it."""
        merged = merge_accumulators(self.accumulators, later.accumulators)
        return PartialAggregate(later.stop, merged, self.seconds + later.seconds)


def _ignore_progress(count: int) -> None:
    pass


class BlockRunner:
    """Runs the blocks of one cell and caches the accumulators of each method group."""

    def __init__(self, cell_plan: CellPlan, replications: int, proxy: EvaluatorProxy) -> None:
        self.cell_plan, self.replications, self.proxy = cell_plan, replications, proxy
        self.method_groups = MethodGroups(cell_plan.cell, proxy.kind)

    @cached_property
    def log(self) -> CellLog:
        inputs = self.proxy.inputs
        # Exported replications are cheap to aggregate again, so any code change invalidates their
        # accumulators.
        code_hash = (
            store.hash_package().simulation
            if self.proxy.kind.replication_export
            else hash_kind_code(inputs.kind_package)
        )
        data_keys = inputs.source.content_hash, inputs.source.get_role_key(DATA_ROLE)
        log = self.proxy.cache.open_log("blocks", code_hash, *data_keys)
        return log.select_cell(self.cell_plan.data_key)

    @cached_property
    def group_keys(self) -> list[str]:
        keys = [self._build_group_key(group) for group in self.method_groups.groups]
        return [
            hash_json(key, [keys[j] for j in references], self.cell_plan.cell.reference)
            for key, references in zip(keys, self.method_groups.reference_indices, strict=True)
        ]

    def _build_group_key(self, group: MethodGroup) -> object:
        source = self.proxy.inputs.source
        keys = [hash_method(method, source) for method in group]
        if not any(method.name in source.methods for method in group):
            return keys
        auxiliary_keys = [hash_method(method, source) for method in source.auxiliary_methods]
        return keys, auxiliary_keys, source.get_role_key(SCORING_ROLE), self.cell_plan.timeout

    @cached_property
    def call_store(self) -> CallStore:
        return CallStore(self.cell_plan, self.replications, self.proxy)

    @property
    def probe_entries(self) -> dict[str, LogEntry]:
        roles = self.proxy.inputs.source.probes
        return {role: self.proxy.cache.get_probe_entry(self.cell_plan, role) for role in roles}

    def _store_probes(self) -> None:
        for role, entry in self.probe_entries.items():
            if entry.read_value() is None:
                entry.append_value(self.proxy.call_with_retry("probe_role", self.cell_plan, role))
                entry.cell_log.flush()

    def iter_record_keys(self) -> Iterator[tuple[CellLog, str]]:
        """Yield the log and the key of each record that this cell may use."""
        yield self.proxy.cache.get_result_entry(self.cell_plan)
        yield from self.probe_entries.values()
        yield from ((self.log, key) for key in self.group_keys)
        for series in ("", RERUN_SERIES) if self.cell_plan.has_user_methods else ():
            calls = CallStore(self.cell_plan, self.replications, self.proxy, series)
            for method in calls.select_user_methods(self.cell_plan.cell.methods):
                yield from ((calls.log, key) for key in calls.get_record_keys(method).values())

    def accumulate_all(self, on_progress: Callable[[float], None]) -> AccumulatedCell:
        """Return each group's accumulators and the total seconds, including cached work."""
        self._store_probes()
        group_indices, merged = (
            range(len(self.group_keys)),
            [PartialAggregate(0, {}, 0.0)] * len(self.group_keys),
        )
        for span in self.cell_plan.iter_chunks(self.replications):
            aggregates = self._run_chunk(
                span, group_indices, lambda count: on_progress(count / self.replications)
            )
            merged = list(map(PartialAggregate.merge, merged, aggregates, strict=True))
        self.log.flush()
        accumulators = dict(
            zip(self.method_groups.groups, (p.accumulators for p in merged), strict=True)
        )
        seconds = sum(aggregate.seconds for aggregate in merged)
        return AccumulatedCell(self.cell_plan, accumulators, self.replications, seconds)

    def run_shard(
        self,
        index: int,
        shard_count: int,
        on_progress: Callable[[float], None],
        is_interleaved: bool = True,
    ) -> None:
        """Run shard `index` of `shard_count`, reporting increments of its progress.

        User methods are partitioned by replication, and built-in methods by chunk.
        """
        self._store_probes()
        cell_plan, total = self.cell_plan, self.replications
        chunks = cell_plan.assign_shard_chunks(total, index, shard_count)
        spans = (
            list(cell_plan.iter_shard_spans(total, index, shard_count, is_interleaved))
            if cell_plan.has_user_methods
            else chunks
        )
        shard_size = sum(stop - start for start, stop in spans)

        def report_count(count: int) -> None:
            on_progress(count / shard_size)

        for span in spans if cell_plan.has_user_methods else ():
            self.call_store.run_missing(
                self.call_store.select_user_methods(cell_plan.cell.methods), span, report_count
            )
        built_in_indices = [
            i for i in range(len(self.group_keys)) if not self._list_user_methods([i])
        ]
        for span in chunks if built_in_indices else ():
            self._run_chunk(
                span,
                built_in_indices,
                _ignore_progress if cell_plan.has_user_methods else report_count,
            )
        self.log.flush()

    def count_missing(self) -> dict[Method, int]:
        """Return the number of uncached replications of each method."""
        counts, full_span = {}, (0, self.replications)
        spans = {
            part
            for span in self.cell_plan.iter_chunks(self.replications)
            for part in self._split_partial_block(span)
        }
        for group, key in zip(self.method_groups.groups, self.group_keys, strict=True):
            uncached_spans = spans - set(self.log.get_spans(key))
            for method in group:
                gaps = (
                    self.call_store.find_missing_spans(method, full_span)
                    if self._is_user_method(method)
                    else uncached_spans
                )
                counts[method] = sum(stop - start for start, stop in gaps)
        return counts

    def load_call_results(
        self, block: Block, methods: Sequence[Method], with_fingerprints: bool = False
    ) -> dict[Method, CallResults]:
        """Return the results of the user `methods` on `block`, running missing calls."""
        if not self.cell_plan.has_user_methods:
            return {}
        selected = self.call_store.select_user_methods(methods)
        return self.call_store.load_results(
            [method for method in selected if with_fingerprints or method != FINGERPRINT_METHOD],
            (block.start, block.start + block.size),
        )

    def run_block(
        self,
        block: Block,
        group_indices: Sequence[int],
        on_progress: CountCallback = _ignore_progress,
    ) -> list[PartialAggregate]:
        """Simulate `block` for the groups at `group_indices`, and return their aggregates."""
        span, user_methods = (
            (block.start, block.start + block.size),
            self._list_user_methods(group_indices),
        )
        if user_methods:
            self.call_store.run_missing(
                self.call_store.select_user_methods(user_methods), span, on_progress
            )
        call_results = self.load_call_results(block, user_methods, with_fingerprints=True)
        call_seconds = sum_call_seconds(call_results)
        call_results.pop(FINGERPRINT_METHOD, None)  # scoring does not use them
        group_accumulators, seconds = self.proxy.call_with_retry(
            "score_block", self.cell_plan, span, group_indices, call_results
        )
        seconds += call_seconds
        if user_methods:
            seconds += self.call_store.estimate_untimed_generate_seconds(span)
        else:
            on_progress(block.size)
        return [
            PartialAggregate(span[1], accumulators, seconds / len(group_indices))
            for accumulators in group_accumulators
        ]

    def _is_user_method(self, method: Method) -> bool:
        return method.name in self.proxy.inputs.source.methods

    def _list_user_methods(self, group_indices: Sequence[int]) -> list[Method]:
        """Return the user methods in the groups at `group_indices` and their references."""
        groups = (
            self.method_groups.groups[i]
            for i in self.method_groups.include_references(group_indices)
        )
        return [method for group in groups for method in group if self._is_user_method(method)]

    def _split_partial_block(self, chunk: Span) -> list[Span]:
        """Split a final partial block from `chunk`, because a longer run redraws it."""
        boundary = chunk[1] - chunk[1] % self.cell_plan.cost.block_size
        return [chunk] if boundary in chunk else [(chunk[0], boundary), (boundary, chunk[1])]

    def _run_chunk(
        self, span: Span, group_indices: Iterable[int], on_progress: CountCallback
    ) -> list[PartialAggregate]:
        first, *remainder = (
            self._run_span(part, group_indices, on_progress)
            for part in self._split_partial_block(span)
        )
        return (
            list(map(PartialAggregate.merge, first, remainder[0], strict=True))
            if remainder
            else first
        )

    def _run_span(
        self, span: Span, group_indices: Iterable[int], on_progress: CountCallback
    ) -> list[PartialAggregate]:
        aggregates = {i: self._load_cached_prefix(self.group_keys[i], span) for i in group_indices}
        for block in self.cell_plan.list_blocks(*span):
            if not (
                pending := [
                    i for i, aggregate in aggregates.items() if aggregate.stop == block.start
                ]
            ):
                on_progress(block.size)
                continue
            for i, aggregate in zip(
                pending, self.run_block(block, pending, on_progress), strict=True
            ):
                aggregates[i] = aggregates[i].merge(aggregate)
            should_flush = self.log.shared_log.is_flush_due
            for i in pending if should_flush or block.start + block.size == span[1] else ():
                self.log.append_record(
                    self.group_keys[i], (span[0], aggregates[i].stop), aggregates[i]
                )
            if should_flush:
                self.log.flush()
        return list(aggregates.values())

    def _load_cached_prefix(self, key: str, span: Span) -> PartialAggregate:
        """Return the aggregate of `span`, or of its longest cached prefix of full blocks."""
        start, stop = span
        boundaries = range(
            start + self.cell_plan.cost.block_size, stop, self.cell_plan.cost.block_size
        )
        candidates = (
            self.log.read_record(key, (start, end)) for end in (stop, *reversed(boundaries))
        )
        return next(filter(None, candidates), PartialAggregate(start, {}, 0.0))
