"""Parsing of `{{ value(...) }}` placeholders in user text. They are never executed."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from simstat.core.errors import SimstatError

OPTION_KEYS = ("study", "source", "digits", "mcse")  # the keys that are not settings
_QUOTED = r"""(?:"[^"]*"|'[^']*')"""
# The first alternative skips code spans, in which a placeholder is literal text.
_PLACEHOLDER = re.compile(
    r"(`+).+?\1|\{\{\s*value\s*\((?P<inside>(?:(?!\{\{).)*?)\)\s*\}\}", re.DOTALL
)
_ARGUMENT = re.compile(
    rf"""\s*(?:(?P<key>{_QUOTED}|[^\s=,"'()]+)\s*=\s*)?(?P<value>{_QUOTED}|[^\s=,"'()]+)\s*(?:,|$)"""
)
_USAGE_HINT = 'Write it as {{ value("bias", n=10, method="mean") }}.'


@dataclass(frozen=True)
class ValuePlaceholder:
    """One parsed `value(...)` placeholder. `source_text` is for error messages."""

    source_text: str
    measure: str
    arguments: dict[str, str]  # unparsed values, without quotes


def iter_placeholders(text: str) -> Iterator[ValuePlaceholder]:
    """Return the placeholders in `text`. Raise `SimstatError` for a malformed one."""
    if re.search(r"\{\{\s*(?:value\b|val\w*\s*\()", _PLACEHOLDER.sub("", text)):
        raise SimstatError(f"a value is misspelt, or a bracket is missing. {_USAGE_HINT}")
    return (
        _parse_placeholder(match)
        for match in _PLACEHOLDER.finditer(text)
        if match["inside"] is not None
    )


def substitute_placeholders(text: str, render: Callable[[ValuePlaceholder], str]) -> str:
    """Replace each placeholder in `text` with the result of `render`."""
    return _PLACEHOLDER.sub(
        lambda match: match[0] if match["inside"] is None else render(_parse_placeholder(match)),
        text,
    )


def _parse_placeholder(match: re.Match[str]) -> ValuePlaceholder:
    argument_text = match["inside"].strip()
    source_text = f"value({' '.join(argument_text.split())})"
    arguments: dict[str, str] = {}
    start = 0
    while start < len(argument_text):
        argument = _ARGUMENT.match(argument_text, start)
        if not argument or (key := _strip_quotes(argument["key"] or "measure")) in arguments:
            raise SimstatError(
                f"{source_text} takes a measure, and then each key once. {_USAGE_HINT}"
            )
        arguments[key], start = _strip_quotes(argument["value"]), argument.end()
    if "measure" not in arguments:
        raise SimstatError(f"{source_text} names no measure. {_USAGE_HINT}")
    return ValuePlaceholder(source_text, arguments.pop("measure"), arguments)


def _strip_quotes(token: str) -> str:
    return token[1:-1] if token[0] in "\"'" else token
