"""Snakemake's `--config KEY=VALUE` arguments, parsed by the same rules as the config file.

Snakemake's own parser turns every scalar inside a list or a mapping into a string.
"""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from simstat.config import yaml_parser
from simstat.core.errors import ConfigError


def apply_overrides(config: Any, arguments: Iterable[str]) -> Any:
    for argument in arguments:
        config = _merge(config, _parse_argument(argument))
    return config


def select_study_overrides(arguments: Iterable[str], study: str) -> tuple[str, ...]:
    """Return the `arguments` that can change the replications of `study`."""
    return tuple(
        argument
        for argument in arguments
        if "seed" in (parsed := _parse_argument(argument))
        or (isinstance(studies := parsed.get("studies"), Mapping) and study in studies)
    )


def restore_override_types(
    module_config: Mapping[str, Any], untyped: Mapping[str, Any], arguments: Iterable[str]
) -> Mapping[str, Any]:
    """Reparse the values that a host workflow has passed from `arguments` into `module_config`.

    `untyped` is Snakemake's parse of `arguments`. `module_config` may be any subtree of the
    host's config.
    """
    typed: Any = {}
    for argument in arguments:
        with suppress(ConfigError):  # the host's own arguments need not be valid YAML
            typed = apply_overrides(typed, [argument])
    return _replace_subtree(module_config, untyped, typed)


def _replace_subtree(config: Any, untyped: Any, typed: Any) -> Any:
    if not isinstance(untyped, Mapping) or not isinstance(typed, Mapping):
        return config
    for key in (key for key in untyped if key in typed):
        if _merge(config, {key: untyped[key]}) == config:
            config = _merge(config, {key: typed[key]})
        else:
            config = _replace_subtree(config, untyped[key], typed[key])
    return config


def _parse_argument(argument: str) -> dict[str, Any]:
    key, _, text = argument.partition("=")
    try:
        document = yaml_parser.parse_yaml(text)
    except yaml_parser.YamlSyntaxError as error:
        raise ConfigError(f"--config {key}: {error.message}") from None
    if document.issues:
        raise ConfigError("\n".join(f"--config {key}: {p.message}" for p in document.issues))
    return {key: document.value}


def _merge(value: Any, override: Any) -> Any:
    if isinstance(value, dict) and isinstance(override, Mapping):
        return value | {key: _merge(value.get(key), item) for key, item in override.items()}
    return override
