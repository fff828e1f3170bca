"""Application of scenarios to a study's settings.

Each scenario is merged into the unvalidated settings and validated as a study of its own, a
*variant*, so that its cells are those of any other study with these settings. The study that is
planned has the variants as its `scenarios`, and sweeps every level that one of them has.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import combinations
from typing import Any

from pydantic import ValidationError

from simstat.config.setting_paths import (
    SettingPath,
    find_nested_models,
    find_sweepable_settings,
    list_open_keys,
)
from simstat.config.validation_errors import translate_validation_error
from simstat.core.cell import Cell
from simstat.core.errors import ConfigIssue, SettingsError, is_misspelling, suggest_names
from simstat.core.scenario import NAME_KEY, Assignment, MissingSettingIssue, Scenario
from simstat.schema.fields import coerce_list
from simstat.schema.key_synonyms import list_key_candidates
from simstat.schema.study import NamedSettings, Settings, Study
from simstat.schema.sweep import Sweep

NAME_PATH = (NAME_KEY,)  # in a kind whose cells do not hold the name as a setting


@dataclass(frozen=True)
class Variant:
    """A study restricted to one scenario."""

    scenario: Scenario
    assignments: Mapping[SettingPath, Assignment]  # that determines each setting
    study: Study


def build_study(
    model: type[Study], raw_settings: Mapping[str, Any], scenarios: Sequence[Scenario]
) -> Study:
    """Return the study of `raw_settings` and `scenarios`, or raise `SettingsError`."""
    raw_settings = {key: value for key, value in raw_settings.items() if key != "scenarios"}
    if scenarios and model.scenario_refusal:
        raise SettingsError(ConfigIssue(("scenarios",), model.scenario_refusal))
    paths_by_key = _resolve_keys(model, raw_settings, scenarios)
    variants, failures = [], []
    for scenario in scenarios or [Scenario((), ())]:
        merged, assignments = raw_settings, dict[SettingPath, Assignment]()
        for layer in scenario.layers:
            merged = _merge_layer(model, merged, layer, paths_by_key)
            assignments |= {p: a for a in layer for p in _list_paths(model, a, paths_by_key[a.key])}
        try:
            variants.append(Variant(scenario, assignments, model.model_validate(merged)))
        except ValidationError as error:
            issues = list(translate_validation_error(error, model, merged))
            failures.append((scenario, assignments, issues))
    if failures:
        raise SettingsError(*_locate_issues(failures, len(failures) + len(variants)))
    if not scenarios:
        return variants[0].study
    if issues := list(_find_overridden_settings(raw_settings, variants)):
        raise SettingsError(*issues)
    keys = {path[0] for path in paths_by_key.values()}
    merged_fields = {
        name: _merge_levels([getattr(variant.study, name) for variant in variants])
        for name, info in model.model_fields.items()
        if (info.alias or name) in keys
    }
    return variants[0].study.model_copy(update={**merged_fields, "scenarios": variants})


def _resolve_keys(
    model: type[Study], raw_settings: Mapping[str, Any], scenarios: Sequence[Scenario]
) -> dict[str, SettingPath]:
    """Return the path of each key of `scenarios`, or raise `SettingsError` for an unknown one."""
    first_uses = {a.key: (s, a) for s in reversed(scenarios) for a in s.assignments}
    used_keys = {*raw_settings, *(key.partition(".")[0] for key in first_uses)}
    solve = raw_settings.get("solve")
    solved_key = solve.get("for") if isinstance(solve, dict) else None
    paths, issues = {}, []
    for key, (scenario, assignment) in first_uses.items():
        try:
            paths[key] = _find_path(model, key, used_keys)
        except ValueError as error:
            issues.append(scenario.create_issue(str(error), assignment))
        else:
            if solved_key in (paths[key][-1], ".".join(paths[key])):
                message = "is the setting that `solve` chooses. Remove it here."
                issues.append(scenario.create_issue(message, assignment))
    if issues:
        raise SettingsError(*issues)
    return paths


def _find_path(model: type[Study], key: str, used_keys: set[str]) -> SettingPath:
    """Return the path of `key`, which may omit its parent. Raise `ValueError` if it has none."""
    if model.scenario_parent:
        return model.scenario_parent, key
    paths, path = find_sweepable_settings(model), tuple(key.split(".", 1))
    if path in (*paths, NAME_PATH) or (path[1:] and path[0] in list_open_keys(model)):
        return path
    names = [NAME_KEY, *(path[0] for path in paths if not path[1:])]
    candidates = [NAME_KEY] if key in ("name", "label", "id") else list_key_candidates(key)
    if synonym := next((name for name in candidates if name in names), None):
        raise ValueError(f"unknown setting. Did you mean '{synonym}'?")
    if key in model.model_fields:
        raise ValueError("cannot differ between scenarios. Give it as a key of the study.")
    if nested_path := next((path for path in paths if path[1:] == (key,)), None):
        return nested_path
    parents = [parent for parent in list_open_keys(model) if parent in used_keys]
    if parents and not is_misspelling(key, names):  # such as a parameter of a SciPy distribution
        return parents[0], key
    raise ValueError(f"unknown setting. {suggest_names(key, names)}")


def _list_paths(model: type[Study], assignment: Assignment, path: SettingPath) -> list[SettingPath]:
    """Return the paths of the single settings in `assignment`, which may be a mapping."""
    if path[1:] or path[0] not in find_nested_models(model):
        return [path]
    return [(*path, key) for item in _list_mappings(assignment.value) for key in item]


def _list_mappings(raw_value: Any) -> list[dict[str, Any]]:
    """Return the levels of a setting such as `distribution`, each as a mapping."""
    return [v if isinstance(v, dict) else {"name": v} for v in coerce_list(raw_value)] or [{}]


def _merge_layer(
    model: type[Study],
    raw_settings: Mapping[str, Any],
    layer: Iterable[Assignment],
    paths_by_key: Mapping[str, SettingPath],
) -> dict[str, Any]:
    """Return `raw_settings` overridden by `layer`."""
    merged, nested_models = dict(raw_settings), find_nested_models(model)
    overrides: dict[str, list[dict[str, Any]]] = {}
    for key, value, _, is_range in layer:
        parent, *child = paths_by_key[key]
        value = value if is_range else model.convert_scenario_value(value)
        if parent in nested_models:
            items = [{child[0]: value}] if child else _list_mappings(value)
            overrides[parent] = [a | b for a in overrides.get(parent, [{}]) for b in items]
        elif parent != NAME_KEY:
            merged[parent] = value
    for parent, items in overrides.items():
        levels = [
            _merge_mappings(nested_models[parent], inherited, item)
            for inherited in _list_mappings(raw_settings.get(parent))
            for item in items
        ]
        merged[parent] = levels if levels[1:] else levels[0]
    return merged


def _merge_mappings(
    model: type[Settings], inherited: dict[str, Any], overrides: dict[str, Any]
) -> dict[str, Any]:
    """Merge two mappings. A new `name` retains only the inherited parameters that it takes."""
    merged = inherited | overrides
    if not (issubclass(model, NamedSettings) and "name" in overrides):
        return merged
    inherited_keys = sorted(inherited.keys() - overrides.keys())
    for count in range(len(inherited_keys), 0, -1):
        for keys in combinations(inherited_keys, count):
            with suppress(ValidationError):
                model.model_validate(candidate := {key: merged[key] for key in keys} | overrides)
                return candidate
    return overrides


def _merge_levels(values: Sequence[Any]) -> Any:
    """Return one setting that has every level of the validated `values`."""
    first, *_ = values = [value for value in values if value is not None] or [None]
    if isinstance(first, Sweep):
        levels = {repr(level): level for sweep in values for level in sweep}
        return Sweep(tuple(levels.values()), first.is_swept)
    if not isinstance(first, Settings):
        return first
    fields = [dict(value) for value in values]
    keys = dict.fromkeys(key for value in values for key in sorted(value.model_fields_set))
    return first.model_copy(update={k: _merge_levels([f.get(k) for f in fields]) for k in keys})


def _find_overridden_settings(
    raw_settings: Mapping[str, Any], variants: Sequence[Variant]
) -> Iterator[ConfigIssue]:
    """Yield an issue for each setting of the study that every scenario overrides."""
    for path, assignment in variants[0].assignments.items():
        parent, *child = path
        is_set = parent in raw_settings and (
            not child or any(child[0] in item for item in _list_mappings(raw_settings[parent]))
        )
        if is_set and all(path in variant.assignments for variant in variants):
            location = f"under `{parent}`" if child else "a key of the study"
            message = f"is also {location}. Give it in one place."
            yield variants[0].scenario.create_issue(message, assignment)


def validate_cells(study: Study, cells: Iterable[Cell]) -> list[ConfigIssue]:
    """Return the distinct errors of `cells`, each at its scenario if that is the cause."""
    variants = study.scenarios or [Variant(Scenario((), ()), {}, study)]
    issues_by_index: dict[int, dict[ConfigIssue, None]] = {}
    for cell in cells:
        issues = issues_by_index.setdefault(cell.scenario_index, {})
        issues |= dict.fromkeys(study.validate_cell(cell))
    failures = [
        (variants[index].scenario, variants[index].assignments, issues)
        for index, issues in issues_by_index.items()
    ]
    return _locate_issues(failures, len(failures))


def locate_study_issue(study: Study, issue: ConfigIssue) -> ConfigIssue:
    """Move `issue` to the first scenario that assigns its setting, or that lacks it."""
    for variant in study.scenarios:
        assignment = variant.assignments.get(issue.key_path)
        if isinstance(issue, MissingSettingIssue) == (assignment is None):
            return variant.scenario.create_issue(issue.message, assignment)
    return issue


def _locate_issues(
    failures: Sequence[tuple[Scenario, Mapping[SettingPath, Assignment], Iterable[ConfigIssue]]],
    scenario_count: int,
) -> list[ConfigIssue]:
    """Move each issue to its scenario, unless all have it and none assigns its setting."""
    counts = Counter(issue for *_, issues in failures for issue in issues)
    located = []
    for scenario, assignments, issues in failures:
        for issue in issues:
            key_path = tuple(key for key in issue.key_path if isinstance(key, str))
            related = [
                assignment
                for path, assignment in assignments.items()
                if key_path and path[: len(key_path)] == key_path[: len(path)]
            ]
            if related:
                located.append(scenario.create_issue(issue.message, related[-1]))
            elif counts[issue] == scenario_count:
                located.append(issue)
            else:
                located.append(scenario.create_issue(f"{'.'.join(key_path)}: {issue.message}"))
    return list(dict.fromkeys(located))
