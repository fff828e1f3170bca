"""Tracks the descendants of a process, so that none outlives it.

On Linux a subreaper adopts every orphan below it, even one in its own session. Process groups
are unchanged, so Ctrl-Z still suspends the entire run. Other systems use a process group.
"""

import ctypes
import os
import signal
import sys
from collections.abc import Collection
from contextlib import suppress

_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36
# Seconds between SIGTERM and SIGKILL, in which multiprocessing's resource tracker can clean up.
_TERMINATION_TIMEOUT = 0.5


def adopt_descendants() -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1)
    else:
        os.setpgid(0, 0)


def set_parent_death_signal() -> None:
    """Request SIGKILL when the parent exits. Outside Linux, the child notices after its call."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def kill_process_group(leader_pid: int) -> None:
    """Kill the process group of `leader_pid`. Do nothing if there is none."""
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader_pid, signal.SIGKILL)


def kill_orphans(managed_pids: Collection[int]) -> None:
    """Kill and reap every child of this process except `managed_pids`, with its descendants."""
    import psutil

    excluded_pids = set(managed_pids)
    while orphans := [c for c in psutil.Process().children() if c.pid not in excluded_pids]:
        for signal_number in (signal.SIGTERM, signal.SIGKILL):
            for orphan in orphans:
                with suppress(psutil.Error):
                    orphan.send_signal(signal_number)
            orphans = psutil.wait_procs(orphans, _TERMINATION_TIMEOUT)[1]
        excluded_pids.update(orphan.pid for orphan in orphans)  # another user's, or blocked in I/O
