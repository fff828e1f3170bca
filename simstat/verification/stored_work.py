"""Lists the cached results of a study's user code, and draws samples of them to recompute."""

import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from simstat.core.cell import Method, Span
from simstat.core.hashing import hash_json
from simstat.core.kind import DATA_ROLE, SUMMARY_ROLE, UserCode
from simstat.core.values import CallResults
from simstat.execution.block_runner import BlockRunner
from simstat.execution.call_comparison import TOLERANCE, find_difference
from simstat.execution.call_store import CallStore, is_timeout
from simstat.execution.cell_result import CellResult
from simstat.execution.evaluator_proxy import EvaluatorProxy
from simstat.execution.job_packing import iter_block_runners
from simstat.planning.plan import StudyPlan
from simstat.usercode.rng.duplicate_detection import are_checksums_close
from simstat.usercode.runtime.method_runner import FINGERPRINT_METHOD
from simstat.verification import sampling

MAX_METHOD_SECONDS = 60.0  # of one method's sample, unless a single call takes longer
_MIN_ROLE_SECONDS, _ROLE_FRACTION = 0.05, 0.02  # the budget of code that runs once per cell
_REFERENCE_CALLS = 20  # give the typical time and magnitude of a cell's calls
_HANG_SECONDS, _HANG_FACTOR = 120.0, 100  # a call is abandoned only if it exceeds both


@dataclass(frozen=True)
class Entry:
    """What one function contributes to one cell. It may not be cached yet."""

    key: str
    runner: BlockRunner
    method: Method | None = None  # None for code that runs once per cell
    role: str = ""


@dataclass(frozen=True)
class Sample:
    """A stored value, with the means to compute it again and to compare."""

    key: str  # identifies the computation, whichever generation stored it
    stored: Any
    recompute: Callable[[EvaluatorProxy], Any]
    are_equal: Callable[[Any, Any], bool]
    seconds: float
    data_seconds: float = 0.0  # to generate its data sets


@dataclass(frozen=True)
class CallRecomputation:
    """Recomputes calls outside the cache. Those of one span can share their data sets."""

    runner: BlockRunner
    span: Span
    methods: tuple[Method, ...]
    timeout: float

    def __call__(self, proxy: EvaluatorProxy) -> list[CallResults]:
        cell_plan, total = self.runner.cell_plan, self.runner.replications
        with tempfile.TemporaryDirectory() as directory:
            calls = CallStore(cell_plan, total, proxy, directory=Path(directory))
            calls.probe_timeout_seconds = self.timeout
            calls.run_missing(self.methods, self.span, lambda count: None)
            return [_read_calls(calls, method, self.span) for method in self.methods]


def list_entries(study: StudyPlan) -> dict[str, list[Entry]]:
    """Return the entries of each fingerprint of `study`, including pilots and searches."""
    source = study.inputs.source
    entries: dict[str, dict[str, Entry]] = {code.fingerprint: {} for code in source.user_code}

    def add_entry(code: UserCode | None, entry: Entry) -> None:
        if code:  # of cells that share their calls, the longest run remains
            entries[code.fingerprint][entry.key] = entry

    for runner in sorted(iter_block_runners(study), key=lambda runner: runner.replications):
        calls, cell_plan = runner.call_store, runner.cell_plan
        for method in calls.select_user_methods(cell_plan.cell.methods):
            key = calls.log.cell_key + calls.get_record_keys(method)[False, False, False]
            code = source.methods.get(method.name) or source.roles.get(DATA_ROLE)
            add_entry(code, Entry(key, runner, method))
        for role in source.probes:
            key = cell_plan.data_key + source.roles[role].cache_key
            add_entry(source.roles[role], Entry(key, runner, role=role))
        summary_entry = Entry(cell_plan.cache_key, runner, role=SUMMARY_ROLE)
        add_entry(source.roles.get(SUMMARY_ROLE), summary_entry)
    return {fingerprint: list(by_key.values()) for fingerprint, by_key in entries.items()}


def draw_samples(entries: Sequence[Entry], seed: int) -> list[Sample]:
    """Return a random sample of the cached `entries` of each method and role."""
    groups: dict[object, list[Entry]] = defaultdict(list)
    for entry in sorted(entries, key=lambda entry: _draw_uniform(entry, seed, "order")):
        groups[entry.role, entry.method and entry.method.name].append(entry)
    return [
        sample
        for group in groups.values()
        for sample in (_sample_calls(group, seed) if group[0].method else _sample_cells(group))
    ]


def _draw_uniform(entry: Entry, seed: int, purpose: str) -> float:
    """Return a number in [0, 1) that all methods of a cell share, and so their data sets."""
    return int(hash_json(entry.runner.cell_plan.cell.stream_id, seed, purpose)[:13], 16) / 16**13


def _sample_calls(entries: Sequence[Entry], seed: int) -> Iterator[Sample]:
    stored = [
        (entry, entry.method, spans)
        for entry in entries
        if entry.method and (spans := entry.runner.call_store.list_cached_spans(entry.method))
    ]
    counts = [sampling.count_calls(spans, e.runner.call_store.batch_size) for e, _, spans in stored]
    allocation, spent_seconds = sampling.allocate_calls(counts), 0.0
    cell_budget = MAX_METHOD_SECONDS / max(1, sum(map(bool, allocation)))
    for (entry, method, spans), call_count in zip(stored, allocation, strict=True):
        if not call_count or spent_seconds > MAX_METHOD_SECONDS:
            continue
        calls, batch_size = entry.runner.call_store, entry.runner.call_store.batch_size
        window = spans[0][0], min(spans[0][1], spans[0][0] + _REFERENCE_CALLS * batch_size)
        reference = _read_calls(calls, method, window)
        rate = _get_median_seconds(reference)
        data_rate = _get_median_seconds(_read_calls(calls, FINGERPRINT_METHOD, window))
        call_seconds = (rate + data_rate) * batch_size
        call_count = max(1, min(call_count, int(cell_budget / max(call_seconds, 1e-9))))
        position = _draw_uniform(entry, seed, "position")
        for span in sampling.select_calls(spans, batch_size, call_count, position):
            results, size = _read_calls(calls, method, span), span[1] - span[0]
            if len(results.seconds) < size:  # the record is corrupt, and so is not reused
                continue
            timeouts = [i for i, text in results.failures.items() if is_timeout(text)]
            seconds = max(rate * size, float(results.total_seconds[timeouts].sum()))
            spent_seconds += seconds + data_rate * size
            longest_call = batch_size * max(data_rate, *np.nan_to_num(results.total_seconds))
            yield Sample(
                _identify_computation(entry, repr(method), span),
                results,
                CallRecomputation(
                    entry.runner, span, (method,), max(_HANG_SECONDS, _HANG_FACTOR * longest_call)
                ),
                partial(_are_calls_equal, method, reference),
                0.0 if method == FINGERPRINT_METHOD else seconds,
                data_rate * size,
            )


def _read_calls(calls: CallStore, method: Method, span: Span) -> CallResults:
    return CallResults.concatenate(list(calls.iter_cached_results(method, span)))


def _get_median_seconds(results: CallResults) -> float:
    """Return the lower median, which ignores a first call that compiles or fills a cache."""
    seconds = np.sort(np.nan_to_num(results.total_seconds))
    return float(seconds[(len(seconds) - 1) // 2]) if len(seconds) else 0.0


def _are_calls_equal(
    method: Method, reference: CallResults, expected: CallResults, actual: CallResults
) -> bool:
    return find_difference(method, expected, actual, reference) is None


def _identify_computation(entry: Entry, *details: object) -> str:
    cell = entry.runner.cell_plan.cell
    return hash_json(cell.stream_id, cell.settings, entry.runner.replications, *details)


def _sample_cells(entries: Sequence[Entry]) -> Iterator[Sample]:
    """Yield the samples of as many cells as the budget allows, and at least one."""
    samples = [sample for entry in entries if (sample := _load_cell_sample(entry))]
    budget = max(_MIN_ROLE_SECONDS, _ROLE_FRACTION * sum(sample.seconds for sample in samples))
    for index, sample in enumerate(samples):
        if (budget := budget - sample.seconds) >= 0 or index == 0:
            yield sample


def _load_cell_sample(entry: Entry) -> Sample | None:
    runner, cell_plan = entry.runner, entry.runner.cell_plan
    if entry.role == SUMMARY_ROLE:
        if (result := runner.proxy.cache.read_result(cell_plan)) is None:
            return None
        recompute = partial(_summarise_again, runner)
        return Sample(entry.key, result, recompute, _are_summaries_equal, result.summary_seconds)
    probe = runner.probe_entries[entry.role].read_value()
    return probe and Sample(
        _identify_computation(entry, entry.role),
        probe,
        lambda proxy: proxy.call_with_retry("probe_role", cell_plan, entry.role),
        lambda first, second: are_checksums_close(first.checksums, second.checksums, TOLERANCE),
        probe.seconds,
    )


def _summarise_again(runner: BlockRunner, proxy: EvaluatorProxy) -> CellResult:
    fresh_runner = BlockRunner(runner.cell_plan, runner.replications, proxy)
    return proxy.call_with_retry("summarise_cell", *fresh_runner.accumulate_all(lambda _: None))


def _are_summaries_equal(first: CellResult, second: CellResult) -> bool:
    if [(r.key, r.measure) for r in first.rows] != [(r.key, r.measure) for r in second.rows]:
        return False
    expected, actual = (
        np.reshape([(row.estimate, row.theory, row.mcse) for row in result.rows], (-1, 3))
        for result in (first, second)
    )
    rounding = TOLERANCE * np.nan_to_num(expected[:, 2:], posinf=0)
    return np.allclose(expected, actual, TOLERANCE, rounding, equal_nan=True)
