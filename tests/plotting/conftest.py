import itertools

import numpy as np
import pandas as pd
import pytest

from simstat.charts import specs as c


def build_results_table(measures=("bias",), methods=("a", "b", "c"), **factors):
    """Return a long-format results table with estimates scattered around their theory."""
    rng = np.random.default_rng(1)
    rows = []
    for levels in itertools.product(*factors.values()):
        size = sum(v for v in levels if not isinstance(v, str)) or 1
        for (i, method), measure in itertools.product(enumerate(methods), measures):
            theory = 0.95 - 0.1 * i / size if measure == "coverage" else -i / size
            estimate = theory + 0.01 * rng.normal()
            rows.append(
                dict(zip(factors, levels, strict=True), method=method, measure=measure)
                | dict(estimate=estimate, mcse=0.01, low=estimate - 0.02, high=estimate + 0.02)  # noqa: C408
                | {"theory": theory, "verdict": "agrees"}
                | {c.TARGET: 0.95 if measure == "coverage" else 0.0, c.DEPARTURE: i == 2}
            )
    return pd.DataFrame(rows)


def build_error_bar_plot(rows, x, *layers, series=("method",), facets=()):
    return c.Plot([c.ErrorBars(rows), *layers], c.Axis(x), series=series, facets=facets)


@pytest.fixture(scope="session")
def plot_factory():
    return build_error_bar_plot


@pytest.fixture(scope="session")
def results_factory():
    return build_results_table


def build_example_charts(methods=("ols", "ridge", "lasso")):
    """Return examples of every chart type, keyed by name."""
    rng = np.random.default_rng(2)
    rows = build_results_table(
        ("bias", "coverage"), methods, n=[2, 5, 10, 50], sd=[1, 2], shape=["flat", "peaked"]
    )
    rows.loc[0, "verdict"], rows.loc[14 % len(rows), "verdict"] = "unstable", "disagrees"
    bias = rows[rows.measure == "bias"]
    path = build_results_table(("bias",), methods, **{"lambda": np.geomspace(1, 1e3, 80)})
    replications = pd.DataFrame(
        itertools.product([10, 30], range(700), methods), columns=["n", "replication", "method"]
    )
    common_noise = np.repeat(rng.normal(size=1400), len(methods))
    replications = replications.assign(
        estimate=common_noise + 0.4 * rng.normal(size=len(replications)), truth=0.0
    )
    replications = replications.assign(
        low=replications.estimate - 1.96, high=replications.estimate + 1.96
    )
    fits = pd.DataFrame(itertools.product(range(8), np.linspace(0.1, 2, 30)), columns=["g", "x"])
    fits = fits.assign(y=np.sin(fits.x) * (fits.g - 3) ** 3 / 50, term=[f"x{g}" for g in fits.g])
    bins = pd.DataFrame(
        itertools.product(methods, np.arange(-4, 4, 0.25)), columns=["method", "left"]
    )
    centre = bins.method.map(methods.index)
    bins = bins.assign(right=bins.left + 0.25, y=np.exp(-((bins.left - centre / 2) ** 2)))
    timings = pd.DataFrame({"method": methods, "x": 1e-5 * np.arange(1, len(methods) + 1)})
    timings["y"] = 10.0 ** -np.arange(5, 5 + 3 * len(methods), 3)
    x, y, factors = c.Axis("x"), c.Axis("y"), ["n", "sd", "shape"]
    best = path.iloc[[100]]
    guide = pd.DataFrame({"x": [1e-5, 3e-5], "y": [1e-12, 1e-2]})
    return {
        "levels": build_error_bar_plot(
            rows[rows["shape"] == "flat"], "n", facets=["measure", "sd"]
        ),
        "categories": build_error_bar_plot(bias[bias.sd == 1], "shape", facets=["n"]),
        "path": build_error_bar_plot(
            path, "lambda", c.HighlightedPoints(best, label="best"),
            c.VerticalLines(best, label="chosen")
        ),
        "fits": c.Plot(
            [
                c.BackgroundLines(fits, group="g", label="fits"),
                c.Scatter(fits[::7], label="data"),
                c.Lines(fits[fits.g == 6], label="truth"),
                c.Band(fits[fits.g == 6].eval("low = y - 0.1\nhigh = y + 0.1"), label="range"),
            ], x, y,
        ),
        "paths": c.Plot([c.Paths(fits, group="term")], x, y),
        "histogram": c.Plot([c.Histogram(bins)], c.Axis("left"), y, ["method"]),
        "labelled": c.Plot(
            [c.LabelledPoints(timings, text="method"), c.GuideLine(guide, label="κε")],
            x, y, ["method"]
        ),
        "lollipop": c.Lollipop(
            rows[rows.n == 5], rows=factors
        ),
        "nested": c.NestedLoop(bias, factors),
        "heat": c.HeatMap(bias, ["n"], ["sd", "shape"], facets=["method"]),
        "blocks": c.Blocks(
            pd.DataFrame({"row": "fold", "left": [0, 0.5], "right": [0.5, 1], "role": ["a", "b"]}),
            "Rows",
        ),
        "zip": c.ZipPlot(replications, ["n", "method"]),
        "spread": c.StripPlot(replications, facets=["n"]),
        "pairs": c.PairsPlot(replications, facets=["n"]),
    }  # fmt: skip


@pytest.fixture(scope="session")
def examples_factory():
    return build_example_charts
