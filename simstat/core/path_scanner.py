"""Finds file system paths in free text, where a slash may also be a division or an "and/or".

A directory name may contain spaces and punctuation, so its extent is inferred from, in order of
reliability: enclosing quotes, directories that exist on disk, and the surrounding words.
"""

import mimetypes
import os
import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

_DATA_EXTENSIONS = """
    arff arrow bak cfg conf cpp dat data db dbf dta duckdb fasta feather fst gpkg gz bz2 h5 hdf hdf5
    ini ipynb jl jmp joblib jsonl lock log mat md nc npy npz ods onnx orc parquet pickle pkl por pq
    pt pth qs r rda rdata rds rmd sas sas7bdat sav shp sql sqlite sqlite3 stan tab tmp toml tsv vcf
    xlsb xlsm xlsx xpt xz yaml yml zarr zsav zst
"""
_ATTRIBUTES = r"pi|e|T|size|ndim|mean|sum|std|var|max|min|sd|se|inf|df"
_MAX_NAME_LENGTH = 120
_MAX_NAME_WORDS = 8

_SEPARATOR = re.compile(r"[/\\]+")
# A run of non-space characters that contains a separator, without the punctuation before it.
_TOKEN = re.compile(
    r"""(?<![^\s'"`‘“(\[{<=,;:])(?:[A-Za-z]:(?=[/\\](?!/))|\w+:(?=//))?"""
    r"""(?:[^\s'"`‘“(\[{<=,;:/\\]|(?<=\w)'(?=\w))*[/\\]\S*"""
)
_ROOT = re.compile(r"(?:\w+:/|~\w*|\.\.?|[A-Za-z]:|\\)[/\\]|/(?=[^\s/])")
_URL = re.compile(r"https?://")
_QUOTED = re.compile(
    r"""(?<![\w/\\])(?:'.+?'|".+?"|`.+?[`']|‘.+?’|“.+?”)(?![\w/\\]|[^'"`:\n/\\]*[/\\][^'"`\n]*\w['"](?!\w))"""
)
_WORD = r"""[^\s/\\'"`’”<>|:;,()\[\]{}=]+"""
_FILE_NAME = re.compile(
    r"""(?:[^\s/\\"`:;]+ ){0,4}?[^\s/\\"`:;,]*?(?:\.\w+)*\.([A-Za-z]\w{0,8})(?![\w(/\\])"""
)
_DIRECTORY_NAME = re.compile(rf"(?:{_WORD}(?:(?:,| &| and| of)? [A-ZÀ-Þ][\w'-]*| \([\w ]+\))*)?")
_CAPITALIZED_PREFIX = re.compile(r"(?<!\S)(?:[A-ZÀ-Þ][\w'-]*(?:,| &| and| of)? )+$")
_PAIRS = r"and/or|yes/no|true/false|input/output|his/her|he/she|on/off|train/test|bias/variance"
_SYMBOL = r"(?:\w|\d+(?:\.\d+)?)"
_FRACTION = re.compile(rf"(?i:{_PAIRS}|{_SYMBOL}/{_SYMBOL})[.,;:)'\"]*")
_FORMULA = re.compile(r"\w{0,2}/(?![A-Z]\w)[^/\\]*|[^/\\]*/\w{1,2}\W*|.*(?:[*^+²]|\w\(|\)/|/\().*")
_CLAUSE_END = re.compile(r": |\.[A-Za-z]\w*[,.;)]? (?!\S*[A-Z])|[\n\t]|^ | $| (?:~\w*|\.\.?|\w+:)$")
_CLOSING_QUOTE = re.compile(r"""['"`’”][,.;)]? """)
_FUNCTION_WORD = (
    r"(?: (?:in|at|from|to|for|on|into|under|with|using|see|nor|or|file|(?:read|open|load)(?:ing)?)"
    r"|;) "
)
_PREPOSITION = re.compile(rf"{_FUNCTION_WORD}[^\sA-Z]\S*$")
_PROSE = re.compile(rf"{_FUNCTION_WORD}|, | (?:of|and|is|are|was|the|by) ")
_PATH_NOUN = re.compile(r"(?i)\b(?:file|director|folder|path|dir\b|exist|found|open)")


class PathSpan(NamedTuple):
    start: int
    stop: int  # a file's name is excluded, so the span covers directories only
    has_file_name: bool


def find_paths(text: str, is_message: bool) -> Iterator[PathSpan]:
    """`is_message` marks an exception or a warning, in which doubtful cases count as paths."""
    position = 0
    for quoted in _QUOTED.finditer(text):
        if span := _match_quoted(text, quoted.start() + 1, quoted.end() - 1, is_message):
            yield from _find_unquoted(text[: quoted.start()], position, is_message)
            yield span
            position = quoted.end()
    yield from _find_unquoted(text, position, is_message)


def _match_quoted(text: str, start: int, stop: int, is_message: bool) -> PathSpan | None:
    content = text[start:stop]
    token = _TOKEN.search(content)
    if not token or _URL.search(content) or _FRACTION.fullmatch(token[0]) or ": " in content:
        return None
    *directories, name = _SEPARATOR.split(content)
    file = _FILE_NAME.match(name)
    if file and file.end() == len(name) and _is_extension(file[1], is_message):
        return PathSpan(start, stop - len(name), True)
    is_rooted = _ROOT.match(content) and len(directories) > 1
    is_named_path = is_message and _PATH_NOUN.search(text) and not _FORMULA.fullmatch(content)
    if not file and (is_rooted or is_named_path or _is_directory(directories[0])):
        return PathSpan(start, stop, False)
    return None


def _find_unquoted(text: str, position: int, is_message: bool) -> Iterator[PathSpan]:
    while token := _TOKEN.search(text, position):
        if span := _match_unquoted(text, token, position, is_message):
            yield span
            position = span.stop
        elif _URL.match(token[0]):
            position = token.end()
        else:  # a path may follow a bracket or a comma inside the token
            position = _SEPARATOR.search(text, token.start()).end()  # type: ignore[union-attr]


def _match_unquoted(
    text: str, token: re.Match[str], lower_bound: int, is_message: bool
) -> PathSpan | None:
    if _URL.match(token[0]) or _FRACTION.fullmatch(token[0]) or not re.search(r"\w", token[0]):
        return None
    start, is_rooted = token.start(), bool(_ROOT.match(token[0]))
    first_separator = start + len(_SEPARATOR.split(token[0])[0])
    existing_start = None if is_rooted else _find_existing(text, lower_bound, first_separator)
    start = start if existing_start is None else existing_start
    separators = list(_follow_separators(text, start, is_rooted))
    name_start, depth = separators[-1].end(), len(separators)
    is_formula = not is_rooted and existing_start is None and _FORMULA.fullmatch(token[0])
    if is_formula and name_start > token.end():
        return None
    is_certain = existing_start is not None or (is_rooted and (depth > 1 or token[0][0] != "/"))
    if text[start].isupper() and not is_certain:
        prefix_start = max(lower_bound, start - _MAX_NAME_LENGTH)
        prefix = _CAPITALIZED_PREFIX.search(text, prefix_start, start)
        start = prefix.start() if prefix else start
    if file := _FILE_NAME.match(text, name_start):
        is_lenient = is_certain or (is_message and not is_formula)
        is_word = " " not in file[0]
        is_prose = not is_word and (is_formula or (depth == 1 and _PROSE.search(file[0])))
        if not is_prose and _is_extension(file[1], is_lenient and is_word):
            return PathSpan(start, name_start, True)
    name = _DIRECTORY_NAME.match(text, name_start)
    assert name is not None
    stop = name_start + len(name[0].rstrip("."))
    if is_certain or (is_message and not is_formula and _resembles_directory(text, start, stop)):
        return PathSpan(start, name.end() if is_certain else stop, False)
    return None


def _follow_separators(text: str, start: int, is_rooted: bool) -> Iterator[re.Match[str]]:
    """The separators of the path at `start`, up to the first gap that is no directory name."""
    separators = _SEPARATOR.finditer(text, start)
    is_quoted = text.endswith(tuple("'\"`‘“"), 0, start)
    yield (previous := next(separators))
    for separator in separators:
        name = text[previous.end() : separator.start()]
        if len(name) > _MAX_NAME_LENGTH:
            return
        if not _is_directory(text[start : separator.start()]):
            word = (
                name.rpartition(" ")[2] + re.split(r"\s", text[separator.start() :], maxsplit=1)[0]
            )
            if (
                _CLAUSE_END.search(name)
                or (is_quoted and _CLOSING_QUOTE.search(name))
                or name.count(" ") >= _MAX_NAME_WORDS
                or (" " in name and _FRACTION.fullmatch(word))
                or (not is_rooted and _PREPOSITION.search(name))
            ):
                return
        yield (previous := separator)


def _find_existing(text: str, lower_bound: int, stop: int) -> int | None:
    """The start of the longest phrase that ends at `stop` and names an existing directory."""
    boundaries = re.compile(r"(?<![\w.-])[\w.]").finditer(
        text, max(lower_bound, stop - _MAX_NAME_LENGTH), stop
    )
    starts = [boundary.start() for boundary in boundaries][-_MAX_NAME_WORDS:]
    return next((start for start in starts if _is_directory(text[start:stop])), None)


def _is_directory(path: str) -> bool:
    return len(path) > 2 and os.path.isdir(path)  # noqa: PTH112 (Path would normalise it)


def _resembles_directory(text: str, start: int, stop: int) -> bool:
    """For a relative path that has no file name. Units such as mg/kg/day have short components."""
    components = text[start:stop].split("/")
    if len(components) > 2:
        return any(re.search(r"[^\W\d]{4}", component) for component in components)
    is_introduced = re.search(r"(?i)\b(?:file|directory|folder|path|dir):? ?=?$", text[:start])
    is_missing = re.match(r"(?i):? (?:not found|does not exist|no such)", text[stop:])
    return len(components) == 2 and bool(is_introduced or is_missing)


def _is_extension(extension: str, accept_unknown: bool) -> bool:
    if re.fullmatch(_ATTRIBUTES, extension):
        return False
    return extension.lower() in _get_known_extensions() or (accept_unknown and len(extension) <= 4)


@cache
def _get_known_extensions() -> frozenset[str]:
    registered = (suffix[1:] for suffix in mimetypes.types_map if len(suffix) > 2)
    return frozenset([*_DATA_EXTENSIONS.split(), *registered])
