import json
import pickle
import re
import subprocess
import sys
from dataclasses import replace
from functools import partial
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from simstat.charts import specs as c
from simstat.formatting import DisplayLabels
from simstat.plotting.cached_render import build_matplotlib_figure, render_figures
from simstat.plotting.heat_map import build_colour_scale
from simstat.plotting.render import build_grid, render_grid
from simstat.plotting.render_context import RenderContext
from simstat.plotting.rendered_figure import RenderedImage
from simstat.plotting.style import SERIES_COLOURS, Theme
from simstat.schema.figure_spec import Style

LABELS = ("cost $$", "$5 to $9", "_base", "<b>", "=1+1", "50%_a&b", "편향", 'id="x" #0072b2')
DEFAULT_THEME = Theme()
JOURNAL_THEME = Theme(style=Style(greyscale=True, width="85mm", font_size=8))


def render_charts(*charts, formats=("svg",), theme=DEFAULT_THEME):
    figures = [c.Figure(f"f{i}", "", "Look.", chart) for i, chart in enumerate(charts)]
    return render_figures(figures, formats, theme)


def build_editable_figure(chart, theme=DEFAULT_THEME):
    return build_matplotlib_figure(c.Figure("f", "", "", chart), theme)


def extract_texts(figure):
    return [node.text for node in ElementTree.fromstring(figure.svg).iter("text")]


def test_rendering_is_reproducible_and_ignores_user_rc_params(examples_factory):
    charts = list(examples_factory().values())
    first = render_charts(*charts)
    with matplotlib.rc_context({"lines.solid_joinstyle": "bevel", "savefig.bbox": "tight"}):
        assert render_charts(*pickle.loads(pickle.dumps(charts))) == first
    assert len(first) == len(charts)
    for figure in first:
        assert ElementTree.fromstring(figure.files["svg"]).tag.endswith("svg")
        assert 'height="-' not in figure.svg


def test_pdf_and_png_exports_are_reproducible(examples_factory):
    (first,), (second,) = (
        render_charts(examples_factory()["path"], formats=("pdf", "png")) for _ in range(2)
    )
    assert first.files == second.files
    assert first.files.keys() == {"pdf", "png"}
    assert first.files["pdf"].startswith(b"%PDF")
    assert first.files["png"].startswith(b"\x89PNG")


def test_labels_are_rendered_verbatim(results_factory, plot_factory):
    rows = results_factory(methods=LABELS, n=[1, 2])
    for figure in render_charts(plot_factory(rows, "n"), c.Lollipop(rows, facets=["n"])):
        assert set(LABELS) <= set(extract_texts(figure))
        assert "cost $$" in figure.files["svg"].decode()


def test_figure_has_standard_axes_in_data_coordinates(results_factory, plot_factory):
    rows = results_factory(methods=["a", "b"], n=[1, 10, 100])
    (ax,) = build_editable_figure(plot_factory(rows, "n")).axes
    assert (ax.get_xlabel(), ax.get_xscale()) == ("n", "log")
    points = dict(zip(*ax.get_legend_handles_labels()[::-1], strict=True))
    for method, method_rows in rows.groupby("method"):
        assert (
            points[method].get_xydata().tolist()
            == method_rows[["n", "estimate"]].to_numpy().tolist()
        )
    ax.set_ylim(-50, 50)
    assert {"−40", "0", "40"} <= {label.get_text() for label in ax.get_yticklabels()}


def test_all_charts_apply_width_font_size_and_greyscale(examples_factory):
    for figure in render_charts(*examples_factory().values(), theme=JOURNAL_THEME):
        text = figure.files["svg"].decode()
        width = float(ElementTree.fromstring(text).get("width").removesuffix("pt"))
        assert width == pytest.approx(85 / 25.4 * 72, abs=0.02)
        assert set(re.findall(r"font-size: ([\d.]+)px", text)) == {"8"}
        assert all(r == g == b for r, g, b in re.findall(r"(?<=: #)(..)(..)(..)", text))


def test_mobile_tiles_contain_their_titles_and_legend_entries(results_factory, plot_factory):
    (figure,) = render_charts(plot_factory(results_factory(n=[1, 2], k=[1, 2]), "n", facets=["k"]))
    tree = ElementTree.fromstring(figure.svg)
    tile_texts = []
    for ((_, left, top, width, height),) in json.loads(tree.get("data-tiles")):
        positions = (
            (t.text, float(t.get("x", -1)), float(t.get("y", -1))) for t in tree.iter("text")
        )
        tile_texts.append(
            {t for t, x, y in positions if 0 < x - left < width and 0 < y - top < height}
        )
        assert width * 10 / 9 <= 358  # with 10 px text, fits a 390 px viewport
    assert all(any(name in texts for texts in tile_texts) for name in ("k = 1", "k = 2"))
    assert all({name} in tile_texts for name in "abc")


def test_greyscale_series_have_distinct_markers_and_dashes():
    styles = JOURNAL_THEME.assign_series_styles(
        [(("method", name),) for name in "abcdefg"]
    ).values()
    assert len({style.marker for style in styles}) == len({style.dashes for style in styles}) == 7


def test_out_of_range_interval_ends_in_arrowhead(results_factory, plot_factory):
    rows = results_factory(methods=["a"], n=[1, 2, 3, 4]).assign(measure="bias")
    unbounded_rows = rows.assign(high=rows["high"].mask(rows["n"] == 2, np.inf))
    for build_chart in (partial(plot_factory, x="n"), partial(c.Lollipop, rows=["n"])):
        assert [
            "arrowhead" in f.key
            for f in render_charts(build_chart(rows), build_chart(unbounded_rows))
        ] == [False, True]
    (ax,) = build_editable_figure(plot_factory(unbounded_rows, "n")).axes
    ((x, y),) = next(line for line in ax.lines if line.get_marker() == "^").get_xydata()
    assert (x, y) == pytest.approx((2, ax.get_ylim()[1]), abs=0.02)


def test_long_labels_stay_distinct_and_untruncated(results_factory):
    factors = {f"a_factor_with_a_very_long_name_{i}": ["first long level", "other"] for i in "abcd"}
    rows = results_factory(methods=["a"], **factors)
    for chart in (c.Lollipop(rows, rows=list(factors)), c.HeatMap(rows, ["method"], list(factors))):
        labels = [
            label.get_text() for label in build_editable_figure(chart).axes[0].get_yticklabels()
        ]
        assert len(set(labels)) == 16
        assert not any("…" in label for label in labels)


def test_zip_plot_renders_without_estimates():
    rows = pd.DataFrame({"low": [-1, 0.5, -np.inf], "high": [1, 2, 1], "truth": 0.0})
    (figure,) = render_charts(c.ZipPlot(rows))
    assert {"covers the truth", "misses the truth"} <= set(extract_texts(figure))


def test_cache_key_depends_only_on_rendered_content(results_factory, plot_factory):
    rows, cache = results_factory(n=[1, 2]), {}
    figure = c.Figure("f", "Title", "Caption", plot_factory(rows, "n"))

    def is_cache_miss(figure, theme=DEFAULT_THEME):
        initial_size = len(cache)
        render_figures(
            [figure], ["svg"], theme, lambda key, compute: cache.setdefault(key, RenderedImage())
        )
        return len(cache) > initial_size

    assert is_cache_miss(figure)
    assert not is_cache_miss(
        pickle.loads(pickle.dumps(replace(figure, title="New", caption="New")))
    )
    assert not is_cache_miss(figure, Theme(DisplayLabels({"coverage": "Not in this figure"})))
    assert is_cache_miss(figure, Theme(DisplayLabels({"n": "Size"})))
    assert is_cache_miss(figure, Theme(DisplayLabels({"b": "Method B"})))
    assert is_cache_miss(figure, JOURNAL_THEME)
    assert is_cache_miss(replace(figure, width="60mm"))
    assert is_cache_miss(
        replace(figure, chart=plot_factory(rows.assign(low=rows["low"] - 1e-9), "n"))
    )


def test_chart_without_finite_values_is_omitted(examples_factory):
    def transform_data(spec, transform):
        return spec if isinstance(spec, c.Guide) else replace(spec, data=transform(spec.data))

    def set_values_to_nan(data):
        return data.assign(**dict.fromkeys({"estimate", "low", "high", "y"} & set(data), np.nan))

    for transform in (set_values_to_nan, lambda data: data.head(0)):
        charts = [
            replace(chart, layers=[transform_data(layer, transform) for layer in chart.layers])
            if isinstance(chart, c.Plot)
            else transform_data(chart, transform)
            for chart in examples_factory().values()
            if not isinstance(chart, c.Blocks)
        ]
        assert render_charts(*charts) == []


ANY_FLOAT = st.floats() | st.sampled_from([0.0, 1.0, np.nan])
ANY_ROW = st.fixed_dictionaries(
    {
        "n": st.sampled_from([0, 1, 1e6, -3, np.nan]),
        "k": st.sampled_from([2, "loo", "", True, np.nan]),
        "method": st.sampled_from(["a", "b", "\n", "long " * 40]),
        "measure": st.just("bias"),
        "verdict": st.sampled_from(["", "unstable", "disagrees"]),
        "replication": st.integers(0, 1),
        **dict.fromkeys(("estimate", "low", "high", "theory", "truth"), ANY_FLOAT),
    }
)


@settings(max_examples=5)
@given(st.lists(ANY_ROW, min_size=1, max_size=8))
def test_arbitrary_rows_render_well_formed_svg(records):
    rows = pd.DataFrame(records)
    layers = [
        c.Scatter(rows),
        c.Paths(rows, group="k"),
        c.LabelledPoints(rows, text="k"),
        c.GuideLine(rows, label="ε"),
    ]
    figures = render_charts(
        c.Plot([c.ErrorBars(rows)], c.Axis("n"), series=["method"], facets=["k"]),
        c.Plot([c.ErrorBars(rows), c.Lines(rows)], c.Axis("k"), series=["method", "n"]),
        c.Plot(layers, c.Axis("n", scale="log")),
        c.Lollipop(rows, rows=["k", "n"]),
        c.NestedLoop(rows, ["k", "n"]),
        c.HeatMap(rows, ["k"], ["n"]),
        *(chart_type(rows) for chart_type in (c.StripPlot, c.ZipPlot, c.PairsPlot)),
    )
    assert len(figures) >= 7 * np.isfinite(rows["estimate"]).any()
    for figure in figures:
        assert not re.search(r'="[^"]*(nan|inf)', figure.svg.partition(">")[2])
        assert ElementTree.fromstring(figure.svg).tag == "svg"


def test_caption_reports_omitted_levels(results_factory, plot_factory):
    rows = results_factory(methods=["a"], n=[1, 2], k=range(25), sd=[1])
    (figure,) = render_charts(plot_factory(rows, "n", series=["k"], facets=["sd"]))
    assert "20 of the 25 levels of k" in figure.key
    assert "The full table has the rest" in figure.key
    assert {"k = 0", "k = 24"} <= set(extract_texts(figure))


@pytest.mark.parametrize("level_count", [5, 300])
def test_verdicts_and_outliers_are_marked_at_any_level_count(
    results_factory, plot_factory, level_count
):
    rows = results_factory(methods=["a"], n=range(1, level_count + 1))
    rows.loc[1:2, "verdict"] = ["unstable", "disagrees"]
    rows.loc[3, "estimate"] = 1e12
    (figure,) = render_charts(plot_factory(rows, "n"))
    assert {"unstable", "disagrees with theory", "off the scale"} <= set(extract_texts(figure))
    assert "off the scale" in figure.key


def test_out_of_range_unstable_value_is_marked_unstable(results_factory, plot_factory):
    rows = results_factory(methods=["a"], n=[1, 2, 3])
    rows.loc[2, ["estimate", "verdict"]] = 1e6, "unstable"
    (figure,) = render_charts(plot_factory(rows, "n"))
    assert {"unstable", "off the scale"} <= set(extract_texts(figure))


def test_method_colour_is_stable_across_figures(results_factory, plot_factory):
    rows = results_factory(n=[1, 2])
    theme = Theme(DisplayLabels(order={"method": ["a", "b", "c"]}))
    (figure,) = render_charts(plot_factory(rows[rows.method == "c"], "n"), theme=theme)
    assert set(re.findall(r"series-\d", figure.svg)) == {"series-2"}


def test_series_styles_are_distinct():
    keys = [(("method", m), ("k", k)) for m in "ab" for k in range(5)]
    for subset in (keys, keys[::2]):
        styles = DEFAULT_THEME.assign_series_styles(subset).values()
        assert len({(style.colour, style.marker) for style in styles}) == len(subset)
        assert {style.colour for style in styles} >= set(SERIES_COLOURS[:2])


def test_method_without_facet_appears_in_every_panel(results_factory, plot_factory):
    rows = results_factory(methods=["ols", "net"], ratio=[0.2, 0.8], n=[1, 2])
    rows.loc[rows.method == "ols", "ratio"] = np.nan
    (figure,) = render_charts(
        plot_factory(rows.drop_duplicates(["ratio", "n"]), "n", facets=["ratio"])
    )
    groups = ElementTree.fromstring(figure.svg).iter("g")
    panels = [g for g in groups if re.fullmatch(r"part-[1-9]", g.get("id", ""))]
    assert [b"series-0" in ElementTree.tostring(panel) for panel in panels] == [True, True]


def test_table_export_does_not_import_matplotlib():
    code = "import sys, simstat.report.export.table_files; sys.exit('matplotlib' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_colour_scale_of_rate_is_clamped_to_unit_interval():
    for target in (None, 0.95):
        scale, _ = build_colour_scale(
            c.Axis(""), np.array([0.0, 0.4, 1.0]), target, is_greyscale=False
        )
        assert (scale.low, scale.high) == (0, 1)


def test_variants_share_method_colour_only_if_palette_is_exhausted():
    def count_colours(methods):
        keys = [(("method", m), ("k", k)) for m in methods for k in range(2)]
        return len({style.colour for style in DEFAULT_THEME.assign_series_styles(keys).values()})

    assert (count_colours("abc"), count_colours("abcdef")) == (6, 6)


def test_scatter_marker_size_is_independent_of_class_size():
    rows = pd.DataFrame({"x": range(100), "y": 0.0, "group": ["rare"] * 10 + ["common"] * 90})
    (ax,) = build_editable_figure(
        c.Plot([c.Scatter(rows)], c.Axis("x"), c.Axis("y"), ["group"])
    ).axes
    rare, common = (line.get_markersize() for line in ax.lines)
    assert rare == pytest.approx(common, rel=0.15)  # a square is drawn a little smaller


def test_path_labels_fit_in_small_panels():
    rows = pd.DataFrame(
        {"n": n, "x": x, "term": f"x{j}", "y": j / x}
        for n in range(3)
        for j in (8, 10, 29)
        for x in (0.01, 1, 100)
    )
    (figure,) = render_charts(
        c.Plot([c.Paths(rows, group="term")], c.Axis("x"), c.Axis("y"), (), ["n"])
    )
    assert extract_texts(figure).count("x29") == 3


def test_pairs_panels_follow_method_order():
    rows = pd.DataFrame({"method": list("abc"), "replication": 0, "estimate": [1.0, 2.0, 3.0]})
    theme = Theme(DisplayLabels(order={"method": list("acb")}))
    assert [ax.get_title() for ax in build_editable_figure(c.PairsPlot(rows), theme).axes] == [
        "c",
        "b",
    ]


def test_unstable_bars_do_not_trigger_dodging(results_factory, plot_factory):
    rows = results_factory(methods=["a", "b"], n=[1, 2, 3, 4])
    is_unstable = (rows["method"] == "b") & (rows["n"] > 2)
    rows = rows.assign(low=rows["estimate"], high=rows["estimate"] + is_unstable)
    (ax,) = build_editable_figure(
        plot_factory(rows.assign(verdict=np.where(is_unstable, "unstable", "")), "n")
    ).axes
    assert all(line.get_transform() == ax.transData for line in ax.get_legend_handles_labels()[0])


def test_single_lollipop_panel_stays_wide_with_long_labels(results_factory):
    rows = results_factory(methods=["a"], **{f"a long factor {i}": [1, 2] for i in "ab"})
    figure = build_editable_figure(c.Lollipop(rows, rows=["a long factor a", "a long factor b"]))
    assert figure.axes[0].get_position().width > 0.6


def test_many_lollipop_rows_are_coloured_by_method(results_factory):
    (ax,) = build_editable_figure(
        c.Lollipop(results_factory(methods=["a", "b"], k=range(6)), ["method", "k"])
    ).axes
    lines, labels = ax.get_legend_handles_labels()
    pairs = {(label[0], line.get_color()) for label, line in zip(labels, lines, strict=True)}
    assert pairs == {("a", SERIES_COLOURS[0]), ("b", SERIES_COLOURS[1])}


def test_scatter_points_are_drawn_behind_lines():
    rows = pd.DataFrame({"x": [0, 1], "y": [0, 1]})
    (ax,) = build_editable_figure(
        c.Plot([c.Scatter(rows), c.Lines(rows)], c.Axis("x"), c.Axis("y"))
    ).axes
    points, fit = ax.lines
    assert points.get_zorder() < fit.get_zorder()


def read_marks(chart):
    """Return the tooltip fields of each mark of `chart`, with its values keyed by their labels."""
    context = RenderContext(DEFAULT_THEME)
    render_grid(build_grid(chart, context), context, ())
    return pd.concat(
        pd.DataFrame(group["fields"]).rename(
            columns={f"value{i}": label for i, label in enumerate(group["valueLabels"])}
        )
        for group in context.marks
    )


def test_replication_plots_record_their_values_for_tooltips():
    rows = pd.DataFrame(
        {"method": list("aaabbb"), "replication": [0, 1, 2] * 2, "estimate": [1, 2, 7, 3, 5, 4]}
    ).eval("low = estimate - 2\nhigh = estimate + 3\ntruth = 2")
    pairs = read_marks(c.PairsPlot(rows))
    assert pairs[["a", "b"]].astype(float).to_numpy().tolist() == [[1, 3], [2, 5], [7, 4]]
    strip = read_marks(c.StripPlot(rows)).query("settings == 'a'")
    assert list(zip(strip["heading"], strip["Estimate"].astype(float), strict=True)) == [
        *(("One replication", value) for value in (1, 2, 7)),
        *(("Lower quartile", 1.5), ("Median", 2), ("Upper quartile", 4.5)),
    ]
    misses = read_marks(c.ZipPlot(rows)).query("heading == 'An interval that misses the truth'")
    ends = misses.set_index("settings")[["Lower end − truth", "Upper end − truth"]].astype(float)
    assert ends.T.to_dict("list") == {"a": [3, 8], "b": [1, 6]}
