"""Starts and stops fork servers. A process that may have threads delegates forking to one."""

import atexit
import os
import socket
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache

from simstat.processes.fork_service import NO_ALLOCATOR_THREAD_ENV, ForkService

# Each job has one core. By default glibc returns large freed arrays to the system, so that every
# block causes page faults again.
_THREADED_LIBRARIES = ("OMP", "OPENBLAS", "GOTO", "MKL", "NUMEXPR")
SINGLE_THREAD_ENV = {f"{name}_NUM_THREADS": "1" for name in _THREADED_LIBRARIES} | {
    "VECLIB_MAXIMUM_THREADS": "1"
}
ALLOCATOR_ENV = {"MALLOC_MMAP_THRESHOLD_": str(32 << 20), "MALLOC_TRIM_THRESHOLD_": str(128 << 20)}


class ForkServer:
    """The owner's handle on a `ForkService`, which exits on `close` or with its owner."""

    def __init__(self) -> None:
        self._control: socket.socket | None = None
        self._process: subprocess.Popen[bytes] | None = None

    def is_running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    def spawn_interpreter(self, module: str, *arguments: str, fds: Sequence[int] = ()) -> None:
        """Run `python -m module CONTROL_FD *fds *arguments`."""
        self.close()
        self._control, server_control = socket.socketpair()
        with server_control:
            fds = [server_control.fileno(), *fds]
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", module, *map(str, fds), *arguments],
                env=ALLOCATOR_ENV | dict(os.environ) | SINGLE_THREAD_ENV | NO_ALLOCATOR_THREAD_ENV,
                stdin=subprocess.DEVNULL,
                pass_fds=fds,
            )

    @contextmanager
    def fork_from_caller(self) -> Iterator[None]:
        """Fork the server from the caller, to inherit its imports. The caller needs one thread."""
        self._control, server_control = socket.socketpair()
        if os.fork() == 0:
            try:
                self._control.close()
                ForkService(server_control).serve_forever()
            finally:
                os._exit(1)
        server_control.close()
        try:
            yield
        finally:
            self.close()

    def open_connection(self) -> socket.socket:
        """Return a connection to the server, and spawn one if none is running."""
        connection, server_connection = socket.socketpair()
        with server_connection:
            if not self._send_connection(server_connection):
                self.spawn_interpreter(ForkService.__module__)
                self._send_connection(server_connection)
        return connection

    def _send_connection(self, connection: socket.socket) -> bool:
        try:
            return bool(
                self._control and socket.send_fds(self._control, [b"\0"], [connection.fileno()])
            )
        except ConnectionError:
            return False

    def close(self) -> None:
        if self._control:
            self._control.close()
        if self._process:
            self._process.terminate()  # interrupts an import, which closing `_control` does not
            self._process.wait()
        self._control = self._process = None


@cache
def get_fork_server(pid: int) -> ForkServer:
    """Return the server that forks the user-code processes of the process `pid`."""
    server = ForkServer()
    atexit.register(server.close)
    return server
