"""The settings of the methods of `kind: estimators`."""

from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import AfterValidator, model_validator

from simstat.populations.distribution_settings import Parameter, ScaleParameter
from simstat.schema.study import (
    REQUIRED,
    Count,
    MethodTable,
    NamedSettings,
    OpenSettings,
    Real,
    Settings,
    define_setting,
)
from simstat.schema.sweep import Sweep
from simstat.schema.user_methods import CODE_DESCRIPTION, create_method_table
from simstat.studies.estimators.conjugate_priors import PRIOR_FAMILIES
from simstat.studies.estimators.formulas import VARIABLES, find_statistics
from simstat.studies.estimators.intervals import INTERVAL_NAMES
from simstat.studies.estimators.methods import BAYES_DESCRIPTIONS, ESTIMATORS, TARGETS

if TYPE_CHECKING:
    TargetName = str
    IntervalName = str
    PriorName = str
else:
    TargetName = Literal[tuple(TARGETS)]
    IntervalName = Literal[INTERVAL_NAMES]
    PriorName = Literal[tuple(PRIOR_FAMILIES)]

_TARGET_DESCRIPTION = "What it estimates: a quantity or a number."


class Correction(Settings):
    correction: Sweep[Literal["none", "jackknife", "bootstrap"]] = define_setting(
        "none", "How to correct the estimator's bias."
    )
    draws: Sweep[Count] = define_setting(200, "The number of bootstrap resamples.")

    def resolve_levels(self, levels: dict[str, Any]) -> dict[str, Any]:
        unused_keys = () if levels["correction"] == "bootstrap" else ("draws",)
        return {key: value for key, value in levels.items() if key not in unused_keys}


class BuiltInEstimator(Correction):
    interval: Sweep[IntervalName] | None = define_setting(
        None, "A confidence interval, which adds `coverage` and `width`."
    )

    def resolve_levels(self, levels: dict[str, Any]) -> dict[str, Any]:
        resolved = levels if levels["interval"] == "bootstrap" else super().resolve_levels(levels)
        return {key: value for key, value in resolved.items() if value is not None}


class ConjugatePrior(NamedSettings):
    """A prior on the mean of the distribution."""

    name: PriorName = define_setting(
        REQUIRED, "beta for bernoulli data, normal for normal data, or gamma for poisson data."
    )
    a: Sweep[ScaleParameter] | None = define_setting(None, "Of beta: the shape for successes.")
    b: Sweep[ScaleParameter] | None = define_setting(None, "Of beta: the shape for failures.")
    mean: Sweep[Parameter] | None = define_setting(None, "Of normal.")
    sd: Sweep[ScaleParameter] | None = define_setting(None, "Of normal.")
    shape: Sweep[ScaleParameter] | None = define_setting(None, "Of gamma.")
    rate: Sweep[ScaleParameter] | None = define_setting(None, "Of gamma.")

    @model_validator(mode="after")
    def _validate_parameter_names(self) -> Self:
        expected_names = PRIOR_FAMILIES[self.name].parameter_names
        if {key for key, value in self if value is not None} != {"name", *expected_names}:
            parameters = " and ".join(expected_names)
            raise ValueError(f"a {self.name} prior needs {parameters}, and no other parameter.")
        return self

    def resolve_levels(self, levels: dict[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in levels.items() if value is not None}


class BayesEstimator(BuiltInEstimator):
    prior: Sweep[ConjugatePrior] = define_setting(REQUIRED, "The conjugate prior.")

    def resolve_levels(self, levels: dict[str, Any]) -> dict[str, Any]:
        """Replace `prior` with its label in the tables, such as beta(2, 2)."""
        family_name = levels["prior"]["name"]
        parameters = {key: value for key, value in levels["prior"].items() if key != "name"}
        arguments = ", ".join(
            f"{value:.15g}" if family_name == "beta" else f"{key} {value:.15g}"
            for key, value in parameters.items()
        )
        return super().resolve_levels(levels) | {
            "prior": f"{family_name}({arguments})",
            "prior_family": family_name,
            "prior_parameters": parameters,
        }


def _validate_formula(formula: str) -> str:
    find_statistics(formula)
    return formula.strip()


class FormulaEstimator(BuiltInEstimator):
    """An estimator of yours, written as arithmetic."""

    formula: Sweep[Annotated[str, AfterValidator(_validate_formula)]] = define_setting(
        REQUIRED, f"In place of `code`: arithmetic in {', '.join(VARIABLES)}."
    )
    target: TargetName | Real = define_setting(REQUIRED, _TARGET_DESCRIPTION)


class UserEstimator(Correction, OpenSettings):
    """A function of yours, from one sample to one number. Other keys are its arguments."""

    code: str = define_setting(REQUIRED, CODE_DESCRIPTION)
    target: TargetName | Real = define_setting(REQUIRED, _TARGET_DESCRIPTION)


if TYPE_CHECKING:
    Methods = MethodTable
else:
    _DESCRIPTIONS = {name: e.description for name, e in ESTIMATORS.items()} | BAYES_DESCRIPTIONS
    _BUILT_IN_METHODS = {
        name: (
            BuiltInEstimator if name in ESTIMATORS else BayesEstimator,
            f"{description[0].upper()}{description[1:]}.",
        )
        for name, description in _DESCRIPTIONS.items()
    }
    Methods = create_method_table(
        "Methods", _BUILT_IN_METHODS, {"code": UserEstimator, "formula": FormulaEstimator}
    )
