import ast
import re
from pathlib import Path

from simstat import studies
from simstat.report.formulas import render_mathml


def iter_latex_commands():
    """Yield every LaTeX command in the kinds' string literals, reachable or not."""
    for path in Path(studies.__file__).parent.rglob("*.py"):
        tree = ast.parse(path.read_text("utf-8"))
        for node in ast.walk(tree):
            if isinstance(node, ast.Constant) and isinstance(node.value, str):
                yield from re.findall(r"\\[a-zA-Z]{2,}", node.value)


def test_all_latex_commands_convert_to_mathml():
    commands = set(iter_latex_commands()) - {r"\left", r"\right"}
    assert {r"\frac", r"\kappa", r"\binom"} <= commands
    assert [name for name in commands if "\\" in render_mathml(name + "{a}{b}")] == []
    assert "\\" in render_mathml(r"\unknown{a}{b}")


def test_math_elements_have_their_number_of_children(sample_report):
    expected_counts = {"mfrac": 2, "msub": 2, "msup": 2, "mover": 2, "munder": 2, "msubsup": 3}
    assert sample_report.page.xpath("//mfrac")
    for tag, count in expected_counts.items():
        assert {len(element) for element in sample_report.page.iter(tag)} <= {count}
