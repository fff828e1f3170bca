import fnmatch
import importlib
import textwrap
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from simstat.charts.specs import DEPARTURE, TARGET, Lollipop, Plot
from simstat.core.goal import SOLVE_FIGURES
from simstat.figures.chart_builder import build_figure
from simstat.figures.defaults import build_default_figures
from simstat.plotting.cached_render import build_matplotlib_figure, render_figures
from simstat.plotting.style import Theme
from simstat.schema.figure_spec import FigureSpec
from simstat.schema.report_spec import match_figure_template
from simstat.testing import run_study

CODE = """
    import numpy as np

    def generate(rng, n, shift, target=0, share=0):
        return rng.normal(shift, size=n)

    def truth(shift):
        return {"level": shift, "scaled": 100 * shift}

    def fit(data, narrowing):
        se = narrowing / len(data) ** 0.5
        return {
            "level": {"estimate": data.mean(), "se": se},
            "scaled": {"estimate": 100 * data.mean(), "se": 100 * se},
        }

    def zeta(data):
        return fit(data, 1)

    def narrow(data):
        return fit(data, 0.5)

    def alpha(data):
        return fit(data, 1 if data[0] > data[1] else np.nan)

    def test(data):
        return {"estimate": data.mean(), "p": float(abs(data.mean()) * len(data) ** 0.5 < 1)}
"""


def run_custom_study(directory, code=CODE, **settings):
    (directory / "study.py").write_text(textwrap.dedent(code))
    settings = {
        "kind": "custom",
        "code": "study.py",
        "methods": ["zeta", "narrow", "alpha"],
        **settings,
    }
    return run_study(settings, directory)


@pytest.fixture(scope="module")
def custom_results(tmp_path_factory):
    factors = {"n": [40, 10, 20], "shift": [0, 0.5]}
    return run_custom_study(tmp_path_factory.mktemp("trial"), factors=factors, replications=200)


def build_figures_by_name(results, kind):
    figures_module = importlib.import_module(f"simstat.studies.{kind}.report.figures")
    figures = build_default_figures(results, figures_module)
    templates = SOLVE_FIGURES if results.goal else figures_module.list_figure_names()
    for figure in figures:
        assert any(t == figure.name or match_figure_template(t, figure.name) for t in templates)
    return {figure.name: figure for figure in figures}


def render_axes(results, figure):
    return build_matplotlib_figure(figure, Theme(results.display_labels)).axes


def build_requested_figure(results, **options):
    return build_figure(results, FigureSpec(**options))


def get_points_by_label(ax):
    handles, labels = ax.get_legend_handles_labels()
    return {label: line.get_xydata() for line, label in zip(handles, labels, strict=True)}


def test_figure_plots_table_values_in_requested_layout(custom_results):
    options = {"x": "n", "series": "shift", "facets": "method", "scale": "log"}
    figure = build_requested_figure(
        custom_results, measure="mse", where={"estimand": "level"}, **options
    )
    panels = render_axes(custom_results, figure)
    assert [ax.get_title() for ax in panels] == ["zeta", "narrow", "alpha"]
    assert "Drawn for level." in figure.key
    rows = custom_results.select_rows("mse").query("estimand == 'level'").sort_values("n")
    for ax in panels:
        assert ax.get_yscale() == "log"
        for shift, group in rows[rows["method"] == ax.get_title()].groupby("shift"):
            expected = group[["n", "estimate"]].to_numpy()
            assert get_points_by_label(ax)[f"shift = {shift:g}"].tolist() == expected.tolist()


def test_unassigned_columns_become_facets_in_config_order(custom_results):
    figure = build_requested_figure(
        custom_results, measure="bias", x="shift", where={"method": "zeta"}, series="method"
    )
    titles = [ax.get_title() for ax in render_axes(custom_results, figure)]
    assert titles == [f"{e}, n = {n}" for n in (40, 10, 20) for e in ("level", "scaled")]


@pytest.mark.parametrize("chart_type", ["line", "lollipop", "heat_map", "nested_loop", "zip"])
@pytest.mark.parametrize("options", [{}, {"x": "shift", "series": "n"}, {"x": "method"}])
def test_chart_types_accept_any_x_series_facets(custom_results, chart_type, options):
    where = {"estimand": "level", "method": ["zeta", "narrow"], "n": [10, 20]}
    (rendered,) = render_figures(
        [
            build_requested_figure(
                custom_results, measure="coverage", type=chart_type, where=where, **options
            )
        ],
        ["svg"],
    )
    assert "zeta" in rendered.svg
    assert "narrow" in rendered.svg
    assert "alpha" not in rendered.svg
    assert "Shown are" not in rendered.key


def test_departures_from_the_target_are_marked(custom_results):
    figure = build_requested_figure(
        custom_results, measure="coverage", where={"estimand": "level", "shift": 0}
    )
    (ax,) = render_axes(custom_results, figure)
    asterisks = np.vstack(
        [line.get_xydata() for line in ax.lines if line.get_marker() == (6, 2, 0)]
    )
    assert asterisks.tolist() == get_points_by_label(ax)["narrow"].tolist()
    assert "asterisk" in figure.key
    assert any(list(line.get_ydata()) == [0.95, 0.95] for line in ax.lines)
    assert "90%" in [label.get_text() for label in ax.get_yticklabels()]


def test_figure_key_reports_replication_counts(custom_results):
    counts = custom_results.select_rows("coverage").query("method == 'alpha'")["replications"]
    assert (
        f"alpha has {counts.min()} to {counts.max()}"
        in build_requested_figure(custom_results, measure="coverage").key
    )
    assert "rests on 200 replications" in build_requested_figure(custom_results, measure="bias").key


def test_size_and_power_never_share_an_axis(tmp_path):
    code = CODE.replace('return {"level": shift, "scaled": 100 * shift}', "return shift")
    factors = {"n": [10, 20], "shift": [0, 0.5, 1]}
    results = run_custom_study(tmp_path, code, factors=factors, methods=["test"], replications=100)
    figures = build_figures_by_name(results, "custom")
    assert set(figures["lollipop_size"].chart.data["shift"]) == {0}
    assert figures["lollipop_size"].chart.data[DEPARTURE].all()
    power = figures["lollipop"].chart.data.query("measure == 'Power'")
    assert set(power["shift"]) == {0.5, 1}
    assert power[TARGET].isna().all()


def test_large_design_starts_with_means_and_plots_every_cell(tmp_path):
    factors = {"n": [10, 20, 30], "shift": [0, 1, 2], "target": [1, 2], "share": [1, 2]}
    results = run_custom_study(
        tmp_path, factors=factors, methods=["zeta", "narrow"], replications=8
    )
    figures = build_figures_by_name(results, "custom")
    first = next(iter(figures.values()))
    assert first.name.startswith("means_")
    rows = results.select_rows("coverage").query("estimand == 'level' and method == 'narrow'")
    panels = {ax.get_title(): ax for ax in render_axes(results, figures["means_coverage"])}
    assert list(panels) == ["All scenarios", "By n", "By shift", "By target", "By share"]
    means = rows.groupby("n")["estimate"].mean()
    assert get_points_by_label(panels["By n"])["narrow"][:, 1] == pytest.approx(means.to_numpy())
    tile_counts = [
        mesh.get_array().count()
        for name in fnmatch.filter(figures, "heat_map*")
        for ax in render_axes(results, figures[name])[:-1]
        for mesh in ax.collections
    ]
    assert sum(tile_counts) == 36 * 2 * 2


def test_rows_without_the_x_factor_are_omitted(study):
    distributions = [{"name": "normal", "sd": [1, 2]}, {"name": "bernoulli", "p": 0.3}]
    methods = ["mean", "var_mle"]
    results = study(kind="estimators", distribution=distributions, m=[5], methods=methods)
    figures = build_figures_by_name(results, "estimators")
    tick_labels = [
        label.get_text()
        for label in render_axes(results, figures["performance"])[0].get_yticklabels()
    ]
    assert tick_labels == ["normal, SD = 1", "normal, SD = 2", "Bernoulli"]
    sd_figure = build_requested_figure(results, measure="bias", x="sd")
    assert "left out" in sd_figure.key
    assert set(sd_figure.chart.layers[0].data["distribution"]) == {"normal"}
    for ax in render_axes(results, figures["sampling_distribution"]):
        # The mean and the variance have a panel each: a histogram, or stems for discrete data.
        assert len(ax.patches) == (0 if "Bernoulli" in ax.get_title() else 1)


def test_fit_panels_are_titled_underfits_or_overfits(study):
    results = study(
        kind="bias_variance", function="sin(2 * pi * x)", x_range=[0, 1], design="fixed", n=10,
        noise_sd=0.3, replications=200, methods={"polynomial": {"degree": [0, 3, 9]}},
    )  # fmt: skip
    titles = [
        ax.get_title()
        for ax in render_axes(
            results, build_figures_by_name(results, "bias_variance")["fits_polynomial"]
        )
    ]
    assert titles == ["degree = 0 (underfits)", "degree = 3", "degree = 9 (overfits)"]


def test_prior_densities_integrate_to_one(study):
    results = study(kind="priors", replications=20, methods={"ridge": {"lambda": [0.1, "map"]}})
    figures = build_figures_by_name(results, "priors")
    for x, y in (
        curve.T
        for curve in get_points_by_label(render_axes(results, figures["densities"])[0]).values()
    ):
        assert np.trapezoid(y, x) == pytest.approx(1, abs=0.02)
    (implied,) = results.details["implied"]["implied"]
    assert set(get_points_by_label(render_axes(results, figures["risk"])[0])["ridge"][:, 0]) == {
        0.1,
        implied,
    }


def test_map_is_plotted_at_each_variants_implied_lambda(study):
    elastic_net = {"lambda": [0.01, "map"], "l1_ratio": [0.2, 0.8]}
    results = study(kind="priors", replications=5, p=4, methods={"elastic_net": elastic_net})
    (ax,) = render_axes(results, build_figures_by_name(results, "priors")["risk"])
    for ratio, implied in results.details["implied"][["l1_ratio", "implied"]].to_numpy():
        assert get_points_by_label(ax)[f"l1_ratio = {ratio}"][:, 0].tolist() == [0.01, implied]


def test_coefficient_paths_mark_selected_levels_and_share_colours(study):
    methods = {name: {"lambda": [0.001, 0.01, 0.03, 0.1, 0.3, 1, 3]} for name in ("ridge", "lasso")}
    results = study(kind="cross_validation", replications=30, n=30, p=12, methods=methods)
    panels = render_axes(
        results, build_figures_by_name(results, "cross_validation")["coefficients_lambda"]
    )
    first_choices, colours = results.details["first_choices"], []
    for ax in panels:
        marked_levels = {
            line.get_xdata()[0] for line in ax.lines if list(line.get_ydata()) == [0, 1]
        }
        assert marked_levels == set(
            first_choices.loc[first_choices["method"] == ax.get_title(), "level"]
        )
        handles, terms = ax.get_legend_handles_labels()
        colours.append({term: line.get_color() for term, line in zip(terms, handles, strict=True)})
    assert colours[0] == colours[1]
    assert len(set(colours[0].values())) == 8


def test_cv_on_real_data_shows_se_fit_and_test_rows(study, tmp_path):
    x = np.linspace(0, 2, 40)
    y = x**2 + 0.05 * np.random.default_rng(1).normal(size=40)
    pd.DataFrame({"dose": x, "yield": y}).to_csv(tmp_path / "t.csv", index=False)
    data = {"file": "t.csv", "response": "yield", "test_fraction": 0.25}
    methods = {"polynomial": {"degree": [0, 1, 2]}}
    results = study(kind="cross_validation", data=data, folds=5, replications=2, methods=methods)
    figures = build_figures_by_name(results, "cross_validation")
    (ax,) = render_axes(results, figures["fits"])
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("dose", "yield")
    fit_x, fit = get_points_by_label(ax)["polynomial"].T
    assert fit == pytest.approx(fit_x**2, abs=0.1)
    assert "± 1 CV standard error" in render_figures([figures["errors_degree"]], [])[0].svg
    assert "5 folds of the 30 training rows" in figures["folds"].caption
    assert "once on the 10 test rows" in figures["folds"].caption


def test_solve_plots_solution_on_curve_and_size_separately(tmp_path):
    code = """
        from scipy.special import ndtr
        def generate(rng, size, n, shift): return shift + rng.normal(size=size) / n**0.5
        def truth(shift): return shift
        def z(data, n): return {"estimate": data, "p": 2 * ndtr(-abs(data) * n**0.5)}
    """
    goal = {"for": "n", "between": [5, 200], "measure": "rejection_rate", "target": 0.8}
    settings = {"batch": True, "methods": ["z"], "solve": goal, "replications": 1500}
    results = run_custom_study(tmp_path, code, factors={"shift": [0, 0.5]}, **settings)
    figures = build_figures_by_name(results, "custom")
    assert list(figures) == ["curve", "size"]
    (ax,) = render_axes(results, figures["curve"])
    (solution,) = results.details["solved"]["estimate"].dropna()
    assert [[solution, 0.8]] in [line.get_xydata().tolist() for line in ax.lines]
    shifts = {name: set(figure.chart.layers[0].data["shift"]) for name, figure in figures.items()}
    assert shifts == {"curve": {0.5}, "size": {0}}


@pytest.mark.parametrize("available_width", range(85, 160, 5))
def test_long_tick_labels_never_overlap(available_width):
    from simstat.plotting.fonts import Font
    from simstat.plotting.scales import NumericScale
    from simstat.plotting.ticks import choose_ticks

    font = Font(9)
    axis_ticks = choose_ticks(NumericScale(1e-8, 7.5e-7), available_width, font, is_horizontal=True)
    gaps = [
        (b - a) * available_width
        for a, b in zip(axis_ticks.positions, axis_ticks.positions[1:], strict=False)
    ]
    assert gaps and min(gaps) > max(map(font.measure_width, axis_ticks.labels))


def test_path_marks_only_levels_selected_for_its_method(study):
    methods = {"ridge": {"lambda": [0.02, 0.2, 2]}, "lasso": {"lambda": [0.01, 0.1, 1]}}
    settings = {"replications": 5, "n": 30, "p": 4, "coefficients": [1]}
    results = study(kind="cross_validation", methods=methods, **settings)
    (ax,) = render_axes(
        results, build_figures_by_name(results, "cross_validation")["selection_lambda"]
    )
    marked_levels = [line.get_xdata()[0] for line in ax.lines if list(line.get_ydata()) == [0, 1]]
    assert len(marked_levels) == 2
    assert set(marked_levels) <= {0.01, 0.1, 1}


@pytest.mark.parametrize(
    ("iterations", "expected_type"), [([1, 3, 9], Lollipop), ([1, 3, 9, 27], Plot)]
)
def test_constant_series_never_outnumber_curve_points(study, iterations, expected_type):
    methods = {"gradient_descent": {"iterations": iterations}, "pcr": {"components": [1, 2, 3]}}
    results = study(kind="priors", replications=5, p=4, methods=methods)
    assert isinstance(build_figures_by_name(results, "priors")["risk"].chart, expected_type)


def test_real_data_fit_is_plotted_for_every_degree(study, tmp_path):
    x = np.linspace(0, 2, 20)
    pd.DataFrame({"x": x, "y": np.sin(3 * x)}).to_csv(tmp_path / "t.csv", index=False)
    data = {"file": "t.csv", "response": "y", "degree": [1, 2, 3]}
    results = study(kind="cross_validation", data=data, folds=4, replications=1, methods=["ols"])
    assert (
        len(render_axes(results, build_figures_by_name(results, "cross_validation")["fits"])) == 3
    )


@pytest.mark.parametrize("intercept", [-2, 2])
def test_class_order_is_independent_of_prevalence(study, intercept):
    settings = {
        "n": 60,
        "p": 2,
        "coefficients": [1],
        "true_intercept": intercept,
        "replications": 3,
    }
    results = study(kind="logistic", methods=["firth"], **settings)
    (ax,) = render_axes(results, build_figures_by_name(results, "logistic")["boundary"])
    assert [name for name in get_points_by_label(ax) if "class" in name] == [
        "class = 0",
        "class = 1",
    ]


def test_path_title_uses_user_label(study):
    methods = {"ridge": {"lambda": [0.1, 1]}}
    results = study(kind="cross_validation", replications=2, methods=methods)
    labelled = replace(
        results,
        display_labels=replace(results.display_labels, user_labels={"lambda": "the penalty"}),
    )
    assert (
        build_figures_by_name(labelled, "cross_validation")["errors_lambda"].title
        == "Error over the penalty"
    )
