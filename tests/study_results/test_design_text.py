from simstat import formatting
from simstat.study_results import design_text


def test_formatting_of_lists_counts_and_levels():
    assert [design_text.join_items("abca"[:n]) for n in (0, 1, 2, 4)] == [
        "",
        "a",
        "a and b",
        "a, b and c",
    ]
    assert design_text.join_items("abcdef", max_items=3) == "a, b and 4 more"
    assert [design_text.format_count(n, "cell") for n in (1, 2000)] == ["1 cell", "2,000 cells"]
    assert design_text.format_levels([10, 2, float("nan"), 5, 2]) == "2, 5 and 10"
    assert design_text.format_levels(10.0**k for k in range(17)) == "17 values from 1 to 10¹⁶"
    assert formatting.format_percent(0.9462, 0.0051) == "94.6% (0.5)"


def test_phrases_reflect_config_values(study):
    normal = {"name": "normal", "sd": [1, 2]}
    results = study(kind="estimators", replications=20, m=[5], distribution=normal)
    assert design_text.format_setting_levels(results.cells, "distribution", "sd") == "1 or 2"
    assert design_text.describe_replications(results) == "20 replications in each of 2 scenarios"
    assert design_text.describe_cell(results, results.table.iloc[-1]) == " at SD = 2"


def test_cell_description_uses_display_labels(study):
    results = study(kind="estimators", replications=20, m=[2, 5], distribution=["normal", "cauchy"])
    assert design_text.describe_cell(results, results.table.iloc[-1]) == " on Cauchy data at m = 5"
