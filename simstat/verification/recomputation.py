"""Recomputes samples of stored results in a fresh process."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any

from simstat.cache.runtime_dependencies import Observations
from simstat.core.errors import SimstatError
from simstat.core.kind import UserCode
from simstat.execution.evaluator_proxy import EvaluatorProxy
from simstat.planning.study_inputs import StudyInputs
from simstat.usercode.runtime.supervised_process import WorkerTerminatedError
from simstat.verification.stored_work import CallRecomputation, Sample


class _BufferingProxy(EvaluatorProxy):
    """Holds back what the code accesses, which must not reach a generation that is rejected."""

    def __init__(self, inputs: StudyInputs, observations: dict[str, list[Any]]) -> None:
        super().__init__(inputs)
        self._observations = observations

    def record_dependencies(self, code: UserCode, observations: Observations) -> None:
        self._observations[code.fingerprint] += observations


class Recomputer:
    """Computes each sample of one study once, however many generations it is compared with."""

    def __init__(self) -> None:
        self.observations: dict[str, list[Any]] = defaultdict(list)  # by fingerprint
        self._values: dict[str, Any] = {}  # by sample key; None after a fatal error

    def compute_samples(self, inputs: StudyInputs, samples: Sequence[Sample]) -> None:
        groups: dict[object, list[Sample]] = defaultdict(list)
        for sample in {s.key: s for s in samples if s.key not in self._values}.values():
            request = sample.recompute
            is_call = isinstance(request, CallRecomputation)
            groups[(request.runner, request.span) if is_call else sample.key].append(sample)  # type: ignore[attr-defined]
        with closing(_BufferingProxy(inputs, self.observations)) as proxy:
            for group in groups.values():
                values = _compute_group(group, proxy)
                self._values |= zip((sample.key for sample in group), values, strict=True)

    def find_mismatch(self, samples: Sequence[Sample]) -> Sample | None:
        """Return the first of the computed `samples` that differs from its stored value."""
        return next((s for s in samples if not _matches(s, s.stored, self._values[s.key])), None)

    def is_repeatable(self, inputs: StudyInputs, sample: Sample) -> bool:
        """Return whether two more runs in another process agree with the computed `sample`.

        The second one exposes a state that is carried from call to call.
        """
        if (value := self._values[sample.key]) is None:
            return True
        with closing(_BufferingProxy(inputs, defaultdict(list))) as proxy:
            return all(_matches(sample, value, *_compute_group([sample], proxy)) for _ in range(2))


def _matches(sample: Sample, expected: Any, actual: Any) -> bool:
    return actual is not None and sample.are_equal(expected, actual)


def _compute_group(samples: Sequence[Sample], proxy: EvaluatorProxy) -> Sequence[Any]:
    """Return the value of each of `samples`. A fatal error gives None, and the run reports it."""
    requests: list[Callable[[EvaluatorProxy], Any]] = [sample.recompute for sample in samples]
    try:
        if calls := [request for request in requests if isinstance(request, CallRecomputation)]:
            methods = tuple(method for call in calls for method in call.methods)
            return replace(calls[0], methods=methods, timeout=max(c.timeout for c in calls))(proxy)
        return [request(proxy) for request in requests]
    except SimstatError, WorkerTerminatedError:
        return [None] * len(samples)
