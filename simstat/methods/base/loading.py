"""Loading of a regression study's user inputs: a table, functions of x and models."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from simstat import usercode
from simstat.core.cell import Array, Cell
from simstat.core.errors import ConfigIssue, SettingsError, SimstatError
from simstat.core.kind import DATA_ROLE, Source
from simstat.data import table_source
from simstat.data.settings import DataSettings
from simstat.methods.base.imported import ModelKeys, validate_model
from simstat.populations.univariate import UnivariatePopulation, is_file_reference, load_function
from simstat.schema.study import MethodTable


def build_source_spec(
    methods: MethodTable,
    *,
    is_logistic: bool = False,
    data: DataSettings | None = None,
    functions: Iterable[str] = (),
    x_ranges: Iterable[list[float]] = (),
) -> Mapping[str, Any] | None:
    """Return the value of `Study.get_source_spec` for a regression study."""
    source_spec = {
        "data": data and data.get_source_spec(is_binary=is_logistic),
        "functions": [
            [reference, x_range]
            for reference in filter(is_file_reference, functions)
            for x_range in x_ranges
        ],
        "models": {
            name: [path, {key: list(sweep) for key, sweep in (keys.model_extra or {}).items()}]
            for name, keys in methods
            if isinstance(keys, ModelKeys) and "." in (path := keys.model or name)
        },
    }
    return source_spec | {"logistic": is_logistic} if any(source_spec.values()) else None


def load_source(source_spec: Mapping[str, Any]) -> Source:
    """Implement `Kind.load_source`. Run the user's code, so errors appear before any job."""
    issues: list[ConfigIssue] = []
    for reference, x_range in source_spec["functions"]:
        probe_settings = {
            "function": reference,
            "x_range": x_range,
            "design": "random",
            "n": 1,
            "test_points": 2,
        }
        try:
            issues += UnivariatePopulation(Cell(probe_settings, ())).validate_functions()
        except SimstatError as error:
            issues.append(ConfigIssue(("function",), str(error)))
    for name, (path, levels) in source_spec["models"].items():
        try:
            validate_model(path, levels, source_spec["logistic"])
        except SimstatError as error:
            issues.append(ConfigIssue(("methods", name), str(error)))
    if issues:
        raise SettingsError(*dict.fromkeys(issues))
    source = usercode.attach_user_code(
        table_source.load_source(source_spec["data"]) if source_spec["data"] else None,
        methods={name: path for name, (path, _) in source_spec["models"].items()},
        data=[reference for reference, _ in source_spec["functions"]],
    )
    return replace(source, probes={DATA_ROLE: probe_function} if source_spec["functions"] else {})


def probe_function(cell: Cell, content: Any) -> Array | None:
    """Return the user's `function` of `cell` at many points, for verification."""
    if not is_file_reference(reference := cell.settings.get("function", "")):
        return None
    low, high = cell.settings["x_range"]
    # Irrational steps avoid isolated singularities, as in `validate_functions`.
    return load_function(reference)(low + (high - low) * (np.arange(1, 1000) * 0.5**0.5 % 1))
