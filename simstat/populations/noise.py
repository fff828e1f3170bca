"""The noise of a numeric response: its distribution and its SD."""

from collections.abc import Iterator, Mapping
from math import sqrt
from typing import Annotated, Any

import numpy as np
from pydantic import AfterValidator, Field, ValidatorFunctionWrapHandler, WrapValidator

from simstat.core.cell import Array
from simstat.core.errors import ConfigIssue
from simstat.populations.distribution_factory import get_distribution
from simstat.populations.distribution_settings import (
    DistributionSettings,
    validate_distribution,
    validate_distribution_name,
)
from simstat.populations.distributions import (
    Distribution,
    make_exponential,
    make_normal,
    make_uniform,
)
from simstat.schema import expression
from simstat.schema.study import NonNegative, define_setting
from simstat.schema.sweep import Sweep

# These have no free parameter once standardised to mean 0 and SD 1.
PARAMETER_FREE_NOISE = {
    "normal": make_normal(),
    "uniform": make_uniform(-sqrt(3), sqrt(3)),
    "exponential": make_exponential(),
    "laplace": Distribution(
        "laplace", lambda rng, shape: rng.laplace(0, sqrt(0.5), shape),
        mean=0, variance=1, kurtosis=6, median=0, is_symmetric=True,
    ),
}  # fmt: skip


def _validate_noise_name(name: str) -> str:
    return name if name in PARAMETER_FREE_NOISE else validate_distribution_name(name)


class NoiseSettings(DistributionSettings):
    """Any distribution with a variance."""

    name: Sweep[
        Annotated[
            str,
            AfterValidator(_validate_noise_name),
            Field(examples=[*PARAMETER_FREE_NOISE, "student_t"]),
        ]
    ] = define_setting(
        "normal",
        f"{', '.join(PARAMETER_FREE_NOISE)}, student_t, or any other that `estimators` takes.",
    )

    def _get_default_parameters(self, name: str) -> Mapping[str, float | None]:
        return {} if name in PARAMETER_FREE_NOISE else super()._get_default_parameters(name)


def _validate_noise_sd(value: Any, validate: ValidatorFunctionWrapHandler) -> Any:
    value = expression.coerce_number(value)
    if isinstance(value, str) and expression.find_variables(value):
        return value.strip()
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value < np.inf:
        raise ValueError(f"needs a number of 0 or more, or an expression in x, not {value!r}.")
    return validate(value)


NoiseSd = Annotated[NonNegative | str, WrapValidator(_validate_noise_sd)]


def get_noise_distribution(noise: Mapping[str, Any]) -> Distribution:
    return PARAMETER_FREE_NOISE.get(noise["name"]) or get_distribution(noise)


def draw_standardised(
    distribution: Distribution, rng: np.random.Generator, size: tuple[int, int]
) -> Array:
    """Draw from `distribution`, standardised to mean 0 and SD 1."""
    draws = distribution.draw(rng, size)
    if distribution.mean:
        draws -= distribution.mean
    if distribution.variance != 1:
        draws /= sqrt(distribution.variance)
    return draws


def validate_noise(noise: Mapping[str, Any]) -> Iterator[ConfigIssue]:
    """Yield an error if `noise` has invalid parameters or no finite, positive variance."""
    if noise["name"] not in PARAMETER_FREE_NOISE and (
        issue := validate_distribution(noise, "noise")
    ):
        yield issue
    elif not 0 < get_noise_distribution(noise).variance < np.inf:
        hint = "Choose one with a variance, such as {name: student_t, df: 3}."
        yield ConfigIssue(
            ("noise",), f"this {noise['name']} has no SD to scale to noise_sd. {hint}"
        )
