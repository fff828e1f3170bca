import pandas as pd

from simstat.formatting import DisplayLabels

VARIANCE_STUDY = {
    "kind": "estimators",
    "replications": 20,
    "m": [10, 2],
    "distribution": {"name": "normal", "sd": [2, 1]},
    "methods": ["var_unbiased", "mean", "var_mle"],
}


def test_display_order_follows_config(study):
    results = study(VARIANCE_STUDY, exclude=[{"m": 10, "sd": 2}])
    rows = results.display_labels.sort_rows(results.select_rows("bias"))
    assert results.display_labels.sort_columns(["method", "sd", "m"]) == ["m", "sd", "method"]
    assert rows["method"].tolist() == VARIANCE_STUDY["methods"] * 3
    assert rows[["m", "sd"]].drop_duplicates().values.tolist() == [[10, 1], [2, 2], [2, 1]]


def test_merged_levels_preserve_each_method_order(study):
    methods = {"ridge": {"lambda": [0.03, 0.3, "map", 3]}, "lasso": {"lambda": [0.01, 0.1, "map"]}}
    results = study(kind="priors", replications=5, n=10, p=2, methods=methods)
    assert results.display_labels.order["lambda"] == [0.01, 0.03, 0.1, 0.3, "map", 3]


def test_labels_override_defaults_without_changing_results(study):
    unlabelled = study(VARIANCE_STUDY)
    labels = {"mean": "x̄", "m": "Size", "sd": {"sd": "Spread", "2.0": "wide"}, "bias": "error"}
    display_labels = (labelled := study(VARIANCE_STUDY, labels=labels)).display_labels
    pd.testing.assert_frame_equal(labelled.table, unlabelled.table)
    assert display_labels.format_method_phrase({"method": "var_mle"}) == "the 1/m variance"
    assert display_labels.format_method({"method": "var_mle"}) == "1/m variance"
    assert display_labels.format_method_phrase({"method": "mean"}) == "x̄"
    assert (
        display_labels.format_row({"m": 2, "sd": 2, "method": "mean"})
        == "x̄, Size = 2, Spread = wide"
    )
    assert (
        unlabelled.display_labels.format_axis_label("m"),
        display_labels.format_axis_label("m"),
    ) == ("Sample size m", "Size")
    assert (
        unlabelled.display_labels.format_measure_heading("mse"),
        display_labels.format_measure_heading("bias"),
    ) == ("MSE", "error")


def test_user_defined_name_is_displayed_unchanged():
    assert DisplayLabels().format_level("method", "the best") == "the best"
    assert DisplayLabels().format_measure_heading("mySlope") == "mySlope"
