import pytest

from simstat.findings.section import split_sentences
from simstat.plotting.cached_render import render_figures
from simstat.studies.custom.report import build_section, common_successes
from simstat.studies.custom.report.figures import build_figures
from simstat.studies.custom.report.view import ResultsView

INTERVALS_CODE = """
def generate(rng, n=10, a=0, b=0, c=0): return rng.normal(1, 1, n)
def exact(data): return {"estimate": data.mean(), "se": len(data) ** -0.5}
def narrow(data): return {"estimate": data[0], "se": 0.2}
"""
REPLICATION_FIGURES = {"zip", "estimates", "pairs"}


def render_figure_names(results):
    return {figure.name for figure in render_figures([*build_figures(results)], ["svg"])}


def test_section_reflects_config_and_results(custom_study):
    report_section = build_section(
        results := custom_study(INTERVALS_CODE, factors={"n": [5, 10]}, level=0.9)
    )
    assert [heading for heading, _ in report_section.setup] == [
        "Aims", "Data-generating mechanisms", "Estimands", "Methods", "Performance measures",
    ]  # fmt: skip
    text = " ".join(s.text for _, part in report_section.setup for s in split_sentences(part))
    for expected in (
        "n = 5 or 10",
        "250 replications",
        "value is 1.",
        "is 90%",
        "No replication failed",
    ):
        assert expected in text
    assert (
        "use exact" in report_section.headline
        and "narrow undercovers in both" in report_section.headline
    )
    assert render_figure_names(results) == {"lollipop", *REPLICATION_FIGURES}


def test_large_design_uses_summary_figures(custom_study):
    factors = {"n": [4, 5, 6, 7, 8], "a": [1, 2, 3, 4, 5], "b": [1, 2, 3, 4], "c": ["x", "y"]}
    results = custom_study(INTERVALS_CODE, factors=factors, replications=8, methods=["exact"])
    names = {figure.name for figure in build_figures(results)}
    assert {"nested_loop_coverage", "heat_map", "zip"} <= names and "lollipop" not in names


def test_truth_distinguishes_size_from_power(custom_study):
    code = """
        def truth(shift): return shift
        def liberal(data, rng, shift): return {"p": rng.random() / 5 * (not shift)}
        """
    finding = build_section(custom_study(code, factors={"shift": [0, 1]})).headline
    assert finding.startswith("liberal rejects a true null too often at shift = 0")
    assert "power" not in finding


@pytest.mark.parametrize(("scale", "expected"), [(1.2, "changes."), (9, "does not change")])
def test_note_compares_ranking_on_common_successes(custom_study, scale, expected):
    report_section = build_section(
        custom_study(
            f"""
            def always(data): return data[0] + 0.5
            def timid(data):
                assert abs(data[0] - 1) < 0.7, "far out"
                return 1.5 + {scale} * (data[0] - 1) + 5 * ({scale} > 2)
            """
        )
    )
    assert (
        expected in report_section.notes[0] and "AssertionError: far out" in report_section.headline
    )
    assert "timid failed in" in report_section.headline


def test_ranking_uses_size_under_null_and_otherwise_power_of_valid_tests(custom_study):
    code = """
        def truth(shift): return shift
        def sound(data, rng, shift): return {"p": rng.random() / (1 + 4 * shift)}
        def liberal(data, rng, shift):
            assert data[0] < 2
            return {"p": rng.random() / (8 + 4 * shift)}
        """
    rows = common_successes.rank_methods(ResultsView(custom_study(code, factors={"shift": [0, 1]})))
    top_ranked = rows[
        (rows["measure"] == "rejection_rate") & (rows[common_successes.COMMON_RANK] == 1)
    ]
    assert dict(zip(top_ranked["shift"], top_ranked["method"], strict=True)) == {
        0: "sound",
        1: "sound",
    }


@pytest.mark.parametrize(
    ("code", "settings", "expected"),
    [
        (
            "def f(data): return 1 / 0",
            {"factors": {"n": [2, 3, 4]}},
            "in every replication, with “Zero",
        ),
        ("def f(data): return 1 / 0\ndef g(data): return data[0]", {}, "f failed in every"),
        ("def f(data): return data[0]", {"replications": 1}, "too few replications"),
        ("def f(data): return 1", {}, "the bias is 0."),
        (
            "def f(data): return {'a/../$b$': data[0]}",
            {"factors": {"n": [2, 3, 4]}},
            "mean of a/../$b$ for f is",
        ),
        (
            "del truth\ndef f(data): return {'estimate': data[0], 'se': 1}",
            {},
            "The mean estimate of f is",
        ),
        ("def truth(data): return data[1]\ndef f(data): return data[0] + 9", {}, "its bias is"),
        ("def f(data): return {'estimate': 1 / (data[0] - 1)}", {"replications": 2000}, "unstable"),
        (
            "def truth(): return {'a': 0, 'b': 1}\n"
            "def f(data): return {'estimate': data[:2], 'se': 1}\n"
            "def g(data): return {'p': 1 / int(data[0] > 0)}",
            {"scenarios": [{"n": 3}, {"scenario": "<b>"}]},
            "g had failures in both scenarios in which it ran",
        ),
    ],
)
def test_degenerate_studies_produce_section(custom_study, code, settings, expected):
    report_section = build_section(
        results := custom_study(code, **{"replications": 40, **settings})
    )
    assert expected in report_section.headline
    assert all(name.isidentifier() for name in render_figure_names(results))


def test_equivalent_methods_are_reported_as_tie(custom_study):
    report_section = build_section(
        custom_study("def f(data): return data[0]\ndef g(data): return data[1]")
    )
    assert report_section.headline.startswith(
        "No clear difference in mean squared error is found between f and g"
    )


def test_misspelt_result_key_produces_note(custom_study):
    (note,) = build_section(custom_study("def f(data): return {'estimte': 1, 'power': 2}")).notes
    assert "'estimte'" in note and "'estimate'" in note
