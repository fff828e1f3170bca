"""The columns, levels and measures of a study's results, as known before the run."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property
from pathlib import Path
from typing import Any

from simstat.cache import store
from simstat.core.cell import Cell, Method, RowKey, to_label
from simstat.core.errors import is_misspelling, suggest_names
from simstat.planning.kind_vocabulary import SettingVocabulary, load_kind_vocabulary
from simstat.planning.study_inputs import StudyInputs
from simstat.schema.expression import coerce_number
from simstat.schema.key_synonyms import list_key_candidates
from simstat.schema.presentation import matches_level
from simstat.schema.study import Study
from simstat.schema.table_spec import SOLVED_MEASURE
from simstat.studies import registry
lazy from simstat.inference.estimates import BROOM_FIELDS, FIELDS

# Columns whose levels are known only at run time.
RUNTIME_COLUMNS = ("estimand", "term", "reference")


@dataclass(frozen=True)
class ResultSchema:
    """The names that a study's report may refer to.

    Each `validate_*` method returns an error message, or "" if its argument is valid. A name is
    valid if some study of the kind could have it, so that removing a method or a level never
    invalidates the report.
    """

    study: Study
    cells: Sequence[Cell]
    inputs: StudyInputs
    labels: Mapping[str, Any]

    @cached_property
    def methods(self) -> list[Method]:
        method_lists = {id(cell.methods): cell.methods for cell in self.cells}
        return [method for methods in method_lists.values() for method in methods]

    @cached_property
    def columns(self) -> dict[str, list[Any]]:
        """The columns that the results will have, with their levels."""
        levels = _collect_levels(
            [*(cell.labels for cell in self.cells), *(m.key for m in self.methods)]
        )
        return {**{name: [] for name in self.automatic_settings}, **levels}

    @cached_property
    def automatic_settings(self) -> set[str]:
        """Settings whose levels come from the data, or from a search."""
        names = {key for m in self.methods for key, value in m.settings.items() if value == "auto"}
        return names | {self.study.solve.setting_name} if self.study.solve else names

    @cached_property
    def settings(self) -> dict[str, list[Any]]:
        """Every setting with its levels, swept or not."""
        return collect_setting_levels(self.cells) | self.columns

    @property
    def vocabulary(self) -> dict[str, SettingVocabulary]:
        """What any study of this kind may have. It is slow, so check `settings` first."""
        return load_kind_vocabulary(type(self.study))

    @cached_property
    def measures(self) -> list[str]:
        built_in = registry.load_measures(self.inputs.kind_package)
        return [*built_in, *self.study.measures, SOLVED_MEASURE]

    @cached_property
    def figure_templates(self) -> list[str]:
        """The names of the kind's figures, cached because its module imports pandas."""
        package = self.inputs.kind_package
        return store.get_or_compute(
            store.get_scratch_path("figure templates", package),
            lambda: registry.import_kind_module(package, "report.figures").list_figure_names(),
        )

    def has_measure(self, name: str) -> bool:
        """Return whether the kind, a tuned setting or the user code has the measure `name`."""
        # The tuned setting of a user model has the same measures as λ.
        setting, _, rule = name.rpartition("_")
        is_tuning_measure = f"lambda_{rule}" in self.measures and setting in self.settings
        return name in self.measures or is_tuning_measure or self.may_return_measure(name)

    def validate_measure(self, name: str) -> str:
        if self.has_measure(name):
            return ""
        # A deleted method may have tuned this setting, or returned this key.
        setting, _, rule = name.rpartition("_")
        is_tuning_measure = f"lambda_{rule}" in self.measures and not self.validate_column(setting)
        words = {*re.findall(r"\w+", self.user_code_text)}
        is_returned_key = bool(words) and not get_close_matches(name, words, cutoff=0.75)
        if (is_tuning_measure or is_returned_key) and not is_misspelling(name, self.measures):
            return ""
        hint = suggest_names(name, self.measures)
        if self.user_code_text:
            hint += " If your code makes up this name as it runs, list it under labels: measure:."
        return f"unknown measure '{name}'. {hint}"

    def validate_result_key(self, name: str) -> str:
        """Validate a key that methods return. A file's keys are known only from the results."""
        has_code = bool(self.inputs.source.methods)
        if not has_code or name in (*FIELDS, *BROOM_FIELDS) or self.may_return_measure(name):
            return ""
        literals = re.findall(r"""["'](\w+)["']""", self.user_code_text)
        return (
            f"no method returns the key '{name}'. {suggest_names(name, [*FIELDS, *literals])} "
            "If your code makes up this name as it runs, list it under labels: measure:."
        )

    def has_column(self, name: str) -> bool:
        return name in (
            *self.settings,
            *RUNTIME_COLUMNS,
            "measure",
            *self.settings.get("estimand_axis", ()),
        )

    def has_level(self, column: str, level: Any) -> bool:
        """Return whether `column` has `level`, or may have it at run time."""
        if column == "measure":
            return self.has_measure(str(level))
        axis = self.settings.get("estimand_axis", ())
        return column in (*RUNTIME_COLUMNS, *self.automatic_settings, *axis) or any(
            matches_level(value, level) for value in self.settings.get(column, [])
        )

    def validate_column(self, name: str) -> str:
        if self.has_column(name) or name.rpartition(".")[2] in self.vocabulary:
            return ""
        names = [*self.settings, "measure", "estimand"]
        synonyms = [key for key in list_key_candidates(name) if key in names]
        is_synonym = self.cells[0].settings.keys() & set(synonyms)
        has_other_meaning = is_synonym or name in (*self.settings.get("method", ()), *self.measures)
        if not has_other_meaning and self.may_be_user_defined(name, [*names, *self.vocabulary]):
            return ""  # it may be a setting of a deleted method
        hint = suggest_names(next(iter(synonyms), name), [*names, *self.vocabulary])
        hint = hint if hint.startswith("Did") else suggest_names(name, self.columns)
        return f"unknown setting '{name}'. {hint}"

    def validate_level(self, column: str, requested: Any) -> str:
        if error := self.validate_column(column):
            return error
        if requested == []:
            return "is empty. Give a level."
        values = requested if isinstance(requested, list) else [requested]
        if column == "measure":
            return next(filter(None, (self.validate_measure(str(v)) for v in values)), "")
        for value in values:
            if _is_name(value) and not self.has_level(column, value):
                vocabulary = self.vocabulary.get(column, SettingVocabulary(accepts_any_text=True))
                names = [*map(_format_level, self.settings.get(column, [])), *vocabulary.names]
                is_user_defined = vocabulary.accepts_any_text and self.may_be_user_defined(
                    value, names
                )
                if not (value in names or is_user_defined):
                    return f"unknown {column} '{value}'. {suggest_names(value, names)}"
        return ""

    def may_be_user_defined(self, name: str, valid_names: Iterable[str]) -> bool:
        """Return whether `name` is in the user code, or else is no typo of `valid_names`."""
        is_in_code = re.search(rf"(?<!\w){re.escape(name)}(?!\w)", self.user_code_text)
        return bool(is_in_code) or not is_misspelling(name, valid_names)

    def may_return_measure(self, name: str) -> bool:
        """Return whether the user code contains `name`, or may build it from parts."""
        if not self.user_code_text:
            return False
        if name in self.labels.get("measure", ()):
            return True
        name = name.removeprefix("median_")
        prefixes = "|".join(re.escape(name[:i]) for i in range(1, len(name))) or "(?!)"
        suffixes = "|".join(re.escape(name[i:]) for i in range(1, len(name))) or "(?!)"
        concatenation = (
            rf"""["'](?:{prefixes})(?:[{{%]|["']\s*\+)|(?:\}}|\+\s*["'])(?:{suffixes})["']"""
        )
        return bool(
            re.search(rf"(?<!\w){re.escape(name)}(?!\w)|{concatenation}", self.user_code_text)
        )

    @cached_property
    def user_code_text(self) -> str:
        """The text of the user code. Notebook functions are pickles that contain names."""
        files = (Path(file) for file in self.inputs.source.files if self.study.allows_user_measures)
        code_files = (
            file for file in files if file.suffix in (".py", ".R", ".r", ".pkl") and file.is_file()
        )
        return "\n".join(file.read_text("utf-8", "replace") for file in code_files)


def collect_setting_levels(cells: Sequence[Cell]) -> dict[str, list[Any]]:
    """Return the levels of every setting of `cells` and their methods, swept or not."""
    method_lists = {id(cell.methods): cell.methods for cell in cells}.values()
    records: list[Cell | Method] = [
        *cells,
        *(method for methods in method_lists for method in methods),
    ]
    return _collect_levels([dict(_flatten_settings(record.settings)) for record in records])


def _is_name(level: Any) -> bool:
    """Return whether `level` is text, and not a number, boolean or vector in string form."""
    if not isinstance(level, str) or level.lower() in ("true", "false") or level.startswith("["):
        return False
    try:
        float(coerce_number(level))
    except ValueError:
        return True
    return False


def _collect_levels(keys: Sequence[RowKey]) -> dict[str, list[Any]]:
    levels_by_column: dict[str, dict[Any, None]] = {}
    for key in keys:
        for column, value in key.items():
            levels_by_column.setdefault(column, {})[value] = None
    return {
        column: [v for v in levels if v is not None] for column, levels in levels_by_column.items()
    }


def _flatten_settings(settings: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for key, value in settings.items():
        if isinstance(value, Mapping):
            yield from _flatten_settings(value)
            value = value.get("name")
        yield key, to_label(value)


def _format_level(level: Any) -> str:
    return f"{level:.12g}" if isinstance(level, float) else str(level)
