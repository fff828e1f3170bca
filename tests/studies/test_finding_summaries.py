"""Findings claim only what the replications support."""

import pytest

from simstat.studies import registry

USER_CODE = """
def generate(rng): return rng.normal(size=5)
def truth(): return 0
def mean(data): return {"estimate": data.mean(), "se": 0.45}
def silent(data): return None
def typo(data): return data.meen()
"""


@pytest.fixture
def study_section(study, tmp_path):
    (tmp_path / "study.py").write_text(USER_CODE)
    return lambda **settings: registry.import_kind_module(settings["kind"], "report").build_section(
        study(settings)
    )


@pytest.mark.parametrize(
    "settings",
    [{"kind": "estimators"}, {"kind": "bias_variance"}, {"kind": "custom", "methods": "mean"}],
)
def test_single_replication_reports_too_few_replications(study_section, settings):
    assert "too few replications" in study_section(**settings, replications=1).headline


def test_finding_names_methods_that_always_fail(study_section):
    finding = study_section(kind="custom", replications=50).headline
    assert all(f"{name} failed in every replication" in finding for name in ("silent", "typo"))


def test_finding_includes_cells_with_separation_rate_one(study_section):
    finding = study_section(
        kind="logistic", replications=100, n=[4, 10], p=5, methods=["mle"]
    ).headline
    assert "to 100% at n = 4" in finding and "true size" not in finding


def test_setup_reports_grid_size_per_path(study_section):
    report_section = study_section(
        kind="cross_validation", replications=5, noise_sd=[1, 2], methods=["lasso"]
    )
    assert "100 values a path" in " ".join(text for _, text in report_section.setup)
