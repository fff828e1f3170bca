"""Loading and validation of a config, collecting every error with its key and line."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import chdir
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from pydantic import ValidationError

from simstat.config import yaml_parser
from simstat.config.overrides import apply_overrides
from simstat.config.scenario_forms import parse_scenarios
from simstat.config.scenarios import build_study
from simstat.config.solve_settings import insert_initial_grid
from simstat.config.validation_errors import translate_validation_error
from simstat.core.errors import (
    ConfigError,
    ConfigIssue,
    KeyPath,
    SettingsError,
    SimstatError,
    require_config_file,
    suggest_names,
)
from simstat.core.path_redaction import find_config_paths, redact_paths
from simstat.core.rows import AUXILIARY_TABLES
from simstat.data.text import decode_text
from simstat.schema.figure_spec import Style
from simstat.schema.presentation import DEFAULT_REPORT_ITEM, Presentation
from simstat.schema.study import (
    REQUIRED,
    LabelTable,
    MethodTable,
    NonNegativeInt,
    Settings,
    Study,
    define_setting,
)
from simstat.studies import registry

MAX_REPORTED_ISSUES = 40
_STUDY_NAME = re.compile(r"\w(?:[\w .-]*\w)?")
_RESERVED_SUFFIXES = tuple(f".{name}" for name in AUXILIARY_TABLES)
# Keys whose values do not affect the validation of other keys.
_INDEPENDENT_KEYS = {"title", "aim", "seed", "replications", "labels", "finding", "report"}

TableFormat = Literal["tex", "docx", "md"]
ReportFormat = Literal["html", "md", "docx", "tex"]


class TopLevel(Settings):
    """The keys at the top of config.yaml."""

    title: str = define_setting("Monte Carlo studies", "The report's heading.")
    seed: NonNegativeInt = define_setting(2027, "Fixes every random number.")
    output: str = define_setting("reports", "The directory for the report, relative to this file.")
    report_formats: list[ReportFormat] | ReportFormat = define_setting(
        ["html"], "The formats of the report. The page is always written; docx and tex need Pandoc."
    )
    figure_formats: list[Literal["svg", "pdf", "png"]] | Literal["svg", "pdf", "png"] = (
        define_setting(["svg"], "The formats to write each figure in.")
    )
    table_formats: list[TableFormat] | TableFormat = define_setting(
        ["tex"], "The formats to write each table in, beside the CSV files."
    )
    style: Style = define_setting({}, "The look of every figure.")
    text: str = define_setting("", "Markdown with $mathematics$, above the findings.")
    labels: LabelTable = define_setting(
        {}, "What the report calls methods, settings, levels and measures."
    )
    studies: dict[str, Any] = define_setting(
        REQUIRED, "The studies, by name, in the report's order."
    )


@dataclass
class Config:
    """A config, possibly invalid in part. Call `raise_issues` before relying on it."""

    path: Path
    document: yaml_parser.Document
    top_level: TopLevel | None = None
    studies: dict[str, Study] = field(default_factory=dict)
    issues: list[ConfigIssue] = field(default_factory=list)
    overrides: Sequence[str] = ()  # which `document` already includes

    def add_issues(self, prefix: KeyPath, issues: Iterable[ConfigIssue]) -> None:
        """Record `issues`, prefixing their key paths with `prefix`."""
        self.issues += [ConfigIssue((*prefix, *issue.key_path), issue.message) for issue in issues]

    def build_presentation(self, name: str) -> Presentation:
        """Return the display settings of the study `name`, merged with the top-level ones."""
        raw_settings, study = self.document.value["studies"][name], self.studies[name]
        top_level = self.top_level or TopLevel(studies={})
        formats = (
            [top_level.table_formats]
            if isinstance(top_level.table_formats, str)
            else top_level.table_formats
        )
        study_paths = (
            path[2:] for path in self.document.line_numbers if path[:2] == ("studies", name)
        )
        text_paths = (path for path in study_paths if path[:1] in (("finding",), ("report",)))
        return Presentation(
            labels=_merge_labels(top_level.labels, study.labels),
            methods=tuple(
                MethodTable.normalise_methods(raw_settings["methods"])
                if raw_settings.get("methods")
                else ()
            ),
            settings=tuple(dict.fromkeys(_iter_setting_keys(raw_settings))),
            paths=tuple(find_config_paths(raw_settings)),
            finding=study.finding,
            report=(DEFAULT_REPORT_ITEM,)
            if study.report is None
            else tuple(raw_settings["report"]),
            style=top_level.style.model_dump(),
            table_formats=tuple(sorted(set(formats))),
            source_locations={
                path: self.format_location(("studies", name, *path)) for path in text_paths
            },
        )

    def format_excerpt(self, name: str) -> str:
        """Serialise a study's settings for the page, without comments or directories."""
        raw_settings = self.document.value["studies"][name]
        settings = {
            key: value for key, value in raw_settings.items() if key not in ("finding", "report")
        }
        return yaml_parser.dump_yaml(
            {name: redact_paths(settings, find_config_paths(raw_settings))}
        ).rstrip()

    def format_location(self, key_path: KeyPath) -> str:
        """Return the location of `key_path`, such as "config.yaml, line 12: studies.a.m"."""
        matched_path, line = self.document.locate_key(key_path)
        keys = ".".join(key for key in key_path if isinstance(key, str))
        location = f"{self.path.name}, line {line}" if line and matched_path else self.path.name
        return f"{location}: {keys}" if keys else location

    def raise_issues(self) -> None:
        """Raise `ConfigError` with the recorded issues in line order, if there are any."""
        line_numbers = {
            f"{self.format_location(issue.key_path)}: {issue.message}": self.document.locate_key(
                issue.key_path
            )[1]
            or 0
            for issue in self.issues
        }
        if messages := sorted(line_numbers, key=line_numbers.__getitem__):
            if omitted := messages[MAX_REPORTED_ISSUES:]:
                messages[MAX_REPORTED_ISSUES:] = [f"... and {len(omitted)} more."]
            raise ConfigError("\n".join(messages))


def _merge_labels(defaults: LabelTable, overrides: LabelTable) -> LabelTable:
    """Return `defaults` overridden by a study's `overrides`.

    One may label a column and the other its levels, in which case both are retained.
    """
    merged = defaults | overrides
    for name in defaults.keys() & overrides.keys():
        pair = defaults[name], overrides[name]
        if any(isinstance(label, dict) for label in pair):
            first, last = (label if isinstance(label, dict) else {name: label} for label in pair)
            merged[name] = first | last
    return merged


def _iter_setting_keys(value: Any) -> Iterator[str]:
    if isinstance(value, list):
        for item in value:
            yield from _iter_setting_keys(item)
    elif isinstance(value, dict):
        for key, item in value.items():
            if key not in (*_INDEPENDENT_KEYS, "exclude", "reference"):
                yield key
                yield from _iter_setting_keys(item)


def read_config(path: Path, overrides: Sequence[str] = (), directory: Path | None = None) -> Config:
    """`overrides` are the KEY=VALUE arguments of --config, which replace values key by key."""
    require_config_file(path)
    if path.stat().st_size > yaml_parser.MAX_BYTES:
        raise ConfigError(
            f"{path.name}: a config may have {yaml_parser.MAX_BYTES:,} bytes at most."
        )
    try:
        document = yaml_parser.parse_yaml(decode_text(path.read_bytes()))
    except yaml_parser.YamlSyntaxError as error:
        raise ConfigError(f"{path.name}, line {error.line}: {error.message}") from None
    except SimstatError as error:
        raise ConfigError(f"{path.name}: {error}") from None
    document.value = apply_overrides(document.value, overrides)
    return replace(validate_config(path, document, directory), overrides=overrides)


def validate_config(
    path: Path, document: yaml_parser.Document, directory: Path | None = None
) -> Config:
    """Validate `document`, recording errors in the returned `Config` without raising.

    `directory` is the base of the paths of design files, and by default that of `path`.
    """
    config = Config(path, document, issues=list(document.issues))
    if not isinstance(document.value, dict):
        config.add_issues(
            (), [ConfigIssue((), "needs keys such as 'title:' and 'studies:' at its top.")]
        )
        return config
    config.top_level = _validate_settings(config, (), TopLevel, document.value)
    studies = document.value.get("studies")
    if studies == {}:
        config.add_issues(("studies",), [ConfigIssue((), "is empty. Add a study.")])
    if isinstance(studies, dict):
        config.add_issues(("studies",), _validate_study_names(studies))
        for name, raw_settings in studies.items():
            if study := _validate_study(
                config, ("studies", name), raw_settings, directory or path.parent
            ):
                config.studies[name] = study
    return config


def _validate_study(
    config: Config, key_path: KeyPath, raw_settings: Any, directory: Path
) -> Study | None:
    kind = raw_settings.get("kind") if isinstance(raw_settings, dict) else None
    if model := registry.find_study_model(str(kind)):
        raw_settings = insert_initial_grid(model, raw_settings)
        if not raw_settings.get("scenarios"):
            return _validate_settings(config, key_path, model, {**raw_settings, "scenarios": []})
        try:
            with chdir(directory):
                scenarios = parse_scenarios(raw_settings["scenarios"])
            return build_study(model, raw_settings, scenarios)
        except SettingsError as error:
            config.add_issues(key_path, error.issues)
            return None
    message = "is missing." if kind is None else f"there is no kind '{kind}'."
    config.add_issues(
        key_path,
        [
            ConfigIssue(
                ("kind",), f"{message} {suggest_names(kind or '', registry.load_study_models())}"
            )
        ],
    )
    return None


def _validate_settings[S: Settings](
    config: Config, key_path: KeyPath, model: type[S], raw_settings: dict[str, Any]
) -> S | None:
    """Validate `raw_settings` against `model`, and record the errors in `config`.

    Where it is safe, invalid keys are dropped so that the rest is checked in the same pass.
    """
    try:
        return model.model_validate(raw_settings)
    except ValidationError as error:
        issues = list(translate_validation_error(error, model, raw_settings))
        config.add_issues(key_path, issues)
    invalid_keys = {issue.key_path[0] for issue in issues if issue.key_path}
    if invalid_keys & (raw_settings.keys() & _get_config_keys(model)) - _INDEPENDENT_KEYS:
        return None  # substituting a default would cause spurious errors
    try:
        return model.model_validate(
            {k: v for k, v in raw_settings.items() if k not in invalid_keys}
        )
    except ValidationError:
        return None


def _get_config_keys(model: type[Settings]) -> set[str]:
    return {info.alias or name for name, info in model.model_fields.items()}


def _validate_study_names(names: Iterable[str]) -> Iterator[ConfigIssue]:
    """Yield an issue for each name that is not a valid file name, unique ignoring case."""
    names_by_folded: dict[str, str] = {}
    for name in names:
        folded = unicodedata.normalize("NFC", name).casefold()
        base_characters = "".join(c for c in folded if not unicodedata.category(c).startswith("M"))
        if not _STUDY_NAME.fullmatch(base_characters) or len(name.encode(errors="replace")) > 200:
            yield ConfigIssue(
                (name,),
                "a study's name is a file's name: use letters, digits, and inside it also spaces, "
                "'-' and '.', 200 bytes at most. Any other text can go in its 'title'.",
            )
        elif folded.endswith(_RESERVED_SUFFIXES):
            yield ConfigIssue(
                (name,), "that ending is kept for a study's further tables. Rename it."
            )
        elif (first_name := names_by_folded.setdefault(folded, name)) != name:
            yield ConfigIssue(
                (name,), f"differs from '{first_name}' in letter case alone. Rename one."
            )
