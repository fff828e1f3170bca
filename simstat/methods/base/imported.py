"""User models: any Python class with `fit` and `predict`, or a function in R."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
from pydantic import model_validator

from simstat import usercode
from simstat.core.cell import Array, Method
from simstat.core.errors import SimstatError, suggest_names
from simstat.methods.base.predictive import PredictiveRegression, compute_log_odds
from simstat.methods.base.r_models import is_r_reference, predict_in_r, validate_r_function
from simstat.methods.base.regression import FitCost, FitTask, Levels
from simstat.methods.base.tuning import TunedKeys, Tuning, list_tuned_keys, validate_tuned_keys
from simstat.methods.base.validation import ValidationCache, validate_parameters
from simstat.numerics.logistic.loss import compute_sigmoid
from simstat.populations.population import Population
from simstat.populations.univariate import is_file_reference
from simstat.schema.study import OpenSettings, define_setting

MAX_PROBED_PREDICTORS = 2_000  # coefficients are not recovered above this


class ModelKeys(OpenSettings):
    """A model from Python or R. Its other keys are its parameters, and each may be swept."""

    model: str | None = define_setting(
        None,
        "An import path such as sklearn.tree.DecisionTreeRegressor, file.py:name or "
        "file.R:name. By default the method's name is the path.",
    )

    tune: TunedKeys | None = define_setting(
        None,
        "The parameter that sets its flexibility, and that cross-validation chooses, or a list of "
        "two. The levels of each run from the simplest to the most flexible.",
    )

    @model_validator(mode="after")
    def _validate_tune(self) -> Self:
        validate_tuned_keys(list_tuned_keys(self.tune), self.model_extra or {})
        return self

    @model_validator(mode="after")
    def _validate_distinct_labels(self) -> Self:
        for key, sweep in (self.model_extra or {}).items():
            numbers = [level for level in sweep if isinstance(level, int | float)]
            if len(set(numbers)) < len(set(map(repr, numbers))):
                raise ValueError(
                    f"{key} has levels such as 1 and 1.0, which a table cannot tell apart. "
                    "Give them to two methods."
                )
        return self

    def resolve_levels(self, levels: dict[str, Any]) -> dict[str, Any]:
        """Replace null by "None", because an empty table label means "not applicable"."""
        resolved = {k: "None" if v is None and k != "model" else v for k, v in levels.items()}
        return {key: value for key, value in resolved.items() if key != "tune" or self.tune}


class ImportedModel(PredictiveRegression):
    """A user model. It runs only through a `CallSpec`, for one replication and level."""

    models = ("linear", "logistic")
    rng: np.random.Generator

    def __init__(self, method: Method) -> None:
        super().__init__(method)
        self.title, self._validation_cache = method.name, ValidationCache()
        self.description = self.reference = self.settings["model"] or method.name
        if tuned_keys := list_tuned_keys(self.settings.get("tune")):
            self.tuning = Tuning(tuned_keys[0], tuned_keys[0], increases_flexibility=None)

    def build_features(self, population: Population, inputs: Array, levels: Levels) -> Array:
        return population.to_user_units(inputs)

    def estimate_cost(self, task: FitTask, levels: Levels) -> FitCost:
        return FitCost(0.0, 0)

    def predict(self, task: FitTask, x: Array, y: Array, x_new: Array, levels: Levels) -> Array:
        """Fit and predict on the unscaled columns. Any scaling is left to the model."""
        models = (self._fit_model(*data, task.is_logistic) for data in zip(x, y, strict=True))
        return np.array([[model(rows)] for model, rows in zip(models, x_new, strict=True)])

    def predict_with_coefficients(
        self, task: FitTask, x: Array, y: Array, x_new: Array, levels: Levels
    ) -> tuple[Array, Array, Array]:
        """Recover coefficients by finite differences, if they reproduce every prediction.

        This also detects a linear fit inside a pipeline, and reads no model attribute.
        """
        (x_train,), (x_test,), p = x, x_new, x.shape[2]
        if task.is_univariate or p > MAX_PROBED_PREDICTORS:
            return super().predict_with_coefficients(task, x, y, x_new, levels)
        centre = x_train.mean(axis=0)
        steps = np.where(x_train.std(axis=0) > 0, x_train.std(axis=0), 1) / 8
        query_points = np.vstack([centre, centre + np.diag(steps), x_train, x_test])
        predictions = self._fit_model(x_train, y[0], task.is_logistic)(query_points)
        differences = predictions[1 : p + 1] - predictions[0]
        # Differences of this size are rounding error.
        differences[np.abs(differences) <= 1e-14 * np.abs(predictions).max()] = 0.0
        linear_predictions = predictions[0] + (query_points - centre) @ (
            weights := differences / steps
        )
        if task.is_logistic:
            is_linear = (
                np.abs(compute_sigmoid(linear_predictions) - compute_sigmoid(predictions)).max()
                <= 1e-7
            )
        else:
            is_linear = np.abs(linear_predictions - predictions).max() <= 1e-7 * np.ptp(
                predictions
            ) + 1e-12 * abs(predictions[0])
        coefficients = np.append(predictions[0] - centre @ weights, weights)
        fitted, predicted = np.split(predictions[None, None, p + 1 :], [len(x_train)], axis=2)
        return fitted, predicted, np.where(is_linear, coefficients, np.nan)[None, None]

    def _fit_model(self, x: Array, y: Array, is_logistic: bool) -> Callable[[Array], Array]:
        """Fit a new model, and return its prediction function: log-odds if `is_logistic`."""
        parameters = _extract_model_parameters(self.settings)
        if is_r_reference(self.reference):

            def fit_and_predict(x_new: Array) -> Array:
                data = x, y.astype(float), x_new
                values = predict_in_r(self._model_factory, parameters, data, is_logistic)
                return compute_log_odds(values) if is_logistic else values

            return fit_and_predict
        if self._needs_seed:
            parameters.setdefault("random_state", int(self.rng.integers(2**31)))
        model = self._model_factory(**parameters)
        with self._validation_cache.skip_if_validated(model):
            # Pass copies, because the model may modify data that are scored later.
            model.fit(x.copy(), y.astype(int if is_logistic else float))

        def predict(x_new: Array) -> Array:
            if not is_logistic:
                return np.reshape(model.predict(x_new.copy()), len(x_new)).astype(float)
            probabilities = np.reshape(model.predict_proba(x_new.copy()), (len(x_new), -1)).astype(
                float
            )
            # A model fitted to a single class returns only the column of that class.
            has_only_class_zero = (
                np.ndim(getattr(model, "classes_", 0)) == 1 and 1 not in model.classes_
            )
            return compute_log_odds(
                1 - probabilities[:, -1] if has_only_class_zero else probabilities[:, -1]
            )

        return predict

    @cached_property
    def _model_factory(self) -> Callable[..., Any]:
        return usercode.resolve_reference(self.reference)

    @cached_property
    def _needs_seed(self) -> bool:
        """Whether to pass `random_state` to the model.

        scikit-learn defaults to NumPy's global state, which is seeded for each call, and
        faster to seed than a new one is to create. Other libraries do not use it, and
        threads would draw from it in a nondeterministic order.
        """
        uses_global_state = self.reference.startswith("sklearn.") and "n_jobs" not in self.settings
        return (
            "random_state" in inspect.signature(self._model_factory).parameters
            and not uses_global_state
        )


def create_model_call(
    method: Method, run: Callable[[ImportedModel, Any], Array]
) -> Callable[[Any, np.random.Generator], Array]:
    """Return the function for `CallSpec.get_function`, which calls `run(model, data)`."""
    model = ImportedModel(method)

    def call_model(data: Any, rng: np.random.Generator) -> Array:
        model.rng = rng
        return run(model, data)

    return call_model


def _extract_model_parameters(settings: Mapping[str, Any]) -> dict[str, Any]:
    parameters = {k: v for k, v in settings.items() if k not in ModelKeys.model_fields}
    return {key: None if value == "None" else value for key, value in parameters.items()}


def validate_model(path: str, levels: Mapping[str, Sequence[Any]], is_logistic: bool) -> None:
    """Construct the model at each level of each parameter. Raise `SimstatError` if invalid."""
    if path.endswith((".py", ".R", ".r")):
        raise SimstatError(f"{path} is a file. Name the model in it, as in {path}:name.")
    model_factory = usercode.resolve_reference(path)
    if is_r_reference(path):
        validate_r_function(path, model_factory, levels)
        _validate_parameter_names(path, model_factory, levels)
        return
    if not is_file_reference(path) and not (
        inspect.isclass(model_factory) and hasattr(model_factory, "fit")
    ):
        raise SimstatError(f"{path} is not a model: it needs to be a class with `fit`.")
    base_parameters = {key: values[0] for key, values in levels.items()}
    variants = (
        base_parameters | {key: value} for key, values in levels.items() for value in values[1:]
    )
    for parameters in (base_parameters, *variants):
        _validate_model_type(
            path,
            _construct_model(path, model_factory, _extract_model_parameters(parameters)),
            is_logistic,
        )


def _validate_parameter_names(
    path: str, model_factory: Callable[..., Any], parameters: Mapping[str, Any]
) -> None:
    accepted_parameters = inspect.signature(model_factory).parameters
    if not any(p.kind is p.VAR_KEYWORD for p in accepted_parameters.values()):
        for key in sorted(parameters.keys() - accepted_parameters.keys()):
            raise SimstatError(
                f"{path} has no parameter '{key}'. {suggest_names(key, accepted_parameters)}"
            )


def _construct_model(
    path: str, model_factory: Callable[..., Any], parameters: Mapping[str, Any]
) -> Any:
    _validate_parameter_names(path, model_factory, parameters)
    try:
        model = model_factory(**parameters)
        validate_parameters(model)
    except Exception as error:
        raise SimstatError(usercode.describe_error(error)) from error
    return model


def _validate_model_type(path: str, model: Any, is_logistic: bool) -> None:
    if is_logistic:
        if not (hasattr(model, "fit") and hasattr(model, "predict_proba")):
            requirement = "with a `fit` and a `predict_proba`, which the log loss needs"
            raise SimstatError(f"{path} is not a classifier {requirement}.")
        return
    is_classifier = any(base.__name__ == "ClassifierMixin" for base in type(model).__mro__)
    if is_classifier or not (hasattr(model, "fit") and hasattr(model, "predict")):
        raise SimstatError(f"{path} is not a regressor, with a `fit` and a numeric `predict`.")
