"""Removes directories from paths in text. Reports are shared, and paths identify the user."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path, PurePath, PureWindowsPath
from typing import Any

from simstat.core.path_scanner import find_paths

REDACTED = "…"
_PATH_KEYS = ("file", "code", "inputs", "scenarios")


def strip_directories(text: str, paths: Iterable[str] = (), is_message: bool = False) -> str:
    """Reduce each file path in `text` to its base name, and each directory path to "…".

    `paths` are strings that are known to be file paths. `is_message` marks an exception or
    a warning, in which ambiguous strings are treated as paths.
    """
    if "/" not in text and "\\" not in text:
        return text
    for path in sorted(paths, key=len, reverse=True):
        name = PureWindowsPath(path).name
        # The end of a longer path is left to the scanner, which removes all of its directories.
        text = name.join(re.split(rf"(?<![\w/\\]){re.escape(path)}", text))
    for directory in (Path.cwd(), Path.home()):
        # Substitute a plain path, since it may have special characters.
        if len(directory.parts) > 1:
            text = re.sub(rf"(?<![\w.]){re.escape(str(directory))}(?![\w-])", "/a/directory", text)
    for span in reversed(list(find_paths(text, is_message))):
        text = text[: span.start] + ("" if span.has_file_name else REDACTED) + text[span.stop :]
    return text


def redact_exception(error: BaseException) -> str:
    """Return the message of `error` without directories. An OSError gives its exact paths."""
    text = str(error)
    for path in (error.filename, error.filename2) if isinstance(error, OSError) else ():
        if isinstance(path, str | bytes | os.PathLike):
            parsed = PureWindowsPath(os.fsdecode(path))
            if len(parsed.parts) > 1:
                text = text.replace(repr(path), repr(parsed.name if parsed.suffix else REDACTED))
    return strip_directories(text, is_message=True)


def key_by_file_name[T](by_path: Mapping[str, T]) -> dict[str, T]:
    """Replace each path key by its file name, and number any duplicate names."""
    names = [PurePath(path).name for path in by_path]
    counts = Counter(names)
    return {
        name if counts[name] == 1 else f"{name} ({number})": value
        for number, (name, value) in enumerate(zip(names, by_path.values(), strict=True), 1)
    }


def find_config_paths(value: Any, is_path_key: bool = False) -> list[str]:
    """Return the file paths in the config fragment `value` that include a directory."""
    if isinstance(value, dict):
        return [
            p for key, item in value.items() for p in find_config_paths(item, key in _PATH_KEYS)
        ]
    if isinstance(value, list):
        return [path for item in value for path in find_config_paths(item, is_path_key)]
    return [value] if is_path_key and isinstance(value, str) and re.search(r"[/\\]", value) else []


def redact_paths(value: Any, paths: Iterable[str] = ()) -> Any:
    """Apply `strip_directories` to every string in the nested lists and dicts of `value`."""
    if isinstance(value, dict):
        return {key: redact_paths(item, paths) for key, item in value.items()}
    if isinstance(value, list):
        return [redact_paths(item, paths) for item in value]
    return strip_directories(value, paths) if isinstance(value, str) else value
