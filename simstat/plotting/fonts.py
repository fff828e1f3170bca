"""Figure fonts and text measurement. Lengths are in points."""

from dataclasses import dataclass
from functools import cache

from matplotlib.font_manager import FontProperties, fontManager
from matplotlib.textpath import text_to_path

# These three are metric-compatible, so a browser renders text at the measured width.
_LATIN_FAMILIES = ("Arial", "Liberation Sans", "Helvetica")
_EAST_ASIAN_FAMILIES = (
    "Noto Sans CJK JP", "Noto Sans CJK KR", "Apple SD Gothic Neo", "Hiragino Sans",
    "Malgun Gothic", "Microsoft YaHei", "Arial Unicode MS",
)  # fmt: skip
LINE_HEIGHT = 1.25  # in ems
_MAX_LABEL_LENGTH = 240  # characters in a label


@cache
def find_font_families() -> list[str]:
    """Return the installed font families to use, in fallback order."""
    installed = set(fontManager.get_font_names())
    latin = [name for name in _LATIN_FAMILIES if name in installed]
    return [
        *latin[:1],
        "DejaVu Sans",
        *(name for name in _EAST_ASIAN_FAMILIES if name in installed),
    ]


def escape_text(text: str) -> str:
    """Escape dollar signs for Matplotlib, and replace characters that XML forbids."""
    return "".join(c if c.isprintable() or c == "\n" else " " for c in text).replace("$", r"\$")


@dataclass(frozen=True)
class Font:
    size: float
    bold: bool = False

    def measure_width(self, text: str) -> float:
        """Return the width of the longest line of `text`."""
        lines = text.split("\n")
        return self.size * max(sum(_measure_advance(c, self.bold) for c in line) for line in lines)

    def measure_height(self, text: str) -> float:
        return LINE_HEIGHT * self.size * (text.count("\n") + 1) if text else 0.0

    def wrap_text(self, text: str, max_width: float) -> str:
        """Wrap `text` to `max_width`: after commas, else between words, else within words.

        Labels are wrapped rather than truncated, since truncated labels may be identical.
        """
        text = " ".join(text.split())
        if len(text) > _MAX_LABEL_LENGTH:
            text = f"{text[: _MAX_LABEL_LENGTH // 2]}…{text[-_MAX_LABEL_LENGTH // 2 :]}"
        lines = [""]
        for fragment in self._split_to_fit(text, max_width, (", ", " ", "_")):
            if lines[-1] and self.measure_width(lines[-1] + fragment.rstrip()) > max_width:
                lines.append("")
            lines[-1] += fragment
        return "\n".join(line.rstrip() for line in lines)

    def _split_to_fit(self, text: str, max_width: float, separators: tuple[str, ...]) -> list[str]:
        if self.measure_width(text.rstrip()) <= max_width:
            return [text]
        if not separators:
            return list(text)
        parts = text.replace(separators[0], f"{separators[0]}\n").split("\n")
        return [
            fragment
            for part in parts
            for fragment in self._split_to_fit(part, max_width, separators[1:])
        ]


@cache
def _measure_advance(character: str, bold: bool) -> float:
    """Return a character's width in ems. Summing these is much faster than text layout."""
    if character >= "\u2e80" or not character.isprintable():
        return 1.0
    face = FontProperties(
        family=find_font_families(), size=100, weight="bold" if bold else "normal"
    )
    enclosed_width, delimiter_width = (
        text_to_path.get_text_width_height_descent(text, face, ismath=False)[0]
        for text in (f"|{character}|", "||")
    )
    return (enclosed_width - delimiter_width) / 100
