"""Cross-validation of two settings together."""

import numpy as np
import pandas as pd
import pytest

from simstat.core.errors import SimstatError
from simstat.studies.cross_validation.report.figures import build_figures
from simstat.studies.cross_validation.report.tables import SOURCES

LAMBDAS = [1.0, 0.5, 0.25, 0.1, 0.01]
RELAXED = {"lambda": LAMBDAS, "gamma": [0, 0.5, 1]}
TREE = {"model": "sklearn.tree.DecisionTreeRegressor", "random_state": 0}


@pytest.fixture
def run_on_table(study, tmp_path):
    def run_study(methods, seed=0):
        rng = np.random.default_rng(seed)
        frame = pd.DataFrame(rng.normal(size=(60, 8))).add_prefix("x")
        frame["y"] = 2 * frame["x0"] - frame["x1"] + 0.5 * frame["x2"] + rng.normal(size=60)
        frame.to_parquet(tmp_path / "table.parquet")
        data = {"file": "table.parquet", "response": "y"}
        return study(kind="cross_validation", data=data, folds=5, methods=methods)

    return run_study


def get_estimate(results, measure):
    return results.select_rows(measure)["estimate"].item()


def select_pairs(results, keys, ascending):
    """Return the pairs that the minimum and the one-SE rule select, from the table's rows."""
    rows = results.select_rows("cv_error").assign(
        se=results.select_rows("cv_se")["estimate"].to_numpy()
    )
    rows = rows.sort_values(keys, ascending=ascending)
    best = rows.loc[rows["estimate"].idxmin()]
    simplest = rows[rows["estimate"] <= best["estimate"] + best["se"]].iloc[0]
    return {"min": best[keys].tolist(), "1se": simplest[keys].tolist()}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("name", "settings", "keys", "ascending"),
    [
        ("relaxed_lasso", RELAXED, ["lambda", "gamma"], False),
        ("elastic_net", {"lambda": LAMBDAS, "l1_ratio": [0, 1]}, ["lambda", "l1_ratio"], False),
        ("tree", {**TREE, "max_depth": [1, 2, 4], "max_features": [2, 8]},
         ["max_depth", "max_features"], True),
    ],
)  # fmt: skip
def test_rules_select_among_all_pairs(run_on_table, name, settings, keys, ascending, seed):
    results = run_on_table({name: {**settings, "tune": keys}}, seed)
    for rule, pair in select_pairs(results, keys, ascending).items():
        assert [get_estimate(results, f"{key}_{rule}") for key in keys] == pair


def test_joint_search_scores_the_fits_of_the_separate_paths(run_on_table):
    separate = run_on_table({"relaxed_lasso": RELAXED})
    joint = run_on_table({"relaxed_lasso": {**RELAXED, "tune": ["gamma", "lambda"]}})
    separate_errors, joint_errors = (
        results.select_rows("cv_error").set_index(["lambda", "gamma"])["estimate"].sort_index()
        for results in (separate, joint)
    )
    pd.testing.assert_series_equal(joint_errors, separate_errors)
    test_errors = separate.select_rows("test_error_min").set_index("gamma")["estimate"]
    assert get_estimate(joint, "test_error_min") == test_errors[get_estimate(joint, "gamma_min")]


def test_simulated_search_selects_and_scores_a_pair(study):
    settings = {"lambda": LAMBDAS, "gamma": [0, 0.5, 1], "tune": ["lambda", "gamma"]}
    results = study(kind="cross_validation", replications=1, methods={"relaxed_lasso": settings})
    test_errors = results.select_rows("test_error").set_index(["lambda", "gamma"])["estimate"]
    pairs = select_pairs(results, ["lambda", "gamma"], False)
    for rule, pair in pairs.items():
        assert get_estimate(results, f"test_error_{rule}") == test_errors[*pair]
        chosen = results.details["choices"].query("rule == @rule and share == 1")
        assert chosen["level"].tolist() == pair
    regret = test_errors[*pairs["min"]] - test_errors.min()
    assert get_estimate(results, "regret") == pytest.approx(regret)


def test_report_marks_the_chosen_pair(run_on_table):
    results = run_on_table({"relaxed_lasso": {**RELAXED, "tune": ["lambda", "gamma"]}})
    pair = [get_estimate(results, f"{key}_min") for key in ("lambda", "gamma")]
    figures = {figure.name: figure for figure in build_figures(results)}
    assert len(figures["pairs_gamma"].chart.layers[0].data) == 15
    (line,) = (x for x in figures["errors_lambda"].chart.layers if x.label == "CV minimum")
    assert line.data[["lambda", "gamma"]].to_numpy().tolist() == [pair]
    fits = results.details["coefficients"].set_index(["lambda", "gamma"]).sort_index()
    chosen = (
        SOURCES["chosen"](results).query("rule == 'at the CV minimum'").dropna(subset="estimate")
    )
    assert chosen["estimate"].tolist() == fits.loc[tuple(pair), "estimate"].tolist()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"tune": ["lambda", "gama"], "gamma": [0, 1]}, "Did you mean 'gamma'"),
        ({"tune": ["lambda", "gamma"]}, "'gamma', which has one value"),
        ({"tune": "gamma", "gamma": [0, 1]}, "must include 'lambda'"),
        ({"tune": ["lambda", "gamma", "degree"]}, "two different settings"),
        ({"tune": ["lambda", "basis"], "basis": ["legendre", "gaussian"]}, "Give one basis"),
    ],
)
def test_invalid_tune_is_refused(study, settings, message):
    with pytest.raises(SimstatError, match=message):
        study(kind="cross_validation", function="x", methods={"relaxed_lasso": settings})
