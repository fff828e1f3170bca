"""Imports and traces a study's user code in the process that runs it."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from types import CodeType

from simstat.core.kind import Dependency, Source, UserCode
from simstat.usercode import loading
from simstat.usercode.fingerprint.components import hash_references
from simstat.usercode.fingerprint.dependency_graph import DependencyHasher
from simstat.usercode.rng.streams import (
    RandomStreams,
    patch_entropy_source,
    register_fork_reseeding,
)
from simstat.usercode.runtime.supervised_process import PAUSED_SLOT, ParentChannel
from simstat.usercode.tracing.access_log import IMPORTED, WRITTEN
from simstat.usercode.tracing.audit_hooks import TRACER, patch_attribute
from simstat.usercode.tracing.dependency_state import (
    StateReader,
    build_changed_error,
    describe_dependency,
)


class UserCodeSession:
    """Attributes each run-time dependency to user code, and logs it to the parent."""

    def __init__(self, source: Source, channel: ParentChannel) -> None:
        self.source, self.channel = source, channel
        self._active_owners: Sequence[UserCode] = ()
        self._hashers: dict[str, DependencyHasher] = {}
        self._stateful_users: dict[CodeType, list[UserCode]] = defaultdict(list)
        self._reported_states: dict[tuple[str, Dependency], str | None] = {}
        self._scanned_fingerprints: set[str] = set()

    @contextmanager
    def open_session(self) -> Iterator[None]:
        """Import the user code and trace the block. Unload the code on exit."""
        set_paused = partial(self.channel.position.__setitem__, PAUSED_SLOT)
        with (
            patch_attribute(TRACER, "on_dependency", self._log_dependency),
            patch_attribute(TRACER, "on_pause", set_paused),
        ):
            try:
                self._import_code()
                with TRACER.enable_tracing(), patch_entropy_source():
                    yield
            finally:
                for stream in (
                    s for hasher in self._hashers.values() for s in hasher.output_streams
                ):
                    stream.close()  # a forked process exits without flushing its files
                loading.unload_modules()

    def _import_code(self) -> None:
        """Import the user code. Raise `SimstatError` if it has changed since planning."""
        loading.unload_modules(pin=True)
        register_fork_reseeding()
        planned_states = {
            dependency: state
            for dependency, state in self.source.dependencies.items()
            if dependency[0] != "variable"
        }
        try:
            for code in self.source.user_code:
                self._hashers[code.fingerprint] = hasher = hash_references(code.references)
                for stateful_code in hasher.stateful_code:
                    self._stateful_users[stateful_code].append(code)
            for code in self.source.steps.values():
                self._hashers[code.fingerprint] = hash_references(code.references)
        finally:
            for dependency in StateReader().find_changed(planned_states):
                raise build_changed_error(describe_dependency(dependency))

    def activate_code(self, code: UserCode | None) -> None:
        """Attribute subsequent file accesses to `code`."""
        self._active_owners = [code] if code else []
        if code and code.fingerprint not in self._scanned_fingerprints:
            self._scanned_fingerprints.add(code.fingerprint)
            # Native code may read any file that a string in the code names.
            strings = self._hashers[code.fingerprint].strings
            TRACER.add_candidate_paths(sorted(filter(os.path.isfile, strings)))

    def activate_step(self, code: UserCode) -> None:
        """Attribute subsequent file accesses to every method that depends on the step `code`."""
        self.activate_code(code)
        methods = self.source.methods.values()
        self._active_owners = [m for m in methods if code.references[0] in m.references[1:]]

    def finish_call(self) -> float:
        """Record the pending file accesses of the active code. Return its seconds of imports."""
        return TRACER.finish_call()

    def create_streams(self, name: str, code: UserCode | None) -> RandomStreams:
        hasher = self._hashers[code.fingerprint] if code else DependencyHasher()
        with TRACER.suspend_tracing():
            return hasher.create_streams(name)

    def _log_dependency(
        self, dependency: Dependency, state: str | None, stack: Sequence[CodeType]
    ) -> None:
        """Log `dependency` for the active code and all users of a stateful function in `stack`."""
        owners = list(self._active_owners)
        owners += [
            code for frame_code in stack for code in self._stateful_users.get(frame_code, ())
        ]
        fingerprints = [
            code.fingerprint
            for code in (self.source.user_code if dependency[0] == WRITTEN else owners)
        ]
        for fingerprint in [""] if dependency[0] == IMPORTED else fingerprints:
            if self._reported_states.get((fingerprint, dependency), "unreported") != state:
                self._reported_states[fingerprint, dependency] = state
                self.channel.write_log([fingerprint, *dependency, state])
