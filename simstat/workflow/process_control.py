"""Process control for commands: the project lock, signals and errors without tracebacks."""

import errno
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from simstat.cache import store
from simstat.core.errors import DISK_FULL, ConfigError, SimstatError
from simstat.workflow import progress_events

PARENT_PID_VARIABLE = "SIMSTAT_PARENT"  # of the `simstat run` that started Snakemake
CONFIG_VARIABLE = "SIMSTAT_CONFIG"  # with --configfile, Snakemake would parse YAML 1.1
VERIFY_VARIABLE = "SIMSTAT_VERIFY"  # set by `simstat run --verify`
USER_ERRORS = (SimstatError, OSError, MemoryError)


def format_user_error(error: BaseException) -> str:
    """Return the message for `error`, with advice on memory, disk and permission errors."""
    if isinstance(error, MemoryError):
        return f"Out of memory. Use fewer cores or smaller data. {error}".strip()
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return f"{DISK_FULL} Could not write {error.filename}." if error.filename else DISK_FULL
    if isinstance(error, OSError) and error.errno == errno.EROFS:
        return (
            f"Cannot write {os.path.abspath(error.filename or '.')}: the file system is read-only. "  # noqa: PTH100
            "Copy the project to a writable directory, and keep 'output' on a writable disk."
        )
    if isinstance(error, PermissionError) and error.filename:
        return (
            f"Permission denied for {os.path.abspath(error.filename)}. Change its permissions, "  # noqa: PTH100
            "or copy the project to a directory that you own."
        )
    return str(error)


@contextmanager
def exit_on_user_error() -> Iterator[None]:
    """Report any of `USER_ERRORS` and exit with code 2, avoiding Snakemake's traceback."""
    try:
        yield
    except USER_ERRORS as error:
        progress_events.emit_event(error=format_user_error(error), is_config_error=True)
        os._exit(2)


def signal_process_tree(pid: int, signal_number: int) -> None:
    """Send `signal_number` to the descendants of `pid`, and then to `pid`."""
    import psutil

    with suppress(psutil.Error):
        root = psutil.Process(pid)
        for process in (*root.children(recursive=True), root):
            with suppress(psutil.Error):
                process.send_signal(signal_number)


def start_parent_monitor(is_cluster: Callable[[], bool]) -> None:
    """Stop this Snakemake process if `simstat run` is killed, so that it releases the lock."""

    def monitor_parent(parent_pid: int) -> None:
        while os.getppid() == parent_pid:
            time.sleep(0.1)
        if is_cluster():  # Snakemake must survive to cancel its jobs
            os.kill(os.getpid(), signal.SIGINT)
        else:
            signal_process_tree(os.getpid(), signal.SIGKILL)

    if parent_pid := os.environ.pop(PARENT_PID_VARIABLE, None):
        threading.Thread(target=monitor_parent, args=[int(parent_pid)], daemon=True).start()


def acquire_project_lock() -> Any:
    """Lock the current directory. The operating system releases it when the process exits."""
    from filelock import FileLock, Timeout

    store.CACHE_ROOT.mkdir(exist_ok=True)
    try:
        return FileLock(store.CACHE_ROOT / ".simstat.lock").acquire(blocking=False)
    except Timeout:
        directory = store.CACHE_ROOT.absolute().parent
        raise ConfigError(
            f"Another simstat run is working in {directory}. Wait for it to end, or stop it."
        ) from None
