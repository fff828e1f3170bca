"""Progress events from jobs to the command that started them, as JSON lines in one file."""

import json
import os
import shutil
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

from simstat.cache import store
from simstat.core.errors import DISK_FULL

EVENTS_VARIABLE = "SIMSTAT_EVENTS"
EVENTS_FILE_PREFIX = ".simstat-events-"  # the file is in the cache, which cluster nodes can reach
_SECONDS_KEYS = ("total", "done", "rough_total", "rough_done", "elapsed")
_MIN_FREE_BYTES = 1_000_000


def emit_event(**event: Any) -> None:
    """Append `event` to the events file. Ignore I/O errors, such as a full disk.

    Under plain `snakemake` there is no listener, so errors and messages are printed.
    """
    if path := os.environ.get(EVENTS_VARIABLE):
        with suppress(OSError), Path(path).open("ab", buffering=0) as stream:
            stream.write(json.dumps(event).encode() + b"\n")
            return
    if text := event.get("error") or event.get("message"):
        print(text, file=sys.stderr, flush=True)


@dataclass
class EventListener:
    """The accumulated state of a run's events."""

    stream: IO[bytes]
    # Estimated seconds: `total` and `done`; `rough_total` and `rough_done`, the same for user
    # code, whose estimate is rough; and `elapsed`, the elapsed time of that code.
    seconds: Counter[str] = field(default_factory=Counter)
    errors: dict[str, None] = field(default_factory=dict)
    messages: list[str] = field(default_factory=list)
    running_jobs: dict[str, str] = field(default_factory=dict)  # job id -> label
    result_directories: dict[str, None] = field(default_factory=dict)  # requested studies
    latest: dict[str, Any] = field(default_factory=dict)  # the last value of every other key
    _partial_line: bytes = b""

    def read_events(self) -> None:
        *lines, self._partial_line = (self._partial_line + self.stream.read()).split(b"\n")
        for line in lines:
            with suppress(ValueError):  # a truncated line, on a full disk
                self._apply_event(json.loads(line))

    def _apply_event(self, event: dict[str, Any]) -> None:
        self.seconds.update({name: event.pop(name) for name in _SECONDS_KEYS if name in event})
        if error := event.pop("error", None):
            self.errors[error] = None
        if message := event.pop("message", None):
            self.messages.append(message)
        if started := event.pop("started", None):
            self.running_jobs.update([started])
        self.result_directories |= dict.fromkeys(event.pop("requested", ()))
        self.running_jobs.pop(event.pop("ended", ""), None)
        self.latest |= event

    @property
    def fraction_done(self) -> float:
        """The run's progress. The elapsed time of user code rescales its estimate."""
        seconds = self.seconds
        scale = seconds["elapsed"] / seconds["rough_done"] if seconds["rough_done"] else 1
        total = seconds["total"] + scale * seconds["rough_total"]
        return min(1.0, (seconds["done"] + seconds["elapsed"]) / total) if total else 0.0

    def format_errors(self) -> str:
        """Return the reported errors, and a line for each local job that was killed."""
        killed = [] if "cluster" in self.latest else dict.fromkeys(self.running_jobs.values())
        if killed and shutil.disk_usage(Path(self.stream.name).parent).free < _MIN_FREE_BYTES:
            return "\n".join(self.errors or [DISK_FULL])  # the jobs could not write their events
        kill_messages = (
            f"{label} ended without giving a cause: it was killed (out of memory, perhaps). "
            "Run the same command to resume from the finished work."
            for label in killed
        )
        return "\n".join([*self.errors, *kill_messages])


@contextmanager
def open_listener(directory: Path) -> Iterator[EventListener]:
    """Create an events file in the cache of `directory`, and yield its listener."""
    (cache_root := directory.absolute() / store.CACHE_ROOT).mkdir(exist_ok=True)
    with tempfile.NamedTemporaryFile("rb", dir=cache_root, prefix=EVENTS_FILE_PREFIX) as stream:
        yield EventListener(stream)
