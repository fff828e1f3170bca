"""Collects the members of an archive, and writes it."""

import filecmp
import os
import shlex
import sys
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import chdir
from dataclasses import replace
from itertools import count
from pathlib import Path

import jinja2

from simstat.cache import store
from simstat.commands import api
from simstat.commands.archive import environment
from simstat.commands.archive.inputs import InputLayout, iter_strings
from simstat.commands.archive.path_check import validate_no_absolute_paths
from simstat.commands.archive.zip_writer import Member, write_zip
from simstat.commands.progress import format_bytes
from simstat.config.loader import read_config
from simstat.core.errors import ConfigError, SimstatError
from simstat.core.generated_files import MANIFEST_FILE
from simstat.core.hashing import hash_file
from simstat.planning.plan import Plan, load_plan
from simstat.usercode.tracing.dependency_state import build_changed_error
from simstat.usercode.versions import get_dependency_versions
from simstat.verification.verifier import list_outputs
from simstat.workflow.job_factory import JobFactory
from simstat.workflow.process_control import acquire_project_lock
from simstat.workflow.publish import ManifestEntry, serialise_manifest
from simstat.workflow.stages import run_stage
from simstat.workflow.staleness import find_stale_steps

_PROJECT_DIRECTORY = "study"  # replaces the project's name, if inputs lie outside the project
_OMITTED_FIGURES_NOTE = "This copy of the report omits the figures that show single rows of data."


def create_archive(config: Path, output: Path, includes_data: bool, cores: int | None) -> str:
    """Bring the report of `config` up to date, pack it into `output`, and return the listing."""
    archive_path = output.absolute()
    if archive_path.exists() and not (output.suffix == ".zip" and zipfile.is_zipfile(output)):
        raise ConfigError(f"--output: {output} exists, and is not a zip file. Name another file.")
    api.run(config, cores)
    with chdir(config.absolute().parent), acquire_project_lock():
        plan = load_plan(Path(config.name).absolute())
        if not JobFactory(plan).is_published():
            raise build_changed_error(f"{config.name} or one of its inputs")
        contents = ArchiveContents(plan, includes_data)
        if archive_path.exists() and any(map(archive_path.samefile, contents.layout.names)):
            raise ConfigError(f"--output: {output} is an input of a study. Name another file.")
        with store.write_atomically(archive_path) as temporary, temporary.open("wb") as stream:
            write_zip(stream, contents.members)
            for study in plan.studies.values():
                study.inputs.check_unchanged()
        lines = list(contents.iter_listing())
    size = format_bytes(archive_path.stat().st_size)
    return "\n".join([*lines, f"Wrote {output}: {len(contents.members):,} files, {size}."])


class ArchiveContents:
    """The members of the archive of `plan`, whose report is current. Use it in `plan.directory`."""

    def __init__(self, plan: Plan, includes_data: bool) -> None:
        self._plan = plan
        self.layout = layout = InputLayout(plan, read_config(Path(plan.config_name)).document)
        self._validate_arguments_unchanged()
        self._data_files = {
            name: [] if includes_data else layout.list_data_files(study)
            for name, study in plan.studies.items()
        }
        self._omitted_data = {name for names in self._data_files.values() for name in names}
        locations = [layout.output, *(location for location, _ in layout.sources)]
        depth = max(location.parts.count("..") for location in locations)
        self._project_directory = Path(*[_PROJECT_DIRECTORY] * depth)
        self.members: dict[str, Member] = {}
        source_names = self._add_inputs()
        self._add_report()
        package_files = environment.list_package_files()
        validate_no_absolute_paths({**self.members, **package_files}, source_names, layout.names)
        self._add_environment(environment.build_wheel(package_files))
        self.members = dict(sorted(self.members.items()))

    def iter_listing(self) -> Iterator[str]:
        """Yield a line for each member, and then for each input that is not as in the project."""
        for name, member in self.members.items():
            size = len(member) if isinstance(member, bytes) else member.stat().st_size
            yield f"{size:>13,}  {name}"
        for old_path, new_path in self.layout.new_paths.items():
            yield f"The packed config has {new_path} in place of {old_path}."
        for location, name in self.layout.sources:
            if name in self._omitted_data:
                yield f"Not packed: {name}, because of --no-data."
            elif name in self.layout.unverified_names:
                yield (
                    f"The code read {name} by an absolute path. A rerun finds it only if that "
                    f"path is built from `__file__`, or is changed to {location}."
                )
        for name, reason in self.layout.omission_reasons.items():
            yield f"Not packed: {name}, because {reason}. To pack it, list it under `inputs`."

    def _validate_arguments_unchanged(self) -> None:
        """Raise an error if a path to be replaced is an argument, which seeds random numbers."""
        for study in self._plan.studies.values():
            arguments = [
                [cell.labels, cell.settings.get("factors"), *(m.settings for m in cell.methods)]
                for cell in study.cells
            ]
            for path in set(iter_strings(arguments)) & self.layout.new_paths.keys():
                if not self.layout.is_code(path):
                    raise SimstatError(
                        f"{study.name}: the setting {path} must be a relative path. It cannot be "
                        "replaced in the archive, because settings determine the random numbers."
                    )

    def _get_member_name(self, location: Path) -> str:
        return os.path.normpath(self._project_directory / location)

    def _add_member(self, location: Path, member: Member) -> str:
        name = self._get_member_name(location)
        existing = self.members.setdefault(name, member)
        are_files = isinstance(existing, Path) and isinstance(member, Path)
        if existing != member and not (are_files and filecmp.cmp(existing, member, shallow=False)):
            raise SimstatError(f"Two different files would be packed as {name}. Rename one.")
        return name

    def _add_inputs(self) -> set[str]:
        """Add the config, the inputs and the code's output directories. Return the code's names."""
        config_path, layout = Path(self._plan.config_name), self.layout
        config = layout.rewrite_config(config_path.read_bytes().decode()).encode()
        source_names = {self._add_member(config_path, config)}
        for location, name in layout.sources:
            if name not in self._omitted_data and location != config_path:
                member_name = self._add_member(location, Path(name))
                source_names.update([member_name] if layout.is_code(name) else [])
        for directory in {Path(name).parent for name in list_outputs(self._plan)} - {Path()}:
            if directory.is_dir() and ".." not in directory.parts:
                self.members[f"{self._get_member_name(directory)}/"] = b""
        return source_names

    def _add_report(self) -> None:
        """Add the published files, and the manifest without which a rerun cannot replace them."""
        plan = replace(self._render_without_rows(), output=str(self.layout.output))
        publish_plan = JobFactory(plan).build_publish_plan()
        files = publish_plan.list_files()
        for study in (study for study, names in self._data_files.items() if names):
            files.pop(f"replications/{study}.parquet", None)
        manifest = {
            name: ManifestEntry([file.content_hash], publish_plan.owner, file.part)
            for name, file in files.items()
        }
        self._add_member(self.layout.output / MANIFEST_FILE, serialise_manifest(manifest))
        for name, file in files.items():
            self._add_member(self.layout.output / name, file.source_path)

    def _render_without_rows(self) -> Plan:
        """Render the studies whose data are omitted without their rows, and return that plan."""
        studies = dict(self._plan.studies)
        for name in (name for name, files in self._data_files.items() if files):
            presentation = studies[name].presentation
            notes = (*presentation.notes, _OMITTED_FIGURES_NOTE)
            presentation = replace(presentation, omits_data_rows=True, notes=notes)
            studies[name] = replace(studies[name], presentation=presentation)
        plan = replace(self._plan, studies=studies)
        for step in find_stale_steps(plan):
            run_stage(step, plan)
        return plan

    def _add_environment(self, wheel: bytes) -> None:
        layout, plan = self.layout, self._plan
        r_dependencies = [
            (t, name) for t in ("program", "package") for name in layout.list_names(t)
        ]
        versions = get_dependency_versions(r_dependencies)
        self.members[environment.get_wheel_name()] = wheel
        requirements = self._find_unused_name("requirements.txt")
        self.members[requirements] = environment.build_requirements(
            layout.list_names("library"), versions
        )
        readme = _render_readme({
            "plan": plan,
            "config": self._get_member_name(Path(plan.config_name)),
            "output": self._get_member_name(layout.output),
            "tables": self._get_member_name(layout.output / "tables"),
            "requirements": requirements,
            "python": "{}.{}".format(*sys.version_info),
            "versions": versions,
            "programs": layout.list_names("program"),
            "variables": layout.list_names("variable"),
            "omitted_names": [Path(name).name for name in layout.omission_reasons],
            "data_hashes": {
                self._get_member_name(location): hash_file(name)
                for location, name in layout.sources
                if name in self._omitted_data
            },
        })  # fmt: skip
        self.members[self._find_unused_name("README.md")] = readme.encode()

    def _find_unused_name(self, name: str) -> str:
        """Return `name`, with a prefix if an input of a study has that name."""
        candidates = ("simstat-" * repeats + name for repeats in count())
        return next(candidate for candidate in candidates if candidate not in self.members)


def _render_readme(variables: Mapping[str, object]) -> str:
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters["quote"] = shlex.quote
    return templates.get_template("README.md.jinja").render(variables)
