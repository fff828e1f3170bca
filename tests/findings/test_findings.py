"""The findings of studies whose correct conclusions are known."""

import json
import re
from dataclasses import replace
from html import unescape
from textwrap import dedent

import numpy as np
import pandas as pd
import pytest

import simstat
from simstat.findings.section import split_sentences
from simstat.report.tables.auxiliary import add_source_measures
from simstat.studies import registry

MEAN_CODE = """
import numpy as np
def generate(rng, size, n=20, mu=0, sd=1): return rng.normal(mu, sd, (size, n))
def truth(mu=0): return mu
def z(data): return {"estimate": data.mean(1), "se": data.std(1, ddof=1) / data.shape[1] ** 0.5}
def t(data): return {**z(data), "df": data.shape[1] - 1}
"""
PROPORTION_CODE = """
import numpy as np
from scipy.special import betaincinv
def generate(rng, size, n, p): return rng.binomial(n, p, size)
def truth(p): return p
def _around(centre, half): return {"lower": centre - half, "upper": centre + half}
def wald(data, n): return _around(data / n, 1.96 * np.sqrt(data * (n - data) / n**3))
def wilson(data, n):
    half = 1.96 * np.sqrt(data * (n - data) / n + 0.96)
    return _around((data + 1.92) / (n + 3.84), half / (n + 3.84))
def clopper_pearson(data, n):
    lower, upper = betaincinv(data, n - data + 1, 0.025), betaincinv(data + 1, n - data, 0.975)
    return {"lower": np.where(data > 0, lower, 0), "upper": np.where(data < n, upper, 1)}
"""
TWO_SAMPLE_CODE = """
import numpy as np
from scipy.special import stdtr
def generate(rng, size, sd2, shift, n=10):
    return {"x": rng.normal(0, 1, (size, 3 * n)), "y": rng.normal(shift, sd2, (size, n))}
def _test(data, variance, df):
    return {"p": 2 * stdtr(df, -abs(data["y"].mean(1) - data["x"].mean(1)) / variance**0.5)}
def student(data, n=10):
    pooled = (3 * data["x"].var(1) + data["y"].var(1)) * n / (4 * n - 2)
    return _test(data, pooled * 4 / (3 * n), 4 * n - 2)
def welch(data, n=10):
    a, b = data["x"].var(1, ddof=1) / (3 * n), data["y"].var(1, ddof=1) / n
    return _test(data, a + b, (a + b) ** 2 / (a**2 / (3 * n - 1) + b**2 / (n - 1)))
"""
TRUTH_CODE = "def truth(shift): return shift\n"
SINE_SETTINGS = {
    "kind": "bias_variance",
    "function": "sin(2 * pi * x)",
    "x_range": [0, 1],
    "design": "random",
}


def build_study_section(results):
    kind_package = registry.get_kind_package(
        registry.find_study_model(results.cells[0].settings["kind"])
    )
    return registry.import_kind_module(kind_package, "report").build_section(results)


def join_findings(section):
    return " ".join(finding.text for finding in section.findings)


def join_setup(section):
    return " ".join(s.text for _, paragraph in section.setup for s in split_sentences(paragraph))


@pytest.fixture
def section_factory(study):
    return lambda *args, **settings: build_study_section(study(*args, **settings))


@pytest.fixture
def custom_section_factory(section_factory, tmp_path):
    def run_custom_study(*code, **settings):
        (tmp_path / "study.py").write_text("".join(map(dedent, code)))
        return section_factory({"kind": "custom", "batch": True, **settings})

    return run_custom_study


SURVIVOR_BIAS_CODE = """
def picky(data):  # gives up on the hard data sets
    easy = abs(data.mean(1)) < 0.15
    return {**t(data), "estimate": np.where(easy, data.mean(1), np.nan)}
def narrow(data): return {**t(data), "estimate": 1.5 * data.mean(1)}
def wide(data): return {**t(data), "se": 3 * t(data)["se"]}
"""


# Targets


@pytest.mark.parametrize(
    ("distribution", "method", "expected"),
    [
        ("normal", "var_mle", "1/m variance is too low on average: in theory its bias is −σ²/m."),
        ("exponential", "var_min_mse", "its bias is −2σ²/(m + 1)."),
        ({"name": "uniform", "low": 2, "high": 5}, "max", "its bias is −θ/(m + 1)"),
        ("normal", "sd", "its bias is σ(c₄ − 1)"),
        ("exponential", "rate", "too high on average: in theory its bias is λ/(m − 1)"),
    ],
)
def test_closed_form_is_stated_even_if_run_cannot_resolve_it(
    section_factory, distribution, method, expected
):
    section = section_factory(
        kind="estimators", distribution=distribution, m=[50, 500], methods=[method]
    )
    assert expected in section.headline and "No bias" not in section.headline


def test_pooling_detects_bias_insignificant_in_single_cells(custom_section_factory):
    code = "def f(data): return data.mean(1) + 0.012"
    section = custom_section_factory(
        MEAN_CODE, code, methods=["f"], factors={"mu": list(range(30))}, replications=400
    )
    assert re.match("f is too high on average .*taken together; at worst", section.headline)


def test_cells_sharing_data_are_not_pooled_as_independent(custom_section_factory):
    code = """
        def f(data, idle):  # 1.7 MCSEs too high, in every scenario
            return data.mean(1) - data.mean() + 1.7 * data.mean(1).std() / len(data) ** 0.5
        """
    section = custom_section_factory(
        MEAN_CODE, code, methods=["f"], factors={"idle": list(range(12))}, replications=400
    )
    assert section.headline.startswith("No bias is detected for f: allowing for simulation error")


def test_bound_on_an_undetected_bias_includes_zero(custom_section_factory):
    code = "def f(data): return data.mean(1) - data.mean() + 2.3 * data.mean(1).std() / 20"
    section = custom_section_factory(MEAN_CODE, code, methods=["f"], replications=400)
    assert re.match(r"No bias is detected for f: .* between 0 and 0\.0", section.headline)


def test_many_unbiased_estimands_show_no_bias(custom_section_factory):
    code = """
        def generate(rng, size): return rng.normal(size=(size, 100))
        def truth(): return {f"b{j}": 0 for j in range(100)}
        def f(data): return {f"b{j}": {"estimate": data[:, j]} for j in range(100)}
        """
    section = custom_section_factory(code, replications=100)
    assert "No bias is detected for f:" in section.headline
    assert "evidence" not in join_findings(section)


def test_unstable_row_enters_worst_case_by_its_median(custom_section_factory):
    code = """
        def f(data, offset):
            return data.mean(1) + offset - 1e5 * (offset < 0) * (np.arange(len(data)) == 7)
        """
    section = custom_section_factory(
        MEAN_CODE, code, methods=["f"], factors={"offset": [0, 1, -18]}
    )
    assert section.headline.startswith(
        "f is biased at offset = 1; at worst, at offset = −18, its median error is −18 and its "
        "bias is unstable."
    )
    assert re.search(
        r"largest MCSE of the bias was [\d.]+ \(leaving out results at offset = −18, where the "
        "estimate is unstable",
        join_setup(section),
    )


def test_worst_case_has_full_location_and_its_own_count(custom_section_factory):
    code = """
        def truth(): return {"a": 0, "b": 0}
        def f(data, n, sd):
            fit, is_lost = t(data), (np.arange(len(data)) % 9 == 0) & (n == 10)
            scale = {(50, 1): 0.53, (10, 1): 0.7}.get((n, sd), 1)
            return {"a": fit, "b": {**fit, "se": np.where(is_lost, np.nan, scale * fit["se"])}}
        """
    section = custom_section_factory(
        MEAN_CODE, code, methods=["f"], factors={"n": [10, 50], "sd": [1, 2]}
    )
    assert re.fullmatch(
        r"f undercovers for b at SD = 1; at worst, for b at n = 50 and SD = 1, its 95% intervals "
        r"hold the truth \d+% of the time\.",
        section.findings[0].text,
    )
    assert "for b at n = 10 and SD = 1 rests on 888 of 1,000 replications" in join_setup(section)


def test_denominator_omits_excluded_scenario(custom_section_factory):
    code = "def f(data, k): return data.mean(1) + (k in (0, 1, 3, 4))"
    section = custom_section_factory(
        MEAN_CODE, code, methods=["f", "t"], factors={"k": list(range(6))},
        exclude=[{"method": "f", "k": 5}], replications=100,
    )  # fmt: skip
    assert "f is too high on average in 4 of 5 scenarios" in section.headline


def test_null_count_includes_every_true_null(custom_section_factory):
    code = """
        def generate(rng, size): return rng.random((size, 12))
        def truth(): return {f"b{j}": 0 for j in range(12)}
        def f(data): return {f"b{j}": {"p": data[:, j] / (4 if j < 7 else 1)} for j in range(12)}
        """
    assert "too often in 7 of 12 null cases" in custom_section_factory(code, null_value=0).headline


def test_conservative_method_is_recommended_over_undercovering_one(custom_section_factory):
    section = custom_section_factory(
        PROPORTION_CODE, factors={"n": [10, 100], "p": [0.02, 0.1, 0.5]}, replications=4000
    )
    assert re.match("For intervals, use clopper_pearson: .* wald undercovers", section.headline)
    assert "clopper_pearson covers more often than promised" in join_findings(section)


def test_closest_method_is_named_if_all_undercover(custom_section_factory):
    narrow = "def narrow(data): return {**z(data), 'se': 0.7 * z(data)['se']}"
    section = custom_section_factory(
        MEAN_CODE, narrow, methods=["z", "narrow"], factors={"n": [4, 400]}
    )
    assert "No method keeps its coverage at 95% everywhere; z comes closest" in section.headline


def test_calibrated_method_is_preferred_to_gross_overcoverage(custom_section_factory):
    section = custom_section_factory(MEAN_CODE, SURVIVOR_BIAS_CODE, methods=["wide", "narrow", "t"])
    assert section.headline.startswith("For intervals, use t: its coverage is")


def test_bias_causing_undercoverage_is_first(custom_section_factory):
    code = "def off(data): return {**z(data), 'estimate': data.mean(1) + 0.3}"
    section = custom_section_factory(MEAN_CODE, code, methods=["z", "off"], factors={"n": [4, 40]})
    assert section.headline.startswith("off is too high on average in both scenarios")


def test_biases_on_different_scales_are_compared_in_sds(section_factory, tmp_path):
    noise = np.random.default_rng(1).normal(size=300)
    big = pd.DataFrame({"term": "big", "truth": 1e6, "estimate": 1e6 + 400 + 1000 * noise})
    small = pd.DataFrame({"term": "small", "truth": 0.01, "estimate": 0.02 + 0.001 * noise})
    pd.concat([big, small]).to_csv(tmp_path / "e.csv", index=False)
    columns = {"estimate": "estimate", "estimand": "term"}
    finding = section_factory(
        kind="estimates", data={"file": "e.csv"}, columns=columns, truth="truth"
    ).headline
    assert "at worst for its spread, for small, its bias is 0.0" in finding


# Tests of hypotheses


@pytest.mark.parametrize("truth_code", [TRUTH_CODE, ""])
def test_power_excludes_tests_with_wrong_size(custom_section_factory, truth_code):
    section = custom_section_factory(
        TWO_SAMPLE_CODE, truth_code, factors={"sd2": [1, 3], "shift": [0, 1, 2]}
    )
    assert "use welch" in section.headline
    assert "student rejects a true null too often at sd2 = 3 and shift = 0" in section.headline
    assert ("at shift = 0; set null_scenarios" in section.headline) == (not truth_code)
    assert re.search(
        r"The power is .*\(leaving out student at sd2 = 3, where the test rejects",
        join_findings(section),
    )


def test_equivalence_power_is_not_called_size(custom_section_factory):
    code = """
        from scipy.special import ndtr
        def f(data): return {"p": ndtr((abs(data.mean(1)) - 0.8) * 20**0.5)}
        """
    settings = {"methods": ["f"], "factors": {"mu": [0, 0.8]}}
    undeclared = custom_section_factory(MEAN_CODE, code, **settings)
    assert "neither size nor power: set null_region" in undeclared.headline
    assert "too often" not in join_findings(undeclared)
    declared = custom_section_factory(
        MEAN_CODE, code, **settings, null_region={"outside": [-0.8, 0.8]}
    )
    assert re.search(r"The power of f is 9\d(\.\d)?% at mu = 0\.", declared.headline)


def test_type_i_error_rate_is_not_called_power(custom_section_factory):
    section = custom_section_factory(
        MEAN_CODE, methods=["t"], factors={"mu": [-0.5, 0, 0.6]}, null_region={"at_most": 0}
    )
    text = join_findings(section)
    assert re.search(r"The power of t is [78]\d(\.\d)?% at mu = 0.6", text)
    assert "the type I error rate lies between" in text


def test_solve_reports_minimum_n_and_flags_wrong_size(custom_section_factory):
    solve = {"for": "n", "between": [5, 200], "measure": "rejection_rate", "target": 0.8}
    section = custom_section_factory(
        TWO_SAMPLE_CODE,
        TRUTH_CODE,
        factors={"sd2": 3, "shift": [0, 0.1, 2]},
        solve=solve,
        replications=3000,
    )
    welch, student = (f.text for f in section.findings if "reaches" in f.text)
    assert re.match(r"The power of welch reaches 80% with n = 2\d.* at shift = 2\.", welch)
    assert "but it rejects a true null too often" in student
    assert "at shift = 0.1 stays below 80% for n from 5 to 200" in section.headline


def test_non_monotone_power_gives_both_sample_sizes(custom_section_factory):
    code = """
        from scipy.special import bdtrc
        def generate(rng, size, n): return rng.binomial(n, 0.2, size)
        def exact(data, n): return {"p": bdtrc(data - 1, n, 0.05)}
        """
    solve = {"for": "n", "between": [10, 80], "measure": "rejection_rate", "target": 0.8}
    headline = custom_section_factory(
        code, solve=solve, replications=200_000, block=50_000
    ).headline
    assert "reaches 80% with n = 33" in headline
    assert "not monotone in n: it first meets the target at n = 27, but stays there" in headline


# Rankings


def test_paired_difference_decides_without_reference(custom_section_factory):
    code = "def near(data): return data[:, :-2].mean(1)"
    section = custom_section_factory(MEAN_CODE, code, methods=["t", "near"], replications=1000)
    assert "t has a lower mean squared error than near" in join_findings(section)


def test_median_beats_mean_on_cauchy_data(section_factory):
    settings = {"kind": "estimators", "distribution": ["normal", "cauchy"], "m": [5, 21, 81]}
    section = section_factory(settings, methods=["mean", "median"], replications=2000)
    assert "median on normal data, and a higher median absolute error on Cauchy" in section.headline
    assert "medians are used on Cauchy data" in section.headline
    assert "sample mean shrinks like 1/m on normal data." in join_findings(section).replace(
        " and the sample median", ""
    )


def test_survivor_biased_method_is_flagged_and_never_wins(custom_section_factory):
    section = custom_section_factory(
        MEAN_CODE, SURVIVOR_BIAS_CODE, methods=["picky", "narrow", "t"]
    )
    text = join_findings(section)
    assert "For intervals, use t:" in text and "picky has" not in text
    assert re.search(r"t has a lower mean squared [^(]*\(leaving out picky, where the method", text)
    assert re.search(r"picky covers more [^(]*\(from only \d+ of 1,000 replications", text)
    assert "picky failed in" in section.headline


def test_beaten_method_is_named_when_others_tie(custom_section_factory):
    code = """
        def left(data): return data[:, 1:].mean(1)
        def right(data): return data[:, :-1].mean(1)
        def poor(data): return data[:, :2].mean(1)
        """
    text = join_findings(custom_section_factory(MEAN_CODE, code, methods=["left", "right", "poor"]))
    assert "No clear difference in mean squared error is found between left and right" in text
    assert "poor has a clearly worse mean squared error" in text


def test_identical_methods_are_reported_without_winner(custom_section_factory):
    code = "def same(data): return t(data)"
    section = custom_section_factory(MEAN_CODE, code, methods=["t", "same"])
    assert re.search("(t and same|same and t) give identical results", section.headline)
    assert not re.search("lower|difference", join_findings(section))


def test_dominant_factor_is_given_by_method(custom_section_factory):
    code = """
        def first(data, a, b): return data.mean(1) + a
        def second(data, a, b): return data.mean(1) + b
        """
    section = custom_section_factory(
        MEAN_CODE, code, methods=["first", "second"], factors={"a": [0, 1], "b": [0, 1]}
    )
    for method, factor in (("first", "a"), ("second", "b")):
        assert f"of {method} depends mostly on {factor}, which explains 100%" in join_findings(
            section
        )


# Failures and set-up


def test_errors_differing_only_in_numbers_share_one_reason(study, tmp_path):
    (tmp_path / "study.py").write_text(
        "def generate(rng): return rng.random()\n"
        "def f(data):\n    if data > 0.5: raise ValueError(f'{data} is too large')\n    return data"
    )
    results = study(kind="custom", replications=400)
    assert len(results.details["failures"]) == 1
    assert "with “ValueError: … is too large”" in build_study_section(results).headline


def test_failure_reason_belongs_to_the_named_cell(study, tmp_path):
    (tmp_path / "study.py").write_text(
        "def generate(rng, n): return rng.random()\n"
        "def f(data, n):\n"
        "    if data < (0.5 if n == 1 else 0.3): raise ValueError('few' if n == 1 else 'many')\n"
        "    return data"
    )
    finding = build_study_section(study(kind="custom", factors={"n": [1, 2, 3, 4]})).headline
    assert re.search(
        r"at worst, at n = 1, \d+% of replications failed, with “ValueError: few”", finding
    )


def test_infinite_intervals_are_reported(custom_section_factory):
    code = """
        def f(data):
            reach = np.where(np.arange(len(data)) % 4, 0.5, np.inf)
            return {"lower": data.mean(1) - 0.5, "upper": data.mean(1) + reach}
        """
    section = custom_section_factory(MEAN_CODE, code, methods=["f"], replications=40)
    assert "The share of infinite intervals for f is 25%." in section.headline


def test_instability_quotes_no_share(custom_section_factory):
    code = """
        del truth
        def f(data): return data.mean(1) + 1e4 * (np.arange(len(data)) == 7)
        """
    headline = custom_section_factory(MEAN_CODE, code, methods=["f"], replications=500).headline
    assert "of f is unstable" in headline and "%" not in headline


def test_scenario_name_is_no_factor(custom_section_factory):
    scenarios = [{"scenario": "small", "n": 4, "sd": 1}, {"scenario": "large", "n": 400, "sd": 2}]
    section = custom_section_factory(
        MEAN_CODE, methods=["z"], scenarios=scenarios, factors={"mu": [0, 1]}
    )
    setup = join_setup(section)
    assert "small (n = 4, SD = 1) and large (n = 400, SD = 2)" in setup
    assert "run at every level of mu" in setup and "combinations" not in setup
    assert section.headline.startswith("z undercovers in scenario small; at worst, in scenario")


def test_sentences_use_user_labels(section_factory):
    labels = {"var_mle": "Plug-in variance", "m": "Sample size"}
    finding = section_factory(
        kind="estimators", m=[2, 5], methods=["var_mle"], labels=labels
    ).headline
    assert finding.startswith("Plug-in variance is too low") and "at Sample size = 5" in finding


def test_user_measure_name_is_not_capitalised_in_headings(study, tmp_path):
    code = "def mid_point(estimate): return np.median(estimate)"
    (tmp_path / "study.py").write_text(MEAN_CODE + code)
    settings = {"kind": "custom", "batch": True, "methods": ["t"], "measures": ["mid_point"]}
    results = study(settings, replications=40)
    for labels in (
        results.display_labels,
        add_source_measures(results, "results", {}).display_labels,
    ):
        assert (
            labels.format_measure_heading("mid_point"),
            labels.format_measure_heading("bias"),
        ) == ("mid_point", "Bias")


# Regression


def test_choice_is_the_most_frequent_level_with_its_share(study):
    results = study(
        SINE_SETTINGS, kind="cross_validation", n=40, noise_sd=0.3, criteria=["bic"],
        methods={"polynomial": {"degree": {"from": 0, "to": 9}}}, replications=200,
    )  # fmt: skip
    section = build_study_section(results)
    share = results.details["choices"].query("rule == 'min' and level == 3")["share"].item()
    assert f"most often picks degree 3 ({share:.0%} of data sets)" in section.headline
    assert "BIC most often picks degree 3" in join_findings(section)
    assert results.get_measure("degree_min").label.startswith("mean degree chosen")


def test_cv_error_is_furthest_off_at_the_worst_level(section_factory):
    section = section_factory(
        SINE_SETTINGS, kind="cross_validation", n=60, noise_sd=1, replications=200,
        methods={"polynomial": {"degree": [3, 30]}},
    )  # fmt: skip
    assert re.search(r"at worst, as a ratio, [^:]* \(degree 30\) is", join_findings(section))


def test_fold_sweep_reports_cv_estimation_error(section_factory):
    settings = {"kind": "cross_validation", "n": 60, "p": 15, "noise_sd": 2, "methods": ["ols"]}
    headline = section_factory(settings, folds=[2, 5, "loo"], replications=200).headline
    values = re.search(r"overstate.* at 2 folds is ([\d.]+) where [a-z ]* is (\d+\.\d+)", headline)
    # Least squares on n rows has a test error of σ²(1 + 1/n)(n − 2)/(n − p − 2).
    expected = [4 * (1 + 1 / n) * (n - 2) / (n - 17) for n in (30, 60)]
    assert [*map(float, values.groups())] == pytest.approx(expected, rel=0.08)


def test_rounding_errors_are_not_compared(section_factory):
    section = section_factory(
        kind="cross_validation", n=30, p=3, noise_sd=0, methods=["ols"], replications=20
    )
    assert (
        join_findings(section) == "Least squares fits exactly: the CV error is only rounding error."
    )


def test_no_fit_beats_the_constant_on_simulated_noise(section_factory):
    section = section_factory(kind="cross_validation", n=30, p=3, coefficients=[0], replications=30)
    assert section.headline.startswith("No fit clearly beats a constant prediction")
    assert not re.search("lower|larger", join_findings(section))


@pytest.mark.parametrize(
    ("noise_sd", "expected"),
    [(1, "No fit clearly beats a constant"), (0, "The response y is constant")],
)
def test_table_without_signal_has_no_winner(section_factory, tmp_path, noise_sd, expected):
    values = np.random.default_rng(0).normal(size=(80, 4)) * [1, 1, 1, noise_sd] + 0.1
    pd.DataFrame(values, columns=[*"abcy"]).to_csv(tmp_path / "t.csv", index=False)
    section = section_factory(kind="cross_validation", data={"file": "t.csv", "response": "y"})
    assert section.headline.startswith(expected)
    assert not re.search("lower|larger", join_findings(section))


@pytest.mark.parametrize(
    "settings",
    [
        {"function": "exp(x)", "design": "fixed"},
        {"function": "x1 + x2^2", "p": 2, "design": "random"},
    ],
)
def test_constant_error_is_that_of_averaging_every_neighbour(study, settings):
    results = study(
        settings, kind="bias_variance", n=5, methods={"knn": {"k": 5}}, replications=2000
    )
    row = results.select_rows("test_error").iloc[0]
    (error,) = results.details["constant_fit"]["estimate"]
    assert abs(error - row["estimate"]) < 4 * row["mcse"]
    assert "No fit clearly beats a constant prediction" in build_study_section(results).headline


@pytest.mark.parametrize(
    ("settings", "location", "expected_error"),
    [
        ({"kind": "priors", "noise_sd": [0.1, 5], "methods": ["ols"]}, "SD = 5", 2 * 0.5**2),
        ({"kind": "logistic", "coefficients": [[0], [3]], "methods": ["firth"]}, "[0]", np.log(2)),
    ],
)
def test_constant_caveat_names_its_scenario(study, settings, location, expected_error):
    results = study(settings, n=30, p=2, replications=60)
    assert results.details["constant_fit"]["estimate"][0] == pytest.approx(expected_error)
    headline = build_study_section(results).headline
    assert re.search(rf"beats a constant prediction in [\w =]*{re.escape(location)}", headline)


def test_setup_of_user_model_has_no_objective_or_scaling(section_factory, tmp_path):
    (tmp_path / "model.py").write_text(
        "class Mean:\n"
        "    def __init__(self, **settings): pass\n"
        "    def fit(self, x, y):\n        self.mean = y.mean()\n        return self\n"
        "    def predict(self, x): return 0 * x[:, 0] + self.mean\n"
    )
    methods = {"mine": {"model": "model.py:Mean", "lambda": 1}}
    section = section_factory(kind="cross_validation", methods=methods, replications=3)
    assert "scaled inside" not in join_setup(section)
    assert not any("lambda" in formula.latex for formula in section.formulas)


def test_collinear_predictors_are_named(section_factory, tmp_path):
    rng = np.random.default_rng(0)
    a, b, c = rng.normal(size=(3, 300))
    table = pd.DataFrame(
        {"a": a, "b": b, "gap": a - b, "c": c, "y": a - b > rng.logistic(size=300)}
    )
    table.to_csv(tmp_path / "t.csv", index=False)
    data = {"file": "t.csv", "response": "y"}
    section = section_factory(kind="logistic", data=data, methods={"ridge": {"lambda": 0.001}})
    assert "The predictors a, b and gap are collinear" in section.headline
    assert "no effect is detected for c." in join_findings(section)
    section = section_factory(
        kind="cross_validation", data={**data, "response": "c"}, methods=["ols"]
    )
    assert "The predictors a, b and gap are collinear" in join_findings(section)


def test_constant_wins_on_two_noiseless_points(study):
    results = study(
        kind="bias_variance", function="sin(pi * x)", x_range=[-1, 1], design="random", n=2,
        noise_sd=0, methods={"polynomial": {"degree": [0, 1]}}, replications=5000,
    )  # fmt: skip
    assert "unstable" not in set(results.table["verdict"])
    headline = build_study_section(results).headline
    values = re.search(r"with degree 0: ([\d.]+), against ([\d.]+) with degree 1", headline)
    # Abu-Mostafa et al., Learning from Data, example 2.8.
    assert [*map(float, values.groups())] == pytest.approx([0.75, 1.9], rel=0.06)


def test_converged_descent_needs_no_more_steps(section_factory):
    methods = {"gradient_descent": {"iterations": [1, 10, 300]}}
    section = section_factory(kind="logistic", n=150, p=2, methods=methods, replications=40)
    assert "has converged within 300 steps" in section.headline
    assert "larger" not in join_findings(section)


def test_ridge_and_lasso_tie_on_hitters(section_factory, reference):
    data = {"file": str(reference / "islr" / "Hitters.csv"), "response": "Salary"}
    section = section_factory(kind="cross_validation", data=data, methods=["ridge", "lasso"])
    assert section.headline.startswith("No clear difference in CV error is found between ridge and")


def test_heart_data_predictors_match_published_fit(section_factory, reference):
    names = ["sbp", "tobacco", "ldl", "famhist", "obesity", "alcohol", "age"]
    data = {"file": str(reference / "esl" / "SAheart.data"), "response": "chd", "predictors": names}
    text = join_findings(section_factory(kind="logistic", data=data))
    # The Elements of Statistical Learning, table 4.2: famhist has 0.939, and sbp a z of 1.0.
    assert "age, famhist=Present, ldl and tobacco matter" in text
    assert "2.56 with famhist=Present" in text and "detected for sbp, obesity or alcohol" in text


def test_best_degree_is_reported_per_n_with_boundary_warning(section_factory):
    methods = {"polynomial": {"degree": [1, 3, 9]}}
    section = section_factory(SINE_SETTINGS, n=[15, 30, 1000], methods=methods, replications=200)
    assert "degree 3 at n = 15 or 30, and degree 9 at n = 1000" in section.headline
    assert "largest value tried, degree 9 at n = 1000, so a larger one may" in section.headline


def test_finding_and_figures_use_median_if_means_are_unstable(study):
    from simstat.studies.bias_variance.report.claims import select_best_fits

    results = study(SINE_SETTINGS, n=15, methods={"polynomial": {"degree": {"from": 0, "to": 9}}})
    medians = results.select_rows("median_test_error").set_index("degree")["estimate"]
    assert list(select_best_fits(results)["degree"]) == [medians.idxmin()]
    assert (
        f"lowest median test error with degree {medians.idxmin()}"
        in build_study_section(results).headline
    )


def test_highlighted_point_uses_median_if_median_ranks(study):
    from simstat.studies.bias_variance.report.figures import build_figures

    results = study(
        SINE_SETTINGS, n=15, methods={"polynomial": {"degree": [1, 3, 9]}}, replications=200
    )
    (highlight,) = (
        layer for layer in next(build_figures(results)).chart.layers if layer.label == "best"
    )
    assert list(highlight.data["estimate"]) == [
        results.select_rows("median_test_error")["estimate"].min()
    ]


def test_lasso_false_discovery_rate_is_reported(section_factory):
    settings = {
        "kind": "cross_validation",
        "n": 60,
        "p": 10,
        "coefficients": [3, 2],
        "replications": 50,
    }
    text = join_findings(section_factory(settings, methods=["lasso"]))
    assert re.search(r"the lasso finds 100% of the true predictors, and [3-6]\d% of those", text)


def test_prior_effect_decay_is_reported(section_factory):
    settings = {
        "kind": "logistic",
        "n": [30, 300],
        "p": 2,
        "coefficients": [1],
        "replications": 150,
    }
    methods = {"mle": {}, "ridge": {"lambda": "map"}}
    assert section_factory(settings, prior={"tau": 0.5}, methods=methods).headline.startswith(
        "The prior washes out"
    )


def test_no_boundary_warning_at_maximum_valid_level(section_factory):
    settings = {"kind": "cross_validation", "n": 200, "p": 3, "coefficients": [3, -2, 1]}
    finding = section_factory(settings, methods=["pcr"], replications=20).headline
    assert "picks 3 components" in finding and "value tried" not in finding


def test_priors_findings_cover_only_evaluated_levels(study):
    methods = {"lasso": {"lambda": [0.01, "map", 3]}}
    results = study(kind="priors", prior="laplace", methods=methods, replications=300)
    section = build_study_section(results)
    assert (
        "The lasso has its lowest squared error in the weights with the implied λ"
        in join_findings(section)
    )
    assert "smaller" not in " ".join([join_findings(section), *section.notes])


def test_priors_table_and_finding_agree_on_best_level(study):
    from simstat.studies.priors.report.tables import SOURCES

    results = study(
        kind="priors", methods={"ridge": {"lambda": [0.01, "map", 30]}}, replications=50
    )
    table = results.table.copy()
    table.loc[(table["measure"] == "coefficient_mse") & (table["lambda"] == 30), "verdict"] = (
        "unstable"
    )
    medians = table[table["measure"] == "coefficient_mse"].assign(
        measure="median_coefficient_mse", verdict="", estimate=[1, 2, 3]
    )
    table = pd.concat(
        [table[table["measure"] != "median_coefficient_mse"], medians], ignore_index=True
    )
    assert set(SOURCES["best"](replace(results, table=table))["lambda"]) == {0.01}


def test_sufficient_penalty_is_reported_as_changing_the_problem(section_factory):
    settings = {"kind": "solvers", "replications": 10, "matrix": "hilbert", "n": 20, "p": 12}
    finding = section_factory({**settings, "lambda": [0, 1e-3]}).headline
    assert finding.startswith("A penalty is the cure") and "not that of least squares" in finding


def test_each_solver_has_its_own_range_and_failure_rate(study):
    kappas = {"from": 10, "to": 1e15, "num": 15, "scale": "log"}
    results = study(
        kind="solvers",
        replications=50,
        n=30,
        p=10,
        condition=kappas,
        methods=["inverse", "cholesky", "qr"],
    )
    section = build_study_section(results)
    assert re.search(
        "Cholesky typically keep at least 3 correct digits at κ ≤ 10[⁶⁷], and QR", section.headline
    )
    text = join_findings(section)
    assert "Cholesky grows like κ²" in text and re.search("QR grows like κ[ .]", text)
    rates = results.select_rows("failure_rate").groupby("method")["estimate"].max()
    assert rates["inverse"] < rates["cholesky"]
    for name, label in (("inverse", "inverse"), ("cholesky", "Cholesky")):
        assert re.search(
            f"{label} had failures[^;]*;[^;%]* {rates[name]:.0%} of replications", text
        )


def test_page_marks_each_entry_of_findings_json(tmp_path):
    study = {"kind": "cross_validation", "n": 20, "p": 2, "replications": 20}
    study |= {"methods": {"ridge": {"lambda": [0.1, 1]}}, "report": [{"table": "main"}]}
    config = tmp_path / "config.yaml"
    config.write_text(json.dumps({"studies": {"small": study}}))
    report = simstat.run(config).report
    entries = json.loads(report.with_name("findings.json").read_text())["small"]
    html = report.read_text()
    spans = dict(re.findall(r'<span class="finding" data-finding="(\d+)">(.*?)</span>', html))
    assert [unescape(spans[str(i)]).split() for i in range(len(spans))] == [
        entry["text"].split() for entry in entries
    ]
    assert {"The true test error of a", "The CV error and its SE "} <= {
        e["text"][:24] for e in entries
    }
    assert json.loads(re.search('class="findings-data">(.*?)</script>', html)[1]) == entries
    assert [*entries[0]] == ["text", "headline", "table", "rows"] and entries[0]["headline"]
    (row,) = entries[0]["rows"]
    choice = pd.read_csv(report.parent / "tables" / entries[0]["table"]).iloc[row]
    assert f"λ = {choice['level']:g} ({choice['share']:.0%} of" in entries[0]["text"]
