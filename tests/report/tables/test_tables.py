import io
import re

import numpy as np
import pandas as pd
import pytest

from simstat.report.tables.model import TableCell, TableColumn

MARKDOWN_SETTING = "table_formats: md\n"
LARGE_CODE = """
    def generate(rng, n, shift, scale): return rng.normal(shift, scale, n)
    def truth(shift): return {"a": shift, "b": 2 * shift}
    def fit(data, width):
        se = width * data.std(ddof=1) / len(data) ** 0.5
        return {k: {"estimate": f * data.mean(), "se": f * se} for k, f in (("a", 1), ("b", 2))}
"""
LARGE_CONFIG = """
table_formats: md
studies:
  s:
    kind: custom
    code: a.py
    replications: 60
    factors: {shift: [1, 0], n: [40, 10, 20], scale: [1, 2, 3, 4]}
    methods: {wide: {code: 'a.py:fit', width: 1}, narrow: {code: 'a.py:fit', width: 0.5}}
"""


def parse_numbers(text):
    return [float(n) for n in re.findall(r"-?[\d.]+", text.replace("−", "-").replace(",", ""))]


def read_results(files, name="s"):
    return pd.read_csv(io.BytesIO(files[f"tables/{name}.csv"]))


def build_estimates_csv(se=0.1, missing_se_count=0, row_count=2000):
    values = np.random.default_rng(1).normal(0, 0.1, row_count)
    rows = (f"{value},{'' if i < missing_se_count else se}" for i, value in enumerate(values))
    return "\n".join(["b,se", *rows])


def test_large_design_has_means_table_and_full_table(tables_factory):
    files = tables_factory(LARGE_CONFIG, **{"a.py": LARGE_CODE})
    coverage = read_results(files).query("measure == 'coverage'")
    header, *rows = files.parse_markdown_table("s")
    assert header[:4] == ["Method", "Estimand", "Coverage (%), Mean", "Coverage (%), Range"]
    assert [row[:2] for row in rows] == [[m, e] for m in ("wide", "narrow") for e in "ab"]
    selected = coverage.query("method == 'narrow' and estimand == 'b'")
    mean = [
        100 * selected["estimate"].mean(),
        100 * (selected["mcse"] ** 2).sum() ** 0.5 / len(selected),
    ]
    assert parse_numbers(rows[3][2]) == pytest.approx(mean, abs=0.05) and rows[3][2].endswith("↓")
    assert parse_numbers(rows[3][3]) == pytest.approx(
        100 * selected["estimate"].agg(["min", "max"]), abs=0.05
    )
    header, *rows = files.parse_markdown_table("s.by_factor")
    assert [row[2] for row in rows[:9]] == ["1", "0", "40", "10", "20", "1", "2", "3", "4"]
    mean_at_n_10 = selected.query("n == 10")["estimate"].mean()
    cell_text = rows[9 + 3][header.index("Coverage (%), narrow")]
    assert parse_numbers(cell_text)[0] == pytest.approx(100 * mean_at_n_10, abs=0.05)
    assert len(files.parse_markdown_table("s.scenarios")) == 1 + 24 * 2 * 2
    header, *rows = files.parse_markdown_table("s.effects")
    effects = read_results(files, "s.effects").set_index(["method", "estimand", "measure", "term"])
    (row,) = (row for row in rows if row[:2] == ["a", "n × scale"])
    fraction = effects.loc["wide", "a", "empirical_se", "n:scale"]["share"]
    assert (
        row[header.index("Share of the variation in empirical SE (%), wide")]
        == f"{100 * fraction:.0f}"
    )


def test_mcse_of_mean_accounts_for_cells_with_shared_data(tables_factory):
    files = tables_factory("""
        table_formats: md
        studies:
          s:
            kind: cross_validation
            replications: 30
            n: 20
            p: 2
            folds: [2, 4, 5, 10]
            methods: [ols]
            report: [table: {name: t, measures: test_error, mean_over: folds, digits: 6}]
    """)
    error_rows = read_results(files).query("measure == 'test_error'")
    assert error_rows["estimate"].nunique() == 1
    actual = parse_numbers(files.parse_markdown_table("s.t")[1][-1])
    assert actual == pytest.approx(error_rows[["estimate", "mcse"]].iloc[0], abs=1e-6)


def test_partial_mean_shows_cell_count(tables_factory):
    files = tables_factory("""
        table_formats: md
        studies:
          s:
            kind: estimators
            replications: 20
            m: [2, 3, 4]
            methods: [mean, median]
            exclude: [{m: 2, method: median}]
            report: [table: {name: t, measures: mse, mean_over: m}]
    """)
    assert [row[-1] for row in files.parse_markdown_table("s.t")[1:]] == ["", "[2 of 3 cells]"]


def test_size_and_power_have_separate_columns(tables_factory):
    code = """
        from scipy.special import ndtr
        def generate(rng, delta): return rng.normal(delta)
        def truth(delta): return delta
        def liberal(data): return {"estimate": data, "p": 2 * ndtr(-2 * abs(data))}
    """
    config = "studies: {s: {kind: custom, code: a.py, null_value: 0, factors: {delta: [0, 2]}}}"
    header, null_row, alternative_row = tables_factory(
        MARKDOWN_SETTING + config, **{"a.py": code}
    ).parse_markdown_table("s")
    assert header[1:3] == ["Size (%)", "Power (%)"]
    assert (
        null_row[1].endswith("↑")
        and null_row[2] == alternative_row[1] == ""
        and alternative_row[2].endswith(")§")
    )


def test_estimate_shows_reduced_replication_count(report_factory):
    config = """
        table_formats: [md, tex]
        studies:
          s: {kind: estimates, data: {file: r.csv}, columns: {estimate: b, se: se}, truth: 0}
    """
    files = report_factory(config, **{"r.csv": build_estimates_csv(missing_se_count=630)})
    header, row = files.parse_markdown_table("s")
    next_cell = dict(zip(header, row[1:], strict=False))
    assert next_cell["Coverage (%)"] == "[1,370]" and not next_cell["Bias"].startswith("[")
    for text in (files["tables/s.tex"].decode(), files.extract_text("//div[@id='table-1-1']")):
        assert "1,370]" in text and "a count in square brackets" in text


@pytest.mark.parametrize(("se", "expected_suffix"), [(0.1, ")"), (0.05, "↓"), (1, "↑")])
def test_departure_from_target_is_flagged_with_direction(tables_factory, se, expected_suffix):
    config = "studies: {s: {kind: estimates, data: {file: r.csv}, columns: {estimate: b, se: se}"
    files = tables_factory(
        f"{MARKDOWN_SETTING}{config}, truth: 0}}}}", **{"r.csv": build_estimates_csv(se)}
    )
    row = dict(zip(*files.parse_markdown_table("s"), strict=True))
    assert row["Coverage (%)"].endswith(expected_suffix) and row["Bias"].endswith(")")


def test_decimal_points_are_aligned():
    texts = ["12.5 (1.1)", "−0.0312 (0.0042)", "3 (0)", "1.25 (0.04) × 10⁻⁷", "0.125", "–"]
    tail_widths = [
        len(re.sub(r"\D", "", tail)) + sum(cell.padding) - _compute_negative_symbol_width(tail)
        for cell in TableColumn(("",), [TableCell(text) for text in texts], "number").aligned_cells
        for tail in [re.sub(r"^[−–\d]*", "", cell.text)]
    ]
    assert max(tail_widths) - min(tail_widths) < 0.11


def _compute_negative_symbol_width(text):
    return -sum(1 if c == "×" else 0.55 for c in text if c not in "0123456789")


def test_main_table_shows_best_level_of_long_path(tables_factory):
    config = "studies: {s: {kind: bias_variance, n: 50, replications: 20, methods: {knn: {k: "
    files = tables_factory(MARKDOWN_SETTING + config + "{from: 1, to: 45}}}}}")
    best = read_results(files).query("measure == 'test_error'").nsmallest(1, "estimate")
    assert len(files.parse_markdown_table("s")) == 2
    assert f"k = {best['k'].item()}" in files["tables/s.md"].decode()


def test_unstable_rows_list_cause_and_robust_alternative(sample_report):
    rows = sample_report.page.xpath("//section[2]//div[@aria-label='Unstable estimates']//tbody/tr")
    *_, unstable, cause, alternative = (cell.text_content() for cell in rows[-1])
    assert "variance" in unstable and "infinite" in cause and "interquartile range" in alternative


def test_inconclusive_check_recommends_more_replications(report_factory):
    code = """
        def generate(rng): return float(rng.random() < 1e-6)
        def truth(): return 1e-6
        def fit(data): return data
        def theory(measure): return 1e-6 if measure == "variance" else None
    """
    config = "studies: {s: {kind: custom, code: a.py, replications: 100, report: []}}"
    files = report_factory(config, **{"a.py": code})
    assert "inconclusive" in set(read_results(files)["verdict"])
    assert "1 check is inconclusive, in study 1: run more" in files.extract_text(
        "//ul[@class='tally']"
    )
    assert "Run more replications" in files.extract_text("//p[@class='verdict-line']")
    assert "Variance" in files.extract_text("//div[@aria-label='Inconclusive checks']")


def test_morris_performance_table_matches_direct_formulas(tables_factory, reference):
    """Compare with direct formulas, on the estimates of Morris, White and Crowther (2019)."""
    files = tables_factory(f"""
        table_formats: [md, tex]
        studies:
          morris:
            kind: estimates
            data: {{file: '{reference}/morris/estimateslabels.dta'}}
            columns: {{estimate: theta, se: se, method: method, replication: idrep}}
            factors: [dgm]
            truth: -0.5
            reference: Weibull
            report:
              - table:
                  name: performance
                  measures: [bias, empirical_se, precision_gain, model_se_error, coverage]
                  rows: [measure, dgm]
                  columns: [method]
                  digits: {{bias: 3, empirical_se: 3}}
    """)
    header, *rows = files.parse_markdown_table("morris.performance")
    assert header == ["Measure", "dgm", "Exponential", "Weibull", "Cox"]
    fits = pd.read_stata(reference / "morris" / "estimateslabels.dta")
    fits = fits.assign(
        square=fits["se"] ** 2, covers=(fits["theta"] + 0.5).abs() < 1.959964 * fits["se"]
    ).groupby(["dgm", "method"], observed=True)
    empirical_se = fits["theta"].std().unstack()
    expected = [
        (fits["theta"].mean().unstack() + 0.5, 0.0005),
        (empirical_se, 0.0005),
        (100 * (empirical_se.rdiv(empirical_se["Weibull"], axis=0) ** 2 - 1), 0.05),
        (100 * (fits["square"].mean().unstack() ** 0.5 / empirical_se - 1), 0.05),
        (100 * fits["covers"].mean().unstack(), 0.0501),
    ]
    assert len(rows) == 10
    for i, (values, tolerance) in enumerate(expected):
        actual = [
            [parse_numbers(cell or "0")[0] for cell in row[2:]] for row in rows[2 * i : 2 * i + 2]
        ]
        np.testing.assert_allclose(actual, values, atol=tolerance)
    assert rows[1][2] == "0.049 (0.003)↑"
    assert files["tables/morris.performance.tex"].count(rb"\begin{table}") == 1


def test_main_table_of_solve_lists_solutions(report_factory):
    config = """
        table_formats: md
        studies:
          s:
            kind: estimators
            replications: 2000
            distribution: {name: normal, sd: [1, 2]}
            methods: [mean]
            solve: {for: m, between: [4, 400], measure: mse, target: 0.04}
            finding: '{{ value("solved", sd=2) }}'
            report: [table: {name: t, measures: solved, columns: sd}]
    """
    files = report_factory(config)
    solution = read_results(files, "s.solved").iloc[1]
    header, _, row = files.parse_markdown_table("s")
    assert header == ["SD", "Estimate", "95% interval", "Rounded up", "Replications"]
    assert parse_numbers(row[1]) == pytest.approx(
        [solution["estimate"], solution["mcse"]], rel=0.05
    )
    assert int(row[3]) == np.ceil(solution["estimate"])
    assert (
        files.extract_text("//div[@class='said']")
        == row[1]
        == files.parse_markdown_table("s.t")[1][-1]
    )


def test_factor_names_do_not_collide_with_internal_columns(tables_factory):
    code = """
        def generate(rng, target, count, line): return rng.normal()
        def truth(): return 0
        def fit(data): return data
    """
    files = tables_factory(
        """
        table_formats: md
        studies:
          s:
            kind: custom
            code: a.py
            replications: 50
            factors: {target: [5, 7], count: [1, 2], line: [3, 4]}
            report: [table: {name: t, measures: bias, mean_over: line, range: true}]
    """,
        **{"a.py": code},
    )
    assert files.parse_markdown_table("s")[0][:4] == ["target", "count", "line", "Bias"]
    rows = files.parse_markdown_table("s.t")[1:]
    assert [row[:2] for row in rows] == [["5", "1"], ["5", "2"], ["7", "1"], ["7", "2"]]
    assert all(row[2].endswith(")") for row in rows)


def test_real_data_cv_tables_show_selected_fits_and_cv_se(tables_factory, root):
    files = tables_factory(f"""
        table_formats: md
        studies:
          s:
            kind: cross_validation
            data: {{file: '{root}/examples/cross_validation_table/houses.csv', response: price}}
            methods: {{ols: {{}}, ridge: {{lambda: {{from: 0.01, to: 10, num: 13, scale: log}}}}}}
    """)
    assert "CV SE" in [row[0] for row in files.parse_markdown_table("s")]
    header, *rows = files.parse_markdown_table("s.coefficients")
    selected_lambda = read_results(files).query("measure == 'lambda_1se'")["estimate"].item()
    fit = read_results(files, "s.coefficients").query(
        f"abs(`lambda` / {selected_lambda} - 1) < 1e-9"
    )
    actual = [
        parse_numbers(row[header.index("ridge, by the one-SE rule, Estimate")])[0] for row in rows
    ]
    assert actual == pytest.approx(fit["estimate"].tolist(), rel=1e-3)
    assert "ridge, at the CV minimum, Estimate" in header and "least squares, SE" in header
