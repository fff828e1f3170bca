import numpy as np
import pandas as pd
import pytest

from simstat.usercode.rng.duplicate_detection import fingerprint_dataset


def build_table(seed=0, group="a", start=0):
    columns = {"y": np.random.default_rng(seed).random(4), "group": ["b", group] * 2}
    return pd.DataFrame(columns, index=range(start, start + 4))


@pytest.mark.parametrize("change", [{"seed": 1}, {"group": "c"}, {"start": 1}])
def test_table_fingerprints_match_only_for_equal_contents(change):
    first, identical, changed = (
        fingerprint_dataset(t, True, True)
        for t in (build_table(), build_table(), build_table(**change))
    )
    assert first == identical
    assert first["hash"] != changed["hash"]


def test_table_series_and_array_sample_the_same_values():
    table_fingerprint, series_fingerprint, array_fingerprint = (
        fingerprint_dataset(data, True, True)
        for data in (build_table(), build_table()["y"], build_table()["y"].to_numpy())
    )
    assert table_fingerprint["first"] == series_fingerprint["first"] == array_fingerprint["first"]
