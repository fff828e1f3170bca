"""Audit of the sentences on multiple testing and on curves."""

import runpy
from pathlib import Path

import pytest

HELPERS = runpy.run_path(str(Path(__file__).with_name("test_random_studies.py")))
CODE = """
import numpy as np
from scipy.special import ndtr
def truth(pi0=0, bend=0):
    return {(j + 1) / 4: 0 if j < pi0 * 16 else 3 + bend * j**2 for j in range(16)}
def generate(rng, size, pi0=0, bend=0):
    return rng.normal([*truth(pi0, bend).values()], size=(size, 16))
def raw(data): return {"p": 2 * ndtr(-abs(data))}
def scaled(data, factor): return {"p": np.minimum(1, factor * raw(data)["p"])}
def holes(data): return {"p": np.where(data > 5.5, np.nan, scaled(data, 12)["p"])}
def decides(data): return {"reject": data > 2.7}
def free(data): return {"estimate": data, "se": 1}
def flat(data): return {"estimate": data.mean(1, keepdims=True) + 0 * data, "se": 0.25}
"""


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        (
            {"factors": {"pi0": [0.5, 0.75, 1]}, "methods": {"scaled": {"factor": [16, 60]}}},
            "in both scenarios with a false null",
        ),
        (
            {"factors": {"pi0": 0.75}, "methods": ["raw", "holes"], "null_value": 0},
            "leaving out RAW, where the method makes too many false discoveries",
        ),
        ({"factors": {"pi0": [0.25, 0.5]}, "methods": ["decides"]}, "set null_value to confirm"),
        (
            {
                "factors": {"pi0": 0.5},
                "methods": ["raw", "decides"],
                "measures": {"fwer": {"at_most": 0.1}},
            },
            "The familywise error rate of RAW is above its bound of 10%",
        ),
        ({"methods": ["raw"]}, "No true value equals the default null"),
        (
            {"factors": {"bend": [0, 0.02]}, "methods": ["free", "flat"], "estimand_axis": "time"},
            "FLAT has a lower integrated MSE than FREE at bend = 0, and a higher one",
        ),
        ({"factors": {"bend": 0.002}, "methods": ["free", "flat"]}, "is biased in"),
    ],
)
def test_csv_files_support_every_sentence(study, tmp_path, settings, expected):
    (tmp_path / "study.py").write_text(CODE)
    settings = {"kind": "custom", "batch": True, "replications": 400, **settings}
    audit = HELPERS["create_audit"](HELPERS["run_labelled_study"](study, settings))
    audit.criteria = settings.get("measures", {})
    audit.run()
    assert expected in " ".join(entry["text"] for entry in audit.entries if entry["headline"])
    assert not any(" for all" in entry["text"] for entry in audit.entries)
