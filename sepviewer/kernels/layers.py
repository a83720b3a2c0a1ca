"""Kernels for layers of separable filters, on (planes, z, y, x) arrays."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from sepviewer.data.arrays import Floats
from sepviewer.data.cnn import ConvLayer, lost_pixels
from sepviewer.kernels.convolution import along_rows, slide_rows
from sepviewer.kernels.jit import kernel
from sepviewer.kernels.simd import FLOAT, ROWS, address, multiply, sum_row

_CHUNK = 128  # a strip of this many columns of every plane stays in cache until it is mixed
_MIXED_PIXELS = 256
_ZERO, _QUARTER = np.float32(0), np.float32(0.25)


def pack_layer(layer: ConvLayer) -> tuple[Floats, Floats, Floats, Floats]:
    """Pack correlation taps along z, y and x, and the mixing. `slide_rows` reads past y's ends."""
    z, y, x = [np.ones((layer.rank, 1), "f4"), *(factor[:, ::-1] for factor in layer.factors)][-3:]
    y = np.pad(y, [(0, 0), (ROWS - 1, ROWS - 1)])
    z, y, x, mixing = (np.array(array, np.float32, order="C") for array in (z, y, x, layer.mixing))
    return z, y, x, mixing


@kernel
def apply_layer(
    source: Floats, z_taps: Floats, y_taps: Floats, x_taps: Floats, mixing: Floats, added: Floats
) -> Floats:
    """Return the part of the output for which `source` has all the neighbours.

    `added` is the input of a residual layer, and else has no planes.
    """
    planes, deep, wide = len(source), z_taps.shape[1], x_taps.shape[1]
    depth, height, width = (
        source.shape[1] - deep + 1,
        source.shape[2] - wide + 1,
        source.shape[3] - wide + 1,
    )
    out = np.empty((len(mixing), depth, height, width), np.float32)
    strip, mixed = (
        np.ones((planes + 1, ROWS * _CHUNK), np.float32),
        np.empty((len(mixing), ROWS * _CHUNK), np.float32),
    )
    lines = np.empty((2 * ROWS + wide, _CHUNK + wide + 15), np.float32)
    line, slab = lines.strides[0], address(lines) + ROWS * lines.strides[0]
    for z in range(depth):
        for y in range(0, height, ROWS):
            rows = min(ROWS, height - y)
            for x in range(0, width, _CHUNK):
                count = min(_CHUNK, width - x)
                for plane in range(planes):
                    first = address(source) + plane * source.strides[0] + z * source.strides[1]
                    first, stride = first + y * source.strides[2] + x * FLOAT, source.strides[2]
                    if deep > 1:
                        taps = address(z_taps) + plane * z_taps.strides[0]
                        for row in range(rows + wide - 1):
                            top = first + row * stride
                            sum_row(
                                slab + row * line,
                                top,
                                source.strides[1],
                                taps,
                                deep,
                                count + wide - 1,
                            )
                        first, stride = slab, line
                    taps = address(y_taps) + plane * y_taps.strides[0] + (ROWS - 1) * FLOAT
                    slide_rows(
                        address(lines), line, rows, first, stride, taps, wide, count + wide - 1
                    )
                    target, taps = (
                        address(strip) + plane * strip.strides[0],
                        address(x_taps) + plane * x_taps.strides[0],
                    )
                    along_rows(target, count * FLOAT, rows, address(lines), line, taps, wide, count)
                multiply(mixing, strip[:, : rows * count], mixed[:, : rows * count])
                for plane in range(len(mixing)):
                    for row in range(rows):
                        made, result = mixed[plane, row * count :], out[plane, z, y + row, x:]
                        if len(added):
                            own = added[plane, z + deep // 2, y + row + wide // 2, x + wide // 2 :]
                            for i in range(count):
                                result[i] = max(made[i], _ZERO) + own[i]
                        else:
                            for i in range(count):
                                result[i] = max(made[i], _ZERO)
    return out


@kernel
def average_pool(source: Floats, skip: int) -> Floats:
    """Return means of 2×2 pixels, leaving out `skip` at each edge."""
    planes, depth, height, width = source.shape
    out = np.empty((planes, depth, height // 2 - skip, width // 2 - skip), np.float32)
    for plane, z, y in np.ndindex(out.shape[:3]):
        upper, lower = (
            source[plane, z, 2 * y + skip, skip:],
            source[plane, z, 2 * y + skip + 1, skip:],
        )
        result = out[plane, z, y]
        for x in range(len(result)):
            result[x] = (
                upper[2 * x] + upper[2 * x + 1] + lower[2 * x] + lower[2 * x + 1]
            ) * _QUARTER
    return out


@kernel
def upsample_add(coarse: Floats, fine: Floats) -> Floats:
    """Return each pixel repeated 2×2 times, plus the middle of `fine`."""
    planes, depth, height, width = coarse.shape
    out = np.empty((planes, depth, 2 * height, 2 * width), np.float32)
    front, edge = (fine.shape[1] - depth) // 2, fine.shape[2] // 2 - height
    for plane, z, y in np.ndindex(out.shape[:3]):
        below, own, result = (
            coarse[plane, z, y // 2],
            fine[plane, z + front, y + edge, edge:],
            out[plane, z, y],
        )
        for x in range(width):
            result[2 * x], result[2 * x + 1] = below[x] + own[2 * x], below[x] + own[2 * x + 1]
    return out


@kernel
def mix_planes(matrix: Floats, planes: Floats) -> Floats:
    """Return `matrix @ planes`, for a few pixels at a time so that they stay in cache."""
    count, depth, height, width = planes.shape
    out = np.empty((len(matrix), depth, height, width), np.float32)
    source, target = planes.reshape(count, -1), out.reshape(len(matrix), -1)
    for start in range(0, source.shape[1], _MIXED_PIXELS):
        stop = start + _MIXED_PIXELS
        multiply(matrix, source[:, start:stop], target[:, start:stop])
    return out


@kernel
def double(source: Floats, front: int, top: int, left: int, out: Floats) -> None:
    """Fill `out` from planes enlarged twice by linear interpolation, from that corner of them.

    The enlarged planes lack their outermost pixels, which would need neighbours.
    """
    planes, depth, height, width = out.shape
    pairs = (left % 2 + width + 1) // 2
    line, wide = np.empty(pairs + 1, np.float32), np.empty(2 * pairs, np.float32)
    for plane, z, y in np.ndindex(planes, depth, height):
        row, odd = divmod(top + y, 2)
        near = source[plane, front + z, row + odd, left // 2 :]
        far = source[plane, front + z, row + 1 - odd, left // 2 :]
        for x in range(pairs + 1):
            line[x] = near[x] + _QUARTER * (far[x] - near[x])
        for x in range(pairs):
            step = _QUARTER * (line[x + 1] - line[x])
            wide[2 * x], wide[2 * x + 1] = line[x] + step, line[x + 1] - step
        result, wanted = out[plane, z, y], wide[left % 2 :]
        for x in range(width):
            result[x] = wanted[x]


def layer_function(layer: ConvLayer) -> Callable[[Floats], Floats]:
    """Return a function that applies a layer to packed planes."""
    weights, nothing = pack_layer(layer), np.empty((0, 0, 0, 0), np.float32)
    entry = None if layer.entry is None else np.array(layer.entry, np.float32, order="C")

    def apply(planes: Floats) -> Floats:
        planes = np.ascontiguousarray(planes)
        source = planes if entry is None else mix_planes(entry, planes)
        return apply_layer(source, *weights, planes if layer.residual else nothing)

    return apply


def run_layers[Layer: ConvLayer](
    layers: Sequence[Layer],
    apply: Callable[[int, Any], Any],
    planes: Any,
    pool: Callable[[Any, int], Any] = average_pool,
    merge: Callable[[Any, Any], Any] = upsample_add,
) -> Iterator[tuple[Layer, Any, int]]:
    """Yield each layer, its (planes, z, y, x) output, and the pixels that it lacks at each edge.

    `apply` gets a layer's index and its input. A device has its own `pool` and `merge`.
    """
    left, lost = list[Any](), [0, *lost_pixels(layers)]
    for index, layer in enumerate(layers):
        if layer.level > len(left):
            left.append(planes)
            planes = pool(planes, lost[index] % 2)
        elif layer.level < len(left):
            planes = merge(planes, left.pop())
        planes = apply(index, planes)
        yield layer, planes, lost[index + 1]
