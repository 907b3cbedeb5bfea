"""A vector type for Numba kernels.

LLVM splits a vector of any length over the registers that the processor has, so code written with
these runs everywhere. A scalar beside a vector takes the vector's type: float32 stays float32.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable


def _has_avx512() -> bool:
    features = config.CPU_FEATURES
    if features is None:
        features = binding.get_host_cpu_features().flatten() if config.ENABLE_AVX else ""
    return "+avx512f" in features.split(",")


HAS_AVX512 = _has_avx512()
LANES = 16
"""Length of the vectors in element-wise code: one cache line of float32."""

_INT = ir.IntType(32)


class Vector(types.Type):
    """The Numba type of `lanes` values of a float type, uint32 or bool."""

    def __init__(self, dtype: types.Type, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"Vector({dtype}, {lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


def _shuffle(builder: Any, first: Any, second: Any, picks: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_INT, len(picks)), picks))


def _broadcast(context: Any, builder: Any, value: Any, kind: Any, vector: Vector) -> Any:
    if isinstance(kind, Vector):
        return value
    empty = ir.Constant(context.get_value_type(vector), ir.Undefined)
    first = builder.insert_element(empty, context.cast(builder, value, kind, vector.dtype), _INT(0))
    return _shuffle(builder, first, empty, [0] * vector.lanes)


def _call(builder: Any, name: str, result: Any, *args: Any) -> Any:
    signature = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), args)


def _suffix(value: Any) -> str:
    return f"v{value.type.count}{value.type.element.intrinsic_name}"


def _first_vector(*kinds: Any) -> Any:
    return next((kind for kind in kinds if isinstance(kind, Vector)), None)


def _define(functions: list[Any], emit: Callable[..., Any], compares: bool = False) -> None:
    """Teach Numba a two-argument function of vectors, or of a vector and a scalar."""

    def typer(left: Any, right: Any) -> Any:
        vector = _first_vector(left, right)
        return Vector(types.boolean, vector.lanes) if vector and compares else vector

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = _first_vector(*signature.args)
        values = [_broadcast(context, builder, *pair, vector) for pair in zip(args, signature.args, strict=True)]
        return emit(builder, isinstance(vector.dtype, types.Float), *values)

    for function in functions:
        type_callable(function)(lambda _: typer)
        for kinds in ((Vector, Vector), (Vector, types.Number), (types.Number, Vector)):
            lower_builtin(function, *kinds)(lower)


def _arithmetic(of_floats: str, of_integers: str) -> Callable[..., Any]:
    def emit(builder: Any, floats: bool, left: Any, right: Any) -> Any:
        if floats:
            return getattr(builder, of_floats)(left, right, flags=["contract"])
        return getattr(builder, of_integers)(left, right)

    return emit


def _comparison(symbol: str) -> Callable[..., Any]:
    def emit(builder: Any, floats: bool, left: Any, right: Any) -> Any:
        # As in Python, NaN differs from everything and is otherwise unordered.
        of_floats = builder.fcmp_unordered if symbol == "!=" else builder.fcmp_ordered
        return (of_floats if floats else builder.icmp_unsigned)(symbol, left, right)

    return emit


_define([operator.add, operator.iadd], _arithmetic("fadd", "add"))
_define([operator.sub, operator.isub], _arithmetic("fsub", "sub"))
_define([operator.mul, operator.imul], _arithmetic("fmul", "mul"))
_define([operator.truediv], _arithmetic("fdiv", "udiv"))
_define([operator.xor, operator.ixor], _arithmetic("", "xor"))
_define([operator.and_], _arithmetic("", "and_"))
_define([operator.or_], _arithmetic("", "or_"))
_define([operator.lshift], _arithmetic("", "shl"))
_define([operator.rshift], _arithmetic("", "lshr"))
for _function, _symbol in ((operator.lt, "<"), (operator.gt, ">"), (operator.eq, "=="), (operator.ne, "!=")):
    _define([_function], _comparison(_symbol), compares=True)


def _address(context: Any, builder: Any, signature: Any, args: Any, lanes: int) -> Any:
    """Point at `lanes` elements of the array args[0], from the index or index tuple args[1]."""
    kind, index_kind = signature.args[:2]
    array = context.make_array(kind)(context, builder, args[0])
    is_tuple = isinstance(index_kind, types.BaseTuple)
    pairs = (
        zip(cgutils.unpack_tuple(builder, args[1]), index_kind, strict=True) if is_tuple else [(args[1], index_kind)]
    )
    index = [context.cast(builder, value, source, types.intp) for value, source in pairs]
    if config.BOUNDSCHECK:
        for offset in (0, lanes - 1):
            end = [*index[:-1], builder.add(index[-1], index[-1].type(offset))]
            cgutils.get_item_pointer(context, builder, kind, array, end, boundscheck=True)
    pointer = cgutils.get_item_pointer(context, builder, kind, array, index)
    return builder.bitcast(pointer, ir.VectorType(context.get_data_type(kind.dtype), lanes).as_pointer())


def loader(lanes: int, dtype: types.Type = types.float32) -> Any:
    """Make `load(array, index)`, which reads `lanes` of `dtype` along the last axis. uint8 reads as float32."""
    vector = Vector(dtype, lanes)

    @intrinsic
    def load(_: Any, array: Any, index: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            value = builder.load(_address(context, builder, signature, args, lanes), align=1)
            return value if array.dtype == dtype else builder.uitofp(value, context.get_value_type(vector))

        return (vector(array, index), emit) if array.dtype in (dtype, types.uint8) else None

    return load


def filler(lanes: int) -> Any:
    """Make `fill(value)`, which gives `lanes` copies of a number as float32."""
    vector = Vector(types.float32, lanes)

    @intrinsic
    def fill(_: Any, value: Any) -> Any:
        return vector(value), lambda context, builder, _, args: _broadcast(context, builder, args[0], value, vector)

    return fill


load, fill = loader(LANES), filler(LANES)


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write a vector along the last axis of an array."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, signature, args, vector.lanes), align=1)

    return (types.void(array, index, vector), emit) if array.dtype == vector.dtype else None


@intrinsic
def lane_numbers(_: Any) -> Any:
    """0, 1, ..., LANES - 1 as uint32."""
    numbers = ir.Constant(ir.VectorType(_INT, LANES), list(range(LANES)))
    return Vector(types.uint32, LANES)(), lambda *_: numbers


@intrinsic
def where(_: Any, mask: Any, if_true: Any, if_false: Any) -> Any:
    """Choose lane by lane. Two scalars give float32."""
    vector = _first_vector(if_true, if_false) or Vector(types.float32, mask.lanes)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        choices = zip(args[1:], signature.args[1:], strict=True)
        return builder.select(args[0], *(_broadcast(context, builder, *choice, vector) for choice in choices))

    return vector(mask, if_true, if_false), emit


def _unary(dtype: types.Type, emit: Callable[..., Any]) -> Any:
    @intrinsic
    def function(_: Any, vector: Any) -> Any:
        result = Vector(dtype, vector.lanes)
        return result(vector), lambda context, builder, _, args: emit(builder, args[0], context.get_value_type(result))

    return function


sqrt = _unary(types.float32, lambda builder, value, kind: _call(builder, f"llvm.sqrt.{_suffix(value)}", kind, value))
signed_to_float = _unary(types.float32, lambda builder, value, kind: builder.sitofp(value, kind))
widen = _unary(types.float64, lambda builder, value, kind: builder.fpext(value, kind))
float_from_bits = _unary(types.float32, lambda builder, value, kind: builder.bitcast(value, kind))
bits_of_float = _unary(types.uint32, lambda builder, value, kind: builder.bitcast(value, kind))


def _reduction(combine: Callable[..., Any]) -> Any:
    @intrinsic
    def reduce(_: Any, vector: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            value = args[0]
            while (half := value.type.count // 2) > 0:
                low, high = (_shuffle(builder, value, value, list(range(at, at + half))) for at in (0, half))
                value = combine(builder, low, high)
            return builder.extract_element(value, _INT(0))

        return vector.dtype(vector), emit

    return reduce


sum_lanes = _reduction(lambda builder, low, high: builder.fadd(low, high))
max_lane = _reduction(lambda builder, low, high: builder.select(builder.fcmp_ordered(">", low, high), low, high))


@intrinsic
def mask_bits(_: Any, mask: Any) -> Any:
    """An integer whose bit i is lane i of a mask."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.zext(builder.bitcast(args[0], ir.IntType(mask.lanes)), ir.IntType(64))

    return types.int64(mask), emit


@intrinsic
def count_ones(_: Any, bits: Any) -> Any:
    return types.int64(types.int64), lambda _, builder, __, args: builder.ctpop(args[0])


@intrinsic
def lowest_one(_: Any, bits: Any) -> Any:
    return types.int64(types.int64), lambda _, builder, __, args: builder.cttz(args[0], cgutils.false_bit)


@intrinsic
def compress(_: Any, vector: Any, mask: Any) -> Any:
    """Move the chosen lanes to the front. Needs AVX-512."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value, chosen = args
        name = f"llvm.x86.avx512.mask.compress.{_suffix(value)}"
        return _call(builder, name, value.type, value, ir.Constant(value.type, None), chosen)

    return vector(vector, mask), emit


@intrinsic
def transpose(_: Any, source: Any, rows: Any, first: Any, column: Any, target: Any, target_row: Any) -> Any:
    """Set target[target_row + j, first + i] = source[rows[first + i], column + j], for i, j < LANES."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        def address(array: int, row: Any, start: Any) -> Any:
            index_kind = types.UniTuple(types.intp, 2)
            index = context.make_tuple(builder, index_kind, [row, start])
            return _address(
                context, builder, types.void(signature.args[array], index_kind), [args[array], index], LANES
            )

        numbers = builder.load(_address(context, builder, types.void(rows, types.intp), args[1:3], LANES), align=1)
        tile = [
            builder.load(address(0, builder.extract_element(numbers, _INT(i)), args[3]), align=1) for i in range(LANES)
        ]
        half = LANES // 2
        interleavings = [[at + i // 2 + LANES * (i % 2) for i in range(LANES)] for at in (0, half)]
        for _ in range(LANES.bit_length() - 1):
            tile = [_shuffle(builder, tile[i], tile[i + half], picks) for i in range(half) for picks in interleavings]
        for j, vector in enumerate(tile):
            builder.store(vector, address(4, builder.add(args[5], args[5].type(j)), args[2]), align=1)

    return types.void(source, rows, types.intp, types.intp, target, types.intp), emit
