import numpy as np
import pytest

from simstat.numerics.folds import compute_fold_sizes
from simstat.numerics.splits import FoldSplitter


@pytest.mark.parametrize("use_gram", [False, True])
@pytest.mark.parametrize("scale", [False, True])
@pytest.mark.parametrize("centre", [False, True])
def test_downdated_training_sets_match_direct_computation(centre, scale, use_gram):
    rows = np.random.default_rng(0).standard_normal((3, 23, 6)) + np.array([0, 1, 5, 0, 0, 2])
    rows[1, 4, 0], rows[1, :, 1] = 1e9, 7.0  # an outlier, and a constant column
    rows[2, :, 3] = np.arange(23) == 20  # a column that varies in only one fold
    splitter, start = FoldSplitter(rows, compute_fold_sizes(23, 5), centre, scale), 0
    for sets, held_out in splitter.iter_fold_batches(use_gram):
        fold_count, fold_size = len(held_out.rows) // 3, held_out.rows.shape[1]
        for b, (dataset_index, fold) in enumerate(np.ndindex(3, fold_count)):
            held_out_indices = start + fold * fold_size + np.arange(fold_size)
            expected = splitter.build_training_sets(
                np.delete(rows[dataset_index], held_out_indices, axis=0)[None]
            )
            z = expected.get_rows(0)
            np.testing.assert_allclose(sets.matrices[b], z.T @ z if use_gram else z, 1e-9, 1e-11)
            np.testing.assert_allclose(sets.scaling.factor[b], expected.scaling.factor[0], 1e-12)
            np.testing.assert_allclose(
                sets.scaling.centre[b], expected.scaling.centre[0], 1e-12, 1e-14
            )
        start += fold_count * fold_size
    assert start == 23
