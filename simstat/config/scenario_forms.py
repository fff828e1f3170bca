"""Parsing of `scenarios`: a list, a mapping by name, a file, or changes to a base case."""

from collections.abc import Iterator, Mapping
from typing import Any

from simstat.core.cell import MAX_CELLS, to_label
from simstat.core.errors import ConfigIssue, KeyPath, SettingsError, suggest_names
from simstat.core.scenario import NAME_KEY, Assignment, Scenario
lazy from simstat.config.scenario_file import read_scenario_file

_KEY_PATH = ("scenarios",)


def parse_scenarios(raw_value: Any) -> list[Scenario]:
    """Return the scenarios of `raw_value`. A file's path is relative to the working directory."""
    match raw_value:
        case str():
            scenarios = read_scenario_file({"file": raw_value})
        case {"file": str()}:
            scenarios = read_scenario_file(raw_value)
        case {"vary": _}:
            return list(_iter_one_at_a_time(raw_value))
        case dict():
            scenarios = [_parse_named_scenario(name, item) for name, item in raw_value.items()]
        case list():
            key_paths = [(*_KEY_PATH, index) for index in range(len(raw_value))]
            scenarios = [
                Scenario((_parse_assignments(item, key_path),), key_path)
                for item, key_path in zip(raw_value, key_paths, strict=True)
            ]
        case _:
            message = "needs a list of scenarios, the name of a file, or `base` and `vary`."
            raise SettingsError(ConfigIssue(_KEY_PATH, message))
    if len(scenarios) > MAX_CELLS:
        message = f"has {len(scenarios):,} scenarios; the limit is {MAX_CELLS:,}."
        raise SettingsError(ConfigIssue(_KEY_PATH, message))
    if issues := list(_find_duplicates(scenarios)):
        raise SettingsError(*issues)
    return scenarios


def _parse_assignments(raw_value: Any, key_path: KeyPath) -> tuple[Assignment, ...]:
    if not isinstance(raw_value, Mapping):
        message = f"needs a mapping of settings to values, not {raw_value!r:.60}."
        if key_path[-1] != "base" and isinstance(key_path[-1], str):
            message += " To change one setting at a time, list the levels under `vary`."
        raise SettingsError(ConfigIssue(key_path, message))
    return tuple(Assignment(str(key), value, (*key_path, key)) for key, value in raw_value.items())


def _parse_named_scenario(name: str, raw_value: Any) -> Scenario:
    key_path = (*_KEY_PATH, name)
    assignments = _parse_assignments({} if raw_value is None else raw_value, key_path)
    return Scenario(((Assignment(NAME_KEY, name, key_path), *assignments),), key_path)


def _iter_one_at_a_time(raw_value: Mapping[str, Any]) -> Iterator[Scenario]:
    """Yield the base case, and then that case with each level of each key of `vary`."""
    for key in sorted(raw_value.keys() - {"base", "vary"}):
        hint = suggest_names(key, ["base", "vary"])
        raise SettingsError(ConfigIssue((*_KEY_PATH, key), f"unknown key. {hint}"))
    base = _parse_assignments(raw_value.get("base") or {}, (*_KEY_PATH, "base"))
    yield Scenario((base,), (*_KEY_PATH, "base"))
    if not isinstance(raw_value["vary"], Mapping):
        message = "needs the levels of each setting, as in {n: [30, 300]}."
        raise SettingsError(ConfigIssue((*_KEY_PATH, "vary"), message))
    for key, levels, key_path, _ in _parse_assignments(raw_value["vary"], (*_KEY_PATH, "vary")):
        if levels == []:
            raise SettingsError(ConfigIssue(key_path, "the list is empty. Give a level."))
        is_range = isinstance(levels, Mapping) and bool({"from", "to"} & levels.keys())
        for level in levels if isinstance(levels, list) else [levels]:
            yield Scenario((base, (Assignment(key, level, key_path, is_range),)), key_path)


def _find_duplicates(scenarios: list[Scenario]) -> Iterator[ConfigIssue]:
    first_indices: dict[frozenset[tuple[str, Any]], int] = {}
    for index, scenario in enumerate(scenarios):
        levels = frozenset((item.key, to_label(item.value)) for item in scenario.assignments)
        if (first_index := first_indices.setdefault(levels, index)) != index:
            original = scenarios[first_index].row_location or f"scenario {first_index + 1}"
            yield scenario.create_issue(f"repeats {original}. Remove one.")
