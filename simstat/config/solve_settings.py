"""Translation of the `solve` key into a sweep of the setting to solve for."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from pydantic import ValidationError

from simstat.config.setting_paths import SettingPath, find_sweepable_settings, list_open_keys
from simstat.config.sweep_expansion import find_column_name
from simstat.core.errors import ConfigIssue, SettingsError, suggest_names
from simstat.core.goal import SolveGoal, SolveSpec
from simstat.schema.study import Solve, Study
from simstat.studies import registry

MIN_BUDGET = 200  # replications per solution


def insert_initial_grid(model: type[Study], raw_settings: dict[str, Any]) -> dict[str, Any]:
    """Return `raw_settings` with the setting to solve for swept over the initial grid.

    Invalid settings are returned unchanged, for `build_solve_spec` to report.
    """
    try:
        solve = Solve.model_validate(raw_settings.get("solve"))
    except ValidationError:
        return raw_settings
    if (path := _find_setting_path(model, solve.setting_name)) is None:
        return raw_settings
    return replace_levels(raw_settings, path, _build_goal(model, solve, "", MIN_BUDGET).grid)


def replace_levels(raw_settings: Any, path: SettingPath, levels: Sequence[float]) -> Any:
    """Return a copy of `raw_settings` with `levels` as the value at `path`."""
    if not path:
        return list(levels)
    if isinstance(raw_settings, list):
        return [replace_levels(item, path, levels) for item in raw_settings]
    mapping = {"name": raw_settings} if isinstance(raw_settings, str) else raw_settings or {}
    if not isinstance(mapping, Mapping):
        return raw_settings
    return {**mapping, path[0]: replace_levels(mapping.get(path[0]), path[1:], levels)}


def build_solve_spec(study: Study, raw_settings: Mapping[str, Any]) -> SolveSpec | None:
    """Validate the `solve` key of `study` and return its specification, or None."""
    if (solve := study.solve) is None:
        return None
    if issues := list(_validate_solve(study, solve)):
        raise SettingsError(*issues)
    path = _find_setting_path(type(study), solve.setting_name)
    assert path and isinstance(study.replications, int)
    goal = _build_goal(type(study), solve, find_column_name(study, path), study.replications)
    return SolveSpec(
        goal, path, raw_settings, tuple(variant.scenario for variant in study.scenarios)
    )


def _build_goal(model: type[Study], solve: Solve, column: str, budget: int) -> SolveGoal:
    low, high = solve.between
    is_integer = _find_numeric_settings(model).get(
        _find_setting_path(model, solve.setting_name) or (), solve.whole
    )
    if is_integer is None:  # a user-defined setting has no declared type
        is_integer = low % 1 == high % 1 == 0 and low >= 1 and high - low >= 5
    if is_integer:
        low, high = int(low), int(high)
    return SolveGoal(column, low, high, is_integer, solve.measure, solve.target, budget)


def _find_numeric_settings(model: type[Study]) -> dict[SettingPath, bool]:
    """Return whether each sweepable numeric data setting is an integer, by path."""
    return {
        path: float not in types
        for path, types in find_sweepable_settings(model).items()
        if list not in types and {int, float} & types
    }


def _find_setting_path(model: type[Study], name: str) -> SettingPath | None:
    """Return the path of the setting `name`, or None if there is none.

    A name that matches no field is assigned to the first mapping that allows extra keys.
    """
    suffix = tuple(name.split("."))
    paths = sorted(
        (p for p in _find_numeric_settings(model) if p[-len(suffix) :] == suffix), key=len
    )
    paths += [(key, suffix[-1]) for key in list_open_keys(model) if suffix[:-1] in ((), (key,))]
    return paths[0] if paths else None


def _validate_solve(study: Study, solve: Solve) -> Iterator[ConfigIssue]:
    model = type(study)
    if (path := _find_setting_path(model, solve.setting_name)) is None:
        hint = suggest_names(
            solve.setting_name, (path[-1] for path in _find_numeric_settings(model))
        )
        message = f"'{solve.setting_name}' is no number of this study's simulated data. {hint}"
        yield ConfigIssue(("solve", "for"), message.strip())
    elif any({path[-1], ".".join(path)} & rule.keys() for rule in study.exclude):
        yield ConfigIssue(("exclude",), f"cannot name {path[-1]}, whose levels `solve` chooses.")
    elif _build_goal(model, solve, "", MIN_BUDGET).is_integer and any(
        bound % 1 for bound in solve.between
    ):
        yield ConfigIssue(
            ("solve", "between"), f"needs whole numbers, as {solve.setting_name} is one."
        )
    if not isinstance(study.replications, int) or study.replications < MIN_BUDGET:
        message = (
            f"with `solve` this is the budget for each answer: a count of {MIN_BUDGET} or more."
        )
        yield ConfigIssue(("replications",), message)
    measures = registry.load_measures(registry.get_kind_package(model))
    if (measure := measures.get(solve.measure)) is None and not study.allows_user_measures:
        yield ConfigIssue(
            ("solve", "measure"), f"unknown measure. {suggest_names(solve.measure, measures)}"
        )
    elif measure and measure.unit == "share" and not 0 < solve.target < 1:
        yield ConfigIssue(("solve", "target"), f"{solve.measure} is a share: write 80% as 0.8.")
