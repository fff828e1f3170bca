"""A table of built-in methods that also accepts users' methods, under any name."""

from collections.abc import Mapping
from functools import reduce
from operator import or_
from typing import Annotated, Any

from pydantic import ValidatorFunctionWrapHandler, WrapValidator

from simstat.schema.study import MethodTable, OpenSettings, Settings, define_setting

CODE_DESCRIPTION = "`file.py` for its function of this name, `file.py:name`, or an import path."


def create_method_table(
    class_name: str,
    built_in_methods: Mapping[str, tuple[type[Settings], str]],
    user_models: Mapping[str, type[Settings]],
) -> Any:
    """Return a `MethodTable` of `built_in_methods`, each with its model and description.

    `user_models` maps a key, such as `code`, to the model of the methods that have that key,
    even under a built-in name. The first is the default for a name that is not built in.
    Selecting by key gives the errors of one model, and not those of a union.
    """

    def find_user_model(raw_settings: Any) -> type[Settings] | None:
        keys = raw_settings if isinstance(raw_settings, dict) else ()
        return next((model for key, model in user_models.items() if key in keys), None)

    def validate_built_in(raw_settings: Any, validate: ValidatorFunctionWrapHandler) -> Any:
        model = find_user_model(raw_settings)
        return model.model_validate(raw_settings) if model else validate(raw_settings)

    def validate_other(raw_settings: Any, validate: ValidatorFunctionWrapHandler) -> Any:
        model = find_user_model(raw_settings) or next(iter(user_models.values()))
        return model.model_validate(raw_settings)

    annotations: dict[str, Any] = {
        name: Annotated[model | None, WrapValidator(validate_built_in)]
        for name, (model, _) in built_in_methods.items()
    }
    user_type = Annotated[reduce(or_, user_models.values()), WrapValidator(validate_other)]  # type: ignore[valid-type]
    annotations["__pydantic_extra__"] = dict[str, user_type]  # type: ignore[valid-type]
    fields = {name: define_setting(None, text) for name, (_, text) in built_in_methods.items()}
    namespace = {"__annotations__": annotations, "__module__": __name__, **fields}
    return type(class_name, (MethodTable,), namespace, extra="allow")


def describe_user_functions(methods: MethodTable) -> dict[str, Any]:
    """Return the `code` and the argument names of each method that is a user's function."""
    return {
        name: {"code": vars(method)["code"], "settings": sorted(method.model_extra or {})}
        for name, method in methods
        if isinstance(method, OpenSettings)
    }
