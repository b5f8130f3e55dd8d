"""Numba intrinsics for short SIMD vectors, which Numba itself cannot express.

Numba vectorises long loops, but unrolls a loop over six values into six scalar operations. With
these intrinsics, the `rbf` and `sparse` benchmarks run 1.4 times as fast as with plain loops.

Arrays that are loaded from or stored to must be C-contiguous float64. Numba's cache does not
notice changes here, so touch the `compiled` modules after making one.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model


class Lanes(types.Type):
    """A SIMD vector of `width` float64 values. LLVM needs a power of 2 to keep it in registers."""

    def __init__(self, width: int) -> None:
        self.vector = ir.VectorType(ir.DoubleType(), width)
        super().__init__(f"Lanes({width})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, lanes.vector)


@intrinsic
def zeros(typing: Any, template: Any) -> Any:
    """Return a zero for each item of a tuple, whose length is known when compiling."""
    lanes = Lanes(len(template))
    return lanes(template), lambda *_: ir.Constant(lanes.vector, None)


@intrinsic
def load(typing: Any, array: Any, row: Any, column: Any, like: Any) -> Any:
    """Return as many values as `like` has, from array[row, column] on."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values), align=8)

    return like(array, types.intp, types.intp, like), emit


@intrinsic
def store(typing: Any, array: Any, row: Any, column: Any, lanes: Any) -> Any:
    """Set the values from array[row, column] on."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[3], _address(context, builder, signature, values), align=8)

    return types.void(array, types.intp, types.intp, lanes), emit


@intrinsic
def prefetch(typing: Any, array: Any, row: Any, column: Any, like: Any) -> Any:
    """Start to bring into cache what `load` would return."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = builder.bitcast(_address(context, builder, signature, values), cgutils.voidptr_t)
        # For reading, into every level of cache, as data.
        arguments = [address, *map(cgutils.int32_t, (0, 3, 1))]
        kind = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments])
        hint = builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind)
        builder.call(hint, arguments)

    return types.void(array, types.intp, types.intp, like), emit


@intrinsic
def fma(typing: Any, factor: Any, lanes: Any, total: Any) -> Any:
    """Return factor * lanes + total."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        product = builder.fmul(_repeated(builder, values[0], lanes), values[1], flags=["contract"])
        return builder.fadd(product, values[2], flags=["contract"])

    return lanes(types.float64, lanes, lanes), emit


@intrinsic
def plus_gap(typing: Any, number: Any, lanes: Any, total: Any) -> Any:
    """Return |number - lanes| + total."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind, name = ir.FunctionType(lanes.vector, [lanes.vector]), f"v{lanes.vector.count}f64"
        absolute = cgutils.get_or_insert_function(builder.module, kind, f"llvm.fabs.{name}")
        gaps = builder.fsub(_repeated(builder, values[0], lanes), values[1])
        return builder.fadd(builder.call(absolute, [gaps]), values[2])

    return lanes(types.float64, lanes, lanes), emit


def _repeated(builder: Any, number: Any, lanes: Lanes) -> Any:
    vector = ir.Constant(lanes.vector, None)
    for lane in range(lanes.vector.count):
        vector = builder.insert_element(vector, number, ir.IntType(32)(lane))
    return vector


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    (array_type, *_, lanes), (array, row, column, _) = signature.args, values
    matrix = context.make_array(array_type)(context, builder, array)
    first = cgutils.get_item_pointer(context, builder, array_type, matrix, [row, column])
    return builder.bitcast(first, lanes.vector.as_pointer())
