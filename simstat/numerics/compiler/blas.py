"""Bindings to SciPy's BLAS and LAPACK that cached Numba code can call."""

from typing import Any

from llvmlite import binding, ir  # type: ignore[import-untyped, unused-ignore]
from numba.core import cgutils, types
from numba.core.errors import TypingError
from numba.core.types.containers import StarArgTuple
from numba.extending import get_cython_function_address, intrinsic


def bind_fortran_routine(library: str, name: str) -> Any:
    """A routine of "blas" or "lapack". It takes arrays, floats and integers, with `ord` for a
    letter; scalars go by reference, and what it writes to them is lost.

    Integers are stored in 64 bits, which suits both an ILP64 and an LP64 SciPy: on little-endian
    hardware an LP64 routine reads the low 32 bits at the same address, as any routine reads a
    letter's one byte. Integer arrays have no such common layout, and are rejected."""
    symbol = f"simstat_{name}"
    binding.add_symbol(symbol, get_cython_function_address(f"scipy.linalg.cython_{library}", name))

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointers = []
        for argument_type, value in zip(
            signature.args[0], cgutils.unpack_tuple(builder, values[0]), strict=True
        ):
            if isinstance(argument_type, types.Array):
                pointer = context.make_array(argument_type)(context, builder, value).data
            else:
                target_type = (
                    types.float64 if isinstance(argument_type, types.Float) else types.int64
                )
                cast = context.cast(builder, value, argument_type, target_type)
                pointer = cgutils.alloca_once_value(builder, cast)
            pointers.append(builder.bitcast(pointer, cgutils.voidptr_t))
        function_type = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t] * len(pointers))
        builder.call(
            cgutils.get_or_insert_function(builder.module, function_type, symbol), pointers
        )

    def define_routine(_: Any, *arguments: Any) -> Any:
        if any(isinstance(getattr(kind, "dtype", None), types.Integer) for kind in arguments):
            raise TypingError(f"{name}: integer arrays depend on the integer width of SciPy's BLAS")
        return types.void(StarArgTuple.from_types(arguments)), generate_code

    return intrinsic(define_routine)
