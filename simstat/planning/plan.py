"""Planning: from a config to the cells to run, with all validation before any job."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import chdir
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from simstat.cache import store
from simstat.core.cell import Cell
from simstat.core.criterion import Criterion
from simstat.core.errors import ConfigIssue, SettingsError, SimstatError, suggest_names
from simstat.core.goal import SolveSpec
from simstat.core.hashing import hash_json
from simstat.core.kind import DATA_ROLE
from simstat.core.machine import get_physical_memory
from simstat.planning.cell_plan import CellPlan, PrecisionTarget, hash_method
from simstat.planning.pandoc_version import read_pandoc_version
from simstat.planning.study_inputs import StudyInputs, load_study_inputs
from simstat.schema.presentation import Presentation
from simstat.studies import registry

if TYPE_CHECKING:  # workers unpickle a plan, and must not import pydantic
    from simstat.config.loader import Config
    from simstat.schema.study import Study

_FIGURE_FORMAT_BY_DOCUMENT = {"md": "svg", "docx": "png", "tex": "pdf"}


@dataclass(frozen=True)
class StudyPlan:
    """The validated cells, inputs and display settings of one study."""

    name: str
    kind: str
    title: str | None
    aim: str | None
    config_excerpt: str  # the study's part of the config, as YAML
    seed: int
    inputs: StudyInputs
    cell_plans: Sequence[CellPlan]
    replay_command: str  # the `simstat replay` command for this study, which also identifies it
    presentation: Presentation
    exports_replications: bool
    solve_spec: SolveSpec | None  # if set, `cell_plans` is only the initial grid
    criteria: Mapping[str, Criterion]  # of each entry of `measures`
    scenario_columns: tuple[str, ...]  # of the settings that `scenarios` assigns
    overrides: Sequence[str] = ()  # the --config arguments that a replay needs
    forecast_notes: Sequence[str] = ()  # on the report entries that a run will adapt or skip

    @property
    def cells(self) -> list[Cell]:
        return [cell_plan.cell for cell_plan in self.cell_plans]

    @cached_property
    def cache_key(self) -> str:
        """The key of the study's tables. It does not depend on the title or the aim."""
        cells = [(plan.cache_key, list(plan.cell.labels.items())) for plan in self.cell_plans]
        goals = repr(self.solve_spec and self.solve_spec.goal), repr(self.criteria)
        return hash_json(
            self.replay_command, self.overrides, self.seed, cells, goals, self.scenario_columns
        )


@dataclass(frozen=True)
class Plan:
    """The validated top-level settings and studies of a config."""

    directory: Path  # the base of relative paths, including the cache's
    config_name: str  # the config's file name
    title: str
    seed: int
    output: str
    figure_formats: tuple[str, ...]  # with those that the documents need
    studies: Mapping[str, StudyPlan]
    text: str  # the config's top-level text, shown above the findings
    text_location: str  # for errors in `text` that are detected after the run
    config_path: Path  # relative to `folder` if inside it, so that the project can be moved
    notes: tuple[str, ...] = ()  # on top-level labels that name nothing in any study
    document_formats: tuple[str, ...] = ()  # `report_formats` without html
    pandoc_version: str = ""  # empty if no format needs Pandoc


def load_plan(path: Path, overrides: Sequence[str] = (), directory: Path | None = None) -> Plan:
    """Read and plan the config at `path`. `directory` defaults to the config's."""
    from simstat.config.loader import read_config

    directory = (directory or path.parent).absolute()
    return build_plan(read_config(path, overrides, directory), directory, isolate=True)


def build_plan(config: Config, directory: Path, isolate: bool) -> Plan:
    """Plan every study of `config`, or raise `ConfigError` with all errors.

    With `isolate`, user files are loaded in a subprocess.
    """
    from simstat.planning import report_validation
    from simstat.planning.label_validation import describe_unused_labels
    from simstat.planning.measure_validation import validate_requested_measures
    from simstat.planning.report_forecast import forecast_report_notes
    from simstat.planning.result_schema import ResultSchema

    studies, schemas = {}, {}
    with chdir(directory):
        for name, study in config.studies.items():
            try:
                plan = _plan_study(config, name, study, isolate)
                schemas[name] = ResultSchema(
                    study, plan.cells, plan.inputs, plan.presentation.labels
                )
                config.add_issues(
                    ("studies", name), report_validation.validate_study_presentation(schemas[name])
                )
                config.add_issues(("studies", name), validate_requested_measures(schemas[name]))
                notes = describe_unused_labels(study.labels, [schemas[name]])
                if study.reference is not None and plan.cells[0].reference is None:
                    notes += ("The reference is skipped: it is not one of the study's methods.",)
                studies[name] = replace(plan, presentation=replace(plan.presentation, notes=notes))
            except SettingsError as error:
                config.add_issues(("studies", name), error.issues)
            except SimstatError as error:
                config.add_issues(("studies", name), [ConfigIssue((), str(error))])
        config.add_issues(
            ("output",),
            validate_output_directory(config.top_level.output) if config.top_level else (),
        )
        if config.top_level and schemas.keys() == config.top_level.studies.keys() != set():
            config.add_issues(
                (),
                report_validation.validate_top_level_presentation(
                    config.top_level.text, config.top_level.labels, schemas
                ),
            )
        report_formats = _collect_formats(
            config.top_level.report_formats if config.top_level else []
        )
        try:
            pandoc_version = read_pandoc_version(report_formats)
        except SimstatError as error:
            config.add_issues(("report_formats",), [ConfigIssue((), str(error))])
        config.raise_issues()
        top_level = config.top_level
        assert top_level is not None
        notes = describe_unused_labels(top_level.labels, [*schemas.values()], is_top_level=True)
        for name, schema in schemas.items():
            studies[name] = replace(studies[name], forecast_notes=[*forecast_report_notes(schema)])
    document_formats = tuple(sorted(report_formats - {"html"}))
    formats = _collect_formats(top_level.figure_formats)
    formats.update(_FIGURE_FORMAT_BY_DOCUMENT[name] for name in document_formats)
    name, path = config.path.name, config.path.absolute()
    return Plan(
        directory, name, top_level.title, top_level.seed, top_level.output,
        tuple(sorted(formats)), studies, top_level.text, config.format_location(("text",)),
        path.relative_to(directory) if path.is_relative_to(directory) else path, notes,
        document_formats, pandoc_version,
    )  # fmt: skip


def _collect_formats(formats: str | Sequence[str]) -> set[str]:
    return {formats} if isinstance(formats, str) else set(formats)


def validate_output_directory(output: str) -> Iterator[ConfigIssue]:
    if not output.strip() or not output.isprintable() or max(map(len, output.split("/"))) > 200:
        yield ConfigIssue((), "needs the name of a directory, such as reports.")
    elif any(path.is_file() for path in (Path(output), *Path(output).parents)):
        yield ConfigIssue((), f"'{output}' is a file. Name a directory.")
    elif Path(output).resolve().is_relative_to(store.CACHE_ROOT.resolve()):
        yield ConfigIssue(
            (), f"{store.CACHE_ROOT}/ is the disposable cache. Name another directory."
        )


def _plan_study(config: Config, name: str, study: Study, isolate: bool) -> StudyPlan:
    from simstat.config.overrides import select_study_overrides
    from simstat.config.scenarios import locate_study_issue, validate_cells
    from simstat.config.solve_settings import build_solve_spec
    from simstat.config.sweep_expansion import expand_cells, list_scenario_columns

    solve_spec = build_solve_spec(study, config.document.value["studies"][name])
    seed = (
        study.seed if study.seed is not None else config.top_level.seed if config.top_level else 0
    )
    config_option = [] if config.path.name == "config.yaml" else ["--config", config.path.name]
    replay_command = shlex.join(["simstat", "replay", name, *config_option])
    try:
        kind_package = registry.get_kind_package(type(study))
        inputs = load_study_inputs(replay_command, kind_package, study.get_source_spec(), isolate)
    except SettingsError as error:
        raise SettingsError(*(locate_study_issue(study, i) for i in error.issues)) from None
    scenarios = (variant.scenario for variant in study.scenarios)
    inputs = replace(inputs, design_files={s.file: s.file_hash for s in scenarios if s.file})
    cells = expand_cells(study, seed, inputs.source.facts)
    if issues := [*validate_cells(study, cells), *_validate_precision_target(study)]:
        raise SettingsError(*issues)
    cell_plans = list(build_cell_plans(study, cells, inputs, solve_spec))
    _check_memory(cell_plans)
    if cell_plans[0].cost.replications and not isinstance(study.replications, int):
        message = "the table fixes the replications, so no MCSE can be aimed at. Remove this key."
        raise SettingsError(ConfigIssue(("replications",), message))
    if solve_spec and cell_plans[0].cost.replications:
        raise SettingsError(
            ConfigIssue(("solve",), "needs simulated data, and this study has a table.")
        )
    excerpt = config.format_excerpt(name)
    presentation = config.build_presentation(name)
    return StudyPlan(
        name,
        study.kind,
        study.title,
        study.aim,
        excerpt,
        seed,
        inputs,
        cell_plans,
        replay_command,
        presentation,
        study.exports_replications,
        solve_spec,
        {name: settings.criterion for name, settings in study.measures.items()},
        list_scenario_columns(study),
        overrides=select_study_overrides(config.overrides, name),
    )


def _validate_precision_target(study: Study) -> Iterator[ConfigIssue]:
    mcse = None if isinstance(study.replications, int) else study.replications.mcse
    for measure in mcse if isinstance(mcse, dict) and not study.allows_user_measures else ():
        if measure not in (
            measures := registry.load_measures(registry.get_kind_package(type(study)))
        ):
            hint = suggest_names(measure, measures)
            yield ConfigIssue(("replications", "mcse", measure), f"unknown measure. {hint}")
    if mcse == {}:
        yield ConfigIssue(
            ("replications", "mcse"), "is empty. Name a measure, as in {bias: 0.001}."
        )


def build_cell_plans(
    study: Study, cells: Sequence[Cell], inputs: StudyInputs, solve_spec: SolveSpec | None
) -> Iterator[CellPlan]:
    """Yield a `CellPlan` for each of `cells`, with its cost, replications and cache keys."""
    requested = study.replications
    replications: int | PrecisionTarget
    if solve_spec:
        # The curve fit assumes independent levels, so each level gets its own stream.
        column, replications = solve_spec.goal.setting, solve_spec.goal.grid_replications
        cells = [
            replace(c, stream_id=hash_json(c.stream_id, float(c.labels[column]))) for c in cells
        ]
    elif isinstance(requested, int):
        replications = requested
    else:
        mcse = (
            dict(sorted(requested.mcse.items()))
            if isinstance(requested.mcse, dict)
            else {"": requested.mcse}
        )
        measures = registry.load_measures(inputs.kind_package).values()
        exempt_measures = tuple(m.name for m in measures if not m.has_default_precision)
        replications = PrecisionTarget(mcse, requested.max, exempt_measures)
    source, methods_keys = inputs.source, {}
    for cell in cells:
        if id(cell.methods) not in methods_keys:
            keys = [hash_method(method, source) for method in cell.methods]
            methods_keys[id(cell.methods)] = hash_json(keys, cell.reference)
        cost = study.estimate_cost(cell)
        yield CellPlan(
            cell,
            cost,
            cost.replications or replications,
            hash_json(
                cell.stream_id,
                cell.settings,
                source.content_hash,
                source.get_role_key(DATA_ROLE),
                cost.block_size,
            ),
            methods_keys[id(cell.methods)],
            inputs.cache_key,
            any(method.name in source.methods for method in cell.methods),
            study.timeout,
        )


def _check_memory(cell_plans: Sequence[CellPlan]) -> None:
    largest = max(cell_plans, key=lambda cell_plan: cell_plan.cost.memory_bytes)
    limit = get_physical_memory()
    if largest.cost.memory_bytes > limit:
        labels = ", ".join(f"{key} = {value}" for key, value in largest.cell.labels.items())
        cell = f"a cell ({labels})" if labels else "a cell"
        message = (
            f"{cell} needs about {largest.cost.memory_bytes / 1e9:,.0f} "
            f"GB of memory, and this machine has {limit / 1e9:,.0f} GB. Make its data smaller."
        )
        raise SettingsError(ConfigIssue((), message))
