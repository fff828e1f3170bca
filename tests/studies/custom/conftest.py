import textwrap
from contextlib import chdir

import pandas as pd
import pytest
import scipy.special  # noqa: F401 - or the process of each study would import it again
from ruamel.yaml import YAML

from simstat import testing
from simstat.aggregation.replication_export import export_replications as write_replications
from simstat.config.loader import read_config
from simstat.planning.plan import build_plan
from simstat.verification.verifier import verify_plan

NORMAL_DATA_CODE = """
import numpy as np
def generate(rng, n=10): return rng.normal(1, 1, n)
def truth(): return 1
"""


@pytest.fixture
def file_writer(tmp_path):
    """A function that writes dedented text to a file in `tmp_path`."""

    def write_file(name, text):
        (tmp_path / name).write_text(textwrap.dedent(text), encoding="utf-8")

    return write_file


@pytest.fixture
def custom_study(study, file_writer, tmp_path):
    """A function that runs a custom study, by default on normal data with mean 1."""

    def run_custom_study(code, base_code=NORMAL_DATA_CODE, **settings):
        file_writer("study.py", base_code + textwrap.dedent(code))
        settings = {"kind": "custom", "replications": 250, **settings}
        YAML().dump({"studies": {"study": settings}}, tmp_path / "config.yaml")
        return study(settings)

    return run_custom_study


@pytest.fixture
def replication_table(tmp_path):
    """A function that returns the Parquet table of the study in config.yaml."""

    def read_replications():
        plan = build_plan(read_config(tmp_path / "config.yaml"), tmp_path, isolate=False)
        with chdir(tmp_path):
            write_replications(plan.studies["study"], tmp_path / "study.parquet")
        return pd.read_parquet(tmp_path / "study.parquet")

    return read_replications


@pytest.fixture
def result_row():
    """A function that returns the unique result row with a measure and labels."""

    def find_row(results, measure, **labels):
        rows = results.select_rows(measure)
        for column, value in labels.items():
            rows = rows[rows[column] == value]
        assert len(rows) == 1
        return rows.iloc[0]

    return find_row


class CallLog:
    """Runs a study whose functions log their calls with `note(name)`."""

    def __init__(self, custom_study, path):
        self._custom_study, self._path = custom_study, path
        self.is_verifying = False  # verification would hide a fault of the other two guards

    def verify_plan(self, plan, replan):
        """Replace the real function, to switch it off or to omit its calls from the log."""
        plan = verify_plan(plan, replan) if self.is_verifying else plan
        self._path.write_text("")
        return plan

    def __call__(self, code, **settings):
        """Return the names logged after verification, and the methods' means."""
        self._path.write_text("")
        base_code = (
            "from log import note\nimport numpy as np\ndef generate(rng): return rng.random()\n"
        )
        results = self._custom_study(code, base_code, **{"replications": 3, **settings})
        means = results.select_rows("mean", "bias")
        called_names = set(self._path.read_text().split())
        return called_names, dict(zip(means["method"], means["estimate"], strict=True))


@pytest.fixture
def traced_study(custom_study, file_writer, tmp_path, monkeypatch):
    file_writer(
        "log.py", "def note(name):\n    with open('calls', 'a') as log: print(name, file=log)"
    )
    call_log = CallLog(custom_study, tmp_path / "calls")
    monkeypatch.setattr(testing, "verify_plan", call_log.verify_plan)
    return call_log
