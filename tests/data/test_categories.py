"""Category order and value labels are read identically from every format."""

import shutil
import subprocess

import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest

from simstat.config.from_mapping import _store_dataframe

CODES = [1, 0, 0, 1, 1, 0]
X = [3.0, 1, 4, 1.5, 5, 9]
# The attributes are those that haven::labelled and haven::labelled_spss set.
R_HELPERS = """
labelled <- function(x, labels, ..., subclass = NULL)
  structure(x, labels = labels, ..., class = c(subclass, "haven_labelled", "vctrs_vctr", typeof(x)))
frame <- function(...) structure(list(..., x = c(3, 1, 4, 1.5, 5, 9)),
  class = c("tbl_df", "tbl", "data.frame"), row.names = 1:6)
codes <- c(1L, 0L, 0L, 1L, 1L, 0L)
"""


@pytest.fixture
def r_runner(tmp_path):
    """A function that runs an R script in `tmp_path`, after `R_HELPERS`."""
    if not shutil.which("Rscript"):
        pytest.skip("R is not installed")
    return lambda script: subprocess.run(
        ["Rscript", "-"], input=(R_HELPERS + script).encode(), cwd=tmp_path, check=True
    )


def assert_category_order(table_loader, path, categories):
    data = table_loader(path, classes=True).content
    assert (data.classes, data.y.tolist()) == (categories, CODES), path
    names = table_loader(path, response="x", categorical="y").content.names
    assert names == (f"y={categories[1]}",), path


CATEGORY_PAIRS = [("low", "high"), ("case", "control"), ("2", "1"), ("NA", "EU")]


@pytest.mark.parametrize("categories", CATEGORY_PAIRS)
@pytest.mark.parametrize("ordered", [True, False])
def test_parquet_and_stata_preserve_category_order(table_loader, tmp_path, categories, ordered):
    y = pd.Categorical.from_codes(CODES, [*categories, "unused"], ordered)
    frame = pd.DataFrame({"y": y, "x": X})
    frame.to_parquet(tmp_path / "pandas.parquet")
    frame.to_parquet(tmp_path / "row_groups.parquet", row_group_size=1)
    table = pa.table(frame).replace_schema_metadata()
    pyarrow.parquet.write_table(table, tmp_path / "arrow.parquet")
    frame.to_stata(tmp_path / "stata.dta", write_index=False)
    for path in tmp_path.iterdir():
        assert_category_order(table_loader, path, categories)


@pytest.mark.parametrize(
    "categories", [["low", "high"], [2, 1], pd.IntervalIndex.from_breaks([5, 10, 20])]
)
def test_dataframe_preserves_category_order(table_loader, tmp_path, monkeypatch, categories):
    path = tmp_path / "frame.parquet"
    monkeypatch.setattr(
        "simstat.config.from_mapping._store_object", lambda _, raw: path.write_bytes(raw)
    )
    frame = pd.DataFrame({"y": pd.Categorical.from_codes(CODES, categories), "x": X})
    _store_dataframe(frame, ())
    assert_category_order(table_loader, path, tuple(map(str, categories)))
    assert list(frame["y"].cat.categories) == list(categories)


def test_r_files_preserve_category_order(table_loader, r_runner, tmp_path):
    script = """
    levels <- c("%s", "%s"); path <- function(name) paste0(levels[1], "_", name)
    saveRDS(frame(y = factor(levels[codes + 1], levels, exclude = NULL)), path("factor.rds"))
    saveRDS(frame(y = labelled(codes + 0, setNames(c(1, 0), rev(levels)))), path("double.rds"))
    saveRDS(frame(y = labelled(letters[codes + 1], setNames(c("a", "b"), levels))), path("chr.rds"))
    d <- frame(y = labelled(codes, setNames(0:1, levels))); save(d, file = path("integer.rda"))
    """
    r_runner("".join(script % pair for pair in CATEGORY_PAIRS))
    for pair in CATEGORY_PAIRS:
        for name in ("factor.rds", "double.rds", "chr.rds", "integer.rda"):
            assert_category_order(table_loader, tmp_path / f"{pair[0]}_{name}", pair)


def test_haven_label_among_numbers_is_not_numeric(table_loader, load_error, r_runner, tmp_path):
    r_runner("""
    age <- c(31L, 99L, 45L, NA, 38L, 97L); labels <- c(Refused = 99L)
    saveRDS(frame(y = labelled(age, labels)), "age.rds")
    saveRDS(frame(y = labelled(age, labels, na_values = 99L, na_range = c(96, 98),
      subclass = "haven_labelled_spss")), "spss.rds")
    saveRDS(frame(y = labelled(codes + 1, c(low = 1, high = 2))), "scale.rds")
    """)
    assert "row 2, column 'y': 'Refused' is not a plain number" in load_error(tmp_path / "age.rds")
    assert table_loader(tmp_path / "age.rds", na_values="Refused").content.y.tolist() == [
        31,
        45,
        38,
        97,
    ]
    assert table_loader(tmp_path / "spss.rds").content.y.tolist() == [31, 45, 38]
    assert table_loader(tmp_path / "scale.rds").content.y.tolist() == [code + 1 for code in CODES]


def test_legacy_stata_file_requires_encoding_key(table_loader, load_error, tmp_path):
    town = "Třebíč".encode("cp1250").decode("latin-1")
    frame = pd.DataFrame({"y": X, "text": ["Brno", town] * 3, "coded": CODES})
    labels = {"coded": {0: "Brno", 1: town}}
    frame.to_stata(path := tmp_path / "t.dta", write_index=False, value_labels=labels, version=114)
    assert "`encoding: cp1252`" in load_error(path)
    assert table_loader(path, encoding="cp1250").content.names == ("text=Třebíč", "coded=Třebíč")
