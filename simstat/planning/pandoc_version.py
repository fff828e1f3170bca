"""Finds the version of Pandoc, so that a run without it stops before any simulation."""

import re
import subprocess
from collections.abc import Collection

from simstat.core.errors import SimstatError

_PANDOC_FORMATS = ("docx", "tex")
_MIN_VERSION = (2, 17)


def read_pandoc_version(report_formats: Collection[str]) -> str:
    """Return the version of the `pandoc` on the PATH, or "" if `report_formats` do not need it."""
    if not (formats := " and ".join(name for name in _PANDOC_FORMATS if name in report_formats)):
        return ""
    try:
        output = subprocess.run(["pandoc", "--version"], capture_output=True, text=True).stdout
    except OSError:
        output = ""
    match = re.match(r"pandoc\S* ((\d+)\.(\d+)\S*)", output)
    if match and (int(match[2]), int(match[3])) >= _MIN_VERSION:
        return match[1]
    raise SimstatError(
        f"writing {formats} needs Pandoc {'.'.join(map(str, _MIN_VERSION))} or later, and the PATH "
        f"has {f'version {match[1]}' if match else 'no working `pandoc`'}. Install it from "
        f"https://pandoc.org/installing.html, or remove {formats}; md needs no Pandoc."
    )
