"""User-defined estimators: functions from one sample to one number."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from simstat.core.cell import Array, Method
from simstat.core.kind import Source
from simstat.studies.estimators.samples import Samples, compute_corrected_estimates
from simstat.usercode.method_functions import FunctionInterface

_INTERFACE = FunctionInterface(("data",), ("code", "target", "correction", "draws"))


def load_source(spec: Mapping[str, Any]) -> Source:
    """Validate and load the functions of `spec["methods"]`. Raise `SettingsError` if invalid."""
    return _INTERFACE.attach_functions(None, spec["methods"])


def create_replication_function(method: Method) -> Callable[[Array, np.random.Generator], float]:
    """Return a function that applies `method`, with its bias correction, to one sample."""
    bind_rng = _INTERFACE.bind_function(method)

    def run_replication(data: Array, rng: np.random.Generator) -> float:
        function = bind_rng(rng)
        if method.settings["correction"] == "none":
            return _convert_to_float(function(data))

        def compute_estimates(samples: Samples) -> Array:
            # Copy each sample, since the function may sort or centre it in place.
            return np.array([_convert_to_float(function(x.copy())) for x in samples.x.T])

        samples = Samples(data[:, None])
        estimates = compute_corrected_estimates(compute_estimates, samples, method.settings, rng)
        return float(estimates[0])

    return run_replication


def _convert_to_float(value: Any) -> float:
    if isinstance(value, float):
        return value
    if value is None or isinstance(value, str | Mapping) or np.size(value) != 1:
        raise TypeError(f"an estimator must return one number, not a {type(value).__name__}")
    return float(np.asarray(value).item())
