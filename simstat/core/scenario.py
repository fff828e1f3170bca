"""A scenario as a config or a design file states it."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from simstat.core.errors import ConfigIssue, KeyPath

NAME_KEY = "scenario"  # the key, and the table column, of a scenario's name


class MissingSettingIssue(ConfigIssue):
    """An issue that is caused by a scenario without the setting at `key_path`."""


class Assignment(NamedTuple):
    """One setting of a scenario."""

    key: str  # a setting's name, or the names of its parent and itself, joined by a dot
    value: Any  # unvalidated
    key_path: KeyPath  # its location in the study's config
    is_range: bool = False  # `value` is a range of levels


@dataclass(frozen=True)
class Scenario:
    """One combination of data settings."""

    # Each layer overrides the study's settings and the earlier layers, such as a base case.
    layers: tuple[tuple[Assignment, ...], ...]
    key_path: KeyPath
    file: str = ""  # the design file that it is a row of
    file_hash: str = ""
    row_location: str = ""  # such as "line 3"

    @property
    def assignments(self) -> list[Assignment]:
        return [assignment for layer in self.layers for assignment in layer]

    def create_issue(self, message: str, assignment: Assignment | None = None) -> ConfigIssue:
        """Return an issue at `assignment`, or else at the whole scenario."""
        if not self.file:
            return ConfigIssue(assignment.key_path if assignment else self.key_path, message)
        column = f", column '{assignment.key}'" if assignment else ""
        return ConfigIssue(self.key_path, f"{self.file}, {self.row_location}{column}: {message}")
