"""Contract tests, run automatically for every module in simstat/methods/."""

from dataclasses import replace

import numpy as np
import pytest

from simstat.core.cell import Block
from simstat.core.errors import SimstatError
from simstat.methods.base.linear import LinearFit, LinearRegressionMethod
from simstat.methods.base.paths import group_into_paths
from simstat.methods.base.registry import discover_methods
from simstat.numerics.folds import compute_fold_sizes
from simstat.numerics.splits import FoldSplitter
from simstat.populations.factory import create_population
from simstat.studies.bias_variance.settings import create_fit_task

METHOD_NAMES = list(discover_methods())
NUMERIC_METHODS = [name for name in METHOD_NAMES if "linear" in discover_methods()[name].models]
LINEAR_METHODS = [
    name for name in NUMERIC_METHODS if issubclass(discover_methods()[name], LinearRegressionMethod)
]
SMALL_STUDY = {"n": 40, "replications": 60}
# For each kind, settings with several predictors, and then settings with one.
SETTINGS_BY_KIND = {
    "bias_variance": [{"function": "linear", "p": 3, "design": "fixed"}, {"test_points": 30}],
    "cross_validation": [{"p": 3, "folds": 4}, {"function": "x^2", "folds": "loo"}],
    "priors": [{"p": 3}, {"p": 1}],
    "logistic": [{"p": 3, "coefficients": [1]}, {"p": 1}],
}


def run_method_study(study, kind, name, **settings):
    """Run the method on several predictors, or on one if it requires that."""
    multi_predictor_study, single_predictor_study = (
        {"kind": kind, "methods": [name], **SMALL_STUDY, **data_settings, **settings}
        for data_settings in SETTINGS_BY_KIND[kind]
    )
    try:
        return study(multi_predictor_study)
    except SimstatError as error:
        if "needs one predictor" not in str(error):
            raise
    return study(single_predictor_study)


@pytest.fixture
def fixed_design_factory(study):
    """A function that returns a method's default path, fixed-design population and task."""

    def create_problem(name):
        (cell,) = run_method_study(study, "bias_variance", name, replications=2).cells
        return group_into_paths(cell.methods)[0], create_population(cell), create_fit_task(cell)

    return create_problem


def predict_reference(path, population, task, y, x_new, levels=None):
    """Return the predictions (B, L, m) at `x_new`, using only `fit_path`."""
    method, levels = path.regression, levels or path.levels
    x, x_new = (np.repeat(inputs[None], len(y), 0) for inputs in (population.design, x_new))
    if isinstance(method, LinearRegressionMethod):
        assert not task.is_univariate
        return method.fit_path(x, y, levels) @ x_new.mT
    return method.fit_path(x, y, x_new, levels)


@pytest.mark.parametrize("name", METHOD_NAMES)
def test_method_has_metadata_and_valid_tuning_key(name):
    method_class = discover_methods()[name]
    assert method_class.title and method_class.description and method_class.__doc__
    keys = {field.alias or key for key, field in method_class.Keys.model_fields.items()}
    assert method_class.tuning is None or method_class.tuning.key in keys


@pytest.mark.parametrize("kind", SETTINGS_BY_KIND)
@pytest.mark.parametrize("name", METHOD_NAMES)
def test_method_runs_in_supported_kinds_and_is_rejected_in_others(study, name, kind):
    if ("logistic" if kind == "logistic" else "linear") not in discover_methods()[name].models:
        with pytest.raises(SimstatError, match="cannot be fitted"):
            run_method_study(study, kind, name)
        return
    results = run_method_study(study, kind, name)
    errors = results.select_rows("log_loss" if kind == "logistic" else "test_error")
    assert len(errors) >= len(results.cells[0].methods) and (errors["estimate"] > 0).all()
    assert "disagrees" not in set(results.table["verdict"])


@pytest.mark.parametrize(
    "name", [name for name in METHOD_NAMES if "logistic" in discover_methods()[name].models]
)
def test_method_cross_validates_binary_response(study, name):
    results = run_method_study(
        study, "cross_validation", name, model="logistic", replications=4, n=150
    )
    assert results.select_rows("cv_error_rate")["estimate"].min() < 0.3


@pytest.mark.parametrize("name", NUMERIC_METHODS)
def test_fit_is_independent_of_other_levels_and_datasets(fixed_design_factory, name):
    path, population, task = fixed_design_factory(name)
    y = np.random.default_rng(0).normal(size=(3, task.n))
    batched = predict_reference(path, population, task, y, population.test_inputs)
    for i in (0, len(path.levels) - 1):
        isolated = predict_reference(
            path, population, task, y[1:2], population.test_inputs, [path.levels[i]]
        )
        np.testing.assert_allclose(isolated[0, 0], batched[1, i], atol=1e-9)


@pytest.mark.parametrize("name", NUMERIC_METHODS)
def test_fitter_matches_fit_path(fixed_design_factory, name):
    path, population, task = fixed_design_factory(name)
    x, y = population.draw_training_sets(rng := np.random.default_rng(0), rng, 4)
    test_predictions, fitted = (
        predict_reference(path, population, task, y, x_new)
        for x_new in (population.test_inputs, x[0])
    )
    fit, basis = path.regression.create_fitter(population, task, path.levels)
    for inputs in (x, np.repeat(x, 4, 0)):  # one shared design, then four copies
        for i, prediction in enumerate(fit(inputs, y)):
            values = prediction.values if basis is None else prediction.values @ basis.T
            np.testing.assert_allclose(values, test_predictions[:, i], atol=1e-8)
            errors = np.mean((fitted[:, i] - y) ** 2, axis=1)
            np.testing.assert_allclose(prediction.train_error, errors, atol=1e-10)


@pytest.mark.parametrize("name", [name for name in NUMERIC_METHODS if name not in LINEAR_METHODS])
def test_variance_matches_reference_on_one_gaussian_predictor(study, name):
    """Gaussian inputs are neither sorted nor within [−1, 1]."""
    data = {"function": "linear", "p": 1, "design": "fixed", "test_points": 9, **SMALL_STUDY}
    results = study(kind="bias_variance", methods=[name], **data)
    (cell,) = results.cells
    path, population = group_into_paths(cell.methods)[0], create_population(cell)
    _, y = population.draw_training_sets(rng := Block(cell, 0, 60).create_rng(), rng, 60)
    variances = predict_reference(
        path, population, create_fit_task(cell), y, population.test_inputs
    ).var(axis=0, ddof=1)
    np.testing.assert_allclose(results.select_rows("variance")["estimate"], variances.mean(axis=1))
    assert "disagrees" not in set(results.table["verdict"])


@pytest.mark.parametrize("name", LINEAR_METHODS)
def test_fit_training_sets_matches_fit_path(fixed_design_factory, name):
    path, population, task = fixed_design_factory(name)
    method = path.regression
    rows = population.draw_datasets(rng := np.random.default_rng(0), rng, 3)
    splitter = FoldSplitter(rows, compute_fold_sizes(task.n, 4), True, True)
    z = splitter.build_training_sets(rows).matrices
    expected = method.fit_path(z[..., :-1], z[..., -1], path.levels)
    assert expected.any()
    actual = method.fit_training_sets(splitter.build_full_sets(method.accepts_gram)[0], path.levels)
    np.testing.assert_allclose(actual, expected, atol=1e-9)


@pytest.mark.parametrize("name", NUMERIC_METHODS)
def test_theory_and_effective_df_match_smoother_matrix(fixed_design_factory, name):
    """If the fit is linear in y, fitting the unit vectors gives the smoother's columns."""
    path, population, task = fixed_design_factory(name)
    method, x, unit_vectors = path.regression, population.design, np.eye(task.n)
    test_smoother, hat_matrix = (
        predict_reference(path, population, task, unit_vectors, x_new)
        for x_new in (population.test_inputs, x)
    )
    for i, level in enumerate(path.levels):
        errors = method.compute_theory(population, task, level)
        if np.isnan(errors.excess_error):
            continue
        bias = population.evaluate_signal(x) @ test_smoother[:, i] - population.test_truth
        variance = population.noise_rms**2 * np.sum(test_smoother[:, i] ** 2, axis=0)
        np.testing.assert_allclose(
            [errors.bias_squared, errors.variance], [bias**2, variance], atol=1e-9
        )
        if isinstance(method, LinearRegressionMethod):
            fit = LinearFit(x[None], np.ones((1, 1, task.p)), False, None)
            effective_df = method.compute_effective_df(fit, [level]).item()
        else:
            effective_df = method.compute_effective_df(task.n, level)
        assert effective_df == pytest.approx(np.trace(hat_matrix[:, i]))


@pytest.mark.parametrize("name", NUMERIC_METHODS)
def test_flexibility_direction_matches_training_error(fixed_design_factory, name):
    path, population, task = fixed_design_factory(name)
    if tuning := path.regression.tuning:
        extreme_levels = [min(path.levels), max(path.levels)][
            :: 1 if tuning.increases_flexibility else -1
        ]
        _, y = population.draw_training_sets(rng := np.random.default_rng(0), rng, 5)
        fitted = predict_reference(
            replace(path, levels=extreme_levels), population, task, y, population.design
        )
        simple_error, flexible_error = np.mean((fitted - y[:, None]) ** 2, axis=(0, 2))
        assert flexible_error < simple_error
