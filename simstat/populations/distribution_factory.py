"""Creation of a distribution from its settings. Workers import it, so it avoids Pydantic."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from simstat.populations.distributions import DISTRIBUTIONS, Distribution, is_built_in
lazy from simstat.populations import scipy_distributions


def get_distribution(settings: Mapping[str, Any]) -> Distribution:
    """Return the cached distribution for `settings`: a `name` and its parameters."""
    return _create_distribution(**settings)


@lru_cache(maxsize=1024)
def _create_distribution(name: str, **parameters: float) -> Distribution:
    if is_built_in(name, parameters):
        return DISTRIBUTIONS[name](**parameters)
    return scipy_distributions.create_distribution(name, parameters)
