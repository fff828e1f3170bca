"""A writable cache directory for Numba, Matplotlib and Snakemake, also under a read-only home.

profiles/default runs this file by its path, so it must not import from simstat.
"""

import atexit
import os
import shutil
import stat
import tempfile
from pathlib import Path

from platformdirs import user_cache_path

_MIN_FREE_BYTES = 20_000_000


def ensure_user_cache() -> Path:
    """Return simstat's cache directory. If the user's is unusable, redirect this process and its
    children to a private temporary one."""
    fallback = Path(tempfile.gettempdir(), f"simstat-cache-{os.getuid()}")
    directory = user_cache_path("simstat")
    # An inherited fallback is verified again, since a cluster node has its own /tmp.
    if directory.parent != fallback and is_usable_directory(directory):
        return directory
    root = _create_private_directory(fallback)
    os.environ["XDG_CACHE_HOME"] = str(root)
    os.environ.setdefault("MPLCONFIGDIR", str(root / "matplotlib"))
    return root / "simstat"


def is_usable_directory(directory: Path) -> bool:
    """Create `directory` if needed, and test that it is writable and has free space."""
    try:
        directory.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=directory).close()
        return shutil.disk_usage(directory).free >= _MIN_FREE_BYTES
    except OSError:
        return False


def _create_private_directory(preferred: Path) -> Path:
    """The caches hold executable code, so `preferred` is used only if it is private."""
    try:
        preferred.mkdir(mode=0o700)
    except FileExistsError:
        status = preferred.lstat()
        if status.st_uid != os.getuid() or status.st_mode & ~stat.S_ISGID != stat.S_IFDIR | 0o700:
            directory = tempfile.mkdtemp(prefix="simstat-cache-")
            atexit.register(shutil.rmtree, directory, ignore_errors=True)
            return Path(directory)
    return preferred
