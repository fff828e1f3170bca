"""The data settings that the regression kinds share."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Annotated, Any, ClassVar, Literal, NamedTuple

from pydantic import AfterValidator, Field, create_model

from simstat.core.errors import ConfigIssue
from simstat.populations.factory import LINEAR, SignalType, get_signal_type
from simstat.populations.multivariate import find_predictor_numbers
from simstat.populations.noise import NoiseSd, NoiseSettings
from simstat.schema.fields import coerce_list
from simstat.schema.study import Count, Real, Settings, define_setting
from simstat.schema.sweep import Sweep

_SOBOL_TEST_POINTS = 1_024  # the default of `test_points`, where they are quasi-random


def _validate_function(text: str) -> str:
    get_signal_type({"function": text.strip()})
    return text.strip()


def _validate_interval(bounds: list[float]) -> list[float]:
    if len(bounds) != 2 or bounds[0] >= bounds[1]:
        raise ValueError("needs two numbers, the lower first, such as [-1, 1].")
    return bounds


class _Key(NamedTuple):
    annotation: Any
    default: Any
    description: str


_KEYS = {
    "n": _Key(Sweep[Count], 100, "The number of simulated training rows."),
    "p": _Key(
        Sweep[Count],
        20,
        "The number of simulated predictors. A function of x1 to xp defaults to its last one.",
    ),
    "correlation": _Key(
        Sweep[Annotated[Real, Field(gt=-1, lt=1)]],
        0,
        "The correlation ρ between Gaussian predictors.",
    ),
    "structure": _Key(
        Sweep[Literal["equal", "ar1"]],
        "equal",
        "`equal`: ρ between any two predictors. `ar1`: ρ^|i − j|.",
    ),
    "predictors": _Key(
        Sweep[Literal["gaussian", "uniform"]],
        "gaussian",
        "`gaussian`: of mean 0 and variance 1. `uniform`: independent, on `x_range`.",
    ),
    "function": _Key(
        Sweep[Annotated[str, AfterValidator(_validate_function)]],
        LINEAR,
        "The true f: `linear` for wᵀx, arithmetic in x or in x1 to xp, or a Python function of x "
        "as file.py:name. For two classes it is the log-odds.",
    ),
    "x_range": _Key(
        Sweep[Annotated[list[Real], AfterValidator(_validate_interval)]],
        [-1, 1],
        "The interval of x, or of each uniform predictor.",
    ),
    "design": _Key(
        Sweep[Literal["fixed", "random"]],
        "fixed",
        "`fixed`: n equally spaced x, ends included, or predictors that are drawn once. `random`: "
        "drawn afresh, which is the default unless f is a function of x.",
    ),
    "test_points": _Key(
        Sweep[Count],
        200,
        "The number of fixed test points. They are equally spaced in x, ends included. Where they "
        f"are a Sobol sequence in several predictors, the default is {_SOBOL_TEST_POINTS:,}.",
    ),
    "coefficients": _Key(
        Sweep[list[Real]] | None,
        None,
        "The true w of `linear`, padded with zeros. A list of lists sweeps. Without any, all are "
        "equal and ‖w‖ = 1.",
    ),
    "true_intercept": _Key(Sweep[Real], 0, "The intercept that is added to `linear`."),
    "noise_sd": _Key(
        Sweep[NoiseSd], 1, "The noise's SD σ: a number, or for a function of x an expression in x."
    ),
    "snr": _Key(
        Sweep[Annotated[Real, Field(ge=1e-12, le=1e12)]] | None,
        None,
        "The signal-to-noise ratio Var f(x)/σ², which sets σ in place of `noise_sd`.",
    ),
    "noise": _Key(
        Sweep[NoiseSettings],
        "normal",
        "The shape of the noise, which is moved to mean 0 and scaled to SD σ.",
    ),
}


class PopulationSettings(Settings):
    """The rules between the data settings. `create_population_settings` adds the fields.

    A study that has a `data` table or a `model` declares those fields itself.
    """

    # Whether `design` and `test_points` also apply to `function: linear`.
    always_uses_test_points: ClassVar[bool] = False

    @property
    def is_logistic(self) -> bool:
        """Whether the response is one of two classes."""
        return getattr(self, "model", None) == "logistic"

    @property
    def signal_types(self) -> set[SignalType]:
        """The types of the levels of `function`."""
        return find_signal_types(self.get_levels("function"))

    def get_levels(self, key: str) -> Sequence[Any]:
        """Return the levels of the data setting `key`, or its default if the kind lacks it."""
        return list(getattr(self, key, None) or [_KEYS[key].default])

    def resolve_levels(self, levels: dict[str, Any]) -> dict[str, Any]:
        signal_type = get_signal_type(levels)
        unused_keys = self._explain_unused_keys(signal_type, levels["predictors"])
        unused_keys[_get_other_noise_key(levels)] = ""
        defaults: dict[str, Any] = {}
        if "univariate" not in self.signal_types or signal_type == "multivariate":
            defaults["design"] = "random"
        if signal_type == "multivariate":
            defaults["p"] = find_predictor_numbers(levels["function"])[-1]
        if signal_type == "multivariate" or (signal_type == "linear" and self.is_logistic):
            defaults["test_points"] = _SOBOL_TEST_POINTS
        levels = levels | {
            key: value
            for key, value in defaults.items()
            if key in levels and key not in self.model_fields_set
        }
        field = type(self).model_fields.get("coefficients")
        is_specified = (
            "coefficients" in self.model_fields_set and levels["coefficients"] is not None
        )
        if field and field.default and not is_specified:
            levels["coefficients"] = [float(value) for value in field.default[: levels["p"]]]
        return {key: value for key, value in levels.items() if key not in unused_keys}

    def _explain_unused_keys(self, signal_type: SignalType, predictors: str) -> dict[str, str]:
        """Return an error message for each key that has no effect on such a population."""
        if getattr(self, "data", None):
            return dict.fromkeys(_KEYS, "describes simulated data. Remove it, or remove 'data'.")
        messages: dict[tuple[str, ...], str] = {}
        if signal_type == "univariate":
            messages["p", "predictors", "correlation", "structure"] = (
                "applies only to function: linear, or to an expression in x1 to xp. Remove it."
            )
        elif predictors == "uniform":
            messages["correlation", "structure"] = (
                "applies only to Gaussian predictors, since uniform ones are independent."
            )
        else:
            messages["x_range",] = "applies only to a function of x, or to predictors: uniform."
        if signal_type != "linear":
            messages["coefficients", "true_intercept"] = (
                "applies only to function: linear. Remove it."
            )
        elif not self.always_uses_test_points:
            has_exact_risk = predictors == "gaussian" or not self.is_logistic
            messages[("design", "test_points") if has_exact_risk else ("design",)] = (
                "applies only to a function of x or of x1 to xp. Give `function`."
            )
        if self.is_logistic:
            messages["noise_sd", "snr", "noise"] = (
                "a logistic model has no noise SD or shape. Remove it."
            )
        return {key: message for keys, message in messages.items() for key in keys}

    def validate_population_keys(self) -> Iterator[ConfigIssue]:
        """Yield an error for each data setting that is given but has no effect on any cell."""
        predictor_levels = self.get_levels("predictors")
        messages, *other_messages = (
            self._explain_unused_keys(signal_type, predictors)
            for signal_type in sorted(self.signal_types)
            for predictors in predictor_levels
        )
        if predictor_levels == ["uniform"] and not getattr(self, "data", None):
            messages.pop("predictors", None)  # a single x is uniform too
        for key, message in messages.items():
            if key in self.model_fields_set and all(key in other for other in other_messages):
                yield ConfigIssue((key,), message)
        if getattr(self, "snr", None) and "noise_sd" in self.model_fields_set:
            yield ConfigIssue(("snr",), "sets the noise SD in place of noise_sd. Remove one.")


def find_signal_types(functions: Any) -> set[SignalType]:
    """Return the types of the valid items of `functions`, the unvalidated value of `function`."""
    signal_types: set[SignalType] = set()
    for function in coerce_list(functions):
        with suppress(ValueError):
            signal_types.add(get_signal_type({"function": str(function).strip()}))
    return signal_types


def _get_other_noise_key(levels: Mapping[str, Any]) -> str:
    """Return whichever of `snr` and `noise_sd` does not set the noise SD."""
    return "snr" if levels.get("snr") is None else "noise_sd"


def create_population_settings(
    keys: Sequence[str] = tuple(_KEYS), **defaults: Any
) -> type[PopulationSettings]:
    """Create a kind's base class, with the data settings `keys` and its own `defaults`.

    The order of `keys` is that of the cells and of the columns of a table.
    """
    fields: dict[str, Any] = {}
    for key in keys:
        annotation, default, description = _KEYS[key]
        fields[key] = annotation, define_setting(defaults.get(key, default), description)
    return create_model("DataKeys", __base__=PopulationSettings, **fields)
