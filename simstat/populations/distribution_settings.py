"""Config keys of a distribution, and its creation from them.

SciPy is imported only for a scipy.stats name.
"""

from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import AfterValidator, ConfigDict, Field, model_validator

from simstat.core.errors import ConfigIssue, suggest_names
from simstat.populations.distributions import (
    DEFAULT_PARAMETERS,
    is_built_in,
)
from simstat.schema.study import NamedSettings, Positive, Real, define_setting
from simstat.schema.sweep import Sweep

# An MCSE uses the eighth power of these, which must neither overflow nor underflow.
Parameter = Annotated[Real, Field(ge=-1e30, le=1e30)]
ScaleParameter = Annotated[Positive, Field(ge=1e-30, le=1e30)]

_ALSO_IN_SCIPY = ("uniform", "poisson", "cauchy", "bernoulli")
_NAME_ALIASES = {
    "gaussian": "normal", "binomial": "binom", "geometric": "geom", "weibull": "weibull_min",
    "chisq": "chi2", "chi_squared": "chi2", "chi_square": "chi2", "gumbel": "gumbel_r",
    "negative_binomial": "nbinom", "student": "student_t", "triangular": "triang",
}  # fmt: skip


def validate_distribution_name(name: str) -> str:
    """Return `name` if it is a built-in or SciPy distribution, or raise `ValueError`."""
    if name in DEFAULT_PARAMETERS:
        return name
    from simstat.populations import scipy_distributions

    valid_names = [*DEFAULT_PARAMETERS, *scipy_distributions.list_distribution_names()]
    if name in valid_names:
        return name
    hint = suggest_names(_NAME_ALIASES.get(name.casefold(), name), valid_names)
    if not hint.startswith("Did"):
        hint = f"Choose from {', '.join(DEFAULT_PARAMETERS)}, or give a name from scipy.stats."
    raise ValueError(f"there is no distribution '{name}'. {hint}")


DistributionName = Annotated[
    str, AfterValidator(validate_distribution_name), Field(examples=list(DEFAULT_PARAMETERS))
]


class DistributionSettings(NamedSettings):
    """One of simstat's distributions, or one of scipy.stats with its parameters there."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, Sweep[Parameter]]

    name: Sweep[DistributionName] = define_setting(
        "normal",
        f"{', '.join(DEFAULT_PARAMETERS)}, or any of scipy.stats. Each takes its own parameters.",
    )
    mean: Sweep[Parameter] | None = define_setting(None, "Of normal (default 0) or poisson (1).")
    sd: Sweep[ScaleParameter] | None = define_setting(None, "Of normal (default 1).")
    p: Sweep[Parameter] | None = define_setting(None, "Of bernoulli (default 0.5).")
    low: Sweep[Parameter] | None = define_setting(None, "Of uniform (default 0).")
    high: Sweep[Parameter] | None = define_setting(None, "Of uniform (default 1).")
    rate: Sweep[ScaleParameter] | None = define_setting(None, "Of exponential (default 1).")
    mu: Sweep[Parameter] | None = define_setting(
        None, "Of lognormal: the mean of the logarithm (default 0)."
    )
    sigma: Sweep[Annotated[Positive, Field(le=8)]] | None = define_setting(
        None, "Of lognormal: the SD of the logarithm (default 1)."
    )
    df: Sweep[Positive] | None = define_setting(None, "Of student_t (default 5).")
    loc: Sweep[Parameter] | None = define_setting(
        None, "Of SciPy's distributions: a shift (default 0)."
    )
    scale: Sweep[ScaleParameter] | None = define_setting(
        None, "Of SciPy's continuous distributions (default 1)."
    )

    @property
    def _specified_keys(self) -> set[str]:
        return {key for key, value in self if value is not None} - {"name"}

    def _get_default_parameters(self, name: str) -> Mapping[str, float | None]:
        """Return the parameters of `name` with their defaults.

        For a name that is both built in and in SciPy, SciPy's parameters apply only if the
        specified keys do not fit the built-in ones.
        """
        use_built_in = name in DEFAULT_PARAMETERS and (
            len(self.name.levels) > 1 or name not in _ALSO_IN_SCIPY
        )
        if use_built_in or is_built_in(name, self._specified_keys):
            return DEFAULT_PARAMETERS[name]
        from simstat.populations import scipy_distributions

        scipy_defaults = scipy_distributions.get_default_parameters(name)
        return (
            DEFAULT_PARAMETERS[name]
            if name in DEFAULT_PARAMETERS and self._specified_keys - scipy_defaults.keys()
            else scipy_defaults
        )

    @model_validator(mode="after")
    def _validate_parameter_names(self) -> Self:
        defaults_by_name = {name: self._get_default_parameters(name) for name in self.name}
        valid_keys = dict.fromkeys(
            key for parameters in defaults_by_name.values() for key in parameters
        )
        if unknown_keys := sorted(self._specified_keys - valid_keys.keys()):
            valid_keys_text = ", ".join(valid_keys) or "no parameters"
            raise ValueError(
                f"{' or '.join(self.name)} has no '{unknown_keys[0]}'. It takes {valid_keys_text}."
            )
        for name, parameters in defaults_by_name.items():
            if missing_keys := [
                k for k, v in parameters.items() if v is None and k not in self._specified_keys
            ]:
                raise ValueError(
                    f"{name} needs {' and '.join(missing_keys)}, as in scipy.stats.{name}."
                )
        return self

    def resolve_levels(self, levels: dict[str, Any]) -> dict[str, Any]:
        defaults = self._get_default_parameters(levels["name"]).items()
        return {"name": levels["name"]} | {
            k: v if levels[k] is None else levels[k] for k, v in defaults
        }


def validate_distribution(
    settings: Mapping[str, Any], key: str = "distribution"
) -> ConfigIssue | None:
    """Return the error in one combination of parameters, or None if it is valid.

    `key` is the config key that holds `settings`.
    """
    name, parameters = settings["name"], {k: v for k, v in settings.items() if k != "name"}
    if not is_built_in(name, parameters):
        from simstat.populations import scipy_distributions

        if scipy_distributions.are_parameters_valid(name, parameters):
            return None
        values = ", ".join(f"{k} = {v:g}" for k, v in parameters.items())
        return ConfigIssue((key,), f"{name} is not defined at {values}. See scipy.stats.{name}.")
    if name == "uniform" and parameters["low"] >= parameters["high"]:
        return ConfigIssue((key, "high"), f"must be above low, which is {parameters['low']:g}.")
    if name == "bernoulli" and not 0 <= parameters["p"] <= 1:
        return ConfigIssue((key, "p"), f"needs a probability from 0 to 1, not {parameters['p']:g}.")
    if name == "poisson" and not 0 < parameters["mean"] <= 1e15:
        return ConfigIssue(
            (key, "mean"), f"must be above 0 and at most 1e15, not {parameters['mean']:g}."
        )
    if name == "lognormal" and abs(parameters["mu"]) > 30:
        return ConfigIssue((key, "mu"), f"needs a number from -30 to 30, not {parameters['mu']:g}.")
    return None
