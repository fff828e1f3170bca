"""Files written by R and by the Stata writer of pandas."""

import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest

from simstat.data.table import read_table

R_SCRIPT = """
d <- data.frame(y = c(1.5, 2, NA, 7, 4), n = c(3L, NA, 1L, 9L, 4L),
  ok = c(TRUE, FALSE, NA, TRUE, FALSE),
  dose = factor(c("low", "high", NA, "none", "low"), levels = c("none", "low", "unused", "high")),
  region = c("NA", "EU", NA, "Z\\u00fcrich", "EU"), day = as.Date("2024-01-31") + c(0, 1, NA, 3, 4))
d$fits <- list(1, 2:3, "a", NULL, 5)
d$named <- c(a = 1, b = 5, c = 2, d = 8, e = 3)
saveRDS(d, "plain.rds"); saveRDS(d, "xz.rds", compress = "xz"); saveRDS(d, "old.rds", version = 2)
saveRDS(d, "ascii.rds", ascii = TRUE, compress = FALSE); saveRDS(d, "raw.bin", compress = FALSE)
saveRDS(structure(d, class = c("tbl_df", "tbl", "data.frame")), "tibble.rds")
design <- data.frame(a = 1:2); f <- function(x) x; fit <- lm(mpg ~ wt, mtcars); seed <- 3
save(d, design, f, fit, seed, file = "workspace.RData", compress = "bzip2")
saveRDS(list(results = d, design = design), "list.rds")
e <- d; save(d, e, file = "two.rda")
saveRDS(cbind(y = c(1, 2, 4), x = c(3, 1, 7)), "matrix.rds"); saveRDS(1:3, "vector.rds")
"""


@pytest.fixture(scope="module")
def r_files_directory(tmp_path_factory):
    if not shutil.which("Rscript"):
        pytest.skip("R is not installed")
    directory = tmp_path_factory.mktemp("r")
    subprocess.run(["Rscript", "-"], input=R_SCRIPT.encode(), cwd=directory, check=True)
    return directory


def format_values(column):
    return [None if np.isnan(value) else column.format_value(value) for value in column.values]


@pytest.mark.parametrize(
    "name",
    ["plain.rds", "xz.rds", "old.rds", "ascii.rds", "raw.bin", "tibble.rds",
     "workspace.RData", "list.rds"],
)  # fmt: skip
def test_data_frame_is_read_from_every_r_format(r_files_directory, name):
    table = read_table({"file": str(r_files_directory / name)}, "y")
    assert {column.name: format_values(column) for column in table.columns} == {
        "y": ["1.5", "2", None, "7", "4"],
        "n": ["3", None, "1", "9", "4"],
        "ok": ["true", "false", None, "true", "false"],
        "dose": ["low", "high", None, "none", "low"],
        "region": ["NA", "EU", None, "Zürich", "EU"],
        "day": ["2024-01-31", "2024-02-01", None, "2024-02-03", "2024-02-04"],
        "named": ["1", "5", "2", "8", "3"],
    }
    assert table.get_column("day", ()).type == "date"


def test_first_factor_level_is_baseline(table_loader, r_files_directory):
    assert table_loader(r_files_directory / "plain.rds", predictors="dose").content.names == (
        "dose=low",
        "dose=high",
    )


def test_r_object_selection_and_read_errors(table_loader, load_error, r_files_directory, tmp_path):
    assert "objects 'd', 'e'. Name one as `sheet`" in load_error(r_files_directory / "two.rda")
    assert table_loader(
        r_files_directory / "two.rda", sheet="e", predictors="n"
    ).content.y.tolist() == [1.5, 7, 4]
    assert table_loader(r_files_directory / "matrix.rds").content.x.ravel().tolist() == [3, 1, 7]
    assert "holds no data frame" in load_error(r_files_directory / "vector.rds")
    for name in ("plain.rds", "raw.bin", "xz.rds"):
        (tmp_path / name).write_bytes((r_files_directory / name).read_bytes()[:150])
        assert "cannot be read" in load_error(tmp_path / name)


@pytest.mark.parametrize("version", [114, 118])
def test_stata_value_labels_are_applied(table_loader, load_error, tmp_path, version):
    frame = pd.DataFrame(
        {"y": [1, 0, 0, 1, 1], "x": np.float32([0.1, 0.7, np.nan, 0.2, 3]),
         "age": [31, 99, 45, 52, 38]}
    )  # fmt: skip
    value_labels = {"y": {0: "Survived", 1: "Died"}, "age": {99: "Refused"}}
    frame.to_stata(
        path := tmp_path / "t.dta", write_index=False, value_labels=value_labels, version=version
    )
    data = table_loader(path, predictors="x", classes=True).content
    assert (data.classes, data.y.tolist()) == (("Survived", "Died"), [1, 0, 1, 1])
    assert data.x.ravel().tolist() == [0.1, 0.7, 0.2, 3]
    assert table_loader(path, predictors="x").content.y.tolist() == [1, 0, 1, 1]
    assert "row 2, column 'age': 'Refused' is not a plain number" in load_error(path)
    assert table_loader(path, na_values="Refused").content.x[:, 1].tolist() == [31, 52, 38]
    path.write_bytes(path.read_bytes()[:200])
    assert "cannot be read" in load_error(path)


def test_values_with_same_label_form_one_non_numeric_category(table_loader, load_error, tmp_path):
    frame = pd.DataFrame({"y": [1, 2, 3, 1, 3, np.nan], "x": [3.0, 1, 4, 1, 5, 9]})
    value_labels = {"y": {1: "low", 2: "low", 3: "high"}}
    frame.to_stata(path := tmp_path / "t.dta", write_index=False, value_labels=value_labels)
    assert table_loader(path, classes=True).content.y.tolist() == [0, 0, 1, 0, 1]
    assert "'low' is not a number" in load_error(path)
