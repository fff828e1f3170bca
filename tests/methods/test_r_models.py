"""User models in R, against the built-in methods that they imitate."""

import numpy as np
import pytest

from simstat.core.errors import SimstatError

CODE = """
linear <- function(x, y, x_new, features = ncol(x)) {
  fit <- lm(y ~ ., as.data.frame(x[, seq_len(features), drop = FALSE]))
  predict(fit, as.data.frame(x_new))
}
logit <- function(x, y, x_new, type = "response") {
  predict(glm(y ~ ., binomial, as.data.frame(x)), as.data.frame(x_new), type = type)
}
one_column <- function(x, y, x_new) x_new %*% qr.solve(x, y)
too_short <- function(x, y, x_new) mean(y)
no_new_rows <- function(x, y) y
"""
SMALL_STUDY = {"n": 60, "p": 3, "replications": 3}


@pytest.fixture(autouse=True)
def model_file(rscript, tmp_path):
    (tmp_path / "models.R").write_text(CODE)


def assert_methods_agree(results, *measures):
    for measure in measures:
        rows = results.select_rows(measure)
        actual, expected = (
            rows["estimate"][mask] for mask in (rows["method"] == "r", rows["method"] != "r")
        )
        assert len(expected)
        np.testing.assert_allclose(actual, expected, rtol=1e-6, equal_nan=False)


def test_r_model_is_tuned_by_cross_validation(study):
    model = {"model": "models.R:linear", "features": [1, 2, 3], "tune": "features"}
    methods = {"r": model, "min_norm": {"features": [1, 2, 3]}}
    results = study(kind="cross_validation", folds=3, methods=methods, **SMALL_STUDY)
    assert_methods_agree(results, "cv_error", "test_error", "nonzero", "features_1se")


def test_r_model_may_return_a_matrix_of_one_column(study):
    methods = {"r": {"model": "models.R:one_column"}, "ols": {}}
    results = study(kind="bias_variance", function="linear", methods=methods, **SMALL_STUDY)
    assert_methods_agree(results, "variance", "train_error")


def test_r_classifier_returns_probabilities(study):
    methods = {"r": {"model": "models.R:logit"}, "mle": {}}
    results = study(kind="logistic", methods=methods, **SMALL_STUDY)
    assert_methods_agree(results, "log_loss")


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ({"model": "models.R:no_new_rows"}, "no argument 'x_new'"),
        ({"model": "models.R:linear", "feature": 1}, "no parameter 'feature'"),
        ({"model": "models.R:linear", "x": 1}, "data argument"),
        ({"model": "models.R"}, "models.R:name"),
    ],
)
def test_invalid_r_model_is_refused(study, model, message):
    with pytest.raises(SimstatError, match=message):
        study(kind="priors", methods={"r": model}, **SMALL_STUDY)


def test_invalid_r_predictions_are_counted_failures(study):
    methods = {
        "short": {"model": "models.R:too_short"},
        "link": {"model": "models.R:logit", "type": "link"},
    }
    failures = study(kind="logistic", methods=methods, **SMALL_STUDY).details["failures"]
    reasons = dict(zip(failures["method"], failures["reason"], strict=True))
    assert "one prediction for each row" in reasons["short"]
    assert "must return probabilities" in reasons["link"]
