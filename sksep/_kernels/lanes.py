"""A SIMD number for numba: ``WIDTH`` float64 values, or twice as many float32, that act as one.

A kernel written on lanes reads as scalar code for one frame and runs on many frames at once.
numba's own vectoriser cannot do that for a matrix inverse. LLVM maps a lane vector to whatever
registers the processor has.

Lanes are float64 unless they are made ``like`` something that is float32: other lanes, a matrix
of them, or the tuple ``channels``. So one kernel serves both precisions.
"""

import math
import operator
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from .cache import KernelCache

WIDTH = 8

_INDEX = ir.IntType(32)
_MOST_IN_REGISTERS = 20


class _LanesType(types.Type):
    def __init__(self, number: Any, element: Any) -> None:
        self.number = number
        self.vector = ir.VectorType(element, WIDTH * 64 // number.bitwidth)
        super().__init__(f"Lanes{number.bitwidth}")


class _GridType(types.Type):
    """A matrix of lanes on the stack. Small ones end up in registers."""

    def __init__(self, lanes: _LanesType, n_rows: int, n_columns: int) -> None:
        self.lanes, self.n_rows, self.n_columns = lanes, n_rows, n_columns
        super().__init__(f"Grid{n_rows}x{n_columns}{lanes}")


_DOUBLE = _LanesType(types.float64, ir.DoubleType())
_SINGLE = _LanesType(types.float32, ir.FloatType())
register_model(_LanesType)(
    lambda manager, type_: models.PrimitiveModel(manager, type_, type_.vector)
)
register_model(_GridType)(
    lambda manager, type_: models.PrimitiveModel(manager, type_, type_.lanes.vector.as_pointer())
)


def _lanes_like(like: Any) -> _LanesType:
    if isinstance(like, _LanesType):
        return like
    if isinstance(like, _GridType):
        return like.lanes
    return _SINGLE if getattr(like, "dtype", None) == types.float32 else _DOUBLE


def kernel(function: Callable[..., Any]) -> Any:
    """Compile an entry point that releases the GIL and is cached on disk."""
    compiled = njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True)(function)
    with suppress(RuntimeError):  # Neither the install nor the home folder is writable.
        compiled._cache = KernelCache(function)  # enable_caching(), with a class of our own.
    return compiled


def inline(function: Callable[..., Any]) -> Any:
    """Compile a piece of a kernel."""
    return njit(
        forceinline=True,
        error_model="numpy",
        no_cpython_wrapper=True,
        no_cfunc_wrapper=True,
        _nrt=False,
    )(function)


def padded(count: int) -> int:
    """Round up to a whole number of lane vectors, of either precision."""
    return count + -count % (2 * WIDTH)


def aligned_zeros(shape: tuple[int, ...], dtype: Any) -> Any:
    """Give an array that starts on a cache line, so that no lane vector straddles two."""
    n_bytes = math.prod(shape) * np.dtype(dtype).itemsize
    room = np.zeros(n_bytes + 8 * WIDTH, np.uint8)
    return room[-room.ctypes.data % (8 * WIDTH) :][:n_bytes].view(dtype).reshape(shape)


def _shuffle(builder: Any, first: Any, second: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(_INDEX, len(order))(order))


def _as_lanes(context: Any, builder: Any, lanes: _LanesType, value: Any, type_: Any) -> Any:
    if type_ == lanes:
        return value
    scalar = context.cast(builder, value, type_, lanes.number)
    vector = builder.insert_element(lanes.vector(ir.Undefined), scalar, _INDEX(0))
    return _shuffle(builder, vector, vector, [0] * lanes.vector.count)


def _convert(builder: Any, vector: Any, element: Any) -> Any:
    if vector.type.element == element:
        return vector
    resize = builder.fpext if element == ir.DoubleType() else builder.fptrunc
    return resize(vector, ir.VectorType(element, vector.type.count))


def _define(functions: list[Callable[..., Any]], emit: Callable[[Any, Any, Any], Any]) -> None:
    """Teach numba a binary operation on lanes, or on lanes and a number."""

    def typer(left: Any, right: Any) -> Any:
        kinds = {type_ for type_ in (left, right) if isinstance(type_, _LanesType)}
        return kinds.pop() if len(kinds) == 1 else None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs, lanes = zip(values, signature.args, strict=True), signature.return_type
        return emit(builder, *(_as_lanes(context, builder, lanes, *pair) for pair in pairs))

    for function in functions:
        type_callable(function)(lambda context: typer)
        for other in _LanesType, types.Number:
            lower_builtin(function, _LanesType, other)(lower)
        lower_builtin(function, types.Number, _LanesType)(lower)


def maximum(value: Any, floor: Any) -> Any:
    """Take the larger in each lane; NaN gives ``floor``. For compiled code only."""
    raise TypeError("lanes exist only in compiled code")


_FUSE = ["contract"]
_define([operator.add, operator.iadd], lambda builder, a, b: builder.fadd(a, b, flags=_FUSE))
_define([operator.sub, operator.isub], lambda builder, a, b: builder.fsub(a, b, flags=_FUSE))
_define([operator.mul, operator.imul], lambda builder, a, b: builder.fmul(a, b, flags=_FUSE))
_define([operator.truediv], lambda builder, a, b: builder.fdiv(a, b))
_define([maximum], lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))


@intrinsic
def splat(typing: Any, value: Any, like: Any = None) -> Any:
    """Put one number in every lane."""
    lanes = _lanes_like(like)
    return lanes(value, like or types.none), lambda context, builder, _, args: _as_lanes(
        context, builder, lanes, args[0], value
    )


@intrinsic
def total(typing: Any, value: Any) -> Any:
    """Sum the lanes."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        [vector] = args
        while (half := vector.type.count // 2) > 0:
            low, high = list(range(half)), list(range(half, 2 * half))
            halves = [_shuffle(builder, vector, vector, order) for order in (low, high)]
            vector = builder.fadd(*halves)
        return builder.extract_element(vector, _INDEX(0))

    return value.number(value), emit


@intrinsic
def frexp(typing: Any, value: Any) -> Any:
    """Split positive lanes into a mantissa in [1, 2) and a power of two."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        count, number = value.vector.count, np.finfo(value.number.name)
        words = ir.VectorType(ir.IntType(number.bits), count)
        bias, shift = number.maxexp - 1, number.nmant
        bits = builder.bitcast(args[0], words)
        fraction = builder.and_(bits, words([(1 << shift) - 1] * count))
        mantissa = builder.or_(fraction, words([bias << shift] * count))
        exponent = builder.sub(builder.lshr(bits, words([shift] * count)), words([bias] * count))
        parts = [builder.bitcast(mantissa, value.vector), builder.sitofp(exponent, value.vector)]
        return context.make_tuple(builder, signature.return_type, parts)

    return types.UniTuple(value, 2)(value), emit


@intrinsic
def log(typing: Any, value: Any) -> Any:
    """Take the natural logarithm, one lane at a time: keep it out of inner loops."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        prototype = ir.FunctionType(value.vector, [value.vector])
        name = f"llvm.log.v{value.vector.count}f{value.number.bitwidth}"
        return builder.call(cgutils.get_or_insert_function(builder.module, prototype, name), args)

    return value(value), emit


def _address(context: Any, builder: Any, signature: Any, args: Any, count: int) -> Any:
    """Point at the ``count`` entries of an array that start at a tuple of indices."""
    array_type, index_type = signature.args[:2]
    indices = [
        context.cast(builder, index, type_, types.intp)
        for index, type_ in zip(cgutils.unpack_tuple(builder, args[1]), index_type, strict=True)
    ]
    array = context.make_array(array_type)(context, builder, args[0])
    pointer = cgutils.get_item_pointer(context, builder, array_type, array, indices)
    element = ir.DoubleType() if array_type.dtype == types.float64 else ir.FloatType()
    count *= 2 if array_type.dtype == types.complex64 else 1
    return builder.bitcast(pointer, ir.VectorType(element, count).as_pointer())


@intrinsic
def load(typing: Any, array: Any, index: Any, like: Any = None) -> Any:
    """Read along the last axis of a C array. complex64 gives (real, imaginary)."""
    lanes = _lanes_like(like)
    count, element = lanes.vector.count, lanes.vector.element

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = builder.load(_address(context, builder, signature, args, count), align=4)
        if array.dtype != types.complex64:
            return _convert(builder, vector, element)
        orders = [list(range(part, 2 * count, 2)) for part in (0, 1)]
        parts = [_convert(builder, _shuffle(builder, vector, vector, o), element) for o in orders]
        return context.make_tuple(builder, signature.return_type, parts)

    result = types.UniTuple(lanes, 2) if array.dtype == types.complex64 else lanes
    return (result(array, index, like or types.none), emit) if array.layout == "C" else None


@intrinsic
def store(typing: Any, array: Any, index: Any, value: Any) -> Any:
    """Write along the last axis of a C array. complex64 takes (real, imaginary)."""
    count = getattr(value, "dtype", value).vector.count

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer, vector = _address(context, builder, signature, args, count), args[2]
        if array.dtype == types.complex64:
            order = [lane + part for lane in range(count) for part in (0, count)]
            real, imaginary = cgutils.unpack_tuple(builder, vector)
            vector = _shuffle(builder, real, imaginary, order)
        builder.store(_convert(builder, vector, pointer.type.pointee.element), pointer, align=4)

    return (types.void(array, index, value), emit) if array.layout == "C" else None


def _allocate(channels: Any, n_columns: int) -> Any:
    grid = _GridType(_lanes_like(channels), len(channels), n_columns)
    block = ir.ArrayType(grid.lanes.vector, grid.n_rows * grid.n_columns)

    def emit(context: Any, builder: Any, *_: Any) -> Any:
        room = builder.bitcast(cgutils.alloca_once(builder, block), grid.lanes.vector.as_pointer())
        if block.count > _MOST_IN_REGISTERS:
            # LLVM would shuffle a large matrix through the registers, unless its address escapes.
            escape = ir.FunctionType(ir.VoidType(), [room.type])
            builder.asm(escape, "", "r", [room], side_effect=True)
        return room

    return grid(channels), emit


@intrinsic
def matrix(typing: Any, channels: Any) -> Any:
    """Make room for a square matrix with a row for each item of a tuple."""
    return _allocate(channels, len(channels))


@intrinsic
def vector(typing: Any, channels: Any) -> Any:
    """Make room for a complex vector: ``[i, 0]`` is real and ``[i, 1]`` imaginary."""
    return _allocate(channels, 2)


@intrinsic
def width(typing: Any, like: Any) -> Any:
    """Give the number of lanes, as a constant."""
    count = _lanes_like(like).vector.count
    return types.intp(like), lambda context, *_: context.get_constant(types.intp, count)


@intrinsic
def size(typing: Any, grid: Any) -> Any:
    """Give the rows of a matrix or vector, as a constant that unrolls loops."""
    return types.intp(grid), lambda context, *_: context.get_constant(types.intp, grid.n_rows)


def _cell(builder: Any, signature: Any, args: Any) -> Any:
    row, column = cgutils.unpack_tuple(builder, args[1])
    start = builder.mul(row, row.type(signature.args[0].n_columns))
    return builder.gep(args[0], [builder.add(start, column)], inbounds=True)


@type_callable(operator.getitem)
def _type_getitem(context: Any) -> Any:
    return lambda grid, index: grid.lanes if isinstance(grid, _GridType) else None


@lower_builtin(operator.getitem, _GridType, types.BaseTuple)
def _getitem(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.load(_cell(builder, signature, args), align=8)


@type_callable(operator.setitem)
def _type_setitem(context: Any) -> Any:
    def typer(grid: Any, index: Any, value: Any) -> Any:
        return types.void if isinstance(grid, _GridType) and value == grid.lanes else None

    return typer


@lower_builtin(operator.setitem, _GridType, types.BaseTuple, _LanesType)
def _setitem(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    builder.store(args[2], _cell(builder, signature, args), align=8)
    return context.get_dummy_value()
