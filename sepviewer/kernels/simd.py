"""The engine's one inner loop: weighted sums of rows, held in vector registers.

A pass of a convolution and a layer of the classifier are the same sum,

    out[j, i] = Σ_k weights[j, k] · source[k, i]

over rows that lie one pixel, one line, one plane or one feature apart. Numba's own vectoriser
keeps such a sum in registers only when the tap count is a constant, which would mean compiling
for every filter size, so the loop is emitted as LLVM vector code. LLVM lowers that to AVX-512,
AVX2 or NEON. Every sum is taken in the same order, so results do not depend on the tiling.
"""

import itertools
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils, codegen, config
from numba.extending import intrinsic

from sepviewer.data.arrays import Floats
from sepviewer.kernels.jit import kernel

ROWS = 4
"""Output rows that share each load."""
FLOAT = 4
"""Bytes in a float32: addresses and strides are in bytes."""

_FEATURES = codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
_LANES = 16 if "+avx512f" in _FEATURES else 8
# Enough independent sums to hide the multiplier's latency, and few enough to stay in registers.
_SHARED_VECTORS = 4 if _LANES == 16 else 2
_SINGLE_VECTORS = 8


def _register_tile(rows: int, vectors: int, masked: bool, varies: str = "weights") -> Any:
    """Make an intrinsic for `rows` × `vectors` sums. A masked one touches only `width` floats.

    Its `step` leads from one output row's "weights" to the next's, or from one's "source" to the
    next's. With "pixels" it leads through rows of weights, multiplied element by element.
    """
    index, scalar, int32 = ir.IntType(64), ir.FloatType(), ir.IntType(32)
    vector = ir.VectorType(scalar, _LANES)
    lane_numbers = ir.VectorType(index, _LANES)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        out, out_stride, source, source_stride, weights, step, count, width = arguments

        def call(name: str, result: Any, *operands: Any) -> Any:
            kind = ir.FunctionType(result, [operand.type for operand in operands])
            return builder.call(
                cgutils.get_or_insert_function(builder.module, kind, name), operands
            )

        def pointer(kind: Any, base: Any, row: Any, stride: Any, offset: Any) -> Any:
            start = builder.inttoptr(base, ir.IntType(8).as_pointer())
            address = builder.gep(start, [builder.add(builder.mul(row, stride), offset)])
            return builder.bitcast(address, kind.as_pointer())

        def splat(value: Any, kind: Any) -> Any:
            first = builder.insert_element(kind(ir.Undefined), value, int32(0))
            return builder.shuffle_vector(first, first, ir.VectorType(int32, _LANES)(None))

        masks = [
            builder.icmp_signed(
                "<",
                lane_numbers(list(range(v * _LANES, (v + 1) * _LANES))),
                splat(width, lane_numbers),
            )
            for v in range(vectors)
        ]
        suffix = f"v{_LANES}f32"

        def load(base: Any, k: Any, stride: Any, v: int) -> Any:
            at = pointer(vector, base, k, stride, index(v * _LANES * FLOAT))
            if not masked:
                return builder.load(at, align=FLOAT)
            name = f"llvm.masked.load.{suffix}.p0"
            return call(name, vector, at, int32(FLOAT), masks[v], vector(None))

        sums = {
            place: cgutils.alloca_once_value(builder, vector(None))
            for place in itertools.product(range(rows), range(vectors))
        }
        with cgutils.for_range(builder, count) as loop:
            k, tap = loop.index, builder.mul(loop.index, index(FLOAT))
            # LLVM merges the loads that the rows have in common.
            for (j, v), slot in sums.items():
                moved = builder.mul(index(j), step)
                first = builder.add(source, moved) if varies == "source" else source
                if varies == "pixels":
                    weight = load(weights, k, step, v)
                else:
                    at = pointer(scalar, weights, index(j * (varies == "weights")), step, tap)
                    weight = splat(builder.load(at), vector)
                operands = weight, load(first, k, source_stride, v), builder.load(slot)
                builder.store(call(f"llvm.fmuladd.{suffix}", vector, *operands), slot)
        for (j, v), slot in sums.items():
            at = pointer(vector, out, index(j), out_stride, index(v * _LANES * FLOAT))
            if masked:
                name = f"llvm.masked.store.{suffix}.p0"
                call(name, ir.VoidType(), builder.load(slot), at, int32(FLOAT), masks[v])
            else:
                builder.store(builder.load(slot), at, align=FLOAT)

    @intrinsic
    def tile(context, out, o_stride, source, s_stride, weights, w_stride, count, width):  # type: ignore[no-untyped-def]
        return types.void(*[types.int64] * 8), emit

    return tile


_shared = _register_tile(ROWS, _SHARED_VECTORS, masked=False)
_shared_pair = _register_tile(ROWS, 2, masked=True)
_shared_tail = _register_tile(ROWS, 1, masked=True)
_single = _register_tile(1, _SINGLE_VECTORS, masked=False)
_single_tail = _register_tile(1, 2, masked=True)
_paired = _register_tile(1, 2, masked=True, varies="pixels")
_stacked = _register_tile(ROWS, 2, masked=False, varies="source")
_stacked_tail = _register_tile(ROWS, 2, masked=True, varies="source")


@kernel
def sum_row(out: int, source: int, stride: int, weights: int, count: int, width: int) -> None:
    """Write one row of `width` floats: the weighted sum of `count` rows, `stride` bytes apart."""
    done = 0
    while width - done >= _SINGLE_VECTORS * _LANES:
        _single(out + done * FLOAT, 0, source + done * FLOAT, stride, weights, 0, count, 0)
        done += _SINGLE_VECTORS * _LANES
    while done < width:
        at = done * FLOAT
        _single_tail(out + at, 0, source + at, stride, weights, 0, count, width - done)
        done += 2 * _LANES


@kernel
def sum_rows(
    out: int, out_stride: int, source: int, stride: int, weights: int, step: int, count: int, n: int
) -> None:
    """Write `ROWS` rows like `sum_row`, with weights `step` apart, from one read of the source."""
    done = 0
    while done < n:
        at, left = done * FLOAT, n - done
        if left >= _SHARED_VECTORS * _LANES:
            _shared(out + at, out_stride, source + at, stride, weights, step, count, left)
            done += _SHARED_VECTORS * _LANES
        elif left > _LANES:
            _shared_pair(out + at, out_stride, source + at, stride, weights, step, count, left)
            done += 2 * _LANES
        else:
            _shared_tail(out + at, out_stride, source + at, stride, weights, step, count, left)
            done += _LANES


@kernel
def sum_along_rows(
    out: int, out_stride: int, source: int, stride: int, weights: int, count: int, width: int
) -> None:
    """Filter `ROWS` rows along their length."""
    done = 0
    while width - done >= 2 * _LANES:
        at = done * FLOAT
        _stacked(out + at, out_stride, source + at, FLOAT, weights, stride, count, 0)
        done += 2 * _LANES
    if done < width:
        at = done * FLOAT
        _stacked_tail(
            out + at, out_stride, source + at, FLOAT, weights, stride, count, width - done
        )


@kernel
def sum_products(
    out: int, first: int, stride: int, second: int, step: int, count: int, width: int
) -> None:
    """Write one row: the sum of `count` element-wise products of a row from each source."""
    for done in range(0, width, 2 * _LANES):
        at = done * FLOAT
        _paired(out + at, 0, first + at, stride, second + at, step, count, width - done)


@kernel
def address(array: Floats) -> Any:
    return np.int64(array.ctypes.data)


@kernel
def multiply(left: Floats, right: Floats, out: Floats) -> None:
    """Compute `out = left @ right` for float32 matrices with packed rows, on this thread alone.

    Matrices here are too small for BLAS's threads to pay, and its sums vary with their number.
    """
    rows, count = left.shape
    weights, source = address(left), address(right)
    step, stride, line, width = left.strides[0], right.strides[0], out.strides[0], out.shape[1]
    for j in range(0, rows, ROWS):
        first = max(0, min(j, rows - ROWS))  # the last group overlaps the one before
        target = address(out) + first * line
        if rows >= ROWS:
            sum_rows(target, line, source, stride, weights + first * step, step, count, width)
        else:
            for row in range(rows):
                sum_row(target + row * line, source, stride, weights + row * step, count, width)
