"""Runs user methods over a span of one cell's replications, and sends their results."""

from collections.abc import Callable, Sequence
from time import perf_counter
from typing import Any

from simstat.core.cell import Block, Cell, Method, Span
from simstat.core.hashing import hash_json
from simstat.core.kind import DATA_ROLE, CallSpec, CellCost, UserCode
from simstat.core.values import CallResults
from simstat.usercode.error_locations import build_fatal_error
from simstat.usercode.rng.duplicate_detection import fingerprint_dataset
from simstat.usercode.runtime.data_copy import copy_data
from simstat.usercode.runtime.function_runner import (
    SCALAR_TYPES,
    CallBatch,
    FunctionRunner,
    convert_array_result,
)
from simstat.usercode.runtime.session import UserCodeSession
from simstat.usercode.runtime.step_runner import StepRunner, accept_step_inputs
from simstat.usercode.runtime.supervised_process import FUNCTION_SLOT
from simstat.usercode.tracing.audit_hooks import TRACER

FINGERPRINT_METHOD = Method("")  # a pseudo method that returns `fingerprint_dataset`
GENERATE_INDEX = -1  # the function index while data are generated

GENERATE_SECONDS = 0.02  # time limit for generating a batch of data sets, to bound memory
SEND_INTERVAL = 0.25  # maximum seconds for which results are buffered
_MAX_BATCH_GROWTH = 32  # from one batch to the next; a cell's first has one data set


class MethodRunner:
    """Runs user methods in one cell."""

    def __init__(
        self, session: UserCodeSession, cell: Cell, cost: CellCost, call_spec: CallSpec
    ) -> None:
        self.session, self.cell, self.cost, self.call_spec = session, cell, cost, call_spec
        self._data_code = session.source.roles.get(DATA_ROLE)
        self._runners: dict[Method, FunctionRunner] = {}
        self.step_runner = StepRunner(session, cell.stream_id, call_spec)
        self._cached_block: tuple[Span, Sequence[Any]] = (0, 0), ()
        self._max_calls, self._was_rng_used, self._is_fingerprinting = 1, False, False
        streams = session.create_streams(hash_json(cell.stream_id, "data"), self._data_code)
        position = session.channel.position
        self._generate_runner = FunctionRunner(
            call_spec.generate, self._copy_generated_data, streams, position, True, frozenset()
        )

    def run_span(self, methods: Sequence[Method], span: Span, total: int) -> None:
        """Send each method's results for `span` of the cell's `total` replications.

        Each partial result maps a method's index to its first replication, its results and
        whether the scoring code supplied the names of their estimands.
        """
        buffered: dict[int, tuple[int, list[CallResults]]] = {}
        start, last_send_time = span[0], perf_counter()
        self._is_fingerprinting = FINGERPRINT_METHOD in methods
        self.step_runner.clear_outcomes()

        def buffer_results(index: int, call_results: CallResults, flush: bool = False) -> None:
            nonlocal last_send_time
            buffered.setdefault(index, (start, []))[1].append(call_results)
            if flush or perf_counter() - last_send_time > SEND_INTERVAL:
                uses_scoring = {
                    i: methods[i] in self.call_spec.scoring_dependents for i in buffered
                }
                parts = {
                    i: (first, CallResults.concatenate(results), uses_scoring[i])
                    for i, (first, results) in buffered.items()
                }
                self.session.channel.send_partial(parts)
                buffered.clear()
                last_send_time = perf_counter()

        while start < span[1]:
            start = self._run_batch(methods, (start, span[1]), total, buffer_results)

    def _run_batch(
        self, methods: Sequence[Method], span: Span, total: int, on_results: Callable[..., None]
    ) -> int:
        """Run every method on the next data sets of `span`. Return the replication reached."""
        start_time = perf_counter()
        starts, sizes, data = self.generate_datasets(span, total)
        count = self.step_runner.run_steps(methods, starts, sizes, data.results, SEND_INTERVAL)
        batches = []
        is_single_call = count == 1  # its results are final, so they survive a later crash
        for index, method in enumerate(methods):
            self.session.channel.position[FUNCTION_SLOT] = index
            batches.append(self.call_method(method, starts[:count], sizes, data))
            count = len(batches[-1].results)
            if is_single_call and index < len(methods) - 1:
                on_results(index, batches.pop().to_call_results(1, sizes, data))
        self.step_runner.discard_outcomes(count)
        stop = min(starts.start + count * starts.step, span[1])
        for index, batch in enumerate(batches, len(methods) - len(batches)):
            is_last = stop == span[1] and index == len(methods) - 1
            on_results(index, batch.to_call_results(count, sizes, data), is_last)
        calls_per_second = count / max(perf_counter() - start_time, 1e-9)
        self._max_calls = max(
            1,
            min(int(2 * GENERATE_SECONDS * calls_per_second), _MAX_BATCH_GROWTH * self._max_calls),
        )
        return stop

    def generate_datasets(
        self, span: Span, total: int
    ) -> tuple[range, list[int] | None, CallBatch]:
        """Return the first replications, batch sizes and values of the next data sets."""
        batch_size = self.cost.batch_size
        starts = range(*span, batch_size or 1)[: self._max_calls]
        sizes = [min(batch_size, total - start) for start in starts] if batch_size else None
        self.session.channel.position[FUNCTION_SLOT] = GENERATE_INDEX
        self.session.activate_code(self._data_code)
        if self.call_spec.draw_datasets:
            datasets = self._draw_from_block(self.call_spec.draw_datasets, starts, total)
            return starts, sizes, CallBatch(datasets)
        data = self._generate_runner.run_batch(
            starts, [None] * len(starts), sizes, GENERATE_SECONDS
        )
        self._raise_if_failed("generate", starts, data)
        return starts, sizes, data

    def run_steps_alone(
        self, method: Method, starts: range, sizes: list[int] | None, data: CallBatch
    ) -> None:
        """Run the steps of `method` on the one data set in `data`, outside `run_span`."""
        self.step_runner.clear_outcomes()
        self.step_runner.run_steps([method], starts, sizes, data.results, SEND_INTERVAL)
        self.session.channel.position[FUNCTION_SLOT] = 0

    def call_method(
        self, method: Method, starts: range, sizes: list[int] | None, data: CallBatch
    ) -> CallBatch:
        """Call `method` on the data sets in `data`, one for each of `starts`, after its steps."""
        if method == FINGERPRINT_METHOD:
            should_sample = bool(self._data_code and self._data_code.seed_calls) or len(starts) == 1
            with TRACER.suspend_tracing():
                fingerprints = [
                    fingerprint_dataset(dataset, self._was_rng_used, should_sample)
                    for dataset in data.results[: len(starts)]
                ]
            return CallBatch(fingerprints, data.seconds[: len(starts)])
        code = self.session.source.methods[method.name]
        self.session.activate_code(code)
        if method not in self._runners:
            self._runners[method] = self._create_runner(method, code)
        inputs = data.results
        if method.steps:
            inputs = self.step_runner.build_inputs(method, inputs[: len(starts)])
        batch = self._runners[method].run_batch(starts, inputs, sizes, SEND_INTERVAL)
        self.step_runner.annotate_batch(method, batch)
        if self._runners[method].is_fatal:
            self._raise_if_failed(method.name, starts, batch)
        return batch

    def _create_runner(self, method: Method, code: UserCode) -> FunctionRunner:
        stream_name = hash_json(
            self.cell.stream_id, "method", self.call_spec.get_stream_name(method)
        )
        function, extract_values = (
            self.call_spec.get_function(method),
            self.call_spec.extract_values,
        )

        def convert_result(result: Any, inputs: Any, size: int | None) -> Any:
            assert extract_values is not None
            return extract_values(method, result, inputs.data if method.steps else inputs, size)

        return FunctionRunner(
            accept_step_inputs(function) if method.steps else function,
            convert_result if extract_values else convert_array_result,
            self.session.create_streams(stream_name, code),
            self.session.channel.position,
            is_fatal=method in self.session.source.auxiliary_methods,
            passthrough_types=frozenset() if self.cost.batch_size else SCALAR_TYPES,
        )

    def _draw_from_block(
        self, draw_datasets: Callable[[Block], Sequence[Any]], starts: range, total: int
    ) -> list[Any]:
        block_start = starts.start - starts.start % self.cost.block_size
        span = block_start, min(block_start + self.cost.block_size, total)
        if self._cached_block[0] != span:
            self._cached_block = (
                span,
                draw_datasets(Block(self.cell, block_start, span[1] - block_start)),
            )
        return [self._cached_block[1][start - block_start] for start in starts if start < span[1]]

    def _copy_generated_data(self, data: Any, _unused: None, size: int | None) -> Any:
        """Copy `data` immediately, since `generate` may reuse one array."""
        if self._is_fingerprinting and not self._was_rng_used:
            self._was_rng_used = self._generate_runner.streams.was_rng_used()
        return copy_data(data)

    def _raise_if_failed(self, name: str, starts: range, batch: CallBatch) -> None:
        if batch.error is not None:
            labels = {**self.cell.labels, "replication": starts[max(batch.failures)] + 1}
            raise build_fatal_error(name, labels, batch.error) from batch.error
