"""Tables that are divided into several files."""

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from simstat.core.file_patterns import list_matching_files

FRAME = pd.DataFrame({
    "y": [1, 2, 0.25, 7, -3.5, 1e-9, 12, 5],
    "x": [np.nan, np.nan, 3, 1.125, 4, 1, 5, 9],
    "group": ["1", "2", "a", "b", "a", "1", "b", "2"],
})  # fmt: skip
WRITERS = {
    "csv": lambda frame, path: frame.to_csv(path, index=False, na_rep="NA"),
    "tsv": lambda frame, path: frame.to_csv(path, index=False, sep="\t", lineterminator="\r\n"),
    "parquet": lambda frame, path: frame.to_parquet(path, index=False),
    "jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
}


def write_files(directory, contents):
    for name, content in contents.items():
        (directory / name).parent.mkdir(exist_ok=True)
        (directory / name).write_text(content)


@settings(max_examples=15)
@given(st.sets(st.integers(1, 7), min_size=1), st.data())
def test_dataset_is_invariant_to_division_into_files(table_loader, tmp_path_factory, bounds, data):
    directory = tmp_path_factory.mktemp("parts")
    for number, rows in enumerate(np.split(FRAME.index, sorted(bounds)), 8):
        suffix = data.draw(st.sampled_from(list(WRITERS)))
        part = FRAME.loc[rows, data.draw(st.permutations(list(FRAME)))]
        WRITERS[suffix](part, directory / f"job_{number}.{suffix}")
    keys = {"predictors": ["x", "group"], "categorical": "group", "totals": "keep"}
    expected = table_loader(FRAME.to_csv(index=False), **keys)
    assert table_loader(directory / "job_*", **keys).content_hash == expected.content_hash


def test_pattern_matches_in_natural_order_and_literal_names_take_precedence(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = ["a[1].csv", "a1.csv", "run[2]/j2.csv", "run[2]/j10.csv"]
    skipped_names = ["run[2]/._j2.csv", "reports/t.csv", "reports/.simstat-files.json"]
    write_files(tmp_path, dict.fromkeys([*names, *skipped_names], ""))
    assert list_matching_files("a[1].csv") == ["a[1].csv"]
    assert list_matching_files("a[0-9].csv") == ["a1.csv"]
    assert list_matching_files("run[2]/*.csv") == names[2:]
    assert sorted(list_matching_files("**/*.csv")) == sorted(names)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("", "j2.csv: the file is empty"),
        ("y,x\n", "j2.csv: there are no rows"),
        ("y,x\n8,1\n9", "j2.csv: line 3 has 1 cell"),
        ("y,x\n8,1\n9,0.3", "the last line of j2.csv has no line end"),
        ("y,x\n8,1\n9,failed\n", "line 3 of j2.csv, column 'x': 'failed' is not"),
        ("y,z\n8,1\n", "j2.csv lacks 'x', unlike j1.csv"),
        ("y,x,z\n8,1,1\n", "j2.csv has 'z', unlike j1.csv"),
        ("y;x\n8;1,5\n", "j2.csv is separated by semicolons"),
        ("x,y\r\n4.0,3\r\n2,1\r\n", "j1.csv and j2.csv have the same rows"),
    ],
)
def test_error_names_the_invalid_file(load_error, tmp_path, content, expected):
    contents = {"j1.csv": "y,x\n1,2\n3,4\n", "j2.csv": content, "j3.csv": "y,x\n5,7\n6,3\n"}
    write_files(tmp_path, contents)
    assert expected in load_error(tmp_path / "j*.csv")


def test_columns_match_without_case_unless_case_distinguishes_them(table_loader, tmp_path):
    write_files(tmp_path, {"1.csv": "y,n,N\n1,2,30\n4,7,10\n", "2.csv": "N,n,Y,\n50,6,9,\n"})
    dataset = table_loader(tmp_path / "*.csv").content
    assert dataset.y.tolist() == [1, 4, 9]
    assert dataset.x.tolist() == [[2, 30], [7, 10], [6, 50]]


def test_pattern_without_matches_lists_the_directory(load_error, tmp_path):
    write_files(tmp_path, {"run_1.csv": ""})
    message = load_error(tmp_path / "job_*.csv")
    assert "no file matches" in message
    assert "run_1.csv" in message


def test_value_labels_are_merged_across_files(table_loader, tmp_path):
    for number, code in enumerate([3.0, 1.0]):
        frame = pd.DataFrame({"y": [code, code], "x": [code, 7.0]})
        labels = {"y": {1: "low", 3: "high"}}
        pyreadstat.write_sav(frame, tmp_path / f"{number}.sav", variable_value_labels=labels)
    assert table_loader(tmp_path / "*.sav").content.y.tolist() == [3, 3, 1, 1]
    assert table_loader(tmp_path / "*.sav", classes=True).content.classes == ("low", "high")


def test_total_is_skipped_only_in_its_own_file(table_loader, tmp_path):
    rows = ["a,101.5,17.25", "b,230.25,41.5", "c,57.75,93.125", "d,311.5,8.75", "e,76.25,55.5"]
    contents = {"1.csv": rows[:3], "2.csv": [*rows[3:], "Total,777.25,216.125"]}
    write_files(tmp_path, {k: "\n".join(["name,y,x", *v, ""]) for k, v in contents.items()})
    source = table_loader(tmp_path / "?.csv", predictors="x")
    assert source.content.y.tolist() == [101.5, 230.25, 57.75, 311.5, 76.25]
