import base64
import gzip
import io
import re
import shutil
import subprocess
from collections import Counter

import docx
import numpy as np
import pandas as pd
import pytest

from simstat.report.export import csv
from simstat.report.export.latex_escape import escape_latex
from simstat.report.html import embedded_tables

EXPORT_CONFIG = """
table_formats: [tex, docx, md]
labels: {mean: 'ą Þ « x̄ β̂ [λ~^"|`é', median: '<b> *a_b_ 50% & ⁻²₁'}
studies:
  s:
    kind: estimators
    replications: 100
    m: {from: 2, to: 21}
    methods: [mean, median]
    report:
      - table:
          name: wide
          measures: [bias, mse]
          columns: [method]
          where: {m: [2, 3]}
          title: Bias & MSE
          caption: 'Of $\\hat\\theta$, *at* **most** {{ value("bias", m=2, method="mean") }};
            $\\input{x}$ <i>'
      - table: {name: wider, measures: [bias, mse, variance, empirical_se], columns: [method]}
      - default
"""


def test_csv_escapes_formulas_but_not_numbers():
    frame = pd.DataFrame({"@x": ["-1e-3", -2.5, "-sin(x)", " +a"], "k": [1, np.nan, -3, 4]})
    assert csv.export_csv(frame) == b"'@x,k\n-1e-3,1\n-2.5,\n'-sin(x),-3\n' +a,4\n"


def test_ids_are_unique_and_internal_links_resolve(sample_report):
    markup = re.sub(r"(?s)<script.*?</script>", "", sample_report["index.html"].decode())
    tags = "".join(re.findall(r"<[^>]*>", markup))
    ids = Counter(re.findall(r' id="([^"]*)"', tags))
    assert max(ids.values()) == 1
    assert set(re.findall(r'(?:href="|url\()#([^")]*)', tags)) <= set(ids)


def test_oversized_embedded_table_is_truncated(report_factory, monkeypatch):
    monkeypatch.setattr(embedded_tables, "MAX_EMBEDDED_BYTES", 2000)
    files = report_factory(
        "studies: {s: {kind: estimators, m: [2, 3, 4, 5], replications: 9, report: []}}"
    )
    (link,) = files.page.xpath("//details[@data-file='s.csv']//a[@download]/@href")
    compressed = base64.b64decode(link.split(",")[1])
    assert 1000 < len(compressed) <= 2000
    assert files["tables/s.csv"].startswith(gzip.decompress(compressed))
    assert "this page holds the first" in files.extract_text("//details[@data-file='s.csv']")


def test_report_is_built_when_all_replications_fail(report_factory):
    code = "def generate(rng): return 1\ndef fit(data): raise ValueError('no')"
    files = report_factory(
        "studies: {s: {kind: custom, code: a.py, replications: 5}}", **{"a.py": code}
    )
    assert "ValueError" in files.extract_text("//details[@id='failures-1']")
    assert r"\bottomrule" in files["tables/s.tex"].decode()


def test_failure_table_includes_rare_reasons(report_factory):
    code = """
        def generate(rng, n): return n
        def fit(data): raise (KeyError("rare") if data == 90 else ValueError("usual"))
    """
    config = """
        studies:
         s: {kind: custom, code: a.py, replications: 2, factors: {n: {from: 1, to: 90}}, report: []}
    """
    rows = report_factory(config, **{"a.py": code}).page.xpath(
        "//details[@id='failures-1']//tbody/tr"
    )
    assert [[cell.text_content() for cell in row[1:4]] for row in rows] == [
        ["ValueError: usual", "178", "n = 1"],
        ["KeyError: 'rare'", "2", "n = 90"],
    ]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("cost $$", r"cost \$\$"),
        ("50%_a&b", r"50\%\_a\&b"),
        ("<b>", r"\textless{}b\textgreater{}"),
        (r"\input{x}", r"\textbackslash{}input\{x\}"),
        ("[1, 2]---", "{[}1, 2]-{}-{}-"),
        ("λ = −2 × 10⁻⁷", r"$\lambda$ = $-$2 $\times$ 10${}^{-7}$"),
        ("$λκ$", r"\$$\lambda \kappa$\$"),
        ("é β̂", r"\'{e} $\hat\beta$"),
        ("편향", "편향"),
    ],
)
def test_latex_escaping_preserves_text(text, expected):
    assert escape_latex(text) == expected


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="no pdflatex on PATH")
def test_latex_compiles_with_only_booktabs_and_fits_the_page(
    tables_factory, sample_report, tmp_path
):
    all_files = [
        *tables_factory(EXPORT_CONFIG).items(),
        *(pair for pair in sample_report.items() if "prior" in pair[0]),
    ]
    body = "".join(content.decode() for name, content in all_files if name.endswith(".tex"))
    source = (
        rf"\documentclass{{article}}\usepackage{{booktabs}}\begin{{document}}{body}\end{{document}}"
    )
    (tmp_path / "paper.tex").write_text(source, encoding="utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "paper.tex"]
    process = subprocess.run(
        command, cwd=tmp_path, capture_output=True, text=True, errors="replace"
    )
    assert process.returncode == 0, process.stdout[-1500:]
    assert not re.search("Overfull|too large", process.stdout)
    assert r"\label{tab:s}" in body and r"\label{tab:s.wide}" in body and "(continued)" in body
    assert r"\tiny" not in body


def test_docx_has_native_table_that_matches_markdown(tables_factory):
    files = tables_factory(EXPORT_CONFIG)
    document = docx.Document(io.BytesIO(files["tables/s.wide.docx"]))
    (table,) = document.tables
    rows = [[cell.text for cell in row.cells] for row in table.rows]
    assert rows[0] == ["", "Bias", "Bias", "MSE", "MSE"]
    assert rows[1][2] == "<b> *a_b_ 50% & ⁻²₁"
    assert rows[2:] == files.parse_markdown_table("s.wide")[1:]
    assert files.parse_markdown_table("s.wide")[0][2] == r"Bias, \<b\> \*a_b\_ 50% \& ⁻²₁"
    title, note = document.paragraphs
    assert (title.text, title.style.name) == ("Bias & MSE", "Caption")
    assert [run.text for run in note.runs if run.italic or run.bold] == ["θ̂", "at", "most"]
    assert note.text.startswith("Of θ̂, at most") and rows[2][1] in note.text
    assert tables_factory(EXPORT_CONFIG)["tables/s.wide.docx"] == files["tables/s.wide.docx"]
