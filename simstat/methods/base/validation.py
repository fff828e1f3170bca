"""scikit-learn's own validation of parameters, applied to users' models."""

import io
import pickle
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_LIBRARY_PACKAGES = ("sklearn", "numpy", "builtins", "copyreg")


def validate_parameters(model: Any) -> None:
    """Raise scikit-learn's error for an invalid parameter of `model` or of a nested estimator."""
    if isinstance(model, list | tuple):
        for item in model:
            validate_parameters(item)
        return
    has_constraints = hasattr(type(model), "_parameter_constraints")
    if has_constraints:
        model._validate_params()
    is_estimator = has_constraints or type(model).__module__.startswith("sklearn.")
    # A search replaces its estimator's parameters, so only its fit can validate them.
    is_search = any(base.__name__ == "BaseSearchCV" for base in type(model).__mro__)
    if is_estimator and hasattr(model, "get_params") and not is_search:
        validate_parameters(list(model.get_params(deep=False).values()))


class ValidationCache:
    """Skips validation in a fit only where an identical model has already passed it."""

    def __init__(self) -> None:
        self._validated: bytes | None = None

    @contextmanager
    def skip_if_validated(self, model: Any) -> Iterator[None]:
        """Return the context in which to fit the unfitted `model`."""
        serialized = _serialize_library_model(model)
        if serialized is not None and serialized == self._validated:
            with sys.modules["sklearn"].config_context(skip_parameter_validation=True):
                yield
        else:
            yield
            self._validated = serialized


class _LibraryPickler(pickle.Pickler):
    def reducer_override(self, obj: Any) -> Any:
        if callable(obj) and obj.__module__.partition(".")[0] not in _LIBRARY_PACKAGES:
            raise pickle.PicklingError
        return NotImplemented


def _serialize_library_model(model: Any) -> bytes | None:
    """Pickle `model`, or return None if it contains code from outside scikit-learn.

    Such code may construct estimators whose parameters depend on the data.
    """
    if not type(model).__module__.startswith("sklearn."):
        return None
    stream = io.BytesIO()
    try:
        _LibraryPickler(stream).dump(model)
    except Exception:  # a parameter may be any object, and raise anything when pickled
        return None
    return stream.getvalue()
