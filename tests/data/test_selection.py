"""Roles, missing values, indicators, classes and splits, on small and on public tables."""

import hashlib

import numpy as np
import pandas as pd
import pytest
from pydantic import ValidationError

from simstat.core.cell import Cell
from simstat.data import table_source
from simstat.data.settings import DataSettings


def format_csv(**columns):
    row_count = len(next(iter(columns.values())))
    columns = {"y": [i * i for i in range(row_count)], **columns}
    return pd.DataFrame(columns).to_csv(index=False)


def test_table_facts_describe_rows_and_columns(table_loader):
    content = "id,y,x,kind,note\n1,1,2,a,\n2,,?,b,\n3,3,NA,b,\n4,4,-9.0,a,\n5,5,6,b,\n6,6,7,a,\n"
    facts = table_loader(content, na_values=-9).facts["table"]
    assert facts["sha256"] == hashlib.sha256(content.encode()).hexdigest()
    assert (facts["rows"], facts["rows_used"]) == (6, 3)
    assert facts["left_out"] == [
        {"reason": "'y' is missing", "rows": 1},
        {"reason": "'x' is missing", "rows": 2},
    ]
    assert [tuple(column.values()) for column in facts["columns"]] == [
        ("id", "number", "identifier"),
        ("y", "number", "response"),
        ("x", "number", "predictor"),
        ("kind", "text", "predictor"),
        ("note", "empty", "unused"),
    ]


def test_missing_values_in_unused_columns_drop_no_rows(table_loader, load_error):
    content = "y,x,z\n1,2,\n3,4,5\n5,6,7\n"
    assert len(table_loader(content, predictors="x", missing="error").content.y) == 3
    assert "line 2, column 'z': the value is missing" in load_error(content, missing="error")


@pytest.mark.parametrize("name", ["Id", "row.names", "patient_id", "Unnamed: 0", "No.", "index"])
def test_row_identifiers_are_predictors_only_if_listed(table_loader, name):
    content = format_csv(**{name: [3, 1, 2, 5, 4]}, x=[1, 4, 2, 8, 9])
    source = table_loader(content)
    assert source.content.names == ("x",)
    assert any(name in note for note in source.facts["table"]["notes"])
    assert table_loader(content, predictors=[name, "x"]).content.names == (name, "x")


def test_identifier_name_alone_does_not_drop_column(table_loader, load_error):
    values = np.random.default_rng(0).choice(5000, 60, replace=False)
    assert "'index' looks like an identifier" in load_error(format_csv(index=values, x=values % 7))
    assert table_loader(format_csv(subject=np.sort(values), x=values % 7)).content.names == ("x",)


def test_measurements_are_not_row_identifiers(table_loader):
    source = table_loader(
        format_csv(acid=[3, 9, 4, 1, 7], NO=[12, 40, 31, 8, 77], day=[1, 2, 3, 4, 5])
    )
    assert source.content.names == ("acid", "NO", "day")
    assert any("'day'" in note for note in source.facts["table"]["notes"])


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("name", list("abcdefgh"), "'name' has 8 different texts"),
        ("store_id", [1, 1, 2, 2, 3, 3], "looks like an identifier"),
        ("size", [1, 2, "big", 2, 1, 2], "line 4, column 'size': 'big'"),
        ("size", ["unknown"] * 20 + [1, 2, 3], "'unknown' is not a plain number"),
        ("weight", [f"{i % 20} kg" for i in range(60)], "'0 kg' is not a plain number"),
        ("sold", ["2024-01-31", "2024-02-01"] * 3, "holds dates"),
        ("side", ["east", "east.", "east", "west"], "both 'east' and 'east.'"),
        ("side", ["east", "north", "ｅａｓｔ", "east"], "line 4, column 'side': both"),
        ("sex", ["male", "Male", "male", "female"], "line 3, column 'sex': both 'Male' and 'male'"),
    ],
)
def test_ambiguous_column_requires_categorical_key(
    table_loader, load_error, name, values, expected
):
    content = format_csv(**{name: values})
    assert expected in load_error(content)
    assert len(table_loader(content, categorical=name).content.names) == len(set(values)) - 1


def test_design_has_indicators_and_powers(table_loader):
    content = format_csv(
        a=[2000, 2010, 2020, 2015], g=["b", "a", "c", "a"], k=[10, 2, 2, 1], f=[0, 1] * 2
    )
    data = table_loader(content, categorical="k").content
    names = [term.name for term in data.list_terms(2)]
    assert names == ["a", "a^2", "g=b", "g=c", "k=2", "k=10", "f"]
    assert data.build_design_matrix(2)[0].tolist() == [2000, 4e6, 1, 0, 0, 1, 0]
    assert data.list_terms(10)[9] == ("a^10", 0, 10)
    assert data.build_design_matrix(10)[2, 9] == pytest.approx(2020**10, rel=3e-16)


def test_level_only_in_dropped_rows_has_no_term(table_loader):
    assert table_loader("y,g\n,a\n1,b\n2,c\n3,b\n").content.names == ("g=c",)


def test_terms_use_config_spelling(table_loader):
    source = table_loader("Y,FLOOR AREA,b\n1,2,3\n4,5,6\n", predictors=["b", "floor_area"])
    assert source.content.names == ("b", "floor_area")
    assert source.content.x[0].tolist() == [3, 2]


def test_unknown_columns_are_reported_together(load_error):
    message = load_error("y,area,rooms\n1,2,3\n4,5,6\n", predictors=["aera", "room"])
    assert "Did you mean 'area'?" in message
    assert "Did you mean 'rooms'?" in message
    assert "already the `response`" in load_error("y,x\n1,2\n3,4\n", predictors=["x", "y"])


@pytest.mark.parametrize(
    "labels", [(0, 1), (-1, 1), ("FALSE", "TRUE"), ("no", "yes"), ("control", "case"), (2, 10)]
)
def test_binary_response_encoding(table_loader, labels):
    content = format_csv(x=[1, 2, 4], y=[labels[1], labels[0], labels[1]])
    source = table_loader(content, classes=True)
    assert source.content.y.tolist() == [1, 0, 1]
    assert source.facts["classes"] == [str(label).lower() for label in labels]
    assert table_loader(content, classes=True, positive=labels[0]).content.y.tolist() == [0, 1, 0]


def test_wrong_response_type_raises_error(load_error):
    assert "only one class" in load_error(format_csv(x=[1, 2], y=[1, 1]), classes=True)
    assert "3 classes" in load_error(format_csv(x=[1, 2, 4], y=list("abc")), classes=True)
    assert "'a' is not a number" in load_error(format_csv(x=[1, 2, 4], y=list("aba")))


@pytest.mark.parametrize(
    ("name", "labels", "value"),
    [
        ("held", (0, 1), None),
        ("held", (False, True), None),
        ("set", ("train", "test"), None),
        ("train", (1, 0), False),
        ("train", ("T", "F"), "F"),
        ("set", ("A", "B"), "b"),
    ],
)
def test_test_and_fold_columns_define_splits(table_loader, name, labels, value):
    content = format_csv(
        x=[5, 1, 2, 9], fold=[7, None, 3, 7], **{name: [labels[i == 1] for i in range(4)]}
    )
    data = table_loader(content, test_column=name, test_value=value, fold_column="fold").content
    assert data.names == ("x",)
    assert data.fold_codes.tolist() == [1, -1, 0, 1]
    assert [rows.tolist() for rows in data.split_rows(None, 0.5)] == [[0, 2, 3], [1]]


def test_column_named_train_requires_test_value(load_error):
    assert "`test_value`" in load_error(
        format_csv(x=[1, 2, 4], train=[1, 1, 0]), test_column="train"
    )
    with pytest.raises(ValidationError, match="Keep one"):
        DataSettings(file="f", response="y", test_column="t", test_fraction=0.2)


@pytest.mark.parametrize(("fraction", "test_counts"), [(0, [0, 0]), (0.2, [8, 2]), (0.99, [39, 9])])
def test_split_is_stratified_and_matches_planned_counts(table_loader, fraction, test_counts):
    source = table_loader(format_csv(x=np.arange(50) / 2, y=[0, 0, 0, 0, 1] * 10), classes=True)
    data = source.content
    train, test = data.split_rows(np.random.default_rng(1), fraction)
    assert sorted([*train, *test]) == list(range(50))
    assert np.bincount(data.y[test].astype(int), minlength=2).tolist() == test_counts
    cell = Cell({"data": {"degree": 3, "test_fraction": fraction}}, (), facts=source.facts)
    train_counts = (40 - test_counts[0], 10 - test_counts[1])
    expected = (50, len(train), len(test), 3, None, train_counts, tuple(test_counts), 0)
    assert table_source.compute_split_counts(cell, 0.5) == expected


def test_invalid_degree_and_test_fraction_are_reported(table_loader):
    facts = table_loader(format_csv(x=[1e10, 2, 3])).facts

    def list_invalid_keys(**data):
        return [
            issue.key_path[1]
            for issue in table_source.validate_data_cell(Cell({"data": data}, (), facts=facts))
        ]

    assert list_invalid_keys(degree=10, test_fraction=0.3) == []
    assert list_invalid_keys(degree=16, test_fraction=0.1) == ["degree", "test_fraction"]


@pytest.mark.parametrize(
    ("files", "data_settings", "shape"),
    [
        (
            ["messy/winequality-red.csv", "messy/winequality-red-decimal-comma.csv"],
            {"response": "quality"},
            (1599, 11),
        ),
        (["islr/Auto.csv", "messy/Auto.data"], {"response": "mpg", "ignore": "name"}, (392, 7)),
        (
            ["esl/prostate.data", "esl/prostate_spaces_TF.data"],
            {"response": "lpsa", "test_column": "train", "test_value": False},
            (97, 8),
        ),
    ],
)
def test_public_data_in_two_formats_are_equal(table_loader, reference, files, data_settings, shape):
    first, second = (table_loader(reference / file, **data_settings) for file in files)
    assert first.content.x.shape == shape
    np.testing.assert_array_equal(first.content.x, second.content.x)
    assert first.content_hash == second.content_hash


@pytest.mark.parametrize(
    ("file", "response"), [("islr/Hitters.csv", "Salary"), ("esl/SAheart.data", "chd")]
)
def test_public_data_match_pandas(table_loader, reference, file, response):
    frame = pd.read_csv(reference / file, index_col=0).dropna()
    x = pd.get_dummies(frame.drop(columns=response), prefix_sep="=", drop_first=True, dtype=float)
    data = table_loader(reference / file, response=response).content
    assert sorted(data.names) == sorted(x.columns)
    np.testing.assert_array_equal(data.x, x[list(data.names)])
    np.testing.assert_array_equal(data.y, frame[response])


def test_public_data_sentinels_and_identifiers_are_detected(table_loader, load_error, reference):
    path = reference / "messy/AirQualityUCI.csv"
    data_settings = {"response": "CO(GT)", "predictors": "RH"}
    frame = pd.read_csv(path, sep=";", decimal=",", na_values=-200)[["CO(GT)", "RH"]].dropna()
    data = table_loader(path, na_values=-200, **data_settings).content
    np.testing.assert_allclose(np.c_[data.y, data.x], frame, rtol=1e-15)
    assert "line 12, column 'CO(GT)': -200 looks like a code" in load_error(path, **data_settings)
    assert "'name' has 304 different" in load_error(reference / "islr/Auto.csv", response="mpg")


def test_both_prostate_files_give_equal_results(study, reference):
    data = {"response": "lpsa", "test_column": "train", "test_value": "F"}
    first, second = (
        study(kind="cross_validation", data={"file": str(file), **data}, methods=["ols"]).table
        for file in sorted(reference.glob("esl/prostate*.data"))
    )
    pd.testing.assert_frame_equal(first, second, check_exact=True)
    assert first.set_index("measure").estimate["test_error"] == pytest.approx(0.521, abs=5e-4)


@pytest.mark.parametrize(
    "levels", [["EU", "NA", "APAC"], ["weak", "null", "strong"], ["Sham", "NULL", "Drug"]]
)
def test_ambiguous_missing_marker_requires_setting(table_loader, load_error, levels):
    content = format_csv(g=levels * 3)
    assert f"line 3, column 'g': '{levels[1]}' could be a label" in load_error(content)
    assert len(table_loader(content, not_missing=levels[1]).content.y) == 9
    assert len(table_loader(content, na_values=levels[1]).content.y) == 6


def test_unambiguous_missing_marker_needs_no_setting(table_loader):
    assert len(table_loader(format_csv(g=["male", "NA", "female"] * 2)).content.y) == 4
    content = format_csv(g=["a", "null", "b"] * 2, x=[1, 5, 2, "null", 3, 9])
    assert len(table_loader(content).content.y) == 3


@pytest.mark.parametrize("name", ["null", "NA", "true"])
def test_column_name_may_be_null_or_boolean(table_loader, name):
    yaml_value = {"null": None, "true": True}.get(name, name)
    content = f"{name},g,h\n1,a,u\n4,b,v\n2,a,v\n9,b,u\n"
    assert table_loader(content, response=yaml_value).content.y.tolist() == [1, 4, 2, 9]
    assert (
        table_loader(format_csv(**{name: [1, 4, 2]}), predictors=[yaml_value]).content.x[1, 0] == 4
    )


def test_sentinel_value_raises_error(table_loader, load_error):
    content = format_csv(x=[3, 8, -999, 1, 4])
    assert "line 4, column 'x': -999 looks like a code" in load_error(content)
    assert table_loader(content, not_missing=-999).content.x.min() == -999
    assert table_loader(format_csv(x=[-700, 80, -999, 1200, 4])).content.x.min() == -999


def test_numeric_na_value_uses_file_decimal_mark(table_loader):
    decimal_point_csv = 'y,x\n1,2.5\n2,7\n"1,000",3\n1,9\n8,4\n'
    assert table_loader(decimal_point_csv, na_values="1,000").content.y.tolist() == [1, 2, 1, 8]
    decimal_comma_csv = "y;x\n1;2,5\n2;7\n-9,50;3\n1;9\n8;4\n"
    assert table_loader(decimal_comma_csv, na_values="-9,5").content.y.tolist() == [1, 2, 1, 8]


def test_single_class_training_rows_raise_error(load_error):
    content = "y,x,part\n0,2.5,train\n0,7,train\n0,3,train\n1,9,test\n0,4,test\n"
    assert "only one class among the training" in load_error(
        content, classes=True, test_column="part"
    )


def test_categorical_numeric_column_is_reported_as_categories(table_loader):
    facts = table_loader("y,rooms\n1.5,1\n7,2\n3,2\n9,3\n4,1\n", categorical="rooms").facts
    assert [column["type"] for column in facts["table"]["columns"]] == ["number", "categories"]
