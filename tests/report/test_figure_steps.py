"""The frames of the sliders of figures."""

import base64
import gzip
import json

import pytest
from lxml import html

from simstat.report import figure_steps

CONFIG = """
studies:
  study:
    kind: estimators
    replications: 200
    m: [2, 5, 10, 20, 50, 100, 200]
    methods: [mean, median]
    report: [figure: FIGURE]
"""


def read_steps(report_files):
    """Return the slider's labels, and the parsed SVG of each frame."""
    (figure,) = report_files.page.xpath("//figure")
    frames = json.loads(gzip.decompress(base64.b64decode(figure.get("data-frames"))))
    return json.loads(figure.get("data-step-labels")), [html.fromstring(f["svg"]) for f in frames]


@pytest.mark.parametrize(("limit", "value"), [("MAX_STEPS", 3), ("MAX_SCANNED_ROWS", 300)])
def test_frames_share_axes_and_omitted_steps_are_stated(report_factory, monkeypatch, limit, value):
    monkeypatch.setattr(figure_steps, limit, value)
    files = report_factory(CONFIG.replace("FIGURE", "sampling_distribution"))
    labels, frames = read_steps(files)
    assert labels == ["m = 2", "m = 20", "m = 200"]
    assert "The slider has 3 of the 7 levels of m." in files.extract_text("//figcaption")
    assert len({frame.text_content() for frame in frames}) == 1  # the same ticks
    assert len({tuple(frame.xpath("//g[@data-series]/path/@d")) for frame in frames}) == 3


def test_figure_with_too_many_panels_steps_through_all(report_factory, monkeypatch):
    monkeypatch.setattr(
        "simstat.plotting.render_context.RenderContext.select_panels.__defaults__", (2,)
    )
    config = CONFIG.replace("FIGURE", "{measure: bias, type: line, x: method, facets: m}")
    labels, _ = read_steps(report_factory(config.replace(", 50, 100, 200", "")))
    assert labels == ["m = 2", "m = 5", "m = 10", "m = 20"]
