"""A Numba pipeline that optimises for size, and named tuples passed by reference.

Both reduce the compile time of a first run: together they cut the working-set driver's
machine code to a fraction of Numba's default.
"""

# Numba has no annotations for its extension classes.
# mypy: disable-error-code="misc,untyped-decorator"

from typing import Any

from numba.core import cgutils, compiler, compiler_machinery, lowering, typed_passes, types
from numba.core.typing.templates import AttributeTemplate
from numba.extending import infer_getattr, intrinsic, lower_getattr_generic, models, register_model

from simstat.numerics.compiler.jit import jit


class _SizeLowering(lowering.Lower):
    def pre_lower(self) -> None:
        super().pre_lower()
        self.function.attributes.add("optsize")


@compiler_machinery.register_pass(mutates_CFG=True, analysis_only=False)
class _SizeLoweringPass(typed_passes.NativeLowering):
    _name = "compact_lowering"
    lowering_class = _SizeLowering


class _SizeCompiler(compiler.CompilerBase):
    def define_pipelines(self) -> list[Any]:
        manager = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        manager.passes = [
            (
                _SizeLoweringPass
                if compiler_pass is typed_passes.NativeLowering
                else compiler_pass,
                description,
            )
            for compiler_pass, description in manager.passes
        ]
        manager.finalize()
        return [manager]


# Loops are neither unrolled nor auto-vectorised. Use it for short or explicit SIMD loops.
jit_optimize_size = jit(
    fastmath={"contract"}, no_cpython_wrapper=True, _nrt=False, pipeline_class=_SizeCompiler
)


class _ReferenceType(types.Type):
    def __init__(self, target: Any) -> None:
        self.target = target
        super().__init__(f"&{target}")


@register_model(_ReferenceType)
class _ReferenceModel(models.PrimitiveModel):
    def __init__(self, manager: Any, reference_type: Any) -> None:
        super().__init__(
            manager,
            reference_type,
            manager.lookup(reference_type.target).get_value_type().as_pointer(),
        )


@infer_getattr
class _ReferenceAttributes(AttributeTemplate):
    key = _ReferenceType

    def generic_resolve(self, reference_type: Any, name: str) -> Any:
        return reference_type.target[reference_type.target.fields.index(name)]


@lower_getattr_generic(_ReferenceType)
def _lower_field_access(
    context: Any, builder: Any, reference_type: Any, pointer: Any, name: str
) -> Any:
    return builder.load(
        cgutils.gep_inbounds(builder, pointer, 0, reference_type.target.fields.index(name))
    )


def _define_make_reference(_: Any, tuple_type: Any) -> Any:
    """Define a reference to a named tuple, passed as one pointer, not 7 words per array.

    The tuple is on the stack, so the reference is valid until the creating function returns.
    """

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return cgutils.alloca_once_value(builder, arguments[0])

    return _ReferenceType(tuple_type)(tuple_type), generate_code


make_reference: Any = intrinsic(_define_make_reference)
