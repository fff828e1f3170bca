"""Discovery of kinds: every package in `simstat.studies` that has a settings.py."""

from functools import cache
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import simstat.studies
from simstat.core.kind import Kind

if TYPE_CHECKING:
    from simstat.inference.measure import Measure
    from simstat.schema.study import Study


def _list_kind_packages() -> list[str]:
    root = Path(simstat.studies.__file__).parent
    return sorted(path.parent.name for path in root.glob("*/settings.py"))


def _load_package_models(kind_package: str) -> dict[str, type[Study]]:
    models = import_kind_module(kind_package, "settings").STUDIES
    return {get_args(model.model_fields["kind"].annotation)[0]: model for model in models}


@cache
def load_study_models() -> dict[str, type[Study]]:
    """Return the settings model of every kind, by kind name."""
    return {
        kind: model
        for package in _list_kind_packages()
        for kind, model in _load_package_models(package).items()
    }


def find_study_model(kind: str) -> type[Study] | None:
    """Return the settings model of `kind`, or None if there is no such kind.

    A kind with the same name as its package is found without importing the other kinds.
    """
    return (
        _load_package_models(kind) if kind in _list_kind_packages() else load_study_models()
    ).get(kind)


def get_kind_package(model: type[Study]) -> str:
    """Return the name of the subpackage of `simstat.studies` that defines `model`."""
    return model.__module__.split(".")[2]


def import_kind_module(kind_package: str, module: str) -> Any:
    return import_module(f"simstat.studies.{kind_package}.{module}")


def load_measures(kind_package: str) -> dict[str, Measure]:
    return import_kind_module(kind_package, "measures").MEASURES


def load_kind(kind_package: str) -> Kind:
    return import_kind_module(kind_package, "simulation").KIND
