"""The directories of a config's stages, and the manifests of their inputs and outputs."""

import json
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal, Self

from simstat.cache import store
from simstat.core.errors import SimstatError
from simstat.core.hashing import hash_file

Stage = Literal["results", "tables", "figures", "page", "document"]

PUBLIC_DIRECTORY = "public"  # the subdirectory of a stage that is published
_MANIFEST_FILE = "receipt.json"


@dataclass(frozen=True)
class StagePaths:
    """The stage and log paths of one config. Several configs can share a cache."""

    config_name: str

    @classmethod
    def for_config(cls, config: str) -> Self:
        return cls(re.sub(r"[^\w-]", "_", config.removesuffix(".yaml").lstrip(".")))

    @property
    def stage_root(self) -> Path:
        return store.CACHE_ROOT / "stages" / self.config_name

    @property
    def log_root(self) -> Path:
        return store.CACHE_ROOT / "logs" / self.config_name

    def get_directory(self, stage: str, study: str = "") -> Path:
        return self.stage_root / _build_relative_path(stage, study)

    def get_log_path(self, job: str, study: str = "") -> Path:
        return self.log_root / _build_relative_path(f"{job}.log", study)


def _build_relative_path(name: str, study: str) -> Path:
    return Path("studies", study, name) if study else Path(name)


@dataclass(frozen=True)
class StageManifest:
    """A stage's input key and output hashes. A directory without one is incomplete."""

    key: str
    files: Mapping[str, str | None]  # relative path -> hash

    @classmethod
    def from_directory(cls, directory: Path) -> Self | None:
        """Return the manifest in `directory`, or None if it is missing or invalid."""
        try:
            return cls(**json.loads((directory / _MANIFEST_FILE).read_bytes()))
        except FileNotFoundError, ValueError, TypeError:
            return None

    def verify_files(self, directory: Path) -> bool:
        """Return whether every file in `directory` has its recorded hash."""
        return all(
            hash_file(directory / name) == expected_hash
            for name, expected_hash in self.files.items()
        )


@contextmanager
def write_stage_directory(directory: Path, key: str) -> Iterator[None]:
    """Empty `directory`, and write its manifest with `key` if the block succeeds."""
    shutil.rmtree(directory, ignore_errors=True)
    directory.mkdir(parents=True, exist_ok=True)
    yield
    paths = sorted(path for path in directory.rglob("*") if path.is_file())
    manifest = StageManifest(
        key, {path.relative_to(directory).as_posix(): hash_file(path) for path in paths}
    )
    with store.write_atomically(directory / _MANIFEST_FILE) as temporary:
        temporary.write_text(json.dumps(asdict(manifest)), encoding="utf-8")


def get_document_name(file_format: str) -> str:
    return f"report.{file_format}"


def write_public_files(directory: Path, files: Mapping[str, bytes]) -> None:
    for name, content in files.items():
        (path := directory / PUBLIC_DIRECTORY / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)


def list_public_files(directory: Path) -> dict[str, tuple[Path, str | None]]:
    """Return the path and hash of a finished stage's files, by their published path."""
    manifest = StageManifest.from_directory(directory)
    if manifest is None:
        raise build_cache_changed_error()
    return {
        name.removeprefix(f"{PUBLIC_DIRECTORY}/"): (directory / name, content_hash)
        for name, content_hash in manifest.files.items()
        if name.startswith(f"{PUBLIC_DIRECTORY}/")
    }


def build_cache_changed_error() -> SimstatError:
    return SimstatError(
        f"{store.CACHE_ROOT}/ was changed during the run. Run the same command again."
    )
