import io
import re
from textwrap import dedent, indent

import jsonschema
import pandas as pd
import pytest

from simstat import formatting
from simstat.config.json_schema import build_json_schema
from simstat.config.yaml_parser import parse_yaml
from simstat.core.errors import ConfigError
from simstat.report.markdown import render_markdown

BASE_CONFIG = """\
studies:
  curves:
    kind: bias_variance
    replications: 30
    design: [fixed, random]
    n: [15, 30]
    noise_sd: 0.3
    test_points: 20
    methods: {polynomial: {degree: [1, 3]}}
"""
CUSTOMISED_CONFIG = f"""\
text: >-
  *Least* error: {{{{ value("test_error", n=30, degree=3, design=fixed, digits=2, mcse=false) }}}}.
labels: {{var_mle: 1/m variance, n: Sample size, design: {{fixed: Equally spaced}}}}
table_formats: [tex, md]
style: {{greyscale: true, width: 85mm, font_size: 8}}
{BASE_CONFIG}\
    labels: {{design: Layout, variance: Spread}}
    finding: Cubics **win**.
    report:
      - text: 'The variance is {{{{ value("variance", n=15, degree=3, design="fixed") }}}}.'
      - table: {{name: short, measures: [bias_squared, variance], rows: [n], columns: [degree],
                where: {{design: fixed}}, digits: 3}}
      - figure: {{name: learning, measure: test_error, x: n, series: degree, facets: design,
                 where: {{noise_sd: 0.3}}, scale: log,
                 title: Learning *curves*, caption: Falls as $1/n$.}}
      - figure: fits_polynomial
"""
CUSTOM_CODE = """
    def generate(rng): return rng.normal()
    def truth(): return {"slope": 0}
    def fit(data): return {"slope": {"estimate": data, "tail": data > 2, f"q{90}": data}}
"""


def build_report_config(*items):
    return BASE_CONFIG + "    report:\n" + indent("\n".join(f"- {item}" for item in items), " " * 6)


def test_report_settings_change_presentation_but_not_results(report_factory, tables_factory):
    default_files = tables_factory(BASE_CONFIG)
    files = report_factory(CUSTOMISED_CONFIG)
    assert files["tables/curves.csv"] == default_files["tables/curves.csv"]
    rows = pd.read_csv(io.BytesIO(files["tables/curves.csv"])).query("design == 'fixed'")
    indexed = rows.set_index(["measure", "n", "degree"])
    error = indexed.loc["test_error", 30, 3]["estimate"]
    assert files.extract_text("//div[contains(@class, 'opening')]") == f"Least error: {error:.2f}."
    assert files.extract_text("//div[@class='said']//strong") == "win"
    variance = formatting.format_estimate(*indexed.loc["variance", 15, 3][["estimate", "mcse"]])
    elements = files.page.xpath("//h3[@id='results-1']/following-sibling::*[@id or @class='prose']")
    assert elements[0].text_content().strip() == f"The variance is {variance}."
    assert [element.get("id") for element in elements[1:4]] == [
        "table-1-1",
        "figure-1-1",
        "figure-1-2",
    ]
    assert "Learning *curves*" in elements[2].text_content() and elements[2].xpath(
        ".//figcaption//math"
    )
    assert {name for name in files if name.startswith(("figures", "tables/curves.short"))} == {
        "figures/curves/learning.svg", "figures/curves/fits_polynomial.svg",
        "tables/curves.short.tex", "tables/curves.short.md",
    }  # fmt: skip
    header, first_row, _ = files.parse_markdown_table("curves.short")
    assert header[0] == "Sample size" and header[4] == "Spread, degree = 3"
    assert first_row[4].startswith(f"{indexed.loc['variance', 15, 3]['estimate']:.3f} (")
    assert "Layout = Equally spaced" in files["tables/curves.short.md"].decode()
    assert b"Equally spaced" in files["figures/curves/learning.svg"]
    assert files.page.xpath("//details[@class='full-table']")
    jsonschema.validate(parse_yaml(CUSTOMISED_CONFIG).value, build_json_schema())


def test_unassigned_varying_labels_become_row_dimensions(tables_factory):
    config = build_report_config("table: {name: t, measures: variance, columns: n}", "table: main")
    files = tables_factory("table_formats: md\n" + config)
    assert files.parse_markdown_table("curves.t")[0] == [
        "design",
        "degree",
        "Variance, n = 15",
        "Variance, n = 30",
    ]
    assert len(files.parse_markdown_table("curves.t")) == 5


@pytest.mark.parametrize(
    ("item", "expected_message"),
    [
        ("table: {name: t, measures: [varience]}", "Did you mean 'variance'?"),
        ("table: {name: t, rows: [degre]}", "Did you mean 'degree'?"),
        ("table: {name: t, rows: n, columns: n}", "Keep it in one place"),
        ("table: {name: t, where: {n: many}}", "unknown n 'many'. Choose from: 15, 30"),
        ("table: {name: t, where: {design: square}}", "Choose from: fixed, random"),
        ("table: {name: t, where: {method: rigde}}", "Did you mean 'ridge'?"),
        ("table: {name: t, where: {design: [fixed, randm]}}", "Did you mean 'random'?"),
        ("table: {name: t, source: diferences}", "Did you mean 'differences'?"),
        ("table: {name: t, digit: 3}", "Did you mean 'digits'?"),
        ("table: {name: ../t}", "names a file"),
        ("table: mainn", "Did you mean 'main'?"),
        ("figure: {measure: test_eror}", "Did you mean 'test_error'?"),
        ("figure: {name: fits_polynomial, x: n}", "`x` needs a `measure`"),
        ("figure: {name: fitz, where: {n: 15}}", "no figure 'fitz'"),
        ("figure: {measure: variance, type: pie}", "'lollipop'"),
        ("figure: {type: zip}", "single replications"),
        ("figure: fits_polynomal", "Did you mean 'fits_polynomial'?"),
        ("""text: '{{ value("variance", nobs=15) }}'""", "setting 'nobs'. Did you mean 'n'"),
        ("""text: '{{ value(open("x")) }}'""", "takes a measure, and then each key once"),
        ("""text: '{{ value("variance" }}'""", "a bracket is missing"),
        ("defaults", "or else default"),
        ("figur: models", "Did you mean 'figure'?"),
    ],
)
def test_invalid_report_item_is_rejected_at_planning(plan_factory, item, expected_message):
    with pytest.raises(ConfigError) as exc_info:
        plan_factory(build_report_config("default", item))
    assert re.fullmatch(
        r"config.yaml, line 12: studies.curves.report[\w.]*: .*", str(exc_info.value)
    )
    assert expected_message in str(exc_info.value)


@pytest.mark.parametrize(
    ("top_level_line", "expected_pattern"),
    [
        ("labels: {polynomal: P}", "line 1: labels.polynomal: .* Did you mean 'polynomial'"),
        ("labels: {design: {fixd: F}}", "line 1: labels.design.fixd: .* Did you mean 'fixed'"),
        ("text: '{{ value(bias, study=curve) }}'", "line 1: text: .* Did you mean 'curves'"),
    ],
)
def test_invalid_labels_and_text_are_rejected_at_planning(
    plan_factory, top_level_line, expected_pattern
):
    with pytest.raises(ConfigError, match=expected_pattern):
        plan_factory(f"{top_level_line}\n{BASE_CONFIG}")


def test_user_measures_are_inferred_from_source_code(plan_factory, tables_factory):
    config = dedent("""
        table_formats: md
        studies:
          s:
            kind: custom
            code: a.py
            replications: 20
            labels: {slope: Slope, tail: Far out}
            report: [table: {name: t, measures: [tail, q90]}]
    """)
    assert tables_factory(config, **{"a.py": CUSTOM_CODE}).parse_markdown_table("s.t")[0][1:] == [
        "Far out",
        "q90",
    ]
    with pytest.raises(ConfigError, match=r"line 9: .* unknown measure 'tale'"):
        plan_factory(config.replace("[tail", "[tale"))
    plan_factory(config.replace("[tail", "[key_of_a_deleted_method"))
    with pytest.raises(ConfigError, match=r"line 9: .* no estimand 'slpe'.* 'slope'"):
        tables_factory(config.replace("q90]", "q90], where: {estimand: slpe}"))


def test_placeholder_accepts_lambda_and_path_level_measures(report_factory):
    files = report_factory("""
        studies:
          s:
            kind: cross_validation
            replications: 10
            n: 20
            p: 2
            methods: {ridge: {lambda: [0.1, 1]}}
            report: []
            finding: '{{ value("cv_error", lambda=1e-1) }} / {{ value("lambda_min") }}'
    """)
    rows = pd.read_csv(io.BytesIO(files["tables/s.csv"]))
    expected_rows = rows.query(
        "measure == 'cv_error' and `lambda` == 0.1 or measure == 'lambda_min'"
    )
    expected = {
        formatting.format_estimate(row.estimate, row.mcse) for row in expected_rows.itertuples()
    }
    assert set(files.extract_text("//div[@class='said']").split(" / ")) == expected


@pytest.mark.parametrize(
    "text",
    [
        "<script>alert(1)</script> <img src=x onerror=alert(1)>",
        "![plot](https://example.org/a.png)",
        "[a](javascript:alert(1))",
        r"$\href{javascript:alert(1)}{x}$ $\text{<img src=x>}$ $\style{background:url(x)}{x}$",
    ],
)
def test_markdown_emits_no_scripts_or_external_resources(text):
    tags = " ".join(re.findall(r"<[^>]*>", render_markdown(text)))
    assert not re.search("script|img|src|style|onerror", tags)


def test_currency_and_invalid_formulas_are_rendered_verbatim():
    assert render_markdown("$5 to $9, {{ 7*7 }}") == "<p>$5 to $9, {{ 7*7 }}</p>\n"
    assert (
        render_markdown(r"$\frac{a$ $\alpah$")
        == "<p><code>\\frac{a</code> <code>\\alpah</code></p>\n"
    )
    assert "<mi>σ</mi>" in render_markdown(r"분산은 $\sigma^2$이다")


def test_default_figure_is_selected_by_file_stem(plan_factory, report_factory):
    config = """
        studies:
          s:
            kind: cross_validation
            replications: 5
            n: 20
            p: 2
            methods: {ridge: {lambda: [0.1, 1]}}
            report: [figure: errors_lambda]
    """
    assert "figures/s/errors_lambda.svg" in report_factory(config)
    with pytest.raises(ConfigError, match=r"line 9: .* no figure 'errors_ridge'.* errors_lambda"):
        plan_factory(config.replace("errors_lambda", "errors_ridge"))
    section_text = report_factory(config.replace("errors_lambda", "fits")).extract_text(
        "//section[1]"
    )
    assert re.search("The figure fits is skipped: .* The study has .*errors_lambda", section_text)
