"""`simstat init`: copies an example project."""

import os
import shlex
from pathlib import Path

from simstat.core.errors import ConfigError, suggest_names
from simstat.workflow.snakemake.launcher import get_bundled_path

SCHEMA_FILE_NAME = "config.schema.json"


def init_project(directory: Path, example: str) -> str:
    """Copy `example` and the JSON Schema to `directory`, and return a message.

    No file is overwritten. If `example` is "list", return the examples' names instead.
    """
    from simstat.config.json_schema import format_json_schema

    examples = {
        path.parent.name: path.parent for path in get_bundled_path("examples").glob("*/config.yaml")
    }
    if example == "list":
        return "\n".join(sorted(examples))
    if example not in examples:
        raise ConfigError(
            f"There is no example '{example}'. {suggest_names(example, sorted(examples))}"
        )
    files = {path.name: path.read_bytes() for path in examples[example].iterdir() if path.is_file()}
    if existing := sorted(name for name in files if os.path.lexists(directory / name)):
        raise ConfigError(
            f"{directory / existing[0]} exists already. Name a new directory: simstat init DIR"
        )
    schema_directive = f"# yaml-language-server: $schema={SCHEMA_FILE_NAME}\n".encode()
    files["config.yaml"] = schema_directive + files["config.yaml"]
    if not (directory / SCHEMA_FILE_NAME).exists():
        files[SCHEMA_FILE_NAME] = format_json_schema().encode()
    directory.mkdir(parents=True, exist_ok=True)
    for name, data in files.items():
        (directory / name).write_bytes(data)
    command = (
        "simstat run" if directory == Path() else f"cd {shlex.quote(str(directory))} && simstat run"
    )
    return f"Wrote {', '.join(sorted(files))}. Edit config.yaml, then: {command}"
