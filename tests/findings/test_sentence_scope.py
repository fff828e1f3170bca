"""Sentences that name their measure, their rival and their scenarios."""

import re

import numpy as np
import pandas as pd
import pytest

from simstat.findings.section import split_sentences
from simstat.studies import registry

MEAN_CODE = """
def generate(rng, size, n, mu=0): return rng.normal(mu, 1, (size, n))
def truth(mu=0): return mu
def narrow(data): return {"estimate": data.mean(1), "se": 0.5 / data.shape[1] ** 0.5}
def half(data): return data[:, ::2].mean(1)
def first(data): return data[:, 0]
"""


@pytest.fixture
def text_factory(study, tmp_path):
    """A function that runs a study, and returns its headline and all of its sentences."""
    (tmp_path / "study.py").write_text(MEAN_CODE)

    def build_text(**settings):
        package = registry.get_kind_package(registry.find_study_model(settings["kind"]))
        section = registry.import_kind_module(package, "report").build_section(study(settings))
        setup = [s for _, paragraph in section.setup for s in split_sentences(paragraph)]
        return section.headline, " ".join(s.text for s in [*section.findings, *setup])

    return build_text


def test_each_clause_of_a_ranking_names_its_measure(text_factory):
    _, text = text_factory(
        kind="estimators", distribution=["cauchy", "normal"], m=21, methods=["mean", "median"],
        replications=600,
    )  # fmt: skip
    assert "a lower median absolute error than the sample mean on Cauchy data" in text
    assert "a higher mean squared error on normal data" in text


def test_margin_names_its_rival_and_error_its_direction(text_factory):
    _, text = text_factory(kind="custom", batch=True, factors={"n": [10, 20]}, replications=1000)
    assert re.search(
        r"than half and first in both scenarios, by [^;]*% compared with the next", text
    )
    assert re.search(r"it is [45]\d% too small", text)
    assert "ran only" not in text


def test_setup_names_the_scenarios_of_an_excluded_method(text_factory):
    _, text = text_factory(
        kind="custom", batch=True, factors={"n": [10, 20]}, replications=20,
        exclude=[{"n": 10, "method": "half"}],
    )  # fmt: skip
    assert "half ran only at n = 20." in text and text.count("ran only") == 1


def test_search_for_a_width_reports_undercoverage(text_factory):
    headline, text = text_factory(
        kind="estimators", distribution={"name": "bernoulli", "p": 0.02}, replications=400,
        methods={"mean": {"interval": "wald"}},
        solve={"for": "m", "between": [5, 100], "measure": "width", "target": 0.15},
    )  # fmt: skip
    assert "undercovers" in headline
    assert "m = 5 to 100 independent values" in text


def test_failed_search_has_no_caveat_on_its_trial_levels(text_factory):
    headline, _ = text_factory(
        kind="estimators", distribution="cauchy", methods=["mean"], replications=400,
        solve={"for": "m", "between": [2, 10], "measure": "mse", "target": 0.001},
    )  # fmt: skip
    assert headline.endswith("mean is missing or unstable for m from 2 to 10.")


def test_dispersed_choices_and_selection_rates_have_their_scope(text_factory):
    _, text = text_factory(
        kind="cross_validation", n=40, p=6, coefficients=[[0], [2, 1]], methods=["lasso"],
        replications=60,
    )  # fmt: skip
    assert re.search(r"half of the data sets, cross-validation picks λ = \S+ to ", text)
    assert "of the true predictors at coefficients = [2, 1]" in text


def test_choices_say_that_scenarios_are_omitted(text_factory):
    _, text = text_factory(
        kind="cross_validation", function=["x", "x^2", "x^3"], noise_sd=0.01, n=20, folds=2,
        methods={"polynomial": {"degree": [1, 2, 3]}}, replications=20,
    )  # fmt: skip
    assert "; other scenarios are not listed" in text


def test_choice_on_a_table_names_both_settings(text_factory, tmp_path):
    lines = [f"{x},{x * 7 % 5},{3 * x + x * 5 % 7}" for x in range(30)]
    (tmp_path / "data.csv").write_text("\n".join(["a,b,y", *lines]))
    _, text = text_factory(
        kind="cross_validation", data={"file": "data.csv", "response": "y"},
        methods={"relaxed_lasso": {"gamma": [0, 1], "tune": ["lambda", "gamma"]}},
    )  # fmt: skip
    assert re.search(r"picks λ = \S+ with (gamma|γ) = [01], with", text)


def test_logistic_setup_describes_only_the_penalties_in_use(text_factory):
    _, text = text_factory(
        kind="logistic", n=40, methods={"lasso": {"lambda": 0.1}}, replications=10
    )
    assert "Laplace prior" in text and "ridge" not in text.lower()


def test_declared_null_puts_the_test_in_the_headline(text_factory):
    headline, _ = text_factory(
        kind="custom", batch=True, factors={"n": 40, "mu": [0, 0.3]}, methods=["narrow"],
        null_region={"outside": [-0.3, 0.3]}, replications=200,
    )  # fmt: skip
    assert headline.startswith("narrow rejects a true null too often")


def test_bias_is_bounded_separately_for_each_estimand(text_factory, tmp_path):
    errors = np.linspace(-1, 1, 40)
    columns = {"estimand": np.repeat(["small", "large"], 40), "estimate": [*errors, *1000 * errors]}
    pd.DataFrame(columns).to_csv(tmp_path / "data.csv", index=False)
    _, text = text_factory(kind="estimates", data={"file": "data.csv"}, truth=0)
    assert re.search(r"for small: [^.]* between −0\.\d+ and 0\.", text)
    assert re.search(r"for large: [^.]* between −\d{3} and \d{3}", text)


def test_variance_of_a_constant_fit_is_not_quoted_as_rounding_error(text_factory):
    _, text = text_factory(
        kind="bias_variance", function="linear", p=3, n=30, replications=50,
        methods={"forward_stepwise": {"size": [0, 3]}},
    )  # fmt: skip
    assert "variance rises from about 0 to" in text


def test_intervals_of_different_targets_do_not_compete(text_factory):
    headline, text = text_factory(
        kind="estimators", distribution="lognormal", m=5, replications=500,
        methods={"mean": {"interval": "t"}, "sd": {"interval": "chi_square"}},
    )  # fmt: skip
    assert headline.count("undercovers") == 2 and "closest" not in text


def test_returned_key_is_named_readably(text_factory, tmp_path):
    (tmp_path / "key.py").write_text(MEAN_CODE + "def f(data): return {'top': data.max(1)}")
    headline, _ = text_factory(
        kind="custom", code="key.py", batch=True, factors={"n": [20, 21]}, methods=["f"],
        replications=50,
    )  # fmt: skip
    # The two means differ by less than their errors, so neither is located.
    assert re.fullmatch(r"The mean of top for f is [\d. to]+ in both scenarios\.", headline)


def test_priors_headline_gives_the_gain_over_least_squares(text_factory):
    headline, _ = text_factory(kind="priors", methods=["ols", "ridge", "lasso"], replications=100)
    assert re.search(r"Ridge has a lower [\w ]+ than least squares: [\d.]+, against", headline)


def test_priors_headline_says_that_the_implied_level_was_not_compared(text_factory):
    methods = {"ols": {}, "ridge": {"lambda": 30}}
    headline, _ = text_factory(kind="priors", p=3, methods=methods, replications=30)
    assert "which the comparisons do not include. Least squares has a lower" in headline


def test_single_level_on_a_table_is_not_called_a_choice(text_factory, tmp_path):
    pd.DataFrame({"a": range(30), "y": range(30)}).to_csv(tmp_path / "data.csv", index=False)
    _, text = text_factory(
        kind="cross_validation", data={"file": "data.csv", "response": "y"},
        methods={"knn": {"k": 1}, "ridge": {"lambda": [1, 2]}},
    )  # fmt: skip
    assert "picks λ = 1" in text and "picks k" not in text


def test_cv_headline_gives_the_ranking_and_the_choice_of_the_winner(text_factory):
    headline, _ = text_factory(
        kind="cross_validation", function="x^2", n=[30, 40], noise_sd=0.1, replications=30,
        methods={"knn": {"k": [1, 3]}, "polynomial": {"degree": [0, 2]}},
    )  # fmt: skip
    assert "the polynomial has a lower test error than nearest neighbours" in headline
    assert "picks degree 2 (100% of data sets) in both scenarios" in headline


def test_exact_mses_rank_estimators_if_a_simulated_one_is_unstable(text_factory):
    # The exact MSEs are 0.75, 2 and 0.67, and the median absolute errors rank the other way.
    _, text = text_factory(
        kind="estimators", distribution=["normal", {"name": "student_t", "df": 3}], m=2,
        methods=["var_mle", "var_unbiased", "var_min_mse"], replications=2000,
    )  # fmt: skip
    assert re.search(r"is unstable[^.]*normal|\(m \+ 1\) variance is unstable", text)
    assert re.search(
        r"In theory the 1/\(m \+ 1\) variance has a lower mean squared error [^:]* on normal", text
    )
    assert "theory gives the ranking" in text


def test_accuracy_covers_a_precision_with_one_condition_number(text_factory):
    _, text = text_factory(
        kind="solvers", n=20, p=3, methods=["inverse", "qr"], replications=20,
        scenarios=[{"condition": 9}, {"condition": 99}, {"condition": 1e3, "precision": "float32"}],
    )  # fmt: skip
    assert "QR typically keeps at least 3 correct digits in single precision" in text
    assert "inverse falls short of 3 correct digits in single precision" in text


def test_headline_names_every_method_beyond_a_bound(text_factory):
    headline, _ = text_factory(
        kind="custom", batch=True, factors={"n": 10}, replications=200,
        measures={"mse": {"at_most": 0.01}},
    )  # fmt: skip
    assert "of first is above its bound" in headline
    assert "of half and narrow also misses its bound of 0.01, by less" in headline


def test_settings_chosen_by_medians_are_typically_best(text_factory):
    _, text = text_factory(
        kind="bias_variance", n=12, design="random", methods={"polynomial": {"degree": [1, 6]}},
        replications=50,
    )  # fmt: skip
    assert "At the typically best settings tried" in text
    assert "At the best settings tried" not in text


def test_standard_error_gets_a_sentence_for_each_direction(text_factory, tmp_path):
    code = "def constant(data): return {'estimate': data.mean(1), 'se': 0.25}"
    (tmp_path / "study.py").write_text(MEAN_CODE + code)
    _, text = text_factory(
        kind="custom", batch=True, factors={"n": [4, 64]}, methods=["constant"], replications=400
    )
    assert "too small a standard error at n = 4" in text
    assert "too large a standard error at n = 64" in text


def test_selection_rates_do_not_count_coefficients_as_scenarios(text_factory):
    _, text = text_factory(
        kind="logistic", correlation=[0, 0.8], methods={"lasso": {"lambda": 0.05}}, replications=20
    )
    assert "of the true predictors, and" in text


def test_boundary_level_that_ties_with_its_neighbour_gets_no_caveat(text_factory):
    # The optimum at n = 100 is λ = 1, between the two largest levels; at n = 20 it is λ = 5.
    headline, text = text_factory(
        kind="priors", n=[20, 100], p=8, prior={"name": "gaussian", "tau": 0.2},
        methods={"ridge": {"lambda": [0.01, 0.3, 3]}}, replications=300,
    )  # fmt: skip
    assert "λ = 0.3 or 3 at n = 100" in text
    assert "largest value tried, λ = 3 at n = 20, so a larger one may do better" in headline


@pytest.mark.parametrize("null", [{}, {"null_value": 0}])
def test_declared_null_without_a_test_gets_a_caveat(text_factory, null):
    headline, _ = text_factory(
        kind="custom", batch=True, factors={"n": 4}, methods=["half"], replications=50, **null
    )
    assert ("no size is checked" in headline) == bool(null)


def test_accuracy_is_stated_for_each_residual(text_factory):
    _, text = text_factory(
        kind="solvers", n=20, p=3, methods=["cholesky", "qr"], replications=20,
        condition=[10, 1e4, 1e7], residual=[0, 1], precision="float32",
    )  # fmt: skip
    assert re.search(r"QR at [^.]*10,000 and residual = 0", text)


def test_efficiency_excludes_a_distribution_without_a_bound(text_factory):
    _, text = text_factory(
        kind="estimators", distribution=["normal", "laplace"], m=[5, 21],
        methods=["mean", "median"], replications=300,
    )  # fmt: skip
    assert "attains the Cramér–Rao bound on normal data" in text
    assert "on Laplace data, where no Cramér–Rao bound is computed" in text


def test_variance_with_an_interior_peak_is_not_said_to_rise(text_factory):
    _, text = text_factory(
        kind="bias_variance", function="linear", p=20, n=10, snr=1, replications=100,
        methods={"min_norm": {"features": [1, 10, 20]}},
    )  # fmt: skip
    assert "peak" in text and "variance rises" not in text


def test_logistic_setup_excludes_test_rows_from_the_fit(text_factory, tmp_path):
    (tmp_path / "t.csv").write_text("x,y\n" + "".join(f"{i},{i % 2}\n" for i in range(40)))
    _, text = text_factory(
        kind="logistic", data={"file": "t.csv", "response": "y", "test_fraction": 0.5}
    )
    assert "40 rows of t.csv, and fits the model to those that are not test rows" in text
