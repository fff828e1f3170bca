import pandas as pd
import pytest

from simstat.commands.check import check_config
from simstat.core.errors import SimstatError
from simstat.core.number_format import format_level
from simstat.usercode.error_locations import format_label_suffix
from simstat.workflow.run_summary import RunSummary

CODE = """\
def generate(rng, n):
    return rng.normal(size=n)
def truth():
    return 0
def z_interval(data):
    return {"estimate": data.mean(), "se": 1}
def t_interval(data):
    return {"estimate": dta.mean(), "se": 1}
"""
CONFIG = "studies: {s: {kind: custom, replications: 20, factors: {n: [5, 6]}, %s}}\n"
VALUE = """'{{ value("coverage", method="t_interval", n=5) }}'"""
CAUSE = "study.py, line 8: NameError: name 'dta' is not defined"


@pytest.mark.parametrize(
    "config",
    [
        CONFIG % f"finding: {VALUE}",
        CONFIG % "report: [table: main]" + f"text: {VALUE}",
        CONFIG % "report: [table: {name: t, measures: [coverage], where: {method: t_interval}}]",
    ],
)
def test_exception_precedes_the_error_of_a_report_entry(report_factory, config):
    with pytest.raises(SimstatError) as caught:
        report_factory(config, **{"study.py": CODE})
    first_line, *_, last_line = str(caught.value).splitlines()
    assert first_line.startswith("t_interval failed in 20 of 20") and first_line.endswith(CAUSE)
    assert last_line.startswith("config.yaml") and "Did you mean" not in last_line


def test_figure_of_a_broken_method_reports_the_exception(report_factory, tmp_path):
    entry = "report: [figure: {measure: coverage, where: {method: t_interval}}]"
    report_factory(CONFIG % entry, **{"study.py": CODE})
    assert (
        CAUSE
        in RunSummary.from_directories(tmp_path.glob("results/stages/*/studies/s/results")).notes[0]
    )


def test_check_reports_the_current_line_before_and_after_a_run(
    plan_factory, tables_factory, tmp_path
):
    def get_first_line():
        with pytest.raises(SimstatError, match="do not work: t_interval in s") as caught:
            check_config(tmp_path / "config.yaml", 1)
        return str(caught.value).splitlines()[0]

    plan_factory(CONFIG % "", **{"study.py": CODE})
    assert get_first_line().endswith(CAUSE)
    tables_factory(CONFIG % "")
    assert get_first_line().endswith(CAUSE)
    (tmp_path / "study.py").write_text("# A comment.\n" + CODE)
    assert get_first_line().endswith(CAUSE.replace("line 8", "line 9"))


def test_partial_failures_give_their_count_and_reason(tables_factory, tmp_path):
    code = CODE.replace(
        '    return {"estimate": dta',
        "    if len(data) == 6 and data[0] > 0.5: raise ValueError(f'diverged at {data[0]}')\n"
        '    return {"estimate": data',
    )
    files = tables_factory(CONFIG % "", **{"study.py": code})
    (tmp_path / "s.parquet").write_bytes(files["replications/s.parquet"])
    count = pd.read_parquet(tmp_path / "s.parquet")["failure"].count()
    expected = (
        f"t_interval failed in {count} of 20 replications at n = 6: ValueError: diverged at …"
    )
    checked = RunSummary.from_directories(tmp_path.glob("results/stages/*/studies/s/results"))
    assert 1 < count < 20 and checked.notes == [f"s: {expected}"]
    output = check_config(tmp_path / "config.yaml", 1)
    assert output.startswith("config.yaml is valid.") and expected in output


def test_check_accepts_a_method_that_omits_an_estimand(plan_factory, tmp_path):
    code = "def generate(rng): return rng.normal()\ndef m(data): return {'a': {'estimate': data}, "
    config = "studies: {s: {kind: custom, replications: 5}}"
    plan_factory(config, **{"study.py": code + "'b': {'estimate': float('nan')}}"})
    assert "Forecast" in check_config(tmp_path / "config.yaml", 1)


def test_levels_are_formatted_as_in_the_report():
    assert format_label_suffix({"condition": 1e13, "sd": 1.0, "df": None}) == (
        f" at condition = {format_level(1e13)}, sd = 1"
    )
