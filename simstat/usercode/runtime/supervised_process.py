"""A child process for user code, so that a crash or a hang fails one call and not the job.

The child writes its current call to shared memory, from which the parent identifies a call
that crashed or timed out. The fork server forks the child, since the parent may have threads.
"""

import faulthandler
import fcntl
import json
import mmap
import os
import resource
import signal
import socket
import sys
import tempfile
import time
import traceback
import weakref
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from math import inf
from multiprocessing.connection import Connection, Pipe, wait
from typing import Any

from simstat.core.errors import SimstatError
from simstat.processes.descendants import set_parent_death_signal
from simstat.processes.fork_requests import read_exit_code, request_fork
from simstat.processes.fork_server import get_fork_server
from simstat.processes.fork_service import Modules

FUNCTION_SLOT, REPLICATION_SLOT, PAUSED_SLOT = range(3)  # indices into shared memory
NO_REPLICATION = -1  # the value of REPLICATION_SLOT between calls
_POLL_INTERVAL = 0.05
_POSITION_BYTES = 24
_EXIT_TIMEOUT = 5
_SIGNAL_HINTS = {"SIGSEGV": " (a segmentation fault)", "SIGKILL": ", as when memory runs out"}

# Called at each poll while waiting for a child. If it raises, the child is killed.
POLL_CALLBACK: ContextVar[Callable[[], None]] = ContextVar("POLL_CALLBACK")

CallPosition = tuple[int, int]  # (function index in the request, replication)


@dataclass
class WorkerTerminatedError(Exception):
    """The child process crashed or timed out."""

    cause: str
    position: CallPosition | None  # None outside any call
    timed_out: bool = False  # it was killed for exceeding its timeout


@dataclass(frozen=True)
class ParentChannel:
    """The channels from the child to its parent."""

    position: memoryview[int]
    send_partial: Callable[[Any], None]  # sends a partial result
    write_log: Callable[[Any], None]  # logs a JSON value, delivered even after a crash


def _map_position(fd: int) -> memoryview[int]:
    return memoryview(mmap.mmap(fd, _POSITION_BYTES)).cast("q")


def create_shared_position(fd: int = -1) -> memoryview[int]:
    """Map the position slots from `fd` (anonymous by default), with no call in progress."""
    position = _map_position(fd)
    position[REPLICATION_SLOT] = NO_REPLICATION
    return position


class SupervisedProcess:
    """Calls the methods of an object in a child process, which is started on demand.

    `open_target` creates that object in the child, and must be picklable. `on_log` receives
    the child's log entries before its replies. `modules` and `reusable_packages` are as for
    `request_fork`.
    """

    def __init__(
        self,
        open_target: Callable[[ParentChannel], AbstractContextManager[Any]],
        on_log: Callable[[Any], None],
        modules: Modules = (),
        reusable_packages: tuple[str, ...] = (),
    ) -> None:
        self._open_target, self._on_log = open_target, on_log
        self.modules, self._reusable_packages = modules, reusable_packages
        self._child: _ChildProcess | None = None

    def call_method(
        self,
        name: str,
        *arguments: Any,
        on_partial: Callable[[Any], None] = lambda part: None,
        get_timeout: Callable[[CallPosition], float] = lambda position: inf,
    ) -> Any:
        """Call the target's method `name` with `arguments`, and return its result.

        `on_partial` receives partial results, and `get_timeout` returns the seconds allowed
        for the user call at a position. Raise `WorkerTerminatedError` on a crash or timeout.
        """
        child = self._child = self._child or _ChildProcess(
            self._open_target, self._on_log, self.modules, self._reusable_packages
        )
        try:
            with suppress(ConnectionError):  # it has died, which `receive_reply` reports
                child.connection.send((name, arguments))
            while (reply := child.receive_reply(get_timeout))[0] == "part":
                on_partial(reply[1])
        except BaseException:
            self._child = None
            child.stop_process(graceful=False)
            raise
        if reply[0] == "error":
            self.close()
            raise reply[1]
        return reply[1]

    def close(self) -> None:
        if child := self._child:
            self._child = None
            child.stop_process(graceful=True)


class _ChildProcess:
    def __init__(
        self,
        open_target: Callable[[ParentChannel], AbstractContextManager[Any]],
        on_log: Callable[[Any], None],
        modules: Modules,
        reusable_packages: tuple[str, ...],
    ) -> None:
        resources = ExitStack()
        self._release_resources = weakref.finalize(self, resources.close)
        self._log_file = resources.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        self._log_offset, self._on_log = 0, on_log
        fcntl.fcntl(self._log_file, fcntl.F_SETFL, os.O_APPEND)
        self._server_connection = resources.enter_context(
            get_fork_server(os.getpid()).open_connection()
        )
        self.connection, child_connection = Pipe()
        resources.enter_context(self.connection)
        with child_connection, tempfile.TemporaryFile(buffering=0) as position_file:
            position_file.write(bytes(_POSITION_BYTES))
            self.position = create_shared_position(position_file.fileno())
            with suppress(ConnectionError):  # `receive_reply` reports a dead server
                request_fork(
                    self._server_connection,
                    f"{__name__}:_serve_requests",
                    [open_target],
                    modules,
                    fds=[
                        child_connection.fileno(),
                        self._log_file.fileno(),
                        position_file.fileno(),
                    ],
                    reusable_packages=reusable_packages,
                )

    def receive_reply(self, get_timeout: Callable[[CallPosition], float]) -> tuple[str, Any]:
        position, elapsed, last_poll = None, 0.0, time.monotonic()
        while not wait([self.connection, self._server_connection], _POLL_INTERVAL):
            if callback := POLL_CALLBACK.get(None):
                callback()
            self._drain_log()
            now, previous_position, position = time.monotonic(), position, self._read_position()
            # A very late poll means that the entire run was suspended, so cap the increment.
            increment = (
                0.0 if self.position[PAUSED_SLOT] else min(now - last_poll, 10 * _POLL_INTERVAL)
            )
            elapsed, last_poll = elapsed + increment if position == previous_position else 0.0, now
            if position and elapsed > get_timeout(position):
                raise WorkerTerminatedError("", position, timed_out=True)
        self._drain_log()
        with suppress(EOFError, OSError):
            if self.connection.poll():
                return self.connection.recv()
        exit_code = read_exit_code(self._server_connection)
        raise WorkerTerminatedError(
            "the fork server was killed" if exit_code is None else describe_exit_code(exit_code),
            self._read_position(),
        )

    def stop_process(self, graceful: bool) -> None:
        """Stop the child, and wait until it and its descendants have exited."""
        if graceful:
            with suppress(ConnectionError):
                self.connection.send(None)
            wait([self._server_connection], _EXIT_TIMEOUT)
        with suppress(OSError):  # the server has closed its end already
            self._server_connection.shutdown(socket.SHUT_WR)
        wait([self._server_connection], _EXIT_TIMEOUT)
        self._release_resources()

    def _read_position(self) -> CallPosition | None:
        function_index, replication, _ = self.position.tolist()
        return None if replication == NO_REPLICATION else (function_index, replication)

    def _drain_log(self) -> None:
        fd = self._log_file.fileno()
        text = os.pread(fd, os.fstat(fd).st_size - self._log_offset, self._log_offset)
        if lines := text[: text.rfind(b"\n") + 1]:
            self._log_offset += len(lines)
            self._on_log([json.loads(line) for line in lines.splitlines()])


def _serve_requests(
    connection_fd: int,
    log_fd: int,
    position_fd: int,
    open_target: Callable[[ParentChannel], AbstractContextManager[Any]],
) -> None:
    def write_log(value: Any) -> None:
        os.write(log_fd, json.dumps(value).encode() + b"\n")

    connection = Connection(connection_fd)
    _initialise_child(connection)
    try:
        channel = ParentChannel(
            _map_position(position_fd), lambda p: connection.send(("part", p)), write_log
        )
        with open_target(channel) as target:
            while request := connection.recv():
                result = getattr(target, request[0])(*request[1])
                sys.stdout.flush()
                connection.send(("answer", result))
    except EOFError, BrokenPipeError:
        pass  # the parent has exited
    except (SimstatError, OSError, MemoryError) as error:
        connection.send(("error", error))
    except Exception:
        connection.send(("error", RuntimeError(traceback.format_exc())))


def _initialise_child(connection: Connection) -> None:
    faulthandler.disable()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    os.register_at_fork(after_in_child=connection.close)
    os.register_at_fork(after_in_child=set_parent_death_signal)
    # The server has loaded its libraries with one thread, and `--set-threads` may give more.
    if (thread_count := os.environ.get("OMP_NUM_THREADS", "")).isdecimal() and thread_count != "1":
        from threadpoolctl import threadpool_limits

        threadpool_limits(int(thread_count))


def describe_exit_code(exit_code: int) -> str:
    """Return the cause of a process's exit. A negative `exit_code` is a signal."""
    if exit_code >= 0:
        return f"the process exited with code {exit_code}"
    name = next(
        (member.name for member in signal.Signals if member == -exit_code), f"signal {-exit_code}"
    )
    return f"the process was killed by {name}{_SIGNAL_HINTS.get(name, '')}"
