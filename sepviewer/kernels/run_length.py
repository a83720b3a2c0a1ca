"""Making, combining and drawing runs."""

from collections.abc import Sequence

import numpy as np

from sepviewer.data.arrays import Array, Box, box_shape
from sepviewer.data.run_length import Runs, strides_of
from sepviewer.kernels.jit import kernel


def encode(block: Array, corner: Sequence[int], shape: tuple[int, ...], ground: int = 0) -> Runs:
    """Return the runs of a ZYX block of whole numbers at `corner` of a volume, but for `ground`."""
    if block.dtype.itemsize == 1 and block.dtype.kind != "i":
        block = block.view(np.uint8)
    else:
        block = block.astype(np.int32, copy=False)
    strides = strides_of(shape)
    block = np.ascontiguousarray(block).view()
    block.flags.writeable = False  # one compiled kernel then serves both kinds of array
    first = int(np.dot(corner, strides))
    return Runs(shape, *_encode(block, ground, first, strides[0], strides[1]))


@kernel
def _encode(block: Array, ground: int, first: int, plane: int, row: int) -> tuple[Array, ...]:
    depth, height, width = block.shape
    changes = np.empty((depth, height), np.int32)
    for z in range(depth):
        for y in range(height):
            line, count = block[z, y], np.int32(0)
            for x in range(width - 1):
                count += np.int32(line[x] != line[x + 1])
            changes[z, y] = count
    most = changes.sum() + depth * height
    begins, ends = np.empty(most, np.int64), np.empty(most, np.int64)
    values, written = np.empty(most, np.int32), 0
    for z in range(depth):
        for y in range(height):
            line, x = block[z, y], 0
            for left in range(changes[z, y], -1, -1):
                start, value = x, line[x]
                x = x + 1 if left else width
                while left and line[x] == value:
                    x += 1
                if value != ground and value != 0:
                    begins[written] = first + z * plane + y * row + start
                    ends[written], values[written] = begins[written] + x - start, value
                    written += 1
    return begins[:written].copy(), ends[:written].copy(), values[:written].copy()


def concatenate(parts: Sequence[Runs], shape: tuple[int, ...]) -> Runs:
    """Return runs that do not overlap, in any order, as one set."""
    if len(parts) == 1 and (parts[0].begins[1:] > parts[0].begins[:-1]).all():
        return parts[0]
    begins, ends, values = (
        np.concatenate([np.empty(0, kind), *(getattr(part, name) for part in parts)])
        for name, kind in (("begins", np.int64), ("ends", np.int64), ("values", np.int32))
    )
    runs = Runs(shape, begins, ends, values)
    return runs if (begins[1:] > begins[:-1]).all() else runs[np.argsort(begins, kind="stable")]


def merge_adjacent(runs: Runs) -> Runs:
    """Drop runs of 0, and merge runs that continue each other."""
    runs = runs[runs.values != 0]
    breaks = (runs.begins[1:] != runs.ends[:-1]) | (runs.values[1:] != runs.values[:-1])
    first, last = np.append(True, breaks)[: len(runs)], np.append(breaks, True)[: len(runs)]
    return Runs(runs.shape, runs.begins[first], runs.ends[last], runs.values[first])


def full(shape: tuple[int, ...]) -> Runs:
    plane, row, _ = strides_of(shape)
    begins = np.add.outer(np.arange(shape[0]) * plane, np.arange(shape[1]) * row).ravel()
    return Runs(shape, begins, begins + shape[2], np.ones(len(begins), np.int32))


def extrude(flat: Runs, depth: int) -> Runs:
    shifts = np.arange(depth)[:, None] * flat.strides[0]
    begins, ends = (shifts + flat.begins).ravel(), (shifts + flat.ends).ravel()
    return Runs((depth, *flat.shape[1:]), begins, ends, np.tile(flat.values, depth))


def polygon_runs(corners: Array, shape: tuple[int, ...]) -> Runs:
    """Return the voxels, in every slice, whose centres lie inside a polygon of (y, x) corners."""
    rows, places = [np.empty(0, np.int64)], [np.empty(0)]
    for (y0, x0), (y1, x1) in zip(corners, np.roll(corners, 1, axis=0), strict=True):
        crossed = np.arange(*np.clip(np.ceil(sorted((y0, y1))), 0, shape[1]), dtype=np.int64)
        rows.append(crossed)
        places.append(x0 + (crossed - y0) * (x1 - x0) / ((y1 - y0) or 1))
    columns = np.clip(np.ceil(np.concatenate(places)), 0, shape[2]).astype(np.int64)
    edges = np.sort(np.concatenate(rows) * strides_of(shape)[1] + columns)
    flat = Runs((1, *shape[1:]), edges[::2], edges[1::2], np.ones(len(edges) // 2, np.int32))
    return extrude(merge_adjacent(flat[flat.lengths > 0]), shape[0])


def cut_at_ends(first: Runs, second: Runs) -> tuple[Runs, Array]:
    """Cut both at each other's ends. Returns the pieces, with each one's value in both, or 0."""
    begins, ends, own, other = _aligned(
        first.begins, first.ends, first.values, second.begins, second.ends, second.values
    )
    return Runs(first.shape, begins, ends, own), other


def intersection(runs: Runs, region: Runs) -> Runs:
    pieces, in_region = cut_at_ends(runs, region)
    return merge_adjacent(pieces[in_region != 0])


def difference(runs: Runs, region: Runs) -> Runs:
    pieces, in_region = cut_at_ends(runs, region)
    return merge_adjacent(pieces[in_region == 0])


def overwrite(runs: Runs, cover: Runs) -> Runs:
    pieces, top = cut_at_ends(runs, cover)
    return merge_adjacent(pieces.with_values(np.where(top != 0, top, pieces.values)))


@kernel
def _aligned(
    begins: Array, ends: Array, values: Array, begins2: Array, ends2: Array, values2: Array
) -> tuple[Array, ...]:
    most, never = 2 * (len(begins) + len(begins2)), np.iinfo(np.int64).max
    starts, stops = np.empty(most, np.int64), np.empty(most, np.int64)
    own, other = np.empty(most, np.int32), np.empty(most, np.int32)
    i = j = count = at = 0
    while i < len(begins) or j < len(begins2):
        a = max(at, begins[i]) if i < len(begins) else never
        b = max(at, begins2[j]) if j < len(begins2) else never
        start = min(a, b)
        at = min(ends[i] if a == start else a, ends2[j] if b == start else b)
        starts[count], stops[count] = start, at
        own[count], other[count] = values[i] if a == start else 0, values2[j] if b == start else 0
        count += 1
        i += a == start and ends[i] == at
        j += b == start and ends2[j] == at
    return starts[:count], stops[:count], own[:count], other[:count]


def overlaps(first: Runs, second: Runs, step: int, slack: int = 0) -> tuple[Array, ...]:
    """Return the pairs of runs that meet once the first are moved by `step` and widened by `slack`.

    Returns the indices into each, and the number of voxels that they share.
    """
    return _overlaps(first.begins, first.ends, second.begins, second.ends, step, slack)


@kernel
def _overlaps(
    begins: Array, ends: Array, begins2: Array, ends2: Array, step: int, slack: int
) -> tuple[Array, ...]:
    most = (1 + 2 * slack) * len(begins) + len(begins2)
    own, other, shared = (
        np.empty(most, np.int32),
        np.empty(most, np.int32),
        np.empty(most, np.int32),
    )
    first = count = 0
    for i in range(len(begins)):
        start, stop = begins[i] + step - slack, ends[i] + step + slack
        while first < len(begins2) and ends2[first] <= start:
            first += 1
        j = first
        while j < len(begins2) and begins2[j] < stop:
            own[count], other[count] = i, j
            shared[count] = min(stop, ends2[j]) - max(start, begins2[j])
            count, j = count + 1, j + 1
    return own[:count], other[:count], shared[:count]


def face_steps(runs: Runs) -> list[int]:
    """Return the offsets of a voxel's face neighbours, leaving out z for a flat image."""
    return [sign * step for step in runs.strides[runs.shape[0] == 1 :] for sign in (-1, 1)]


def runs_in(runs: Runs, box: Box) -> tuple[Runs, Array]:
    """Return the runs in a box of whole rows or slices, and their starts in the flattened box."""
    (plane, row, _), (_, height, width) = runs.strides, box_shape(box)
    ends = box[0].start * plane + box[1].start * row, (box[0].stop - 1) * plane + box[1].stop * row
    part = runs[slice(*np.searchsorted(runs.begins, ends))]
    z, y, x = part.corners
    return part, ((z - box[0].start) * height + y - box[1].start) * width + x


def draw(runs: Runs, box: Box) -> Array:
    """Return the values in a box, which may have steps, as int32."""
    picture = np.zeros(box_shape(box), np.int32)
    z, y = (np.arange(span.start, span.stop, span.step) for span in box[:2])
    rows = np.add.outer(z * runs.strides[0], y * runs.strides[1]).ravel() + box[2].start
    lines = picture.reshape(len(rows), picture.shape[2])
    _draw(runs.begins, runs.ends, runs.values, rows, box[2].step or 1, lines)
    return picture


@kernel
def _draw(begins: Array, ends: Array, values: Array, rows: Array, step: int, out: Array) -> None:
    for row in range(len(rows)):
        origin = rows[row]
        run = np.searchsorted(ends, origin + 1)
        while run < len(begins) and begins[run] <= origin + (out.shape[1] - 1) * step:
            start, stop = max(0, -((origin - begins[run]) // step)), -((origin - ends[run]) // step)
            for x in range(start, min(stop, out.shape[1])):
                out[row, x] = values[run]
            run += 1
