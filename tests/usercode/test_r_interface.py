"""Source text, random numbers and values keep their meaning between Python and R."""

import datetime as dt
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest

from simstat.usercode.r.functions import RError, load_r_functions

pytestmark = pytest.mark.usefixtures("rscript")


@pytest.fixture
def load_r(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    functions = []

    def load_source(source, encoding="utf-8"):
        (tmp_path / "fits.R").write_bytes(source.encode(encoding))
        loaded = load_r_functions(str(tmp_path / "fits.R"), keep_running=True)
        functions.extend(loaded.values())
        return loaded

    yield load_source
    for function in functions:
        function._server.stop_process()


def call_seeded(function, seed):
    np.random.seed(seed)
    return function()


@pytest.mark.parametrize(("locale", "encoding"), [("C", "utf-8"), ("C.UTF-8", "utf-8-sig")])
def test_utf8_source_and_text_survive_any_locale(load_r, tmp_path, monkeypatch, locale, encoding):
    monkeypatch.setenv("LC_ALL", locale)
    (tmp_path / "größe.R").write_text('# č\nlabel <- "Größe"\n', encoding="utf-8")
    source = """shift <- 0
        # Größe
        shift <- 100
        source("größe.R", encoding = "UTF-8")
        fit <- function(größe) {
          stopifnot(größe == label)
          setNames(c(shift, nchar(größe)), c(toupper("é"), paste0(größe, "\\t\\"β\\"")))
        }
        fail <- function() stop("zu groß")
        """
    functions = load_r(source, encoding)
    assert functions["fit"](größe="Größe") == {"É": 100, 'Größe\t"β"': 5}
    with pytest.raises(RError, match="zu groß"):
        functions["fail"]()


def test_invalid_utf8_source_raises_with_its_line(load_r):
    with pytest.raises(RError, match=r"fits\.R, line 2, is not valid UTF-8"):
        load_r("shift <- 0\r\n# Größe\r\nshift <- 100\r\n", "cp1252")


def test_sourced_and_data_files_are_never_truncated(load_r, tmp_path):
    (tmp_path / "helper.R").write_text("shift <- 0\n\n# Größe\nshift <- 100\n", encoding="cp1252")
    (tmp_path / "rows.csv").write_text("name\na\nb\né\nc\n", encoding="cp1252")
    functions = load_r("""
        by_default <- function() { source("helper.R"); shift }
        declared <- function(encoding) {
          suppressWarnings(source("helper.R", encoding = encoding)); shift }
        count_rows <- function(encoding) nrow(read.csv("rows.csv", fileEncoding = encoding))
        """)
    assert functions["by_default"]() == functions["declared"]("CP1252") == 100
    assert functions["count_rows"]("latin1") == 4
    with pytest.raises(RError, match=r"helper\.R, line 3, is not valid UTF-8"):
        functions["declared"]("UTF-8")
    with pytest.raises(RError, match=r"rows\.csv, line 4"):
        functions["count_rows"]("UTF-8")


def test_default_generator_is_seeded_from_numpy_state(load_r):
    draw = load_r("draw <- function() runif(3)")["draw"]
    twister = np.random.MT19937()
    key = np.frombuffer(np.random.RandomState(5).bytes(4 * 624), np.uint32)
    twister.state = {"bit_generator": "MT19937", "state": {"key": key, "pos": 624}}
    assert call_seeded(draw, 5) == pytest.approx(twister.random_raw(3) / 2**32, rel=1e-12)


@pytest.mark.parametrize(
    "kinds",
    [
        ("L'Ecuyer-CMRG", "Inversion", "Rejection"),
        ("Mersenne-Twister", "Box-Muller", "Rounding"),
        ("Knuth-TAOCP-2002", "Ahrens-Dieter", "Rejection"),
        ("Wichmann-Hill", "Box-Muller", "Rounding"),
    ],
)
def test_rng_kinds_are_respected_and_seeded_per_call(load_r, kinds):
    arguments = ", ".join(f'"{kind}"' for kind in kinds)
    draw = load_r(f"""
        RNGkind({arguments})
        draw <- function() {{ stopifnot(RNGkind() == c({arguments})); rnorm(1) }}
        """)["draw"]
    draws = [call_seeded(draw, seed) for seed in range(201)]
    assert call_seeded(draw, 0) == draws[0] and len(set(draws)) == 201
    assert abs(np.mean(draws)) < 4 / np.sqrt(201) and abs(np.std(draws) - 1) < 4 / np.sqrt(402)


def test_forked_draws_are_repeatable_under_lecuyer(load_r):
    functions = load_r("""
        RNGkind("L'Ecuyer-CMRG")
        job <- function() unname(unlist(parallel::mccollect(parallel::mcparallel(runif(2)))))
        mapped <- function() unlist(parallel::mclapply(1:2, function(i) runif(1), mc.cores = 2))
        """)
    for function in functions.values():
        first, other, repeated = (call_seeded(function, seed) for seed in (1, 2, 1))
        assert first == repeated and len({*first, *other}) == 4


def test_result_names_are_exact(load_r):
    cases = {
        "c(p.adj = 0.5)": {"p.adj": 0.5},
        "c(estimate = 1, p = 0.25, p.adj = 0.5)": {"estimate": 1, "p": 0.25, "p.adj": 0.5},
        "c(estimate = c(x = 1), se.hc = 2, se.ols = 3)": {"estimate": 1, "se.hc": 2, "se.ols": 3},
        'setNames(1:2, paste0("p.", c("holm", "BH")))': {"p.holm": 1, "p.BH": 2},
        "c(lower = c(`2.5 %` = 1), upper = c(`97.5 %` = 2))": {"lower": 1, "upper": 2},
        "c(p = c(a = 0.5, b.c = 1))": {"p": {"a": 0.5, "b.c": 1}},
        "cbind(p = c(a = 0.5, b = 1))": {"p": {"a": 0.5, "b": 1}},
        "cbind(estimate = 1:2, se = 3:4)": {"estimate": [1, 2], "se": [3, 4]},
        "c(x = 1)": 1,
        "c(x = 1, x = 2)": [1, 2],
    }
    source = "".join(f"f{index} <- function() {code}\n" for index, code in enumerate(cases))
    functions = load_r(source + "duplicate <- function() c(estimate = 1, se = 1, se = 2)")
    assert {code: functions[f"f{index}"]() for index, code in enumerate(cases)} == cases
    with pytest.raises(RError, match="several values named 'se'"):
        functions["duplicate"]()


def test_arguments_are_not_matched_partially(load_r):
    fit = load_r("fit <- function(data, nboot = 99, ...) c(data, nboot, list(...)[['n']])")["fit"]
    assert fit(data=1, n=10, d=5) == fit(1, n=10) == [1, 99, 10]
    assert fit(data=1, n=10, nboot=7) == [1, 7, 10]


def test_values_keep_their_type_and_missingness(load_r):
    compare = load_r("""
        compare <- function(value, code) identical(value, eval(str2lang(code)))
        format_matches <- function(value, text) format(value, "%H:%M") == text
        """)
    dates = 'as.Date(c("2024-02-29", NA))'
    times = 'as.POSIXct(c("2024-07-01 12:30:00", NA), tz = "{}")'
    timestamps = pd.Series(pd.to_datetime(["2024-07-01 12:30", None]))
    columns = [
        (pd.array([True, None], "boolean"), "c(TRUE, NA)"),
        (pd.array([True, None], "bool[pyarrow]"), "c(TRUE, NA)"),
        (np.array([False, None]), "c(FALSE, NA)"),
        (pd.array([3, None], "Int8"), "c(3, NA)"),
        (pd.array([0.5, None], "Float64"), "c(0.5, NA)"),
        (np.array([Decimal("0.5"), None]), "c(0.5, NA)"),
        (pd.array(["NA", None], "string"), 'c("NA", NA)'),
        (pd.array([None, None], "string"), "c(NA_character_, NA)"),
        (np.array(["a", 1], object), 'list("a", 1)'),
        (pd.Categorical(["hi", None], ["lo", "hi"], True), 'ordered(c("hi", NA), c("lo", "hi"))'),
        (np.array([dt.date(2024, 2, 29), None]), dates),
        (pd.array([dt.date(2024, 2, 29), None], "date32[pyarrow]"), dates),
        (timestamps, times.format("UTC")),
        (timestamps.dt.tz_localize("Europe/Berlin"), times.format("Europe/Berlin")),
        (pd.to_timedelta(["1min", None]), 'as.difftime(c(60, NA), units = "secs")'),
    ]
    cases = [
        *columns,
        *((pd.DataFrame({"x": x}), f"list2DF(list(x = {code}))") for x, code in columns),
        (np.array(["2024-02-29", "NaT"], "M8[D]"), dates),
        (np.ma.array([[1, 2], [3, 4]], mask=[[0, 1], [0, 0]]), "matrix(c(1, 3, NA, 4), 2)"),
        (np.ma.array([True, True], mask=[0, 1]), "c(TRUE, NA)"),
        (np.ma.array(["a", "b"], mask=[0, 1]), 'c("a", NA)'),
        (np.ma.masked, "NA_real_"),
        (np.array([np.nan]), "NaN"),
        (pd.NA, "NA"),
        (2**100, "2^100"),
        (1j, "1i"),
        ([dt.date(2024, 2, 29)], dates + "[1]"),
        (
            dt.datetime(2024, 7, 1, 12, 30, tzinfo=ZoneInfo("Asia/Tokyo")),
            times.format("Asia/Tokyo") + "[1]",
        ),
        (pd.Series({"a": 1, "b": 2}), "c(a = 1, b = 2)"),
    ]
    assert [code for value, code in cases if not compare["compare"](value, code)] == []
    assert compare["format_matches"](dt.datetime.fromisoformat("2024-07-01T12:30+05:30"), "12:30")
    with pytest.raises(ValueError, match="distinct integers"):
        compare["compare"](np.array([2**60, 2**60 + 1]), "NULL")
