"""One table in many formats, and files that must be rejected."""

import csv
import gzip
import io
from contextlib import suppress
from datetime import date
from decimal import Decimal

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from simstat.core.errors import SettingsError
from simstat.data import delimited, raw_table
from simstat.data.table import read_table

HEADER = ["y", "floor area", "town", "garden"]
ROWS = [
    [1234.5, 1.125, "Zürich", True],
    [-20.25, 2.375, "St Gallen", False],
    [None, 3.625, "Zürich", False],
    [4000000, 4.875, "St Gallen", True],
    [0.1, 5.125, "Zürich", False],
]
EXPECTED_X = [[1.125, 1, 1], [2.375, 0, 0], [4.875, 0, 1], [5.125, 1, 0]]
EXPECTED_Y = [1234.5, -20.25, 4e6, 0.1]


def format_csv(delimiter=",", format_number=str, missing="", rows=ROWS, header=HEADER, **dialect):
    def format_cell(value):
        return (
            missing
            if value is None
            else format_number(value)
            if type(value) in (int, float)
            else value
        )

    buffer = io.StringIO()
    writer = csv.writer(buffer, delimiter=delimiter, **{"lineterminator": "\n", **dialect})
    writer.writerows([header, *([format_cell(value) for value in row] for row in rows)])
    return buffer.getvalue()


def create_workbook(**sheets):
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    workbook.save(buffer := io.BytesIO())
    return buffer.getvalue()


def create_parquet(columns):
    pyarrow.parquet.write_table(pa.table(columns), buffer := io.BytesIO())
    return buffer.getvalue()


def format_german_number(value):
    return f"{value:,}".translate(str.maketrans(".,", ",."))


PLAIN_CSV = format_csv()
NUMBERED_ROWS = [[i, *row] for i, row in enumerate(ROWS, 1)]
FORMAT_VARIANTS = {
    "clean": PLAIN_CSV,
    "semicolons": format_csv(";"),
    "tabs": format_csv("\t"),
    "bars": format_csv("|"),
    "spaces": format_csv(" ", missing="NA").replace('" ', '"  \t '),
    "aligned": format_csv("|", missing="?").replace("|", "   "),
    "quoted": format_csv(quoting=csv.QUOTE_ALL),
    "space before quotes": format_csv(quoting=csv.QUOTE_ALL).replace(",", " , "),
    "decimal commas": format_csv(";", lambda v: str(v).replace(".", ",")),
    "quoted decimal commas": format_csv(",", lambda v: str(v).replace(".", ",")),
    "thousands commas": format_csv(format_number="{:,}".format),
    "thousands points": format_csv(";", format_german_number),
    "thousands spaces": format_csv(";", lambda v: format_german_number(v).replace(".", "\xa0")),
    "exponents": format_csv(format_number="{:.8E}".format),
    "typeset minus": PLAIN_CSV.replace("-", "−"),
    "crlf": format_csv(lineterminator="\r\n"),
    "cr": format_csv(lineterminator="\r"),
    "no last line end": PLAIN_CSV.strip(),
    "mark": PLAIN_CSV.encode("utf-8-sig"),
    "decomposed accents": PLAIN_CSV.replace("ü", "u\u0308"),
    "title": "Sales of y by floor area, town and garden\n\n" + PLAIN_CSV,
    "padded title": "Sales;;;\nExported;2024-01-31;;\n;;;\n" + format_csv(";"),
    "separator line": "sep=;\n" + format_csv(";"),
    "footer": PLAIN_CSV + "Total,4001214.35,,\n\nSource: land registry\n",
    "total beside its sums": PLAIN_CSV + "4001214.35,17.125,Total,\n",
    "empty rows": PLAIN_CSV.replace("\n", "\n,,,\n \n", 2) + "\n\n",
    "empty columns": "".join(f",{line},,\n" for line in PLAIN_CSV.splitlines()),
    "trailing delimiter in rows": PLAIN_CSV.replace("\n", ",\n").replace(",\n", "\n", 1),
    "trailing delimiter in header": PLAIN_CSV.replace("\n", ",\n", 1),
    "header spacing": format_csv(header=[" Y ", "floor\narea ", "town", "garden"]),
    "numpy header": "# " + PLAIN_CSV,
    "write.csv": format_csv(rows=NUMBERED_ROWS, header=["", *HEADER]),
    "write.table": format_csv(" ", missing="NA", rows=NUMBERED_ROWS, quoting=csv.QUOTE_ALL),
    "id": format_csv(rows=NUMBERED_ROWS, header=["Id", *HEADER]),
    "r booleans": PLAIN_CSV.replace("True", "T").replace("False", "F"),
    "xlsx": create_workbook(data=[HEADER, *ROWS]),
    "xlsx with title and notes": create_workbook(
        notes=[["About"], ["Prices", 2024]],
        data=[[], [None, "Sales"], [], *([None, *row] for row in [HEADER, *ROWS])],
    ),
    "table.parquet": create_parquet(dict(zip(HEADER, zip(*ROWS, strict=True), strict=True))),
    "table.csv.gz": gzip.compress(PLAIN_CSV.encode()),
}


@pytest.mark.parametrize("variant", FORMAT_VARIANTS)
def test_all_formats_give_equal_dataset(table_loader, variant):
    source = table_loader(
        FORMAT_VARIANTS[variant], name=variant if variant.startswith("table.") else "table"
    )
    assert source.content.names == ("floor area", "town=Zürich", "garden")
    assert source.content.x.tolist() == EXPECTED_X
    assert source.content.y.tolist() == EXPECTED_Y
    assert source.content_hash == table_loader(PLAIN_CSV).content_hash
    assert [reason["rows"] for reason in source.facts["table"]["left_out"]] == [1]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("", "is empty"),
        ("y,x\n", "no rows"),
        ("1,2\n3,4\n", "no line of column names"),
        ("y,x\n1,2\n3\n5,6\n7,8\n", "line 3 has 1 cell where the header has 2"),
        ("y,x\n1,2\n\n3,4,5\n5,6\n", "line 4 has 3 cells"),
        ("y,x\n1,2\nsee below\n5,6\n7,8\n", "line 3 has 1 cell"),
        ("y,x\n1,5,2\n2,5,3\n3,5,4\n", "line 2 has 3 cells"),
        ('y,x,t\n1,2,a\n3,4,"b\n5,6,c\n7,8,d\n', "line 3 cannot be split"),
        ('y,t,x\n1,"a\nb",2\n3,a,oops\n5,a,6\n', "line 4, column 'x': 'oops' is not a plain"),
        ("y,x\nkg,m\n1,2\n3,4\n", "If this line holds units"),
        ("y,x\n1,$2\n3,$4\n5,$2\n", "'$2' is not a plain number"),
        ("y,x\n1,2.5\n3,inf\n", "line 3, column 'x': inf"),
        ("y;x\n1;1.234\n2;12.500\n", "line 2, column 'x': '1.234' could have"),
        ('y,x\n1,"1,234"\n2,"2,500"\n', "Set `decimal"),
        ("y;x\n1.5;1.234\n2.5;2,5\n", "line 2, column 'x'"),
        ("y;x\n1.5;1.234\n2.5;2,500\n", "column 'x'"),
        ("y,x,x\n1,2,3\n4,5,6\n", "2 columns are called 'x'"),
        ("yy,x\n1,2\n3,4\n", "Did you mean 'yy'?"),
        (
            create_workbook(a=[HEADER, *ROWS], b=[HEADER, *ROWS]),
            "sheets 'a', 'b'. Name one as `sheet`",
        ),
        (create_parquet({"y": pa.array([b"\xc3("]).view(pa.string())}), "cannot be read"),
        (FORMAT_VARIANTS["xlsx"][:300], "cannot be read"),
        (b"\x89PNG\r\n\x1a\n" + bytes(range(256)), "it is a picture, which simstat does not read"),
        (b"$FL2@(#) IBM SPSS" + bytes(99), "cannot be read as SPSS data"),
        (bytes(range(256)) * 9, "line 1 is not UTF-8 text"),
    ],
    ids=lambda value: value[:25] if isinstance(value, str) else "bytes",
)
def test_invalid_file_error_includes_location(load_error, content, expected):
    message = load_error(content, name="table.data")
    assert expected in message
    assert "table.data" in message


def test_options_resolve_ambiguous_files(table_loader, load_error):
    ambiguous = "y;x\n1;1.234\n2;12.500\n"
    assert table_loader(ambiguous, decimal=".").content.x.ravel().tolist() == [1.234, 12.5]
    assert table_loader(ambiguous, decimal=",").content.x.ravel().tolist() == [1234, 12500]
    korean = "y,면적\n1,2\n3,4\n".encode("cp949")
    assert table_loader(korean, encoding="cp949").content.names == ("면적",)
    assert "line 1 is not UTF-8" in load_error(korean, predictors=["면적"])
    assert table_loader('"y",x\n1,2\n3,4\n'.encode("utf-8-sig"), encoding="UTF8").content.names == (
        "x",
    )
    assert "data.encoding" in load_error(korean, encoding="klingon")
    assert table_loader("y,a\n9,9\ny,x\n1,2\n3,4\n", header_line=3).content.y.tolist() == [1, 3]
    assert table_loader("y a,b\n1 2,5\n3 4,5\n", delimiter="space").content.x[0, 0] == 2.5
    workbook_bytes = create_workbook(a=[HEADER, *ROWS[:2]], b=[HEADER, *ROWS])
    for sheet in ("B", 2):
        assert (
            table_loader(workbook_bytes, sheet=sheet, decimal=",").content.x.tolist() == EXPECTED_X
        )
    assert "no sheet 'c'" in load_error(workbook_bytes, sheet="c")


def test_other_columns_determine_decimal_mark(table_loader):
    source = table_loader("y;x\n1,5;1.234\n2;12.500\n")
    assert source.content.x.ravel().tolist() == [1234, 12500]
    assert "'x' has thousands marks: 1.234 was read as 1234." in source.facts["table"]["notes"]
    assert table_loader("y;x\n1.5;1.234\n2;12.500\n").content.x[0, 0] == 1.234
    assert table_loader("y;x\n1.000.000;1.234\n2;12.500\n").content.x[0, 0] == 1234
    assert table_loader("y,x\n1,1.234\n2,12.500\n").content.x[0, 0] == 1.234
    assert (
        table_loader(create_workbook(a=[["y", "x"], ["1,5", 1.234], ["2", 2.345]])).content.x[0, 0]
        == 1.234
    )


def test_missing_file_error_suggests_similar_name(load_error, tmp_path):
    (tmp_path / "houses.csv").touch()
    assert "Did you mean 'houses.csv'?" in load_error(tmp_path / "house.csv")


@pytest.mark.parametrize("mark", ".,")
def test_numbers_are_correctly_rounded(table_loader, mark):
    rng = np.random.default_rng(1)
    numbers = [f"{rng.integers(10**18)}.{rng.integers(10**9)}e{e}" for e in range(-320, 100)]
    numbers += [
        "9007199254740993",
        "2.2250738585072011e-308",
        "0.500000000000000166533453693773482",
    ]
    content = "y;x\n" + "".join(f"1;{number.replace('.', mark)}\n" for number in numbers)
    assert table_loader(content).content.x.ravel().tolist() == [float(number) for number in numbers]


def test_parquet_column_types_and_nulls_are_read(tmp_path):
    path = tmp_path / "t.parquet"
    columns = {
        "Std Error": [Decimal("0.1"), None, Decimal("1234567.3")],
        "method": pa.array(["b", None, "A"]).dictionary_encode(),
        "day": [date(2024, 1, 31)] * 3,
        "nested": [[1], [2], [3]],
    }
    path.write_bytes(create_parquet(columns))
    table = read_table({"file": str(path)})
    np.testing.assert_array_equal(
        table.get_numeric_values("std_error", ()), [0.1, np.nan, 1234567.3]
    )
    codes, labels = table.get_column("METHOD", ()).encode_categories()
    assert (codes.tolist(), labels) == ([1, -1, 0], ["A", "b"])
    assert [column.type for column in table.columns] == ["number", "text", "date"]


@pytest.mark.parametrize(
    "variant", ["clean", "quoted", "decimal commas", "mark", "padded title", "crlf"]
)
def test_arrow_reader_matches_csv_module_reader(table_loader, monkeypatch, variant):
    content = (
        FORMAT_VARIANTS[variant]
        if isinstance(FORMAT_VARIANTS[variant], bytes)
        else FORMAT_VARIANTS[variant].encode()
    )
    content += b"".join(content.splitlines(keepends=True)[-5:]) * 1100 + b"\n\n"
    with monkeypatch.context() as patch:
        patch.setattr(delimited, "transpose_lines", None)
        arrow_source = table_loader(content)
    monkeypatch.setattr(delimited, "_read_with_arrow", lambda *_: None)
    assert arrow_source.content.x.tolist() == EXPECTED_X * 1101
    assert arrow_source.facts == table_loader(content).facts


def test_error_late_in_large_file_has_line_number(table_loader, load_error):
    body = "y,x,t\n" + "1,2,a\n3,4,b\n" * 100_000
    assert "line 200002, column 'x'" in load_error(body + "5,six,a\n7,8,b\n")
    assert "line 200002 has 2 cells" in load_error(body + "5,6\n7,8,b\n")
    legacy = (body + "5,6,é\n").encode("cp1252")
    assert "line 200002 is not UTF-8" in load_error(legacy)
    assert "t=é" in table_loader(legacy, encoding="cp1252").content.names


def test_size_limits_are_enforced_before_reading(load_error, monkeypatch, tmp_path):
    with (tmp_path / "huge.csv").open("wb") as sparse:
        sparse.truncate(raw_table.MAX_BYTES + 1)
    with monkeypatch.context() as patch:
        patch.setattr("simstat.data.table_files.hash_file", pytest.fail)
        assert "limit of 5,000,000,000 bytes" in load_error(tmp_path / "huge.csv")
    monkeypatch.setattr(raw_table, "MAX_TABLE_CELLS", 19)
    for variant in ("clean", "xlsx", "table.parquet"):
        assert "5 rows by 4 columns is past" in load_error(FORMAT_VARIANTS[variant], name="table")
    monkeypatch.setattr(raw_table, "MAX_TABLE_CELLS", 20)
    monkeypatch.setattr(raw_table, "get_physical_memory", lambda: 100)
    assert "GB of memory" in load_error(PLAIN_CSV)


def assert_valid_or_rejected(table_loader, content, **data_settings):
    with suppress(SettingsError):
        data = table_loader(content, **data_settings).content
        assert data.x.shape == (len(data.y), len(data.names))
        assert np.isfinite(data.x).all()
        assert np.isfinite(data.y).all()


CELL_STRATEGY = st.sampled_from(
    [*'0112,;|\t "?.T#aé\0\r', "", "NA", "2.5", "1,234", "1.234", "-inf", "1e999", "Total", "-200"]
)
NAME_STRATEGY = st.sampled_from(["x", "z", "id", "no", "X", "", "y", "x=a"])
SETTINGS_STRATEGY = st.fixed_dictionaries(
    {},
    optional={
        "classes": st.booleans(),
        "categorical": NAME_STRATEGY,
        "test_column": NAME_STRATEGY,
        "fold_column": NAME_STRATEGY,
        "na_values": CELL_STRATEGY,
        "decimal": st.sampled_from(".,"),
    },
)


@settings(max_examples=150)
@given(
    st.data(),
    st.lists(NAME_STRATEGY, min_size=1, max_size=3),
    st.sampled_from(",;\t "),
    SETTINGS_STRATEGY,
)
def test_arbitrary_cells_load_or_raise_settings_error(
    table_loader, data, names, delimiter, data_settings
):
    cell = st.one_of(st.sampled_from("0123"), CELL_STRATEGY)
    row = st.lists(cell, min_size=len(names) + 1, max_size=len(names) + 1)
    rows = [["y", *names], *data.draw(st.lists(row, max_size=7))]
    assert_valid_or_rejected(table_loader, "\n".join(map(delimiter.join, rows)), **data_settings)


@settings(max_examples=200)
@given(
    st.sampled_from(sorted(FORMAT_VARIANTS)),
    st.floats(0, 1),
    st.binary(max_size=4),
    st.integers(0, 4),
)
def test_corrupt_files_load_or_raise_settings_error(
    table_loader, variant, fraction, inserted_bytes, deleted_count
):
    raw = (
        FORMAT_VARIANTS[variant]
        if isinstance(FORMAT_VARIANTS[variant], bytes)
        else FORMAT_VARIANTS[variant].encode()
    )
    offset = int(fraction * len(raw))
    name = variant if variant.startswith("table.") else "table"
    assert_valid_or_rejected(
        table_loader, raw[:offset] + inserted_bytes + raw[offset + deleted_count :], name=name
    )


@given(
    st.lists(st.tuples(*[st.floats(-1e100, 1e100)] * 2), min_size=2, max_size=8),
    st.sampled_from(",;\t |"),
    st.sampled_from(".,"),
)
def test_numbers_round_trip(table_loader, rows, delimiter, mark):
    rows = [(0.5, 0.25), *rows]
    content = format_csv(
        delimiter, lambda v: repr(v).replace(".", mark), rows=rows, header=["y", "x"]
    )
    data = table_loader(content, totals="keep").content
    assert list(zip(data.y, data.x[:, 0], strict=True)) == rows
