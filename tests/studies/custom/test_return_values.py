"""A method's return value determines its measures."""

import numpy as np
import pandas as pd
import pytest

TWO_ESTIMANDS_CODE = """
import numpy as np
import pandas as pd
def generate(rng): return rng.normal([1, 5], 1)
def truth(): return {"a": 1, "b": 5}
"""


def get_method_measures(results, method):
    return set(results.table.loc[results.table["method"] == method, "measure"])


def test_returned_keys_determine_measures(custom_study, result_row):
    results = custom_study(
        """
        def point(data): return data[0]
        def test(data): return {"p": 0.01}
        def interval(data): return {"lower": data.min(), "upper": data.max()}
        def other(data):
            return {"steps": 3, "converged": True, "width": 2.5, "note": "x", "seconds": 7}
        def broken(data): return data[0], data[1]
        """
    )
    point_measures = {
        "bias",
        "relative_bias",
        "median_error",
        "variance",
        "empirical_se",
        "mse",
        "rmse",
    }
    assert {
        name: get_method_measures(results, name) - {"failure_rate"}
        for name in set(results.table["method"])
    } == {
        "point": point_measures,
        "test": {"rejection_rate"},
        "interval": {"coverage", "width", "rejection_rate"},
        "other": {"steps", "converged", "mean_width", "seconds"},
        "broken": set(),
    }
    assert result_row(results, "seconds")["estimate"] == 7
    assert result_row(results, "converged")["low"] == pytest.approx(250 / (250 + 1.96**2), rel=1e-5)
    assert "is of type tuple" in results.details["failures"]["reason"].item()


def test_multi_estimand_return_formats_are_equivalent(custom_study):
    results = custom_study(
        """
        def by_estimand(data):
            return {"a": {"estimate": data[0], "se": 1}, "b": {"estimate": data[1], "se": 2}}
        def by_field(data):
            return {"estimate": {"b": data[1], "a": data[0]}, "se": {"a": 1, "b": 2}}
        def vectors(data): return {"estimate": data, "se": [1, 2]}
        def frame(data): return pd.DataFrame({"estimate": data, "se": [1, 2]}, index=["a", "b"])
        def mixed(data): return {"a": data[0], "b": {"estimate": data[1], "se": 2}, "se": 1}
        """,
        TWO_ESTIMANDS_CODE,
        replications=60,
    )
    wide = results.table.pivot(index=["estimand", "measure"], columns="method", values="estimate")
    assert len(wide) == 2 * 14 + 3 and wide.notna().all().all()
    assert (wide.nunique(axis=1) == 1).all()
    assert wide.loc[("b", "model_se"), "frame"] == 2


def test_estimands_fail_or_are_omitted_independently(custom_study, result_row):
    results = custom_study(
        """
        def only_a(data): return {"a": data[0]}
        def half_b(data): return {"a": data[0], "b": data[1] if data[1] > 5 else np.nan}
        def never(data): raise KeyError("x")
        def single(data): return data[0]
        """,
        TWO_ESTIMANDS_CODE,
        reference="only_a",
    )
    rates = (
        results.select_rows("failure_rate").set_index(["method", "estimand"])["estimate"].to_dict()
    )
    assert 0.4 < rates.pop(("half_b", "b")) < 0.6
    always_failed = {(method, estimand): 1 for method in ("never", "single") for estimand in "ab"}
    assert rates == {("half_b", "a"): 0, ("only_a", "a"): 0, **always_failed}
    assert set(results.differences["estimand"]) == {"a"}
    reasons = results.details["failures"].set_index("method")
    assert reasons.loc["never", "count"] == 250
    assert "the estimands are a, b" in reasons.loc["single", "reason"]


def test_blocks_without_successes_count_as_failures(custom_study, result_row):
    results = custom_study(
        """
        COUNTER = __import__("itertools").count()
        def generate(): return next(COUNTER)
        def late(data): return {"a": {"estimate": 1 / int(data >= 60_000), "k": 2}}
        """,
        "",
        replications=64_000,
    )
    assert result_row(results, "failure_rate")["estimate"] == 60 / 64
    assert results.table[["replications", "failures"]].sum(axis=1).eq(64_000).all()


def test_data_dependent_truth_is_applied_per_replication(
    custom_study, replication_table, result_row
):
    results = custom_study(
        """
        def generate(rng):
            theta = rng.normal(0, 100)
            return theta, theta + rng.normal()
        def truth(data): return data[0]
        def seen(data): return {"estimate": data[1], "se": 1}
        def theory(measure): return {"variance": 1, "coverage": 0.95}.get(measure)
        """,
        replications=1000,
    )
    frame = replication_table()
    assert result_row(results, "mse")["estimate"] == pytest.approx(
        np.mean((frame.estimate - frame.truth) ** 2)
    )
    assert list(results.select_rows("variance", "coverage")["verdict"]) == ["agrees"] * 2


def test_mean_replaces_bias_without_truth(custom_study):
    results = custom_study("def draw(rng): return rng.random()", "", methods=["draw"])
    assert get_method_measures(results, "draw") == {
        "mean",
        "variance",
        "empirical_se",
        "failure_rate",
    }


def test_reused_result_object_is_copied(custom_study, replication_table):
    custom_study("OUT = {}\ndef reuse(data):\n    OUT['estimate'] = data[0]\n    return OUT")
    assert replication_table()["estimate"].nunique() == 250


def test_result_key_colliding_with_factor_is_prefixed(custom_study, replication_table, result_row):
    results = custom_study("def test(data, p): return {'p': p / 100}", factors={"p": [2, 20]})
    assert list(results.select_rows("rejection_rate")["estimate"]) == [1, 0]
    expected = pd.DataFrame({"p": [2, 20], "result.p": [0.02, 0.2]}, index=[0, 250])
    pd.testing.assert_frame_equal(
        replication_table()[["p", "result.p"]].drop_duplicates(), expected
    )


def test_invalid_result_is_a_failure_excluded_from_means(custom_study, result_row):
    results = custom_study(
        """
        def _or(data, bad): return {"estimate": 1, "se": 1, "p": 1} | (bad if data[0] > 1 else {})
        def huge(data): return 10**400 if data[0] > 1 else 1
        def huge_se(data): return _or(data, {"se": 10**400})
        def crossed(data): return {"lower": 0, "upper": -1 if data[0] > 1 else 2}
        def negative(data): return _or(data, {"se": -1, "estimate": 9})
        def sure(data): return _or(data, {"p": 1.5})
        """
    )
    failures = results.details["failures"]
    assert dict(zip(failures["method"], failures["reason"], strict=True)) == {
        "huge": "the result is too large for a floating-point number",
        "huge_se": "the result 'se' is too large for a floating-point number",
        "crossed": "lower is above upper",
        "negative": "se is negative",
        "sure": "p is outside [0, 1]",
    }
    assert failures["count"].nunique() == 1
    assert result_row(results, "width", method="crossed")["estimate"] == 2
    assert result_row(results, "bias", method="negative")["estimate"] == 0


def test_errors_differing_only_in_numbers_share_a_reason(custom_study):
    failures = custom_study("def a(data): raise ValueError(f'at {data[0]}')").details["failures"]
    assert failures[["reason", "count"]].to_numpy().tolist() == [["ValueError: at …", 250]]


def test_extra_array_warning_ignores_warning_filters(custom_study, result_row):
    results = custom_study(
        """
        import warnings
        warnings.simplefilter("ignore")
        def matrix(data): return {"estimate": 1, "vcov": np.eye(2), "label": "x"}
        def nested(data): return {"estimate": 1, "fit": {"steps": 3, "residuals": data}}
        """,
        replications=5,
    )
    failures = results.details["failures"].set_index("method")
    assert failures["count"].to_dict() == {"matrix": 5, "nested": 5}
    assert "'vcov' has shape (2, 2), not a number, so it is not" in failures.loc["matrix", "reason"]
    assert "'residuals' has shape (10,)" in failures.loc["nested", "reason"]
    assert not results.select_rows("failure_rate")["estimate"].any()
    assert result_row(results, "fit.steps")["estimate"] == 3


def test_broom_names_are_read_as_fields(custom_study):
    code = """
        import pandas as pd
        def truth(): return {"x": 1, "z": 2}
        def plain(data):
            return {
                name: {"estimate": b, "se": 1, "lower": b - 1, "upper": b + 1, "p": b % 0.1}
                for name, b in zip("xz", data)
            }
        def tidy(data):
            b = data[1::-1]
            return pd.DataFrame({
                "term": ["z", "x"], "estimate": b, "std.error": 1, "statistic": b,
                "conf.low": b - 1, "conf.high": b + 1, "p.value": b % 0.1,
            })
        """
    table = custom_study(code, replications=20).table
    estimates = table.pivot(index=["measure", "estimand"], columns="method", values="estimate")
    estimates = estimates.drop(index="statistic")
    assert {"coverage", "model_se", "rejection_rate"} <= set(estimates.index.get_level_values(0))
    assert estimates["tidy"].tolist() == estimates["plain"].tolist()
