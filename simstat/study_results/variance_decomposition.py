"""Variance decomposition: each term's share of a measure's variation between cells.

With v the cells' mean MCSE², a term's share is max(0, SS − df·v)/(total SS − (cells − 1)v),
or 1 if that is less.
A term is a factor or a pair of factors, and its SS is what it adds to all terms that do not
contain it (type II). In a full factorial design this is the usual analysis of variance.
"""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
import pandas as pd

from simstat.core.cell import Array
from simstat.study_results.row_groups import compute_group_ids

_SIGNIFICANCE_LEVEL = 0.01  # the probability of reporting shares when the cells do not differ
_ROUNDING_TOLERANCE = 1e-9
_MAX_DESIGN_COLUMNS = 3000  # for an incomplete design; the cost is cubic in this number

Term = tuple[int, ...]


def decompose_variance(
    table: pd.DataFrame, factors: Sequence[str], method_columns: Sequence[str]
) -> pd.DataFrame:
    """Return the rows of tables/<study>.effects.csv; empty unless two factors vary."""
    factors = [name for name in factors if table[name].nunique(dropna=False) > 1]
    has_several_estimands = "estimand" in table and table["estimand"].nunique(dropna=False) > 1
    key_columns = (
        [*method_columns, "estimand", "measure"]
        if has_several_estimands
        else [*method_columns, "measure"]
    )
    if len(factors) < 2:
        return pd.DataFrame(columns=[*key_columns, "term", "share"])
    codes = np.column_stack([table[name].factorize(use_na_sentinel=False)[0] for name in factors])
    terms = [term for order in (1, 2) for term in combinations(range(len(factors)), order)]
    group_ids = compute_group_ids(table, key_columns).to_numpy()
    y, v = (
        table["estimate"].to_numpy(float),
        table["mcse"].where(table["replications"] > 1).to_numpy(float) ** 2,
    )
    # Measures that have the same cells share one design, and so one factorisation.
    designs: dict[bytes, list[Array]] = {}
    for rows in pd.Series(group_ids).groupby(group_ids).indices.values():
        if len(rows := rows[np.isfinite(y[rows] + v[rows])]) > 1:
            designs.setdefault(codes[rows].tobytes(), []).append(rows)
    shares = np.full((group_ids.max() + 1, len(terms)), np.nan)
    for members in designs.values():
        rows = np.column_stack(members)
        shares[group_ids[rows[0]]] = _compute_shares(
            codes[rows[:, 0]], terms, y[rows], v[rows].mean(axis=0)
        )
    labels = table.loc[~pd.Series(group_ids, table.index).duplicated(), key_columns]
    term_names = [":".join(factors[j] for j in term) for term in terms]
    term_rows = labels.loc[labels.index.repeat(len(terms))].reset_index(drop=True)
    return term_rows.assign(term=term_names * len(labels), share=shares.ravel())


@np.errstate(all="ignore")
def _compute_shares(codes: Array, terms: Sequence[Term], y: Array, noise_variance: Array) -> Array:
    """Return shares of shape (measures, terms), from `y` of shape (cells, measures).

    A share is NaN if the term is not estimable or the variation does not exceed the noise.
    """
    from scipy.special import chdtri

    codes = np.column_stack([np.unique(column, return_inverse=True)[1] for column in codes.T])
    magnitude, y = np.abs(y).max(axis=0), y - y.mean(axis=0)
    total_ss = (y**2).sum(axis=0)
    is_full_factorial = len(y) == np.prod(codes.max(axis=0) + 1.0)
    term_ss, df = (_compute_factorial_ss if is_full_factorial else _compute_incomplete_ss)(
        codes, terms, y
    )
    shares = np.maximum(0, term_ss - df[:, None] * noise_variance) / (
        total_ss - (len(y) - 1) * noise_variance
    )
    is_significant = (
        total_ss
        > noise_variance * chdtri(len(y) - 1, _SIGNIFICANCE_LEVEL)
        + len(y) * (_ROUNDING_TOLERANCE * magnitude) ** 2
    )
    return np.where(is_significant & (df[:, None] > 0), np.minimum(shares, 1), np.nan).T


def _encode_term_levels(codes: Array, term: Term) -> Array:
    """Return, for each cell, the index of its combination of the levels of `term`."""
    return np.unique(codes[:, term], axis=0, return_inverse=True)[1].ravel()


def _compute_factorial_ss(codes: Array, terms: Sequence[Term], y: Array) -> tuple[Array, Array]:
    """Return each term's SS and df from means, as a full factorial design is orthogonal."""
    between_ss = {
        term: (pd.DataFrame(y).groupby(_encode_term_levels(codes, term)).transform("mean") ** 2)
        .sum()
        .to_numpy()
        for term in terms
    }
    term_ss = [between_ss[t] - sum(between_ss[j,] for j in t if len(t) > 1) for t in terms]
    return np.array(term_ss), np.array([codes.max(axis=0)[list(t)].prod() for t in terms])


def _compute_incomplete_ss(codes: Array, terms: Sequence[Term], y: Array) -> tuple[Array, Array]:
    """Return each term's SS and df by least squares on indicators, via their Gram matrix."""
    from scipy.sparse import csr_array, hstack

    cell_indices = np.arange(len(y))
    blocks = [
        csr_array((np.ones(len(y)), (cell_indices, _encode_term_levels(codes, term))))
        for term in terms
    ]
    column_terms = np.repeat(np.arange(len(terms)), [block.shape[1] for block in blocks])
    if len(column_terms) > _MAX_DESIGN_COLUMNS:
        return np.full((len(terms), y.shape[1]), np.nan), np.zeros(len(terms))
    x = hstack(blocks)
    gram, moments = (x.T @ x).toarray(), x.T @ y

    def fit_terms(term_indices: Sequence[int]) -> tuple[Array, int]:
        columns = np.isin(column_terms, term_indices)
        eigenvalues, eigenvectors = np.linalg.eigh(gram[np.ix_(columns, columns)])
        is_nonzero = eigenvalues > 1e-10 * eigenvalues[-1]
        scores = eigenvectors[:, is_nonzero].T @ moments[columns]
        return (scores**2 / eigenvalues[is_nonzero, None]).sum(axis=0), int(is_nonzero.sum())

    term_ss, df = [], []
    for i, term in enumerate(terms):
        other_terms = [k for k, other in enumerate(terms) if not set(term) <= set(other)]
        (reduced_ss, reduced_rank), (full_ss, full_rank) = (
            fit_terms(other_terms),
            fit_terms([*other_terms, i]),
        )
        term_ss.append(full_ss - reduced_ss)
        df.append(full_rank - reduced_rank)
    return np.array(term_ss), np.array(df)
