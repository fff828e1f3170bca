"""Paired differences between any two rows, against `reference`, theory and simulation."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from simstat.core.cell import Block, Cell
from simstat.inference import performance
from simstat.inference.batches import BATCH_COUNT
from simstat.inference.series import SeriesAccumulatorFactory
from simstat.study_results import comparisons
from simstat.study_results.model import StudyResults

CELL = Cell({}, ())
BATCH_TOLERANCE = 4 / np.sqrt(2 * (BATCH_COUNT - 1))  # four relative SEs of a batch estimate


def accumulate_rows(values, measure, block_size=10**6, max_retained=10**5):
    """Return the rows of `values` (K, R), with each series accumulated on its own."""
    rows = []
    for k, series in enumerate(values):
        factory = SeriesAccumulatorFactory(CELL, [{"method": f"m{k}"}], [measure], max_retained)
        total = None
        for start in range(0, len(series), block_size):
            part = series[None, start : start + block_size]
            accumulator = factory.accumulate(Block(CELL, start, part.size), part)
            total = total.merge(accumulator) if total else accumulator
        rows += total.compute_rows()
    return rows


def build_results(rows_by_cell):
    rows = [(i, row) for i, cell_rows in enumerate(rows_by_cell) for row in cell_rows]
    names = ("measure", "estimate", "mcse", "replications")
    table = pd.DataFrame(
        {"scenario": i, **row.key, **{name: getattr(row, name) for name in names}, "verdict": ""}
        for i, row in rows
    )
    errors = comparisons.build_batch_error_table(
        table, table["scenario"], [row.batch_errors for _, row in rows]
    )
    return StudyResults(
        [CELL], table, table[:0], {}, ("scenario",), (), performance.MEASURES, {}, 0, [0],
        batch_errors=errors,
    )  # fmt: skip


def compare_methods(results, method, baseline):
    rows = (results.table[results.table["method"] == name] for name in (method, baseline))
    return comparisons.compare_rows(results, *rows)


def test_mcse_is_the_paired_t_tests_if_each_batch_is_one_replication():
    values = np.random.default_rng(1).normal(1e6, 1, (2, 40))
    results = build_results([accumulate_rows(values, performance.BIAS)])
    expected = np.std(values[0] - values[1], ddof=1) / np.sqrt(40)
    assert compare_methods(results, "m0", "m1")["mcse"].item() == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("measure", [performance.VARIANCE, performance.RMSE])
def test_batch_errors_do_not_depend_on_blocks_or_retention(measure):
    values = np.random.default_rng(2).gamma(3, size=(1, 1000)) + 1e4
    values[0, 5::17] = np.nan
    expected, actual = (
        np.frombuffer(accumulate_rows(values, measure, *arguments)[0].batch_errors, np.float32)
        for arguments in ((), (37, 150))
    )
    np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_mcse_agrees_with_the_reference_computation(study):
    settings = {
        "kind": "estimators",
        "methods": ["mean", "median"],
        "m": [3, 30],
        "replications": 4000,
    }
    exact = study(settings, reference="mean").differences.query("method == 'median'")
    results = study(settings)
    keys = ["m", "measure"]
    rows, baseline_rows = (
        results.table.reset_index().query("method == @name").merge(exact[keys]).set_index("index")
        for name in ("median", "mean")
    )
    differences = comparisons.compare_rows(results, rows, baseline_rows)
    exact = rows[keys].merge(exact)
    assert len(exact) >= 6 and differences["paired"].all()
    np.testing.assert_allclose(differences["estimate"], exact["estimate"], rtol=1e-9)
    np.testing.assert_allclose(differences["mcse"], exact["mcse"], rtol=BATCH_TOLERANCE)


@pytest.mark.parametrize(
    "measure",
    [performance.MSE, performance.VARIANCE, performance.MEDIAN_ERROR, performance.REJECTION_RATE],
    ids=lambda measure: measure.name,
)
def test_error_rate_and_mcse_hold_for_equal_methods_with_failures(measure, monkeypatch):
    rng, cell_count = np.random.default_rng(3), 400
    values = rng.normal(size=(cell_count, 1, 300)) + 0.2 * rng.normal(size=(cell_count, 2, 300))
    if measure is performance.REJECTION_RATE:
        values = (values > 1).astype(float)
    values[rng.random(values.shape) < 0.03] = np.nan
    results = build_results([accumulate_rows(pair, measure) for pair in values])
    differences = compare_methods(results, "m0", "m1")
    assert set(differences["comparison"]) == {"too close to call"}
    ratio = differences["estimate"].std() / np.sqrt((differences["mcse"] ** 2).mean())
    assert 0.75 < ratio < 1 + 4 / np.sqrt(2 * cell_count)  # conservative for discrete influence
    assert differences["mcse"].mean() < 0.75 * np.sqrt(2) * results.table["mcse"].mean()
    monkeypatch.setattr(comparisons, "RANKING_ERROR_RATE", 0.05 * cell_count)  # 5% for each pair
    error_rate = compare_methods(results, "m0", "m1")["comparison"].isin(["lower", "higher"]).mean()
    assert 0 < error_rate < 0.05 + 3 * np.sqrt(0.05 * 0.95 / cell_count)


def test_pairing_decides_what_separate_errors_cannot():
    errors = np.random.default_rng(4).normal(size=1000)
    rows = accumulate_rows([errors, 1.02 * errors, errors * (1 + 1e-15)], performance.MSE)
    results = build_results([rows])
    assert compare_methods(results, "m1", "m0")["comparison"].item() == "higher"
    assert compare_methods(results, "m2", "m0")["comparison"].item() == "identical"
    unpaired = compare_methods(replace(results, batch_errors=pd.DataFrame()), "m1", "m0")
    assert unpaired[["comparison", "paired"]].values.tolist() == [["too close to call", False]]


def test_negated_estimate_has_negated_errors():
    errors = np.random.default_rng(5).normal(0.5, size=BATCH_COUNT)
    results = build_results([accumulate_rows([errors, -errors], performance.BIAS)])
    rows = results.table.assign(estimate=results.table["estimate"].abs())
    assert comparisons.compare_rows(results, rows[:1], rows[1:])["comparison"].item() == "identical"


def test_rankings_table_is_linear_in_the_path_length_and_matches_the_results(study):
    lambdas = np.geomspace(0.01, 10, 30).tolist()
    methods = {"ridge": {"lambda": lambdas}, "lasso": {"lambda": lambdas[:4]}}
    results = study(kind="cross_validation", n=30, p=3, methods=methods, replications=40)
    rankings, pairs = results.details["rankings"], results.details["ranking_pairs"]
    assert (rankings["measure"] == "test_error").sum() == 29 + 3 + 1
    rows, baseline_rows = (results.table.loc[pairs[name]] for name in ("row", "baseline"))
    expected = rows["estimate"].to_numpy() - baseline_rows["estimate"].to_numpy()
    np.testing.assert_allclose(rankings["estimate"], expected, atol=1e-6)
    positions = comparisons.find_ranking_rows(results, baseline_rows, rows)
    assert positions.tolist() == list(range(len(rankings)))
