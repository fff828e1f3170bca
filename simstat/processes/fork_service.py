"""The fork server's event loop: the only code in simstat that forks for a job or user code.

It has one thread and runs only imports, so no child inherits a lock that another thread
holds. It kills a child whose client disconnects, and any process that a child leaves running.
The forkserver of `multiprocessing` is unsuitable: it reruns the user's script in every child,
and accepts no requests from the processes that Snakemake starts.
"""

import gc
import mmap
import multiprocessing
import os
import pickle
import pkgutil
import signal
import socket
import sys
import sysconfig
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module, invalidate_caches
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess
from typing import Any, NoReturn

from simstat.processes.descendants import (
    adopt_descendants,
    kill_orphans,
    kill_process_group,
    set_parent_death_signal,
)
from simstat.processes.fork_requests import send_exit_code

Modules = tuple[str, ...]  # "module", or "module:function" to also fill a cache

# Otherwise importing pyarrow starts a thread.
NO_ALLOCATOR_THREAD_ENV = {"JE_ARROW_MALLOC_CONF": "background_thread:false"}
_MAX_FDS = 16
_IMPORT_LOG_BYTES = 1 << 20


@dataclass(eq=False)
class _ForkedChild:
    process: BaseProcess
    pid: int
    connection: socket.socket
    modules: Modules
    import_log: mmap.mmap  # shared memory, with a line for each module that the child imported
    is_connected: bool = True


class ForkService:
    """Handles the messages `preload_modules` and `fork_child`.

    Connections come from `listener`, or as file descriptors over `control`. It exits when
    `control` closes. A `persistent` one eagerly imports whatever a child has imported.
    """

    def __init__(
        self,
        control: socket.socket,
        listener: socket.socket | None = None,
        persistent: bool = False,
        on_exit: Callable[[], None] = lambda: None,
    ) -> None:
        self._control, self._listener = control, listener
        self._is_persistent, self._on_exit = persistent, on_exit
        self._preload_queue: list[str] = []
        self._observed_imports: dict[Modules, list[str]] = {}
        self._children: list[_ForkedChild] = []
        self._wakeup, self._wakeup_writer = socket.socketpair()

    def serve_forever(self, modules: Sequence[str] = ()) -> NoReturn:
        """Run the event loop, and import `modules` whenever it is idle."""
        self._preload_queue += modules
        self._install_signal_handlers()
        adopt_descendants()
        gc.disable()  # it would repeatedly traverse the modules and free nothing
        while True:
            connected_children = [child for child in self._children if child.is_connected]
            sockets = [
                *self._list_server_sockets(),
                *(child.connection for child in connected_children),
            ]
            ready = wait(sockets, 0 if self._preload_queue else None)
            for child in connected_children:
                if child.connection in ready:
                    child.is_connected = False
                    child.process.kill()
            if self._control in ready:
                self._handle_message(self._receive_connection())
            elif self._listener and self._listener in ready:
                self._handle_message(self._listener.accept()[0])
            if self._wakeup in ready:
                self._wakeup.recv(4096)
                self._reap_children()
            if not ready:
                _preload_module(self._preload_queue.pop(0))

    def _list_server_sockets(self) -> list[socket.socket]:
        return [sock for sock in (self._control, self._listener, self._wakeup) if sock]

    def _install_signal_handlers(self) -> None:
        self._wakeup_writer.setblocking(False)
        signal.set_wakeup_fd(self._wakeup_writer.fileno(), warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # a notebook's interrupt stops only the run
        signal.signal(signal.SIGTERM, self._shut_down)
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # under nohup
            signal.signal(signal.SIGHUP, self._shut_down)

    def _shut_down(self, *_: object) -> NoReturn:
        try:
            for child in self._children:
                child.process.kill()
                child.process.join()
                kill_process_group(child.pid)
            if self._children:
                kill_orphans(())
            self._on_exit()
        finally:
            os._exit(0)

    def _receive_connection(self) -> socket.socket:
        if not (fds := socket.recv_fds(self._control, 1, 1)[1]):
            self._shut_down()
        os.set_inheritable(fds[0], False)
        return socket.socket(fileno=fds[0])

    def _reap_children(self) -> None:
        """Send each exited child's code to its client, once its descendants have exited too."""
        for child in list(self._children):
            if (exit_code := child.process.exitcode) is not None:
                kill_process_group(child.pid)
                kill_orphans([other.pid for other in self._children])
                self._children.remove(child)
                with child.connection, suppress(OSError):
                    send_exit_code(child.connection, exit_code)
                self._read_import_log(child)
                child.import_log.close()
                child.process.close()

    def _read_import_log(self, child: _ForkedChild) -> None:
        """Record what `child` imported beyond its `modules`, to preload for similar children."""
        names = child.import_log.read(child.import_log.find(b"\0") - child.import_log.tell())
        self._observed_imports.setdefault(child.modules, []).extend(
            extra_modules := names.decode().split()
        )
        if self._is_persistent:
            self._preload_queue += extra_modules

    def _handle_message(self, connection: socket.socket) -> None:
        fds: list[int] = []
        try:
            fds = socket.recv_fds(connection, 1, _MAX_FDS)[1]
            with connection.makefile("rb") as stream:
                name, *arguments = pickle.load(stream)
            getattr(self, name)(connection, fds, *arguments)
        except EOFError, pickle.UnpicklingError, ConnectionError:
            connection.close()
        finally:
            for fd in fds:
                os.close(fd)

    def preload_modules(
        self, connection: socket.socket, _: Sequence[int], modules: Sequence[str]
    ) -> None:
        """Queue `modules` for import when the server is idle."""
        connection.close()
        self._preload_queue += modules

    def fork_child(
        self, connection: socket.socket, fds: Sequence[int], modules: Modules, request: Any
    ) -> None:
        """Import `modules`, and fork a child for `request`, as built by `request_fork`."""
        for child in self._children:
            self._read_import_log(child)
        for name in (
            request[0].partition(":")[0],
            *modules,
            *self._observed_imports.pop(modules, ()),
        ):
            _preload_module(name)
        gc.freeze()  # or the child's collector would touch, and so copy, every page
        import_log = mmap.mmap(-1, _IMPORT_LOG_BYTES)
        process = multiprocessing.get_context("fork").Process(
            target=self._run_child, args=(connection, fds, import_log, *request)
        )
        process.start()
        assert process.pid
        self._children.append(_ForkedChild(process, process.pid, connection, modules, import_log))

    def _run_child(
        self,
        connection: socket.socket,
        fds: Sequence[int],
        import_log: mmap.mmap,
        target: str,
        arguments: bytes,
        directory: str,
        environment: dict[str, str],
        search_path: Sequence[str],
        reusable_packages: Sequence[str] | None,
    ) -> None:
        """Run `target`. An exit code that it returns is sent at once, before the teardown."""
        self._detach_child()
        os.register_at_fork(after_in_child=connection.close)
        for fd in (connection.fileno(), *fds):
            os.set_inheritable(fd, False)
        for standard_fd, fd in enumerate(fds[:2], 1):
            os.dup2(fd, standard_fd)
            os.close(fd)
        os.chdir(directory)
        os.environ.clear()
        os.environ.update(environment | NO_ALLOCATOR_THREAD_ENV)
        # The standard library comes first, so that a user's random.py cannot shadow it.
        sys.path[:] = dict.fromkeys([sysconfig.get_path("stdlib"), *search_path])
        invalidate_caches()
        preloaded = set(sys.modules)
        exit_code = pkgutil.resolve_name(target)(*fds[2:], *pickle.loads(arguments))
        imported = [name for name in list(sys.modules) if name not in preloaded]
        if reusable_packages is not None:
            imported = [name for name in imported if name.partition(".")[0] in reusable_packages]
        import_log.write("\n".join(imported).encode()[: _IMPORT_LOG_BYTES - 1])
        if exit_code is not None:
            sys.stdout.flush()
            with suppress(OSError):
                send_exit_code(connection, exit_code)

    def _detach_child(self) -> None:
        signal.set_wakeup_fd(-1)
        for signal_number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGHUP):
            if callable(signal.getsignal(signal_number)):
                signal.signal(signal_number, signal.SIG_DFL)
        connections = (child.connection for child in self._children)
        for sock in (*self._list_server_sockets(), self._wakeup_writer, *connections):
            sock.close()
        set_parent_death_signal()
        adopt_descendants()
        gc.enable()


def _preload_module(name: str) -> None:
    module_name, _, function_name = name.partition(":")
    with suppress(Exception):  # the child that imports it reports the error
        module = import_module(module_name)
        if function_name:
            getattr(module, function_name)()


if __name__ == "__main__":
    os.chdir("/")  # the owner's working directory may be deleted while this process lives
    ForkService(socket.socket(fileno=int(sys.argv[1]))).serve_forever()
