"""Edits to a study's settings adapt or skip its report entries, and never invalidate them."""

import copy
import random
from pathlib import Path

import pytest

from simstat.commands.check import check_config
from simstat.config.yaml_parser import dump_yaml, parse_yaml
from simstat.core.errors import ConfigError
from simstat.planning.kind_vocabulary import load_kind_vocabulary
from simstat.schema.study import MethodTable, Study
from simstat.studies import registry
from simstat.workflow.run_summary import RunSummary

SHIPPED_STUDIES = parse_yaml((Path(__file__).parents[2] / "config.yaml").read_text()).value[
    "studies"
]
EDITED_CONFIG = """
text: 'Opening {{ value("bias", study="removed") }}'
labels: {my_method: Mine}
table_formats: md
studies:
  s:
    kind: estimators
    replications: 50
    distribution: {name: normal, sd: [1, 2]}
    m: %s
    methods: [mean, var_mle]
    labels: {median: Middle, sd: {3: Wide}}
    finding: 'Own {{ value("bias", method="median", sd=1) }}'
    report:
      - figure: {measure: bias, x: m, title: Bias against sample size}
      - text: 'Gone {{ value("bias", m=10, sd=1, method="mean") }}'
      - text: 'Ambiguous {{ value("bias", method="mean") }}'
      - text: 'Kept {{ value("bias", m=5, sd=1, method="mean") }}'
      - table: {name: paired, source: differences}
      - table: {name: short, measures: mse, where: {method: [mean, median], sd: [2, 3]},
                caption: 'Caption {{ value("mse", method="my_method", trim=0.1) }}'}
"""


def read_notes(directory):
    return RunSummary.from_directories(directory.glob("results/stages/*/page")).notes


@pytest.mark.parametrize("m", ["5", "[5]"])
def test_inapplicable_entries_are_skipped_with_a_note(report_factory, tmp_path, m):
    files = report_factory(EDITED_CONFIG % m)
    notes, page_text = read_notes(tmp_path), files.extract_text("//body//p")
    expected_phrases = [
        "there is no study removed",
        "nothing has the name: my_method",
        "finding gives way to the computed one",
        "nothing has the name: median, sd = 3",
        "The figure bias is skipped: x is m, which does not vary",
        "m is never 10",
        "it matches 2 rows. Add sd",
        "The table paired is skipped: the study has no differences, since it has no reference",
        "The table short is adapted: method is never median in this study; sd is never 3",
    ]
    for note, phrase in zip(notes, expected_phrases, strict=True):
        assert phrase in note and phrase in page_text
    assert not any(name.startswith(("figures/", "tables/s.paired")) for name in files)
    assert "Kept" in page_text and len(files.parse_markdown_table("s.short")) == 2
    assert not any(word in page_text for word in ("Opening", "Own", "Gone", "Ambiguous", "Caption"))


def test_figure_of_a_swapped_method_is_substituted(report_factory, tmp_path):
    files = report_factory("""
        studies:
          s: {kind: bias_variance, replications: 20, methods: {knn: {k: 3}},
              report: [figure: fits_polynomial]}
    """)
    assert [name for name in files if name.startswith("figures/")] == ["figures/s/fits_knn.svg"]
    assert "fits_knn takes its place" in read_notes(tmp_path)[0]


def test_deleted_reference_and_user_model_leave_notes(report_factory, tmp_path):
    report_factory("""
        studies:
          s:
            kind: cross_validation
            replications: 3
            methods: {ridge: {lambda: [0.1, 1]}}
            reference: {method: forest, alpha: 3}
            report:
              - figure: {measure: cv_error, x: alpha}
              - table: {name: chosen, measures: alpha_min}
              - table: {name: paired, source: differences}
              - text: '{{ value("cv_error", lambda=5) }}'
              - figure: errors_alpha
    """)
    assert sum("is skipped" in note for note in read_notes(tmp_path)) == 5
    summary = check_config(tmp_path / "config.yaml", cores=1)
    for phrase in (
        "The reference is skipped",
        "The figure cv_error will be adapted or skipped: alpha is not swept",
        "The table paired will be adapted or skipped: the study has no reference",
        "lambda is never 5",
        "The figure errors_alpha will be adapted or skipped",
    ):
        assert phrase in summary


def test_shipped_config_has_no_inapplicable_entry(plan_factory):
    plan = plan_factory(dump_yaml({"studies": SHIPPED_STUDIES}))
    assert not any(study.forecast_notes for study in plan.studies.values())


def edit_sweep(rng, sweep):
    """Return one level of the list or range `sweep`, or a part of it."""
    if isinstance(sweep, list):
        level = rng.choice(sweep)
        return rng.choice([level, [level], sweep[: rng.randint(1, len(sweep))]])
    narrowed = sweep | {"to": sweep["from"] * 10 if "num" in sweep else sweep["from"] + 3}
    return rng.choice(
        [sweep["from"], [sweep["to"]], narrowed | ({"num": 3} if "num" in sweep else {})]
    )


def edit_settings(rng, settings):
    for key, value in settings.items():
        if key in Study.model_fields or key in ("x_range", "coefficients") or rng.random() < 0.4:
            continue
        if isinstance(value, list) or (isinstance(value, dict) and "from" in value):
            settings[key] = edit_sweep(rng, value)
        elif isinstance(value, dict):
            edit_settings(rng, value)
        elif key in ("n", "noise_sd"):
            settings[key] = [value, 2 * value]


def edit_study(rng, settings):
    """Return `settings` with random sweeps changed, and a method deleted or swapped."""
    settings = copy.deepcopy(settings) | {"replications": 12}
    methods = settings["methods"] = MethodTable.normalise_methods(settings["methods"])
    for mapping in (settings, *methods.values()):
        edit_settings(rng, mapping)
    if rng.random() < 0.7:
        del methods[rng.choice(list(methods))]
    if not methods or rng.random() < 0.4:
        vocabulary = load_kind_vocabulary(registry.find_study_model(settings["kind"]))
        methods.setdefault(rng.choice(vocabulary["method"].names), {})
    return settings


@pytest.mark.parametrize("name", SHIPPED_STUDIES)
def test_random_valid_edit_of_the_shipped_config_runs(plan_factory, report_factory, tmp_path, name):
    rng = random.Random(name)
    for _ in range(50):  # an edit is valid if the study is, without its presentation
        settings = edit_study(rng, SHIPPED_STUDIES[name])
        bare_settings = {k: v for k, v in settings.items() if k not in ("report", "labels")}
        try:
            plan_factory(dump_yaml({"studies": {name: bare_settings}}))
        except ConfigError:
            continue
        break
    print(dump_yaml(bare_settings))
    files = report_factory(dump_yaml({"studies": {name: settings}}))
    notes = read_notes(tmp_path)
    skipped_count = sum("The figure" in note and "is skipped" in note for note in notes)
    figure_count = sum("figure" in item for item in settings["report"])
    assert len(files.page.xpath("//figure")) + skipped_count == figure_count
