"""Cached calls of user methods in one cell, indexed by method and replication.

Calls are stored as plain arrays and strings, so they remain readable after code changes.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import compress, product
from math import inf
from pathlib import Path

import numpy as np

from simstat.cache.append_log import AppendLog
from simstat.cache.source_hash import hash_kind_code
from simstat.core.cell import Method, Span
from simstat.core.hashing import hash_json
from simstat.core.kind import DATA_ROLE, SCORING_ROLE
from simstat.core.values import CallResults
from simstat.execution.evaluator_proxy import EvaluatorProxy
from simstat.planning.cell_plan import CellPlan
from simstat.usercode.runtime.method_runner import FINGERPRINT_METHOD

# The version of the random streams and the storage format. Increment it whenever either changes: it
# replaces the hash of simstat's code in the keys of a custom study's replications.
FORMAT_VERSION = 2

_FINGERPRINTED_DATASETS, _FINGERPRINTED_BATCHES = 200, 8  # checked for duplicates


class CallRecords:
    """Reads and writes the cached calls of user methods in one cell.

    `total` is the cell's replication count. A non-empty `series` stores a repeated run of
    the same calls separately. `directory` overrides the location in the cache.
    """

    def __init__(
        self,
        cell_plan: CellPlan,
        total: int,
        proxy: EvaluatorProxy,
        series: str = "",
        directory: Path | None = None,
    ) -> None:
        self.cell_plan, self.total, self.proxy, self.series = cell_plan, total, proxy, series
        self.source, self.replication_export = proxy.inputs.source, proxy.kind.replication_export
        self.batch_size = cell_plan.cost.batch_size or 1
        code_version: int | str
        if self.replication_export:
            code_version, data_key = FORMAT_VERSION, cell_plan.cell.stream_id
            granularity, fingerprint_count = self.batch_size, _FINGERPRINTED_DATASETS
            if self.batch_size > 1:
                fingerprint_count = _FINGERPRINTED_BATCHES * self.batch_size
        else:
            code_version, data_key = hash_kind_code(proxy.inputs.kind_package), cell_plan.data_key
            granularity, fingerprint_count = cell_plan.cost.block_size, 0
        self.fingerprint_count = min(fingerprint_count, total)
        self._tail_start = total - total % granularity  # data from this index on depend on `total`
        log_key = code_version, self.source.content_hash, self.source.get_role_key(DATA_ROLE)
        log = AppendLog(directory) if directory else proxy.cache.open_log("calls", *log_key)
        self.log = log.select_cell(hash_json(log_key, data_key, cell_plan.cost.batch_size))
        self._record_keys: dict[Method, dict[tuple[bool, ...], str]] = {}
        self._cached_spans: dict[Method, list[Span]] = {}

    def select_user_methods(self, methods: Sequence[Method]) -> list[Method]:
        """Return the user methods in `methods`, after the auxiliary calls that they need."""
        user_methods = [method for method in methods if method.name in self.source.methods]
        return (
            [
                *([FINGERPRINT_METHOD] if self.fingerprint_count else []),
                *self.source.auxiliary_methods,
                *user_methods,
            ]
            if user_methods
            else []
        )

    def get_record_keys(self, method: Method) -> dict[tuple[bool, ...], str]:
        """Return the log keys of `method`, by (is in tail, timed out, used scoring code)."""
        if method not in self._record_keys:
            code = self.source.methods.get(method.name)
            settings = {k: v for k, v in method.settings.items() if k not in ("code", "model")}
            arguments = (
                self.replication_export.get_call_inputs(self.cell_plan.cell, method)
                if self.replication_export
                else settings
            )
            self._record_keys[method] = _build_record_keys(
                hash_json(self.series, arguments, code and code.cache_key),
                self.total,
                self.cell_plan.timeout or inf,
                self.source.get_role_key(SCORING_ROLE) or "",
            )
        return self._record_keys[method]

    def _get_cached_spans(self, method: Method) -> list[Span]:
        if method not in self._cached_spans:
            valid_spans = [valid_span for _, _, valid_span in self._iter_records(method)]
            self._cached_spans[method] = _merge_spans(valid_spans)
        return self._cached_spans[method]

    def list_cached_spans(self, method: Method) -> list[Span]:
        """Return the disjoint spans of the cell in which `method` has cached calls."""
        limit = self._clip_span(method, (0, self.total))[1]
        return [(a, min(b, limit)) for a, b in self._get_cached_spans(method) if a < limit]

    def find_missing_spans(self, method: Method, span: Span) -> list[Span]:
        """Return the parts of `span` in which `method` has no cached calls."""
        start, stop = self._clip_span(method, span)
        gaps = []
        for cached_start, cached_stop in (*self._get_cached_spans(method), (stop, stop)):
            gaps += [(start, min(cached_start, stop))] if start < min(cached_start, stop) else []
            start = max(start, cached_stop)
        return gaps

    def iter_cached_results(self, method: Method, span: Span) -> Iterator[CallResults]:
        """Yield the cached results in `span`, in order. Mark corrupt records as missing."""
        position = span[0]
        for key, record_span, (start, stop) in sorted(
            self._iter_records(method), key=lambda record: record[2]
        ):
            start, stop = max(start, position), min(stop, span[1])
            if start < stop:
                if (value := self.log.read_record(key, record_span)) is None:
                    self._cached_spans.pop(method, None)
                else:
                    position = stop
                    yield CallResults(*value).slice_replications(
                        start - record_span[0], stop - record_span[0]
                    )

    def estimate_untimed_generate_seconds(self, span: Span) -> float:
        """Estimate the time of `generate` in `span`, after the first `fingerprint_count` calls.

        Only those are timed. Their median is robust to a slow first call.
        """
        untimed_count = span[1] - max(span[0], self.fingerprint_count)
        parts = (
            list(self.iter_cached_results(FINGERPRINT_METHOD, (0, self.fingerprint_count)))
            if untimed_count > 0
            else []
        )
        return (
            untimed_count * float(np.median(CallResults.concatenate(parts).seconds))
            if parts
            else 0.0
        )

    def _clip_span(self, method: Method, span: Span) -> Span:
        """Return the part of `span` in which `method` is called."""
        is_limited = method == FINGERPRINT_METHOD
        return span[0], min(span[1], self.fingerprint_count) if is_limited else span[1]

    def _iter_records(self, method: Method) -> Iterator[tuple[str, Span, Span]]:
        """Yield each record's key, its span, and the part that is valid for `total`."""
        for (in_tail, _, _), key in self.get_record_keys(method).items():
            for start, stop in list(self.log.get_spans(key)):
                yield key, (start, stop), (start, stop if in_tail else min(stop, self._tail_start))

    def _store_results(
        self, parts: Mapping[Method, tuple[int, CallResults, bool]], timed_out: bool = False
    ) -> None:
        for method, (start, results, used_scoring) in parts.items():
            span = start, start + len(results.seconds)
            key = self.get_record_keys(method)[start >= self._tail_start, timed_out, used_scoring]
            self.log.append_record(key, span, tuple(vars(results).values()))
            if method in self._cached_spans:
                self._cached_spans[method] = _merge_spans([*self._cached_spans[method], span])
        self.log.flush()


@lru_cache(maxsize=1024)
def _build_record_keys(base_key: str, *optional_parts: object) -> dict[tuple[bool, ...], str]:
    """Return a key for each subset of `optional_parts`. Many cells have the same keys."""
    return {
        flags: hash_json(base_key, flags, list(compress(optional_parts, flags)))
        for flags in product((False, True), repeat=len(optional_parts))
    }


def _merge_spans(spans: Sequence[Span]) -> list[Span]:
    merged: list[Span] = []
    for start, stop in sorted(span for span in spans if span[0] < span[1]):
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(stop, merged[-1][1])
        else:
            merged.append((start, stop))
    return merged
