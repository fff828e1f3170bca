"""Expansion of a study's sweeps into cells and methods, and their column names."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from simstat.config.scenarios import NAME_PATH
from simstat.config.setting_paths import SettingPath
from simstat.core.cell import MAX_CELLS, MAX_METHODS, Cell, Method, RowKey, to_label
from simstat.core.errors import ConfigIssue, SettingsError, is_misspelling, suggest_names
from simstat.core.hashing import hash_json
from simstat.core.rows import FIXED_COLUMNS
from simstat.schema.presentation import matches_any_level
from simstat.schema.study import Settings, Study, coerce_name
from simstat.schema.sweep import Sweep

MAX_FITS = 5_000_000  # cells × methods

_NON_DATA_FIELDS = Study.model_fields.keys() - {"kind"}


def expand_cells(study: Study, seed: int, facts: Mapping[str, Any]) -> list[Cell]:
    """Return the cells of `study`: its scenarios and sweeps, less exclusions, with their seeds."""
    method_settings = [
        (name, settings) for name, settings in _iter_fields(study.methods) if settings is not None
    ]
    variants = [variant.study for variant in study.scenarios] or [study]
    _check_size_limits(
        sum(map(_count_levels, variants)),
        sum(_count_levels(settings) for _, settings in method_settings),
    )
    columns = _assign_column_names(_list_column_paths(study))
    methods = tuple(
        m for name, settings in method_settings for m in _expand_method(name, settings, columns)
    )
    crossed_cells = [
        Cell(
            level,
            methods,
            _build_labels(level | _get_scenario_name(study, index), columns),
            facts=facts,
            scenario_index=index,
            requested_measures=tuple(sorted(study.measures)),
        )
        for index, variant in enumerate(variants)
        for level in _deduplicate_levels(_expand_levels(variant))
    ]
    if study.scenarios:  # a level under `vary` may be that of the base case
        cells_by_labels: dict[tuple[Any, ...], Cell] = {}
        for cell in crossed_cells:
            cells_by_labels.setdefault(tuple(cell.labels.values()), cell)
        crossed_cells = list(cells_by_labels.values())
    cells = _apply_exclusions(study.select_cells(crossed_cells), study.exclude)
    reference = _resolve_reference(study, cells)
    return [
        replace(
            cell,
            reference=reference,
            stream_id=hash_json(seed, _select_seed_settings(cell.settings, study)),
        )
        for cell in cells
    ]


def find_column_name(study: Study, path: SettingPath) -> str:
    """Return the table column of the swept setting at `path`."""
    return _assign_column_names(_list_column_paths(study))[path]


def list_scenario_columns(study: Study) -> tuple[str, ...]:
    """Return the table columns of the settings that the scenarios of `study` assign."""
    paths = {path for variant in study.scenarios for path in variant.assignments}
    columns = _assign_column_names(_list_column_paths(study))
    return tuple(column for path, column in columns.items() if path in paths)


def _list_column_paths(study: Study) -> list[SettingPath]:
    """Return the settings that have a table column: those of the scenarios, then the swept."""
    assigned_paths = (path for variant in study.scenarios for path in variant.assignments)
    variants = [variant.study for variant in study.scenarios] or [study]
    swept_paths = (path for variant in variants for path in _iter_swept_paths(variant, ()))
    return list(dict.fromkeys([*assigned_paths, *swept_paths]))


def _get_scenario_name(study: Study, index: int) -> dict[str, Any]:
    """Return the name of scenario `index` by its key, if it is a label and not a setting."""
    assignment = study.scenarios and study.scenarios[index].assignments.get(NAME_PATH)
    return {assignment.key: coerce_name(assignment.value)} if assignment else {}


def _build_labels(level: Mapping[str, Any], columns: Mapping[SettingPath, str]) -> RowKey:
    return {column: to_label(_get_nested_value(level, path)) for path, column in columns.items()}


def _select_seed_settings(settings: Mapping[str, Any], study: Study) -> dict[str, Any]:
    """Return the settings that enter the seed.

    `noise: normal` and `noise: {name: normal}` are normalised to give the same stream.
    """
    defaults = {key: type(study).model_fields[key].default for key in study.unseeded_defaults}
    seeded_items = (
        (key, value)
        for key, value in settings.items()
        if key not in study.unseeded_settings and (key, value) not in defaults.items()
    )
    return {
        k: v["name"] if isinstance(v, Mapping) and [*v] == ["name"] else v for k, v in seeded_items
    }


def _iter_fields(settings: Settings | None) -> Iterator[tuple[str, Any]]:
    """Yield the (key, value) pairs of `settings`, in an order independent of the file's."""
    if settings is not None:
        for name, info in type(settings).model_fields.items():
            if not (isinstance(settings, Study) and name in _NON_DATA_FIELDS):
                yield info.alias or name, getattr(settings, name)
        yield from sorted((settings.model_extra or {}).items())


def _count_levels(value: Any) -> int:
    if isinstance(value, Sweep):
        return sum(map(_count_levels, value))
    return (
        math.prod(_count_levels(v) for _, v in _iter_fields(value))
        if isinstance(value, Settings)
        else 1
    )


def _check_size_limits(cell_count: int, method_count: int) -> None:
    for count, limit, noun in (
        (cell_count, MAX_CELLS, "cells"),
        (method_count, MAX_METHODS, "levels of methods"),
        (cell_count * method_count, MAX_FITS, "cells times methods"),
    ):
        if count > limit:
            message = f"its sweeps cross to {count:,} {noun}; the limit is {limit:,}. Sweep less."
            raise SettingsError(ConfigIssue((), message))


def _expand_levels(value: Any) -> list[Any]:
    if isinstance(value, Sweep):
        return [level for item in value for level in _expand_levels(item)]
    if not isinstance(value, Settings):
        return [value]
    fields = {key: _expand_levels(item) for key, item in _iter_fields(value)}
    combinations = itertools.product(*fields.values())
    return [value.resolve_levels(dict(zip(fields, level, strict=True))) for level in combinations]


def _deduplicate_levels(levels: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return list({repr(level): level for level in levels}.values())


def _iter_swept_paths(value: Any, path: SettingPath) -> Iterator[SettingPath]:
    """Yield the settings that are lists or ranges, or that vary in a list of mappings."""
    if isinstance(value, Settings):
        for key, item in _iter_fields(value):
            yield from _iter_swept_paths(item, (*path, key))
    elif isinstance(value, Sweep) and isinstance(value.levels[0], Settings):
        if value.is_swept:
            levels = _expand_levels(value)
            for key in dict.fromkeys(key for level in levels for key in level):
                if key == "name" or len({repr(level[key]) for level in levels if key in level}) > 1:
                    yield (*path, key)
        for item in value:
            yield from _iter_swept_paths(item, path)
    elif isinstance(value, Sweep) and value.is_swept:
        yield path


def _assign_column_names(paths: Sequence[SettingPath]) -> dict[SettingPath, str]:
    """Name each path's column by its last key, or by the parent key if that is `name`.

    Names that collide get the last two keys, joined by a dot.
    """
    short_names = {
        p: p[-2] if p[-1] == "name" and len(p) > 1 and p[0] != "factors" else p[-1] for p in paths
    }
    name_counts = Counter([*short_names.values(), *FIXED_COLUMNS])
    return {
        p: name if name_counts[name] == 1 else ".".join(p[-2:]) for p, name in short_names.items()
    }


def _get_nested_value(level: Any, path: SettingPath) -> Any:
    for key in path:
        level = level.get(key) if isinstance(level, Mapping) else None
    return level


def _expand_method(
    name: str, settings: Settings, factors: Mapping[SettingPath, str]
) -> list[Method]:
    reserved_names = {*factors.values(), *FIXED_COLUMNS}
    swept_keys = dict.fromkeys(path[0] for path in _iter_swept_paths(settings, ()))
    columns = {key: f"{name}.{key}" if key in reserved_names else key for key in swept_keys}
    return [Method(name, level, columns) for level in _deduplicate_levels(_expand_levels(settings))]


def _flatten_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return every setting by its last key, whether or not it is swept."""
    nested = {
        k: v for item in settings.values() if isinstance(item, Mapping) for k, v in item.items()
    }
    top_level = {k: v.get("name") if isinstance(v, Mapping) else v for k, v in settings.items()}
    return nested | {key: value for key, value in top_level.items() if value is not None}


def _flatten_method(method: Method) -> dict[str, Any]:
    return {**method.settings, **method.key}


def _matches_rule(values: Mapping[str, Any], rule: Mapping[str, Any]) -> bool:
    return all(
        k in values and matches_any_level(requested, to_label(values[k]))
        for k, requested in rule.items()
    )


def _apply_exclusions(cells: list[Cell], rules: Sequence[Mapping[str, Any]]) -> list[Cell]:
    if not rules:
        return cells
    cell_values = [_flatten_settings(cell.settings) | dict(cell.labels) for cell in cells]
    cell_keys = {key for cell in cell_values for key in cell}
    method_keys = {
        key
        for methods in _deduplicate_method_lists(cells)
        for m in methods
        for key in _flatten_method(m)
    }
    retained, issues = [cell.methods for cell in cells], []
    for index, rule in enumerate(rules):
        if unknown_keys := sorted(rule.keys() - cell_keys - method_keys):
            hint = suggest_names(unknown_keys[0], sorted(cell_keys | method_keys))
            issues.append(
                ConfigIssue(("exclude", index, unknown_keys[0]), f"unknown setting. {hint}")
            )
            continue
        cell_rule = {key: requested for key, requested in rule.items() if key in cell_keys}
        method_rule = {key: requested for key, requested in rule.items() if key not in cell_keys}
        has_match = False
        for i in (i for i, cell in enumerate(cell_values) if _matches_rule(cell, cell_rule)):
            excluded_ids = {
                id(m) for m in cells[i].methods if _matches_rule(_flatten_method(m), method_rule)
            }
            retained[i] = tuple(m for m in retained[i] if id(m) not in excluded_ids)
            has_match = has_match or bool(excluded_ids)
        if not has_match:
            issues.append(ConfigIssue(("exclude", index), "matches nothing. Check its values."))
    if not any(retained):
        issues.append(ConfigIssue(("exclude",), "leaves nothing to run."))
    if issues:
        raise SettingsError(*issues)
    return [
        replace(cell, methods=remaining)
        for cell, remaining in zip(cells, retained, strict=True)
        if remaining
    ]


def _deduplicate_method_lists(cells: Sequence[Cell]) -> list[tuple[Method, ...]]:
    """Return the distinct method tuples by identity, as most cells share a single tuple."""
    return list({id(cell.methods): cell.methods for cell in cells}.values())


def _resolve_reference(study: Study, cells: Sequence[Cell]) -> RowKey | None:
    """Return the reference's row key, or None. `reference: null` may name a method "null"."""
    raw_value = study.reference
    if "reference" not in study.model_fields_set:
        return None
    rule = dict(raw_value) if isinstance(raw_value, Mapping) else {"method": raw_value}
    methods = [method for methods in _deduplicate_method_lists(cells) for method in methods]
    for method in methods:
        if "method" in rule and _matches_rule(_flatten_method(method), rule):
            key_columns = {"method", *rule, *(method.columns.get(key) for key in rule)}
            return {column: value for column, value in method.key.items() if column in key_columns}
    names = [method.name for method in methods]
    keys = {key for method in methods for key in _flatten_method(method)}
    is_typo = any(is_misspelling(key, keys) for key in rule.keys() - keys)
    if (
        "method" in rule
        and not is_typo
        and (rule["method"] in names or not is_misspelling(str(rule["method"]), names))
    ):
        return None  # an edit removed the method or its level
    hint = (
        "Check its settings."
        if rule.get("method") in names
        else suggest_names(rule.get("method"), names)
    )
    raise SettingsError(ConfigIssue(("reference",), f"is not one of the study's methods. {hint}"))
