"""Exact XᵀX at BLAS speed.

A column of doubles is a column of integers times a power of two. The integers are split into
digits short enough that their products, summed over a chunk of rows, are exact in a double.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from simstat.core.cell import Array

CHUNK_SIZE = 4096  # rows; with digits of 20 bits a sum of products stays under 2⁵²


def compute_integer_gram(
    x: Array, y: Array, terms: Sequence[tuple[int, int]]
) -> tuple[Array, list[int]]:
    """Return Python integers N and exponents u with (ZᵀZ)ⱼₖ = Nⱼₖ 2^(uⱼ + uₖ).

    Z has the exact column x[:, column] ** power for each of `terms`, followed by `y`.
    """
    terms = [*terms, (x.shape[1], 1)]
    digit_bits = min(20, (62 - len(y).bit_length()) // 2)  # the sum over chunks must fit an int64
    exponents, digit_counts = _measure_digit_ranges(x, y, digit_bits)
    lengths = [max(1, power * int(digit_counts[column])) for column, power in terms]
    sums = np.zeros((sum(lengths), sum(lengths)), np.int64)
    for chunk in _iter_chunks(x, y):
        columns = _split_into_digits(chunk, exponents, digit_counts, digit_bits)
        digits = np.concatenate(list(_iter_term_digits(columns, terms, digit_bits)))
        sums += (digits @ digits.T).astype(np.int64)
    shifts = np.array(
        [digit_bits * position for length in lengths for position in range(length)], object
    )
    starts = np.cumsum([0, *lengths[:-1]])
    rows = (
        (sums[start : start + length].astype(object) << shifts[start : start + length, None]).sum(0)
        for start, length in zip(starts, lengths, strict=True)
    )
    gram = np.array([np.add.reduceat(row << shifts, starts) for row in rows])
    return gram, [power * int(exponents[column]) for column, power in terms]


def _iter_chunks(x: Array, y: Array) -> Iterator[Array]:
    """Yield newly allocated (columns, rows) chunks, with `y` as the last column."""
    for start in range(0, len(y), CHUNK_SIZE):
        rows = slice(start, start + CHUNK_SIZE)
        chunk = np.empty((x.shape[1] + 1, len(y[rows])))
        chunk[:-1], chunk[-1] = x[rows].T, y[rows]
        yield chunk


def _measure_digit_ranges(x: Array, y: Array, digit_bits: int) -> tuple[Array, Array]:
    """Return each column's exponent of its lowest set bit, and its digit count."""
    lowest_bits, max_magnitudes = np.full(x.shape[1] + 1, np.inf), np.zeros(x.shape[1] + 1)
    for chunk in _iter_chunks(x, y):
        magnitudes = np.abs(chunk)
        bit_patterns = magnitudes.view(np.int64)
        # Clearing the lowest set bit of the mantissa subtracts that bit's value. A power of two has
        # no such bit, and is its own lowest bit.
        cleared = np.where(bit_patterns << 12, bit_patterns & (bit_patterns - 1), 0).view(float)
        lowest_bits = np.minimum(
            lowest_bits, (magnitudes - cleared).min(axis=1, where=magnitudes > 0, initial=np.inf)
        )
        max_magnitudes = np.maximum(max_magnitudes, magnitudes.max(axis=1))
    exponents = np.frexp(np.where(max_magnitudes > 0, lowest_bits, 1.0))[1] - 1
    return exponents, np.maximum(1, -((exponents - np.frexp(max_magnitudes)[1]) // digit_bits))


def _split_into_digits(
    chunk: Array, base_exponents: Array, digit_counts: Array, digit_bits: int
) -> list[Array]:
    """Return each column as (digits, rows), least significant first. Overwrite `chunk`."""
    starts = np.cumsum(digit_counts) - digit_counts
    digits = np.empty((digit_counts.sum(), chunk.shape[1]))
    for position in reversed(range(digit_counts.max())):
        column_indices = np.flatnonzero(digit_counts > position)
        exponents = base_exponents[column_indices, None] + digit_bits * position
        digit = np.trunc(np.ldexp(chunk[column_indices], -exponents))
        chunk[column_indices] -= np.ldexp(digit, exponents)
        digits[starts[column_indices] + position] = digit
    return [
        digits[start : start + count] for start, count in zip(starts, digit_counts, strict=True)
    ]


def _iter_term_digits(
    columns: list[Array], terms: Sequence[tuple[int, int]], digit_bits: int
) -> Iterator[Array]:
    cached_powers = [[np.ones((1, digits.shape[1])), digits] for digits in columns]
    for column, power in terms:
        while len(cached_powers[column]) <= power:
            cached_powers[column].append(
                _multiply_digits(cached_powers[column][-1], columns[column], digit_bits)
            )
        yield cached_powers[column][power]


def _multiply_digits(a: Array, b: Array, digit_bits: int) -> Array:
    """Multiply by long multiplication. All digits share one sign, so no borrow occurs."""
    product = np.zeros((len(a) + len(b), a.shape[1]))
    for position, digit in enumerate(b):
        product[position : position + len(a)] += a * digit
    for position in range(len(product) - 1):
        carry = np.trunc(product[position] * 2.0**-digit_bits)
        product[position] -= carry * 2.0**digit_bits
        product[position + 1] += carry
    return product
