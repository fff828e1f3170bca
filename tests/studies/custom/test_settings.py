import pytest

from simstat.core.errors import SimstatError

MEAN_CODE = "def mean(data): return data.mean()\n"


@pytest.mark.parametrize(
    ("code", "settings", "message"),
    [
        (
            MEAN_CODE,
            {"methods": ["maen"]},
            "methods.maen: study.py has no method 'maen'. Did you mean 'mean'",
        ),
        (
            "def f(data, sigam): ...",
            {"factors": {"sigma": 1}},
            r"line 5, takes 'sigam'.*mean 'sigma'",
        ),
        ("def f(data, sigma=1): ...", {"factors": {"sigam": 1}}, "no function takes.*mean 'sigma'"),
        ("def f(data, draws=9): ...", {"methods": {"f": {"draw": 1}}}, r"f\.draw: .*mean 'draws'"),
        (MEAN_CODE + "def theroy(measure): ...", {}, r"no theory\(\), but theroy\(\)"),
        (MEAN_CODE + "del generate", {}, r"needs a generate\(\)"),
        ("def f(data, /): ...", {}, "arguments can be named"),
        ("", {}, "has no method: write"),
        (
            MEAN_CODE,
            {"factors": {"bias": 1, "theory": 2}},
            "factors.theory: 'theory' is the name of a column",
        ),
        (
            "def f(data, effect): return float(effect == 'null')",
            {"factors": {"effect": [None, "shift"]}},
            "factors.effect: null reaches your code as None",
        ),
        (MEAN_CODE, {"factors": {"rng": 1}}, "an argument that simstat fills"),
        (MEAN_CODE, {"factors": {"n": 3}, "methods": {"mean": {"n": 2}}}, "is also a factor"),
        (MEAN_CODE, {"factors": {"n": 3}, "scenarios": [{"n": 2}]}, "also under `factors`"),
        (MEAN_CODE, {"scenarios": [{"n": 2}, {"n": 2.0}]}, "repeats scenario 1"),
        ("def f(data, k): ...", {"scenarios": [{"k": 2}, {"n": 2}]}, "needs 'k' in every scenario"),
        (
            MEAN_CODE,
            {"factors": {"n": {"from": 1, "to": 2, "steps": 1}}},
            "factors.n: .*Did you mean 'step'",
        ),
        (MEAN_CODE, {"batch": True}, "must take `size`"),
        (MEAN_CODE, {"inputs": ["none.csv"]}, "inputs: there is no file 'none.csv'"),
        (
            MEAN_CODE,
            {"methods": {"mean": {"code": "studdy.py"}}},
            "code: .*Did you mean 'study.py'",
        ),
        ("import not_installed", {}, "study.py, line 5: ModuleNotFoundError"),
        (
            MEAN_CODE,
            {"factors": {"n": [2, -1]}},
            r"generate\(\) failed at n = −1, replication = 1. study.py, line 3",
        ),
        (
            MEAN_CODE + "def truth(data): return 1 / 0",
            {},
            r"truth\(\) failed.*line 6: ZeroDivisionError",
        ),
        (MEAN_CODE + "def truth(data): return np.nan", {}, "must give a finite number"),
        (
            MEAN_CODE + "def theory(measure): return {}[measure]",
            {},
            r"theory\(\) failed.*line 6: KeyError",
        ),
    ],
)
def test_invalid_study_error_includes_hint(custom_study, code, settings, message):
    with pytest.raises(SimstatError, match=message):
        custom_study(code, **settings)


def test_counts_are_passed_as_int_and_fractions_as_float(custom_study):
    results = custom_study(
        "def kinds(data, n, m, x): return {k: type(v) is int for k, v in zip('abc', (n, m, x))}",
        factors={"n": {"from": 10, "to": 100, "num": 2, "scale": "log"}, "m": 1e4, "x": [0.0, 1.0]},
        replications=2,
    )
    int_fractions = results.select_rows("a", "b", "c").groupby("measure")["estimate"].mean()
    assert int_fractions.to_dict() == {"a": 1, "b": 1, "c": 0}


def test_scenarios_cross_with_factors_and_respect_exclude(custom_study):
    results = custom_study(
        "def trimmed(data, cut, beta, shift=0): return cut + beta[1] + shift",
        scenarios=[{"beta": [1, 2]}, {"beta": [1, 3], "shift": 10}],
        factors={"n": [4, 5]},
        methods={"low": {"code": ":trimmed", "cut": 1}, "trimmed": {"cut": [100, 200]}},
        exclude=[{"n": 5, "shift": 10}, {"n": 4, "cut": 200}],
        replications=2,
    )
    assert list(results.select_rows("bias")["estimate"]) == [2, 101, 2, 101, 201, 13, 112]
    assert list(results.table["beta"].unique()) == ["[1, 2]", "[1, 3]"]
