"""Display settings of a study. None of them affects a result or a CSV file."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from simstat.core.cell import to_label
from simstat.core.errors import KeyPath
from simstat.schema.expression import coerce_number

DEFAULT_REPORT_ITEM = "default"  # in `report:`, stands for the kind's default content

# A name's label, or the labels of a column's values: {"m": "Size", "design": {"fixed": "Even"}}.
Labels = Mapping[str, str | Mapping[str, str]]


@dataclass(frozen=True)
class Presentation:
    """The labels, ordering, report items and style of one study."""

    labels: Labels = field(default_factory=dict)  # the config's, overridden by the study's
    methods: tuple[str, ...] = ()  # in the config's order
    settings: tuple[str, ...] = ()  # every key of the study, in the config's order
    paths: tuple[str, ...] = ()  # file paths whose directories are redacted in the page
    finding: str | None = None
    # `report` and `style` are unvalidated config values, because simulation jobs do not import
    # pydantic.
    report: tuple[Any, ...] = (DEFAULT_REPORT_ITEM,)
    style: Mapping[str, Any] = field(default_factory=dict)
    table_formats: tuple[str, ...] = ("tex",)
    notes: tuple[str, ...] = ()  # on labels or a reference that name nothing in the study
    omits_data_rows: bool = False  # no figure may show single rows or replications
    # The source location of each part of `finding` and `report`. It is excluded from comparison,
    # because moving a line does not change the output.
    source_locations: Mapping[KeyPath, str] = field(default_factory=dict, repr=False, compare=False)

    def get_source_location(self, key_path: KeyPath) -> str:
        """Return the source location of `key_path`, or else its dotted keys."""
        return self.source_locations.get(key_path) or ".".join(
            key for key in key_path if isinstance(key, str)
        )


def matches_any_level(requested: Any, value: Any) -> bool:
    """Return whether `value` matches `requested`, which is a level or a list of levels."""
    return matches_level(value, requested) or (
        isinstance(requested, list) and any(matches_level(value, level) for level in requested)
    )


def matches_level(value: Any, raw_value: Any) -> bool:
    """Return whether the level `value` matches `raw_value` from a config.

    `raw_value` may be a number in string form, as the keys of config mappings are strings.
    """
    if str(value) == str(to_label(raw_value)):
        return True
    if raw_value is None:  # YAML parses the name null as None
        return str(value).lower() == "null"
    if {str(value).lower(), str(raw_value).lower()} & {"true", "false"}:
        return str(value).lower() == str(raw_value).lower()
    try:
        number = float(coerce_number(raw_value))
        return not isinstance(value, str) and (
            math.isclose(value, number, rel_tol=1e-9) or _is_rounded_level(value, number)
        )
    except TypeError, ValueError, OverflowError:
        return False


def _is_rounded_level(level: float, number: float) -> bool:
    """Return whether `number` is a computed `level` to 3 or more significant digits.

    The levels of a logarithmic range are displayed in this way: 0.464 for 0.46415888.
    """
    digit_count = len(f"{abs(number):.14e}".partition("e")[0].replace(".", "").rstrip("0"))
    is_computed = level % 1 != 0 and float(f"{level:.7g}") != level
    return is_computed and digit_count >= 3 and float(f"{level:.{digit_count}g}") == number
