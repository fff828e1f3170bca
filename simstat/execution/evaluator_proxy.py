"""A proxy to a study's `CellEvaluator`, in a supervised process if there is user code."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from typing import Any

from simstat.cache import runtime_dependencies
from simstat.cache.runtime_dependencies import Observations
from simstat.core.errors import SimstatError
from simstat.core.kind import Dependency, UserCode
from simstat.execution.cell_cache import CellCache
from simstat.execution.cell_evaluator import CellEvaluator
from simstat.planning.study_inputs import StudyInputs
from simstat.studies import registry
from simstat.usercode.libraries import PRELOADABLE_PACKAGES
from simstat.usercode.runtime.session import UserCodeSession
from simstat.usercode.runtime.supervised_process import (
    ParentChannel,
    SupervisedProcess,
    WorkerTerminatedError,
)
from simstat.usercode.tracing.access_log import IMPORTED

# Modules that an evaluator imports lazily from these packages start no thread, so the fork server
# may import them too.
_REUSABLE_PACKAGES = ("simstat", "numpy", "numba", "pyarrow", *PRELOADABLE_PACKAGES)


@contextmanager
def _open_evaluator(
    evaluator_class: type[CellEvaluator], inputs: StudyInputs, channel: ParentChannel
) -> Iterator[CellEvaluator]:
    content, session = inputs.load_content(), UserCodeSession(inputs.source, channel)
    with session.open_session():
        yield evaluator_class(inputs, content, session)


class EvaluatorProxy:
    """Forwards calls to a `CellEvaluator`, and records its run-time dependencies."""

    evaluator_class = CellEvaluator

    def __init__(self, inputs: StudyInputs) -> None:
        self.inputs, self.kind = inputs, registry.load_kind(inputs.kind_package)
        self.cache = CellCache(inputs)
        self.is_fresh = True  # the process has not called a method yet
        kind_module = f"simstat.studies.{inputs.kind_package}.simulation"
        modules = (__name__, self.evaluator_class.__module__, kind_module, *inputs.source.imports)
        open_evaluator = partial(_open_evaluator, self.evaluator_class, inputs)
        process = SupervisedProcess(
            open_evaluator, self._handle_log_entries, modules, _REUSABLE_PACKAGES
        )
        self._process = process if inputs.source.user_code else None
        self._pending_imports: dict[str, None] = {}

    @cached_property
    def content(self) -> Any:
        return self.inputs.load_content()

    @cached_property
    def _local_evaluator(self) -> CellEvaluator:
        return self.evaluator_class(self.inputs, self.content)

    def call_with_retry(self, name: str, *arguments: Any) -> Any:
        """Call the evaluator's method `name`. Retry once, as a kill may be external."""
        with suppress(WorkerTerminatedError):
            return self.call_once(name, *arguments)
        try:
            return self.call_once(name, *arguments)
        except WorkerTerminatedError as error:
            raise SimstatError(f"Your code crashed outside any method: {error.cause}.") from None

    def call_once(self, name: str, *arguments: Any, **options: Any) -> Any:
        """Call the evaluator's method `name`, or raise `WorkerTerminatedError`.

        `options` are passed to the `SupervisedProcess`.
        """
        if self._process is None:
            return getattr(self._local_evaluator, name)(*arguments)
        self.is_fresh = self.is_fresh and name != "run_calls"
        try:
            return self._process.call_method(name, *arguments, **options)
        except WorkerTerminatedError:
            # Preload these libraries, so that each new process inherits them.
            self._process.modules = tuple(
                dict.fromkeys([*self._process.modules, *self._pending_imports])
            )
            raise

    def close(self) -> None:
        self.is_fresh = True
        if self._process:
            self._process.close()

    def record_dependencies(self, code: UserCode, observations: Observations) -> None:
        runtime_dependencies.record_dependencies(code, observations)

    def _handle_log_entries(self, entries: Sequence[Sequence[Any]]) -> None:
        by_fingerprint: dict[str, list[tuple[Dependency, str | None]]] = defaultdict(list)
        for fingerprint, dependency_type, name, state in entries:
            if dependency_type != IMPORTED:
                by_fingerprint[fingerprint].append(((dependency_type, name), state))
            elif name.partition(".")[0] in PRELOADABLE_PACKAGES:
                self._pending_imports[name] = None
        user_code = {code.fingerprint: code for code in self.inputs.source.user_code}
        for fingerprint, dependencies in by_fingerprint.items():
            self.record_dependencies(user_code[fingerprint], dependencies)
