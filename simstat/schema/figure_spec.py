"""The specification of a figure, written in a config or listed by a kind."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, WithJsonSchema, model_validator

from simstat.schema.fields import Real, Settings, coerce_list, define_setting

_BUILT_IN_FIGURE_KEYS = {"name", "where", "title", "caption", "width"}
_POINTS_PER_UNIT = {"mm": 72 / 25.4, "cm": 72 / 2.54, "in": 72.0, "pt": 1.0}
_LENGTH_PATTERN = r"^\s*(\d+\.?\d*|\.\d+)\s*(mm|cm|in|pt)\s*$"


def parse_length(length: str) -> float:
    """Convert a `length` such as "85mm" to points."""
    if not (match := re.match(_LENGTH_PATTERN, length)):
        raise ValueError("needs a number and its unit (mm, cm, in or pt), as in 85mm.")
    return float(match[1]) * _POINTS_PER_UNIT[match[2]]


def _validate_width(length: str) -> str:
    if not parse_length("50mm") <= parse_length(length) <= parse_length("1000mm"):
        raise ValueError("needs a width from 50mm to 1000mm.")
    return length


def _validate_file_stem(name: str) -> str:
    if not re.fullmatch(r"\w[\w.-]{0,79}", name):
        raise ValueError("names a file: use up to 80 letters, digits, underscores and hyphens.")
    return name


def name_measure_figure(measure: str) -> str:
    """Return the name of the figure of a requested `measure` that no other figure shows."""
    return sanitise_file_stem(f"measure_{measure}")


def sanitise_file_stem(name: str) -> str:
    """Convert a user-defined `name` to a valid file stem."""
    return re.sub(r"[^\w-]+", "_", name)[:80]


FileStem = Annotated[str, AfterValidator(_validate_file_stem)]
Width = Annotated[
    str, AfterValidator(_validate_width), Field(json_schema_extra={"pattern": _LENGTH_PATTERN})
]
StringList = Annotated[
    tuple[str, ...],
    BeforeValidator(coerce_list),
    WithJsonSchema({"type": ["string", "array"], "items": {"type": "string"}}),
]
FigureType = Literal["line", "lollipop", "heat_map", "nested_loop", "zip", "curve", "histogram"]
DISTRIBUTION_TYPES = ("curve", "histogram")  # they show returned values, and no measure


class Style(Settings):
    """The look of every figure."""

    greyscale: bool = define_setting(False, "Tell series apart by marker, dashes and grey alone.")
    width: Width | None = define_setting(None, "The width of each figure, such as 85mm or 3.5in.")
    font_size: Annotated[Real, Field(ge=4, le=36)] = define_setting(9, "Of all text, in points.")


class FigureSpec(Settings):
    """Measures against settings, or a figure of the kind. What is not given suits the study."""

    name: FileStem | None = define_setting(
        None,
        "The name of the figure's file. Without `measure`, it names one of the kind's figures.",
    )
    measure: StringList = define_setting([], "The measure to draw, or several.")
    x: str | None = define_setting(
        None, "The setting along the horizontal axis, or down a lollipop."
    )
    series: StringList | None = define_setting(
        None, "What the colours tell apart: settings, `method`, `estimand` or `measure`."
    )
    facets: StringList | None = define_setting(
        None, "What the panels tell apart. Whatever else varies gets panels too."
    )
    where: dict[str, Any] = define_setting(
        {}, "The rows to keep: settings, each with a value or a list."
    )
    type: FigureType | None = define_setting(None, "The kind of chart; one that suits by default.")
    of: str | None = define_setting(
        None, "For a histogram: a key that methods return, such as `p`."
    )
    scale: Literal["auto", "linear", "log"] = define_setting("auto", "The scale of the measure.")
    x_scale: Literal["auto", "linear", "log"] = define_setting("auto", "The scale of `x`.")
    width: Width | None = define_setting(None, "This figure's width, in place of the style's.")
    title: str | None = define_setting(None, "The heading above the figure.")
    caption: str | None = define_setting(None, "What to see in it. A key to its marks is added.")

    @model_validator(mode="before")
    @classmethod
    def _set_zip_default_measure(cls, raw_spec: Any) -> Any:
        is_zip_plot = isinstance(raw_spec, dict) and raw_spec.get("type") == "zip"
        return {"measure": "coverage", **raw_spec} if is_zip_plot else raw_spec

    @model_validator(mode="after")
    def _validate_measure(self) -> Self:
        if self.of and self.type != "histogram":
            raise ValueError("`of` needs `type: histogram`. Other figures take a `measure`.")
        if self.type == "histogram" and not self.of:
            raise ValueError("a histogram needs `of`, a key that methods return, as in `of: p`.")
        if self.type in DISTRIBUTION_TYPES:
            unused_keys = {"measure", "x", *(("scale", "x_scale") if self.of else ())}
            if keys := sorted(unused_keys & self.model_fields_set):
                raise ValueError(f"a {self.type} takes no `{keys[0]}`. Remove it.")
            return self
        if not self.measure and not self.name:
            raise ValueError("needs a `measure`, or the `name` of one of the kind's figures.")
        if not self.measure and (keys := sorted(self.model_fields_set - _BUILT_IN_FIGURE_KEYS)):
            raise ValueError(
                f"`{keys[0]}` needs a `measure`. One of the kind's figures takes only where, "
                "title, caption and width."
            )
        if self.type in ("heat_map", "zip") and self.measure[1:]:
            raise ValueError(f"a {self.type} shows one measure. Make a figure for each.")
        return self

    @property
    def is_built_in(self) -> bool:
        """Whether `name` refers to one of the kind's figures."""
        return not self.measure and self.type not in DISTRIBUTION_TYPES

    @property
    def stem(self) -> str:
        """The file name without its suffix. Sanitised, as user measures have any name."""
        return self.name or sanitise_file_stem(
            "_".join(self.measure or filter(None, (self.type, self.of)))
        )
