"""Curves, histograms, and the default content of a study with many estimands."""

import numpy as np
import pandas as pd
import pytest

from simstat.charts import specs
from simstat.core.errors import NotApplicableError, SimstatError
from simstat.figures.chart_builder import build_figure
from simstat.plotting.cached_render import count_panels
from simstat.plotting.render import build_grid, render_grid
from simstat.plotting.render_context import RenderContext
from simstat.plotting.style import Theme
from simstat.report.adaptation import adapt_figure
from simstat.report.study_report import StudyReport
from simstat.schema.figure_spec import FigureSpec
from simstat.testing import run_study

TIMES, COUNT = np.array([0.5, 1, 2]), 400
RNG = np.random.default_rng(3)
VALUES = {
    "estimate": RNG.normal(TIMES**2, size=(COUNT, 3)),
    "p": RNG.integers(1, 101, (COUNT, 3)) / 100,
    "rank": RNG.integers(0, [10, 100, 101], (COUNT, 3)),
    "ratio": RNG.standard_cauchy((COUNT, 3)),
}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    directory = tmp_path_factory.mktemp("curve")
    index = pd.MultiIndex.from_product([range(COUNT), TIMES], names=["replication", "estimand"])
    columns = {name: values.ravel() for name, values in VALUES.items()}
    frame = pd.DataFrame(columns, index).assign(truth=np.tile(TIMES**2, COUNT))
    frame.to_csv(directory / "results.csv")
    settings = {"data": {"file": "results.csv"}, "columns": {"p": "p", "other": ["rank", "ratio"]}}
    settings |= {"kind": "estimates", "truth": "truth", "estimand_axis": "time"}
    return run_study(settings, directory)


def build_adapted_figure(results, **keys):
    return build_figure(results, adapt_figure(results, FigureSpec(**keys))[0])


def test_curve_has_mean_band_and_truth(results):
    figure = build_adapted_figure(results, type="curve")
    band, mean, truth = (layer.data for layer in figure.chart.layers)
    assert mean["estimand"].tolist() == TIMES.tolist()
    np.testing.assert_allclose(mean["estimate"], VALUES["estimate"].mean(axis=0))
    limits = np.quantile(VALUES["estimate"], [0.025, 0.975], axis=0)
    np.testing.assert_allclose(band[["low", "high"]].T, limits)
    np.testing.assert_allclose(truth["truth"], TIMES**2)
    context = RenderContext(Theme(results.display_labels))
    grid = build_grid(figure.chart, context)
    render_grid(grid, context, ())
    tooltips = [text for group in context.marks for text in group["fields"].get("value1", ())]
    assert grid.x_label == "time" and {f"{v:.6g}" for v in limits.ravel()} <= {*tooltips}


def test_band_of_a_flat_curve_is_within_the_axis(results):
    chart = build_adapted_figure(results, type="curve", where={"time": [0.5, 1]}).chart
    (panel,) = build_grid(chart, RenderContext(Theme(results.display_labels))).panels
    band = chart.layers[0].data
    assert panel.y_scale.low < band["low"].min() and band["high"].max() < panel.y_scale.high


def test_axis_name_stands_for_the_estimand(results):
    figure = build_adapted_figure(results, measure="bias", x="time", where={"time": [0.5, 2]})
    assert figure.title == "Bias against time" and len(figure.chart.layers[0].data) == 2


@pytest.mark.parametrize(
    ("key", "time", "edges"),
    [
        ("rank", 0.5, np.arange(11) - 0.5),
        ("rank", 1, np.arange(0, 101, 4) - 0.5),
        ("rank", 2, np.append(np.arange(0, 101, 5), 101) - 0.5),
        ("p", 1, np.arange(21) / 20),
        ("p", "all", np.arange(21) / 20),
    ],
)
def test_histogram_bins_are_aligned(results, key, time, edges):
    figure = build_adapted_figure(results, type="histogram", of=key, where={"estimand": time})
    data = figure.chart.layers[0].data
    np.testing.assert_allclose([*data["(left)"], data["(right)"].iloc[-1]], edges)
    values = VALUES[key] if time == "all" else VALUES[key][:, time == TIMES]
    expected = np.histogram(values, edges + 1e-9)[0] / values.size
    is_density = figure.chart.y.label == "Density"
    assert is_density == (time == 2)
    np.testing.assert_allclose(data["(height)"], expected / (np.diff(edges) if is_density else 1))


def test_histogram_reports_values_beyond_its_bins(results):
    figure = build_adapted_figure(results, type="histogram", of="ratio", where={"time": 1})
    data, values = figure.chart.layers[0].data, VALUES["ratio"][:, 1]
    outside = np.mean((values < data["(left)"].min()) | (values > data["(right)"].max()))
    assert outside > 0 and f"Up to {100 * outside:.2g}% of" in figure.key


def test_histogram_of_unknown_key(results):
    with pytest.raises(SimstatError, match=r"no key 'rnak'\. Did you mean 'rank'"):
        build_adapted_figure(results, type="histogram", of="rnak")
    with pytest.raises(NotApplicableError, match="no method gives a value for lower, only for"):
        build_adapted_figure(results, type="histogram", of="lower")


@pytest.mark.parametrize(
    ("figure", "message"),
    [
        ({"type": "curve"}, "needs the study's `estimand_axis`"),
        ({"type": "curve", "measure": "bias"}, "takes no `measure`"),
        ({"type": "histogram"}, "needs `of`"),
        ({"measure": "bias", "of": "p"}, "needs `type: histogram`"),
        ({"type": "histogram", "of": "rnak"}, "no method returns the key 'rnak'. Did you mean"),
    ],
)
def test_invalid_figure_is_a_config_error(custom_study, figure, message):
    with pytest.raises(SimstatError, match=message):
        custom_study("def first(data): return {'rank': 1}", report=[{"figure": figure}])


@pytest.mark.parametrize("result", ["{'p': abs(data) / 99}", "data", "{'rank': data // 1}"])
def test_many_estimands_give_few_panels_and_rows(custom_study, result):
    code = f"""
        def truth(): return np.arange(200) % 2
        def generate(rng, size): return rng.normal(truth(), size=(size, 200))
        def first(data): return {result}
    """
    results = custom_study(code, batch=True, replications=20, null_value=0)
    report = StudyReport("study", "custom", None, None, "", results)
    figures = [f for f in report.default_figures if not isinstance(f.chart, specs.PairsPlot)]
    assert 0 < sum(count_panels(f, Theme(results.display_labels)) for f in figures) <= 20
    tables = [table.body for tables in report.item_tables for table in tables]
    assert tables and all(len(table.columns[0].cells) == 1 for table in tables)
