"""What a config requires of a measure."""

from typing import Literal, NamedTuple


class Criterion(NamedTuple):
    """One entry of `measures`, without its code. A measure that is only requested has no field."""

    target: float | None = None
    at_least: float | None = None
    at_most: float | None = None
    better: Literal["lower", "higher"] | None = None

    @property
    def limits(self) -> dict[Literal[-1, 1], float]:
        """The value that an estimate must not pass on each side: below (−1) and above (1)."""
        if self.target is not None:
            return {-1: self.target, 1: self.target}
        bounds: dict[Literal[-1, 1], float | None] = {-1: self.at_least, 1: self.at_most}
        return {side: bound for side, bound in bounds.items() if bound is not None}
