"""SPSS, SAS, Feather and JSON Lines files."""

import gzip

import numpy as np
import pandas as pd
import pyarrow as pa
import pyreadstat
import pytest
from pyarrow import feather

FRAME = pd.DataFrame({
    "y": [0.1, -20.25, np.nan, 4e6, 1 / 3],
    "area": [1.125, 0.0, 3.625, 4.875, 5.125],
    "town": ["Zürich", "St Gallen", "Zürich", "St Gallen", "Zürich"],
})  # fmt: skip
JSON_LINES = "".join(
    row.dropna().to_json(double_precision=15).replace("0.333333333333333", repr(1 / 3)) + "\n"
    for _, row in FRAME.iterrows()
)


def write_arrow_stream(path):
    table = pa.table(FRAME)
    with pa.ipc.new_stream(path, table.schema) as writer:
        writer.write_table(table)


WRITERS = {
    "t.sav": lambda path: pyreadstat.write_sav(FRAME, path),
    "t.zsav": lambda path: pyreadstat.write_sav(FRAME, path, compress=True),
    "t.sas7bdat": lambda path: pyreadstat.write_sas7bdat(FRAME, path),
    "v5.xpt": lambda path: pyreadstat.write_xport(FRAME, path, file_format_version=5),
    "v8.xpt": lambda path: pyreadstat.write_xport(FRAME, path),
    "t.feather": FRAME.to_feather,
    "t.arrows": write_arrow_stream,
    "t.jsonl": lambda path: path.write_text(JSON_LINES),
    "windows.jsonl": lambda path: path.write_text(f"{JSON_LINES}\n", "utf-8-sig", newline="\r\n"),
    "t.ndjson.gz": lambda path: path.write_bytes(gzip.compress(JSON_LINES.encode())),
}


@pytest.mark.parametrize("name", WRITERS)
def test_format_gives_same_dataset_as_csv_and_is_rejected_if_truncated(
    table_loader, load_error, tmp_path, name
):
    WRITERS[name](path := tmp_path / name)
    assert table_loader(path).content_hash == table_loader(FRAME.to_csv(index=False)).content_hash
    content = path.read_bytes()
    path.write_bytes(content[: len(content) * 9 // 10 - 1])
    assert name in load_error(path)


def test_spss_value_labels_and_user_missing_values(table_loader, load_error, tmp_path):
    frame = pd.DataFrame({
        "y": [31.0, 99, 45, 97, 38, 50, 41],
        "dose": [2.0, 1, 1, 2, 2, 9, 1],
        "sex": ["m", "f", "f", "m", "f", "m", "x"],
    })  # fmt: skip
    labels = {
        "y": {99: "Refused"},
        "dose": {1: "low", 2: "high", 9: "unknown"},
        "sex": {"f": "woman", "m": "man"},
    }
    missing_ranges = {"y": [99, {"lo": 96, "hi": 98}], "dose": [9], "sex": ["x"]}
    path = tmp_path / "t.sav"
    pyreadstat.write_sav(frame, path, variable_value_labels=labels, missing_ranges=missing_ranges)
    dataset = table_loader(path).content
    assert dataset.names == ("dose=high", "sex=man")
    assert dataset.y.tolist() == [31, 45, 38]
    assert dataset.x.tolist() == [[1, 1], [0, 0], [1, 0]]
    assert table_loader(path, response="dose").content.y.tolist() == [2, 1, 2]
    pyreadstat.write_sav(frame, path, variable_value_labels=labels)
    assert "row 2, column 'y': 'Refused' is not a plain number" in load_error(path)


@pytest.mark.parametrize("value_type", [pa.string(), pa.string_view()])
def test_feather_keeps_category_order(table_loader, tmp_path, value_type):
    categories = pa.array(["Zürich", "St Gallen"], value_type)
    town = pa.DictionaryArray.from_arrays([0, 1, 0, 1, 0], categories, ordered=True)
    feather.write_feather(pa.table(FRAME).set_column(2, "town", town), tmp_path / "t.feather")
    assert table_loader(tmp_path / "t.feather").content.names == ("area", "town=St Gallen")


def test_json_lines_with_varying_keys_and_types(table_loader, load_error):
    lines = [
        '{"y": 1, "fit": [1, 2]}',
        '{"x": 2.5, "y": 2, "ok": true}',
        '{"y": "NA", "x": 3, "ok": true}',
        '{"y": 4.125, "x": 1, "ok": false}',
        '{"y": 5, "x": NaN, "ok": null}',
    ]
    source = table_loader("\n".join(lines))
    assert source.content.y.tolist() == [2, 4.125]
    assert source.content.x.tolist() == [[2.5, 1], [1, 0]]
    assert "Columns of lists or records were skipped." in source.facts["table"]["notes"]
    assert "line 7, column 'y': 'oops'" in load_error("\n".join([*lines, "", '{"y": "oops"}']))
    assert "line 6 is not one complete row" in load_error("\n".join([*lines, '{"y": 0.3']))
