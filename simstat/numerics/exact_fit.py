"""Least squares with no rounding error: exact normal equations, solved in ball arithmetic.

A ball is a number with a proven error bound. The precision doubles until every ball is
narrow, so the condition number affects only the run time. If the columns are linearly
dependent, the minimum-norm solution is returned.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
from flint import arb, arb_mat, ctx, fmpz_mat, nmod_mat

from simstat.core.cell import Array
from simstat.numerics.integer_gram import compute_integer_gram

RESULT_BITS = 110  # more precision than two doubles hold
ZERO_TOLERANCE = 2.0**-200  # a ball around 0 below this fraction of its scale is 0
RANK_MODULUS = 2**62 - 57  # a prime; the modular rank is exact unless it divides a minor


@dataclass(frozen=True)
class ExactFit:
    """The exact least-squares fit of p terms, with its statistics."""

    w: Array  # (2, p): the nearest doubles and their remainders
    se: Array  # (p,); NaN with no residual degree of freedom, or if wⱼ is not identifiable
    residual_sd: float
    coefficient_scales: Array  # (p,): ‖y‖/‖xⱼ‖, the coefficient that gives term j the norm of y
    dependent_terms: list[int]  # indices of linear combinations of earlier terms
    condition_number: float  # of the independent terms, scaled to unit norm


def compute_exact_solution(x: Array, y: Array) -> Array:
    """Return the solution for `x` (n, p) and `y` (n,) as a double-double, (2, p)."""
    equations = _NormalEquations(x, y, [(j, 1) for j in range(x.shape[1])])
    return _to_double_double(equations.solve_adaptively(with_statistics=False)[0], equations.scales)


def compute_exact_fit(x: Array, y: Array, terms: Sequence[tuple[int, int]]) -> ExactFit:
    """Fit `y` to the `terms` x[:, column] ** power, computing the powers exactly."""
    equations = _NormalEquations(x, y, terms)
    w, rss, inverse = equations.solve_adaptively(with_statistics=True)
    basis, gram, scales = equations.basis, equations.gram, equations.scales
    sd = (rss / (len(y) - len(basis))).sqrt() if len(y) > len(basis) else arb.nan()
    se = np.full(len(terms), np.nan)
    se[basis] = np.sqrt(inverse.diagonal()) * scales[basis] * sd
    se[equations.unidentified_terms] = np.nan
    norms = np.sqrt(gram.diagonal())
    norm_products = np.outer(norms[basis], norms[basis])
    return ExactFit(
        _to_double_double(w, scales),
        se,
        float(sd * equations.y_unit),
        (scales * norms[-1:] / norms[:-1]).astype(float),
        sorted({*range(len(terms))} - {*basis}),
        float(
            (
                _compute_spectral_norm(gram[np.ix_(basis, basis)] / norm_products)
                * _compute_spectral_norm(inverse * norm_products)
            ).sqrt()
        ),
    )


class _NormalEquations:
    """The normal equations, with each column scaled by a power of two to integers.

    `gram` is [X y]ᵀ[X y] as an array of balls of radius 0. `scales` converts a solution back
    to the units of the data.
    """

    def __init__(self, x: Array, y: Array, terms: Sequence[tuple[int, int]]) -> None:
        integers, exponents = compute_integer_gram(x, y, terms)
        matrix, p = fmpz_mat(integers.tolist()), len(terms)
        self.gram = _to_ball_array(arb_mat(matrix))
        self.y_unit = arb((1, exponents[-1]))
        self.scales = np.fromiter(
            (arb((1, exponents[-1] - exponent)) for exponent in exponents[:-1]), object
        )
        echelon, rank = nmod_mat(matrix, RANK_MODULUS).rref()
        self.basis, self.unidentified_terms = list(range(p)), []
        if rank <= p:
            rows = [[j for j in range(p) if int(echelon[i, j])] for i in range(rank)]
            self.basis = [row[0] for row in rows if row]
            self.unidentified_terms = [row[0] for row in rows if row[1:]]

    def solve_adaptively(self, with_statistics: bool) -> tuple[Array, Any, Array]:
        """Double the precision until every ball is narrow, and return (w, RSS, (XᵀX)⁻¹).

        The last two are computed only if `with_statistics`; the inverse covers `basis`.
        """
        *squared_norms, y_squared_norm = self.gram.diagonal()
        coefficient_scales = [
            (y_squared_norm / squared_norm).sqrt() if squared_norm != 0 else squared_norm
            for squared_norm in squared_norms
        ]
        for doubling in count():
            with ctx.workprec(256 << doubling):
                w, rss, inverse = self._solve_at_current_precision(with_statistics)
                w = [
                    _round_ball(value, scale)
                    for value, scale in zip(w, coefficient_scales, strict=True)
                ]
                rss = _round_ball(rss, y_squared_norm * ZERO_TOLERANCE)
                variances = [_round_ball(value, arb(0)) for value in inverse.diagonal()]
            if all(value.is_finite() for value in (*w, rss, *variances)):
                break
        return np.fromiter(w, object), rss, inverse

    def _solve_at_current_precision(self, with_statistics: bool) -> tuple[list[Any], Any, Array]:
        basis, p = self.basis, len(self.scales)
        rss, inverse = self.gram[-1, -1] if with_statistics else arb(0), np.empty((0, 0), object)
        if not basis:
            return [arb(0)] * p, rss, inverse
        basis_gram = _to_arb_matrix(self.gram[np.ix_(basis, basis)])
        rhs = _to_arb_matrix(self.gram[basis, -1:])
        if with_statistics:
            inverted = basis_gram.inv(nonstop=True)
            w, inverse = inverted * rhs, _to_ball_array(inverted)
            rss -= (rhs.transpose() * w)[0, 0]
        if len(basis) < p:
            # In the data's own units, the solution of least norm lies in the span of XᵀX.
            span = _to_arb_matrix(self.gram[:-1, basis] / self.scales[:, None] ** 2)
            w = span * (_to_arb_matrix(self.gram[basis, :-1]) * span).solve(rhs, nonstop=True)
        elif not with_statistics:
            w = basis_gram.solve(rhs, nonstop=True)
        return w.entries(), rss, inverse


def _to_ball_array(matrix: Any) -> Array:
    return np.fromiter(matrix.entries(), object).reshape(matrix.nrows(), matrix.ncols())


def _to_arb_matrix(balls: Array) -> Any:
    return arb_mat(balls.tolist())


def _round_ball(ball: Any, scale: Any) -> Any:
    """Return the midpoint of a narrow ball, 0 if it is negligible for `scale`, or NaN."""
    if ball.rel_accuracy_bits() >= RESULT_BITS:
        return ball.mid()
    return arb(0) if ball.abs_upper() <= scale * ZERO_TOLERANCE else arb.nan()


def _to_double_double(balls: Array, scales: Array) -> Array:
    with ctx.workprec(RESULT_BITS):
        values = balls * scales
        high = values.astype(float)
        return np.array([high, (values - high).astype(float)])


def _compute_spectral_norm(balls: Array) -> Any:
    """Return the 2-norm of a positive definite matrix that may overflow doubles."""
    if not balls.size:
        return arb.nan()
    max_diagonal = max(value.mid() for value in balls.diagonal())
    return max_diagonal * float(np.linalg.eigvalsh((balls / max_diagonal).astype(float))[-1])
