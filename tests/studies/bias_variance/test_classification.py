"""The decomposition of zero-one loss."""

import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import binom
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier

from simstat.core.cell import Block, Cell
from simstat.core.errors import SimstatError
from simstat.inference import votes
from simstat.methods.base.registry import discover_methods
from simstat.populations.factory import create_population
from simstat.studies.bias_variance import classification

CLASSES = {"kind": "bias_variance", "model": "logistic"}
SEVERAL_PREDICTORS = {"function": "4 * x1 * x2 + x1", "predictors": "uniform", "test_points": 64}
COMPONENTS = ("classification_bias", "classification_variance", "net_variance")


def get_estimates(results, *measures):
    return [results.select_rows(measure)["estimate"].item() for measure in measures]


@pytest.mark.parametrize(
    ("methods", "classifier"),
    [
        ({"knn": {"k": 5}}, KNeighborsClassifier(5)),
        ({"ridge": {"lambda": 0.02}}, LogisticRegression(alpha=50 * 0.02, tol=1e-10)),
        ({"mine": {"model": "sklearn.neighbors.KNeighborsClassifier"}}, KNeighborsClassifier(5)),
    ],
)
def test_measures_match_definitions_on_scikit_learn_predictions(study, methods, classifier):
    results = study(CLASSES, methods=methods, replications=15, **SEVERAL_PREDICTORS)
    (cell,) = results.cells
    population = create_population(cell, is_logistic=True)
    datasets = population.draw_training_sets(rng := Block(cell, 0, 15).create_rng(), rng, 15)
    x1, x2 = population.test_inputs.T
    probabilities = expit(4 * x1 * x2 + x1)
    predictions = np.array(
        [
            classifier.fit(x, y).predict(population.test_inputs)
            for x, y in zip(*datasets, strict=True)
        ]
    )
    majority = predictions.mean(axis=0) > 0.5
    bias, variance = majority != (probabilities > 0.5), np.mean(predictions != majority, axis=0)
    assert bias.any()
    expected = [
        bias,
        variance,
        np.where(bias, -variance, variance),
        np.minimum(probabilities, 1 - probabilities),
    ]
    np.testing.assert_allclose(
        get_estimates(results, *COMPONENTS, "bayes_error"), np.mean(expected, axis=1)
    )
    error_rate, gap = get_estimates(results, "test_error_rate", "decomposition_gap")
    assert error_rate - gap == pytest.approx(np.mean(abs(predictions - probabilities)))


def test_constant_log_odds_give_binomial_variance(study):
    results = study(CLASSES, function="1", methods={"knn": {"k": [4, 9]}}, replications=1500)
    expected = [
        binom.cdf(1, 4, expit(1)) + binom.pmf(2, 4, expit(1)) / 2,
        binom.cdf(4, 9, expit(1)),
    ]
    rows = results.select_rows("classification_variance")
    np.testing.assert_allclose(rows["theory"], expected)
    assert (abs(rows["estimate"] - expected) < 4 * rows["mcse"]).all()
    assert not results.select_rows("classification_bias")["estimate"].any()


@pytest.mark.parametrize("settings", [{"function": "3 * sin(2 * pi * x) + 1"}, SEVERAL_PREDICTORS])
def test_knn_on_fixed_design_agrees_with_theory(study, settings):
    results = study(
        CLASSES, design="fixed", methods={"knn": {"k": [1, 4, 25]}}, replications=1500,
        reference={"method": "knn", "k": 1}, **settings,
    )  # fmt: skip
    rows = results.select_rows(*COMPONENTS, "test_error_rate", "decomposition_gap")
    assert set(rows["verdict"]) == {"agrees"}
    assert results.select_rows("classification_bias")["theory"].max() > 0.1
    assert set(COMPONENTS) <= set(results.differences["measure"])


def test_wrong_bayes_error_breaks_identity(study, monkeypatch):
    compute_bayes_errors = classification.compute_bayes_errors
    monkeypatch.setattr(
        classification, "compute_bayes_errors", lambda p: 0.9 * compute_bayes_errors(p)
    )
    results = study(CLASSES, function="3 * x", methods={"knn": {"k": 9}})
    assert results.select_rows("decomposition_gap")["verdict"].item() == "disagrees"


@pytest.mark.parametrize("retained_count", [1000, 100])
def test_bootstrap_mcse_matches_sd_over_runs(monkeypatch, retained_count):
    monkeypatch.setattr(votes, "MAX_RETAINED_VOTES", retained_count)
    rng, cell, q = np.random.default_rng(0), Cell({}, ()), np.linspace(0.2, 0.7, 60)
    factory = votes.VoteAccumulatorFactory(cell, [{"method": "a"}], np.full(60, 0.1))
    runs = []
    for _ in range(150):
        # Groups of 5 adjacent test points share their randomness.
        first, second = (
            factory.accumulate(
                Block(cell, start, 200), [1.0 * (rng.random((200, 12)).repeat(5, axis=1) < q)]
            )
            for start in (0, 200)
        )
        runs.append([(row.estimate, row.mcse) for row in first.merge(second).compute_rows()])
    estimates, mcses = np.transpose(runs)
    # The SD of 150 runs has a relative standard error of 6%.
    np.testing.assert_allclose(np.sqrt(np.mean(mcses**2, axis=1)), estimates.std(axis=1), rtol=0.2)


@pytest.mark.parametrize(
    "name", [name for name, method in discover_methods().items() if "logistic" in method.models]
)
def test_every_classifier_satisfies_identity(study, name):
    results = study(
        CLASSES, function="linear", p=3, test_points=64, methods=[name], replications=30
    )
    assert "disagrees" not in set(results.select_rows("decomposition_gap")["verdict"])
    bayes_error = results.select_rows("bayes_error")["estimate"].iloc[0]
    assert bayes_error - 0.03 < results.select_rows("test_error_rate")["estimate"].min() < 0.42


def test_separation_is_counted_failure(study):
    results = study(
        CLASSES, function="5 * x", n=12, methods={"mle": {"degree": 1}}, replications=60
    )
    rows = results.select_rows(*COMPONENTS, "test_error_rate")
    assert 0 < rows["failures"].min() == rows["failures"].max() < 60
    assert rows["mcse"].notna().all()
    assert "complete separation" in set(results.details["failures"]["reason"])


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"methods": ["polynomial"]}, "two classes"), ({"noise_sd": 1}, "no noise SD")],
)
def test_invalid_settings_are_rejected(study, settings, message):
    with pytest.raises(SimstatError, match=message):
        study(CLASSES, **settings)
