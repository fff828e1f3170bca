"""Runs each shared step once for each data set, and passes its result to the methods."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from simstat.core.cell import Method, list_steps
from simstat.core.hashing import hash_json
from simstat.core.kind import CallSpec
from simstat.core.values import InvalidReturnError, add_step_prefix
from simstat.usercode.error_locations import format_message
from simstat.usercode.runtime.data_copy import copy_data
from simstat.usercode.runtime.function_runner import CallBatch, FunctionRunner, StepError
from simstat.usercode.runtime.session import UserCodeSession
from simstat.usercode.runtime.supervised_process import FUNCTION_SLOT


class StepInputs(NamedTuple):
    """The inputs of one call of a function that has steps."""

    data: Any
    results: dict[str, Any]  # by step name
    failure: str | None  # of the first step that failed


class StepOutcome(NamedTuple):
    result: Any
    seconds: float
    failure: str | None
    warnings: list[str]


def accept_step_inputs(function: Callable[..., Any]) -> Callable[..., Any]:
    """Adapt a function of `CallSpec.get_function` to take `StepInputs` as its data."""

    def call_function(inputs: StepInputs, rng: np.random.Generator, size: int | None = None) -> Any:
        if inputs.failure:
            raise StepError(inputs.failure)
        return function(inputs.data, rng, size, steps=inputs.results)

    return call_function


class StepRunner:
    """Runs the steps of one cell. It retains their outcomes until the methods have used them."""

    def __init__(self, session: UserCodeSession, stream_id: str, call_spec: CallSpec) -> None:
        self._session, self._stream_id, self._call_spec = session, stream_id, call_spec
        self._runners: dict[Method, FunctionRunner] = {}
        # For consecutive data sets, from the first that the methods have not finished.
        self.outcomes: dict[Method, list[StepOutcome]] = defaultdict(list)
        self.errors: dict[Method, BaseException] = {}  # the most recent of each step

    def clear_outcomes(self) -> None:
        self.outcomes.clear()
        self.errors.clear()

    def discard_outcomes(self, count: int) -> None:
        """Discard the outcomes on the first `count` data sets."""
        for outcomes in self.outcomes.values():
            del outcomes[:count]

    def run_steps(
        self,
        methods: Sequence[Method],
        starts: range,
        sizes: Sequence[int] | None,
        datasets: Sequence[Any],
        max_seconds: float,
    ) -> int:
        """Run the steps of `methods`. Return the number of `datasets` that all have reached.

        A step's function index follows those of `methods`, in the order of `list_steps`.
        """
        count = len(datasets)
        for index, step in enumerate(list_steps(methods), len(methods)):
            if (first := len(self.outcomes[step])) < count:
                self._session.channel.position[FUNCTION_SLOT] = index
                self._session.activate_step(self._session.source.steps[step.name])
                inputs = self.build_inputs(step, datasets[:count])[first:]
                batch = self._get_runner(step).run_batch(
                    starts[first:count], inputs, sizes and sizes[first:], max_seconds
                )
                self._store_outcomes(step, batch, inputs)
            count = min(count, len(self.outcomes[step]))
        return count

    def build_inputs(self, function: Method, datasets: Sequence[Any]) -> list[StepInputs]:
        """Return the inputs of the method or step `function` for each of `datasets`."""
        direct = {step.name: self.outcomes[step] for step in function.steps}
        upstream = [self.outcomes[step] for step in list_steps([function])]
        return [
            StepInputs(
                data,
                {name: outcomes[index].result for name, outcomes in direct.items()},
                next(filter(None, (outcomes[index].failure for outcomes in upstream)), None),
            )
            for index, data in enumerate(datasets)
        ]

    def annotate_batch(self, method: Method, batch: CallBatch) -> None:
        """Add the times, warnings and last exception of the steps of `method` to its `batch`."""
        for step in reversed(list_steps([method])):
            outcomes = self.outcomes[step][: len(batch.results)]
            batch.step_seconds = {step.name: [o.seconds for o in outcomes], **batch.step_seconds}
            batch.error = self.errors.get(step, batch.error)
            for index, outcome in enumerate(outcomes):
                if outcome.warnings:
                    batch.warnings[index] = outcome.warnings + batch.warnings.get(index, [])

    def _store_outcomes(self, step: Method, batch: CallBatch, inputs: Sequence[StepInputs]) -> None:
        add_prefix = partial(add_step_prefix, step.name)
        for index, result in enumerate(batch.results):
            failure = batch.failures.get(index)
            self.outcomes[step].append(
                StepOutcome(
                    result,
                    batch.seconds[index],
                    inputs[index].failure or (failure and add_prefix(failure)),
                    list(map(add_prefix, batch.warnings.get(index, ()))),
                )
            )
        if batch.error is not None and not isinstance(batch.error, StepError):
            self.errors[step] = batch.error

    def _get_runner(self, step: Method) -> FunctionRunner:
        if step not in self._runners:
            name = hash_json(
                self._stream_id, "step", step.name, self._call_spec.get_stream_name(step)
            )
            self._runners[step] = FunctionRunner(
                accept_step_inputs(self._call_spec.get_function(step)),
                _copy_result,
                self._session.create_streams(name, self._session.source.steps[step.name]),
                self._session.channel.position,
            )
        return self._runners[step]


def _copy_result(result: Any, inputs: StepInputs, size: int | None) -> Any:
    """Copy `result` immediately, since a step may reuse one array."""
    if result is None:
        raise InvalidReturnError("is None")
    try:
        return copy_data(result)
    except Exception as error:
        raise InvalidReturnError(
            f"cannot be copied for each method ({format_message(error)})"
        ) from None
