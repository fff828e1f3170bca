"""No split of a table divides a group of `fold_column`."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import cross_val_predict

from simstat.core.errors import SimstatError
from simstat.data import table_source
from simstat.data.groups import draw_test_groups
from simstat.studies.cross_validation.report import build_section
from simstat.studies.logistic.report import build_section as logistic_section

# Its prediction is exact for a participant seen in training, and 0.25 otherwise.
MEMORIZER = """
import numpy as np

class Memorizer:
    def fit(self, x, y):
        self.responses = dict(zip(x[:, 0], y))

    def predict(self, x):
        return np.array([self.responses.get(value, 0.25) for value in x[:, 0]])

    def predict_proba(self, x):
        return np.column_stack([1 - self.predict(x), self.predict(x)])
"""
METHODS = {"memorizer": {"model": "own.py:Memorizer"}}


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    participant = rng.permutation(np.repeat(np.arange(30), rng.integers(2, 7, 30)))
    x, y = rng.normal(size=(2, 30))
    return pd.DataFrame({"participant": participant, "x": x[participant], "y": y[participant]})


@pytest.fixture
def run_study(study, tmp_path):
    (tmp_path / "own.py").write_text(MEMORIZER)

    def run_on_table(frame, data=None, kind="cross_validation", methods=METHODS, **settings):
        frame.to_csv(tmp_path / "t.csv", index=False)
        data = {"file": "t.csv", "response": "y", "fold_column": "participant", **(data or {})}
        return study(kind=kind, data=data, methods=methods, **settings)

    return run_on_table


def get_estimates(results, *measures):
    return [results.select_rows(measure)["estimate"].item() for measure in measures]


def test_knn_test_error_is_measured_on_new_participants(run_study, frame):
    results = run_study(frame, methods={"knn": {"k": 1}})
    assert (
        results.select_rows("test_error", "test_error_min")["estimate"].min() > frame["y"].var() / 4
    )
    setup = dict(build_section(results).setup)
    assert "6 whole groups of participant" in setup["Data"]
    assert "24 training groups are left out one at a time" in setup["Protocol"]


@pytest.mark.parametrize("settings", [{}, {"folds": 4, "repeats": 3}, {"folds": 99}])
def test_no_split_scores_a_training_participant(run_study, frame, settings):
    frame["y"] = np.where(frame["y"] > 0, 1.25, -0.75)
    results = run_study(frame, criteria="holdout", **settings)
    errors = get_estimates(results, "train_error", "cv_error", "holdout_error", "test_error")
    assert errors == pytest.approx([0, 1, 1, 1])
    assert "20% of the groups held out" in dict(build_section(results).setup)["Protocol"]


def test_repeats_assign_groups_to_different_folds(run_study, frame):
    results = run_study(frame, methods=["ols"], folds=4, repeats=3)
    assert results.select_rows("cv_error")["mcse"].item() > 0
    assert "assigned at random to 4 folds" in dict(build_section(results).setup)["Protocol"]
    with pytest.raises(SimstatError, match="nothing to repeat"):
        run_study(frame, methods=["ols"], repeats=3)


def test_leave_one_group_out_matches_scikit_learn(run_study, frame):
    results = run_study(frame, {"test_fraction": 0}, methods=["ols"])
    groups = frame["participant"].to_numpy()
    splits = [(np.flatnonzero(groups != g), np.flatnonzero(groups == g)) for g in range(30)]
    predicted = cross_val_predict(LinearRegression(), frame[["x"]], frame["y"], cv=splits)
    expected = np.mean((predicted - frame["y"]) ** 2)
    assert get_estimates(results, "cv_error") == pytest.approx([expected])


def test_logistic_test_rows_are_whole_groups_and_match_the_plan(run_study, frame):
    frame["y"] = frame["y"] > 0
    results = run_study(frame, {"test_fraction": 0.3}, kind="logistic")
    counts = table_source.compute_split_counts(results.cells[0])
    # An unseen participant is put in class 0.
    expected = [0, counts.test_class_counts[1] / counts.test_count]
    assert get_estimates(results, "train_error_rate", "error_rate") == pytest.approx(expected)
    assert "whole groups of participant: 9 of" in dict(logistic_section(results).setup)["Data"]


def test_a_test_column_must_mark_whole_groups(run_study, frame):
    frame["test"] = frame["participant"] < 5
    results = run_study(frame, {"test_column": "test"}, methods=["ols"])
    assert "25 training groups" in dict(build_section(results).setup)["Protocol"]
    frame.loc[(frame["participant"] == 7).idxmax(), "test"] = True
    with pytest.raises(SimstatError, match="the group '7' has a test row here and a training row"):
        run_study(frame, {"test_column": "test"}, methods=["ols"])


def test_a_repeated_identifier_suggests_fold_column(run_study, frame):
    with pytest.raises(SimstatError, match="give it as `fold_column`"):
        run_study(frame.rename(columns={"participant": "patient_id"}), {"fold_column": None})


@given(
    st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3)).filter(any), min_size=2, max_size=30),
    st.floats(0, 0.999),
)
def test_sampled_test_groups_leave_every_class_in_training(group_sizes, fraction):
    group_sizes = np.array(group_sizes)
    is_test = draw_test_groups(group_sizes, np.random.default_rng(0), fraction)
    assert group_sizes[~is_test].any(axis=0).tolist() == group_sizes.any(axis=0).tolist()
    assert -3.5 <= is_test.sum() - fraction * len(group_sizes) <= 0.5


@pytest.mark.parametrize(("model", "method"), [("linear", "ols"), ("logistic", "mle")])
def test_coefficient_standard_errors_are_cluster_robust(run_study, frame, model, method):
    frame["x"] = 50 + 10 * frame["x"] + np.random.default_rng(1).normal(size=len(frame))
    if model == "logistic":
        frame["y"] = (frame["y"] > 0).astype(int)
    results = run_study(frame, {"test_fraction": 0}, model=model, methods=[method])
    reference_model = (sm.OLS if model == "linear" else sm.Logit)(
        frame["y"], sm.add_constant(frame["x"])
    )
    expected = reference_model.fit(cov_type="cluster", cov_kwds={"groups": frame["participant"]})
    np.testing.assert_allclose(results.details["coefficients"]["se"], expected.bse, rtol=1e-6)
