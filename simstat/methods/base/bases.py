"""Basis functions, which turn one x into the columns of a linear method."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from math import log10
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.polynomial.legendre import legvander
from pydantic import Field, model_validator

from simstat.core.cell import Array
from simstat.populations.population import Population
from simstat.schema.study import Count, Positive, Settings, define_setting
from simstat.schema.sweep import Sweep

_KEYS_BY_BASIS = {"legendre": {"degree"}, "monomial": {"degree"}, "gaussian": {"centres", "width"}}
_SHAPE_KEYS = {"degree", "centres", "width"}
_MAX_MONOMIAL_DIGITS = 60  # so that the fourth power of a feature is finite


class BasisKeys(Settings):
    """The config keys that a linear method has for a function of x."""

    basis: Sweep[Literal["legendre", "monomial", "gaussian"]] = define_setting(
        "legendre",
        "In one x, the features: Legendre polynomials of variance 1, raw powers of x, or Gaussian "
        "functions exp(−(x − c)²/2s²).",
    )
    degree: Sweep[Count] = define_setting(12, "The highest degree of `legendre` or `monomial`.")
    centres: Sweep[Annotated[Count, Field(ge=2)]] = define_setting(
        12, "The number of Gaussian centres c: equally spaced over `x_range`, ends included."
    )
    width: Sweep[Positive] | None = define_setting(
        None, "The s of each Gaussian function. By default, the distance between centres."
    )

    @model_validator(mode="after")
    def _validate_shape_keys(self) -> Self:
        used_keys = {key for basis in self.basis for key in _KEYS_BY_BASIS[basis]}
        for key in sorted(self.model_fields_set & (_SHAPE_KEYS - used_keys)):
            bases = " or ".join(name for name, keys in _KEYS_BY_BASIS.items() if key in keys)
            raise ValueError(f"'{key}' applies only to basis: {bases}. Set that, or remove it.")
        return self

    def resolve_levels(self, levels: dict[str, Any]) -> dict[str, Any]:
        unused_keys = _SHAPE_KEYS - _KEYS_BY_BASIS[levels["basis"]]
        return super().resolve_levels({k: v for k, v in levels.items() if k not in unused_keys})


class Basis:
    """Functions of x. Methods whose bases are equal share their features."""

    has_constant = False  # one function is constant, and replaces the intercept
    is_orthonormal = False  # under the uniform distribution on `x_range`

    @property
    def names(self) -> list[str]:
        """The name of each function."""
        raise NotImplementedError

    def build_features(self, population: Population, inputs: Array) -> Array:
        """Evaluate the functions at the `inputs` (..., 1) of `population`, giving (..., size)."""
        raise NotImplementedError

    def validate_range(self, x_range: list[float]) -> Iterator[tuple[str, str]]:
        """Yield the key and the message of each error on the interval `x_range`."""
        return iter(())


@dataclass(frozen=True)
class LegendreBasis(Basis):
    """Legendre polynomials of mean square 1, so that ‖w‖ is the norm of the fitted function."""

    degrees: range
    is_orthonormal = True

    @property
    def has_constant(self) -> bool:  # type: ignore[override]
        return 0 in self.degrees

    @property
    def names(self) -> list[str]:
        return [f"degree {degree}" for degree in self.degrees]

    def build_features(self, population: Population, inputs: Array) -> Array:
        columns = legvander(inputs[..., 0], self.degrees[-1])[..., self.degrees.start :]
        return np.multiply(columns, np.sqrt(2 * np.array(self.degrees) + 1), order="C")


@dataclass(frozen=True)
class MonomialBasis(Basis):
    """The powers of x from 1 to `degree`, in the user's units."""

    degree: int

    @property
    def names(self) -> list[str]:
        return [f"degree {degree}" for degree in range(1, self.degree + 1)]

    def build_features(self, population: Population, inputs: Array) -> Array:
        return population.to_user_units(inputs) ** np.arange(1, self.degree + 1)

    def validate_range(self, x_range: list[float]) -> Iterator[tuple[str, str]]:
        if self.degree * abs(log10(max_x := max(map(abs, x_range)))) > _MAX_MONOMIAL_DIGITS:
            hint = "Lower it, rescale x_range, or use basis: legendre."
            yield "degree", f"x^{self.degree} is out of range at x = {max_x:g}. {hint}"


@dataclass(frozen=True)
class GaussianBasis(Basis):
    """exp(−(x − c)²/2s²) at equally spaced centres c. `width` is s, in the user's units."""

    centre_count: int
    width: float | None

    @property
    def names(self) -> list[str]:
        return [f"centre {number}" for number in range(1, self.centre_count + 1)]

    def build_features(self, population: Population, inputs: Array) -> Array:
        low, high = population.settings["x_range"]
        width = self.width or (high - low) / (self.centre_count - 1)
        distances = population.to_user_units(inputs) - np.linspace(low, high, self.centre_count)
        with np.errstate(over="ignore"):
            return np.exp(-0.5 * (distances / width) ** 2)


def create_basis(settings: Mapping[str, Any]) -> Basis:
    """Create the basis that a method's resolved `BasisKeys` describe."""
    match settings["basis"]:
        case "gaussian":
            return GaussianBasis(settings["centres"], settings["width"])
        case "monomial":
            return MonomialBasis(settings["degree"])
    return LegendreBasis(range(1, settings["degree"] + 1))
