"""Minification of Matplotlib's SVG, and its adaptation for inlining. Only tags are rewritten."""

import json
import re
from collections.abc import Callable, Mapping
from html import escape

from simstat.formatting import FROM_SUPERSCRIPT
from simstat.plotting.style import CSS_VARIABLES

FONT_FAMILIES = "Arial, Helvetica, 'Liberation Sans', sans-serif"
PAGE_FONT_SIZE = 9.0  # points: the page scales every figure as if its text had this size
_TAG = re.compile(r"<[^>]*>")
_REDUNDANT_ATTRIBUTES = re.compile(
    r' transform="rotate\(-?0 [^"]*"|font-family: [^;"]*;? ?|(?<=<g) id="(?!part-)[^"]*"'
    r"|; text-anchor: start|; stroke-dashoffset: 0(?=[;\"])"
)


def minify_svg(svg: str) -> str:
    """Return a standalone SVG with fewer decimals, no redundant markup, and common fonts."""

    def minify_tag(tag: str) -> str:
        tag = tag.replace('<g id="series-', '<g data-series="')
        tag = re.sub(r"(\.\d\d)\d+", r"\1", " ".join(tag.split()))
        if "clip-path" in tag or tag.startswith("<use"):  # data coordinates, not a marker shape
            tag = re.sub(
                r' [dxy]="[^"]*"',
                lambda match: re.sub(r"\d+\.\d+", _round_to_tenths, match[0]),
                tag,
            )
        return re.sub(r" ?([MLC]) (?=[-\d])", r"\1", _REDUNDANT_ATTRIBUTES.sub("", tag))

    svg = re.sub(r">\s*\n\s*<", "><", _map_tags(svg[svg.index("<svg") :], minify_tag))
    svg = _convert_exponents(_group_markers(_remove_plain_groups(svg)))
    return svg.replace("<svg ", f'<svg font-family="{FONT_FAMILIES}" ', 1)


def _round_to_tenths(number: re.Match[str]) -> str:
    return f"{float(number[0]):.1f}".removesuffix(".0")


def _remove_plain_groups(svg: str) -> str:
    """Remove the `<g>` tags that have no attributes."""
    is_plain_stack: list[bool] = []

    def filter_tag(tag: str) -> str:
        if tag.startswith(("<g>", "<g ")) and not tag.endswith("/>"):
            is_plain_stack.append(tag == "<g>")
            return "" if is_plain_stack[-1] else tag
        return "" if tag == "<g/>" or (tag == "</g>" and is_plain_stack.pop()) else tag

    return _map_tags(svg, filter_tag)


def _group_markers(svg: str) -> str:
    """Move the style shared by consecutive markers to an enclosing group."""

    def wrap_in_group(run: re.Match[str]) -> str:
        return f"<g{run[1]}>{run[0].replace(run[1], '')}</g>"

    return re.sub(r'<use [^>]*?( style="[^"]*")/>(?:<use [^>]*?\1/>)+', wrap_in_group, svg)


def _convert_exponents(svg: str) -> str:
    """Replace Unicode superscripts in ticks by `<tspan>`s: few fonts have a matching set."""

    def format_exponent(match: re.Match[str]) -> str:
        digits = match[1].translate(FROM_SUPERSCRIPT).replace("-", "−")
        return f'10<tspan dy="-0.45em" font-size="80%">{digits}</tspan></text>'

    return re.sub(r"10([⁻⁰¹²³⁴-⁹]+)</text>", format_exponent, svg)


def make_inline_svg(svg: str, data_attributes: Mapping[str, object], font_size: float) -> str:
    """Return `svg` for the page, with CSS variables as colours and `data_attributes` as JSON."""

    def substitute_colours(tag: str) -> str:
        return re.sub(
            r"(?<=: )#[0-9a-f]{6}",
            lambda match: (
                f"var(--{CSS_VARIABLES[match[0]]})" if match[0] in CSS_VARIABLES else match[0]
            ),
            tag.replace("xlink:href", "href"),
        )

    view_box, zoom = re.findall(r'viewBox="([^"]*)"', svg)[0], PAGE_FONT_SIZE / font_size
    body = re.sub(r"<style.*?</style>", "", svg[svg.index(">") + 1 :], count=1)
    data = "".join(
        f' data-{name}="{escape(json.dumps(value))}"' for name, value in data_attributes.items()
    )
    width, height = view_box.split()[2:]
    style = (
        f"--width: {zoom * float(width):.1f}; --zoom: {zoom:.3f}; "
        f"aspect-ratio: {width} / {height}; fill: var(--ink)"
    )
    return f'<svg viewBox="{view_box}" style="{style}"{data}>{_map_tags(body, substitute_colours)}'


def prefix_ids(svg: str, prefix: str) -> str:
    """Add `prefix` to all ids, so that even identical figures on a page have unique ids."""
    return _map_tags(svg, lambda tag: re.sub(r'( id="|href="#|url\(#)', rf"\g<1>{prefix}-", tag))


def _map_tags(svg: str, transform: Callable[[str], str]) -> str:
    return _TAG.sub(lambda match: transform(match[0]), svg)
