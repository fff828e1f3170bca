"""Calls a user function on each data set, and records results, times, failures and warnings.

Calls run in batches of some milliseconds: first the data sets, then each method on its own
copies. Every call has its own random stream, so batching changes no result.
"""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from time import perf_counter
from typing import Any

import numpy as np

from simstat.core.values import ABSENT, ArraysByPath, CallResults, InvalidReturnError
from simstat.usercode.error_locations import format_message
from simstat.usercode.rng.streams import RandomStreams
from simstat.usercode.runtime.data_copy import copy_data
from simstat.usercode.runtime.supervised_process import NO_REPLICATION, REPLICATION_SLOT
from simstat.usercode.tracing.audit_hooks import TRACER

SCALAR_TYPES = frozenset({float, bool, np.float64, np.float32, np.int64, np.bool_})


class StepError(Exception):
    """A step that a function needs has failed. The message is that function's failure."""


@dataclass
class CallBatch:
    """The outcomes of one function's consecutive calls."""

    results: list[Any] = field(default_factory=list)
    seconds: list[float] = field(default_factory=list)
    failures: dict[int, str] = field(default_factory=dict)
    warnings: dict[int, list[str]] = field(default_factory=dict)
    error: BaseException | None = None  # the most recent
    step_seconds: dict[str, list[float]] = field(default_factory=dict)

    def to_call_results(
        self, count: int, sizes: Sequence[int] | None, data: CallBatch
    ) -> CallResults:
        """Return the first `count` calls, including the warnings from generating `data`.

        `sizes` holds the replications per call if the function is vectorised.
        """
        messages = {
            i: [f"in generate: {warning}" for warning in call_warnings]
            for i, call_warnings in data.warnings.items()
        }
        for index, call_warnings in self.warnings.items():
            messages[index] = messages.get(index, []) + call_warnings
        if sizes is None:
            step_seconds = {name: np.array(s) for name, s in self.step_seconds.items()}
            call_results = CallResults(
                stack_results(self.results),
                np.array(self.seconds),
                self.failures,
                messages,
                step_seconds,
            )
            return (
                call_results
                if count == len(self.results) == len(data.results)
                else call_results.slice_replications(0, count)
            )
        return CallResults.concatenate(
            [self._expand_vectorised_call(i, sizes[i], messages.get(i)) for i in range(count)]
        )

    def _expand_vectorised_call(
        self, index: int, size: int, messages: list[str] | None
    ) -> CallResults:
        """Expand call `index` to `size` replications, which share its failure and warnings."""
        failure = self.failures.get(index)
        return CallResults(
            {
                path: np.broadcast_to(v, size)
                for path, v in flatten_result(self.results[index]).items()
            },
            np.full(size, self.seconds[index] / size),
            dict.fromkeys(range(size), failure) if failure else {},
            dict.fromkeys(range(size), messages) if messages else {},
            {name: np.full(size, s[index] / size) for name, s in self.step_seconds.items()},
        )


@dataclass
class FunctionRunner:
    """Calls one user function, seeding and timing each call."""

    function: Callable[..., Any]  # takes a data set, `rng` and, if vectorised, `size`
    # Maps a non-scalar result, its data and its size to the value that is stored.
    convert_result: Callable[[Any, Any, int | None], Any]
    streams: RandomStreams
    position: memoryview[int]
    is_fatal: bool = False  # stop a batch at its first failure
    passthrough_types: frozenset[type] = SCALAR_TYPES

    def run_batch(
        self,
        starts: range,
        datasets: Sequence[Any],
        sizes: Sequence[int] | None,
        max_seconds: float,
    ) -> CallBatch:
        """Call the function for each of `starts`, stopping after `max_seconds`.

        Repeat the batch if it used a global generator that was not seeded for every call.
        """
        while True:
            seeds = self.streams.begin_batch(starts.start // starts.step, len(starts))
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always", append=True)  # user filters take precedence
                batch = self._run_calls(
                    zip(starts, datasets, seeds, strict=False), sizes, max_seconds, caught
                )
            if not self.streams.finish_batch() or len(batch.results) == 1:
                return batch

    def _run_calls(
        self, calls: Any, sizes: Sequence[int] | None, max_seconds: float, caught: Any
    ) -> CallBatch:
        """Run `calls`. This is the hot loop, so it holds only the common path."""
        batch, position = CallBatch(), self.position
        seed_call, rng = self.streams.seed_call, self.streams.rng
        function, results, seconds, size = self.function, batch.results, batch.seconds, None
        deadline, passthrough_types = perf_counter() + max_seconds, self.passthrough_types
        for start, data, seed_words in calls:
            if sizes:
                function = partial(self.function, size=(size := sizes[len(results)]))
            data_copy = copy_data(data)
            seed_call(seed_words)
            position[REPLICATION_SLOT] = start
            start_time = perf_counter() - TRACER.import_seconds
            try:
                result = function(data_copy, rng)
                end_time = perf_counter() - TRACER.import_seconds
                position[REPLICATION_SLOT] = NO_REPLICATION
                if type(result) not in passthrough_types:
                    result = self.convert_result(result, data, size)
            except BaseException as error:
                end_time = perf_counter() - TRACER.import_seconds
                position[REPLICATION_SLOT] = NO_REPLICATION
                result, batch.error = ABSENT, error
                batch.failures[len(results)] = describe_failure(error)
                deadline = 0.0 if self.is_fatal else deadline
            seconds.append(end_time - start_time)
            if TRACER.needs_finish:
                TRACER.finish_call()
            if caught:
                batch.warnings[len(results)] = list(
                    dict.fromkeys(format_message(w.message) for w in caught)
                )
                caught.clear()
            results.append(result)
            if end_time > deadline:
                break
        return batch


def describe_failure(error: BaseException) -> str:
    if isinstance(error, StepError):
        return str(error)
    return f"the result {error}" if isinstance(error, InvalidReturnError) else format_message(error)


def convert_array_result(result: Any, data: Any, size: int | None) -> Any:
    """Convert a built-in kind's `result` to a float, or to a flat array keyed by length."""
    values = to_float_array(result).ravel()
    return float(values[0]) if len(values) == 1 else {str(len(values)): values}


def to_float_array(value: Any) -> Any:
    """Return a float copy of `value`, or raise `InvalidReturnError`."""
    if value is None:
        raise InvalidReturnError("is None")
    try:
        if not isinstance(value, str | bytes) and not np.iscomplexobj(value):
            is_masked = isinstance(value, np.ndarray) and hasattr(value, "mask")
            return (
                np.ma.filled(value.astype(float), np.nan) if is_masked else np.array(value, float)
            )
    except OverflowError:
        raise InvalidReturnError("is too large for a floating-point number") from None
    except TypeError, ValueError:
        pass
    raise InvalidReturnError(
        f"is of type {type(value).__name__}, not a number or a mapping of numbers"
    )


def stack_results(results: Sequence[Any]) -> ArraysByPath:
    """Stack one result per replication (a number, array or nested dict) into arrays by path."""
    result_types = set(map(type, results))
    if dict not in result_types:
        if np.ndarray in result_types:
            results = np.broadcast_arrays(*results)
        return {(): np.array(results, dtype=float)}
    arrays: ArraysByPath = {}
    if len(result_types) > 1:
        arrays = stack_results([ABSENT if type(r) is dict else r for r in results])
        results = [r if type(r) is dict else {} for r in results]
    for key in dict.fromkeys(chain.from_iterable(results)):
        nested = stack_results([result.get(key, ABSENT) for result in results])
        arrays |= {(str(key), *path): values for path, values in nested.items()}
    return arrays


def flatten_result(result: Any) -> ArraysByPath:
    """Flatten nested dicts of numbers or arrays into arrays by key path."""
    if type(result) is not dict:
        return {(): np.asarray(result, dtype=float)}
    return {(k, *path): v for k, item in result.items() for path, v in flatten_result(item).items()}
