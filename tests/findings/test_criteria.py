"""Requested measures, their targets and bounds, and the sentences that judge them."""

import json
import random
import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from simstat.charts.specs import BOUNDS, DEPARTURE
from simstat.core.errors import ConfigError, SimstatError
from simstat.figures.selection import list_frames
from simstat.plotting.cached_render import build_matplotlib_figure
from simstat.plotting.style import Theme
from simstat.report.export.csv import export_csv
from simstat.report.html.sentences import SentenceList
from simstat.report.study_report import StudyReport
from simstat.studies import registry

FindingsAudit = runpy.run_path(str(Path(__file__).with_name("audit.py")))["Audit"]
CODE = """
import numpy as np
from numpy import power
def generate(rng, size, n=8, shift=0): return shift + rng.normal(size=(size, n))
def truth(shift=0): return shift
def normal(data):
    se = data.std(1, ddof=1) / data.shape[1] ** 0.5
    return {"estimate": data.mean(1), "se": se, "power": data[:, 0] > 0}
def student(data): return {**normal(data), "df": data.shape[1] - 1}
def first(data): return {"estimate": data[:, 0], "first": data[:, 0]}
def spread(estimate): return np.std(estimate)
"""
CUSTOM = {"kind": "custom", "batch": True, "methods": ["normal", "student"], "replications": 400}


@pytest.fixture(autouse=True)
def study_code(tmp_path):
    (tmp_path / "study.py").write_text(CODE)


def create_report(results):
    return StudyReport("study", results.cells[0].settings["kind"], None, None, "", results)


def build_section(results):
    model = registry.find_study_model(results.cells[0].settings["kind"])
    return registry.import_kind_module(registry.get_kind_package(model), "report").build_section(
        results
    )


def create_audit(results, measures):
    labels = {name: name.upper() for name in results.table["method"].unique()}
    results = replace(results, display_labels=replace(results.display_labels, user_labels=labels))
    report = create_report(results)
    sentences = SentenceList(report)
    sentences.render_paragraph(build_section(results).findings)
    files = {f"study{suffix}": export_csv(frame) for suffix, frame in report.csv_tables.items()}
    audit = FindingsAudit(json.loads(json.dumps(sentences.entries)), files)
    audit.criteria = measures
    return audit


def assert_agrees(results, measure, expected):
    rows = results.select_rows(measure)
    assert len(rows) and (abs(rows["estimate"] - expected) <= 4 * rows["mcse"]).all()


def test_custom_study_computes_requested_measures(study):
    names = ["median_absolute_error", "estimate_iqr", "mean", "median_estimate"]
    results = study(CUSTOM, factors={"n": 16, "shift": 2}, measures=[*names, "infinite_width_rate"])
    quartile = stats.norm.ppf(0.75) / 4
    for name, expected in zip(names, (quartile, 2 * quartile, 2, 2), strict=True):
        assert_agrees(results, name, expected)
    assert results.select_rows("infinite_width_rate")["estimate"].tolist() == [0, 0]
    assert not results.table.duplicated(["method", "measure"]).any()
    assert set(names) <= set(create_report(results).table_builder.default_specs[0].measures)


def test_estimators_compute_requested_measures_and_keep_other_rows(study):
    settings = {
        "kind": "estimators", "m": 5, "distribution": {"name": "normal", "sd": 2},
        "methods": ["var_mle", "var_unbiased"], "reference": "var_unbiased",
    }  # fmt: skip
    default_table = study(settings).table
    results = study(settings, measures=["rmse", "relative_bias", "median_absolute_error"])
    table = results.table
    other_rows = table[~table["measure"].isin(results.criteria)].reset_index(drop=True)
    pd.testing.assert_frame_equal(other_rows, default_table)
    assert results.select_rows("relative_bias")["theory"].tolist() == pytest.approx([-0.2, 0])
    assert results.select_rows("rmse")["theory"].tolist() == pytest.approx([2.4, 8**0.5])
    assert set(results.select_rows("rmse", "relative_bias")["verdict"]) == {"agrees"}
    assert {"rmse", "relative_bias"} <= set(results.differences["measure"])
    assert "measure_rmse" in [figure.name for figure in create_report(results).figures]


@pytest.mark.parametrize(
    ("settings", "measures", "error_type", "message"),
    [
        ({"methods": ["first"]}, ["coverage"], SimstatError, "returns `lower` and `upper`"),
        ({}, ["precision_gain"], SimstatError, "needs a `reference`"),
        ({}, ["calibration"], SimstatError, "no method returns this key"),
        ({}, ["covrage"], ConfigError, "Did you mean 'coverage'"),
        ({}, {"coverage": {"at_least": 93}}, ConfigError, "is a share"),
        ({}, {"mse": {"better": "higher"}}, ConfigError, "built-in measure"),
        ({}, {"mse": {"target": 1, "at_most": 2}}, ConfigError, "not both"),
        ({}, {"mse": {"at_least": 2, "at_most": 1}}, ConfigError, "must be below at_most"),
    ],
)
def test_invalid_request_names_its_cause(study, settings, measures, error_type, message):
    with pytest.raises(error_type, match=message):
        study(CUSTOM | settings, measures=measures, replications=20)


def test_built_in_kind_refuses_measure_that_does_not_apply(study):
    with pytest.raises(SimstatError, match="needs a method with an `interval`"):
        study(kind="estimators", m=5, measures=["coverage"], replications=20)
    with pytest.raises(ConfigError, match="kind: solvers has no such measure"):
        study(kind="solvers", measures=["coverage"])


def test_bound_is_judged_in_headline_and_drawn(study):
    # With n = 3 the normal interval covers 81%, and the t interval exactly 95%.
    results = study(CUSTOM, factors={"n": 3}, measures={"coverage": {"at_least": 0.9}})
    headline = build_section(results).headline
    assert "coverage of normal is below its bound of 90%" in headline
    assert "coverage of student is within its bound of 90%" in headline
    figure = create_report(results).figures[0]
    rows = list_frames(figure.chart)[0].query("measure == 'coverage'")
    assert rows[BOUNDS[0]].tolist() == [0.9, 0.9] and rows[DEPARTURE].tolist() == [True, False]
    axes = build_matplotlib_figure(figure, Theme(results.display_labels)).axes[0]
    assert any(np.array_equal(line.get_xdata(), [0.9, 0.9]) for line in axes.lines)
    results = study(CUSTOM, factors={"n": 3}, measures={"coverage": {"at_least": 0.95}})
    assert "undecided whether the coverage of student" in build_section(results).headline


def test_returned_key_takes_target_despite_import_or_method_of_its_name(study):
    measures = {"power": {"at_least": 0.8}, "first": {"target": 0}}
    headline = build_section(study(CUSTOM, methods=["normal", "first"], measures=measures)).headline
    assert "mean of power for normal is below its bound of 0.8" in headline
    assert "No departure from the target of 0 is detected for first" in headline


def test_bounds_on_rejection_rate_apply_to_size_or_to_power(study):
    settings = CUSTOM | {"factors": {"n": 4, "shift": [0, 5]}, "null_value": 0}
    for criterion, shift in (({"at_most": 0.1}, 0), ({"at_least": 0.8}, 5)):
        results = study(settings, measures={"rejection_rate": criterion})
        rows = [i for f in build_section(results).findings if "bound" in f.text for i in f.rows]
        assert set(results.table.loc[rows, "shift"]) == {shift}


def draw_criterion(sampler, values):
    low, high = sorted(sampler.sample(values, 2))
    return sampler.choice(
        [{"at_least": low}, {"at_most": high}, {"at_least": low, "at_most": high}, {"target": low}]
    )


@pytest.mark.parametrize("seed", range(3))
def test_csv_files_support_sentences_on_criteria(study, seed):
    sampler = random.Random(seed)
    settings, values_by_measure = [
        (
            CUSTOM | {"factors": {"n": [3, 6, 30], "shift": [0, 1]}},
            {"coverage": [0.85, 0.925, 0.95, 0.975], "spread": [0.18, 0.4, 0.6]},
        ),
        (
            {"kind": "estimators", "m": [3, 10, 100], "methods": ["var_mle", "var_unbiased"]},
            {"relative_bias": [-0.1, -0.05, 0, 0.05], "mse": [0.02, 0.2, 1.5]},
        ),
        (
            {"kind": "bias_variance", "n": [20, 80], "methods": {"polynomial": {"degree": [1, 5]}}},
            {"test_error": [0.095, 0.11, 0.3]},
        ),
    ][seed]
    measures = {name: draw_criterion(sampler, values) for name, values in values_by_measure.items()}
    audit = create_audit(study(settings, replications=300, measures=measures), measures)
    assert "bound" in audit.entries[0]["text"] or "target" in audit.entries[0]["text"]
    audit.run()


def test_median_far_beyond_its_bound_is_not_undecided(study):
    settings = {"kind": "solvers", "n": 20, "p": 3, "methods": ["cholesky"], "replications": 20}
    measures = {"forward_error": {"at_most": 1e-10}}
    scenarios = {"base": {"condition": 10}, "vary": {"condition": [1e6], "precision": ["float32"]}}
    audit = create_audit(study(settings, scenarios=scenarios, measures=measures), measures)
    assert "is above its bound of 10⁻¹⁰ in 2 of 3 scenarios" in audit.entries[0]["text"]
    audit.run()


def test_bounds_apply_to_measures_across_estimands(study, root):
    code = str(root / "examples" / "custom_multiple_testing" / "study.py")
    measures = {"fdr": {"at_most": 0.05}, "average_power": {"at_least": 0.5}}
    results = study(
        kind="custom", code=code, batch=True, replications=500, null_value=0, measures=measures,
        methods=["unadjusted", "benjamini_hochberg"], factors={"m": 10},
        scenarios={"base": {"pi0": 0.5, "effect": 3}, "vary": {"pi0": [0.8], "effect": [1]}},
    )  # fmt: skip
    audit = create_audit(results, measures)
    audit.run()
    text = " ".join(entry["text"] for entry in audit.entries)
    assert "UNADJUSTED is above its bound of 5%" in audit.entries[0]["text"]
    assert "BENJAMINI_HOCHBERG is below its bound of 50% at pi0 = 0.5 and effect = 1" in text
    assert "average power of UNADJUSTED is within" not in text


def test_audit_rejects_false_judgements(study):
    measures = {"coverage": {"at_least": 0.9}}
    audit = create_audit(study(CUSTOM, factors={"n": [3, 4]}, measures=measures), measures)
    audit.run()
    violation, compliance = audit.entries[:2]
    for entry, old, new in (
        (violation, "is below", "is above"),
        (compliance, "The coverage", "Simulation error leaves it undecided whether the coverage"),
        (compliance, "90%", "99%"),
    ):
        audit.entries = [entry | {"text": entry["text"].replace(old, new)}]
        with pytest.raises(AssertionError):
            audit.run()
