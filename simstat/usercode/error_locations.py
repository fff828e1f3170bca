"""Formats errors in user code as one line with a source location."""

import os
import traceback
from collections.abc import Mapping
from typing import Any

from simstat.core.errors import SimstatError
from simstat.core.number_format import format_level
from simstat.core.path_redaction import redact_exception
from simstat.usercode.libraries import is_user_file

_MAX_MESSAGE_LENGTH = 300


def format_source_location(file: str, line: int | None) -> str:
    return f"{os.path.relpath(file)}, line {line}"


def describe_error(error: BaseException) -> str:
    """Format `error` on one line, prefixed by its innermost location in user code."""
    frames = traceback.extract_tb(error.__traceback__)
    locations = [(frame.filename, frame.lineno) for frame in frames]
    text = str(error)
    if isinstance(error, SyntaxError) and error.filename and is_user_file(error.filename):
        locations, text = [(error.filename, error.lineno)], error.msg
    user_locations = [
        format_source_location(file, line)
        for file, line in locations
        if file.endswith(".py") and is_user_file(file)
    ]
    return ": ".join(filter(None, [*user_locations[-1:], type(error).__name__, text]))


def format_message(issue: BaseException | str) -> str:
    """Format a failure or warning for counting. It omits the location, which edits change.

    The message is published, so directories are removed, before truncation can split a path.
    """
    text = redact_exception(issue) if isinstance(issue, BaseException) else issue
    text = " ".join(text.split())[:_MAX_MESSAGE_LENGTH].encode(errors="replace").decode()
    return ": ".join(filter(None, [type(issue).__name__, text]))


def format_label_suffix(labels: Mapping[str, Any]) -> str:
    """Return " at n = 20, sd = 1", with the levels formatted as in the report."""
    assignments = ", ".join(
        f"{name} = {format_level(value)}" for name, value in labels.items() if value is not None
    )
    return f" at {assignments}" if assignments else ""


def build_fatal_error(role: str, labels: Mapping[str, Any], error: BaseException) -> SimstatError:
    """Return the error that aborts the run when user code other than a method fails."""
    return SimstatError(f"{role}() failed{format_label_suffix(labels)}. {describe_error(error)}")
