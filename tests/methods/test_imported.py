from dataclasses import replace

import numpy as np
import pytest

from simstat.core.errors import SimstatError
from simstat.methods.base.validation import ValidationCache
from simstat.studies.bias_variance.report import build_section

TREE = "sklearn.tree.DecisionTreeRegressor"
FAILING_MODEL = """
import warnings

class Moody:
    def __init__(self, above):
        self.above = above

    def fit(self, x, y):
        warnings.warn("slow", FutureWarning)
        if y[0] > self.above:
            raise ValueError("too high")
        x[:], y[:] = 0, 0

    def predict(self, x):
        return 0 * x
"""


@pytest.fixture
def run_bias_variance(study, tmp_path):
    (tmp_path / "own.py").write_text(FAILING_MODEL)
    return lambda **settings: study({"kind": "bias_variance", "replications": 40, **settings})


def get_estimates(results, method):
    return results.table[results.table["method"] == method].set_index("measure")["estimate"]


@pytest.mark.parametrize(
    ("data", "built_in", "imported"),
    [
        (
            {},
            {"knn": {"k": 3}},
            {"model": "sklearn.neighbors.KNeighborsRegressor", "n_neighbors": 3},
        ),
        ({}, {"polynomial": {"degree": 1}}, {"model": "sklearn.linear_model.LinearRegression"}),
        (
            {"function": "linear", "p": 70},
            {"ridge": {"lambda": 0.1}},
            {"model": "sklearn.linear_model.Ridge", "alpha": 5, "fit_intercept": False},
        ),
    ],
)
def test_built_in_models_match_scikit_learn(run_bias_variance, data, built_in, imported):
    results = run_bias_variance(design="random", methods={**built_in, "theirs": imported}, **data)
    # This kind reads no weights from a user model.
    results = replace(results, table=results.table[results.table["measure"] != "relative_risk"])
    np.testing.assert_allclose(
        get_estimates(results, *built_in), get_estimates(results, "theirs"), rtol=1e-8
    )


def test_zero_model_has_no_bias_or_variance(run_bias_variance):
    methods = {"sklearn.dummy.DummyRegressor": {"strategy": "constant", "constant": 0}}
    rows = run_bias_variance(function=0, noise_sd=1, methods=methods).table.set_index("measure")
    assert rows["estimate"][["bias_squared", "variance"]].tolist() == [0, 0]
    assert (rows["theory"]["noise"], rows["verdict"]["noise"]) == (1, "agrees")


def test_random_models_are_reproducible_and_vary_by_replication(study, tmp_path, run_bias_variance):
    tree = {"model": "sklearn.tree.ExtraTreeRegressor", "max_depth": 2}
    isolated = get_estimates(run_bias_variance(noise_sd=0, methods={"knn": tree}), "knn")
    combined = run_bias_variance(
        noise_sd=0, methods={"a": tree, "knn": tree, "b": {**tree, "random_state": 1}}
    )
    assert isolated.tolist() == get_estimates(combined, "knn").tolist()
    assert isolated["variance"] > 0.01
    assert get_estimates(combined, "b")["variance"] < 1e-20


def test_failures_and_warnings_are_counted_and_data_are_unmodified(run_bias_variance):
    failing_model = {"model": "own.py:Moody", "above": [-9, 0]}
    results = run_bias_variance(methods={"a": failing_model, TREE: {}})
    failures = results.select_rows("variance")["failures"].tolist()
    assert failures[0] == 40 and 5 < failures[1] < 35 and failures[2] == 0
    counts = results.details["failures"].groupby("reason")["count"].sum()
    assert counts["ValueError: too high"] == sum(failures)
    assert counts.filter(like="FutureWarning").tolist() == [80]
    assert (
        get_estimates(results, TREE).tolist()
        == get_estimates(run_bias_variance(methods=[TREE]), TREE).tolist()
    )


def test_null_level_is_labelled_none(run_bias_variance):
    rows = run_bias_variance(methods={TREE: {"max_depth": [1, None]}}).select_rows("train_error")
    assert rows["max_depth"].tolist() == [1, "None"]
    assert rows["estimate"].iloc[1] == 0 < rows["estimate"].iloc[0]


def test_section_reports_failure_of_all_replications(run_bias_variance):
    results = run_bias_variance(methods={"a": {"model": "own.py:Moody", "above": -9}})
    assert "failed in every replication" in build_section(results).headline


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        (["sklearn.tree.DecisionTreeRegresor"], "Did you mean 'DecisionTreeRegressor'"),
        (["absent_package.Model"], "cannot import"),
        (["sklearn.tree.DecisionTreeClassifier"], "not a regressor"),
        (["math.sqrt"], "not a model"),
        ({TREE: {"max_dept": 3}}, "Did you mean 'max_depth'"),
        ({TREE: {"max_depth": [1, 0]}}, "'max_depth' parameter"),
        ({"a": {"model": "own.py:Moody"}}, "above"),
        ({TREE: {"max_features": [1, 1.0]}}, "cannot tell apart"),
        ({"tree": {"max_depth": 3}}, "give an import path"),
    ],
)
def test_invalid_regressor_is_rejected_before_fitting(run_bias_variance, methods, message):
    with pytest.raises(SimstatError, match=message):
        run_bias_variance(methods=methods)


INVALID_MODELS = """
from sklearn.compose import TransformedTargetRegressor
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

def pipeline(**parameters):
    return make_pipeline(StandardScaler(), Ridge(**parameters))

def nested(**parameters):
    return TransformedTargetRegressor(pipeline(**parameters))

def search(alpha):
    return GridSearchCV(Ridge(alpha=None), {"alpha": [alpha]}, cv=2)

class DataDependent:
    def fit(self, x, y):
        self.predict = Ridge(alpha=y[0]).fit(x, y).predict

    def predict(self, x):
        raise NotImplementedError
"""


@pytest.mark.parametrize(
    "model", ["bad.py:pipeline", "bad.py:nested", "sklearn.linear_model.Ridge"]
)
@pytest.mark.parametrize("parameters", [{"alpha": [1, -3]}, {"fit_intercept": "no"}])
def test_invalid_parameter_raises_scikit_learn_error(
    run_bias_variance, tmp_path, model, parameters
):
    (tmp_path / "bad.py").write_text(INVALID_MODELS)
    with pytest.raises(SimstatError, match=f"The '{next(iter(parameters))}' parameter of Ridge"):
        run_bias_variance(methods={"a": {"model": model, **parameters}})


def test_parameter_set_during_fit_is_validated(run_bias_variance, tmp_path):
    (tmp_path / "bad.py").write_text(INVALID_MODELS)
    methods = {
        "search": {"model": "bad.py:search", "alpha": [1, -3]},
        "dependent": {"model": "bad.py:DataDependent"},
    }
    results = run_bias_variance(function=0, replications=12, methods=methods)
    dependent, valid, invalid = results.select_rows("variance")["failures"]
    assert (valid, invalid) == (0, 12) and 0 < dependent < 12


def test_validation_is_skipped_only_for_an_identical_library_model():
    from sklearn import get_config
    from sklearn.linear_model import Ridge
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import FunctionTransformer, StandardScaler

    cache = ValidationCache()

    def is_skipped(*steps):
        with cache.skip_if_validated(make_pipeline(*steps)):
            return get_config()["skip_parameter_validation"]

    skipped = [is_skipped(StandardScaler(), Ridge(alpha)) for alpha in (1, 1, 1, 2)]
    assert skipped == [False, True, True, False]
    assert not any(is_skipped(FunctionTransformer(get_estimates), Ridge()) for _ in range(2))


LASSO = {"model": "own.py:scaled_lasso", "alpha": [1, 0.3, 0.03], "tune": "alpha"}
PIPELINE_MODELS = """
from sklearn.decomposition import PCA
from sklearn.linear_model import Lasso, LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

def scaled_lasso(alpha):
    return make_pipeline(StandardScaler(), Lasso(alpha, tol=1e-13))

def components(k):
    return make_pipeline(StandardScaler(), PCA(k), LinearRegression())
"""


def assert_methods_match(results, built_in_name, measure_renames=None):
    """Assert that the rows of the method "theirs" match those of `built_in_name`.

    Return the names of their measures.
    """
    table = results.table.replace({"measure": measure_renames or {}})
    built_in_rows, imported_rows = (
        table[table["method"] == name] for name in (built_in_name, "theirs")
    )
    assert imported_rows["measure"].nunique() > 3
    for measure, rows in imported_rows.groupby("measure"):
        expected = built_in_rows.loc[built_in_rows["measure"] == measure, "estimate"]
        np.testing.assert_allclose(rows["estimate"], expected, 1e-5, 1e-7, err_msg=measure)
    return set(imported_rows["measure"])


@pytest.mark.parametrize(
    ("built_in", "imported", "tuned_key"),
    [
        ({"lasso": {"lambda": [1, 0.3, 0.03]}}, LASSO, "alpha"),
        (
            {"pcr": {"components": [1, 3, 6]}},
            {"model": "own.py:components", "k": [1, 3, 6], "tune": "k"},
            "k",
        ),
    ],
)
def test_tuned_pipeline_matches_built_in_cross_validation(
    study, tmp_path, built_in, imported, tuned_key
):
    (tmp_path / "own.py").write_text(PIPELINE_MODELS)
    ((name, keys),) = built_in.items()
    results = study(
        kind="cross_validation", n=40, p=6, folds=3, correlation=0.5, noise_sd=2, replications=4,
        criteria=["holdout"], methods={**built_in, "theirs": imported},
    )  # fmt: skip
    measure_renames = {
        f"{tuned_key}_{r}": f"{next(iter(keys))}_{r}" for r in ("min", "1se", "holdout")
    }
    if name == "pcr":  # not sparse, so it has no selection measures
        results = replace(results, table=results.table.query("~measure.str.contains('_rate')"))
    assert {"regret", "regret_holdout", "nonzero"} <= assert_methods_match(
        results, name, measure_renames
    )


def test_linear_model_gets_coefficient_measures_in_priors(study):
    imported = {
        "model": "sklearn.linear_model.Lasso",
        "alpha": 0.2,
        "fit_intercept": False,
        "tol": 1e-13,
    }
    methods = {"gradient_descent": {"lambda": 0.2, "l1_ratio": 1, "iterations": 2000}}
    results = study(
        kind="priors", n=30, p=5, replications=20, methods={**methods, "theirs": imported}
    )
    assert {"coefficient_mse", "zero_share", "excess_risk"} <= assert_methods_match(
        results, *methods
    )


def test_linear_classifier_gets_coefficient_measures(study):
    imported = {"model": "sklearn.linear_model.LogisticRegression", "alpha": 10, "tol": 1e-12}
    results = study(
        kind="logistic", n=100, p=3, replications=10, standardize=False,
        methods={"ridge": {"lambda": 0.1}, "theirs": imported | {"solver": "newton-cholesky"}},
    )  # fmt: skip
    assert {"bias", "inflation", "log_loss", "error_rate"} <= assert_methods_match(results, "ridge")


@pytest.mark.parametrize(
    ("kind", "settings", "model", "measures"),
    [
        ("priors", {}, "Regressor", {"test_error"}),
        ("logistic", {"standardize": False}, "Classifier", {"log_loss", "error_rate"}),
        ("cross_validation", {"standardize": False}, "Regressor", {"cv_error", "test_error"}),
    ],
)
def test_nonlinear_model_is_scored_on_test_rows(study, kind, settings, model, measures):
    imported = {"model": f"sklearn.neighbors.KNeighbors{model}", "n_neighbors": 7}
    methods = {"knn": {"k": 7}, "theirs": imported}
    table = study(settings, kind=kind, n=40, p=3, replications=5, methods=methods).table
    built_in, imported = (table[table["method"] == name].set_index("measure") for name in methods)
    assert measures <= set(imported.index) <= set(built_in.index)
    np.testing.assert_allclose(
        imported["estimate"], built_in["estimate"][imported.index], rtol=1e-9
    )


def test_sampled_test_rows_estimate_exact_risk(study):
    """With all n points as neighbours the fit is their mean, whose risk has a closed form."""
    results = study(
        kind="cross_validation", n=10, p=2, coefficients=[1, 2], correlation=0.5, folds="loo",
        replications=300, methods={"knn": {"k": 9}},
    )  # fmt: skip
    row = results.select_rows("cv_error").iloc[0]
    assert abs(row["estimate"] - 8 * (1 + 1 / 9)) < 4 * row["mcse"]
    settings = {"kind": "logistic", "n": 30, "p": 2, "true_intercept": 0.5, "replications": 200}
    rows = study(settings, methods={"knn": {"k": 30}, "lasso": {"lambda": 99}}, reference="lasso")
    differences = rows.differences.query("measure in ('log_loss', 'error_rate')")
    assert len(differences) == 2 and (differences["estimate"].abs() < 4 * differences["mcse"]).all()


def test_non_numeric_levels_have_frequencies_but_no_mean(study):
    tree = {"model": TREE, "max_depth": [1, 3, None], "tune": "max_depth"}
    results = study(
        kind="cross_validation", function="x > 0", noise_sd=0.1, folds=3, replications=5,
        methods={"tree": tree},
    )  # fmt: skip
    assert "max_depth_min" not in set(results.table["measure"])
    frequencies = results.details["choices"].query("rule == '1se'")
    assert (frequencies["level"].tolist(), frequencies["share"].tolist()) == (
        [1, 3, "None"],
        [1, 0, 0],
    )


@pytest.mark.parametrize(
    ("kind", "method", "message"),
    [
        ("logistic", {"model": TREE}, "not a classifier"),
        ("logistic", {"model": "sklearn.svm.LinearSVC"}, "predict_proba"),
        ("cross_validation", {"model": TREE, "max_depth": 2, "tune": "depth"}, "'max_depth'"),
    ],
)
def test_incompatible_model_is_rejected(study, kind, method, message):
    with pytest.raises(SimstatError, match=message):
        study(kind=kind, methods={"a": method})
