"""Loading, fingerprinting, tracing and running user code."""

from simstat.usercode.error_locations import build_fatal_error, describe_error
from simstat.usercode.fingerprint.components import attach_user_code
from simstat.usercode.loading import load_module, resolve_reference

__all__ = [
    "attach_user_code",
    "build_fatal_error",
    "describe_error",
    "load_module",
    "resolve_reference",
]
