"""Exact best subsets of each size, by branch and bound (Gatu and Kontoghiorghes, 2006).

A node is an ordered list of columns with the triangular factor of [X y], which gives the RSS
of each prefix. Its first columns are fixed. Child j drops the free column at position j, and
fixes those before it. No subset below a node fits better than all the node's columns, so a
subtree is skipped if that RSS is no better than the best known at its smallest size.

The row of a dependent column is kept at exactly 0, so the RSS is right at any rank.
"""

import numpy as np

from simstat.core.cell import Array
from simstat.numerics.compiler.jit import jit
from simstat.numerics.kernels import ZERO, jit_kernel
from simstat.numerics.subsets.least_squares import DEPENDENCE_TOLERANCE

# Sorting a node's free columns prunes more, which pays only in the largest subtrees.
MIN_SORTED_COLUMNS = 12
MAX_SORTED_DEPTH = 3


def select_best_subsets(rows: Array, sizes: Array) -> Array:
    """Return masks (B, L, p) of the subsets of `sizes` columns with the least RSS.

    `rows` is [X y], (B, m, p + 1), or any factor with the same XᵀX and Xᵀy.
    """
    masks = np.zeros((len(rows), sizes.max() + 1, rows.shape[2] - 1), bool)
    tolerances = DEPENDENCE_TOLERANCE * np.linalg.norm(rows, axis=1)
    _search_kernel(np.ascontiguousarray(rows, float), tolerances, masks)
    return masks[:, sizes]


@jit_kernel
def _insert_row(
    source: Array, shift: int, target: Array, row: Array, tolerances: Array, start: int, stop: int
) -> float:
    """Rotate `row` into a triangular factor, and return the increase in the RSS.

    The new factor is `target`, over the positions `start` to `stop`, where the response is at
    `stop`. The old one is `source`, at those positions plus `shift`, as are `tolerances`.
    """
    offset, end = np.uint64(shift), np.uint64(stop + 1)
    for i in range(np.uint64(start), np.uint64(stop)):
        source_row, target_row = source[i + offset], target[i]
        pivot, entry = source_row[i + offset], row[i]
        cos, sin = 1.0, 0.0
        if pivot != 0 or abs(entry) > tolerances[i + offset]:
            inverse_norm = 1 / np.sqrt(pivot * pivot + entry * entry)
            cos, sin = pivot * inverse_norm, entry * inverse_norm
        for c in range(i, end):
            upper, lower = source_row[c + offset], row[c]
            target_row[c], row[c] = cos * upper + sin * lower, cos * lower - sin * upper
    return row[stop] ** 2


@jit_kernel
def _drop_column(
    factor: Array, child: Array, row: Array, tolerances: Array, position: int, count: int
) -> float:
    """Write to `child` the `factor` of `count` columns without the one at `position`.

    Only the rows from `position` are written. Return the increase in the RSS.
    """
    for c in range(position, count):
        row[c] = factor[position, c + 1]
    return _insert_row(factor, ZERO + 1, child, row, tolerances, position, count - 1)


@jit_kernel
def _sort_free_columns(
    factor: Array, columns: Array, tolerances: Array, start: int, count: int, scratch: Array,
    row: Array, losses: Array, order: Array,
) -> None:  # fmt: skip
    """Sort the columns from `start` by the increase in RSS without each, largest first."""
    for j in range(start, count):
        loss, i = _drop_column(factor, scratch, row, tolerances, j, count), j
        while i > start and losses[i - 1] < loss:
            losses[i], order[i] = losses[i - 1], order[i - 1]
            i -= 1
        losses[i], order[i] = loss, j
    order[count] = count
    for i in range(start, count):
        for c in range(start, count + 1):
            scratch[i, c] = factor[i, order[c]] if order[c] >= i else 0.0
        row[i] = tolerances[order[i]]
    for i in range(start, count):
        tolerances[i], order[i] = row[i], columns[order[i]]
    for i in range(start, count):
        columns[i] = order[i]
        for c in range(i, count + 1):
            factor[i, c] = 0.0
    for i in range(start, count):
        _insert_row(factor, ZERO, factor, scratch[i], tolerances, start, count)


@jit_kernel
def _record_prefixes(
    factor: Array, columns: Array, rss: float, start: int, count: int, best_rss: Array, masks: Array
) -> None:
    """Record each prefix longer than `start` that beats the `best_rss` of its size."""
    for size in range(count, start, -1):
        if size < len(masks) and rss < best_rss[size]:
            best_rss[size] = rss
            for c in range(masks.shape[1]):
                masks[size, c] = False
            for i in range(size):
                masks[size, columns[i]] = True
        rss += factor[size - 1, count] ** 2


@jit()
def _search_kernel(problems: Array, column_tolerances: Array, masks: Array) -> None:
    """Search depth first. The node at `depth` has p − `depth` columns."""
    max_size, p = masks.shape[1] - 1, masks.shape[2]
    factors, tolerances = np.empty((p + 1, p + 1, p + 1)), np.empty((p, p))
    columns, rss, best_rss = np.empty((p, p), np.int64), np.empty(p), np.empty(max_size + 1)
    fixed_counts, positions = np.empty(p, np.int64), np.empty(p, np.int64)
    row, losses, order = np.empty(p + 1), np.empty(p), np.empty(p + 1, np.int64)
    for b in range(len(problems)):
        factors[0, :, :], best_rss[:] = 0.0, np.inf
        for c in range(p):
            columns[0, c], tolerances[0, c] = c, column_tolerances[b, c]
        for i in range(problems.shape[1]):
            for c in range(p + 1):
                row[c] = problems[b, i, c]
            _insert_row(factors[0], ZERO, factors[0], row, tolerances[0], ZERO, p)
        # The RSS of all columns is common to all subsets, so it is omitted.
        depth, rss[0], fixed_counts[0], is_new_node = 0, 0.0, 0, True
        while depth >= 0:
            factor, start, count = factors[depth], fixed_counts[depth], p - depth
            if is_new_node:
                is_shallow = depth < min(p // MIN_SORTED_COLUMNS, MAX_SORTED_DEPTH)
                if depth == 0 or (is_shallow and count - start >= MIN_SORTED_COLUMNS):
                    _sort_free_columns(
                        factor, columns[depth], tolerances[depth], start, count, factors[p], row,
                        losses, order,
                    )  # fmt: skip
                _record_prefixes(
                    factor, columns[depth], rss[depth], start, count, best_rss, masks[b]
                )
                # Small subtrees come first: they have good subsets, which tighten the bounds.
                positions[depth], is_new_node = min(count - 1, max_size), False
            positions[depth] -= 1
            j = positions[depth]
            if j < start:
                depth -= 1
            elif rss[depth] < best_rss[j + 1]:
                increase = _drop_column(
                    factor, factors[depth + 1], row, tolerances[depth], j, count
                )
                if rss[depth] + increase < best_rss[j + 1]:
                    for c in range(count - 1):
                        columns[depth + 1, c] = columns[depth, c + (c >= j)]
                        tolerances[depth + 1, c] = tolerances[depth, c + (c >= j)]
                    rss[depth + 1], fixed_counts[depth + 1] = rss[depth] + increase, j
                    depth, is_new_node = depth + 1, True
