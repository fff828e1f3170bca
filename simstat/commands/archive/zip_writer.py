"""Reproducible zip files: the same members give the same bytes."""

import shutil
import stat
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import IO

Member = bytes | Path  # the content, or the file that has it


def write_zip(stream: IO[bytes], members: Mapping[str, Member]) -> None:
    """Write `members` in order, without times or owners. A directory's name ends in a slash."""
    with zipfile.ZipFile(stream, "w") as archive:
        for name, member in members.items():
            info = zipfile.ZipInfo(name)
            info.compress_type, info.external_attr = (
                zipfile.ZIP_DEFLATED,
                _get_mode(name, member) << 16,
            )
            if isinstance(member, bytes):
                archive.writestr(info, member)
                continue
            info.file_size = member.stat().st_size  # selects ZIP64 for a large file
            with member.open("rb") as source, archive.open(info, "w") as target:
                shutil.copyfileobj(source, target)


def _get_mode(name: str, member: Member) -> int:
    if name.endswith("/"):
        return stat.S_IFDIR | 0o755
    is_executable = isinstance(member, Path) and member.stat().st_mode & stat.S_IXUSR
    return stat.S_IFREG | (0o755 if is_executable else 0o644)
