"""A method's copy of a data set equals the original, and shares nothing that can be changed."""

import pickle
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

from simstat.usercode.runtime.data_copy import copy_data


def build_frame(**options):
    columns = {
        "y": [3.0, 1.0, np.nan],
        "k": [1, 2, 3],
        "n": pd.array([1, None, 3], "Int64"),
        "s": ["a", "b", None],
        "c": pd.Categorical(["u", "v", "u"]),
        "t": pd.date_range("2020-01-01", periods=3, tz="UTC"),
        "o": [[1], [2], [3]],
    }
    return pd.DataFrame(columns, **options)


def build_annotated_frame():
    frame = build_frame().set_flags(allows_duplicate_labels=False)
    frame.attrs["source"] = ["trial"]
    return frame


BUILDERS = {
    "range_index": build_frame,
    "integer_index": lambda: build_frame(index=[0, 2, 1]).rename_axis(index="id", columns="name"),
    "multi_index": lambda: build_frame().set_index(["k", "s"], drop=False),
    "object_columns": lambda: (frame := build_frame()).set_axis(frame.columns.astype("O"), axis=1),
    "unconsolidated": lambda: build_frame().assign(z=0.5),
    "annotated": build_annotated_frame,
    "matrix": lambda: pd.DataFrame(np.arange(6.0).reshape(3, 2)),
    "series": lambda: build_frame(index=[0, 2, 1])["y"],
    "empty": pd.DataFrame,
}
MUTATIONS = [
    "data.loc[0] = data.loc[1]",
    "data.loc[0, 'y'] = 9",
    "data.iloc[0, 0] = 9",
    "data['y'] += 1",
    "data['new'] = 1",
    "del data['y']",
    "data.fillna({'y': 0}, inplace=True)",
    "data.sort_index(ascending=False, inplace=True)",
    "data.rename(columns={'y': 'z'}, inplace=True)",
    "make_writeable(data.values)[0] = 9",
    "make_writeable(data['y'].values)[0] = 9",
    "make_writeable(data['y'].to_numpy())[0] = 9",
    "data.array[0] = 9",
    *(f"data[{name!r}].array[0] = data[{name!r}].array[1]" for name in "yknsct"),
    "data['o'].iloc[0].append(9)",
    "data.attrs.setdefault('source', []).append(9)",
    "data.index.names = ['renamed'] * data.index.nlevels",
    "data.columns.name = 'renamed'",
    "data.index += 1",
    "make_writeable(np.asarray(data.index))[0] = 9",
    "make_writeable(np.asarray(data.columns))[0] = 'renamed'",
    "labels = pd.Series(data.columns); labels[0] = 'renamed'",
]


def make_writeable(array):
    array.flags.writeable = True
    return array


def assert_same_data(actual, expected):
    is_series = isinstance(expected, pd.Series)
    (pd.testing.assert_series_equal if is_series else pd.testing.assert_frame_equal)(
        actual, expected
    )
    assert actual.attrs == expected.attrs


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", BUILDERS)
def test_mutation_of_pandas_copy_affects_no_other(name):
    expected, original = BUILDERS[name](), copy_data(BUILDERS[name]())
    sibling, inapplicable = copy_data(original), set(MUTATIONS)
    for statement in MUTATIONS:
        with suppress(Exception):
            exec(statement, globals(), {"data": copy_data(original)})
            inapplicable.remove(statement)
    assert name != "integer_index" or inapplicable == {"data.array[0] = 9"}
    for data in (original, sibling, copy_data(original), pickle.loads(pickle.dumps(sibling))):
        assert_same_data(data, expected)


def test_equal_column_labels_keep_their_own_name_and_type():
    frames = [build_frame().rename_axis(columns=name) for name in ("first", None)]
    frames.append(build_frame().set_axis(frames[1].columns.astype("string"), axis=1))
    for frame in frames:
        assert_same_data(copy_data(frame), frame)
        assert copy_data(frame)[["k", "y"]].equals(frame[["k", "y"]])


def test_formula_fit_is_copied_with_the_names_that_it_uses():
    def square(x):
        return x**2

    frame = pd.DataFrame({"x": [0.0, 1, 2, 3, 4], "y": [1.0, 0, 3, 9, 20]})
    fit = smf.ols("y ~ square(x) + np.exp(x)", frame).fit()
    copied = copy_data(fit)
    np.testing.assert_allclose(copied.predict(frame), fit.fittedvalues)
    assert not np.shares_memory(copied.model.data.exog, fit.model.data.exog)
