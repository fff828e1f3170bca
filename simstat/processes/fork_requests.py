"""The client's side of the fork server's protocol. Every job's interpreter imports it."""

# pathlib would add a tenth to the start-up.
# ruff: noqa: PTH100, PTH109

import os
import pickle
import socket
import sys
from collections.abc import Sequence


def send_message(connection: socket.socket, *message: object, fds: Sequence[int] = ()) -> None:
    """Send `message`, the name of a `ForkService` method followed by its arguments."""
    socket.send_fds(connection, [b"\0"], [1, 2, *fds])
    connection.sendall(pickle.dumps(message))


def request_fork(
    connection: socket.socket,
    target: str,
    arguments: Sequence[object],
    modules: tuple[str, ...],
    *,
    fds: Sequence[int] = (),
    variables: dict[str, str] | None = None,
    reusable_packages: tuple[str, ...] | None = None,
) -> None:
    """Call `target`, spelled module:function, with `fds` and then `arguments` in a new process.

    The process has the caller's working directory, environment (updated with `variables`),
    `sys.path`, stdout and stderr. Closing `connection` kills it. The server first imports
    `modules`, and what earlier processes with the same `modules` imported from
    `reusable_packages` (None for every package).
    """
    environment = {**os.environ, **(variables or {})}
    search_path = [os.path.abspath(entry) for entry in sys.path]
    # Unpickled in the child, once `sys.path` is set.
    pickled_arguments = pickle.dumps(tuple(arguments))
    request = target, pickled_arguments, os.getcwd(), environment, search_path, reusable_packages
    send_message(connection, "fork_child", modules, request, fds=fds)


def read_exit_code(connection: socket.socket) -> int | None:
    """Wait for the exit code. It is negative for a signal, and None if the server has died."""
    try:
        response = connection.recv(2, socket.MSG_WAITALL)
    except ConnectionError:
        return None
    return int.from_bytes(response, signed=True) if response else None


def send_exit_code(connection: socket.socket, code: int) -> None:
    connection.sendall(code.to_bytes(2, signed=True))
