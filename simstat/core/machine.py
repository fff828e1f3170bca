"""Memory and CPU limits of this machine, used to reject work that exceeds them."""

import os
import sys


def get_physical_memory() -> int:
    """Return the physical memory in bytes."""
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def count_usable_cores() -> int:
    """Count the cores available to this process, which a cluster job may restrict."""
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
