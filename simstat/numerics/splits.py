"""Cross-validation training sets, each centred and scaled using only its own rows.

A training set's sums are the full data's minus its fold's. This downdate gives its means and
SDs and, with more rows than columns, its Gram matrix, so all folds together cost one pass
over the data. If the subtraction would cancel, as when a fold holds an outlier or all of a
column's variation, the training set is computed directly from its rows.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from typing import NamedTuple, Self

import numpy as np

from simstat.core.cell import Array
from simstat.numerics.scaling import Scaling, standardise_columns

MAX_BATCH_ELEMENTS = 1 << 18  # in a batch's largest array, unless one fit needs more
MAX_CACHED_GRAM_ELEMENTS = 1 << 24  # above this, the folds' Gram matrices are computed twice
SHARED_QR_FOLD_THRESHOLD = 16  # above this, one QR of all rows is cheaper than one per fold
MIN_DOWNDATE_FRACTION = 0.01  # of a column's sum of squares that must remain


@dataclass(frozen=True)
class TrainingSets:
    """B training sets of n rows each. The response is the last column, and is never scaled."""

    matrices: Array  # [X y], (B, n, p + 1), or its Gram matrices if `is_gram`
    is_gram: bool
    n: int
    scaling: Scaling
    get_rows: Callable[[int], Array]  # set b's [X y], or a factor with the same Gram matrix

    @classmethod
    def from_columns(cls, x: Array, y: Array) -> Self:
        """Wrap `x` (B, n, p) and `y` (B, n) without scaling, as Gram matrices if n > p."""
        rows, (batch_size, n, p) = np.concatenate([x, y[..., None]], axis=-1, dtype=float), x.shape
        scaling = Scaling(np.zeros((batch_size, p + 1)), np.ones((batch_size, p + 1)))
        return cls(rows.mT @ rows if n > p else rows, n > p, n, scaling, rows.__getitem__)

    def scale_columns(self, factors: Array) -> Self:
        """Return the sets with their predictors multiplied by `factors` (B, p)."""
        factors = np.pad(factors, ((0, 0), (0, 1)), constant_values=1.0)
        multipliers = (
            _compute_outer_products(factors, factors) if self.is_gram else factors[:, None]
        )
        return replace(
            self,
            matrices=self.matrices * multipliers,
            scaling=Scaling(self.scaling.centre, self.scaling.factor * factors),
            get_rows=lambda b: self.get_rows(b) * factors[b],
        )


@dataclass(frozen=True)
class HeldOutSets:
    """The rows on which the fit to each training set is scored."""

    rows: Array  # (B, m, p + 1), on the original scale
    grams: Array | None = None  # of those rows on the training set's scale; NaN where unknown


class _FoldGroup(NamedTuple):
    """Consecutive folds of one size."""

    start: int
    fold_count: int
    fold_size: int


class _Rescaling(NamedTuple):
    """The transform from the full data's scale to each training set's in a fold group."""

    mean: Array  # (R, folds, p + 1), to subtract
    factor: Array
    scaling: Scaling  # from the original scale
    direct_rows: dict[int, Array]  # the rows of the sets whose downdate would cancel


def estimate_fit_elements(n: int, p: int, fold_count: int, use_gram: bool) -> int:
    """Estimate the number of array elements that one fit of a 100-level path uses."""
    return (p + 1) * (p + 1 if use_gram else n) + 100 * (p + min(n // fold_count, p))


class FoldSplitter:
    """R data sets `rows` (R, n, p + 1), whose rows are ordered into folds of `fold_sizes`."""

    def __init__(self, rows: Array, fold_sizes: Array, centre: bool, scale: bool) -> None:
        self.rows, self.fold_sizes, self.centre, self.scale = rows, fold_sizes, centre, scale
        self.dataset_count, self.n, self.column_count = rows.shape
        self.is_tall = self.n - fold_sizes.max() >= self.column_count
        self._is_scaled = scale & (np.arange(self.column_count) < self.column_count - 1)
        self._cached_moments: dict[_FoldGroup, tuple[Array, Array]] = {}
        self._qr_factors: dict[int, tuple[Array, Array]] = {}

    def iter_fold_batches(self, use_gram: bool) -> Iterator[tuple[TrainingSets, HeldOutSets]]:
        """Yield batches of folds, by data set and then fold. `use_gram` needs `is_tall`."""
        for group in self._iter_fold_groups(use_gram):
            held_out_rows = self._slice_folds(self.rows, group).reshape(
                -1, group.fold_size, self.column_count
            )
            if use_gram:
                training, grams = self._build_downdated_grams(group)
                yield training, HeldOutSets(held_out_rows, grams)
            else:
                yield self._build_rescaled_sets(group), HeldOutSets(held_out_rows)

    def build_full_sets(self, use_gram: bool) -> tuple[TrainingSets, HeldOutSets]:
        """Return all rows as both sets, for the final fit and the training error."""
        z, scaling = self._standardised
        if not use_gram:
            return TrainingSets(z, False, self.n, scaling, z.__getitem__), HeldOutSets(self.rows)
        training = TrainingSets(self._total_moments[0], True, self.n, scaling, z.__getitem__)
        return training, HeldOutSets(self.rows, training.matrices)

    def build_training_sets(self, rows: Array) -> TrainingSets:
        """Standardise `rows` (B, n, p + 1) directly, without downdating."""
        z, scaling = standardise_columns(rows, self.centre, self._is_scaled)
        scaling.factor[:, -1] = 1.0  # a response that is constant here may vary elsewhere
        return TrainingSets(z, False, rows.shape[1], scaling, z.__getitem__)

    def _iter_fold_groups(self, use_gram: bool) -> Iterator[_FoldGroup]:
        elements_per_fold = self.dataset_count * estimate_fit_elements(
            self.n, self.column_count - 1, len(self.fold_sizes), use_gram
        )
        max_folds, start = max(1, MAX_BATCH_ELEMENTS // elements_per_fold), 0
        for fold_size, equal_sizes in groupby(self.fold_sizes.tolist()):
            remaining_count = len(list(equal_sizes))
            while remaining_count:
                yield (group := _FoldGroup(start, min(remaining_count, max_folds), fold_size))
                start = start + group.fold_count * fold_size
                remaining_count = remaining_count - group.fold_count

    def _slice_folds(self, rows: Array, group: _FoldGroup) -> Array:
        group_rows = rows[:, group.start : group.start + group.fold_count * group.fold_size]
        return group_rows.reshape(
            self.dataset_count, group.fold_count, group.fold_size, self.column_count
        )

    @cached_property
    def _standardised(self) -> tuple[Array, Scaling]:
        full_sets = self.build_training_sets(self.rows)
        return full_sets.matrices, full_sets.scaling

    @cached_property
    def _total_moments(self) -> tuple[Array, Array]:
        if (
            len(self.fold_sizes) * self.dataset_count * self.column_count**2
            > MAX_CACHED_GRAM_ELEMENTS
        ):
            return _compute_gram_and_sums(self._standardised[0])
        self._cached_moments = {
            group: self._get_fold_moments(group) for group in self._iter_fold_groups(True)
        }
        grams = sum(grams.sum(axis=1) for grams, _ in self._cached_moments.values())
        return np.asarray(grams), np.asarray(
            sum(s.sum(axis=1) for _, s in self._cached_moments.values())
        )

    def _get_fold_moments(self, group: _FoldGroup) -> tuple[Array, Array]:
        return self._cached_moments.get(group) or _compute_gram_and_sums(
            self._slice_folds(self._standardised[0], group)
        )

    @cached_property
    def _total_column_moments(self) -> tuple[Array, Array]:
        return _compute_squares_and_sums(self._standardised[0][:, None])

    def _compute_rescaling(
        self, group: _FoldGroup, total_squares: Array, squares: Array, sums: Array
    ) -> _Rescaling:
        """Derive the rescaling from each training set's column `sums` and `squares`.

        Both have shape (R, folds, p + 1). `total_squares` is that of the full data.
        """
        n = self.n - group.fold_size
        centred_squares = squares - sums**2 / n * (self.centre | self._is_scaled)
        is_accurate = (centred_squares >= MIN_DOWNDATE_FRACTION * total_squares).all(axis=2)
        factor = 1 / np.sqrt(
            np.where(self._is_scaled & (centred_squares > 0), centred_squares / n, 1.0)
        )
        mean, full_scaling = sums * (self.centre / n), self._standardised[1]
        unit = np.divide(
            1,
            full_scaling.factor,
            out=np.zeros_like(full_scaling.factor),
            where=full_scaling.factor > 0,
        )
        centre = full_scaling.centre[:, None] + mean * unit[:, None]
        scaling = Scaling(
            _merge_leading_axes(centre), _merge_leading_axes(factor * full_scaling.factor[:, None])
        )
        direct_sets = {
            b: self._build_set_directly(group, b) for b in np.flatnonzero(~is_accurate).tolist()
        }
        for b, training in direct_sets.items():
            scaling.centre[b] = training.scaling.centre[0]
            scaling.factor[b] = training.scaling.factor[0]
        return _Rescaling(
            mean, factor, scaling, {b: training.get_rows(0) for b, training in direct_sets.items()}
        )

    def _build_set_directly(self, group: _FoldGroup, b: int) -> TrainingSets:
        dataset_index, fold = divmod(b, group.fold_count)
        held_out = slice(
            group.start + fold * group.fold_size, group.start + (fold + 1) * group.fold_size
        )
        return self.build_training_sets(np.delete(self.rows[dataset_index], held_out, axis=0)[None])

    @cached_property
    def _columns(self) -> Array:
        return np.ascontiguousarray(self._standardised[0].mT)

    def _build_rescaled_sets(self, group: _FoldGroup) -> TrainingSets:
        """Build the training sets of `group` in column-major order, as solvers read them."""
        from simstat.numerics.fold_sets import fill_training_sets

        z, (squares, sums) = self._standardised[0], self._total_column_moments
        fold_squares, fold_sums = _compute_squares_and_sums(self._slice_folds(z, group))
        rescaling = self._compute_rescaling(
            group, squares, squares - fold_squares, sums - fold_sums
        )
        columns = np.empty(
            (self.dataset_count, group.fold_count, self.column_count, self.n - group.fold_size)
        )
        fill_training_sets(self._columns, group.start, rescaling.mean, rescaling.factor, columns)
        sets = _merge_leading_axes(columns).mT
        for b, rows in rescaling.direct_rows.items():
            sets[b] = rows
        return TrainingSets(sets, False, sets.shape[1], rescaling.scaling, sets.__getitem__)

    def _build_downdated_grams(self, group: _FoldGroup) -> tuple[TrainingSets, Array | None]:
        total_gram, total_sums = (moment[:, None] for moment in self._total_moments)
        (fold_grams, fold_sums), n = self._get_fold_moments(group), self.n - group.fold_size
        grams, total_squares = total_gram - fold_grams, total_gram.diagonal(0, 2, 3)
        rescaling = self._compute_rescaling(
            group, total_squares, grams.diagonal(0, 2, 3), total_sums - fold_sums
        )
        mean, factors = rescaling.mean, _compute_outer_products(rescaling.factor, rescaling.factor)
        grams -= _compute_outer_products(n * mean, mean)
        grams *= factors
        grams, held_out_grams = _merge_leading_axes(grams), None
        for b, set_rows in rescaling.direct_rows.items():
            grams[b] = set_rows.T @ set_rows
        if group.fold_size > self.column_count:
            cross_terms = _compute_outer_products(fold_sums - group.fold_size / 2 * mean, mean)
            held_out_grams = _merge_leading_axes(
                (fold_grams - cross_terms - cross_terms.mT) * factors
            )
            held_out_grams[list(rescaling.direct_rows)] = np.nan

        def get_rows(b: int) -> Array:
            dataset_index, fold = divmod(b, group.fold_count)
            use_shared_qr = (
                len(self.fold_sizes) > SHARED_QR_FOLD_THRESHOLD and b not in rescaling.direct_rows
            )
            triangular_factor = (
                self._compute_triangular_factor(
                    dataset_index, group.start + fold * group.fold_size, group.fold_size
                )
                if use_shared_qr
                else None
            )
            return (
                self._build_set_directly(group, b).get_rows(0)
                if triangular_factor is None
                else triangular_factor * rescaling.factor[dataset_index, fold]
            )

        return TrainingSets(grams, True, n, rescaling.scaling, get_rows), held_out_grams

    def _compute_triangular_factor(
        self, dataset_index: int, start: int, fold_size: int
    ) -> Array | None:
        """Return a training set's triangular factor, or None if the downdate would cancel.

        With Z = QR and q the fold's rows of Q, its Gram matrix is Rᵀ(I − qᵀq)R. R is never
        squared, so its conditioning does not matter.
        """
        intercept_count = int(self.centre)  # a first column of ones centres the others
        if dataset_index not in self._qr_factors:
            z = self._standardised[0][dataset_index]
            self._qr_factors[dataset_index] = np.linalg.qr(
                np.hstack([np.ones((self.n, intercept_count)), z])
            )
        q, r = self._qr_factors[dataset_index]
        downdate = np.eye(len(r)) - q[start : start + fold_size].T @ q[start : start + fold_size]
        if np.linalg.eigvalsh(downdate)[0] < MIN_DOWNDATE_FRACTION:
            return None
        return (np.linalg.cholesky(downdate).T @ r)[intercept_count:, intercept_count:]


def _compute_gram_and_sums(z: Array) -> tuple[Array, Array]:
    return z.mT @ z, np.ones(z.shape[-2]) @ z


def _compute_squares_and_sums(z: Array) -> tuple[Array, Array]:
    return np.einsum("...ij,...ij->...j", z, z), np.ones(z.shape[-2]) @ z


def _compute_outer_products(u: Array, v: Array) -> Array:
    return np.einsum("...i,...j->...ij", u, v)


def _merge_leading_axes(values: Array) -> Array:
    return values.reshape(-1, *values.shape[2:])
