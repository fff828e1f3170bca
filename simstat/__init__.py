"""Monte Carlo studies that check themselves.

result = simstat.run("config.yaml", cores=2)
result.tables["variance_bias"]
"""

import os
import signal
import sys

# Every entry point imports this package before any module that needs POSIX.
if sys.platform == "win32" or not (hasattr(os, "fork") and hasattr(signal, "SIGHUP")):
    sys.exit(
        "simstat needs Linux or macOS. On Windows, run it in WSL: "
        "https://learn.microsoft.com/windows/wsl/install"
    )

# Every job imports this package, so its public names are imported lazily.
lazy from simstat.commands.api import Result, run
lazy from simstat.core.errors import ConfigError, SimstatError

SNAKEFILE: str  # for the `module` directive of another workflow

__all__ = ["SNAKEFILE", "ConfigError", "Result", "SimstatError", "run"]


def __getattr__(name: str) -> str:
    if name != "SNAKEFILE":
        raise AttributeError(f"module 'simstat' has no attribute '{name}'")
    from simstat.workflow.snakemake.launcher import get_bundled_path

    return str(get_bundled_path("Snakefile"))
