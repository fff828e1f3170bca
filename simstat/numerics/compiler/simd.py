"""SIMD vectors of eight doubles for Numba code.

An auto-vectorised loop spends more on its prologue and remainder than on a hundred products.
Explicit vectors also fix the summation order on every processor and at every address.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir  # type: ignore[import-untyped, unused-ignore]
from numba.core import cgutils, types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numba.np.arrayobj import populate_array

from simstat.core.cell import Array

LANE_COUNT = 8


def pad_length(length: int) -> int:
    """Round `length` up to a multiple of `LANE_COUNT`."""
    return -(-length // LANE_COUNT) * LANE_COUNT


def allocate_aligned(
    row_count: int, length: int, allocate: Callable[[int], Array] = np.zeros
) -> Array:
    """Allocate (`row_count`, padded `length`) doubles, aligned to cache lines."""
    element_count = row_count * pad_length(length)
    buffer = allocate(element_count + LANE_COUNT)
    start = -buffer.ctypes.data // 8 % LANE_COUNT
    return buffer[start : start + element_count].reshape(row_count, pad_length(length))


class _SimdType(types.Type):
    pass


_SIMD_TYPE, _LLVM_VECTOR = _SimdType("pack"), ir.VectorType(ir.DoubleType(), LANE_COUNT)
register_model(_SimdType)(
    lambda manager, numba_type: models.PrimitiveModel(manager, numba_type, _LLVM_VECTOR)
)


def emit_shuffle(builder: Any, vector: Any, indices: Sequence[int]) -> Any:
    """Emit IR for the vector made of the lanes of `vector` at `indices`."""
    mask = ir.Constant(ir.VectorType(ir.IntType(32), len(indices)), list(indices))
    return builder.shuffle_vector(vector, vector, mask)


def emit_pairwise_sum(builder: Any, vector: Any, add: Callable[[Any, Any], Any]) -> Any:
    """Emit IR that sums the lanes of `vector` by repeated halving, using `add`."""
    while half := vector.type.count // 2:
        low, high = range(half), range(half, 2 * half)
        vector = add(emit_shuffle(builder, vector, low), emit_shuffle(builder, vector, high))
    return builder.extract_element(vector, cgutils.int32_t(0))


def _define_view_vectors(_: Any, array_type: Any) -> Any:
    """Define a view of a contiguous float64 array as its full SIMD vectors."""
    view_type = types.Array(_SIMD_TYPE, 1, "C", aligned=False)

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        source = context.make_array(array_type)(context, builder, arguments[0])
        element_count, item_size = source.nitems, source.nitems.type(8 * LANE_COUNT)
        vector_count = builder.udiv(element_count, element_count.type(LANE_COUNT))
        return populate_array(
            context.make_array(view_type)(context, builder),
            builder.bitcast(source.data, _LLVM_VECTOR.as_pointer()),
            [vector_count], [item_size], item_size, None,
        )._getvalue()  # fmt: skip

    return (view_type(array_type), generate_code) if array_type == types.float64[::1] else None


def _define_broadcast_scalar(_: Any, value: Any) -> Any:
    """Define the vector with `value` in every lane."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = builder.insert_element(_LLVM_VECTOR(None), arguments[0], cgutils.int32_t(0))
        return emit_shuffle(builder, first, [0] * LANE_COUNT)

    return _SIMD_TYPE(types.float64), generate_code


def _define_sum_lanes(_: Any, vector: Any) -> Any:
    """Define the pairwise sum of the lanes of `vector`."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return emit_pairwise_sum(builder, arguments[0], builder.fadd)

    return types.float64(_SIMD_TYPE), generate_code


def _define_abs_lanes(_: Any, vector: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        is_positive = builder.fcmp_ordered(">", arguments[0], _LLVM_VECTOR(None))
        return builder.select(is_positive, arguments[0], builder.fneg(arguments[0]))

    return _SIMD_TYPE(_SIMD_TYPE), generate_code


def _define_compare_greater(_: Any, left: Any, right: Any) -> Any:
    """Define the integer mask whose bit i is set if left[i] > right[i]."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered(">", *arguments), ir.IntType(LANE_COUNT))
        return builder.zext(bits, ir.IntType(64))

    return types.int64(_SIMD_TYPE, _SIMD_TYPE), generate_code


def _define_select_lanes(_: Any, bits: Any, if_set: Any, if_clear: Any) -> Any:
    """Define the vector with lane i from `if_set` if bit i is set, else from `if_clear`."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        low_bits = builder.trunc(arguments[0], ir.IntType(LANE_COUNT))
        mask = builder.bitcast(low_bits, ir.VectorType(ir.IntType(1), LANE_COUNT))
        return builder.select(mask, *arguments[1:])

    return _SIMD_TYPE(types.int64, _SIMD_TYPE, _SIMD_TYPE), generate_code


def _register_operator(function: Any, instruction: str) -> None:
    type_callable(function)(lambda _: lambda a, b: _SIMD_TYPE if a == b == _SIMD_TYPE else None)
    lower_builtin(function, _SimdType, _SimdType)(
        lambda context, builder, signature, arguments: getattr(builder, instruction)(*arguments)
    )


for _function, _instruction in {
    operator.add: "fadd", operator.iadd: "fadd", operator.sub: "fsub", operator.mul: "fmul",
    operator.truediv: "fdiv",
}.items():  # fmt: skip
    _register_operator(_function, _instruction)

view_vectors: Any = intrinsic(_define_view_vectors)
broadcast_scalar: Any = intrinsic(_define_broadcast_scalar)
sum_lanes: Any = intrinsic(_define_sum_lanes)
abs_lanes: Any = intrinsic(_define_abs_lanes)
compare_greater: Any = intrinsic(_define_compare_greater)
select_lanes: Any = intrinsic(_define_select_lanes)
