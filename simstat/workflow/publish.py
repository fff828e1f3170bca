"""Copies stage outputs to the output directory, atomically and only over simstat's files."""

import glob
import json
import shutil
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import NamedTuple

from simstat.cache import store
from simstat.core.errors import SimstatError
from simstat.core.generated_files import MANIFEST_FILE
from simstat.core.hashing import hash_file
from simstat.workflow.stage_manifest import list_public_files


class ManifestEntry(NamedTuple):
    """A file's entry in the manifest."""

    hashes: Sequence[str | None]  # two during replacement, since a kill may leave either
    owner: str = ""
    part: str = ""


class OutputFile(NamedTuple):
    """A file to publish."""

    source_path: Path
    content_hash: str | None
    part: str


@dataclass(frozen=True)
class PublishPlan:
    """The finished stages to copy to the output directory."""

    output_directory: Path
    owner: str  # identifies the config; files of other configs are never removed
    stage_directories: Mapping[str, Path]  # by a name that is stable across runs
    is_complete: bool = False  # covers every stage, so the config's other files are obsolete

    def list_files(self) -> dict[str, OutputFile]:
        """Return the files to publish, by path in the output directory."""
        return {
            name: OutputFile(source_path, content_hash, part)
            for part, directory in self.stage_directories.items()
            for name, (source_path, content_hash) in list_public_files(directory).items()
        }

    def find_obsolete(
        self, manifest: Mapping[str, ManifestEntry], files: Mapping[str, OutputFile]
    ) -> list[str]:
        """Return the files in `manifest` that this plan's stages no longer produce."""
        parts_by_file = {
            name: entry.part for name, entry in manifest.items() if entry.owner == self.owner
        }
        return [
            n
            for n in parts_by_file.keys() - files.keys()
            if self.is_complete or parts_by_file[n] in self.stage_directories
        ]

    def is_published(self) -> bool:
        manifest, files = read_manifest(self.output_directory), self.list_files()
        return not self.find_obsolete(manifest, files) and all(
            manifest.get(name) == ManifestEntry([file.content_hash], self.owner, file.part)
            and hash_file(self.output_directory / name) == file.content_hash
            for name, file in files.items()
        )


def publish_files(publish_plan: PublishPlan) -> list[str]:
    """Execute `publish_plan`. Return a message for each manually edited file it backed up."""
    output_directory, files = publish_plan.output_directory, publish_plan.list_files()
    manifest = read_manifest(output_directory)
    obsolete = publish_plan.find_obsolete(manifest, files)
    current_hashes = {name: hash_file(output_directory / name) for name in (*files, *obsolete)}
    changed = [name for name, file in files.items() if current_hashes[name] != file.content_hash]
    overwritten = [name for name in changed if current_hashes[name]]
    if unmanaged := [name for name in overwritten if name not in manifest]:
        raise SimstatError(
            f"{output_directory / unmanaged[0]} exists, and simstat has no record of writing it. "
            "Move it, or set 'output' to another directory."
        )
    entries = {
        name: ManifestEntry([f.content_hash], publish_plan.owner, f.part)
        for name, f in files.items()
    }
    # No file is renamed until all are written, and index.html is renamed last.
    with ExitStack() as staged:
        for name in sorted(changed, key="index.html".__ne__):
            _remove_temporary_files(output_directory / name)
            shutil.copyfile(
                files[name].source_path,
                staged.enter_context(store.write_atomically(output_directory / name)),
            )
        messages = [
            _back_up_edited_file(output_directory / n)
            for n in overwritten
            if current_hashes[n] not in manifest[n].hashes
        ]
        transitional_entries = {
            n: entries[n]._replace(hashes=[current_hashes[n], files[n].content_hash])
            for n in changed
        }
        _write_manifest(output_directory, manifest | transitional_entries)
    for name in obsolete:
        if current_hashes[name] in manifest.pop(name).hashes and not _is_case_alias(
            output_directory, name, changed
        ):
            _remove_output_file(output_directory, name)
    _write_manifest(output_directory, manifest | entries)
    return messages


def _remove_temporary_files(path: Path) -> None:
    """Remove the temporary files that a killed run left for `path`."""
    for stale in path.parent.glob(f"{glob.escape(path.name)}.{'[0-9a-f]' * 8}.tmp"):
        stale.unlink()


def _back_up_edited_file(path: Path) -> str:
    candidates = (path.with_stem(f"{path.stem}.edited{f'-{n}' if n > 1 else ''}") for n in count(1))
    backup_path = next(candidate for candidate in candidates if not candidate.exists())
    with store.write_atomically(backup_path) as temporary:
        shutil.copy2(path, temporary)
    return f"{path} had been edited by hand. That version is kept as {backup_path}."


def _is_case_alias(output_directory: Path, name: str, written: Sequence[str]) -> bool:
    """Return whether `name` is one of the files `written`, on a case-insensitive file system."""
    aliases = (new for new in written if new.casefold() == name.casefold())
    return any((output_directory / new).samefile(output_directory / name) for new in aliases)


def read_manifest(output_directory: Path) -> dict[str, ManifestEntry]:
    """Return the files that simstat wrote in `output_directory`. An entry may be a hash list."""
    with suppress(FileNotFoundError, ValueError, AttributeError, TypeError):
        return {
            name: ManifestEntry(entry) if isinstance(entry, list) else ManifestEntry(**entry)
            for name, entry in json.loads((output_directory / MANIFEST_FILE).read_bytes()).items()
            if not Path(name).is_absolute() and ".." not in Path(name).parts
        }
    return {}


def _write_manifest(output_directory: Path, manifest: Mapping[str, ManifestEntry]) -> None:
    if manifest == read_manifest(output_directory):
        return
    _remove_temporary_files(output_directory / MANIFEST_FILE)
    with store.write_atomically(output_directory / MANIFEST_FILE) as temporary:
        temporary.write_bytes(serialise_manifest(manifest))


def serialise_manifest(manifest: Mapping[str, ManifestEntry]) -> bytes:
    entries = {name: entry._asdict() for name, entry in manifest.items()}
    return json.dumps(entries, indent=1, sort_keys=True).encode()


def _remove_output_file(output_directory: Path, name: str) -> None:
    (output_directory / name).unlink()
    with suppress(OSError):  # a non-empty directory is left
        for directory in Path(name).parents[:-1]:
            (output_directory / directory).rmdir()
