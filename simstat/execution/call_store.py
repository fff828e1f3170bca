"""Runs the uncached calls of user methods in one cell, and handles crashes and timeouts."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from math import inf
from typing import NamedTuple

import numpy as np

from simstat.core.cell import Method, Span, list_steps
from simstat.core.errors import SimstatError
from simstat.core.kind import DATA_ROLE
from simstat.core.values import ABSENT, CallResults, add_step_prefix, remove_step_prefix
from simstat.execution.call_records import CallRecords
from simstat.usercode.error_locations import format_label_suffix
from simstat.usercode.rng.duplicate_detection import DatasetFingerprints
from simstat.usercode.runtime.method_runner import FINGERPRINT_METHOD, GENERATE_INDEX
from simstat.usercode.runtime.supervised_process import CallPosition, WorkerTerminatedError

RERUN_SERIES = "again"  # the calls that the determinism check repeats
TIMEOUT_PREFIX = "timed out after"
_MIN_FINGERPRINTS = 20


class _CallRequest(NamedTuple):
    methods: Sequence[Method]
    span: Span
    crashed_step: Method | None = None


def is_timeout(failure: str) -> bool:
    return remove_step_prefix(failure).startswith(TIMEOUT_PREFIX)


class CallStore(CallRecords):
    """Runs the calls that its records lack, and stores each crash or timeout as a failure."""

    probe_timeout_seconds = inf  # per call; exceeding it raises instead of failing the call

    def run_missing(
        self, methods: Sequence[Method], span: Span, on_progress: Callable[[int], None]
    ) -> None:
        """Run the uncached calls of `methods` in `span`.

        `on_progress` receives increments of the completed replications, cached ones included.
        """
        reported_count, last_crashed_call, retry_request = 0, None, None

        def report_progress() -> None:
            nonlocal reported_count
            missing_count = max(
                sum(b - a for a, b in self.find_missing_spans(method, span)) for method in methods
            )
            on_progress(span[1] - span[0] - missing_count - reported_count)
            reported_count = span[1] - span[0] - missing_count

        def handle_results(
            request: _CallRequest, parts: Mapping[int, tuple[int, CallResults, bool]]
        ) -> None:
            nonlocal last_crashed_call
            last_crashed_call = None
            self._store_results({request.methods[index]: part for index, part in parts.items()})
            report_progress()

        report_progress()
        while request := retry_request or self._find_next_request(methods, span):
            retry_request = None
            try:
                self._send_request(request, handle_results)
            except WorkerTerminatedError as error:
                crashed_call = self._find_crashed_call(request, error.position)
                if error.timed_out or crashed_call == last_crashed_call:
                    self._record_crash(crashed_call, error)
                    report_progress()
                else:  # retry: the cause may be an external kill or an earlier call
                    last_crashed_call, retry_request = crashed_call, crashed_call

    def load_results(self, methods: Sequence[Method], span: Span) -> dict[Method, CallResults]:
        """Return the results of `methods` in `span`, running missing or corrupt calls."""
        results: dict[Method, CallResults] = {}
        while pending := [method for method in methods if method not in results]:
            self.run_missing(pending, span, lambda count: None)
            for method in pending:
                stop = self._clip_span(method, span)[1]
                parts = list(self.iter_cached_results(method, (span[0], stop)))
                if sum(len(part.seconds) for part in parts) >= stop - span[0]:
                    results[method] = self._apply_timeout(method, CallResults.concatenate(parts))
        if FINGERPRINT_METHOD in results and span[0] == 0:
            self._check_duplicate_data([results[FINGERPRINT_METHOD]], 2)
        return results

    def _find_next_request(self, methods: Sequence[Method], span: Span) -> _CallRequest | None:
        """Return the first missing span over which the same set of methods is missing."""
        gaps = {
            method: spans[0]
            for method in methods
            if (spans := self.find_missing_spans(method, span))
        }
        if not gaps:
            return None
        start = min(gap_start for gap_start, _ in gaps.values())
        boundaries = (
            boundary
            for gap in gaps.values()
            for boundary in (*gap, self._tail_start)
            if boundary > start
        )
        return _CallRequest(
            [m for m, gap in gaps.items() if gap[0] == start], (start, min(boundaries))
        )

    def _send_request(self, request: _CallRequest, on_results: Callable[..., None]) -> None:
        functions = [*request.methods, *list_steps(request.methods)]

        def get_timeout(position: CallPosition) -> float:
            has_timeout = position[0] != GENERATE_INDEX and self._has_timeout(
                functions[position[0]]
            )
            return min(
                self.probe_timeout_seconds,
                (self.cell_plan.timeout or inf) * self.batch_size if has_timeout else inf,
            )

        self.proxy.call_once(
            "run_calls", self.cell_plan, request.methods, request.span, self.total,
            on_partial=lambda parts: on_results(request, parts), get_timeout=get_timeout,
        )  # fmt: skip

    def _has_timeout(self, method: Method) -> bool:
        return self.cell_plan.timeout is not None and method not in (
            FINGERPRINT_METHOD,
            *self.source.auxiliary_methods,
        )

    def _find_crashed_call(
        self, request: _CallRequest, position: CallPosition | None
    ) -> _CallRequest:
        """Return the call running at `position`.

        It has no methods if that was `generate`, and all that depend on it if it was a step.
        """
        if position is None:
            return request
        index, start = position
        span = start, min(start + self.batch_size, self.total)
        if index < len(request.methods):
            return _CallRequest([] if index == GENERATE_INDEX else [request.methods[index]], span)
        step = list_steps(request.methods)[index - len(request.methods)]
        return _CallRequest([m for m in request.methods if step in list_steps([m])], span, step)

    def _record_crash(self, crashed_call: _CallRequest, error: WorkerTerminatedError) -> None:
        """Store a crash or timeout as a failure of its methods. Raise if it was not in one."""
        start, stop = crashed_call.span
        method = next(iter(crashed_call.methods), FINGERPRINT_METHOD)
        if (
            error.timed_out
            and (self.cell_plan.timeout or inf) * self.batch_size > self.probe_timeout_seconds
        ):
            raise error
        if error.position is None:
            raise SimstatError(f"Your code crashed outside any method: {error.cause}.")
        if method in (FINGERPRINT_METHOD, *self.source.auxiliary_methods):
            location = format_label_suffix({**self.cell_plan.cell.labels, "replication": start + 1})
            raise SimstatError(f"{method.name or 'generate'}() crashed{location}: {error.cause}.")
        step, zeros = crashed_call.crashed_step, np.zeros(stop - start)
        seconds = np.full(stop - start, self.cell_plan.timeout if error.timed_out else np.nan)
        cause = self._timeout_message if error.timed_out else error.cause
        failures = dict.fromkeys(
            range(stop - start), add_step_prefix(step.name, cause) if step else cause
        )
        parts = {}
        for method in crashed_call.methods:
            step_seconds = {s.name: seconds if s == step else zeros for s in list_steps([method])}
            results = CallResults({}, zeros if step else seconds, failures, {}, step_seconds)
            parts[method] = start, results, False
        self._store_results(parts, error.timed_out)

    def _store_results(
        self, parts: Mapping[Method, tuple[int, CallResults, bool]], timed_out: bool = False
    ) -> None:
        super()._store_results(parts, timed_out)
        if FINGERPRINT_METHOD in parts:
            self._check_duplicate_data(
                self.iter_cached_results(FINGERPRINT_METHOD, (0, self.fingerprint_count)),
                _MIN_FINGERPRINTS,
            )

    @property
    def _timeout_message(self) -> str:
        return f"{TIMEOUT_PREFIX} {self.cell_plan.timeout:g} s"

    def _apply_timeout(self, method: Method, results: CallResults) -> CallResults:
        """Mark as failed the calls that returned, but took longer than the timeout.

        Each step has a timeout of its own, and the first that exceeds it is named.
        """
        if not self._has_timeout(method):
            return results
        failures: dict[int, str] = {}
        for step_name, seconds in (
            ("", results.seconds),
            *reversed([*results.step_seconds.items()]),
        ):
            message = self._timeout_message
            indices = np.flatnonzero(seconds > self.cell_plan.timeout).tolist()
            failures |= dict.fromkeys(
                indices, add_step_prefix(step_name, message) if step_name else message
            )
        if not failures:
            return results
        timed_out = np.isin(np.arange(len(results.seconds)), list(failures))
        arrays = {
            path: np.where(timed_out, ABSENT, v.T).T.copy() for path, v in results.arrays.items()
        }
        updated = replace(results, arrays=arrays, failures={**results.failures, **failures})
        return updated.slice_replications(0, len(timed_out))

    def _check_duplicate_data(self, parts: Iterable[CallResults], min_count: int) -> None:
        data_code = self.source.roles.get(DATA_ROLE)
        if (
            not data_code
            or not data_code.seed_calls
            or self.cell_plan.cell.settings.get("fixed_data")
        ):
            return
        fingerprints = DatasetFingerprints(list(parts), self.batch_size)
        if len(fingerprints.hashes) >= min_count and (
            seed_call := fingerprints.find_reseeding_call(data_code.seed_calls)
        ):
            location = format_label_suffix(self.cell_plan.cell.labels)
            raise SimstatError(
                f"generate() repeats its data{location}: {len(fingerprints.hashes)} calls gave "
                f"{fingerprints.distinct_count} different, since {seed_call.source_location}, "
                "sets a seed. "
                "Remove that seed and draw from the argument `rng`. If the data are meant to be "
                "the same each time, set `fixed_data: true`."
            )
