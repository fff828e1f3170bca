"""Errors that the user can correct. They are printed without a traceback."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

KeyPath = tuple[str | int, ...]

DISK_FULL = "The disk is full. Free some space and run the same command to resume."

_MAX_LISTED_NAMES = 40
_WORD_PATTERN = re.compile(r"\d+|[^\W\d_]+")


class SimstatError(Exception):
    """Base class of user-facing errors. The message states the cause and the fix."""


class ConfigError(SimstatError):
    """The config was rejected before any job ran. The message has one line per error."""


class NotApplicableError(Exception):
    """A report entry refers to results that the study lacks. The entry is skipped."""


@dataclass(frozen=True)
class ConfigIssue:
    """One validation error in a config. `key_path` determines the reported line."""

    key_path: KeyPath
    message: str


@dataclass(frozen=True)
class FailureSummary:
    """The count and the reason of one method's failed replications."""

    message: str
    is_systematic: bool  # a programming error, or the method failed throughout a cell


class SettingsError(SimstatError):
    """Errors in one study's settings, with key paths relative to the study."""

    def __init__(self, *issues: ConfigIssue) -> None:
        super().__init__(*issues)
        self.issues = issues

    def __str__(self) -> str:
        return "\n".join(
            f"{'.'.join(map(str, issue.key_path))}: {issue.message}" for issue in self.issues
        )


def require_config_file(path: Path) -> None:
    """Raise `ConfigError` unless `path` is an existing file."""
    if not path.is_file():
        raise ConfigError(f"{path}: no such file. `simstat init` writes a config to start from.")


def suggest_names(unknown_name: object, valid_names: Iterable[str]) -> str:
    """Return the hint that follows an "unknown name" message.

    The hint gives the closest of `valid_names` if `unknown_name` looks like a typo of up to
    three of them, and otherwise lists the valid names.
    """
    names, query = list(dict.fromkeys(valid_names)), str(unknown_name).casefold()
    distances = {
        name: distance
        for name in names
        if (distance := _compute_typo_distance(query, name.casefold())) is not None
    }
    closest = [
        f"'{name}'" for name, distance in distances.items() if distance == min(distances.values())
    ]
    if 0 < len(closest) <= 3:
        return f"Did you mean {' or '.join(closest)}?"
    ellipsis = ", ..." if len(names) > _MAX_LISTED_NAMES else ""
    return f"Choose from: {', '.join(names[:_MAX_LISTED_NAMES])}{ellipsis}." if names else ""


def is_misspelling(name: str, valid_names: Iterable[str]) -> bool:
    """Return whether `name`, which is not one of `valid_names`, is a typo of one of them.

    Names that differ only in a number or a short word are distinct: trim10 and trim20,
    t_test and z_test.
    """
    query = name.casefold()
    for candidate in map(str.casefold, valid_names):
        if _compute_typo_distance(query, candidate) in (0, 1, 2):
            words = set(_WORD_PATTERN.findall(query)) ^ set(_WORD_PATTERN.findall(candidate))
            if not words or any(len(word) > 2 and not word.isdigit() for word in words):
                return True
    return False


def _compute_typo_distance(query: str, name: str) -> int | None:
    """Return the distance from `query` to `name`, or None if it is not a plausible typo.

    For example, "mean" is not a typo of "median".
    """
    shorter, longer = sorted((query, name), key=len)
    if not shorter:
        return None
    max_edits = 2 if len(shorter) > 6 else 1
    if (
        len(longer) - len(shorter) <= max_edits
        and (edit_count := _compute_edit_distance(shorter, longer)) <= max_edits
    ):
        # In a name of up to 3 characters, a substitution gives a different name, not a typo: n and
        # m, aic and bic.
        is_substitution = len(shorter) == len(longer) <= 3 and sorted(shorter) != sorted(longer)
        return None if is_substitution else edit_count
    # A prefix or a single word of the name: `rep` for replications, `sd` for noise_sd.
    is_word_of_name = len(query) > 1 and query in re.split(r"[\W_]+", name)
    return 3 if is_word_of_name or (len(query) > 2 and name.startswith(query)) else None


def _compute_edit_distance(a: str, b: str) -> int:
    """Count the insertions, deletions, substitutions and adjacent swaps from `a` to `b`."""
    rows = [list(range(len(b) + 1))]
    for i, x in enumerate(a, 1):
        row = [i]
        for j, y in enumerate(b, 1):
            is_transposition = i > 1 and j > 1 and (x, a[i - 2]) == (b[j - 2], y)
            diagonal_cost = rows[-2][j - 2] + 1 if is_transposition else rows[-1][j - 1] + (x != y)
            row.append(min(row[-1] + 1, rows[-1][j] + 1, diagonal_cost))
        rows.append(row)
    return rows[-1][-1]


def abbreviate_names(names: Iterable[str], max_count: int = 3) -> str:
    """Return the distinct `names` as "a, b and c", or as "a, b, c and 2 more"."""
    distinct = list(dict.fromkeys(names))
    if len(distinct) > max_count:
        distinct[max_count:] = [f"{len(distinct) - max_count:,} more"]
    return " and ".join(filter(None, [", ".join(distinct[:-1]), *distinct[-1:]]))
