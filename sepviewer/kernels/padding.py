"""Extending an image past its edges by mirroring, one box at a time."""

from collections.abc import Sequence

import numpy as np

from sepviewer.data.arrays import Array, Box, Floats, box_shape
from sepviewer.kernels.jit import kernel


def expand_box(box: Box, margin: Sequence[int]) -> Box:
    return tuple(slice(s.start - m, s.stop + m) for s, m in zip(box, margin, strict=True))


def mirrored_part(box: Box, shape: Sequence[int]) -> Box:
    """Return the part of an array that `box`, which overlaps it but may overrun its ends, is made
    of.
    """
    return tuple(
        slice(max(0, min(span.start, 2 * size - span.stop)), min(size, max(span.stop, -span.start)))
        for span, size in zip(box, shape, strict=True)
    )


def mirror(part: Array, box: Box, shape: Sequence[int]) -> Floats:
    """Return `box` of a ZYX array, extended as by SciPy's "reflect", from its `mirrored_part`."""
    part, held = np.require(part, np.float32, ["C", "A", "W"]), mirrored_part(box, shape)
    if part.shape != box_shape(held):
        raise ValueError(f"an array of {part.shape} is not the part {held}")
    if held == box:
        return part
    out = np.empty(box_shape(box), np.float32)
    starts, firsts = (np.array([span.start for span in spans]) for spans in (box, held))
    _mirror(out, starts, part, firsts, np.array(shape))
    return out


def mirrored_indices(box: Box, shape: Sequence[int]) -> list[Array]:
    """Return what `mirror` does as indices into the `mirrored_part`, for each axis."""
    return [
        np.array([_fold(index, size) for index in range(span.start, span.stop)]) - held.start
        for span, size, held in zip(box, shape, mirrored_part(box, shape), strict=True)
    ]


@kernel
def _fold(index: int, size: int) -> int:
    index %= 2 * size
    return min(index, 2 * size - 1 - index)


@kernel
def _mirror(out: Floats, starts: Array, inside: Floats, firsts: Array, shape: Array) -> None:
    width = out.shape[2]
    before, after = min(width, max(0, -starts[2])), max(0, min(width, shape[2] - starts[2]))
    edges = [x for x in range(width) if not before <= x < after]
    mirrors = [_fold(starts[2] + x, shape[2]) - firsts[2] for x in edges]
    for z in range(out.shape[0]):
        plane = inside[_fold(starts[0] + z, shape[0]) - firsts[0]]
        for y in range(out.shape[1]):
            row, line = plane[_fold(starts[1] + y, shape[1]) - firsts[1]], out[z, y]
            own, middle = row[starts[2] + before - firsts[2] :], line[before:after]
            for x in range(len(middle)):
                middle[x] = own[x]
            for i in range(len(edges)):
                line[edges[i]] = row[mirrors[i]]
