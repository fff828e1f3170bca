"""Tuned settings, and the config key `tune` that names them."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, NamedTuple, Self

from pydantic import AfterValidator, model_validator

from simstat.core.errors import suggest_names
from simstat.schema.study import Settings, define_setting
from simstat.schema.sweep import Sweep


class Tuning(NamedTuple):
    """A setting that controls a method's flexibility."""

    key: str
    description: str
    increases_flexibility: bool | None = True  # None: levels are given simplest first

    def sort_levels(self, levels: Sequence[Any]) -> Sequence[Any]:
        """Return `levels` from the simplest fit to the most flexible."""
        if self.increases_flexibility is None:
            return levels
        return sorted(set(levels), reverse=not self.increases_flexibility)


def list_tuned_keys(tune: str | Sequence[str] | None) -> list[str]:
    """Return the value of `tune` as a list."""
    return [tune] if isinstance(tune, str) else list(tune or ())


def _validate_key_count(tune: str | list[str]) -> str | list[str]:
    keys = list_tuned_keys(tune)
    if not 1 <= len(set(keys)) == len(keys) <= 2:
        raise ValueError(f"needs one setting, or two different settings, not {keys}.")
    return keys[0] if len(keys) == 1 else keys


TunedKeys = Annotated[str | list[str], AfterValidator(_validate_key_count)]


def validate_tuned_keys(keys: Sequence[str], sweeps: Mapping[str, Any]) -> None:
    """Raise `ValueError` unless `keys` are among `sweeps`, and the second one is swept."""
    for index, key in enumerate(keys):
        example = f"List its levels, as in {key}: [1, 2, 4]."
        if not isinstance(sweeps.get(key), Sweep):
            hint = suggest_names(key, sweeps) or example
            raise ValueError(f"tune names '{key}', which is not among its keys. {hint}")
        if index and not sweeps[key].is_swept:
            raise ValueError(f"tune names '{key}', which has one value. Give it a list of values.")


def add_tune_key(keys_model: type[Settings], tuned_key: str) -> type[Settings]:
    """Return `keys_model`, of a built-in method that tunes `tuned_key`, with the key `tune`."""

    class Keys(keys_model):  # type: ignore[valid-type, misc]
        tune: TunedKeys | None = define_setting(
            None, f"`{tuned_key}` and one other of its settings, to choose the two together."
        )

        @model_validator(mode="after")
        def _validate_tune(self) -> Self:
            if keys := list_tuned_keys(self.tune):
                fields = type(self).model_fields.items()
                sweeps = {field.alias or name: getattr(self, name) for name, field in fields}
                del sweeps["tune"]
                if tuned_key not in keys:
                    raise ValueError(f"tune must include '{tuned_key}', which is always tuned.")
                validate_tuned_keys(sorted(keys, key=lambda key: key != tuned_key), sweeps)
            return self

        def resolve_levels(self, levels: dict[str, Any]) -> dict[str, Any]:
            levels = super().resolve_levels(levels)
            return {key: value for key, value in levels.items() if key != "tune" or value}

    return Keys
