"""R methods are run, seeded, counted and rerun like Python methods."""

import shlex
import shutil

import numpy as np
import pytest
from typer.testing import CliRunner

from simstat.cli import app
from simstat.core.errors import SimstatError

pytestmark = pytest.mark.usefixtures("rscript")


def build_r_methods(*names, **settings):
    return {name: {"code": "fits.R", **settings} for name in names}


def test_data_and_settings_convert_to_r_types(custom_study, file_writer, replication_table):
    file_writer(
        "fits.R",
        """
        seen <- function(data, lambda, conf.level, n = 3) {
          frame <- data$frame
          stopifnot(
            identical(data$matrix, matrix(c(0, 1, 2, 3, 4, 5), 2, byrow = TRUE)),
            identical(data$flags, c(TRUE, FALSE)), identical(data$pair, list(1, "é")),
            is.null(data$none), is.data.frame(frame), identical(dim(frame), c(2L, 3L)),
            identical(frame$arm, factor(c("b", NA), c("b", "a"))), identical(frame$id, c("p", NA)),
            identical(lambda, c(1, 2)), conf.level == 0.9, n == 10
          )
          frame$x[1]
        }
        """,
    )
    code = """
        import pandas as pd
        def generate(rng, n):
            arm = pd.Categorical(["b", None], ["b", "a"])
            frame = pd.DataFrame({"x": rng.random(2), "arm": arm, "id": ["p", None]})
            return {"frame": frame, "matrix": np.arange(6).reshape(2, 3), "none": None,
                    "flags": np.array([True, False]), "pair": (1, "é")}
        def first(data): return data["frame"]["x"][0]
        """
    methods = {"first": {}, **build_r_methods("seen", **{"lambda": [[1, 2]], "conf.level": 0.9})}
    results = custom_study(code, factors={"n": 10}, methods=methods, replications=3)
    assert "failures" not in results.details
    wide = replication_table().pivot(index="replication", columns="method", values="estimate")
    assert wide["seen"].equals(wide["first"])


def test_r_return_types_give_equal_results(custom_study, file_writer):
    file_writer(
        "fits.R",
        """
        named <- function(data) setNames(data, c("a", "b"))
        listed <- function(data) list(estimate = named(data), se = c(1, 2), note = "x")
        joined <- function(data) c(estimate = named(data), se = c(a = 1, b = 2))
        table <- function(data) cbind(estimate = named(data), se = 1:2)
        frame <- function(data) data.frame(estimate = data, se = 1:2, row.names = c("a", "b"))
        """,
    )
    code = """
        def generate(rng): return rng.normal([1, 5], 1)
        def truth(): return {"a": 1, "b": 5}
        def python(data): return {"estimate": data, "se": [1, 2]}
        """
    methods = {"python": {}, **build_r_methods("listed", "joined", "table", "frame")}
    table = custom_study(code, methods=methods, replications=5).table
    wide = table.pivot(index=["estimand", "measure"], columns="method", values="estimate")
    assert wide.shape[1] == 5 and (wide.nunique(axis=1, dropna=False) == 1).all()


def test_r_errors_warnings_crashes_and_timeouts_are_counted(
    custom_study, file_writer, tmp_path, monkeypatch
):
    file_writer(
        "fits.R",
        """
        inner <- function(x) stop("too \\"high\\"")
        raises <- function(data) inner(data)
        warns <- function(data) { warning("close"); c(estimate = c(x = 1)) }
        quits <- function(data) quit(status = 3)
        hangs <- function(data) repeat {}
        """,
    )
    methods = build_r_methods("raises", "warns", "quits", "hangs")
    results = custom_study("", methods=methods, replications=1, timeout=1)
    failures = results.details["failures"].set_index("method")
    assert failures["reason"].to_dict() == {
        "raises": 'RError: too "high"',
        "warns": "warning: RWarning: close",
        "quits": "RError: the process exited with code 3",
        "hangs": "timed out after 1 s",
    }
    assert list(results.select_rows("bias")["method"]) == ["warns"]
    monkeypatch.chdir(tmp_path)
    replayed = CliRunner().invoke(app, shlex.split(failures.loc["raises", "replay"])[1:])
    assert replayed.exit_code == 1 and "In R: raises > inner" in replayed.stderr


def test_r_generator_is_seeded_per_replication(
    custom_study, file_writer, replication_table, tmp_path
):
    file_writer("fits.R", "draw <- function() rnorm(1)")
    assert custom_study("", methods=build_r_methods("draw"), replications=400).notes == []
    draws = replication_table()["estimate"]
    assert draws.nunique() == 400 and abs(draws.std() - 1) < 4 / np.sqrt(800)
    shutil.rmtree(tmp_path / "results")
    custom_study("", methods=build_r_methods("draw"), replications=7)
    assert replication_table()["estimate"].equals(draws[:7])


def test_edit_reruns_only_dependent_r_functions(traced_study, file_writer):
    code = """
        source("helpers.R")
        note <- function(name) cat(name, "\\n", file = "calls", append = TRUE)
        a <- function() { note("a"); scaled(1) }
        b <- function() {
          note("b"); if (file.exists("k.txt")) scan("k.txt", quiet = TRUE) else 0 }
        """
    for comment, scale, k, expected_calls in (
        ("", 2, 0, "ab"),
        ("# x", 3, 1, "ab"),
        ("# y", 3, 4, "b"),
    ):
        file_writer("fits.R", code + comment)
        file_writer("helpers.R", f"K <- {scale}\nscaled <- function(x) K * x")
        if k:
            file_writer("k.txt", str(k))
        assert traced_study("", methods=build_r_methods("a", "b")) == (
            set(expected_calls),
            {"a": scale, "b": k},
        )


def test_invalid_r_code_or_missing_rscript_raises_error(custom_study, file_writer, monkeypatch):
    file_writer("fits.R", "fit <- function(data, sigam) 1")
    with pytest.raises(SimstatError, match=r"fit\(\) takes 'sigam', which is no factor"):
        custom_study("", methods=build_r_methods("fit"))
    file_writer("fits.R", "library(notinstalled)")
    with pytest.raises(SimstatError, match=r"fits\.R fails on import.*no package called"):
        custom_study("", methods=build_r_methods("fit"))
    monkeypatch.setenv("PATH", "")
    with pytest.raises(SimstatError, match="Rscript is not on the PATH"):
        custom_study("", methods=build_r_methods("fit"))


def test_extra_arrays_warn_and_dotted_names_are_not_fields(custom_study, file_writer, result_row):
    file_writer(
        "fits.R",
        """
        dense <- function() list(estimate = 1, vcov = diag(2), label = "x")
        other <- function() list(estimate = 1, selected = c("a", "b"))
        adjusted <- function() c(estimate = 1, p.adj = 0.01)
        """,
    )
    results = custom_study(
        "", methods=build_r_methods("dense", "other", "adjusted"), replications=3
    )
    reasons = results.details["failures"].set_index("method")["reason"]
    assert len(reasons) == 2 and "'vcov' has shape (2, 2)" in reasons["dense"]
    assert "'selected' is of type character" in reasons["other"]
    assert not results.select_rows("failure_rate")["estimate"].any()
    assert results.select_rows("rejection_rate").empty
    assert result_row(results, "p.adj")["estimate"] == pytest.approx(0.01)


def test_broom_names_are_read_as_fields(custom_study, file_writer, result_row):
    file_writer(
        "fits.R",
        """
        named <- function() {
          se <- c(x = 2)
          c(estimate = 1, std.error = se, conf.low = 0, conf.high = 3, p.value = 0.01)
        }
        tidy <- function() data.frame(
          term = c("(Intercept)", "x"), estimate = c(5, 1), std.error = c(9, 2),
          p.value = c(0.9, 0.01), conf.low = c(4, 0), conf.high = c(6, 3)
        )
        """,
    )
    methods = build_r_methods("named", "tidy")
    results = custom_study("def truth(): return {'x': 1}", methods=methods, replications=3)
    expected = {"model_se": 2, "width": 3, "rejection_rate": 1, "coverage": 1}
    for method in methods:
        rows = {name: result_row(results, name, method=method, estimand="x") for name in expected}
        assert {name: row["estimate"] for name, row in rows.items()} == expected
