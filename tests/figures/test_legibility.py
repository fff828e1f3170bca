"""Default figures and tables stay legible with discrete, extreme or confounded results."""

import numpy as np
import pytest
from scipy import stats

from simstat.charts import specs
from simstat.figures.chart_builder import build_figure, make_figure_spec
from simstat.figures.defaults import build_named_figure
from simstat.plotting.cached_render import build_matplotlib_figure
from simstat.plotting.style import Theme
from simstat.report.html.study_section import MAX_TABLE_WIDTH
from simstat.report.tables.builder import TableBuilder
from simstat.schema.figure_spec import FigureSpec
from simstat.schema.table_spec import TableSpec
from simstat.studies import registry
from simstat.studies.estimators.histograms import summarise_errors

CODE = """
def generate(rng, n1, n2, shift): return rng.normal(size=n1 + n2)
def truth(): return 0
def fit(data, width): return {"estimate": data.mean(), "se": width * len(data) ** -0.5}
"""


def build_kind_figure(results, name):
    module = registry.import_kind_module(results.cells[0].settings["kind"], "report.figures")
    return build_named_figure(results, module, FigureSpec(name=name))


def create_table_builder(results):
    kind = results.cells[0].settings["kind"]
    return TableBuilder(results, registry.import_kind_module(kind, "report.tables"))


def draw_axes(results, name):
    figure = build_kind_figure(results, name)
    return build_matplotlib_figure(figure, Theme(results.display_labels)).axes


@pytest.mark.parametrize(
    ("distribution", "method", "compute_mass"),
    [
        (
            {"name": "bernoulli", "p": 0.3},
            "mean",
            lambda x: stats.binom.pmf(np.round(5 * x), 5, 0.3),
        ),
        (
            {"name": "randint", "low": 1, "high": 251},
            "max",
            lambda x: (x**5 - (x - 1) ** 5) / 250**5,
        ),
    ],
)
def test_discrete_estimates_have_probability_masses(study, distribution, method, compute_mass):
    count = 20_000
    results = study(
        kind="estimators", distribution=distribution, m=5, methods=[method], replications=count
    )
    chart = build_kind_figure(results, "sampling_distribution").chart
    (stems,) = (layer.data for layer in chart.layers if isinstance(layer, specs.Stems))
    expected = compute_mass(stems["left"])
    assert chart.y.label == "Probability" and stems["probability"].sum() >= 0.98 - 1e-6
    assert (abs(stems["probability"] - expected) < 4.5 * np.sqrt(expected / count)).all()


def test_bins_of_a_large_lattice_have_no_false_spikes():
    summary = summarise_errors(np.repeat(np.arange(1003) / 7, 3), is_discrete=True)
    fractions = np.frombuffer(summary["shares"], np.float32)
    assert not summary["support"] and np.ptp(fractions[:-1]) == 0


def test_training_error_does_not_flatten_the_cv_curve(study):
    lambdas = {"from": 1e-4, "to": 100, "num": 7, "scale": "log"}
    results = study(
        kind="cross_validation", n=20, p=40, replications=8, methods={"ridge": {"lambda": lambdas}}
    )
    training_errors = results.select_rows("train_error")["estimate"]
    assert training_errors.max() > 1e5 * training_errors.min()
    assert draw_axes(results, "errors_lambda")[0].get_yscale() == "linear"


def test_unstable_fits_leave_stable_values_legible(study):
    results = study(
        kind="bias_variance", function="sin(2 * pi * x)", x_range=[0, 1], design="random", n=10,
        noise_sd=0.3, replications=500, methods={"polynomial": {"degree": [0, 1, 3, 9]}},
    )  # fmt: skip
    assert results.select_rows("variance")["estimate"].max() > 1e9
    assert all(np.ptp(axes.get_ylim()) < 6 for axes in draw_axes(results, "fits_polynomial"))
    assert draw_axes(results, "decomposition_polynomial")[0].get_ylim()[1] < 500
    table = create_table_builder(results).build_table(
        TableSpec(name="t", measures="variance", digits=3)
    )
    first_cell, *_, last_cell = table.columns[1].cells
    assert first_cell.text.startswith("0.0") and " × 10" in last_cell.text


@pytest.mark.parametrize(
    ("sizes", "expected_factors"),
    [
        ([(5, 5), (9, 5), (5, 9), (7, 7)], {"scenario", "shift"}),
        ([(5, 5), (9, 5), (5, 9), (9, 9)], {"n1", "n2", "shift"}),
    ],
)
def test_named_scenarios_count_once(study, tmp_path, sizes, expected_factors):
    (tmp_path / "a.py").write_text(CODE)
    results = study(
        kind="custom", code="a.py", replications=10, factors={"shift": [0, 1, 2, 3]},
        scenarios=[{"scenario": f"s{i}", "n1": a, "n2": b} for i, (a, b) in enumerate(sizes)],
        methods={f"interval_{i}": {"code": "a.py:fit", "width": i} for i in range(1, 6)},
    )  # fmt: skip
    panels = set(build_kind_figure(results, "means_coverage").chart.layers[0].data["panel"])
    assert panels == {"All scenarios", *(f"By {name}" for name in expected_factors)}
    chart = build_figure(results, make_figure_spec("bias", x="n1")).chart
    assert set(chart.facets) == {"n2", "shift"}
    builder = create_table_builder(results)
    tables = {spec.name: builder.build_table(spec) for spec in builder.default_specs}
    design_columns = [[cell.text for cell in column.cells] for column in tables["design"].columns]
    assert list(zip(*design_columns, strict=True)) == [
        (f"s{i}", str(a), str(b)) for i, (a, b) in enumerate(sizes)
    ]
    assert {cell.text for cell in tables["by_factor"].columns[0].cells} == expected_factors
    # Each measure is in one part of the table, with all five methods.
    for width in (MAX_TABLE_WIDTH, 70):
        parts = tables["by_factor"].split_to_width(width)
        measures = [
            m for part in parts for m in {c.headers[0] for c in part.columns if c.is_numeric}
        ]
        assert len(measures) == len(set(measures)) > 1
