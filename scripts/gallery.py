"""Run the examples, and write docs/gallery.md with a picture of each: `make gallery`.

An example's lesson is the first sentence of the comment that opens its config. With names as
arguments, only those pictures are drawn again.
"""

import re
import shutil
import sys
from collections.abc import Iterator
from io import BytesIO
from itertools import groupby, takewhile
from pathlib import Path

from PIL import Image
from vl_convert import svg_to_png

import simstat
from simstat.config.yaml_parser import parse_yaml

ROOT = Path(__file__).resolve().parent.parent
PICTURE_DIRECTORY = ROOT / "docs" / "gallery"
WORK_DIRECTORY = ROOT / "results" / "gallery"  # retained, so that a second run uses the cache
GENERIC_FIGURES = ("densities.svg", "thresholding.svg")  # alike in every study of priors
HEADINGS = {
    "estimators": "Estimators",
    "bias_variance": "Bias and variance",
    "solvers": "Least-squares solvers",
    "cross_validation": "Cross-validation",
    "priors": "Priors",
    "logistic": "Logistic regression",
    "custom": "Studies of your own",
    "estimates": "Results from another program",
}
INTRODUCTION = """\
# Gallery

Each example is a small project. Its command copies it into the current directory; then edit
`config.yaml` and run `simstat run`. The picture is a figure from its report.
"""


def read_config(example: Path) -> dict:
    return parse_yaml((example / "config.yaml").read_text()).value


def read_lesson(example: Path) -> str:
    lines = (example / "config.yaml").read_text().splitlines()
    comment = " ".join(line[2:] for line in takewhile(lambda line: line.startswith("# "), lines))
    if not comment:
        raise ValueError(f"{example.name}/config.yaml must open with a comment: its lesson.")
    return re.split(r"(?<=\.) ", comment)[0]


def get_kind(example: Path) -> str:
    return next(iter(read_config(example)["studies"].values()))["kind"]


def list_examples() -> list[Path]:
    examples = sorted(path.parent for path in ROOT.glob("examples/*/config.yaml"))
    return sorted(examples, key=lambda example: list(HEADINGS).index(get_kind(example)))


def iter_page_parts() -> Iterator[str]:
    yield INTRODUCTION
    for kind, examples in groupby(list_examples(), get_kind):
        yield f"## {HEADINGS[kind]}\n"
        for example in examples:
            title = read_config(example)["title"]
            yield f"### {title}\n\n{read_lesson(example)}\n"
            yield f"`simstat init --example {example.name}`\n"
            yield f"![A figure from this example](gallery/{example.name}.png)\n"


def render_gallery() -> str:
    return "\n".join(iter_page_parts())


def run_example(example: Path) -> Path:
    """Run a copy of `example`, and return the path of its report."""
    directory = shutil.copytree(example, WORK_DIRECTORY / example.name, dirs_exist_ok=True)
    result = simstat.run(directory / "config.yaml")
    print(example.name, dict(result.verdicts), flush=True)
    return result.report


def save_picture(example: Path, report: Path) -> None:
    """Save the first figure of results in `report` as a PNG with a palette."""
    names = re.findall(r'<figure[^>]* data-file="([^"]+)"', report.read_text())
    name = next(name for name in names if not name.endswith(GENERIC_FIGURES))
    figures = report.parent.glob("figures/*/*.svg")
    svg = next(path for path in figures if f"{path.parent.name}-{path.name}" == name)
    picture = Image.open(BytesIO(svg_to_png(svg.read_text()))).convert("RGBA")
    opaque = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture)
    palette_picture = opaque.convert("RGB").quantize(128, Image.Quantize.FASTOCTREE)
    palette_picture.save(PICTURE_DIRECTORY / f"{example.name}.png", optimize=True)


def main(names: list[str]) -> None:
    PICTURE_DIRECTORY.mkdir(exist_ok=True)
    for example in list_examples():
        if example.name in names or not names:
            save_picture(example, run_example(example))
    (ROOT / "docs" / "gallery.md").write_text(render_gallery())


if __name__ == "__main__":
    main(sys.argv[1:])
