"""Size, type I error rate and power under declared and default null hypotheses."""

import numpy as np
import pytest
from scipy.stats import norm

from simstat.core.errors import SimstatError
from simstat.figures.defaults import build_default_figures
from simstat.report.tables.builder import TableBuilder
from simstat.studies.custom.report import common_successes, figures, tables
from simstat.studies.custom.report.view import ResultsView
from simstat.study_results.hypothesis import POWER, SIZE, TYPE_I_ERROR, UNKNOWN

DATA_CODE = """
import numpy as np
from scipy.special import ndtr
def generate(rng, delta, size, n=25): return rng.normal(delta, n**-0.5, size)
"""
TRUTH_CODE = DATA_CODE + "def truth(delta): return delta\n"
WALD = "def wald(data): return {'estimate': data, 'se': 0.2}\n"
EQUIVALENCE = "def tost(data): return {'p': ndtr((abs(data) - 0.7) / 0.2)}\n"
ONE_SIDED_P = "def one_sided(data): return {'p': ndtr(-data / 0.2)}\n"
TWO_TESTS = """
def valid(data, n=25): return {'p': 2 * ndtr(-abs(data) * n**0.5)}
def liberal(data, rng, n=25):
    p = 2 * ndtr(-1.53 * abs(data) * n**0.5)
    return {'p': np.where(rng.random(len(p)) < 0.02, np.nan, p)}
"""


@pytest.fixture
def rate_study(custom_study):
    def run_rate_study(code, delta, base_code=TRUTH_CODE, **settings):
        defaults = {"factors": {"delta": delta}, "batch": True, "replications": 2000}
        return custom_study(code, base_code, **defaults | settings)

    return run_rate_study


def classify_rates(results):
    return results.hypothesis.classify_rates(results.select_rows("rejection_rate")).tolist()


def build_table(results, name):
    builder = TableBuilder(results, tables)
    return builder.build_table(next(spec for spec in builder.default_specs if spec.name == name))


def list_flagged_methods(table):
    methods = next(column for column in table.columns if column.headers == ("Method",))
    return {
        method.text
        for column in table.columns
        for method, cell in zip(methods.cells, column.cells, strict=True)
        if "wrong-size" in cell.flags
    }


@pytest.mark.parametrize(
    ("region", "deltas", "acceptance_limits"),
    [
        ({"at_most": 0.1}, [-0.1, 0.1, 0.5], (0.1, np.inf)),
        ({"at_least": 0.1}, [0.3, 0.1, -0.3], (-np.inf, 0.1)),
        ({"outside": [-0.7, 0.7]}, [0.9, -0.7, 0], (-0.7, 0.7)),
    ],
)
def test_rates_from_se_match_the_exact_test_of_the_region(
    rate_study, region, deltas, acceptance_limits
):
    results = rate_study(WALD, deltas, null_region=region)
    assert classify_rates(results) == [TYPE_I_ERROR, SIZE, POWER]
    limits = np.add(acceptance_limits, np.array([0.2, -0.2]) * norm.ppf(0.95))
    expected = np.diff(norm.cdf(limits[:, None], deltas, 0.2), axis=0)[0]
    errors = results.select_rows("rejection_rate")["estimate"] - expected
    assert (abs(errors) < 4 * np.sqrt(expected * (1 - expected) / 2000)).all()
    assert {"size", "power", "type_i_error"} <= figures._select_figure_rows(
        ResultsView(results)
    ).keys()


def test_equivalence_test_is_unclassified_until_its_null_is_declared(rate_study):
    for deltas in ([0], [0, 0.7]):
        results = rate_study(EQUIVALENCE, deltas)
        assert results.hypothesis.basis == "contradicted"
        assert set(classify_rates(results)) == {UNKNOWN}
    results = rate_study(EQUIVALENCE, [0, 0.7], null_region={"outside": [-0.7, 0.7]})
    assert classify_rates(results) == [POWER, SIZE]


def test_rate_inside_a_one_sided_null_is_never_a_power(rate_study):
    interval = "def bound(data): return {'estimate': data, 'lower': data - 0.329}\n"
    deltas = [-0.5, 0, 0.5]
    assert classify_rates(rate_study(interval, deltas)) == [TYPE_I_ERROR, SIZE, POWER]
    assert classify_rates(rate_study(ONE_SIDED_P, deltas)) == [UNKNOWN] * 3
    assert classify_rates(rate_study(ONE_SIDED_P, deltas, null_value=0)) == [UNKNOWN, SIZE, POWER]


def test_main_table_has_size_and_power_for_a_declared_null_value(rate_study):
    table = build_table(rate_study(WALD, [0, 0.5], null_value=0), "main")
    assert {("Size (%)",), ("Power (%)",)} <= {column.headers for column in table.columns}


def test_wrong_size_is_flagged_wherever_power_is_shown(rate_study):
    assert rate_study(TWO_TESTS, [0, 0.5], DATA_CODE).hypothesis.basis == "no truth"
    results = rate_study(TWO_TESTS, [0, 0.5], DATA_CODE, null_scenarios={"delta": 0})
    assert classify_rates(results) == [SIZE, SIZE, POWER, POWER]
    assert list_flagged_methods(build_table(results, "main")) == {"liberal"}
    assert list_flagged_methods(build_table(results, "common")) == {"liberal"}
    ranks = common_successes.rank_methods(ResultsView(results)).query("delta > 0")
    assert ranks.dropna()[["method", "Rank"]].values.tolist() == [["valid", 1]]
    lollipop = next(f for f in build_default_figures(results, figures) if f.name == "lollipop")
    assert "too large for liberal" in lollipop.key


def test_wrong_size_is_flagged_in_the_solutions(rate_study):
    solve = {"for": "n", "between": [10, 100], "measure": "rejection_rate", "target": 0.8}
    results = rate_study(TWO_TESTS, [0, 0.5], solve=solve | {"whole": False})
    assert list_flagged_methods(build_table(results, "main")) == {"liberal"}
    keys = {figure.name: figure.key for figure in build_default_figures(results, figures)}
    assert all("too large for liberal" in keys[name] for name in ("curve", "answers"))


def test_power_is_flagged_only_where_its_own_null_scenario_fails(rate_study):
    code = "def fixed_se(data): return {'estimate': data, 'se': 0.2}\n"
    results = rate_study(code, None, factors={"delta": [0, 0.5], "n": [10, 25]})
    rates = results.select_rows("rejection_rate")
    assert results.hypothesis.mask_wrong_size(rates).tolist() == (rates["n"] == 10).tolist()


def test_estimates_take_a_null_region_and_null_scenarios(study, file_writer):
    rows = (f"{d},{d + e},1" for d in (0, 3) for e in norm.ppf((np.arange(200) + 0.5) / 200))
    file_writer("results.csv", "\n".join(["delta,estimate,se", *rows]))
    results = study(
        kind="estimates", data={"file": "results.csv"}, factors=["delta"],
        null_region={"at_most": 0}, null_scenarios={"delta": 0},
    )  # fmt: skip
    assert classify_rates(results) == [SIZE, POWER]
    rates = results.select_rows("rejection_rate")["estimate"]
    np.testing.assert_allclose(rates, [0.05, norm.cdf(3 - norm.ppf(0.95))], atol=1 / 200)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"null_region": {"at_most": 0, "at_least": 1}}, "exactly one of"),
        ({"null_region": {"outside": [1, -1]}}, "lower margin first"),
        ({"null_region": {"at_most": 0}, "null_value": 0}, "replaces null_value"),
        ({"null_scenarios": {"detla": 0}}, "'detla' is not a factor"),
        ({"null_scenarios": {"delta": "zero"}}, "delta has no level 'zero'"),
    ],
)
def test_invalid_null_hypothesis_is_refused(rate_study, settings, message):
    with pytest.raises(SimstatError, match=message):
        rate_study(WALD, [0, 1], **settings)
