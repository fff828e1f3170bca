"""The keys under `measures`."""

from typing import Literal, Self

from pydantic import model_validator

from simstat.core.criterion import Criterion
from simstat.schema.fields import Real, Settings, define_setting


class MeasureSettings(Settings):
    """A built-in measure, a key that your methods return, or a function of yours."""

    target: Real | None = define_setting(None, "The value that a faultless method would have.")
    at_least: Real | None = define_setting(None, "A lower bound, which the finding judges.")
    at_most: Real | None = define_setting(None, "An upper bound, which the finding judges.")
    better: Literal["lower", "higher"] | None = define_setting(
        None, "For a key or a function of yours without a target, the better way."
    )
    code: str | None = define_setting(
        None, "In `custom` and `estimates`, the function's own `file.py`, or `file.py:name`."
    )

    @model_validator(mode="after")
    def _validate_bounds(self) -> Self:
        if self.target is not None and (self.at_least, self.at_most) != (None, None):
            raise ValueError("takes a target or bounds, not both. Remove one.")
        if self.at_least is not None and self.at_most is not None and self.at_least >= self.at_most:
            raise ValueError(f"at_least ({self.at_least:g}) must be below at_most.")
        return self

    @property
    def criterion(self) -> Criterion:
        return Criterion(self.target, self.at_least, self.at_most, self.better)
