"""The forms of `scenarios`, their cells in every kind, and the report of an incomplete design."""

import random
import re
from contextlib import chdir

import pandas as pd
import pytest
from jsonschema import Draft202012Validator

from simstat.charts import specs
from simstat.config.json_schema import build_json_schema
from simstat.config.loader import validate_config
from simstat.config.yaml_parser import Document, dump_yaml
from simstat.core.errors import ConfigError
from simstat.planning.plan import build_plan
from simstat.planning.plan_cache import PlanCache
from simstat.report.html.explore_metadata import build_explore_metadata
from simstat.report.study_report import StudyReport
from simstat.schema.expression import QuotedString
from simstat.schema.table_spec import TableSpec
from simstat.studies.custom.report import build_section

CODE = """
def generate(rng, size, n=8, sd=1, shift=0, **others):
    return shift + sd * rng.normal(size=(size, n))
def truth(shift=0): return shift
def mean(data): return data.mean(1)
"""
CUSTOM = {"kind": "custom", "batch": True, "replications": 20}
# For each kind, some levels of two settings. A dot separates a parent from its key.
LEVELS_BY_KIND = {
    "estimators": {"m": [3, 9, 27], "distribution.sd": [0.5, 1, 2]},
    "bias_variance": {"n": [20, 30, 40], "function": ["x", "x^2", "sin(x)"]},
    "solvers": {"condition": [10, 1e3, 1e5], "lambda": [0, 0.1, 1]},
    "cross_validation": {"folds": [2, 5, "loo"], "coefficients": [[1], [1, 2], [3, 0.5]]},
    "priors": {"p": [2, 3, 4], "prior.tau": [0.5, 1, 2]},
    "logistic": {"n": [50, 60, 70], "correlation": [0, 0.3, 0.6]},
    "custom": {"factors.n": [4, 8, 1e3], "factors.sd": [0.5, 1, 2]},
}


@pytest.fixture(autouse=True)
def study_code(tmp_path):
    (tmp_path / "study.py").write_text(CODE)


def plan_study(directory, **settings):
    config = validate_config(directory / "config.yaml", Document({"studies": {"a": settings}}))
    return build_plan(config, directory, isolate=False).studies["a"]


def list_labels(directory, **settings):
    return [dict(cell.labels) for cell in plan_study(directory, **settings).cells]


def list_forms(directory, base, vary):
    """Return a one-at-a-time design as `base` and `vary`, as a list, and as a file."""
    rows = [base, *(base | {key: level} for key, levels in vary.items() for level in levels)]
    pd.DataFrame(rows).to_csv(directory / "design.csv", index=False)
    return [{"base": base, "vary": vary}, rows, "design.csv"]


def create_report(results):
    return StudyReport("study", results.cells[0].settings["kind"], None, None, "", results)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("kind", LEVELS_BY_KIND)
def test_each_form_has_the_streams_and_cache_keys_of_the_crossed_design(tmp_path, kind, seed):
    sampler = random.Random(f"{kind} {seed}")
    shared, sweeps, base, vary = CUSTOM if kind == "custom" else {"kind": kind}, {}, {}, {}
    for path, levels in LEVELS_BY_KIND[kind].items():
        parent, _, key = path.rpartition(".")
        (sweeps.setdefault(parent, {}) if parent else sweeps)[key] = levels
        base[key], *vary[key] = sampler.sample(levels, sampler.choice([2, 3]))
    crossed = {
        frozenset(plan.cell.labels.items()): (plan.cell.stream_id, plan.data_key, plan.cache_key)
        for plan in plan_study(tmp_path, **shared, **sweeps).cell_plans
    }
    for scenarios in list_forms(tmp_path, base, vary):
        plans = plan_study(tmp_path, **shared, scenarios=scenarios).cell_plans
        assert len(plans) == 1 + sum(map(len, vary.values()))
        for plan in plans:
            actual = plan.cell.stream_id, plan.data_key, plan.cache_key
            assert actual == crossed[frozenset(plan.cell.labels.items())]


def test_forms_give_identical_tables_and_figures_that_change_one_setting(study, tmp_path):
    settings = {"kind": "estimators", "methods": ["mean"], "replications": 30}
    base, vary = {"m": 10, "sd": 1}, {"m": [30, 3], "sd": [2]}
    first, *others = (study(settings, scenarios=s) for s in list_forms(tmp_path, base, vary))
    for results in others:
        pd.testing.assert_frame_equal(results.table, first.table)
    report = create_report(others[-1])
    design = report.table_builder.get_source_rows("design")
    assert design.to_numpy().tolist() == [[10, 1], [30, 1], [3, 1], [10, 2]]
    chart = report.figures[0].chart
    points = chart.layers[0].data[[specs.PANEL, "m", "sd"]].to_numpy().tolist()
    assert chart.facets == [specs.PANEL] and points == [
        ["changing m", 3, 1], ["changing m", 10, 1], ["changing m", 30, 1],
        ["changing SD", 10, 1], ["changing SD", 10, 2],
    ]  # fmt: skip
    assert build_explore_metadata(report, 100)["unconnectedFactors"] == ["m", "sd"]


def test_settings_that_change_together_get_no_lines_or_marginal_means(study):
    scenarios = [{"scenario": i, "n": 4 * i, "sd": i} for i in (1, 2, 3)]
    results = study(CUSTOM, scenarios=scenarios, factors={"shift": [0, 1, 2]})
    charts = [f.chart for f in create_report(results).figures if isinstance(f.chart, specs.Plot)]
    assert [(chart.x.column, *chart.series) for chart in charts] == [("shift", "scenario")]
    assert "fully crossed" not in str(build_section(results).setup)
    results = study(CUSTOM, scenarios=[{"n": 4 * i, "sd": i} for i in (1, 2, 3)])
    report = create_report(results)
    assert not any(isinstance(figure.chart, specs.Plot) for figure in report.figures)
    assert "n and SD were not crossed" in str(build_section(results).setup)
    spec = TableSpec(name="means", measures=("mse",), mean_over=("n", "sd"), margins=True)
    assert len(report.table_builder.build_table(spec).columns[0].cells) == 1


def test_design_table_lists_cells_if_some_are_excluded_and_is_optional_if_crossed(study):
    settings = {"kind": "estimators", "methods": ["mean"], "replications": 20, "m": [3, 4]}
    scenarios = {"a": {"sd": 1}, "b": {"sd": 2}}
    report = create_report(
        study(settings, scenarios=scenarios, exclude=[{"scenario": "b", "m": 3}])
    )
    rows = report.table_builder.get_source_rows("design").to_numpy().tolist()
    assert rows == [["a", 1, 3], ["a", 1, 4], ["b", 2, 4]]
    assert "design" in [table.name for table in report.item_tables[0]]
    report = create_report(study(settings))
    assert report.table_builder.get_source_rows("design")["m"].tolist() == [3, 4]
    assert "design" not in [table.name for table in report.item_tables[0]]


def test_new_distribution_inherits_only_its_own_parameters(tmp_path):
    vary = {"distribution": ["exponential", "poisson", "normal"], "mean": {"from": 2, "to": 3}}
    scenarios = {"base": {"sd": 2}, "vary": vary}
    cells = plan_study(
        tmp_path, kind="estimators", m=5, distribution={"mean": 3}, scenarios=scenarios
    ).cells
    assert [cell.settings["distribution"] for cell in cells] == [
        {"name": "normal", "mean": 3, "sd": 2}, {"name": "exponential", "rate": 1},
        {"name": "poisson", "mean": 3}, {"name": "normal", "mean": 2, "sd": 2},
    ]  # fmt: skip


def test_scenario_may_complete_a_scipy_distribution(tmp_path):
    settings = {"kind": "estimators", "distribution": "gamma", "m": 5}
    assert list_labels(tmp_path, **settings, scenarios=[{"a": 2}, {"a": 3}]) == [{"a": 2}, {"a": 3}]


def test_custom_values_reach_the_code_as_written(tmp_path):
    values = {"n": 1e4, "sizes": [1e3, 2e3], "ratio": QuotedString("1/2"), "angle": "1/4"}
    (cell,) = plan_study(tmp_path, **CUSTOM, scenarios=[values]).cells
    expected = {"angle": 0.25, "n": 10000, "ratio": "1/2", "sizes": [1000, 2000]}
    assert repr(cell.settings["factors"]) == repr(expected)


def test_solve_searches_in_each_scenario_of_a_file(study, tmp_path):
    (tmp_path / "design.csv").write_text("scenario,sd\nlow,1\nhigh,2\n")
    solve = {"for": "m", "between": [3, 200], "measure": "mse", "target": 0.1}
    results = study(
        kind="estimators", methods=["mean"], scenarios="design.csv", solve=solve, replications=4000
    )
    solutions = results.details["solved"]
    assert (abs(solutions["estimate"] - [10, 40]) < 4 * solutions["mcse"] + 1).all()
    design = create_report(results).table_builder.get_source_rows("design")
    assert design.to_numpy().tolist() == [["low", 1], ["high", 2]]


@pytest.mark.parametrize(
    "content",
    [
        '\ufeff"";"n";"sd";"scenario"\r\n"1";5;0,5;"null"\r\n;;;\r\n"2";1000;NA;"t"\r\n;;;\r\n',
        '"","n","sd"\n"null",5,0.5\n"t",1e+03,NA\n',
        '"n" "sd"\n"null" 5 0.5\n"t" 1000 NA\n',
        "Scenario\tn\tsd\nnull\t5.0\t.5\n\nt\t1000\t\n",
    ],
    ids=["Excel", "write.csv", "write.table", "tabs"],
)
def test_file_is_read_as_programs_save_it(tmp_path, content):
    (tmp_path / "design.csv").write_text(content, encoding="utf-8", newline="")
    cells = plan_study(tmp_path, **CUSTOM, scenarios="design.csv").cells
    expected = [{"n": 5, "scenario": "null", "sd": 0.5}, {"n": 1000, "scenario": "t"}]
    assert repr([cell.settings["factors"] for cell in cells]) == repr(expected)


def test_each_cell_of_a_file_has_its_own_type(tmp_path):
    (tmp_path / "design.csv").write_text("sd;flag;law\n0,5;TRUE;t\n1/4;FALSE;t\n[1, 2];;t\nlow;;\n")
    cells = plan_study(tmp_path, **CUSTOM, scenarios="design.csv").cells
    assert [cell.settings["factors"] for cell in cells] == [
        {"sd": 0.5, "flag": True, "law": "t"}, {"sd": 0.25, "flag": False, "law": "t"},
        {"sd": [1, 2], "law": "t"}, {"sd": "low"},
    ]  # fmt: skip


def test_edit_of_file_replans_and_keeps_the_keys_of_other_rows(tmp_path):
    path, design = tmp_path / "config.yaml", tmp_path / "design.csv"
    path.write_text(dump_yaml({"studies": {"a": {"kind": "priors", "scenarios": "design.csv"}}}))
    design.write_text("n,tau\n20,1\n30,2\n")
    with chdir(tmp_path):
        before = PlanCache(path, (), tmp_path).rebuild_plan().studies["a"]
        assert PlanCache(path, (), tmp_path).load_if_current()
        assert list(before.inputs.hash_input_files()) == ["design.csv"]
        design.write_text("n,tau\n25,0.5\n30,2\n20,1\n")
        assert PlanCache(path, (), tmp_path).load_if_current() is None
        after = PlanCache(path, (), tmp_path).rebuild_plan().studies["a"]
    old_keys = [plan.cache_key for plan in before.cell_plans]
    assert [plan.cache_key in old_keys for plan in after.cell_plans] == [False, True, True]


@pytest.mark.parametrize(
    ("kind", "content", "message"),
    [
        ("estimators", "m,sd\n5,1\n\n9,-1\n", "design.csv, line 4, column 'sd': needs a number"),
        ("estimators", "m,sd\n5,1\n1,2\n", "design.csv, line 3, column 'm': var_unbiased needs"),
        ("estimators", "n,sd\n5,1\n", "column 'n': unknown setting. Did you mean 'm'?"),
        ("estimators", "m,replications\n5,10\n", "cannot differ between scenarios"),
        ("estimators", "m,sd\n5,1\n5,1.0\n", "design.csv, line 3: repeats line 2"),
        ("estimators", "m,m\n5,6\n", "2 columns are called 'm'"),
        ("solvers", "p,condition\n2,10\n200,10\n", "design.csv, line 3: n: 100 rows cannot"),
        ("custom", "n,method\n5,a\n", "line 2, column 'method': 'method' is the name of a column"),
        ("estimates", "n,p\n5,1\n", "has its own scenarios"),
    ],
)
def test_error_in_file_names_its_location(tmp_path, kind, content, message):
    (tmp_path / "design.csv").write_text(content)
    with pytest.raises(ConfigError, match=re.escape(message)):
        plan_study(tmp_path, kind=kind, scenarios="design.csv")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"scenarios": "missing.csv"}, "scenarios: missing.csv: there is no such file"),
        ({"scenarios": {"m": [3, 4]}}, "list the levels under `vary`"),
        ({"scenarios": {"bsae": {}, "vary": {"m": [3]}}}, "Did you mean 'base'"),
        ({"scenarios": {"vary": {"sd": [2, 0]}}}, "scenarios.vary.sd: needs a number"),
        ({"scenarios": [{"m": 3}], "m": 4}, "scenarios.m: is also a key of the study"),
        ({"scenarios": [{"m": 3}, {"m": 4}], "level": 2}, "studies.a.level: needs a number"),
    ],
)
def test_error_in_config_names_its_key(tmp_path, settings, message):
    with pytest.raises(ConfigError, match=re.escape(message)):
        plan_study(tmp_path, kind="estimators", **settings)


def test_json_schema_accepts_each_form(tmp_path):
    validator = Draft202012Validator(build_json_schema())
    forms = list_forms(tmp_path, {"m": 5}, {"m": [6]})
    for scenarios in (*forms, {"a": {"m": 5}}, {"file": "a.xlsx", "sheet": "b"}, 3):
        config = {"studies": {"a": {"kind": "estimators", "scenarios": scenarios}}}
        assert validator.is_valid(config) == (scenarios != 3)
