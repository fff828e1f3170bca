"""What each rejection rate of a study measures, and which tests have the wrong size."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import pandas as pd

from simstat.core.cell import Array
from simstat.inference.null_region import NullRegion
from simstat.study_results.row_groups import find_match_indices, has_match

# A rate on the boundary of the null, inside it, outside it, or none of these for certain.
SIZE, TYPE_I_ERROR, POWER, UNKNOWN = "size", "type I error rate", "power", "rejection rate"
RATE_TYPE, HAS_WRONG_SIZE = "(rate type)", "(wrong size)"  # columns; no setting has these names

# With the last three, every rate is `UNKNOWN`.
Basis = Literal["declared", "default", "inferred", "contradicted", "no truth", "never true"]


@dataclass(frozen=True)
class Hypothesis:
    """The null hypothesis of a study. Its methods match any rows by their labels."""

    basis: Basis
    is_declared: bool
    null: NullRegion
    nominal_size: float
    inferred_level: Mapping[str, Any]  # the factor level that is the null, if `basis` is inferred
    rates: pd.DataFrame  # the rejection rates' `key_columns`, `RATE_TYPE` and `HAS_WRONG_SIZE`
    key_columns: Sequence[str]
    solved_setting: str | None  # its level does not affect whether a power is flagged

    def classify_rates(self, rows: pd.DataFrame) -> pd.Series:
        """Return what the rejection rate with the labels of each of `rows` measures."""
        indices = find_match_indices(rows, self.rates, self._list_shared_columns(rows))
        rate_types = pd.Series(self.rates[RATE_TYPE].to_numpy()[indices], rows.index, dtype=object)
        return rate_types.where(indices >= 0, UNKNOWN)

    def mask_null_rows(self, rows: pd.DataFrame) -> pd.Series:
        """Return the mask of `rows` for which the null hypothesis holds."""
        return self.classify_rates(rows).isin([SIZE, TYPE_I_ERROR])

    def mask_wrong_size(self, rows: pd.DataFrame) -> pd.Series:
        """Return the mask of `rows` whose test rejects a true null significantly too often.

        A power, or a solution of `solve`, is judged by the matching null scenario.
        """
        flagged = self.rates[self.rates[HAS_WRONG_SIZE]]
        is_flagged = has_match(rows, flagged, self._list_shared_columns(rows))
        return is_flagged | (~self.mask_null_rows(rows) & self.mask_inflated_rates(rows))

    def mask_inflated_rates(self, rows: pd.DataFrame) -> Array:
        """Return the mask of `rows` that are, or average, a flagged rate other than a size."""
        flagged = self.rates[self.rates[HAS_WRONG_SIZE] & (self.rates[RATE_TYPE] != SIZE)]
        columns = [name for name in self._list_shared_columns(rows) if name != self.solved_setting]
        return has_match(rows, flagged, columns)

    def _list_shared_columns(self, rows: pd.DataFrame) -> list[str]:
        return [name for name in self.key_columns if name in rows]
