"""Discovery of the regression methods, and the model of a kind's `methods:` key."""

import pkgutil
from collections.abc import Collection, Iterator, Mapping
from functools import cache
from importlib import import_module
from typing import Annotated, Any

from pydantic import ValidatorFunctionWrapHandler, WrapValidator, create_model

import simstat.methods
from simstat.core.cell import Cell, Method
from simstat.core.errors import ConfigIssue, suggest_names
from simstat.methods.base.bases import BasisKeys
from simstat.methods.base.imported import ImportedModel, ModelKeys
from simstat.methods.base.linear import LinearRegressionMethod
from simstat.methods.base.regression import FitTask, Regression
from simstat.methods.base.tuning import add_tune_key
from simstat.schema.study import MethodTable, Settings, define_setting

_RESPONSE_DESCRIPTIONS = {"linear": "a numeric response", "logistic": "two classes"}


@cache
def discover_methods() -> dict[str, type[Regression]]:
    """Return the `Regression` subclass of each module of `simstat.methods`, by module name."""
    module_names = (
        module.name for module in pkgutil.iter_modules(simstat.methods.__path__) if not module.ispkg
    )
    method_classes = {
        name: _import_method_class(f"simstat.methods.{name}") for name in module_names
    }
    return dict(sorted(method_classes.items(), key=lambda item: (item[1].sort_order, item[0])))


def _import_method_class(module_name: str) -> type[Regression]:
    (method_class,) = (
        value
        for value in vars(import_module(module_name)).values()
        if isinstance(value, type)
        and issubclass(value, Regression)
        and value.__module__ == module_name
    )
    return method_class


def create_regression(method: Method) -> Regression:
    """Instantiate the built-in method or user model that `method` names."""
    return (ImportedModel if "model" in method.settings else discover_methods()[method.name])(
        method
    )


def get_method_titles() -> dict[str, str]:
    return {name: method_class.title for name, method_class in discover_methods().items()}


def create_method_table(
    models: Collection[str],
    tuned_fields: Mapping[type[Regression], tuple[Any, Any]],
    add_basis: bool,
    is_cross_validated: bool = False,
) -> type[MethodTable]:
    """Create the Pydantic model of a kind's `methods:` key.

    It has a field for each method that fits one of `models`; any other name is a user model.
    `tuned_fields` maps a base class to the type and field that override its tuned setting. With
    `add_basis`, linear methods get the `BasisKeys` for functions of x. If `is_cross_validated`,
    methods get their `auto_field` and the key `tune`.
    """

    @cache  # methods with equal keys share a class and an entry in the config reference
    def create_keys_model(
        base_model: type[Settings], tuned_key: str, tuned_field: Any, has_basis: bool
    ) -> type[Settings]:
        field_names = {field.alias or name: name for name, field in base_model.model_fields.items()}
        fields: dict[str, Any] = (
            {field_names[tuned_key]: tuned_field} if tuned_key and tuned_field else {}
        )
        bases = (BasisKeys, base_model) if has_basis else (base_model,)
        model = (
            create_model("Keys", __base__=bases, **fields) if fields or has_basis else base_model
        )
        is_tunable = is_cross_validated and tuned_key and len(model.model_fields) > 1
        return add_tune_key(model, tuned_key) if is_tunable else model

    annotations: dict[str, Any] = {"__pydantic_extra__": dict[str, ModelKeys]}
    fields: dict[str, Any] = {"__module__": __name__}
    for name, method_class in discover_methods().items():
        if set(models) & set(method_class.models):
            has_basis = (
                issubclass(method_class, LinearRegressionMethod) and method_class.has_basis_keys
            )
            overrides = (f for base, f in tuned_fields.items() if issubclass(method_class, base))
            keys_model = create_keys_model(
                method_class.Keys,
                method_class.tuning.key if method_class.tuning else "",
                next(overrides, method_class.auto_field if is_cross_validated else None),
                add_basis and has_basis,
            )
            annotations[name] = Annotated[keys_model | None, WrapValidator(_validate_method_keys)]
            fields[name] = define_setting(None, str(method_class.__doc__))
    return type(
        "Methods", (MethodTable,), {"__annotations__": annotations, **fields}, extra="allow"
    )


def _validate_method_keys(value: Any, validate: ValidatorFunctionWrapHandler) -> Any:
    """Validate `value` as a user model if it has `model`, even under a built-in name."""
    is_imported = isinstance(value, dict) and "model" in value
    return ModelKeys.model_validate(value) if is_imported else validate(value)


def reject_basis_keys(methods: MethodTable) -> Iterator[ConfigIssue]:
    """Yield an error for each of the `BasisKeys` in `methods`, in a study without a single x."""
    for name, keys in methods:
        if isinstance(keys, BasisKeys):
            for key in sorted(keys.model_fields_set & BasisKeys.model_fields.keys()):
                message = "applies only to a function of x. For a table's powers, use data.degree."
                yield ConfigIssue(("methods", name, key), message)


def validate_methods(cell: Cell, task: FitTask) -> Iterator[ConfigIssue]:
    """Yield a validation error for each method of `cell` that cannot be fitted to `task`."""
    model = "logistic" if task.is_logistic else "linear"
    supported_names = [
        name for name, method_class in discover_methods().items() if model in method_class.models
    ]
    for method in cell.methods:
        key_path, regression = ("methods", method.name), create_regression(method)
        lacks_import_path = (
            isinstance(regression, ImportedModel) and "." not in regression.reference
        )
        if model not in regression.models or (
            lacks_import_path and method.name in {*discover_methods()} - {*supported_names}
        ):
            alternatives = ", ".join(f"'{name}'" for name in supported_names)
            yield ConfigIssue(
                key_path,
                f"cannot be fitted to {_RESPONSE_DESCRIPTIONS[model]}. Use one of {alternatives}.",
            )
        elif lacks_import_path:
            hint = "Or give an import path, as in model: sklearn.tree.DecisionTreeRegressor."
            yield ConfigIssue(
                key_path, f"unknown method. {suggest_names(method.name, supported_names)} {hint}"
            )
        else:
            issues = list(regression.validate_settings(task, regression.level))
            if not issues and task.is_univariate and isinstance(regression, LinearRegressionMethod):
                basis = regression.get_basis([regression.level])
                issues += basis.validate_range(cell.settings["x_range"])
            for key, message in issues:
                yield ConfigIssue((*key_path, key) if key else key_path, message)
