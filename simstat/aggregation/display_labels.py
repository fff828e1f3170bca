"""Display labels and ordering of a study's results. No cached result depends on them."""

import functools
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from simstat.core.number_format import is_number
from simstat.core.path_redaction import strip_directories
from simstat.formatting import DisplayLabels
from simstat.planning.plan import StudyPlan
from simstat.schema.presentation import Presentation
from simstat.studies import registry
from simstat.study_results.model import StudyResults

MAX_MERGED_LEVELS = 300  # more levels come from a range, and are sorted by value


def attach_display_labels(results: StudyResults, study: StudyPlan) -> StudyResults:
    """Return `results` with display labels and order, and with paths redacted in details."""
    built_in = registry.load_measures(study.inputs.kind_package)
    measure_labels = {n: m.label for n, m in results.measures.items() if m == built_in.get(n)}
    default_labels = {
        "measure": measure_labels,
        **registry.import_kind_module(study.inputs.kind_package, "report.labels").LABELS,
    }
    presentation = study.presentation
    order = _compute_display_order(results, presentation)
    for column, levels in order.items():
        if file_labels := _label_path_levels(levels, presentation):
            default_labels[column] = file_labels
    user_labels = presentation.labels
    if axis := results.estimand_axis:
        user_labels = {"estimand": user_labels.get(axis, axis), **user_labels}
    details = {
        name: _redact_messages(frame, presentation) for name, frame in results.details.items()
    }
    return replace(
        results,
        details=details,
        display_labels=DisplayLabels(user_labels, default_labels, order),
    )


def _label_path_levels(levels: Sequence[Any], presentation: Presentation) -> dict[str, str]:
    """Label each level that is a path by its file name, numbered if names collide."""
    file_names = {v: strip_directories(v, presentation.paths) for v in levels if isinstance(v, str)}
    name_counts = Counter(file_names.values())
    return {
        path: name if name_counts[name] == 1 else f"{name} ({i})"
        for i, (path, name) in enumerate(file_names.items(), 1)
        if name != path
    }


def _redact_messages(frame: pd.DataFrame, presentation: Presentation) -> pd.DataFrame:
    """Redact directories in messages, before truncation can cut a path in the middle."""
    columns = (column for column in ("reason", "warning") if column in frame)
    redact = functools.cache(
        lambda text: strip_directories(text, presentation.paths, is_message=True)
    )
    return frame.assign(**{c: frame[c].map(redact, na_action="ignore") for c in columns})


def _compute_display_order(
    results: StudyResults, presentation: Presentation
) -> dict[str, Sequence[Any]]:
    """Return the label columns and their levels, in the config's order.

    Cells and CSV files follow the order of the config's lists but not of its keys, so moving
    a key changes no result.
    """
    positions = {key: i for i, key in enumerate(presentation.settings)}

    def sort_by_config_order(columns: Sequence[str]) -> list[str]:
        return sorted(
            columns, key=lambda c: positions.get(c.rpartition(".")[2], positions.get(c, -1))
        )

    columns = [
        *sort_by_config_order(results.factors),
        "method",
        *sort_by_config_order(results.method_settings),
    ]
    columns += ["estimand"] if "estimand" in results.table else []
    labels = results.table[columns].drop_duplicates()
    order = {column: _order_levels(labels, column) for column in columns}
    for column in results.scenario_columns:  # a design's rows do not order its levels
        order[column].sort(key=lambda level: level if is_number(level) else math.inf)
    configured_methods = [method for method in presentation.methods if method in order["method"]]
    return order | {"method": list(dict.fromkeys([*configured_methods, *order["method"]]))}


def _order_levels(labels: pd.DataFrame, column: str) -> list[Any]:
    """Return one order of the levels of `column` that preserves the order of each list.

    Methods or cells may each have their own list of levels.
    """
    rows = labels[labels[column].notna()]
    distinct = rows[column].drop_duplicates().tolist()
    if len(distinct) > MAX_MERGED_LEVELS:
        return sorted(filter(is_number, distinct)) + [v for v in distinct if not is_number(v)]
    other_columns = [c for c in rows if c != column]
    groups = (
        rows.groupby(other_columns, dropna=False, sort=False).ngroup()
        if other_columns
        else [0] * len(rows)
    )
    levels_by_group: dict[int, list[Any]] = {}
    for group, value in zip(groups, rows[column].tolist(), strict=True):
        levels_by_group.setdefault(group, []).append(value)
    merged: list[Any] = []
    for levels in sorted(
        dict.fromkeys(map(tuple, levels_by_group.values())), key=len, reverse=True
    ):
        _merge_levels(merged, levels)
    return merged


def _merge_levels(merged: list[Any], levels: Sequence[Any]) -> None:
    """Insert each new level into `merged`, between its neighbours in `levels`.

    Within that range, a number is inserted in ascending order and any other level last.
    """
    start = 0
    for i, level in enumerate(levels):
        if level not in merged:
            stop = next((merged.index(v) for v in levels[i:] if v in merged), len(merged))
            candidates = range(start, stop) if is_number(level) else ()
            larger_indices = (j for j in candidates if is_number(merged[j]) and merged[j] > level)
            merged.insert(next(larger_indices, stop), level)
        start = merged.index(level) + 1
