import pytest

from simstat.core.errors import ConfigError

USER_CODE = """
def generate(rng): return rng.normal()
def good(data): return data
def broken(data): return None
"""


def test_always_failing_method_is_reported(study, tmp_path):
    (tmp_path / "study.py").write_text(USER_CODE)
    assert study(kind="custom", replications=20).notes == [
        "Every replication failed for broken. The report lists the reasons."
    ]


def test_ambiguous_reference_diagnostic_suggests_level(study):
    methods = {"mean": {}, "median": {"correction": ["none", "jackknife"]}}
    ambiguous = study(kind="estimators", m=5, methods=methods, reference="median")
    assert ambiguous.differences.empty
    assert "reference: {method: median, correction: none}" in ambiguous.notes[0]
    reference = {"method": "median", "correction": "none"}
    unambiguous = study(kind="estimators", m=5, methods=methods, reference=reference)
    assert set(unambiguous.differences["method"]) == {"mean", "median"} and not unambiguous.notes


def test_mcse_target_is_rejected_for_table_data(study, tmp_path):
    (tmp_path / "t.csv").write_text("x,y\n1,2\n2,5\n4,4\n")
    with pytest.raises(ConfigError, match="the table fixes the replications"):
        study(kind="solvers", data={"file": "t.csv", "response": "y"}, replications={"mcse": 0.1})


def test_failures_of_the_reference_are_not_attributed_to_other_methods(study, tmp_path):
    code = USER_CODE.replace("return None", "return data if data > 0 else None")
    (tmp_path / "study.py").write_text(code + "def truth(): return 0\n")
    results = study(kind="custom", replications=40, reference="broken")
    assert results.select_rows("precision_gain")["failures"].any()
    assert not any("results of good" in note for note in results.notes)
