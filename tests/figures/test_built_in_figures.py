"""The `where`, `title`, `caption` and `width` of a kind's own figures."""

import pytest

from simstat.charts import specs
from simstat.figures.defaults import build_default_figures, build_named_figure
from simstat.schema.figure_spec import FigureSpec
from simstat.studies import registry

CODE = """
def generate(rng, n): return rng.normal(size=n)
def truth(): return 0
def plain(data): return {"estimate": data.mean(), "se": len(data) ** -0.5}
def shrunk(data): return {"estimate": data.mean() / 2, "se": len(data) ** -0.5}
"""
SIZES = [20, 21, 22, 23]
# By kind: the settings, and the method to select.
STUDIES = {
    "estimators": ({"m": SIZES, "methods": ["mean", "var_mle"]}, "mean"),
    "bias_variance": (
        {"n": SIZES, "methods": {"polynomial": {"degree": [1, 3]}, "knn": {}}},
        "knn",
    ),
    "cross_validation": (
        {"n": SIZES, "function": "x", "methods": {"polynomial": {"degree": [1, 3]}, "ols": {}}},
        "polynomial",
    ),
    "priors": ({"n": SIZES, "p": 3, "methods": ["ols", "ridge"]}, "ridge"),
    "logistic": ({"n": SIZES, "p": 2, "methods": ["firth", "ridge"]}, "firth"),
    "solvers": ({"n": SIZES, "p": 3, "condition": [1, 100], "methods": ["qr", "svd"]}, "svd"),
    "custom": ({"code": "a.py", "factors": {"n": SIZES}}, "shrunk"),
}


def import_figures(kind):
    return registry.import_kind_module(kind, "report.figures")


def collect_levels(figure, column):
    chart = figure.chart
    layers = chart.layers if isinstance(chart, specs.Plot) else [chart]
    frames = [
        layer.data for layer in layers if not isinstance(layer, specs.Guide | specs.VerticalLines)
    ]
    return {level for frame in frames if column in frame for level in frame[column].dropna()}


@pytest.mark.parametrize("kind", STUDIES)
def test_where_selects_any_cell_in_every_figure(study, tmp_path, kind):
    (tmp_path / "a.py").write_text(CODE)
    settings, method = STUDIES[kind]
    results, module = study(settings, kind=kind, replications=20), import_figures(kind)
    size = "m" if kind == "estimators" else "n"
    for default in build_default_figures(results, module):
        spec = FigureSpec(name=default.name, where={size: 21, "method": method})
        figure = build_named_figure(results, module, spec)
        if "polynomial" in default.name or default.name == "pairs":  # these need the other method
            assert figure is None or not collect_levels(figure, "estimate")
            continue
        if collect_levels(default, size):
            assert collect_levels(figure, size) == {21}, default.name
        if collect_levels(default, size) or collect_levels(default, "panel"):
            texts = [figure.key, figure.caption, *collect_levels(figure, "panel")]
            assert any("= 21" in text for text in texts), default.name
        assert all("= 20" not in title for title in collect_levels(figure, "panel"))
        if isinstance(default.chart, specs.Plot):
            assert figure.chart.x.column == default.chart.x.column


def test_where_selects_levels_that_the_default_omits(study):
    lambdas = {"from": 1e-6, "to": 100, "num": 13, "scale": "log"}
    results = study(
        kind="bias_variance",
        replications=200,
        n=[15, 20, 30],
        methods={"ridge": {"degree": 9, "lambda": lambdas}},
    )
    where = {"n": 20, "lambda": [0.0001, 0.000464, 0.01, 21.5]}
    spec = FigureSpec(name="fits_ridge", where=where, title="T", caption="C", width="85mm")
    figure = build_named_figure(results, import_figures("bias_variance"), spec)
    assert (figure.title, figure.caption, figure.width) == ("T", "C", "85mm")
    titles = collect_levels(figure, "panel")
    assert {title.partition(" (")[0] for title in titles} == {
        f"n = 20, λ = {level}" for level in where["lambda"]
    }
    assert "n = 20, λ = 21.5 (underfits)" in titles
    assert figure.subsampled_columns == ("lambda", "n")


def test_small_excess_error_is_not_labelled_as_overfitting(study):
    results = study(
        kind="bias_variance",
        replications=2000,
        function="sin(2 * pi * x)",
        x_range=[0, 1],
        design="fixed",
        n=[10, 100],
        noise_sd=0.3,
        methods={"polynomial": {"degree": {"from": 0, "to": 9}}},
    )
    spec = FigureSpec(name="fits_polynomial")
    figure = build_named_figure(results, import_figures("bias_variance"), spec)
    assert collect_levels(figure, "panel") >= {
        "n = 10, degree = 9 (overfits)",
        "n = 100, degree = 9",
        "n = 100, degree = 0 (underfits)",
    }
