"""What verification remembers about a study from one run to the next."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from simstat.cache import store
from simstat.cache.runtime_dependencies import load_generation
from simstat.core.kind import UserCode
from simstat.planning.plan import StudyPlan
from simstat.usercode.tracing.dependency_state import read_file_signature
from simstat.verification.project_snapshot import ProjectSnapshot
from simstat.verification.stored_work import list_entries

_MAX_UNUSED_STAMPS = 16


@dataclass
class Stamp:
    """The circumstances in which one generation's results were last verified, or begun."""

    snapshot: ProjectSnapshot
    entry_keys: set[str]  # other entries may be from before an unseen change
    is_finished: bool  # a run has cached them all
    reread_outputs: dict[str, object] = field(default_factory=dict)  # as the code left them
    is_rejected: bool = False


@dataclass
class History:
    stamps: dict[str, Stamp] = field(default_factory=dict)  # by `UserCode.cache_key`
    reasons: dict[str, str] = field(default_factory=dict)  # likewise: why it replaced another
    seed: int = 0  # of the next sample

    @classmethod
    def load(cls, study: StudyPlan) -> Self:
        return store.read_entry(get_history_path(study)) or cls()

    def save(self, study: StudyPlan) -> None:
        """Store the history, with the current state of the files that the code writes and reads."""
        for code in study.inputs.source.user_code:
            if stamp := self.stamps.pop(code.cache_key, None):
                stamp.reread_outputs = read_output_signatures(code)
                self.stamps[code.cache_key] = stamp
        count = len(study.inputs.source.user_code) + _MAX_UNUSED_STAMPS
        self.stamps = dict(list(self.stamps.items())[-count:])
        store.write_entry(get_history_path(study), self)


def get_history_path(study: StudyPlan) -> Path:
    return store.get_entry_path("reads", "verification", study.replay_command)


def read_output_signatures(code: UserCode) -> dict[str, object]:
    """Return the signatures of the files that `code` both writes and reads."""
    return {name: read_file_signature(name) for name in load_generation(code).reread_outputs}


def record_finished_run(study: StudyPlan) -> None:
    """Mark the stamps of `study` as finished, and add the cells of its pilots and searches."""
    if not study.inputs.source.user_code:
        return
    history, entries = History.load(study), list_entries(study)
    for code in study.inputs.source.user_code:
        if stamp := history.stamps.get(code.cache_key):
            stamp.is_finished = True
            stamp.entry_keys.update(entry.key for entry in entries[code.fingerprint])
    history.reasons.clear()
    history.save(study)
