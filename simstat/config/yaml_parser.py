"""Parsing of config.yaml into plain values, with line numbers and YAML errors."""

import io
import re
from dataclasses import dataclass, field
from typing import Any

from ruamel.yaml import YAML, events, nodes
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.parser import Parser
from ruamel.yaml.representer import SafeRepresenter

from simstat.core.errors import ConfigIssue, KeyPath
from simstat.schema.expression import QuotedString, coerce_user_argument

MAX_BYTES = 2_000_000
MAX_DEPTH = 20
MAX_VALUES = 200_000  # after alias expansion

_TAG_PREFIX = "tag:yaml.org,2002:"


class YamlSyntaxError(Exception):
    """A YAML error at `line` that prevents further parsing."""

    def __init__(self, line: int, message: str) -> None:
        self.line, self.message = line, message


@dataclass
class Document:
    """A parsed YAML file, with the line of each key path and any recoverable errors."""

    value: Any = None
    text: str = ""
    line_numbers: dict[KeyPath, int] = field(default_factory=dict)  # 1-based
    issues: list[ConfigIssue] = field(default_factory=list)

    def locate_key(self, key_path: KeyPath) -> tuple[KeyPath, int | None]:
        """Return the part of `key_path` that exists in the file, and its line number."""
        matched: KeyPath = ()
        for key in key_path:
            if (*matched, key) in self.line_numbers:
                matched = (*matched, key)
        return matched, self.line_numbers.get(matched)


class _Representer(SafeRepresenter):
    """Preserves the quotes of strings that would otherwise parse as arithmetic."""


_Representer.add_representer(
    QuotedString,
    lambda writer, text: writer.represent_scalar(_TAG_PREFIX + "str", str(text), style='"'),
)


def dump_yaml(value: Any) -> str:
    writer, stream = YAML(typ="safe", pure=True), io.StringIO()
    writer.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    writer.Representer = _Representer
    writer.dump(value, stream)
    return stream.getvalue()


def parse_yaml(text: str) -> Document:
    """Parse `text` as YAML 1.2. Keys and dates remain strings, exactly as written."""
    text = re.sub(r"\r\n?", "\n", text)
    # Text copied from a web page may be indented with no-break spaces.
    text = re.sub(r"(?m)^[ \xa0]+|(?<=[:,-])\xa0", lambda match: " " * len(match[0]), text)
    document = Document(text=text)
    try:
        reader = YAML(typ="safe", pure=True)
        reader.Parser = _BoundedParser
        if (root := reader.compose(text)) is not None:
            document.value = _ValueBuilder(reader, document).build_value(root, ())
    except MarkedYAMLError as error:
        raise _translate_yaml_error(error, text) from None
    except (YAMLError, AssertionError) as error:
        line = text.count("\n", 0, getattr(error, "position", 0)) + 1
        raise YamlSyntaxError(line, f"not YAML: {str(error).splitlines()[0]}.") from None
    return document


class _BoundedParser(Parser):
    """Enforces depth and size limits on events, before recursion or alias expansion."""

    def __init__(self, loader: Any) -> None:
        super().__init__(loader)
        self._value_count = 0  # after alias expansion
        self._anchor_sizes: dict[str | None, int] = {}  # value count by anchor
        self._open_collections: list[tuple[str | None, int]] = []  # (anchor, starting count)

    def get_event(self) -> Any:
        event = super().get_event()
        line = event.start_mark.line + 1
        if isinstance(event, events.CollectionStartEvent):
            self._open_collections.append((event.anchor, self._value_count))
            self._anchor_sizes.pop(event.anchor, None)
        elif isinstance(event, events.CollectionEndEvent):
            anchor, start_count = self._open_collections.pop()
            self._anchor_sizes[anchor] = self._value_count - start_count
        elif isinstance(event, events.AliasEvent):
            if any(anchor == event.anchor for anchor, _ in self._open_collections):
                raise YamlSyntaxError(line, f"the alias *{event.anchor} is inside its own anchor.")
            self._value_count += self._anchor_sizes.get(event.anchor, 0)
        self._value_count += 1
        if len(self._open_collections) > MAX_DEPTH:
            raise YamlSyntaxError(line, f"nested more than {MAX_DEPTH} levels deep.")
        if self._value_count > MAX_VALUES:
            raise YamlSyntaxError(
                line, f"more than {MAX_VALUES:,} values, with aliases. Use ranges."
            )
        return event


def _translate_yaml_error(error: MarkedYAMLError, text: str) -> YamlSyntaxError:
    mark = error.problem_mark or error.context_mark
    lines = text.split("\n")
    tab_lines = [number for number, line in enumerate(lines, 1) if re.match(r" *\t\s*[^\s#]", line)]
    if tab_lines or (mark.line < len(lines) and lines[mark.line][mark.column :].startswith("\t")):
        line_list = ", ".join(map(str, tab_lines[:20] or [mark.line + 1]))
        return YamlSyntaxError(
            (tab_lines or [mark.line + 1])[0], f"a tab (line {line_list}). Use spaces."
        )
    context = (
        f" ({error.context}, line {error.context_mark.line + 1})" if error.context_mark else ""
    )
    return YamlSyntaxError(
        mark.line + 1,
        f"not YAML: {error.problem}{context}. Check the indentation and the brackets, and put "
        "text that holds ': ' or starts with a sign in quotes.",
    )


@dataclass
class _ValueBuilder:
    reader: YAML
    document: Document

    def build_value(self, node: nodes.Node, key_path: KeyPath) -> Any:
        self.document.line_numbers.setdefault(key_path, node.start_mark.line + 1)
        if len(key_path) > MAX_DEPTH:
            raise YamlSyntaxError(
                node.start_mark.line + 1, f"nested more than {MAX_DEPTH} levels deep."
            )
        if isinstance(node, nodes.MappingNode):
            return self._build_mapping(node, key_path)
        if isinstance(node, nodes.SequenceNode):
            self._check_commas(node, key_path)
            return [self.build_value(item, (*key_path, i)) for i, item in enumerate(node.value)]
        tag = str(node.tag).removeprefix(_TAG_PREFIX)
        if getattr(node, "style", None) and coerce_user_argument(node.value) is not node.value:
            return QuotedString(node.value)
        if tag in ("str", "timestamp", "value", "merge"):
            return node.value
        if tag in ("int", "float", "bool", "null"):
            try:
                return self.reader.constructor.construct_object(node)
            except ValueError, KeyError, IndexError:
                return node.value
        self._add_issue(
            key_path, f"the tag {node.tag} is not read. Put text that starts with ! in quotes."
        )
        return node.value

    def _build_mapping(self, node: nodes.Node, key_path: KeyPath) -> dict[str, Any]:
        explicit: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        line_numbers = self.document.line_numbers
        for key, value in node.value:
            line = key.start_mark.line + 1
            if not isinstance(key, nodes.ScalarNode):
                raise YamlSyntaxError(line, "a key must be a name. Is there a bracket too many?")
            child_path = (*key_path, key.value)
            if key.tag == _TAG_PREFIX + "merge":
                for part in value.value if isinstance(value, nodes.SequenceNode) else [value]:
                    if not isinstance(part, nodes.MappingNode):
                        raise YamlSyntaxError(line, "'<<' needs a mapping, such as *name.")
                    merged = self._build_mapping(part, key_path) | merged
            elif key.value in explicit:
                first_line, line_numbers[child_path] = line_numbers[child_path], line
                self._add_issue(
                    child_path, f"repeats the key of line {first_line}. Keep one of the two."
                )
            else:
                line_numbers[child_path] = line
                explicit[key.value] = self.build_value(value, child_path)
        return merged | explicit

    def _check_commas(self, node: nodes.SequenceNode, key_path: KeyPath) -> None:
        """Report commas inside numbers: YAML reads [1,000, 10,000] and [0,5, 1,5] as four."""
        source_text = self.document.text[node.start_mark.index : node.end_mark.index]
        has_plain_scalars = all(
            isinstance(item, nodes.ScalarNode) and not item.style for item in node.value
        )
        if not (node.flow_style and has_plain_scalars):
            return
        source_text = re.sub(r"\s#.*", "", source_text)
        match = re.search(r"(?<![\w.])\d+,0\d+", source_text)
        if not match and re.search(r",\s+[-\d]", source_text):
            match = re.search(r"(?<![\w.])\d+,\d+(?![\w.])", source_text)
        if match:
            self._add_issue(
                key_path,
                f"'{match[0]}' would be read as two numbers. Write one number without a comma "
                "(1000, 0.5), and put a space after each comma between numbers.",
            )

    def _add_issue(self, key_path: KeyPath, message: str) -> None:
        self.document.issues.append(ConfigIssue(key_path, message))
