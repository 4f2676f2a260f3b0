"""A SIMD number for numba: ``WIDTH`` float64 values that act as one.

A kernel written on lanes reads as scalar code for one frame and runs on ``WIDTH`` frames
at once. numba's own vectoriser cannot do that for a matrix inverse. LLVM maps a lane
vector to whatever registers the processor has.
"""

import operator
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from .cache import KernelCache

WIDTH = 8

_VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)
_INDEX = ir.IntType(32)


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__("Lanes")


class _GridType(types.Type):
    """A matrix of lanes on the stack. Small ones end up in registers."""

    def __init__(self, n_rows: int, n_columns: int) -> None:
        self.n_rows, self.n_columns = n_rows, n_columns
        super().__init__(f"Grid{n_rows}x{n_columns}")


_LANES = _LanesType()
register_model(_LanesType)(lambda manager, type_: models.PrimitiveModel(manager, type_, _VECTOR))
register_model(_GridType)(
    lambda manager, type_: models.PrimitiveModel(manager, type_, _VECTOR.as_pointer())
)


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
    """Round up to a whole number of lane vectors."""
    return -(-count // WIDTH) * WIDTH


def _shuffle(builder: Any, first: Any, second: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(_INDEX, len(order))(order))


def _as_lanes(context: Any, builder: Any, value: Any, type_: Any) -> Any:
    if type_ == _LANES:
        return value
    scalar = context.cast(builder, value, type_, types.float64)
    vector = builder.insert_element(_VECTOR(ir.Undefined), scalar, _INDEX(0))
    return _shuffle(builder, vector, vector, [0] * WIDTH)


def _define(functions: list[Callable[..., Any]], emit: Callable[[Any, Any, Any], Any]) -> None:
    """Teach numba a binary operation on lanes, or on lanes and a number."""

    def typer(left: Any, right: Any) -> Any:
        return _LANES if _LANES in (left, right) else None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(values, signature.args, strict=True)
        return emit(builder, *(_as_lanes(context, builder, *pair) for pair in pairs))

    for function in functions:
        type_callable(function)(lambda context: typer)
        for operands in (_LANES, _LANES), (_LANES, types.Number), (types.Number, _LANES):
            lower_builtin(function, *operands)(lower)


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
def splat(typing: Any, value: Any) -> Any:
    """Put one number in every lane."""
    return _LANES(value), lambda context, builder, _, args: _as_lanes(
        context, builder, args[0], value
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

    return types.float64(_LANES), emit


@intrinsic
def frexp(typing: Any, value: Any) -> Any:
    """Split positive lanes into a mantissa in [1, 2) and a power of two."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        words = ir.VectorType(ir.IntType(64), WIDTH)
        bits = builder.bitcast(args[0], words)
        fraction = builder.and_(bits, words([(1 << 52) - 1] * WIDTH))
        mantissa = builder.bitcast(builder.or_(fraction, words([1023 << 52] * WIDTH)), _VECTOR)
        exponent = builder.sub(builder.lshr(bits, words([52] * WIDTH)), words([1023] * WIDTH))
        parts = [mantissa, builder.sitofp(exponent, _VECTOR)]
        return context.make_tuple(builder, signature.return_type, parts)

    return types.UniTuple(_LANES, 2)(_LANES), emit


@intrinsic
def log(typing: Any, value: Any) -> Any:
    """Take the natural logarithm, one lane at a time: keep it out of inner loops."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        prototype = ir.FunctionType(_VECTOR, [_VECTOR])
        function = cgutils.get_or_insert_function(
            builder.module, prototype, f"llvm.log.v{WIDTH}f64"
        )
        return builder.call(function, args)

    return _LANES(_LANES), emit


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """Point at the ``WIDTH`` entries of an array that start at a tuple of indices."""
    array_type, index_type = signature.args[:2]
    indices = [
        context.cast(builder, index, type_, types.intp)
        for index, type_ in zip(cgutils.unpack_tuple(builder, args[1]), index_type, strict=True)
    ]
    array = context.make_array(array_type)(context, builder, args[0])
    pointer = cgutils.get_item_pointer(context, builder, array_type, array, indices)
    element = ir.DoubleType() if array_type.dtype == types.float64 else ir.FloatType()
    count = 2 * WIDTH if array_type.dtype == types.complex64 else WIDTH
    return builder.bitcast(pointer, ir.VectorType(element, count).as_pointer())


@intrinsic
def load(typing: Any, array: Any, index: Any) -> Any:
    """Read along the last axis of a C array. complex64 gives (real, imaginary)."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = builder.load(_address(context, builder, signature, args), align=4)
        if array.dtype != types.complex64:
            return vector if vector.type == _VECTOR else builder.fpext(vector, _VECTOR)
        orders = [list(range(part, 2 * WIDTH, 2)) for part in (0, 1)]
        parts = [builder.fpext(_shuffle(builder, vector, vector, o), _VECTOR) for o in orders]
        return context.make_tuple(builder, signature.return_type, parts)

    result = types.UniTuple(_LANES, 2) if array.dtype == types.complex64 else _LANES
    return (result(array, index), emit) if array.layout == "C" else None


@intrinsic
def store(typing: Any, array: Any, index: Any, value: Any) -> Any:
    """Write along the last axis of a C array. complex64 takes (real, imaginary)."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer, vector = _address(context, builder, signature, args), args[2]
        if array.dtype == types.complex64:
            order = [lane + part for lane in range(WIDTH) for part in (0, WIDTH)]
            real, imaginary = cgutils.unpack_tuple(builder, vector)
            vector = _shuffle(builder, real, imaginary, order)
        if array.dtype != types.float64:
            vector = builder.fptrunc(vector, pointer.type.pointee)
        builder.store(vector, pointer, align=4)

    return (types.void(array, index, value), emit) if array.layout == "C" else None


def _allocate(grid: _GridType, channels: Any) -> Any:
    block = ir.ArrayType(_VECTOR, grid.n_rows * grid.n_columns)
    return grid(channels), lambda context, builder, *_: builder.bitcast(
        cgutils.alloca_once(builder, block), _VECTOR.as_pointer()
    )


@intrinsic
def matrix(typing: Any, channels: Any) -> Any:
    """Make room for a square matrix with a row for each item of a tuple."""
    return _allocate(_GridType(len(channels), len(channels)), channels)


@intrinsic
def vector(typing: Any, channels: Any) -> Any:
    """Make room for a complex vector: ``[i, 0]`` is real and ``[i, 1]`` imaginary."""
    return _allocate(_GridType(len(channels), 2), channels)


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
    return lambda grid, index: _LANES if isinstance(grid, _GridType) else None


@lower_builtin(operator.getitem, _GridType, types.BaseTuple)
def _getitem(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.load(_cell(builder, signature, args), align=8)


@type_callable(operator.setitem)
def _type_setitem(context: Any) -> Any:
    return lambda grid, index, value: types.void if isinstance(grid, _GridType) else None


@lower_builtin(operator.setitem, _GridType, types.BaseTuple, _LanesType)
def _setitem(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    builder.store(args[2], _cell(builder, signature, args), align=8)
    return context.get_dummy_value()
