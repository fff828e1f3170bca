import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from simstat.findings.numbers import format_proportion
from simstat.study_results.row_groups import find_match_indices, find_region

GRID = pd.MultiIndex.from_product(
    [[5, 10, 20, 50], list("abc"), [0, 1]], names=list("nds")
).to_frame(index=False)


@given(st.sets(st.integers(0, len(GRID) - 1), min_size=1), st.booleans())
def test_region_selects_exactly_the_subset(indices, is_rectangular):
    subset = GRID.iloc[sorted(indices)]
    if is_rectangular:
        subset = GRID[GRID["n"].isin(subset["n"][:1]) & GRID["d"].isin(subset["d"])]
    matched_region = find_region(subset, GRID, list(GRID))
    assert matched_region is not None or not is_rectangular
    if matched_region is not None:
        mask = np.all(
            [np.ones(len(GRID)), *(GRID[c].isin(v) for c, v in matched_region.items())], axis=0
        )
        assert list(GRID.index[mask]) == list(subset.index)


def test_missing_labels_match_across_dtypes():
    rows = pd.DataFrame({"k": [2.0, np.nan, 7.0], "m": "a"})
    others = pd.DataFrame({"k": pd.Series([np.nan, 2], dtype=object), "m": "a"})
    assert list(find_match_indices(rows, others, ["k", "m"])) == [1, 0, -1]


@pytest.mark.parametrize(
    ("proportion", "expected"),
    [
        (0.4, "40%"),
        (0.9462, "94.6%"),
        (0.9996, "99.96%"),
        (0.99901, "99.9%"),
        (4e-4, "0.04%"),
        (1, "100%"),
        (0, "0%"),
    ],
)
def test_percentage_is_never_rounded_to_0_or_100(proportion, expected):
    assert format_proportion(proportion) == expected
