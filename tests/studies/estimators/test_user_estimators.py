import numpy as np
import pytest

from simstat.core.errors import SimstatError

USER_CODE = """
import numpy as np

def plug_in(data):
    data -= data.mean()  # in place
    return (data**2).mean()

def trimmed(data, trim):
    cut = int(trim * len(data))
    return np.sort(data)[cut : len(data) - cut].mean()

def one_of(data, rng):
    return rng.choice(data)

def fragile(data):
    if data[0] > 1:
        raise ValueError("too large")
    return np.nan if data[0] < -1 else [1, 2] if data[1] > 1.5 else data.mean()
"""


@pytest.fixture
def estimators_study(study, tmp_path):
    (tmp_path / "mine.py").write_text(USER_CODE)
    return lambda methods, **settings: study(
        {"kind": "estimators", "m": 5, "methods": methods, **settings}
    )


def test_user_estimator_and_corrections_match_built_in(estimators_study):
    corrections = {"correction": ["none", "jackknife", "bootstrap"], "draws": 10}
    user_settings = {"code": "mine.py", "target": "variance", **corrections}
    results = estimators_study(
        {"plug_in": user_settings, "var_mle": corrections}, m=[5, 40], replications=200
    )
    bias = results.select_rows("bias").set_index(["method", "correction", "m"]).sort_index()
    for correction in ("none", "jackknife"):
        built_in_bias, user_bias = (
            bias.loc[name, correction]["estimate"] for name in ("var_mle", "plug_in")
        )
        np.testing.assert_allclose(user_bias, built_in_bias, rtol=1e-9)
    bootstrap_rows = bias.loc["plug_in", "bootstrap"]
    assert (abs(bootstrap_rows["estimate"] + [1 / 25, 1 / 1600]) < 4 * bootstrap_rows["mcse"]).all()


def test_swept_settings_are_paired_with_built_in_reference(estimators_study):
    methods = {
        "median": {},
        "trimmed": {"code": "mine.py", "target": "median", "trim": [0, 0.4]},
        "mean": {"code": "scipy.stats.trim_mean", "target": 1, "proportiontocut": 0.4},
    }
    results = estimators_study(methods, reference="median", distribution="exponential")
    differences = results.differences.query("measure == 'bias'")["estimate"].tolist()
    assert differences[0] == pytest.approx(np.log(2) - 1)
    assert differences[1] == pytest.approx(1 - (1 / 5 + 1 / 4 + 1 / 3), abs=0.04)
    assert differences[2] == 0


def test_estimator_with_rng_parameter_receives_generator(estimators_study):
    variance = (
        estimators_study({"one_of": {"code": "mine.py", "target": "mean"}})
        .select_rows("variance")
        .iloc[0]
    )
    assert abs(variance["estimate"] - 1) < 4 * variance["mcse"]


def test_non_generator_rng_parameter_keeps_its_default(estimators_study):
    """The quartiles of five uniform values are order statistics 2 and 4: E(IQR) = 1/3."""
    results = estimators_study(
        {"iqr": {"code": "scipy.stats.iqr", "target": "1/3"}}, distribution="uniform"
    )
    bias = results.select_rows("bias").iloc[0]
    assert abs(bias["estimate"]) < 4 * bias["mcse"]


def test_failures_are_counted_once_by_reason(estimators_study):
    results = estimators_study({"fragile": {"code": "mine.py", "target": 0}})
    failures = results.details["failures"]
    assert len(failures) == 3
    assert failures["count"].sum() == results.select_rows("bias")["failures"].item()
    assert failures["reason"].str.contains("too large|one number|no finite estimate").all()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"trim": 0.1}, "trimmed.target: is missing"),
        ({"target": "mean"}, "needs 'trim'"),
        ({"target": "mean", "trimm": 0.1}, "no such argument. Did you mean 'trim'"),
        ({"target": "men", "trim": 0.1}, "Did you mean 'mean'"),
        ({"target": 0, "code": "mine.py:trimed"}, "Did you mean 'trimmed'"),
    ],
)
def test_invalid_method_settings_fail_before_simulation(estimators_study, settings, message):
    with pytest.raises(SimstatError, match=message):
        estimators_study({"trimmed": {"code": "mine.py", **settings}})
