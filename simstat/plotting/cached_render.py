"""Cached rendering of a study's figures. Matplotlib is imported only on a cache miss."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import fields, is_dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import pandas as pd

from simstat.charts import specs
from simstat.core.errors import SimstatError
from simstat.plotting.render_context import RenderContext
from simstat.plotting.rendered_figure import RenderedFigure, RenderedImage
from simstat.plotting.style import Theme
from simstat.schema.figure_spec import parse_length

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_DEFAULT_THEME = Theme()
ImageCache = Callable[[str, Callable[[], RenderedImage]], RenderedImage]


def render_figures(
    figures: Sequence[specs.Figure],
    formats: Sequence[str],
    theme: Theme = _DEFAULT_THEME,
    get_or_compute: ImageCache | None = None,
) -> list[RenderedFigure]:
    """Render `figures` for the page and in each of `formats`, omitting empty ones.

    If given, `get_or_compute(key, compute)` caches each image under a hash of everything that
    affects it.
    """
    rendered_figures = []
    for figure in figures:
        compute = partial(_render_image, figure, formats, theme)
        image = (
            get_or_compute(_compute_cache_key(figure, formats, theme), compute)
            if get_or_compute
            else compute()
        )
        if image.svg:
            key = _join_key(figure, image)
            metadata = figure.name, figure.title, figure.caption
            rendered_figures.append(
                RenderedFigure(*metadata, key, image.svg, image.files, image.parts)
            )
    return rendered_figures


def render_frames(figures: Sequence[specs.Figure], theme: Theme) -> list[tuple[str, str]]:
    """Render `figures` on common axes. Return each one's inline SVG, or "", and its key."""
    from simstat.plotting.frame_scales import share_scales
    from simstat.plotting.render import build_grid, render_grid

    contexts = [_create_context(figure, theme) for figure in figures]
    grids = [build_grid(f.chart, context) for f, context in zip(figures, contexts, strict=True)]
    share_scales([grid for grid in grids if grid])
    images = (render_grid(grid, context, ()) for grid, context in zip(grids, contexts, strict=True))
    return [(image.svg, _join_key(f, image)) for f, image in zip(figures, images, strict=True)]


def count_panels(figure: specs.Figure, theme: Theme) -> int:
    from simstat.plotting.render import build_grid

    grid = build_grid(figure.chart, _create_context(figure, theme))
    return len(grid.panels) if grid else 0


def build_matplotlib_figure(figure: specs.Figure, theme: Theme) -> Figure:
    """Return `figure` as a Matplotlib figure. Raise SimstatError if it has no finite value."""
    from simstat.plotting.render import build_figure

    if (result := build_figure(figure.chart, _create_context(figure, theme))) is None:
        raise SimstatError(f"The figure '{figure.name}' has no finite value to show.")
    return result


def _create_context(figure: specs.Figure, theme: Theme) -> RenderContext:
    width = figure.width or theme.style.width
    return RenderContext(theme, parse_length(width) if width else None)


def _render_image(figure: specs.Figure, formats: Sequence[str], theme: Theme) -> RenderedImage:
    from simstat.plotting.render import build_grid, render_grid

    context = _create_context(figure, theme)
    return render_grid(build_grid(figure.chart, context), context, formats)


def _join_key(figure: specs.Figure, image: RenderedImage) -> str:
    return " ".join(filter(None, (figure.key, *image.notes)))


def _compute_cache_key(figure: specs.Figure, formats: Sequence[str], theme: Theme) -> str:
    """Hash the chart, style and `formats`, and only the labels that the chart could use."""
    hasher, used_values = hashlib.sha256(), set[Any]()
    for leaf in _iter_leaves(figure.chart):
        if not isinstance(leaf, pd.Series):
            hasher.update(repr(leaf).encode())
            used_values.add(leaf)
        elif leaf.dtype.kind in "biuf":
            hasher.update(leaf.to_numpy(float).tobytes())
        else:
            hasher.update(repr(values := leaf.tolist()).encode())
            used_values.update(value for value in values if isinstance(value, str))
    labels = theme.labels
    relevant_labels = [
        {name: entry for name, entry in mapping.items() if name in used_values or name == "method"}
        for mapping in (labels.user_labels, labels.default_labels, labels.order)
    ]
    hasher.update(repr((relevant_labels, figure.width, theme.style, sorted(formats))).encode())
    return hasher.hexdigest()


def _iter_leaves(node: Any) -> Iterator[Any]:
    """Yield the columns and scalars of a chart, with type names and lengths as delimiters."""
    if is_dataclass(node):
        yield type(node).__name__
        children = [getattr(node, field.name) for field in fields(node)]
    elif isinstance(node, pd.DataFrame | dict):
        children = list(node.items())
    elif isinstance(node, list | tuple):
        children = list(node)
    else:
        yield node
        return
    yield len(children)
    for child in children:
        yield from _iter_leaves(child)
