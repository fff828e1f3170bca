"""A user's response and predictors as arrays, their design matrices, and the test split."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from simstat.core.cell import Array
from simstat.data.groups import draw_test_groups

_MAX_VARIANCE_INFLATION = 100  # above this, the other columns explain 99% of a column
_MAX_COLLINEARITY_COLUMNS = 2_000
_CHUNK_ROWS = 4_096


class Term(NamedTuple):
    """A column of the design matrix: `x[:, column] ** power`."""

    name: str  # area, area^2, famhist=Present
    column: int
    power: int


@dataclass(frozen=True, eq=False)
class Design:
    """A design matrix whose columns span the terms of a table."""

    x: Array  # (rows, terms)
    names: list[str]
    power_transform: Array | None = None  # maps (intercept, weights) of x to those of raw powers


@dataclass(frozen=True, eq=False)
class Dataset:
    """Finite float64 values, with no missing value and no intercept column."""

    x: Array  # (n, q), C order: untransformed numeric predictors, and 0/1 indicators
    y: Array  # (n,): numbers, or 0 and 1 for classes
    names: tuple[str, ...]  # of the q columns
    # False for a column of at most two values, whose powers are redundant.
    has_powers: tuple[bool, ...]
    classes: tuple[str, str] | None = None  # the labels of 0 and 1
    fold_codes: Array | None = None  # (n,) int64 group code from `fold_column`; -1 in test rows
    is_test: Array | None = None  # (n,) bool from `test_column`

    def list_terms(self, degree: int = 1) -> list[Term]:
        """Return the terms up to `degree`, ordered by column and then by power."""
        return [
            Term(name if power == 1 else f"{name}^{power}", column, power)
            for column, name in enumerate(self.names)
            for power in range(1, 1 + (degree if self.has_powers[column] else 1))
        ]

    def build_design_matrix(self, degree: int = 1) -> Array:
        """Return the (n, terms) matrix of raw powers; `x` itself if there are no powers."""
        terms = self.list_terms(degree)
        if len(terms) == len(self.names):
            return self.x
        design = np.empty((len(self.y), len(terms)))
        for j, term in enumerate(terms):
            design[:, j] = self.x[:, term.column] ** term.power
        return design

    def build_centred_design(self, degree: int, train: Array, intercept: bool) -> Design:
        """Return powers of each column minus its mean over the rows `train`.

        A penalty on raw powers would depend on each column's origin. Without an intercept,
        the model itself depends on it, so the raw powers are returned.
        """
        if not intercept or len(self.list_terms(degree)) == len(self.names):
            return Design(
                self.build_design_matrix(degree), [term.name for term in self.list_terms(degree)]
            )
        means = self.x[train].mean(axis=0)

        def evaluate_centred_power(column: int, power: int) -> tuple[Array, Array]:
            values = (self.x[:, column] - means[column]) ** power
            return values, Polynomial.fromroots([means[column]] * power).coef

        return self._build_design_in_basis(degree, evaluate_centred_power)

    def build_chebyshev_design(self, degree: int, intercept: bool) -> Design:
        """Return a Chebyshev basis, for fits that are invariant to the basis.

        High raw powers become collinear through rounding before they reach a solver.
        """

        def evaluate_chebyshev(column: int, power: int) -> tuple[Array, Array]:
            x = self.x[:, column]
            basis = Chebyshev.basis(power if intercept else power - 1, domain=[x.min(), x.max()])
            coefficients = basis.convert(kind=Polynomial).coef
            # Without an intercept, no column may have a constant term, so each is x times a
            # polynomial.
            return (
                (basis(x), coefficients)
                if intercept
                else (x * basis(x), np.append(0.0, coefficients))
            )

        return self._build_design_in_basis(degree, evaluate_chebyshev)

    def _build_design_in_basis(
        self, degree: int, evaluate_basis: Callable[[int, int], tuple[Array, Array]]
    ) -> Design:
        """Return the design in the polynomial basis that `evaluate_basis` defines.

        `evaluate_basis(column, power)` returns values, and coefficients from power 0.
        """
        terms = self.list_terms(degree)
        # Column j + 1 of `basis_change` has the coefficients of term j; index 0 is the intercept.
        x, basis_change = np.empty((len(self.y), len(terms))), np.eye(len(terms) + 1)
        for j, (_, column, power) in enumerate(terms):
            if self.has_powers[column]:
                x[:, j], coefficients = evaluate_basis(column, power)
                indices = [0, *range(j + 2 - power, j + 2)]
                basis_change[j + 1, j + 1] = 0.0
                basis_change[indices[: len(coefficients)], j + 1] = coefficients
            else:
                x[:, j] = self.x[:, column]
        return Design(x, [term.name for term in terms], basis_change)

    def find_collinear_names(self) -> list[str]:
        """Return the columns whose variance inflation factor exceeds 100.

        The result is empty if there are fewer rows than columns, or too many columns to test.
        """
        indices = np.flatnonzero(np.ptp(self.x, axis=0))
        if not 1 < len(indices) < min(len(self.y), _MAX_COLLINEARITY_COLUMNS):
            return []
        means, ranges = self.x.mean(axis=0)[indices], np.ptp(self.x, axis=0)[indices]
        gram = np.zeros((len(indices), len(indices)))
        for rows in np.array_split(self.x, len(self.y) // _CHUNK_ROWS + 1):  # to avoid a copy
            scaled = (rows[:, indices] - means) / ranges
            gram += scaled.T @ scaled
        norms = np.sqrt(gram.diagonal())
        precision = np.linalg.inv(gram / np.outer(norms, norms) + 1e-10 * np.eye(len(norms)))
        return [self.names[j] for j in indices[precision.diagonal() > _MAX_VARIANCE_INFLATION]]

    def list_strata(self) -> list[Array]:
        """Return the row indices of each class, or of all rows for a numeric response."""
        if self.classes is None:
            return [np.arange(len(self.y))]
        return [np.flatnonzero(self.y == code) for code in (0, 1)]

    def count_group_rows(self) -> Array:
        """Return the row counts of the `fold_codes` groups, of shape (groups, strata)."""
        assert self.fold_codes is not None
        by_stratum = (self.fold_codes[rows] for rows in self.list_strata())
        group_count = self.fold_codes.max() + 1
        return np.transpose([np.bincount(g[g >= 0], minlength=group_count) for g in by_stratum])

    def split_rows(self, rng: np.random.Generator, fraction: float) -> tuple[Array, Array]:
        """Return the sorted indices of the training rows and of the test rows.

        `test_column` is used if there is one. Otherwise `fraction` of the groups of
        `fold_column` is drawn, or without groups `fraction` of each class.
        """
        is_test = self.is_test
        if is_test is None and self.fold_codes is not None:
            is_test = draw_test_groups(self.count_group_rows(), rng, fraction)[self.fold_codes]
        elif is_test is None:
            is_test = np.zeros(len(self.y), bool)
            strata = self.list_strata()
            for rows, count in zip(
                strata, count_test_rows([*map(len, strata)], fraction), strict=True
            ):
                is_test[rng.choice(rows, count, replace=False)] = True
        return np.flatnonzero(~is_test), np.flatnonzero(is_test)


def count_test_rows(sizes: Sequence[int], fraction: float) -> list[int]:
    """Return `fraction` of each stratum's size, rounded, leaving at least one training row."""
    return [min(int(fraction * size + 0.5), size - 1) for size in sizes]
