import json

import numpy as np
import pandas as pd
import pytest
from ruamel.yaml import YAML

from simstat.core.errors import SimstatError

RSIMSUM_MEASURES = {
    "bias": "bias", "rbias": "relative_bias", "empse": "empirical_se", "relprec": "precision_gain",
    "mse": "mse", "modelse": "model_se", "relerror": "model_se_error", "cover": "coverage",
    "becover": "coverage_debiased", "power": "rejection_rate",
}  # fmt: skip
# rsimsum's MCSEs of these assume normality.
NORMAL_THEORY_MEASURES = ("empse", "relprec", "relerror")


@pytest.fixture
def estimates_study(study, tmp_path):
    """A function that writes a DataFrame to CSV and runs an `estimates` study on it."""

    def run_estimates_study(frame, **settings):
        frame.to_csv(tmp_path / "results.csv", index=False)
        settings = {"kind": "estimates", "data": {"file": "results.csv"}, "truth": 1, **settings}
        YAML().dump({"studies": {"study": settings}}, tmp_path / "config.yaml")
        return study(settings)

    return run_estimates_study


@pytest.fixture
def estimates_frame():
    rng = np.random.default_rng(3)
    index = pd.MultiIndex.from_product(
        [[20, 100], ["a", "b"], range(7, 157, 3)], names=["n", "method", "replication"]
    )
    return pd.DataFrame(
        {"estimate": rng.normal(1, 1, 200), "se": rng.uniform(1, 2, 200)}, index
    ).reset_index()


@pytest.mark.parametrize("name", ["MIsim", "relhaz"])
def test_results_match_published_rsimsum_values(study, reference, result_row, name):
    expected = json.loads((reference / "rsimsum" / "expected.json").read_text())[name]
    columns = {key: expected[key] for key in ("estimate", "se", "method")}
    results = study(
        kind="estimates",
        data={"file": str(reference / "rsimsum" / expected["file"])},
        columns={**columns, "replication": expected["replicate"]},
        factors=expected["by"],
        truth=expected["true"],
        reference=expected["reference_method"],
    )

    def find_matching_row(record, measure):
        labels = {key: int(record[key]) if key == "n" else record[key] for key in expected["by"]}
        return result_row(results, measure, method=record[expected["method"]], **labels)

    published = [
        p for p in expected["published"] if p["reproduced"] and p["stat"] in RSIMSUM_MEASURES
    ]
    assert {p["stat"] for p in published} == RSIMSUM_MEASURES.keys()
    for record in published:
        actual = find_matching_row(record, RSIMSUM_MEASURES[record["stat"]])
        assert actual["estimate"] == pytest.approx(float(record["est"]), abs=5e-5), record
        if record["stat"] not in NORMAL_THEORY_MEASURES:
            assert actual["mcse"] == pytest.approx(float(record["mcse"]), abs=5e-5), record
    for record in expected["stata_simsum"] if name == "MIsim" else ():
        actual = find_matching_row(record, RSIMSUM_MEASURES[record["stat"]])
        assert actual["estimate"] == pytest.approx(record["est"], rel=1e-5), record


def test_results_are_invariant_to_row_order(estimates_study, estimates_frame):
    ordered = estimates_study(estimates_frame, factors=["n"], reference="a")
    shuffled = estimates_study(
        estimates_frame.sample(frac=1, random_state=0), factors=["n"], reference="a"
    )
    pd.testing.assert_frame_equal(shuffled.table, ordered.table, check_exact=True)
    pd.testing.assert_frame_equal(shuffled.differences, ordered.differences, check_exact=True)


def test_missing_rows_are_failures_and_pairing_is_preserved(
    estimates_study, estimates_frame, result_row, replication_table
):
    estimates_frame = estimates_frame[estimates_frame["n"] == 20].drop([3, 4, 54, 60])
    estimates_frame.loc[7, "estimate"] = np.nan
    results = estimates_study(estimates_frame, reference="a")
    wide = estimates_frame.pivot(index="replication", columns="method", values="estimate")
    difference = (wide["b"] - wide["a"]).dropna()
    paired = results.differences.set_index("measure").loc["bias"]
    assert (paired["estimate"], paired["mcse"]) == pytest.approx(
        (difference.mean(), difference.sem())
    )
    assert paired["replications"] == 46
    assert result_row(results, "failure_rate", method="a")["estimate"] == 2 / 49
    assert set(results.details["failures"]["reason"]) == {
        "no row in the file",
        "no finite estimate",
    }
    assert list(replication_table()["id"][:49]) == [str(i) for i in wide.index]


def test_truth_by_estimand_or_column_and_extra_columns(
    estimates_study, estimates_frame, result_row
):
    estimates_frame = estimates_frame.rename(columns={"n": "estimand"}).assign(
        theta=lambda f: f.replication / 100, steps=4
    )
    subset = estimates_frame.query("estimand == 100 and method == 'b'")
    by_name = estimates_study(
        estimates_frame, truth={"20": 1, "100": 3}, methods=["b"], columns={"other": ["steps"]}
    )
    assert result_row(by_name, "bias", estimand="100")["estimate"] == pytest.approx(
        subset.estimate.mean() - 3
    )
    assert list(by_name.select_rows("steps")["estimate"]) == [4, 4]
    by_column = result_row(
        estimates_study(estimates_frame, truth="theta"), "mse", estimand="100", method="b"
    )
    assert by_column["estimate"] == pytest.approx(((subset.estimate - subset.theta) ** 2).mean())


def test_method_may_be_absent_from_cell(estimates_study, estimates_frame):
    results = estimates_study(
        estimates_frame.query("n == 20 or method == 'b'"), factors=["n"], reference="a"
    )
    assert results.select_rows("bias")[["n", "method"]].values.tolist() == [
        [20, "a"],
        [20, "b"],
        [100, "b"],
    ]
    assert set(results.differences["n"]) == {20}


def test_exported_replications_round_trip(custom_study, replication_table, estimates_study):
    code = """
        def t(data): return {"estimate": data.mean(), "se": data.std() / 3, "df": 9}
        def some(data):
            assert data[1] > 0
            return {"estimate": data[0], "lower": 0, "upper": data[2] ** 2}
        """
    original = custom_study(code, factors={"n": [5, 10]}, reference="t")
    imported = estimates_study(replication_table(), factors=["n"], truth="truth", reference="t")
    ordered = (
        r.table.set_index(["n", "method", "measure"]).sort_index() for r in (imported, original)
    )
    pd.testing.assert_frame_equal(*ordered)


@pytest.mark.parametrize(
    ("transform", "settings", "message"),
    [
        (None, {"factors": []}, r"line 2 and line 102 have the same method.*not in use: n"),
        (lambda f: pd.concat([f, f[5:6]]), {}, "line 7 and line 202 have the same"),
        (lambda f: f.assign(replication=range(200)), {}, "no two methods share an id"),
        (lambda f: f.drop(columns="replication"), {"reference": "a"}, "needs `replication`"),
        (lambda f: f.rename(columns={"estimate": "b"}), {}, "name the column of estimates"),
        (
            lambda f: f.assign(se=f.se.where(f.index != 3, -99)),
            {},
            "line 5, column 'se': -99 cannot",
        ),
        (
            lambda f: f.assign(method=f.method.where(f.index != 3)),
            {},
            "line 5, column 'method': it is empty",
        ),
        (
            lambda f: f.assign(method=f.method.where(f.index != 3, "A")),
            {},
            "line 5, column 'method': both 'A' and 'a' occur",
        ),
        (None, {"columns": {"se": "see"}}, "no column 'see'. Did you mean 'se'"),
        (None, {"methods": ["c"]}, "methods.c: is not in the file"),
        (None, {"truth": {"x": 1}}, "no such estimand"),
        (None, {"replications": 10}, "fixed by the file"),
    ],
)
def test_invalid_estimates_file_raises_error(
    estimates_study, estimates_frame, transform, settings, message
):
    with pytest.raises(SimstatError, match=message):
        estimates_study(
            transform(estimates_frame) if transform else estimates_frame,
            **{"factors": ["n"], **settings},
        )


def test_column_named_p_requires_plausible_p_values(estimates_study, estimates_frame, result_row):
    from scipy.stats import norm

    estimates_frame = estimates_frame.query("n == 20 and method == 'a'").rename(
        columns={"estimate": "b"}
    )
    estimates_frame, columns = (
        estimates_frame.assign(se=estimates_frame.se / 5),
        {"estimate": "b", "se": "se"},
    )
    p = 2 * norm.sf(abs(estimates_frame.b / estimates_frame.se))
    for design_values in (0.3, np.random.default_rng(0).uniform(0.2, 0.4, len(estimates_frame))):
        with pytest.raises(SimstatError, match="what is the column 'p'"):
            estimates_study(estimates_frame.assign(p=design_values), columns=columns)
    for settings in ({"columns": {**columns, "p": None}}, {"columns": columns, "factors": ["p"]}):
        actual = result_row(
            estimates_study(estimates_frame.assign(p=0.3), **settings), "rejection_rate"
        )
        assert actual["estimate"] == (p <= 0.05).mean()
    inferred = result_row(
        estimates_study(estimates_frame.assign(p=p**2), columns=columns), "rejection_rate"
    )
    assert inferred["estimate"] == (p**2 <= 0.05).mean()


@pytest.mark.parametrize("design", [{"df": 3}, {"lower": -5, "upper": 5}, {"P": 0.5}])
def test_constant_column_with_field_name_is_rejected(estimates_study, estimates_frame, design):
    with pytest.raises(SimstatError, match=f"what is the column '{next(iter(design))}'"):
        estimates_study(
            estimates_frame.assign(**design), factors=["n"], columns={"estimate": "estimate"}
        )


@pytest.mark.parametrize(
    "names", [("null", "NA"), ("T", "F"), ("t", "T"), ("TRUE", "nan"), ("NULL", "None")]
)
def test_levels_and_methods_accept_na_and_boolean_names(estimates_study, estimates_frame, names):
    estimates_frame["method"] = estimates_frame.method.map(dict(zip("ab", names, strict=True)))
    estimates_frame["n"] = estimates_frame.n.map({20: names[0], 100: names[1]})
    table = estimates_study(estimates_frame, factors=["n"], reference=names[0]).table
    assert set(table["method"]) == set(table["n"]) == set(names)


def test_yaml_null_and_boolean_match_file_labels(estimates_study, estimates_frame, result_row):
    estimates_frame["method"] = estimates_frame.method.map({"a": "null", "b": "TRUE"})
    estimates_frame = estimates_frame.assign(
        true=0.5, n=estimates_frame.n.map({20: "null", 100: "alt"})
    )
    settings = {"methods": [True, None], "reference": None, "exclude": [{"n": None}]}
    results = estimates_study(estimates_frame, factors=["n"], truth=True, **settings)
    mean = estimates_frame.query("n == 'alt' and method == 'null'").estimate.mean()
    assert result_row(results, "bias", method="null")["estimate"] == pytest.approx(mean - 0.5)
    assert set(results.differences["reference"]) == {"null"}


def test_lower_limit_above_upper_raises_error(estimates_study, estimates_frame):
    estimates_frame = estimates_frame.assign(
        lower=estimates_frame.estimate - 1, upper=estimates_frame.estimate + 1
    )
    estimates_frame.loc[5, ["lower", "upper"]] = 2, 1
    with pytest.raises(SimstatError, match="line 7, column 'lower': the lower limit 2 is above"):
        estimates_study(estimates_frame, factors=["n"])


def test_summary_row_raises_error(estimates_study, estimates_frame):
    subset = estimates_frame.query("n == 20 and method == 'a'")[["estimate", "se"]]
    with pytest.raises(SimstatError, match="line 52 holds the means of the other rows"):
        estimates_study(pd.concat([subset, subset.mean().to_frame().T]))
    estimates_frame["replication"] = estimates_frame.replication.astype(str).replace("154", "mean")
    with pytest.raises(SimstatError, match="line 51, column 'replication': 'mean' is not a"):
        estimates_study(estimates_frame, factors=["n"])


def test_estimand_named_total_is_not_a_subtotal(estimates_study, estimates_frame):
    components = estimates_frame.query("n == 20").pivot(
        index="replication", columns="method", values="estimate"
    )
    long = (
        components.assign(total=components.a + components.b)
        .stack()
        .rename_axis(["replication", "estimand"])
    )
    assert len(estimates_study(long.rename("estimate").reset_index()).select_rows("bias")) == 3


def test_wide_and_long_tables_give_equal_results(estimates_study, estimates_frame):
    estimates_frame.loc[3, "estimate"] = np.nan
    wide = estimates_frame.pivot(index=["n", "replication"], columns="method")
    wide.columns = ["_".join(names) for names in wide.columns]
    columns = {key: {m: f"{key}_{m}" for m in "ab"} for key in ("estimate", "se")}
    expected = estimates_study(estimates_frame, factors=["n"], reference="a")
    actual = estimates_study(wide.reset_index(), factors=["n"], reference="a", columns=columns)
    pd.testing.assert_frame_equal(actual.table, expected.table, check_exact=True)
    pd.testing.assert_frame_equal(actual.differences, expected.differences, check_exact=True)
    with pytest.raises(SimstatError, match="'c' has no estimate"):
        estimates_study(wide.reset_index(), columns={**columns, "se": {"c": "se_a"}})


def test_morris_stata_file_matches_published_table(study, reference, result_row):
    results = study(
        kind="estimates",
        data={"file": str(reference / "morris/estimateslabels.dta")},
        columns={"estimate": "theta", "replication": "idrep", "other": ["conv"]},
        factors=["dgm"],
        truth=-0.5,
    )
    published = {
        "Exponential": (0.0494, 0.1381),
        "Weibull": (0.0048, 0.1516),
        "Cox": (0.0062, 0.1511),
    }
    for method, expected in published.items():
        rows = (
            result_row(results, m, method=method, dgm="DGM: γ=1.5")
            for m in ("bias", "empirical_se")
        )
        assert [actual["estimate"] for actual in rows] == pytest.approx(expected, abs=5e-5)
    assert set(results.select_rows("conv")["estimate"]) == {1}


@pytest.mark.filterwarnings("ignore:Missing constructor")
def test_morris_wide_rds_file_matches_direct_computation(study, reference, result_row):
    import rdata

    path, methods = reference / "morris/estimates.rds", {"exponential": 1, "weibull": 2, "cox": 3}
    columns = {
        key: {method: f"{stem}_{i}" for method, i in methods.items()}
        for key, stem in (("estimate", "theta"), ("se", "se"))
    }
    settings = {
        "columns": {**columns, "replication": "rep"},
        "factors": ["dgmgamma"],
        "truth": -0.5,
    }
    results = study(kind="estimates", data={"file": str(path)}, **settings)
    for gamma, subset in rdata.read_rds(path).groupby("dgmgamma"):
        for method, i in methods.items():
            is_covered = abs(subset[f"theta_{i}"] + 0.5) <= 1.959964 * subset[f"se_{i}"]
            rows = (
                result_row(results, m, method=method, dgmgamma=gamma) for m in ("bias", "coverage")
            )
            expected = [subset[f"theta_{i}"].mean() + 0.5, is_covered.mean()]
            assert [actual["estimate"] for actual in rows] == pytest.approx(expected)


def test_method_name_may_span_two_rdata_columns(study, reference):
    def compute_results(file, method):
        columns = {"estimate": "b", "replication": "dataset", "method": method}
        data = {"file": str(reference / "rsimsum" / file)}
        table = study(kind="estimates", data=data, columns=columns, truth=0.5, reference="CC").table
        return table.assign(method=table.method.str.replace(" ", "_")).set_index(
            ["method", "measure"]
        )

    two_columns, one_column = (
        compute_results("MIsim2.rda", ["m1", "m2"]),
        compute_results("MIsim.csv", "method"),
    )
    pd.testing.assert_frame_equal(two_columns.sort_index(), one_column.sort_index(), rtol=1e-6)


def test_methods_are_unpaired_without_ids(estimates_study, estimates_frame):
    estimates_frame = estimates_frame.drop(columns="replication").sample(frac=1, random_state=1)
    estimates_frame.loc[[3, 60, 61], "estimate"] = np.nan
    results = estimates_study(estimates_frame, factors=["n"])
    assert results.differences.empty
    assert len(results.details.get("common", ())) == 0
    assert results.select_rows("bias")["replications"].tolist() == [49, 48, 50, 50]


def test_truth_column_takes_precedence_over_expression(
    estimates_study, estimates_frame, result_row
):
    subset = estimates_frame.query("n == 20 and method == 'a'")
    for data, truth, value in ((subset, "log(2)", np.log(2)), (subset.assign(pi=0.3), "pi", 0.3)):
        actual = result_row(estimates_study(data, truth=truth), "bias")
        assert actual["estimate"] == pytest.approx(subset.estimate.mean() - value)


def test_listed_method_case_variants_are_deduplicated(estimates_study, estimates_frame):
    estimates_frame = estimates_frame.query("n == 20").replace({"method": {"a": "Cox"}})
    assert estimates_study(estimates_frame, methods=["Cox", "cox"]).select_rows("bias")[
        "method"
    ].tolist() == ["Cox"]


@pytest.mark.parametrize("max_row_count", [50, 50_010])  # the second exceeds one block
def test_fewer_rows_are_not_failures_without_ids(estimates_study, replication_table, max_row_count):
    values = np.random.default_rng(5).normal(1, 1, 20 + max_row_count)
    values[3] = np.nan
    frame = pd.DataFrame({"method": ["slow"] * 20 + ["fast"] * max_row_count, "estimate": values})
    results = estimates_study(frame.assign(se=1.0))
    for measure in ("bias", "coverage", "coverage_debiased", "median_error"):
        counts = results.select_rows(measure).set_index("method")[["replications", "failures"]]
        assert counts.loc[["slow", "fast"]].values.tolist() == [[19, 1], [max_row_count, 0]]
    rates = results.select_rows("failure_rate").set_index("method")["estimate"]
    assert rates.to_dict() == {"slow": 1 / 20, "fast": 0}
    assert results.details["failures"]["count"].tolist() == [1]
    assert len(replication_table()) == len(frame)
    assert any("fewer rows" in note for note in results.facts["table"]["notes"])


def test_replication_count_is_per_estimand_without_ids(estimates_study, estimates_frame):
    estimates_frame = (
        estimates_frame.drop(columns="replication").rename(columns={"n": "estimand"}).iloc[10:-5]
    )
    results = estimates_study(
        estimates_frame.assign(steps=estimates_frame["se"] * 3), columns={"other": ["steps"]}
    )
    assert not results.table["failures"].any()
    for measure in ("bias", "steps", "failure_rate"):
        assert results.select_rows(measure)["replications"].tolist() == [40, 50, 50, 45]


def test_broom_columns_are_read_as_fields(estimates_study, estimates_frame):
    frame = pd.concat([estimates_frame.assign(estimand=name) for name in ("x", "z")])
    frame = frame.assign(lower=frame["estimate"] - 1, upper=frame["estimate"] + 1)
    frame["p"] = np.exp(-abs(frame["estimate"] / frame["se"]) * 3)
    names = {"se": "std.error", "lower": "conf.low", "upper": "conf.high", "p": "p.value"}
    broom_frame = frame.rename(columns=names | {"estimand": "term"}).assign(statistic=2.0)
    expected, actual = (estimates_study(f, factors=["n"]).table for f in (frame, broom_frame))
    pd.testing.assert_frame_equal(actual, expected)


def test_concatenated_files_and_no_break_spaces_give_the_same_results(
    estimates_study, estimates_frame, study, tmp_path
):
    frame = estimates_frame.replace({"method": {"a": "Cox PH"}})
    expected = estimates_study(frame, factors=["n"]).table
    first, second = frame[:20].to_csv(index=False), frame[20:].to_csv(index=False)
    settings = {"kind": "estimates", "data": {"file": "joined.csv"}, "truth": 1, "factors": ["n"]}
    (tmp_path / "joined.csv").write_text(first + second.replace("Cox PH", "Cox\xa0PH"))
    pd.testing.assert_frame_equal(study(settings).table, expected)
    (tmp_path / "joined.csv").write_text(first + frame.iloc[20:, ::-1].to_csv(index=False))
    with pytest.raises(SimstatError, match="line 22 repeats the column names in another order"):
        study(settings)


@pytest.mark.parametrize("orient", ["records", "columns"])
def test_json_file_is_refused_by_name(study, estimates_frame, tmp_path, orient):
    estimates_frame.to_json(tmp_path / "results.txt", orient=orient)
    with pytest.raises(SimstatError, match="it is a JSON file"):
        study(kind="estimates", data={"file": "results.txt"})
