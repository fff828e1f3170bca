"""Rejection of members that contain absolute paths, which identify the user and break a rerun."""

import re
import sys
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from simstat.commands.archive.zip_writer import Member
from simstat.core.errors import SimstatError

# A slash after one of these continues a relative path, a URL, an expression, a tag or a shebang.
_PATH_START = rb"/(?<![\w.)}<~!+-]/)"
_ANY_HOME = rb"(?:home|Users)/\w+"
_MAX_REPORTED_MEMBERS = 20


def validate_no_absolute_paths(
    members: Mapping[str, Member], source_names: Collection[str], input_names: Iterable[str]
) -> None:
    """Raise `SimstatError` if a member names the home, the project, or an input's directory.

    The members `source_names` hold code, and may name no other user's home either.
    """
    input_paths = [path for path in map(Path, input_names) if path.is_absolute()]
    directories = [Path(sys.prefix), *(path.parent for path in input_paths)]
    paths = {Path.home(), Path.cwd(), *input_paths, *(d for d in directories if len(d.parts) > 2)}
    alternatives = sorted(re.escape(bytes(path)[1:]) for path in paths if len(path.parts) > 1)
    errors = []
    for name, member in members.items():
        tails = [*alternatives, _ANY_HOME] if name in source_names else alternatives
        content = member if isinstance(member, bytes) else member.read_bytes()
        if tails and (
            match := re.search(_PATH_START + rb"(?:%b)(?![\w-])" % b"|".join(tails), content)
        ):
            line_number = content.count(b"\n", 0, match.start()) + 1
            path = match[0].decode(errors="replace")
            errors.append(f"{name}, line {line_number}: contains the absolute path {path}.")
    if errors:
        hint = "No archive was written. Make each path relative to the config, or remove it."
        raise SimstatError("\n".join([*errors[:_MAX_REPORTED_MEMBERS], hint]))
