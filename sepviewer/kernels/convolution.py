"""Separable convolution, in 2D and 3D, by one kernel."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sepviewer.data.arrays import Array, Floats
from sepviewer.data.features import gaussian_radius
from sepviewer.kernels.jit import kernel
from sepviewer.kernels.simd import FLOAT, ROWS, sum_along_rows, sum_row, sum_rows

_NARROWEST = 0.3  # below this a sampled Gaussian is one pixel wide, and its tails underflow

# The columns of a pass: where its taps are stored, how many there are, the offset of the pixel
# under the first, and what follows it. That is a range of passes along the next axis or, after
# the x pass, the number of the filter.
_TAPS, _COUNT, _SHIFT, _FIRST, _LAST = range(5)


@dataclass(frozen=True, eq=False)
class Plan:
    """Separable filters as a tree of 1D passes along z, then y, then x.

    Filters that begin with the same factors share those passes, and zeros at a factor's ends
    are skipped. So filters of several sizes can be padded to one size at no cost.
    """

    taps: Floats
    passes: tuple[Array, Array, Array]
    margin: tuple[int, ...]
    """How far the filters reach along z, y and x."""

    @property
    def filter_count(self) -> int:
        return len(self.passes[2])

    def describe(self, axis: int, index: int) -> tuple[Floats, int, range]:
        """Return a pass's taps, the first one's offset, and the passes, or the filter, after it."""
        stored, count, shift, first, last = self.passes[axis][index].tolist()
        return self.taps[stored : stored + count], shift, range(first, last)


def plan_filters(factors: Sequence[Array]) -> Plan:
    """Plan the filters given by one (R, size) array per axis: (y, x) or (z, y, x)."""
    rank = len(factors[0])
    axes = [np.ones((rank, 1))] * (3 - len(factors)) + list(factors)
    gap = np.zeros(ROWS - 1, np.float32)  # `slide_rows` reads this far past either end of the taps
    store = [gap]
    passes: list[list[list[int]]] = [[], [], []]
    stored = len(gap)

    def add_passes(axis: int, filters: list[int]) -> None:
        nonlocal stored
        groups: dict[bytes | int, list[int]] = {}
        for number in filters:
            key = axes[axis][number].tobytes() if axis < 2 else number
            groups.setdefault(key, []).append(number)
        for members in groups.values():
            taps, shift = _trimmed_taps(axes[axis][members[0]])
            entry = [stored, len(taps), shift, members[0], 0]
            store.extend((taps, gap))
            stored += len(taps) + len(gap)
            if axis < 2:
                entry[_FIRST] = len(passes[axis + 1])
                add_passes(axis + 1, members)
                entry[_LAST] = len(passes[axis + 1])
            passes[axis].append(entry)

    add_passes(0, list(range(rank)))
    z, y, x = (np.array(entries, np.int64) for entries in passes)
    margin = (max(_reach(entries, 0, len(entries))) for entries in (z, y, x))
    return Plan(np.concatenate(store), (z, y, x), tuple(map(int, margin)))


def convolve(plan: Plan, source: Floats, corner: Sequence[int], out: Floats) -> None:
    """Fill `out`, (R, z, y, x), with the responses in the box of `source` that starts at `corner`.

    `source` is (Z, Y, X) and must extend `plan.margin` beyond that box on every side.
    """
    # The kernel works on raw addresses, so nothing after this would catch a wrong call.
    fits = all(
        margin <= start and start + size + margin <= extent
        for start, size, margin, extent in zip(
            corner, out.shape[1:], plan.margin, source.shape, strict=True
        )
    )
    packed = all(
        array.dtype == np.float32 and (array.strides[-1] == FLOAT or array.shape[-1] == 1)
        for array in (source, out)
    )
    if not (fits and packed and len(out) == plan.filter_count and out.flags.writeable):
        raise ValueError(f"cannot convolve {source.shape} at {tuple(corner)} into {out.shape}")
    first = source.ctypes.data + sum(i * s for i, s in zip(corner, source.strides, strict=True))
    _convolve(
        first, source.strides, out.ctypes.data, out.strides, out.shape, plan.taps, *plan.passes
    )


def outer_products(factors: Sequence[Array]) -> Array:
    """Expand separable filters to dense ones, (R, *size)."""
    dense = factors[0]
    for factor in factors[1:]:
        dense = dense[..., None] * np.expand_dims(factor, tuple(range(1, dense.ndim)))
    return dense


def _trimmed_taps(factor: Array) -> tuple[Floats, int]:
    """Return a factor as correlation taps without zero ends, and the first tap's pixel offset."""
    flipped, centre = factor[::-1].astype(np.float32), (len(factor) - 1) // 2
    used = np.flatnonzero(flipped)
    first, last = (used[0], used[-1]) if len(used) else (centre, centre)
    return flipped[first : last + 1], int(first) - centre


@kernel
def _reach(passes: Array, first: int, last: int) -> tuple[int, int]:
    """Return how many pixels before and after its own a range of passes reads."""
    before = after = 0
    for index in range(first, last):
        before = max(before, -passes[index, _SHIFT])
        after = max(after, passes[index, _SHIFT] + passes[index, _COUNT] - 1)
    return before, after


@kernel
def slide_rows(
    out: int, out_stride: int, rows: int, source: int, stride: int, taps: int, count: int, n: int
) -> None:
    """Filter across rows of `n` floats, giving `rows` consecutive output rows."""
    if rows == ROWS:
        # Each output row sees the taps one step later, so all of them share every load.
        sum_rows(out, out_stride, source, stride, taps, -FLOAT, count + ROWS - 1, n)
    else:
        for row in range(rows):
            sum_row(out + row * out_stride, source + row * stride, stride, taps, count, n)


@kernel
def along_rows(
    out: int, out_stride: int, rows: int, source: int, stride: int, taps: int, count: int, n: int
) -> None:
    """Filter each of `rows` rows along its length, giving `n` floats."""
    if rows == ROWS:
        sum_along_rows(out, out_stride, source, stride, taps, count, n)
    else:
        for row in range(rows):
            sum_row(out + row * out_stride, source + row * stride, FLOAT, taps, count, n)


@kernel
def _convolve(
    source: int,
    source_strides: tuple[int, int, int],
    out: int,
    out_strides: tuple[int, int, int, int],
    shape: tuple[int, int, int, int],
    all_taps: Floats,
    z_passes: Array,
    y_passes: Array,
    x_passes: Array,
) -> int:
    _, depth, height, width = shape
    source_plane, source_line, _ = source_strides
    taps = np.int64(all_taps.ctypes.data)
    # An odd number of cache lines to a row keeps the rows out of each other's cache sets.
    line = (((width + sum(_reach(x_passes, 0, len(x_passes)))) // 16 + 1) | 1) * 16 * FLOAT
    plane = ((height + sum(_reach(y_passes, 0, len(y_passes)))) | 1) * line
    scratch = np.empty(ROWS * line + min(depth, ROWS) * plane + 64, np.uint8)
    lines = (np.int64(scratch.ctypes.data) + 63) // 64 * 64
    planes = lines + ROWS * line

    for z in range(0, depth, ROWS):
        slab = min(ROWS, depth - z)
        for zp in z_passes:
            origin = source + (z + zp[_SHIFT]) * source_plane
            plane_stride, line_stride = source_plane, source_line
            if zp[_COUNT] > 1 or all_taps[zp[_TAPS]] != 1:
                above, below = _reach(y_passes, zp[_FIRST], zp[_LAST])
                first_x, last_x = y_passes[zp[_FIRST], _FIRST], y_passes[zp[_LAST] - 1, _LAST]
                left, right = _reach(x_passes, first_x, last_x)
                for y in range(above + height + below):
                    slide_rows(
                        planes + y * line,
                        plane,
                        slab,
                        origin + (y - above) * source_line - left * FLOAT,
                        source_plane,
                        taps + zp[_TAPS] * FLOAT,
                        zp[_COUNT],
                        left + width + right,
                    )
                origin = planes + above * line + left * FLOAT
                plane_stride, line_stride = plane, line

            for dz in range(slab):
                for yp in y_passes[zp[_FIRST] : zp[_LAST]]:
                    left, right = _reach(x_passes, yp[_FIRST], yp[_LAST])
                    for y in range(0, height, ROWS):
                        rows = min(ROWS, height - y)
                        top = origin + dz * plane_stride + (y + yp[_SHIFT]) * line_stride
                        slide_rows(
                            lines,
                            line,
                            rows,
                            top - left * FLOAT,
                            line_stride,
                            taps + yp[_TAPS] * FLOAT,
                            yp[_COUNT],
                            left + width + right,
                        )
                        for x in range(yp[_FIRST], yp[_LAST]):
                            target = out + x_passes[x, _FIRST] * out_strides[0]
                            target += (z + dz) * out_strides[1] + y * out_strides[2]
                            first = lines + (left + x_passes[x, _SHIFT]) * FLOAT
                            weights, count = taps + x_passes[x, _TAPS] * FLOAT, x_passes[x, _COUNT]
                            along_rows(
                                target, out_strides[2], rows, first, line, weights, count, width
                            )
    # Numba frees an array after its last mention, and until here only its address was used.
    return scratch[0]


def gaussian_taps(sigma: float, order: int, radius: int) -> Array:
    """Return a Gaussian or its derivative times sigma**order, exact on parabolas, in 2·radius + 1
    taps.
    """
    x = np.arange(-radius, radius + 1.0)
    bell = np.exp(-0.5 * (x / max(sigma, _NARROWEST)) ** 2) * (abs(x) <= gaussian_radius(sigma))
    bell /= bell.sum()
    variance = x**2 @ bell
    if order == 0:
        return bell
    if order == 1:
        return -x * bell * sigma / variance
    curve = (x**2 - variance) * bell
    return curve * 2 * sigma**2 / (x**2 @ curve)
