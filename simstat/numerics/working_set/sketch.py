"""Unit vectors quantised to 16-bit integers, for approximate products at 1/4 of the memory.

Each entry is truncated towards 0 by less than one unit. So the product of two sketches of n
entries cannot overflow, and is within 2√n/`SKETCH_SCALE` of the cosine between the vectors.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir  # type: ignore[import-untyped, unused-ignore]
from numba.core import cgutils, types
from numba.extending import intrinsic

from simstat.core.cell import Array
from simstat.numerics.compiler.simd import allocate_aligned, emit_pairwise_sum, emit_shuffle
from simstat.numerics.compiler.size_pipeline import jit_optimize_size
from simstat.numerics.kernels import jit_kernel

SKETCH_SCALE = 32_000
_INT_LANE_COUNT = 32  # 16-bit integers per cache line


def allocate_sketches(count: int, n: int) -> Array:
    """Allocate `count` sketches of length `n`, zero-padded to full cache lines."""
    return allocate_aligned(count, -(-n // 4)).view(np.int16)


@jit_kernel
def compute_sketch(vector: Array, norm: float, out: Array) -> None:
    """Quantise `vector` / `norm` into `out`. A zero vector gives a zero sketch."""
    scale = SKETCH_SCALE / norm if norm > 0.0 else 0.0
    for i in range(len(vector)):
        out[i] = np.int32(vector[i] * scale)


@jit_optimize_size
def compute_cosine_bounds(
    sketches: Array, rows: Array, row_count: int, other: Array, out: Array
) -> None:
    """Write upper bounds of |cos| between sketches[rows[:row_count]] and `other` to `out`."""
    error_bound = 2.01 * math.sqrt(len(other)) / SKETCH_SCALE
    for k in range(row_count):
        out[k] = (
            abs(_compute_int_dot(sketches[rows[k]], other)) * (1 / SKETCH_SCALE**2) + error_bound
        )


def _define_int_dot(_: Any, left: Any, right: Any) -> Any:
    """Define an int16 dot product that adds adjacent products, as one instruction does."""
    int16_vector, int32_vector = (
        ir.VectorType(ir.IntType(bits), _INT_LANE_COUNT) for bits in (16, 32)
    )

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        arrays = [context.make_array(left)(context, builder, operand) for operand in arguments]
        pointers = [builder.bitcast(operand.data, int16_vector.as_pointer()) for operand in arrays]
        sums = cgutils.alloca_once_value(
            builder, ir.VectorType(int32_vector.element, _INT_LANE_COUNT // 2)(None)
        )
        element_count = arrays[1].nitems
        with cgutils.for_range(
            builder, builder.udiv(element_count, element_count.type(_INT_LANE_COUNT))
        ) as loop:
            vectors = (
                builder.load(builder.gep(pointer, [loop.index]), align=2) for pointer in pointers
            )
            products = builder.mul(*(builder.sext(vector, int32_vector) for vector in vectors))
            even, odd = (
                emit_shuffle(builder, products, range(i, _INT_LANE_COUNT, 2)) for i in (0, 1)
            )
            builder.store(builder.add(builder.load(sums), builder.add(even, odd)), sums)
        return emit_pairwise_sum(builder, builder.load(sums), builder.add)

    return types.int32(left, right), generate_code


_compute_int_dot: Any = intrinsic(_define_int_dot)
