"""Per-figure rendering state: labels, limits on panels and series, and caption notes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from simstat.charts import facets
from simstat.charts.facets import GroupKey
from simstat.charts.specs import Axis
from simstat.plotting.style import Theme

MAX_PANELS = 24
MAX_SERIES = 20
# Settings whose levels are shown without a "name =" prefix.
_LEVEL_TEMPLATES = {
    **dict.fromkeys(("curve", "distribution", "matrix", "panel", "(panel)", "rule"), "{}"),
    **{name: f"{{}} {name}" for name in ("design", "precision", "prior")},
}
_MAX_TITLE_LENGTH = 70  # characters
_SUBSAMPLED_LAST = ("measure", "method", "estimand")
OMISSION_HINT = (
    "The full table has the rest, and “where” in a figure of the config draws any of it."
)


@dataclass
class RenderContext:
    """The theme, width and accumulated caption notes and marks of the figure being rendered."""

    theme: Theme
    width: float | None = None  # in points, if the config sets one
    notes: list[str] = field(default_factory=list)  # for the caption
    marks: list[dict[str, Any]] = field(default_factory=list)  # recorded by `plotting.marks`
    subsampled_columns: list[str] = field(default_factory=list)

    def format_key(self, key: GroupKey) -> str:
        """Return the shortest unambiguous label of `key`: "ridge, λ = 0.1, n = 50"."""
        pairs = sorted(key, key=lambda pair: pair[0] not in ("method", "estimand", "term"))
        return ", ".join(self._format_pair(*pair) for pair in pairs if pair[1] != facets.ABSENT)

    def _format_pair(self, column: str, value: Any) -> str:
        labels = self.theme.labels
        if isinstance(value, str) and (label := labels.get_user_label(column, value)):
            return label
        if isinstance(value, str) and column in _LEVEL_TEMPLATES:
            return _LEVEL_TEMPLATES[column].format(labels.format_level(column, value))
        return labels.format_row({column: value})

    def format_levels(self, key: GroupKey) -> str:
        """Format the values of `key` only, for an axis whose label names the settings."""
        pairs = ((c, None if value == facets.ABSENT else value) for c, value in key)
        return ", ".join(self.theme.labels.format_level(column, value) for column, value in pairs)

    def format_panel_titles(self, keys: Sequence[GroupKey]) -> list[str]:
        """Return a title for each panel, starting with the measure, which the axis shows.

        If the titles are too long, they list only the levels, and a note names the settings.
        """
        labels = self.theme.labels
        setting_keys = [tuple(pair for pair in key if pair[0] != "measure") for key in keys]
        texts = [self.format_key(key) for key in setting_keys]
        column_sets = {tuple(column for column, _ in key) for key in setting_keys}
        if max(map(len, texts), default=0) > _MAX_TITLE_LENGTH and len(column_sets) == 1:
            texts = [self.format_levels(key) for key in setting_keys]
            self.notes.append(
                f"A panel's title gives {', '.join(map(labels.format_setting, min(column_sets)))}."
            )
        measures = (dict(key).get("measure") for key in keys)
        return [
            ", ".join(filter(None, (measure and labels.format_measure_heading(measure), text)))
            for measure, text in zip(measures, texts, strict=True)
        ]

    def format_axis_label(self, axis: Axis) -> str:
        return (
            self.theme.labels.format_axis_label(axis.column) if axis.label is None else axis.label
        )

    def select_panels(
        self, keys: Iterable[GroupKey], columns: Sequence[str], max_count: int = MAX_PANELS
    ) -> list[GroupKey]:
        """Return at most `max_count` panel keys, ignoring subsets of other keys."""
        return self.select_keys(facets.find_maximal_keys(keys), columns, max_count)

    def select_keys(
        self, keys: Iterable[GroupKey], columns: Sequence[str], max_count: int
    ) -> list[GroupKey]:
        """Return at most `max_count` of `keys`, in config order.

        Levels are subsampled evenly, and a note reports the omission.
        """
        rows = {key: dict(key) for key in keys}
        levels = {c: self.sort_levels(c, (r[c] for r in rows.values() if c in r)) for c in columns}
        ranks = {c: {level: i for i, level in enumerate(levels[c])} for c in columns}
        key_ranks = {k: [ranks[c].get(row.get(c), -1) for c in columns] for k, row in rows.items()}
        all_keys = sorted(rows, key=key_ranks.__getitem__)
        rank_array = np.array([key_ranks[key] for key in all_keys], int)
        is_retained = np.ones(rank_array.shape, bool)
        selected, retained = np.arange(len(all_keys)), dict(levels)
        while len(selected) > max_count and (
            reducible := [c for c in columns if len(retained[c]) > 1]
        ):
            name = max(reducible, key=lambda c: (c not in _SUBSAMPLED_LAST, len(retained[c])))
            retained[name] = facets.sample_evenly(
                levels[name], min(len(retained[name]) - 1, max_count)
            )
            index, retained_ranks = columns.index(name), [ranks[name][v] for v in retained[name]]
            is_retained[:, index] = np.isin(rank_array[:, index], [-1, *retained_ranks])
            reduced = np.flatnonzero(is_retained.all(axis=1))
            if len(reduced) <= max_count // 3:  # not a full factorial, as in a list of scenarios
                break
            selected = reduced
        self.subsampled_columns += [c for c in columns if retained[c] != levels[c]]
        if len(selected) > max_count:
            self.note_omission(f"{max_count} of {len(all_keys):,} combinations of settings")
            return facets.sample_evenly(all_keys, max_count)
        if summaries := [
            self._describe_subsample(c, retained[c], levels[c])
            for c in columns
            if retained[c] != levels[c]
        ]:
            self.note_omission("; ".join(summaries))
        return [all_keys[i] for i in selected]

    def sort_levels(self, column: str, values: Iterable[Any]) -> list[Any]:
        """Return the distinct `values` in config order. Measures keep their order."""
        distinct = list(dict.fromkeys(values))
        return distinct if column == "measure" else self.theme.labels.sort_levels(column, distinct)

    def note_omission(self, description: str) -> None:
        self.notes += [f"Shown are {description}.", OMISSION_HINT]

    def _describe_subsample(
        self, column: str, retained: Sequence[Any], levels: Sequence[Any]
    ) -> str:
        labels = self.theme.labels
        text = f"{len(retained)} of the {len(levels):,} levels of {labels.format_setting(column)}"
        return (
            f"{text} ({self.format_levels(((column, retained[0]),))})"
            if len(retained) == 1
            else text
        )
